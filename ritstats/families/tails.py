"""Tail probabilities, quantiles and partial means of any standard distribution, from its density.

All come from one Gauss-Legendre rule that runs outward from a point. It is written for NumPy and
JAX alike, and JAX can differentiate it in the shapes, which it cannot do for the incomplete beta
function.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev, legendre

from .kernel import Array, Module

if TYPE_CHECKING:
    from .standard import Standard

_SCOUTS = np.sinh(np.linspace(-4, 4, 256))  # log odds
_BLOCK = 1024  # rows integrated at once


class _Precision(NamedTuple):
    """The rule of integration and the table of Mills' ratio, sized for one type of float."""

    negligible: float  # the fall in the log density beyond which a tail adds nothing
    spans: Array  # candidates for the length of the integral, as an angle of sinh
    rule: tuple[Array, Array]
    n_panels: int
    farthest: float  # the table ends where u / (u + 3) reaches this, for u = log1p(|z| / grain)
    degree: int


_PRECISIONS = {
    8: _Precision(
        40.0,
        np.append(np.geomspace(1.5, 12, 18), [16, 24, 40, 80, 160]),
        legendre.leggauss(56),
        48,
        0.95,
        9,
    ),
    4: _Precision(18.0, np.array([2, 3, 4, 5, 7, 10, 20, 40]), legendre.leggauss(24), 14, 0.88, 5),
}


def _column(values: Array, like: Array) -> Array:
    return np.asarray(values, like.dtype).reshape(-1, *[1] * like.ndim)


def reach(
    xp: Module,
    standard: "Standard",
    start: Array,
    side: Array,
    spans: Array,
    negligible: float,
    tilt: Array = 0.0,
) -> tuple[Array, Array]:
    """The length over which f changes at ``start``, and the first of ``spans`` to reach its end.

    At ``sinh(span)`` such lengths to that side, exp(tilt z) f(z) has fallen by ``negligible``.
    """
    bend = xp.sqrt(xp.abs(standard.curvature(xp, start)) + xp.finfo(start.dtype).tiny)
    unit = standard.grain(xp) / xp.maximum(xp.abs(standard.score(xp, start)), bend)
    spans = _column(spans, start)
    step = side * unit * np.sinh(spans)
    fall = standard.log_pdf(xp, start) - standard.log_pdf(xp, start + step) - tilt * step - spans
    return unit, xp.where(fall > negligible, spans, spans[-1]).min(axis=0)


def _outward(
    xp: Module, standard: "Standard", start: Array, side: Array, most: Array, tilt: Array = 0.0
) -> tuple[Array, Array]:
    """Steps from ``start`` towards ``side`` (1 or -1), and their weights, along a new first axis.

    They go ``most`` far, or until exp(tilt z) f(z) is negligible. The steps spread as sinh, so
    that one rule serves a short interval and a long tail.
    """
    precision = _PRECISIONS[start.dtype.itemsize]
    unit, span = reach(xp, standard, start, side, precision.spans, precision.negligible - 5, tilt)
    span = xp.minimum(span, xp.arcsinh(most / unit)) if most is not None else span
    nodes, weights = (_column(each, start) for each in precision.rule)
    growth = xp.exp(span * (0.5 + 0.5 * nodes))
    return side * unit * (growth - 1 / growth) / 2, unit * span * weights * (
        growth + 1 / growth
    ) / 4


def _integrated_mills(xp: Module, standard: "Standard", z: Array) -> Array:
    step, weight = _outward(xp, standard, z, xp.where(xp.signbit(z), -1, 1).astype(z.dtype), None)
    return (weight * xp.exp(standard.log_pdf(xp, z + step) - standard.log_pdf(xp, z))).sum(axis=0)


def _direct_mills(xp: Module, standard: "Standard", z: Array) -> Array:
    # Far out, differences of the log density have no digits left, but two terms of a series do.
    eps, log_density = float(xp.finfo(z.dtype).eps), standard.log_pdf(xp, z)
    inverse = 1 / xp.maximum(xp.abs(standard.score(xp, z)), eps**4)
    bend = standard.curvature(xp, z) * inverse * inverse
    is_far = (xp.abs(bend) < eps**0.4) & (log_density < -50) & standard.is_log_concave
    if xp is not np:
        return xp.where(is_far, inverse / (1 - bend), _integrated_mills(xp, standard, z))
    tail = standard.outer_tail(z)
    is_known = np.greater(tail, 1e-100)
    found = np.array(np.where(is_known, tail * np.exp(-log_density), inverse / (1 - bend)), ndmin=1)
    hard = np.nonzero(np.atleast_1d(~(is_known | is_far)))
    for first in range(0, len(hard[0]), _BLOCK):
        rows = tuple(axis[first : first + _BLOCK] for axis in hard)

        def pick(values: Array, rows: tuple = rows) -> Array:
            return np.broadcast_to(values, found.shape)[rows]

        found[rows] = _integrated_mills(np, standard.map_shapes(pick), pick(z))
    return found


def _table(xp: Module, standard: "Standard", dtype: np.dtype) -> Array:
    """Polynomials for the log of Mills' ratio, as (power, panel), with the left panels first."""
    precision = _PRECISIONS[dtype.itemsize]
    nodes = chebyshev.chebpts1(precision.degree + 1) / 2
    place = (nodes[:, None] + 0.5 + np.arange(precision.n_panels)) / precision.n_panels
    distance = np.expm1(3 / (1 / (place * precision.farthest) - 1))
    z = np.hstack([-distance, distance]).astype(dtype) * standard.grain(xp)
    values = xp.log(_direct_mills(xp, standard, xp.asarray(z, dtype)))
    # About its middle value, so that the large entries of the inverse magnify no rounding.
    middle = values[len(nodes) // 2]
    to_powers = np.linalg.inv(np.vander(nodes)).astype(dtype)
    is_constant = np.eye(len(nodes), dtype=dtype)[:, -1:]
    return (to_powers[:, :, None] * (values - middle)).sum(axis=1) + is_constant * middle


_remembered_table = lru_cache(maxsize=32)(_table)


def mills(xp: Module, standard: "Standard", z: Array) -> Array:
    """Mills' ratio. Many rows that share their shapes read it from a table."""
    precision = _PRECISIONS[z.dtype.itemsize]
    is_long = z.size > (4 if xp is np else 2) * precision.n_panels * (precision.degree + 1)
    if xp is np and is_long and all(np.ptp(each) == 0 for each in standard.shapes):
        standard = type(standard)(*(np.ravel(each)[0] for each in standard.shapes))
        table = _remembered_table(np, standard, z.dtype)
    elif is_long and all(np.size(each) == 1 for each in standard.shapes):
        table = _table(xp, standard.map_shapes(xp.squeeze), z.dtype)
    else:
        return _direct_mills(xp, standard, z)
    place = 1 - 3 / (3 + xp.log(1 + xp.abs(z) / standard.grain(xp)))
    place = xp.fmin(place * (precision.n_panels / precision.farthest), precision.n_panels - 1e-3)
    panel = xp.floor(place)
    within = place - panel - 0.5
    panel = panel.astype(int) + precision.n_panels * ~xp.signbit(z)
    total = table[0].take(panel, mode="clip")
    for coefficients in table[1:]:
        total *= within
        total += coefficients.take(panel, mode="clip")
    return xp.exp(total)


@np.errstate(all="ignore")
def quantile_by_tails(standard: "Standard", log_below: Array, log_above: Array) -> Array:
    """The point with these log-probabilities on its two sides.

    It is Newton's method on the log of minus the log of the outer tail, which is nearly linear.
    """
    shape = np.broadcast_shapes(*map(np.shape, (log_below, log_above, *standard.shapes)))
    zero = np.zeros(1)
    above_mode = standard.log_pdf(np, zero) + np.log(standard.mills(np, zero))
    side = np.where(log_above > above_mode, -1.0, 1.0)
    goal, distance = np.where(side < 0, log_below, log_above), np.zeros(side.shape)
    if side.size > 4 * len(_SCOUTS) and not any(map(np.ndim, standard.shapes)):
        # Starts read off a table save about half of the steps.
        table = quantile_by_tails(standard, *-np.logaddexp(0, np.outer([-1, 1], _SCOUTS)))
        start = side * np.interp(log_below - log_above, _SCOUTS, table)
        distance = np.where(np.isfinite(start) & (start > 0), start, 0.0)
    for _ in range(200):
        ratio = standard.mills(np, side * distance)
        log_tail = standard.log_pdf(np, side * distance) + np.log(ratio)
        step = log_tail * ratio * np.log(log_tail / goal)
        distance = np.clip(distance + step, distance / 4, 4 * distance + 4)
        if not (np.abs(step) > 1e-8 * (1 + distance)).any():
            break
    return np.reshape(side * distance, shape)


def mean_between(standard: "Standard", a: Array, b: Array, tilt: Array | None) -> Array:
    """E[Z | a < Z < b], or with a tilt, log E[exp(tilt Z) | a < Z < b]. All arrays are 1-D."""
    found = np.empty(len(a))
    for first in range(0, len(a), _BLOCK):
        rows = slice(first, first + _BLOCK)
        own = standard.map_shapes(lambda values, rows=rows: values[rows])  # type: ignore[misc]
        peak, lean = np.clip(0.0, a[rows], b[rows]), 0.0 if tilt is None else tilt[rows]
        below = _outward(np, own, peak, -1, peak - a[rows])
        above = _outward(np, own, peak, 1, b[rows] - peak, lean)
        step, weight = (np.vstack(both) for both in zip(below, above, strict=True))
        log_density = own.log_pdf(np, peak + step) - own.log_pdf(np, peak)
        mass = weight * np.exp(log_density)
        total = mass.sum(axis=0)
        if tilt is None:
            start, offset = peak, (mass * step).sum(axis=0) / total
        else:
            tilted = (weight * np.exp(log_density + lean * step)).sum(axis=0)
            start, offset = lean * peak, np.log(tilted / total)
        # With no length to integrate over, the ends coincide in these units.
        found[rows] = start + np.where(total > 0, offset, 0.0)
    return found
