"""From the models' numbers to the text of each cell."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.messages import list_values
from .columns import Column
from .terms import Term

_MOST_DECIMALS = 7
_DECIMALS = {"Observations": 0, "Log-likelihood": 1, "AIC": 1, "BIC": 1}
_LAST = ["Pseudo-R²", "R²", "McFadden's R²"]


class Row(NamedTuple):
    """A label, and for each model a value with the line that goes under it."""

    label: str
    cells: list[tuple[str, str]]


@dataclass(frozen=True)
class Style:
    below: str | None
    stars: Sequence[float]
    digits: int | None
    labels: Mapping[str, str]

    def cell(self, own: Any, decimals: int) -> tuple[str, str]:
        if own is None:
            return "", ""
        below = ""
        if self.below == "std_error" and not np.isnan(own.std_error):
            below = f"({_number(own.std_error, decimals)})"
        elif self.below == "interval" and not np.isnan(own.lower):
            below = f"[{_number(own.lower, decimals)}, {_number(own.upper, decimals)}]"
        elif self.below == "p_value" and not np.isnan(own.p_value):
            below = "(<0.001)" if own.p_value < 0.001 else f"({own.p_value:.3f})"
        return _number(own.estimate, decimals) + self.marks(own.p_value), below

    def marks(self, p_value: float) -> str:
        return "*" * sum(p_value < limit for limit in self.stars)

    def decimals(self, estimates: Iterable[Any]) -> int:
        """Enough to show two digits of the smallest standard error, and three below 1."""
        if self.digits is not None:
            return self.digits
        sizes = [
            own.std_error if own.std_error > 1e-9 * abs(own.estimate) else abs(own.estimate) / 10
            for own in estimates
            if own is not None
        ]
        least = min((size for size in sizes if 0 < size < np.inf), default=0.1)
        return max(1 - int(np.floor(np.log10(least))), 3 if least < 1 else 0)


def _number(value: float, decimals: int) -> str:
    if np.isnan(value):
        return ""
    return (
        f"{value:.2e}"
        if decimals > _MOST_DECIMALS or abs(value) >= 1e12
        else f"{value:z,.{decimals}f}"
    )


def by_term(frame: pd.DataFrame, read: Callable[[str], Term]) -> dict[Term, Any]:
    """The rows under names by which different models, and different libraries, agree."""
    terms = list(map(read, frame.index))
    if len(set(terms)) < len(terms):
        if (twice := frame.index.duplicated()).any():
            raise ValueError(f"One model has two rows called {list_values(frame.index[twice])}.")
        terms = list(map(Term.whole, frame.index))
    return dict(zip(terms, frame.itertuples(index=False), strict=True))


def estimate_rows(
    terms: list[Term], models: list[dict[Term, Any]], style: Style, by_column: bool = False
) -> list[Row]:
    """Decimals agree along each row or, if the columns are different statistics, down each."""
    of_columns, rows = [style.decimals(model.values()) for model in models], []
    for term in terms:
        own = [model.get(term) for model in models]
        decimals = of_columns if by_column else [style.decimals(own)] * len(own)
        rows.append(Row(term.text(style.labels), list(map(style.cell, own, decimals))))
    return rows


def folded_rows(
    terms: list[Term], models: list[list[Term]], columns: list[Column], style: Style
) -> list[Row]:
    """Whether each model has a long factor, be its levels folded or listed; a smooth's edf."""
    has = [{each for term in model for each in (term, term.without_levels)} for model in models]

    def cell(term: Term, own: set[Term], column: Column) -> tuple[str, str]:
        if term in column.smooths:
            edf, p_value = column.smooths[term]
            return f"edf {edf:.2f}{style.marks(p_value)}", ""
        is_smooth = any(term in each.smooths for each in columns)
        return "Yes" if term in own else "" if is_smooth else "No", ""

    return [
        Row(term.text(style.labels), [cell(term, *each) for each in zip(has, columns, strict=True)])
        for term in terms
    ]


def statistic_names(columns: list[Column]) -> list[str]:
    names = [name for c in columns for name, value in c.statistics.items() if _is_known(value)]
    order = ["Model", *_DECIMALS, *_LAST]
    return sorted(dict.fromkeys(names), key=lambda name: order.index(name) if name in order else -1)


def statistic_rows(names: list[str], columns: list[Column], style: Style) -> list[Row]:
    def text(name: str, value: Any) -> str:
        if not _is_known(value):
            return ""
        if isinstance(value, bool | np.bool_):
            return "Yes" if value else "No"
        decimals = 0 if isinstance(value, Integral) else _DECIMALS.get(name, 3)
        return value if isinstance(value, str) else _number(value, decimals)

    return [
        Row(
            style.labels.get(name, name),
            [(text(name, c.statistics.get(name)), "") for c in columns],
        )
        for name in names
    ]


def _is_known(value: Any) -> bool:
    return isinstance(value, str) or (value is not None and bool(np.isfinite(value)))


def shared_notes(names: list[str], columns: list[Column]) -> list[str]:
    """Each note once, after the models that it concerns unless it concerns all."""
    found: dict[str, str] = {}
    for note in dict.fromkeys(note for column in columns for note in column.notes):
        own = [name for name, column in zip(names, columns, strict=True) if note in column.notes]
        prefix = "" if len(own) == len(names) else f"For {', '.join(own)} only:"
        found[prefix] = f"{found.get(prefix, prefix)} {note}".strip()
    return [found[prefix] for prefix in sorted(found, key=bool)]
