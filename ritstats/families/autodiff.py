"""The families' log-probability for JAX, with the kernel's own derivatives."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from .cure import Cured, with_cure
from .delay import Delay
from .family import Family
from .kernel import Array, Bounds, Kind, row_terms


def log_prob(
    family: Family, bounds: Bounds, loc: Array, log_scale: Array, tails: str | None = None
) -> jax.Array:
    """Each row's log-likelihood, under ``jit``, ``grad``, ``hessian`` and ``vmap``. Broadcasts.

    Parameters
    ----------
    family : Family
        Its shapes may be traced.
    bounds : Bounds
        From ``family.bounds(lower, upper)``. It is a pytree, so it can be an argument of a
        compiled function.
    loc, log_scale : array
        On the scale of log y under a log family. Their type sets the precision.
    tails : str, optional
        A cheaper type, such as ``"float32"``, for what follows once the ends are standardised.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> family = get_family("normal")
    >>> bounds = family.bounds(40.0, jnp.inf)
    >>> print(f"{jax.grad(lambda loc: log_prob(family, bounds, loc, 0.0))(0.0):.3f}")
    40.025
    """
    if isinstance(family, Cured):
        value = log_prob(family.base, bounds, loc, log_scale, tails)
        return with_cure(jnp, [value], bounds, family.logit)[0]
    if isinstance(bounds, Delay):
        return _log_prob_of_delay(family, bounds, loc, log_scale, tails)
    dtype = jnp.result_type(loc, log_scale, float)
    bounds = family.to_linear(jnp, Bounds(*(jnp.asarray(part, dtype) for part in bounds)))
    standard = family.standard_at(jnp.exp(log_scale)) if family.scale_is_shape else family.standard
    parts = (jnp.asarray(part, dtype) for part in (*bounds, loc, log_scale, *standard.shapes))
    return _compiled(type(standard) if standard.shapes else standard, tails or dtype.name, *parts)


def _log_prob_of_delay(
    family: Family, delay: Delay, loc: Array, log_scale: Array, tails: str | None
) -> jax.Array:
    dtype = jnp.result_type(loc, log_scale, float)
    if family.is_shift:  # about its own location, a row loses nothing in a cheaper type
        known = jax.lax.stop_gradient(loc)
        delay, loc = delay.moved(known), loc - known
    parts = delay, loc, log_scale, family.shape_values
    delay, loc, log_scale, shapes = jax.tree.map(lambda x: jnp.asarray(x, tails or dtype), parts)
    family = family.with_shapes(*shapes)

    def evaluate(bounds: Bounds, kind: Kind) -> list[Array]:
        if kind != "exact":
            return [log_prob(family, bounds, loc, log_scale, tails)]
        standard, points = family.standard_at(jnp.exp(log_scale)), family.to_linear(jnp, bounds)
        return row_terms(jnp, standard, points, loc, log_scale, 0, kind)

    # The integral does not depend on where its nodes are.
    *at, shapes = jax.lax.stop_gradient((loc, log_scale, shapes))
    return delay.integrate(evaluate, 0, jnp, family.with_shapes(*shapes), *at)[0].astype(dtype)


def _terms(standard: Any, tails: str, order: int, *parts: Array) -> list[Array]:
    """``row_terms`` with the location in units of the scale. ``standard`` may await its shapes."""
    lower, upper, width, log_measure, loc, log_scale, *shapes = parts
    inverse, zero = jnp.exp(-log_scale), jnp.zeros((), tails)
    # An open end is not multiplied, so that its tangent is not NaN.
    ends = [
        jnp.where(jnp.isinf(e), e, jnp.where(jnp.isinf(e), 0, e - loc) * inverse)
        for e in (lower, upper)
    ]
    rows = jnp.broadcast_arrays(*ends, width * inverse, log_measure - log_scale, *shapes)
    standard = standard(*(shape.astype(tails) for shape in shapes)) if shapes else standard
    bounds = Bounds(*(part.astype(tails) for part in rows[:4]))
    return [term.astype(loc.dtype) for term in row_terms(jnp, standard, bounds, zero, zero, order)]


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _log_prob(standard: Any, tails: str, *parts: Array) -> jax.Array:
    return _terms(standard, tails, 0, *parts)[0]


@partial(_log_prob.defjvp, symbolic_zeros=True)
def _log_prob_jvp(standard: Any, tails: str, parts: tuple, tangents: tuple) -> tuple[Any, Any]:
    lower, upper, width, _, loc, log_scale, *shapes = parts
    value, d_loc, d_scale = _terms(standard, tails, 1, *parts)
    if shapes or standard.steep_tail:  # slopes overflow in rows that a mixture gives no weight
        d_loc, d_scale = (jnp.clip(slope, -1e30, 1e30) for slope in (d_loc, d_scale))
    d_loc *= jnp.exp(-log_scale)

    def d_width() -> Array:
        """A wider interval gains the density at its upper end."""
        z = jnp.where(width > 0, upper - loc, 0.0) * jnp.exp(-log_scale)
        log_density = (standard(*shapes) if shapes else standard).log_pdf(jnp, z)
        return jnp.exp(jnp.where(width > 0, log_density - log_scale - value, -jnp.inf))

    def d_shape(j: int) -> Array:
        def moved(shape: Array) -> Array:
            return _terms(standard, tails, 0, *parts[:j], shape, *parts[j + 1 :])[0]

        return jax.jvp(moved, (parts[j],), (jnp.ones_like(parts[j]),))[1]

    # An interval moves with its first finite end and grows with its width, so nothing cancels.
    slopes: tuple[Any, ...] = (
        lambda: jnp.where(jnp.isfinite(lower), -d_loc, 0.0),
        lambda: jnp.where(jnp.isfinite(lower), 0.0, -d_loc),
        d_width,
        lambda: ((width == 0) & (lower == upper)).astype(value.dtype),
        lambda: d_loc,
        lambda: d_scale,
        *(partial(d_shape, j) for j in range(6, len(parts))),
    )
    total = jnp.zeros_like(value)
    for slope, tangent in zip(slopes, tangents, strict=True):
        if not isinstance(tangent, SymbolicZero):
            total += slope() * tangent
    return value, total


# Outside jit, one compilation is far quicker than one for each of a hundred small operations.
_compiled = jax.jit(_log_prob, static_argnums=(0, 1))
