"""Solve a small set of terms exactly, through cvxpy.

The program is stated in its dual form: one box-bounded variable a term and one equality an
unknown, whose multipliers are theta. Simplex solvers are much faster on that than on the primal.
"""

import warnings
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from ...arrays import Floats
from .active_set import polish
from .costs import Costs
from .smoothing import Rounded, minimise

_FARTHEST = 1e4  # residuals, in units, beyond which a cost would only spoil the solver's scaling
_OPTIONS: dict[str, dict[str, Any]] = {
    "HIGHS": {
        "presolve": "off",
        "simplex_scale_strategy": 0,  # the program is scaled already
        "primal_feasibility_tolerance": 1e-9,
        "dual_feasibility_tolerance": 1e-9,
    },
    "CLARABEL": {"tol_gap_abs": 1e-9, "tol_gap_rel": 1e-10, "tol_feas": 1e-10, "accept_unknown": 1},
    "SCS": {"eps_abs": 1e-10, "eps_rel": 1e-10},
    "OSQP": {"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 200_000},
}


def read_solver(solver: Any) -> str | None:
    """The name of an installed solver, in any letter case, or None for the default."""
    if solver is None or str(solver).upper() in ("HIGHS", "CLARABEL"):
        return solver and solver.upper()
    if str(solver).upper() not in (installed := cp.installed_solvers()):
        raise ValueError(f"solver must be None or one of {installed}; got {solver!r}.")
    return solver.upper()


def _options(solver: str, size: int) -> dict[str, Any]:
    if solver != "CLARABEL":
        return _OPTIONS.get(solver, {})
    # Its own choice, a threaded blocked factorisation, is slower on systems of this size.
    method = "qdldl" if size < 400 else "faer"
    return _OPTIONS[solver] | {"direct_solve_method": method, "max_threads": 1}


def solve_program(
    terms: Costs, theta: Floats, unit: float, tolerance: float, solver: str | None
) -> tuple[Floats, Floats]:
    """The optimum, with each term's pull. It should lie within a few ``unit`` of ``theta``."""
    solver = solver or ("CLARABEL" if terms.any_soft else "HIGHS")
    if solver == "HIGHS" and terms.any_soft:
        solver = "CLARABEL"  # HiGHS's quadratic solver can loop without end on these
    for _ in range(12):
        reached, is_capped = theta, False
        if answer := _solve_near(terms, terms.residual(theta), unit, solver):
            reached, is_capped = theta + unit * answer[0], np.abs(answer[0]).max() > _FARTHEST / 2
            if found := polish(terms, reached, answer[1], unit, tolerance):
                return found
        # Badly scaled terms can defeat a solver. Move closer, which scales them better.
        for band in (100 * unit, 10 * unit, unit, unit / 10):
            theta = minimise([terms], theta, band, 1e-7)
        if found := polish(terms, theta, Rounded.at(terms, theta, band).pull(), band, tolerance):
            return found
        if is_capped:  # the optimum is farther than the costs could show
            theta, unit = reached, unit * 100
        else:
            unit = max(band, 10 * tolerance)
    raise ValueError(
        f"The solver {solver} did not reach an exact optimum. Try another solver=, such as 'HIGHS' "
        "or 'CLARABEL', a less extreme alpha or weights, or remove nearly collinear columns."
    )


def _solve_near(
    terms: Costs, residual: Floats, unit: float, solver: str
) -> tuple[Floats, Floats] | None:
    """Solve for the step and the change in the pulls, both scaled to be near 1."""
    weight = np.broadcast_to(terms.weight, len(terms))
    typical = float(np.median(weight))
    softness = np.broadcast_to(terms.softness / unit, len(terms))
    soft = softness > 0
    start = np.where(soft | np.isfinite(terms.high), terms.pull(residual), 0)
    gain = residual / unit - softness * start
    # A variable is a force. A soft term's is rescaled so that its own curvature is 1.
    stretch = np.ones(len(terms))
    if terms.any_soft:
        stiffness = weight[soft] / softness[soft]
        typical = float(
            np.median(weight[~soft]) if (~soft).sum() > terms.size else stiffness.mean()
        )
        stretch[soft] = np.sqrt(stiffness / typical)
    per_pull = weight / (typical * stretch)
    bounds = [(limit - start) * per_pull for limit in (terms.low, terms.high)]
    if solver != "HIGHS":  # interior-point solvers lose accuracy on limits that are far away
        bounds = [np.where(np.abs(b) > 1e9, np.copysign(np.inf, b), b) for b in bounds]
    force = cp.Variable(len(terms), bounds=bounds)
    cost = -(np.clip(gain, -_FARTHEST, _FARTHEST) * stretch) @ force
    if terms.any_soft:
        cost = cost + cp.sum_squares(force[np.flatnonzero(soft)]) / 2
    balance = (terms.rows.T * stretch) @ force == -terms.sum_rows(start) / typical
    problem = cp.Problem(cp.Minimize(cost), [balance])
    # The caller checks the answer. cvxpy raises ValueError on a status that it does not know.
    with warnings.catch_warnings(), suppress(cp.SolverError, ValueError):
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver=solver, **_options(solver, terms.size))
    if force.value is None or not np.isfinite(step := np.atleast_1d(balance.dual_value)).all():
        return None
    return step, start + force.value / per_pull
