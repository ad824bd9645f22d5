"""Rows reduced to the shares of distinct intervals, in batches of groups with the same ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions

_MOST_COMMON = 256  # distinct intervals; more would make a table of all groups mostly zeros
_NARROWEST = 1e-9  # relative to its ends; the probability of less is lost to rounding


@dataclass(frozen=True)
class Batch:
    """Some groups, and how their weight falls on one sorted list of distinct intervals.

    Attributes
    ----------
    groups, size : arrays of shape (groups,)
        Each group's number, and its effective number of observations.
    share : array of shape (groups, intervals)
    rows, member, interval : arrays of shape (rows,)
        The rows of these groups, and the row and column of ``share`` that each belongs to.
    """

    groups: Positions
    size: Floats
    lower: Floats
    upper: Floats
    share: Floats
    rows: Positions
    member: Positions
    interval: Positions

    @property
    def exact(self) -> Mask:
        return self.lower == self.upper


def overlap(lower: Floats, upper: Floats) -> bool:
    """Whether any of some sorted, distinct intervals reaches into the next."""
    return bool((upper[:-1] > lower[1:]).any())


def make_batches(
    lower: Floats, upper: Floats, weight: Floats, group: Positions, size: Floats
) -> list[Batch]:
    """One batch if all the groups have one set of brackets, or else one for each set."""
    upper = np.where(upper - lower < _NARROWEST * np.abs(lower), lower, upper)
    starts, start = _number(lower)
    stops, stop = _number(upper)
    pairs, interval = _number(start * len(stops) + stop)
    lower, upper = starts[pairs // len(stops)], stops[pairs % len(stops)]

    def batch(rows: Positions) -> Batch:
        (groups, member), (used, own) = _number(group[rows]), _number(interval[rows])
        shape = len(groups), len(used)
        total = np.bincount(member * shape[1] + own, weight[rows], shape[0] * shape[1])
        share = total.reshape(shape) / total.reshape(shape).sum(axis=1, keepdims=True)
        return Batch(groups, size[groups], lower[used], upper[used], share, rows, member, own)

    if len(size) == 1 or (len(pairs) <= _MOST_COMMON and not overlap(lower, upper)):
        return [batch(np.arange(len(group)))]
    alike: dict[bytes, list[Positions]] = {}
    for rows in np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1]):
        alike.setdefault(np.unique(interval[rows]).tobytes(), []).append(rows)
    return [batch(np.concatenate(rows)) for rows in alike.values()]


def _number(values: np.ndarray) -> tuple[np.ndarray, Positions]:
    codes, distinct = pd.factorize(values, sort=True)
    return distinct, codes
