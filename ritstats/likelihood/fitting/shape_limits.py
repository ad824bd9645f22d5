"""Shapes that run to a limit, where the family becomes another.

An infinite p, q or df leaves a simpler family, which is then fitted in its own right. In the other
direction the density grows a corner, as the Pareto has, which no smooth likelihood reaches. The
shape is then held far out, where the fit has stopped changing.
"""

from dataclasses import replace

import numpy as np

from ...families import Family
from ...families.shapes import PositiveShape
from ..model.objective import Objective
from . import newton
from .newton import Search

_TIE, _CLOSE = 1e-6, 1e-3  # differences of log-likelihood
_Settled = tuple[Objective, Search, dict[str, float]]


def settle(objective: Objective, search: Search) -> _Settled:
    """The objective whose maximum the search has led to, that maximum, and any infinite shapes."""
    family = objective.model.family_at(search.point.theta)
    if family.limit() is not None:
        return _at_infinity(objective, search, family)
    if search.status == "converged" or not family.extreme() or None not in objective.model.held[1:]:
        return objective, search, {}
    attempts = [_at_corner]
    if len(family.shapes) > 1:  # once one shape has run away, the other may no longer matter
        attempts.append(_with_largest_infinite)
    for attempt in attempts:
        found = attempt(objective, search, family)
        if found and found[1].status == "converged":
            return found
    return objective, search, {}


def _at_infinity(objective: Objective, search: Search, family: Family) -> _Settled:
    simpler, values = family.limit(), np.array(family.shape_values)
    assert simpler is not None
    values[values > PositiveShape.INFINITE] = np.inf
    shapes = {shape.name: float(value) for shape, value in zip(family.shapes, values, strict=True)}
    return *settle(*_refit(objective, search, simpler, [None] * len(simpler.shapes)))[:2], shapes


def _with_largest_infinite(objective: Objective, search: Search, family: Family) -> _Settled | None:
    values = np.array(family.shape_values)
    values[values.argmax()] = PositiveShape.INFINITE**2
    found = _at_infinity(objective, search, family.with_shapes(*values))
    return found if found[1].point.value > search.point.value - _CLOSE else None


def _at_corner(objective: Objective, search: Search, family: Family) -> _Settled | None:
    """The fit with the shape that has gone farthest held at its bound, if that is the best."""
    held = list(objective.model.held[1:])
    reached = [each.at(search.point.theta) for each in objective.model.shape_predictors]
    j = max((j for j in range(len(held)) if held[j] is None), key=lambda j: abs(reached[j]))
    shape = family.shapes[j]
    held[j] = float(np.copysign(shape.farthest, reached[j]))
    far = settle(*_refit(objective, search, family, held))
    if abs(reached[j]) <= shape.farthest and far[1].point.value < search.point.value - _CLOSE:
        return None
    # If an ordinary shape fits as well, the likelihood is flat, and has no limit to report.
    held[j] = shape.coordinate(shape.start)
    ordinary = _refit(objective, search, family, held, max_steps=15)[1]
    return far if far[1].point.value > ordinary.point.value + _TIE else None


def _refit(
    objective: Objective, search: Search, family: Family, held: list, max_steps: int = 60
) -> tuple[Objective, Search]:
    """Go on from where a search ended, under another family or with shapes held."""
    before, theta = objective.model, search.point.theta
    model = replace(before, family=family, held=(before.held[0], *held))
    objective = replace(objective, model=model)
    values = zip(family.shapes, family.shape_values, held, strict=True)
    free = [shape.coordinate(value) for shape, value, at in values if at is None]
    scale, last = before.predictors[1].place, before.predictors[1 + len(before.family.shapes)].place
    start = np.concatenate([theta[scale], free, theta[last.stop :]])
    # A sharper corner can leave rows with no probability, and a wider scale brings them back.
    point, step = objective.evaluate(start), np.eye(1, model.size)[0] * model.has_free_scale
    for _ in range(30):
        if point.is_finite and point.value > search.point.value - 10 * len(objective):
            break
        point = objective.evaluate(point.theta + 0.5 * step)
    found = newton.maximise(objective, point, max_steps)
    return objective, replace(found, n_steps=search.n_steps + found.n_steps)
