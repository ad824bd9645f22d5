"""The variances by restricted maximum likelihood (REML).

The coefficients are integrated out too, with the determinant of the ``WorkingModel``. On exact
normal rows that is REML itself, and otherwise Cox and Reid's (1987) adjusted profile likelihood.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from ...arrays import Floats
from .estimate import MixedEstimate
from .profile import search_frame


@np.errstate(all="ignore")
def restricted_maximum(estimate: MixedEstimate) -> Floats:
    """The theta at which the restricted likelihood is highest."""
    if estimate.sample.sampling.is_complex:
        raise ValueError(
            "REML corrects the variances of a model that holds for the sample, and is not defined "
            "under sampling weights, clusters or a design. Leave reml out."
        )
    if estimate.objective.smoothing is not None:  # fits with smooths maximise it already
        return estimate.theta
    objective = replace(estimate.scratch, needs_hessian=False)
    axes, theta = search_frame(estimate)

    def loss(z: Floats) -> tuple[float, Floats]:
        point = objective.evaluate(estimate.theta + axes @ z)
        if not point.is_finite:
            return np.inf, np.zeros(len(z))
        value, gradient = _adjustment(estimate, point.theta)
        return estimate.llf - point.value - value, -(point.gradient + gradient) @ axes

    for _ in range(3):
        start = np.linalg.solve(axes, theta - estimate.theta)
        theta = estimate.theta + axes @ minimize(loss, start, jac=True, tol=1e-4).x
        if not objective.refine(theta, slack=2.0):
            break
    return theta


def _adjustment(estimate: MixedEstimate, theta: Floats) -> tuple[float, Floats]:
    """Half the log determinant of the coefficients' covariance, and its gradient.

    The rows' weights fall with the square of the scale, which is the same as keeping them and
    shrinking the effects.
    """
    model, moved = estimate.model, theta.copy()
    growth = model.scale_mean @ (theta - estimate.theta)
    moved[model.spread] *= np.exp(-growth)
    working, gradient = estimate.working.at(moved), np.zeros(len(theta))
    slope, count = working.restriction[model.spread], len(working.inverse)
    gradient[model.spread] = slope * np.exp(-growth)
    gradient += (count - slope @ moved[model.spread]) * model.scale_mean
    return float(np.linalg.slogdet(working.inverse)[1] / 2 + count * growth), gradient
