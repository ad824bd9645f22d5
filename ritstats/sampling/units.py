"""The units of a design as a linear model sees them, reduced to a size that costs little."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..data.survey.stages import Stage
from ..numerics.basis import blocks

_MOST_UNITS = 1000
_MOST_CELLS = 2 * 10**7
_SLIGHT = 1e-3  # a leverage below which every function has over 1,000 degrees of freedom


@dataclass(frozen=True)
class Units:
    """Some units, each as a few rows in coordinates where the sum of x x' over all is I.

    If units are many, those of high leverage are all here, and a sample stands for the others.

    Attributes
    ----------
    rows : array of shape (u, r, k)
        Orthogonal within a unit, so that their squared lengths are its leverages.
    variance : array of shape (u, r, r)
        The covariance of those rows' errors, from the weights.
    scores : array of shape (u, r)
        Their fitted errors.
    count : array of shape (u,)
        How many units each stands for.
    first_row : array of shape (u,)
        The position of one of its rows in the sample.
    is_sampled : array of shape (u,)
    """

    rows: Floats
    variance: Floats
    scores: Floats
    count: Floats
    first_row: Positions
    is_sampled: Any

    @classmethod
    def choose(
        cls, design: Any, k: int, stage: Stage, copies: Floats, spread: Floats, residual: Floats
    ) -> "Units":
        """``design(rows)`` gives the x of some rows, whose errors have the variance ``spread``.

        ``residual`` holds those errors as fitted. All three are for a row's ``copies`` together.
        """
        n, unit = len(copies), stage.unit
        squares = np.concatenate([(design(part) ** 2).sum(axis=1) for part in blocks(n, k)])
        importance = squares * (1 + spread / max(spread.mean(), 1e-300)) / 2
        rank, times = 1, copies
        if unit is not None:
            rank, importance = min(np.bincount(unit).max(), k), np.bincount(unit, importance)
            times = np.ones(len(importance))
        chosen, chance = draw_units(importance, count_wanted((importance / times).max(), rank, k))
        count = times[chosen] / chance
        if unit is None:
            root = np.sqrt(copies[chosen])[:, None]
            rows, scores = (design(chosen) / root)[:, None], residual[chosen, None] / root
            return cls(rows, spread[chosen, None, None], scores, count, chosen, chance < 1)
        members = np.flatnonzero(np.isin(unit, chosen))
        members = members[np.argsort(unit[members], kind="stable")]
        edges = np.cumsum([0, *np.bincount(unit)[chosen]])
        rows, variance = np.zeros((len(chosen), rank, k)), np.zeros((len(chosen), rank, rank))
        scores = np.zeros((len(chosen), rank))
        for j, own in enumerate(members[start:stop] for start, stop in pairwise(edges)):
            basis = _orthogonal_basis(x := design(own))
            r = basis.shape[1]
            rows[j, :r], scores[j, :r] = basis.T @ x, residual[own] @ basis
            variance[j, :r, :r] = basis.T * spread[own] @ basis
        return cls(rows, variance, scores, count, members[edges[:-1]], chance < 1)


def count_wanted(largest: float, rank: int, k: int) -> int:
    """How many units to choose, given the largest importance of one."""
    most = max(_MOST_UNITS, 20 * k) if largest > _SLIGHT else 50
    return max(min(most, _MOST_CELLS // (rank * k + 1)), 50)


def draw_units(size: Floats, most: int) -> tuple[Positions, Floats]:
    """All units that have a size, or about ``most`` in proportion to it; and their chances."""
    order = np.flatnonzero(size > 0)
    if len(order) <= most:
        return order, np.ones(len(order))
    order = order[np.argsort(size[order])]  # so that the order of the rows cannot matter
    chance = np.minimum(size[order] * most / size.sum(), 1)
    is_drawn = (np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0) | (chance == 1)
    back = np.argsort(order[is_drawn])
    return order[is_drawn][back], chance[is_drawn][back]


def _orthogonal_basis(x: Floats) -> Floats:
    """The left singular vectors of x, from the smaller of its two cross-products."""
    is_wide = len(x) <= x.shape[1]
    values, vectors = np.linalg.eigh(x @ x.T if is_wide else x.T @ x)
    kept = values > 1e-12 * values[-1]
    return vectors[:, kept] if is_wide else x @ (vectors[:, kept] / np.sqrt(values[kept]))
