"""Model-based, robust and clustered covariance of a maximum likelihood estimate."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Mask, Positions
from ...data.messages import check_choice, list_values
from ...data.sample import Sample
from ...data.survey.sampling import TooFewUnitsError
from ...families.kernel import pairs
from ...numerics.arrow import Arrow, Covariance, row_norms, row_products
from ...sampling.small_sample import METHOD_NAME, Correction
from ...sampling.variance import (
    LoneDirections,
    clusters_of,
    lone_directions,
    row_scores,
    score_variance,
)
from ..fitting.estimate import Estimate
from .corrections import Corrections, residual_df
from .replicates import refit_replicates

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
    kind : {"nonrobust", "robust", "HC0", "HC1", "cluster", "replicates"}
    df : float
        The degrees of freedom of a design; infinite without one. For intervals and tests, take
        each function's own from ``correction``.
    gaps : Gaps or None
        Set if only some parameters have errors.
    corrections : Corrections or None
        None if the small-sample correction is off.
    is_textbook : bool
        Whether it is HC0 or HC1 as statsmodels has them, with neither that correction nor
        adjusted Wald tests.
    """

    kind: str
    description: str
    df: float = np.inf
    found: Covariance | None = None
    refusal: str = ""
    gaps: Gaps | None = None
    corrections: Corrections | None = None
    is_textbook: bool = False

    @property
    def shows_z(self) -> bool:
        """Whether statistics are shown as z and chi-squared, rather than as t and F."""
        return self.kind == "nonrobust" or (self.corrections is None and np.isinf(self.df))

    def correction(self, gradients: Any) -> Correction:
        """What multiplies each function's error in intervals and tests, and the df of its t."""
        if self.corrections is None:
            return Correction.none(gradients.shape[0], self.df)
        return self.corrections.of(gradients)

    def spread(self, gradients: Any) -> Floats:
        """As (3, k): the ``std_errors``, and the two parts of their ``correction``."""
        return np.array([self.std_errors(gradients), *self.correction(gradients)])

    def describe_intervals(self) -> str:
        """How intervals and p-values are found, for a summary."""
        if self.corrections is not None and self.kind != "nonrobust":
            return METHOD_NAME
        if self.corrections is not None and np.isfinite(
            df := residual_df(self.corrections.estimate)
        ):
            which = f"{df:,.0f}" if self.corrections.estimate.model.scale is None else "Welch's"
            return f"small-sample, t with {which} df and the unbiased scale"
        return "normal" if np.isinf(self.df) else f"t with {self.df:,.10g} df"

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
    if kind != "robust" and not sample.sampling.is_plain:
        raise ValueError(
            f"cov_type={cov_type!r} has no meaning with strata, fpc or replicate weights, which "
            "set their own factors. Leave cov_type out."
        )
    return kind


def uncertainty_of(estimate: Estimate, kind: str, small_sample: bool = True) -> Uncertainty:
    """The inverse information, a sandwich around it, or the spread of replicate fits."""
    if estimate.settings.alpha:
        refusal = (
            "A penalised fit has no standard errors or tests: its estimates are biased towards 0 "
            "by design. Fit with alpha=0, or use BayesianRegressor."
        )
        return Uncertainty(kind, "none", refusal=refusal)
    sampling = estimate.sample.sampling
    try:
        if kind == "nonrobust":
            plain = Uncertainty(kind, "model-based", found=estimate.information.inverse())
        elif sampling.replicates is None:
            plain = sandwich(estimate, kind)
        else:
            plain = _from_replicates(estimate)
    except TooFewUnitsError as error:
        return Uncertainty(kind, "none", refusal=str(error))
    if not small_sample or plain.is_textbook or plain.found is None:
        return plain
    return replace(plain, corrections=Corrections(estimate, plain.found, kind == "nonrobust"))


def sandwich(estimate: Estimate, kind: str) -> Uncertainty:
    """The covariance that the sampling design gives to the rows' scores."""
    sample = estimate.sample
    middle = score_variance(sample, estimate.score_parts(estimate.theta))
    middle = middle * _convention(kind, sample, len(estimate.theta) - estimate.shrinkage.trace())
    if len(estimate.model.penalised):
        bias = _smoothing_bias(estimate)
        middle = middle + (sparse.diags_array(bias) if sparse.issparse(middle) else np.diag(bias))
    if sample.cluster is None:
        middle = sum(_lone_rows_variances(estimate), middle)
    found = estimate.information.inverse().sandwich(middle)
    gaps = _find_gaps(estimate, sample.cluster, _without_variance(estimate, middle))
    name = "robust" if sample.cluster is None else "clustered"
    name = name if sample.sampling.is_plain else "design-based"
    is_textbook = kind != "robust"
    has_df = sample.cluster is not None if is_textbook else sample.sampling.is_complex
    return Uncertainty(
        kind if sample.cluster is None else "cluster",
        name + f" ({kind})" * is_textbook,
        sample.sampling.df if has_df else np.inf,
        found,
        gaps=gaps,
        is_textbook=is_textbook,
    )


def _from_replicates(estimate: Estimate) -> Uncertainty:
    sampling, size = estimate.sample.sampling, len(estimate.theta)
    assert sampling.replicates is not None
    changes, n_linearised = refit_replicates(sampling, estimate)
    deviations = sampling.replicates.deviations(changes)
    if len(at := estimate.model.penalised):
        roots = sparse.diags_array(np.sqrt(_smoothing_bias(estimate)), format="csr")[at]
        deviations = np.vstack([deviations, estimate.information.solve(roots.T.toarray()).T])
    found = Covariance(np.eye(len(deviations)), deviations.T, sparse.csr_array((size, size)))
    expected = estimate.information.inverse().variances(estimate.transform)
    vanishes = found.variances(estimate.transform) < 1e-12 * expected
    gaps = _find_gaps(estimate, clusters_of(estimate.sample), vanishes)
    name = "from refits under the replicate weights"
    name += f"; {n_linearised} without a maximum were linearised" * bool(n_linearised)
    return Uncertainty("replicates", name, sampling.df, found, gaps=gaps)


def _smoothing_bias(estimate: Estimate) -> Floats:
    """The diagonal that joins the scores' variance for that bias, as in the model-based errors."""
    smoothing = estimate.objective.smoothing
    assert smoothing is not None
    bias = estimate.roughness.copy()
    bias[estimate.model.penalised] *= smoothing.design_effects
    return bias


def _convention(kind: str, sample: Sample, size: float) -> float:
    """What multiplies the design's covariance, which has the factor G/(G-1) for G units."""
    n = sample.n_observations
    if kind == "HC0":
        return 1 - 1 / sample.sampling.stages[0].size[0]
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


def _find_gaps(estimate: Estimate, cluster: Positions | None, vanishes: Mask) -> Gaps | None:
    modelled = estimate.model.predictors
    lone = [
        (place, lone_directions(terms, cluster))
        for terms, place, _ in modelled
        if terms is not None and cluster is not None
    ]
    on_one = _on_one_cluster(estimate, lone, estimate.transform)
    causes = {
        "a single cluster determines them": on_one,
        "their scores all vanish, as when a level's rows share one interval": vanishes & ~on_one,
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
