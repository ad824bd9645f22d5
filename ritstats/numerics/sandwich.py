"""The middle of a sandwich covariance, under weights and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats, Mask, Positions
from ..data.sample import Sample
from .basis import Basis, blocks


@dataclass(frozen=True)
class Meat:
    """The scores' sum of squares, its small-sample factor, and the degrees of freedom for t.

    The factor is n/(n-k), or G/(G-1) · (n-1)/(n-k) with G clusters, and is not yet applied.
    """

    matrix: Floats
    factor: float
    df: float


def score_variance(sample: Sample, parts: Sequence[tuple[Basis, Floats]]) -> Meat:
    """Sum the outer products of the scores.

    Each part is a basis and the unweighted derivative of each row's loss in that part's linear
    predictor; the scores are the parts side by side. A count weight is that many independent
    rows, and a survey weight is one row whose score is multiplied.
    """
    size = sum(basis.shape[1] for basis, _ in parts)
    n, cluster = sample.n_observations, sample.cluster
    if n <= size + 1e-9:
        raise ValueError(
            f"Standard errors need more observations ({n:g}) than parameters ({size}). If the "
            "weights are not counts, pass them as survey_weight."
        )
    weight = sample.row_weights
    if cluster is None and sample.weighting == "count":
        weight = np.sqrt(weight)

    def scores(rows: slice) -> Floats:
        return np.hstack([Z[rows] * (slope[rows] * weight[rows])[:, None] for Z, slope in parts])

    if cluster is None:
        squares = (block.T @ block for block in map(scores, blocks(len(sample), size)))
        return Meat(sum(squares, np.zeros((size, size))), n / (n - size), n - size)
    count = int(cluster.max()) + 1
    if count < 2:
        raise ValueError("Clustered standard errors need at least two clusters, but there is one.")
    totals = np.zeros((count, size))
    for rows in blocks(len(sample), size):
        present, member = np.unique(cluster[rows], return_inverse=True)
        adder = csr_array((np.ones(len(member)), (member, np.arange(len(member)))))
        totals[present] += adder @ scores(rows)
    return Meat(totals.T @ totals, count / (count - 1) * (n - 1) / (n - size), count - 1)


def lone_directions(basis: Basis, unit: Positions) -> Floats:
    """As columns, the directions of theta that a single unit (a cluster, say) informs.

    The fit cancels that unit's score, so its noise is invisible to a sandwich or a bootstrap.
    ``basis`` must be whitened, and ``unit`` numbers its rows' units from 0.
    """
    share = (1.0 if basis.weight is None else basis.weight) / basis.total_weight
    share = np.broadcast_to(share, len(basis))
    found = [np.zeros((0, basis.shape[1]))]
    for candidate in np.flatnonzero(np.bincount(unit, basis.squared_norms() * share) > 1 - 1e-6):
        rows = np.flatnonzero(unit == candidate)
        block = basis[rows] * np.sqrt(share[rows, None])
        _, singular, directions = np.linalg.svd(block, full_matrices=False)
        found.append(directions[singular > 1 - 1e-6])
    return np.vstack(found).T


def rests_on(gradients: Floats, directions: Floats) -> Mask:
    """Which of the functions with these gradients depend markedly on the directions."""
    return ((gradients @ directions) ** 2).sum(axis=1) > 0.1 * (gradients**2).sum(axis=1)


def rests_on_one_unit(basis: Basis, unit: Positions) -> Mask:
    """The coefficients that depend on one of the ``lone_directions``."""
    return rests_on(basis.transform, lone_directions(basis, unit))
