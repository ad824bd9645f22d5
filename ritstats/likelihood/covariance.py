"""Model-based, robust and clustered covariance of a maximum likelihood estimate."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from ..arrays import Floats, Mask
from ..data.messages import check_choice, list_values
from ..data.sample import Sample
from ..numerics.sandwich import score_variance
from .estimate import Estimate, constant_basis

_SYNONYMS = {"model": "nonrobust", "robust": "HC1", "cluster": "HC1"}


@dataclass(frozen=True)
class Covariance:
    """The covariance of theta, or the reason why the data support none.

    Attributes
    ----------
    kind : {"nonrobust", "HC0", "HC1", "cluster"}
    df : float
        Degrees of freedom of t statistics: clusters less one, otherwise infinite.
    """

    kind: str
    description: str
    df: float = np.inf
    found: Floats | None = None
    refusal: str = ""

    @property
    def matrix(self) -> Floats:
        if self.found is None:
            raise ValueError(self.refusal)
        return self.found

    def of(self, gradients: Floats) -> Floats:
        """The covariance of the functions whose gradients in theta are the rows given."""
        return gradients @ self.matrix @ gradients.T

    def std_errors(self, gradients: Floats) -> Floats:
        """The roots of the diagonal of ``of``, without the rest of it."""
        return np.sqrt(np.maximum(np.einsum("ij,ij->i", gradients @ self.matrix, gradients), 0))


def read_cov_type(cov_type: Any, sample: Sample) -> str:
    """The covariance that the argument, the weights and the clusters together ask for."""
    check_choice(
        "cov_type", cov_type, [None, "nonrobust", "model", "robust", "HC0", "HC1", "cluster"]
    )
    clustered = "cluster" in sample.labels
    needs_sandwich = clustered or sample.weighting == "survey"
    if cov_type == "cluster" and not clustered:
        raise ValueError("cov_type='cluster' needs the groups: call fit(..., cluster=...).")
    kind = _SYNONYMS.get(cov_type, cov_type) or ("HC1" if needs_sandwich else "nonrobust")
    if kind == "nonrobust" and needs_sandwich:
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

    sample, objective = estimate.sample, estimate.objective
    _, d_loc, d_scale = objective.terms(estimate.theta, order=1)
    parts = [(objective.location, d_loc)]
    if objective.fixed_log_scale is None:
        parts.append((objective.scale or constant_basis(sample), d_scale))
    try:
        meat = score_variance(sample, parts)
    except ValueError as error:
        return Covariance(kind, "none", refusal=str(error))
    found = bread @ meat.matrix @ bread * (meat.factor if kind == "HC1" else 1.0)

    clustered = "cluster" in sample.labels
    if (vanishes := _without_variance(estimate, meat.matrix)).any():
        refusal = (
            "The data cannot support a sandwich error for "
            f"{list_values(np.array(estimate.names)[vanishes])}: its scores cancel within each "
            f"{'cluster' if clustered else 'row'}, as when a level has only one. Merge or remove "
            "the term, or use model-based errors."
        )
        return Covariance(kind, "none", refusal=refusal)
    if clustered:
        return Covariance("cluster", f"clustered, t with {meat.df:,} df", meat.df, found)
    return Covariance(kind, f"robust ({kind})", found=found)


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
