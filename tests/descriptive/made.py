"""Simulated incomes, ways to coarsen them, and their statistics by the definitions."""

import numpy as np
import pandas as pd
from scipy import stats

EDGES = np.array([0, 10, 25, 50, 75, 100, 125, 150, 200, np.inf])
INCOME = stats.burr12(2.2, 1.5, scale=65)
WHAT = ["mean", "median", "gini", "theil", "p90/p10", "poverty_rate", "poverty_gap"]


def gini(y):
    y = np.sort(y)
    return (2 * np.arange(len(y)) + 1 - len(y)) @ y / len(y) / y.sum()


def by_definition(y, line):
    """The statistics of ``WHAT``."""
    low, median, high = np.quantile(y, [0.1, 0.5, 0.9], method="inverted_cdf")
    share, gap = y / y.mean(), np.maximum(1 - y / line, 0)
    theil = np.mean(share * np.log(share))
    return np.array([y.mean(), median, gini(y), theil, high / low, np.mean(y < line), gap.mean()])


def whole(distribution, n=200_000):
    return distribution.ppf((np.arange(n) + 0.5) / n)


def bracket(y, edges=EDGES):
    place = np.searchsorted(edges, y)
    return np.array([np.asarray(edges)[place - 1], np.asarray(edges)[place]], float)


def coarsen(y, kind, rng):
    """A frame with ``lo`` and ``hi``, from one of the ways in which surveys lose detail."""
    coin, other = rng.random(len(y)) < 0.5, bracket(y, [0, 15, 35, 60, 90, 140, np.inf])
    stop, start = rng.uniform(5, 250, len(y)), rng.uniform(0, 20, len(y))
    visit = np.floor((y - start) / 20) * 20 + start
    lo, hi = {
        "exact": (y, y),
        "brackets": bracket(y),
        "two ladders": np.where(coin, bracket(y), other),
        "some exact": np.where(coin, other, y),
        "top-coded": (np.minimum(y, 150), np.where(y > 150, np.inf, y)),
        "right-censored": (np.minimum(y, stop), np.where(y > stop, np.inf, y)),
        "visits": (visit.clip(0), visit + 20),
    }[kind]
    return pd.DataFrame({"lo": lo, "hi": hi})
