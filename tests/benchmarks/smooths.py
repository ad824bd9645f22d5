"""Time four smooths on 50,000 bracketed rows beside mgcv's bam with cnorm, with standard errors.

    python tests/benchmarks/smooths.py [peer] [growth]

The first needs Rscript with mgcv 1.9 or later. Times are processor seconds.
"""

import sys
import time

import numpy as np
import pandas as pd
from likelihood import run_peer

import ritstats as rs

BAM = """
suppressMessages(library(mgcv))
args <- commandArgs(TRUE)
m <- readBin(args[2], "double", file.size(args[2]) / 8)
d <- as.data.frame(matrix(m[-1], ncol = m[1]))
names(d) <- c("lo", "hi", letters[1:4])
d$y <- cbind(d$lo, d$hi)
formula <- y ~ s(a, bs = "cr") + s(b, bs = "cr") + s(c, bs = "cr") + s(d, bs = "cr")
fit <- function(rows) bam(formula, cnorm(), rows, discrete = args[1] == "discrete")
invisible(fit(d[1:2000, ]))
seconds <- sum(system.time(f <- fit(d))[1:2])
cat(seconds, sum(f$edf) - 1, "\\n")
"""
FORMULA = "interval(lo, hi) ~ s(a) + s(b) + s(c) + s(d)"


def simulate(n):
    """Gu and Wahba's four curves, with noise of 2 in brackets of width 2."""
    rng = np.random.default_rng(0)
    df = pd.DataFrame(rng.uniform(size=(n, 4)), columns=list("abcd"))
    y = 2 * np.sin(np.pi * df.a) + np.exp(2 * df.b) + 2 * rng.normal(size=n)
    y += 2e5 * df.c**11 * (1 - df.c) ** 6 + 1e4 * df.c**3 * (1 - df.c) ** 10
    return df.assign(lo=2 * (y // 2), hi=2 * (y // 2) + 2)


def timed(df):
    start = time.process_time()
    fit = rs.LikelihoodRegressor(FORMULA).fit(df)
    assert np.isfinite(fit.bse_).all()
    return time.process_time() - start, fit.smooths_["edf"].sum()


def peer():
    df = simulate(50_000)
    (first, _), (seconds, edf) = timed(df), min(timed(df) for _ in range(3))
    print(
        f"ritstats: {seconds:.2f} s, edf {edf:.2f}; {first:.2f} s for the first fit, with imports"
    )
    for setting in ("discrete", "default"):
        problem = df[list("abcd")].to_numpy(), df[["lo", "hi"]].to_numpy()
        ((theirs, edf),) = run_peer("Rscript", BAM, setting, [problem])
        print(
            f"bam, {setting}: {theirs:.2f} s, edf {edf:.2f}, {theirs / seconds:.0f} times as long"
        )


def growth():
    timed(simulate(500))
    for n in (500, 5_000, 1_000_000):
        print(f"{n:,} rows: {timed(simulate(n))[0]:.2f} s")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["peer", "growth"]:
        {"peer": peer, "growth": growth}[name]()
