"""Rows whose covariates another estimator will read: a table, images, texts or a sparse matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..arrays import Positions
from ..data.design import Table
from ..data.design.recipe import columns_read, look_up
from ..data.frames import as_frame
from ..data.intervals import Intervals
from ..data.sample import Sample, read_sample
from .pipelines import is_ours


def as_rows(X: Any, sparse: bool = False) -> Any:
    """``X`` as a pandas object or an array, whatever its rows hold."""
    if isinstance(X, pd.Series | np.ndarray):
        return X
    if hasattr(X, "tocsr"):
        if not sparse:
            raise TypeError("Sparse input is not supported. Convert it with X.toarray().")
        return X.tocsr()
    if (frame := as_frame(X)) is not None:
        return frame
    if isinstance(X, list | tuple) and not _stacks(X):
        return np.fromiter(X, dtype=object, count=len(X))
    rows = np.asarray(X)
    return np.array(X, dtype=object) if rows.dtype.kind == "U" else rows  # numbers stay numbers


def _stacks(rows: Sequence[Any]) -> bool:
    """Whether one array holds them unchanged. An image has its own size, pixel type and palette."""
    if all(isinstance(row, np.ndarray) for row in rows):
        return len({(row.shape, row.ndim > 1 and row.dtype.str) for row in rows}) <= 1
    try:
        return np.ndim(rows) <= 2
    except ValueError:  # unequal lengths
        return False


def take(X: Any, rows: Positions) -> Any:
    """Some rows of what ``as_rows`` returned, by position."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def table_of(X: Any) -> Table:
    """The frame, or a table of as many rows, by which to read and name other columns."""
    return Table(X if isinstance(X, pd.DataFrame) else np.empty((X.shape[0], 0)))


def covariates_of(X: Any, formula: str | None) -> Any:
    """The columns on the right of the formula, or without one everything."""
    if formula is None or not isinstance(X, pd.DataFrame):
        return X
    return X[columns_read(formula, X)]


def read_as_model(
    model: Any, X: Any, y: Any, given: Mapping[str, Any]
) -> tuple[Sample | None, dict[str, str]]:
    """Have one of our estimators of tables check all rows, so that its errors name the user's.

    Returns the sample that it would fit, or None for any other estimator, and its facts.
    """
    backbone = getattr(model, "backbone", "mlp")
    is_tabular = backbone == "mlp" or (getattr(backbone, "tabular", False) and X.ndim == 2)
    if not (is_ours(model) and hasattr(model, "formula") and is_tabular):
        return None, {}
    reader, weights = clone(model), dict(given)
    labels = {"cluster": weights.pop("cluster", None), "group": getattr(model, "group", None)}
    formulas = {"scale": getattr(model, "scale_formula", None)}
    with reader._fitting(X, y, **weights, labels=labels, formulas=formulas) as sample:
        return sample, reader.data_facts_


def read_bare_sample(
    table: Table, target: Intervals, given: Mapping[str, Any], if_missing: str | None
) -> Sample:
    """A sample without covariates, whose ``positions`` are the rows that it keeps.

    ``given`` holds weights and columns of labels, each an array or a column name. Rows that lack a
    value are left out, unless ``if_missing`` is the advice with which to refuse them.
    """
    columns = {name: look_up(table, name, v) for name, v in given.items() if v is not None}
    weights = {name: v for name, v in columns.items() if name.endswith("_weight")}
    labels = {name: v for name, v in columns.items() if name not in weights}
    index = range(len(table)) if table.frame is None else table.frame.index
    bare = Table(pd.DataFrame(index=index))
    sample = read_sample(bare, target, missing="drop", labels=labels, **weights)
    if sample.n_missing and if_missing:
        lacking = {name: pd.Series(column).isna().to_numpy() for name, column in columns.items()}
        what, rows = next(
            item for item in ({"the target": target.missing} | lacking).items() if item[1].any()
        )
        raise ValueError(
            f"Values are missing (NaN): {what} in {table.name_rows(rows)}. Fill them in, or "
            f"{if_missing}."
        )
    return sample
