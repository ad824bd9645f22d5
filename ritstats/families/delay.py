"""Doubly censored rows: y is the delay from an origin to an event, and both are intervals.

With the origin uniform on [a, b] and the event in (l, u], a row's probability is the integral of
the density of y times a trapezoid, the share of origins that put the event in its interval. That
rises from l - b, is flat, and falls until u - a. The flat part is an ordinary interval. Each ramp
is integrated by a rule that follows the density, so that it is accurate at any location and scale.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from . import tails
from .kernel import Array, Bounds, Kind, Module, pairs

if TYPE_CHECKING:
    from .family import Family

_RULES, _FINE_RULE = {4: legendre.leggauss(24), 8: legendre.leggauss(40)}, legendre.leggauss(128)
_LONG = 9.0  # a range of angles that only a heavy tail or a sharp corner gives
_SPANS = np.array([2.0, 2.4, 2.8, 3.3, 4.0, 5.0, 7.0, 12.0, 24.0])  # as angles of sinh
_NEGLIGIBLE = 20.0
_CELLS = 2**14  # nodes times rows that NumPy works on at once
_LOG_ZERO = -1e30  # finite, so that a part without weight leaves no NaN in a gradient


class Ramp(NamedTuple):
    """A sloping side of the trapezoid, from ``lower`` to ``upper`` on the linear scale.

    At ``upper + d`` its height is ``top + rate * d``, with ``expm1(d)`` for d under a log family.
    A row without this ramp has a rate of 0.
    """

    lower: Array
    upper: Array
    top: Array
    rate: Array


class Delay(NamedTuple):
    """``Bounds`` of the least and greatest delay, with the trapezoid between them.

    It stands wherever a family takes bounds.
    """

    lower: Array
    upper: Array
    width: Array
    log_measure: Array
    flat: Bounds
    log_height: Array
    rising: Ramp
    falling: Ramp

    @classmethod
    @np.errstate(all="ignore")
    def read(
        cls, family: "Family", lower: Array, upper: Array, spread: Array, xp: Module = np
    ) -> "Delay":
        """From the least and greatest delay, and the width of the origin's interval."""
        lower, upper, spread = xp.broadcast_arrays(lower, upper, spread)
        length, spread = ramp_length(lower, upper, spread, xp), xp.minimum(spread, upper - lower)
        height = xp.where(spread > 0, xp.where(length > 0, length, 1.0) / spread, 1.0)
        start, stop, least = lower + length, upper - length, 0.0 if family.log else -np.inf

        def ramp(begin: Array, end: Array, sign: int) -> Ramp:
            is_there = (begin < end) & (end > least)
            ends = family.bounds(xp.where(is_there, begin, 1.0), xp.where(is_there, end, 1.0), xp)
            rate = sign * (end if family.log else 1.0) / spread
            top = xp.where(is_there & (sign > 0), height, 0.0)
            return Ramp(ends.lower, ends.upper, top, xp.where(is_there, rate, 0.0))

        is_flat = ~((start >= stop) | (stop <= least)) | (length == 0)
        flat = family.bounds(xp.where(is_flat, start, 1.0), xp.where(is_flat, stop, 1.0), xp)
        log_height = xp.where(is_flat, xp.log(height), _LOG_ZERO)
        sides = ramp(lower, start, 1), ramp(stop, upper, -1)
        return cls(*family.bounds(lower, upper, xp), flat, log_height, *sides)

    @property
    def hull(self) -> Bounds:
        """The least and greatest delay alone."""
        return Bounds(*self[:4])

    def take(self, rows: Any) -> "Delay":
        """As for ``Bounds``."""
        ramps = (Ramp(*(part[rows] for part in ramp)) for ramp in (self.rising, self.falling))
        return Delay(*self.hull.take(rows), self.flat.take(rows), self.log_height[rows], *ramps)

    def moved(self, by: Any) -> "Delay":
        """As for ``Bounds``."""
        ramps = (Ramp(r.lower - by, r.upper - by, *r[2:]) for r in (self.rising, self.falling))
        return Delay(*self.hull.moved(by), self.flat.moved(by), self.log_height, *ramps)

    def nearer_end(self) -> Array:
        """As for ``Bounds``."""
        return self.hull.nearer_end()

    @np.errstate(all="ignore")
    def integrate(
        self,
        evaluate: Callable[[Bounds, Kind], list[Array]],
        count: int,
        xp: Module,
        family: "Family",
        loc: Array,
        log_scale: Array,
    ) -> list[Array]:
        """The terms of these rows, from those that ``evaluate`` gives to ordinary bounds.

        They are the log-probability, then ``count`` first derivatives or other conditional means,
        then any second derivatives. The last three arguments only place the nodes.
        """

        def parts() -> Iterator[list[Array]]:
            value, *rest = evaluate(self.flat, "any")
            yield [value + self.log_height, *rest]
            for ramp in (self.rising, self.falling):
                if xp is not np or ramp.rate.any():
                    for points, log_weight in _nodes(xp, ramp, family, loc, log_scale):
                        value, *rest = evaluate(points, "exact")
                        yield _mix(xp, [value + log_weight, *rest], count)

        def merge(one: list[Array], other: list[Array]) -> list[Array]:
            both = zip(one, other, strict=True)
            return _mix(xp, [xp.stack(xp.broadcast_arrays(*each)) for each in both], count)

        return reduce(merge, parts())


def ramp_length(lower: Array, upper: Array, spread: Array, xp: Module = np) -> Array:
    """The width of the narrower of the origin's and the event's intervals."""
    event = upper - lower - spread
    rounding = 4 * xp.finfo(event.dtype).eps * xp.maximum(xp.abs(lower), xp.abs(upper))
    return xp.where((event > rounding) | (event == np.inf), xp.minimum(event, spread), 0.0)


def _nodes(
    xp: Module, ramp: Ramp, family: "Family", loc: Array, log_scale: Array
) -> Iterator[tuple[Bounds, Array]]:
    """Exact rows along a new first axis, and their log weights, a few nodes at a time.

    They spread as sinh from the densest point of the ramp, until the density is negligible.
    """
    scale, zero = xp.exp(log_scale), 0 * ramp.upper
    ends = family.to_linear(xp, Bounds(ramp.lower, ramp.upper, zero, zero))
    peak = xp.clip(0.0, (ends.lower - loc) / scale, (ends.upper - loc) / scale)
    standard, tilt = family.standard_at(scale), scale * family.log
    unit, below = tails.reach(xp, standard, peak, -1, _SPANS, _NEGLIGIBLE)
    above = tails.reach(xp, standard, peak, 1, _SPANS, _NEGLIGIBLE, tilt)[1]
    first, near, centre, last = (
        family.from_linear(xp, loc + scale * (peak + unit * step))
        for step in (-xp.sinh(below), -1.0, 0.0, xp.sinh(above))
    )
    first, centre, last = (xp.clip(each, ramp.lower, ramp.upper) for each in (first, centre, last))
    unit = xp.where(centre > near, centre - near, 1.0)
    start, stop = (xp.arcsinh((end - centre) / unit) for end in (first, last))
    is_long = xp is np and (stop - start > _LONG).any()
    rule = _FINE_RULE if is_long else _RULES[centre.dtype.itemsize]
    size = max(_CELLS // max(centre.size, 1), 1) if xp is np else len(rule[0])
    for at in range(0, len(rule[0]), size):
        nodes, weights = (
            each[at : at + size].astype(centre.dtype).reshape(-1, *[1] * centre.ndim)
            for each in rule
        )
        growth = xp.exp(start + (stop - start) * (0.5 + 0.5 * nodes))
        step, slope = (growth - 1 / growth) / 2, (growth + 1 / growth) / 2
        points, distance = centre + unit * step, centre - ramp.upper + unit * step
        height = ramp.top + ramp.rate * (xp.expm1(distance) if family.log else distance)
        weight = height * slope * (unit * (stop - start) / 2) * weights
        log_weight = xp.where(weight > 0, xp.log(xp.where(weight > 0, weight, 1.0)), _LOG_ZERO)
        # A family that bends the scale gives an exact row the density of y, not that of log y.
        yield Bounds(points, points, zero, zero), log_weight + points * (not family.is_shift)


def _mix(xp: Module, terms: list[Array], count: int) -> list[Array]:
    """The terms of a sum of probabilities, from those of its parts along the first axis."""
    values, *derivatives = terms
    top = values.max(axis=0)
    share = xp.exp(values - top)
    total = share.sum(axis=0)
    mixed = [top + xp.log(total)]
    if not derivatives:
        return mixed
    share, has_weight = share / total, share > 0

    def mean(each: Array) -> Array:
        return (share * each).sum(axis=0, where=has_weight)

    mixed += map(mean, derivatives[:count])
    centred = [each - own for each, own in zip(derivatives, mixed[1:], strict=False)]
    second = zip(derivatives[count:], pairs(count), strict=False)
    return mixed + [mean(each + centred[i] * centred[j]) for each, (i, j) in second]
