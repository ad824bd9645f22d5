"""How often the model checks reject at 5%, where the model is right and where it is wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

import ritstats as rs

pytestmark = pytest.mark.slow
ML = rs.LikelihoodRegressor
FORMULA = "interval(lo, hi) ~ x + z"
EDGES = np.array([-np.inf, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, np.inf])
RUNS = 500
STUDIES = [
    "brackets", "60 rows", "weak covariates", "exact", "visits", "one bid", "truncated",
    "weights", "60 clusters", "16 clusters",
]  # fmt: skip


def draw(rng, study, errors=None, bend=0.0, n=480):
    """Log y and the fit's options. Errors are normal, or that function of normal ones."""
    n = 60 if study == "60 rows" else n
    x, z, e = rng.normal(size=n), rng.integers(2, size=n), rng.normal(size=n)
    df, options = pd.DataFrame({"z": z}), {}
    if study.endswith("clusters"):
        count = int(study[:2])
        psu = np.arange(n) % count
        x = 0.8 * x + 0.6 * rng.normal(size=count)[psu]
        e = np.sqrt(0.85) * e + np.sqrt(0.15) * rng.normal(size=count)[psu]
        options["design"] = rs.SurveyDesign(rng.uniform(1, 3, n), psu // 4, psu)
    slope = 0.05 if study == "weak covariates" else 0.5
    y = slope * (x + z) + bend * (x**2 - 1) + 0.8 * (e if errors is None else errors(e))
    place = np.searchsorted(EDGES, y)
    lo, hi, kept = EDGES[place - 1], EDGES[place], np.ones(n, dtype=bool)
    if study == "exact":
        lo = hi = y
    elif study == "visits":
        gap = rng.uniform(0.3, 1.5, n)
        lo = y - (y - rng.uniform(0, 50, n)) % gap
        hi = lo + gap
    elif study == "one bid":
        bid = rng.choice(EDGES[2:-2], n)
        lo, hi = np.where(y > bid, bid, -np.inf), np.where(y > bid, np.inf, bid)
    elif study == "truncated":
        entry = rng.normal(-1, 1, n)
        kept, df["entry"], options["truncation"] = y > entry, np.exp(entry), ("entry", None)
    elif study == "weights":  # high outcomes are sampled more often
        chance = np.where(e > 0, 1.0, 0.4)
        kept, df["w"], options["survey_weight"] = rng.random(n) < chance, 1 / chance, "w"
    return df.assign(x=x, lo=np.exp(lo), hi=np.exp(hi))[kept], options


def skewed(by):
    return lambda e: -np.expm1(-by * e) / by


def rejections(study, runs, test, **truth):
    rng, found = np.random.default_rng(0), []
    for _ in range(runs):
        df, options = draw(rng, study, **truth)
        found.append(test(ML(FORMULA, family="lognormal").fit(df, **options)))
    return np.mean(np.less(found, 0.05), axis=0)


def whole(fit):
    return fit.goodness_of_fit().pvalue


def in_groups(fit):
    return fit.goodness_of_fit(n_groups=4).pvalue


def link(fit):
    return fit.link_test().pvalue


@pytest.mark.parametrize("study", STUDIES)
@pytest.mark.parametrize("test", [whole, in_groups, link])
def test_level(study, test):
    print(study, level := rejections(study, RUNS, test))
    assert 0.02 < level < 0.075


@pytest.mark.parametrize("study", STUDIES)
def test_power(study):
    skew = rejections(study, 50, lambda fit: (whole(fit), in_groups(fit)), errors=skewed(0.35))
    print(study, skew, bend := rejections(study, 50, link, bend=0.12))
    if study not in ("60 rows", "one bid"):  # these say too little about the errors' shape
        assert min(skew.max(), bend) > 0.3


@pytest.mark.parametrize("study", ["brackets", "60 rows", "visits", "60 clusters"])
def test_vuong(study):
    """The errors are skewed until the lognormal and the Weibull are equally far from them."""

    def lead(by):
        kind = "visits" if study == "visits" else "brackets"
        df, _ = draw(np.random.default_rng(1), kind, skewed(by), n=100_000)
        return np.subtract(*(ML(FORMULA, family=f).fit(df).llf_ for f in ("lognormal", "weibull")))

    def test(fit):
        return fit.vuong_test("weibull").pvalue

    level = rejections(study, RUNS, test, errors=skewed(brentq(lead, 0.1, 0.3, xtol=5e-3)))
    power = rejections(study, 50, test)
    print(study, level, power)
    assert 0.02 < level < 0.09  # the rows' differences are skewed, which a t test feels
    assert power > level
