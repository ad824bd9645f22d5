"""Time LinearRegressor.fit beside R's quantreg and beside the plain cvxpy problem.

Run from the repository's root, with R and quantreg installed:

    python -m tests.benchmarks.linear [quantreg] [small] [losses] [scaling] [levels] [edge]

Both sides are warmed, the best of several runs counts, and every loss is checked to be equal.
"""

import io
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import cvxpy as cp
import numpy as np
import pandas as pd

import ritstats as rs
from tests.linear.plain import LOSSES, plain_problem, value_at

QUANTREG = """
suppressMessages(library(quantreg))
a <- commandArgs(TRUE); n <- as.integer(a[2]); p <- as.integer(a[3])
d <- matrix(readBin(a[1], "double", n * (p + 2)), n)
x <- cbind(1, d[, 1:p]); x <- rbind(x, x); y <- c(d[, p + 1], d[, p + 2])
for (method in strsplit(a[4], ",")[[1]]) {
  z <- if (method == "sfn") SparseM::as.matrix.csr(x) else x
  fit <- get(paste0("rq.fit.", method)); best <- Inf; b <- NA
  for (run in 1:5) {
    set.seed(run); setTimeLimit(elapsed = 40, transient = TRUE)
    took <- system.time(found <- try(suppressWarnings(fit(z, y, tau = 0.5)), silent = TRUE))[3]
    setTimeLimit()
    if (!inherits(found, "try-error")) { best <- min(best, took); b <- found$coefficients }
    if (took > 4 && run >= 2 || took > 15) break
  }
  cat(method, best, sprintf("%.17g", b), "\\n")
}
"""

SPARSE_QUANTREG = """
suppressMessages({library(quantreg); library(Matrix); library(SparseM)})
a <- commandArgs(TRUE); n <- as.integer(a[2]); d <- matrix(readBin(a[1], "double", n * 8), n)
x <- cbind(sparseMatrix(1:n, d[, 6] + 1, x = 1), d[, 1:5]); s <- as(rbind(x, x), "RsparseMatrix")
z <- new("matrix.csr", ra = s@x, ja = s@j + 1L, ia = s@p + 1L, dimension = dim(s)); best <- Inf
for (run in 1:3) best <- min(best, system.time(fit <- rq.fit.sfn(z, c(d[, 7], d[, 8])))[3])
f <- as.vector(x %*% fit$coefficients)
cat(best, sprintf("%.17g", mean(pmax(d[, 7] - f, 0) + pmax(f - d[, 8], 0))))
"""


def best_time(job, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def random_intervals(n, p, seed=0):
    """Sorted rows of skewed, correlated and unscaled columns, with intervals from Eq. 3."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X += rng.standard_normal((n, 1))
    X[:, ::3] = np.exp(X[:, ::3] / 2)
    y = X @ rng.normal(size=p) + rng.standard_t(5, n)
    X *= 10.0 ** rng.integers(-2, 3, p)
    order = np.argsort(y)
    return X[order], np.asarray(rs.simulate.intervals(y[order], 4, random_state=rng))


def fixed_brackets(n, seed=0, with_number=False):
    """Three factors, the second of no effect. A number as well makes every row distinct."""
    rng = np.random.default_rng(seed)
    codes = [rng.integers(0, levels, n) for levels in (5, 8, 4)]
    age = rng.uniform(18, 80, n)
    y = 40 + 4.0 * codes[0] - 3.0 * codes[2] + 0.02 * age + 12 * rng.standard_normal(n)
    X = np.column_stack([np.eye(c.max() + 1)[c, 1:] for c in codes] + [age] * with_number)
    return X, 10 * np.floor(y / 10)[:, None] + [0, 10]


def report(work, ours, peer_name, peer, extra=""):
    print(f"{work:<34}{ours:9.4f} s  {peer_name:<9}{peer:9.4f} s {peer / ours:8.1f}x  {extra}")


def against_quantreg():
    for work, make, methods in [
        ("LM, 1,000,000 x 20", lambda: random_intervals(1_000_000, 20), "pfn,fnb"),
        ("LM, 100,000 x 20", lambda: random_intervals(100_000, 20), "pfn,fnb"),
        ("LM, 20,000 x 200", lambda: random_intervals(20_000, 200), "pfn,fnb"),
        ("LM, 100,000 rows of brackets", lambda: fixed_brackets(100_000), "pfn,fnb,sfn"),
        ("the same with a number", lambda: fixed_brackets(100_000, 0, True), "pfn,fnb,sfn"),
    ]:
        X, bounds = make()
        model = rs.LinearRegressor()
        ours = best_time(lambda: model.fit(X, bounds))  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            np.column_stack([X, bounds]).T.tofile(path := Path(folder) / "data")
            command = ["Rscript", "-e", QUANTREG, path, *map(str, X.shape), methods]
            lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        runs = sorted((float(w[1]), w[0], w[2:]) for w in map(str.split, lines.splitlines()))
        peer, method, params = runs[0]
        params = np.array(params, dtype=float)
        gap = model.loss_ - rs.metrics.lm_loss(bounds, params[0] + X @ params[1:])
        assert gap < 1e-8
        others = ", ".join(f"{name} {seconds:.2f} s" for seconds, name, _ in runs[1:])
        report(work, ours, method, peer, f"loss minus R's {gap:.0e}; {others}")


def against_cvxpy(work, X, bounds, solvers, repeats, **options):
    model = rs.LinearRegressor(**options)
    ours = best_time(lambda: model.fit(X, bounds), max(repeats, 4))
    runs = []
    for solver in solvers:

        def plain(solver=solver):
            total, params = plain_problem(X, bounds, **options)
            with warnings.catch_warnings(action="ignore"):
                cp.Problem(cp.Minimize(total)).solve(solver=solver)
            best = total.value
            assert value_at(total, params, model.params_) < best + 1e-8 * max(best, 1)

        runs.append((best_time(plain, repeats), solver))
    report(work, ours, min(runs)[1], min(runs)[0])


def small():
    against_cvxpy("LM, 1,000 x 10", *random_intervals(1000, 10), ["CLARABEL", "HIGHS"], 20)


def every_loss(names=LOSSES[1:]):
    X, bounds = random_intervals(100_000, 20)
    against_cvxpy("warm-up", X[::100], bounds[::100], ["CLARABEL"], 1)
    penalties = {"lasso": 1.0, "ridge": 0.0, "net": 0.5}
    for name in names:
        options = {"loss": name}
        if name in penalties:
            options = {"alpha": 0.02, "l1_ratio": penalties[name]}
        against_cvxpy(f"{name}, 100,000 x 20", X, bounds, ["CLARABEL"], 1, **options)


def scaling():
    for n in (100_000, 1_000_000, 10_000_000):
        X, bounds = random_intervals(n, 20)
        seconds = best_time(lambda: rs.LinearRegressor().fit(X, bounds), 2)  # noqa: B023
        tracemalloc.start()
        rs.LinearRegressor().fit(X, bounds)
        share = tracemalloc.get_traced_memory()[1] / (X.nbytes + bounds.nbytes)
        tracemalloc.stop()
        print(f"LM, {n:,} x 20: {seconds:.3f} s; extra memory {share:.2f} x the input")


def many_levels():
    """With standard errors, beside quantreg's sparse solver without them."""
    for n, n_levels in [(20_000, 2000), (100_000, 600)]:
        rng = np.random.default_rng(0)
        X, bounds = random_intervals(n, 5)
        level = rng.permutation(np.arange(n) % n_levels)
        bounds += rng.normal(size=n_levels)[level, None]
        frame, model = pd.DataFrame(X).assign(g=pd.Categorical(level)), rs.LinearRegressor()
        ours = best_time(lambda: model.fit(frame, bounds).summary(), 3)  # noqa: B023
        with tempfile.TemporaryDirectory() as folder:
            np.column_stack([X, level, bounds]).T.tofile(path := Path(folder) / "data")
            command = ["Rscript", "-e", SPARSE_QUANTREG, path, str(n)]
            line = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        peer, loss = map(float, line.split())
        assert model.loss_ < loss + 1e-8
        report(f"LM, {n:,} rows, {n_levels:,} levels", ours, "sfn", peer)


def edge():
    rng = np.random.default_rng(0)
    survey = [f"${low:,} to ${low + 4999:,}" for low in range(5000, 100_000, 5000)]
    for work, texts in [
        ("parse 1,000,000 of 21 brackets", rng.choice([*survey, "<$5,000", "$100k+"], 10**6)),
        ("parse 1,000,000 distinct", [f"{v:.2f}-{2 * v:.2f}" for v in rng.random(10**6) * 1e5]),
    ]:
        csv = pd.Series(texts, name="y").to_csv(index=False).encode()
        column = pd.read_csv(io.BytesIO(csv))["y"]
        ours = best_time(lambda: rs.Intervals.parse(column), 3)  # noqa: B023
        report(work, ours, "read_csv", best_time(lambda: pd.read_csv(io.BytesIO(csv)), 3))  # noqa: B023

    def fresh(code):
        return best_time(lambda: subprocess.run([sys.executable, "-c", code], check=True), 3)

    report("import ritstats", fresh("import ritstats"), "numpy", fresh("import numpy"))
    first = "import ritstats as rs; rs.LinearRegressor().fit([[0], [1], [2]], [0, 2, 1])"
    print(f"a first fit in a new process: {fresh(first):.2f} s")


if __name__ == "__main__":
    parts = {"quantreg": against_quantreg, "small": small, "scaling": scaling}
    parts |= {"levels": many_levels, "edge": edge}
    for part in sys.argv[1:] or [*parts, *LOSSES[1:], "lasso", "ridge", "net"]:
        parts[part]() if part in parts else every_loss([part])
