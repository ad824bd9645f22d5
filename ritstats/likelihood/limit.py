"""The limit of a fit in which some coefficients run to infinity.

In that limit the rows that they fit perfectly have probability 1 and drop out. The other rows
decide the remaining coefficients, on a subset of the columns that has full rank.
"""

from copy import copy
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.linalg import qr

from ..arrays import Floats, Mask
from ..data.sample import Sample
from ..numerics.basis import Basis
from ..numerics.separation import Separation, undetermined_terms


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
        rows = coordinates(self.basis, X)
        return self._along(rows, 1e-7 * np.maximum(np.linalg.norm(rows, axis=1), 1))

    def change(self, step: Floats) -> Floats:
        """What it adds to the change of location when each row's covariates move by ``step``."""
        rows = step @ self.basis.transform[self.basis.intercept :]
        return self._along(rows, 1e-5 * np.linalg.norm(rows, axis=1))

    def _along(self, rows: Floats, tolerance: Floats) -> Floats:
        loose = np.linalg.norm(rows @ self.separation.free, axis=1) > tolerance
        return _runaway(loose, rows @ self.separation.direction, tolerance)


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


def coordinates(basis: Basis, X: Floats) -> Floats:
    """New rows of covariates in the coordinates of a basis."""
    rows = (X - basis.mean) @ basis.transform[basis.intercept :]
    rows[:, : basis.intercept] = 1.0
    return rows


def _runaway(loose: Mask, drift: Floats, tolerance: Floats) -> Floats:
    return np.where(
        loose, np.where(np.abs(drift) > tolerance, np.copysign(np.inf, drift), np.nan), 0
    )
