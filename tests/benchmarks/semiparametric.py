"""Time Turnbull's estimate and the semiparametric fits beside icenReg and SurPyval.

    python tests/benchmarks/semiparametric.py [step] [turnbull] [spline] [growth] [predictions]

Needs Rscript with icenReg, and surpyval on the path. Times are processor seconds, the least of a
few runs. Ours start from a frame and a formula, and the fits include their standard errors. icenReg
gives none. It runs at its default of 5 baseline updates a round, and at the best of 1, 2 and 5.
"""

# ruff: noqa: B023

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ritstats as rs
from ritstats.survival.links import LINKS

COLUMNS = [f"x{j}" for j in range(8)]
FORMULA = f"interval(lo, hi) ~ {' + '.join(COLUMNS)}"

ICENREG = """
suppressMessages(library(icenReg))
args <- commandArgs(TRUE)
d <- read.csv(args[1])
formula <- reformulate(paste0("x", 0:7), "cbind(lo, hi)")
seconds <- sapply(c(5, 2, 1), function(updates) min(replicate(if (nrow(d) > 1e4) 1 else 3, {
  sum(system.time(fit <<- if (args[2] == "np") ic_np(d[c("lo", "hi")]) else
    ic_sp(formula, d, model = args[2], controls = makeCtrls_icsp(baseUpdates = updates)))[1:2])
})))
cat(format(c(seconds[1], min(seconds), fit$llk, if (args[2] != "np") coef(fit)), digits = 15))
"""


def simulate(n, model="ph", visits=4, exact=0.0):
    """Correlated columns in unlike units, and visits at random gaps."""
    rng = np.random.default_rng(n)
    base = rng.normal(size=(n, 8)) + 0.5 * rng.normal(size=(n, 1))
    error = LINKS[model].standard.quantile(rng.random(n))
    event = np.exp((error - base @ np.linspace(-0.4, 0.5, 8)) / 1.3)[:, None]
    times = rng.uniform(0.05, 4 / visits, (n, visits)).cumsum(axis=1)
    ends = [np.where(times < event, times, 0).max(1), np.where(times < event, np.inf, times).min(1)]
    lo, hi = np.where(rng.random(n) < exact, event.T, ends)
    return pd.DataFrame(base * np.logspace(-1, 1, 8) + 3, columns=COLUMNS).assign(lo=lo, hi=hi)


def timed(work, runs=5):
    seconds = []
    for _ in range(runs):
        start, result = time.process_time(), work()
        seconds.append(time.process_time() - start)
    return min(seconds), result


def fit(rows, **options):
    model = rs.SemiparametricRegressor(FORMULA, **options).fit(rows)
    assert np.isfinite(model.bse_).all()
    return model


def icenreg(rows, model):
    with tempfile.TemporaryDirectory() as folder:
        rows.to_csv(data := Path(folder, "rows.csv"), index=False)
        (script := Path(folder, "peer.R")).write_text(ICENREG)
        output = subprocess.check_output(["Rscript", script, data, model], text=True)
    default, best, llf, *coefficients = map(float, output.split())
    return default, best, llf, np.array(coefficients) * (-1 if model == "po" else 1)


def report(name, ours, theirs, gain, more=""):
    ratio = f"{ours:.4f} s against {theirs:.3f} s, {theirs / ours:.1f} times"
    print(f"{name}: {ratio}; log-likelihood {gain:+.1e}{more}", flush=True)


def step():
    cases = [(n, 4) for n in (1000, 10_000, 100_000)] + [(10_000, 1)]
    for (n, visits), model in [(case, model) for case in cases for model in ("ph", "po")]:
        rows = simulate(n, model, visits)
        ours, found = timed(lambda: fit(rows, model=model))
        default, theirs, llf, coefficients = icenreg(rows, model)
        apart = f", coefficients {np.abs(found.coef_ - coefficients).max():.0e} apart"
        apart += f"; {default / ours:.1f} times its default"
        report(f"{model}, {n:,} rows, {visits} visits", ours, theirs, found.llf_ - llf, apart)


def turnbull():
    for visits in (4, 1):
        rows = simulate(100_000, visits=visits)
        ours, found = timed(lambda: rs.turnbull("interval(lo, hi) ~ 1", rows))
        _, theirs, llf, _ = icenreg(rows, "np")
        report(f"Turnbull, 100,000 rows, {visits} visits", ours, theirs, found.llf - llf)


def spline():
    from surpyval import RoystonParmarRegression

    for model, scale in [("ph", "hazard"), ("po", "odds")]:
        rows = simulate(10_000, model)
        ours, found = timed(lambda: fit(rows, model=model, baseline="spline", knots=2))
        lo, hi = rows["lo"].to_numpy(), rows["hi"].to_numpy()
        ends = np.c_[np.where(lo > 0, lo, hi), np.where(hi < np.inf, hi, lo)]
        kinds, X = np.select([lo == 0, hi == np.inf], [-1, 1], 2), rows[COLUMNS].to_numpy()
        peer = RoystonParmarRegression(3, scale, knots=found._fitted.baselines[0].spline.knots)
        with warnings.catch_warnings(action="ignore"):
            theirs, other = timed(lambda: peer.fit(ends, X, c=kinds, center=True), 3)
        report(f"spline, {model}, 10,000 rows", ours, theirs, found.llf_ + other.neg_ll())


def growth():
    for n, exact, baseline in [
        (10**6, 0, "step"),
        (10**5, 0.5, "step"),
        (10**6, 0.5, "step"),
        (10**6, 0, "spline"),
    ]:
        seconds, memory = [], []
        for rows in (simulate(n // 10, exact=exact), simulate(n, exact=exact)):
            seconds.append(timed(lambda: fit(rows, baseline=baseline), 3)[0])
            tracemalloc.start()
            fit(rows, baseline=baseline)
            memory.append(tracemalloc.get_traced_memory()[1] / len(rows))
            tracemalloc.stop()
        print(
            f"{baseline}, {n:,} rows, {exact:.0%} exact: {seconds[1]:.2f} s, "
            f"{seconds[1] / seconds[0]:.1f} times a tenth of them; "
            f"{memory[1]:.0f} bytes a row against {memory[0]:.0f}",
            flush=True,
        )


def predictions():
    for exact, baseline in [(0, "step"), (0.5, "step"), (0, "spline")]:
        rows = simulate(100_000, exact=exact)
        model = fit(rows, baseline=baseline)
        for name, arguments in [
            ("predict", [rows]),
            ("predict_frame", [rows]),
            ("predict_survival", [rows, [1, 2], 0.95]),
            ("predict_mean", [rows, 2]),
            ("impute", [rows]),
            ("margins", ["mean"]),
            ("margins", ["median"]),
            ("marginal_effects", []),
            ("check_proportionality", []),
        ]:
            seconds = timed(lambda: getattr(model, name)(*arguments), 1)[0]
            print(f"{baseline}, {exact:.0%} exact, {name}: {seconds:.2f} s", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["step", "turnbull", "spline", "growth", "predictions"]:
        globals()[name]()
