"""A cure share and an uncertain origin in the posterior, its predictions and ``model_``."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import Predictive
from numpyro.infer.util import log_likelihood
from scipy import stats

import ritstats as rs
from ritstats.bayesian.build import build_model
from ritstats.bayesian.priors import Priors
from tests.bayesian.common import assert_alike, draws, fit, notes
from tests.bayesian.test_one_model import assert_one_density
from tests.likelihood import events
from tests.likelihood.events import CURED, FORMULA, ORIGIN, WINDOW, outbreak

pytestmark = pytest.mark.slow  # each model compiles for ten seconds


def both(df, fit_options, **options):
    exact = rs.LikelihoodRegressor(FORMULA, **options).fit(df, **fit_options)
    return fit(df, FORMULA, fit_options, chains=2, **options), exact


@pytest.mark.parametrize("family", ["weibull", "gompertz"])
def test_everything_at_once(family):
    df = outbreak(300, cure=(-0.7, 0.8), truncated=True)
    options = {"origin": ORIGIN, "truncation": WINDOW, "sample_weight": "count"}
    model, exact = both(df, options, family=family, cure_formula="~ arm")
    assert_alike(model, exact, errors=0.35, spread=0.15)
    assert_allclose(model.predict_cure(df[:5], 0.9), exact.predict_cure(df[:5], 0.9), atol=0.015)
    assert_one_density(model.model_)
    row = df[:1]
    q = 1 - model.predict_cure(row)[0]  # so that half of the draws never reach it
    assert (
        model.margins("quantile", data=row, q=float(q), sample_weight=1)["upper"].iloc[0] == np.inf
    )

    params = model._all_draws().iloc[0].to_numpy()
    expected = events.row_log_likelihoods(family, params, df, True, True)
    stored = model.idata_.log_likelihood["y"].to_numpy()[0, 0]
    assert_allclose(stored, np.repeat(expected, df["count"]), atol=1e-6)
    assert_allclose(params[-2:], draws(model, "cure_beta")[0])
    with jax.enable_x64(True):
        prior = Predictive(model.model_, num_samples=1)(jax.random.key(1))
        params = [*prior["beta"][0], *np.log(prior.get("scale", [])), *prior.get("shape", [])]
        found = log_likelihood(model.model_, prior)["y"][0]
        moved = model.model_.with_target(jax.numpy.asarray(model.model_.target))
        assert_allclose(log_likelihood(moved, prior)["y"][0], found, rtol=1e-9)
    with np.errstate(all="ignore"):
        params = np.append(params, prior["cure_beta"][0])
        expected = events.row_log_likelihoods(family, params, df, True, True)
    usable = expected > -15  # SciPy's differences have no digits farther out
    assert usable.sum() > 50
    assert_allclose(np.asarray(found)[usable], expected[usable], atol=0.02)


def test_the_model_and_the_replicates_draw_the_same_delays():
    df = outbreak(150, cure=(-1, 0), truncated=True)
    options = {"origin": ORIGIN, "truncation": WINDOW}
    model = fit(df, FORMULA, options, family="lognormal", cure_formula="~ 1", draws=250)
    idata = model.sample_posterior_predictive()
    replicates = idata.posterior_predictive["y"].to_numpy().reshape(1000, -1)
    sharp = {
        "Intercept": dist.Normal(1.5, 1e-6),
        "beta": dist.Normal(0.0, 1e-6),
        "scale": dist.LogNormal(-0.7, 1e-6),
        "cure": dist.Beta(3e6, 7e6),
    }
    known = build_model(model._posterior.sample, model._posterior.settings, Priors(sharp))
    drawn = Predictive(known, num_samples=400)(jax.random.key(0), observed=False)["y"][..., 0]
    generator = np.random.default_rng(0)
    y = np.exp(1.5 + np.exp(-0.7) * generator.normal(size=(4000, len(df))))
    y[generator.random(y.shape) < 0.3] = np.inf
    event = y + generator.uniform(df["first"], df["last"], y.shape)
    seen = (event > df.entry.to_numpy()) & (event <= df.cap.to_numpy())
    expected = np.concatenate([y[seen[:, j], j][:100] for j in range(len(df))])
    assert stats.ks_2samp(np.fmin(np.ravel(drawn), 99), np.fmin(expected, 99)).pvalue > 0.01
    assert np.isinf(replicates[:, df.cap < np.inf]).sum() == 0
    assert np.isinf(replicates).mean() == pytest.approx(np.isinf(df.y).mean(), abs=0.05)
    filled = idata.observed_data["y"].to_numpy()
    assert ((filled >= df.lo - df["last"]) & (filled <= df.hi - df["first"])).all()


def test_quantiles_invert_the_survival_curve():
    model, exact = both(
        CURED, {"cluster": CURED.index // 3}, family="weibull", cure_formula="~ arm"
    )
    assert_alike(model, exact, errors=0.3)
    errors = [np.sqrt(np.diag(each.cov_params(full=True))[-2:]) for each in (model, exact)]
    assert_allclose(*errors, rtol=0.12)
    row = CURED.query("arm == 1")[:1]
    quantiles = model.predict_quantile(row, [0.1, 0.45, 0.8])[0]
    assert_allclose(model.predict_survival(row, quantiles[:2])[0], [0.9, 0.55], atol=1e-6)
    assert quantiles[2] == np.inf
    median = model.predict_frame(row).iloc[0]
    assert quantiles[0] < median["lower"] < median["upper"] == np.inf
    margins = [each.margins("restricted_mean", over="arm", upper=9) for each in (model, exact)]
    assert_allclose(margins[0].iloc[:, :2], margins[1].iloc[:, :2], atol=0.06)
    ratios = [each.hazard_ratios(log=True) for each in (model, exact)]
    assert (ratios[0] - ratios[1]).abs().le(0.3 * ratios[1]["std_error"], axis=0).all(axis=None)


def test_the_summary_says_what_the_prior_decided():
    options = {"family": "weibull", "cure_formula": "~ arm"}
    none = CURED[(CURED.arm == 1) | (CURED.event == 1)]
    assert "keeps the cure share above 0 in rows" in notes(fit(none, FORMULA, **options))
    all_ = CURED[(CURED.arm == 0) | (CURED.event == 0)]
    assert "nobody has the event" in notes(fit(all_, "interval(lo, hi) ~ x", **options))


def test_wrong_intervals_need_an_exact_origin():
    with pytest.raises(ValueError, match="cannot be combined with an origin"):
        fit(outbreak(), FORMULA, {"origin": ORIGIN}, wrong_intervals=True)
