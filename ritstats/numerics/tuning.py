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
from ..sampling.folds import Units, read_folds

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
    losses, sizes, units = [], [], Units.of(sample)
    for train, test in progress(read_folds(sample, units, cv, random_state), "Cross-validating"):
        held_out = _part(sample, units.weigh(test))
        losses.append(list(path_loss(_part(sample, units.weigh(train)), held_out, alphas)))
        sizes.append(held_out.n_observations)
    return mean_over_folds(np.array(losses), sizes, alphas)


def mean_over_folds(losses: Floats, sizes: list[float], alphas: Floats) -> pd.DataFrame:
    """The mean loss and its standard error, from losses of shape (n_folds, n_alphas)."""
    with np.errstate(invalid="ignore"):  # an alpha without a fit in some fold has infinite loss
        mean = np.average(losses, axis=0, weights=sizes)
        variance = np.average((losses - mean) ** 2, axis=0, weights=sizes)
    error = np.sqrt(variance / (len(sizes) - 1 or np.nan))
    return pd.DataFrame({"loss": mean, "std_error": error}, index=pd.Index(alphas, name="alpha"))


def _part(sample: Sample, weight: Floats) -> Sample:
    rows = np.flatnonzero(weight)
    part = sample.take(rows)
    return part if part.weight is None else replace(part, weight=weight[rows])
