"""The random numbers of a network: its first weights, and those of each training step."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def as_key(seed: int) -> jax.Array:
    """The key for a model's first weights, made without compiling. No step has the same."""
    words: Any = np.array([seed, 2**32 - 1], np.uint32)
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def step_key(seed: jax.Array, step: jax.Array) -> jax.Array:
    """Threefry gives independent streams for any two keys, so a counter can be half of one."""
    return jax.random.wrap_key_data(jnp.stack([seed, step.astype(jnp.uint32)]), impl="threefry2x32")


def as_generator(key: jax.Array) -> np.random.Generator:
    """NumPy draws weights at once, where JAX would first compile for each shape."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def drop_out(x: jax.Array, share: float, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """Zero that share of ``x`` and keep its mean, by a mask of a shape that broadcasts to it."""
    return jnp.where(jax.random.bernoulli(key, 1 - share, shape), x / (1 - share), 0)
