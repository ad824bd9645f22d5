"""Choose a penalty by cross-validation."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.messages import check_number
from ..data.sample import Sample
from ..progress import progress

PathLoss = Callable[[Sample, Sample, Floats], Iterable[float]]


def read_alphas(alpha: Any) -> Floats:
    """One penalty or a list of them, distinct and largest first."""
    values = [alpha] if np.ndim(alpha) == 0 else list(alpha)
    if not values:
        raise ValueError("alpha is an empty list. Give a number, or several to choose among.")
    return np.unique([check_number("alpha", value, 0) for value in values])[::-1]


def cross_validate(
    sample: Sample, alphas: Floats, path_loss: PathLoss, cv: Any, random_state: Any
) -> pd.DataFrame:
    """The held-out loss of each alpha: a frame indexed by alpha, with its standard error.

    ``path_loss(train, test, alphas)`` yields the mean test loss at each alpha in turn, so that
    each fit can start from the last. ``loss.idxmin()`` is the largest of the best alphas.
    """
    losses, sizes = [], []
    folds = fold_shares(sample, cv, random_state)
    for train, test in progress(folds, "Cross-validating"):
        held_out = _weighted_part(sample, test)
        losses.append(list(path_loss(_weighted_part(sample, train), held_out, alphas)))
        sizes.append(held_out.n_observations)
    with np.errstate(invalid="ignore"):  # an alpha without a fit in some fold has infinite loss
        mean = np.average(losses, axis=0, weights=sizes)
        variance = np.average((losses - mean) ** 2, axis=0, weights=sizes)
        error = np.sqrt(variance / (len(folds) - 1) if len(folds) > 1 else variance * np.nan)
    return pd.DataFrame({"loss": mean, "std_error": error}, index=pd.Index(alphas, name="alpha"))


def _weighted_part(sample: Sample, share: Floats) -> Sample:
    rows = np.flatnonzero(share)
    part = sample.take(rows)
    return part if part.weight is None else replace(part, weight=part.weight * share[rows])


def fold_shares(sample: Sample, cv: Any, random_state: Any) -> list[tuple[Any, Any]]:
    """For each fold, the share of every row that trains and the share that tests."""
    cluster, counts = sample.cluster, sample.row_weights
    if hasattr(cv, "split") or isinstance(cv, list | tuple):
        return _given_folds(sample, cv)
    splits = sample.is_frequency_table
    unit = np.arange(len(sample)) if cluster is None else cluster
    n_units = int(sample.n_observations if splits else unit.max() + 1)
    if not isinstance(cv, int | np.integer) or not 2 <= cv <= n_units:
        raise ValueError(
            "cv must be a scikit-learn splitter, a list of (train, test) positions, or a number of "
            f"folds from 2 to the number of {'rows' if cluster is None else 'clusters'} "
            f"(n_samples = {n_units}); got {cv!r}."
        )
    generator = np.random.default_rng(random_state)
    if splits:
        drawn = generator.multinomial(counts.astype(np.int64), np.full(cv, 1 / cv))
        return [(1 - test, test) for test in drawn.T / counts if 0 < test.mean() < 1]
    fold = (generator.permutation(n_units) % cv)[unit]
    return [(fold != k, fold == k) for k in range(cv)]


def _given_folds(sample: Sample, cv: Any) -> list[tuple[Any, Any]]:
    """The user's folds, which number the rows as given, dropped ones included."""
    everyone = np.arange(sample.n_given)
    if hasattr(cv, "split"):
        cluster = sample.cluster
        groups = (
            None if cluster is None else np.nan_to_num(sample.spread(cluster.astype(float)), nan=-1)
        )
        cv = cv.split(everyone[:, None], groups=groups)
    kept = everyone if sample.positions is None else sample.positions
    folds = [(np.isin(kept, everyone[train]), np.isin(kept, everyone[test])) for train, test in cv]
    if not (folds := [fold for fold in folds if fold[0].any() and fold[1].any()]):
        raise ValueError("No fold in cv has rows both to train on and to test on.")
    return folds
