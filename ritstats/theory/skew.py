"""Whether a positive outcome is so skewed that a log family suits it."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..data.design import Table
from ..data.intervals import Intervals
from ..likelihood.regressor import LikelihoodRegressor

_MOST_ROWS, _MOST_LEVELS = 5000, 20
_CLEAR_GAIN = 3.0  # in log-likelihood
_LEAST_SKEW = 0.1  # Kelly's; that of a lognormal with a scale of 0.16


def suggest_log_family(target: Intervals, X: Any) -> str | None:
    """The log family that fits clearly better than the normal one, if there is one."""
    if (target.upper <= 0).any():
        return None
    rows = np.flatnonzero(~target.missing)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    if X is not None:
        frame = pd.DataFrame(Table.read(X).data)
        if len(frame) != len(target):
            raise ValueError(f"X has {len(frame):,} rows, but y has {len(target):,}.")
        with suppress(ValueError):  # no linear model can be fitted, so judge y by itself
            return _best_family(_plain_columns(frame.iloc[rows]), target[rows])
    with suppress(ValueError):  # too few distinct ends to tell one shape from another
        return _best_family(np.empty((len(rows), 0)), target[rows])
    return None


def _plain_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """The numbers, with their gaps filled, and the short factors."""
    numbers = frame.select_dtypes(["number", "bool"], exclude="timedelta").astype(float)
    labels = frame.select_dtypes(["object", "string", "category"])
    labels = labels.loc[:, labels.nunique() <= _MOST_LEVELS].astype("string").fillna("")
    plain = pd.concat([numbers.fillna(numbers.mean()), labels.astype("category")], axis=1)
    return plain.loc[:, plain.nunique() > 1]


def _best_family(X: Any, target: Intervals) -> str | None:
    normal, lognormal, weibull = (
        LikelihoodRegressor(family=name).fit(X, target)
        for name in ("normal", "lognormal", "weibull")
    )
    best = weibull if weibull.llf_ > lognormal.llf_ + _CLEAR_GAIN else lognormal
    low, median, high = best.predict_quantile(X[:1], [0.1, 0.5, 0.9])[0]
    is_skewed = (high + low - 2 * median) / (high - low) > _LEAST_SKEW
    return str(best.family) if is_skewed and best.llf_ > normal.llf_ + _CLEAR_GAIN else None
