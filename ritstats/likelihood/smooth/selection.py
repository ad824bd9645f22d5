"""The smoothness that maximises Laplace's marginal likelihood (Wood, Pya and Säfken 2016).

Each pass over the rows gives a quadratic log-likelihood, for which ``Criterion`` finds the best
smoothing parameters, and the coefficients then take a Newton step under those. The criterion also
knows how the log determinant moves with the coefficients, so the point where nothing changes any
more is a stationary point of the marginal likelihood itself.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ...arrays import Floats, Mask
from ...data.sample import Sample
from ...data.survey.sampling import TooFewUnitsError
from ...families.kernel import pairs
from ...numerics.arrow import Arrow, Covariance, as_dense, row_products
from ...sampling.variance import row_scores, score_blocks, score_variance
from ..fitting import newton
from ..fitting.existence import NoMaximumError
from ..model.model import Model
from ..model.objective import Objective, Point
from ..model.penalty import Smoothing
from .criterion import Criterion

_MOST_PASSES = 150
_SETTLED, _UNSETTLED = 1e-9, 1e-4  # squared steps, in standard errors
_STALE = 1e-8  # the mean squared move of the rows, in scales, after which the drift is renewed
_NUDGE = 1e-3  # of a scale, for third derivatives


@np.errstate(all="ignore")  # a search without a maximum overflows, and is then stopped
def choose_smoothness(
    sample: Sample, objective: Objective, point: Point
) -> tuple[Objective, Point]:
    """The objective under the best penalty, and a point near its maximum.

    If the coefficients run away it returns where it was, and the caller finds the cause.
    """
    objective, point = _settle(objective, point, sample.n_observations / len(sample))
    for _ in range(2 * sample.sampling.is_complex):
        assert objective.smoothing is not None
        try:
            effects = _design_effects(sample, objective, point)
        except (TooFewUnitsError, np.linalg.LinAlgError):  # the fit will say so in its own place
            break
        smoothing = replace(objective.smoothing, design_effects=effects)
        objective, point = _settle(objective.smoothed_by(smoothing), point, 1.0)
    return objective, point


def integrated(model: Model) -> Mask:
    """The coordinates that the marginal likelihood integrates out: those of the formulas."""
    found = np.zeros(model.size, dtype=bool)
    for terms, place, _ in model.predictors:
        found[place] = terms is not None
    return found


def _settle(objective: Objective, point: Point, copies: float) -> tuple[Objective, Point]:
    """``copies`` is the number of observations that a row of weight 1 stands for."""
    model, smoothing, n_bounded = objective.model, objective.smoothing, _bounded(objective) * copies
    assert smoothing is not None
    if not point.is_finite:
        return objective, point
    drift, drift_at, last_move, share = np.zeros(model.size), None, np.zeros(model.size), 1.0
    with suppress(np.linalg.LinAlgError):
        for _ in range(_MOST_PASSES):
            theta, is_near = point.theta, _distance_left(point) < 10 * model.size
            bare = smoothing.applied(point[1:], model, theta, sign=-1)
            local = _Quadratic(model, theta, bare[1] * copies, bare[2] * -copies)
            moved = np.inf if drift_at is None else _distance(point, theta - drift_at)
            if is_near and moved > _STALE * len(objective):
                covariance = local.covariance(smoothing.curvatures(model, theta) * copies)
                drift, drift_at = _drift(objective, theta, covariance) * copies, theta
            best = local.best(smoothing.times(copies), drift, n_bounded).times(1 / copies)
            smoothing = best if share == 1 else _between(smoothing, best, share)
            objective, before = objective.smoothed_by(smoothing), point.value
            point = Point(theta, *smoothing.applied(bare, model, theta))
            if is_near and _distance_left(point) * copies < _SETTLED:
                break
            if not smoothing.is_relative and point.value < before - model.size:
                # Olsen's coordinates would meet so steep a penalty by shrinking the scale.
                covariance = local.covariance(smoothing.curvatures(model, theta) * copies)
                step = np.zeros(model.size)
                step[local.inner] = covariance @ point.gradient[local.inner] * copies
                if (trial := objective.evaluate(theta + step)).is_finite:
                    point = trial
                    continue
            search = newton.maximise(objective, point, max_steps=1)
            if search.status == "stalled" or (search.status == "converged" and is_near):
                break
            point, move = search.point, search.point.theta - theta
            # Steps that undo each other mean that the smoothness overshoots.
            if is_near and last_move @ (point.hessian @ move) > 0.5 * _distance(point, last_move):
                share /= 2
            last_move = move * is_near
        else:
            if not is_near or _distance(point, last_move) * copies > _UNSETTLED:
                raise NoMaximumError(
                    "The smoothness does not settle, as when a curve can meet nearly every row",
                    "Lower k=, use fewer smooths or plain terms, or use BayesianRegressor.",
                )
    return objective, point


def _between(before: Smoothing, after: Smoothing, share: float) -> Smoothing:
    strength = before.strength ** (1 - share) * after.strength**share
    return replace(after, strength=strength, tilt=(1 - share) * before.tilt + share * after.tilt)


def _distance(point: Point, step: Floats) -> float:
    """The squared length of a step, in standard errors."""
    return abs(float(step @ (point.hessian @ step)))


def _distance_left(point: Point) -> float:
    return float(point.gradient @ (point.hessian * -1.0).solve_positive(point.gradient))


def _bounded(objective: Objective) -> float:
    """The weight of the rows that have two finite ends."""
    both = np.logical_and(*objective.observed.finite_ends())
    return float(both.sum() if objective.weight is None else objective.weight @ both)


class _Quadratic:
    """The log-likelihood around theta, in the ``integrated`` coordinates with the others held."""

    def __init__(self, model: Model, theta: Floats, gradient: Floats, information: Arrow) -> None:
        self.model, self.theta, self.whole = model, theta, information
        self.inner, k = integrated(model), len(information.corner)
        free = self.inner.copy()
        free[model.penalised] = False
        beside = np.hstack([information.corner[model.penalised], information.edge[model.penalised]])
        self.free, self.reach = free, information.take(free[:k]).solve_positive(beside[:, free].T)
        reduced = beside[:, model.penalised] - beside[:, free] @ self.reach
        # Away from the maximum, or under heavy tails, the rows can have negative information.
        unit = np.maximum(np.abs(reduced.diagonal()), 1e-12 * np.abs(reduced).max()) ** 0.5
        values, vectors = np.linalg.eigh(reduced / unit / unit[:, None])
        vectors *= unit[:, None]
        self.reduced = vectors * np.maximum(values, 0) @ vectors.T
        self.repair = self.reduced - reduced
        self.score = self._project(gradient) + self.reduced @ theta[model.penalised]

    def _project(self, vector: Floats) -> Floats:
        return vector[self.model.penalised] - vector[self.free] @ self.reach

    def _penalised(self, curvatures: Floats) -> Arrow:
        matrix, at = self.whole.plus_diagonal(curvatures), self.model.penalised
        matrix.corner[np.ix_(at, at)] += self.repair
        return matrix.take(self.inner[: len(matrix.corner)])

    def covariance(self, curvatures: Floats) -> Covariance:
        """The inverse of the penalised information in the integrated coordinates."""
        return self._penalised(curvatures).inverse()

    def best(self, before: Smoothing, drift: Floats, n_bounded: float) -> Smoothing:
        model, effects = self.model, before.design_effects
        start = before.curvatures(model, self.theta)[model.penalised]
        strength = before.strength * _first(model, start / (before.strength @ model.penalties))
        criterion = Criterion(self.reduced, self.score, model.penalties, self._project(drift))
        if np.ndim(effects):  # the estimate as it would be, were it as noisy as the model says
            calmer = criterion.mode(strength) / np.sqrt(effects)
            criterion = replace(criterion, score=self.reduced @ calmer + start * calmer)
        strength = criterion.maximise(strength)
        if not (model.family.is_location_scale and model.has_free_scale and model.scale is None):
            return Smoothing(strength, False, 0.0, effects)

        curvatures = np.zeros(model.size)
        curvatures[model.penalised] = strength @ model.penalties
        response = self._penalised(curvatures).solve((self.whole @ model.scale_mean)[self.inner])
        roughness = curvatures[model.penalised] @ criterion.mode(strength) ** 2
        tilt = drift @ model.scale_mean - drift[self.inner] @ response - roughness
        # Only rows with two finite ends lose without limit as the scale grows.
        kept = float(np.clip(tilt, 0, 0.8 * n_bounded)) if drift.any() else before.tilt
        return Smoothing(
            strength * np.exp(2 * model.typical_log_scale(self.theta)), True, kept, effects
        )


def _first(model: Model, values: Floats) -> Floats:
    """For each penalty, the value of the first coordinate that it covers."""
    return values[(model.penalties > 0).argmax(axis=1)]


def _drift(objective: Objective, theta: Floats, covariance: Covariance) -> Floats:
    """The gradient in theta of minus half the log determinant of the information."""
    model, count = objective.model, len(objective.model.predictors)
    modelled = [j for j in (1, 0) if model.predictors[j].terms is not None]
    slopes = np.zeros((count, len(objective)))
    second = {pair: 1 + count + place for place, pair in enumerate(pairs(count))}
    steps = _NUDGE * np.array([np.exp(model.typical_log_scale(theta)), 1.0])
    third = {}
    for j in modelled:
        up, down = (
            objective.derivatives(theta, 2, sign * steps * np.eye(2)[j]) for sign in (1, -1)
        )
        third[j] = (up - down) / (2 * steps[j])
    for (a, b), leverage in _leverages(model, modelled, covariance, steps[0] / _NUDGE).items():
        for c in (0, 1):
            slopes[c] += leverage * third[a][second[min(b, c), max(b, c)]] / 2
    slopes = np.nan_to_num(slopes if objective.weight is None else slopes * objective.weight)
    drift = np.zeros(model.size)
    for (terms, place, _), slope in zip(model.predictors[:2], slopes, strict=False):
        drift[place] = slope.sum() if terms is None else terms.sum_rows(slope)
    return drift


def _leverages(
    model: Model, modelled: list[int], covariance: Covariance, unit: float
) -> dict[tuple[int, int], Floats]:
    """For each pair of the modelled predictors, their covariance in each row."""

    def variances(*loadings: float) -> Floats:
        parts = [
            (model.predictors[j].terms, np.full(len(model.location), loadings[j])) for j in modelled
        ]
        blocks = (row_scores(parts, rows) for rows in score_blocks(parts))
        return np.concatenate([covariance.variances(each) for each in blocks])

    location = variances(1, 0)
    if len(modelled) == 1:
        return {(0, 0): location}
    scale = variances(0, 1)
    both = (variances(1, unit) - location - unit**2 * scale) / (2 * unit)
    return {(0, 0): location, (1, 1): scale, (0, 1): both, (1, 0): both}


def _design_effects(sample: Sample, objective: Objective, point: Point) -> Floats:
    """For each smooth, the variance of its roughness under the design over that under the model."""
    model, theta, smoothing = objective.model, point.theta, objective.smoothing
    assert smoothing is not None
    at, covariance = model.penalised, (point.hessian * -1.0).inverse()
    scores = score_variance(sample, model.parts(objective.derivatives(theta, 1)[1:]))
    penalty, picks = smoothing.curvatures(model, theta)[at], np.zeros((model.size, len(at)))
    picks[at, np.arange(len(at))] = 1
    columns = covariance @ picks
    actual = row_products(columns.T, as_dense(scores @ columns).T)
    assumed = columns[at].diagonal() - penalty @ columns[at] ** 2
    covers = (model.penalties > 0).astype(float)
    smooths = (covers @ covers.T @ covers > 0).astype(float)  # a surface's penalties go together
    ratios = np.nan_to_num(smooths @ (penalty * actual) / (smooths @ (penalty * assumed)), nan=1.0)
    return np.maximum(ratios, 1.0)[smooths.argmax(axis=0)]
