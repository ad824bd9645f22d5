"""Choose the price of a leaf by cross-validation."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.sample import Sample
from ..numerics.tuning import fold_shares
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
    folds = fold_shares(sample, _at_most_one_fold_a_unit(sample, cv), random_state)

    def fit(fold: Any, watch: Watch) -> Any:
        if fold is None:
            return grower.grow(weight, sizes, watch, alpha=floor)
        train, test = fold
        tree = grower.grow(weight * train, np.maximum(sizes * train, 1), watch, alpha=floor)
        rows = np.flatnonzero(test)
        held_out = (weight * test)[rows]
        loss = _node_losses(tree, grower, sample, rows, held_out / held_out.sum())
        return tree.strengths, tree.gains(loss), loss[0], held_out.sum()

    folds = [fold for fold in folds if grower.informative[fold[0] > 0].any()] or folds
    tree, *paths = on_threads(fit, [None, *folds], n_jobs, "Cross-validating")
    alphas = _candidates(tree) if alphas is None else alphas
    losses = np.array(
        [root - _sum_above(strengths, gains, alphas) for strengths, gains, root, _ in paths]
    )
    fold_sizes = [size for *_, size in paths]
    mean = np.average(losses, axis=0, weights=fold_sizes)
    variance = np.average((losses - mean) ** 2, axis=0, weights=fold_sizes)
    results = {
        "loss": np.maximum(mean, 0),
        "std_error": np.sqrt(variance / (len(paths) - 1 or np.nan)),
        "leaves": 1 + _sum_above(tree.strengths, np.ones(len(tree.splits), int), alphas),
    }
    return tree, pd.DataFrame(results, pd.Index(alphas, name="alpha"))


def choose_alpha(results: pd.DataFrame) -> float:
    """The largest alpha among those with the least held-out loss."""
    loss = results["loss"].to_numpy()
    return float(results.index[np.argmax(loss <= loss.min() + _TIE * loss[0])])


def _at_most_one_fold_a_unit(sample: Sample, cv: Any) -> Any:
    """With fewer rows or clusters than folds, leave one out at a time."""
    if not isinstance(cv, int | np.integer):
        return cv
    if sample.cluster is not None:
        return min(cv, max(int(sample.cluster.max()) + 1, 2))
    return min(cv, max(int(sample.n_observations) if sample.is_frequency_table else len(sample), 2))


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


def _node_losses(
    tree: Tree, grower: Grower, sample: Sample, rows: Positions, share: Floats
) -> Floats:
    """For each node as if it were a leaf, the loss of the held-out rows that reach it."""
    nodes, parents = find_leaves(tree.routes(), grower.X[rows]), tree.parents()
    lower, upper = sample.target.lower[rows], sample.target.upper[rows]
    total = np.zeros(len(parents))
    while len(nodes):
        np.add.at(total, nodes, share * grower.settings.row_losses(tree.value[nodes], lower, upper))
        rising = nodes > 0
        nodes = parents[nodes[rising]]
        lower, upper, share = lower[rising], upper[rising], share[rising]
    return total
