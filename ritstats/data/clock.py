"""Times that are numbers, durations or dates, and the time that passes between them."""

from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from .brackets.vocabulary import TIMES
from .frames import as_floats, as_series
from .messages import check_choice, describe_rows, list_values

_KINDS = {"f": "numbers", "m": "durations", "M": "dates"}


def read_clock(values: Any, name: str) -> pd.Series:
    """A column of floats, durations or dates, with a default index."""
    column = as_series(values, name)
    # Subtracting Arrow's dates can overflow where one is missing.
    is_arrow_time = isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM"
    if is_arrow_time or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    kind = pd.api.types.infer_dtype(column, skipna=True)
    if column.dtype.kind == "m" or kind == "timedelta":
        return pd.to_timedelta(column).reset_index(drop=True)
    if kind == "string":  # a year alone is a number
        column = column.str.strip().replace("", None)
        kind = "date" if column.str.contains(r"\w[-/ ]\d|\d\.\d+\.", na=False).any() else kind
    if column.dtype.kind == "M" or kind in ("date", "datetime", "datetime64"):
        dates = pd.to_datetime(column, format="ISO8601", errors="coerce")
        if (unread := (dates.isna() & column.notna()).to_numpy()).any():
            raise ValueError(
                f"{name} has {list_values(column[unread].unique())} in "
                f"{describe_rows(unread, column.index)}, but dates in text must be written as "
                '2024-03-31. Convert them first, as with pd.to_datetime(column, format="%d/%m/%Y").'
            )
        return dates.reset_index(drop=True)
    numbers = as_floats(column, name)
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(f"{name} is infinite in {describe_rows(infinite, column.index)}.")
    known = numbers[~np.isnan(numbers)]
    if len(known) and ((known > 19e6) & (known < 21e6) & (known % 1 == 0)).all():  # as in 20240331
        codes, distinct = pd.factorize(numbers)
        texts = pd.Series([*map(_hyphenated, distinct), None])
        is_date = pd.to_datetime(texts, format="ISO8601", errors="coerce").notna().to_numpy()
        if is_date[codes].sum() > 0.9 * len(known):
            return read_clock(texts.take(codes).set_axis(column.index), name)
    return pd.Series(numbers)


def _hyphenated(number: float) -> str:
    return f"{number // 10_000:.0f}-{number // 100 % 100:02.0f}-{number % 100:02.0f}"


def elapsed(times: pd.Series, origins: pd.Series | None, unit: str | None) -> Floats:
    """The time from each origin to each time, both from ``read_clock``. Missing values are NaN."""
    kind = _KINDS[times.dtype.kind]
    if origins is None and kind == "dates":
        raise ValueError(
            "time holds dates, so pass origin=: the column with each subject's starting date, or "
            "one date for all. To start at the first visit, pass "
            'frame.groupby(id)[time].transform("min").'
        )
    if origins is not None:
        if (other := _KINDS[origins.dtype.kind]) != kind:
            raise ValueError(
                f"time holds {kind}, but origin holds {other}. Give both in the same form, or "
                "leave origin out if the times are already measured from it."
            )
        if kind == "dates" and (times.dt.tz is None) != (origins.dt.tz is None):
            raise ValueError(
                "Only one of time and origin has a time zone. Give the other its own with "
                ".dt.tz_localize()."
            )
        times = times - origins
    if kind == "numbers":
        if unit is not None:
            raise ValueError(
                "unit= is for dates and durations, but time holds numbers, which keep their own "
                "unit. Leave it out."
            )
        return times.to_numpy()
    name = "day" if unit is None else str(unit).lower().removesuffix("s")
    name = {"d": "day", "w": "week", "h": "hour"}.get(name, name)
    check_choice("unit", name if name in TIMES else unit, TIMES)
    return times.dt.total_seconds().to_numpy(float, na_value=np.nan) / TIMES[name]
