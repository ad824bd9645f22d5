"""Repeated two-stage samples of bracketed incomes from a stratified, clustered population."""

import numpy as np
import pandas as pd
from scipy import stats

import ritstats as rs
from tests.descriptive.made import bracket, by_definition

STRATA, CLUSTERS, HOUSEHOLDS = 20, 300, 100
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
    level = rng.normal(0, 0.2, (STRATA, 1, 1)) + rng.normal(0, 0.25, (STRATA, CLUSTERS, 1))
    y = np.exp(level) * POPULATIONS[name].rvs((STRATA, CLUSTERS, HOUSEHOLDS), random_state=rng)
    truth = by_definition(y.ravel(), 0.6 * np.median(y))[list(WHAT.values())]
    # The poorer half of the strata is sampled more heavily.
    drawn = np.where(level.mean(axis=(1, 2)) < np.median(level.mean(axis=(1, 2))), 7, 3)
    stratum = np.arange(STRATA).repeat(drawn)
    rows = pd.DataFrame({"stratum": stratum.repeat(20), "psu": np.arange(len(stratum)).repeat(20)})
    rows["weight"] = 1 / drawn[rows["stratum"]]
    design, hits = rs.SurveyDesign("weight", "stratum", "psu"), []
    for _ in range(samples):
        clusters = y[stratum, np.concatenate([rng.choice(CLUSTERS, k, False) for k in drawn])]
        rows["lo"], rows["hi"] = bracket(rng.permuted(clusters, axis=1)[:, :20].ravel())
        found = rs.describe(
            "interval(lo, hi) ~ 1", rows, list(WHAT), design=design, relative_line=0.6
        )
        hits.append((found["lower"] <= truth) & (truth <= found["upper"]))
    return 100 * pd.DataFrame(hits).mean()
