"""Each answer reaches the row that was asked, or the call is refused and nothing is recorded."""

from contextlib import suppress
from io import StringIO

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import ritstats as rs
from ritstats.active import ActiveLearner

N = 40
Y = np.random.default_rng(0).normal(500, 10, N).round(3)
INDEXES = {
    "from 0": range(N),
    "from 1": range(1, N + 1),
    "shuffled": np.random.default_rng(1).permutation(N),
    "with gaps": np.arange(N) * 3 // 2,
    "large": range(1000, 1000 + N),
    "text": [f"p{i}" for i in range(N)],
    "padded": [f"{i + 1:03}" for i in range(N)],
    "dates": pd.date_range("2024-01-01", periods=N),
}


def asked(index, seed=0, k=6):
    pool = pd.DataFrame({"x": np.arange(N)}, index=index)
    learner = ActiveLearner(Ridge(), pool, strategy="random", random_state=seed)
    return learner, pool, learner.query(k)


def is_right(learner, rows):
    return learner.answers["lower"].tolist() == Y[np.sort(rows)].tolist()


def sorted_sheet(pool, rows, ids):
    text = pool.iloc[rows].assign(answer=Y[rows]).sort_values("answer").to_csv(index_label="id")
    sheet = pd.read_csv(StringIO(text))
    if ids != "as read" and sheet["id"].dtype.kind == "i":
        sheet["id"] = sheet["id"].astype(float).astype(float if ids == "floats" else str)
    return sheet


@pytest.mark.parametrize("ids", ["as read", "floats", "text"])
@pytest.mark.parametrize("index", INDEXES)
def test_a_sheet_comes_back_by_label_or_is_refused(index, ids):
    for seed, call in enumerate(
        [
            lambda it, sheet: it.teach(sheet["id"], sheet["answer"]),
            lambda it, sheet: it.teach(sheet["id"].tolist(), sheet["answer"].tolist()),
            lambda it, sheet: it.teach(sheet["id"].to_numpy(), sheet["answer"].to_numpy()),
            lambda it, sheet: it.teach(it.pending, sheet["answer"]),
            lambda it, sheet: it.teach(it.pending, rs.Intervals(sheet["answer"], sheet["answer"])),
            lambda it, sheet: it.teach(it.pending, sheet.set_index("id")["answer"]),
            lambda it, sheet: it.teach(sheet["id"], sheet["answer"][::-1], by="label"),
            lambda it, sheet: it.teach(sheet["id"], sheet[["id", "answer"]], by="label"),
        ]
    ):
        learner, pool, rows = asked(INDEXES[index], seed)
        sheet = sorted_sheet(pool, rows, ids)
        with suppress(ValueError):
            call(learner, sheet)
        assert learner.pending.tolist() == rows.tolist() or is_right(learner, rows)
        assert len(learner.labeled) + len(learner.pending) == 6
        assert is_right(learner.teach(sheet["id"], sheet["answer"], by="label"), rows)


@pytest.mark.parametrize("index", INDEXES)
def test_the_positions_from_query_need_no_argument(index):
    y = pd.Series(Y, INDEXES[index])
    for k, call in [
        (6, lambda it, rows: it.teach(rows, Y[rows])),
        (N, lambda it, rows: it.teach(rows, Y[rows])),
        (6, lambda it, rows: it.teach(rows, y.iloc[rows]).teach(rows, Y[rows])),
        (6, lambda it, rows: it.teach(rows[::-1].tolist(), Y[rows[::-1]])),
        (30, lambda it, rows: [it.teach(row, Y[row]) for row in rows.tolist()]),
    ]:
        learner, _, rows = asked(INDEXES[index], k=k)
        call(learner, rows)
        assert is_right(learner, rows)


def test_labels_from_1_are_not_taken_for_positions():
    learner, pool, rows = asked(INDEXES["from 1"])
    rows = rows[rows < N - 1]
    for action in (learner.skip, learner.release, lambda ids: learner.teach(ids, Y[rows])):
        with pytest.raises(ValueError, match='by="label"'):
            action(pool.index[rows].tolist())
    with pytest.raises(ValueError, match='by="label"'):
        ActiveLearner(Ridge(), pool).teach([1, 2], [5.0, 6.0])
    assert learner.skip(pool.index[rows], by="label").skipped.tolist() == sorted(rows)


def test_the_answers_of_another_batch_are_refused():
    learner, pool, first = asked(INDEXES["text"])
    with pytest.raises(ValueError, match="names other rows"):
        learner.teach(learner.query(6), pd.Series(Y[first], pool.index[first]))


def test_a_label_must_name_one_row():
    learner = asked(["a", "b"] * 19 + ["c", "d"])[0]
    with pytest.raises(ValueError, match=r"'a', 'e', which .* exactly once"):
        learner.teach(["a", "c", "e"], [1, 2, 3], by="label")
    assert learner.teach("d", 1.0).labeled.tolist() == [39]


@pytest.mark.parametrize(
    "answers",
    [
        [True, False],
        np.array([True, False]),
        pd.array([True, None]),
        pd.Series([True, False], dtype="category"),
        pd.DataFrame({"above": [True, False]}),
        [2.5, True],
        [(1, 2), False],
        ["Yes", " no"],
    ],
)
def test_yes_or_no_needs_a_threshold(answers):
    learner = ActiveLearner(Ridge(), [1.0, 2.0])
    with pytest.raises(ValueError, match=r"threshold.*from_bids"):
        learner.teach([0, 1], answers)
    learner.teach([0, 1], rs.Intervals.from_bids([5, 5], [True, False]))
    assert learner.answers.to_numpy().tolist() == [[5, np.inf], [-np.inf, 5]]


def test_yes_or_no_is_refused_as_y_too():
    with pytest.raises(ValueError, match="threshold"):
        ActiveLearner(Ridge(), [1.0, 2.0], [True, None])


def taught(*batches):
    learner = rs.active.ActiveLearner(rs.LinearRegressor(), np.arange(20.0)[:, None])
    for number, (answers, reading) in enumerate(batches):
        learner.teach(5 * number + np.arange(len(answers)), answers, by="position", **reading)
    return learner


@pytest.mark.parametrize(
    ("earlier", "reading", "later"),
    [
        (["$50,000 a year"], {}, ["$25 an hour"]),
        (["$50,000", "$62,000"], {}, ["€40,000+"]),
        (["2 years", "5 years"], {}, ["6 kg"]),
        (["1.2 mg/L", "ND"], {"labels": {"ND": "<1"}}, ["850 ug/L"]),
        (["40-55", "55-75"], {}, ["$75k-$100k", "100k+"]),
    ],
)
def test_a_batch_on_another_scale_is_refused(earlier, reading, later):
    with pytest.raises(ValueError, match=r"earlier.*Nothing was recorded"):
        taught((earlier, reading), (later, {}))


@pytest.mark.parametrize("earlier", [["5", "7"], ["18 months", "24 months"]])
def test_a_batch_cannot_name_another_unit(earlier):
    with pytest.raises(ValueError, match="recorded with unit='year'"):
        taught((earlier, {"unit": "year"}), (["6 months"], {"unit": "month"}))
    respelt = taught((earlier, {"unit": "year"}), (["6 months"], {"unit": "years"}))
    assert respelt.answers["lower"].iloc[-1] == 0.5


def test_replacing_every_answer_may_change_the_scale():
    first = ["2 years", "5 years"], {}
    with pytest.raises(ValueError, match="'2 years' would mean 24, but it is recorded as 2"):
        taught(first, (["6 months"], {"unit": "month"}))
    learner = taught(first).teach([0, 1], ["24 months", "60 months"], replace=True, by="position")
    assert learner.teach([2], ["1 year"], by="position").answers["lower"].tolist() == [24, 60, 12]


@pytest.mark.parametrize(
    ("earlier", "reading", "later", "bounds"),
    [
        (["2 years", "5 years"], {}, "6 months", [0.5, 0.5]),
        (["3", "6"], {"unit": "month"}, "2 years", [24, 24]),
        (["52.000"], {"thousands": "."}, "48.500", [48_500, 48_500]),
        ([1, 2], {"labels": {1: "<20k", 2: (2e4, None)}}, 2, [2e4, np.inf]),
        (["<=2", "4"], {"dilution": np.int64(2)}, "8", [4, 8]),
    ],
)
def test_a_resumed_learner_reads_answers_as_before(earlier, reading, later, bounds, tmp_path):
    taught((earlier, reading)).save(tmp_path / "state")
    X = np.arange(20.0)[:, None]
    learner = rs.active.ActiveLearner.load(tmp_path / "state", rs.LinearRegressor(), X)
    assert learner.teach([9], [later], by="position").answers.iloc[-1].tolist() == bounds


def test_a_later_batch_may_have_another_limit_or_decimal_mark():
    first = ["ND", "1,500"], {"labels": {"ND": (None, 0.5)}, "decimal": ","}
    second = ["ND", "1,250.5"], {"labels": {"ND": (None, 0.1)}, "thousands": ","}
    assert taught(first, second).answers["upper"].tolist() == [0.5, 1.5, 0.1, 1250.5]


def test_a_refused_batch_leaves_no_arguments_behind():
    learner = taught(([3.0], {}))
    with pytest.raises(ValueError, match="None was recorded"):
        learner.teach([0], ["16"], by="position", dilution=2)
    assert learner.teach([1], [8.0], by="position").answers["lower"].tolist() == [3, 8]


def test_a_code_for_no_answer_stays_one():
    with pytest.raises(ValueError, match="missing"):
        taught(([5, 7], {"na_values": -99}), ([-99], {}))


def test_a_sheet_needs_no_thresholds_and_takes_no_code_for_no():
    learner = taught(([10, 30], {}))
    asked = learner.ask(4)
    sheet = learner.to_sheet()[["id"]]
    with pytest.raises(ValueError, match=r"is 2 in rows .* write yes and no"):
        learner.teach_sheet(sheet.assign(answer=[1, 2, 2, 1]))
    with pytest.raises(ValueError, match="could be an amount"):
        learner.teach_sheet(sheet.assign(answer=[1, 0, 3, 4]))
    learner.teach_sheet(sheet.assign(answer=[1, 0, None, None]))
    learner.teach_sheet(sheet.assign(answer=[1, 0, None, None]), replace=True)
    with pytest.raises(ValueError, match="could be an amount"):
        learner.teach_sheet(sheet.assign(answer=[1, 1, None, None]), replace=True)
    found = learner.teach_sheet(sheet.assign(answer=["yes", "no", "=2", "exactly 2"])).answers
    first, second = asked["threshold"].iloc[:2]
    expected = [[first, np.inf], [-np.inf, second], [2, 2], [2, 2]]
    assert found.loc[asked.index].to_numpy().tolist() == expected


def test_added_rows_may_not_respell_a_level():
    X = pd.DataFrame({"region": ["North", "South"] * 5})
    learner = rs.active.ActiveLearner(rs.LinearRegressor(), X)
    with pytest.raises(ValueError, match="'NORTH', which the pool has as 'North'"):
        learner.add(pd.DataFrame({"region": ["NORTH", "West"]}))


def test_an_open_answer_is_converted_like_the_rest_of_its_ladder():
    ladder = ["Under 1 year", "1-2 years", "2-3 years"], {}
    assert taught(ladder, (["36 months+"], {})).answers["lower"].iloc[-1] == 3
