"""Arguments that the experiments share: things given by name, and covariates of any kind."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Positions
from ..data.frames import as_frame
from ..data.messages import check_choice, list_values


def named(given: Any, what: str, known: Any, look_up: Callable[[str], Any]) -> dict[str, Any]:
    """A dict from a dict, a name or a list of names."""
    if not isinstance(given, Mapping):
        names = [given] if isinstance(given, str) or not np.iterable(given) else list(given)
        for name in names:
            check_choice(f"Unless it is a dict, each of {what}", name, known)
        given = {name: look_up(name) for name in names}
    if not given:
        raise ValueError(f"{what} is empty.")
    return dict(given)


def as_rows(X: Any) -> Any:
    """``X`` as a pandas object or an array, whatever its rows hold."""
    if isinstance(X, pd.Series | np.ndarray):
        return X
    if hasattr(X, "toarray"):
        raise TypeError("Sparse input is not supported. Convert it with X.toarray().")
    if (frame := as_frame(X)) is not None:
        return frame
    if isinstance(X, list | tuple) and not _stacks(X):
        return np.fromiter(X, dtype=object, count=len(X))
    rows = np.asarray(X)
    return np.array(X, dtype=object) if rows.dtype.kind == "U" else rows  # numbers stay numbers


def _stacks(rows: Sequence[Any]) -> bool:
    """Whether one array holds them unchanged. An image has its own size, pixel type and palette."""
    if all(isinstance(row, np.ndarray) for row in rows):
        return len({(row.shape, row.ndim > 1 and row.dtype.str) for row in rows}) <= 1
    try:
        return np.ndim(rows) <= 2
    except ValueError:  # unequal lengths
        return False


def take(X: Any, rows: Positions) -> Any:
    """Some rows of what ``as_rows`` returned, by position."""
    return X[rows] if isinstance(X, np.ndarray) else X.iloc[rows]


def listed(given: Any, what: str, distinct: bool = True) -> list[Any]:
    """A list from one value or several."""
    several = isinstance(given, list | tuple | set | range | np.ndarray | pd.Series | pd.Index)
    if not (values := list(given) if several else [given]):
        raise ValueError(f"{what} is empty.")
    return list(dict.fromkeys(values)) if distinct else values


def having(rows: pd.DataFrame, column: str, value: Any) -> pd.DataFrame:
    """The results with that value in that column, which must be some."""
    if not (found := rows[column] == value).any():
        ran = list_values(rows[column].unique(), 20)
        raise ValueError(f"There are no results for {column} {value!r}; there are for {ran}.")
    return rows[found]
