"""Checked weights, and whether they are frequencies or sampling weights."""

from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions
from .design import Table
from .intervals import Intervals
from .messages import list_values

Weighting = Literal["none", "count", "survey"]

_MOST_REPEATS = 25  # the median weight above which rows of individuals are a survey's
_FREQUENCY_NAMES = {"count", "counts", "freq", "frequency", "n"}


def refuse_negative(weight: Floats, name: str, table: Table) -> Floats:
    """Refuse weights that are negative or infinite."""
    if (wrong := (weight < 0) | (weight == np.inf)).any():
        raise ValueError(
            f"{name} must be finite and not negative; got {list_values(weight[wrong])} in "
            f"{table.name_rows(wrong)}."
        )
    return weight


def check_weight(weight: Floats, name: str, table: Table) -> Floats:
    """Refuse weights that are negative, infinite or all zero."""
    if not (refuse_negative(weight, name, table) > 0).any():
        raise ValueError(f"{name} is zero or missing in every row; some weight must be positive.")
    return weight


def refuse_suppressed_cells(
    weight: Floats, given: Any, covariates: Iterable[Any], target: Intervals, table: Table
) -> None:
    """Refuse a table that lacks some cells of an area. Individuals and whole areas may go."""
    rows = np.flatnonzero(~target.missing)
    if not (lacking := np.isnan(weight[rows])).any():
        return
    pattern, target = number_patterns(covariates, len(weight))[rows], target[rows]
    if _is_named_as_count(given) or _is_table(pattern, target, np.ones(len(rows))):
        cells = pd.Series(lacking).groupby([pattern, target.lower, target.upper]).transform("sum")
        is_uneven = cells.groupby(pattern).transform("nunique").to_numpy() > 1
        refuse_missing_counts(np.isin(range(len(weight)), rows[lacking & is_uneven]), table)


def refuse_missing_counts(lacking: Mask, table: Table) -> None:
    """Leaving out one cell of a frequency table would say that its bracket is empty."""
    if lacking.any():
        raise ValueError(
            f"The count is missing in {table.name_rows(lacking)}, and leaving a cell out would "
            "treat it as 0. Write 0 for an empty bracket. If it was suppressed, remove all the "
            "rows of its area, or merge it with the next bracket."
        )


def why_not_frequencies(
    weight: Floats, given: Any, covariates: Iterable[Any], target: Intervals
) -> str:
    """Why a ``sample_weight`` must be read as sampling weights; "" if it counts observations.

    ``weight`` is positive, ``given`` is the user's argument, and ``covariates`` yields the rows'
    columns. Doubt goes to sampling weights, whose standard errors are never the smaller.
    """
    if (reason := judge_by_weights(weight, given)) is not None:
        return reason
    if _is_table(number_patterns(covariates, len(weight)), target, weight):
        return ""
    return (
        "sample_weight is large and the rows are not the cells of a table (if each weight is a "
        "number of identical observations, pass a column named 'count')"
    )


def judge_by_weights(weight: Floats, given: Any) -> str | None:
    """``why_not_frequencies``, or None if the weights alone do not decide it."""
    if (np.abs(weight - np.rint(weight)) > 1e-12 * weight).any():
        return "sample_weight has fractions"
    is_count = _is_named_as_count(given) or np.median(weight) <= _MOST_REPEATS
    return "" if is_count else None


def _is_named_as_count(given: Any) -> bool:
    name = given if isinstance(given, str) else getattr(given, "name", None)
    return str(name).lower() in _FREQUENCY_NAMES


def number_patterns(columns: Iterable[Any], n_rows: int) -> Positions:
    """Number the distinct rows from 0. A column that is not one value a row makes all distinct."""
    pattern = np.zeros(n_rows, dtype=np.intp)
    for column in columns:
        if getattr(column, "ndim", 0) != 1 or pattern.max() == n_rows - 1:
            return np.arange(n_rows)
        pattern = pd.factorize(pattern * n_rows + pd.factorize(column)[0])[0]
    return pattern


def patterns_recur(pattern: Positions, weight: Floats) -> bool:
    """Whether most of the weight belongs to rows whose covariates another row shares."""
    return bool(weight @ (np.bincount(pattern)[pattern] > 1) > weight.sum() / 2)


def _is_table(pattern: Positions, target: Intervals, weight: Floats) -> bool:
    """Whether the rows cross covariates with intervals, as a frequency table's do.

    A table lists each pair once or, if it has columns that the model leaves out, equally often.
    In a survey, the common answers fill more rows than the rare ones.
    """
    if not patterns_recur(pattern, weight):
        return False
    interval = number_patterns([target.lower, target.upper], len(weight))
    cells = pd.Series(interval).groupby([pattern, interval]).size()
    most = cells.groupby(level=0).max()
    in_full_cells = cells[cells.eq(most, level=0)].sum()
    return bool(most.max() == 1 or in_full_cells > 0.7 * most.sum() * (interval.max() + 1))
