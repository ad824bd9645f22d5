"""Natural cubic splines, in a basis where the penalty on their curvature is diagonal."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import sparse

from ...arrays import Floats


@dataclass(frozen=True)
class Spline:
    """A basis of the natural cubic splines on some knots, which go on straight beyond them.

    The functions' values at the knots are orthonormal. The first is constant, the second is
    linear, and the others bend more and more.

    Attributes
    ----------
    knots : array of shape (k,)
    pieces : array of shape (4 (k + 1), k)
        Each function's cubic before the first knot and from each knot on, lowest power first.
    roughness : array of shape (k,)
        Each function's integrated squared second derivative, if the knots span a length of 1.

    Examples
    --------
    >>> spline = Spline.through(np.array([0.0, 1.0, 2.0]))
    >>> spline.roughness.round(6)
    array([ 0.,  0., 72.])
    """

    knots: Floats
    pieces: Floats
    roughness: Floats

    @classmethod
    def through(cls, knots: Floats) -> "Spline":
        k, width = len(knots), np.diff(knots) / (knots[-1] - knots[0])
        # The second derivatives at the inner knots solve  band @ second = bends @ values.
        bends = np.diff(np.diff(np.eye(k), axis=0) / width[:, None], axis=0)
        beside = np.diag(width[1:-1] / 6, 1)
        band = np.diag((width[:-1] + width[1:]) / 3) + beside + beside.T
        # The root of the penalty keeps the small eigenvalues when knots are very uneven.
        _, root, bent = np.linalg.svd(np.linalg.solve(np.linalg.cholesky(band), bends), False)
        line = np.append(0, width.cumsum())
        line -= line.mean()
        values = np.column_stack([np.full(k, k**-0.5), line / np.linalg.norm(line), bent[::-1].T])
        second = np.zeros((k, k))
        second[1:-1, 2:] = np.linalg.solve(band, bends @ values[:, 2:])

        pieces, h = np.zeros((k + 1, 4, k)), width[:, None]
        rise = np.diff(values, axis=0) / h
        pieces[1:, 0], pieces[1:, 2] = values, second / 2
        pieces[1:-1, 1] = rise - h * (2 * second[:-1] + second[1:]) / 6
        pieces[1:-1, 3] = np.diff(second, axis=0) / (6 * h)
        pieces[0, :2], pieces[-1, 1] = pieces[1, :2], rise[-1] + h[-1] * second[-2] / 6
        return cls(knots, pieces.reshape(-1, k), np.append([0.0, 0.0], root[::-1] ** 2))

    def __call__(self, x: Floats) -> Floats:
        """The functions at each x, as (n, k)."""
        knots, piece = self.knots, np.searchsorted(self.knots, x, "right")
        t = (x - knots[np.maximum(piece - 1, 0)]) / (knots[-1] - knots[0])
        inside = np.clip(t, -1, 1)  # far outside, a cube would overflow before it met its 0
        powers = np.column_stack([np.ones(len(x)), t, inside * inside, inside * inside * inside])
        entries = powers.ravel(), (4 * piece[:, None] + np.arange(4)).ravel()
        shape = len(x), len(self.pieces)
        return sparse.csr_array((*entries, 4 * np.arange(len(x) + 1)), shape) @ self.pieces


def tensor_columns(splines: Sequence[Spline], inputs: Sequence[Floats]) -> Floats:
    """Every product of one function from each spline, with the last varying fastest."""

    def product(first: Floats, second: Floats) -> Floats:
        return (first[:, :, None] * second[:, None]).reshape(len(first), -1)

    return reduce(product, (spline(x) for spline, x in zip(splines, inputs, strict=True)))


def tensor_roughness(splines: Sequence[Spline]) -> Floats:
    """The diagonal penalty of the ``tensor_columns`` along each variable, one row for each."""
    grids = np.meshgrid(*(spline.roughness for spline in splines), indexing="ij")
    return np.array([grid.ravel() for grid in grids])
