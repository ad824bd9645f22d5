"""Newton's method for a location-scale likelihood.

Steps are taken in Olsen's coordinates (coefficients over the scale, and one over the scale), where
the log-likelihood of a log-concave law with one scale is concave, so any start will do.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..arrays import Floats
from .objective import Objective, Point

_EPSILON = float(np.finfo(float).eps)
_LARGEST_ERROR = 1e4  # in units of the scale; a standard error beyond it marks a flat direction

Status = Literal["converged", "stalled", "unfinished"]


@dataclass(frozen=True)
class Search:
    """Where a search ended. After convergence, ``point.theta`` includes the last small step."""

    point: Point
    status: Status
    n_steps: int


@np.errstate(all="ignore")  # a search without a maximum overflows, and is then stopped
def maximise(objective: Objective, point: Point, max_steps: int, rough: bool = False) -> Search:
    """Climb from ``point``. Weights should have a mean of 1.

    A ``rough`` search stops within the sampling error, and is damped, because a subsample may say
    nothing about a rare level.
    """
    k, along = objective.n_location, objective.scale_mean
    if abs(along @ along - 1) > 1e-9:  # no coordinate rescales all rows alike
        along = np.zeros_like(along)
    for count in range(max_steps):
        log_scale = objective.typical_log_scale(point.theta)
        if not is_finite(point) or abs(log_scale) > 300:
            return Search(point, "stalled", count)
        unit = np.ones(len(along))
        unit[:k] = np.exp(log_scale)
        # Rounding in the fitted values, in units of the scale.
        noise = 8 * objective.location.noise * np.linalg.norm(point.theta[:k]) / unit[0]
        gradient = point.gradient * unit
        information = -point.hessian * np.outer(unit, unit)
        if noise > 1e-3 or not np.abs(information).max() < 1e200:
            return Search(point, "stalled", count)

        bend = np.outer(np.append(gradient[:k], (gradient @ along) / 2 * along[k:]), along)
        damping = 1e-4 * len(objective) * np.eye(len(along)) if rough else 0.0
        step = _ascent(information - bend - bend.T + damping, gradient, along)
        gain = float(gradient @ step)
        if rough and gain < 10 * len(along):
            return Search(
                point._replace(theta=_move(point.theta, step * unit, along, k)), "converged", count
            )

        largest = _largest_move(objective, step) if gain < 1e-3 else np.inf
        if largest < 2e-9 * np.sqrt(len(objective)) + noise:
            if np.linalg.eigvalsh(information)[0] < _LARGEST_ERROR**-2:
                return Search(point, "stalled", count)
            theta = _move(point.theta, step * unit, along, k)
            return Search(point._replace(theta=theta), "converged", count + 1)
        if gain < 1e-13 and largest > 1e-3:  # long steps that gain nothing: no maximum ahead
            return Search(point, "stalled", count)
        better = _line_search(objective, point, step * unit, along, gain, trusted=largest < 1e-3)
        if better is None:
            return Search(point, "stalled", count)
        point = better
    return Search(point, "unfinished", max_steps)


def resume(objective: Objective, search: Search, max_steps: int) -> Search:
    """Carry an unfinished search on."""
    more = maximise(objective, search.point, max_steps)
    return replace(more, n_steps=search.n_steps + more.n_steps)


def _ascent(information: Floats, gradient: Floats, along: Floats) -> Floats:
    """Newton's step, made uphill where the surface is not concave, and short of infinite scale."""
    size = np.sqrt(np.maximum(np.abs(np.diag(information)), 1e-100))
    balanced = information / np.outer(size, size)
    sides = np.column_stack([gradient, along]) / size[:, None]
    try:
        np.linalg.cholesky(balanced)
        solved = np.linalg.solve(balanced, sides)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(balanced)
        solved = vectors @ (vectors.T @ sides / np.maximum(np.abs(values), 1e-8)[:, None])
    step, towards_scale = solved.T / size
    if (excess := along @ step - 0.9) > 0:
        step = step - towards_scale * excess / (along @ towards_scale)
    return step


def _move(theta: Floats, step: Floats, along: Floats, k: int) -> Floats:
    """Follow a step that is straight in Olsen's coordinates."""
    growth = along @ step
    if growth >= 1:
        return np.full_like(theta, np.nan)
    moved = theta + step - along * (growth + np.log1p(-growth))
    moved[:k] = theta[:k] + step[:k] / (1 - growth)
    return moved


def _largest_move(objective: Objective, step: Floats) -> float:
    """The most that a step changes any row's location, in typical scales, or its log scale."""
    k = objective.n_location
    in_scale = step[k:] if objective.scale is None else objective.scale @ step[k:]
    # Coordinates count too: under a penalty, collinear ones can move while no row does.
    return max(
        np.abs(each).max(initial=0) for each in (objective.location @ step[:k], in_scale, step)
    )


def _line_search(
    objective: Objective, point: Point, step: Floats, along: Floats, gain: float, trusted: bool
) -> Point | None:
    """Halve until the value rises, or double while it rises faster than Newton's model said."""

    def at(length: float) -> Point:
        return objective.evaluate(_move(point.theta, length * step, along, objective.n_location))

    slack = np.inf if trusted else 100 * _EPSILON * (abs(point.value) + len(objective))
    length = 1.0
    while not (
        is_finite(best := at(length)) and best.value - point.value > 1e-4 * length * gain - slack
    ):
        length /= 2 if length > 0.1 else 8
        if length < 1e-30:
            return None
    if length == 1 and gain > 10 and best.value - point.value > 0.6 * gain:
        while (
            length < 1e4 and is_finite(longer := at(2 * length)) and longer.value > best.value + 1
        ):
            best, length = longer, 2 * length
    return best


def is_finite(point: Point) -> bool:
    return bool(np.isfinite(point.value) and np.isfinite(point.hessian).all())
