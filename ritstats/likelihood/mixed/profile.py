"""The profile-likelihood limit of a quantity that is estimated at its least value, 0."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from ...arrays import Floats
from ...numerics.arrow import Arrow
from ..fitting import newton
from ..model.objective import Objective, Point
from .estimate import MixedEstimate
from .objective import Marginal

Function = Callable[[Floats], float]
_STIFFNESS = 30.0
_STEP = 1e-4


@dataclass(frozen=True)
class _Pulled(Objective):
    """The likelihood with a function pulled towards a target. Its maximum lies on the profile."""

    inner: Marginal = field(kw_only=True)
    penalty_at: Function = field(kw_only=True)
    tolerance = 1e-3

    def evaluate(self, theta: Floats) -> Point:
        point, size = self.inner.evaluate(theta), self.inner.model.spread.stop
        steps = np.eye(size, len(theta)) * _STEP
        slopes = np.array(
            [differences(self.penalty_at, theta + by, size) for by in (*steps, *-steps)]
        )
        hessian = point.hessian.toarray()
        hessian[:size, :size] -= (slopes[:size] - slopes[size:])[:, :size] / (2 * _STEP)
        value, gradient = point.value - self.penalty_at(theta), point.gradient - slopes.mean(axis=0)
        return Point(theta, value, gradient, Arrow.dense((hessian + hessian.T) / 2))


def differences(function: Callable[[Floats], Floats | float], theta: Floats, size: int) -> Floats:
    """The gradient, along the last axis, of functions of the first ``size`` coordinates."""
    found = np.zeros((*np.shape(function(theta)), len(theta)))
    for j, step in enumerate(np.eye(size, len(theta)) * (_STEP / 100)):
        found[..., j] = (function(theta + step) - function(theta - step)) / (2 * step[j])
    return found


@np.errstate(all="ignore")
def upper_limit(estimate: MixedEstimate, function: Function, level: float, most: float) -> float:
    """The value of the function at which the likelihood has fallen too far; at most ``most``."""
    objective, model = estimate.scratch, estimate.model
    allowed, theta = ndtri((1 + level) / 2) ** 2 / 2, estimate.theta.copy()
    # Off the boundary, where the gradient vanishes.
    diagonal = model.spread.start + np.flatnonzero(np.equal(*model.effects.entries))
    theta[diagonal] = np.copysign(np.maximum(np.abs(theta[diagonal]), 0.1), theta[diagonal])
    target, last, power = min(function(theta), most / 4), None, 1.5
    for _ in range(12):

        def penalty(theta: Floats, target: float = target) -> float:
            return _STIFFNESS * (function(theta) / target - 1) ** 2

        pulled = _Pulled(model, objective.observed, None, inner=objective, penalty_at=penalty)
        if not (point := newton.maximise(pulled, pulled.evaluate(theta), 25).point).is_finite:
            break
        theta, value = point.theta, function(point.theta)
        fall = max(estimate.llf - objective.evaluate(theta).value, 1e-4)
        if last is not None and abs(np.log(value / last[0])) > 1e-3:
            power = float(np.clip(np.log(fall / last[1]) / np.log(value / last[0]), 0.3, 3))
        growth, last = (allowed / fall) ** (1 / power), (value, fall)
        if abs(growth - 1) < 0.02 or (growth > 1 and value > 0.98 * most):
            return min(value * growth, most)
        target = min(target * np.clip(growth, 0.1, 10), 1.2 * most)
    return most
