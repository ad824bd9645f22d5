"""Repeated two-stage samples of bracketed incomes from a stratified, clustered population."""

import numpy as np
import pandas as pd
from scipy import stats

import ritstats as rs
from tests.descriptive.made import bracket, by_definition

SHAPE = STRATA, CLUSTERS, HOUSEHOLDS = 20, 300, 100
# Incomes within a cluster. None of them is the curve that ``describe`` assumes.
POPULATIONS = {
    "lognormal": stats.lognorm(0.7, scale=50),
    "Dagum": stats.burr(3.5, 0.5, scale=68),
    "gamma": stats.gamma(2, scale=31),
}
WHAT = {"mean": 0, "median": 1, "gini": 2, "poverty_rate": 5, "poverty_gap": 6}


def coverage(name, samples):
    """The percentage of 95% intervals that hold the population's value, with 2,000 households."""
    rng = np.random.default_rng(0)
    level = _levels(rng)
    y = np.exp(level) * POPULATIONS[name].rvs(SHAPE, random_state=rng)
    truth = by_definition(y.ravel(), 0.6 * np.median(y))[list(WHAT.values())]
    hits = [_holds(found, truth) for found in _describe(y, None, level, samples, rng)]
    return 100 * pd.DataFrame(hits).mean()


def coverage_of_differences(samples):
    """Likewise, between two groups of different shape that live in the same clusters."""
    rng = np.random.default_rng(0)
    level, is_minority = _levels(rng), rng.random(SHAPE) < 0.3
    poorer, richer = (POPULATIONS[n].rvs(SHAPE, random_state=rng) for n in ("lognormal", "Dagum"))
    y = np.exp(level) * np.where(is_minority, 0.7 * poorer, richer)
    own, other = (by_definition(y[at], 0.6 * np.median(y)) for at in (is_minority, ~is_minority))
    truth = (own - other)[list(WHAT.values())]
    described = _describe(y, is_minority, level, samples, rng)
    hits = [_holds(found.differences().droplevel(0), truth) for found in described]
    return 100 * pd.DataFrame(hits).mean()


def _levels(rng):
    return rng.normal(0, 0.2, (STRATA, 1, 1)) + rng.normal(0, 0.25, (STRATA, CLUSTERS, 1))


def _holds(found, truth):
    return (found["lower"] <= truth) & (truth <= found["upper"])


def _describe(y, group, level, samples, rng):
    # The poorer half of the strata is sampled more heavily.
    drawn = np.where(level.mean(axis=(1, 2)) < np.median(level.mean(axis=(1, 2))), 7, 3)
    stratum = np.arange(STRATA).repeat(drawn)
    rows = pd.DataFrame({"stratum": stratum.repeat(20), "psu": np.arange(len(stratum)).repeat(20)})
    rows["weight"] = 1 / drawn[rows["stratum"]]
    design, numbers = rs.SurveyDesign("weight", "stratum", "psu"), np.arange(y.size).reshape(SHAPE)
    for _ in range(samples):
        clusters = numbers[stratum, np.concatenate([rng.choice(CLUSTERS, k, False) for k in drawn])]
        chosen = rng.permuted(clusters, axis=1)[:, :20].ravel()
        rows["lo"], rows["hi"] = bracket(y.flat[chosen])
        rows["group"] = 0 if group is None else group.flat[chosen]
        formula = f"interval(lo, hi) ~ {'1' if group is None else 'group'}"
        yield rs.describe(formula, rows, list(WHAT), design=design, relative_line=0.6)
