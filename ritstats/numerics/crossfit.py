"""Folds for cross-fitting: one model a fold, each judged on the rows that it did not see."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Positions
from ..data.sample import Sample
from .tuning import fold_shares

_N_FOLDS = 5


@dataclass(frozen=True)
class Folds:
    """The weight with which each row trains and tests each fold's model.

    Attributes
    ----------
    train, test : arrays of shape (n_folds, n)
    fold, row, weight : arrays of one length
        Row ``row[i]`` is held out of fold ``fold[i]`` with weight ``weight[i]``. A row appears
        once, unless its count is shared among folds.
    """

    train: Floats
    test: Floats
    fold: Positions
    row: Positions
    weight: Floats

    def held_out(self, values: Floats) -> Floats:
        """From one value for each fold and row, those of the held-out rows."""
        return values[self.fold, self.row]


def draw_folds(sample: Sample, generator: np.random.Generator) -> Folds:
    """Five folds, or as many as there are rows. A cluster stays in one fold."""
    cluster = sample.cluster
    n_units = len(sample) if cluster is None else cluster.max() + 1
    if n_units < 2:
        unit = "rows (n_samples = 1)" if cluster is None else "clusters"
        raise ValueError(f"This fit holds some data out, so it needs at least two {unit}.")
    if sample.n_observations < len(sample) / 4:  # the priors would then outweigh the data
        raise ValueError(
            f"sample_weight counts copies of a row, and its {len(sample):,} counts add up to only "
            f"{sample.n_observations:.3g}. Pass shares or sampling weights as survey_weight."
        )
    shares: list = []
    while len(shares) < 2:  # a few small counts can all fall in one fold
        shares = fold_shares(sample, min(_N_FOLDS, n_units), generator)
    weight = sample.row_weights
    train, test = np.array(shares, dtype=float).transpose(1, 0, 2) * weight
    fold, row = np.nonzero(test)
    return Folds(train, test, fold, row, test[fold, row])
