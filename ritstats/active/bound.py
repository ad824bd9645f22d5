"""A certificate for the total distance on pools too large to solve exactly."""

import numpy as np

from ..arrays import Positions
from .budget import Budget
from .greedy import gain_ceilings
from .lagrangian import Ascent, Relaxation, advance, begin_ascent, climb, relax
from .neighbours import MOST_PAIRS, count_pairs, find_neighbours
from .pool import Pool
from .scan import limits

_STEPS = 60
_PATIENCE = 4


def median_bound(pool: Pool, centres: Positions, budget: Budget) -> float:
    """A number that no choice of as many sites can cost less than."""
    k, cost = len(centres), pool.cost(centres)
    lengths = pool.distances(centres, 3)[1]
    pairs = count_pairs(pool, lengths[-1])
    listed = pairs <= MOST_PAIRS // 2  # sorting them makes a second copy
    if listed:
        problem = relax(pool, find_neighbours(pool, lengths[-1], pairs), k)
    else:
        none = np.empty(0, np.intp)
        free = np.flatnonzero(pool.allowed)
        problem = Relaxation(
            k, pool.weight, pool.cap, none, none.astype(np.uint32), np.empty(0), free
        )
    ascent = begin_ascent(lengths[1], 0.3)
    for _ in range(_STEPS):
        if listed:
            spent = climb(problem, ascent, cost, cost, 1, _PATIENCE)
        else:
            spent = _streamed_step(pool, problem, ascent, cost)
        if spent or budget.is_spent():
            break
    return min(max(ascent.bound, 0.0), cost)


def _streamed_step(pool: Pool, problem: Relaxation, ascent: Ascent, cost: float) -> bool:
    """A step that keeps no lists, and so costs a pass. Overstated gains keep the bound valid."""
    gains = gain_ceilings(pool, limits(pool.points, ascent.price))
    best = problem.free[np.argpartition(-gains[problem.free], problem.k - 1)[: problem.k]]
    chosen = np.isin(np.arange(len(gains)), best)
    served = (pool.distances(best, min(problem.k, 8))[1] < ascent.price).sum(axis=0, dtype=float)
    return advance(problem, ascent, gains, chosen, served, cost, _PATIENCE)
