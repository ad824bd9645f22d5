"""How far the top of each group's distribution stretches, pooled over the groups.

The stretch is the run over the rise of the curve in ``scale``'s coordinates: for a Pareto tail, a
constant over its exponent. Measured on one group's last brackets it is very noisy. So all the
groups share that measurement, and each departs from it as far as its whole upper half does.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats
from .cells import Cells
from .scale import height, height_slope

_LEAST_RISE = 0.3  # of the last stretch of the curve, which is otherwise lengthened
_MOST_NOISE = 0.15  # likewise, its relative standard error over all the groups
_TRANSFER = 0.7  # how much of a difference between upper halves carries over to the tails
_USUAL_SPREAD = 0.15  # between the groups' log stretches, with the weight of two groups


@dataclass(frozen=True)
class Tail:
    """The stretch of each group in a batch.

    Attributes
    ----------
    gradient : array of shape (groups, knots)
        Of its log, in the group's own shares above the knots.
    borrowed, doubt : arrays of shape (groups,)
        Standard errors of its log: from the other groups' rows, and from how far the group may
        differ from them.
    """

    stretch: Floats
    gradient: Floats
    borrowed: Floats
    doubt: Floats


@dataclass(frozen=True)
class _Secant:
    """The log stretch from one knot to the last, with its gradient and its variance."""

    value: Floats
    gradient: Floats
    variance: Floats


def pool_tails(batches: list[Cells]) -> list[Tail]:
    """One ``Tail`` for each batch."""
    nears, wides = zip(*map(_secants, batches), strict=True)
    near, near_variance, wide, wide_variance = (
        np.concatenate([getattr(each, name) for each in secants])
        for secants in (nears, wides)
        for name in ("value", "variance")
    )
    weight = 1 / near_variance / np.sum(1 / near_variance)
    shared = weight @ np.exp(near)
    spread = _spread(wide, wide_variance)
    trust = _TRANSFER * spread / (spread + wide_variance)
    stretch = shared * np.exp(trust * (wide - weight @ wide))
    noise = weight**2 * near_variance
    borrowed = np.sqrt(np.maximum(noise.sum() - noise, 0))
    doubt = (1 - weight) * (1 - trust) * np.sqrt(spread)
    on_near, on_wide = weight * np.exp(near) / shared, trust * (1 - weight)
    tails, start = [], 0
    for own_near, own_wide in zip(nears, wides, strict=True):
        at, start = slice(start, start + len(own_near.value)), start + len(own_near.value)
        gradient = on_near[at, None] * own_near.gradient + on_wide[at, None] * own_wide.gradient
        tails.append(Tail(stretch[at], gradient, borrowed[at], doubt[at]))
    return tails


def _spread(value: Floats, variance: Floats) -> float:
    """The variance between groups that their sampling errors do not explain."""
    weight = 1 / (variance + _USUAL_SPREAD**2)
    weight /= weight.sum()
    excess = weight @ ((value - weight @ value) ** 2 - (1 - weight) * variance)
    count = 1 / float(weight @ weight)
    return float((count * max(float(excess), 0) + 2 * _USUAL_SPREAD**2) / (count + 1))


def _secants(cells: Cells) -> tuple[_Secant, _Secant]:
    """From the last knot that measures the stretch well enough, and from about the median."""
    z, slope, u = height(cells.above), height_slope(cells.above), cells.scale.forward(cells.knots)
    rise, covariance = z[:, -1:] - z[:, :-1], cells.covariance
    own = slope**2 * np.einsum("gkk->gk", covariance)
    cross = slope[:, -1:] * slope[:, :-1] * covariance[:, -1, :-1]
    variance = (own[:, -1:] + own[:, :-1] - 2 * cross) / rise**2 / cells.size[:, None]
    weight = cells.size / cells.size.sum()
    will_do = (weight @ rise >= _LEAST_RISE) & ((1 / variance).sum(axis=0) >= _MOST_NOISE**-2)
    near = int(np.flatnonzero(will_do).max(initial=0))

    def secant(knot: int) -> _Secant:
        gradient = np.zeros_like(z)
        gradient[:, knot] = slope[:, knot] / rise[:, knot]
        gradient[:, -1] = -slope[:, -1] / rise[:, knot]
        return _Secant(np.log((u[-1] - u[knot]) / rise[:, knot]), gradient, variance[:, knot])

    return secant(near), secant(min(near, int(np.abs(weight @ cells.above - 0.5).argmin())))
