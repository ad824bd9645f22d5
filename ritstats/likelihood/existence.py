"""Whether the data fix the scale, and what to tell the user when they do not.

The third way to have no maximum, a coefficient without a limit, is in ``numerics.separation``.
"""

import numpy as np
from scipy.optimize import linprog

from ..arrays import Floats, Mask
from ..data.messages import list_values
from ..data.sample import Sample
from ..families import Bounds, Family
from ..numerics.basis import Basis
from .objective import Objective, Point

SCALE_VANISHES = (
    "The likelihood has no maximum: one line or plane fits inside every interval, so the scale "
    "shrinks to 0. Give the scale with fixed_scale=, or use BayesianRegressor, or the LM fit of "
    "LinearRegressor, which needs no scale."
)
SCALE_UNIDENTIFIED = (
    "The scale is not identified: every row says only whether y is above or below a threshold, "
    "and the threshold is the same in all rows or follows from the covariates. Set it with "
    "fixed_scale= (1 gives probit or logit coefficients), or use BayesianRegressor."
)
SCALE_EXPLODES = (
    "The likelihood has no maximum: no row is bounded on both sides, and rows with a higher "
    "threshold are no less often above it, so the scale runs to infinity. Check that the bounds "
    "are not swapped, set the scale with fixed_scale=, or use BayesianRegressor."
)


def read_bounds(sample: Sample, family: Family) -> Bounds:
    """The target on the linear scale, after refusing rows that the family rules out."""
    family.check_possible(sample.target.upper, sample.name_rows)
    return family.bounds(sample.target.lower, sample.target.upper)


def shares_one_threshold(basis: Basis, bounds: Bounds) -> bool:
    """Whether rows are one-sided, in both directions, about a threshold that the design spans."""
    has_lower, has_upper = bounds.lower > -np.inf, bounds.upper < np.inf
    if (has_lower & has_upper).any() or not (has_lower.any() and has_upper.any()):
        return False
    informed = (has_lower | has_upper).astype(float)
    threshold = np.where(has_lower, bounds.lower, np.where(has_upper, bounds.upper, 0.0))
    plane = np.linalg.lstsq(basis.gram(informed), basis.sum_rows(threshold))[0].astype(float)
    miss = np.abs(threshold - informed * (basis @ plane)).max()
    return bool(miss <= 1e-9 * np.abs(threshold).max())


def fits_inside(basis: Basis, bounds: Bounds) -> bool:
    """Whether some plane meets every interval, to within rounding.

    A linear programme minimises the worst miss over a few rows, which grow until they settle it.
    """
    size = basis.shape[1]
    ends = np.abs(bounds.nearer_end())
    ends = ends[np.isfinite(ends) & (ends > 0)]
    unit = float(np.median(ends)) if len(ends) else 1.0
    lower, upper = bounds.lower / unit, bounds.upper / unit
    held: Mask = np.zeros(len(basis), dtype=bool)
    plane = np.zeros(size)
    while True:
        loc = basis @ plane
        miss = np.where(held, 0.0, np.maximum(lower - loc, loc - upper))
        if miss.max() <= 1e-9:
            return True
        held[np.argsort(miss)[-(4 * size + 20) :]] = True
        block = basis[np.flatnonzero(held)]
        walls, limits = np.vstack([-block, block]), np.append(-lower[held], upper[held])
        finite = np.isfinite(limits)
        solved = linprog(
            np.append(np.zeros(size), 1.0),
            A_ub=np.column_stack([walls[finite], -np.ones(finite.sum())]),
            b_ub=limits[finite],
            bounds=[(None, None)] * size + [(0, None)],
            options={"primal_feasibility_tolerance": 1e-10},
        )
        if not solved.success or solved.fun > 1e-9:
            return False
        plane = solved.x[:size]


def explain_failure(sample: Sample, objective: Objective, point: Point) -> str:
    """Name what was running away when the search gave up."""
    k, bounds = objective.n_location, objective.bounds
    log_scale = objective.typical_log_scale(point.theta)
    free_scale = objective.fixed_log_scale is None
    if free_scale and not np.isfinite(bounds.upper - bounds.lower).any():
        ends = np.append(bounds.lower, bounds.upper)
        if np.min(objective.log_scale(point.theta)) > np.log(1e3 * np.ptp(ends[np.isfinite(ends)])):
            return SCALE_EXPLODES
    if objective.scale is not None:
        return (
            "The likelihood has no maximum under this scale_formula: the scale of "
            f"{sample.name_rows(_loosest_scale(objective, point))} runs to 0 or to infinity, or is "
            "not identified. That happens when their intervals can all be met exactly, or are all "
            "one-sided. Simplify scale_formula, merge levels, or use BayesianRegressor."
        )
    if free_scale and np.linalg.norm(point.theta[:k]) > 1e8 * np.exp(log_scale):
        return (
            "The likelihood has no maximum: the scale shrinks to 0, because one line or plane "
            "passes through most of the exact values. Give the scale with fixed_scale=, raise df "
            "under student_t, or use the LM fit of LinearRegressor."
        )
    flat = np.abs(objective.location.transform @ _flattest(point.hessian[:k, :k]))
    sizes = np.linalg.norm(objective.location.transform, axis=1)
    terms = np.array(sample.design.terms)[flat > 0.1 * sizes]
    way_out = "Merge" if free_scale else "Raise fixed_scale, merge"
    return (
        "The fit did not converge: the likelihood is flat in "
        f"{list_values(terms) or 'some terms'}, as when their intervals are far wider than the "
        f"scale. {way_out} or remove terms, add a penalty with alpha=, or use BayesianRegressor."
    )


def _flattest(hessian: Floats) -> Floats:
    """The direction of least curvature."""
    values, vectors = np.linalg.eigh(np.nan_to_num(hessian, posinf=0, neginf=0))
    return vectors[:, np.abs(values).argmin()]


def _loosest_scale(objective: Objective, point: Point) -> Mask:
    """The rows whose scale has strayed farthest, or else is held least firmly."""
    assert objective.scale is not None
    k = objective.n_location
    stray = objective.scale @ point.theta[k:]
    if np.ptp(stray) < 10:
        unit = np.append(np.full(k, np.exp(np.mean(stray))), np.ones(len(point.theta) - k))
        stray = objective.scale @ _flattest(point.hessian * np.outer(unit, unit))[k:]
    else:
        stray = stray - np.median(stray)
    return np.abs(stray) >= 0.5 * np.abs(stray).max()
