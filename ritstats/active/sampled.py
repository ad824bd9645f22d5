"""The total distance on pools where a pass over all pairs would take too long.

The search runs on a weighted sample. Each centre then moves to the best of the sites around it,
judged on all the rows that it serves first or second.
"""

import numpy as np

from ..arrays import Positions
from .greedy import TIE
from .points import as_tiles
from .pool import Pool, weighted_sum
from .scan import between, limits, rough_gains

_MOST_WORK = 2e11  # pairs × (columns + 3): a pass of a few seconds
_CANDIDATES = 256
_ROUNDS = 8
_SETTLED = 5e-4


def automatic_sample_size(pool: Pool, k: int) -> int:
    """How many rows to search among: all of them, unless that would take minutes."""
    n = len(pool.cap)
    affordable = int(np.sqrt(_MOST_WORK / (pool.points.rough.shape[1] + 2)))
    size = max(min(max(20 * k, 10_000), affordable), 3 * k)
    return n if n <= max(affordable, 2 * size) else size


def draw_sample(pool: Pool, k: int, size: int, rng: np.random.Generator) -> tuple[Pool, Positions]:
    """A pool of about ``size`` rows whose costs estimate the whole one's, and which rows it has.

    Rows far from k random centres are drawn more often and weigh less, so that a small, distant
    group is not missed.
    """
    seeds = rng.choice(np.flatnonzero(pool.allowed), k, replace=False)
    mass = pool.weight * pool.distances(seeds)[1][0]
    share = pool.weight / pool.weight.sum() + (mass / mass.sum() if mass.any() else 0)
    chance = np.minimum(size * share / share.sum(), 1)
    drawn = rng.random(len(chance)) < chance
    weight = np.where(drawn, pool.weight / chance, 0)
    drawn[seeds] = True  # so that k sites are allowed, whatever was drawn
    rows = np.flatnonzero(drawn)
    return pool.take(rows)._replace(weight=weight[rows]), rows


def refine(pool: Pool, centres: Positions, most: int | None = None) -> tuple[Positions, int]:
    """Move centres to nearby sites while that helps. Return the centres and the moves made."""
    centres, made, cost = centres.copy(), 0, np.inf
    free = pool.allowed.copy()
    free[centres] = False
    for _ in range(_ROUNDS):
        places, lengths = pool.distances(centres, 2)
        before, cost = cost, weighted_sum(pool.weight, lengths[0])
        if cost >= before * (1 - _SETTLED):
            break
        # Moves keep each row's two centres, whose nearer one bounds its true distance.
        n, lengths = len(free), lengths.reshape(-1)
        order = np.argsort(
            places.reshape(-1).astype(np.min_scalar_type(-len(centres))), kind="stable"
        )
        ends = np.cumsum(np.bincount(places.reshape(-1) + 1, minlength=len(centres) + 1))
        for place in range(len(centres)):
            if made == most:
                return centres, made
            links = order[ends[place] : ends[place + 1]]
            rows, other = links % n, lengths[(links + n) % (2 * n)]
            if (move := _best_move(pool, rows, lengths[links], other, free)) is not None:
                free[centres[place]], free[move[0]] = True, False
                centres[place], lengths[links] = move
                made += 1
    return centres, made


def _best_move(
    pool: Pool, rows: Positions, own: np.ndarray, other: np.ndarray, free: np.ndarray
) -> tuple[int, np.ndarray] | None:
    """A better site for the centre at distances ``own`` from ``rows``, and its distances."""
    open_to = np.flatnonzero(free[rows])
    if not len(open_to):
        return None
    if len(open_to) > _CANDIDATES:
        open_to = open_to[np.argpartition(own[open_to], _CANDIDATES)[:_CANDIDATES]]
    points, weight, everyone = pool.points.take(rows), pool.weight[rows], np.arange(len(rows))
    limit = limits(points, other)
    gains = rough_gains(points, as_tiles(points, open_to), weight, everyone, 0 * limit, limit)
    # The margin hides the order in which threads added their sums.
    best = open_to[np.argmax(gains >= gains.max() * (1 - 1e-9), keepdims=True)]
    new = np.minimum(between(points, everyone, best)[:, 0], pool.cap[rows])
    now, after = (weighted_sum(weight, np.minimum(each, other)) for each in (own, new))
    return (rows[best[0]], new) if after < now * (1 - TIE) else None
