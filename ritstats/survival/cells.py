"""Turnbull's cells: the only places to which a nonparametric fit can give probability.

Each row covers a run of cells, so its probability is a difference between the distribution function
at two edges. Cell j lies between the edges j and j + 1.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Floats, Mask, Positions
from ..data.intervals import Intervals
from ..data.sample import Sample
from ..data.truncation import Window, inside_window, window_of


@dataclass(frozen=True)
class Cells:
    """The cells of one or more segments, each of which has a distribution of its own.

    A segment is a stratum or, under truncation, a part of one that no row ties to the rest. Between
    the last edge of a segment and the first of the next lies a cell with NaN ends.

    Attributes
    ----------
    lower, upper : arrays of shape (edges - 1,)
        The ends of the cells. One with equal ends is a point.
    starts : array of shape (segments + 1,)
        The first edge of each segment, and then the number of edges.
    first, last : arrays of shape (n,)
        The edges between which each row lies.
    window : pair of such arrays, or None
        The edges between which each row could have been seen, if that excludes any cell.
    main : array of shape (strata,)
        The segment that holds most of each stratum's weight.
    seen : array of shape (strata, 2)
        The range of y on which the distribution of that segment is conditional.
    """

    lower: Floats
    upper: Floats
    starts: Positions
    first: Positions
    last: Positions
    window: tuple[Positions, Positions] | None
    main: Positions
    seen: Floats

    @property
    def segments(self) -> list[slice]:
        """The edges of each segment."""
        return [slice(start, stop) for start, stop in pairwise(self.starts.tolist())]

    @property
    def is_outer(self) -> Mask:
        """The edges at which a distribution function is 0 or 1."""
        outer = np.zeros(self.starts[-1], dtype=bool)
        outer[self.starts[:-1]] = outer[self.starts[1:] - 1] = True
        return outer

    def is_truncated(self, side: int) -> bool:
        """Whether a window excludes some cell on the left (0) or on the right (1)."""
        return self.window is not None and not self.is_outer[self.window[side]].all()

    def joined(self, is_open: Mask) -> "Cells":
        """Only these cells, which must include those between segments."""
        edge = np.append(0, np.cumsum(is_open))
        return replace(
            self,
            lower=self.lower[is_open],
            upper=self.upper[is_open],
            starts=np.append(edge[self.starts[:-1]], edge[-1] + 1),
            first=edge[self.first],
            last=edge[self.last],
            window=self.window and (edge[self.window[0]], edge[self.window[1]]),
        )

    def mirrored(self) -> "Cells":
        """The edges in reverse order, which turns right truncation into left."""
        top = self.starts[-1] - 1
        window = self.window and (top - self.window[1], top - self.window[0])
        starts = top + 1 - self.starts[::-1]
        return replace(
            self, starts=starts, first=top - self.last, last=top - self.first, window=window
        )


def observed(sample: Sample) -> tuple[Intervals, Window | None]:
    """The part of each interval that lies in its truncation window, and the windows."""
    target, window = sample.target, window_of(sample)
    if window is not None:
        target = Intervals(*inside_window(target.lower, target.upper, sample), target.closed)
    return target, window


def find_cells(
    target: Intervals, window: Window | None, weight: Floats, stratum: Positions | None = None
) -> Cells:
    """The cells of intervals that lie inside their windows. Strata are numbered from 0."""
    n = len(target)
    values, places = _as_places(target, window)
    edges = np.empty_like(places)
    lower: list[Any] = []
    upper: list[Any] = []
    starts, main, seen = [0], [], []
    for members in [slice(None)] if stratum is None else split_by(stratum):
        parts = [members] if window is None else _connected(places, np.arange(n)[members])
        main.append(len(starts) - 1 + int(np.argmax([weight[rows].sum() for rows in parts])))
        for rows in parts:
            own = places[:, rows]
            low, high = _innermost(own)
            edges[0::2, rows] = starts[-1] + _count_below(low, own[0::2])
            edges[1::2, rows] = starts[-1] + _count_below(high, own[1::2] + 1)
            lower += [values[low // 3], [np.nan]]
            upper += [values[high // 3], [np.nan]]
            starts.append(starts[-1] + len(low) + 1)
        if window is None:
            seen.append([-np.inf, np.inf])
        else:
            rows = parts[main[-1] + len(parts) + 1 - len(starts)]
            seen.append([window[0][rows].min(), window[1][rows].max()])
    ends = np.concatenate(lower[:-1]), np.concatenate(upper[:-1])
    inside = None if window is None else (edges[2], edges[3])
    cells = Cells(
        *ends, np.array(starts), edges[0], edges[1], inside, np.array(main), np.array(seen)
    )
    return cells if cells.is_truncated(0) or cells.is_truncated(1) else replace(cells, window=None)


def split_by(codes: Positions, count: int = 0) -> list[Positions]:
    """The rows that have each code from 0 on, for at least ``count`` codes."""
    return np.split(
        np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes, minlength=count))[:-1]
    )


def _as_places(target: Intervals, window: Window | None) -> tuple[Floats, Positions]:
    """The distinct values, and each row's ends and window as closed intervals of integers.

    Each value has three places: just below it, at it and just above it.
    """
    ends = np.array([target.lower, target.upper, *(window or ())])
    is_finite = np.isfinite(ends)
    values, rank = np.unique(ends[is_finite], return_inverse=True)
    places = np.where(ends > 0, 3 * len(values) + 4, 1)
    places[is_finite] = 3 * rank + 4
    spans = ends[0::2] < ends[1::2]
    places[0::2] += spans & (target.closed in ("right", "neither"))
    places[1::2] -= spans & (target.closed in ("left", "neither"))
    if window is not None:  # an exact value may lie on the end of its window
        places[2], places[3] = places[0::2].min(axis=0), places[1::2].max(axis=0)
    return np.concatenate([[-np.inf], values, [np.inf]]), places


def _innermost(places: Positions) -> tuple[Positions, Positions]:
    """Each left end that is followed at once by a right end, with that end.

    The start of a window acts as a right end, and its stop as a left end (Frydman 1994).
    """
    lefts, rights = (
        _distinct(np.append(places[j], places[3 - j : 4 - j] + 1 - 2 * j)) for j in (0, 1)
    )
    lefts = lefts[lefts <= rights[-1]]
    next_right = rights[_count_below(rights, lefts)]
    is_innermost = np.append(next_right[1:] > next_right[:-1], True)
    return lefts[is_innermost], next_right[is_innermost]


def _distinct(places: Positions) -> Positions:
    is_crowded = places.max() < 20 * len(places)
    return np.flatnonzero(np.bincount(places)) if is_crowded else np.unique(places)


def _count_below(marks: Positions, places: Positions) -> Positions:
    """``searchsorted``, by a table where that is quicker."""
    if (top := int(places.max())) > 20 * places.size:
        return np.searchsorted(marks, places)
    return np.cumsum(np.bincount(marks + 1, minlength=top + 1))[places]


def _connected(places: Positions, rows: Positions) -> list[Positions]:
    """Split the rows wherever nobody under observation is known to pass a stretch of y.

    The likelihood is highest with all the remaining probability in that stretch, so it says nothing
    of how the two sides compare.
    """

    def chains(rows: Positions, start: Positions, stop: Positions) -> list[Positions]:
        order = np.argsort(start, kind="stable")
        is_gap = start[order[1:]] > np.maximum.accumulate(stop[order[:-1]])
        return np.split(rows[order], np.flatnonzero(is_gap) + 1)

    done, waiting = [], [rows]
    while waiting:
        left, right, entry, stop = places[:, rows := waiting.pop()]
        parts = chains(rows, entry, left)
        parts = parts if len(parts) > 1 else chains(rows, -stop, -right)
        if len(parts) > 1:
            waiting += parts[::-1]
        else:
            done.append(rows)
    return done
