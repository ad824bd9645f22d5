"""Predictions for a row's own group, a typical one and all groups, against sums over the draws."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import ritstats as rs
from tests.bayesian.common import az, draws, fit, schools

FORMULA = "interval(lo, hi) ~ x + (1 + x | school)"
DATA = schools(sd=(1, 0.7), correlation=0.7)[0]
NEW = pd.DataFrame({"x": [-1.0, 2.0], "lo": [0.5, 3.0], "hi": [2.0, np.inf]})
NODES = np.linspace(-8, 8, 321)[:, None, None]
WEIGHTS = special.softmax(-(NODES**2) / 2)


@pytest.fixture(scope="module")
def model():
    return fit(DATA, FORMULA)


def between(model, x):
    """By draw and row: the location in a typical group, and its standard deviation over groups."""
    beta, sd, x = draws(model, "beta"), draws(model, "group_sd"), np.asarray(x)
    first, second, correlation = sd[:, :1], sd[:, 1:] * x, draws(model, "group_corr")
    variance = first**2 + second**2 + 2 * correlation * first * second
    return beta[:, :1] + beta[:, 1:] * x, np.sqrt(variance)


def test_the_short_form_gives_the_same_draws(model):
    short = fit(DATA, "interval(lo, hi) ~ x", group="school", re_formula="~ x")
    assert short.idata_.posterior.equals(model.idata_.posterior)
    assert short.variance_components().equals(model.variance_components())


def test_results_have_the_shape_and_about_the_values_of_the_likelihood_fits(model):
    best = rs.LikelihoodRegressor(FORMULA).fit(DATA)
    for name in ("variance_components", "group_effects"):
        ours, theirs = getattr(model, name)(), getattr(best, name)()
        assert ours.index.equals(theirs.index)
        assert (abs(ours.estimate - theirs.estimate) < ours.std_error).all()
    for name in ("group_sd_", "group_corr_", "icc_", "group_effects_"):
        assert getattr(model, name).index.equals(getattr(best, name).index)
    assert set(best.summary().table.index) - set(model.summary().table.index) == {"Log(scale)"}


def test_the_summary_prints_the_priors_in_use(model):
    mean, spread = model.model_.context.size
    facts = model.summary().facts
    assert facts["Prior of Intercept"].startswith(f"Normal({mean:.3g}, {2.5 * spread:.3g})")
    assert facts["Prior of group_sd"].startswith(f"Exponential with mean {spread:.3g}")
    assert facts["Prior of group_corr"].startswith("LKJ(2)")


def test_typical_and_average_groups_match_the_draws(model):
    (loc, sd), scale = between(model, NEW.x), draws(model, "scale")[:, None]
    for which, total in [("typical", scale), ("average", np.hypot(scale, sd))]:
        each, chosen = stats.norm.cdf(1, loc, total), model.for_groups(which)
        found = chosen.predict_frame(NEW, "probability", upper=1)
        expected = each.mean(0), each.std(0, ddof=1), *np.quantile(each, [0.025, 0.975], axis=0)
        assert_allclose(found.T, expected, 1e-6)
        assert found.columns.name.startswith(which)
        assert_allclose(stats.norm.cdf(chosen.predict_quantile(NEW, 0.9), loc, total).mean(0), 0.9)
        inside = np.diff(
            stats.norm.cdf(NEW[["lo", "hi"]].T.to_numpy()[:, None], loc, total), axis=0
        )
        assert_allclose(chosen.log_likelihood(NEW), np.log(inside[0].mean(0)))


def test_a_plot_and_a_margin_show_the_uncertainty_of_the_average(model):
    ax = rs.plots.effect(model, DATA, x="x")
    (band,) = (each for each in ax.collections if each.get_gid() == "band")
    x, y = band.get_paths()[0].vertices.T
    assert_allclose(
        [y[x == x.max()].min(), y[x == x.max()].max()],
        np.quantile(between(model, [x.max()])[0], [0.025, 0.975]),
    )
    margin = model.margins("median", at={"x": [2.0]})
    assert margin.std_error.item() == pytest.approx(between(model, [2.0])[0].std(), rel=0.01)


def test_simulated_outcomes_follow_the_choice_of_groups(model):
    rows, (_, sd) = pd.DataFrame({"x": 0.0, "school": ["s01", "s01", "s02"]}), between(model, [0.0])
    average, typical = (
        model.for_groups(which).sample_posterior_predictive(rows).predictions["y"].to_numpy()
        for which in ("average", "typical")
    )
    assert average.var() - typical.var() == pytest.approx(np.mean(sd**2), rel=0.15)
    correlation = np.corrcoef(average.reshape(-1, 3).T)
    assert correlation[0, 1] > 0.4 > 0.15 > correlation[0, 2]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The chains have not converged")  # any draws will do
@pytest.mark.parametrize(
    ("family", "cure"), [("weibull", None), ("weibull", "~ 1"), ("generalized_gamma", None)]
)
def test_the_average_over_groups_in_other_families(family, cure):
    df = DATA.assign(lo=np.exp(DATA.lo / 2), hi=np.exp(DATA.hi / 2))
    if cure:
        is_censored = (df.hi > 30) | (df.index % 5 == 0)
        df = df.assign(lo=df.lo.mask(is_censored, 30), hi=df.hi.mask(is_censored, np.inf))
    model = fit(df, FORMULA, cure_formula=cure, draws=60, target_accept=0.9, family=family)
    (loc, sd), scale = between(model, NEW.x), draws(model, "scale")[:, None]
    rest = 1 - draws(model, "cure")[:, None] if cure else np.ones_like(scale)
    q = draws(model, "shape_Q")[:, None] if "gamma" in family else np.ones_like(scale)

    def cdf(y, j=slice(None)):
        z = (np.log(y) - loc[j] - sd[j] * NODES) / scale[j]
        each = special.gammainc(q[j] ** -2, np.exp(np.minimum(q[j] * z, 300)) * q[j] ** -2)
        return rest[j] * (np.where(q[j] > 0, each, 1 - each) * WEIGHTS).sum(axis=0)

    average = model.for_groups("average")
    found = average.predict_frame(NEW, "probability", upper=3)
    assert_allclose(found.iloc[:, :2].T, [cdf(3).mean(0), cdf(3).std(0, ddof=1)], 1e-3)
    inside = np.where(NEW.hi < np.inf, cdf(2.0), 1) - cdf(NEW.lo.to_numpy())
    assert_allclose(average.log_likelihood(NEW), np.log(inside.mean(0)), atol=1e-3)
    quartiles = [
        optimize.brentq(lambda y, j=j: cdf(y, [j])[0, 1] - 0.25, 1e-3, 1e3) for j in range(len(loc))
    ]
    found = average.predict_frame(NEW, "quantile", q=0.25).iloc[1]
    assert_allclose(found[["lower", "upper"]], np.quantile(quartiles, [0.025, 0.975]), 2e-3)
    assert_allclose(cdf(average.predict_quantile(NEW, 0.25)).mean(0), 0.25, atol=0.02)
    assert_allclose(cdf(average.predict(NEW)).mean(0), 0.5, atol=0.02)
    margin = model.margins("probability", at={"x": NEW.x.tolist()}, upper=3)
    assert_allclose(margin.estimate, cdf(3).mean(0), 1e-3)


def test_each_groups_likelihood_matches_integration_on_a_grid(model):
    idata = model.to_inference_data(thin=5, leave_out="school")
    found = idata.log_likelihood["y"]
    assert found.dims == ("chain", "draw", "group")
    one, rows = idata.posterior.sel(chain=1, draw=7), DATA[DATA.school == "s04"]
    (a, b), sd, rho = one["beta"].values, one["group_sd"].values, one["group_corr"].item()
    grid = np.linspace(-6, 6, 241)
    u, v = grid[:, None, None], grid[:, None]
    loc = a + sd[0] * u + (b + sd[1] * (rho * u + np.sqrt(1 - rho**2) * v)) * rows.x.to_numpy()
    lower, upper = (stats.norm.cdf(rows[end], loc, one["scale"].item()) for end in ("lo", "hi"))
    weights = special.softmax(-(grid**2) / 2)
    expected = np.log(weights @ (upper - lower).prod(axis=-1) @ weights)
    assert found.sel(chain=1, draw=7, group="s04").item() == pytest.approx(expected, abs=0.02)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")  # of the fit that ignores groups
@pytest.mark.filterwarnings("ignore:The inplace keyword")  # ArviZ 0.23 under pandas 3
def test_arviz_compares_fits_by_leaving_groups_out(model):
    pooled = fit(DATA, "interval(lo, hi) ~ x")
    both = {"groups": model, "pooled": pooled}
    both = {name: each.to_inference_data(leave_out="school") for name, each in both.items()}
    by_row = pooled.idata_.log_likelihood["y"].to_numpy()
    assert_allclose(both["pooled"].log_likelihood["y"], by_row.reshape(4, -1, 20, 12).sum(-1), 1e-5)
    assert az.compare(both).index[0] == "groups"
    assert np.median(az.loo(both["groups"], pointwise=True).pareto_k) < 0.5


def test_mistakes_in_leaving_out_are_named(model):
    with pytest.raises(ValueError, match="Did you mean 'school'"):
        model.to_inference_data(leave_out="schol")
    with pytest.raises(ValueError, match="leave_out has 3 rows"):
        model.to_inference_data(leave_out=[1, 2, 3])
    with pytest.raises(ValueError, match="leave_out is missing in row"):
        model.to_inference_data(leave_out=DATA.school.mask(DATA.index == 4))
