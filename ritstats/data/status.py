"""Times with an event status: read them, and never take them for two bounds."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from .frames import as_floats
from .messages import describe_rows, list_values

FROM_STATUS = (
    "use Intervals.from_status(time, status), in a formula interval(time, status=event), where "
    "1 or True marks an event and 0 a right-censored time"
)
_STATUS_NAME = re.compile(
    r"(?<![a-z])(status|event|cens|censor|censored|dead|death|died|delta|fail|failed|failure"
    r"|observed|fustat|arrest|relapse)(?![a-z])"
)
_END_NAME = re.compile(r"(?<![a-z])(l|lo|low|lower|min|left|r|u|hi|high|upper|max|right)(?![a-z])")
_CODES = (0, 1, 2, 3)


def bounds_from_status(time: Floats, status: Floats, time2: Floats | None) -> tuple[Floats, Floats]:
    """The bounds that R's ``Surv`` gives to each time and status."""
    if len({len(each) for each in (time, status, time2) if each is not None}) > 1:
        lengths = [len(each) for each in (time, status, time2) if each is not None]
        raise ValueError(f"The times and the status differ in length: {list_values(lengths)}.")
    is_missing = np.isnan(time) | np.isnan(status)
    if (wrong := ~np.isin(status, _CODES) & ~np.isnan(status)).any():
        raise ValueError(
            "status must be 0 (right-censored), 1 (exact), 2 (left-censored) or 3 (between time "
            f"and time2); got {list_values(np.unique(status[wrong]))} in {describe_rows(wrong)}. "
            "The order of the arguments is time, status."
        )
    if time2 is None and 2 in status and not (0 in status or 3 in status):
        raise ValueError(
            "status has only the codes 1 and 2, which R reads in two ways. If 2 is an event and 1 "
            "is right-censored, pass status == 2. If 1 is exact and 2 is left-censored, pass "
            "time2=time."
        )
    is_between = (status == 3) & ~is_missing
    end = np.full(len(time), np.nan) if time2 is None else time2
    if (lacking := is_between & np.isnan(end)).any():
        raise ValueError(
            f"Status 3 means an event between time and time2, but time2 is missing in "
            f"{describe_rows(lacking)}. Supply it. If 3 is a kind of event, pass a flag such as "
            "status == 3."
        )
    is_event = (status == 1) & ~is_missing
    if is_event.any() and not is_between.any() and (end[is_event] > time[is_event]).all():
        raise ValueError(
            "time2 is used only where status is 3, but here it follows time in every row of status "
            "1. If those events lie between the two times, pass 3 * status. A time of entry, as in "
            "R's Surv(start, stop, event), is not a bound."
        )
    lower = np.where(status == 2, -np.inf, time)
    upper = np.select([status == 0, status == 3], [np.inf, end], time)
    return np.where(is_missing, np.nan, lower), np.where(is_missing, np.nan, upper)


def has_codes(values: Floats) -> bool:
    """Whether the values could all be a status."""
    is_code = (np.isin(part, _CODES) | np.isnan(part) for part in (values[:50], values))
    return all(part.all() for part in is_code) and not np.isnan(values).all()


def refuse_status_as_bound(first: Any, second: Any, way_out: str) -> None:
    """Refuse two columns that were given as bounds, if one looks like the status of the other."""
    columns = [as_floats(first, "The lower bound"), as_floats(second, "The upper bound")]
    for given, values, times in zip((first, second), columns, columns[::-1], strict=True):
        if has_codes(values) and (is_marked_as_status(given) or _are_times(values, times)):
            raise status_error(way_out)


def is_marked_as_status(column: Any) -> bool:
    """Whether the column's type or name is that of an event flag."""
    name = str(getattr(column, "name", "")).lower()
    is_named = _STATUS_NAME.search(name) and not _END_NAME.search(name)
    return bool(is_named) or pd.api.types.is_bool_dtype(getattr(column, "dtype", None))


def _are_times(status: Floats, times: Floats) -> bool:
    codes = pd.unique(status[~np.isnan(status)])
    # Real bounds that start at 0 or 1 have open ends, or few others, or others that lie near.
    if len(codes) < 2 or np.isinf(times).any() or np.isnan(times).mean() > 0.1:
        return False
    distinct = pd.unique(times[~np.isnan(times)])
    if len(codes) > 2:
        return len(distinct) > 10 and bool(np.nanmedian(times) > 2 * codes.max())
    is_flag = codes.max() - codes.min() == 1 and codes.max() < 3
    return is_flag and (len(distinct) > 10 or (len(distinct) > 3 and distinct.max() > 5))


def status_error(way_out: str) -> ValueError:
    return ValueError(
        "The target looks like a time and an event flag, not like a lower and an upper bound. For "
        f"censored times, {FROM_STATUS}. If the columns are bounds, {way_out}."
    )
