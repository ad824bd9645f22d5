"""Several signed copies of a design, and a few more rows, as one implicit matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from .basis import Basis


@dataclass(frozen=True)
class Stacked:
    """The matrix [s₁ Z; s₂ Z; ...; extra] for the signs s."""

    basis: Basis
    signs: tuple[float, ...]
    extra: Floats

    @property
    def n_copied(self) -> int:
        return len(self.signs) * len(self.basis)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_copied + len(self.extra), self.basis.shape[1]

    def copies(self, values: Any) -> Any:
        """A view of the copied rows' values, with one row for each copy."""
        return values[: self.n_copied].reshape(len(self.signs), -1)

    def __matmul__(self, theta: Floats) -> Floats:
        product = np.empty(self.shape[0])
        np.multiply.outer(self.signs, self.basis @ theta, out=self.copies(product))
        product[self.n_copied :] = self.extra @ theta
        return product

    def __getitem__(self, positions: Positions) -> Floats:
        """The rows at increasing positions."""
        n = len(self.basis)
        cuts = np.searchsorted(positions, n * np.arange(len(self.signs) + 1))
        block = np.empty((len(positions), self.shape[1]))
        for copy, sign in enumerate(self.signs):
            part = slice(cuts[copy], cuts[copy + 1])
            np.multiply(self.basis[positions[part] - copy * n], sign, out=block[part])
        block[cuts[-1] :] = self.extra[positions[cuts[-1] :] - self.n_copied]
        return block

    def sum_rows(self, weight: Floats) -> Floats:
        """The weighted sum of the rows."""
        net = np.array(self.signs) @ self.copies(weight)
        return self.basis.sum_rows(net) + weight[self.n_copied :] @ self.extra

    def gram(self, weight: Floats) -> Floats:
        """The weighted sum of the rows' outer products."""
        extra = self.extra.T @ (self.extra * weight[self.n_copied :, None])
        return self.basis.gram(self.copies(weight).sum(axis=0)) + extra
