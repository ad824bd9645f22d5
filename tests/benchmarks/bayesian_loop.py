"""The sampler's own loop beside numpyro's whole ``NUTS`` kernel, in effective draws a second.

Run ``python tests/benchmarks/bayesian_loop.py [linear] [large_groups] [small_groups]``. Both are
the public fit, and sample ``model_`` from the same mode in the same whitened coordinates. The peer
adapts only its step, in as few draws as ritstats, and gets the better of two acceptance rates. Its
chain is one compiled scan that later fits reuse, which ``MCMC`` itself would not do.
"""

import sys
import time
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from bayesian_nuts import WORKS, as_frame, least_ess
from numpyro.infer import NUTS

from ritstats import BayesianRegressor
from ritstats.bayesian.sampler import run
from ritstats.bayesian.sampler.density import compiled
from ritstats.bayesian.sampler.nuts import Record, State

WARMUP, DRAWS = 60, 1000


@compiled
def numpyro_chain(density, frame, active, start, key, accept):
    def potential(z):
        return density.potential(frame.point(jnp.zeros(density.size).at[active].set(z), jnp))[0]

    kernel = NUTS(
        potential_fn=potential,
        step_size=len(active) ** -0.25,
        adapt_mass_matrix=False,
        target_accept_prob=accept,
    )

    def step(state, _):
        state = kernel.sample(state, (), {})
        return state, (state.z, state.diverging)

    first = kernel.init(key, WARMUP, start, (), {})
    return jax.lax.scan(step, first, length=WARMUP + DRAWS)[1]


def draw_with_numpyro(chains, effort, accept):
    position, diverging = np.zeros((4, DRAWS, chains.density.size)), np.zeros((4, DRAWS), bool)
    for i, (state, generator) in enumerate(zip(chains.states, chains.generators, strict=True)):
        key, active = jax.random.key(generator.integers(2**31)), chains.active
        z, bad = numpyro_chain(
            chains.density, chains.frame, active, state.position[active], key, accept
        )
        position[i][:, active], diverging[i] = z[WARMUP:], bad[WARMUP:]
    unused = np.ones((4, DRAWS))
    return Record(State(position, unused, None, unused), unused, diverging, *[unused] * 3)


def rate(data, formula, loop):
    """Over two fits, after one that compiles."""
    seconds, ess = [], []
    with patch.object(run, "_draw", loop) if loop else nullcontext():
        for seed in range(3):
            start = time.process_time()
            fit = BayesianRegressor(formula, n_jobs=1, random_state=seed).fit(data)
            seconds.append(time.process_time() - start)
            ess.append(least_ess(fit.idata_, list(fit.idata_.posterior.data_vars)))
    return sum(ess[1:]) / sum(seconds[1:])


if __name__ == "__main__":
    for work in sys.argv[1:] or WORKS:
        data, formula = as_frame(work)
        ours = rate(data, formula, None)
        peer = max(rate(data, formula, partial(draw_with_numpyro, accept=a)) for a in (0.7, 0.8))
        print(f"{work}: {ours:.0f} against numpyro's {peer:.0f} a second, {ours / peer:.1f}x")
