"""Time LikelihoodRegressor.fit beside R's survreg and lifelines, on the same rows.

    python tests/benchmarks/likelihood.py [small] [medium] [large] [lifelines] [memory] [cold]

Needs Rscript with the survival package. lifelines pins an older pandas, so it runs in the
interpreter named by LIFELINES_PYTHON. Peers are warmed first, and timed without loading the data.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import ritstats as rs
from ritstats.families import LOCATION_SCALE, get_family

R_NAMES = {"normal": "gaussian", "student_t": "t", "extreme_value": "extreme"}

SURVREG = """
library(survival)
args <- commandArgs(TRUE)
read <- function(path) {
  m <- readBin(path, "double", file.size(path) / 8)
  m <- matrix(m[-1], ncol = m[1])
  m[is.infinite(m)] <- NA
  list(y = Surv(m[, 1], m[, 2], type = "interval2"), X = m[, -(1:2)])
}
fit <- function(d) survreg(y ~ X, d, dist = args[1], na.action = na.pass, y = FALSE)
d <- read(args[2])
for (i in 1:3) fit(list(y = d$y[1:900], X = d$X[1:900, ]))
for (path in args[-1]) {
  d <- read(path)
  invisible(gc())
  start <- Sys.time()
  f <- fit(d)
  cat(as.numeric(Sys.time() - start, units = "secs"), format(f$loglik[2], digits = 15), "\\n")
}
"""

LIFELINES = """
import sys, time, warnings
import lifelines, numpy as np, pandas as pd
warnings.simplefilter("ignore")
m = np.fromfile(sys.argv[2])
m = m[1:].reshape(int(m[0]), -1).T
df = pd.DataFrame(m, columns=["lo", "hi", *(f"x{j}" for j in range(m.shape[1] - 2))])
df[["lo", "hi"]] = df[["lo", "hi"]].clip(1e-20, 1e20)  # its lognormal fit fails on open ends
name = {"weibull": "Weibull", "lognormal": "LogNormal", "loglogistic": "LogLogistic"}[sys.argv[1]]
fitter = getattr(lifelines, name + "AFTFitter")
fitter().fit_interval_censoring(df.head(1000), "lo", "hi")
start = time.perf_counter()
fit = fitter().fit_interval_censoring(df, "lo", "hi")
print(time.perf_counter() - start, fit.log_likelihood_)
"""

COLD = """
import time
start = time.perf_counter()
import pandas, sklearn.base
shared = time.perf_counter()
import numpy as np, ritstats as rs
model = rs.LikelihoodRegressor({model})
imported = time.perf_counter()
{data}
loaded = time.perf_counter()
model.fit(*data)
fitted = time.perf_counter()
repr(model.summary())
print(shared - start, imported - shared, fitted - loaded, time.perf_counter() - fitted)
"""


def simulate(n, p, name, seed=0):
    """Correlated columns in unlike units; a tenth of the rows exact and a fifth open."""
    rng, family = np.random.default_rng(seed), get_family(name)
    base = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    X = (base + rng.uniform(-3, 3, p)) * 10 ** rng.uniform(-2, 3, p)
    y = (
        3
        + base @ rng.normal(size=p) / np.sqrt(2 * p)
        + 0.7 * family.standard.quantile(rng.random(n))
    )
    width, kind = 2 * np.sqrt(rng.random(n)), rng.integers(10, size=n)
    width[kind == 0] = 0
    lower = y - width * rng.random(n)
    ends = family.to_target(np.column_stack([lower, lower + width]))
    ends[kind == 1, 0], ends[kind == 2, 1] = -np.inf, np.inf
    return X, ends


def run_peer(command, source, name, problems):
    """Seconds and log-likelihood for each problem."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "peer")
        script.write_text(source)
        paths = [Path(folder, f"{i}.bin") for i in range(len(problems))]
        for path, (X, y) in zip(paths, problems, strict=True):
            np.append(X.shape[1] + 2, np.column_stack([y, X]).T).tofile(path)
        output = subprocess.check_output([command, script, name, *paths], text=True)
    return np.array(output.split(), dtype=float).reshape(-1, 2)


def run_ours(name, problems):
    rs.LikelihoodRegressor(family=name).fit(*simulate(900, 5, name))
    rows = []
    for X, y in problems:
        start = time.perf_counter()
        fit = rs.LikelihoodRegressor(family=name).fit(X, y)
        rows.append((time.perf_counter() - start, fit.llf_))
    return np.array(rows)


def compare(title, shapes, families, peer="survreg"):
    print(f"\n{title}: median of {len(shapes)} fits, each on new rows")
    for name in families:
        problems = [simulate(n, p, name, seed) for seed, (n, p) in enumerate(shapes)]
        ours = run_ours(name, problems)
        if peer == "survreg":
            theirs = run_peer("Rscript", SURVREG, R_NAMES.get(name, name), problems)
        else:
            python = os.environ.get("LIFELINES_PYTHON", sys.executable)
            # One fit is enough of a peer that takes this long.
            theirs = run_peer(python, LIFELINES, name, problems[:1])
        mine, other = np.median(ours[:, 0]), np.median(theirs[:, 0])
        gap = np.abs(ours[: len(theirs), 1] / theirs[:, 1] - 1).max()
        print(
            f"{name:14} {mine * 1e3:8.1f} ms   {peer} {other * 1e3:9.1f} ms {other / mine:6.1f}x"
            f"   log-likelihoods differ by {gap:.0e}"
        )


def memory():
    print("\n1,000,000 x 20: peak extra memory over the size of X and y")
    for name in LOCATION_SCALE:
        X, y = simulate(1_000_000, 20, name)
        tracemalloc.start()
        rs.LikelihoodRegressor(family=name).fit(X, y)
        print(f"{name:14} {tracemalloc.get_traced_memory()[1] / (X.nbytes + y.nbytes):.2f}")
        tracemalloc.stop()


def cold():
    print("\nA fresh process, best of 3, ms: pandas and scikit-learn, our imports, fit, summary")
    arrays = "r = np.random.default_rng(0); y = np.floor(3 * r.normal(size={0}))\n"
    arrays += "data = r.normal(size=({0}, {1})), np.c_[y, y + 1]"
    cases = {
        "ANES by formula": (
            '"interval(income_lo, income_hi) ~ age + I(age**2) + educ", family="lognormal"',
            "data = [rs.datasets.anes_income()]",
        ),
        "1,000 x 10": ("", arrays.format(1000, 10)),
        "1,000,000 x 20": ("", arrays.format(1_000_000, 20)),
    }
    for title, (model, data) in cases.items():
        command = [sys.executable, "-c", COLD.format(model=model, data=data)]
        runs = [subprocess.check_output(command, text=True).split() for _ in range(3)]
        print(f"{title:16}", *(f"{t * 1e3:8.1f}" for t in np.array(runs, dtype=float).min(axis=0)))


PARTS = {
    "small": lambda: compare(
        "About 1,000 x 10", [(985 + i, 9 + i % 3) for i in range(31)], LOCATION_SCALE
    ),
    "medium": lambda: compare("100,000 x 20", [(100_000, 20)] * 3, LOCATION_SCALE),
    "large": lambda: compare("1,000,000 x 20", [(1_000_000, 20)], LOCATION_SCALE),
    "lifelines": lambda: compare(
        "100,000 x 20", [(100_000, 20)] * 3, LOCATION_SCALE[4:], "lifelines"
    ),
    "memory": memory,
    "cold": cold,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
