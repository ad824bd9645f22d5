"""The middle of a sandwich covariance: one rule for weights and clusters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import singledispatch
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask, Positions
from ..data.sample import Sample
from ..data.survey.sampling import TooFewUnitsError
from ..numerics.arrow import Covariance, as_dense
from ..numerics.basis import Basis, blocks
from ..numerics.terms import Terms

_SPARSE_ROWS = 2**16  # a block of sparse scores; shorter ones would repeat the set-up


def row_scores(parts: Sequence[tuple[Any, Floats]], rows: slice, weight: Any = None) -> Any:
    """Some rows' gradients: each part's design times the derivative in it, side by side.

    A design is ``Terms``, anything that gives its rows as an array, or None for a column of ones.
    """
    found = []
    for Z, slope in parts:
        times = slope[rows] if weight is None else slope[rows] * weight[rows]
        if isinstance(Z, Terms):
            found.append(Z.rows(rows, times))
        else:
            found.append(times[:, None] if Z is None else Z[rows] * times[:, None])
    if any(map(sparse.issparse, found)):
        return sparse.hstack([sparse.csr_array(each) for each in found], format="csr")
    return np.hstack(found)


def score_blocks(parts: Sequence[tuple[Any, Floats]]) -> Any:
    """Slices of the rows, of a size that suits ``row_scores``."""
    size = sum(1 if Z is None else Z.shape[1] for Z, _ in parts)
    is_sparse = any(getattr(Z, "blocks", None) for Z, _ in parts)
    return blocks(max(len(parts[0][1]), 1), size, _SPARSE_ROWS if is_sparse else 1024)


@singledispatch
def scores_in_blocks(slope: Any, parts: Sequence[tuple[Any, Floats]]) -> Any:
    """The ``row_scores`` of consecutive blocks. Any one ``slope`` shows where the rows are."""
    return (row_scores(parts, rows) for rows in score_blocks(parts))


def score_variance(sample: Sample, parts: Sequence[tuple[Any, Floats]]) -> Any:
    """The covariance of the sum of the ``row_scores``, whose derivatives are unweighted.

    It is a sparse array if there are long factors.
    """
    size = sum(1 if Z is None else Z.shape[1] for Z, _ in parts)
    if (n := sample.n_observations) <= size + 1e-9:
        raise TooFewUnitsError(
            f"Standard errors need more observations ({n:g}) than parameters ({size})."
        )
    scores = scores_in_blocks(parts[0][1], parts)
    # The scores of a smooth add up to the pull of its penalty. Centring would fill a sparse result.
    terms = [Z for Z, _ in parts if isinstance(Z, Terms)]
    centre = any(Z.penalised.any() for Z in terms) and not any(Z.blocks for Z in terms)
    return sample.sampling.covariance(scores, centre)


def unit_factor(sample: Sample) -> float:
    """G / (G - 1) for G rows or clusters, which is part of a design's covariance."""
    return 1 + 1 / sample.sampling.df if sample.sampling.is_plain else 1.0


def clusters_of(sample: Sample) -> Positions | None:
    """Each row's cluster, as given or as replicate weights show it."""
    sampling = sample.sampling
    return sample.cluster if sampling.replicates is None else sampling.replicate_units()


@dataclass(frozen=True)
class LoneDirections:
    """As columns, the directions of theta that a single unit (a cluster, say) informs.

    The fit cancels that unit's score, so its noise is invisible to a sandwich or a bootstrap.
    """

    directions: Floats
    inverse_gram: Covariance

    @classmethod
    def of(cls, basis: Basis | Terms, roots: Iterable[tuple[Positions, Floats]]) -> Self:
        """From each suspect unit's coordinates, and a root of its share of their cross-products."""
        size = basis.shape[1]
        inverse = basis.inverse_gram() if isinstance(basis, Terms) else Covariance(np.eye(size))
        found = [np.zeros((size, 0))]
        for used, root in roots:
            leverage, vectors = np.linalg.eigh(root @ inverse.take(used) @ root.T)
            found.append(np.zeros((size, np.count_nonzero(lone := leverage > 1 - 2e-6))))
            found[-1][used] = root.T @ vectors[:, lone]
        return cls(inverse @ np.hstack(found), inverse)

    def carry(self, gradients: Any) -> Mask:
        """Which of the functions with these gradients depend markedly on the directions."""
        along = ((gradients @ self.directions) ** 2).sum(axis=1)
        return along > 0.1 * self.inverse_gram.variances(gradients)


@singledispatch
def lone_directions(basis: Basis | Terms, unit: Positions) -> LoneDirections:
    """``basis`` must be whitened, and ``unit`` numbers its rows' units from 0."""
    share = (np.ones(len(basis)) if basis.weight is None else basis.weight) / basis.total_weight
    chosen = np.bincount(unit, basis.squared_norms() * share) > 1 - 1e-6
    return LoneDirections.of(basis, unit_roots(basis, share, unit, chosen[unit]).values())


def unit_roots(
    basis: Basis | Terms, share: Floats, unit: Any, wanted: Mask
) -> dict[Any, tuple[Positions, Floats]]:
    """For each unit of the wanted rows: the coordinates that it uses, and their QR factor."""
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(unit[rows], kind="stable")]
    Z = row_scores([(basis.on_rows(rows), np.sqrt(share[rows]))], slice(None))
    (names, starts), found = np.unique(unit[rows], return_index=True), {}
    for name, (start, stop) in zip(names, pairwise([*starts, len(rows)]), strict=True):
        block = Z[start:stop]
        used = np.unique(block.indices) if sparse.issparse(Z) else np.arange(Z.shape[1])
        found[name] = used, np.asarray(np.linalg.qr(as_dense(block[:, used]), mode="r"))
    return found


def rests_on_one_unit(basis: Basis | Terms, unit: Positions) -> Mask:
    """The coefficients that depend on one of the ``LoneDirections``."""
    return lone_directions(basis, unit).carry(basis.transform)
