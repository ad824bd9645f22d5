"""A sample whose levels, clusters and labels straddle partitions, some of which are empty."""

from functools import cache

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed

import ritstats as rs

EDGES = np.array([0, 10, 20, 35, 50, 75, np.inf])
LABELS = np.array(["under 10", "10-19", "20-34", "35-49", "50-74", "75 or more"])
PLAIN = "interval(lo, hi) ~ x + z + g"


@cache
def table(n=1500):
    """Sorted by g and then by bracket, so that no partition has every level or every label."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.gamma(3, size=n),
            "k": rng.integers(0, 4, n),
            "g": rng.choice(["north", "east", "south"], n),
            "long": rng.integers(0, 55, n),
            "psu": rng.integers(0, 60, n),
            "house": rng.integers(0, 4, n),
            "count": rng.integers(0, 4, n),
            "w": rng.gamma(4, size=n) * 100,
            "inside": rng.random(n) < 0.7,
        }
    )
    frame["stratum"] = frame["psu"] % 7
    frame["size"] = 40.0 + 5 * frame["stratum"]
    noise = 0.4 * rng.logistic(size=n) + 0.3 * rng.normal(size=60)[frame["psu"]]
    frame["y"] = np.exp(3.2 + 0.3 * frame["x"] + 0.2 * (frame["g"] == "east") + noise)
    code = np.searchsorted(EDGES, frame["y"]) - 1
    frame = frame.assign(code=code, lo=EDGES[code], hi=EDGES[code + 1], label=LABELS[code])
    return frame.sort_values(["g", "code"], ascending=False, kind="stable", ignore_index=True)


def split(frame, shares=(0, 0, 0.002, 0.2, 0.2, 0.55, 1, 1)):
    """A Dask frame of uneven partitions, of which the first, one between and the last are empty."""
    edges = (np.array(shares) * len(frame)).astype(int)
    parts = [delayed(frame.iloc[a:b], traverse=False) for a, b in zip(edges, edges[1:])]  # noqa: B905, RUF007
    return dd.from_delayed(parts, meta=frame.iloc[:0])


def both(formula=PLAIN, frame=None, kind="LikelihoodRegressor", fit=None, **options):
    """The fit to the partitions, and the fit in memory."""
    frame = table() if frame is None else frame
    return [
        getattr(rs, kind)(formula, **options).fit(data, **fit or {})
        for data in (split(frame), frame)
    ]


def assert_close(found, expected, rtol=1e-8):
    if isinstance(expected, pd.Series | pd.DataFrame):
        assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-12)


def assert_same_fit(found, expected, rtol=1e-8, intervals=1e-7):
    """Coefficients are compared in units of their errors, since some are near 0."""
    if len(getattr(found, "shape_params_", ())):
        # Derivatives in a shape are differences. In memory too, the order of the rows moves the
        # errors by up to 1e-7.
        rtol, intervals = max(rtol, 5e-7), intervals and max(intervals, 5e-7)
    assert found.data_facts_ == expected.data_facts_
    assert_close(found.bse_, expected.bse_, rtol)
    assert ((found.params_ - expected.params_).abs() <= rtol * expected.bse_).all()
    if intervals:
        widths = (fit.conf_int().diff(axis=1)["upper"] for fit in (found, expected))
        assert_close(*widths, intervals)
