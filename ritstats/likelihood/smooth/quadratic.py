"""The log-likelihood near one point, and the smoothness that is best if it is quadratic there."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...numerics.arrow import Arrow, Covariance
from ..model.model import Model
from ..model.penalty import Smoothing
from .criterion import Criterion

_MOSTLY = 0.75  # the share of closed rows from which the scale is REML's, as in mgcv


class Closed(NamedTuple):
    """The rows with two finite ends, each counted by the chance of its window.

    Only they lose without limit as the scale grows, and only they bias it downwards.
    """

    total: float
    share: float


class Quadratic:
    """The log-likelihood around theta, in the ``integrated`` coordinates with the others held."""

    def __init__(self, model: Model, theta: Floats, gradient: Floats, information: Arrow) -> None:
        self.model, self.theta, self.whole = model, theta, information
        self.free, at = model.integrated.copy(), model.penalised
        self.free[at] = False
        beside = np.hstack([information.corner[at], information.edge[at]])
        own = information.take(self.free[: len(information.corner)])
        self.reach = own.solve_positive(beside[:, self.free].T)
        reduced = beside[:, at] - beside[:, self.free] @ self.reach
        natural = np.ones(len(at))  # the location's coordinates have the units of the scale
        natural[at >= model.predictors[0].place.start] = np.exp(-2 * model.typical_log_scale(theta))
        self.least = 1e-6 * np.abs(reduced.diagonal() / natural).max() * natural + 1e-300
        # Away from the maximum, or under heavy tails, the rows can have negative information.
        unit = np.maximum(np.abs(reduced.diagonal()), self.least) ** 0.5
        values, vectors = np.linalg.eigh(reduced / unit / unit[:, None])
        vectors *= unit[:, None]
        self.reduced = vectors * np.maximum(values, 0) @ vectors.T
        self.repair = self.reduced - reduced
        self.score = self._project(gradient) + self.reduced @ theta[at]

    def _project(self, vector: Floats) -> Floats:
        return vector[self.model.penalised] - vector[self.free] @ self.reach

    def covariance(self, smoothing: Smoothing) -> Covariance:
        """The inverse of the penalised information in the integrated coordinates."""
        matrix = self.whole.plus_diagonal(smoothing.curvatures(self.model, self.theta))
        matrix.corner[np.ix_(self.model.penalised, self.model.penalised)] += self.repair
        return matrix.take(self.model.integrated[: len(matrix.corner)]).inverse()

    def total(self, drift: Floats, smoothing: Smoothing) -> Floats:
        """The drift in the other coordinates, when the integrated ones follow them."""
        inner, response = self.model.integrated, np.zeros(len(drift))
        response[inner] = self.covariance(smoothing) @ drift[inner]
        return drift - self.whole @ response

    def best(self, before: Smoothing, drift: Floats, closed: Closed) -> Smoothing:
        """``drift`` is the gradient in theta of minus half the log determinant."""
        model, effects = self.model, before.design_effects
        strength = before.stated(model, self.theta, is_relative=False).strength
        criterion = Criterion(
            self.reduced, self.score, model.penalties, self._project(drift), self.least
        )
        if np.ndim(effects):  # the estimate as it would be, were it as noisy as the model says
            calmer = criterion.mode(strength) / np.sqrt(effects)
            score = self.reduced @ calmer + strength @ model.penalties * calmer
            criterion = replace(criterion, score=score)
        best = Smoothing(criterion.maximise(strength), False, 0.0, effects)
        if not (model.family.is_location_scale and model.has_free_scale and model.scale is None):
            return best
        roughness = best.strength @ model.penalties @ criterion.mode(best.strength) ** 2
        tilt = self.total(drift, best) @ model.scale_mean - roughness
        power = 0.5 if model.family.has_symmetric_error else 1.0  # from simulations
        tilt *= min(closed.share / _MOSTLY, 1) ** power
        tilt = np.clip(tilt, -closed.total / 10, 0.8 * closed.total)
        best = best.stated(model, self.theta, is_relative=True)
        return replace(best, tilt=float(tilt) if drift.any() else before.tilt)
