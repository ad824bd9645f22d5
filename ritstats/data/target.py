"""Every accepted form of a target, as ``Intervals``."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from ..arrays import Floats
from .brackets.spelling import LONGEST, tidy
from .brackets.vocabulary import LIMIT_OF_ASSAY
from .codes import categorical_error, refuse_labelled_codes, refuse_ordered_codes
from .frames import as_floats, as_frame, as_series
from .intervals import Intervals
from .messages import describe_rows, list_values
from .order import labels_of
from .status import refuse_status_as_bound

_LOWER, _UPPER = (
    rf"(?<![a-z])({words})(?![a-z])" for words in ("lo|low|lower|min", "hi|high|upper|max")
)


def as_intervals(target: Any) -> Intervals:
    """Read ``Intervals``, an (n, 2) array or frame, a pandas interval column or exact values."""
    if isinstance(target, Intervals):
        return target
    table = as_frame(target)
    if table is None and not isinstance(target, pd.Series | pd.Index | pd.Categorical):
        target = _as_array(target)
        table = target if target.ndim != 1 else None
        if target.dtype.names:  # records, in which scikit-survival keeps a flag and a time
            return as_intervals(pd.DataFrame(target)).with_index(None)
    if table is None:
        return _from_column(as_series(target, "The target")).with_index(labels_of(target))
    if table.ndim != 2 or table.shape[1] not in (1, 2):
        hint = " Use np.column_stack([lower, upper])." if table.shape[:1] == (2,) else ""
        raise ValueError(
            "The target must have shape (n, 2), with the lower and upper bounds as columns, or "
            f"(n,) for exact values; got shape {table.shape}.{hint}"
        )
    names = [str(name).lower() for name in getattr(table, "columns", [])]
    if len(names) == 2 and re.search(_UPPER, names[0]) and re.search(_LOWER, names[1]):
        raise ValueError(f"The target's columns are {names}. Put the lower bound first.")
    columns = [c for _, c in table.items()] if isinstance(table, pd.DataFrame) else list(table.T)
    if len(columns) == 2:
        refuse_status_as_bound(
            columns[0], columns[1], way_out="pass them as Intervals(lower, upper)"
        )
    read = Intervals(*columns) if len(columns) == 2 else as_intervals(columns[0])
    return read.with_index(labels_of(target))  # a polars frame has none


def _as_array(target: Any) -> Any:
    try:
        return np.asanyarray(target)
    except ValueError as error:
        raise ValueError(
            "The rows of the target differ in length. Give one (lower, upper) pair a row."
        ) from error


def holds_intervals(column: pd.Series) -> bool:
    """Whether the values are pandas intervals, as from ``pd.cut``."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return infer_dtype(values.dropna() if values.dtype == object else values) == "interval"


def _from_column(column: pd.Series) -> Intervals:
    if holds_intervals(column):
        codes, distinct = pd.factorize(column)
        cells = pd.IntervalIndex(list(distinct))
        ends = [
            np.append(as_floats(end, "The target"), np.nan) for end in (cells.left, cells.right)
        ]
        return Intervals(ends[0][codes], ends[1][codes], cells.closed)
    refuse_labelled_codes(column)
    refuse_ordered_codes(column)
    values = _exact_values(column)
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"An exact target is infinite in {describe_rows(infinite, column.index)}. Give an "
            "open end as a pair of bounds, such as (60, inf)."
        )
    return Intervals(values, values)


def _exact_values(column: pd.Series) -> Floats:
    try:
        return as_floats(column, "The target")
    except ValueError:
        # The usual advice, to list text in na_values, would drop censored rows.
        texts = [text for text in column.unique()[:1000] if isinstance(text, str)]
        censored = [t for t in texts if re.search(f"^[<>]|{LIMIT_OF_ASSAY}", tidy(t[:LONGEST]))]
        if isinstance(column.dtype, pd.CategoricalDtype) and not censored:
            raise categorical_error(column) from None
        if not censored:
            raise
    raise ValueError(
        f"The target holds censored values, such as {list_values(censored)}. Read it with "
        "Intervals.parse(column), in a formula interval(column)."
    )
