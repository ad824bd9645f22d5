"""Why a likelihood has no maximum, and what to tell the user.

One cause, a coefficient that runs to infinity, is found in ``numerics.separation``.
"""

from functools import singledispatch
from typing import Literal

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from ...arrays import Mask
from ...data.messages import list_values
from ...data.sample import Sample
from ...families import Bounds
from ...numerics.arrow import row_norms
from ...numerics.terms import Terms
from ..model.model import scale_terms
from ..model.objective import Objective, Point

Cause = Literal["scale vanishes", "scale unidentified", "scale explodes", "separation", "other"]

_SCALE_FAULTS: dict[Cause, tuple[str, str]] = {
    "scale vanishes": (
        "The likelihood has no maximum: one regression fits inside every interval, so the "
        "scale shrinks to 0",
        "Give the scale with fixed_scale=, or use BayesianRegressor, or the LM fit of "
        "LinearRegressor, which needs no scale.",
    ),
    "scale unidentified": (
        "The scale is not identified: every row says only whether y is above or below a "
        "threshold, and the threshold is the same in all rows or follows from the covariates",
        "Set it with fixed_scale= (1 gives probit or logit coefficients), or use "
        "BayesianRegressor.",
    ),
    "scale explodes": (
        "The likelihood has no maximum: no row is bounded on both sides, and rows with a higher "
        "threshold are no less often above it, so the scale runs to infinity",
        "Check that the bounds are not swapped, set the scale with fixed_scale=, or use "
        "BayesianRegressor.",
    ),
}


class NoMaximumError(ValueError):
    """The data do not decide the estimate. ``finding`` says why, without the way out."""

    def __init__(self, finding: str, way_out: str, cause: Cause = "other") -> None:
        super().__init__(finding, way_out, cause)
        self.finding, self.way_out, self.cause = finding, way_out, cause

    def __str__(self) -> str:
        return f"{self.finding}. {self.way_out}"

    @classmethod
    def of_scale(cls, cause: Cause) -> "NoMaximumError":
        return cls(*_SCALE_FAULTS[cause], cause)


def shares_one_threshold(basis: Terms, bounds: Bounds) -> bool:
    """Whether rows are one-sided, in both directions, about a threshold that the design spans."""
    has_lower, has_upper = bounds.lower > -np.inf, bounds.upper < np.inf
    if (has_lower & has_upper).any() or not (has_lower.any() and has_upper.any()):
        return False
    informed = (has_lower | has_upper).astype(float)
    threshold = np.where(has_lower, bounds.lower, np.where(has_upper, bounds.upper, 0.0))
    plane = basis.gram(informed).least_squares(basis.sum_rows(threshold))
    miss = np.abs(threshold - informed * (basis @ plane)).max()
    return bool(miss <= 1e-9 * np.abs(threshold).max())


@singledispatch
def fits_inside(basis: Terms, bounds: Bounds) -> bool:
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
        block = sparse.csr_array(basis.rows(np.flatnonzero(held)))
        walls, limits = sparse.vstack([-block, block], "csr"), np.append(-lower[held], upper[held])
        finite = np.isfinite(limits)
        solved = linprog(
            np.append(np.zeros(size), 1.0),
            A_ub=sparse.hstack([walls[finite], sparse.csr_array(-np.ones((finite.sum(), 1)))]),
            b_ub=limits[finite],
            bounds=[(None, None)] * size + [(0, None)],
            options={"primal_feasibility_tolerance": 1e-10},
        )
        if not solved.success or solved.fun > 1e-9:
            return False
        plane = solved.x[:size]


@singledispatch
def explain_failure(sample: Sample, objective: Objective, point: Point) -> NoMaximumError:
    """Name what was running away when the search gave up."""
    model, bounds = objective.model, objective.observed.informative()
    (location, scale, *_), log_scale = model.predictors, model.typical_log_scale(point.theta)
    ends = np.append(bounds.lower, bounds.upper)
    span = np.ptp(ends[np.isfinite(ends)])
    is_huge = model.has_free_scale and np.exp(np.min(scale.at(point.theta))) > 1e3 * span
    if is_huge and not np.isfinite(bounds.upper - bounds.lower).any():
        return NoMaximumError.of_scale("scale explodes")
    distance = np.abs(location.at(point.theta))
    if objective.observed.window is not None and distance.max() > 5 * span:
        is_few = (is_far := distance > distance.max() / 2).mean() < 0.25
        levels = sample.name_levels(is_far) if is_few else []
        rows = f"the rows with {list_values(levels)}" if levels else "the rows"
        return NoMaximumError(
            f"The likelihood has no maximum: under this truncation {rows} look like the far tail "
            f"of a {model.family} distribution, whose location tends to infinity",
            "Merge those levels with others, or add a penalty with alpha=."
            if levels
            else "Check the truncation, compare other families, set fixed_scale=, or use "
            "BayesianRegressor.",
        )
    if model.scale is not None:
        return NoMaximumError(
            "The likelihood has no maximum under this scale_formula: the scale of "
            f"{sample.name_rows(_loosest_scale(objective, point))} runs to 0 or to infinity, or is "
            "not identified",
            "That happens when their intervals can all be met exactly, or are all one-sided. "
            "Simplify scale_formula, merge levels, or use BayesianRegressor.",
        )
    if model.has_free_scale and np.linalg.norm(point.theta[location.place]) > 1e8 * np.exp(
        log_scale
    ):
        return NoMaximumError(
            "The likelihood has no maximum: the scale shrinks to 0, because one regression "
            "passes through most of the exact values",
            "Give the scale with fixed_scale=, raise df under student_t, or use the LM fit of "
            "LinearRegressor.",
        )
    own = point.hessian.take(slice(location.place.start, None))
    if model.family.shapes and (own * -np.exp(2 * log_scale)).exceeds(1e-6):
        names = " and ".join(shape.name for shape in model.family.shapes)
        return NoMaximumError(
            f"The data do not decide the shape of the {model.family} family: the likelihood is "
            f"flat in {names}, or keeps rising, as when there are too few distinct edges",
            "Choose a family with fewer parameters, or use BayesianRegressor.",
        )
    transform = model.location.transform
    flat = np.abs(transform @ own.flat_directions()[:, 0]) > 0.1 * row_norms(transform)
    return NoMaximumError(
        "The fit did not converge: the likelihood is flat in "
        f"{list_values(np.array(sample.design.terms)[flat]) or 'some terms'}, as when their "
        "intervals are far wider than the scale",
        f"{'Merge' if model.has_free_scale else 'Raise fixed_scale, merge'} or remove terms, "
        f"{'add a penalty with alpha=, ' * (not sample.groups)}or use BayesianRegressor.",
    )


def _loosest_scale(objective: Objective, point: Point) -> Mask:
    """The rows whose scale has strayed farthest, or else is held least firmly."""
    location, scale, *_ = objective.model.predictors
    stray = scale.at(point.theta)
    if np.ptp(stray) < 10:
        unit = np.ones(len(point.theta))
        unit[location.place] = np.exp(np.mean(stray))
        stray = scale.at(point.hessian.scaled(unit).flat_directions()[:, 0])
    else:
        stray = stray - np.median(stray)
    return np.abs(stray) >= 0.5 * np.abs(stray).max()


def refuse_lost_scale(sample: Sample, aside: Mask) -> None:
    """Rows that an infinite location sets aside may be all that a term of the scale has."""
    if "scale" not in sample.matrices or sample.is_partitioned or not aside.any():
        return
    try:
        scale_terms(sample.where(~aside))
    except ValueError:
        scale_terms(sample)  # a formula that was at fault all along says so itself
        levels = list_values(sample.name_levels(aside)) or sample.name_rows(aside)
        raise NoMaximumError(
            f"The rows of {levels} are all censored on one side, or stand alone, so they say "
            "nothing of their scale, which scale_formula asks for",
            "Leave those rows out, which changes no other estimate, or merge them with others.",
            "separation",
        ) from None
