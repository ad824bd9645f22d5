"""Seconds of CPU to make and render each plot, beside one matplotlib line for each interval.

python -m tests.benchmarks.plots [ROWS ...]
"""

import sys
from functools import partial
from io import BytesIO
from time import process_time

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ritstats as rs

FORMULA = "interval(lo, hi) ~ a + b + g"


def seconds(draw):
    start, figure = process_time(), Figure(figsize=(6.4, 4.4), layout="constrained")
    draw(ax=figure.subplots())
    figure.savefig(BytesIO(), dpi=100)
    return process_time() - start


def times(n):
    rng, plots = np.random.default_rng(0), rs.plots
    df = pd.DataFrame({"a": rng.normal(size=n), "b": rng.gamma(2, size=n)})
    pool, y = df.copy(), 50 + 8 * df["a"] + 3 * df["b"] + 6 * rng.normal(size=n)
    df["g"] = rng.choice(list("uvwxyz"), n)
    df[["lo", "hi"]] = np.asarray(rs.simulate.intervals(y, 15, random_state=0))
    brackets = df.copy()
    brackets[["lo", "hi"]] = np.asarray(
        rs.simulate.brackets(y, [-np.inf, *range(35, 85, 5), np.inf])
    )
    bayesian = rs.BayesianRegressor(FORMULA, draws=400, chains=2, random_state=0).fit(brackets)
    fits = {
        "likelihood": (rs.LikelihoodRegressor(FORMULA).fit(df), df),
        "LM": (rs.LinearRegressor(FORMULA).fit(df), df),
        "Bayesian": (bayesian, brackets),
    }
    draws = {("a line for each row", ""): lambda ax: ax.vlines(df["a"], df["lo"], df["hi"])}
    for kind, (fit, rows) in fits.items():
        for name in ("intervals", "effect", "residuals", "calibration", "qq", "distribution"):
            if kind != "LM" or name not in ("qq", "distribution"):
                options = {"x": "a"} if name in ("intervals", "effect") else {}
                draws[name, kind] = partial(getattr(plots, name), fit, rows, **options)
    draws["predictive_check", "Bayesian"] = partial(plots.predictive_check, bayesian)
    draws["selection", ""] = partial(plots.selection, np.arange(100), pool)
    plots.selection([0], pool[:9], ax=Figure().subplots())  # loads the compiled kernels
    return pd.Series({name: seconds(draw) for name, draw in draws.items()})


if __name__ == "__main__":
    sizes = [int(size) for size in sys.argv[1:]] or [1000, 100_000]
    print(pd.DataFrame({size: times(size) for size in sizes}).round(2))
