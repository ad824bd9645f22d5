"""Time the Gaussian process's own gradient and Adam step beside JAX's autodiff and Optax.

Run from the repository's root:

    python -m tests.benchmarks.gaussian_process

A fit takes 40 to 55 steps on one shape of data, and JAX compiles once for each shape. So each line
has the time of a warm step, and that of 50 steps on a new shape, in processor time.
"""

import time

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.testing import assert_allclose

from ritstats.ensemble.covariates import Inputs
from ritstats.ensemble.kernel import Kernel, upper_half
from ritstats.ensemble.marginal_likelihood import adam

STEPS = 50


def covariance(kernel, inputs):
    """The same kernel in JAX, with distances from one matrix product."""
    columns = inputs.values + jax.nn.sigmoid(kernel.ranked) * (inputs.ranks - inputs.values)
    angles = jnp.pi * (inputs.ranks / np.sqrt(12) + 0.5)
    curves = [jnp.cos(k * angles) * jnp.exp(kernel.curve) * k**-1.5 for k in range(1, 7)]
    features = jnp.hstack([columns * jnp.exp(kernel.slope), *curves])
    points = columns * jnp.exp(kernel.relevance)
    if len(kernel.mixing):
        p = len(kernel.ranked)
        points += points @ kernel.mixing.reshape(p, p) * 0.3 / np.sqrt(p)
    norms = (points**2).sum(axis=1)
    distance = jnp.sqrt(jnp.maximum(norms[:, None] + norms - 2 * points @ points.T, 1e-12))
    decay, share = jnp.exp(-distance), jax.nn.sigmoid(kernel.smooth)
    matern = (1 - share) * decay + share * (1 + 2 * distance + 4 / 3 * distance**2) * decay**2
    return jnp.exp(2 * kernel.size) * matern + 1 + features @ features.T


@jax.jit
def forward(kernel, inputs):
    """A fit needs the covariance before it knows the pull, so the two passes are separate."""
    return jax.vjp(lambda own: covariance(own, inputs), kernel)


@jax.jit
def backward(pull_back, pull):
    return pull_back(pull / 2)[0]


def report(label, ours, theirs):
    times = []
    for step in (ours, theirs):
        start, first = time.process_time(), np.hstack(step())
        middle = time.process_time()
        for _ in range(STEPS - 1):
            np.hstack(step())
        end = time.process_time()
        times.append(((end - middle) / (STEPS - 1), end - start, first))
    (warm, whole, found), (their_warm, their_whole, expected) = times
    assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    print(
        f"{label}: a step {1e3 * warm:.3f} ms, the library {their_warm / warm:.1f} times as long; "
        f"a fit {whole:.3f} s, the library {their_whole / whole:.1f} times as long"
    )


def gradients(n, p):
    rng = np.random.default_rng(0)
    inputs, half = Inputs(*rng.normal(size=(2, n, p))), rng.normal(size=(n, n))
    kernel, pull = Kernel.typical(p), half + half.T
    upper = np.triu(pull) - np.diag(pull.diagonal()) / 2

    def ours():
        rows = kernel.embed(inputs)
        return [upper_half(kernel.between, rows)[0], *kernel.gradient(inputs, rows, upper)]

    def theirs():
        value, pull_back = forward(kernel, inputs)
        return [np.asarray(value)[0], *backward(pull_back, pull)]

    report(f"Covariance and gradient, {n} rows by {p}", ours, theirs)


def steps(size=44):
    gradient, ours = np.random.default_rng(0).normal(size=size), adam(STEPS)
    optimiser = optax.adam(lambda step: -0.25 * jnp.minimum(1, 2 - 2 * step / STEPS), 0.7, 0.9, 0.3)
    state, update = optimiser.init(gradient), jax.jit(optimiser.update)

    def theirs():
        nonlocal state
        change, state = update(gradient, state)
        return [change]

    next(ours)
    report("Adam", lambda: [ours.send(gradient)], theirs)


if __name__ == "__main__":
    with jax.enable_x64(True):
        jax.jit(jax.grad(jnp.sin))(1.0)  # starting JAX is not counted
        for shape in [(100, 5), (600, 10), (600, 100)]:
            gradients(*shape)
        steps()
