"""The log-probability of an interval and its derivatives, for any standard distribution.

This is the only place where they are worked out. The code runs on NumPy and on JAX alike.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .standard import Standard

Array = Any  # a NumPy or a JAX array
Module = Any  # numpy or jax.numpy
Kind = Literal["any", "exact", "one-sided"]  # what all rows are known to be, which saves work

_runner: ContextVar[Callable | None] = ContextVar("runner", default=None)
_SHORT = 4096
_GAUSS_NODE = 0.5 / math.sqrt(3)  # two-point Gauss-Legendre rule on an interval of width 1


class Bounds(NamedTuple):
    """Intervals on the scale where the model is linear. Made by ``Family.bounds``.

    Attributes
    ----------
    lower, upper : array
        The ends, logged under a log family; infinite where open.
    width : array
        ``upper - lower`` without cancellation; 0 on exact and on open rows.
    log_measure : array
        What turns a log density into the row's log-likelihood: the log width of a bounded row,
        the log Jacobian of an exact one.
    """

    lower: Array
    upper: Array
    width: Array
    log_measure: Array

    def take(self, rows: Any) -> "Bounds":
        """The rows picked by a slice, a mask or positions."""
        return Bounds(*(part[rows] for part in self))

    def moved(self, by: Any) -> "Bounds":
        """The same intervals, measured from ``by``."""
        return self._replace(lower=self.lower - by, upper=self.upper - by)

    def nearer_end(self) -> Array:
        """Each row's end that is closer to 0; finite unless both are open."""
        return np.where(np.abs(self.lower) <= np.abs(self.upper), self.lower, self.upper)


@cache
def pairs(count: int) -> list[tuple[int, int]]:
    """The pairs of parameters, in the order in which second derivatives are listed."""
    return [(i, j) for j in range(count) for i in range(j + 1)]


@np.errstate(all="ignore")
def terms(
    standard: "Standard", bounds: Bounds, loc: Array, log_scale: Array, order: int
) -> list[Array]:
    """``row_terms`` in NumPy, for arguments of any shapes that broadcast."""
    shape = np.broadcast_shapes(*map(np.shape, (*bounds, loc, log_scale, *standard.shapes)))
    loc, log_scale = (
        np.broadcast_to(np.asarray(loc, float), shape or 1),
        np.asarray(log_scale, float),
    )
    run = None if standard.shapes else _runner.get()
    found = (run or partial(row_terms, np))(standard, bounds, loc, log_scale, order)
    return [term.reshape(shape) for term in found]


@contextmanager
def running_on(runner: Callable | None) -> Iterator[None]:
    """In this thread, let ``terms`` call a compiled ``row_terms``, which takes no ``xp``."""
    token = _runner.set(runner)
    try:
        yield
    finally:
        _runner.reset(token)


def log_prob(standard: "Standard", bounds: Bounds, loc: Array, log_scale: Array) -> Array:
    """The first of ``terms``."""
    return terms(standard, bounds, loc, log_scale, order=0)[0]


def row_terms(
    xp: Module,
    standard: "Standard",
    bounds: Bounds,
    loc: Array,
    log_scale: Array,
    order: int,
    kind: Kind = "any",
) -> list[Array]:
    """Each row's log-likelihood and its derivatives in the location m and the log scale s.

    Returns ``[value]``, then ``d/dm, d/ds`` if ``order >= 1``, then ``d²/dm², d²/dm ds, d²/ds²``
    if ``order == 2``. With NumPy, ``bounds.lower - loc`` must have the shape of the result.
    """
    inverse = xp.exp(-log_scale)
    if kind == "exact":
        terms = _at_point(xp, standard, (bounds.lower - loc) * inverse, order)
        terms[0] += bounds.log_measure - log_scale
        return _in_target_units(terms, inverse)
    open_below, open_above = bounds.lower == -np.inf, bounds.upper == np.inf
    if kind == "one-sided":
        z = (xp.where(open_above, bounds.lower, bounds.upper) - loc) * inverse
        return _in_target_units(_by_one_tail(xp, standard, z, open_above, order), inverse)
    # Open ends get a harmless stand-in on their own side of the mode, and no density.
    a = xp.where(open_below, -1.0, (bounds.lower - loc) * inverse)
    b = xp.where(open_above, 1.0, (bounds.upper - loc) * inverse)
    terms, narrow = _by_tails(xp, standard, a, b, open_below, open_above, order)

    if xp is not np:
        start, width = xp.where(narrow, a, 0.0), xp.where(narrow, bounds.width * inverse, 0.0)
        close = _by_quadrature(xp, standard, start, width, bounds.log_measure - log_scale, order)
        terms = [xp.where(narrow, x, y) for x, y in zip(close, terms, strict=True)]
    elif narrow.any():
        rows = np.nonzero(narrow)

        def pick(values: Array) -> Array:
            return (values if np.shape(values) == a.shape else np.broadcast_to(values, a.shape))[
                rows
            ]

        width, measure = pick(bounds.width * inverse), pick(bounds.log_measure - log_scale)
        close = _by_quadrature(np, standard.map_shapes(pick), a[rows], width, measure, order)
        for term, values in zip(terms, close, strict=True):
            term[rows] = values
    return _in_target_units(terms, inverse)


def _in_target_units(terms: list[Array], inverse: Array) -> list[Array]:
    """The helpers below measure the location in units of the scale."""
    if len(terms) > 1:
        terms[1] = terms[1] * inverse
    if len(terms) > 3:
        terms[3] = terms[3] * (inverse * inverse)
        terms[4] = terms[4] * inverse
    return terms


def _by_tails(
    xp: Module,
    standard: "Standard",
    a: Array,
    b: Array,
    open_below: Array,
    open_above: Array,
    order: int,
) -> tuple[list[Array], Array]:
    """Terms from the two outer tails, and the rows where their difference would lose digits."""
    floats = xp.finfo(a.dtype)
    log_fa = xp.where(open_below, floats.min, standard.log_pdf(xp, a))
    log_fb = xp.where(open_above, floats.min, standard.log_pdf(xp, b))
    whole = (xp.signbit(a) & ~xp.signbit(b)).astype(a.dtype)  # 1 if the interval holds the mode
    # In a tail, everything is relative to the density at the nearer end, so nothing underflows.
    log_unit = (1 - whole) * xp.maximum(log_fa, log_fb)
    fa, fb = xp.exp(log_fa - log_unit), xp.exp(log_fb - log_unit)
    if standard.shapes or (xp is np and a.size < _SHORT):  # one call, where its set-up is the cost
        tail_a, tail_b = standard.mills(xp, xp.asarray([a, b]))
    else:
        tail_a, tail_b = standard.mills(xp, a), standard.mills(xp, b)
    tail_a, tail_b = fa * tail_a, fb * tail_b
    tails = xp.copysign(tail_a, a) - xp.copysign(tail_b, b)
    mass = whole + tails
    # The sixth root balances the digits lost here against the error of the quadrature.
    least = float(floats.eps) ** (1 / 6) * standard.grain(xp)
    narrow = mass <= least * xp.minimum(tail_a, tail_b)
    mass = xp.where(narrow, 1.0, mass)
    inverse_mass = 1 / mass
    # The last term restores what rounding dropped from a probability close to 1.
    terms = [log_unit + xp.log(mass) + (tails - (mass - whole)) * inverse_mass]
    if order == 0:
        return terms, narrow

    fa, fb = fa * inverse_mass, fb * inverse_mass
    d_loc, d_scale = fa - fb, a * fa - b * fb
    terms += [d_loc, d_scale]
    if order == 2:
        slope_a, slope_b = fa * standard.score(xp, a), fb * standard.score(xp, b)
        moment_a, moment_b = a * slope_a, b * slope_b
        terms += [
            slope_b - slope_a - d_loc * d_loc,
            moment_b - moment_a - d_loc * (1 + d_scale),
            b * moment_b - a * moment_a - d_scale * (1 + d_scale),
        ]
    return terms, narrow


def _by_one_tail(
    xp: Module, standard: "Standard", z: Array, open_above: Array, order: int
) -> list[Array]:
    """Terms of rows that have one finite end, at z."""
    log_density, ratio = standard.log_pdf(xp, z), standard.mills(xp, z)
    is_outer = xp.signbit(z) != open_above
    log_tail = log_density + xp.log(ratio)
    tail = xp.exp(log_tail)
    terms = [xp.where(is_outer, log_tail, xp.log1p(-tail))]
    if order >= 1:
        d_loc = xp.where(is_outer, 1.0, tail / (1 - tail)) / xp.where(open_above, ratio, -ratio)
        terms += [d_loc, z * d_loc]
    if order == 2:
        curvature = -d_loc * (d_loc + standard.score(xp, z))
        mixed = z * curvature - d_loc
        terms += [curvature, mixed, z * mixed]
    return terms


def _at_point(xp: Module, standard: "Standard", z: Array, order: int) -> list[Array]:
    """Terms of the density at z. The value leaves out -log scale; the derivatives count it."""
    terms = [standard.log_pdf(xp, z)]
    if order >= 1:
        score = standard.score(xp, z)
        terms += [-score, -1 - z * score]
    if order == 2:
        curvature = standard.curvature(xp, z)
        mixed = score + z * curvature
        terms += [curvature, mixed, z * mixed]
    return terms


def _by_quadrature(
    xp: Module, standard: "Standard", start: Array, width: Array, log_measure: Array, order: int
) -> list[Array]:
    """Terms of narrow and exact rows, as a mixture of the densities at two Gauss nodes."""
    left = _at_point(xp, standard, start + (0.5 - _GAUSS_NODE) * width, order)
    right = _at_point(xp, standard, start + (0.5 + _GAUSS_NODE) * width, order)
    half = [0.5 * (y - x) for x, y in zip(left, right, strict=True)]
    # half[0] is tiny, so two terms of the series of log cosh and tanh are enough.
    square = half[0] * half[0]
    lean = half[0] * (1 - square * (1 / 3))
    terms = [left[0] + half[0] + square * (0.5 - square * (1 / 12)) + log_measure]
    terms += [x + (1 + lean) * step for x, step in zip(left[1:], half[1:], strict=True)]
    if order == 2:
        for term, (i, j) in zip((3, 4, 5), ((1, 1), (1, 2), (2, 2)), strict=True):
            terms[term] = terms[term] + (1 - lean * lean) * half[i] * half[j]
    return terms
