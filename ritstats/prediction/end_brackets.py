"""What the outermost ends of a target show: limits on y, and catch-all brackets."""

import numpy as np

from ..arrays import Floats, Mask
from ..data.intervals import Intervals

_LEAST_PILE = 5
_SAME = 1.1  # a ratio of widths that the rounding of labels can explain


def revealed_range(target: Intervals, counts: Floats | None) -> tuple[float, float]:
    """The least and the greatest end, where they show that y cannot pass them."""
    low, high = _floor(target.lower, counts, 0), -_floor(-target.upper, counts, -100)
    return (low, high) if low < high else (-np.inf, np.inf)


def _floor(ends: Floats, counts: Floats | None, natural_limit: float) -> float:
    """The least end, if rows pile up on it. Without a floor, ends thin out towards the least."""
    values, position = np.unique(ends, return_inverse=True)
    rows = np.bincount(position, counts)
    # Every bracket holds a pile, so only one that ends at 0 or 100 shows a limit.
    is_limit = len(values) == 1 or rows[0] >= 3 * rows[1] or values[0] == natural_limit
    return float(values[0]) if is_limit and rows[0] >= _LEAST_PILE else -np.inf


def end_bracket_edges(
    target: Intervals, counts: Floats | None, low: float, high: float
) -> tuple[float | None, float | None]:
    """The inner edge of the bracket that touches each limit, or None where there is none.

    Many rows must share the bracket, and no other row may lie within it.
    """

    def inner(edge: float, limit: float, rows: Mask) -> float | None:
        size = rows.sum() if counts is None else counts @ rows
        return edge if np.isfinite(limit) and low < edge < high and size >= _LEAST_PILE else None

    top, bottom = float(target.upper.min()), float(target.lower.max())
    first = inner(top, low, (target.lower <= low) & (target.upper == top))
    last = inner(bottom, high, (target.upper >= high) & (target.lower == bottom))
    return first, last if first is None or first <= bottom else None


def trim_catch_alls(target: Intervals, weight: Floats) -> Intervals:
    """The target with each catch-all bracket shortened, for a fit that predicts from midpoints.

    The rows of a wide end bracket, such as a BMI of 0 to 18.5, lie near its inner edge. Their mean
    distance from it is taken from an exponential tail that starts at the density of the next
    bracket. The bracket is cut so that its midpoint is at most that far, or twice as far at the
    top, where tails are mostly heavier.
    """
    lower = _trim_first(target.lower, target.upper, weight, depth=1)
    upper = -_trim_first(-target.upper, -target.lower, weight, depth=2)
    return Intervals(lower, upper)


def _trim_first(lower: Floats, upper: Floats, weight: Floats, depth: float) -> Floats:
    """The lower ends, with that of the first bracket raised if it is wider than the second."""
    start, edge = lower.min(), upper.min()
    first, beyond = (lower == start) & (upper == edge), (lower >= edge) & (upper > lower)
    if not (-np.inf < start < edge and first.any() and beyond.any()):
        return lower
    next_start, next_stop = lower[beyond].min(), upper[beyond].min()
    in_second = weight[(lower == next_start) & (upper == next_stop)].sum()
    # Brackets that double, as dilutions do, widen away from 0 without catching all.
    is_wider = edge - start > _SAME * (next_stop - next_start) and (
        next_stop >= 0 or start / edge > _SAME * next_start / next_stop
    )
    if not is_wider or in_second < _LEAST_PILE * min(weight.mean(), 1):
        return lower
    distance = (next_stop - next_start) * weight[first].sum() / in_second
    return np.where(first, max(edge - 2 * depth * distance, start), lower)


def close_open_ends(target: Intervals) -> Intervals:
    """The target with each open bracket as wide as the closed one nearest to it.

    One that is open below stops at 0 if no end is negative. A row open at both ends stays so.
    """
    lower, upper, closed = target.lower, target.upper, np.isfinite(target.width)
    ends = np.concatenate([lower, upper])
    floor = 0.0 if ends[np.isfinite(ends)].min(initial=0) >= 0 else -np.inf
    below = np.maximum(upper - _nearest_width(upper, lower[closed], target.width[closed]), floor)
    above = lower + _nearest_width(lower, upper[closed], target.width[closed])
    return Intervals(
        np.where(np.isinf(lower) & np.isfinite(upper), below, lower),
        np.where(np.isinf(upper) & np.isfinite(lower), above, upper),
    )


def _nearest_width(at: Floats, ends: Floats, widths: Floats) -> Floats:
    """The mean width of the brackets with an end at each value, interpolated between them."""
    values, place = np.unique(ends, return_inverse=True)
    means = np.bincount(place, widths) / np.bincount(place)
    return np.interp(at, values, means) if len(values) else np.zeros(len(at))


def stand_in_values(target: Intervals, weight: Floats) -> Floats:
    """Midpoints for a regressor of numbers. NaN where a row is open at both ends."""
    return close_open_ends(trim_catch_alls(target, weight)).midpoint
