"""Least effective draws a second of ``BayesianRegressor`` and of PyMC with nutpie.

Run ``python tests/benchmarks/bayesian_nuts.py [linear] [large_groups] [small_groups]`` with pymc
and nutpie installed, here or for the interpreter that NUTPIE_PYTHON names. Each tool runs 4 chains
of 1,000 draws, one after another, in a process of its own. It is scored by the least bulk ESS of
ArviZ over all its parameters, group effects included, over the processor time.

ritstats gets unscaled, correlated columns and its defaults. The peer gets an orthogonal design, the
plain difference of normal distribution functions, the better form of the group effects (centred
with 50 rows a group, non-centred with 4) and a compile cache that an earlier process has filled.
Its second fit reuses the compiled model, and it computes no pointwise log-likelihood.
ritstats runs twice: with nothing compiled, and with JAX's persistent cache as that run left it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial

COLUMNS, SEEDS = 10, (1, 2)
WORKS = {"linear": (5_000, 0), "large_groups": (5_000, 100), "small_groups": (18_000, 4_500)}


def make_data(work):
    import numpy as np

    generator, (rows, groups) = np.random.default_rng(20), WORKS[work]
    lags = np.abs(np.subtract.outer(np.arange(COLUMNS), np.arange(COLUMNS)))
    Z = generator.multivariate_normal(np.zeros(COLUMNS), 0.8**lags, rows)
    X = (Z + 3) * np.logspace(-2, 3, COLUMNS)
    group = generator.permutation(rows) % max(groups, 1)
    y = 50 + Z @ generator.normal(0, 3, COLUMNS) + generator.normal(0, 8, rows)
    if groups:
        y += generator.normal(0, 4, groups)[group]
    edges = np.array([-np.inf, 30, 40, 45, 50, 55, 60, 70, np.inf])
    bracket = np.searchsorted(edges, y)
    return X, group, edges[bracket - 1], edges[bracket]


def as_frame(work):
    import pandas as pd

    X, group, lower, upper = make_data(work)
    data = pd.DataFrame(X).add_prefix("x").assign(g=group, lo=lower, hi=upper)
    formula = "interval(lo, hi) ~ " + " + ".join(data.columns[:COLUMNS])
    return data, formula + " + (1 | g)" * (work != "linear")


def least_ess(idata, names):
    import arviz as az

    ess = az.ess(idata, var_names=names)
    return min(float(ess[name].min()) for name in names)


def run_ritstats(work):
    start = time.process_time()
    from ritstats import BayesianRegressor

    imports = time.process_time() - start
    data, formula = as_frame(work)
    seconds, ess = [], []
    for seed in SEEDS:
        start = time.process_time()
        fit = BayesianRegressor(formula, n_jobs=1, random_state=seed).fit(data)
        seconds.append(time.process_time() - start)
        ess.append(least_ess(fit.idata_, list(fit.idata_.posterior.data_vars)))
    return {"imports": imports, "seconds": seconds, "ess": ess}


def run_peer(work, seeds=SEEDS):
    start = time.process_time()
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    imports = time.process_time() - start
    import numpy as np

    (X, group, lower, upper), groups = make_data(work), WORKS[work][1]
    start = time.process_time()
    Q = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(len(X))
    lower, upper = (np.clip((end - 50) / 15, -100, 100) for end in (lower, upper))
    with pm.Model() as model:
        level = pm.Normal("intercept", 0, 2.5)
        if work == "large_groups":
            level = pm.Normal("effect", level, pm.HalfNormal("sd", 1), shape=groups)[group]
        elif work == "small_groups":
            level += (pm.HalfNormal("sd", 1) * pm.Normal("effect", shape=groups))[group]
        loc = level + Q @ pm.Normal("beta", 0, 2.5, shape=COLUMNS)
        unit = np.sqrt(0.5) / pm.Gamma("scale", 2, 2)
        mass = pt.erf((upper - loc) * unit) - pt.erf((lower - loc) * unit)
        pm.Potential("y", pt.log(mass).sum())
    compiled = nutpie.compile_pymc_model(model)
    names = [variable.name for variable in model.free_RVs]
    seconds, ess = [], []
    for seed in seeds:
        idata = nutpie.sample(
            compiled, draws=1000, chains=4, cores=1, seed=seed, progress_bar=False
        )
        seconds.append(time.process_time() - start)
        ess.append(least_ess(idata, names))
        start = time.process_time()
    return {"imports": imports, "seconds": seconds, "ess": ess}


def in_fresh_process(tool, work, **environment):
    python = os.environ.get("NUTPIE_PYTHON", sys.executable)
    command = [sys.executable if tool == "ritstats" else python, __file__, "--run", tool, work]
    output = subprocess.check_output(command, text=True, env=os.environ | environment)
    return json.loads(output.splitlines()[-1])


def rates(run):
    """Effective draws a second: with imports, on the first fit, and on later fits."""
    (first, *later), (ess, *later_ess) = run["seconds"], run["ess"]
    return ess / (run["imports"] + first), ess / first, sum(later_ess) / sum(later)


def compare(work):
    in_fresh_process("cache", work)
    subprocess.run([sys.executable, "-c", "import ritstats.bayesian"], check=True)  # its bytecode
    runs = {"nutpie": in_fresh_process("nutpie", work)}
    with tempfile.TemporaryDirectory() as folder:
        cache = {
            "JAX_COMPILATION_CACHE_DIR": folder,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        }
        for name in ("ritstats", "cached"):
            runs[name] = in_fresh_process("ritstats", work, **cache)
    print("{}: {:,} rows in {:,} groups".format(work, *WORKS[work]))
    for name, run in runs.items():
        pairs = zip(run["seconds"], run["ess"], strict=True)
        fits = "; ".join(f"{seconds:.2f} s, ESS {ess:.0f}" for seconds, ess in pairs)
        print(f"  {name:9}imports {run['imports']:.2f} s; {fits}")
    labels = ("imports and first fit", "first fit", "later fits")
    for label, peer, ours, cached in zip(labels, *map(rates, runs.values()), strict=True):
        print(
            f"  {label:22}{ours:6.0f} ({cached:.0f} cached) against {peer:.0f} a second: "
            f"{ours / peer:.1f}x ({cached / peer:.1f}x)"
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        tools = {"ritstats": run_ritstats, "nutpie": run_peer, "cache": partial(run_peer, seeds=())}
        print(json.dumps(tools[sys.argv[2]](sys.argv[3])))
    else:
        for work in sys.argv[1:] or WORKS:
            compare(work)
