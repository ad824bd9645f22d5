"""The speed of random effects, in processor seconds with standard errors.

python -m tests.benchmarks.random_effects quadrature   # needs Rscript with GLMMadaptive
python -m tests.benchmarks.random_effects crossed      # needs Rscript with lme4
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
d <- read.csv(commandArgs(TRUE)[1]); loadNamespace("{package}") -> loaded
d$side <- (d$lo == -Inf) + 2 * (d$hi == Inf); d$end <- ifelse(d$side == 1, d$hi, d$lo)
time <- system.time(vcov(fit <- {package}::{call}))
cat(time[[1]] + time[[2]], format(as.numeric(logLik(fit)), digits = 12))
"""
FIRST_CALL = """
import sys, time, pandas as pd
data, start = pd.read_csv(sys.argv[1]), time.process_time()
import ritstats as rs
rs.LikelihoodRegressor(sys.argv[2], **{options}).fit(data).bse_
print(time.process_time() - start)
"""


def ours(formula, data, **options):
    start = process_time()
    fit = rs.LikelihoodRegressor(formula, **options).fit(data)
    assert np.isfinite(fit.bse_).all()
    return process_time() - start, fit.llf_


def compare(terms, data, package, calls, **options):
    formula = f"interval(lo, hi) ~ t + w + {terms}"
    warm, llf = min(ours(formula, data, **options) for _ in range(4))
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "rows.csv", index=False)
        script = FIRST_CALL.format(options=options)
        cold = float(subprocess.check_output([sys.executable, "-c", script, path, formula]))
        print(f"{terms}: {warm:.3f} s warm, {cold:.2f} s with imports, log-likelihood {llf:.3f}")
        for name, call in calls.items():
            script = IN_R.format(package=package, call=call)
            peer, llf = map(float, subprocess.check_output(["Rscript", "-e", script, path]).split())
            print(f"  {name}: {peer:.2f} s, {peer / warm:.0f}x and {peer / cold:.1f}x, {llf:.3f}")


def censored(data):
    """The lowest fifth and the highest 15% of the rows are open."""
    low, high = np.quantile(data.y, [0.2, 0.85])
    lo, hi = data.y.clip(upper=high), data.y.clip(lower=low)
    return data.assign(lo=lo.where(data.y > low, -np.inf), hi=hi.where(data.y < high, np.inf))


def quadrature():
    for effects, slope in [("1", 0.0), ("t", 0.5)]:
        data = censored(grouped(1000, 6, 0, slope=slope, seed=11))
        call = (
            f"mixed_model(cbind(end, side) ~ t + w, ~ {effects} | g, d, "
            "GLMMadaptive::censored.normal(){})"
        )
        calls = {"defaults": call.format(""), "no EM steps": call.format(", iter_EM = 0")}
        compare(f"({effects} | g)", data, "GLMMadaptive", calls)


def crossed():
    data = grouped(1000, 20, 0, other=0.7, n_other=200, seed=11)
    above = data.y > 1.5
    data = data.assign(lo=np.where(above, 1.5, -np.inf), hi=np.where(above, np.inf, 1.5))
    call = 'glmer(side == 2 ~ t + w + (1 | g) + (1 | h), d, binomial("probit"){})'
    quick = ', control = lme4::glmerControl("nloptwrap", calc.derivs = FALSE)'
    calls = {"defaults": call.format(""), "nloptwrap, no derivatives": call.format(quick)}
    compare("(1 | g) + (1 | h)", data, "lme4", calls, fixed_scale=1.0)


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
    {"quadrature": quadrature, "crossed": crossed, "rows": rows}[sys.argv[1]]()
