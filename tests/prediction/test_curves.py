"""Survival curves, hazards and ratios."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from tests.contract import models
from tests.likelihood.wider import DATA, FORMULA

ML = rs.LikelihoodRegressor
STORED = json.loads((Path(__file__).parents[1] / "likelihood/reference/curves.json").read_text())
PROFILES = pd.DataFrame({"x": 0.5, "arm": [0, 1]}, ["control", "treated"])


@pytest.mark.parametrize("family", STORED["fits"])
def test_curves_and_ratios_equal_flexsurv(family):
    fit, expected = ML(FORMULA, family=family).fit(DATA), STORED["fits"][family]
    assert_allclose(fit.predict_survival(PROFILES, STORED["times"])[1], expected["survival"], 1e-4)
    assert_allclose(fit.predict_hazard(PROFILES, STORED["times"])[1], expected["hazard"], 1e-4)
    is_proportional = family in ("weibull", "exponential", "gompertz")
    table = (fit.hazard_ratios if is_proportional else fit.time_ratios)(log=True)
    assert_allclose(table["estimate"], expected["estimate"], atol=2e-5)
    assert_allclose(table["std_error"], expected["se"], rtol=2e-4)


def test_published_hazard_ratio(shared_data):
    df = pd.read_csv(shared_data / "intervals" / "bcdeter.csv")
    fit = ML("interval(lower, upper) ~ I(treat == 2)", family="weibull", small_sample=False).fit(df)
    assert_allclose(fit.hazard_ratios(log=True).iloc[0, :2], [0.950408, 0.279968], atol=1e-6)
    limits = np.exp(0.950408 + 0.279968 * stats.norm.ppf([0.05, 0.95]))
    assert_allclose(fit.hazard_ratios(0.9).iloc[0], [2.586765, 0.724211, *limits], rtol=1e-5)


@pytest.mark.parametrize("family", ["weibull", "extreme_value", "loglogistic", "logistic"])
def test_a_ratio_is_that_of_the_curves_at_every_time(family):
    fit, times = ML(FORMULA, family=family).fit(DATA), [0.5, 5, 20]
    if "logistic" in family:
        curves, table = 1 / fit.predict_survival(PROFILES, times) - 1, fit.odds_ratios()
    else:
        curves, table = fit.predict_hazard(PROFILES, times), fit.hazard_ratios()
    assert_allclose(curves[1] / curves[0], table.loc["arm", "estimate"], rtol=1e-9)


def test_bands_are_indexed_by_row_and_time():
    fit = ML(FORMULA, family="weibull", missing="drop").fit(DATA)
    rows = pd.concat([PROFILES, pd.DataFrame({"x": [np.nan], "arm": 1}, ["unknown"])])
    band = fit.predict_survival(rows, [0, 6], level=0.9)
    assert band.loc[("control", 0)].tolist() == [1, 0, 1, 1]
    assert band.loc["unknown"].isna().all(axis=None)
    assert_allclose(band.xs(6, level="time"), fit.predict_frame(rows, "probability", 0.9, lower=6))
    assert fit.predict_survival(rows, 6).shape == (3,)


def test_the_exponential_hazard_has_the_error_of_its_log_mean():
    fit = ML(FORMULA, family="exponential").fit(DATA)
    band, mean = fit.predict_hazard(PROFILES, 3, level=0.95), fit.predict_frame(PROFILES, "mean")
    assert_allclose(band[["estimate", "lower", "upper"]], 1 / mean[["estimate", "upper", "lower"]])


def test_the_hazard_at_zero_is_its_limit():
    for scale, limit in [(0.5, 0), (2, np.inf)]:
        fit = ML(FORMULA, family="weibull", fixed_scale=scale).fit(DATA)
        assert fit.predict_hazard(PROFILES, [-1, 0])[0].tolist() == [0, limit]
        assert fit.predict_hazard(PROFILES, 0, level=0.9)["estimate"].iloc[0] == limit
    fit = ML(FORMULA, family="gompertz").fit(DATA)
    assert_allclose(np.log(fit.predict_hazard(PROFILES, 0)[0]), fit.params_ @ [1, 0.5, 0])


def test_ratios_of_long_factors_and_of_infinite_coefficients():
    df = DATA.assign(site=pd.Categorical(DATA.index % 50))
    df.loc[df["site"] == 7, ["lo", "hi"]] = 3, np.nan
    fit = ML(f"{FORMULA} + site", family="weibull", on_separation="limit").fit(df)
    table, cov = fit.hazard_ratios(log=True), fit.cov_params(full=True)
    assert table.loc["site[T.7]", "estimate"] == -np.inf
    slope, names = (
        np.array([-1, fit.params_["site[T.3]"]]) / fit.scale_,
        ["site[T.3]", "Log(scale)"],
    )
    assert_allclose(table.loc["site[T.3]", "std_error"] ** 2, slope @ cov.loc[names, names] @ slope)


def test_a_ratio_that_is_not_constant_is_refused():
    with pytest.raises(ValueError, match=r"no constant hazard ratio; it has time_ratios.*weibull"):
        ML(FORMULA, family="lognormal").fit(DATA).hazard_ratios()
    with pytest.raises(ValueError, match="With scale_formula, the hazard ratio changes"):
        ML(FORMULA, family="weibull", scale_formula="~ arm").fit(DATA).hazard_ratios()
    penalised = ML(FORMULA, family="weibull", alpha=0.1).fit(DATA)
    assert list(penalised.hazard_ratios()) == ["estimate"]
    with pytest.raises(ValueError, match="times must be"):
        penalised.predict_survival(PROFILES, [1, None])


def test_boosting_has_a_hazard_inside_its_end_brackets():
    df = rs.datasets.anes_income()
    fit = models.make("BoostedRegressor", "interval(income_lo, income_hi) ~ educ").fit(df)
    times = np.array([1500.0, 40_000])
    before, after = (np.log(fit.predict_survival(df[:3], times + step)) for step in (-1, 1))
    assert_allclose(fit.predict_hazard(df[:3], times), (before - after) / 2, rtol=1e-5)
    with pytest.raises(ValueError, match="no confidence band"):
        fit.predict_survival(df[:3], times, level=0.9)
