"""Exact quantiles over partitions, from summaries that close in on them.

Each pass reports a few hundred runs of a partition's sorted values. Those bound every quantile,
and the next pass looks only between the bounds.
"""

from typing import Any

import numpy as np

from ..arrays import Floats
from .lazy import REDUCTIONS, Lazy, lift

_RUNS = 512


def reaching(values: Lazy, weight: Lazy | None, targets: Any, are_shares: bool = False) -> Floats:
    """The least values at which the cumulative weight reaches the targets, as (target, column).

    Targets are weights, or else shares of the whole weight.
    """
    targets, bounds = np.asarray(targets, dtype=float), None
    while bounds is None or (bounds[..., 0] < bounds[..., 1]).any():
        found = lift(_summarise, values, weight, bounds, len(targets)).gather()
        bounds = np.empty((len(targets), len(found[0]), 2))
        for j, k in np.ndindex(bounds.shape[:2]):
            runs = np.vstack([each[k][j] for each in found])
            goal = targets[j] * (runs[:, 2].sum() if are_shares else 1)
            for side in range(2):  # as if each run's weight lay at its first value, or at its last
                ends, weights = runs[runs[:, side].argsort()][:, [side, 2]].T
                bounds[j, k, side] = ends[
                    min(np.searchsorted(weights.cumsum(), goal), len(ends) - 1)
                ]
    return bounds[..., 0]


def _summarise(values: Any, weight: Any, bounds: Any, count: int) -> list[list[Floats]]:
    """For each column and target: runs, as rows of the first value, the last and the weight."""
    weight = np.ones(len(values)) if weight is None else weight
    columns = values[:, None] if values.ndim == 1 else values
    return [
        [_runs(column, weight, -np.inf, np.inf)] * count
        if bounds is None
        else [_runs(column, weight, *each) for each in bounds[:, k]]
        for k, column in enumerate(columns.T)
    ]


def _runs(values: Floats, weight: Floats, low: float, high: float) -> Floats:
    inside = (values >= low) & (values <= high) & (weight > 0)
    distinct, member = np.unique(values[inside], return_inverse=True)
    edges = np.unique(np.linspace(0, len(distinct), _RUNS + 1).astype(int))
    weights = np.add.reduceat(np.bincount(member, weight[inside]), edges[:-1])
    inner = np.column_stack([distinct[edges[:-1]], distinct[edges[1:] - 1], weights])
    # Rounding in the sums can move the goal past a bound, which then stands for the rest.
    outer = [[low, low, weight[values < low].sum()], [high, high, weight[values > high].sum()]]
    return np.vstack([inner, *(run for run in outer if run[2])])


def interpolated(values: Lazy, counts: Lazy | None, levels: Floats) -> Floats:
    """NumPy's usual quantiles, of rows that each stand for ``counts`` copies."""
    ranks = levels * ((np.ones_like(values) if counts is None else counts).sum() - 1)
    around = np.append(np.floor(ranks), np.ceil(ranks)) + 0.5
    below, above = reaching(values, counts, around).reshape(2, -1)
    return below + ranks % 1 * (above - below)


def _quantile(values: Lazy, q: float, axis: Any = None, *, weights: Lazy, method: str) -> Any:
    assert method == "inverted_cdf"
    (found,) = reaching(values, weights, [q], are_shares=True)
    return found if values.ndim > 1 else found[0]


REDUCTIONS[np.quantile] = _quantile
REDUCTIONS[np.median] = lambda values: interpolated(values, None, np.array([0.5]))[0]
