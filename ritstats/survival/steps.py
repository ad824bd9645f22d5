"""The nonparametric maximum likelihood estimate of a step baseline, with or without covariates.

The baseline h has a value at each edge of Turnbull's cells, and jumps in few of them. Each round
adds to those jumps the ones that an isotonic regression proposes, takes Newton's step on that set
and the coefficients together, and closes the jumps that the step would make negative.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import isotonic_regression

from ..arrays import Floats, Mask, Positions
from ..numerics.basis import blocks
from .cells import Cells
from .information import Information
from .links import IDENTITY, LINKS, Link
from .newton import Move, climb

_NO_JUMP = 1e-10
_RIDGE = 1e-14  # of the diagonal; cells that only truncation tells apart make it singular


class Sums(NamedTuple):
    """What the intervals, or the windows, give to each edge and to the coefficients."""

    value: float
    gradient: Floats
    diagonal: Floats
    theta: Floats
    corner: Floats
    bends: Floats  # of shape (n, 2): each row's weights on the moves of its two ends
    ties: Floats


class Point(NamedTuple):
    h: Floats
    theta: Floats
    value: float
    sums: list[Sums]


class StepLikelihood:
    """The likelihood of rows on cells, given whitened covariates Z and any offset."""

    def __init__(
        self, cells: Cells, weight: Floats, link: Link, Z: Floats, offset: Floats | None = None
    ) -> None:
        self.cells, self.link, self.Z, self.offset = cells, link, Z, offset
        self.weight = weight / weight.mean()
        self.ends = [(cells.first, cells.last), *filter(None, [cells.window])]
        self.is_outer = cells.is_outer
        # Under delayed entry the first cell may be empty, and the likelihood of proportional
        # hazards is concave in the cumulative hazard. Both call for steps in exp(h).
        self.floor = None if cells.window is None else link.floor
        self.tolerance = max(1e-9 * self.weight.min(), 1e-29 * len(weight) ** 3, 1e-18)

    def maximise(self, start: tuple[Floats, Floats] | None = None) -> Point:
        """The maximum, from a value of h and of the coefficients if one is at hand."""
        if start is None:
            mass = starting_masses(self.cells, self.weight)
            start = heights(self.cells, self.link, mass), np.zeros(self.Z.shape[1])
        point = climb(self, self.at(*start))
        with np.errstate(invalid="ignore"):
            is_noise = np.abs(jumps := np.diff(self._to_steps(point.h))) < _NO_JUMP
        if (is_noise & (jumps > 0)).any():
            _, group, kept = _runs(~is_noise, self.is_outer)
            tidy = self.at(point.h[kept[group]], point.theta)
            point = tidy if tidy.value > point.value - 1e-6 else point
        return point

    @np.errstate(all="ignore")
    def at(self, h: Floats, theta: Floats) -> Point:
        sums = [self._sum(h, theta, *ends) for ends in self.ends]
        value = sums[0].value - sum(window.value for window in sums[1:])
        is_sound = np.isfinite(value) and all(np.isfinite(each.diagonal.sum()) for each in sums)
        return Point(h, theta, value if is_sound else -np.inf, sums)

    def _sum(self, h: Floats, theta: Floats, first: Positions, last: Positions) -> Sums:
        n, p = self.Z.shape
        slopes, bends, ties = np.empty((2, n)), np.empty((n, 2)), np.empty(n)
        value, along, corner = 0.0, np.zeros(p), np.zeros((p, p))
        for rows in blocks(n, 5):  # pieces that stay in the cache
            Z, weight, a, b = self.Z[rows], self.weight[rows], h[first[rows]], h[last[rows]]
            if p or self.offset is not None:
                eta = Z @ theta if self.offset is None else Z @ theta + self.offset[rows]
                a, b = a + eta, b + eta
            found = self.link.slopes(a, b)
            value += weight @ found.value
            outputs = slopes[0], slopes[1], bends[:, 0], bends[:, 1], ties
            for output, values in zip(outputs, (found.a, found.b, *found.bends()), strict=True):
                np.multiply(values, weight, out=output[rows])
            if p:
                along += (slopes[0, rows] + slopes[1, rows]) @ Z
                corner += (Z.T * (bends[rows, 0] + bends[rows, 1])) @ Z
        size = len(h)
        gradient: Any = np.bincount(first, slopes[0], size) + np.bincount(last, slopes[1], size)
        diagonal: Any = np.bincount(first, bends[:, 0] + ties, size)
        diagonal += np.bincount(last, bends[:, 1] + ties, size)
        return Sums(value, gradient, diagonal, along, corner, bends, ties)

    def information(self, point: Point, heads: Positions, group: Positions) -> list[Information]:
        """That of the intervals and of any windows, for runs of edges that move as one."""
        found, size, (n, p) = [], len(heads), self.Z.shape
        for (first, last), sums in zip(self.ends, point.sums, strict=True):
            steps = np.empty((n, 2), dtype=np.int32)
            steps[:, 0], steps[:, 1] = low, high = group[first], group[last]
            border, ties = np.zeros((size, 0)), sums.ties
            if p:
                layout = steps.ravel(), np.arange(0, 2 * n + 1, 2, dtype=np.int32)
                border = sparse.csc_array((sums.bends.ravel(), *layout), (size, n)) @ self.Z
            if size * size < 8 * n:
                ties = np.bincount(low * size + high, ties).astype(float, copy=False)
                (pairs,) = np.nonzero(ties != 0)
                (low, high), ties = np.divmod(pairs, size), ties[pairs]
            elif not (is_tied := ties != 0).all():
                low, high, ties = low[is_tied], high[is_tied], ties[is_tied]
            diagonal = np.add.reduceat(sums.diagonal, heads)
            found.append(Information(diagonal, low, high, ties, border, sums.corner))
        return found

    def dense_information(self, point: Point) -> Floats:
        """That of the steps, less the outer ones, and then of the coefficients."""
        heads, group, kept = _runs(point.h[1:] != point.h[:-1], self.is_outer)
        own, *windows = (each.toarray() for each in self.information(point, heads, group))
        is_free = np.append(~self.is_outer[kept], np.ones(len(point.theta), dtype=bool))
        return (own - sum(windows))[is_free][:, is_free]

    def _to_steps(self, h: Floats) -> Floats:
        return h if self.floor is None else np.exp(h)

    def propose(self, point: Point, caution: float) -> Move:
        own, *windows = point.sums
        gradient = own.gradient - sum(each.gradient for each in windows)
        along = own.theta - sum(each.theta for each in windows)
        steps = self._to_steps(point.h)
        unit = np.ones(len(steps)) if self.floor is None else 1 / steps
        curvature = sum(np.abs(each.diagonal) for each in point.sums) * unit**2
        is_open = self._open_cells(steps, gradient * unit, curvature)
        heads, group, _ = _runs(is_open, self.is_outer)
        gradient, unit = np.add.reduceat(gradient, heads), unit[heads]
        information, *others = self.information(point, heads, group)
        ridge = (_RIDGE + 1e-6 * caution) * (information.diagonal + 1e-3)
        information = replace(information, diagonal=information.diagonal + ridge)
        for other in others:
            if self.floor is not None:
                other = replace(other, diagonal=other.diagonal - gradient)
            information = information.plus(other, caution - 1)
        model = _Quadratic(
            information if self.floor is None else information.scaled(unit),
            np.append(gradient * unit, along),
            steps[heads],
            np.logical_or.reduceat(self.is_outer, heads),
        )
        goal, theta, gain = model.maximise()
        return Move(goal[group], theta, gain)

    def _open_cells(self, steps: Floats, gradient: Floats, curvature: Floats) -> Mask:
        """The cells that jump now, or would after a step of the iterative convex minorant."""
        is_open = steps[1:] != steps[:-1]
        for edges in self.cells.segments:
            if not is_open[edges.start : edges.stop - 1].all():
                inner = slice(edges.start + 1, edges.stop - 1)
                weight = curvature[inner] + 1e-100
                goal = steps[edges].copy()
                fitted = isotonic_regression(goal[1:-1] + gradient[inner] / weight, weights=weight)
                goal[1:-1] = np.clip(fitted.x, goal[0], goal[-1])
                is_open[edges.start : edges.stop - 1] |= goal[1:] != goal[:-1]
        return is_open

    def follow(self, point: Point, move: Move, length: float) -> Point:
        steps = move.baseline
        if length < 1:
            steps = (1 - length) * self._to_steps(point.h) + length * steps
        h = steps if self.floor is None else np.maximum(np.log(steps), self.floor)
        return self.at(np.where(self.is_outer, point.h, h), point.theta + length * move.theta)


def heights(cells: Cells, link: Link, mass: Floats) -> Floats:
    """h at each edge, from the probability of each cell."""
    h = np.concatenate([link.of_masses(mass[at.start : at.stop - 1]) for at in cells.segments])
    return h if cells.window is None or link.floor is None else np.maximum(h, link.floor)


def estimate_masses(cells: Cells, weight: Floats) -> Floats:
    """Turnbull's estimate: the probability of each cell, and 0 between segments."""
    on_left, on_right = cells.is_truncated(0), cells.is_truncated(1)
    if on_right and not on_left:
        return estimate_masses(cells.mirrored(), weight)[::-1]
    if cells.window is None:
        cells, weight = _merge_repeats(cells, weight)
    # Each choice makes the likelihood concave, unless rows are truncated on both sides.
    link = LINKS["ph"] if on_left and not on_right else IDENTITY
    h = StepLikelihood(cells, weight, link, np.empty((len(weight), 0))).maximise().h
    mass = link.probability(h[:-1], h[1:])
    for edges in cells.segments:
        own = mass[edges.start : edges.stop - 1]
        own /= own.sum()
    return mass


def _merge_repeats(cells: Cells, weight: Floats) -> tuple[Cells, Floats]:
    """Add up equal rows where a table finds them: all if cells are few, else the one-sided."""
    first, last, size = cells.first, cells.last, int(cells.starts[-1])
    if size * size < len(weight):
        key = first * size + last
    else:
        key = np.where(last == size - 1, size + first, np.arange(2 * size, 2 * size + len(weight)))
        key = np.where(first == 0, last, key)
    totals = np.bincount(key, weight)
    example = np.empty(len(totals), dtype=np.intp)
    example[key] = np.arange(len(key))
    (kept,) = np.nonzero(totals > 0)
    rows = example[kept]
    return replace(cells, first=first[rows], last=last[rows]), totals[kept].astype(float)


def _runs(is_open: Mask, is_held: Mask) -> tuple[Positions, Positions, Positions]:
    """Runs of edges between open cells: their heads, each edge's run, and one edge of each.

    That edge is a held one if the run has any.
    """
    is_head = np.append(True, is_open)
    heads, group = np.flatnonzero(is_head), np.cumsum(is_head) - 1
    kept, held = heads.copy(), np.flatnonzero(is_held)
    kept[group[held]] = held
    return heads, group, kept


@dataclass(frozen=True)
class _Quadratic:
    """Newton's model about ``steps``, which must stay in order. The outer steps are held."""

    information: Information
    gradient: Floats
    steps: Floats
    is_held: Mask

    def maximise(self) -> tuple[Floats, Floats, float]:
        """The new steps, the move of the coefficients, and the slope towards them.

        Closing every negative jump at once is exact if the information is diagonal, and nearly so
        in practice. Where it fails to gain, jumps are closed one at a time.
        """
        is_between = self.steps[1:] < self.steps[:-1]  # one segment's end, and the next one's start
        for is_bold in (True, False):
            is_open, here = np.ones(len(is_between), dtype=bool), self.steps
            while True:
                goal, move = self._on_face(is_open)
                if not (is_negative := (goal[1:] < goal[:-1]) & ~is_between).any():
                    break
                if not is_bold:
                    before, after = (np.diff(each)[is_negative] for each in (here, goal))
                    room = np.maximum(before, 0) / (before - after)
                    here = np.where(self.is_held, here, here + room.min() * (goal - here))
                    is_negative[is_negative] = room <= room.min()
                is_open &= ~is_negative
            gain = float(self.gradient @ move)
            if is_open.all() or gain > 0.5 * move @ (self.information @ move):
                break
        return goal, move[len(goal) :], gain

    def _on_face(self, is_open: Mask) -> tuple[Floats, Floats]:
        """The maximum with the other jumps closed: the new steps, and the whole move."""
        size = len(self.steps)
        heads, group, kept = _runs(is_open, self.is_held)
        move, right, is_held = np.zeros(len(self.gradient)), self.gradient, self.is_held[kept]
        if not is_open.all():
            move[:size] = np.where(self.is_held, 0.0, self.steps[kept][group] - self.steps)
            right = right - self.information @ move
        right = np.append(np.add.reduceat(right[:size], heads) * ~is_held, right[size:])
        found = self.information.merged(heads, group, is_held).solve(right, 1e-4)
        if not np.isfinite(found).all():
            raise np.linalg.LinAlgError
        move += np.append(found[group], found[len(heads) :])
        return (self.steps[kept] + found[: len(heads)])[group], move


def starting_masses(cells: Cells, weight: Floats) -> Floats:
    """A few rounds of EM on a small set of cells, one of which lies in each row."""
    first, last, size = cells.first, cells.last, cells.starts[-1]
    # Of the cells in a row, the one whose number has the most factors of 2 is shared most widely.
    shift = np.frexp(first ^ last)[1] - 1
    mass = np.zeros(size - 1)
    mass[(last >> shift << shift) - 1] = 1.0
    for edges in cells.segments:
        count = edges.stop - edges.start - 1
        spread = np.linspace(0, count - 1, round(count ** (1 / 3)) + 1).astype(int)
        mass[edges.start + spread] = 1.0
    (support,) = np.nonzero(mass)
    below = np.append(0, np.cumsum(mass > 0))
    first, last, size, found = below[first], below[last], len(support) + 1, mass[support]
    for _ in range(3):
        cdf = np.append(0.0, np.cumsum(found))
        share = weight / (cdf[last] - cdf[first])
        covering = np.cumsum(np.bincount(first, share, size) - np.bincount(last, share, size))
        found = np.maximum(found * covering[:-1], 1e-3 * weight.min())
    if cells.window is not None:  # the product-limit estimate, from those numbers of events
        entering = np.bincount(below[cells.window[0]], weight, size)
        for edges in cells.segments:
            own = slice(below[edges.start], below[edges.stop - 1])
            events = found[own]
            at_risk = np.cumsum(entering[own] - events) + events
            hazard = np.clip(events / np.maximum(at_risk, events), 0, 0.9)
            hazard[-1] = 1.0
            found[own] = np.maximum(hazard * np.append(1.0, np.cumprod(1 - hazard[:-1])), 1e-280)
    mass[support] = found
    return mass
