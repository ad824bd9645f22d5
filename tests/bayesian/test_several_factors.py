"""Nested and crossed factors and smooths. On exact normal rows they have closed forms."""

import re

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import ritstats as rs
from ritstats.bayesian.build import build_model
from ritstats.bayesian.model import Settings
from ritstats.bayesian.priors import Priors, in_words
from ritstats.data.sample import read_sample
from ritstats.families import get_family
from tests.bayesian.common import assert_alike, assert_mean, draws, fit

PRIORS = {"Intercept": dist.Normal(0.0, 3.0), "beta": dist.Normal(0.0, 3.0)}


def made(n=200, seed=0):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(1, 1, n), "z": rng.random(n), "w": rng.integers(1, 9, n)})
    df = df.assign(a=rng.integers(8, size=n), b=rng.integers(4, size=n), c=rng.integers(15, size=n))
    effects = rng.normal(size=8)[df.a] + rng.normal(0, 0.6, (8, 4))[df.a, df.b]
    y = df.x + np.sin(6 * df.z) + effects + rng.normal(0, 0.5, 15)[df.c] + rng.normal(size=n)
    return df.assign(y=y, lo=np.floor(y), hi=np.floor(y) + 1)


DATA = made()


def same(*columns):
    return np.all([np.equal.outer(*[DATA[name].to_numpy()] * 2) for name in columns], axis=0)


def built(formula, priors=None):
    sample = read_sample(DATA, formula=formula, groups=True, smooths=True)
    return build_model(sample, Settings(get_family("normal")), Priors(priors))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("terms", "names", "first", "second"),
    [
        ("(1 | a/b)", ["group_sd_a", "group_sd_a:b"], same("a"), same("a", "b")),
        ("(1 | c) + (1 | a)", ["group_sd_c", "group_sd_a"], same("c"), same("a")),
        ("(x || a)", ["group_sd"], same("a"), same("a") * np.outer(DATA.x, DATA.x)),
    ],
    ids=["nested", "crossed", "independent"],
)
def test_two_standard_deviations_match_integration_on_a_grid(terms, names, first, second):
    priors = PRIORS | {"group_sd": dist.HalfNormal(1.0)}
    model = fit(DATA, f"y ~ x + {terms}", fixed_scale=1.2, priors=priors, draws=2000)
    found = np.dstack([model.idata_.posterior[name] for name in names])
    grids = [(np.arange(30) + 0.5) / 30 * found[..., j].max() for j in range(2)]
    fixed = 9 * (1 + np.outer(DATA.x, DATA.x)) + 1.2**2 * np.eye(len(DATA))
    log_weight, slopes = np.empty((2, 30, 30))
    for i, j in np.ndindex(30, 30):
        one, other = grids[0][i], grids[1][j]
        covariance = fixed + one**2 * first + other**2 * second
        solved = np.linalg.solve(covariance, DATA.y)
        log_weight[i, j] = -(DATA.y @ solved + np.linalg.slogdet(covariance)[1] + one**2 + other**2)
        slopes[i, j] = 9 * DATA.x @ solved
    weight = special.softmax(log_weight / 2)
    for j, shares in enumerate([weight.sum(axis=1), weight.sum(axis=0)]):
        assert_mean(found[..., j], grids[j] @ shares)
        assert_mean(found[..., j] ** 2, grids[j] ** 2 @ shares)
    assert_mean(model.idata_.posterior["beta"][..., 1], (weight * slopes).sum())
    assert model.summary().table.ESS.min() > 1500


@pytest.mark.slow
@pytest.mark.parametrize("leave_out", ["a", "a:b", "c"])
def test_left_out_groups_match_the_normal_density(leave_out):
    model = fit(DATA, "y ~ x + (1 | a/b) + (1 | c)")
    idata = model.to_inference_data(thin=10, leave_out=leave_out)
    one = idata.posterior.sel(chain=0, draw=3)
    labels = {"a": DATA.a, "a:b": DATA.a.astype(str) + ":" + DATA.b.astype(str), "c": DATA.c}
    mean, covariance = np.polyval(one["beta"].values[::-1], DATA.x), one["scale"].item() ** 2
    covariance = covariance * np.eye(len(DATA))
    for name, column in labels.items():
        if name.startswith(leave_out):
            covariance += one[f"group_sd_{name}"].item() ** 2 * same(*name.split(":"))
        else:
            mean += one[f"group_effect_{name}"].sel({f"group_{name}": list(column)}).values[:, 0]
    found = idata.log_likelihood["y"].sel(chain=0, draw=3).to_series()
    for group, value in found.items():
        rows = (labels[leave_out] == group).to_numpy()
        own = stats.multivariate_normal(mean[rows], covariance[np.ix_(rows, rows)])
        assert value == pytest.approx(own.logpdf(DATA.y[rows]), abs=0.03)


@pytest.mark.slow
def test_a_new_room_in_a_known_school_keeps_the_schools_effect():
    model = fit(DATA, "y ~ x + (1 | a/b) + (1 | c)", on_new_group="population")
    row = pd.DataFrame({"x": [0.0], "a": 2, "b": 99, "c": 3})
    loc = draws(model, "beta")[:, 0] + draws(model, "group_effect_a")[:, 2, 0]
    loc += draws(model, "group_effect_c")[:, 3, 0]
    total = np.hypot(draws(model, "scale"), draws(model, "group_sd_a:b")[:, 0])
    assert_allclose(model.predict_probability(row, upper=1), stats.norm.cdf(1, loc, total).mean())
    with pytest.raises(ValueError, match="crossed within the groups of leave_out"):
        model.to_inference_data(leave_out=np.zeros(len(DATA)))


@pytest.mark.slow
@pytest.mark.parametrize("given", [{}, {"survey_weight": "w"}, {"cluster": np.arange(1000) // 5}])
def test_smooths_agree_with_the_likelihood_fit(given):
    df, formula = made(1000), "interval(lo, hi) ~ x + s(z)"
    model, best = fit(df, formula, given), rs.LikelihoodRegressor(formula).fit(df, **given)
    ours, theirs = (each.predict_frame(df[:50]) for each in (model, best))
    assert (abs(ours.estimate - theirs.estimate) < 0.4 * theirs.std_error).all()
    assert np.median(ours.std_error / theirs.std_error) == pytest.approx(1, abs=0.08)
    assert model.smooths_.edf.item() == pytest.approx(best.smooths_.edf.item(), abs=0.7)
    curve = model.predict_smooth(at=[0.25, 0.75])
    assert ((curve.lower < [1, -1]) & (curve.upper > [1, -1])).all()
    assert "smooth, edf" in repr(model.summary())


@pytest.mark.slow
def test_a_long_factor_stays_sparse_beside_random_effects():
    df = made(3000).assign(g=pd.Categorical(np.arange(3000) % 60))
    model = fit(df, formula := "interval(lo, hi) ~ x + g + (1 | c)")
    assert model.model_.n_levels == (15, 60)
    assert_alike(model, rs.LikelihoodRegressor(formula).fit(df), errors=0.3, spread=0.2)


def test_a_smooths_sd_is_the_size_of_its_bends():
    model = built("y ~ s(z)")
    loadings = model.structure.smooths["location"].loadings(np.array([0.7]))
    variances = ((model.covariates.location.T @ loadings) ** 2).sum(axis=1)
    assert variances.mean() == pytest.approx(0.7**2)


def test_each_factor_and_smooth_takes_a_prior_of_its_own():
    priors = {"group_sd": dist.HalfNormal(2.0), "group_sd[a:b]": dist.Exponential(3.0)}
    priors["smooth_sd[s(z)]"] = dist.TruncatedNormal(0.0, 0.5, low=0.0)
    model = built("y ~ s(x) + s(z) + (1 | a/b)", priors)
    sites, words = model.structure.priors, model.context.given.in_use
    assert in_words(sites["group_spread_a"]) == words["group_sd"] == "HalfNormal(2)"
    assert in_words(sites["group_spread_a:b"]) == words["group_sd[a:b]"] == "Exponential(3)"
    assert words["smooth_sd[s(z)]"] == "Normal(0, 0.5) between 0 and inf"
    assert words["smooth_sd"].startswith("Exponential with mean")
    with pytest.raises(ValueError, match=r"Did you mean 'group_sd\[a:b\]'"):
        built("y ~ (1 | a/b)", {"group_sd[a/b]": dist.HalfNormal(1.0)})
    with pytest.raises(ValueError, match="applies to nothing"):
        built("y ~ (1 | a:b)", {key: priors[key] for key in list(priors)[:2]})


@pytest.mark.parametrize(("factors", "n_levels"), [("a", (8,)), ("a, c", (8, 15)), ("a:b", (32,))])
def test_absorb_is_refused_with_terms_that_can_take_its_place(factors, n_levels):
    with pytest.raises(ValueError, match="does not take absorb") as refusal:
        fit(DATA, f"y ~ x + absorb({factors})")
    random, fixed = re.search("Write (.*) for effects .*, or (.*) for", str(refusal.value)).groups()
    assert built(f"y ~ x + {random}").n_levels == n_levels
    assert len(built(f"y ~ x + {fixed}").covariates.location) == 2 + sum(n - 1 for n in n_levels)
