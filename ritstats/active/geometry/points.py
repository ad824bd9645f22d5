"""Rows as points, and the two ways to measure between them.

Every pair is first measured roughly: in float32, against a tile of 64 points at once. A rough
distance only ever rules a pair out, with a margin that covers its rounding (:func:`loosen`).
Whatever decides a choice or enters a cost is then measured again in float64 (:func:`distance`).
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Positions
from ...numerics.kernels import helper, kernel, summing_helper
from .simd import TILE, Vector, below, larger, load, root, splat

L1, EUCLIDEAN, SQUARED, PRECOMPUTED = range(4)

Singles = NDArray[np.float32]


class Points(NamedTuple):
    """Rows in both precisions."""

    metric: int
    exact: Floats  # (n, d), or the n × n distances
    rough: Singles  # (n, d + 1): centred coordinates, then their sum
    norm: Floats  # (n,) the size that each row's rounding errors scale with
    origin: Floats  # (d,) where the rough coordinates are centred
    rounding: float  # a rough distance is within rounding × (norm + distance) of the true one

    def take(self, rows: Positions) -> "Points":
        """These rows alone, in this order."""
        exact = self.exact[np.ix_(rows, rows) if self.metric == PRECOMPUTED else rows]
        return self._replace(exact=exact, rough=self.rough[rows], norm=self.norm[rows])


class Tiles(NamedTuple):
    """Some of the points, laid out to be measured against, 64 at a time."""

    rows: Positions  # the point in each lane
    values: Singles  # (tiles, d + 1, 64): coordinates, then the value that a sum starts from
    boxes: Singles  # (tiles / 64, d, 2, 64): each tile's lowest and highest coordinates


def as_points(values: Floats, metric: int) -> Points:
    """Hold finite coordinates, or a matrix of distances, in both precisions."""
    n = len(values)
    exact = np.require(values if values.size else np.zeros((n, 1)), np.float64, ["C", "W"])
    d = 0 if metric == PRECOMPUTED else exact.shape[1]
    sample = np.sort(exact[:: max(1, n // 64), :d], axis=0)
    origin, rough = sample[len(sample) // 2].copy(), np.empty((n, d + 1), np.float32)
    points = Points(metric, exact, rough, np.empty(n), origin, (2 * d + 10) * 2.0**-23)
    round_off(points, 0)
    return points


@kernel
def round_off(points: Points, start: int) -> None:
    """Fill in the rough form of the rows from ``start`` on, from their exact form."""
    d = len(points.origin)
    for i in range(start, len(points.exact)):
        signed = size = 0.0
        for f in range(d):
            points.rough[i, f] = value = points.exact[i, f] - points.origin[f]
            signed += value
            size += abs(value)
        # Squared distances serve the cosine, whose points lie within the unit ball.
        points.rough[i, d], points.norm[i] = signed, 4.0 if points.metric == SQUARED else size


def as_tiles(points: Points, rows: Positions) -> Tiles:
    """Lay out ``rows`` in tiles. Spare lanes are infinitely far from everything."""
    count = -(-len(rows) // TILE)
    depth = len(points.exact) if points.metric == PRECOMPUTED else points.rough.shape[1]
    values = _aligned((count, depth, TILE))
    boxes = _aligned((-(-count // TILE), points.rough.shape[1] - 1, 2, TILE))
    tiles = Tiles(np.require(rows, np.intp, ["C", "W"]), values, boxes)
    _fill_tiles(points, tiles)
    return tiles


def _aligned(shape: tuple[int, ...]) -> Singles:
    """Zeros that start on a cache line: a vector that straddles two loads at half the speed."""
    size = math.prod(shape)
    room = np.zeros(size + 16, np.float32)
    start = -room.ctypes.data % 64 // room.itemsize
    return room[start : start + size].reshape(shape)


@kernel
def _fill_tiles(points: Points, tiles: Tiles) -> None:
    rows, values, boxes = tiles
    d = points.rough.shape[1] - 1
    for t in range(len(values)):
        filled = min(TILE, len(rows) - t * TILE)
        if points.metric == PRECOMPUTED:
            for i in range(len(points.exact)):
                for lane in range(TILE):
                    inside = lane < filled
                    values[t, i, lane] = (
                        points.exact[i, rows[t * TILE + lane]] if inside else np.inf
                    )
            continue
        for f in range(d):
            low, high = np.float32(np.inf), np.float32(-np.inf)
            for lane in range(filled):
                values[t, f, lane] = value = points.rough[rows[t * TILE + lane], f]
                low, high = min(low, value), max(high, value)
            boxes[t // TILE, f, 0, t % TILE], boxes[t // TILE, f, 1, t % TILE] = low, high
        for lane in range(TILE):
            if lane >= filled:
                values[t, d, lane] = np.inf
            elif points.metric == L1:
                values[t, d, lane] = -0.5 * points.rough[rows[t * TILE + lane], d]


@summing_helper
def distance(points: Points, row: int, site: int) -> float:
    """The float64 distance from ``row`` to ``site``."""
    exact, i, j, total = points.exact, np.uintp(row), np.uintp(site), 0.0
    if points.metric == PRECOMPUTED:
        return exact[i, j]
    if points.metric == L1:
        for f in range(exact.shape[1]):
            total += abs(exact[i, f] - exact[j, f])
        return total
    for f in range(exact.shape[1]):
        total += (exact[i, f] - exact[j, f]) ** 2
    return np.sqrt(total) if points.metric == EUCLIDEAN else total


@helper
def loosen(points: Points, row: int, radius: float) -> np.float32:
    """A limit that the rough distance of every point within ``radius`` of ``row`` is below."""
    # The last term covers squares too small for float32.
    return np.float32(radius + points.rounding * (points.norm[row] + radius) + 2.0**-60)


@helper
def rough_distances(points: Points, tiles: Tiles, t: int, a: int, b: int) -> tuple[Vector, Vector]:
    """Rough distances from rows ``a`` and ``b`` to tile ``t``. Two rows share each load."""
    rough, values = points.rough, tiles.values
    d = rough.shape[1] - 1
    start = t * values.shape[1] * TILE
    if points.metric == PRECOMPUTED:
        return load(values, start + a * TILE), load(values, start + b * TILE)
    i, j = np.uintp(a), np.uintp(b)
    from_a = from_b = load(values, start + d * TILE)
    if points.metric == L1:
        # |x - y| = 2 max(x, y) - x - y takes two instructions a coordinate, not three.
        for f in range(d):
            column = load(values, start + f * TILE)
            from_a = from_a + larger(column, splat(rough[i, f]))
            from_b = from_b + larger(column, splat(rough[j, f]))
        two = splat(np.float32(2))
        return two * from_a + splat(-rough[i, d]), two * from_b + splat(-rough[j, d])
    for f in range(d):
        column = load(values, start + f * TILE)
        step_a, step_b = column - splat(rough[i, f]), column - splat(rough[j, f])
        from_a, from_b = from_a + step_a * step_a, from_b + step_b * step_b
    return (root(from_a), root(from_b)) if points.metric == EUCLIDEAN else (from_a, from_b)


@helper
def tiles_in_reach(points: Points, tiles: Tiles, group: int, row: int, limit: np.float32) -> int:
    """A mask of the tiles in a group of 64 whose boxes come within ``limit`` of ``row``."""
    d = points.rough.shape[1] - 1
    zero = sums = splat(np.float32(0))
    for f in range(d):
        start, value = (group * d + f) * 2 * TILE, splat(points.rough[row, f])
        low, high = load(tiles.boxes, start), load(tiles.boxes, start + TILE)
        step = larger(larger(low - value, value - high), zero)
        sums = sums + (step if points.metric == L1 else step * step)
    mask = below(sums, splat(limit * limit if points.metric == EUCLIDEAN else limit))
    spare = (group + 1) * TILE - len(tiles.values)
    return mask & ((1 << (TILE - spare)) - 1) if spare > 0 else mask
