"""The covariates as the members see them."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..data.sample import Sample
from ..numerics.ranks import Ranks
from ..trees.features import Features

_REACH = 0.5  # how far beyond its fitted range a column is followed, as a share of that range


class Inputs(NamedTuple):
    """Two views of the same columns, each with a mean near 0 and a variance near 1."""

    values: Floats
    ranks: Floats

    def take(self, rows: Any) -> "Inputs":
        return Inputs(self.values[rows], self.ranks[rows])


class Columns:
    """Recodes a design, without its constant columns and whatever its units and baselines."""

    def __init__(self, sample: Sample) -> None:
        self.features = Features(sample)
        X = self.features.matrix(sample.X)
        self.varies = np.ptp(X, axis=0) > 0
        X = X[:, self.varies]
        self.least, self.span = X.min(axis=0), np.ptp(X, axis=0)
        unit = (X - self.least) / self.span
        share = sample.row_weights / sample.n_observations
        self.mean = share @ unit
        self.sd = np.sqrt(share @ (unit - self.mean) ** 2)
        self.ranks = Ranks(X)

    def __call__(self, design: Floats) -> Inputs:
        X = self.features.matrix(design)[:, self.varies]
        # One wild value in a new row must not carry its prediction away.
        unit = np.clip((X - self.least) / self.span, -_REACH, 1 + _REACH)
        values = ((unit - self.mean) / self.sd).astype(np.float32)  # rounds off a change of units
        return Inputs(values.astype(float), (self.ranks(X).astype(float) - 0.5) * np.sqrt(12))
