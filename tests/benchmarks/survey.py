"""Time a fit under 80 replicate weights beside R's survey package with survreg.

    python tests/benchmarks/survey.py [small] [large] [designs]

Needs Rscript with survey and survival. Both sides are timed in processor seconds, from rows in
memory to standard errors. R's refits start from the full fit. At a million rows it runs the first
four replicates, and their time is scaled to 80.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import ritstats as rs

REPLICATES = 80
SURVEY = """
suppressMessages(library(survey))
args <- commandArgs(TRUE)
count <- as.integer(args[2])
m <- matrix(readBin(args[1], "double", file.size(args[1]) / 8), ncol = 11 + count)
m[is.infinite(m)] <- NA
y <- Surv(m[, 1], m[, 2], type = "interval2")
X <- m[, 4:11]
seconds <- function(work) sum(system.time(work)[1:2])
fit <- function(w, start = NULL) {
  f <- survreg(y ~ X, weights = w, dist = "lognormal", init = start, y = FALSE, na.action = na.pass)
  c(coef(f), log(f$scale))
}
once <- seconds(full <- fit(m[, 3]))
design <- svrepdesign(data.frame(id = seq_len(nrow(m))), m[, -(1:11)], m[, 3], type = "other",
                      scale = 4 / 80, rscales = 1, mse = TRUE, degf = count - 1)
each <- seconds(found <- withReplicates(design, function(w, d) fit(w, full))) / (count + 1)
cat(once + 80 * each, format(SE(found), digits = 15))
"""


def simulate(n, seed=0):
    """Income in brackets with eight covariates, and successive-difference weights."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8)) + rng.normal(size=(n, 1))
    y = np.exp(10.5 + X @ rng.normal(size=8) / 8 + 0.7 * rng.normal(size=n))
    edges = np.array([-np.inf, 10, 15, 25, 35, 50, 75, 100, 150, 200, np.inf]) * 1000
    place = np.searchsorted(edges, y)
    df = pd.DataFrame(X).add_prefix("x").assign(lo=edges[place - 1], hi=edges[place])
    df["w"] = weight = rng.lognormal(4, 0.6, n)
    factors = 1 + np.array([-1, 0, 0, 1]) / np.sqrt(2)
    columns = {f"w{r + 1}": weight * rng.choice(factors, n) for r in range(REPLICATES)}
    return pd.concat([df, pd.DataFrame(columns)], axis=1)


def timed(df, **options):
    formula = "interval(lo, hi) ~ " + " + ".join(f"x{j}" for j in range(8))
    start = time.process_time()
    fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(df, **options)
    errors = np.sqrt(np.diag(fit.cov_params(full=True)))
    middle = time.process_time()
    fit.conf_int()
    return middle - start, time.process_time() - middle, errors


def compare(n, n_in_r, repeats):
    design = rs.SurveyDesign("w", replicate_weights="w", replicate_type="acs")
    timed(simulate(500), design=design)
    df = simulate(n, seed=1)
    runs = [timed(df, design=design) for _ in range(repeats)]
    ours, intervals = np.median([run[:2] for run in runs], axis=0)
    names = [f"w{r + 1}" for r in range(n_in_r)]
    with tempfile.TemporaryDirectory() as folder:
        script, rows = Path(folder, "peer.R"), Path(folder, "rows.bin")
        script.write_text(SURVEY)
        df[["lo", "hi", "w", *df.columns[:8], *names]].to_numpy().T.tofile(rows)
        output = subprocess.check_output(["Rscript", script, rows, str(n_in_r)], text=True)
    theirs, *errors = map(float, output.split())
    same = rs.SurveyDesign("w", replicate_weights=names, replicate_type="acs", scale=4 / 80)
    gap = np.abs(
        (runs[0] if n_in_r == REPLICATES else timed(df, design=same))[2] / errors - 1
    ).max()
    print(
        f"{n:>9,} x 8: {ours:.3f} s, and {intervals:.3f} s for intervals; survey {theirs:.1f} s, "
        f"{theirs / ours:.0f}x; errors differ by {gap:.0e}"
    )


def designs():
    print("Seconds for the fit with its errors, then for corrected intervals")
    for n in (10_000, 1_000_000):
        df, rng = simulate(n).iloc[:, :11], np.random.default_rng(0)
        df["stratum"], df["psu"] = rng.integers(100, size=n), rng.integers(3, size=n)
        for name, design in {
            "no design": None,
            "weights": rs.SurveyDesign("w"),
            "100 strata of 3 clusters": rs.SurveyDesign("w", "stratum", "psu"),
        }.items():
            fit, intervals = np.min([timed(df, design=design)[:2] for _ in range(2)], axis=0)
            print(f"{n:>9,} x 8, {name:25} {fit:7.3f} {intervals:7.3f}")


PARTS = {
    "small": lambda: compare(10_000, REPLICATES, 5),
    "large": lambda: compare(1_000_000, 4, 1),
    "designs": designs,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
