"""The total distance on pools where a pass over all pairs would take too long.

The search runs on a weighted sample. Its centres then drift freely over all the rows, as in
k-means, and land on the nearest sites. Sites lie far apart in many dimensions, so centres that
stay on them cannot make the small joint moves that free ones can.
"""

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from ..geometry.distances import nearest
from ..geometry.kd_tree import spatial_order
from ..geometry.points import EUCLIDEAN, L1, PRECOMPUTED, Points, as_tiles, round_off
from ..geometry.pool import Pool

_MOST_WORK = 2e11  # pairs × (columns + 3): a pass of a few seconds
_BATCH = 100  # rows for each centre in a step of the drift
_STEPS = (20, 4, 4, 4)  # before each landing


def automatic_sample_size(pool: Pool, k: int) -> int:
    """How many rows to search among: all of them, unless that would take minutes."""
    n = len(pool.cap)
    affordable = int(np.sqrt(_MOST_WORK / (pool.points.rough.shape[1] + 2)))
    size = max(min(max(20 * k, 10_000), affordable), 3 * k)
    return n if n <= max(affordable, 2 * size) else size


def draw_sample(pool: Pool, k: int, size: int, rng: np.random.Generator) -> tuple[Pool, Positions]:
    """A pool of about ``size`` rows whose costs estimate the whole one's, and which rows it has.

    Rows that are far from k random centres, or share one with few others, are drawn more often
    and weigh less. So a small, distant group is not missed.
    """
    seeds = rng.choice(np.flatnonzero(pool.allowed), k, replace=False)
    (places,), (lengths,) = pool.distances(seeds)
    in_cluster = np.bincount(places + 1, pool.weight)[places + 1]
    kinds = pool.weight, pool.weight * lengths, pool.weight / in_cluster
    share = np.sum([each / each.sum() for each in kinds if each.any()], axis=0)
    chance = np.minimum(size * share / share.sum(), 1)
    drawn = rng.random(len(chance)) < chance
    weight = np.where(drawn, pool.weight / chance, 0)
    drawn[seeds] = True  # so that k sites are allowed, whatever was drawn
    rows = np.flatnonzero(drawn)
    return pool.take(rows)._replace(weight=weight[rows]), rows


def drift(pool: Pool, centres: Positions, rng: np.random.Generator) -> Positions:
    """Better centres, by Lloyd's steps on batches of rows; or the same, if those are not better.

    They land in groups, those nearest to a site first, so that the rest can make up for it.
    """
    if pool.points.metric == PRECOMPUTED:
        return centres
    n, k = len(pool.cap), len(centres)
    points = pool.points.take(np.r_[np.arange(n), centres])  # the last k rows are free to move
    sites = pool.tiles if pool.allowed.all() else as_tiles(points, np.flatnonzero(pool.allowed))
    copies = np.cumsum(pool.weight)
    landed = np.full(k, -1)
    for stage, steps in enumerate(_STEPS):
        for step in range(steps):
            draws = np.sort(rng.random(min(n, _BATCH * max(k, 200)))) * copies[-1]
            pace = min(1.0, 0.3 + (steps - step - 1) / 10)  # short last steps average the batches
            rows = np.searchsorted(copies, draws)
            _lloyd_step(pool, points, rows, np.where(landed < 0, pace, 0.0))
        moving = np.flatnonzero(landed < 0)
        (places,), (lengths,) = nearest(points, sites, 1, n + moving)
        first = np.argsort(lengths, kind="stable")[: -(-len(moving) // (len(_STEPS) - stage))]
        landed[moving[first]] = sites.rows[places[first]]
        points.exact[n + moving[first]] = points.exact[landed[moving[first]]]
        round_off(points, n)
    # Two centres may land on one site. Sites from the sample's choice make up the number.
    landed = pd.unique(np.r_[landed, centres])[:k]
    return landed if pool.cost(landed) < pool.cost(centres) else centres


def _lloyd_step(pool: Pool, points: Points, rows: Positions, pace: Floats) -> None:
    """Move each free point, by its ``pace``, towards the middle of the ``rows`` that it serves."""
    n = len(pool.cap)
    tiles = as_tiles(points, spatial_order(points, np.arange(n, len(points.exact))))
    (places,), (lengths,) = nearest(points, tiles, 1, rows)
    served = lengths < pool.cap[rows]
    owner, values = tiles.rows[places[served]], pd.DataFrame(points.exact[rows[served]])
    if points.metric == L1:
        middle = values.groupby(owner).median()
    else:  # Weiszfeld's step towards the geometric median, or the mean for squared distances
        apart = np.maximum(lengths[served], lengths.mean() / 100 + 1e-300)
        pull = pd.Series(apart ** -float(points.metric == EUCLIDEAN))
        sums = values.mul(pull, axis=0).groupby(owner).sum()
        middle = sums.div(pull.groupby(owner).sum(), axis=0)
    moved = middle.index.to_numpy()
    points.exact[moved] += pace[moved - n, None] * (middle.to_numpy() - points.exact[moved])
    round_off(points, n)
