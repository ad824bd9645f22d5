"""Bring frames and columns from any library, with any dtype, to two kinds: floats and factors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ..arrays import Floats, Positions
from .brackets.spelling import tidy
from .dask_input import refuse_dask
from .messages import describe_rows, list_values, unknown_columns
from .order import check_order

_NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
# What spreadsheets, Stata and people put where a number is missing.
_NO_VALUE = r"[-–—?*.]+|\.[a-z]|#[a-z/0]+[!?]?|n[./]?a\.?|nan|null"
_TIME_KINDS = {"datetime", "datetime64", "date", "time", "timedelta", "timedelta64", "period"}


def as_frame(data: Any) -> pd.DataFrame | None:
    """A pandas frame for a pandas, polars or Arrow table or a dict of columns; otherwise None."""
    if isinstance(data, pd.DataFrame):
        return data
    refuse_dask(data)
    if isinstance(data, Mapping) and not hasattr(data, "toarray"):  # a sparse matrix can be one
        check_order({f"column {name!r}": values for name, values in data.items()})
        return pd.DataFrame({name: _unlabelled(values) for name, values in data.items()})
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals.stable.v2 as nw

    table = nw.from_native(data, eager_only=True, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        return None
    return pd.DataFrame({s.name: _from_narwhals(s) for s in table.iter_columns()}, copy=False)


def _unlabelled(values: Any) -> Any:
    return values.array if isinstance(values, pd.Series) else values


def _from_narwhals(column: Any) -> Any:
    # Column by column through NumPy, because polars' own conversion needs pyarrow.
    levels = getattr(column.dtype, "categories", None)
    values = column.to_numpy()
    if values.ndim > 1:  # a vector in each cell
        return list(values)
    return values if levels is None else pd.Categorical(values, categories=list(levels))


def as_series(values: Any, name: str) -> pd.Series:
    """One column as a pandas Series."""
    if isinstance(values, pd.Series):
        return values
    refuse_dask(values)
    if isinstance(values, list | tuple) and not any(map(types.is_list_like, values[:1])):
        return pd.Series(values, dtype=None if len(values) else float)
    if not isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
        values = np.asarray(values)
    if values.ndim != 1:
        raise ValueError(f"{name} must be one column of values; got shape {values.shape}.")
    return pd.Series(values, copy=False)


def select_columns(frame: pd.DataFrame, names: list[Any]) -> dict[Any, pd.Series]:
    """The named columns, each of which must be there exactly once."""
    if absent := [name for name in names if name not in frame.columns]:
        raise unknown_columns(absent, frame.columns)
    twins = () if frame.columns.is_unique else frame.columns[frame.columns.duplicated()]
    if repeated := set(twins).intersection(names):
        raise ValueError(f"More than one column is named {list_values(repeated)}. Rename them.")
    if frame.attrs:  # pandas 2 would give cached columns, with attrs that may since have changed
        frame = frame.copy(deep=False)
    return {name: frame[name] for name in names}


def _holds_numbers(column: pd.Series, name: str) -> bool:
    if types.is_complex_dtype(column.dtype):
        raise ValueError(f"Complex data not supported: {name} holds complex numbers.")
    if types.is_numeric_dtype(column.dtype) or types.is_bool_dtype(column.dtype):
        return True
    kind = types.infer_dtype(column, skipna=True)
    if kind in _TIME_KINDS or column.dtype.kind in "mM":
        raise ValueError(
            f"{name} holds dates or durations. Convert it to numbers in the unit that you want, "
            "such as (column - start) / pd.Timedelta(days=1)."
        )
    return kind in _NUMBER_KINDS


def as_floats(values: Any, name: str) -> Floats:
    """One column of numbers as float64, with NaN where a value is missing or blank."""
    if isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "fiub":
        return np.ma.filled(values.astype(np.float64, copy=False), np.nan)
    column = as_series(values, name)
    if _holds_numbers(column, name):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    codes, distinct = pd.factorize(column)
    numbers = np.full(len(distinct) + 1, np.nan)  # the last entry serves code -1
    unreadable = []
    for code, value in enumerate(distinct):
        try:
            numbers[code] = str(value).strip().replace("−", "-") or "nan"
        except ValueError:
            unreadable.append(code)
    if unreadable:
        rows = describe_rows(np.isin(codes, unreadable), column.index)
        raise ValueError(
            f"{name} must hold numbers, but has {list_values(distinct[unreadable])} in {rows}. "
            "Read the file with the right decimal=, thousands= and na_values=, or read typed "
            "brackets with Intervals.parse(column), in a formula interval(column)."
        )
    return numbers[codes]


def as_covariate(column: pd.Series, name: Any) -> Floats | pd.Categorical:
    """Numbers and booleans as float64; anything else as a factor, with blanks missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    if _holds_numbers(column, f"Column {name!r}"):
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    return as_factor(column, f"Column {name!r}")


def as_factor(values: Any, name: str) -> pd.Categorical:
    """Labels as a factor with sorted levels. Spaces around text are not part of a label."""
    column = as_series(values, name)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    codes, distinct = pd.factorize(column)
    if types.is_numeric_dtype(distinct.dtype):
        clean = pd.Categorical(np.asarray(distinct))
    else:
        clean = pd.Categorical([(v.strip() or None) if isinstance(v, str) else v for v in distinct])
    return pd.Categorical.from_codes(np.append(clean.codes, -1)[codes], clean.categories)


def combine_factors(factors: Mapping[str, pd.Categorical]) -> tuple[Positions, pd.Index]:
    """Each row's combination of levels, numbered in sorted order, and the combinations."""
    codes: Any = 0
    for factor in factors.values():
        codes = codes * len(factor.categories) + factor.codes.astype(np.intp)
        codes, distinct = pd.factorize(codes, sort=True)
    example = np.empty(len(distinct), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    levels = [f.categories[f.codes[example]].rename(name) for name, f in factors.items()]
    return codes, pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0]


def refuse_mistyped_factor(column: pd.Series, factor: pd.Categorical, name: Any) -> None:
    """Stop a text column from quietly becoming a factor that the user did not mean.

    A column that already has the category dtype is taken at its word.
    """
    if not isinstance(column.dtype, pd.CategoricalDtype):
        refuse_numbers_as_text(factor, name)
        refuse_twin_levels(column, factor, name)


def refuse_numbers_as_text(factor: pd.Categorical, name: Any) -> None:
    """Stop numbers that were read as text, because of a comma or a mark, from becoming levels."""
    levels = pd.Series(factor.categories.astype(str))
    way_out = f"If these are the levels of a factor, give {name!r} the category dtype."
    numeric = levels.str.fullmatch("[-+−$€£]* ?[0-9][0-9.,' \u00a0\u202f]* ?[%€]?").to_numpy(bool)
    # A handful of numbered levels beside an "other" is an ordinary factor.
    measured = levels[numeric].str.contains("[0-9][.,][0-9]").sum() > 2 or numeric.sum() > 15
    marks = levels[~numeric].str.fullmatch(_NO_VALUE, case=False)
    if (measured and numeric.mean() >= 0.7) or (numeric.any() and len(marks) and marks.all()):
        odd = levels[~numeric] if not numeric.all() else levels
        raise ValueError(
            f"Column {name!r} is text but looks numeric; it has {list_values(odd)}. Read the file "
            "with the right decimal=, thousands= and na_values=, or remove any currency signs, "
            f"percent signs and separators and convert the column with pd.to_numeric. {way_out}"
        )


def fold_label(label: str) -> str:
    """What two spellings of one label have in common."""
    folded = tidy(label).rstrip(".")
    return folded.removesuffix(".0") if folded.removesuffix(".0").isdecimal() else folded


def as_groups(values: Any, name: str) -> pd.Categorical:
    """``as_factor``, for labels that tell groups apart, where a second spelling would split one."""
    column = as_series(values, name)
    factor = as_factor(column, name)
    refuse_twin_levels(column, factor, name if column.name is None else column.name)
    return factor


def refuse_twin_levels(column: pd.Series, factor: pd.Categorical, name: Any) -> None:
    """Stop two spellings of one label from becoming two levels, unless the dtype is category."""
    if isinstance(column.dtype, pd.CategoricalDtype) or factor.categories.dtype.kind != "O":
        return
    levels = pd.Series(factor.categories.astype(str))
    folded = levels.map(fold_label)
    if factor.categories.inferred_type != "string":  # 17 from one file, and "017" from another
        folded = folded.str.lstrip("0")
    twins = levels[folded[folded.duplicated(keep=False)].sort_values(kind="stable").index]
    if len(twins):
        raise ValueError(
            f"Column {name!r} has levels that differ only in type, encoding, letter case, spacing "
            f"or punctuation: {list_values(factor.categories[twins.index])}. Unify them, as with "
            "pd.to_numeric, .str.lower() or .replace(). If these are the levels of a factor, give "
            f"{name!r} the category dtype."
        )


def refuse_respelled(given: pd.Index, known: pd.Index, name: Any, who: str) -> None:
    """Stop a known label in another spelling from passing for a new one."""
    is_text = given.inferred_type == known.inferred_type == "string"
    if is_text and len(new := given.difference(known, sort=False)):
        spelling = dict(zip(map(fold_label, known), known, strict=True))
        if twins := [each for each in new if fold_label(each) in spelling]:
            raise ValueError(
                f"{name!r} has {list_values(twins)}, which {who} as "
                f"{list_values([spelling[fold_label(each)] for each in twins])}. Use that spelling "
                f"or, if they are other labels, give {name!r} the category dtype."
            )
