"""What every design offers: named terms, and their matrix for fitted and new rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from .table import Table
from .variables import Columns, RowNamer


class Design(ABC):
    """The recipe for a matrix of covariates.

    Attributes
    ----------
    variables : list
        The columns of the user's data that it reads.
    columns : list of str
        The names of the matrix's columns. The intercept is never among them.
    intercept : bool
    levels : dict
        The levels of each factor, by its column or its code in the formula.
    sparse : bool
        Whether ``learn`` and ``encode`` may return a ``Matrix``, in which long factors are codes.
    offsets : sequence
        The formula's ``offset()`` terms, which ``offset`` adds up.
    smooths : sequence of Curve
        The penalised smooths, each of which is a term with several columns.
    sources : dict
        The variable that a term was derived from, where the term has another name.
    """

    variables: list[Any]
    columns: list[str]
    intercept: bool
    levels: dict[Any, pd.Index]
    offsets: Sequence[Any] = ()
    smooths: Sequence[Any] = ()
    sources: Mapping[str, str] = MappingProxyType({})
    sparse = False
    owner = "the fit"  # for error messages

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, with the intercept first."""
        return ["Intercept"] * self.intercept + self.columns

    @property
    def basis_columns(self) -> list[str]:
        """The ``columns`` of the smooths, whose coefficients mean nothing one by one."""
        return [name for curve in self.smooths for name in curve.columns]

    def penalised_smooths(self) -> list[Any]:
        """The ``smooths``, less any whose columns a test or a limit has taken away."""
        return [curve for curve in self.smooths if curve.columns[-1] in self.columns]

    def penalties(self) -> Floats:
        """The diagonal of each of the smooths' penalty matrices, as a row along ``columns``."""
        found = [np.zeros((0, len(self.columns)))]
        for curve in self.penalised_smooths():
            own = pd.DataFrame(curve.roughness, columns=curve.columns)
            found.append(own.reindex(columns=self.columns, fill_value=0.0).to_numpy())
        return np.vstack(found)

    def columns_by_term(self) -> dict[str, list[int]]:
        """Each term's positions among ``columns``, with a factor's levels together."""
        return {name: [j] for j, name in enumerate(self.columns)}

    def terms_inside_others(self) -> set[str]:
        """The terms that are part of an interaction."""
        return set()

    def coding(self, term: str) -> pd.DataFrame | None:
        """If the term is one factor: the values of its columns, with a row for each level."""
        return None

    def count_levels(self, variable: Any) -> int:
        """The most levels of a factor made of the variable, as by ``C(variable)``; 0 if none."""
        return 0

    def baseline(self, variable: Any) -> Any:
        """The level with which contrasts compare the variable's others; None for the first."""
        return None

    def by_level(
        self, variable: Any, levels: Any, values: Any, n_rows: int, name_rows: RowNamer
    ) -> list[tuple[Any, Any, Positions]] | None:
        """The matrix at each of a variable's levels, for a ``part``; None if it does not factor.

        Each entry holds a matrix with a row for each level, one with a row for each row, and for
        each pair of their columns the column that is its product.
        """
        coding = self.encode({variable: levels}, len(levels), name_rows)
        return [(coding, np.ones((n_rows, 1)), np.arange(len(self.columns))[:, None])]

    def offset(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        """The sum of the ``offsets`` in complete rows."""
        return np.zeros(n_rows)

    def part(self, variable: Any) -> "Design":
        """The learned design of just the terms that read the variable."""
        raise NotImplementedError

    @abstractmethod
    def read(self, table: Table) -> Columns | Floats:
        """The variables in all rows, missing values included."""

    @abstractmethod
    def learn(self, values: Any, n_rows: int, name_rows: RowNamer, counts: Any = None) -> Any:
        """Fix the levels and transforms from complete rows, and return their matrix.

        ``counts`` are the rows' frequency weights.
        """

    @abstractmethod
    def encode(self, values: Any, n_rows: int, name_rows: RowNamer) -> Any:
        """The matrix of complete new rows."""

    def find_missing(self, values: Columns | Floats, name_rows: RowNamer) -> dict[str, Mask]:
        """The rows that each variable lacks. An infinite value is an error."""
        if not isinstance(values, dict):
            with np.errstate(all="ignore"):
                suspect = ~np.isfinite(np.ones(len(values)) @ values)  # one fast pass
            values = {self.variables[j]: values[:, j] for j in np.flatnonzero(suspect)}
        return lacking_rows(values, name_rows)


def lacking_rows(values: Columns, name_rows: RowNamer) -> dict[str, Mask]:
    """The rows that each column lacks. An infinite value is an error."""
    missing = {}
    for name, column in values.items():
        if isinstance(column, np.ndarray) and (infinite := np.isinf(column)).any():
            raise ValueError(
                f"Column {name!r} is infinite (inf) in {name_rows(infinite)}. Replace those "
                "values, or mark them as missing."
            )
        if (lacking := pd.isna(column)).any():
            missing[f"column {name!r}"] = lacking
    return missing
