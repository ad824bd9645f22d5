"""Symmetric matrices whose last block is diagonal, as the Hessian of a long factor is.

Eliminating that block leaves a small dense problem, so work and memory are linear in the number
of levels. A dense matrix is the case in which the block is empty.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ..arrays import Floats

_SMALL = 64  # below this SciPy's LAPACK starts no threads, which would compete with NumPy's
_LEAST_CURVATURE = 1e-8  # of a matrix with a unit diagonal, when it is made positive definite


def row_products(one: Any, other: Any) -> Floats:
    """The dot product of each pair of rows, of arrays or of sparse arrays."""
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return np.einsum("ij,ij->i", one, other)
    return np.asarray((one * other).sum(axis=1)).ravel()


def row_norms(rows: Any) -> Floats:
    """The length of each row of an array or a sparse array."""
    return np.sqrt(row_products(rows, rows))


def as_dense(matrix: Any) -> Floats:
    """An array, from an array or a sparse array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


@dataclass(frozen=True)
class Arrow:
    """The matrix [[corner, edge], [edge', diag(tail)]].

    Attributes
    ----------
    corner : array of shape (k, k)
    edge : array of shape (k, m)
    tail : array of shape (m,)
    """

    corner: Floats
    edge: Floats
    tail: Floats

    @classmethod
    def dense(cls, matrix: Floats) -> "Arrow":
        return cls(matrix, matrix[:, :0], np.zeros(0))

    def __len__(self) -> int:
        return len(self.corner) + len(self.tail)

    def __add__(self, other: "Arrow") -> "Arrow":
        return Arrow(self.corner + other.corner, self.edge + other.edge, self.tail + other.tail)

    def __mul__(self, factor: float) -> "Arrow":
        return Arrow(self.corner * factor, self.edge * factor, self.tail * factor)

    def __matmul__(self, right: Floats) -> Floats:
        head, rest = right[: len(self.corner)], right[len(self.corner) :]
        top = self.corner @ head + self.edge @ rest
        return np.concatenate([top, self.edge.T @ head + (rest.T * self.tail).T])

    def diagonal(self) -> Floats:
        return np.concatenate([self.corner.diagonal(), self.tail])

    def is_below(self, limit: float) -> bool:
        """Whether every entry is a number of less than this size."""
        return bool(np.abs(self.corner).sum() + np.abs(self.tail).sum() < limit)

    def toarray(self) -> Floats:
        return np.block([[self.corner, self.edge], [self.edge.T, np.diag(self.tail)]])

    def scaled(self, unit: Floats) -> "Arrow":
        """The matrix with each row and each column multiplied by its ``unit``."""
        head, rest = unit[: len(self.corner), None], unit[len(self.corner) :]
        if not len(rest):
            return Arrow(self.corner * (head * unit), self.edge, self.tail)
        return Arrow(self.corner * head * head.T, self.edge * head * rest, self.tail * rest * rest)

    def plus_diagonal(self, values: Any) -> "Arrow":
        k = len(self.corner)
        return Arrow(self.corner + np.diag(values[:k]), self.edge, self.tail + values[k:])

    def plus_outer(self, one: Floats, other: Floats) -> "Arrow":
        """The matrix plus one other' + other one'. ``other`` must be 0 along the tail."""
        k = len(self.corner)
        outer = other[:k, None] * one
        return Arrow(
            self.corner + outer[:, :k] + outer[:, :k].T, self.edge + outer[:, k:], self.tail
        )

    def bordered(self, above: Floats) -> "Arrow":
        """The matrix with more rows on top, which are as long as the result is wide."""
        new, k = len(above), len(above) + len(self.corner)
        corner = np.empty((k, k))
        corner[:new], corner[new:, :new], corner[new:, new:] = (
            above[:, :k],
            above[:, new:k].T,
            self.corner,
        )
        return Arrow(corner, np.concatenate([above[:, k:], self.edge]), self.tail)

    def take(self, kept: Any) -> "Arrow":
        """The matrix with some rows and columns of the corner, and the whole tail."""
        return Arrow(self.corner[kept][:, kept], self.edge[kept], self.tail)

    @cached_property
    def _eliminated(self) -> tuple[Floats, Floats, Floats]:
        """The Schur complement of the tail, the edge over the tail, and 1 over the tail."""
        if not len(self.tail):
            return self.corner, self.edge, self.tail
        inverse = np.divide(1, self.tail, np.zeros(len(self.tail)), where=self.tail != 0)
        reach = self.edge * inverse
        return self.corner - reach @ self.edge.T, reach, inverse

    def solve(self, right: Floats) -> Floats:
        """The solution for a vector, or for each column of a matrix."""
        return self._solve(right, np.linalg.solve)

    def least_squares(self, right: Floats) -> Floats:
        """``solve`` for a matrix that may be singular."""
        return self._solve(right, lambda matrix, side: np.linalg.lstsq(matrix, side)[0])

    def solve_positive(self, right: Floats) -> Floats:
        """``solve``, after turning negative curvatures positive. It gives an uphill step."""
        if not len(self.tail) and len(self.corner) < _SMALL:
            _, solution, failed = lapack.dposv(self.corner, right)
            if not failed:
                return solution
        size = np.sqrt(np.maximum(np.abs(self.diagonal()), 1e-100))
        balanced = self.scaled(1 / size)
        positive = Arrow(balanced.corner, balanced.edge, np.ones(len(self.tail)))
        return (positive._solve((right.T / size).T, _solve_positive).T / size).T

    def _solve(self, right: Floats, solve: Any) -> Floats:
        schur, reach, inverse = self._eliminated
        if not len(self.tail):
            return solve(schur, right)
        head, rest = right[: len(schur)], right[len(schur) :]
        head = solve(schur, head - reach @ rest)
        return np.concatenate([head, (rest.T * inverse).T - reach.T @ head])

    def exceeds(self, least: float) -> bool:
        """Whether every eigenvalue is above ``least``."""
        shifted = self.plus_diagonal(np.full(len(self), -least))
        try:
            np.linalg.cholesky(shifted._eliminated[0])
        except np.linalg.LinAlgError:
            return False
        return bool((shifted.tail > 0).all())

    def flat_directions(self, tolerance: float | None = None) -> Floats:
        """As columns, unit directions of curvature below ``tolerance``, or the flattest one."""
        schur, reach, _ = self._eliminated
        values, vectors = np.linalg.eigh(np.nan_to_num(schur, posinf=0, neginf=0))
        sizes = np.abs(np.append(values, self.tail))
        flat = np.flatnonzero(sizes <= (sizes.min() if tolerance is None else tolerance))
        head, levels = vectors[:, flat[flat < len(values)]], flat[flat >= len(values)]
        own = np.zeros((len(self), len(levels)))
        own[levels, np.arange(len(levels))] = 1
        directions = np.hstack([np.vstack([head, -reach.T @ head]), own])
        return directions / np.linalg.norm(directions, axis=0)

    def inverse(self) -> "Covariance":
        """The inverse of a positive definite matrix."""
        schur, reach, inverse = self._eliminated
        size = np.sqrt(schur.diagonal())  # so that the units of a coordinate cannot matter
        core = np.linalg.inv(schur / size / size[:, None]) / size / size[:, None]
        if not len(self.tail):
            return Covariance((core + core.T) / 2)
        own = sparse.diags_array(np.append(np.zeros(len(schur)), inverse), format="csr")
        return Covariance((core + core.T) / 2, np.vstack([np.eye(len(schur)), -reach.T]), own)


def _solve_positive(matrix: Floats, right: Floats) -> Floats:
    try:
        np.linalg.cholesky(matrix)
        return np.asarray(np.linalg.solve(matrix, right), dtype=float)
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(matrix)
        return vectors @ ((vectors.T @ right).T / np.maximum(np.abs(values), _LEAST_CURVATURE)).T


@dataclass(frozen=True)
class Covariance:
    """The matrix ``loadings @ core @ loadings.T + own``; just ``core`` if there are no loadings.

    ``own`` is sparse. Gradients are rows of an array or of a sparse array.
    """

    core: Floats
    loadings: Floats | None = None
    own: Any = None

    def of(self, gradients: Any) -> Floats:
        """The covariance of the functions with these gradients."""
        if self.loadings is None:
            return gradients @ (gradients @ self.core).T
        reduced = gradients @ self.loadings
        return reduced @ self.core @ reduced.T + as_dense(gradients @ self.own @ gradients.T)

    def variances(self, gradients: Any) -> Floats:
        """The diagonal of ``of``, without the rest of it."""
        if self.loadings is None:
            return row_products(gradients, gradients @ self.core)
        reduced = gradients @ self.loadings
        shared = row_products(reduced, reduced @ self.core)
        return shared + row_products(gradients, gradients @ self.own)

    def diagonal(self) -> Floats:
        if self.loadings is None:
            return self.core.diagonal()
        return row_products(self.loadings, self.loadings @ self.core) + self.own.diagonal()

    def take(self, positions: Any) -> Floats:
        """Some of the rows and the same columns, as an array."""
        if self.loadings is None:
            return self.core[positions][:, positions]
        loadings = self.loadings[positions]
        return loadings @ self.core @ loadings.T + self.own[positions][:, positions].toarray()

    def __matmul__(self, right: Floats) -> Floats:
        if self.loadings is None:
            return self.core @ right
        return self.loadings @ (self.core @ (self.loadings.T @ right)) + self.own @ right

    def sandwich(self, middle: Any) -> "Covariance":
        """This matrix, times ``middle``, times this matrix."""
        if self.loadings is None:
            return Covariance(self.core @ (middle @ self.core))
        middle = sparse.csr_array(middle)
        pulled = middle @ self.loadings
        inner = self.core @ (self.loadings.T @ pulled) @ self.core
        core = np.block([[inner, self.core], [self.core, np.zeros_like(inner)]])
        loadings = np.hstack([self.loadings, self.own @ pulled])
        return Covariance(core, loadings, self.own @ middle @ self.own)
