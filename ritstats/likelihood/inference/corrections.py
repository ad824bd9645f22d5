"""The small-sample correction of any function of a likelihood's parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtrit

from ...arrays import Floats
from ...numerics.arrow import Arrow, Covariance, as_dense, row_products
from ...sampling.small_sample import Correction, WorkingModel, working_model
from ..fitting.estimate import Estimate

_FEW_DF = 4
_MOST_SCALE_TERMS = 30  # beyond which each function is taken to draw on all of them alike


def residual_df(estimate: Estimate) -> float:
    """The observations less the coefficients and shapes; infinite if the scale is known."""
    if not (size := estimate.model.predictors[1].size):
        return np.inf
    n_fitted = min(estimate.n_params, len(estimate.theta) + estimate.n_absorbed) - size
    return max(estimate.sample.n_observations - n_fitted, 1.0)


@dataclass(frozen=True)
class Corrections:
    """Gives each function of theta a factor for its error, and its degrees of freedom.

    Model-based errors are treated as in least squares, and sandwich errors by a ``WorkingModel``
    of each predictor. Either way, the bias of the fitted scale counts as part of the error.

    Attributes
    ----------
    covariance : Covariance
        That of theta, as reported.
    """

    estimate: Estimate
    covariance: Covariance
    is_model_based: bool

    def of(self, gradients: Any) -> Correction:
        """For the functions whose gradients in theta are the rows given."""
        variance = np.maximum(self.covariance.variances(gradients), 1e-300)
        if self.is_model_based:
            factor, df = self._model_based(gradients)
        else:
            factor, df = self._sandwich(gradients, variance)
        return Correction(np.sqrt(factor**2 + (gradients @ self._bias) ** 2 / variance), df)

    def hotelling_df(self, gradients: Any, df: Floats) -> float:
        """The degrees of freedom of the covariance of several functions, given those of each."""
        count, location = len(df), self.estimate.model.predictors[0].place
        overlap = self._location.overlap(gradients[:, location])
        if not (self._variance_parts(gradients)[0] > 0).all():
            overlap = (count + 1) / 2
        most = self.estimate.sample.sampling.df
        return min(count * (count + 1) / (2 * overlap * (1 / df).sum()), most)

    @cached_property
    def model_covariance(self) -> Covariance:
        return self.covariance if self.is_model_based else self.estimate.information.inverse()

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        """Each row's score and information in its location."""
        estimate = self.estimate
        terms = estimate.objective.derivatives(estimate.theta, order=2)
        information = np.maximum(-terms[1 + len(estimate.model.predictors)], 0)
        return terms[1], information + 1e-9 * information.mean()

    @cached_property
    def _penalties(self) -> list[Floats]:
        """What smooths add to each predictor's cross-products. A row tells 2 of a log scale."""
        location, *others = (
            self.estimate.roughness[p.place] for p in self.estimate.model.predictors
        )
        return [location, *(each / 2 for each in others)]

    @cached_property
    def _scale_design(self) -> tuple[Covariance, Floats]:
        """The inverse cross-products of the scale's design, and its leverage-weighted sum."""
        estimate, weight = self.estimate, self.estimate.sample.row_weights
        location, scale = estimate.model.location, estimate.model.scale
        n = estimate.n_for_scale
        if scale is None:
            return Covariance(np.array([[1 / n]])), np.array([n - residual_df(estimate)])
        mass, penalties = weight * self._rows[1], self._penalties
        inverse = location.gram(mass).plus_diagonal(penalties[0]).inverse()
        leverage = mass * location.variances(inverse)
        if n < estimate.sample.n_observations:
            leverage *= (n - residual_df(estimate)) / max(leverage.sum(), 1e-300)
        return scale.gram(weight).plus_diagonal(penalties[1]).inverse(), scale.sum_rows(leverage)

    @cached_property
    def _bias(self) -> Floats:
        """What fitting the coefficients takes from the log scale, and so from the rest of theta."""
        estimate, pull = self.estimate, np.zeros(len(self.estimate.theta))
        if not estimate.model.has_free_scale or estimate.is_restricted:
            return pull
        pull[estimate.model.predictors[1].place] = self._scale_design[1]
        # For exact normal rows this is p / 2n. Censoring adds to it, by less than to the variance.
        variance = self.model_covariance.variances(estimate.model.scale_mean[None])[0]
        return self.model_covariance @ pull / np.sqrt(2 * estimate.n_for_scale * variance)

    def _model_based(self, gradients: Any) -> Correction:
        estimate, count = self.estimate, gradients.shape[0]
        scale, (n, df) = (
            estimate.model.scale,
            (estimate.n_for_scale, residual_df(estimate)),
        )
        if np.isinf(df):
            return Correction.none(count)
        if scale is None or scale.shape[1] > _MOST_SCALE_TERMS:
            factor = 1.0 if estimate.is_restricted else np.sqrt(n / df)
            return Correction(np.full(count, factor), np.full(count, df))
        # Welch's rule: the rows that count are those whose scale sets this function's variance.
        direction = as_dense(self.model_covariance @ as_dense(gradients).T)
        own = direction[estimate.model.predictors[0].place]
        sums = np.array([row_products(own.T, (gram @ own).T) for gram in self._scale_grams]).T
        inverse, leverage = self._scale_design
        with np.errstate(all="ignore"):
            mean = sums[:, 1:] / sums[:, :1]
            size = np.nan_to_num(1 / inverse.variances(mean), nan=n).clip(2, n)
        left = np.nan_to_num(size * (1 - mean @ (inverse @ leverage)), nan=df).clip(1, df)
        return Correction(np.sqrt(np.maximum(size / left, 1)), left)

    @cached_property
    def _scale_grams(self) -> list[Arrow]:
        """The location's information, then the same weighted by each column of the scale."""
        model, mass = self.estimate.model, self.estimate.sample.row_weights * self._rows[1]
        assert model.scale is not None
        columns = (model.scale @ unit for unit in np.eye(model.scale.shape[1]))
        return [model.location.gram(mass), *(model.location.gram(mass * z) for z in columns)]

    @cached_property
    def _location(self) -> WorkingModel:
        score, information = self._rows
        sampling = self.estimate.sample.sampling
        return working_model(
            self.estimate.model.location, sampling, information, score, self._penalties[0]
        )

    @cached_property
    def _others(self) -> list[tuple[slice, WorkingModel]]:
        """The other predictors, in which all rows are taken to be equally informative."""
        sample, predictors = self.estimate.sample, self.estimate.model.predictors[1:]
        constant = self.estimate.model.location.without_columns(sample.weight)
        return [
            (
                place,
                working_model(terms or constant, sample.sampling, constant.ones(), None, penalty),
            )
            for (terms, place, _), penalty in zip(predictors, self._penalties[1:], strict=True)
            if place.stop > place.start
        ]

    @cached_property
    def _given_others(self) -> tuple[Covariance, Floats]:
        """With the other parameters known: the location's covariance, and its slopes in them."""
        information, start = (
            self.estimate.information,
            self.estimate.model.predictors[0].place.start,
        )
        own = information.take(slice(start, None))
        cross = np.hstack([information.corner[:start, start:], information.edge[:start]])
        return own.inverse(), own.solve(cross.T)

    def _variance_parts(self, gradients: Any) -> tuple[Floats, Floats]:
        """The model-based variance given the other parameters, and the gradient in those."""
        inverse, slopes = self._given_others
        own, start = gradients[:, slopes.shape[1] :], slopes.shape[1]
        return inverse.variances(own), as_dense(gradients[:, :start]) - own @ slopes

    def _sandwich(self, gradients: Any, variance: Floats) -> Correction:
        given, rest = self._variance_parts(gradients)
        own = gradients[:, rest.shape[1] :]
        parts = [(given, self._location.correct(own))]
        covariance = self.model_covariance.take(np.arange(rest.shape[1]))
        total = row_products(rest, rest @ covariance)
        sizes = [
            row_products(rest[:, at], rest[:, at] @ covariance[at, at]) for at, _ in self._others
        ]
        for size, (place, model) in zip(sizes, self._others, strict=True):
            if model.terms.shape[1] == 1:  # then all functions have the same
                found = model.correct(np.ones((1, 1)))
            else:
                found = model.correct(rest[:, place])
            parts.append((total * size / np.maximum(sum(sizes), 1e-300), found))
        factor, df = Correction.combine(parts, apart=False)
        target = self.estimate.sample.target
        if (is_few := df < _FEW_DF).any() and target.count_kinds()["exact"] < len(target):
            # A few rows in one bracket have scores that cancel, whatever their outcomes were.
            least = np.sqrt(self._location.variances(own) / variance) * ndtri(0.975)
            factor = np.where(is_few, np.maximum(factor, least / stdtrit(df, 0.975)), factor)
        return Correction(factor, df)
