"""Random effects in the data: each row's group, and the columns whose effects vary by group."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from ..frames import (
    as_factor,
    combine_factors,
    refuse_respelled,
    refuse_twin_levels,
    select_columns,
)
from ..messages import list_values
from .base import Design
from .group_terms import GroupTerm
from .table import Table
from .variables import whole_if_possible

_MOST_EFFECTS = 12  # in one term, whose covariance then has 78 parameters


class Groups(NamedTuple):
    """One grouping term in some rows.

    Attributes
    ----------
    Z : array of shape (n, q)
        The columns whose effects vary, without the intercept.
    codes : array of shape (n,)
        Each row's position among the term's ``levels``; -1 if its group is new or was not given.
    """

    Z: Floats
    codes: Positions

    def take(self, rows: Any) -> "Groups":
        return Groups(self.Z[rows], self.codes[rows])


class Grouping:
    """The recipe for one term such as ``(1 + x | g)``.

    Attributes
    ----------
    term : GroupTerm
    design : Design
        Of the left of the bar.
    levels : Index or None
        The fitted groups, once learned. For ``a:b`` it is a MultiIndex.
    """

    def __init__(self, term: GroupTerm, design: Design) -> None:
        self.term, self.design = term, design
        self.levels: pd.Index | None = None

    @property
    def name(self) -> str:
        """The grouping factor, such as ``"school:room"``."""
        return ":".join(self.term.factor)

    @property
    def labels(self) -> pd.Index:
        """``levels``, with the parts of a combination joined by colons."""
        assert self.levels is not None
        if self.levels.nlevels == 1:
            return self.levels.rename(self.name)
        return pd.Index([":".join(map(str, parts)) for parts in self.levels], name=self.name)

    def read(self, table: Table) -> dict[str, pd.Categorical]:
        """The factor's columns in all rows. New data may lack them."""
        frame, names = table.need_frame("A formula"), list(self.term.factor)
        if self.levels is not None and not set(names) <= set(frame.columns):
            return {}
        found = {}
        for name, column in select_columns(frame, names).items():
            found[name] = as_factor(column, f"Column {name!r}")
            if self.levels is None:
                refuse_twin_levels(column, found[name], name)
            elif column.dtype != "category":
                refuse_respelled(
                    found[name].categories,
                    self.levels.unique(names.index(name)),
                    name,
                    "the fit saw",
                )
        return found

    def learn(self, columns: Mapping[str, pd.Categorical], n_rows: int) -> Positions:
        """Fix the levels from complete rows, whose design is learned, and return their codes."""
        count = 1 if self.term.is_absorbed else len(self.design.terms)
        if not 0 < count <= _MOST_EFFECTS:
            raise ValueError(
                f"{self.term} gives each group {count:,} effects; there must be 1 to "
                f"{_MOST_EFFECTS}. The groups go right of the bar, as in (1 + x | g). For an "
                "effect of each level of a factor f in each group, write (1 | g/f)."
            )
        codes, self.levels = self._combine(columns)
        return codes

    def encode(self, columns: Mapping[str, pd.Categorical], n_rows: int) -> Positions:
        """The codes of complete new rows."""
        assert self.levels is not None
        if not (n_rows and set(self.term.factor) <= set(columns)):
            return np.full(n_rows, -1)
        codes, levels = self._combine(columns)
        places = self.levels.get_indexer(levels)
        for j, name in enumerate(self.term.factor if (places < 0).any() else ()):
            new, old = (each.get_level_values(j).unique() for each in (levels, self.levels))
            if (retyped := ~new.isin(old) & new.astype(str).isin(old.astype(str))).any():
                raise ValueError(
                    f"{name!r} has {list_values(new[retyped])}, which the fit saw as "
                    f"{old.inferred_type} values. Give the column the type that it had then."
                )
        return places[codes]

    def _combine(self, columns: Mapping[str, pd.Categorical]) -> tuple[Positions, pd.Index]:
        """Each row's position among the combinations that occur, and those in sorted order."""
        codes, index = combine_factors({name: columns[name] for name in self.term.factor})
        parts = [
            whole_if_possible(index.get_level_values(j)).rename(None) for j in range(index.nlevels)
        ]
        return codes, parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
