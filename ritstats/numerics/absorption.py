"""Weighted least squares on the indicators of several factors, in time linear in the rows."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from ..arrays import Floats, Positions
from .conjugate_gradients import conjugate_gradients

_RIDGE = 1e-12  # relative; it settles the constants that factors can trade with each other
_RESIDUAL = 1e-9  # relative, where conjugate gradients stop


class Factor(NamedTuple):
    """Each row's level, from 0 to ``count - 1``."""

    codes: Positions
    count: int  # type: ignore[assignment]

    def sum(self, values: Any = None) -> Floats:
        """Each level's total of a vector, or its number of rows."""
        return np.bincount(self.codes, values, self.count).astype(float, copy=False)

    def adder(self, weight: Floats) -> sparse.csc_array:
        """The matrix whose product with columns gives each level's weighted totals."""
        n = len(self.codes)
        return sparse.csc_array((weight, self.codes, np.arange(n + 1)), shape=(self.count, n))

    def table(self, other: "Factor", weight: Floats) -> Any:
        """The total weight in each pair of levels: an array if that is no larger than the rows."""
        shape = self.count, other.count
        if self.count * other.count > 2 * len(weight):
            return sparse.csr_array((weight, (self.codes, other.codes)), shape=shape)
        cells = self.codes * other.count + other.codes
        return np.bincount(cells, weight, self.count * other.count).reshape(shape)


def in_rows(factors: Sequence[Factor], effects: Sequence[Floats]) -> Floats:
    """The sum of each row's effects, which are vectors or have a row for each level."""
    total = effects[0].take(factors[0].codes, axis=0)
    for factor, each in zip(factors[1:], effects[1:], strict=True):
        total += each.take(factor.codes, axis=0)
    return total


def count_free_levels(factors: Sequence[Factor]) -> list[int]:
    """How many parameters each factor adds to those before it.

    It is exact for two factors. Later ones lose what they share with a single earlier one.
    """

    def shared(one: Factor, other: Factor) -> int:
        size = one.count + other.count
        pairs = sparse.coo_array(one.table(other, np.ones(len(one.codes))))
        links = sparse.coo_array((pairs.data, (pairs.row, one.count + pairs.col)), (size, size))
        return int(connected_components(links, directed=False)[0])

    return [
        factor.count - max((shared(earlier, factor) for earlier in factors[:k]), default=0)
        for k, factor in enumerate(factors)
    ]


def solve_levels(factors: Sequence[Factor], weight: Floats, sums: Sequence[Floats]) -> list[Floats]:
    """The effects whose weighted totals by level are ``sums``, for each column of those.

    The first factor, which should be the longest, is eliminated. Conjugate gradients find the rest.
    """
    totals = [np.maximum(factor.sum(weight), 1e-300)[:, None] for factor in factors]
    if len(factors) == 1:
        return [sums[0] / totals[0]]
    pairs = combinations(range(len(factors)), 2)
    tables = {(k, j): factors[k].table(factors[j], weight) for k, j in pairs}
    cuts = np.cumsum([factor.count for factor in factors[1:-1]], dtype=int)
    diagonal, others = np.vstack(totals[1:]), range(1, len(factors))

    def onto_first(rest: Floats) -> Any:
        return sum(tables[0, j] @ part for j, part in enumerate(np.split(rest, cuts), 1))

    def from_first(first: Floats) -> Floats:
        return np.vstack([tables[0, j].T @ (first / totals[0]) for j in others])

    def product(rest: Floats) -> Floats:
        found = diagonal * (1 + _RIDGE) * rest - from_first(onto_first(rest))
        given, into = np.split(rest, cuts), np.split(found, cuts)
        for k, j in combinations(others, 2):
            into[k - 1] += tables[k, j] @ given[j - 1]
            into[j - 1] += tables[k, j].T @ given[k - 1]
        return found

    size: Any = sum((each**2 / total).sum(axis=0) for each, total in zip(sums, totals, strict=True))
    right = np.vstack(sums[1:]) - from_first(sums[0])
    rest = conjugate_gradients(product, right, diagonal, _RESIDUAL**2 * size, 3 * len(right) + 100)
    return [(sums[0] - onto_first(rest)) / totals[0], *np.split(rest, cuts)]
