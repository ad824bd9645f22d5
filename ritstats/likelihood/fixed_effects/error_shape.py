"""What the correction needs to know of a family's error: its spread and its skew.

To first order, the bias that a flat prior leaves is the derivative, in the effect, of the ratio of
its cross information to its own (Arellano and Bonhomme 2009). Under a symmetric error that is close
to the share of a group's rows that are open, for the slopes and the scale alike.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from numpy.polynomial.legendre import leggauss

from ...arrays import Floats
from ...families import Family
from ...families.standard import Standard

_POINTS, _STEP = 4000, 1e-3


def _half_width(standard: Standard) -> float:
    """The standard deviation of a normal error with the same middle two thirds."""
    return float(np.ptp(standard.quantile(np.array([0.16, 0.84])))) / 2


@lru_cache(64)
def log_spread(family: Family, *shapes: float) -> float:
    """The log of the error's spread at a scale of 1, given the coordinates of its shapes."""
    if family.scale_is_shape:  # the scale is then close to the spread
        return 0.0
    return float(np.log(_half_width(family.at_coordinates(shapes).standard)))


@lru_cache(64)
def squared_skewness(family: Family, *shapes: float) -> float:
    """That of an effect's posterior after n exact rows, times n."""
    standard = family.at_coordinates(shapes).standard
    nodes, weights = leggauss(48)
    z = standard.quantile((1 + nodes) / 2)
    information = -weights / 2 * standard.curvature(np, z)
    return float((information @ standard.score(np, z)) ** 2 / information.sum() ** 3)


def with_slopes(
    function: Callable[..., float], family: Family, shapes: Sequence[Any]
) -> tuple[float, Floats, Floats]:
    """One of those two, with its gradient and Hessian in the shapes."""
    at, steps = np.array(shapes, float), _STEP * np.eye(len(shapes))

    def differences(inner: Callable[[Floats], Any], point: Floats) -> Floats:
        return np.array([inner(point + step) - inner(point - step) for step in steps]) / (2 * _STEP)

    slopes = partial(differences, lambda point: function(family, *point))
    return function(family, *at), slopes(at), differences(slopes, at).reshape(steps.shape)


def is_skewed(family: Family) -> bool:
    """Whether the error has a known shape, which is not symmetric."""
    is_known = not (family.standard.shapes or family.scale_is_shape)
    return is_known and not family.has_symmetric_error


def skewed_weights(standard: Standard, side: int, share: Floats) -> tuple[Floats, Floats]:
    """For groups with this share open above (1) or below (-1): the weights of slopes and scale."""
    shares, *weights = _table(standard, side)
    slopes, scale = (np.interp(share, shares, each) * (share > 0) for each in weights)
    return slopes, scale


@cache
def _table(standard: Standard, side: int) -> Floats:
    """From the information in a row that is exact up to a threshold z, and open beyond it."""
    seen = np.arange(1, _POINTS) / _POINTS
    place = standard.quantile(seen if side > 0 else 1 - seen)
    z, score = side * place, side * standard.score(np, place)
    density = np.exp(standard.log_pdf(np, place))
    hazard = density / (1 - seen)
    own = np.cumsum(score**2) / _POINTS + density * hazard
    cross = np.cumsum(score * (z * score + 1)) / _POINTS + density * hazard * z
    rise = density * (score + hazard) ** 2
    in_scale = (rise * (z - cross / own) + density * (score + hazard)) / own
    in_slopes = -np.gradient(rise / own, z) * _half_width(standard) ** 2
    return np.array([1 - seen, in_slopes, in_scale])[:, ::-1]
