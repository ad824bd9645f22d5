"""A table of several areas gives the same in long form as in wide form, or is refused alike."""

import numpy as np
import pandas as pd
import pytest

import ritstats as rs

LABELS = ["Under 10", "10-20", "20-40", "40+"]
COUNTS = np.array([[50, 120, 60, 20], [300, 900, 1100, 700], [10, 0, 35, 5]])
WIDE = pd.DataFrame(COUNTS, columns=LABELS).assign(area=[*"abc"], state="s", n=COUNTS.sum(1) // 2)
FORMULA = "interval(income) ~ state"


def long(wide):
    return wide.melt(["area", "state", "n"], LABELS, "income", "count")


def test_the_areas_sample_sizes_add_up():
    found = rs.describe(FORMULA, long(WIDE), "median", sample_weight="count", sample_size="n")
    expected = rs.describe("~ state", WIDE, "median", brackets=LABELS, sample_size="n")
    np.testing.assert_allclose(found, expected)


def test_the_shares_of_several_areas_are_not_added():
    shares = WIDE.assign(**100 * WIDE[LABELS].div(COUNTS.sum(1), axis=0))
    with pytest.raises(ValueError, match="would all count equally"):
        rs.describe(FORMULA, long(shares), sample_weight="count", sample_size="n")
    shares.loc[0, "10-20"] = 0
    with pytest.raises(ValueError, match="would all count equally"):
        rs.describe("~ state", shares, brackets=LABELS)


def test_a_suppressed_cell_is_not_taken_for_an_empty_one():
    table = long(WIDE).replace({"count": {900: np.nan}})
    for weight in table["count"], table["count"] / 7.5:
        with pytest.raises(ValueError, match="count is missing in row 4"):
            rs.describe("interval(income) ~ area", table, sample_weight=weight, missing="drop")
    with pytest.raises(ValueError, match="count is missing in row 4"):
        rs.LikelihoodRegressor("interval(income) ~ area", missing="drop").fit(
            table, sample_weight="count"
        )


def test_edges_do_not_override_columns_in_another_order():
    with pytest.raises(ValueError, match="not in ascending order"):
        rs.describe("~ area", WIDE, brackets=sorted(LABELS), edges=[0, 10, 20, 40, np.inf])


def median(table, **options):
    return rs.describe(FORMULA, table, "median", sample_weight="count", **options)


def test_sizes_add_up_where_no_bracket_has_every_area():
    wide = WIDE.copy()
    wide[LABELS] = [[50, 120, 0, 0], [0, 0, 110, 70], [0, 50, 35, 0]]
    expected = rs.describe("~ state", wide, "median", brackets=LABELS, sample_size="n")
    for size in "n", long(wide)["n"]:
        np.testing.assert_allclose(median(long(wide), sample_size=size), expected)


def test_one_size_in_every_area_could_be_the_groups():
    table = long(WIDE.assign(n=200))
    with pytest.raises(ValueError, match="of each or of all together"):
        median(table, sample_size="n")
    expected = rs.describe(
        "~ state", WIDE.assign(n=200), "median", brackets=LABELS, sample_size="n"
    )
    np.testing.assert_allclose(median(table, sample_size={"s": 600}), expected)
    np.testing.assert_allclose(median(table.assign(n=COUNTS.sum()), sample_size="n"), median(table))


def test_counts_that_average_a_hundred_are_no_shares():
    wide = WIDE.copy()
    wide[LABELS] = [[10, 10, 10, 10], [40, 50, 40, 30], [20, 30, 30, 20]]
    np.testing.assert_allclose(
        median(long(wide)), rs.describe("~ state", wide, "median", brackets=LABELS)
    )


def test_a_whole_area_or_an_individual_may_lack_its_weight():
    table = long(WIDE).astype({"count": float})
    lacking = table.assign(count=table["count"].mask(table["area"] == "b"))
    np.testing.assert_allclose(median(lacking, missing="drop"), median(lacking.dropna()))
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"income": rng.choice(LABELS, 200), "w": rng.integers(1, 4, 200) * 1.0})
    people.loc[5, "w"] = np.nan
    model = rs.LikelihoodRegressor("interval(income) ~ 1", missing="drop")
    found = model.fit(people, sample_weight="w").llf_
    assert found == model.fit(people.dropna(), sample_weight="w").llf_


def test_a_fit_refuses_a_suppressed_cell_among_fractional_counts():
    table = long(WIDE).replace({"count": {900: np.nan}}).eval("households = count / 7.5")
    with pytest.raises(ValueError, match="count is missing in row 4"):
        rs.LikelihoodRegressor("interval(income) ~ area", missing="drop").fit(
            table, sample_weight="households"
        )
