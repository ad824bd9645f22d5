"""Time margins, marginal effects and imputations beside the fit that they follow.

    python tests/benchmarks/margins.py [gini] [others] [effects]

Times are of the processor, and the least of three runs.
"""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd

import ritstats as rs

EDGES = np.array([0, 10, 15, 20, 25, 35, 50, 75, 100, 150, 200, np.inf])
FORMULA = "interval(lo, hi) ~ " + " + ".join(f"x{j}" for j in range(8))
SURVEY = {"design": rs.SurveyDesign("w", "stratum", "psu")}


def households(n, levels=50):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    level, psu = rng.integers(levels, size=n), rng.integers(1000, size=n)
    noise = rng.normal(0, 0.1, levels)[level] + 0.7 * rng.normal(size=n)
    bracket = np.searchsorted(EDGES, np.exp(3.9 + 0.15 * df.sum(axis=1) + noise))
    df["g"], df["w"] = pd.Categorical(level), rng.uniform(1, 5, n)
    return df.assign(lo=EDGES[bracket - 1], hi=EDGES[bracket], psu=psu, stratum=psu // 10)


def best_time(call):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = call()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def compare(label, df, formula, calls, arguments=None, **options):
    model = rs.LikelihoodRegressor(formula, **{"family": "lognormal"} | options)
    fitting, _ = best_time(lambda: model.fit(df, **arguments or {}).bse_)
    for name, call in calls.items():
        seconds, _ = best_time(partial(call, model))
        tracemalloc.start()
        call(model)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        times = f"fit {fitting:6.3f} s, call {seconds:6.3f} s, {seconds / fitting:4.1f}x"
        print(f"{len(df):>9,} {label:28}{name:14}{times}, {peak:4.0f} MB", flush=True)


def margins(what, **arguments):
    return lambda fit: fit.margins(what, over="g", **arguments)


def gini():
    calls = {"gini": margins("gini")}
    compare("groups in the model", households(100_000), FORMULA + " + g", calls)
    df = households(1_000_000)
    compare("groups in the model", df, FORMULA + " + g", calls)
    compare("groups outside it", df, FORMULA, calls)
    compare("in the model, a design", df, FORMULA + " + g", calls, SURVEY)
    compare("outside it, a design", df, FORMULA, calls, SURVEY)
    compare("gamma", df, FORMULA + " + g", calls, family="gamma")
    compare("a continuous scale", df, FORMULA + " + g", calls, scale_formula="~ x0")


def others():
    for n in (1_000, 1_000_000):
        df = households(n)
        calls = {name: margins(name) for name in ("mean", "median", "gini", "theil")}
        calls["poverty"] = margins("poverty_rate", relative_line=0.6)
        calls["5 imputations"] = lambda fit, df=df: fit.sample_imputations(df, 5, 0)
        compare("groups in the model", df, FORMULA + " + g", calls)


def effects():
    df, formula = households(100_000, 300), FORMULA + " + g + x0:g"
    calls = {
        "median": lambda fit: fit.marginal_effects(),
        "probability": lambda fit: fit.marginal_effects(what="probability", upper=25),
    }
    compare("300 levels, normal", df, formula, calls, family="normal")
    compare("300 levels, lognormal", df, formula, calls)
    compare("the same, weighted", df, formula, calls, {"survey_weight": "w"})


if __name__ == "__main__":
    for part in sys.argv[1:] or ["gini", "others", "effects"]:
        {"gini": gini, "others": others, "effects": effects}[part]()
