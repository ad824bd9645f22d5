"""Model-based, robust and clustered covariance of a maximum likelihood estimate."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..arrays import Floats, Mask
from ..data.messages import check_choice, list_values
from ..data.sample import Sample
from ..numerics.basis import Basis
from ..numerics.sandwich import LoneDirections, score_variance
from .estimate import Estimate, constant_basis

_SYNONYMS = {"model": "nonrobust", "robust": "HC1", "cluster": "HC1"}
# For the location and a modelled scale: its part of theta, and what one cluster alone informs.
_Lone = list[tuple[slice, LoneDirections]]


@dataclass(frozen=True)
class Gaps:
    """The parameters whose noise a sandwich cannot see, and the note that names them."""

    estimate: Estimate
    terms: Mask
    note: str

    def involve(self, gradients: Floats) -> Mask:
        """Which of the functions with these gradients in theta have no error either."""
        size, loadings, lone = self._geometry
        scaled = gradients / size
        named = np.abs(scaled @ loadings).max(axis=1) > 1e-4 * np.linalg.norm(scaled, axis=1)
        # An intercept far from the data can have an error when its own cluster's level has none.
        return named | _on_one_cluster(self.estimate, lone, gradients)

    @cached_property
    def _geometry(self) -> tuple[Floats, Any, _Lone]:
        # In units of the information, so that rounding is told from dependence in any units.
        size = np.sqrt(np.diag(self.estimate.information))
        transform = self.estimate.transform / size
        transform /= np.maximum(np.linalg.norm(transform, axis=1, keepdims=True), 1e-300)
        return size, np.linalg.pinv(transform)[:, self.terms], _find_lone(self.estimate)


@dataclass(frozen=True)
class Covariance:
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
    found: Floats | None = None
    refusal: str = ""
    gaps: Gaps | None = None

    def of(self, gradients: Floats) -> Floats:
        """The covariance of the functions whose gradients in theta are the rows given."""
        return gradients @ self._matrix_for(gradients) @ gradients.T

    def std_errors(self, gradients: Floats) -> Floats:
        """The roots of the diagonal of ``of``, without the rest of it."""
        variance = np.einsum("ij,ij->i", gradients @ self._matrix_for(gradients), gradients)
        return np.sqrt(np.maximum(variance, 0))

    def of_params(self, estimate: Estimate) -> Floats:
        """The covariance of all parameters, with NaN for those that are infinite or gaps."""
        if self.found is None:
            raise ValueError(self.refusal)
        known = estimate.finite if self.gaps is None else estimate.finite & ~self.gaps.terms
        matrix = estimate.transform @ self.found @ estimate.transform.T
        return np.where(np.outer(known, known), matrix, np.nan)

    def _matrix_for(self, gradients: Floats) -> Floats:
        if self.found is None:
            raise ValueError(self.refusal)
        if self.gaps is not None and self.gaps.involve(gradients).any():
            raise ValueError(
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
    kind = _SYNONYMS.get(cov_type, cov_type) or ("HC1" if sample.needs_sandwich else "nonrobust")
    if kind == "nonrobust" and sample.needs_sandwich:
        raise ValueError(
            f"cov_type={cov_type!r} ignores clusters and sampling weights, so its errors would be "
            "wrong. Leave cov_type out, or fit without cluster= and survey_weight=."
        )
    return kind


def covariance(estimate: Estimate, kind: str) -> Covariance:
    """The inverse information, or a sandwich around it; ``"HC0"`` has no small-sample factor."""
    if estimate.settings.alpha:
        refusal = (
            "A penalised fit has no standard errors or tests: its estimates are biased towards 0 "
            "by design. Fit with alpha=0, or use BayesianRegressor."
        )
        return Covariance(kind, "none", refusal=refusal)
    if estimate.sample.weighting == "count" and estimate.n_observations < len(estimate.theta):
        refusal = (
            f"The counts add up to {estimate.n_observations:g}, fewer than the parameters. If the "
            "weights are not counts, pass them as survey_weight."
        )
        return Covariance(kind, "none", refusal=refusal)
    size = np.sqrt(np.diag(estimate.information))
    bread = np.linalg.inv(estimate.information / np.outer(size, size)) / np.outer(size, size)
    bread = (bread + bread.T) / 2
    if kind == "nonrobust":
        return Covariance(kind, "model-based", found=bread)

    sample, bases = estimate.sample, _bases(estimate)
    slopes = estimate.objective.terms(estimate.theta, order=1)[1:]
    try:
        meat = score_variance(sample, list(zip(bases, slopes, strict=False)))
    except ValueError as error:
        return Covariance(kind, "none", refusal=str(error))
    middle = meat.matrix * (meat.factor if kind == "HC1" else 1.0)
    if sample.cluster is None:
        middle += _lone_rows_variance(estimate)
    found, gaps = bread @ middle @ bread, _find_gaps(estimate, middle)
    if sample.cluster is None:
        return Covariance(kind, f"robust ({kind})", found=found, gaps=gaps)
    return Covariance("cluster", f"clustered, t with {meat.df:,} df", meat.df, found, gaps=gaps)


def _bases(estimate: Estimate) -> list[Basis]:
    """The design of the location and, unless that is fixed, of the log scale."""
    objective = estimate.objective
    if objective.fixed_log_scale is not None:
        return [objective.location]
    return [objective.location, objective.scale or constant_basis(estimate.sample)]


def _lone_rows_variance(estimate: Estimate) -> Floats:
    """The model's score variance for rows with a coefficient to themselves, whose score is 0."""
    sample, objective = estimate.sample, estimate.objective
    weight, copies = sample.row_weights, sample.copies
    parts = []
    for basis, curvature in zip(_bases(estimate), (3, 5), strict=False):
        leverage = basis.squared_norms() * weight / weight.sum()
        rows = np.flatnonzero((leverage > 1 - 1e-6) & (copies < 2))
        parts.append(np.zeros((basis.shape[1], basis.shape[1])))
        if len(rows):
            variance = -objective.take(rows).terms(estimate.theta, order=2)[curvature]
            parts[-1] = basis.on_rows(rows).gram(variance * weight[rows] ** 2 / copies[rows])
    return block_diag(*parts)


def _find_gaps(estimate: Estimate, meat: Floats) -> Gaps | None:
    lone = _on_one_cluster(estimate, _find_lone(estimate), estimate.transform)
    causes = {
        "they rest on a single cluster": lone,
        "their scores all vanish, as when a level's rows share one interval": (
            _without_variance(estimate, meat) & ~lone
        ),
    }
    names = np.array(estimate.names)
    listed = [f"{list_values(names[at])}: {why}." for why, at in causes.items() if at.any()]
    if not listed:
        return None
    note = " ".join(f"No standard errors for {each}" for each in listed)
    return Gaps(estimate, np.logical_or(*causes.values()), note)


def _find_lone(estimate: Estimate) -> _Lone:
    if (cluster := estimate.sample.cluster) is None:
        return []
    objective, k = estimate.objective, estimate.objective.n_location
    parts = ((objective.location, slice(k)), (objective.scale, slice(k, None)))
    return [
        (part, LoneDirections.find(basis, cluster)) for basis, part in parts if basis is not None
    ]


def _on_one_cluster(estimate: Estimate, lone: _Lone, gradients: Floats) -> Mask:
    """Which of the functions with these gradients in theta rest on a single cluster."""
    found = np.zeros(len(gradients), dtype=bool)
    squares = gradients**2 / np.diag(estimate.information)
    for part, directions in lone:
        matters = squares[:, part].sum(axis=1) > 1e-2 * squares.sum(axis=1)
        found |= matters & directions.carry(gradients[:, part])
    return found


def _without_variance(estimate: Estimate, meat: Floats) -> Mask:
    """The parameters whose own scores cancel, leaving only what leaks in from the other part."""
    k, information = estimate.objective.n_location, estimate.information
    own = block_diag(np.linalg.inv(information[:k, :k]), np.linalg.inv(information[k:, k:]))
    pull = estimate.transform @ own
    model = np.einsum("ij,ij->i", pull, estimate.transform)
    return np.einsum("ij,ij->i", pull @ meat, pull) < 1e-12 * model


def invert_for_test(matrix: Floats, df: float) -> Floats:
    """The inverse covariance of some restrictions, unless the data cannot test them jointly."""
    count = len(matrix)
    if count > df:
        raise ValueError(
            f"A Wald test of {count} restrictions needs more than {count} clusters, but there are "
            f"{df + 1:.0f}. Test fewer restrictions at once."
        )
    size = np.sqrt(np.maximum(np.diag(matrix), 1e-300))
    correlation = matrix / np.outer(size, size)  # so that the units of a column cannot matter
    if np.linalg.eigvalsh(correlation)[0] < 1e-13:
        raise ValueError(
            f"These {count} restrictions cannot be tested together: some repeat others, or the "
            "clusters cannot tell them apart. Test fewer restrictions at once."
        )
    return np.linalg.inv(correlation) / np.outer(size, size)
