"""Time the public calls, cold and warm, at a small size, the usual one and ten times that.

    python tests/benchmarks/calls.py [area ...]

Each area runs in a process of its own, so that its first calls pay for their imports and
compilation. Growth is the time at 100,000 rows over that at 10,000; memory is the peak of what
Python and NumPy allocate at 100,000, and deaf is the longest wait for Ctrl-C there.
Plots and the ensemble have scripts of their own.
"""

import pickle
import signal
import subprocess
import sys
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd

import ritstats as rs

SMALL, USUAL, LARGE = 500, 10_000, 100_000
FORMULA = "interval(lo, hi) ~ x + z + I(z**2) + g"
EDGES = [0, 5, 10, 15, 20, 30, 40, 60, 80, np.inf]


def survey(n):
    rng = np.random.default_rng(n)
    df = pd.DataFrame({"x": rng.normal(size=n), "z": rng.uniform(size=n)})
    df["g"] = rng.choice(list("abcde"), n)
    df["town"] = [f"town {code}" for code in rng.integers(min(n // 25, 300), size=n)]
    df["w"] = rng.uniform(0.5, 2, n)
    df["y"] = np.exp(3 + 0.3 * df["x"] + 0.2 * (df["g"] == "b") + 0.5 * rng.normal(size=n))
    drawn, fixed = (
        rs.simulate.intervals(df["y"], 10, random_state=0),
        rs.simulate.brackets(df["y"], EDGES),
    )
    df = df.assign(
        lo=np.maximum(drawn.lower, 0), hi=drawn.upper, start=fixed.lower, end=fixed.upper
    )
    df["typed"] = [f"${a:,.0f}k to ${b:,.0f}k" if b < np.inf else f"${a:.0f}k+" for a, b in fixed]
    df["distinct"] = [f"{a:.2f} - {b:.2f}" for a, b in zip(df["lo"], df["hi"], strict=True)]
    return df


def data(df):
    target = rs.Intervals(df["lo"], df["hi"])
    yield "parse, 9 brackets", lambda: rs.Intervals.parse(df["typed"])
    yield "parse, all distinct", lambda: rs.Intervals.parse(df["distinct"])
    yield "from_bids", lambda: rs.Intervals.from_bids(df["hi"], np.where(df["x"] > 0, "yes", "no"))
    yield "transform", lambda: target.transform(np.log2)
    yield "simulate.annotate", lambda: rs.simulate.annotate(df["y"], 50)
    yield "interval_r2", lambda: rs.metrics.interval_r2(target, df["y"] * 1.2)
    yield "identified_set", lambda: rs.identified_set(FORMULA, df)
    yield "turnbull, fixed brackets", lambda: rs.turnbull(df[["start", "end"]])
    yield "turnbull, all distinct", lambda: rs.turnbull(target)
    yield "theory.diagnose", lambda: rs.theory.diagnose(target)


def linear(df):
    model = rs.LinearRegressor(FORMULA)
    yield "fit", lambda: model.fit(df)
    yield "fit and summary", lambda: repr(model.fit(df).summary())
    yield "predict", lambda: model.predict(df)
    yield "score", lambda: model.score(df)
    yield "pickle", lambda: pickle.dumps(model)
    yield "clustered errors", lambda: model.fit(df, cluster="town").bse_
    yield "bootstrap errors", lambda: rs.LinearRegressor(FORMULA, cov_type="bootstrap").fit(df).bse_
    tuned = rs.LinearRegressor(FORMULA, alpha=[0.001, 0.01, 0.1])
    yield "three alphas by cross-validation", lambda: tuned.fit(df)
    levels = rs.LinearRegressor(FORMULA + " + town")
    yield "300 levels: fit", lambda: levels.fit(df)
    yield "300 levels: fit and summary", lambda: levels.fit(df).summary()._repr_html_()
    yield "300 levels: predict", lambda: levels.predict(df)


def likelihood(df):
    model = rs.LikelihoodRegressor(FORMULA, family="weibull")
    yield (
        "fit, survey weights and clusters",
        lambda: model.fit(df, survey_weight="w", cluster="town"),
    )
    yield "fit", lambda: model.fit(df)
    yield "summary", lambda: repr(model.summary())
    yield from predictions(model, df)
    yield "marginal_effects", lambda: model.marginal_effects()
    yield "residuals", lambda: model.residuals()
    yield "lr_test_terms", lambda: model.lr_test_terms()
    yield "compare_families", lambda: model.compare_families()
    yield "compare_turnbull", lambda: model.compare_turnbull()
    yield "results_.summary", lambda: model.results_.summary()
    levels = rs.LikelihoodRegressor(FORMULA + " + town", family="lognormal")
    yield "300 levels: fit", lambda: levels.fit(df)
    yield "300 levels: summary", lambda: levels.summary()._repr_html_()
    yield "300 levels: predict_frame", lambda: levels.predict_frame(df)
    yield "300 levels: marginal_effects", lambda: levels.marginal_effects()


def bayesian(df):
    model = rs.BayesianRegressor(FORMULA, family="lognormal", draws=250, random_state=0)
    yield "fit, 1,000 draws", lambda: model.fit(df)
    yield "summary", lambda: repr(model.summary())
    yield from predictions(model, df)


def predictions(model, df):
    yield "predict", lambda: model.predict(df)
    yield "predict_quantile", lambda: model.predict_quantile(df, 0.9)
    yield "predict_probability", lambda: model.predict_probability(df, 10, 20)
    yield "predict_mean", lambda: model.predict_mean(df)
    yield "impute", lambda: model.impute(df)
    yield "log_likelihood", lambda: model.log_likelihood(df)
    yield "predict_frame", lambda: model.predict_frame(df)


def flexible(df):
    for name in ("Tree", "Forest", "Boosted", "Neural"):
        model = getattr(rs, f"{name}Regressor")(FORMULA)
        yield f"{name.lower()}: fit", lambda model=model: model.fit(df)
        yield f"{name.lower()}: predict", lambda model=model: model.predict(df)
        yield f"{name.lower()}: summary", lambda model=model: repr(model.summary())
    wrapped = rs.ConformalRegressor(rs.LikelihoodRegressor(FORMULA, family="lognormal"))
    yield "conformal: fit", lambda: wrapped.fit(df)
    yield "conformal: predict_interval", lambda: wrapped.predict_interval(df)


def active(df):
    X = df[["x", "z", "w", "g"]]
    yield "select 50", lambda: rs.active.select(X, 50)
    yield "select 50, greedy", lambda: rs.active.select(X, 50, method="greedy")
    yield "select 50, k-center", lambda: rs.active.select(X, 50, objective="center")


AREAS = {area.__name__: area for area in (data, linear, likelihood, bayesian, flexible, active)}


def seconds(call):
    """The time of a call, and its longest stretch without a chance for Ctrl-C."""
    heard = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: heard.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    call()
    heard.append(time.perf_counter())
    signal.setitimer(signal.ITIMER_REAL, 0)
    return heard[-1] - heard[0], np.diff(heard).max()


def megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure(area):
    warnings.simplefilter("ignore")
    table = {}
    for label, n in [("cold", SMALL), ("500", SMALL), ("10,000", USUAL), ("100,000", LARGE)]:
        for name, call in AREAS[area](survey(n)):
            row = table.setdefault(name, {})
            row[label], deaf = seconds(call)
            if n == LARGE:
                row["growth"] = row[label] / row["10,000"]
                row["deaf"] = deaf
                row["MB"] = megabytes(call) if row[label] < 3 else np.nan
    print(area, pd.DataFrame(table).T.to_string(float_format="{:.3g}".format), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        measure(sys.argv[1])
    else:
        for area in sys.argv[1:] or AREAS:
            subprocess.run([sys.executable, __file__, area], check=True)
