"""Decide what a raw column holds, and read it as numbers or labels."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from ..arrays import Floats
from ..data.frames import as_covariate, as_factor, as_floats, refuse_numbers_as_text
from ..data.messages import describe_rows, list_values

MOST_INDICATORS = 30
_CODE_NAMES = {"id", "uuid", "zip", "zipcode", "postcode"}
_ROW_NAMES = r"unnamed: \d+|index|row_?(names?|num(ber)?)?"
_DATE = r"\d{4}-\d\d-\d\d.*|\d{1,4}([-/. ])\w{1,9}\.?\1\d{2,4}\b.*|[A-Za-z]{3,9}\.? \d\d?,? \d{4}.*"
_SHORT_DATE = r"[0-3]?\d([-/.][0-3]?\d[-/.]|[-/. ][A-Za-z]{3}[-/. ])\d\d( \d\d?:\d\d.*)?"
_MONTH = r"\d{4}[-/]\d\d|(\d\d?|[A-Za-z]{3,9})[-/ ]\d{4}"
_MONTHS = "%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b %Y", "%b-%Y", "%B %Y"
_DAY = pd.Timedelta(days=1)


def find_kind(column: pd.Series, name: Any) -> str:
    """One of "number", "duration", "label" and "date"; the last may go on with a format."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "label"
    held = types.infer_dtype(column, skipna=True)
    if column.dtype.kind == "M" or held in ("datetime", "datetime64", "date", "period"):
        return "date"
    if column.dtype.kind == "m" or held in ("timedelta", "timedelta64", "time"):
        return "duration"
    values = as_covariate(column, name)
    if isinstance(values, np.ndarray):
        return "label" if _is_code(values, name) else "number"
    if pattern := _date_format(values.categories, name):
        return f"date {pattern}"
    if not has_code_name(name):
        refuse_numbers_as_text(values, name)
    return "label"


def has_code_name(name: Any) -> bool:
    """Whether the name says that the values are codes, as ``firm_id`` and ``ZipCode`` do."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(name))
    return any(word.lower() in _CODE_NAMES for word in words)


def may_be_code(name: Any) -> bool:
    return has_code_name(name) or bool(re.fullmatch(_ROW_NAMES, str(name), re.IGNORECASE))


def _is_code(values: Floats, name: Any) -> bool:
    if not may_be_code(name) or (values[np.isfinite(values)] % 1).any():
        return False
    return has_code_name(name) or len(pd.unique(values)) == len(values)


def _date_format(texts: pd.Index, name: Any) -> str:
    """The one format in which the texts are dates; empty if they are not."""
    texts = texts.astype(str)
    # A year with a month could be a season such as 2010-11, but not in over twelve of them.
    months = texts[texts.str.contains(r"\d")]
    is_monthly = len(months) > max(12, 0.9 * len(texts)) and months.str.fullmatch(_MONTH).all()
    for pattern in _MONTHS if is_monthly else ():
        if pd.to_datetime(months, format=pattern, errors="coerce").notna().all():
            return pattern
    if not len(texts) or len(dated := texts[texts.str.fullmatch(_DATE)]) < 0.9 * len(texts):
        return ""
    with warnings.catch_warnings(action="ignore"):  # that a guess goes against ``dayfirst``
        guesses = [guess_datetime_format(dated[0], dayfirst=first) for first in (False, True)]
    patterns = ["ISO8601"] if re.match(r"\d{4}\D", dated[0]) else filter(None, guesses)
    read = {
        each: pd.to_datetime(dated, format=each, errors="coerce", utc=True) for each in patterns
    }
    fitting = [each for each, dates in read.items() if dates.notna().all()]
    if len(fitting) == 1:
        return fitting[0]
    has_short_year = dated.str.fullmatch(_SHORT_DATE).all()
    if len(texts) <= MOST_INDICATORS or not (read or has_short_year):
        return ""
    cause = "could have the day or the month first" if fitting else "share no format"
    cause = "could have the year first or last" if has_short_year else cause
    raise ValueError(
        f"Column {name!r} holds dates that {cause}, such as {list_values(dated[:3])}. Convert it "
        "with pd.to_datetime and the right format=."
    )


def read_column(column: pd.Series, kind: str, name: Any) -> Floats | pd.Categorical:
    """The values in their ``kind``. Dates are days since 1970 by the local clock."""
    if kind == "label":
        return as_factor(column, f"Column {name!r}")
    if kind == "number":
        return as_floats(column, f"Column {name!r}")
    if column.isna().all():
        return np.full(len(column), np.nan)
    if kind == "duration":
        spans = column if column.dtype.kind == "m" else column.map(str, na_action="ignore")
        return (pd.to_timedelta(spans) / _DAY).to_numpy(float, na_value=np.nan)
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind != "M":
        column = _parse_dates(column, kind.removeprefix("date").strip() or "ISO8601", name)
    return ((column.dt.tz_localize(None) - pd.Timestamp(0)) / _DAY).to_numpy(float, na_value=np.nan)


def _parse_dates(column: pd.Series, pattern: str, name: Any) -> pd.Series:
    labels = as_factor(column, f"Column {name!r}")
    texts = labels.categories.map(str).str.replace(
        r"(:\d\d(\.\d+)?)(Z|[+-]\d\d:?\d\d)$", r"\1", regex=True
    )
    dates = pd.to_datetime(texts, format=pattern.removesuffix("%z"), errors="coerce")
    dates = dates.where(dates.notna(), pd.to_datetime(texts, format="ISO8601", errors="coerce"))
    if (unread := dates.isna() & texts.str.contains(r"\d")).any():
        rows = describe_rows(np.isin(labels.codes, np.flatnonzero(unread)), column.index)
        raise ValueError(
            f"Column {name!r} holds dates, but has {list_values(texts[unread])} in {rows}. Correct "
            "those, or convert the column with pd.to_datetime and the right format=. Without one, "
            "pandas takes the month to come first."
        )
    return pd.Series(dates.take(labels.codes, allow_fill=True, fill_value=pd.NaT))
