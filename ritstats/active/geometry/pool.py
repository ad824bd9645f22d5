"""The selection problem on plain arrays: distinct unlabelled rows, weighted by their copies."""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask, Positions
from .distances import nearest
from .kd_tree import spatial_order
from .points import PRECOMPUTED, SQUARED, Points, Tiles, as_tiles


class Pool(NamedTuple):
    """Each distinct row is both a row to be served and a site where a centre may open."""

    points: Points
    tiles: Tiles  # all of the points, in their own order
    weight: Floats  # the number of copies
    cap: Floats  # the distance to the labelled rows; without them, one that no distance exceeds
    allowed: Mask  # whether a centre may open here
    position: Positions  # where its first copy that may be chosen stands in the order of ties
    has_labels: bool

    def distances(self, centres: Positions, count: int = 1) -> tuple[Positions, Floats]:
        """Each row's ``count`` nearest centres and the distances to them, both (count, n).

        A centre is given by its place in ``centres``. Where the labelled rows are as near, the
        place is -1 and the distance is the cap.
        """
        order = np.argsort(centres)
        places, lengths = nearest(self.points, as_tiles(self.points, centres[order]), count)
        inside = lengths < self.cap
        return np.where(inside, order[places], -1), np.where(inside, lengths, self.cap)

    def cost(self, centres: Positions) -> float:
        """The total distance left when these centres are open."""
        return weighted_sum(self.weight, self.distances(centres)[1][0])

    def take(self, rows: Positions) -> "Pool":
        """The problem on these rows alone, which are in ascending order."""
        points = self.points.take(rows)
        tiles = as_tiles(points, np.arange(len(rows)))
        columns = self.weight[rows], self.cap[rows], self.allowed[rows], self.position[rows]
        return Pool(points, tiles, *columns, self.has_labels)


def weighted_sum(weight: Floats, values: Floats) -> float:
    """A dot product whose rounding, unlike that of BLAS, does not depend on the thread count."""
    return float((weight * values).sum())


def first_copies(points: Points, rows: Positions) -> Positions:
    """For each of ``rows``, the first of them that has the same coordinates."""
    if points.metric == PRECOMPUTED or np.diff(np.sort(points.exact[rows, 0])).all():
        return rows
    values = points.exact[rows] + 0.0  # so that -0.0 and 0.0 are alike
    _, first, same = np.unique(values.view(f"V{values.strides[0]}")[:, 0], True, True)
    return rows[first[same]]


def nearest_among(points: Points, targets: Positions) -> tuple[Positions, Floats]:
    """Each row's nearest target, the first among equals, and the distance to it."""
    distinct = np.unique(first_copies(points, np.sort(targets)))
    tiles = as_tiles(points, spatial_order(points, distinct))
    places, lengths = nearest(points, tiles, 1)
    return tiles.rows[places[0]], lengths[0]


def build_pool(points: Points, labeled: Mask, allowed: Mask, order: Positions) -> Pool:
    """The problem of serving the unlabelled rows from centres among the ``allowed`` ones.

    Among equally good rows, the one that comes first in ``order`` is chosen.
    """
    n = len(labeled)
    places = np.flatnonzero(~labeled[order])
    rows = order[places]
    first = first_copies(points, rows)
    copies = np.bincount(first, minlength=n)
    position = np.full(n, n)
    np.minimum.at(position, first[allowed[rows]], places[allowed[rows]])
    distinct = np.sort(rows) if points.metric == PRECOMPUTED else rows[first == rows]
    sites = spatial_order(points, distinct)
    if has_labels := len(rows) < n:
        cap = nearest_among(points, np.flatnonzero(labeled))[1]
    else:
        cap = _beyond_every_distance(points)
    if points.metric != PRECOMPUTED or len(sites) < n:
        points = points.take(sites)
    tiles = as_tiles(points, np.arange(len(sites)))
    weight = copies[sites].astype(np.float64)
    return Pool(points, tiles, weight, cap[sites], position[sites] < n, position[sites], has_labels)


def _beyond_every_distance(points: Points) -> Floats:
    if points.metric == PRECOMPUTED:
        return points.exact.max(axis=1)
    if points.metric == SQUARED:
        return np.full(len(points.norm), 2.5)
    return (points.norm + points.norm.max()) * (1 + 1e-9)
