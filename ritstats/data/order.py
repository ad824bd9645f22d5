"""Rows are paired by position. Refuse pandas objects whose index says that this is a mistake."""

from collections.abc import Mapping
from typing import Any

import pandas as pd


def labels_of(values: Any) -> pd.Index | None:
    """The index of a pandas Series or frame. Nothing else labels its rows."""
    return values.index if isinstance(values, pd.Series | pd.DataFrame) else None


def is_reordered(one: pd.Index, other: pd.Index) -> bool:
    """Whether two indexes hold the same labels, in another order."""
    if len(one) != len(other) or one.equals(other):
        return False
    one, other = one.to_flat_index(), other.to_flat_index()
    return not one.equals(other) and bool(one.isin(other).all() and other.isin(one).all())


def check_order(given: Mapping[str, Any], labels: pd.Index | None = None) -> None:
    """Refuse named values that pair in one way by index and in another by position.

    ``labels`` are those of X, if it has any.
    """
    seen = {} if labels is None else {"X": labels}
    for name, values in given.items():
        if (own := labels_of(values)) is None:
            continue
        for earlier, index in seen.items():
            if is_reordered(own, index):
                raise ValueError(
                    f"The index of {name} names the same rows as that of {earlier}, but in another "
                    "order. To pair them by that index, reorder it with .loc; to pair them in "
                    "order, pass .to_numpy()."
                )
        if not any(own.equals(index) for index in seen.values()):
            seen[name] = own
