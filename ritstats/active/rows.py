"""The user's ways of naming rows: a mask, positions or an earlier selection."""

from collections.abc import Set
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Mask, Positions
from ..data.design import Table
from ..data.messages import list_values
from ..data.order import check_order
from .features import index_of
from .result import Selection

_BY_LABEL = "For index labels use X.index.get_indexer(labels)."


def read_positions(rows: Any, table: Table, name: str) -> Positions:
    """Positions in the table, in the order given, from positions or a boolean mask."""
    if rows is None:
        return np.empty(0, np.intp)
    if isinstance(rows, Selection):
        rows = rows.indices
    n, given = len(table), np.atleast_1d(list(rows) if isinstance(rows, Set) else rows)
    if given.dtype == object:
        given = np.array(given.tolist())
    if given.dtype == bool:
        if given.shape != (n,):
            raise ValueError(f"As a mask, {name} needs shape ({n},); got {given.shape}.")
        check_order({"X": table.frame, name: rows})
        return np.flatnonzero(given)
    if given.ndim != 1:
        raise ValueError(f"{name} must be one flat list of positions; got shape {given.shape}.")
    if given.size and given.dtype.kind not in "iu":
        raise ValueError(
            f"{name} must be a boolean mask or whole-number positions in X; got "
            f"{list_values(given, 3)}. {_BY_LABEL}"
        )
    if (outside := (given < 0) | (given >= n)).any():
        raise ValueError(
            f"{name} has {list_values(given[outside])}, but the positions in X are 0 to {n - 1}. "
            f"{_BY_LABEL}"
        )
    if len(given) == n > 2 and given.max() <= 1:
        raise ValueError(
            f"{name} has a 0 or 1 for every row, which would mean rows 0 and 1. If it is a mask, "
            "convert it with .astype(bool)."
        )
    positions = given.astype(np.intp)
    if isinstance(rows, pd.Index) and _are_labels_of_other_rows(positions, table):
        raise ValueError(
            f"{name} is a pandas Index, and its values name other rows of X as labels than as "
            f"positions. {_BY_LABEL} If they are positions, pass .to_numpy()."
        )
    return positions


def read_mask(rows: Any, table: Table, name: str) -> Mask:
    """The same rows as a mask."""
    mask = np.zeros(len(table), bool)
    mask[read_positions(rows, table, name)] = True
    return mask


def _are_labels_of_other_rows(positions: Positions, table: Table) -> bool:
    numbers, index = pd.Index(positions), index_of(table)
    return not numbers.equals(index[positions]) and bool(numbers.isin(index.to_flat_index()).all())
