"""Design matrices in partitions. The coordinates are those that all the rows together give."""

from copy import copy
from functools import cached_property
from operator import getitem
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..data.dask_input import unsupported
from ..numerics.arrow import Arrow, Covariance
from ..numerics.basis import Basis, make_basis
from ..numerics.matrix import Indicators, Matrix, keep_columns
from ..numerics.terms import Terms, make_terms
from .lazy import Lazy, lift


class LazyMatrix(Lazy):
    """An array or a ``Matrix`` in each partition."""

    def __init__(self, of: Lazy) -> None:
        super().__init__(of.parts, of.function, *of.args)
        self.shape = len(of), of.probe.shape[1]
        self.size = len(of) * Matrix.of(of.probe).cells.shape[1]

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)
        return LazyMatrix(found) if isinstance(key, tuple) else found

    def as_matrix(self) -> Matrix:
        """Its parts, each of them lazy."""
        whole, probe = lift(Matrix.of, self), Matrix.of(self.probe)
        blocks = []
        for j, block in enumerate(probe.blocks):
            own = lift(getitem, whole.get("blocks"), j)
            values: Any = None if block.values is None else own.get("values")
            blocks.append(_LazyIndicators(block.columns, own.get("codes"), values))  # type: ignore[arg-type]
        return Matrix(LazyMatrix(whole.get("dense")), probe.dense_columns, tuple(blocks))  # type: ignore[arg-type]


class _LazyIndicators(Indicators):
    def times(self, weight: Any) -> Any:
        if weight is None and self.values is None:
            return np.ones_like(self.codes, dtype=float)
        return super().times(weight)

    def __matmul__(self, coefficients: Floats) -> Any:
        return lift(Indicators, self.columns, self.codes, self.values) @ coefficients


@keep_columns.register
def _keep_columns(X: LazyMatrix, kept: Mask) -> Any:
    return LazyMatrix(lift(keep_columns, X, kept))


class PartitionedBasis(Basis):
    """A ``Basis`` of lazy columns. ``PartitionedTerms`` does its arithmetic."""

    X: Any

    def _probe(self) -> Floats:
        return np.asarray(self.X.probe)

    def _moments(self, with_products: bool) -> Floats:
        if not self.X.shape[1]:
            return np.zeros((2, 0))
        return self._in_parts("_moments", with_products).total()

    def _qr_factor(self, free: Mask) -> Floats:
        return self._in_parts("_qr_factor", free).total(stack_roots)

    def squared_norms(self) -> Any:
        return self._in_parts("squared_norms")

    def _in_parts(self, name: str, *args: Any) -> Lazy:
        state = {k: v for k, v in vars(self).items() if k not in ("X", "weight", "shape")}
        return lift(_local_basis, state, self.X, self.weight).call(name, *args)


def _local_basis(state: dict[str, Any], X: Floats, weight: Floats | None) -> Basis:
    basis = object.__new__(Basis)
    vars(basis).update(state, X=X, weight=weight)
    if "_map" in state:
        basis.shape = len(X), state["_map"].shape[1]
    return basis


def stack_roots(one: Floats, other: Floats) -> Floats:
    """The QR factor of two sets of rows together, from that of each."""
    return np.asarray(np.linalg.qr(np.vstack([one, other]), mode="r"))


class PartitionedTerms(Terms):
    """``Terms`` whose products with a vector are lazy, and whose sums run over the partitions.

    Attributes
    ----------
    plain : Terms
        The same coordinates, without rows.
    matrix : LazyMatrix
    """

    _basis_type = PartitionedBasis

    def __init__(self, X: LazyMatrix, *args: Any) -> None:
        self.matrix = X
        super().__init__(X.as_matrix(), *args)

    @cached_property
    def plain(self) -> Terms:
        empty, plain = self.matrix.probe[np.arange(0)], object.__new__(Terms)
        ours = ("matrix", "local")
        vars(plain).update({k: v for k, v in vars(self).items() if k not in ours}, X=empty)
        plain.dense = _local_basis(vars(self.dense), Matrix.of(empty).dense, None)
        return plain.on(empty)

    @cached_property
    def local(self) -> Lazy:
        return lift(Terms.on, self.plain, self.matrix, self.weight)

    def moved(self, local: Lazy) -> "PartitionedTerms":
        """The same coordinates, for the rows of these ``Terms`` in other partitions."""
        twin, matrix = copy(self), LazyMatrix(local.get("X"))
        twin.matrix, twin.X, twin.local = matrix, matrix.as_matrix(), local
        weight = None if self.weight is None else local.get("weight")
        twin.dense = self.dense.on(twin.X.dense, weight)  # type: ignore[arg-type]
        twin.blocks = sorted(twin.X.blocks, key=lambda block: block.width)
        return twin

    def on(self, X: Any, weight: Any = None) -> Terms:
        if isinstance(X, Lazy):
            return self.moved(lift(Terms.on, self.plain, X, weight))
        return self.plain.on(X, weight)

    def on_rows(self, rows: Any) -> Terms:
        return self.on(self.matrix[rows], None if self.weight is None else self.weight[rows])

    def ones(self) -> Any:
        return self.local.call("ones")

    def __matmul__(self, theta: Floats) -> Any:
        return self.local.call("__matmul__", theta)

    def sum_rows(self, weight: Any) -> Floats:
        return self.local.call("sum_rows", weight).total()

    def gram(self, weight: Any) -> Arrow:
        return self.local.call("gram", weight).total()

    def cross(self, other: Terms, weight: Any) -> Floats:
        return self.local.call("cross", other, weight).total()

    def variances(self, covariance: Covariance) -> Any:
        return self.local.call("variances", covariance)

    def rows(self, rows: Any = slice(None), times: Any = None) -> Any:
        if not (isinstance(rows, slice) and rows == slice(None)):
            raise unsupported()
        return self.local.call("rows", rows, times)


@make_terms.register
def _make_terms(X: LazyMatrix, *args: Any) -> Terms:
    return PartitionedTerms(X, *args)


@make_basis.register
def _make_basis(X: Lazy, *args: Any) -> Basis:
    return _local_basis(vars(PartitionedBasis(LazyMatrix(X), *args)), X.probe[:0].copy(), None)  # type: ignore[arg-type]
