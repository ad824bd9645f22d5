"""Rows with a cure share and an uncertain origin, and their likelihood written with SciPy."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import leggauss
from scipy import stats
from scipy.special import expit

from tests.likelihood import wider

STORED = json.loads((Path(__file__).parent / "reference" / "flexsurvcure.json").read_text())
CURED = pd.DataFrame(STORED["data"]).astype(float)
FORMULA, ORIGIN, WINDOW = wider.FORMULA, ("first", "last"), ("entry", "cap")


def outbreak(n=200, seed=0, cure=(-np.inf, 0), truncated=False):
    """Calendar times, with exact, narrow and wide origins, and every kind of event."""
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=n), "arm": rng.integers(0, 2, n)})
    y = np.exp(
        1.6 + 0.3 * df.x - 0.3 * df.arm + 0.4 * rng.normal(size=n) - 0.2 * rng.gumbel(size=n)
    )
    df["y"] = y.mask(rng.random(n) < expit(cure[0] + cure[1] * df.arm), np.inf)
    df["first"] = rng.uniform(100, 110, n)
    df["last"] = df["first"] + rng.choice([0, 1, 3, 9], n)
    event, step = rng.uniform(df["first"], df["last"]) + df.y, rng.choice([0, 1, 3], n)
    start = np.where(step, np.floor(event / np.maximum(step, 1)) * step, event)
    end = 3 * np.ceil((df["last"] + rng.uniform(3, 20, n)) / 3)
    df["lo"], df["hi"] = np.minimum(start, end), np.where(event > end, np.inf, start + step)
    df["entry"] = 3 * np.floor((df["first"] + rng.uniform(0, 6, n)) / 3)
    df["cap"], df["count"] = np.where(rng.random(n) < 0.3, end, np.inf), rng.integers(1, 4, n)
    return df[(event > df.entry) & (event <= df.cap)] if truncated else df


def over_origins(function, df, *kinks):
    """The mean of ``function(origin)`` in each row, by Gauss-Legendre between the kinks."""
    first, last = df["first"].to_numpy(), df["last"].to_numpy()
    cuts = np.sort([first, last, *(np.clip(each, first, last) for each in kinks)], axis=0)
    nodes, weights = leggauss(40)
    place, weights = np.sin(np.pi * nodes / 2), weights * np.cos(np.pi * nodes / 2) * np.pi / 4
    lengths, width = np.diff(cuts, axis=0), np.where(last > first, last - first, 1)
    values = function(cuts[:-1] + lengths * (1 + place[:, None, None]) / 2)
    mean = np.einsum("k,kjn,jn->n", weights, np.where(lengths > 0, values, 0), lengths) / width
    return np.where(last > first, mean, function(first))


def row_log_likelihoods(family, params, df, has_cure, truncated):
    """``params`` are in the order of ``results_``."""
    own = params[:-2] if has_cure else params
    if family == "lognormal":
        y = stats.lognorm(
            np.exp(own[3]), scale=np.exp(own[0] + df[["x", "arm"]].to_numpy() @ own[1:3])
        )
    else:
        y = wider.distribution(family, own, df)
    cured = expit(params[-2] + params[-1] * df.arm.to_numpy()) if has_cure else 0.0

    def log_mass(lower, upper):
        def given(origin):
            return y.cdf(upper - origin) - y.cdf(lower - origin)

        is_exact, width = lower == upper, (df["last"] - df["first"]).to_numpy()
        since = [np.where(is_exact, lower - df[end], 1.0) for end in ORIGIN]
        spread = (y.cdf(since[0]) - y.cdf(since[1])) / np.where(width > 0, width, 1)
        density = np.where(width > 0, spread, y.pdf(np.where(width > 0, 1.0, since[0])))
        own = np.where(is_exact, density, over_origins(given, df, lower, upper))
        return np.log((1 - cured) * own + cured * (upper == np.inf))

    seen = log_mass(df.entry.to_numpy(), df.cap.to_numpy()) if truncated else 0.0
    return log_mass(df.lo.to_numpy(), df.hi.to_numpy()) - seen
