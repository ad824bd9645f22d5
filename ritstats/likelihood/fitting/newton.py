"""Newton's method for a likelihood with a location and a scale.

Steps are taken in Olsen's coordinates (coefficients over the scale, and one over the scale), where
the log-likelihood of a log-concave family with one scale is concave, so any start will do.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...arrays import Floats
from ...numerics.arrow import Arrow
from ..model.model import Model
from ..model.objective import Objective, Point

_EPSILON = float(np.finfo(float).eps)
_LARGEST_ERROR = 1e4  # in units of the scale; a standard error beyond it marks a flat direction
_DIFFERENCE_NOISE = 1e-6  # in a step, where derivatives in a shape are central differences

Status = Literal["converged", "stalled", "unfinished"]


@dataclass(frozen=True)
class Search:
    """Where a search ended. After convergence, ``point.theta`` includes the last small step."""

    point: Point
    status: Status
    n_steps: int


@np.errstate(all="ignore")  # a search without a maximum overflows, and is then stopped
def maximise(
    objective: Objective, point: Point, max_steps: int, rough: bool = False, within: float = 0.0
) -> Search:
    """Climb from ``point``.

    A ``rough`` search stops within the sampling error, and is damped, because a subsample may say
    nothing about a rare level. A step shorter than ``within`` is always the last.
    """
    model, n = objective.model, len(objective)
    where, along, (longest, farthest) = model.predictors[0].place, _along(model), _limits(model)
    is_numerical = bool(model.family.shapes or model.family.scale_is_shape)
    tolerance = max(
        2e-9 * np.sqrt(n), _DIFFERENCE_NOISE * is_numerical, objective.tolerance, within
    )
    unit = np.ones(model.size)
    for count in range(max_steps):
        log_scale = model.typical_log_scale(point.theta)
        unit[where] = np.exp(log_scale)
        # Rounding in the fitted values, in units of the scale.
        noise = 8 * model.location.noise * np.linalg.norm(point.theta[where]) / unit[-1]
        gradient, information = point.gradient * unit, point.hessian.scaled(unit) * -1.0
        is_sound = np.isfinite(point.value) and information.is_below(1e200) and noise <= 1e-3
        if not is_sound or abs(log_scale) > 300 or (np.abs(point.theta) > farthest).any():
            return Search(point, "stalled", count)

        bend = (gradient @ along) / 2 * along
        bend[where] = gradient[where]
        curved = information.plus_outer(-bend, along)
        curved = curved.plus_diagonal(np.full(len(unit), 1e-4 * n)) if rough else curved
        step = _ascent(curved, gradient, along)
        step /= max((np.abs(step) / longest).max(), _cure_excess(model, point.theta, step), 1.0)
        gain = float(gradient @ step)
        if rough and gain < 10 * len(unit):
            return Search(
                point._replace(theta=_move(model, point, step * unit)), "converged", count
            )

        largest = _largest_move(model, step) if gain < max(1e-3, n * tolerance**2) else np.inf
        if largest < tolerance + noise or (is_numerical and gain < 1e-12 and largest < 1e-3):
            if not information.exceeds(_LARGEST_ERROR**-2):
                return Search(point, "stalled", count)
            theta = _move(model, point, step * unit)
            return Search(point._replace(theta=theta), "converged", count + 1)
        if gain < 1e-13 and largest > 1e-3:  # long steps that gain nothing: no maximum ahead
            return Search(point, "stalled", count)
        better = _line_search(objective, point, step * unit, gain, trusted=largest < 1e-3)
        if better is None:
            return Search(point, "stalled", count)
        point = better
    return Search(point, "unfinished", max_steps)


def resume(objective: Objective, search: Search, max_steps: int) -> Search:
    """Carry a search on, if it is unfinished."""
    if search.status != "unfinished":
        return search
    more = maximise(objective, search.point, max_steps)
    return replace(more, n_steps=search.n_steps + more.n_steps)


def _along(model: Model) -> Floats:
    """The coordinate that rescales all rows alike, as a unit vector; zero if there is none."""
    along = np.zeros(model.size)
    along[0] = model.has_free_scale and (model.scale is None or model.scale.intercept)
    return along


def _limits(model: Model) -> tuple[Floats, Floats]:
    """The longest step in each coordinate, and the size at which it has run away."""
    longest, farthest = np.full((2, model.size), np.inf)
    for shape, predictor in zip(model.family.shapes, model.shape_predictors, strict=True):
        longest[predictor.place], farthest[predictor.place] = shape.longest_step, shape.farthest
    return longest, farthest


def _cure_excess(model: Model, theta: Floats, step: Floats) -> float:
    """How many times too far a step moves a cure share, whose likelihood is flat near 0 and 1."""
    if model.cure is None or model.cure.terms is None:
        return 0.0
    cure = model.predictors[-1]
    return float(
        np.max(np.abs(model.cure.terms @ step[cure.place]) / (2 + abs(cure.at(theta)) / 2))
    )


def _ascent(information: Arrow, gradient: Floats, along: Floats) -> Floats:
    """Newton's step, made uphill where the surface is not concave, and short of infinite scale."""
    step, towards_scale = information.solve_positive(np.array([gradient, along]).T).T
    if (excess := along @ step - 0.9) > 0:
        step = step - towards_scale * excess / (along @ towards_scale)
    return step


def _move(model: Model, point: Point, step: Floats) -> Floats:
    """Follow a step that is straight in Olsen's coordinates."""
    theta, along, where = point.theta, _along(model), model.predictors[0].place
    growth = along @ step
    if growth >= 1:
        return np.full_like(theta, np.nan)
    moved = theta + step - along * (growth + np.log1p(-growth))
    moved[where] = theta[where] + step[where] / (1 - growth)
    for shape, predictor in zip(model.family.shapes, model.shape_predictors, strict=True):
        if shape.positive:  # it is even in its coordinate
            moved[predictor.place] = np.abs(moved[predictor.place])
    return moved


def _largest_move(model: Model, step: Floats) -> float:
    """The most that a step changes any row's location, in typical scales, or its log scale."""
    moves = [each.terms @ step[each.place] for each in model.predictors if each.terms is not None]
    # Coordinates count too: under a penalty, collinear ones can move while no row does.
    return max(np.abs(each).max(initial=0) for each in (*moves, step))


def _line_search(
    objective: Objective, point: Point, step: Floats, gain: float, trusted: bool
) -> Point | None:
    """Halve until the value rises, or double while it rises faster than Newton's model said."""

    def at(length: float) -> Point:
        return objective.evaluate(_move(objective.model, point, length * step))

    slack = np.inf if trusted else 100 * _EPSILON * (abs(point.value) + len(objective))
    slack, length = slack + objective.tolerance * len(objective), 1.0
    while not (
        (best := at(length)).is_finite and best.value - point.value > 1e-4 * length * gain - slack
    ):
        length /= 2 if length > 0.1 else 8
        if length < 1e-30:
            return None
    is_steep = length == 1 and gain > 10 and best.value - point.value > 0.6 * gain
    if is_steep and not objective.model.row_family.shapes:
        while (
            length < 1e4 and (longer := at(2 * length)).is_finite and longer.value > best.value + 1
        ):
            best, length = longer, 2 * length
    return best
