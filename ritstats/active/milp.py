"""The mixed-integer programs that HiGHS solves."""

from threading import Event
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask, Positions
from ..threads import in_background
from .budget import Budget
from .lagrangian import Relaxation

_BRANCH_COST = 20  # a branch in HiGHS takes about as long as this many of ours

# Good solutions were sought and the model reduced beforehand, so the time goes to the proof.
_PROOF_ONLY = {
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_allow_restart": False,
    "mip_pscost_minreliable": 0,
    "mip_rel_gap": 0.0,
    "mip_detect_symmetry": False,
    "presolve": "off",
}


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
    chosen, bound = _solve(matrix, lower, upper, costs * scale, sites, _PROOF_ONLY, budget, start)
    return (known, -np.inf) if chosen is None else (problem.free[chosen], bound / scale)


def _one_hot(rows: Positions, height: int) -> Any:
    """A matrix with one column for each of ``rows``, which holds a 1 in that row."""
    entries = np.ones(len(rows)), (rows, np.arange(len(rows)))
    return sparse.csc_array(entries, shape=(height, len(rows)))


def solve_cover(covers: Mask, k: int, budget: Budget) -> tuple[Positions | None, bool]:
    """At most ``k`` columns that cover every row, if found, and whether that answer is certain."""
    rows, sites = covers.shape
    matrix = sparse.csc_array(np.vstack([covers, np.ones(sites, bool)]), dtype=float)
    lower, upper = np.r_[np.ones(rows), 0], np.r_[np.full(rows, np.inf), k]
    options = {**_PROOF_ONLY, "mip_max_improving_sols": 1}
    chosen, bound = _solve(matrix, lower, upper, np.ones(sites), sites, options, budget)
    return chosen, chosen is not None or bound > k + 1e-6


def _solve(
    matrix: Any,
    lower: Floats,
    upper: Floats,
    costs: Floats,
    binary: int,
    options: dict[str, Any],
    budget: Budget,
    start: Floats | None = None,
) -> tuple[Positions | None, float]:
    """Minimise over [0, 1]. Return which of the first ``binary`` columns are 1, and a bound.

    The bound is on any better solution, so it is infinite once the search is complete.
    """
    matrix, columns = sparse.csc_array(matrix), len(costs)
    model = highspy.HighsLp()
    model.num_row_, model.num_col_ = matrix.shape
    model.col_cost_, model.col_lower_, model.col_upper_ = costs, np.zeros(columns), np.ones(columns)
    model.row_lower_, model.row_upper_ = lower, upper
    model.a_matrix_.start_, model.a_matrix_.index_ = matrix.indptr, matrix.indices
    model.a_matrix_.value_ = matrix.data
    kinds = highspy.HighsVarType
    model.integrality_ = [kinds.kInteger] * binary + [kinds.kContinuous] * (columns - binary)
    solver = highspy.Highs()
    limits = {"time_limit": budget.seconds(), "mip_max_nodes": budget.branches // _BRANCH_COST + 1}
    for name, value in {"output_flag": False, **limits, **options}.items():
        solver.setOptionValue(name, value)
    solver.passModel(model)
    if start is not None:
        solution = highspy.HighsSolution()
        solution.col_value = start
        solver.setSolution(solution)
    _run_interruptibly(solver)
    status, info, statuses = solver.getModelStatus(), solver.getInfo(), highspy.HighsModelStatus
    budget.branches -= _BRANCH_COST * max(info.mip_node_count, 1)
    if status == statuses.kInfeasible:
        return None, np.inf
    if status not in (statuses.kOptimal, statuses.kTimeLimit, statuses.kSolutionLimit):
        return None, -np.inf
    if info.primal_solution_status != highspy.kSolutionStatusFeasible:
        return None, info.mip_dual_bound
    values = np.asarray(solver.getSolution().col_value[:binary])
    bound = np.inf if status == statuses.kOptimal else info.mip_dual_bound
    return np.flatnonzero(values > 0.5), bound


def _run_interruptibly(solver: Any) -> None:
    """HiGHS swallows an interrupt on its own thread, and so does highspy's handler."""
    abandoned = Event()
    solver.cbMipInterrupt.subscribe(lambda event: event.interrupt(abandoned.is_set()))
    try:
        in_background(solver.run).result()
    finally:
        abandoned.set()
