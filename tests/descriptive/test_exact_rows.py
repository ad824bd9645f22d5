"""On exact rows, ``describe`` is R's survey package and the textbook definitions."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from tests.descriptive.made import INCOME, WHAT, by_definition

R = json.loads((Path(__file__).parent / "reference" / "survey.json").read_text())
DATA, REPLICATES = pd.DataFrame(R["data"]), np.array(R["replicates"])
CLUSTERED = rs.SurveyDesign("w", "stratum", "psu")
DESIGNS = {
    "simple": {},
    "weighted": {"survey_weight": "w"},
    "stratified": {"design": rs.SurveyDesign("w", "stratum")},
    "clustered": {"design": CLUSTERED},
    "two_stages": {"design": rs.SurveyDesign("w", "stratum", ["psu", "unit"], ["psus", "units"])},
    "subpopulation": {"design": CLUSTERED, "subpopulation": "inside"},
    "jackknife": {
        "design": rs.SurveyDesign("w", replicate_weights=REPLICATES, replicate_type="jk1")
    },
    "acs": {"design": rs.SurveyDesign("w", replicate_weights=REPLICATES, replicate_type="acs")},
}


@pytest.mark.parametrize("name", DESIGNS)
def test_equals_svymean_and_svyby(name):
    expected, design = R["designs"][name], DESIGNS[name]
    whole = rs.describe("y ~ 1", DATA, ["mean", "probability", "median"], upper=15, **design)
    assert_allclose(whole["estimate"], [*expected["whole"], expected["median"]], rtol=1e-9)
    assert_allclose(whole["std_error"][:2], expected["whole_se"], rtol=1e-9)
    by = rs.describe("y ~ g", DATA, "mean", **design)
    assert_allclose(by["estimate"], expected["by"], rtol=1e-9)
    assert_allclose(by.covariance(), expected["by_covariance"], rtol=1e-8, atol=1e-10)


def test_statistics_follow_their_definitions_and_counts_repeat_rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"y": INCOME.rvs(80, random_state=rng).round(), "n": rng.integers(1, 5, 80)}
    )
    repeated = rows.loc[rows.index.repeat(rows["n"])]
    found = rs.describe("y ~ 1", rows, WHAT, sample_weight="n", line=30)
    assert_allclose(found["estimate"], by_definition(repeated["y"].to_numpy(), 30))
    assert_allclose(found, rs.describe("y ~ 1", repeated, WHAT, line=30))
    assert list(found) == ["estimate", "std_error", "lower", "upper"]


def test_errors_of_inequality_match_the_jackknife():
    y = stats.lognorm(0.6, scale=50).rvs(600, random_state=1)
    smooth = [0, 2, 3, 5, 6]
    refits = np.array([by_definition(np.delete(y, row), 30) for row in range(len(y))])
    found = rs.describe("y ~ 1", {"y": y}, WHAT, line=30)["std_error"].to_numpy()
    assert_allclose(found[smooth], (refits.std(axis=0) * np.sqrt(len(y) - 1))[smooth], rtol=0.03)


def test_a_relative_line_follows_the_median_of_all_groups():
    y, group = INCOME.rvs(501, random_state=2), np.arange(501) % 3
    y[group == 2] *= 2
    found = rs.describe("y ~ g", {"y": y, "g": group}, "poverty_rate", relative_line=0.6)
    assert_allclose(found["estimate"], pd.Series(y < 0.6 * np.median(y)).groupby(group).mean())
    assert found.covariance().iloc[0, 1] != 0


def test_a_small_group_has_its_own_degrees_of_freedom_and_a_lone_cluster_no_error():
    data = DATA.assign(g=np.select([DATA["psu"] == 1, DATA["psu"] <= 4], ["one", "three"], "rest"))
    found = rs.describe("I(y - 100) ~ g", data, "mean", design=CLUSTERED).droplevel("statistic")
    multiplier = (found["upper"] - found["estimate"]) / found["std_error"]
    assert_allclose(multiplier[["rest", "three"]], stats.t.ppf(0.975, [19, 2]))
    assert np.isnan(found.loc["one", "std_error"])
