"""The limit of a fit in which some coefficients run to infinity.

In that limit the rows that they fit perfectly have probability 1 and drop out. The other rows
decide the remaining coefficients, on a subset of the columns that has full rank.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from scipy.linalg import qr

from ..arrays import Floats, Mask, Positions
from ..data.sample import Sample
from ..numerics.basis import Basis
from ..numerics.separation import Separation, undetermined_terms
from .predictor import Predictor


@dataclass(frozen=True)
class Limit:
    """How a reduced fit stands for the whole model.

    Attributes
    ----------
    sample : Sample
        All the rows and columns.
    columns : mask of shape (p,)
        The columns of the reduced fit.
    values : array
        For each term: 0 if it is estimated, else inf, -inf, or NaN where no row bears on it.
    """

    sample: Sample
    basis: Basis
    separation: Separation
    columns: Mask
    values: Floats

    def expand(self, transform: Floats) -> Floats:
        """Give the reduced fit's transform a row for every term, zero where none is estimated."""
        full = np.zeros((len(self.values), transform.shape[1]))
        full[np.append([True] * self.basis.intercept, self.columns).astype(bool)] = transform
        return full * (self.values == 0)[:, None]

    def location(self, X: Floats) -> Floats:
        """What the limit adds to the location of each row: 0, inf, -inf or NaN."""
        return self.location_with(X, np.zeros(0, dtype=np.intp), X[:, :0])

    def location_with(self, X: Floats, columns: Positions, values: Floats) -> Floats:
        """The same with other values in some columns. Their leading axes broadcast."""
        along = self._along
        rows, mean = along.coordinates(X), along.mean[columns]
        moves = along.slopes[columns]
        reach = rows @ along.theta - (X[:, columns] - mean) @ moves + (values - mean) @ moves
        return _decide(reach, 1e-7 * np.maximum(np.linalg.norm(rows, axis=1), 1))

    def change(self, columns: Positions, step: Floats) -> Floats:
        """What it adds to the change of location when some columns move by ``step``."""
        rows = step @ self._along.matrix[columns]
        return _decide(rows @ self._along.theta, 1e-5 * np.linalg.norm(rows, axis=-1))

    @cached_property
    def _along(self) -> Predictor:
        """How far a row moves along the runaway direction, then along each free one."""
        found = self.separation
        return Predictor.of(self.basis, np.column_stack([found.direction, found.free]))


def take_limit(sample: Sample, basis: Basis, found: Separation) -> tuple[Limit, Sample]:
    """The limit, and the rows and columns that are left to fit."""
    sizes = np.linalg.norm(basis.transform, axis=1)
    drift = basis.transform @ found.direction
    values = _runaway(undetermined_terms(basis, found.free), drift, 1e-7 * sizes)
    # Each free direction makes one column redundant; pivoting picks a set that covers them all.
    loadings = (basis.transform @ found.free / sizes[:, None])[basis.intercept :]
    columns = np.ones(sample.X.shape[1], dtype=bool)
    columns[qr(loadings.T, mode="r", pivoting=True)[1][: found.free.shape[1]]] = False
    rest = keep_columns(sample.take(np.flatnonzero(~found.rows)), columns)
    return Limit(sample, basis, found, columns, values), rest


def keep_columns(sample: Sample, columns: Mask) -> Sample:
    """The sample with fewer columns, for fitting only: its design cannot read new rows."""
    design = copy(sample.design)
    design.columns = list(compress(design.columns, columns))
    return replace(sample, X=sample.X[:, columns], recipe=replace(sample.recipe, design=design))


def _decide(reach: Floats, tolerance: Floats) -> Floats:
    return _runaway(np.linalg.norm(reach[..., 1:], axis=-1) > tolerance, reach[..., 0], tolerance)


def _runaway(loose: Mask, drift: Floats, tolerance: Floats) -> Floats:
    return np.where(
        loose, np.where(np.abs(drift) > tolerance, np.copysign(np.inf, drift), np.nan), 0
    )
