"""Smooths beside random effects.

The smoothness, the scale and the effects' variances all maximise the likelihood with the
coefficients integrated out too, which on exact normal rows is restricted maximum likelihood. The
derivatives of that integral's determinant are those of the ``WorkingModel``.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...arrays import Floats
from ...data.sample import Sample
from ...numerics.arrow import Arrow, Covariance, as_dense, row_products
from ...numerics.basis import blocks
from ...sampling.variance import score_variance
from ..model.objective import Objective, Point
from ..model.penalty import Smoothing, Sums
from ..smooth.drift import row_drift, sum_drift
from ..smooth.quadratic import Closed, Quadratic
from ..smooth.selection import Selection
from .effects import MixedModel
from .objective import Marginal
from .uncertainty import by_groups
from .working import WorkingModel

_STEP, _LEAST_REACH = 1e-4, 0.1  # in the entries of L, which have no units


@dataclass(frozen=True)
class Restricted(Smoothing):
    """A penalty that also tilts the entries of L, by a quadratic around ``centre``.

    Far from there the tilt levels off, since it would otherwise outgrow the likelihood.
    """

    centre: Floats = field(kw_only=True)
    slope: Floats = field(kw_only=True)
    bend: Floats = field(kw_only=True)

    def applied(self, sums: Sums, model: Any, theta: Floats, sign: int = 1) -> Sums:
        value, gradient, hessian = super().applied(sums, model, theta, sign)
        reach, corner = np.abs(self.centre) + _LEAST_REACH, hessian.corner.copy()
        level = np.tanh((theta[model.spread] - self.centre) / reach)
        away, rate = reach * level, 1 - level**2
        pull = self.slope + self.bend @ away
        value += sign * float(away @ (self.slope + pull)) / 2
        gradient[model.spread] += sign * pull * rate
        bend = self.bend * rate * rate[:, None] - np.diag(2 * pull * rate * level / reach)
        corner[model.spread, model.spread] += sign * bend
        return value, gradient, Arrow.dense(corner)


class MixedSelection(Selection[Marginal]):
    """The search for rows that depend on each other within groups."""

    def __init__(self, sample: Sample, model: MixedModel) -> None:
        super().__init__(sample)
        self.copies = 1.0  # a marginal likelihood's weights are not rescaled
        self._spread, self._around = model.spread, dict[str, Any]()

    def _exact(self, objective: Marginal, point: Point) -> Point:
        return objective.finished(point)

    def _drift(self, objective: Marginal, theta: Floats, covariance: Covariance) -> Floats:
        model, u = objective.model, objective.posterior(theta).mean
        working, design = WorkingModel(objective, theta, u), model.location
        # Each row's design, less what its groups' effects take up.
        left = (
            as_dense(design.rows(at)) - working.matrix[at] @ working.absorbed
            for at in blocks(*design.shape)
        )
        leverage = np.concatenate([row_products(x, x @ working.inverse) for x in left])
        observed = objective.observed.about(model.family, working.matrix @ u)
        slopes = row_drift(Objective(model, observed, objective.weight), theta, {(0, 0): leverage})
        drift, spread = sum_drift(model, slopes), model.spread
        drift[model.predictors[0].place] -= slopes[0] @ working.matrix @ working.absorbed
        drift[spread] = working.restriction[spread]
        steps = _STEP * np.eye(model.size)[spread]
        moved = np.array([working.at(theta + step).restriction[spread] for step in steps])
        bend = (moved - drift[spread]) / _STEP
        self._around = {"centre": theta[spread], "bend": (bend + bend.T) / 2}
        return drift

    def _best(
        self, local: Quadratic, before: Smoothing, drift: Floats, closed: Closed
    ) -> Smoothing:
        best = local.best(before, drift, closed)
        if not drift.any():
            return best
        slope = local.total(drift, best)[self._spread]
        return Restricted(**vars(best), slope=slope, **self._around)

    def _score_variance(self, objective: Marginal, theta: Floats) -> Any:
        sample = by_groups(self.sample, objective.model.effects)[0]
        slopes = objective.slopes(theta) * objective.row_weights / sample.row_weights
        return score_variance(sample, objective.model.parts(slopes))
