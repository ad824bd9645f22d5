"""Each group's share above each of a few knots, with its sampling covariance.

For one set of brackets the knots are its edges, and the shares are read off. Overlapping
intervals, and exact values among intervals, are fitted by maximum likelihood.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ..arrays import Floats
from .batches import Batch
from .scale import Scale

_MOST_EDGES = 40
_COMMON_EDGE = 0.03  # the share of the intervals that must end at a value to make it a knot
_ADDED = 2.0  # observations shared among the cells, so that an empty one has a shape too
_MOST_STEPS = 200


@dataclass(frozen=True)
class Cells:
    """The fit of one batch.

    Attributes
    ----------
    above : array of shape (groups, knots)
    covariance : array of shape (groups, knots, knots)
        Of ``above``, for one observation.
    slopes : sparse array of shape (intervals, knots)
        The derivatives of each interval's ``probability`` in ``above``.
    """

    knots: Floats
    scale: Scale
    size: Floats
    above: Floats
    covariance: Floats
    slopes: sparse.csr_array
    probability: Floats

    @property
    def informative_size(self) -> Floats:
        """How many exact observations would give the shares as precisely."""
        binomial = np.sum(self.above * (1 - self.above), axis=1)
        return self.size * binomial / np.einsum("gkk->g", self.covariance)

    def influence(self, gradient: Floats) -> Floats:
        """Each interval's influence, up to a constant, on a function of each group's ``above``."""
        direction = np.einsum("gkl,gl->gk", self.covariance, gradient)
        return (self.slopes @ direction.T).T / self.probability


def choose_knots(batch: Batch, least: float, greatest: float) -> Floats:
    """The edges of the intervals or, of many, the common ones; and quantiles of the rest."""
    share, exact = batch.size @ batch.share, batch.exact
    ends, weight = np.append(batch.lower[~exact], batch.upper[~exact]), np.tile(share[~exact], 2)
    inside = (ends > least) & (ends < greatest)
    edges, edge = np.unique(ends[inside], return_inverse=True)
    if len(edges) > _MOST_EDGES:
        at_edge, count = np.bincount(edge, weight[inside]), share[~exact].sum()
        levels = np.linspace(0, 1, np.clip(round(2 * np.cbrt(count)), 3, 30))
        is_common = at_edge >= max(_COMMON_EDGE * count, 3)
        is_common[[0, -1]] = True  # so that no interval ends inside an outer cell
        edges = np.union1d(edges[is_common], _quantiles(edges, at_edge, levels[1:-1]))
    is_value = exact & (batch.lower > least) & (batch.lower < greatest)
    if (count := share[is_value].sum()) == 0 or (count < 10 and len(edges) >= 2):
        return edges
    reach = logit(np.clip(1 - 5 / count, 0.7, 0.995))
    levels = expit(np.linspace(-reach, reach, np.clip(round(2 * np.cbrt(count)), 2, 20)))
    return np.union1d(edges, _quantiles(batch.lower[is_value], share[is_value], levels))


def _quantiles(ordered: Floats, counts: np.ndarray, levels: Floats) -> Floats:
    return ordered[np.searchsorted(np.cumsum(counts), levels * counts.sum())]


def fit_cells(batch: Batch, knots: Floats, scale: Scale, closed: str) -> Cells:
    """The shares above two or more knots, none of which lies inside an interval's outer cell."""
    count = len(knots)
    first, last = _places(batch, knots, scale, closed)
    levels = _interpolation(first, count) - _interpolation(last, count)
    slopes, constant = sparse.csr_array(levels[:, 1:-1]), levels[:, [0]].toarray().ravel()
    added = np.minimum(_ADDED / (count + 1) / batch.size, 0.1)[:, None]
    is_whole = last - first == count + 1
    if (is_whole | ((last - first == 1) & (first == np.floor(first)))).all():
        cell = sparse.csr_array((~is_whole * 1.0, (np.arange(len(first)), first.astype(int))),
                                (len(first), count + 1))  # fmt: skip
        mass = batch.share @ cell + added
        total = mass.sum(axis=1, keepdims=True)
        above = np.cumsum(mass[:, :0:-1], axis=1)[:, ::-1] / total
        rows, columns = above[:, :, None], above[:, None, :]
        covariance = (np.minimum(rows, columns) - rows * columns) / total[:, :, None]
    else:
        own = sparse.eye_array(count + 1, count, k=-1) - sparse.eye_array(count + 1, count)
        matrix = sparse.vstack([slopes, own], format="csr")
        offset = np.concatenate([constant, [1.0], np.zeros(count)])
        weights = np.hstack([batch.share, np.repeat(added, count + 1, axis=1)])
        fits = [_maximise(matrix, offset, weight) for weight in weights]
        above, covariance = (np.array(each) for each in zip(*fits, strict=True))
    return Cells(knots, scale, batch.size, above, covariance, slopes, above @ slopes.T + constant)


def _places(batch: Batch, knots: Floats, scale: Scale, closed: str) -> tuple[Floats, Floats]:
    """Where the intervals start and stop, counted in cells. An exact value takes its whole cell."""
    count, exact = len(knots), batch.exact

    def place(y: Floats) -> Floats:
        return np.interp(y, knots, np.arange(1, count + 1), left=0, right=count + 1)

    # Values on the edge of an open bracket are those that the bracket does not hold.
    cell = np.searchsorted(knots, batch.lower, side="right" if closed == "left" else "left")
    first = np.where(exact, cell, place(batch.lower))
    last = np.where(exact, cell + 1, place(batch.upper))
    # A pile at an end of the range, such as incomes of 0, says nothing of the shape of the rest.
    at_end = exact & ((batch.lower == scale.least) | (batch.lower == scale.greatest))
    return np.where(at_end, 0, first), np.where(at_end, count + 1, last)


def _interpolation(place: Floats, count: int) -> sparse.csr_array:
    """The matrix that takes the shares above the least value, each knot and the greatest."""
    cell = np.minimum(place.astype(np.intp), count)
    values = np.column_stack([1 - (place - cell), place - cell]).ravel()
    columns = np.column_stack([cell, cell + 1]).ravel()
    return sparse.csr_array(
        (values, columns, np.arange(0, len(values) + 1, 2)), (len(place), count + 2)
    )


def _maximise(matrix: sparse.csr_array, offset: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Newton's method on the sum of ``weight * log(matrix @ above + offset)``, which is concave.

    The last rows are the cells' own. Their weight keeps each cell's share above 0, and is lowered
    to its value by degrees, as in an interior-point method.
    """
    count = matrix.shape[1]
    above, transposed = np.linspace(1, 0, count + 2)[1:-1], matrix.T.tocsr()
    weight, added, floor = weight.copy(), weight[-1], 0.01 / count
    for _ in range(_MOST_STEPS):
        weight[-count - 1 :] = max(added, floor)
        probability = matrix @ above + offset
        gradient = transposed @ (weight / probability)
        information = transposed.multiply(weight / probability**2) @ matrix
        covariance = np.linalg.inv(information.toarray())
        step = covariance @ gradient
        gain = step @ gradient
        if floor <= added and gain < 1e-8 * added:
            return above, covariance
        change, length = matrix @ step / probability, 1.0
        while length * change.min() < -0.99 or (
            gain > 1e-12 and np.sum(weight * np.log1p(length * change)) < 0
        ):
            length /= 2
        above = above + length * step
        floor *= 0.1 if gain < floor else 1
    raise ValueError(
        f"The shares of overlapping intervals did not converge in {_MOST_STEPS} steps. Round the "
        "ends of the intervals to fewer distinct values."
    )
