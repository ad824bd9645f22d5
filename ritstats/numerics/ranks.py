"""Columns as ranks, which have no units, origin or outliers."""

import numpy as np

from ..arrays import Floats

_MOST_KNOTS = 2048


class Ranks:
    """Maps each column to the share of the fitted rows below it, interpolating between values."""

    def __init__(self, X: Floats) -> None:
        self.knots = []
        for column in X.T:
            values, counts = np.unique(column, return_counts=True)
            kept = np.linspace(0, len(values) - 1, min(len(values), _MOST_KNOTS)).round()
            shares = (counts.cumsum() - counts / 2) / len(column)
            self.knots.append((values[kept.astype(int)], shares[kept.astype(int)]))

    def __call__(self, X: Floats) -> np.ndarray:
        """In float32, whose rounding hides that of a change of units."""
        ranks = np.empty(X.shape, np.float32)
        for j, knots in enumerate(self.knots):
            ranks[:, j] = np.interp(X[:, j], *knots)
        return ranks
