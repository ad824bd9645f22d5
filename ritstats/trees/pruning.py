"""Choose the price of a leaf by cross-validation."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.sample import Sample
from ..numerics.tuning import mean_over_folds
from ..sampling.folds import Units, read_folds
from .growing import Grower, Watch, on_threads
from .tree import Tree, find_leaves

_TIE = 1e-9  # prices and losses this close, relatively, differ by rounding alone


def cross_validate_pruning(
    sample: Sample,
    grower: Grower,
    weight: Floats,
    sizes: Floats,
    alphas: Floats | None,
    cv: Any,
    random_state: Any,
    n_jobs: int | None,
) -> tuple[Tree, pd.DataFrame]:
    """The unpruned tree of all rows, and the held-out loss at each alpha, largest first.

    Without ``alphas`` there is one for each subtree in the pruning sequence.
    """
    floor = 0.0 if alphas is None else float(alphas.min())
    units = Units.of(sample)
    if isinstance(cv, int | np.integer):  # with fewer units than folds, leave one out at a time
        cv = min(cv, max(len(units), 2))
    folds = read_folds(sample, units, cv, random_state)

    def fit(fold: Any, watch: Watch) -> Any:
        if fold is None:
            return grower.grow(weight, sizes, watch, alpha=floor)
        train, test = fold
        tree = grower.grow(
            units.weigh(train), np.maximum(sizes * train, 1).round(6), watch, alpha=floor
        )
        rows = np.flatnonzero(test)
        held_out = units.weigh(test)[rows]
        loss = _node_losses(tree, grower, rows, held_out / held_out.sum())
        return tree.strengths, tree.gains(loss), loss[0], held_out.sum()

    folds = [fold for fold in folds if grower.informative[fold[0] > 0].any()] or folds
    tree, *paths = on_threads(fit, [None, *folds], n_jobs, "Cross-validating")
    alphas = _candidates(tree) if alphas is None else alphas
    losses = np.array(
        [root - _sum_above(strengths, gains, alphas) for strengths, gains, root, _ in paths]
    )
    results = mean_over_folds(np.maximum(losses, 0), [size for *_, size in paths], alphas)
    results["leaves"] = 1 + _sum_above(tree.strengths, np.ones(len(tree.splits), int), alphas)
    return tree, results


def choose_alpha(results: pd.DataFrame) -> float:
    """The largest alpha among those with the least held-out loss."""
    loss = results["loss"].to_numpy()
    return float(results.index[np.argmax(loss <= loss.min() + _TIE * loss[0])])


def _candidates(tree: Tree) -> Floats:
    """The geometric middle of each range of prices that gives one subtree (Breiman et al.)."""
    steps = np.unique(tree.strengths)[::-1]
    steps = steps[np.diff(steps, prepend=np.inf) < -_TIE * steps]
    # The root alone is tried at a price that no split of any fold can repay.
    root = [np.inf] if len(steps) else []
    return np.concatenate([root, np.sqrt(steps[:-1]) * np.sqrt(steps[1:]), [0.0]])


def _sum_above(strengths: Floats, values: np.ndarray, alphas: Floats) -> np.ndarray:
    """For each alpha, the sum of the values of the splits that survive it."""
    order = np.argsort(-strengths)
    return np.append(0, np.cumsum(values[order]))[np.searchsorted(-strengths[order], -alphas)]


def _node_losses(tree: Tree, grower: Grower, rows: Positions, share: Floats) -> Floats:
    """For each node as if it were a leaf, the loss of the held-out rows that reach it."""
    nodes, parents = find_leaves(tree.routes(), grower.X[rows]), tree.parents()
    lower, upper = grower.target.lower[rows], grower.target.upper[rows]
    total = np.zeros(len(parents))
    while len(nodes):
        np.add.at(total, nodes, share * grower.settings.row_losses(tree.value[nodes], lower, upper))
        rising = nodes > 0
        nodes = parents[nodes[rising]]
        lower, upper, share = lower[rising], upper[rising], share[rising]
    return total
