"""The limit of a fit in which some coefficients run to infinity.

In that limit the rows that they fit perfectly have probability 1 and drop out. The other rows
decide the remaining coefficients, on a subset of the columns that has full rank.
"""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from ...arrays import Floats, Mask
from ...data.sample import Sample
from ...numerics import matrix
from ...numerics.arrow import row_norms
from ...numerics.basis import blocks
from ...numerics.separation import Separation, undetermined_terms
from ...numerics.terms import Terms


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
    basis: Terms
    separation: Separation
    columns: Mask
    values: Floats

    @classmethod
    def of(cls, sample: Sample, basis: Terms, found: Separation) -> "Limit":
        sizes = row_norms(basis.transform)
        drift = basis.transform @ found.direction
        values = _towards(undetermined_terms(basis, found.free), drift, 1e-7 * sizes)
        # Each free direction makes one column redundant; pivoting picks a set that covers them all.
        loadings = (basis.transform @ found.free / sizes[:, None])[basis.intercept :]
        columns = np.ones(len(loadings), dtype=bool)
        if len(columns):
            columns[qr(loadings.T, mode="r", pivoting=True)[1][: found.free.shape[1]]] = False
        return cls(sample, basis, found, columns, values)

    def expand(self, transform: Any) -> Any:
        """Give the reduced fit's transform a row for every term, zero where none is estimated."""
        rows = np.flatnonzero(np.append([True] * self.basis.intercept, self.columns))
        entries = 1.0 * (self.values[rows] == 0), (rows, np.arange(len(rows)))
        return sparse.csr_array(entries, shape=(len(self.values), len(rows))) @ transform

    @cached_property
    def directions(self) -> Floats:
        """The runaway direction, then each free one, as columns in the coordinates of ``basis``."""
        return np.column_stack([self.separation.direction, self.separation.free])

    def location(self, X: Any) -> Floats:
        """What the limit adds to the location of each row: 0, inf, -inf or NaN."""
        added = np.empty(len(X))
        for rows in blocks(len(X), self.directions.shape[1]):
            own = self.basis.on(X[rows])
            added[rows] = runaway(own @ self.directions, np.maximum(row_norms(own.rows()), 1))
        return added


def take_limit(sample: Sample, basis: Terms, found: Separation) -> tuple[Limit, Sample]:
    """The limit, and the rows and columns that are left to fit."""
    limit = Limit.of(sample, basis, found)
    return limit, keep_columns(sample.where(~found.rows), limit.columns)


def keep_columns(sample: Sample, columns: Mask) -> Sample:
    """The sample with fewer columns, for fitting only: its design cannot read new rows."""
    design = copy(sample.design)
    place, terms = np.cumsum(columns) - 1, design.columns_by_term().items()
    kept = {term: place[own][columns[own]].tolist() for term, own in terms}
    design.columns = list(compress(design.columns, columns))
    design.columns_by_term = partial(dict, kept)  # type: ignore[method-assign]
    X: Any = matrix.keep_columns(sample.X, columns)
    return replace(sample, X=X, recipe=replace(sample.recipe, design=design))


def runaway(reach: Floats, size: Any) -> Floats:
    """0, inf, -inf or NaN, from how far rows of this size move along each of the ``directions``."""
    loose = np.linalg.norm(reach[..., 1:], axis=-1) > 1e-7 * size
    return _towards(loose, reach[..., 0], 1e-7 * size)


def _towards(loose: Mask, drift: Floats, tolerance: Floats) -> Floats:
    return np.where(
        loose, np.where(np.abs(drift) > tolerance, np.copysign(np.inf, drift), np.nan), 0
    )
