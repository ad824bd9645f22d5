"""Choose a penalty by cross-validation."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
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
    folds = _folds(sample, cv, random_state)
    losses, sizes = [], []
    for train, test in progress(folds, "Cross-validating"):
        held_out = sample.take(test)
        losses.append(list(path_loss(sample.take(train), held_out, alphas)))
        sizes.append(held_out.n_observations)
    with np.errstate(invalid="ignore"):  # an alpha without a fit in some fold has infinite loss
        mean = np.average(losses, axis=0, weights=sizes)
        variance = np.average((losses - mean) ** 2, axis=0, weights=sizes)
        error = np.sqrt(variance / (len(folds) - 1) if len(folds) > 1 else variance * np.nan)
    return pd.DataFrame({"loss": mean, "std_error": error}, index=pd.Index(alphas, name="alpha"))


def _folds(sample: Sample, cv: Any, random_state: Any) -> list[tuple[Positions, Positions]]:
    """``cv`` is a count of shuffled folds, which keep clusters whole, or a splitter."""
    cluster = sample.cluster
    if hasattr(cv, "split"):
        groups = {} if cluster is None else {"groups": cluster}
        return list(cv.split(sample.X, **groups))
    unit = np.arange(len(sample)) if cluster is None else cluster
    n_units = int(unit.max()) + 1
    if not isinstance(cv, int | np.integer) or not 2 <= cv <= n_units:
        raise ValueError(
            "cv must be a scikit-learn splitter, or a number of folds from 2 to the number of "
            f"{'rows' if cluster is None else 'clusters'} (n_samples = {n_units}); got {cv!r}."
        )
    generator = np.random.default_rng(random_state)
    fold = (generator.permutation(n_units) % cv)[unit]
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(cv)]
