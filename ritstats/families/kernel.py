"""The log-probability of an interval and its derivatives, for any standard law.

This is the only place where they are worked out. The code runs on NumPy and on JAX alike.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .standard import Array, Law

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


def row_terms(
    xp: Any, law: Law, bounds: Bounds, loc: Array, log_scale: Array, order: int
) -> list[Array]:
    """Each row's log-likelihood and its derivatives in the location m and the log scale s.

    Returns ``[value]``, then ``d/dm, d/ds`` if ``order >= 1``, then ``d²/dm², d²/dm ds, d²/ds²``
    if ``order == 2``. With NumPy, the bounds must be 1-D and as long as the result.
    """
    inverse = xp.exp(-log_scale)
    open_below, open_above = bounds.lower == -np.inf, bounds.upper == np.inf
    # Open ends get a harmless stand-in on their own side of the mode, and no density.
    a = xp.where(open_below, -1.0, bounds.lower - loc) * inverse
    b = xp.where(open_above, 1.0, bounds.upper - loc) * inverse
    terms, narrow = _by_tails(xp, law, a, b, open_below, open_above, order)

    if xp is not np:
        start, width = xp.where(narrow, a, 0.0), xp.where(narrow, bounds.width * inverse, 0.0)
        close = _by_quadrature(xp, law, start, width, bounds.log_measure - log_scale, order)
        terms = [xp.where(narrow, x, y) for x, y in zip(close, terms, strict=True)]
    elif narrow.any():
        rows = np.flatnonzero(narrow)
        width, measure = bounds.width * inverse, bounds.log_measure - log_scale
        close = _by_quadrature(np, law, a[rows], width[rows], measure[rows], order)
        for term, values in zip(terms, close, strict=True):
            term[rows] = values
    return _in_target_units(terms, inverse)


def exact_terms(law: Law, bounds: Bounds, loc: Array, log_scale: Array, order: int) -> list[Array]:
    """``row_terms`` in NumPy for rows known to be exact, which need no tails."""
    inverse = np.exp(-log_scale)
    terms = _at_point(np, law, (bounds.lower - loc) * inverse, order)
    terms[0] += bounds.log_measure - log_scale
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
    xp: Any, law: Law, a: Array, b: Array, open_below: Array, open_above: Array, order: int
) -> tuple[list[Array], Array]:
    """Terms from the two outer tails, and the rows where their difference would lose digits."""
    floats = xp.finfo(a.dtype)
    log_fa = xp.where(open_below, floats.min, law.log_pdf(xp, a))
    log_fb = xp.where(open_above, floats.min, law.log_pdf(xp, b))
    whole = (xp.signbit(a) & ~xp.signbit(b)).astype(a.dtype)  # 1 if the interval holds the mode
    # In a tail, everything is relative to the density at the nearer end, so nothing underflows.
    log_unit = (1 - whole) * xp.maximum(log_fa, log_fb)
    fa, fb = xp.exp(log_fa - log_unit), xp.exp(log_fb - log_unit)
    tail_a, tail_b = fa * law.mills(xp, a), fb * law.mills(xp, b)
    tails = xp.copysign(tail_a, a) - xp.copysign(tail_b, b)
    mass = whole + tails
    # The sixth root balances the digits lost here against the error of the quadrature.
    narrow = mass <= float(floats.eps) ** (1 / 6) * xp.minimum(tail_a, tail_b)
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
        slope_a, slope_b = fa * law.score(xp, a), fb * law.score(xp, b)
        moment_a, moment_b = a * slope_a, b * slope_b
        terms += [
            slope_b - slope_a - d_loc * d_loc,
            moment_b - moment_a - d_loc * (1 + d_scale),
            b * moment_b - a * moment_a - d_scale * (1 + d_scale),
        ]
    return terms, narrow


def _at_point(xp: Any, law: Law, z: Array, order: int) -> list[Array]:
    """Terms of the density at z. The value leaves out -log scale; the derivatives count it."""
    terms = [law.log_pdf(xp, z)]
    if order >= 1:
        score = law.score(xp, z)
        terms += [-score, -1 - z * score]
    if order == 2:
        curvature = law.curvature(xp, z)
        mixed = score + z * curvature
        terms += [curvature, mixed, z * mixed]
    return terms


def _by_quadrature(
    xp: Any, law: Law, start: Array, width: Array, log_measure: Array, order: int
) -> list[Array]:
    """Terms of narrow and exact rows, as a mixture of the densities at two Gauss nodes."""
    left = _at_point(xp, law, start + (0.5 - _GAUSS_NODE) * width, order)
    right = _at_point(xp, law, start + (0.5 + _GAUSS_NODE) * width, order)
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
