"""Cure shares and uncertain origins: the coverage of 95% intervals, and time beside the peers.

python -m tests.benchmarks.events coverage
    python -m tests.benchmarks.events bayesian
python -m tests.benchmarks.events speed    # needs Rscript with flexsurvcure
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

import ritstats as rs

FORMULA, SAMPLES = "interval(lo, hi) ~ arm", 400
TREATED = pd.DataFrame({"arm": [1]})
FLEXSURVCURE = """
suppressMessages(library(flexsurvcure))
d <- read.csv(commandArgs(TRUE)[1])
d$lo[d$lo == 0] <- NA
d$hi[is.infinite(d$hi)] <- NA
seconds <- system.time(fit <- flexsurvcure(
  Surv(lo, hi, type = "interval2") ~ arm, data = d, dist = "weibull", anc = list(scale = ~arm),
  inits = c(0.3, 1.5, 7, 0, 0)
))
cat(sum(seconds[1:2]), fit$loglik)
"""


def trial(rng, n, follow_up):
    """Weibull times with a median of 6 or 8, cure shares of 27 or 45%, and a visit every 2."""
    arm = np.arange(n) % 2
    y = np.exp(2 + 0.3 * arm) * rng.weibull(1.5, n)
    y[rng.random(n) < expit(-1 + 0.8 * arm)] = 1e9
    last = 2 * (rng.uniform(follow_up / 2, follow_up, n) // 2)
    lo = np.minimum(y // 2 * 2, last)
    return pd.DataFrame({"arm": arm, "lo": lo, "hi": np.where(y < last, lo + 2, np.inf)})


def outbreak(rng, n):
    """Lognormal delays with a median of 5 or 3.7, from exposures of 1 to 10 days, seen by day."""
    arm, first = np.arange(n) % 2, rng.integers(0, 30, n)
    last = first + rng.integers(1, 11, n)
    day = np.floor(rng.uniform(first, last) + rng.lognormal(1.6 - 0.3 * arm, 0.45))
    return pd.DataFrame({"arm": arm, "first": first, "last": last, "lo": day, "hi": day + 1})


def covers(table, truth):
    """A missing interval counts as a miss."""
    lower, upper = np.ravel(table)[-2:]
    return lower <= truth <= upper


def cure_model():
    return rs.LikelihoodRegressor(FORMULA, family="weibull", cure_formula="~ arm")


def cure_coverage(df, model):
    fit, share = model.fit(df), expit(-0.2)
    y, shares = stats.weibull_min(1.5, scale=np.exp(2.3)), fit.margins("cure", at={"arm": [0, 1]})
    return {
        "cure share": covers(fit.predict_cure(TREATED, 0.95), share),
        "difference": covers(shares.differences()[["lower", "upper"]], share - expit(-1)),
        "hazard ratio": covers(fit.hazard_ratios(), np.exp(-0.45)),
        "survival": covers(fit.predict_survival(TREATED, 12, 0.95), 1 - (1 - share) * y.cdf(12)),
        "median": covers(fit.predict_frame(TREATED), y.ppf(0.5 / (1 - share))),
        "a share ran to 0": not np.isfinite(fit.cure_params_).all(),
    }


def delay_coverage(df):
    model, y = (
        rs.LikelihoodRegressor(FORMULA, family="lognormal"),
        stats.lognorm(0.45, 0, np.e**1.3),
    )
    found = {}
    collapsed = df.assign(lo=np.maximum(df.lo - df["last"], 0), hi=df.hi - df["first"])
    middle = df.assign(middle=np.minimum((df["first"] + df["last"]) / 2, df.lo))
    for name, data, origin in [
        ("origin", df, ("first", "last")),
        ("collapsed", collapsed, None),
        ("midpoint", middle, "middle"),
    ]:
        fit = model.fit(data, origin=origin)
        found[f"{name}: ratio"] = covers(fit.time_ratios(), np.exp(-0.3))
        for q in (0.5, 0.95):
            found[f"{name}: {q}"] = covers(fit.predict_frame(TREATED, "quantile", q=q), y.ppf(q))
    return found


def coverage():
    rng = np.random.default_rng(0)
    studies = {
        "100 patients, to 36": lambda: cure_coverage(trial(rng, 100, 36), cure_model()),
        "1,000 patients, to 36": lambda: cure_coverage(trial(rng, 1000, 36), cure_model()),
        "300 patients, to 16": lambda: cure_coverage(trial(rng, 300, 16), cure_model()),
        "100 delays": lambda: delay_coverage(outbreak(rng, 100)),
    }
    for name, study in studies.items():
        print(name, pd.DataFrame([study() for _ in range(SAMPLES)]).mean().to_dict(), flush=True)


def bayesian():
    rng, options = np.random.default_rng(0), {"chains": 2, "draws": 500, "random_state": 0}
    model = rs.BayesianRegressor(FORMULA, family="weibull", cure_formula="~ arm", **options)
    found = [cure_coverage(trial(rng, 300, 16), model) for _ in range(SAMPLES // 4)]
    print("300 patients, to 16", pd.DataFrame(found).mean().to_dict())


def timed(function):
    start, found = time.process_time(), function()
    return time.process_time() - start, found


def speed():
    rng = np.random.default_rng(1)
    cure_model().fit(trial(rng, 200, 36))
    for n in (1000, 10_000):
        df = trial(rng, n, 36)
        seconds, fit = timed(lambda df=df: cure_model().fit(df))
        with tempfile.TemporaryDirectory() as folder:
            df.to_csv(path := Path(folder) / "trial.csv", index=False)
            (script := Path(folder) / "fit.R").write_text(FLEXSURVCURE)
            peer = subprocess.check_output(["Rscript", script, path], text=True)
        print(f"{n:,} rows: {seconds:.3f} s, llf {fit.llf_:.3f}; flexsurvcure: {peer}")
        model, df = rs.LikelihoodRegressor(FORMULA, family="lognormal"), outbreak(rng, n)
        seconds = timed(lambda df=df, model=model: model.fit(df, origin=("first", "last")))[0]
        print(f"{n:,} doubly censored rows: {seconds:.3f} s", flush=True)


if __name__ == "__main__":
    {"coverage": coverage, "bayesian": bayesian, "speed": speed}[sys.argv[1]]()
