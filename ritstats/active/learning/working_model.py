"""The learner's own model of the outcome: Bayesian regression on a basis, with normal noise.

The user's estimator may need many answers before it can be fitted, and need not say how sure it
is. This model has a posterior from the first answer on, whatever the intervals.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Positions
from ...data.intervals import Intervals
from ...ensemble.expectation_propagation import NORMAL, Cavity, Sites, inverse_root
from ...families import Bounds, statistics
from ...prediction.latent_scale import step_log_scale
from .basis import Basis

_MOST_SWEEPS, _SETTLED = 60, 3e-3
_INTERCEPT_PRECISION = 0.25
_PRIOR_VARIANCES = np.array([1.0, 0.5, 0.1, 0.1, 0.1])  # by group of the basis
_LEVELS = (np.arange(24) + 0.5) / 24
_LOG_NEEDS = 1.0  # log y is chosen if it predicts the answers better by this log-probability


class Axis(NamedTuple):
    """The way between y and the standardised y, or log y, that the model describes."""

    is_log: bool
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def of(cls, answers: Intervals, is_log: bool) -> "Axis":
        """Centred where the answers disagree, since a threshold far outside says nothing."""
        plain = cls(is_log)
        lower, upper = plain.latent(answers.lower), plain.latent(answers.upper)
        both = np.concatenate([lower, upper])
        if not len(ends := np.unique(both := both[np.isfinite(both)])):
            return plain
        first, last = np.sort(ends.searchsorted([upper.min(), lower.max()]))
        near = ends[max(first - 1, 0) : last + 2]
        near = both[(near[0] <= both) & (both <= near[-1])]
        return cls(is_log, np.median(near), near.std() or (1.0 if is_log else abs(near[0]) or 1.0))

    def latent(self, y: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return ((np.log(np.maximum(y, 0)) if self.is_log else y) - self.centre) / self.spread

    def target(self, latent: Floats) -> Floats:
        linear = self.centre + self.spread * latent
        return np.exp(np.clip(linear, -700, 700)) if self.is_log else linear


@dataclass(frozen=True)
class WorkingModel:
    """A posterior, in the units of ``axis``.

    ``cavity`` has the location of each answered row as the other answers predict it.
    """

    basis: Basis
    axis: Axis
    answers: Intervals
    coefficients: Floats
    covariance: Floats
    noise: float  # a variance
    log_scale_variance: float
    cavity: Cavity

    def locate(self, features: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and variance of some rows' locations."""
        variance = np.einsum("ij,ij->i", features @ self.covariance, features)
        return features @ self.coefficients, np.maximum(variance, 0)

    def predict(self, matrix: Floats) -> Floats:
        """The median of y, in rows that have the columns from which the basis was made."""
        parts = np.array_split(matrix, 1 + len(matrix) // 10_000)
        return self.axis.target(np.hstack([self.basis(part) @ self.coefficients for part in parts]))

    def with_noise_moved(self, errors: float) -> "WorkingModel":
        """The model with its log scale moved by some of its standard errors."""
        return replace(self, noise=self.noise * np.exp(2 * errors * self.log_scale_variance**0.5))

    def plausible_values(self) -> Floats:
        """Equally likely values of y inside each answer, as (values, answers)."""
        lower, upper = self.answers.lower, self.answers.upper
        sd = np.sqrt(self.cavity.variance + self.noise)
        ends = self.axis.latent(lower), self.axis.latent(upper)
        latent = statistics.quantile_inside(NORMAL, self.cavity.mean, sd, *ends, _LEVELS[:, None])
        return np.clip(self.axis.target(latent), lower, upper)

    def imputed(self) -> Floats:
        """The mean of y inside each answer."""
        return np.where(
            self.answers.exact, self.answers.lower, self.plausible_values().mean(axis=0)
        )

    def held_out_log_probability(self) -> float:
        """Of each answer given the others, in the units of y."""
        log_sd = np.log(self.cavity.variance + self.noise) / 2
        each = NORMAL.log_prob(_latent_ends(self.axis, self.answers), self.cavity.mean, log_sd)
        exact = self.answers.lower[self.answers.exact]
        stretch = np.log(self.axis.spread * (exact if self.axis.is_log else np.ones_like(exact)))
        return float(each.sum() - stretch.sum())


def fit_working_model(
    basis: Basis, rows: Positions, answers: Intervals, is_log: bool | None
) -> WorkingModel:
    """With ``is_log`` None, whichever of y and log y predicts the answers better."""
    features = basis.of(rows)

    def fit(is_log: bool) -> WorkingModel:
        return _propagate(basis, features, answers, Axis.of(answers, is_log))

    if is_log is False or (answers.upper <= 0).any():
        return fit(False)
    logged = fit(True)
    if is_log:
        return logged
    plain = fit(False)
    gain = logged.held_out_log_probability() - plain.held_out_log_probability()
    return logged if gain > _LOG_NEEDS else plain


def _latent_ends(axis: Axis, answers: Intervals) -> Bounds:
    return NORMAL.bounds(axis.latent(answers.lower), axis.latent(answers.upper))


def _propagate(basis: Basis, features: Floats, answers: Intervals, axis: Axis) -> WorkingModel:
    """Expectation propagation, while the noise and each group's variance climb the evidence."""
    ends, ones, groups = _latent_ends(axis, answers), np.ones(len(answers)), basis.groups
    log_scale, precisions, last = np.log(0.7), 1 / _PRIOR_VARIANCES, np.inf * ones
    sites = Sites.first(ends, np.exp(2 * log_scale))
    for _ in range(_MOST_SWEEPS):
        precisions[0] = _INTERCEPT_PRECISION
        scaled = features * np.sqrt(sites.precision)[:, None]
        root = inverse_root(scaled.T @ scaled, precisions[groups])
        coefficients = root.T @ (root @ (sites.shift @ features))
        mean, variance = features @ coefficients, np.sum((features @ root.T) ** 2, axis=1)
        cavity = sites.cavity(mean, variance, ones)
        new, slopes, curvatures = cavity.match(ends, np.exp(2 * log_scale))
        sites, before = sites.towards(new), log_scale
        log_scale = step_log_scale(log_scale, ones, slopes, curvatures)
        # MacKay's update, with one imagined coefficient of the usual size in each group.
        determined = np.maximum(1 - precisions[groups] * np.sum(root**2, axis=0), 0)
        count, squares = (
            np.bincount(groups, each, len(precisions)) for each in (determined, coefficients**2)
        )
        precisions = (count + 1) / (squares + _PRIOR_VARIANCES)
        moved = np.sqrt(np.mean((mean - last) ** 2)) * np.exp(-log_scale)
        if max(moved, abs(log_scale - before)) < _SETTLED:
            break
        last = mean
    noise, doubt = np.exp(2 * log_scale), 1 / float(slopes @ slopes + 1)
    return WorkingModel(basis, axis, answers, coefficients, root.T @ root, noise, doubt, cavity)
