"""The range of a statistic over every way to place the rows in their intervals."""

import numpy as np

from ..arrays import Floats
from ..prediction.statistic_names import Statistic
from .batches import Batch


def sharp_bounds(batch: Batch, statistic: Statistic) -> tuple[Floats, Floats]:
    """For each group, in the sample. NaN stands where no bound is worked out."""
    lower, upper, line = batch.lower, batch.upper, statistic.line
    unknown = np.full(len(batch.groups), np.nan)
    if statistic.is_relative or statistic.kind == "theil":
        return unknown, unknown
    match statistic.kind:
        case "mean":
            ends = np.minimum(lower, statistic.upper), np.minimum(upper, statistic.upper)
        case "probability":
            meets = (upper > statistic.lower) & (lower < statistic.upper)
            inside = (upper > statistic.lower) & (lower >= statistic.lower)
            inside &= upper <= statistic.upper
            ends = inside, inside | meets
        case "poverty_rate":
            ends = (lower < line) & (upper <= line), lower < line
        case "poverty_gap":
            ends = np.maximum(1 - upper / line, 0), np.maximum(1 - lower / line, 0)
        case "quantile":
            return _quantile(batch, lower, *statistic.q), _quantile(batch, upper, *statistic.q)
        case "quantile_ratio":
            top, bottom = ([_quantile(batch, y, q) for y in (lower, upper)] for q in statistic.q)
            with np.errstate(divide="ignore", invalid="ignore"):
                least, greatest = top[0] / bottom[1], top[1] / np.maximum(bottom[0], 0)
            return np.maximum(least, float(statistic.q[0] > statistic.q[1])), greatest
        case _:
            if lower.min() < 0:
                return unknown, unknown
            has_open_top = batch.share[:, upper == np.inf].any(axis=1)
            return _least_gini(batch), np.where(has_open_top, 1.0, np.nan)
    return _average(batch.share, ends[0]), _average(batch.share, ends[1])


def _average(share: Floats, values: np.ndarray) -> Floats:
    return np.sum(share * np.where(share > 0, values, 0), axis=1)


def _quantile(batch: Batch, values: Floats, level: float) -> Floats:
    order = np.argsort(values, kind="stable")
    return values[order][(np.cumsum(batch.share[:, order], axis=1) >= level - 1e-12).argmax(axis=1)]


def _least_gini(batch: Batch) -> Floats:
    """The Gini is least when every row is as near as it can be to one value, an end of some row.

    It is one less the integral of S² over that of S, where S is the share above. Below that value
    S is that of the upper ends, and from it on that of the lower ends.
    """
    ends = np.unique(np.concatenate([[0.0], batch.lower, batch.upper[batch.upper < np.inf]]))

    def above(values: Floats) -> Floats:
        order = np.argsort(values, kind="stable")
        passed = np.cumsum(np.pad(batch.share[:, order], [(0, 0), (1, 0)]), axis=1)
        return 1 - passed[:, np.searchsorted(values[order], ends[:-1], side="right")]

    high, low, width = above(batch.upper), above(batch.lower), np.diff(ends)
    areas = []
    for power in (2, 1):
        gains = np.pad((high**power - low**power) * width, [(0, 0), (1, 0)])
        areas.append((low**power @ width)[:, None] + np.cumsum(gains, axis=1))
    equality = np.divide(
        areas[0], areas[1], out=np.zeros_like(areas[0]), where=areas[1] > 1e-12 * ends[-1]
    )
    return np.maximum(1 - equality.max(axis=1), 0)
