"""Simulated rows with known curves."""

import numpy as np
import pandas as pd

CURVES = {
    "a": lambda x: np.sin(6 * x),
    "b": lambda x: np.exp(2 * x) / 3,
    "c": lambda x: x + 0.3 * x**2,
}


def rows(seed=0, n=400, width=1.0, group_sd=0.0, spread=0.0):
    """y follows the CURVES and 0.5 t, but not e or u. Groups of 10 rows share b, u and w."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(size=(n, 5)), columns=list("abceu"))
    data["id"], data["g"] = np.arange(n) // 10, rng.choice(list("pqr"), n)
    data["t"], data["w"] = rng.integers(2, size=n), rng.lognormal(0, 0.7, n)
    if group_sd:
        data[["b", "u", "w"]] = data[["b", "u", "w"]].to_numpy()[data["id"]]
    data["mean"] = sum(curve(data[name]) for name, curve in CURVES.items()) + 0.5 * data["t"]
    data["log_scale"] = np.log(0.7) + spread * np.cos(5 * data["a"])
    errors = np.exp(data["log_scale"]) * rng.normal(size=n)
    data["y"] = data["mean"] + errors + group_sd * rng.normal(size=n)[data["id"]]
    # The lowest and the highest bracket are open.
    edges = np.concatenate([[-np.inf], np.arange(0, 4.5, width), [np.inf]])
    bracket = np.searchsorted(edges, data["y"])
    return data.assign(lo=edges[bracket - 1], hi=edges[bracket])
