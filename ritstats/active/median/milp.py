"""k-median as a mixed-integer program, reduced by the Lagrangian bound."""

from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Positions
from ..budget import Budget
from ..highs import solve_milp
from .lagrangian import Relaxation


def solve_median_milp(
    problem: Relaxation, price: Floats, known: Positions, ceiling: float, budget: Budget
) -> tuple[Positions, float]:
    """The best sites found from the ``known`` ones, and a bound on the cost of any better.

    The variables are y (a site opens), x (a row goes to a site) and z (a row pays its cap), with
    sum(y) = k, x <= y, and each row's x and z adding to 1. An x or z is left out where, at these
    prices, using it would lift the Lagrangian bound past ``ceiling``, which the known sites meet.
    """
    n, sites, weight = len(price), len(problem.free), problem.weight
    row = np.repeat(np.arange(n), np.diff(problem.start))
    site = np.searchsorted(problem.free, problem.site)
    excess = weight[row] * (problem.length - price[row])
    gains = np.bincount(site, np.maximum(-excess, 0), sites)
    best = np.sort(gains)[sites - problem.k :]
    room = ceiling - ((weight * price).sum() - best.sum())
    kept = np.maximum(excess, 0) + np.maximum(best[0] - gains[site], 0) <= room
    row, site, length, pairs = row[kept], site[kept], problem.length[kept], int(kept.sum())
    capped = np.flatnonzero(weight * (problem.cap - price) <= room)
    matrix = sparse.block_array(
        [
            [np.ones((1, sites)), None, None],
            [None, _one_hot(row, n), _one_hot(capped, n)],
            [-_one_hot(site, sites).T, sparse.eye_array(pairs), None],
        ]
    )
    lower = np.r_[problem.k, np.ones(n), np.full(pairs, -np.inf)]
    upper = np.r_[problem.k, np.ones(n), np.zeros(pairs)]
    costs = np.r_[np.zeros(sites), weight[row] * length, (weight * problem.cap)[capped]]

    y, x = np.isin(problem.free, known), np.zeros(pairs)
    usable = np.flatnonzero(y[site])
    served, nearest = np.unique(row[usable], return_index=True)
    x[usable[nearest]] = 1
    start = np.r_[y, x, ~np.isin(capped, served)]
    # HiGHS's tolerances are absolute, so the costs go on a scale where those are negligible.
    scale = 1e5 / ceiling
    chosen, bound = solve_milp(matrix, lower, upper, costs * scale, sites, budget, start)
    return (known, -np.inf) if chosen is None else (problem.free[chosen], bound / scale)


def _one_hot(rows: Positions, height: int) -> Any:
    """A matrix with one column for each of ``rows``, which holds a 1 in that row."""
    entries = np.ones(len(rows)), (rows, np.arange(len(rows)))
    return sparse.csc_array(entries, shape=(height, len(rows)))
