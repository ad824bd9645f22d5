"""Least effective draws a second of ``BayesianRegressor`` and of PyMC with nutpie.

Run ``python tests/benchmarks/bayesian_nuts.py [linear] [multilevel]`` with pymc and nutpie
installed. Each tool runs 4 chains of 1,000 draws on all cores, in a process of its own, and is
scored by the least bulk ESS of ArviZ over all its parameters, group effects included.

ritstats gets unscaled, correlated columns and its defaults. The peer gets an orthogonal design, the
plain difference of normal distribution functions, group effects centred on the intercept (its best
form with 50 rows a group) and a compile cache that an earlier process has filled. Its second fit
reuses the compiled model, and it computes no pointwise log-likelihood.

With ``--numpyro`` the peer is numpyro's own ``MCMC(NUTS(...))``, which needs nothing installed. It
samples the same model from the same mode, in the same whitened coordinates and with as little
warm-up, on a device for each chain. Only the loop that runs the chains differs.
"""

import json
import subprocess
import sys
import time

ROWS, COLUMNS, GROUPS = 5_000, 10, 100
SEEDS = (1, 2, 3)


def make_data(work):
    import numpy as np

    generator = np.random.default_rng(20)
    lags = np.abs(np.subtract.outer(np.arange(COLUMNS), np.arange(COLUMNS)))
    Z = generator.multivariate_normal(np.zeros(COLUMNS), 0.8**lags, ROWS)
    X = (Z + 3) * np.logspace(-2, 3, COLUMNS)
    group = generator.integers(GROUPS, size=ROWS)
    y = 50 + Z @ generator.normal(0, 3, COLUMNS) + generator.normal(0, 8, ROWS)
    if work == "multilevel":
        y += generator.normal(0, 4, GROUPS)[group]
    edges = np.array([-np.inf, 30, 40, 45, 50, 55, 60, 70, np.inf])
    bracket = np.searchsorted(edges, y)
    return X, group, edges[bracket - 1], edges[bracket]


def least_ess(idata, names):
    import arviz as az

    ess = az.ess(idata, var_names=names)
    return min(float(ess[name].min()) for name in names)


def run_ritstats(work):
    start = time.perf_counter()
    from ritstats import BayesianRegressor

    imports = time.perf_counter() - start
    import numpy as np

    X, group, lower, upper = make_data(work)
    fits, seconds = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        model = BayesianRegressor(group=group if work == "multilevel" else None, random_state=seed)
        fits.append(model.fit(X, np.c_[lower, upper]))
        seconds.append(time.perf_counter() - start)
    ess = [least_ess(fit.idata_, list(fit.idata_.posterior.data_vars)) for fit in fits[:-1]]
    start = time.perf_counter()
    idata = fits[-1].idata_
    pointwise = time.perf_counter() - start
    ess.append(least_ess(idata, list(idata.posterior.data_vars)))
    return {"imports": imports, "seconds": seconds, "ess": ess, "idata": pointwise}


def run_peer(work, seeds=SEEDS):
    start = time.perf_counter()
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt

    imports = time.perf_counter() - start
    import numpy as np

    X, group, lower, upper = make_data(work)
    start = time.perf_counter()
    Q = np.linalg.qr(X - X.mean(axis=0))[0] * np.sqrt(ROWS)
    lower, upper = (np.clip((end - 50) / 15, -100, 100) for end in (lower, upper))
    with pm.Model() as model:
        level = pm.Normal("intercept", 0, 2.5)
        if work == "multilevel":
            level = pm.Normal("effect", level, pm.HalfNormal("sd", 1), shape=GROUPS)[group]
        loc = level + Q @ pm.Normal("beta", 0, 2.5, shape=COLUMNS)
        unit = np.sqrt(0.5) / pm.Gamma("scale", 2, 2)
        mass = pt.erf((upper - loc) * unit) - pt.erf((lower - loc) * unit)
        pm.Potential("y", pt.log(mass).sum())
    compiled = nutpie.compile_pymc_model(model)
    names = [variable.name for variable in model.free_RVs]
    seconds, ess = [], []
    for seed in seeds:
        idata = nutpie.sample(compiled, draws=1000, chains=4, seed=seed, progress_bar=False)
        seconds.append(time.perf_counter() - start)
        ess.append(least_ess(idata, names))
        start = time.perf_counter()
    return {"imports": imports, "seconds": seconds, "ess": ess}


def run_numpyro(work):
    start = time.perf_counter()
    import numpyro

    numpyro.set_host_device_count(4)
    numpyro.enable_x64()
    import jax
    import numpy as np
    from numpyro.infer import MCMC, NUTS

    from ritstats.bayesian import build, diagnostics, model, priors
    from ritstats.bayesian.sampler import density, laplace
    from ritstats.data.sample import read_sample
    from ritstats.families import get_family

    potential = jax.jit(lambda target, point: target.potential(point)[0])
    imports, seconds, ess = time.perf_counter() - start, [], []
    X, group, lower, upper = make_data(work)
    for seed in SEEDS:
        start, labels = time.perf_counter(), {"group": group if work == "multilevel" else None}
        sample = read_sample(X, np.c_[lower, upper], labels=labels)
        bound = build.build_model(sample, model.Settings(get_family("normal")), priors.Priors(None))
        target, active = density.prepare(bound)
        found, k = laplace.approximate(bound, target, active), np.sum(active < target.n_global)

        def point(z, found=found, active=active, k=k):
            whitened = z.at[:k].set(found.mode.centre + found.mode.root @ z[:k])
            return jax.numpy.zeros(found.density.size).at[active].set(whitened)

        kernel = NUTS(
            potential_fn=lambda z, found=found, point=point: potential(found.density, point(z)),
            step_size=len(active) ** -0.25,
            adapt_mass_matrix=False,
            target_accept_prob=0.9,
        )
        chains = MCMC(kernel, num_warmup=60, num_samples=1000, num_chains=4, progress_bar=False)
        starts = np.random.default_rng(seed).normal(size=(4, len(active)))
        chains.run(jax.random.key(seed), init_params=starts)
        points = np.asarray(jax.vmap(point)(chains.get_samples()))
        variables = bound.in_user_units(density.read_points(found.density, bound, points))
        draws = np.dstack([each.reshape(4, 1000, -1) for each in variables.values()])
        ess.append(float(diagnostics.diagnose(draws)[1].min()))
        seconds.append(time.perf_counter() - start)
    return {"imports": imports, "seconds": seconds, "ess": ess}


def fill_caches(work):
    """The peer's compiled code, and the bytecode of both."""
    import ritstats.bayesian.inference_data  # noqa: F401

    run_peer(work, seeds=())


def in_fresh_process(tool, work):
    command = [sys.executable, __file__, "--run", tool, work]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def rates(run):
    """Effective draws a second: with imports, on the first fit, and on later fits."""
    (first, *later), (ess, *later_ess) = run["seconds"], run["ess"]
    return ess / (run["imports"] + first), ess / first, sum(later_ess) / sum(later)


def compare(work, rival):
    if rival == "nutpie":
        in_fresh_process("cache", work)
    peer, ours = in_fresh_process(rival, work), in_fresh_process("ritstats", work)
    print(f"{work}, {ROWS:,} x {COLUMNS}")
    for name, run in ((rival, peer), ("ritstats", ours)):
        pairs = zip(run["seconds"], run["ess"], strict=True)
        fits = "; ".join(f"{seconds:.2f} s, ESS {ess:.0f}" for seconds, ess in pairs)
        print(f"  {name:9}imports {run['imports']:.2f} s; {fits}")
    print(f"  idata_ with its pointwise log-likelihood takes a further {ours['idata']:.2f} s")
    labels = ("imports and first fit", "first fit", "later fits")
    for label, a, b in zip(labels, rates(ours), rates(peer), strict=True):
        print(f"  {label:22}{a:6.0f} against {b:4.0f} a second: {a / b:.1f}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--run"]:
        tools = {
            "ritstats": run_ritstats,
            "nutpie": run_peer,
            "numpyro": run_numpyro,
            "cache": fill_caches,
        }
        print(json.dumps(tools[sys.argv[2]](sys.argv[3])))
    else:
        for work in [each for each in sys.argv[1:] if each != "--numpyro"] or (
            "linear",
            "multilevel",
        ):
            compare(work, "numpyro" if "--numpyro" in sys.argv else "nutpie")
