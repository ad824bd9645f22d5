"""Model-based, robust and clustered covariance of a maximum likelihood estimate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Floats, Mask
from ...data.messages import check_choice, list_values
from ...data.sample import Sample
from ...data.survey.sampling import TooFewUnitsError
from ...families.kernel import pairs
from ...numerics.arrow import Arrow, Covariance, row_norms, row_products
from ...sampling.variance import LoneDirections, row_scores, score_variance
from ..fitting.estimate import Estimate

_SYNONYMS = {"model": "nonrobust", "cluster": "robust"}
# For the location and a modelled scale: its part of theta, and what one cluster alone informs.
_Lone = list[tuple[slice, LoneDirections]]


class NoErrorsError(ValueError):
    """The data support no standard error, or no test, for what was asked."""


@dataclass(frozen=True)
class Gaps:
    """The parameters whose sampling error a sandwich misses, and the note that names them."""

    estimate: Estimate
    terms: Mask
    note: str
    lone: _Lone

    def involve(self, gradients: Any) -> Mask:
        """Which of the functions with these gradients in theta have no error either."""
        unit, loadings = self._geometry
        named = np.abs(gradients @ loadings).max(axis=1) > 1e-4 * row_norms(gradients * unit)
        # An intercept far from the data can have an error when its own cluster's level has none.
        return named | _on_one_cluster(self.estimate, self.lone, gradients)

    @cached_property
    def _geometry(self) -> tuple[Floats, Floats]:
        # In units of the information, so that rounding is told from dependence in any units.
        estimate = self.estimate
        unit = estimate.information.diagonal() ** -0.5
        return unit, (estimate.to_theta * row_norms(estimate.transform * unit))[:, self.terms]


@dataclass(frozen=True)
class Uncertainty:
    """The covariance of theta, or the reason why the data support none.

    Attributes
    ----------
    kind : {"nonrobust", "HC0", "HC1", "cluster"}
    df : float
        Degrees of freedom of t statistics: clusters less one, otherwise infinite.
    gaps : Gaps or None
        Set if only some parameters have errors.
    """

    kind: str
    description: str
    df: float = np.inf
    found: Covariance | None = None
    refusal: str = ""
    gaps: Gaps | None = None

    def of(self, gradients: Any) -> Floats:
        """The covariance of the functions whose gradients in theta are the rows given."""
        return self._covariance_for(gradients).of(gradients)

    def std_errors(self, gradients: Any) -> Floats:
        """The roots of the diagonal of ``of``, without the rest of it."""
        return np.sqrt(np.maximum(self._covariance_for(gradients).variances(gradients), 0))

    def of_params(self, estimate: Estimate) -> Floats:
        """The covariance of all parameters, with NaN for those that are infinite or gaps."""
        matrix, unknown = self._covariance_for(None).of(estimate.transform), ~self._known(estimate)
        matrix[unknown], matrix[:, unknown] = np.nan, np.nan
        return matrix

    def errors_of_params(self, estimate: Estimate) -> Floats:
        """The roots of the diagonal of ``of_params``."""
        variances = self._covariance_for(None).variances(estimate.transform)
        return np.where(self._known(estimate), np.sqrt(np.maximum(variances, 0)), np.nan)

    def _known(self, estimate: Estimate) -> Mask:
        return estimate.finite if self.gaps is None else estimate.finite & ~self.gaps.terms

    def _covariance_for(self, gradients: Any) -> Covariance:
        if self.found is None:
            raise NoErrorsError(self.refusal)
        if gradients is not None and self.gaps is not None and self.gaps.involve(gradients).any():
            raise NoErrorsError(
                f"{self.gaps.note} summary().table has the others. Tests, predictions and marginal "
                "effects have errors only where they do not involve these terms."
            )
        return self.found


def read_cov_type(cov_type: Any, sample: Sample) -> str:
    """The covariance that the argument, the weights and the clusters together ask for."""
    check_choice(
        "cov_type", cov_type, [None, "nonrobust", "model", "robust", "HC0", "HC1", "cluster"]
    )
    if cov_type == "cluster" and "cluster" not in sample.labels:
        raise ValueError("cov_type='cluster' needs the groups: call fit(..., cluster=...).")
    default = "robust" if sample.sampling.is_complex else "nonrobust"
    kind = _SYNONYMS.get(cov_type, cov_type) or default
    if kind == "nonrobust" and sample.sampling.is_complex:
        reason = (
            sample.weighting_reason and f" These are sampling weights: {sample.weighting_reason}."
        )
        raise ValueError(
            f"cov_type={cov_type!r} ignores clusters and sampling weights, so its errors would be "
            f"wrong. Leave cov_type out, or fit without the weights, clusters or design.{reason}"
        )
    return kind


def uncertainty_of(estimate: Estimate, kind: str) -> Uncertainty:
    """The inverse information, or a sandwich around it; ``"HC0"`` has no small-sample factor."""
    if estimate.settings.alpha:
        refusal = (
            "A penalised fit has no standard errors or tests: its estimates are biased towards 0 "
            "by design. Fit with alpha=0, or use BayesianRegressor."
        )
        return Uncertainty(kind, "none", refusal=refusal)
    bread, sample = estimate.information.inverse(), estimate.sample
    if kind == "nonrobust":
        return Uncertainty(kind, "model-based", found=bread)
    try:
        meat = score_variance(sample, estimate.score_parts(estimate.theta))
    except TooFewUnitsError as error:
        return Uncertainty(kind, "none", refusal=str(error))
    sampling = sample.sampling
    middle = meat * _convention(kind, sample, len(estimate.theta))
    if sample.cluster is None:
        middle = sum(_lone_rows_variances(estimate), middle)
    found, gaps = bread.sandwich(middle), _find_gaps(estimate, middle)
    if not sampling.is_complex:
        name = "robust" if kind == "robust" else f"robust ({kind})"
        return Uncertainty(kind, name, found=found, gaps=gaps)
    kind, name = (kind, "design-based") if sample.cluster is None else ("cluster", "clustered")
    return Uncertainty(kind, f"{name}, t with {sampling.df:,} df", sampling.df, found, gaps=gaps)


def _convention(kind: str, sample: Sample, size: int) -> float:
    """What multiplies the design's covariance, which has the factor G/(G-1) for G units."""
    n = sample.n_observations
    if kind == "HC0":
        return 1 - 1 / (sample.sampling.df + 1)
    return (n - 1) / (n - size) if kind == "HC1" else 1.0


def _lone_rows_variances(estimate: Estimate) -> list[Any]:
    """The model's score variance for rows with a coefficient to themselves, whose score is 0."""
    weight, copies, found = estimate.sample.row_weights, estimate.sample.copies, []
    count = len(estimate.model.predictors)
    for j, (terms, *_) in enumerate(estimate.model.predictors):
        if terms is None:
            continue
        leverage = terms.squared_norms() * weight / weight.sum()
        if len(rows := np.flatnonzero((leverage > 1 - 1e-6) & (copies < 2))):
            part, slopes = estimate.objective.take(rows), np.zeros((count, len(rows)))
            curvature = part.derivatives(estimate.theta, 2)[1 + count + pairs(count).index((j, j))]
            slopes[j] = np.sqrt(np.maximum(-curvature, 0)) * weight[rows]
            scores = row_scores(part.model.parts(slopes), slice(None))
            found.append(scores.T @ scores)
    return found


def _find_gaps(estimate: Estimate, meat: Any) -> Gaps | None:
    cluster, modelled = estimate.sample.cluster, estimate.model.predictors[:2]
    lone = [
        (place, LoneDirections.find(terms, cluster))
        for terms, place, _ in modelled
        if terms is not None and cluster is not None
    ]
    on_one = _on_one_cluster(estimate, lone, estimate.transform)
    causes = {
        "they rest on a single cluster": on_one,
        "their scores all vanish, as when a level's rows share one interval": (
            _without_variance(estimate, meat) & ~on_one
        ),
    }
    names = np.array(estimate.names)
    listed = [f"{list_values(names[at])}: {why}." for why, at in causes.items() if at.any()]
    if not listed:
        return None
    note = " ".join(f"No standard errors for {each}" for each in listed)
    return Gaps(estimate, np.logical_or(*causes.values()), note, lone)


def _on_one_cluster(estimate: Estimate, lone: _Lone, gradients: Any) -> Mask:
    """Which of the functions with these gradients in theta depend on a single cluster."""
    found, inverse = np.zeros(gradients.shape[0], dtype=bool), 1 / estimate.information.diagonal()
    for place, directions in lone:
        own = gradients[:, place]
        share = row_products(own, own * inverse[place])
        found |= (share > 1e-2 * row_products(gradients, gradients * inverse)) & directions.carry(
            own
        )
    return found


def _without_variance(estimate: Estimate, meat: Any) -> Mask:
    """The parameters whose own scores cancel, leaving only what leaks in from the other part."""
    information, start = estimate.information, estimate.model.predictors[0].place.start
    found = np.zeros(len(estimate.finite), dtype=bool)
    for place, own in [
        (slice(start), Arrow.dense(information.corner[:start, :start])),
        (slice(start, None), information.take(slice(start, None))),
    ]:
        bread, gradients = own.inverse(), estimate.transform[:, place]
        robust = bread.sandwich(meat[place, place]).variances(gradients)
        found |= robust < 1e-12 * bread.variances(gradients)
    return found


def invert_for_test(matrix: Floats, df: float) -> Floats:
    """The inverse covariance of some restrictions, unless the data cannot test them jointly."""
    count = len(matrix)
    if count > df:
        raise NoErrorsError(
            f"A Wald test of {count} restrictions needs more than {count} clusters, but there are "
            f"{df + 1:.0f}. Test fewer restrictions at once."
        )
    size = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    correlation = matrix / np.outer(size, size)  # so that the units of a column cannot matter
    if not Arrow.dense(correlation).exceeds(1e-13):
        raise NoErrorsError(
            f"These {count} restrictions cannot be tested together: some repeat others, or the "
            "clusters cannot tell them apart. Test fewer restrictions at once."
        )
    return np.linalg.inv(correlation) / np.outer(size, size)
