"""Solve a small set of terms exactly, through cvxpy.

The program is stated in its dual form: one box-bounded variable a term and one equality an
unknown, whose multipliers are theta. Simplex solvers are much faster on that than on the primal.
"""

import warnings
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Floats
from .newton import Rounded, minimise
from .terms import Terms, pick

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
    terms: Terms, theta: Floats, unit: float, tolerance: float, solver: str | None
) -> tuple[Floats, Floats]:
    """The optimum, with each term's pull. It should lie within a few ``unit`` of ``theta``."""
    solver = solver or ("CLARABEL" if terms.any_soft else "HIGHS")
    if solver == "HIGHS" and terms.any_soft:
        solver = "CLARABEL"  # HiGHS's quadratic solver can loop without end on these
    for _ in range(12):
        if answer := _solve_near(terms, terms.residual(theta), unit, solver):
            found, pull = _polish(terms, theta + unit * answer[0], answer[1], unit, tolerance)
            if _is_optimal(terms, found, pull, tolerance):
                return found, pull
        # Badly scaled terms can defeat a solver. Move closer, which scales them better.
        for band in (100 * unit, 10 * unit, unit, unit / 10):
            theta = minimise([terms], theta, band, 1e-7)
        unit = max(band, 10 * tolerance)
        found, pull = _polish(terms, theta, Rounded.at(terms, theta, band).pull(), unit, tolerance)
        if _is_optimal(terms, found, pull, tolerance):
            return found, pull
    raise ValueError(
        f"The solver {solver} did not reach an exact optimum. Try another solver=, such as 'HIGHS' "
        "or 'CLARABEL', a less extreme alpha or weights, or remove nearly collinear columns."
    )


def _is_optimal(terms: Terms, theta: Floats, pull: Floats, tolerance: float) -> bool:
    """Check the optimality conditions, rather than take the solver's word."""
    residual = terms.residual(theta)
    if terms.contradicts(residual, pull, tolerance).any():
        return False
    pull = np.where(terms.softness > 0, terms.pull(residual), pull)
    imbalance = terms.sum_rows(pull)
    allowed = 1e-7 * np.abs(pull * terms.weight).max()
    allowed += 100 * tolerance * np.max(terms.weight / np.where(terms.softness, terms.softness, 1))
    if np.abs(imbalance).max() <= allowed:
        return True
    # The terms on their kinks may take up the rest, as far as their limits let them.
    free = np.flatnonzero((terms.softness == 0) & (pull > terms.low) & (pull < terms.high))
    forces = terms.rows[free].T * pick(terms.weight, free)
    pull[free] -= np.linalg.lstsq(forces, imbalance, 1e-12)[0]
    return bool(np.abs(terms.sum_rows(pull.clip(terms.low, terms.high))).max() <= allowed)


def _solve_near(
    terms: Terms, residual: Floats, unit: float, solver: str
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
    with warnings.catch_warnings(), suppress(cp.SolverError):  # the caller checks the answer
        warnings.filterwarnings("ignore", "Solution may be inaccurate")
        problem.solve(solver=solver, **_options(solver, terms.size))
    if force.value is None or not np.isfinite(step := np.atleast_1d(balance.dual_value)).all():
        return None
    return step, start + force.value / per_pull


def _polish(
    terms: Terms, theta: Floats, pull: Floats, unit: float, tolerance: float
) -> tuple[Floats, Floats]:
    """Remove the solver's tolerance: put each term on its piece, and solve for theta on those."""
    hard = np.broadcast_to(terms.softness == 0, len(terms))
    residual = terms.residual(theta)
    to_low, to_high = pull - terms.low, terms.high - pull
    on_kink = hard & (np.minimum(to_low, to_high) > np.maximum(np.abs(residual) / unit, 1e-9))
    pull = np.where(on_kink, pull, np.where(to_low < to_high, terms.low, terms.high))
    on_kink |= hard & np.isinf(pull)
    pull = np.where(np.isinf(pull), 0, pull)
    if not terms.any_soft and np.abs(residual[on_kink]).max(initial=0) < tolerance / 100:
        return theta, pull
    free = np.eye(terms.size)
    if on_kink.any():
        left, singular, right = np.linalg.svd(terms.rows[on_kink], on_kink.sum() < terms.size)
        rank = int((singular > 1e-10 * singular[0]).sum())
        theta = theta + residual[on_kink] @ left[:, :rank] / singular[:rank] @ right[:rank]
        free = right[rank:].T
    for _ in range(5 * terms.any_soft):
        pull = np.where(hard, pull, terms.pull(terms.residual(theta)))
        curved = np.flatnonzero(~hard & (pull > terms.low) & (pull < terms.high))
        stiffness = pick(terms.weight, curved) / pick(terms.softness, curved)
        hessian = free.T @ terms.gram(curved, stiffness) @ free
        theta = theta + free @ np.linalg.lstsq(hessian, terms.sum_rows(pull) @ free, 1e-13)[0]
        if not (terms.contradicts(terms.residual(theta), pull, tolerance) & ~hard).any():
            break
    return theta, pull
