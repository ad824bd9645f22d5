"""The sampler, ``model_`` and maximum likelihood share one likelihood."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import Predictive
from numpyro.infer.util import log_density, log_likelihood
from scipy import stats

import ritstats as rs
from ritstats.bayesian.build import build_model
from ritstats.bayesian.model import Settings
from ritstats.bayesian.priors import Priors
from ritstats.bayesian.sampler import density, expansion, laplace
from ritstats.data.sample import read_sample
from ritstats.data.truncation import truncation_columns
from ritstats.families import FAMILIES, get_family
from tests.bayesian.common import assert_alike, az, draws, fit, schools
from tests.likelihood import wider
from tests.likelihood.test_long_factors import panel
from tests.likelihood.wider import DATA, FORMULA, NEW_FAMILIES, WINDOW


def slow_but(quick, cases):
    return [pytest.param(each, marks=[pytest.mark.slow] * (each not in quick)) for each in cases]


def assert_one_density(model):
    """Along the sampler's coordinates, its potential is the model's less the log Jacobian."""
    with jax.enable_x64(True):
        target, active = density.prepare(model)
        start = laplace._rough_fit(model, resistant=False)
        centre = laplace._unconstrained(model, target, start)[active]
        if target.noise_shapes:
            target = density.with_expansion(target, expansion.expand(model, start))

        def sites(free, target):
            point = jnp.zeros(target.size).at[active].set(free)
            values = target.read(point)[0]
            if "beta_z" in values:
                values["beta_z"] = values["beta_z"][: model.structure.priors["beta_z"].shape()[0]]
            for spread, count in zip(model.structure.spreads, model.n_levels, strict=True):
                values[spread.z_site] = values[spread.z_site][:, :count]
            flat = [values[s][1, 0] if "corr" in s else values[s].ravel() for s in values]
            return jnp.hstack(flat), (values, target.potential(point)[0])

        @jax.jit
        def both(free, target):
            jacobian, (values, potential) = jax.jacfwd(sites, has_aux=True)(free, target)
            return potential, log_density(model, (), {}, values)[0] + jnp.linalg.slogdet(jacobian)[
                1
            ]

        points = centre + np.random.default_rng(0).normal(0, 0.1, (6, len(active)))
        potential, expected = np.array([both(point, target) for point in points]).T
    assert np.ptp(expected) > 2
    assert np.ptp(potential + expected) < 2e-3  # the sampler's tails are float32


@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize("name", slow_but(["gompertz"], [*FAMILIES, "estimated t"]))
def test_every_family_has_one_density(name, truncated):
    df, windows = DATA[:60], truncation_columns(WINDOW if truncated else None)
    arguments = ("student_t", "estimate") if name == "estimated t" else (name,)
    settings = Settings(get_family(*arguments, any_shape=True))
    assert_one_density(
        build_model(read_sample(df, formula=FORMULA, numbers=windows), settings, Priors(None))
    )


def test_every_option_at_once_has_one_density():
    df = schools(groups=5, sd=(1, 0.5))[0].assign(w=np.arange(60) % 3 + 1)
    df.loc[:5, "hi"], df.loc[6:9, "hi"] = np.inf, df.lo[6:10]
    sample = read_sample(
        df,
        formula="interval(lo, hi) ~ x + (x | school)",
        sample_weight="w",
        formulas={"scale": "~ x"},
        numbers={"offset": df.x**2, **truncation_columns((df.lo - 1, None))},
        groups=True,
    )
    given = Priors({"x": dist.Uniform(-3.0, 3.0)})
    assert_one_density(build_model(sample, Settings(get_family("logistic"), None, True), given))


@pytest.mark.slow
def test_smooths_with_nested_and_crossed_effects_have_one_density():
    df = schools(groups=5, sd=(1, 0.5))[0].assign(room=np.arange(60) % 2, rater=np.arange(60) % 3)
    sample = read_sample(
        df.assign(z=np.sin(np.arange(60))),
        formula="interval(lo, hi) ~ te(x, z, k=3) + (1 | school/room) + (x | rater)",
        formulas={"scale": "~ s(z, k=4)"},
        groups=True,
        smooths=True,
    )
    given = Priors({"Intercept": dist.Normal(2.0, 3.0)})
    assert_one_density(build_model(sample, Settings(get_family("normal")), given))


@pytest.mark.parametrize("family", slow_but(["gompertz"], NEW_FAMILIES))
def test_a_truncated_posterior_follows_scipy_and_maximum_likelihood(family):
    options, given = wider.options(family), {"truncation": WINDOW}
    truncated = family != "student_t"  # of which these windows leave too little
    given = given if truncated else {}
    model = fit(DATA, FORMULA, given, **options)
    best = rs.LikelihoodRegressor(FORMULA, **options).fit(DATA, **given)
    assert_alike(model, best, errors=0.5, spread=0.3)
    assert list(model.cov_params(full=True)) == list(best.cov_params(full=True))
    assert list(model.shape_params_.index) == list(best.shape_params_.index)

    params = model._all_draws().to_numpy()
    pointwise = model.idata_.log_likelihood["y"].to_numpy().reshape(len(params), -1)
    assert_allclose(
        pointwise[7], wider.row_log_likelihoods(family, params[7], DATA, truncated), 1e-8
    )
    new = DATA[:2].assign(lo=4.0, hi=9.0, entry=0.0)
    each = [wider.distribution(family, one, new) for one in params[::4]]
    median = model.predict_quantile(new, 0.5)
    assert_allclose(np.mean([y.cdf(median) for y in each], axis=0), 0.5, atol=0.005)
    assert_allclose(model.predict(new), median, rtol=0.01)
    for what, arguments in [("impute", {}), ("mean", {"upper": 20}), ("probability", {"lower": 5})]:
        ours, theirs = (m.predict_frame(new, what, **arguments) for m in (model, best))
        assert (np.abs(ours.estimate - theirs.estimate) < theirs.std_error).all()

    y = model.sample_posterior_predictive().posterior_predictive["y"].to_numpy()[0, 3]
    own = wider.distribution(family, params[3], DATA)
    least, most = (own.cdf(DATA[end].to_numpy()) for end in WINDOW) if truncated else (0, 1)
    assert stats.kstest((own.cdf(y) - least) / (most - least), "uniform").pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("family", ["gompertz", "gb2"])
def test_the_model_function_draws_and_scores_other_truncated_data(family):
    model = fit(DATA, FORMULA, {"truncation": WINDOW}, family=family, wrong_intervals=True).model_
    with jax.enable_x64(True):
        drawn = Predictive(model, num_samples=3)(jax.random.key(0), observed=False)
        y, sites = np.asarray(drawn["y"]), {s: drawn[s] for s in model.structure.priors}
        assert ((y[..., 0] >= DATA.entry.to_numpy()) & (y[..., 0] <= DATA.cap.to_numpy())).all()
        own = log_likelihood(model, sites)["y"]
        copied = log_likelihood(model.with_target(model.target.copy()), sites)["y"]
    assert_allclose(own, copied, rtol=1e-9)


@pytest.mark.slow
def test_a_shape_takes_a_prior_and_a_sandwich():
    tight = fit(DATA, FORMULA, family="generalized_gamma", priors={"shape_Q": dist.Normal(1, 0.01)})
    assert tight.shape_params_["Q"] == pytest.approx(1, abs=0.02)
    given = {"cluster": DATA.index // 4}
    model = fit(DATA, FORMULA, given, family="generalized_gamma")
    best = rs.LikelihoodRegressor(FORMULA, family="generalized_gamma").fit(DATA, **given)
    assert draws(model, "shape_Q").std() == pytest.approx(best.results_.bse["Q"], rel=0.15)


def test_auto_samples_the_family_that_maximum_likelihood_chooses():
    df = schools(sd=(0, 0))[0].assign(lo=lambda d: d.lo - 2, hi=lambda d: d.hi - 2)
    model = fit(df, "interval(lo, hi) ~ x", family="auto")
    assert model.family_ == rs.LikelihoodRegressor(model.formula, family="auto").fit(df).family_
    assert model.summary().facts["Family"].endswith("chosen by AIC")


@pytest.mark.parametrize(
    "formula", slow_but(["z + x * g"], ["z + x * g", "x + g + h", "0 + g + x"])
)
def test_a_long_factor_stays_sparse_and_agrees_with_maximum_likelihood(formula):
    df, formula = panel(3000, 60), f"interval(lo, hi) ~ {formula}"
    model, best = fit(df, formula), rs.LikelihoodRegressor(formula).fit(df)
    assert (model.model_.n_levels, len(model.model_.covariates.location) < 8) == ((60,), True)
    assert_alike(model, best, errors=0.3, spread=0.15)
    assert_allclose(model.predict(df[:100]), best.predict(df[:100]), atol=0.08)
    assert "coefficients, in .table; Wald chi2" in repr(model.summary())
    assert az.summary(model.idata_, var_names="beta").shape[0] == len(best.params_)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # ArviZ's own use of matplotlib
@pytest.mark.parametrize("rows", ["brackets", "all kinds"])
def test_arvizs_predictive_check_draws(rows):
    import matplotlib.pyplot as plt

    df = schools()[0] if rows == "brackets" else DATA[:200]
    model = fit(df, "interval(lo, hi) ~ x")
    y = model.sample_posterior_predictive().observed_data["y"]
    assert ((y >= y.lower) & (y <= y.upper)).all()
    check = az.plot_ppc if hasattr(az, "plot_ppc") else az.plot_ppc_dist
    check(model.idata_, **{"num_pp_samples" if hasattr(az, "plot_ppc") else "num_samples": 5})
    assert len(plt.gcf().axes[0].lines) > 5
