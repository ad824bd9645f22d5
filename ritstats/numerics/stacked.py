"""Several signed copies of a design, and a few more rows, as one implicit matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from .basis import blocks


@dataclass(frozen=True)
class Stacked:
    """The matrix [s₁ Z; s₂ Z; ...; extra] for the signs s.

    Where ``extra`` has one column more than Z, every copied row has a 1 there.
    """

    basis: Any  # a Basis, or Terms
    signs: tuple[float, ...]
    extra: Floats

    @property
    def n_copied(self) -> int:
        return len(self.signs) * len(self.basis)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_copied + len(self.extra), self.extra.shape[1]

    def copies(self, values: Any) -> Any:
        """A view of the copied rows' values, with one row for each copy."""
        return values[: self.n_copied].reshape(len(self.signs), -1)

    def __matmul__(self, theta: Floats) -> Floats:
        product, width = np.empty(self.shape[0]), self.basis.shape[1]
        np.multiply.outer(self.signs, self.basis @ theta[:width], out=self.copies(product))
        if len(theta) > width:
            product[: self.n_copied] += theta[width]
        product[self.n_copied :] = self.extra @ theta
        return product

    def __getitem__(self, positions: Positions) -> Floats:
        """The rows at increasing positions."""
        n, width = self.basis.shape
        cuts = np.searchsorted(positions, n * np.arange(len(self.signs) + 1))
        block = np.empty((len(positions), self.shape[1]))
        block[:, width:] = 1.0
        for copy, sign in enumerate(self.signs):
            own, source = block[cuts[copy] : cuts[copy + 1]], positions[cuts[copy] : cuts[copy + 1]]
            for part in blocks(*own.shape):
                np.multiply(self.basis[source[part] - copy * n], sign, out=own[part, :width])
        block[cuts[-1] :] = self.extra[positions[cuts[-1] :] - self.n_copied]
        return block

    def sum_rows(self, weight: Floats) -> Floats:
        """The weighted sum of the rows."""
        total = self.basis.sum_rows(np.array(self.signs) @ self.copies(weight))
        if len(total) < self.shape[1]:
            total = np.append(total, weight[: self.n_copied].sum())
        return total + weight[self.n_copied :] @ self.extra
