"""Frequency tables in every layout, groups, and mistakes."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

LABELS = ["Less than $10,000", "$10,000 to $24,999", "$25,000 to $49,999", "$50,000 or more"]
EDGES = [0, 10_000, 25_000, 50_000, np.inf]
WIDE = pd.DataFrame([[40, 90, 150, 120], [60, 70, 50, 0]], columns=LABELS).assign(town=["A", "B"])
LONG = WIDE.melt("town", var_name="income", value_name="households")
PRINTED = pd.DataFrame(
    {"income": LABELS, "A": WIDE.iloc[0, :4].values, "B": WIDE.iloc[1, :4].values}
)
PEOPLE = LONG.loc[LONG.index.repeat(LONG["households"])]
FORMULA = "interval(income) ~ town"


def wide(table=WIDE, formula="~ town", **options):
    return rs.describe(formula, table, **{"brackets": LABELS, **options})


def test_every_layout_gives_the_result_of_the_individual_rows():
    expected = rs.describe(FORMULA, PEOPLE)
    coded = WIDE.set_axis(["a", "b", "c", "d", "town"], axis=1)
    shares = (
        WIDE[LABELS].div(size := WIDE[LABELS].sum(axis=1), axis=0).assign(town=["A", "B"], n=size)
    )
    pairs = zip("abcd", pairwise(EDGES), strict=True)
    for found in [
        wide(),
        wide(brackets=LABELS[::-1]),
        wide(coded, brackets=list("abcd"), edges=EDGES),
        wide(coded, brackets=dict(zip("abcd", LABELS, strict=True))),
        wide(coded, brackets=dict(pairs)),
        wide(shares, sample_size="n"),
        rs.describe(FORMULA, LONG, sample_weight="households"),
        rs.describe("interval(income) ~ 1", PRINTED, sample_weight=["A", "B"]),
        rs.describe(
            FORMULA, LONG, sample_weight=LONG["households"] / 7, sample_size={"B": 180, "A": 400}
        ),
    ]:
        assert_allclose(found, expected, rtol=1e-5, atol=1e-9)
        assert list(found.index) == list(expected.index)
    assert expected.index.names == ["town", "statistic"]


def test_rows_of_one_group_are_added_with_their_means_and_sizes():
    table = WIDE.assign(mean=[45_000, 19_000], n=[400, 180])
    mean = np.average(table["mean"], weights=table["n"])
    found = wide(table, "~ 1", known_mean="mean", sample_size="n")
    assert_allclose(found, rs.describe("interval(income) ~ 1", PEOPLE, known_mean=mean), atol=1e-9)


def test_known_means_are_matched_by_group_and_may_be_missing():
    for known in [{"B": 19_000}, pd.Series({"B": 19_000, "A": np.nan}), [np.nan, 19_000]]:
        found = wide(what="mean", known_mean=known)["estimate"]
        assert_allclose(found, [wide(what="mean")["estimate"].iloc[0], 19_000])


def test_shares_alone_give_estimates_but_no_errors():
    shares = LONG.assign(households=LONG["households"] / 7)
    found = rs.describe(FORMULA, shares, ["mean", "gini"], sample_weight="households")
    assert_allclose(found["estimate"], wide(what=["mean", "gini"])["estimate"], rtol=0.02)
    assert found[["std_error", "lower", "upper"]].isna().all(axis=None)
    assert "sample_size=" in repr(found)


def test_groups_cross_keep_their_order_and_may_be_expressions():
    size = pd.Categorical(np.tile(["small", "large"], 290), ["small", "unused", "large"])
    data = PEOPLE.assign(size=size, age=np.arange(580) % 7)
    found = rs.describe("interval(income) ~ size + I(age > 2)", data, "median")
    assert [row[:2] for row in found.index] == [
        ("small", False), ("small", True), ("large", False), ("large", True),
    ]  # fmt: skip
    assert found.loc["large"].shape[0] == 2


def test_a_suppressed_cell_drops_its_whole_row():
    table = pd.concat([WIDE, WIDE[:1].assign(town="C", **{LABELS[0]: np.nan})])
    with pytest.raises(ValueError, match="missing in row 2"):
        wide(table)
    assert_allclose(wide(table, missing="drop"), wide())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: wide(brackets=[*LABELS, "town"]), "cannot be read as brackets"),
        (lambda: wide(edges=EDGES[1:]), "need 5 edges; got 4"),
        (lambda: wide(brackets=dict.fromkeys(LABELS[:2], (0, 5))), "not separate brackets"),
        (lambda: wide(WIDE.assign(**{LABELS[1]: -666})), "not negative; got -666"),
        (lambda: wide(WIDE.assign(**{LABELS[1]: "1,204"})), "thousands="),
        (lambda: wide(formula=f"`{LABELS[0]}` ~ town"), "only the groups"),
        (lambda: wide(survey_weight="town"), "not a table with brackets="),
        (lambda: wide(WIDE.assign(**dict.fromkeys(LABELS, 25)), "~ 1"), "rows hold shares"),
        (lambda: wide(sample_size=0), "at least 1"),
        (lambda: wide(known_mean={"C": 1}), "the groups 'A', 'B'"),
        (lambda: wide(known_mean=45), "known mean of 'A', 'B'"),
        (lambda: wide(bounds=(0, 30_000)), "outside bounds"),
        (lambda: wide(what="average"), "Unknown statistic"),
        (lambda: wide(what=3), "Unknown statistic"),
        (lambda: wide(level=95), "level"),
        (lambda: wide(brackets=LABELS[1:3]), "fewer than three brackets"),
        (lambda: wide(WIDE.assign(town=["Ash", "ash"])), "differ only"),
        (lambda: rs.describe("~ town", WIDE), "brackets="),
        (lambda: rs.describe(WIDE, "~ town"), "formula"),
        (lambda: rs.describe(FORMULA, PEOPLE, sample_size=9), "for a frequency table"),
        (lambda: rs.describe("y ~ 1", {"y": [-1, 2, 3]}, "theil"), "not negative"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
