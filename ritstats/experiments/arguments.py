"""Arguments that the experiments share: lists, and things given by name."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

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
