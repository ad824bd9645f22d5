"""Well-scaled coordinates for a design matrix, without a copy of it."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import singledispatch
from typing import Any

import numpy as np

from ..arrays import Floats, Mask, Positions
from ..data.messages import list_values

_BLOCK_CELLS = 40_000  # small enough for the cache, and for OpenBLAS's fast small-matrix kernel
_RANK_TOLERANCE = 1e-9
_GOLDEN = (5**0.5 - 1) / 2
_EPSILON = float(np.finfo(float).eps)


class RankError(ValueError):
    """The columns cannot fix their coefficients. ``finding`` says why, without the way out."""

    def __init__(self, finding: str, way_out: str = "Remove one of them") -> None:
        super().__init__(finding, way_out)
        self.finding, self.way_out = finding, way_out

    def __str__(self) -> str:
        return f"{self.finding}. {self.way_out}, or add a penalty with alpha=."

    @classmethod
    def constant(cls, names: Any) -> "RankError":
        finding = f"Column {list_values(names)} is constant, so it has no coefficient of its own"
        return cls(finding, "Remove it")

    @classmethod
    def collinear(cls, names: Any) -> "RankError":
        return cls(
            f"The columns {list_values(names, 20)} are collinear: one is a combination of the "
            "others, so the design lacks full rank"
        )


def check_enough_rows(n_rows: int, n_coefficients: int) -> None:
    if n_rows < n_coefficients:
        raise RankError(
            f"There are more coefficients ({n_coefficients}) than rows (n_samples = {n_rows}), so "
            "the data cannot fix them",
            "Remove columns",
        )


def blocks(n_rows: int, n_columns: int, least: int = 1024) -> Iterator[slice]:
    """Slices that cover the rows, each small enough for the cache and tall enough for BLAS."""
    height = max(_BLOCK_CELLS // max(n_columns, 1), least)
    return (slice(start, start + height) for start in range(0, n_rows, height))


def probe_step(n_rows: int) -> int:
    """The stride of the few hundred rows that show about where the data lie."""
    return max(n_rows // 200, 1)


def spread_rows(n_rows: int, count: int, start: int = 0, stop: int | None = None) -> Positions:
    """One row from each of ``count`` equal stretches, as far as they lie from start to stop.

    Steps of the golden ratio place it in its stretch, so no period in the data is in step with
    them, and any part of the rows can find its own share.
    """
    stop, length = n_rows if stop is None else stop, n_rows / count
    stretch = np.arange(max(int(start / length) - 1, 0), min(int(stop / length) + 2, count))
    first, last = np.floor(stretch * length), np.floor((stretch + 1) * length)
    rows = (first + stretch * _GOLDEN % 1 * (last - first)).astype(np.intp)
    return rows[(rows >= start) & (rows < stop)]


def is_large(X: Any) -> bool:
    """Whether a fit to this design may take seconds."""
    return X.shape[1] > 100 or len(X) > 50_000


def weighted_gram(X: Floats, weight: Floats | None, shift: Floats | None = None) -> Floats:
    """The weighted cross-products of the columns [1, X - shift]. Weights may have either sign."""
    n, p = X.shape
    gram = np.zeros((p + 1, p + 1))
    for rows in blocks(n, p):
        block = X[rows] if shift is None else X[rows] - shift
        w = np.ones(len(block)) if weight is None else weight[rows]
        gram[0, 0] += w.sum()
        # np.dot releases the GIL even for a small result; @ does not.
        gram[0, 1:] += np.dot(w, block)
        scaled = block if weight is None else np.einsum("ij,i->ij", block, w)
        gram[1:, 1:] += np.dot(block.T, scaled) if block.flags.forc else block.T @ scaled
    gram[1:, 0] = gram[0, 1:]
    return (gram + gram.T) / 2


class Basis:
    """The matrix Z = [1, X] @ ``transform``, with well-scaled columns, held implicitly.

    A model Z @ theta has the coefficients ``transform @ theta`` in the user's units, in the order
    of the design's terms. Z supports ``Z @ theta``, ``Z[rows]``, ``len(Z)`` and ``Z.shape``. With
    an intercept its first column is 1 and the others have weighted mean 0.

    Parameters
    ----------
    X : array of shape (n, p)
        Finite covariates, without the intercept.
    weight : array of shape (n,) or None
    intercept : bool
    names : sequence of str
        The columns of X, for errors.
    whiten : bool
        True makes the weighted mean of z z' the identity, and raises a ValueError that names the
        columns if X lacks full rank. False only standardises, as a penalty needs: theta then
        holds the standardised slopes, and a constant column gets no coordinate.
    penalised : mask of shape (p,), optional
        Columns that a penalty identifies. They are only standardised, whatever ``whiten`` says.

    Attributes
    ----------
    mean, spread : arrays of shape (p,)
        Weighted means and standard deviations; without an intercept, 0 and the root mean squares.
    penalised : mask
        The coordinates of those columns.
    noise : float
        The relative rounding error to expect in ``Z @ theta``.
    """

    def __init__(
        self,
        X: Floats,
        weight: Floats | None,
        intercept: bool,
        names: Sequence[str],
        whiten: bool = True,
        penalised: Mask | None = None,
    ) -> None:
        self.X, self.weight, self.intercept = X, weight, intercept
        n, p = X.shape
        self.total_weight = float(n if weight is None else weight.sum())
        free = np.ones(p, dtype=bool) if penalised is None else ~penalised
        if whiten:
            check_enough_rows(n, int(free.sum()) + intercept)
        self._shift = _far_origin(self._probe()) if intercept else None
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self._moments(whiten)
        offset, square = moments[0], moments[1]
        self.mean = offset if self._shift is None else offset + self._shift
        self.spread = np.sqrt(np.maximum(square - offset**2, 0))
        if not np.isfinite(self.spread).all():
            huge = list_values(np.array(names)[~np.isfinite(self.spread)])
            raise ValueError(f"Column {huge} has values too large to square. Rescale it.")
        # Variation in the last few bits is rounding, not information.
        varies = self.spread > 4 * _EPSILON * np.abs(self.mean)
        self.spread[~(varies | free)], varies = 1.0, varies | ~free
        self.penalised = np.append(np.zeros(int(intercept), dtype=bool), ~free[varies])
        if whiten and not varies.all():
            raise RankError.constant(np.array(names)[~varies])
        slopes = np.eye(p)[:, varies] / self.spread[varies]
        if whiten and free.any():
            correlation = (moments[2:] - np.outer(offset, offset)) / self.spread
            root = self._triangular_root(correlation / self.spread[:, None], names, free)
            # Not SciPy's triangular solver: its BLAS threads would compete with NumPy's.
            slopes[:, free] = slopes[:, free] @ np.linalg.inv(root)
        # The map from [1, X - shift] to Z; its first row is zero without an intercept.
        self._map = np.zeros((p + 1, slopes.shape[1] + intercept))
        self._map[1:, intercept:] = slopes
        self._map[0] = np.append([1.0] * intercept, -offset @ slopes)
        self.transform = self._map[1 - intercept :].copy()
        if intercept:
            self.transform[0, 1:] = -self.mean @ slopes
        self.shape = (n, self._map.shape[1])
        self.noise = _EPSILON * float((np.sqrt(square) @ np.abs(slopes)).max(initial=1.0))
        # A small Z is written out, since each call then costs more than its arithmetic.
        is_small = isinstance(X, np.ndarray) and X.size <= _BLOCK_CELLS
        self._small = np.asfortranarray(self[:]) if is_small else None

    def _probe(self) -> Floats:
        return self.X[:: probe_step(len(self.X))]

    def _moments(self, with_products: bool) -> Floats:
        """Rows: the means and mean squares of X - shift, then its mean cross-products."""
        if with_products or self.X.shape[1] <= 256:
            gram = weighted_gram(self.X, self.weight, self._shift) / self.total_weight
            moments = np.vstack([gram[0, 1:], np.diag(gram)[1:], gram[1:, 1:]])
        else:
            moments = np.zeros((2, self.X.shape[1]))
            for rows in blocks(*self.X.shape):
                block = self._shifted(rows)
                w = np.ones(len(block)) if self.weight is None else self.weight[rows]
                moments += np.array([w @ block, w @ block**2]) / self.total_weight
        moments[0] *= self.intercept
        return moments

    def _triangular_root(self, correlation: Floats, names: Sequence[str], free: Mask) -> Floats:
        """R with R'R = the correlation of the ``free`` columns, after the check of rank."""
        correlation = correlation[np.ix_(free, free)]
        if np.linalg.eigvalsh(correlation)[0] > 1e-6:
            return np.asarray(np.linalg.cholesky(correlation).T, dtype=float)
        # Cross-products square the condition number, so decide on a QR factor of the data.
        lead = int(self.intercept)
        root = self._qr_factor(free)[lead:, lead:] / np.sqrt(self.total_weight)
        _, singular, directions = np.linalg.svd(root)
        # A column far from its origin was rounded at that larger size.
        rounding = 8 * _EPSILON * np.abs(directions) @ (np.abs(self.mean) / self.spread)[free]
        if (flat := singular < _RANK_TOLERANCE + rounding).any():
            involved = np.abs(directions[flat]).max(axis=0) > 1e-5
            raise RankError.collinear(np.array(names)[free][involved])
        return root

    def _qr_factor(self, free: Mask) -> Floats:
        """That of the intercept and the standardised ``free`` columns."""
        lead = int(self.intercept)
        root: Any = np.zeros((0, free.sum() + lead))
        for rows in blocks(*self.X.shape):
            block = ((self.X[rows] - self.mean) / self.spread)[:, free]
            block = np.column_stack([np.ones((len(block), lead)), block])
            if self.weight is not None:
                block *= np.sqrt(self.weight[rows])[:, None]
            root = np.linalg.qr(np.vstack([root, block]), mode="r")
        return root

    def _shifted(self, rows: Any) -> Floats:
        by_position = isinstance(rows, np.ndarray) and rows.dtype != bool
        fast = by_position and self.X.flags.c_contiguous  # take() would copy any other layout
        block = self.X.take(rows, axis=0) if fast else self.X[rows]
        return block if self._shift is None else block - self._shift

    def on(self, X: Floats, weight: Floats | None = None) -> "Basis":
        """The same coordinates for other rows."""
        twin = copy(self)
        twin.X, twin.weight, twin.shape, twin._small = X, weight, (len(X), self.shape[1]), None
        return twin

    def on_rows(self, rows: Any) -> "Basis":
        """The same coordinates on some of the rows."""
        return self.on(self.X[rows], None if self.weight is None else self.weight[rows])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Floats:
        """Rows of Z as an array, chosen by a slice, positions or a mask."""
        block = self._shifted(rows) @ self._map[1:]
        block += self._map[0]
        return block

    def __matmul__(self, theta: Floats) -> Floats:
        """Z @ theta, for a vector or a matrix."""
        if self._small is not None:
            return self._small @ theta
        coefficients = self._map @ theta
        if self._shift is None:
            product = self.X @ coefficients[1:]
        else:
            product = np.empty((len(self), *theta.shape[1:]))
            for rows in blocks(*self.X.shape):
                product[rows] = self._shifted(rows) @ coefficients[1:]
        product += coefficients[0]
        return product

    def sum_rows(self, weight: Floats) -> Floats:
        """Z' @ weight."""
        if self._small is not None:
            return weight @ self._small
        if self._shift is None:
            total = np.dot(weight, self.X) if self.X.flags.forc else weight @ self.X
        else:
            total = sum(weight[rows] @ self._shifted(rows) for rows in blocks(*self.X.shape))
        return np.append(weight.sum(), total) @ self._map

    def sum_groups(self, adder: Any) -> Floats:
        """``adder @ Z``, for a sparse array with one column for each row of Z."""
        totals = adder @ self._shifted(slice(None))
        return np.outer(adder @ np.ones(len(self)), self._map[0]) + totals @ self._map[1:]

    def gram(self, weight: Floats | None) -> Floats:
        """Z' diag(weight) Z. Weights may have either sign; None is 1 in every row."""
        if (Z := self._small) is not None:
            total = (Z.T if weight is None else Z.T * weight) @ Z
            return (total + total.T) / 2
        if self.noise < 300 * _EPSILON:
            return self._map.T @ weighted_gram(self.X, weight, self._shift) @ self._map
        # Mapping cross-products would square the rounding error, so map the rows first.
        total = np.zeros((self.shape[1], self.shape[1]))
        for rows in blocks(*self.shape):
            block = self[rows]
            total += block.T @ (block if weight is None else block * weight[rows, None])
        return (total + total.T) / 2

    def squared_norms(self) -> Floats:
        """Each row's unpenalised |z|². If whitened, its ratio to ``total_weight`` is leverage."""
        norms = np.empty(len(self))
        for rows in blocks(*self.shape):
            block = self._map[1:].T @ self._shifted(rows).T  # transposed, for long inner loops
            block += self._map[0][:, None]
            block[self.penalised] = 0
            np.einsum("ji,ji->i", block, block, out=norms[rows])
        return norms


@singledispatch
def make_basis(X: Any, *args: Any) -> Basis:
    """A ``Basis``, for use on other rows. If X is lazy, it keeps none of them."""
    return Basis(X, *args)


def _far_origin(probe: Floats) -> Floats | None:
    """A point inside the data, if some column is so far from 0 that products would lose digits."""
    low, high = probe.min(axis=0), probe.max(axis=0)
    return probe[0].copy() if (np.abs(low) > 100 * (high - low)).any() else None
