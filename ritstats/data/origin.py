"""A clock that starts somewhere in an interval, which makes y a doubly censored delay.

The target and any truncation window are given on the calendar. They are read as the least and the
greatest delay, so that whatever needs only bounds on y can use them as they are.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats, Mask
from .intervals import Intervals

if TYPE_CHECKING:
    from .sample import Rows, Sample

ORIGIN_ENDS = ("the lower end of origin", "the upper end of origin")


def origin_columns(origin: Any) -> dict[str, Any]:
    """The two ends, as further ``numbers`` for ``read_sample`` or ``read_rows``."""
    if origin is None:
        return {}
    ends = origin if isinstance(origin, tuple | list) or np.ndim(origin) > 1 else (origin, origin)
    if not isinstance(ends, tuple | list) or len(ends) != 2 or any(end is None for end in ends):
        raise ValueError(
            "origin must be a pair (lower, upper), each a column name, an array or a number, such "
            'as origin=("first_exposure", "last_exposure"). Neither end may be open: give the '
            "earliest and the latest time at which the clock could have started."
        )
    return dict(zip(ORIGIN_ENDS, ends, strict=True))


def delays(
    lower: Floats, upper: Floats, numbers: Mapping[str, Floats], name_rows: Callable[[Mask], str]
) -> tuple[Floats, Floats]:
    """The least and greatest time from each row's origin, if it has one, to these bounds."""
    if ORIGIN_ENDS[0] not in numbers:
        return lower, upper
    first, last = (numbers[name] for name in ORIGIN_ENDS)
    if (reversed_ := first > last).any():
        raise ValueError(
            f"The origin's lower end is above its upper end in {name_rows(reversed_)}, as in "
            f"({first[reversed_][0]:g}, {last[reversed_][0]:g}). Correct or swap them."
        )
    is_known = np.isfinite(last - first)
    return np.where(is_known, lower - last, np.nan), np.where(is_known, upper - first, np.nan)


def since_origin(
    target: Intervals, numbers: Mapping[str, Floats], name_rows: Callable[[Mask], str]
) -> Intervals:
    """``delays``, for a target."""
    ends = delays(target.lower, target.upper, numbers, name_rows)
    return Intervals(*ends, target.closed).with_index(target.index)


def measured_from_origin(sample: "Sample", given: Mapping[str, Any]) -> "Sample":
    """The sample with the delay as its target, and a recipe that reads new rows likewise."""
    if ORIGIN_ENDS[0] not in given:
        return sample
    if getattr(sample.recipe.target, "is_logged", False):
        raise ValueError(
            "With origin=, the target is a time on the calendar, whose log says nothing of the "
            "delay. Leave the log out, and choose a family of log y, such as 'lognormal'."
        )
    is_column = any(isinstance(given[name], str) for name in ORIGIN_ENDS)
    if is_column and getattr(sample.recipe.target, "is_rescaled", False):
        raise ValueError(
            "The formula changes the unit of the target, but not that of origin=. Convert the "
            "columns of both to one unit first, and name them as they are."
        )
    ends = {name: given[name] if np.isscalar(given[name]) else None for name in ORIGIN_ENDS}
    target = since_origin(sample.target, sample.numbers, sample.name_rows)
    return replace(sample, recipe=replace(sample.recipe, origin=ends), target=target)


def origin_width(rows: "Rows") -> Floats | None:
    """The width of each row's origin; None if every origin is known exactly."""
    if ORIGIN_ENDS[0] not in rows.numbers:
        return None
    width = rows.numbers[ORIGIN_ENDS[1]] - rows.numbers[ORIGIN_ENDS[0]]
    return width if width.any() else None


def describe_origin(rows: "Rows") -> dict[str, str]:
    """What a summary says of the origin."""
    if (width := origin_width(rows)) is None:
        return {"Origin": "exact"} if ORIGIN_ENDS[0] in rows.numbers else {}
    return {"Origin": f"uniform on an interval in {np.count_nonzero(width):,} rows"}
