"""Predictions as functions of a family, a location and a scale.

Everything is NumPy in float64, and broadcasts: pass one location a row, or posterior draws by
rows. ``loc`` and ``scale`` belong to log y under a log family; all else is in the target's units.
"""

import numpy as np
from scipy import special

from . import standard as laws
from .family import Family
from .kernel import Bounds
from .standard import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_QUADRATURE_ROWS = 1024
_LEAST_HELD = 3e-3  # keeps the closed forms within about 1e-12


def quantile(family: Family, loc: Array, scale: Array, q: Array) -> np.ndarray:
    """The ``q`` quantile of y, for 0 < q < 1.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> quantile(get_family("normal"), 10.0, 2.0, [0.5, 0.975]).round(2)
    array([10.  , 13.92])
    """
    q = np.asarray(q, dtype=float)
    if not np.all((q > 0) & (q < 1)):
        raise ValueError(f"q must lie strictly between 0 and 1; got {q}.")
    return family.to_target(loc + scale * family.standard.quantile(q))


def log_probability(
    family: Family, loc: Array, scale: Array, lower: Array, upper: Array
) -> np.ndarray:
    """log P(lower < y <= upper), which is -inf for a single point."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    empty = (lower == upper) | family.impossible(upper)
    bounds = family.bounds(np.where(empty, -np.inf, lower), np.where(empty, np.inf, upper))
    return np.where(empty, -np.inf, family.log_prob(bounds, loc, np.log(scale)))


def probability(family: Family, loc: Array, scale: Array, lower: Array, upper: Array) -> np.ndarray:
    """P(lower < y <= upper). Open ends are infinite."""
    return np.exp(log_probability(family, loc, scale, lower, upper))


def mean(family: Family, loc: Array, scale: Array) -> np.ndarray:
    """The mean of y.

    Raises
    ------
    ValueError
        Where it is infinite or undefined.
    """
    loc, scale = np.asarray(loc, dtype=float), np.asarray(scale, dtype=float)
    offset = family.standard.log_mgf(scale) if family.log else scale * family.standard.mean
    if not np.isfinite(offset).all():
        raise ValueError(
            f"y has no finite mean: {_heavy_tail(family, scale)}. Predict the median or a "
            "quantile, or pass `upper` for the restricted mean of a positive outcome."
        )
    return family.to_target(loc + offset)


def restricted_mean(family: Family, loc: Array, scale: Array, upper: Array) -> np.ndarray:
    """The mean of min(y, upper): for positive y, the area under P(y > t) up to ``upper``."""
    upper = np.asarray(upper, dtype=float)
    if np.any(np.isnan(upper) | family.impossible(upper)):
        least = "positive" if family.log else "a number"
        raise ValueError(f"upper must be {least} under the {family} family.")
    below = probability(family, loc, scale, -np.inf, upper)
    above = probability(family, loc, scale, upper, np.inf)
    capped = above * np.where(np.isfinite(upper), upper, 0.0)
    return below * np.where(below == 0, 0.0, impute(family, loc, scale, -np.inf, upper)) + capped


def impute(family: Family, loc: Array, scale: Array, lower: Array, upper: Array) -> np.ndarray:
    """The mean of y given that it lies between ``lower`` and ``upper``.

    Raises
    ------
    ValueError
        Where an open end leaves that mean infinite, or the family rules the interval out.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> impute(get_family("normal"), 0.0, 1.0, [0.0, 2.0], [np.inf, 2.0]).round(4)
    array([0.7979, 2.    ])
    """
    # Not broadcast yet: over posterior draws, work on the ends alone is done once a row.
    loc, scale, lower, upper = (np.asarray(x, dtype=float) for x in (loc, scale, lower, upper))
    if np.any(family.impossible(upper)):
        raise ValueError(f"The {family} family gives no probability to values of 0 or less.")
    bounds = family.bounds(lower, upper)
    if family.log:
        diverges = (upper == np.inf) & np.isinf(family.standard.log_mgf(scale))
    else:
        diverges = (np.isinf(lower) | np.isinf(upper)) & np.isnan(family.standard.mean)
    if diverges.any():
        cause = _heavy_tail(family, np.where(diverges, scale, 0.0))
        raise ValueError(
            f"y has no finite mean in an open interval: {cause}. Close the open ends at a value "
            "that y cannot pass."
        )
    with np.errstate(all="ignore"):
        offset = _offset_inside(family, bounds, loc, scale)
        if np.isinf(loc).any():  # it decides only the rows that are open on its side
            unreached = np.where((bounds.lower == loc) | (bounds.upper == loc), 0.0, np.nan)
            offset = np.where(np.isinf(loc), unreached, offset)
        inside = family.to_target(loc + offset)
    # Rounding must not leave the interval, and an exact row returns its own value.
    return np.where(lower == upper, lower, np.clip(inside, lower, upper))


def _heavy_tail(family: Family, scale: Array) -> str:
    if family.log:
        return f"the {family} scale is {np.max(scale):.4g}, and a mean needs one below 1"
    return f"the family is {family}, and a mean needs df above 1"


def _offset_inside(family: Family, bounds: Bounds, loc: Array, scale: Array) -> np.ndarray:
    """E[y - loc] inside the interval, or log E[y] - loc under a log family."""
    law, log_scale = family.standard, np.log(scale)
    if isinstance(law, laws.Normal) and family.log:
        tilted = family.log_prob(bounds, loc + scale**2, log_scale)
        return scale**2 / 2 + tilted - family.log_prob(bounds, loc, log_scale)
    if isinstance(law, laws.Normal):
        return scale**2 * family.terms(bounds, loc, log_scale, order=1)[1]
    a, b = (bounds.lower - loc) / scale, (bounds.upper - loc) / scale
    log_mass = family.log_prob(bounds, loc, log_scale)
    if isinstance(law, laws.StudentT):
        return scale * _student_mean(law, a, b, bounds.width / scale, log_mass)
    if family.log:
        held = law.tilted_cdf(b, scale) - law.tilted_cdf(a, scale)
        offset = np.array(law.log_mgf(scale) + np.log(held) - log_mass)
    else:
        held = np.exp(log_mass)
        offset = np.array(scale * (law.mean_below(b) - law.mean_below(a)) / held)
    # Those differences lose their digits in a tail or a narrow interval.
    exact = (bounds.lower == bounds.upper) & (bounds.width == 0)  # these need no offset
    hard = ~(exact | ((held > _LEAST_HELD) & np.isfinite(offset)))
    columns = [part[hard][:, None] for part in np.broadcast_arrays(a, b, scale)]
    found = np.empty(len(columns[0]))
    for start in range(0, len(found), _QUADRATURE_ROWS):
        rows = slice(start, start + _QUADRATURE_ROWS)
        found[rows] = _integrate(family, *(column[rows] for column in columns))
    offset[hard] = found
    return offset


def _student_mean(law: laws.StudentT, a: Array, b: Array, width: Array, log_mass: Array) -> Array:
    """E[Z | a < Z < b]: z f(z) is the derivative of -(df + z²) f(z) / (df - 1)."""
    near = np.minimum(np.abs(a), np.abs(b))
    spread = law.df + near**2
    log_ratio = np.log1p(width * np.abs(a + b) / spread)
    fall = 0.5 * log_ratio * special.exprel(-0.5 * (law.df - 1) * log_ratio)
    fall = np.where(np.isinf(a) | np.isinf(b), np.divide(1, law.df - 1), fall)
    inside = np.sign(a + b) * spread * np.exp(law.log_pdf(np, near) - log_mass) * fall
    return np.where(np.isinf(near), 0.0, inside)


def _integrate(family: Family, a: Array, b: Array, scale: Array) -> np.ndarray:
    """``_offset_inside`` by Gauss-Legendre rules that run outward from the densest point."""
    law, tilt = family.standard, scale if family.log else 0.0
    peak = np.clip(0.0, a, b)
    below, above = law.reach(peak, tilt)
    unit = 1 / np.maximum(1, np.abs(law.score(np, peak)))
    steps, weights = [], []
    for direction, length in ((-1, np.minimum(peak - a, below)), (1, np.minimum(b - peak, above))):
        # Nodes spread as sinh, so that one rule serves a short interval and a long tail.
        span = np.arcsinh(length / unit)
        angle = span * (0.5 + 0.5 * _NODES)
        steps.append(direction * unit * np.sinh(angle))
        weights.append(span * _WEIGHTS * np.cosh(angle))
    step, weight = np.hstack(steps), np.hstack(weights)
    log_density = law.log_pdf(np, peak + step) - law.log_pdf(np, peak)
    mass = weight * np.exp(log_density)
    total = mass.sum(axis=1, keepdims=True)
    if family.log:
        tilted = (weight * np.exp(log_density + scale * step)).sum(axis=1, keepdims=True)
        offset = np.log(tilted / total)
    else:
        offset = scale * (mass * step).sum(axis=1, keepdims=True) / total
    # With no length to integrate over, the ends coincide in these units.
    return (scale * peak + np.where(total > 0, offset, 0.0))[:, 0]
