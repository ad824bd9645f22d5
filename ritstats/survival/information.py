"""Minus the Hessian of a step baseline: a sparse matrix of steps, bordered by the coefficients.

A row ties together the two steps on which its ends lie. With few steps, or with rows that are all
short, the matrix is a band and is factorised. Otherwise there are many exact rows, which tie
neighbours so strongly that a narrow band is a good preconditioner for conjugate gradients.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import lapack

from ..arrays import Floats, Mask, Positions

_FLOPS_PER_PAIR = 3000  # a factorisation that costs less than this beats the iterations
_WIDEST_PRECONDITIONER = 64
_MAX_ITERATIONS = 2000


@dataclass(frozen=True)
class Information:
    """[[A, border], [border', corner]], where A has ``-ties`` at the pairs (low, high).

    A pair may be listed more than once, and has ``low < high``. Vectors list the steps first.
    """

    diagonal: Floats
    low: Positions
    high: Positions
    ties: Floats
    border: Floats
    corner: Floats

    def plus(self, other: "Information", times: float) -> "Information":
        return Information(
            self.diagonal + times * other.diagonal,
            np.append(self.low, other.low),
            np.append(self.high, other.high),
            np.append(self.ties, times * other.ties),
            self.border + times * other.border,
            self.corner + times * other.corner,
        )

    def scaled(self, unit: Floats) -> "Information":
        """The same, with each step measured in its own unit."""
        return replace(
            self,
            diagonal=self.diagonal * unit**2,
            ties=self.ties * unit[self.low] * unit[self.high],
            border=self.border * unit[:, None],
        )

    def merged(self, heads: Positions, group: Positions, is_held: Mask) -> "Information":
        """For runs of steps that move as one, given their ``heads``. Held runs do not move."""
        low, high = group[self.low], group[self.high]
        inside = low == high
        diagonal = np.add.reduceat(self.diagonal, heads)
        diagonal -= 2 * np.bincount(low[inside], self.ties[inside], len(heads))
        border = np.add.reduceat(self.border, heads)
        diagonal[is_held], border[is_held] = 1.0, 0.0
        kept = ~(inside | is_held[low] | is_held[high])
        return Information(diagonal, low[kept], high[kept], self.ties[kept], border, self.corner)

    def __matmul__(self, vector: Floats) -> Floats:
        size = len(self.diagonal)
        steps, theta = vector[:size], vector[size:]
        top = self.diagonal * steps + self.border @ theta
        top -= np.bincount(self.low, self.ties * steps[self.high], size)
        top -= np.bincount(self.high, self.ties * steps[self.low], size)
        return np.append(top, steps @ self.border + self.corner @ theta)

    def toarray(self) -> Floats:
        size = len(self.diagonal)
        ties = np.bincount(self.low * size + self.high, self.ties, size * size).reshape(size, size)
        top = np.diag(self.diagonal) - ties - ties.T
        return np.block([[top, self.border], [self.border.T, self.corner]])

    def solve(self, right: Floats, accuracy: float) -> Floats:
        """Raises LinAlgError unless the matrix is positive definite."""
        size, spans = len(self.diagonal), self.high - self.low
        width = int(spans.max(initial=0))
        if size * width**2 < _FLOPS_PER_PAIR * (len(spans) + size):
            factor = self._band_factor(spans, width, slice(None))
            found = lapack.dpbtrs(factor, np.column_stack([right[:size], self.border]), 1)[0]
            schur = self.corner - self.border.T @ found[:, 1:]
            root = inverse_root(schur)
            theta = root @ (right[size:] - found[:, 0] @ self.border) @ root
            return np.append(found[:, 0] - found[:, 1:] @ theta, theta)
        typical = 2 * int(np.median(spans[spans > 1]))
        width = typical if typical <= _WIDEST_PRECONDITIONER else 1
        return self._iterate(right, self._band_factor(spans, width, spans <= width), accuracy)

    def _band_factor(self, spans: Positions, width: int, chosen: Mask | slice) -> Floats:
        size, places = len(self.diagonal), (self.low * (width + 1) + spans)[chosen]
        band = np.bincount(places, -self.ties[chosen], size * (width + 1)).astype(float, copy=False)
        band[:: width + 1] = self.diagonal
        factor, failure = lapack.dpbtrf(band.reshape(size, -1).T, lower=1, overwrite_ab=1)
        if failure:
            raise np.linalg.LinAlgError
        return factor

    def _iterate(self, right: Floats, factor: Floats, accuracy: float) -> Floats:
        """Conjugate gradients. SciPy's would not notice negative curvature, and would stop on the
        plain norm of the residual, which the largest entries rule."""
        size, root = len(self.diagonal), inverse_root(self.corner)
        found, residual, direction = np.zeros_like(right), right.copy(), np.zeros_like(right)
        gain: Any = 0.0
        before: Any = np.inf
        for _ in range(_MAX_ITERATIONS):
            guess = np.append(
                lapack.dpbtrs(factor, residual[:size], 1)[0], root @ residual[size:] @ root
            )
            if not (left := residual @ guess) > accuracy**2 * gain:
                break
            direction = guess + left / before * direction
            image = self @ direction
            if not (curvature := direction @ image) > 0:
                raise np.linalg.LinAlgError
            found += left / curvature * direction
            residual -= left / curvature * image
            gain, before = gain + left**2 / curvature, left
        return found


def inverse_root(matrix: Floats) -> Floats:
    """R with R'R the inverse. Raises LinAlgError unless the matrix is positive definite."""
    if not len(matrix):
        return matrix
    factor, failure = lapack.dpotrf(matrix, lower=1)
    if failure:
        raise np.linalg.LinAlgError
    return lapack.dtrtri(factor, lower=1)[0]
