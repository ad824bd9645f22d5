"""A fitted location or log scale, as an affine function of the user's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..arrays import Floats, Mask
from ..data.sample import Rows
from ..numerics.basis import Basis


@dataclass(frozen=True)
class Predictor:
    """``constant + coordinates(X) @ theta``, in the coordinates of a basis.

    Attributes
    ----------
    mean : array of shape (p,)
    matrix : array of shape (p, k)
        Carries centred columns to the coordinates. With an intercept, its first column is 0.
    """

    mean: Floats
    matrix: Floats
    intercept: bool
    theta: Floats
    constant: float = 0.0

    @classmethod
    def of(
        cls, basis: Basis, theta: Floats, constant: float = 0.0, fitted: Mask | None = None
    ) -> "Predictor":
        """``fitted`` marks the basis's columns, if the rows to come have others too."""
        mean, matrix = basis.mean, basis.transform[basis.intercept :]
        if fitted is not None:
            spread_out = np.eye(len(fitted))[:, fitted]
            mean, matrix = spread_out @ mean, spread_out @ matrix
        return cls(mean, matrix, basis.intercept, theta, constant)

    @cached_property
    def slopes(self) -> Floats:
        return self.matrix @ self.theta

    @property
    def at_mean(self) -> float:
        return self.constant + self.theta[: self.intercept].sum()

    def at(self, X: Floats) -> Floats:
        """The value in each row."""
        # Only a column far from its origin must be centred to keep its digits, which copies X.
        if (np.abs(self.mean[:, None] * self.matrix) > 1e3).any():
            return (X - self.mean) @ self.slopes + self.at_mean
        return X @ self.slopes - self.mean @ self.slopes + self.at_mean

    def coordinates(self, X: Floats) -> Floats:
        """Each row's gradient in theta."""
        rows = (X - self.mean) @ self.matrix
        rows[:, : self.intercept] = 1.0
        return rows


def matrices_of(rows: Rows) -> tuple[Floats, Floats]:
    """The columns of the location and of the log scale, which without a formula has none."""
    return rows.X, rows.matrices.get("scale", rows.X[:, :0])


def chain(
    predictors: Sequence[Predictor], rows: Rows, slopes: Sequence[Floats], part: slice = slice(None)
) -> Floats:
    """Turn each row's derivatives in location and log scale into its gradient in theta."""
    each = zip(predictors, matrices_of(rows), slopes, strict=True)
    return np.hstack([of.coordinates(X[part]) * slope[part, None] for of, X, slope in each])
