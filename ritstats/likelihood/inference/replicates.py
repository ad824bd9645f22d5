"""Refit a likelihood under each of a design's replicate weights."""

from dataclasses import replace
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...data.survey.sampling import Sampling
from ...families.kernel import pairs
from ...numerics.arrow import Arrow
from ...numerics.basis import blocks
from ...progress import progress
from ...sampling.variance import row_scores
from ...threads import parallel_map
from ..fitting import newton
from ..fitting.estimate import Estimate
from ..model.objective import Objective, Point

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
        if (smoothing := self.plain.smoothing) is not None:  # which every replicate keeps
            self.plain = self.plain.smoothed_by(smoothing.times(estimate.copies))
        self.terms = self.plain.derivatives(self.theta, order=2)
        self.third: Floats | None = None
        self.sums: list[tuple[Floats, Arrow]] = []
        is_dense = not any(each.terms and each.terms.blocks for each in estimate.model.predictors)
        if is_dense and self.plain.is_sum_of_rows and 2 * len(self.theta) < min(n_replicates, 100):
            self.third, self.sums = self._third_derivatives(), self._all_sums()

    def _third_derivatives(self) -> Floats:
        objective, steps = (
            self.estimate.objective,
            1e-3 * self.estimate.information.diagonal() ** -0.5,
        )
        centre = objective.smoothed(Point(self.theta, *objective.add_up(self.terms.copy()))).hessian
        moved = [objective.evaluate(self.theta + each).hessian.corner for each in np.diag(steps)]
        return (np.array(moved) - centre.corner).T * (
            self.estimate.sample.row_weights.mean() / steps
        )

    def _all_sums(self) -> list[tuple[Floats, Arrow]]:
        """Every replicate's gradient and Hessian, by one matrix product for each block of rows."""
        model, size, sampling = self.plain.model, len(self.theta), self.estimate.sample.sampling
        count, owner = len(model.predictors), np.empty(size, dtype=int)
        for j, predictor in enumerate(model.predictors):
            owner[predictor.place] = j
        left, right = np.triu_indices(size)
        pair = [pairs(count).index(tuple(sorted(each))) for each in owner[np.c_[left, right]]]
        ones = model.parts(np.ones((count, len(self.plain))))
        sums: Any = 0.0
        for rows in blocks(len(self.plain), len(pair), least=512):
            Z, terms = row_scores(ones, rows).T.copy(), self.terms[1:, rows]
            products = np.vstack([Z * terms[owner], Z[left] * Z[right] * terms[count:][pair]])
            sums += sampling.replicate_block(rows) @ products.T
        hessians = np.empty((len(sums), size, size))
        hessians[:, left, right] = hessians[:, right, left] = sums[:, size:]
        return list(zip(sums[:, :size], map(Arrow.dense, hessians), strict=True))

    def _size(self, change: Floats) -> float:
        return float(np.sqrt(change @ (self.estimate.information @ change)))

    def _gradient(self, change: Floats, weight: Floats) -> Floats:
        slopes = self.plain.derivatives(self.theta + change, order=1)[1:]
        parts = self.plain.model.parts(slopes)
        sums = np.hstack([s @ weight if Z is None else Z.sum_rows(s * weight) for Z, s in parts])
        point = Point(self.theta + change, 0.0, sums, self.estimate.information)
        return self.plain.smoothed(point).gradient

    @np.errstate(all="ignore")
    def __call__(self, number: int, weight: Floats) -> tuple[Floats, bool]:
        """The change in theta, and whether it reaches a maximum."""
        sums = self.sums[number] if self.sums else self.plain.add_up(self.terms * weight)[1:]
        *_, gradient, hessian = self.plain.smoothed(Point(self.theta, 0.0, *sums))
        unit = self.estimate.information.diagonal() ** -0.5
        is_peaked = self.plain.is_sum_of_rows and (hessian.scaled(unit) * -1.0).exceeds(1e-6)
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


@singledispatch
def refit_replicates(sampling: Sampling, estimate: Estimate) -> Refits:
    """Every replicate's maximum."""
    assert sampling.replicates is not None
    count = len(sampling.replicates)
    with parallel_map(estimate.sample.X.size):
        refit = _Refitter(estimate, count)
        weights = sampling.replicate_weights()
        found = [refit(j, next(weights)) for j in progress(range(count), "Replicate weights")]
    return Refits(np.array([change for change, _ in found]), sum(not ok for _, ok in found))
