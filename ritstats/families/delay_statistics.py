"""What a doubly censored row says of its delay and its origin, under a fitted family.

``lower`` and ``upper`` are the least and greatest delay, and ``width`` is that of the origin.
"""

import numpy as np

from . import statistics
from .delay import Delay, ramp_length
from .family import Family
from .kernel import Array, Bounds, Kind

_ROUNDS, _MOST_TRIES = 60, 2**14


@np.errstate(all="ignore")
def mean_delay(
    family: Family, loc: Array, scale: Array, lower: Array, upper: Array, width: Array
) -> np.ndarray:
    """The mean of y given both intervals. It raises where ``statistics.impute`` does."""
    plain = statistics.impute(family, loc, scale, lower, upper)
    delay, log_scale = Delay.read(family, lower, upper, width), np.log(scale)
    own = family.susceptible(delay.hull, loc, scale)[0]

    def evaluate(bounds: Bounds, kind: Kind) -> list[Array]:
        value = own.terms(bounds, loc, log_scale, 0, kind)[0]
        if kind == "exact":
            return [value, np.exp(bounds.lower) if own.log else bounds.lower]
        return [value, own.mean_inside(bounds, loc, scale)]

    mean = delay.integrate(evaluate, 1, np, own, loc, log_scale)[1]
    has_ramps = (ramp_length(lower, upper, width) > 0) & np.isfinite(loc)
    return np.where(has_ramps, np.clip(mean, lower, upper), plain)


@np.errstate(all="ignore")
def narrowed(
    family: Family,
    loc: Array,
    scale: Array,
    lower: Array,
    upper: Array,
    width: Array,
    generator: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """A random ordinary interval for each row, such that a draw inside it is a draw of the delay.

    The trapezoid is a stack of intervals. One of them is drawn by its probability, by rejection.
    """
    loc, scale, lower, upper, width = np.broadcast_arrays(loc, scale, lower, upper, width)
    length, trim = ramp_length(lower, upper, width), np.zeros(loc.shape)
    whole = statistics.log_probability(family, loc, scale, lower, upper)
    left = np.nonzero((length > 0) & (whole > -np.inf))
    for count in range(_ROUNDS):
        if not (size := len(left[0])):
            break
        shape = max(min(4**count, _MOST_TRIES // size), 1), size
        tried = generator.random(shape) * length[left]
        shapes = [
            np.broadcast_to(x, loc.shape)[left] if np.ndim(x) else x for x in family.shape_values
        ]
        ends = lower[left] + tried, upper[left] - tried
        own = statistics.log_probability(family.with_shapes(*shapes), loc[left], scale[left], *ends)
        accepted = np.log(generator.random(shape)) < own - whole[left]
        done = accepted.any(axis=0)
        trim[left] = tried[accepted.argmax(axis=0), np.arange(size)] * done
        left = tuple(axis[~done] for axis in left)  # any that remain have their mass at an end
    return lower + trim, upper - trim


@np.errstate(invalid="ignore")
def draw_origin(
    family: Family,
    loc: Array,
    scale: Array,
    lower: Array,
    upper: Array,
    width: Array,
    generator: np.random.Generator,
) -> np.ndarray:
    """A random time from each row's origin to the end of the origin's interval, given the data."""
    ends = narrowed(family, loc, scale, lower, upper, width, generator)
    place = generator.uniform(1e-16, 1, len(ends[0]))
    y = statistics.quantile_inside(family, loc, scale, ends[0], ends[1], place)
    least, most = np.fmax(y - upper + width, 0.0), np.fmin(y - lower, width)
    return least + (most - least) * generator.random(len(y))
