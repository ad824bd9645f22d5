"""The smoothness that maximises Laplace's marginal likelihood (Wood, Pya and Säfken 2016).

Each pass over the rows gives a quadratic log-likelihood, for which ``Criterion`` finds the best
smoothing parameters, and the coefficients then take a Newton step under those. The criterion also
knows how the log determinant moves with the coefficients, so the point where nothing changes any
more is a stationary point of the marginal likelihood itself.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Generic, TypeVar

import numpy as np

from ...arrays import Floats
from ...data.sample import Sample
from ...data.survey.sampling import TooFewUnitsError
from ...numerics.arrow import Covariance, as_dense, row_products
from ...sampling.variance import score_variance
from ..fitting import newton
from ..fitting.existence import NoMaximumError
from ..model.objective import Objective, Point
from ..model.penalty import Smoothing
from .drift import leverages, row_drift, sum_drift
from .quadratic import Closed, Quadratic

_MOST_PASSES = 150
_LONG_CYCLES = 30, 60  # passes after which the search must be going round
_SETTLED, _UNSETTLED = 1e-9, 1e-4  # squared steps, in standard errors
_STALE = 1e-8  # the mean squared move of the rows, in scales, after which the drift is renewed

Kind = TypeVar("Kind", bound=Objective)


class Selection(Generic[Kind]):
    """The search for independent rows.

    Attributes
    ----------
    copies : float
        The number of observations that a row of weight 1 stands for in the objective.
    """

    def __init__(self, sample: Sample) -> None:
        self.sample, self.copies = sample, sample.n_observations / len(sample)

    @np.errstate(all="ignore")  # a search without a maximum overflows, and is then stopped
    def run(self, objective: Kind, point: Point) -> tuple[Kind, Point]:
        """The objective under the best penalty, and a point near its maximum.

        If the coefficients run away it returns where it was, and the caller finds the cause.
        """
        if not point.is_finite:
            return objective, point
        objective, point = self._settle(objective, point)
        for _ in range(2 * self.sample.sampling.is_complex):
            assert objective.smoothing is not None
            try:
                effects = self._design_effects(objective, point)
            except (TooFewUnitsError, np.linalg.LinAlgError):  # the fit will say so in its place
                break
            smoothing = replace(objective.smoothing, design_effects=effects)
            objective, point = self._settle(objective.smoothed_by(smoothing), point)
        return objective, point

    def _exact(self, objective: Kind, point: Point) -> Point:
        """The point, with a Hessian that is more than a guide for steps."""
        return point

    def _drift(self, objective: Kind, theta: Floats, covariance: Covariance) -> Floats:
        """The gradient in theta of minus half the log determinant of the information."""
        slopes = row_drift(objective, theta, leverages(objective.model, theta, covariance))
        return sum_drift(objective.model, slopes) * self.copies

    def _best(
        self, local: Quadratic, before: Smoothing, drift: Floats, closed: Closed
    ) -> Smoothing:
        return local.best(before.times(self.copies), drift, closed).times(1 / self.copies)

    def _closed(self, objective: Kind, theta: Floats) -> Closed:
        weight, rows = self.sample.row_weights, Objective(objective.model, objective.observed, None)
        is_closed = np.logical_and(*rows.observed.finite_ends())
        if rows.observed.window is not None:
            is_closed = is_closed * np.exp(rows.window_terms(rows.parameters(theta), order=0)[0])
        return Closed(total := float(weight @ is_closed), total / float(weight.sum()))

    def _score_variance(self, objective: Kind, theta: Floats) -> Any:
        slopes = objective.derivatives(theta, 1)[1:]
        return score_variance(self.sample, objective.model.parts(slopes))

    def _settle(self, objective: Kind, point: Point) -> tuple[Kind, Point]:
        model, smoothing, copies = objective.model, objective.smoothing, self.copies
        assert smoothing is not None
        closed = self._closed(objective, point.theta)
        drift, drift_at, last_move, share = np.zeros(model.size), None, np.zeros(model.size), 1.0
        with suppress(np.linalg.LinAlgError):
            for number in range(_MOST_PASSES):
                point = self._exact(objective, point)
                theta, is_near = point.theta, _distance_left(point) < 10 * model.size
                bare = smoothing.applied(point[1:], model, theta, sign=-1)
                local = Quadratic(model, theta, bare[1] * copies, bare[2] * -copies)
                moved = np.inf if drift_at is None else _distance(point, theta - drift_at)
                if is_near and moved > _STALE * len(objective):
                    covariance = local.covariance(smoothing.times(copies))
                    drift, drift_at = self._drift(objective, theta, covariance), theta
                    closed = self._closed(objective, theta)
                best = self._best(local, smoothing, drift, closed)
                smoothing = best if share == 1 else _between(smoothing, best, share)
                objective, before = objective.smoothed_by(smoothing), point.value
                point = Point(theta, *smoothing.applied(bare, model, theta))
                if drift_at is not None and _distance_left(point) * copies < _SETTLED:
                    break
                if not smoothing.is_relative and point.value < before - model.size:
                    # Olsen's coordinates would meet so steep a penalty by shrinking the scale.
                    step, inner = np.zeros(model.size), model.integrated
                    step[inner] = local.covariance(smoothing.times(copies)) @ point.gradient[inner]
                    if (trial := objective.evaluate(theta + step * copies)).is_finite:
                        point = trial
                        continue
                search = newton.maximise(objective, point, max_steps=1)
                if search.status == "stalled" or (search.status == "converged" and is_near):
                    break
                point, move = search.point, search.point.theta - theta
                # Steps that undo each other mean that the smoothness overshoots.
                undone = last_move @ (point.hessian @ move)
                overshoots = is_near and undone > 0.5 * _distance(point, last_move)
                share /= 2 if overshoots or number in _LONG_CYCLES else 1
                last_move = move * is_near
            else:
                if not is_near or _distance(point, last_move) * copies > _UNSETTLED:
                    raise NoMaximumError(
                        "The smoothness does not settle, as when a curve can meet nearly every row",
                        "Lower k=, use fewer smooths or plain terms, or use BayesianRegressor.",
                    )
        return objective, point

    def _design_effects(self, objective: Kind, point: Point) -> Floats:
        """For each smooth, the variance of its roughness under the design over the model's."""
        model, theta, smoothing = objective.model, point.theta, objective.smoothing
        assert smoothing is not None
        at, covariance = model.penalised, (point.hessian * -1.0).inverse()
        penalty, picks = smoothing.curvatures(model, theta)[at], np.zeros((model.size, len(at)))
        picks[at, np.arange(len(at))] = 1
        columns, scores = covariance @ picks, self._score_variance(objective, theta)
        actual = row_products(columns.T, as_dense(scores @ columns).T) / self.copies
        assumed = columns[at].diagonal() - penalty @ columns[at] ** 2
        covers = (model.penalties > 0).astype(float)
        smooths = (covers @ covers.T @ covers > 0).astype(float)  # a surface's penalties are one
        ratios = smooths @ (penalty * actual) / (smooths @ (penalty * assumed))
        return np.maximum(np.nan_to_num(ratios, nan=1.0), 1.0)[smooths.argmax(axis=0)]


def _between(before: Smoothing, after: Smoothing, share: float) -> Smoothing:
    strength = before.strength ** (1 - share) * after.strength**share
    return replace(after, strength=strength, tilt=(1 - share) * before.tilt + share * after.tilt)


def _distance(point: Point, step: Floats) -> float:
    """The squared length of a step, in standard errors."""
    return abs(float(step @ (point.hessian @ step)))


def _distance_left(point: Point) -> float:
    return float(point.gradient @ (point.hessian * -1.0).solve_positive(point.gradient))
