"""The covariates as the members see them."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import StandardScaler

from ..arrays import Floats
from ..data.sample import Sample
from ..numerics.ranks import Ranks
from ..trees.features import Features

_REACH = 0.5  # how far beyond its fitted range a column is followed, as a share of that range


class Inputs(NamedTuple):
    """Two views of the same columns, each with a mean near 0 and a variance near 1."""

    values: Floats
    ranks: Floats

    @property
    def shares(self) -> Floats:
        """The ranks, from 0 to 1."""
        return self.ranks / np.sqrt(12) + 0.5

    def take(self, rows: Any) -> "Inputs":
        return Inputs(self.values[rows], self.ranks[rows])


class Columns:
    """Recodes a design, without its constant columns and whatever its units and baselines."""

    def __init__(self, sample: Sample) -> None:
        self.features = Features(sample)
        X = self.features.matrix(sample.X)
        self.varies = np.ptp(X, axis=0) > 0
        X = X[:, self.varies]
        reach = _REACH * np.ptp(X, axis=0)
        self.limits, self.ranks = (X.min(axis=0) - reach, X.max(axis=0) + reach), Ranks(X)
        self.scaler = StandardScaler().fit(X, sample_weight=sample.weight) if X.size else None

    def __call__(self, design: Floats) -> Inputs:
        X = self.features.matrix(design)[:, self.varies]
        values = X.clip(*self.limits)  # one wild value must not carry its row's prediction away
        if self.scaler is not None:  # float32 rounds off a change of units
            values = ((values - self.scaler.mean_) / self.scaler.scale_).astype(np.float32)
        return Inputs(values.astype(float), (self.ranks(X).astype(float) - 0.5) * np.sqrt(12))
