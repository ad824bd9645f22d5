"""Refit a likelihood under each of a design's replicate weights."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...numerics.arrow import Arrow
from ...progress import progress
from ...threads import parallel_map
from ..fitting import newton
from ..fitting.estimate import Estimate
from ..model.objective import Objective

_TOLERANCE = 2e-7  # of a refit's distance from the estimate
_MOST_QUICK_STEPS = 6


class Refits(NamedTuple):
    """Each replicate's theta less the estimate, and how many replicates have no maximum.

    Those are given the first Newton step, taken with the full sample's Hessian.
    """

    changes: Floats
    n_linearised: int


class _Refitter:
    """A refit lies so near the estimate that one more pass over the rows usually settles it.

    The rows' derivatives at the estimate give each replicate its first Newton step, and the full
    sample's third derivatives correct that step for curvature.
    """

    def __init__(self, estimate: Estimate, n_replicates: int) -> None:
        self.estimate, self.theta = estimate, estimate.theta
        self.plain = replace(estimate.objective, weight=None)
        self.terms = self.plain.derivatives(self.theta, order=2)
        self.third: Floats | None = None
        if 2 * len(self.theta) < n_replicates and not len(estimate.information.tail):
            centre = estimate.objective.add_up(self.terms.copy())[2].corner
            steps = 1e-3 * estimate.information.diagonal() ** -0.5
            moved = [estimate.objective.evaluate(self.theta + each) for each in np.diag(steps)]
            self.third = np.array([each.hessian.corner - centre for each in moved]).T
            self.third *= estimate.sample.row_weights.mean() / steps

    def _size(self, change: Floats) -> float:
        return float(np.sqrt(change @ (self.estimate.information @ change)))

    def _gradient(self, change: Floats, weight: Floats) -> Floats:
        slopes = self.plain.derivatives(self.theta + change, order=1)[1:]
        parts = self.plain.model.parts(slopes)
        return np.hstack([s @ weight if Z is None else Z.sum_rows(s * weight) for Z, s in parts])

    @np.errstate(all="ignore")
    def __call__(self, weight: Floats) -> tuple[Floats, bool]:
        """The change in theta, and whether it reaches a maximum."""
        _, gradient, hessian = self.plain.add_up(self.terms * weight)
        unit = self.estimate.information.diagonal() ** -0.5
        is_peaked = (hessian.scaled(unit) * -1.0).exceeds(1e-6)
        if is_peaked and (change := self._quickly(weight, gradient, hessian)) is not None:
            return change, True
        objective: Objective = replace(self.plain, weight=weight)
        search = newton.maximise(objective, objective.evaluate(self.theta), max_steps=50)
        if search.status == "converged":
            return search.point.theta - self.theta, True
        return self.estimate.information.solve(gradient), False

    def _quickly(self, weight: Floats, gradient: Floats, hessian: Arrow) -> Floats | None:
        change = -hessian.solve(gradient)
        distance = self._size(change)
        if self.third is not None:
            bend = self.third @ change
            hessian = Arrow.dense(hessian.corner + bend)
            change -= hessian.solve(bend @ change / 2)
        last = distance
        for _ in range(_MOST_QUICK_STEPS):
            step = -hessian.solve(self._gradient(change, weight))
            change, size = change + step, self._size(step)
            if not size < last / 2 + 1e-9:
                return None
            if size * size <= _TOLERANCE * distance * last + 1e-18:  # the next step's size, about
                return change
            last = size
        return None


def refit_replicates(estimate: Estimate) -> Refits:
    """Every replicate's maximum."""
    sampling = estimate.sample.sampling
    assert sampling.replicates is not None
    count = len(sampling.replicates)
    with parallel_map(estimate.sample.X.size):
        refit = _Refitter(estimate, count)
        weights = sampling.replicate_weights()
        found = [refit(next(weights)) for _ in progress(range(count), "Replicate weights")]
    return Refits(np.array([change for change, _ in found]), sum(not ok for _, ok in found))
