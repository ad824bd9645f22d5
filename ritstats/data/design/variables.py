"""The variables that a design reads from a table: numbers and factors."""

import re
from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ..frames import (
    as_covariate,
    as_floats,
    refuse_mistyped_factor,
    refuse_twin_levels,
    select_columns,
)
from ..messages import list_values

Columns = dict[Any, Floats | pd.Categorical]
Values = TypeVar("Values", bound=Columns | Floats)
RowNamer = Callable[[Mask], str]

_FEWEST_IDENTIFIERS = 200


def read_covariates(frame: pd.DataFrame, names: list[Any], bare: Collection[Any]) -> Columns:
    """Columns for fitting. Text must be plausible as a factor where a term in ``bare`` is one."""
    values = {}
    for name, column in select_columns(frame, names).items():
        values[name] = found = as_covariate(column, name)
        if isinstance(found, pd.Categorical) and name in bare:
            refuse_mistyped_factor(column, found, name)
        elif isinstance(found, pd.Categorical) and any(_is_coded(name, each) for each in bare):
            refuse_twin_levels(column, found, name)
    return values


def _is_coded(name: Any, code: str) -> bool:
    return bool(re.match(rf"C\(`?{re.escape(str(name))}`?[,)](?!.*\blevels\s*=)", code))


def read_like_before(frame: pd.DataFrame, names: list[Any], factors: Collection[Any]) -> Columns:
    """Columns for prediction, each of the kind that it had at fitting."""
    return {
        name: pd.Categorical(as_covariate(column, name))
        if name in factors
        else as_floats(column, f"Column {name!r}")
        for name, column in select_columns(frame, names).items()
    }


def learn_levels(factor: pd.Categorical, name: Any) -> pd.Index:
    """The levels that have rows. An identifier, with a level for nearly every row, is an error."""
    levels = factor.categories[np.bincount(factor.codes, minlength=len(factor.categories)) > 0]
    return refuse_identifier(levels, len(factor), name)


def refuse_identifier(levels: pd.Index, n_rows: int, name: Any) -> pd.Index:
    if len(levels) > max(0.9 * n_rows, _FEWEST_IDENTIFIERS):
        raise ValueError(
            f"Column {name!r} has {len(levels):,} levels in {n_rows:,} rows, so it identifies "
            "rows and can predict nothing about others. Leave it out, or merge its levels."
        )
    return levels


def whole_if_possible(labels: pd.Index) -> pd.Index:
    """Numbered levels as integers, though they were read as floats."""
    is_whole = labels.dtype == float and ((labels % 1 == 0) & (abs(labels) < 2**53)).all()
    return labels.astype(np.int64) if is_whole else labels


def level_codes(values: Any, levels: pd.Index, name: Any, name_rows: RowNamer) -> Any:
    """Each value's position among ``levels``; a level that is not there is an error."""
    factor = pd.Categorical(values)
    if factor.categories.equals(levels):
        return factor.codes
    levels = levels.tolist()
    position = {level.strip(): c for c, level in enumerate(levels) if isinstance(level, str)}
    position |= {level: code for code, level in enumerate(levels)}
    codes = np.array([position.get(level, -1) for level in factor.categories] + [-1])[factor.codes]
    if (unseen := (codes < 0) & (factor.codes >= 0)).any():
        raise ValueError(
            f"{name!r} has the new level {list_values(factor[unseen].unique())} in "
            f"{name_rows(unseen)}; the model knows {list_values(levels)}. Recode or remove those "
            "rows, or fit on data that include the level."
        )
    return codes


def take_rows(values: Values, rows: Mask) -> Values:
    """The same variables in fewer rows."""
    if isinstance(values, dict):
        return cast(Values, {name: column[rows] for name, column in values.items()})
    return cast(Values, values[rows])
