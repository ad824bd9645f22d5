"""Piecewise polynomials by which a few nodes stand for many rows, in one or two variables."""

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from ..arrays import Floats, Positions


class _Axis(NamedTuple):
    """Each row's place in its cell, from -1 to 1, and each cell's nodes."""

    place: Floats
    nodes: Floats

    @classmethod
    def of(cls, values: Floats, cell: Positions, n_cells: int, n_nodes: int) -> "_Axis":
        low, high = np.full(n_cells, np.inf), np.full(n_cells, -np.inf)
        np.minimum.at(low, cell, values)
        np.maximum.at(high, cell, values)
        middle, half = (low + high) / 2, (high - low) / 2
        place = (values - middle[cell]) / np.where(half > 0, half, 1.0)[cell]
        return cls(place, middle[:, None] + half[:, None] * chebyshev.chebpts1(n_nodes))


@cache
def _to_powers(n_nodes: int) -> Any:
    """The map from values at the nodes to the coefficients of 1, x, x², ..."""
    return np.linalg.inv(np.vander(chebyshev.chebpts1(n_nodes), increasing=True))


@dataclass(frozen=True)
class Cells:
    """Rows in small cells, each with a grid of nodes that spans its own rows.

    A smooth function is then needed only at the nodes, to be summed over the rows or found in each.

    Attributes
    ----------
    like : array
        For each node, a row of its cell.
    """

    cell: Positions
    like: Positions
    first: _Axis
    second: _Axis | None

    @classmethod
    def of(
        cls, cell: Positions, first: Floats, second: Floats | None, n_nodes: int
    ) -> "Cells | None":
        """None if little would be saved. The second variable gets two nodes fewer."""
        n_cells, n_across = cell.max() + 1, 1 if second is None else n_nodes - 2
        if 2 * n_cells * n_nodes * n_across > len(cell):
            return None
        like = np.empty(n_cells, dtype=np.intp)
        like[cell] = np.arange(len(cell))
        across = None if second is None else _Axis.of(second, cell, n_cells, n_across)
        along = _Axis.of(first, cell, n_cells, n_nodes)
        return cls(cell, np.repeat(like, n_across * n_nodes), along, across)

    def nodes(self) -> tuple[Floats, Any]:
        """Each node's value of the two variables."""
        _, n_across, n_nodes = self._shape
        second = None if self.second is None else np.repeat(self.second.nodes, n_nodes)
        return np.tile(self.first.nodes, n_across).ravel(), second

    @property
    def _shape(self) -> tuple[int, int, int]:
        n_cells, n_nodes = self.first.nodes.shape
        return n_cells, len(self.like) // (n_cells * n_nodes), n_nodes

    def gather(self, weight: Floats) -> Floats:
        """The nodes' weights, which give the same weighted sums as the rows'. Some are negative."""
        n_cells, n_across, n_nodes = self._shape
        moments = np.empty(self._shape)
        for i in range(n_across):
            weight = weight * self.second.place if i and self.second else weight
            term = weight.copy()
            for j in range(n_nodes):
                moments[:, i, j] = np.bincount(self.cell, term, n_cells)
                term *= self.first.place
        return (_to_powers(n_across).T @ moments @ _to_powers(n_nodes)).ravel()

    def spread(self, values: Floats) -> Floats:
        """A function in every row, from its values at the nodes."""
        _, n_across, n_nodes = self._shape
        powers = _to_powers(n_across) @ values.reshape(self._shape) @ _to_powers(n_nodes).T
        found: Any = 0.0
        for polynomial in np.ascontiguousarray(powers.transpose(1, 2, 0)[::-1, ::-1]):
            total = polynomial[0][self.cell]
            for coefficient in polynomial[1:]:
                total *= self.first.place
                total += coefficient[self.cell]
            found = total if self.second is None else found * self.second.place + total
        return found


def combine_codes(*columns: Any) -> Positions:
    """A number from 0 for each distinct row of some columns of whole numbers."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        least = column.min()
        if (size := int(column.max() - least) + 1) == 1:
            continue
        if size * (int(key.max()) + 1) > 2**52:
            key, column, least, size = pd.factorize(key)[0], pd.factorize(column)[0], 0, len(key)
        key = key * size + (column - least).astype(np.int64)
    return pd.factorize(key)[0]
