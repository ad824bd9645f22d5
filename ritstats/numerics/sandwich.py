"""The middle of a sandwich covariance, under weights and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from ..arrays import Floats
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
    weight = np.ones(len(sample)) if sample.weight is None else sample.weight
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
