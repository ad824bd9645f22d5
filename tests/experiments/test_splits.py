import numpy as np
import pandas as pd
import pytest
from PIL import Image

from ritstats.experiments import PAPER_Q, paper_figures, paper_split

Y = np.random.default_rng(0).uniform(0, 50, 2000)
DATA = pd.DataFrame({"x": np.arange(2000), "y": Y}, index=np.arange(2000)[::-1])


def test_the_parts_share_out_the_rows_and_stay_aligned():
    split = paper_split(DATA, 30)
    parts = split.train, split.validation, split.test
    assert [len(part) for part in parts] == [1200, 400, 400]
    assert sorted([*split.development.rows, *split.test.rows]) == list(range(2000))
    for part in (*parts, split.development):
        assert part.X.columns.tolist() == ["x"]
        np.testing.assert_array_equal(part.X["x"], part.rows)
        np.testing.assert_array_equal(part.truth, Y[part.rows])
        assert part.intervals.contains(part.truth).all()
    assert split.development.intervals.width.mean() == pytest.approx(20, abs=0.6)


def test_conditions_are_paired_and_repeats_are_not():
    plain = paper_split(DATA, 30).train
    ends = np.array(plain.intervals)
    for bounds, limits in [(None, (Y.min(), Y.max())), ((-5, None), (-5, np.inf))]:
        clipped = paper_split(DATA, 30, clip=True, bounds=bounds).train
        np.testing.assert_array_equal(clipped.intervals, np.clip(ends, *limits))
    np.testing.assert_allclose(paper_split(DATA, 60).train.intervals.width, 2 * np.diff(ends)[:, 0])
    np.testing.assert_array_equal(paper_split(DATA, 0).train.intervals.upper, plain.truth)
    np.testing.assert_array_equal(paper_split(DATA, 30, fraction=0.25).train.intervals, ends[:300])
    for other in ({"run": 1}, {"random_state": 1}):
        assert np.mean(paper_split(DATA, 30, **other).train.rows == plain.rows) < 0.01


@pytest.mark.parametrize(
    "X",
    [
        [f"photo {i}.jpg" for i in range(20)],
        [(f"first {i}", f"second {i}") for i in range(20)],
        [np.full((3, 2 + i, 3), i) for i in range(20)],
        np.arange(80).reshape(20, 2, 2),
    ],
)
def test_rows_may_hold_anything(X):
    part = paper_split((X, Y[:20]), 30).development
    for row, value in zip(part.rows, part.X, strict=True):
        np.testing.assert_array_equal(np.array(value).tolist(), X[row])


@pytest.mark.parametrize(
    "rows",
    [
        [Image.new("P", (3, 3)), Image.new("P", (3, 3), 1)],
        [np.zeros((3, 3), np.uint8), np.ones((3, 3))],
        ["a cat", np.nan],
    ],
)
def test_the_rows_of_a_list_reach_the_model_as_they_were_given(rows):
    part = paper_split((rows * 10, Y[:20]), 30).train
    assert all(value is rows[row % 2] for row, value in zip(part.rows, part.X, strict=True))


def test_labels_in_another_order_are_refused():
    with pytest.raises(ValueError, match="another order"):
        paper_split((DATA[["x"]], pd.Series(Y)), 30)


def test_numbers_beside_text_stay_numbers():
    assert paper_split(([[1.5, "a"]] * 20, Y[:20]), 30).train.X[0].tolist() == [1.5, "a"]


def test_a_named_set_is_numeric_and_complete(shared_data, monkeypatch):
    monkeypatch.setenv("RITSTATS_DATA", str(shared_data / "tabular"))
    assert paper_split("abalone", 30).train.X.to_numpy(float).shape == (2506, 9)
    assert paper_split("auto_mpg", 30).train.X.shape == (235, 7)


def test_the_published_tables_agree_where_they_overlap():
    key = ["data", "model", "method", "q"]
    tables = {
        n: rows.set_index(key).drop(columns="table") for n, rows in paper_figures().groupby("table")
    }
    assert [len(tables[n]) for n in range(4, 12)] == [168, 71, 71, 71, 30, 24, 174, 174]
    lm = tables[10].xs("lm", level="method", drop_level=False)
    for part in (
        tables[4].dropna(axis=1),
        tables[8].query("model == 'mlp'"),
        tables[9].query("method == 'avgl_mae'").rename({"avgl_mae": "lm"}),
    ):
        pd.testing.assert_frame_equal(part, tables[10].loc[part.index, part.columns])
    assert lm.reset_index().groupby("data")["q"].agg(tuple).to_dict() == PAPER_Q
    # A misplaced column would break these inequalities, which hold for any errors.
    every = paper_figures().fillna({"gm": 0})
    assert (every["gm"] < every["mae"]).all()
    misprinted = every.loc[every["mae"] ** 2 >= every["mse"], [*key, "mse", "mae"]]
    assert misprinted.to_numpy().tolist() == [
        ["auto_mpg", "linear", "right_mse", 40, 116.87, 11.06]
    ]
    with pytest.raises(ValueError, match="table must be one of 4, 5"):
        paper_figures(1)
