"""How error messages name rows and values."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

_MOST_SHOWN = 8


def list_values(values: Iterable[Any], most: int = _MOST_SHOWN) -> str:
    """Quote the first few values and count the rest."""
    items = values if isinstance(values, Sequence | np.ndarray | pd.Index) else list(values)
    shown = ", ".join(repr(v.item() if isinstance(v, np.generic) else v) for v in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def name_contrast(first: Any, sign: str, second: Any) -> str:
    """Such as ``b - a``. A level that holds the sign itself, as ``18 - 29`` does, is enclosed."""
    names = [f"{v:.10g}" if isinstance(v, float) else str(v) for v in (first, second)]
    return f" {sign} ".join(f"({name})" if f" {sign} " in name else name for name in names)


def describe_rows(rows: Any, index: pd.Index | None = None) -> str:
    """Name rows, given as a mask or as positions, with their labels where those differ."""
    rows = np.asarray(rows)
    positions = np.flatnonzero(rows) if rows.dtype == bool else rows
    text = f"{'row' if len(positions) == 1 else 'rows'} {list_values(positions)}"
    if index is None or index.equals(pd.RangeIndex(len(index))):
        return text
    return f"{text} (by position; index {list_values(index[positions])})"


def unknown_columns(names: Sequence[Any], columns: Iterable[Any]) -> ValueError:
    """The error for columns that a frame lacks, with the likely misspellings."""
    known = [str(column) for column in columns]
    folded = {column.casefold(): column for column in known}
    close = [folded[m] for n in names for m in get_close_matches(str(n).casefold(), folded, 1)]
    hint = f"Did you mean {list_values(close)}?" if close else f"It has {list_values(known, 20)}."
    if len(known) == 1 and (mark := re.search("[;,|\t]", known[0])):
        hint = f"Its only column is {known[0]!r}. Read the file with sep={mark[0]!r}."
    elif not close and any(column.startswith("Unnamed: 1") for column in known):
        hint += " If the file has lines above its header, read it with skiprows=."
    return ValueError(f"The data have no column {list_values(names)}. {hint}")


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    """Refuse an argument that is not among its choices."""
    choices = list(choices)
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {list_values(choices, 30)}; got {value!r}.")


def read_flag(name: str, value: Any) -> bool:
    """Return True or False, and refuse anything else, such as the text "False"."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False; got {value!r}.")
    return bool(value)


def check_number(
    name: str, value: Any, low: float = -np.inf, high: float = np.inf, *, above: bool = False
) -> float:
    """Return a finite number in [low, high], or in (low, high] with ``above``."""
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if is_number and np.isfinite(value) and low <= value <= high and not (above and value == low):
        return float(value)
    limits = [f"{'above' if above else 'at least'} {low:g}"] if low > -np.inf else []
    limits += [f"at most {high:g}"] if high < np.inf else []
    wanted = ", ".join(["a finite number", *limits])
    raise ValueError(f"{name} must be {wanted}; got {value!r}.")


def read_count(name: str, value: Any, least: int = 1) -> int:
    """Return a whole number of at least ``least``, which may be written as 1e8."""
    is_number = isinstance(value, int | float | np.integer | np.floating)
    if isinstance(value, bool) or not (is_number and float(value).is_integer() and value >= least):
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def list_kinds(counts: dict[str, int]) -> str:
    """The result of ``Intervals.count_kinds``, in the usual terms of censoring."""
    terms = {
        "bounded": "interval-censored",
        "open below": "left-censored",
        "open above": "right-censored",
    }
    return ", ".join(f"{n:,} {terms.get(kind, kind)}" for kind, n in counts.items() if n)
