"""Time the wider families, truncation and long factors, with standard errors.

    python tests/benchmarks/model_core.py [families] [large] [truncation] [factors]

The first two need Rscript with flexsurv, and SurPyval in the interpreter named by SURPYVAL_PYTHON.
Peers are warmed first, get standardised columns, and are timed without loading the data.
"""

import os
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
from likelihood import run_peer, simulate

import ritstats as rs

FLEXSURV = """
suppressMessages(library(flexsurv))
args <- commandArgs(TRUE)
m <- readBin(args[2], "double", file.size(args[2]) / 8)
m <- matrix(m[-1], ncol = m[1])
m[is.infinite(m)] <- NA
d <- data.frame(lo = m[, 1], hi = m[, 2], scale(m[, -(1:2)]))
formula <- reformulate(names(d)[-(1:2)], quote(Surv(lo, hi, type = "interval2")))
fit <- function(d) suppressWarnings(flexsurvreg(formula, data = d, dist = args[1]))
invisible(fit(d[1:500, ]))
seconds <- system.time(f <- fit(d))[["elapsed"]]
cat(seconds, format(f$loglik, digits = 15), "\\n")
"""

SURPYVAL = """
import sys, time, warnings
import numpy as np, surpyval
warnings.simplefilter("ignore")
m = np.fromfile(sys.argv[2])
m = m[1:].reshape(int(m[0]), -1).T
(lo, hi), Z = m[:, :2].T, (m[:, 2:] - m[:, 2:].mean(axis=0)) / m[:, 2:].std(axis=0)
c = np.select([lo == hi, np.isinf(hi), np.isinf(lo)], [0, 1, -1], 2)
x = np.c_[np.where(c == -1, hi, lo), np.where(c == 1, lo, hi)]
fitter = surpyval.GammaAFT if sys.argv[1] == "gamma" else surpyval.AFT(surpyval.GeneralizedGamma)
fitter.fit(x[:500], Z[:500], c[:500]).covariance()
start = time.perf_counter()
fit = fitter.fit(x, Z, c)
fit.covariance()
print(time.perf_counter() - start, -fit.neg_ll())
"""


def best_time(call, repeats=3):
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def fitted(*data, formula=None, family="normal", **options):
    fit = rs.LikelihoodRegressor(formula, family=family).fit(*data, **options)
    assert np.isfinite(fit.bse_).all()
    return fit


def families(n, peers):
    print(f"\n{n:,} x 8, rows of all four kinds")
    python = os.environ.get("SURPYVAL_PYTHON", sys.executable)
    commands = {"flexsurv": ("Rscript", FLEXSURV), "SurPyval": (python, SURPYVAL)}
    for family, name in [("gamma", "gamma"), ("generalized_gamma", "gengamma")]:
        # A new sample each time, so that no table of tail probabilities is reused.
        problems = [simulate(n, 8, "weibull", seed) for seed in range(3 if n < 1e5 else 1)]
        runs = [best_time(lambda p=p, f=family: fitted(*p, family=f), 1) for p in problems]
        seconds, fit = np.median([run[0] for run in runs]), runs[0][1]
        print(f"{family:18}{seconds:8.3f} s", end="")
        for peer in peers:
            ((theirs, llf),) = run_peer(*commands[peer], name, problems[:1])
            gap = fit.llf_ - llf
            print(f"   {peer} {theirs:.2f} s, {theirs / seconds:.0f}x, llf {gap:+.0e}", end="")
        print()


def truncation():
    print("\nTruncated over untruncated, on the same rows")
    for n in (1_000, 100_000, 1_000_000):
        for family in ("lognormal", "weibull", "gamma"):
            X, y = simulate(n, 8, "weibull" if family == "gamma" else family)
            ends, u = np.where(np.isfinite(y), y, y[:, ::-1]), np.random.default_rng(1).random(n)
            left, right = ends[:, 0] * u / 2, ends[:, 1] / u * 2
            times = [
                best_time(lambda w=w, X=X, y=y, f=family: fitted(X, y, family=f, truncation=w))[0]
                for w in (None, (left, None), (left, right))
            ]
            ratios = f"left {times[1] / times[0]:.2f}x, both sides {times[2] / times[0]:.2f}x"
            print(f"{n:>9,} {family:10}{times[0]:7.3f} s   {ratios}")


def panel(n, levels, columns=8):
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(n, columns)), columns=[f"x{j}" for j in range(columns)])
    level = rng.permutation(n) % levels
    y = df.sum(axis=1) / 3 + rng.normal(0, 0.5, levels)[level] + rng.normal(size=n)
    df["lo"], df["hi"] = np.floor(2 * y) / 2, np.floor(2 * y) / 2 + 0.5
    df.loc[df.lo >= 2.5, ["lo", "hi"]] = 2.5, np.inf
    return df.assign(g=pd.Categorical(level)), "interval(lo, hi) ~ " + " + ".join(
        df.columns[:columns]
    )


def factors():
    df, formula = panel(100_000, 600)
    plain, long = (
        best_time(lambda f=f: fitted(df, formula=f))[0] for f in (formula, formula + " + g")
    )
    print(f"\n100,000 rows: {plain:.3f} s, and {long:.3f} s with 600 levels: {long / plain:.1f}x")
    df, formula = panel(20_000, 2000)
    seconds = best_time(lambda: fitted(df, formula=formula + " + g"), 1)[0]
    tracemalloc.start()
    fitted(df, formula=formula + " + g")
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    print(f"20,000 rows, 2,000 levels: {seconds:.3f} s, {peak:.0f} MB")
    tracemalloc.stop()


PARTS = {
    "families": lambda: families(10_000, ["flexsurv", "SurPyval"]),
    "large": lambda: families(1_000_000, ["SurPyval"]),
    "truncation": truncation,
    "factors": factors,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
