"""Predictions for every row of the pool, whichever rows have answers."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from ...data.intervals import Intervals
from .basis import Basis
from .model import PoolModel
from .pool import Forms, take
from .working_model import fit_working_model

_MOST_DONORS = 40


def predict_anyway(
    model: PoolModel,
    fit: Callable[[], Any],
    rows: Positions,
    answers: Intervals,
    forms: Forms,
    wanted: Any = slice(None),
) -> tuple[Floats, ValueError | None]:
    """The ``wanted`` rows' predictions, and the reason if any had to be the working model's.

    ``fit`` gives the estimator fitted to the ``answers`` of the ``rows``.
    """
    X = take(getattr(forms, model.form), wanted)
    try:
        found = _by_estimator(model, fit(), rows, X)
        if np.isfinite(found).all():
            return found, None
        failure = ValueError(
            f"It has no finite prediction for {np.sum(~np.isfinite(found)):,} rows."
        )
    except ValueError as error:
        found, failure = np.full(X.shape[0], np.nan), error
        if model.formula:
            model.linear_features  # noqa: B018  (a formula that no answers would mend raises here)
    working = fit_working_model(Basis(model.matrix, curved=True), rows, answers, model.is_log)
    return np.where(np.isfinite(found), found, working.predict(forms.matrix[wanted])), failure


@np.errstate(invalid="ignore")  # a level whose answers are all yes can have an infinite effect
def _by_estimator(model: PoolModel, fitted: Any, rows: Positions, X: Any) -> Floats:
    def predict(X: Any) -> Floats:
        return fitted.predict(model.as_taken(X.copy()))  # a pipeline may work in place

    if not isinstance(X, pd.DataFrame):
        return predict(X)
    with suppress(ValueError):
        if not np.isnan(found := predict(X)).any():
            return found
    pool = getattr(model.pool, model.form)
    unknown = _unknown_cells(model, X, pool, pool.iloc[rows])
    is_odd = np.any([np.zeros(len(X), bool), *unknown.values()], axis=0)
    found = np.zeros(len(X))
    if not is_odd.all():
        found[~is_odd] = predict(X[~is_odd])
    if is_odd.any():
        donors, odd = pool.iloc[rows].ffill().bfill(), X[is_odd].copy()
        chosen = np.random.default_rng(0).permutation(len(rows))[:_MOST_DONORS]
        for donor in chosen:
            for name, cells in unknown.items():
                odd[name] = odd[name].mask(cells[is_odd], donors[name].iloc[donor])
            found[is_odd] += predict(odd) / len(chosen)
    return found


def _unknown_cells(
    model: PoolModel, X: pd.DataFrame, pool: pd.DataFrame, labelled: pd.DataFrame
) -> dict[Any, Any]:
    """By column, the gaps, and the levels that the pool has and the labelled rows lack."""
    found = {}
    for name in X.columns.intersection(pool.columns):
        column, cells = X[name], X[name].isna()
        if column.dtype.kind not in "fiumM" or model.is_grouping(name):
            cells |= column.isin(pool[name]) & ~column.isin(labelled[name])
        if cells.any():
            found[name] = cells.to_numpy()
    return found
