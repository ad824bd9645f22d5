"""What the tree and the forest share."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..columns.model import RawColumns
from ..data.intervals import Intervals
from ..data.messages import check_choice, check_number, read_count
from ..data.sample import Sample
from ..prediction.end_brackets import trim_catch_alls
from ..storage.model import Saveable
from .features import Features
from .growing import Grower, Settings

_ANY_DEPTH = 2**31 - 1


class TreeModel(Saveable, RawColumns):
    """Base of ``TreeRegressor`` and ``ForestRegressor``."""

    fit_intercept = True  # every leaf is one
    loss: str
    margin: float
    max_depth: int | None
    min_samples_leaf: int
    n_jobs: int | None
    random_state: Any
    importances_: pd.Series

    def _prepare(self, sample: Sample) -> tuple[Grower, Floats, Floats]:
        """The sorted rows, their weights, and what each counts for in ``min_samples_leaf``."""
        check_choice("loss", self.loss, ["lm", "lm_squared"])
        depth = _ANY_DEPTH if self.max_depth is None else read_count("max_depth", self.max_depth, 0)
        self.settings_ = Settings(
            loss=self.loss,
            margin=check_number("margin", self.margin, 0),
            max_depth=min(depth, _ANY_DEPTH),
            min_samples_leaf=read_count("min_samples_leaf", self.min_samples_leaf),
        )
        _refuse_one_sided(sample.target)
        self._features_ = Features(sample)
        target = trim_catch_alls(sample.target, sample.row_weights)
        grower = Grower(self._features_.matrix(sample.X), target, self.settings_)
        return grower, sample.row_weights, np.maximum(sample.copies, 1)

    @property
    def feature_importances_(self) -> Floats:
        """``importances_`` as an array, for scikit-learn's tools."""
        self._check_fitted()
        return self.importances_.to_numpy(copy=True)

    def _describe_loss(self, what: str, value: float) -> str:
        margin = f", margin {self.settings_.margin:g}" if self.settings_.margin else ""
        return f"{self.settings_.loss}{margin} ({what} {value:.6g})"


def _refuse_one_sided(target: Intervals) -> None:
    """A leaf may lack an end, since its neighbours bound the split. The whole sample may not."""
    no_lower, no_upper = np.isinf(target.lower).all(), np.isinf(target.upper).all()
    if no_lower != no_upper:
        side, way = ("left", "low") if no_lower else ("right", "high")
        raise ValueError(
            f"Every row is {side}-censored, so any prediction that is {way} enough fits them all. "
            "Check the target, or replace the infinite bounds by a value that y cannot pass."
        )
