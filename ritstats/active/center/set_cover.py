"""The largest distance, exactly: bisection on the distance within which k sites cover all rows."""

import numpy as np

from ...arrays import Mask, Positions
from ..budget import Budget
from ..geometry.distances import between
from ..geometry.pool import Pool
from ..median.greedy import TIE
from .local_search import center_bound, farthest_first, improve_center, largest_distance

_SEARCH_STEPS = 600


def solve_center(
    pool: Pool, spread: Positions, centres: Positions, budget: Budget
) -> tuple[Positions, float]:
    """The best choice found within the budget, from ``centres``, and a bound.

    Only the witnesses, a few rows that are hard to serve, have to be covered. A cover that leaves
    other rows out makes some of those witnesses too. ``spread`` is the choice of farthest-first.
    """
    k, sites = len(centres), np.flatnonzero(pool.allowed)
    cost = largest_distance(pool, centres)
    bound, witnesses = center_bound(pool, spread)
    while bound < cost and not budget.is_spent():
        lengths, caps = between(pool.points, witnesses, sites), pool.cap[witnesses]
        levels = np.append(lengths, caps)
        levels = np.sort(np.append(levels[(levels >= bound) & (levels < cost)], cost))
        levels = levels[np.append(np.diff(levels) > TIE * levels[1:], True)]  # the top of each tie
        if len(levels) == 1:
            return centres, cost
        # Covers are quick to find and slow to rule out, so aim high.
        place = (len(levels) - 2) * 3 // 4
        columns, certain = _find_cover(lengths[caps > levels[place]] <= levels[place], k, budget)
        if columns is None:
            if not certain:
                break
            bound = float(levels[place + 1])
            continue
        trial = farthest_first(pool, k, sites[columns])
        witnesses = np.union1d(witnesses, _left_out(pool, trial, levels[place]))
        trial = improve_center(pool, trial)[0]
        if (largest := largest_distance(pool, trial)) < cost:
            centres, cost = trial, largest
    return centres, min(bound, cost)


def _left_out(pool: Pool, centres: Positions, level: float) -> Positions:
    """For each centre, the farthest of its rows beyond ``level``."""
    (places,), (lengths,) = pool.distances(centres)
    rows = np.flatnonzero(lengths > level)
    rows = rows[np.argsort(-lengths[rows], kind="stable")]
    return rows[np.unique(places[rows], return_index=True)[1]]


def _find_cover(covers: Mask, k: int, budget: Budget) -> tuple[Positions | None, bool]:
    """At most ``k`` columns that cover every row, if found, and whether that answer is certain."""
    if not covers.any(axis=1).all():
        return None, True
    useful = _undominated(covers)
    columns, certain = _search_for_cover(covers[:, useful], k), True
    if columns is None:
        columns, certain = solve_cover(covers[:, useful], k, budget)
    return (None if columns is None else useful[columns]), certain


def solve_cover(covers: Mask, k: int, budget: Budget) -> tuple[Positions | None, bool]:
    """The same, by HiGHS."""
    from ..highs import solve_milp  # most proofs end without loading HiGHS

    rows, sites = covers.shape
    matrix = np.vstack([covers, np.ones(sites, bool)])
    lower, upper = np.r_[np.ones(rows), 0], np.r_[np.full(rows, np.inf), k]
    chosen, bound = solve_milp(
        matrix, lower, upper, np.ones(sites), sites, budget, mip_max_improving_sols=1
    )
    return chosen, chosen is not None or bound > k + 1e-6


def _undominated(covers: Mask) -> Positions:
    """The columns whose rows no other column covers all of, and one of each set of equals."""
    distinct = np.unique(np.packbits(covers, axis=0), axis=1, return_index=True)[1]
    ones = covers[:, distinct].astype(np.float32)
    shared = ones.T @ ones
    return distinct[(shared == shared.diagonal()[:, None]).sum(axis=1) == 1]


def _search_for_cover(covers: Mask, k: int) -> Positions | None:
    """Exchange columns, while rows that stay uncovered weigh more and more."""
    ones, weight = covers.T.astype(np.float64), np.ones(len(covers))
    chosen: list[int] = []
    times, dropped = np.zeros(len(covers)), None
    for _ in range(_SEARCH_STEPS + k):
        if times.all():
            return np.array(chosen, np.intp)
        if len(chosen) == k:
            older = chosen[:-1] or chosen
            dropped = chosen.pop(int((ones[older] @ (weight * (times == 1))).argmin()))
            times -= ones[dropped]
        missed = weight * (times == 0)
        gains = (ones @ missed) * ones[:, missed.argmax()]
        if dropped is not None:
            gains[dropped] = min(gains[dropped], 0.5)
        chosen.append(int(gains.argmax()))
        times += ones[chosen[-1]]
        weight += times == 0
    return None
