"""SHAP values and importances of the blend, from its predictions on mixtures of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..data.messages import read_count
from ..data.sample import Rows, Sample
from ..numerics.basis import blocks
from ..prediction.outcome import LatentModel
from ..progress import progress
from ..trees.explanations import as_shap_table
from ..trees.features import Features

_KEPT_ROWS = 256
_MOST_PREDICTIONS, _FEWEST_PAIRS = 20_000, 16  # in one pass over the columns

Locate = Callable[[Floats], Floats]


class Background:
    """Fitted rows that stand for all. A column is "left out" of a row by taking it from these.

    ``players`` marks the design's columns that belong to each of the user's, which move together.
    """

    def __init__(self, sample: Sample) -> None:
        features, generator = Features(sample), np.random.default_rng(0)
        self.names, owners = features.owners()
        self.players: Mask = np.zeros((len(self.names), sample.X.shape[1]), bool)
        for variable, owner in zip(features.variables, owners, strict=True):
            self.players[owner, [column for column in variable.columns if column >= 0]] = True
        order = generator.permutation(len(sample))
        total = np.cumsum(sample.row_weights[order])
        drawn = np.searchsorted(total, (np.arange(_KEPT_ROWS) + 0.5) * total[-1] / _KEPT_ROWS)
        self.rows = sample.X[generator.permutation(order[drawn])]

    @property
    def used(self) -> list[int]:
        return np.flatnonzero(self.players.any(axis=1)).tolist()

    def changes(self, locate: Locate, donors: Floats) -> Floats:
        """How each kept row's location moves as each column in turn is taken from a donor."""
        count = np.clip(_MOST_PREDICTIONS // (len(self.used) or 1), _FEWEST_PAIRS, _KEPT_ROWS)
        rows = self.rows[:count]
        donors, before = donors[np.arange(count) % len(donors)], locate(rows)
        found = np.zeros((count, len(self.names)))
        for j in self.used:
            found[:, j] = locate(np.where(self.players[j], donors, rows)) - before
        return found

    def shapley(self, locate: Locate, X: Floats, n_orders: int) -> Floats:
        """Each column's mean gain as rows turn into ``X``, in random orders and their reverses."""
        parts, used = np.zeros((len(X), len(self.names))), np.array(self.used, dtype=np.intp)
        if not (len(X) and len(used)):
            return parts
        generator, final = np.random.default_rng(0), locate(X)
        starts = self.rows[np.arange(-(-n_orders // 2)) % _KEPT_ROWS]
        for start, first in progress(list(zip(starts, locate(starts), strict=True)), "Explaining"):
            for order in (forward := generator.permutation(used), forward[::-1]):
                is_own = np.logical_or.accumulate(self.players[order[:-1]])
                for rows in blocks(len(X), is_own.size, least=1):
                    mixed = np.where(is_own, X[rows, None], start)
                    path = locate(mixed.reshape(-1, X.shape[1])).reshape(mixed.shape[:2])
                    parts[rows, order] += np.diff(path, prepend=first, append=final[rows, None])
        # The few starts differ from the population by chance, which would shift whole columns.
        return parts / (2 * len(starts)) + self.changes(locate, starts).mean(axis=0)


class ExplainedBlend(LatentModel):
    """Gives the ensemble its importances and SHAP values."""

    def _keep_background(self, sample: Sample) -> None:
        self._background_ = Background(sample)
        self._importances_: pd.Series | None = None

    def _locate(self, X: Floats) -> Floats:
        return self._location_scale(Rows(X, {}, {}, {}, None, len(X), None))[0]

    @property
    def importances_(self) -> pd.Series:
        """Each column's share of the squared change in the blend when that column is shuffled.

        It is found on first use, from up to 256 of the fitted rows.
        """
        self._check_fitted()
        if self._importances_ is None:
            kept = self._background_
            squares = (kept.changes(self._locate, kept.rows[::-1]) ** 2).mean(axis=0)
            shares = squares / (squares.sum() or 1.0)
            self._importances_ = pd.Series(shares, kept.names, name="importance")
        return self._importances_.copy()

    @property
    def feature_importances_(self) -> Floats:
        """``importances_`` as an array, for scikit-learn's tools."""
        return self.importances_.to_numpy()

    def shap_values(self, X: Any, *, link: bool = False, n_orders: int = 32) -> pd.DataFrame:
        """Each column's part in each prediction, by sampling orders of the columns.

        Parameters
        ----------
        X : frame or array
        link : bool
            Give values that add up to the location of the family in ``summary()``. By default
            each row is rescaled, to add up to its prediction.
        n_orders : int
            More make the split of interactions more precise. Each costs one prediction for every
            row and column.

        Returns
        -------
        DataFrame
            One column for each covariate, and last ``"(baseline)"``.
        """
        rows, kept = self._read_rows(X), self._background_
        parts = kept.shapley(self._locate, rows.X, read_count("n_orders", n_orders))
        return as_shap_table(self, rows, pd.DataFrame(parts, columns=kept.names), link)
