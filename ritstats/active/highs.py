"""Mixed-integer programs in HiGHS, within a budget and open to Ctrl-C."""

from threading import Event
from typing import Any

import highspy
import numpy as np
from scipy import sparse

from ..arrays import Floats, Positions
from ..threads import in_background
from .budget import Budget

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


def solve_milp(
    matrix: Any,
    lower: Floats,
    upper: Floats,
    costs: Floats,
    binary: int,
    budget: Budget,
    start: Floats | None = None,
    **options: Any,
) -> tuple[Positions | None, float]:
    """Minimise over [0, 1]. Return which of the first ``binary`` columns are 1, and a bound.

    The bound is on any better solution, so it is infinite once the search is complete.
    """
    matrix, columns = sparse.csc_array(matrix, dtype=float), len(costs)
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
    for name, value in {"output_flag": False, **limits, **_PROOF_ONLY, **options}.items():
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
