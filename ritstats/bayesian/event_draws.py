"""What a cure share and an uncertain origin add to the numpyro model's draws of y."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..families import Array, Cured, Family, autodiff

_ORIGINS = 256  # candidates, one in each equal part of the origin's interval


def window_since_origin(
    key: Array, family: Family, loc: Array, log_scale: Array, window: Any, width: Array
) -> tuple[Array, Array]:
    """Each row's window for y, at a random origin among those that let the row be seen."""
    keys, shape = jax.random.split(key), (_ORIGINS, len(width))
    early = width * (np.arange(_ORIGINS)[:, None] + jax.random.uniform(keys[0], shape)) / _ORIGINS
    lower, upper = window[0] + early, window[1] + (early - width)
    seen = autodiff.log_prob(family, family.bounds(lower, upper, jnp), loc, log_scale)
    seen = jnp.where(family.impossible(upper), -jnp.inf, seen)
    chosen = jax.random.categorical(keys[1], seen, axis=0), np.arange(len(width))
    return lower[chosen], upper[chosen]


def with_cured(
    key: Array, y: Array, family: Cured, loc: Array, log_scale: Array, window: Any
) -> Array:
    """Draws for rows that are not cured, with infinity in place of those that are."""
    log_share = jax.nn.log_sigmoid(family.logit)
    if window is not None:
        seen = autodiff.log_prob(family, family.bounds(window[0], window[1], jnp), loc, log_scale)
        log_share = jnp.where(window[1] == np.inf, log_share - seen, -jnp.inf)
    is_cured = jax.random.bernoulli(key, jnp.exp(log_share), y.shape[:-1])
    return jnp.where(is_cured[..., None], jnp.inf, y)
