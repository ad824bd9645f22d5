"""The record of how a column was read: for the user to see, and for a fit to read new rows by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from .labels import Options
from .ladder import Ladder
from .spelling import show_interval
from .typed import Typed
from .units import units_in

_MOST_KEPT = 1000  # of brackets, and of exact values


@dataclass(frozen=True)
class Legend:
    """The labels of a column with their bounds. Of very many, it holds a sample of each pattern."""

    labels: list[Any]
    bounds: Floats  # rows: lower and upper
    counts: np.ndarray
    closed: Any
    unit: str | None
    value_labels: dict[Any, str]
    text: str

    @classmethod
    def of(cls, typed: Typed, table: Floats, closed: str, text: str) -> "Legend":
        labels = typed.labels
        # A label without rows was not checked as the others were, unless it is a bracket.
        is_range = table[0] < table[1]
        is_other = ~is_range & ((labels.counts > 0) | typed.is_given)
        firsts = np.array([group.members[0] for group in typed.groups], np.intp)
        parts = [firsts[(is_range | is_other)[firsts]], *map(np.flatnonzero, (is_range, is_other))]
        kept = np.unique(np.concatenate([part[:_MOST_KEPT] for part in parts]))
        keys = (
            [labels.key(at) for at in kept] if not labels.is_text else labels.values[kept].tolist()
        )
        named = dict(labels.value_labels)
        return cls(keys, table[:2, kept], labels.counts[kept], closed, typed.unit, named, text)

    def to_dict(self) -> dict[str, Any]:
        """The fields as lists, text and numbers. Saved networks hold this, so it may only grow."""
        return vars(self) | {"bounds": self.bounds.tolist(), "counts": self.counts.tolist()}

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Legend":
        arrays: dict[str, Any] = {name: np.array(fields[name]) for name in ("bounds", "counts")}
        return cls(**fields | arrays)

    def positions_of(self, values: np.ndarray) -> Positions:
        """Where each value is among the labels, or -1."""
        place = {label: at for at, label in enumerate(self.labels)}
        if len(values) > 10 * _MOST_KEPT:
            known = pd.Index(list(place), dtype=object).get_indexer(pd.Index(values, dtype=object))
            return np.append(list(place.values()), -1).astype(np.intp)[known]
        return np.array([place.get(value, -1) for value in values.tolist()], np.intp)

    def to_frame(self) -> pd.DataFrame:
        names = [self.value_labels.get(label, label) for label in self.labels]
        columns = {"lower": self.bounds[0], "upper": self.bounds[1], "rows": self.counts}
        table = pd.DataFrame(columns, index=pd.Index(names, dtype=object, name="label"))
        return table.sort_values(["lower", "upper"], kind="stable")


def describe_reading(
    typed: Typed, ladder: Ladder, table: Floats, closed: str, options: Options
) -> str:
    """One line for the summary of a fit, with the label that is furthest from how it was typed."""
    in_use = (typed.labels.counts > 0) & ~np.isnan(table[0])
    is_range = in_use & (table[0] < table[1])
    was_reread = in_use & (ladder.table[:2] != typed.table[:2]).any(axis=0)
    was_closed = in_use & (table[:2] != ladder.table[:2]).any(axis=0)
    if options.dilution is not None:
        how = f"as steps of a {options.dilution:g}-fold dilution"
    elif was_closed.any():
        how = "with gaps closed"
    else:
        is_ladder = ladder.holds and not ladder.has_exact_amounts
        how = "as one ladder" if is_ladder or was_reread.any() else "as typed"
    count = int(in_use.sum())
    parts = [f"{count:,} {'label' if count == 1 else 'labels'} read {how}"]
    if units_in(typed.groups) - {typed.unit} and typed.unit:
        parts[0] += f", converted to the unit {typed.unit!r}"
    is_bounded = is_range & np.isfinite(table[:2]).all(axis=0)
    for shown in (was_reread, was_closed & is_bounded, is_bounded, is_range):
        if shown.any():
            at = np.flatnonzero(shown)[table[0, shown].argmin()]
            bounds = show_interval(table[0, at], table[1, at], closed)
            parts.append(f"{typed.labels.quote(at)} is {bounds}")
            break
    return "; ".join(parts)
