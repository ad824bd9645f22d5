"""R's values, from reference/peers.R, and simulated visits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from ritstats.survival.links import LINKS

R = json.loads((Path(__file__).parent / "reference" / "peers.json").read_text())
DATA = pd.DataFrame(R["data"]).astype(float).fillna(np.inf)
TIMES = [2, 5, 8, 12]


def baseline(time):
    """The true h: a hazard that rises and then levels off, so that no family is right."""
    with np.errstate(divide="ignore"):
        return 2 * np.log(time) - 0.5 * np.log1p(np.square(time))


def simulate(n, seed, visits="continuous", model="ph", effects=(0.5, -0.4), exact=0.0, late=False):
    """Rows with ``arm``, ``x``, ``lo``, ``hi`` and ``entry``. The median time is near 1."""
    rng, link, size = np.random.default_rng(seed), LINKS[model], n * (6 if late else 1)
    arm, x = rng.integers(0, 2, size), rng.normal(size=size)
    h = link.standard.quantile(rng.random(size)) - link.sign * (effects[0] * arm + effects[1] * x)
    square = np.exp(2 * h)
    time = np.sqrt((square + np.sqrt(square**2 + 4 * square)) / 2)
    entry = rng.uniform(-0.3, 1, size).clip(0) * late
    frame = pd.DataFrame({"arm": arm, "x": x, "time": time, "entry": entry})
    frame = frame[time > entry].head(n).reset_index(drop=True)
    gaps = {
        "continuous": rng.uniform(0.1, 0.9, (n, 5)),
        "fixed": np.full((n, 10), 0.25),
        "status": rng.uniform(0.05, 2.5, (n, 1)),
    }[visits]
    times = frame[["entry"]].to_numpy() + np.c_[np.zeros(n), gaps.cumsum(1), np.full(n, np.inf)]
    after = (times < frame[["time"]].to_numpy()).sum(1)
    is_exact = rng.random(n) < exact
    lo, hi = (
        np.where(is_exact, frame["time"], times[np.arange(n), at]) for at in (after - 1, after)
    )
    return frame.assign(lo=lo, hi=hi)
