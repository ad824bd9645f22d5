"""Time absorb() beside fixest's probit, with standard errors, and alone on a million levels.

    python tests/benchmarks/fixed_effects.py [peer] [levels]

The first needs Rscript with fixest, which is warmed, has every core, and is timed after loading.
"""

import sys
import tracemalloc

import numpy as np
import pandas as pd
from likelihood import run_peer
from model_core import best_time

import ritstats as rs

FIXEST = """
suppressMessages(library(fixest))
setFixest_nthreads(0)
args <- commandArgs(TRUE)
m <- readBin(args[2], "double", file.size(args[2]) / 8)
d <- as.data.frame(matrix(m[-1], ncol = m[1]))
names(d) <- c("lo", "hi", letters[1:5], "g", "h")
d <- transform(d, y = as.numeric(lo == 0), g = as.integer(g), h = as.integer(h))
fit <- function() feglm(y ~ a + b + c + d + e | g + h, d, binomial("probit"), vcov = "iid")
f <- fit()
seconds <- min(replicate(3, system.time(fit())[["elapsed"]]))
cat(seconds, mean(coef(f)), "\\n")
"""
FORMULA = "interval(lo, hi) ~ a + b + c + d + e + absorb(g, h)"


def simulate(n, levels, edges):
    """Five slopes of 0.3 and a scale of 1, with two crossed factors."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcde"))
    y = 0.3 * df.sum(axis=1) + rng.normal(size=n)
    for name, count in zip("gh", levels, strict=True):
        df[name] = rng.permutation(n) % count
        y += rng.normal(0, 0.4, count)[df[name]]
    edges = np.r_[-np.inf, edges, np.inf]
    place = np.searchsorted(edges, y)
    return df.assign(lo=edges[place - 1], hi=edges[place])


def fitted(df, **options):
    fit = rs.LikelihoodRegressor(FORMULA, **options).fit(df)
    assert np.isfinite(fit.bse_).all()
    return fit


def peer():
    df = simulate(1_000_000, (20_000, 50), [0.0])
    problem = df[list("abcdegh")].to_numpy(float), df[["lo", "hi"]].to_numpy()
    ((theirs, slope),) = run_peer("Rscript", FIXEST, "probit", [problem])
    print(f"fixest: {theirs:.2f} s, mean slope {slope:.5f}")
    for correct in (True, False):
        seconds, fit = best_time(lambda c=correct: fitted(df, fixed_scale=1, bias_correction=c))
        ratio, slope = theirs / seconds, fit.params_.mean()
        print(f"bias_correction={correct}: {seconds:.2f} s, {ratio:.1f}x, mean slope {slope:.5f}")


def levels():
    for n, counts in [(300_000, (100_000, 50)), (3_000_000, (10**6, 50)), (10**6, (10**5, 10**5))]:
        df = simulate(n, counts, np.arange(-3, 3.1, 0.5))
        tracemalloc.start()
        seconds, fit = best_time(lambda df=df: fitted(df), 1)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(f"{n:,} rows, {counts} levels: {seconds:.1f} s, {peak:,.0f} MB, {fit.scale_ = :.3f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["peer", "levels"]:
        {"peer": peer, "levels": levels}[part]()
