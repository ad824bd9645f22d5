"""Rules for integrating a function that is near the standard normal density, from coarse to fine.

The first are Gauss-Hermite rules. Those gain little from more nodes when the function has a sharp
edge, as it has where an interval is wide beside the scale. The later ones are therefore trapezoid
rules, whose nodes are evenly spaced in the middle and spread out in the tails.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ...arrays import Floats
from ...families.special import LOG_ROOT_TWO_PI

_HERMITE = (3, 5, 7, 10, 14)
_EVEN = 3.0  # standard deviations, within which a trapezoid rule's spacing is nearly constant


class Rule(NamedTuple):
    """The integral of f / sqrt(2 pi)^q is about the sum of ``f(nodes) * exp(log_weights)``."""

    nodes: Floats  # of shape (K, q)
    log_weights: Floats


@cache
def rule(rung: int, dimensions: int = 1) -> Rule:
    """Each rung has about 1.4 times the nodes of the one before, along each axis."""
    if rung < len(_HERMITE):
        nodes, weights = hermegauss(_HERMITE[rung])
        log_weights, reach = np.log(weights) + nodes**2 / 2, nodes[-1] + 1.0 + 2 * (rung < 2)
    else:
        spacing, reach = 0.62 * 0.72 ** (rung - len(_HERMITE)), 8 * 1.25 ** (rung - len(_HERMITE))
        count = np.ceil(_EVEN * np.arcsinh(reach / _EVEN) / spacing)
        even = np.arange(-count, count + 1) * (spacing / _EVEN)
        nodes, log_weights = _EVEN * np.sinh(even), np.log(spacing * np.cosh(even))
    grid = np.indices([len(nodes)] * dimensions).reshape(dimensions, -1).T
    grid = grid[np.linalg.norm(nodes[grid], axis=1) <= max(reach, nodes[-1]) + 1e-9]
    return Rule(nodes[grid], (log_weights[grid] - LOG_ROOT_TWO_PI).sum(axis=1))


@cache
def even_rule(sharpness: float) -> Rule:
    """For the mean of a function of a standard normal variable, with weights that sum to 1.

    The function may bend within 1 / ``sharpness``, anywhere. The result has about seven digits.
    """
    if sharpness < 0.3:
        nodes, weights = hermegauss(5 if sharpness < 0.07 else 13)
    else:
        spacing = 0.55 / np.hypot(0.7, sharpness)
        nodes = np.arange(-(count := np.ceil(9 / spacing)), count + 1) * spacing
        weights = np.exp(-0.5 * nodes**2)
    return Rule(nodes[:, None], np.log(weights / weights.sum()))
