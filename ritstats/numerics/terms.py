"""Well-scaled coordinates for a linear predictor: one dense term, and one for each long factor."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, singledispatch
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats
from .arrow import Arrow, Covariance, as_dense, row_norms
from .basis import Basis, RankError, blocks, check_enough_rows
from .matrix import Indicators, Matrix

_LARGEST_HESSIAN = 2**27  # cells outside the diagonal block
_COLLINEAR = 1e-11  # an eigenvalue of the mean cross-products, which square the rounding error


class Terms:
    """A ``Basis`` for the dense columns of X, followed by its indicator blocks.

    The arguments, and ``Z @ theta``, ``Z[rows]``, ``sum_rows``, ``on_rows``, ``shape`` and
    ``noise``, are as for ``Basis``. Indicators are divided by their standard deviation, but are
    neither centred nor whitened, so that they stay sparse. The longest block comes last, where it
    is the diagonal tail of ``gram``. ``penalties`` are the diagonals of any penalty matrices, with
    a row for each and a column for each of X. They cover dense columns only.

    Attributes
    ----------
    dense : Basis
    blocks : list of Indicators
    units : list of arrays
        What multiplies each block's columns; 0 for a constant one, which only a penalty allows.
    penalised : mask
        The coordinates that ``penalties`` cover.
    penalties : array
        Their diagonals in those coordinates.
    """

    _basis_type = Basis

    def __init__(
        self,
        X: Floats | Matrix,
        weight: Floats | None,
        intercept: bool,
        names: Sequence[str],
        whiten: bool = True,
        penalties: Floats | None = None,
    ) -> None:
        matrix, self.X, self.intercept = Matrix.of(X), X, intercept
        self.blocks = sorted(matrix.blocks, key=lambda block: block.width)
        self._dense_columns = matrix.dense_columns
        penalties = np.zeros((0, matrix.shape[1])) if penalties is None else penalties
        penalties = penalties[:, matrix.dense_columns]
        covered = np.count_nonzero(penalties, axis=0) > 0
        if whiten:
            check_enough_rows(len(matrix), matrix.shape[1] - int(covered.sum()) + intercept)
        self._refuse_oversized(names)
        own = [names[j] for j in matrix.dense_columns] if self.blocks else names
        self.dense = self._basis_type(matrix.dense, weight, intercept, own, whiten, covered)
        self.penalties = penalties[:, covered] / self.dense.spread[covered] ** 2
        self.noise, self.total_weight = self.dense.noise, self.dense.total_weight
        self.units = [self._unit(block) for block in self.blocks]
        self._edges = np.cumsum([self.dense.shape[1], *(block.width for block in self.blocks)])
        self.penalised = np.pad(self.dense.penalised, (0, self._edges[-1] - self._edges[0]))
        if whiten and self.blocks:
            self._check_rank(np.array(["Intercept"] * intercept + list(names)))

    def _refuse_oversized(self, names: Sequence[str]) -> None:
        widths = [block.width for block in self.blocks]
        if sum(widths[:-1]) * sum(widths) > _LARGEST_HESSIAN:
            raise ValueError(
                f"Beside the factor of {widths[-1]:,} columns, others such as that of "
                f"{names[self.blocks[-2].columns[0]]!r} add {sum(widths[:-1]):,} more. "
                "Their products pass the limit of 1 GiB. Leave one out, or merge its levels."
            )

    def _unit(self, block: Indicators) -> Floats:
        mean = block.sum_rows(self.weight) / self.total_weight * self.intercept
        square = block.sum_rows(block.times(self.weight)) / self.total_weight
        varies = square - mean**2 > 1e-14 * square
        return varies / np.sqrt(np.where(varies, square - mean**2, 1.0))

    def _check_rank(self, names: Any) -> None:
        constant = np.concatenate([block.columns[unit == 0] for block, unit, _ in self._parts()])
        if len(constant):
            raise RankError.constant(names[constant + self.intercept])
        gram = (self.gram(self.weight) * (1 / self.total_weight)).plus_diagonal(self.penalised)
        if not gram.exceeds(_COLLINEAR) and (flat := gram.flat_directions(_COLLINEAR)).size:
            moves = np.abs(self.transform @ flat).max(axis=1) > 1e-5 * row_norms(self.transform)
            moves[: self.intercept] = False
            # Dense columns first: a covariate that is constant in each level is the usual cause.
            is_dense = np.isin(np.arange(len(names)), self._dense_columns + self.intercept)
            raise RankError.collinear([*names[moves & is_dense], *names[moves & ~is_dense]])

    def _parts(self) -> Any:
        """Each block, with its units and its place among the coordinates."""
        return zip(self.blocks, self.units, map(slice, self._edges, self._edges[1:]), strict=True)

    @property
    def weight(self) -> Floats | None:
        return self.dense.weight

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.dense), int(self._edges[-1])

    def __len__(self) -> int:
        return len(self.dense)

    @cached_property
    def transform(self) -> Any:
        """The map from coordinates to coefficients: an array, or a sparse one beside blocks."""
        if not self.blocks:
            return self.dense.transform
        columns = [self._dense_columns, *(block.columns for block in self.blocks)]
        order = np.concatenate([np.arange(self.intercept) - 1, *columns]).argsort()
        parts = [sparse.coo_array(self.dense.transform), *map(sparse.diags_array, self.units)]
        return sparse.block_diag(parts, format="csr")[order]

    def on(self, X: Floats | Matrix, weight: Floats | None = None) -> "Terms":
        """The same coordinates for other rows of the same design."""
        X = X if len(X) else self.X[:0]  # a matrix without rows comes without its blocks
        twin, matrix = copy(self), Matrix.of(X)
        twin.X, twin.dense = X, self.dense.on(matrix.dense, weight)
        twin.blocks = sorted(matrix.blocks, key=lambda block: block.width)
        return twin

    def on_rows(self, rows: Any) -> "Terms":
        """The same coordinates on some of the rows."""
        return self.on(self.X[rows], None if self.weight is None else self.weight[rows])

    def without_columns(self, weight: Floats | None, intercept: bool = True) -> "Terms":
        """For the same rows: an intercept alone, or nothing."""
        return type(self)(self.dense.X[:, :0], weight, intercept, [])

    def ones(self) -> Floats:
        """1 in every row."""
        return np.ones(len(self))

    def __matmul__(self, theta: Floats) -> Floats:
        if not self.blocks:
            return self.dense @ theta
        product = self.dense @ theta[: self._edges[0]]
        for block, unit, place in self._parts():
            product += block @ (theta[place].T * unit).T
        return product

    def sum_rows(self, weight: Floats) -> Floats:
        """Z' @ weight."""
        if not self.blocks:
            return self.dense.sum_rows(weight)
        totals = [block.sum_rows(weight) * unit for block, unit, _ in self._parts()]
        return np.concatenate([self.dense.sum_rows(weight), *totals])

    def rows(self, rows: Any = slice(None), times: Floats | None = None) -> Any:
        """Rows of Z, each multiplied by ``times``: an array, or a sparse one beside blocks."""
        entries = self.dense[rows]
        if self.blocks:
            n, k = entries.shape
            columns, values = [np.broadcast_to(np.arange(k), (n, k))], [entries]
            for block, unit, place in self._parts():
                part = block.take(rows)
                columns.append(place.start + np.minimum(part.codes, part.width - 1))
                values.append(part @ unit)
            entries = np.column_stack(values)
        if times is not None:
            entries *= times[:, None]
        if not self.blocks:
            return entries
        parts = (
            entries.ravel(),
            np.column_stack(columns).ravel(),
            np.arange(n + 1) * entries.shape[1],
        )
        return sparse.csr_array(parts, shape=(n, self.shape[1]))

    def __getitem__(self, rows: Any) -> Floats:
        """A few rows of Z, as an array."""
        return as_dense(self.rows(rows))

    def gram(self, weight: Floats | None) -> Arrow:
        """Z' diag(weight) Z. Weights may have either sign; None is 1 in every row."""
        corner = self.dense.gram(weight)
        if not self.blocks:
            return Arrow.dense(corner)
        for count, (block, unit, _) in enumerate(self._parts()):
            edge = self._beside(block, unit, weight, count)
            tail = block.sum_rows(block.times(weight)) * unit**2
            gram = Arrow(corner, edge, tail)
            corner = gram.toarray() if count + 1 < len(self.blocks) else corner
        return gram

    def cross(self, other: "Terms", weight: Floats) -> Floats:
        """Z' diag(weight) times the other's Z, as an array."""
        dense = [self.sum_rows(weight * column) for column in other.dense[:].T]
        rest = [self._beside(b, unit, weight, len(self.blocks)) for b, unit, _ in other._parts()]
        return np.column_stack([*dense, *rest])

    def _beside(self, block: Indicators, unit: Floats, weight: Any, n_blocks: int) -> Floats:
        """The weighted products of the dense term and the first blocks with another block."""
        products = [self.dense.sum_groups(block.adder(weight))[:-1].T]
        for own, own_unit in zip(self.blocks[:n_blocks], self.units, strict=False):
            shape = own.width + 1, block.width + 1
            cells = own.codes * np.intp(shape[1]) + block.codes
            counts = np.bincount(cells, own.times(block.times(weight)), shape[0] * shape[1])
            products.append(counts.reshape(shape)[:-1, :-1] * own_unit[:, None])
        return np.vstack(products) * unit

    def inverse_gram(self) -> Covariance:
        """The inverse of the weighted mean of z z', which is the identity if Z is whitened.

        It is that of the unpenalised coordinates, with 0 for the others.
        """
        if not self.blocks:
            return Covariance(np.diag(1.0 - self.penalised))
        gram = self.gram(self.weight) * (1 / self.total_weight)
        return gram.plus_diagonal(1e30 * self.penalised).inverse()

    def squared_norms(self) -> Floats:
        """As for a whitened ``Basis``: the ratio to ``total_weight`` is each row's leverage."""
        if not self.blocks:
            return self.dense.squared_norms()
        return self.variances(self.inverse_gram())

    def variances(self, covariance: Covariance) -> Floats:
        """The variance of each row of Z @ theta, given the covariance of theta."""
        parts = blocks(max(len(self), 1), len(covariance.core))
        return np.concatenate([covariance.variances(self.rows(part)) for part in parts])


@singledispatch
def make_terms(X: Any, *args: Any) -> Terms:
    """``Terms``, of the kind that suits where the rows are."""
    return Terms(X, *args)
