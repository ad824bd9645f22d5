"""Each row spread over its own interval by the curve, and how a statistic responds to the rows.

An exact row stays a point and a bracket keeps its share, whatever the curve is.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..arrays import Floats
from .batches import Batch
from .curve import Curve
from .pieces import Pieces

# Standard deviations of each cell's true ``tilt`` from the curve, which no sample size reduces.
BOTTOM_DOUBT, INNER_DOUBT, TOP_DOUBT = 0.2, 0.2, 0.2


@dataclass(frozen=True)
class Response:
    """The derivatives of one statistic in each group of a batch.

    Attributes
    ----------
    influence : array of shape (groups, intervals)
        In the weight of each interval, where a group's weights sum to 1.
    to_tilt : array of shape (groups, cells)
        In the tilt of each cell. It has no columns if every row is exact.
    """

    influence: Floats
    to_tilt: Floats

    def less(self, other: "Response", times: Floats) -> "Response":
        times = times[:, None]
        return Response(
            self.influence - times * other.influence, self.to_tilt - times * other.to_tilt
        )


class Points:
    """A batch of exact rows, which need no curve."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.doubt = batch, np.empty((len(batch.groups), 0))
        self.pieces = Pieces(batch.lower, batch.upper, batch.share, batch.size)

    def respond(self, slopes: Floats) -> Response:
        return Response(_centred(slopes, self.batch.share), self.doubt)


class Filling:
    """A batch with intervals. The curve's grid is cut into spans at every end of a row.

    Attributes
    ----------
    doubt : array of shape (groups, cells)
        The standard deviation of each cell's tilt.
    """

    def __init__(self, batch: Batch, curve: Curve) -> None:
        self.batch, self.curve, grid, exact = batch, curve, curve.grid, batch.exact
        lower, upper = (ends.clip(grid[0], grid[-1]) for ends in (batch.lower, batch.upper))
        cuts = np.unique(np.concatenate([grid, lower, upper]))
        self._first, self._last = (np.searchsorted(cuts, ends[~exact]) for ends in (lower, upper))
        self._parent = np.searchsorted(grid, cuts[:-1], side="right") - 1
        self._part = np.diff(cuts) / np.diff(grid)[self._parent]
        self._share, points = batch.share[:, ~exact], batch.lower[exact]
        left, right = np.append(cuts[:-1], points), np.append(cuts[1:], points)
        self._order = np.lexsort((right, left))
        self._rank = np.argsort(self._order)
        self._ends = left[self._order], right[self._order]
        rows = np.tile(np.arange(len(self._first)), 2)
        self._steps = sparse.csr_array(
            (np.repeat([1.0, -1.0], len(self._first)), (rows, np.append(self._first, self._last))),
            (len(self._first), len(cuts)),
        )
        self.doubt = np.full((len(batch.groups), len(curve.starts)), INNER_DOUBT)
        self.doubt[:, 0], self.doubt[:, -1] = BOTTOM_DOUBT, TOP_DOUBT
        self.bend(None)

    def bend(self, tilt: Floats | None) -> None:
        """Fill the intervals, with each cell of the curve tilted by so much."""
        curve, mass = self.curve, self.curve.mass
        self._factor = None
        if tilt is not None:
            exponent = tilt[:, curve.cell] * curve.lean
            highest = np.maximum.reduceat(np.where(mass > 0, exponent, -np.inf), curve.starts, 1)
            factor = np.exp(np.minimum(exponent - highest[:, curve.cell], 0))
            factor *= (self.by_cell(mass) / self.by_cell(mass * factor))[:, curve.cell]
            self._factor, mass = factor, mass * factor
        self.shape, self._spans = mass, mass[:, self._parent] * self._part
        self._probability = np.maximum(self._within(self._spans), 1e-300)
        self._cover = np.maximum(self._covering(self._share / self._probability), 0)
        points = self.batch.share[:, self.batch.exact]
        filled = np.hstack([self._spans * self._cover, points])[:, self._order]
        filled /= filled.sum(axis=1, keepdims=True)
        self.pieces = Pieces(*self._ends, filled, curve.cells.informative_size)

    def by_cell(self, values: Floats) -> Floats:
        """Sums over the grid's pieces in each cell."""
        return np.add.reduceat(values, self.curve.starts, axis=1)

    def interval_means(self, slopes: Floats) -> Floats:
        """The mean over each row's interval of a function, given on the pieces."""
        slopes, exact = slopes[:, self._rank], self.batch.exact
        count, means = len(self._parent), np.empty(self.batch.share.shape)
        means[:, ~exact] = self._within(self._spans * slopes[:, :count]) / self._probability
        means[:, exact] = slopes[:, count:]
        return means

    def to_tilt(self, slopes: Floats) -> Floats:
        """A statistic's derivatives in the tilts, from those in the pieces' masses."""
        return self._through_shape(slopes)[1]

    def respond(self, slopes: Floats) -> Response:
        """A row acts on a statistic through its own interval, and through the curve."""
        means, to_tilt, to_mass = self._through_shape(slopes)
        to_above = np.diff(to_mass, axis=1)
        gradient = np.einsum("kgj,gj->gk", self.curve.jacobian[:, :, 1:-1], to_above)
        influence = means + self.curve.cells.influence(gradient)
        return Response(_centred(influence, self.batch.share), to_tilt)

    def _through_shape(self, slopes: Floats) -> tuple[Floats, Floats, Floats]:
        curve, means = self.curve, self.interval_means(slopes)
        displaced = self._covering(self._share * means[:, ~self.batch.exact] / self._probability)
        to_span = self._cover * slopes[:, self._rank[: len(self._parent)]] - displaced
        firsts = np.searchsorted(self._parent, np.arange(len(curve.cell)))
        to_mass = np.add.reduceat(to_span * self._part, firsts, axis=1)
        level = (self.by_cell(self.shape * to_mass) / self.by_cell(self.shape))[:, curve.cell]
        to_tilt = self.by_cell(self.shape * curve.lean * (to_mass - level))
        if self._factor is not None:
            to_mass = self._factor * (to_mass - level) + level
        return means, to_tilt, to_mass

    def _within(self, values: Floats) -> Floats:
        """Sums over each interval's spans, run from the top so that a far tail keeps its digits."""
        beyond = np.zeros((len(values), values.shape[1] + 1))
        np.cumsum(values[:, ::-1], axis=1, out=beyond[:, -2::-1])
        return beyond[:, self._first] - beyond[:, self._last]

    def _covering(self, values: Floats) -> Floats:
        """Sums over the intervals that cover each span."""
        return np.cumsum(values @ self._steps, axis=1)[:, :-1]


def _centred(values: Floats, share: Floats) -> Floats:
    return values - np.einsum("gi,gi->g", values, share)[:, None]
