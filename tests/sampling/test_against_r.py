"""Standard errors under each kind of design equal those of R's survey package."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.data.sample import read_sample

ML = rs.LikelihoodRegressor
FOLDER = Path(__file__).parent / "reference"
STORED = json.loads((FOLDER / "survey.json").read_text())


def check(reference, name):
    case = reference["cases"][name]
    df, arguments = pd.DataFrame(reference["data"][case["data"]]), dict(case["arguments"])
    df["kind"] = df["kind"].astype("category")
    if "factors" in case:
        factors = np.array(case["factors"])[case["factor_row"]]
        arguments["replicate_weights"] = factors * df[["w"]].to_numpy()
    given = {"design": rs.SurveyDesign(**arguments), "subpopulation": case["subpopulation"]}

    fit = ML("y ~ x + kind", small_sample=False).fit(df, **given)
    assert_allclose(fit.params_, case["coef"], 1e-8)
    assert_allclose(fit.bse_, case["se"], 1e-6)
    assert fit._estimate.sample.sampling.df == case["df"]
    count, left = len(case["se"]) - 1, case["df"] - len(case["se"]) + 2
    test = fit.results_.wald_test(np.eye(count, count + 2, 1))  # as Stata adjusts it
    assert test.df_denom == left
    assert test.fvalue == pytest.approx(case["wald"] * left / case["df"] / count, rel=1e-5)

    assert_allclose(
        rs.LinearRegressor("y ~ x + kind", loss="mid_mse").fit(df, **given).bse_, case["se"], 1e-6
    )
    assert_allclose(ML("y ~ 0 + kind").fit(df, **given).bse_, case["by_se"], 1e-6)
    if "interval_se" in case:
        errors = ML("interval(lo, hi) ~ x + kind").fit(df, **given).results_.bse
        assert_allclose(errors, case["interval_se"], 1e-6)

    sample = read_sample(df, formula="y ~ 1", **given)
    y, sampling = sample.target.lower, sample.sampling
    mean = np.average(y, weights=sampling.weight)
    if sampling.replicates is None:
        variance = sampling.variances((y - mean) / sampling.weight.sum())
    else:
        refits = [np.average(y, weights=each) for each in sampling.replicate_weights()]
        variance = sampling.replicate_covariance(refits, mean)
    assert_allclose(np.sqrt(variance), case["mean_se"], 1e-6)


@pytest.mark.parametrize("name", STORED["cases"])
def test_simulated_designs(name):
    check(STORED, name)


@pytest.mark.slow
def test_the_survey_packages_own_data(tmp_path):
    has_survey = shutil.which("Rscript") and not subprocess.call(
        ["Rscript", "-e", "library(survey)"]
    )
    if not has_survey:
        pytest.skip("Needs R with the survey package.")
    subprocess.check_call(["Rscript", FOLDER / "survey.R", "published", tmp_path / "out.json"])
    reference = json.loads((tmp_path / "out.json").read_text())
    assert len(reference["cases"]) == 12
    for name in reference["cases"]:
        print(name)
        check(reference, name)


@pytest.mark.parametrize("model", [ML, lambda formula: rs.LinearRegressor(formula, loss="mid_mse")])
@pytest.mark.parametrize("name", ["cr2", "hc2"])
def test_the_correction_of_least_squares_is_estimatrs(model, name):
    df = pd.DataFrame(STORED["data"]["main"])
    df = df.assign(treated=1.0 * df.town.between(5, 7), cell=df.town.clip(upper=26))
    fit = model("y ~ x + treated + kind")
    if name == "cr2":
        fit.fit(df, cluster="cell")
    else:
        fit.fit(df[:30], survey_weight=1)
    table, expected = fit.summary().table[:5], STORED[name]
    assert_allclose(table["estimate"] / table["t"], expected["se"], 1e-7)
    for ours, theirs in {"df": "df", "p": "p", "2.5%": "lower", "97.5%": "upper"}.items():
        assert_allclose(table[ours], expected[theirs], 1e-6)
    assert_allclose(fit.conf_int(), table[["2.5%", "97.5%"]])
