"""The posterior against integration on a grid, closed forms and maximum likelihood."""

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS, Predictive
from scipy import stats

import ritstats as rs
from tests.bayesian.common import (
    assert_alike,
    assert_mean,
    draws,
    fit,
    fit_arrays,
    plain_fit,
    schools,
)
from tests.likelihood import made

PRIORS = {"Intercept": dist.Normal(1.0, 2.0), "scale": dist.LogNormal(0.0, 0.5)}


@pytest.mark.parametrize(
    "family", [pytest.param(f, marks=[pytest.mark.slow] * (f != "logistic")) for f in made.LAWS]
)
def test_six_rows_match_integration_on_a_grid(family):
    lower, upper = np.array([[-np.inf, -1, 0.5, 0, 2, 3], [-0.5, 1, 0.5, 2, 2.5, np.inf]])
    model = fit_arrays(
        np.empty((6, 0)), np.c_[lower, upper], family=family, priors=PRIORS, draws=2000
    )
    loc, log_scale = np.meshgrid(np.linspace(-6, 8, 300), np.linspace(-2, 3, 300))
    scale = np.exp(log_scale)
    rows = made.row_log_likelihood(family, lower, upper, loc[..., None], scale[..., None])
    weight = (
        np.exp(rows.sum(axis=-1)) * stats.norm.pdf(loc, 1, 2) * stats.norm.pdf(log_scale, 0, 0.5)
    )
    posterior = model.idata_.posterior
    for values, grid in [(posterior["beta"][..., 0], loc), (posterior["scale"], scale)]:
        assert_mean(values, np.average(grid, weights=weight))
        assert_mean(values**2, np.average(grid**2, weights=weight))


def test_an_infinite_mean_is_refused_but_the_median_is_not():
    X, y = np.empty((100, 0)), np.ceil(np.exp(1.5 * np.random.default_rng(0).logistic(size=100)))
    model = fit_arrays(X, np.c_[y - 1, y], family="loglogistic", priors=PRIORS)  # compiled above
    assert (
        model.summary()
        .facts["Rows"]
        .endswith(f"interval-censored, {(y == 1).sum()} left-censored)")
    )
    with pytest.raises(ValueError, match="no finite mean"):
        model.predict_mean(X[:3])
    assert np.isfinite(model.predict(X)).all()
    assert np.all(model.predict_mean(X[:3], upper=10) < 10)


def test_a_known_scale_gives_the_conjugate_posterior_in_the_units_of_the_priors():
    rng = np.random.default_rng(0)
    X = rng.normal([50, 0], [10, 0.01], (15, 2))
    y = X @ [0.1, 30] + rng.normal(0, 2, 15)
    priors = {"Intercept": dist.Normal(3.0, 1.0), "x0": dist.Normal(0.2, 0.05)}
    model = fit_arrays(X, y, fixed_scale=2, priors=priors | {"beta": dist.Normal(0.0, 40.0)})
    design, precision = np.c_[np.ones(15), X], np.diag(np.array([1, 0.05, 40]) ** -2)
    covariance = np.linalg.inv(design.T @ design / 4 + precision)
    mean = covariance @ (design.T @ y / 4 + precision @ [3, 0.2, 0])
    for j in range(3):
        values = model.idata_.posterior["beta"][..., j]
        assert_mean(values, mean[j])
        assert_mean((values - mean[j]) ** 2, covariance[j, j])
    assert model.scale_ == 2
    assert model.scale_params_.empty


def test_anes_income_agrees_with_survreg():
    formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    model = fit(rs.datasets.anes_income(), formula, family="lognormal")
    survreg = [7.656009603, 0.085481303, -0.000836305, 0.193531013]
    assert np.abs((model.params_ - survreg) / model.bse_).max() < 0.1
    assert model.bse_["educ"] == pytest.approx(0.016832522, rel=0.1)
    assert np.log(model.scale_) == pytest.approx(-0.225209769, abs=0.01)


def test_a_scale_formula_agrees_with_maximum_likelihood():
    rng = np.random.default_rng(1)
    df = made.survey(250)
    y = (
        1
        + df.x
        + np.exp(0.6 * (df.z - 2.5)) * made.LAWS["extreme_value"].rvs(size=250, random_state=rng)
    )
    df["lo"], df["hi"] = np.exp(made.bracket(y.to_numpy(), rng))
    options = {"family": "weibull", "scale_formula": "~ z"}
    model, best = fit(df, **options), made.fit(df, **options)
    assert_alike(model, best, errors=0.3, spread=0.15)
    slope = draws(model, "scale_beta")[:, 1]
    assert abs(slope.mean() - best.scale_params_.iloc[1]) < 0.25 * slope.std()
    pd.testing.assert_series_equal(model.scale_params_, best.scale_params_, atol=0.06)
    ratio = model.predict_frame(df, "scale").estimate / best.predict_frame(df, "scale").estimate
    assert_allclose(ratio, 1.03, atol=0.05)
    assert np.abs(np.log(model.predict(df) / best.predict(df))).max() < 0.05


def test_the_default_prior_does_not_shrink_nearly_collinear_terms():
    rng = np.random.default_rng(2)
    year = rng.uniform(2000, 2020, 200)
    y = np.floor((year - 2010) ** 2 / 10 + rng.normal(size=200))
    df = pd.DataFrame({"year": year, "lo": y, "hi": y + 1})
    formula = "interval(lo, hi) ~ year + I(year**2)"
    assert_alike(fit(df, formula), made.fit(df, formula))


def test_the_default_prior_sees_the_spread_that_heavy_censoring_hides():
    rng = np.random.default_rng(3)
    x = rng.normal(size=2500)
    y = 300 + 100 * np.sign(x) + rng.normal(0, 150, 2500)
    lower = np.where(y > 10, 10, np.where(y > 0, 0, -np.inf))
    df = pd.DataFrame({"x": np.sign(x), "lo": lower, "hi": np.where(y > 10, np.inf, 10 * (y > 0))})
    formula = "interval(lo, hi) ~ x"
    assert_alike(fit(df, formula), made.fit(df, formula), errors=0.75, spread=0.3)


def test_a_huge_number_for_an_open_end_changes_little():
    df = made.survey()
    assert_alike(fit(df.replace(np.inf, 1e99)), plain_fit())


def test_large_counts_keep_their_precision_with_an_offset_and_no_intercept():
    df, given = made.survey().assign(count=1e7), {"sample_weight": "count", "offset": "z"}
    options = {"formula": "interval(lo, hi) ~ 0 + x + g", "family": "student_t"}
    model, best = (each(df, fit_options=given, **options) for each in (fit, made.fit))
    assert_alike(model, best)
    assert model.intercept_ == 0
    assert_allclose(model.predict(df), best.predict(df), atol=1e-4)


@pytest.mark.slow
def test_the_model_function_draws_data_and_names_the_coefficients():
    model = fit(made.survey())
    drawn = Predictive(model.model_, num_samples=400)(jax.random.key(0), observed=False)
    assert drawn["y"].shape == (400, 200, 2)
    ours = model.sample_prior_predictive(2000).prior["beta"].std(("chain", "draw"))
    assert_allclose(drawn["beta"].std(axis=0), ours, rtol=0.15)


@pytest.mark.slow
def test_numpyros_own_sampler_finds_the_same_posterior():
    df = schools(sd=(1, 0.5), correlation=0.5)[0]
    ends = rs.simulate.intervals(df.y, q=2, random_state=0)
    options = {"group": "school", "re_formula": "~ x", "wrong_intervals": True, "estimate_q": True}
    model = fit(df.assign(lo=ends.lower, hi=ends.upper), "interval(lo, hi) ~ x", **options)
    with jax.enable_x64(True):
        kernel = NUTS(model.model_, target_accept_prob=0.9)
        chain = MCMC(kernel, num_warmup=500, num_samples=3000, progress_bar=False)
        chain.run(jax.random.key(0))
        samples = jax.device_get(chain.get_samples())
    for name in ("beta", "scale", "group_sd", "group_corr", "group_effect", "wrong_rate", "q"):
        ours, theirs = draws(model, name), samples[name]
        assert np.max(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / ours.std(axis=0)) < 0.2
        assert_allclose(ours.std(axis=0), theirs.std(axis=0), rtol=0.2)
