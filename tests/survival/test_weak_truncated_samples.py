"""Truncated samples whose likelihood is flat in some direction."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

FORMULA = "interval(lo, hi) ~ x"


def reported_by(latest, n, seed):
    rng = np.random.default_rng(seed)
    x, cut = rng.integers(2, size=n), rng.uniform(3, latest, n)
    time = 10 * (rng.exponential(size=n) / np.exp(0.5 * x)) ** (1 / 1.5)
    return pd.DataFrame({"t": time, "cut": cut, "x": x})[time <= cut]


@pytest.mark.parametrize("formula", ["t ~ 1", "t ~ x"])
@pytest.mark.parametrize("seed", range(4))
def test_a_spline_under_right_truncation_finds_the_curve(formula, seed):
    data = reported_by(35, 2000, seed)
    data = data if "x" in formula else data[data["x"] == 0]
    fit, line = (
        rs.SemiparametricRegressor(formula, baseline="spline", knots=knots).fit(
            data, truncation=(None, "cut")
        )
        for knots in (None, 0)
    )
    assert fit.llf_ >= line.llf_
    assert_allclose(fit.predict_survival({"x": [0]}, 8), np.exp(-(0.8**1.5)), atol=0.07)


def test_windows_that_see_only_the_start_are_refused():
    model = rs.SemiparametricRegressor("t ~ 1", baseline="spline")
    with pytest.raises(ValueError, match="what share lies beyond the latest window"):
        model.fit(reported_by(3.5, 600, seed=1), truncation=(None, "cut"))


@pytest.mark.parametrize("model", ["ph", "po", "probit"])
def test_a_term_is_tested_with_the_knots_of_the_fit(model):
    data = reported_by(20, 600, seed=8)
    fit = rs.SemiparametricRegressor("t ~ x", model=model, baseline="spline")
    found = fit.fit(data, truncation=(None, "cut")).lr_test_terms()["statistic"].item()
    assert 0 <= found < 3 * (fit.params_["x"] / fit.bse_["x"]) ** 2 + 1
    assert len(fit._fitted.without([0]).fit.gamma) == len(fit._fitted.fit.gamma)


@pytest.mark.parametrize("seed", range(6))
def test_windows_that_hide_nothing_change_nothing(seed):
    data = reported_by(1e4, 30, seed)
    model = rs.SemiparametricRegressor("t ~ x", model="po", baseline="spline")
    values = [model.fit(data, truncation=each).params_ for each in (None, (None, 1e9))]
    assert_allclose(*values, atol=0.01)


def cohort(seed, is_regular):
    """With whole-month entry and two-monthly visits, odd and even months hardly meet."""
    rng, n = np.random.default_rng(seed), 400
    time, x = 10 * rng.weibull(1.5, n), np.arange(n) % 2
    entry = rng.uniform(0, 5 + 5 * x) * (rng.random(n) < 0.8)
    entry = np.floor(entry) if is_regular else entry
    gaps = np.full((n, 6), 2.0) if is_regular else rng.uniform(1, 4, (n, 5))
    is_before = (visits := entry[:, None] + gaps.cumsum(axis=1)) < time[:, None]
    lo = np.maximum(entry, (visits * is_before).max(axis=1))
    hi = np.where(is_before, np.inf, visits).min(axis=1)
    return pd.DataFrame({"lo": lo, "hi": hi, "x": x, "entry": entry})[time > entry]


@pytest.mark.parametrize("is_regular", [True, False])
def test_steps_that_no_row_ties_have_sound_errors_and_tests(is_regular):
    for seed in range(60):
        data, window = cohort(seed, is_regular), ("entry", None)
        curves = rs.turnbull(FORMULA, data, truncation=window)
        assert curves.restricted_mean(12)["std_error"].max() < 3
        fit = rs.SemiparametricRegressor(FORMULA).fit(data, truncation=window)
        assert 0 < curves.test().pvalue < 1
        assert fit.check_proportionality()["pvalue"].notna().all()
