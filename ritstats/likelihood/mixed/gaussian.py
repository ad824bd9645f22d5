"""A normal distribution of the effects u, with the precision I + A' diag(weight) A.

A holds the rows' loadings. With weights from the rows' curvature this is Laplace's approximation to
the distribution of u given the data; quadrature and expectation propagation both improve on it.
Nested factors are eliminated one inside the other. Of crossed ones, the largest is eliminated as a
diagonal block, and the rest form one dense matrix.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ...arrays import Floats, Positions
from ...data.survey.sampling import group_adder
from ...numerics.arrow import row_products
from .effects import Effects

LARGEST_EDGE = 2**27  # cells between the largest crossed factor and the others: 1 GiB
_SPARSE_EDGE = 0.03  # the share of filled cells below which sparse products are the faster


class Gaussian(ABC):
    """The covariance S of u, as R R'. Making one raises LinAlgError if it is not positive."""

    @staticmethod
    def of(effects: Effects, loadings: Floats, weight: Floats) -> "Gaussian":
        kind: Any = Crossed if effects.parents is None else Nested
        return kind.eliminate(effects, loadings, weight)

    @abstractmethod
    def root(self, noise: Floats) -> Floats:
        """R times a vector or a matrix. Standard normal noise gives a draw about the mean."""

    @abstractmethod
    def root_transposed(self, right: Floats) -> Floats:
        """R' times a vector or a matrix."""

    @abstractmethod
    def log_diagonal(self) -> Floats:
        """The log of R's diagonal, whose sum is half the log determinant of S."""

    @abstractmethod
    def with_location(self, rows: Effects, loadings: Floats) -> Floats:
        """As (n, Q): the covariance of each row's variables with their sum under ``loadings``."""

    def solve(self, right: Floats) -> Floats:
        """S times a vector or a matrix."""
        return self.root(self.root_transposed(right))


@dataclass(frozen=True)
class Nested(Gaussian):
    """Nested factors, where a group's variables depend only on those of the groups around it.

    Attributes
    ----------
    paths : array of shape (groups, Q, Q)
        For each innermost group: the part of R for its variables and those of the groups around
        it, outermost first. It is lower triangular.
    """

    effects: Effects
    paths: Floats

    @classmethod
    def eliminate(cls, effects: Effects, loadings: Floats, weight: Floats) -> "Nested":
        assert effects.parents is not None
        precision, steps = outer_sums(effects.codes[-1], weight, loadings), []
        for span, parents in zip(effects.spans[::-1], effects.parents[::-1], strict=True):
            root = _inverse_root(precision[:, span, span] + np.eye(span.stop - span.start))
            half = root.mT @ precision[:, span, : span.start]
            steps.append((root, root @ half))
            if span.start:
                rest = precision[:, : span.start, : span.start] - half.mT @ half
                precision = sum_groups(parents, rest)
        paths = steps.pop()[0]
        for span, parents in zip(effects.spans[1:], effects.parents[1:], strict=True):
            (root, pull), above = steps.pop(), paths[parents]
            paths = np.zeros((len(parents), span.stop, span.stop))
            paths[:, : span.start, : span.start] = above
            paths[:, span, : span.start], paths[:, span, span] = -pull @ above, root
        return cls(effects, paths)

    def root(self, noise: Floats) -> Floats:
        found, variables = np.empty(noise.shape), self.effects.paths
        found[variables] = np.einsum("gab,gb...->ga...", self.paths, noise[variables])
        return found

    def root_transposed(self, right: Floats) -> Floats:
        variables = self.effects.paths  # an outer group's are on many paths, and count once
        shares = (right.T / np.bincount(variables.ravel())).T[variables]
        products = np.einsum("gab,ga...->gb...", self.paths, shares)
        return sum_groups(variables.ravel(), products.reshape(-1, *right.shape[1:]))

    def log_diagonal(self) -> Floats:
        found = np.empty(len(self.effects.owners))
        found[self.effects.paths] = np.log(self.paths.diagonal(axis1=1, axis2=2))
        return found

    def with_location(self, rows: Effects, loadings: Floats) -> Floats:
        each = zip(self.effects.spans, self.effects.innermost, rows.codes, strict=True)
        roots = np.hstack([self.paths[innermost[codes], span] for span, innermost, codes in each])
        return np.einsum("nab,nb->na", roots, np.einsum("na,nab->nb", loadings, roots))


@dataclass(frozen=True)
class Crossed(Gaussian):
    """Crossed factors. The last one's variables are ``blocks @ (noise - edge @ others)``.

    Attributes
    ----------
    blocks : array of shape (groups, q, q)
    edge : array or sparse array of shape (groups * q, k)
    corner : array of shape (k, k)
        R for the k variables of the other factors. It is upper triangular.
    """

    blocks: Floats
    edge: Any
    corner: Floats

    @classmethod
    def eliminate(cls, effects: Effects, loadings: Floats, weight: Floats) -> "Crossed":
        span, codes, k = effects.spans[-1], effects.codes[-1], effects.places[-1].start
        own, others = loadings[:, span], loadings[:, : span.start]
        blocks = _inverse_root(outer_sums(codes, weight, own) + np.eye(own.shape[1]))
        whitened = np.einsum("na,nab->nb", own, blocks[codes])
        weighted, columns = others * weight[:, None], effects.variables[:, : span.start]
        edge = _cross(
            whitened, effects.variables[:, span] - k, weighted, columns, blocks[..., 0].size
        )
        schur = _cross(others, columns, weighted, columns, k, dense=True) - edge.T @ edge
        schur[np.diag_indices(k)] += 1
        factor, failed = lapack.dpotrf(schur, lower=False)
        if failed or not np.isfinite(factor.diagonal()).all():
            raise np.linalg.LinAlgError("The precision of the effects is not positive definite.")
        return cls(blocks, edge, lapack.dtrtri(factor, lower=False)[0])

    def _times(self, blocks: Floats, right: Floats) -> Floats:
        return (blocks @ right.reshape(*blocks.shape[:2], -1)).reshape(right.shape)

    def root(self, noise: Floats) -> Floats:
        others = self.corner @ noise[: len(self.corner)]
        own = self._times(self.blocks, noise[len(self.corner) :] - self.edge @ others)
        return np.concatenate([others, own])

    def root_transposed(self, right: Floats) -> Floats:
        own = self._times(self.blocks.mT, right[len(self.corner) :])
        return np.concatenate(
            [self.corner.T @ (right[: len(self.corner)] - self.edge.T @ own), own]
        )

    def log_diagonal(self) -> Floats:
        diagonals = self.corner.diagonal(), self.blocks.diagonal(axis1=1, axis2=2)
        return np.log(np.concatenate(diagonals, axis=None))

    def with_location(self, rows: Effects, loadings: Floats) -> Floats:
        (k, _), (count, q, _), span = self.corner.shape, self.blocks.shape, rows.spans[-1]
        shared = self.corner @ self.corner.T
        between = self.edge @ -shared
        within = np.empty((count, q, q))
        for a, b in np.ndindex(q, q):
            within[:, a, b] = (a == b) - row_products(self.edge[a::q], between[b::q])
        others, columns = loadings[:, : span.start], rows.variables[:, : span.start]
        blocks = self.blocks[rows.codes[-1]]
        own = np.einsum("na,nab->nb", loadings[:, span], blocks)
        between = between.take((rows.variables[:, span, None] - k) * k + columns[:, None])
        shared = shared.take(columns[:, :, None] * k + columns[:, None])
        first = np.einsum("nab,nb->na", shared, others) + np.einsum("nab,na->nb", between, own)
        last = np.einsum("nab,nb->na", within[rows.codes[-1]], own)
        last += np.einsum("nab,nb->na", between, others)
        return np.hstack([first, np.einsum("nab,nb->na", blocks, last)])


def _cross(
    one: Floats,
    rows: Positions,
    other: Floats,
    columns: Positions,
    height: int,
    dense: bool = False,
) -> Any:
    """The product of two matrices that have few entries a row, given with their positions."""
    width, products = int(columns.max()) + 1, (one[:, :, None] * other[:, None]).ravel()
    cells = (rows[:, :, None] * width + columns[:, None]).ravel()
    if dense or len(cells) > _SPARSE_EDGE * height * width:
        return np.bincount(cells, products, height * width).reshape(height, width)
    return sparse.csr_array((products, np.divmod(cells, width)), (height, width))


def sum_groups(codes: Positions, values: Floats) -> Floats:
    """The sum of each group's entries along the first axis."""
    if values.ndim == 1:
        return np.asarray(np.bincount(codes, values), dtype=float)
    adder = group_adder(codes, int(codes.max()) + 1, np.ones(len(codes)))
    return (adder @ values.reshape(len(codes), -1)).reshape(-1, *values.shape[1:])


def outer_sums(codes: Positions, weight: Floats, rows: Floats) -> Floats:
    """Each group's weighted sum of the outer products of its rows."""
    found = np.empty((int(codes.max()) + 1, rows.shape[1], rows.shape[1]))
    for a in range(rows.shape[1]):
        for b in range(a + 1):
            found[:, a, b] = found[:, b, a] = np.bincount(codes, weight * rows[:, a] * rows[:, b])
    return found


def _inverse_root(matrices: Floats) -> Floats:
    """The lower triangular roots of the inverses of some small matrices."""
    if matrices.shape[1] > 1:
        return np.asarray(np.linalg.cholesky(np.linalg.inv(matrices)), dtype=float)
    if not (matrices > 0).all():
        raise np.linalg.LinAlgError("The precision of the effects is not positive definite.")
    return matrices**-0.5
