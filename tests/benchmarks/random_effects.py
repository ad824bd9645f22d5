"""The speed of random effects, in processor seconds with standard errors.

python -m tests.benchmarks.random_effects quadrature   # needs Rscript with GLMMadaptive
python -m tests.benchmarks.random_effects crossed      # needs Rscript with lme4
python -m tests.benchmarks.random_effects laplace      # likewise; the bias of both methods
python -m tests.benchmarks.random_effects rows
"""

import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path
from time import process_time

import numpy as np

import ritstats as rs
from tests.likelihood.mixed.made import grouped

IN_R = """
d <- read.csv(commandArgs(TRUE)[1]); load <- system.time(library({package}, quietly = TRUE))
d$side <- (d$lo == -Inf) + 2 * (d$hi == Inf); d$end <- ifelse(d$side == 1, d$hi, d$lo)
time <- system.time(vcov(fit <- {call}))
cat(sum(time[1:2]), sum(load[1:2]), format(as.numeric({figure}), digits = 12))
"""
GLMER = 'glmer(side == 2 ~ {} + (1 | g) + (1 | h), d, binomial("probit"){})'
QUICKEST = ', control = glmerControl("nloptwrap", calc.derivs = FALSE)'
FIRST_CALL = """
import sys, time, pandas as pd
data, start = pd.read_csv(sys.argv[1]), time.process_time()
from ritstats import LikelihoodRegressor
imported = time.process_time()
LikelihoodRegressor(sys.argv[2], **{options}).fit(data).bse_
print(time.process_time() - imported, imported - start)
"""


def ours(formula, data, **options):
    start = process_time()
    fit = rs.LikelihoodRegressor(formula, **options).fit(data)
    assert np.isfinite(fit.bse_).all()
    return process_time() - start, fit.llf_


def run(command, data, *arguments):
    """The numbers that another process prints about these rows."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "rows.csv", index=False)
        return [float(x) for x in subprocess.check_output([*command, path, *arguments]).split()]


def in_r(package, call, data, figure="logLik(fit)"):
    return run(["Rscript", "-e", IN_R.format(package=package, call=call, figure=figure)], data)


def compare(terms, data, package, calls, **options):
    formula = f"interval(lo, hi) ~ {terms}"
    warm, llf = min(ours(formula, data, **options) for _ in range(4))
    first = [sys.executable, "-c", FIRST_CALL.format(options=options)]
    cold, imports = min(run(first, data, formula) for _ in range(2))
    print(f"{terms}: {warm:.3f} s warm, {cold:.3f} s first, {imports:.2f} s to import; {llf:.3f}")
    for name, call in calls.items():
        peer, load, llf = in_r(package, call, data)
        ratios = f"{peer / warm:.0f}x warm, {peer / cold:.0f}x first"
        ratios += f", {(peer + load) / (cold + imports):.1f}x with imports"
        print(f"  {name}: {peer:.2f} s and {load:.2f} s to load; {ratios}; {llf:.3f}")


def censored(data):
    """The lowest fifth and the highest 15% of the rows are open."""
    low, high = np.quantile(data.y, [0.2, 0.85])
    lo, hi = data.y.clip(upper=high), data.y.clip(lower=low)
    return data.assign(lo=lo.where(data.y > low, -np.inf), hi=hi.where(data.y < high, np.inf))


def quadrature():
    for effects, slope in [("1", 0.0), ("t", 0.5)]:
        data = censored(grouped(1000, 6, 0, slope=slope, seed=11))
        call = f"mixed_model(cbind(end, side) ~ t + w, ~ {effects} | g, d, censored.normal(){{}})"
        calls = {"defaults": call.format(""), "no EM steps": call.format(", iter_EM = 0")}
        compare(f"t + w + ({effects} | g)", data, "GLMMadaptive", calls)


def yes_or_no(n_groups, size):
    data = grouped(n_groups, size, 0, other=0.7, n_other=200, seed=11)
    above = data.y > 1.5
    return data.assign(lo=np.where(above, 1.5, -np.inf), hi=np.where(above, np.inf, 1.5))


def crossed():
    data = yes_or_no(1000, 20)
    data[list("abcd")] = np.random.default_rng(0).normal(size=(len(data), 4))
    for terms in ["t + w", "t + w + a + b + c + d"]:
        calls = {"defaults": GLMER.format(terms, ""), "quickest": GLMER.format(terms, QUICKEST)}
        compare(f"{terms} + (1 | g) + (1 | h)", data, "lme4", calls, fixed_scale=1.0)


def laplace():
    """The standard deviation of g, which is 1, from one large sample."""
    formula = "interval(lo, hi) ~ t + w + (1 | g) + (1 | h)"
    for size in [2, 5]:
        data = yes_or_no(20_000 // size, size)
        own = rs.LikelihoodRegressor(formula, fixed_scale=1.0).fit(data).variance_components()
        *_, peer = in_r("lme4", GLMER.format("t + w", QUICKEST), data, "sqrt(VarCorr(fit)$g)")
        print(f"{size} rows a group: {own.iloc[0, 0]:.3f} ({own.iloc[0, 1]:.3f}); glmer {peer:.3f}")


def rows():
    formula = "interval(lo, hi) ~ t + w + (1 | g)"
    ours(formula, grouped(100, 5, 1.5))
    for n in [10_000, 100_000, 1_000_000]:
        data = grouped(n // 5, 5, 1.5, seed=11)
        seconds, _ = ours(formula, data)
        tracemalloc.start()
        ours(formula, data)
        print(f"{n:>9,} rows: {seconds:.2f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    {each.__name__: each for each in (quadrature, crossed, laplace, rows)}[sys.argv[1]]()
