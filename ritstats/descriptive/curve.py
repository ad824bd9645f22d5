"""The smooth distribution through the shares at the knots, on a fine grid.

In ``scale``'s coordinates it is a monotone cubic between the knots, and straight beyond them.
"""

from functools import cached_property

import numpy as np

from ..arrays import Floats
from .cells import Cells
from .scale import PARETO_RISE, height, share_above
from .tail import Tail

_INNER_PIECES, _BOTTOM_PIECES, _TOP_PIECES = 90, 16, 44
_SMOOTHING = 20.0  # observations with which a cell's slope is drawn to that of the whole curve
# Real incomes thin out towards 0 more slowly than the next brackets suggest, so the power law of
# the lowest cell is brought this much nearer to a flat density.
_FLATTER = 0.4
_LEAST_EXPONENT = 1.2  # of an open tail, which keeps the mean finite


class Curve:
    """The curves of one batch.

    Attributes
    ----------
    grid : array of shape (pieces + 1,)
        Increasing values of y, with every knot among them.
    cell, starts : arrays
        The cell of each piece of the grid, and the first piece of each cell.
    """

    def __init__(self, cells: Cells, tail: Tail) -> None:
        self.cells, self.tail = cells, tail
        scale, knots = cells.scale, cells.knots
        self._knots = u = scale.forward(knots)
        z = height(cells.size @ cells.above / cells.size.sum())
        parts = np.linspace(0, 1, np.clip(_INNER_PIECES // len(u), 4, 24), endpoint=False)[1:]
        inner = u[:-1, None] + np.diff(u)[:, None] * parts
        bottom = u[0] - _outwards((u[-1] - u[0]) / (z[-1] - z[0]), 12, 8, _BOTTOM_PIECES)
        top = u[-1] + _outwards(np.median(tail.stretch), 40, 14, _TOP_PIECES)
        ends = [end for end in (scale.least, scale.greatest) if np.isfinite(end)]
        between = scale.back(np.concatenate([bottom, inner.ravel(), top]))
        self.grid = np.unique(
            np.concatenate([between.clip(scale.least, scale.greatest), knots, ends])
        )
        self.cell = np.searchsorted(knots, self.grid[:-1], side="right")
        self.starts = np.searchsorted(self.cell, np.arange(len(knots) + 1))
        self._u = scale.forward(self.grid[1:-1])
        self.above = self._above_grid(cells.above)

    @property
    def mass(self) -> Floats:
        """The probability of each piece, as (groups, pieces)."""
        return np.maximum(-np.diff(self.above), 0)

    @cached_property
    def jacobian(self) -> Floats:
        """The derivatives of ``above`` in the shares above the knots, as (knots, groups, grid)."""
        above = self.cells.above
        room = -np.diff(above, prepend=1, append=0)
        found = np.empty((above.shape[1], *self.above.shape))
        for knot, slopes in enumerate(found):
            moved = above.copy()
            moved[:, knot] += 1e-5 * np.minimum(room[:, knot], room[:, knot + 1]) + 1e-15
            step = (moved - above)[:, [knot]]
            np.divide(self._above_grid(moved) - self.above, step, out=slopes)
        return found

    @cached_property
    def lean(self) -> Floats:
        """How high in its cell each piece lies, as (groups, pieces).

        A cell's shape is bent by multiplying its density by ``exp(tilt * lean)``. In the outer
        cells that changes the exponent of the power law by the fraction ``tilt``.
        """
        knots, middle = self.cells.knots, (self.grid[:-1] + self.grid[1:]) / 2
        above, first, last = (self.above[:, :-1] + self.above[:, 1:]) / 2, *self.starts[[1, -1]]
        lean = np.tile(np.interp(middle, knots, np.arange(len(knots))) - self.cell, (len(above), 1))
        lean[:, :first] = np.log((1 - above[:, :first]) / (1 - self.above[:, [first]]) + 1e-30)
        lean[:, last:] = -np.log(above[:, last:] / self.above[:, [last]] + 1e-30)
        return lean

    def _above_grid(self, above: Floats) -> Floats:
        knots, u, scale = self._knots, self._u, self.cells.scale
        z, run = height(above), np.diff(knots)
        rise, counts = np.diff(z), -np.diff(above) * self.cells.size[:, None]
        overall = np.sum(counts * rise / run, axis=1) / counts.sum(axis=1)
        secant = (counts * rise / run + _SMOOTHING * overall[:, None]) / (counts + _SMOOTHING)
        slope = _knot_slopes(secant, run)

        change = np.sum(self.tail.gradient * (above - self.cells.above), axis=1)
        top = self.tail.stretch * np.exp(change)
        bottom = 1 / (slope[:, 0] - _FLATTER * np.tanh(np.maximum(slope[:, 0] - 1, 0) / _FLATTER))
        if scale.greatest == np.inf:
            top = _capped(top, 1 / _LEAST_EXPONENT / PARETO_RISE)
        if scale.least == -np.inf:
            bottom = _capped(bottom, 1 / _LEAST_EXPONENT)

        first, last = self.starts[[1, -1]] - 1
        cell = self.cell[first + 1 : last + 1] - 1
        t = (u[first:last] - knots[cell]) / run[cell]
        leaving, arriving = (rise * each / secant for each in (slope[:, :-1], slope[:, 1:]))
        heights = [
            z[:, :1] + (u[:first] - knots[0]) / bottom[:, None],
            z[:, cell]
            + rise[:, cell] * (t * t * (3 - 2 * t))
            + leaving[:, cell] * (t * (1 - t) ** 2)
            - arriving[:, cell] * (t * t * (1 - t)),
            z[:, -1:] + (u[last:] - knots[-1]) / top[:, None],
        ]
        ones = np.ones((len(z), 1))
        return np.hstack([ones, share_above(np.hstack(heights)), 0 * ones])


def _knot_slopes(secant: Floats, run: Floats) -> Floats:
    """Weighted harmonic means of the secants, which keep a cubic monotone, with straight ends."""
    if len(run) == 1:
        return np.hstack([secant, secant])
    before = (2 * run[1:] + run[:-1]) / (3 * (run[1:] + run[:-1]))
    inner = 1 / (before / secant[:, :-1] + (1 - before) / secant[:, 1:])
    ends = 2 * secant[:, [0, -1]] ** 2 / (secant[:, [0, -1]] + inner[:, [0, -1]])
    return np.hstack([ends[:, :1], inner, ends[:, 1:]])


def _outwards(stretch: float, rise: float, farthest: float, count: int) -> Floats:
    """Distances from an outer knot, with growing steps, to where the curve has risen by so much."""
    reach = min(rise * stretch, farthest)
    unit = reach / rise / 2
    return unit * np.expm1(np.linspace(0, np.log1p(reach / unit), count + 1)[1:])


def _capped(value: Floats, cap: float) -> Floats:
    return value / (1 + (value / cap) ** 8) ** (1 / 8)
