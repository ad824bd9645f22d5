"""The families' log-likelihood for JAX, with exact derivatives in place of traced ones."""

from functools import partial

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .family import Family
from .kernel import Bounds, row_terms
from .standard import Array, Law


def log_prob(family: Family, bounds: Bounds, loc: Array, log_scale: Array) -> jax.Array:
    """Each row's log-likelihood, under ``jit``, ``grad``, ``hessian`` and ``vmap``. Broadcasts.

    Parameters
    ----------
    family : Family
    bounds : Bounds
        From ``family.bounds(lower, upper)``. It is a pytree, so it can be an argument of a
        compiled function.
    loc, log_scale : array
        On the scale of log y under a log family. Their type sets the precision.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> family = get_family("normal")
    >>> bounds = family.bounds(40.0, jnp.inf)
    >>> print(f"{jax.grad(lambda loc: log_prob(family, bounds, loc, 0.0))(0.0):.3f}")
    40.025
    """
    dtype = jnp.result_type(loc, log_scale, float)
    parts = (jnp.asarray(part, dtype) for part in (*bounds, loc, log_scale))
    return _compiled(family.standard, *parts)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_prob(law: Law, *parts: Array) -> jax.Array:
    *ends, loc, log_scale = parts
    return row_terms(jnp, law, Bounds(*ends), loc, log_scale, order=0)[0]


@partial(_log_prob.defjvp, symbolic_zeros=True)
def _log_prob_jvp(law: Law, parts: tuple, tangents: tuple) -> tuple[jax.Array, jax.Array]:
    *ends, loc, log_scale = parts
    bounds = Bounds(*ends)
    value, d_loc, d_scale = row_terms(jnp, law, bounds, loc, log_scale, order=1)
    exact = (bounds.width == 0) & (bounds.lower == bounds.upper)

    def d_end(end: Array, sign: float) -> Array:
        """An interval gains the density at its end; an exact value moves as half of each end."""
        moves = jnp.isfinite(end) & ~exact
        z = jnp.where(moves, end - loc, 0.0) * jnp.exp(-log_scale)
        log_ratio = jnp.where(moves, law.log_pdf(jnp, z) - log_scale - value, -jnp.inf)
        return jnp.where(exact, -0.5 * d_loc, sign * jnp.exp(log_ratio))

    # The width repeats what the ends say, so its tangent is already counted.
    slopes = (
        lambda: d_end(bounds.lower, -1.0),
        lambda: d_end(bounds.upper, 1.0),
        lambda: 0.0,
        lambda: exact.astype(value.dtype),
        lambda: d_loc,
        lambda: d_scale,
    )
    total = jnp.zeros_like(value)
    for slope, tangent in zip(slopes, tangents, strict=True):
        if not isinstance(tangent, SymbolicZero):
            total += slope() * tangent
    return value, total


# Outside jit, one compilation is far quicker than one for each of a hundred small operations.
_compiled = jax.jit(_log_prob, static_argnums=0)
