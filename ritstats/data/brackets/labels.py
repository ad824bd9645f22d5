"""What the reader is given: a column's distinct labels, and the user's arguments."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ..messages import check_number
from .spelling import LONGEST, tidy
from .vocabulary import SIZES, UNITS, singular

MOST_LISTED = 50

# What a label stands for: its bounds (NaN if it is missing), or other text to read in its place.
Meaning = tuple[float, float] | str


@dataclass(frozen=True)
class Labels:
    """The distinct values of a column, in any order.

    Attributes
    ----------
    values : array
        Text and numbers.
    counts : array
        The rows that hold each. A label without rows only helps to read the others.
    value_labels : dict
        The text that a file gives for each code.
    is_coded : bool
        Whether a number among brackets is likely to be a code that lacks its label.
    name_rows : function, optional
        Names the rows that hold the labels at some positions.
    """

    values: np.ndarray
    counts: np.ndarray
    value_labels: Mapping[Any, str] = field(default_factory=dict)
    is_coded: bool = False
    name_rows: Callable[[Positions], str] | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def is_text(self) -> bool:
        return pd.api.types.infer_dtype(self.values, skipna=False) == "string"

    @cached_property
    def is_number(self) -> Mask:
        if self.values.dtype != object or self.is_text:
            return np.full(len(self), self.values.dtype.kind in "fiu")
        return np.array([is_number(value) for value in self.values], dtype=bool)

    def beside(self, others: list[Any]) -> "Labels":
        """These labels, and after them those of ``others`` that are new, without rows."""
        new = pd.Index(others, dtype=object).unique()
        new = new[~new.isin(self.values)].to_numpy()
        values = np.concatenate([self.values, new], dtype=object) if len(new) else self.values
        return replace(self, values=values, counts=np.pad(self.counts, (0, len(new))))

    def key(self, position: int) -> Any:
        """The label as the user would write it in ``labels=``."""
        value = self.values[position]
        if is_number(value):
            return int(value) if float(value).is_integer() else float(value)
        return str(value)

    def quote(self, position: int) -> str:
        label = self.value_labels.get(self.key(position), self.key(position))
        return repr(f"{label[:LONGEST]}..." if len(str(label)) > LONGEST else label)

    def in_use(self, members: Any) -> Positions:
        """Those of some labels, given by position or by a mask, that have rows."""
        members = np.asarray(members)
        members = np.flatnonzero(members) if members.dtype == bool else members.astype(np.intp)
        return members[self.counts[members] > 0]

    def describe(self, members: Any) -> str:
        """Some labels with their counts, commonest first, and the rows that hold them."""
        members = np.unique(self.in_use(members) if len(self.in_use(members)) else members)
        shown = members[np.argsort(-self.counts[members], kind="stable")[:MOST_LISTED]]
        items = [f"{self.quote(position)} ({self.counts[position]:,})" for position in shown]
        items += [f"and {len(members) - len(shown):,} more"] * (len(members) > len(shown))
        if self.name_rows and self.counts[members].any():
            items.append(f"in {self.name_rows(members)}")
        return ", ".join(items)

    def argument(self, members: Any, bounds: Floats | list[str]) -> str:
        """The argument ``labels=`` for some labels, ready to be pasted.

        ``bounds`` has the lower and upper bounds of all labels as rows, or is text for each member.
        """
        shown = members[:MOST_LISTED]
        texts = bounds if isinstance(bounds, list) else [_show(bounds[:2, at]) for at in shown]
        items = [f"{self.key(at)!r:.{LONGEST}}: {t}" for at, t in zip(shown, texts, strict=False)]
        return f"labels={{{', '.join(items + ['...'] * (len(members) > MOST_LISTED))}}}"

    def ask_for_bounds(self, members: Positions) -> str:
        """The way out for labels that are either non-answers or brackets."""
        example = self.argument(members[:1], ["(lower, upper)"])
        return (
            f"List non-answers in na_values=, and give the bounds of any others, as in {example}."
        )

    def ask_to_choose(self, members: Positions, *readings: Floats) -> str:
        """The way out for labels that have rival readings."""
        valid = [table for table in readings if (table[0] <= table[1])[members].all()]
        choices = " or ".join(self.argument(members, table) for table in valid)
        return f"{self.describe(members)}. Pass the reading that is right: {choices}."


def _show(ends: Floats) -> str:
    lower, upper = (f"{end:.12g}" if np.isfinite(end) else "None" for end in ends)
    return lower if ends[0] == ends[1] else f"({lower}, {upper})"


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def key_of(label: Any) -> str:
    """The form in which a label is looked up: in any letter case, and 9.0 as 9."""
    if is_number(label):
        return str(int(label)) if float(label).is_integer() else repr(float(label))
    return tidy(str(label)[: 10 * LONGEST])


@dataclass(frozen=True)
class Options:
    """The arguments of ``Intervals.parse``, checked."""

    meanings: Mapping[str, Meaning]
    decimal: str | None
    thousands: str | None
    close_gaps: bool | None
    dilution: float | None
    unit: str | None

    @classmethod
    def read(
        cls,
        na_values: Any = None,
        decimal: str | None = None,
        thousands: str | None = None,
        close_gaps: bool | None = None,
        dilution: float | None = None,
        labels: Mapping[Any, Any] | None = None,
        unit: str | None = None,
    ) -> "Options":
        if dilution is not None:
            check_number("dilution", dilution, 1, above=True)
        if labels is not None and not hasattr(labels, "items"):
            raise ValueError(
                f"labels must be a dict, such as {{'Loss': (None, 0)}}; got {labels!r:.200}."
            )
        given = [] if labels is None else labels.items()
        meanings = {key_of(label): _read_meaning(label, meaning) for label, meaning in given}
        absent = na_values if pd.api.types.is_list_like(na_values) else [na_values]
        meanings |= {key_of(v): (np.nan, np.nan) for v in ["", *absent] if v is not None}
        return cls(
            meanings, *_read_marks(decimal, thousands), close_gaps, dilution, _read_unit(unit)
        )


def _read_meaning(label: Any, meaning: Any) -> Meaning:
    if isinstance(meaning, str):
        return meaning
    if isinstance(meaning, pd.Interval):
        meaning = meaning.left, meaning.right
    ends = list(meaning) if pd.api.types.is_list_like(meaning) else [meaning, meaning]
    if len(ends) == 2 and all(end is None or is_number(end) for end in ends):
        lower, upper = np.array(ends, dtype=float)
        if np.isnan(lower) and np.isnan(upper):
            return np.nan, np.nan
        lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
        if lower < upper or (lower == upper and np.isfinite(lower)):
            return float(lower), float(upper)
    raise ValueError(
        f"labels gives {label!r} the meaning {meaning!r}. Give (lower, upper) with None for an "
        "open end, one number for an exact value, or a bracket as text."
    )


def _read_marks(decimal: str | None, thousands: str | None) -> tuple[str | None, str | None]:
    group = thousands if not thousands else tidy(thousands) or " "
    point = decimal or ("," if group == "." else ".")
    if point not in (".", ",") or group not in {".", ",", " ", "'", "", None} - {point}:
        raise ValueError(
            "decimal must be '.' or ',', and thousands a different mark among '.', ',', ' ' and "
            f'"\'"; got decimal={decimal!r} and thousands={thousands!r}.'
        )
    return (None, None) if decimal is None and thousands is None else (point, group)


def _read_unit(unit: str | None) -> str | None:
    name = UNITS.get(singular(key_of(unit)))
    if unit is not None and not any(name in sizes for sizes in SIZES):
        known = ", ".join(name for sizes in SIZES for name in sizes)
        raise ValueError(f"unit must be one of {known}; got {unit!r}.")
    return name
