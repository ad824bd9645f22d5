"""A design matrix in which long factors stay as codes, and never become indicator columns."""

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Mask, Positions


@dataclass(frozen=True)
class Indicators:
    """Columns of which each row uses at most one: a factor, or a factor times a number.

    Attributes
    ----------
    columns : array of shape (m,)
        Their positions in the matrix.
    codes : array of shape (n,)
        The one that each row uses, from 0. The code m stands for none, as in a baseline level.
    values : array of shape (n,) or None
        Each row's entry in its column; None for 1.
    """

    columns: Positions
    codes: Positions
    values: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.columns)

    def take(self, rows: Any) -> "Indicators":
        values = None if self.values is None else self.values[rows]
        return Indicators(self.columns, self.codes[rows], values)

    def times(self, weight: Floats | None) -> Floats:
        """Each row's entry times its weight."""
        if weight is None:
            return np.ones(len(self.codes)) if self.values is None else self.values
        return weight if self.values is None else weight * self.values

    def __matmul__(self, coefficients: Floats) -> Floats:
        padded = np.concatenate([coefficients, np.zeros((1, *coefficients.shape[1:]))])
        picked = padded.take(self.codes, axis=0)
        return picked if self.values is None else (picked.T * self.values).T

    def sum_rows(self, weight: Floats | None) -> Floats:
        """The weighted sum of each column."""
        return np.asarray(np.bincount(self.codes, self.times(weight), self.width + 1)[:-1], float)

    def adder(self, weight: Floats | None) -> sparse.csc_array:
        """The transpose times the weights, with a last row for the rows that use no column."""
        n = len(self.codes)
        parts = self.times(weight), self.codes, np.arange(n + 1)
        return sparse.csc_array(parts, shape=(self.width + 1, n))


@dataclass(frozen=True)
class Matrix:
    """Dense columns beside blocks of indicators.

    It supports ``len``, ``shape``, ``X[rows]`` and ``X @ coefficients``, as an array does. The
    rows of one design always have the same blocks, in the same order.

    Attributes
    ----------
    dense : array of shape (n, d)
    dense_columns : array of shape (d,)
        Their positions in the matrix.
    blocks : tuple of Indicators

    Examples
    --------
    >>> factor = Indicators(columns=np.array([0, 1]), codes=np.array([2, 0, 1]))
    >>> Matrix(np.array([[5.0], [6.0], [7.0]]), np.array([2]), (factor,)).toarray()
    array([[0., 0., 5.],
           [1., 0., 6.],
           [0., 1., 7.]])
    """

    dense: Floats
    dense_columns: Positions
    blocks: tuple[Indicators, ...] = ()

    @classmethod
    def of(cls, X: "Floats | Matrix") -> "Matrix":
        """An array as a matrix without blocks."""
        return X if isinstance(X, Matrix) else cls(X, np.arange(X.shape[1]))

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.dense_columns) + sum(block.width for block in self.blocks)

    @property
    def size(self) -> int:
        """The number of entries that are stored."""
        return self.dense.size + len(self) * len(self.blocks)

    def __getitem__(self, rows: Any) -> "Matrix":
        """Rows chosen by a slice, positions or a mask."""
        return Matrix(
            self.dense[rows], self.dense_columns, tuple(b.take(rows) for b in self.blocks)
        )

    def __matmul__(self, coefficients: Floats) -> Floats:
        product = self.dense @ coefficients[self.dense_columns]
        for block in self.blocks:
            product += block @ coefficients[block.columns]
        return product

    def sum_rows(self, weight: Floats) -> Floats:
        """The weighted sum of each column."""
        total = np.empty(self.shape[1])
        total[self.dense_columns] = weight @ self.dense
        for block in self.blocks:
            total[block.columns] = block.sum_rows(weight)
        return total

    def keep_columns(self, kept: Mask) -> "Matrix":
        """The same rows with fewer columns."""
        position, blocks = np.cumsum(kept) - 1, []
        for block in self.blocks:
            if (stays := kept[block.columns]).any():
                count = np.count_nonzero(stays)
                codes = np.append(np.where(stays, np.cumsum(stays) - 1, count), count)[block.codes]
                blocks.append(replace(block, columns=position[block.columns[stays]], codes=codes))
        stays = kept[self.dense_columns]
        return Matrix(self.dense[:, stays], position[self.dense_columns[stays]], tuple(blocks))

    @property
    def cells(self) -> Floats:
        """The entries that are stored: the dense columns, then one column for each block."""
        if not self.blocks:
            return self.dense
        return np.column_stack([self.dense, *(b @ np.ones(b.width) for b in self.blocks)])

    def with_cells(self, cells: Floats) -> "Matrix":
        """The same pattern with other ``cells``."""
        d = self.dense.shape[1]
        blocks = (replace(b, values=cells[:, j]) for j, b in enumerate(self.blocks, d))
        return Matrix(cells[:, :d], self.dense_columns, tuple(blocks))

    def compact(self) -> Any:
        """An array or, if there are blocks, a sparse array."""
        if not self.blocks:
            return self.dense
        cells = self.cells
        columns = [np.broadcast_to(self.dense_columns, self.dense.shape)]
        columns += [block.columns.take(block.codes, mode="clip") for block in self.blocks]
        starts = np.arange(len(self) + 1) * cells.shape[1]
        return sparse.csr_array(
            (cells.ravel(), np.column_stack(columns).ravel(), starts), self.shape
        )

    def toarray(self) -> Floats:
        """Every column written out."""
        if not self.blocks:
            return self.dense
        full = np.zeros(self.shape, order="F")
        full[:, self.dense_columns] = self.dense
        for block in self.blocks:
            rows = np.flatnonzero(block.codes < block.width)
            full[rows, block.columns[block.codes[rows]]] = block.times(None)[rows]
        return full


@singledispatch
def keep_columns(X: Any, kept: Mask) -> Floats | Matrix:
    """Some columns of an array or a ``Matrix``."""
    return X.keep_columns(kept) if isinstance(X, Matrix) else X[:, kept]
