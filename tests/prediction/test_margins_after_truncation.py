"""Margins of a truncated sample, against the population that it was drawn from."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import ritstats as rs

WINDOW = ("entry", None)


def population(n, latest, seed=0, slope=0.5, dependence=0.0):
    rng = np.random.default_rng(seed)
    x, other = rng.normal(size=(2, n))
    entry = latest * stats.norm.cdf(dependence * x + np.sqrt(1 - dependence**2) * other)
    sex = rng.integers(2, size=n)
    time = 6 * np.exp(slope * x + 0.3 * sex) * rng.exponential(size=n) ** 0.6
    return pd.DataFrame({"t": time, "x": x, "sex": sex, "entry": entry, "g": np.arange(n) % 200})


def fit_to(whole, formula="t ~ x + sex", model=rs.LikelihoodRegressor, fit=(), **options):
    seen = whole[whole["t"] > whole["entry"]]
    return model(formula, family="weibull", **options).fit(seen, truncation=WINDOW, **dict(fit))


@pytest.mark.parametrize("latest", [3, 12])
def test_margins_are_those_of_the_population(latest):
    whole = population(40_000, latest)
    fit = fit_to(whole)
    assert_allclose(fit.margins("median")["estimate"], whole["t"].median(), rtol=0.025)
    by_sex = whole.groupby("sex")["t"].mean()
    assert_allclose(fit.margins(over="sex")["estimate"], by_sex, rtol=0.03)
    assert_allclose(fit.margins(at={"sex": [0, 1]})["estimate"], by_sex, rtol=0.03)


def test_windows_that_follow_a_covariate_are_not_pooled():
    whole = population(20_000, 1, slope=1.5)
    whole["entry"] *= 6 * np.exp(1.5 * whole["x"])
    assert_allclose(fit_to(whole).margins("median")["estimate"], whole["t"].median(), rtol=0.04)


def test_the_error_is_that_of_the_delta_method_by_hand():
    whole = population(1500, 0).assign(entry=2.5)
    fit, x = fit_to(whole, "t ~ x"), whole.loc[whole["t"] > 2.5, "x"].to_numpy()

    def parts(theta):
        rows = stats.weibull_min(np.exp(-theta[2]), scale=np.exp(theta[0] + theta[1] * x))
        return 1 / rows.sf(2.5) / np.sum(1 / rows.sf(2.5)), rows.sf(5)

    theta = np.append(fit.params_, np.log(fit.scale_))
    share, above = parts(theta)
    slopes = optimize.approx_fprime(theta, lambda at: np.dot(*parts(at)), 1e-7)
    variance = slopes @ fit.cov_params(full=True).to_numpy() @ slopes
    variance += np.sum((share * (above - share @ above)) ** 2)
    found = fit.margins("probability", lower=5).iloc[0]
    assert_allclose(found["estimate"], share @ above, rtol=1e-7)
    assert_allclose(found["std_error"], np.sqrt(variance), rtol=5e-3)


SOME = population(1500, 9)
WHAT = {"what": ["median", "gini", "poverty_rate"], "over": "sex", "relative_line": 0.6}


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "t ~ x + sex + (1 | g)"},
        {"fit": {"cluster": "g"}},
        {"model": rs.BayesianRegressor, "chains": 1, "random_state": 0},
    ],
)
def test_other_fits_agree(options):
    plain, other = fit_to(SOME).margins(**WHAT), fit_to(SOME, **options).margins(**WHAT)
    assert (abs(other["estimate"] - plain["estimate"]) < 0.5 * plain["std_error"]).all()
    assert_allclose(other["std_error"], plain["std_error"], rtol=0.25)


def test_dask_agrees():
    lazy = fit_to(dd.from_pandas(SOME, npartitions=3)).margins(**WHAT)
    assert_allclose(lazy, fit_to(SOME).margins(**WHAT), rtol=1e-5)


def test_given_rows_stand_as_they_are():
    fit, seen = fit_to(SOME), SOME[SOME["t"] > SOME["entry"]]
    found = fit.margins(data=seen)
    assert_allclose(found["estimate"], fit.predict_mean(seen).mean())
    assert "no allowance for truncation" in repr(found)


def test_a_row_that_stands_for_too_many_is_named():
    whole = population(600, 0).assign(entry=3.0)
    whole.loc[7, ["x", "t"]] = -4.0, 3.05
    with pytest.raises(ValueError, match=r"nearly all who are like row.*data="):
        fit_to(whole).margins()


def test_covariates_that_a_ceiling_hides_are_not_passed_over():
    rng = np.random.default_rng(0)
    whole = pd.DataFrame({"x": (x := rng.normal(size=2000))})
    whole["y"] = np.exp(x + 0.2 * rng.normal(size=2000))
    model = rs.LikelihoodRegressor("y ~ x", family="lognormal")
    fit = model.fit(whole[whole["y"] < 2.4], truncation=(None, 2.4))
    with pytest.raises(ValueError, match="hides everyone"):
        fit.margins()
    assert_allclose(fit.margins(data=whole)["estimate"], whole["y"].mean(), rtol=0.03)


def test_a_level_that_fails_at_once_does_not_become_the_population():
    seen = SOME[SOME["t"] > SOME["entry"]]
    is_frail = np.arange(len(seen)) < 8
    lo, hi = np.where(is_frail, seen["entry"], seen["t"]), seen["t"]
    model = rs.LikelihoodRegressor(
        "interval(lo, hi) ~ x + k", family="weibull", on_separation="limit"
    )
    fit = model.fit(seen.assign(lo=lo, hi=hi, k=1 * is_frail), truncation=WINDOW)
    with pytest.raises(ValueError, match="nearly all who are like rows"):
        fit.margins()


def test_groups_are_weighted_by_the_distribution_that_they_were_drawn_from():
    whole = population(4000, 6)
    whole["g"] %= 40
    whole["t"] *= np.exp(np.random.default_rng(1).normal(0, 0.7, 40)[whole["g"]])
    fit = fit_to(whole, "t ~ x + (1 | g)")
    for which, at in (("typical", None), ("own", {"x": [0]})):
        found, wanted = (
            fit.for_groups(which).margins("median", at=at, data=each) for each in (None, whole)
        )
        assert_allclose(found["estimate"], wanted["estimate"], rtol=0.06)


def test_the_frail_who_enter_late_cannot_be_counted():
    whole = population(8000, 12, dependence=-0.6)
    with pytest.raises(ValueError, match="frail enter a study late"):
        (fit := fit_to(whole)).margins()
    found = fit.margins("median", data=whole)["estimate"]
    assert_allclose(found, whole["t"].median(), rtol=0.06)


@pytest.mark.slow
@pytest.mark.parametrize(("latest", "dependence"), [(3, 0), (12, 0), (12, -0.6)])
def test_bias_and_coverage(latest, dependence):
    truth, found = population(10**6, latest)["t"].median(), []
    for seed in range(1000, 1400):
        whole = population(1500, latest, seed, dependence=dependence)
        fit, seen = fit_to(whole), whole[whole["t"] > whole["entry"]]
        try:
            row = fit.margins("median").iloc[0]
        except ValueError:
            continue
        plain = fit.margins("median", data=seen).iloc[0]
        covers = row["lower"] < truth < row["upper"]
        found.append([len(seen) / 1500, plain["estimate"] / truth, row["estimate"] / truth, covers])
    print(latest, dependence, (means := np.mean(found, axis=0)).round(3), len(found))
    if dependence:
        assert len(found) < 200
    else:
        assert abs(means[2] - 1) < 0.02
        assert means[3] > 0.92
        assert len(found) > 390
