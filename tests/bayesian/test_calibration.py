"""Simulation-based calibration (Talts et al. 2018).

Parameters are drawn from their priors and data from them, with SciPy alone but for a smooth's
basis. If the posterior is right, the rank of each true value among its draws is uniform. The
log-likelihood is ranked too, because the parameters' own ranks are also uniform for a sampler that
ignores the data. All the data sets of one kind share one compiled sampler.
"""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.polynomial.legendre import leggauss
from scipy import stats

import ritstats as rs
from ritstats.bayesian.sampler import nuts
from ritstats.data.sample import read_sample
from tests.bayesian.common import draws, fit
from tests.likelihood import made

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

PRIORS = {
    "Intercept": dist.Normal(2.0, 1.0),
    "beta": dist.Normal(0.0, 1.0),
    "scale": dist.LogNormal(0.0, 0.3),
}
TERMS = {
    "slopes": "(1 + x | g)",
    "nested": "(1 | g/h)",
    "crossed": "(1 | g) + (1 + x || h)",
    "smooth": "s(z, k=5) + (1 | g)",
    "cure": "(1 | g)",
    "origin": "(1 | g)",
}


def draw_effects(rng, kind, df, truth):
    """What the factors add to each row. Their true values join ``truth``."""
    one, total = np.ones((len(df), 1)), 0
    factors = {
        "nested": {"_g": (df.g, one), "_g:h": (2 * df.g + df.h, one)},
        "crossed": {"_g": (df.g, one), "_h": (df.h, np.c_[one, df.x])},
    }
    for suffix, (codes, columns) in factors.get(kind, {"": (df.g, one)}).items():
        sd = np.abs(rng.normal(size=columns.shape[1]))
        effects = rng.normal(0, sd, (codes.max() + 1, len(sd)))
        truth |= {f"group_sd{suffix}": sd, f"group_effect{suffix}": effects}
        total += (effects[codes] * columns).sum(axis=1)
    return total


def smooth_prior(df):
    """The basis, and each coefficient's prior sd where the bends have a mean square of 1."""
    sample = read_sample(df, df.x, formula="~ s(z, k=5)", smooths=True)
    (roughness,) = sample.design.penalties()
    bends = roughness > 0
    size = (sample.X.var(axis=0)[bends] / roughness[bends]).sum()
    with np.errstate(divide="ignore"):
        return sample.X, (roughness * size) ** -0.5


def simulate(rng, kind, n=24):
    """The rows, the estimator's arguments, the true values and the distribution of y."""
    df = pd.DataFrame({"x": rng.normal(0.5, 1, n), "g": np.arange(n) % 6})
    df = df.assign(
        h=np.arange(n) // 6 % (2 if kind == "nested" else 4), z=np.linspace(0, 1, n) ** 2
    )
    truth = {"beta": rng.normal([2, 0], 1), "scale": rng.lognormal(0, 0.3)}
    loc, scale = truth["beta"][0] + truth["beta"][1] * df.x.to_numpy(), truth["scale"]
    options, priors, law = {}, dict(PRIORS), "normal"
    if kind == "weibull":
        options, law = {"family": "weibull", "scale_formula": "~ x"}, "extreme_value"
        priors["scale_beta"], slope = dist.Normal(0.0, 0.3), rng.normal(0, 0.3)
        truth["scale_beta"] = [np.log(scale) - slope * df.x.mean(), slope]
        scale = scale * np.exp(slope * (df.x - df.x.mean()).to_numpy())
    if kind in TERMS:
        options = {"formula": f"interval(lo, hi) ~ x + {TERMS[kind]}"}
    if kind in TERMS and kind != "slopes":
        priors["group_sd"] = dist.HalfNormal(1.0)
        loc = loc + draw_effects(rng, kind, df, truth)
    if kind == "smooth":
        priors["smooth_sd"], truth["smooth_sd"] = dist.HalfNormal(1.0), abs(rng.normal())
        columns, spreads = smooth_prior(df)
        own = rng.normal(0, np.where(np.isinf(spreads), 1, spreads * truth["smooth_sd"]))
        truth["beta"], loc = np.append(truth["beta"], own), loc + columns @ own
    if kind == "slopes":
        priors |= {"group_sd": dist.HalfNormal(1.0), "group_corr": dist.LKJ(2, 2.0)}
        sd, correlation = np.abs(rng.normal(size=2)), 2 * rng.beta(2, 2) - 1
        covariance = np.outer(sd, sd) * [[1, correlation], [correlation, 1]]
        effects = rng.multivariate_normal([0, 0], covariance, 6)
        truth |= {"group_sd": sd, "group_corr": correlation, "group_effect": effects}
        loc = loc + effects[df.g, 0] + effects[df.g, 1] * df.x.to_numpy()
    y = loc + scale * made.LAWS[law].ppf(rng.random(n))
    if kind == "cure":
        options |= {"family": "lognormal", "cure_formula": "~ 1"}
        priors["cure"], truth["cure"] = dist.Beta(2.0, 6.0), rng.beta(2, 6)
        y = np.where(rng.random(n) < truth["cure"], np.inf, y)
    if kind == "origin":
        options["fit_options"] = {"origin": ("first", "last")}
        df, y = df.assign(first=0.0, last=3.0), y + rng.uniform(0, 3, n)
    if kind == "wrong intervals":
        options = {"wrong_intervals": True, "estimate_q": True}
        priors |= {"wrong_rate": dist.Beta(2.0, 12.0), "reference": dist.Normal(2.0, 6.0)}
        priors["q"] = dist.LogNormal(0.5, 0.3)
        truth |= {"wrong_rate": rng.beta(2, 12), "q": rng.lognormal(0.5, 0.3)}
        y = np.where(rng.random(n) < truth["wrong_rate"], rng.normal(2, 6, n), y)
        width = truth["q"] * np.sqrt(rng.random(n))
        df["lo"] = y - width * rng.random(n)
        df["hi"] = df.lo + width
    else:
        df["lo"], df["hi"] = made.bracket(y, rng)
    return df, options | {"priors": priors}, truth, (law, loc, scale)


def rank_pvalues(kind, runs, spoil=lambda options: options):
    """For each quantity, the p-value of a chi-squared test that its ranks are uniform."""
    rng, ranks = np.random.default_rng(0), []
    for run in range(runs):
        df, options, truth, (law, loc, scale) = simulate(rng, kind)
        ends = df.lo.to_numpy(), df.hi.to_numpy()
        rows = made.row_log_likelihood(law, *ends, loc, scale)
        if kind == "origin":
            nodes, weights = leggauss(40)
            each = made.row_log_likelihood(law, *ends, loc + 1.5 * (1 + nodes[:, None]), scale)
            rows = np.log(weights @ np.exp(each) / 2)
        if kind == "cure":
            rows = np.log((1 - truth["cure"]) * np.exp(rows) + truth["cure"] * np.isinf(ends[1]))
        if "family" in options:
            rows, df = rows - np.where(df.lo == df.hi, df.lo, 0), made.positive(df)
        if kind == "wrong intervals":
            stray, rate = made.row_log_likelihood("normal", *ends, 2, 6), truth["wrong_rate"]
            rows = np.logaddexp(rows + np.log1p(-rate), stray + np.log(rate))
        options = {"draws": 200, "chains": 2, "random_state": run, **spoil(options)}
        model = fit(df, **{"formula": "interval(lo, hi) ~ x"} | options)
        total = model.idata_.log_likelihood["y"].sum("row").to_numpy().ravel()
        pairs = [(draws(model, name), value) for name, value in truth.items()]
        below = [
            (d[4::4] < value).sum(axis=0).ravel() for d, value in [*pairs, (total, rows.sum())]
        ]
        ranks.append(np.concatenate(below))
    bins = 5 if runs < 200 else 10  # 99 thinned draws give 100 ranks
    counts = [np.bincount(each * bins // 100, minlength=bins) for each in np.transpose(ranks)]
    return stats.chisquare(counts, axis=1).pvalue


@pytest.mark.parametrize("kind", ["linear", "weibull", "wrong intervals", *TERMS])
def test_ranks_are_uniform(kind):
    compiled = nuts._advance._cache_size()
    pvalues = rank_pvalues(kind, 200)
    assert nuts._advance._cache_size() - compiled <= 2
    print(f"{kind}: least p-value {pvalues.min():.3f} of {len(pvalues)}")
    assert pvalues.min() > 0.01 / len(pvalues)


def test_the_check_catches_a_wrong_posterior():
    def spoil(options):
        return {"priors": options["priors"] | {"beta": dist.Normal(0.0, 0.1)}}

    assert rank_pvalues("linear", 30, spoil).min() < 1e-3


@pytest.mark.parametrize("design", ["plain", "survey_weight", "cluster"])
def test_intervals_cover_under_the_default_priors(design):
    rng, covered = np.random.default_rng(1), []
    for run in range(300):
        town = np.arange(240) % 20
        x, noise, options = rng.normal(size=240), rng.normal(size=240), {}
        if design == "cluster":
            x, noise = x + rng.normal(size=20)[town], noise + rng.normal(size=20)[town]
            options = {"cluster": town}
        elif design == "survey_weight":
            options = {"survey_weight": rng.choice([1, 5], 240, p=[0.75, 0.25])}
        ends = np.column_stack(made.bracket(2 + x + noise, rng))
        model = rs.BayesianRegressor(draws=400, chains=2, random_state=run)
        lower, upper = model.fit(x[:, None], ends, **options).conf_int(level=0.9).to_numpy().T
        covered.append((lower < [2, 1]) & (upper > [2, 1]))
    print(f"{design}: 90% intervals cover {np.mean(covered, axis=0)}")
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.9, atol=3 * np.sqrt(0.09 / 300))
