"""Rows are paired by position. Refuse pandas inputs whose indexes pair them in another way.

Aligning by label would be no safer: an index that was reset after a sort looks like any other.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from .dask_input import refuse_dask
from .messages import list_values


def labels_of(values: Any) -> pd.Index | None:
    """The pandas index of a Series, a frame, a dict of Series, or what was read from them."""
    if isinstance(values, dict):
        return next((own for own in map(labels_of, values.values()) if own is not None), None)
    index = getattr(values, "index", None)
    return index if isinstance(index, pd.Index) else None


def check_order(given: Mapping[str, Any]) -> None:
    """Refuse the arguments of one call if their indexes disagree on the order of the rows."""
    refuse_dask(*given.values())
    seen: dict[str, pd.Index] = {}
    for name, values in given.items():
        index = labels_of(values)
        if index is None or any(map(index.equals, seen.values())):
            continue
        for earlier, other in seen.items():
            if len(index) == len(other):
                _refuse_moved_labels(name, index.to_flat_index(), earlier, other.to_flat_index())
        seen[name] = index


def _refuse_moved_labels(name: str, index: pd.Index, earlier: str, other: pd.Index) -> None:
    codes, labels = index.append(other).factorize(use_na_sentinel=False)
    own, theirs = codes.reshape(2, -1)
    shared = np.all([np.bincount(each, minlength=len(labels)) for each in (own, theirs)], axis=0)
    moved = (own != theirs) & (shared[own] | shared[theirs])
    if not moved.any():
        return
    if shared.all():
        fault = f"names the same rows as that of {earlier}, but in another order"
        by_label = f"reorder the data of {name} with .loc[index], where index is that of {earlier}"
    elif any(each.equals(pd.RangeIndex(len(each))) for each in (index, other)):
        return  # a default index names no rows
    else:
        first = moved.argmax()
        label = list_values(labels[[own[first] if shared[own[first]] else theirs[first]]])
        fault = (
            f"and that of {earlier} have the label {label} in different positions, as when "
            "different rows were dropped from each"
        )
        by_label = "keep the rows that both have, as with a, b = a.align(b, join='inner', axis=0)"
    if not (index.is_unique and other.is_unique):
        by_label = "merge them into one frame on a key that is unique"
    raise ValueError(
        f"The index of {name} {fault}. If the labels identify the rows, {by_label}. If the rows "
        f"are already in the same order, pass {name} without its index, as with .to_numpy()."
    )
