"""Rows are paired by position. Warn where a pandas index suggests that this is a mistake."""

import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import pandas as pd

_REORDERED = "The index of {} names the same rows as that of {}, but in another order."
_WAYS_OUT = (
    "To pair them by that index, reorder it with .loc; to pair them in order, pass .to_numpy()."
)


def labels_of(values: Any) -> pd.Index | None:
    """The index of a pandas Series or frame. Nothing else labels its rows."""
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def is_reordered(one: pd.Index, other: pd.Index) -> bool:
    """Whether two indexes hold the same labels, in another order."""
    if len(one) != len(other) or one.equals(other):
        return False
    one, other = one.to_flat_index(), other.to_flat_index()
    return not one.equals(other) and bool(one.isin(other).all() and other.isin(one).all())


def check_order(
    given: Mapping[str, Any], labels: pd.Index | None = None, *, refuse: bool = False
) -> None:
    """Warn, or refuse, if named values pair in one way by index and in another by position.

    ``labels`` are those of X, if it has any.
    """
    seen = {} if labels is None else {"X": labels}
    for name, values in given.items():
        if (own := labels_of(values)) is None:
            continue
        for earlier, index in seen.items():
            if is_reordered(own, index):
                message = _REORDERED.format(name, earlier)
                if refuse:
                    raise ValueError(f"{message} {_WAYS_OUT}")
                message += f" The rows were paired by position. {_WAYS_OUT}"
                warnings.warn(message, stacklevel=_callers_level())
                return
        if not any(own.equals(index) for index in seen.values()):
            seen[name] = own


def _callers_level() -> int:
    """The level of the user's own line. Python shows a warning only once for each line."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").startswith(("ritstats.", "contextlib")):
        frame, level = frame.f_back, level + 1
    return level
