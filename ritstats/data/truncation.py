"""Truncation: the window in which a row's outcome had to lie for the row to be in the data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Floats
from .origin import delays, origin_width

if TYPE_CHECKING:
    from .sample import Rows

_TYPICAL = 24  # windows
WINDOW_ENDS = ("the lower end of truncation", "the upper end of truncation")
Window = tuple[Floats, Floats]


def truncation_columns(truncation: Any) -> dict[str, Any]:
    """The two ends, as further ``numbers`` for ``read_sample`` or ``read_rows``."""
    if truncation is None:
        return {}
    if not isinstance(truncation, tuple | list) or len(truncation) != 2:
        raise ValueError(
            "truncation must be a pair (lower, upper), each a column name, an array, a number or "
            'None. For delayed entry, pass truncation=("entry", None).'
        )
    return dict(zip(WINDOW_ENDS, truncation, strict=True))


def window_of(rows: "Rows") -> Window | None:
    """Each row's window, with infinite ends where it is open; None if no row is truncated.

    With an origin, it runs from the least to the greatest delay that the window allows.
    """
    if not (given := [rows.numbers[name] for name in WINDOW_ENDS if name in rows.numbers]):
        return None
    lower, upper = (
        rows.numbers.get(name, np.full_like(given[0], end))
        for name, end in zip(WINDOW_ENDS, (-np.inf, np.inf), strict=True)
    )
    if (empty := lower >= upper).any():
        raise ValueError(
            f"The truncation window is empty in {rows.name_rows(empty)}, as in "
            f"({lower[empty][0]:g}, {upper[empty][0]:g}). Give it as (lower, upper)."
        )
    return delays(lower, upper, rows.numbers, rows.name_rows)


def inside_window(lower: Floats, upper: Floats, rows: "Rows") -> tuple[Floats, Floats]:
    """The part of each interval that lies in its window. A row that has none is an error."""
    if (window := window_of(rows)) is None:
        return lower, upper
    start, stop = np.maximum(lower, window[0]), np.minimum(upper, window[1])
    least, rounding = origin_width(rows), 0.0
    if least is not None:  # the delays of an exact event are this far apart
        rounding = np.nan_to_num(4 * np.finfo(float).eps * np.fmax(abs(start), abs(stop)), posinf=0)
    room, before = (
        end - begin - (0.0 if least is None else least)
        for begin, end in [(start, stop), (lower, upper)]
    )
    if (outside := (room < -rounding) | ((room <= rounding) & (before > rounding))).any():
        first = outside.argmax()
        raise ValueError(
            f"The target lies outside its truncation window in {rows.name_rows(outside)}: "
            f"({lower[first]:g}, {upper[first]:g}) could not have been seen in "
            f"({window[0][first]:g}, {window[1][first]:g}). Measure both from the same origin, "
            "or remove those rows. A detection limit censors rather than truncates: give it as "
            "an open end of the target."
        )
    return start, stop


def describe_truncation(rows: "Rows") -> dict[str, str]:
    """What a summary says of the truncation."""
    if (window := window_of(rows)) is None:
        return {}
    counts = zip(
        ("left", "right"), (np.count_nonzero(np.isfinite(end)) for end in window), strict=True
    )
    return {
        "Truncated": ", ".join(f"{n:,} rows on the {side}" for side, n in counts if n) or "none"
    }


def typical_windows(window: Window, weight: Floats) -> tuple[Floats, Floats]:
    """A few windows that stand for all, as rows of two ends, and how often each occurs."""
    order = np.lexsort(window[::-1])
    total = np.cumsum(weight[order])
    typical = order[np.searchsorted(total, (np.arange(_TYPICAL) + 0.5) * total[-1] / _TYPICAL)]
    windows, counts = np.unique(np.column_stack(window)[typical], axis=0, return_counts=True)
    return windows, counts.astype(float)
