"""Simulated rows, and a likelihood written with scipy.stats to check fits against."""

import numpy as np
import pandas as pd
from scipy import optimize, stats

from ritstats import LikelihoodRegressor

FORMULA = "interval(lo, hi) ~ x + z + g"
LAWS = {
    "normal": stats.norm,
    "logistic": stats.logistic,
    "student_t": stats.t(4),
    "extreme_value": stats.gumbel_l,
}


def bracket(y, rng):
    """Rows of all four kinds, from a grid of width 1 and limits that do not depend on y."""
    shift = rng.random(len(y))
    lower = np.floor(y + shift) - shift
    upper, exact = lower + 1, rng.random(len(y)) < 0.15
    lower[exact] = upper[exact] = y[exact]
    low, high = -shift, 5 - shift
    lower[y > high], upper[y > high] = high[y > high], np.inf
    lower[y < low], upper[y < low] = -np.inf, low[y < low]
    return lower, upper


def survey(n=200, seed=0, family="normal"):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(1, 3, n)})
    df["g"] = rng.choice(["a", "b", "c"], n)
    df["w"], df["town"] = rng.integers(1, 4, n), rng.integers(15, size=n)
    y = 1 + df.x + 0.5 * df.z + 0.6 * (df.g == "b") + 0.8 * LAWS[family].ppf(rng.random(n))
    df["lo"], df["hi"] = bracket(y.to_numpy(), rng)
    return df


def positive(df):
    return df.assign(lo=np.exp(df.lo), hi=np.exp(df.hi))


def design(df):
    return np.column_stack([np.ones(len(df)), df.x, df.z, df.g == "b", df.g == "c"])


def fit(df, /, formula=FORMULA, fit_options=None, **options):
    return LikelihoodRegressor(formula, **options).fit(df, **(fit_options or {}))


def row_log_likelihood(family, lower, upper, loc, scale):
    law, a, b = LAWS[family], (lower - loc) / scale, (upper - loc) / scale
    mass = np.where(a > 0, law.sf(a) - law.sf(b), law.cdf(b) - law.cdf(a))
    with np.errstate(divide="ignore"):  # a search may try absurd parameters
        return np.log(np.where(lower == upper, law.pdf(np.where(a == b, a, 0)) / scale, mass))


def jacobian(function, at, step=1e-5):
    moves = step * np.eye(len(at))
    return np.stack([(function(at + h) - function(at - h)) / (2 * step) for h in moves], axis=-1)


def minimise(loss, start):
    return optimize.minimize(loss, start, jac=lambda p: jacobian(loss, p), tol=1e-9).x
