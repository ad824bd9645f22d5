"""A certificate for the total distance on pools too large to solve exactly.

It is the bound of :mod:`.lagrangian` after a few dozen steps, too few to repay sorting the lists.
"""

import numpy as np

from ...arrays import Floats, Mask, Positions
from ...numerics.kernels import kernel
from ..budget import PROOF, Budget
from ..geometry.distances import limits
from ..geometry.neighbours import (
    MOST_PAIRS,
    Neighbours,
    count_pairs,
    entries,
    exact_gains,
    find_neighbours,
)
from ..geometry.pool import Pool
from .greedy import gain_ceilings
from .lagrangian import advance, begin_ascent

_WORK = 40_000_000  # steps × pairs
_FEWEST_STEPS, _MOST_STEPS = 20, 600
_CLOSE = 0.018  # past the steps that are cheap, the climb goes on only while the gap is wider


def median_bound(pool: Pool, centres: Positions, budget: Budget) -> float:
    """A number that no choice of as many sites can cost less than."""
    k, cost = len(centres), pool.cost(centres)
    _, second, third = pool.distances(centres, 3)[1]
    # Good prices seldom pass the distance to the second centre, but may where that is cheap.
    cap = third if count_pairs(pool, third) * _FEWEST_STEPS < _WORK / 2 else second
    pairs = count_pairs(pool, cap)
    lists = find_neighbours(pool, cap, pairs) if pairs <= MOST_PAIRS else None
    steps = int(np.clip(_WORK // (pairs + 1), _FEWEST_STEPS, _MOST_STEPS))
    ascent, earlier = begin_ascent(second, 0.3), 0.0
    for step in range(1, _MOST_STEPS + 1):
        if lists is None:  # a pass over all pairs; overstated gains keep the bound valid
            gains = np.where(
                pool.allowed, gain_ceilings(pool, limits(pool.points, ascent.price)), -1
            )
        else:
            gains = exact_gains(pool, lists, ascent.price)
        best, chosen = np.argpartition(gains, -k)[-k:], np.zeros(len(gains), bool)
        chosen[best] = True
        if lists is None:
            served = (pool.distances(best, min(k, 8))[1] < ascent.price).sum(axis=0, dtype=float)
        else:
            served = _count_serving(lists, chosen, ascent.price)
        spent = advance(ascent, pool.weight, cap, gains, chosen, served, cost, max(steps // 12, 5))
        if spent or cost - ascent.bound <= PROOF * cost or budget.is_spent():
            break
        if step % 10 == 0:
            gap = cost - ascent.bound
            if step >= steps and (gap < _CLOSE * cost or ascent.bound - earlier < gap / 200):
                break
            earlier = ascent.bound
    return min(max(ascent.bound, 0.0), cost)


@kernel
def _count_serving(lists: Neighbours, chosen: Mask, price: Floats) -> Floats:
    served = np.zeros(len(price))
    for row in range(len(price)):
        for e in entries(lists, row):
            if chosen[lists.site[e]] and lists.length[e] < price[row]:
                served[row] += 1
    return served
