"""Covariates as a float matrix, and the stored recipe that rebuilds it for new rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ..arrays import Floats, Mask
from .frames import as_covariate, as_floats, as_frame, refuse_mistyped_factor, select_columns
from .messages import describe_rows, list_values
from .order import labels_of

Columns = dict[Any, Floats | pd.Categorical]
Values = TypeVar("Values", bound=Columns | Floats)
RowNamer = Callable[[Mask], str]

_LARGEST_MATRIX = 2**30  # cells made by expanding factors: 8 GiB


@dataclass(frozen=True)
class Table:
    """The user's covariates as given: a frame, or a float matrix without names.

    ``labels`` is the user's own pandas index, against which the order of other inputs is checked.
    """

    data: Any
    labels: pd.Index | None = field(default=None, kw_only=True)

    @classmethod
    def read(cls, X: Any) -> "Table":
        """Accept a frame of any library or a 2-D array. A float64 array is not copied."""
        if isinstance(X, Table):
            return X
        frame = as_frame(X)
        return cls(frame if frame is not None else _as_matrix(X), labels=labels_of(X))

    @property
    def frame(self) -> pd.DataFrame | None:
        return self.data if isinstance(self.data, pd.DataFrame) else None

    def __len__(self) -> int:
        return len(self.data)

    def need_frame(self, purpose: str) -> pd.DataFrame:
        """The frame, where only column names will do."""
        if self.frame is None:
            raise ValueError(f"{purpose} needs a data frame with named columns, not an array.")
        return self.frame

    def name_rows(self, rows: Any) -> str:
        return describe_rows(rows, None if self.frame is None else self.frame.index)


def _as_matrix(X: Any) -> Floats:
    if issparse(X):
        raise TypeError("Sparse input is not supported. Convert it with X.toarray().")
    if hasattr(X, "collect"):
        raise ValueError("X is a lazy frame. Pass X.collect().")
    matrix = np.asanyarray(X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a frame or a 2-D array; got shape {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one covariate, or X.reshape(1, -1) for one row."
        )
    if matrix.dtype.kind in "fiub":
        return np.asarray(np.ma.filled(matrix.astype(np.float64, copy=False), np.nan))
    if matrix.dtype == object and not all(map(pd.api.types.is_scalar, matrix[:1].flat)):
        raise TypeError("The X argument must be a string or a real number in every cell.")
    numbers = np.empty(matrix.shape, order="F")
    for j, column in enumerate(matrix.T):
        numbers[:, j] = as_floats(column, f"Column {j} of X (only a frame can hold factors)")
    return numbers


class Design(ABC):
    """The recipe for a matrix of covariates.

    Attributes
    ----------
    variables : list
        The columns of the user's data that it reads.
    columns : list of str
        The names of the matrix's columns. The intercept is never among them.
    intercept : bool
    """

    variables: list[Any]
    columns: list[str]
    intercept: bool
    owner = "the fit"  # for error messages

    @property
    def terms(self) -> list[str]:
        """The coefficients' names, with the intercept first."""
        return ["Intercept"] * self.intercept + self.columns

    def columns_by_term(self) -> dict[str, list[int]]:
        """Each term's positions among ``columns``, with a factor's levels together."""
        return {name: [j] for j, name in enumerate(self.columns)}

    def terms_inside_others(self) -> set[str]:
        """The terms that are part of an interaction."""
        return set()

    def coding(self, term: str) -> pd.DataFrame | None:
        """If the term is one factor: the values of its columns, with a row for each level."""
        return None

    def part(self, variable: Any) -> "Design":
        """The learned design of just the terms that read the variable."""
        raise NotImplementedError

    @abstractmethod
    def read(self, table: Table) -> Columns | Floats:
        """The variables in all rows, missing values included."""

    @abstractmethod
    def learn(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        """Fix the levels and transforms from complete rows, and return their matrix."""

    @abstractmethod
    def encode(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        """The matrix of complete new rows."""

    def find_missing(self, values: Columns | Floats, name_rows: RowNamer) -> dict[str, Mask]:
        """The rows that each variable lacks. An infinite value is an error."""
        if not isinstance(values, dict):
            with np.errstate(all="ignore"):
                suspect = ~np.isfinite(np.ones(len(values)) @ values)  # one fast pass
            values = {self.variables[j]: values[:, j] for j in np.flatnonzero(suspect)}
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


class ColumnDesign(Design):
    """Every column of an array or frame, with factors as indicators.

    Parameters
    ----------
    table : Table
    intercept : bool
    skip : collection
        Columns that play another part, such as weights.
    all_levels : bool
        Keep an indicator for each factor's first level too.
    """

    def __init__(
        self, table: Table, intercept: bool, skip: Collection[Any] = (), all_levels: bool = False
    ) -> None:
        self.intercept, self.all_levels, self.named = intercept, all_levels, table.frame is not None
        self.variables = (
            [name for name in table.data.columns if name not in skip]
            if self.named
            else [f"x{j}" for j in range(table.data.shape[1])]
        )
        self.levels: dict[Any, pd.Index] = {}
        self.has_baseline: dict[Any, bool] = {}
        self.columns = [str(name) for name in self.variables]
        self.learned = False

    def columns_by_term(self) -> dict[str, list[int]]:
        found, start = {}, 0
        for name in self.variables:
            count = len(self.levels[name]) - self.has_baseline[name] if name in self.levels else 1
            found[str(name)], start = list(range(start, start + count)), start + count
        return found

    def coding(self, term: str) -> pd.DataFrame | None:
        for name, levels in self.levels.items():
            if str(name) == term:
                return pd.DataFrame(np.eye(len(levels))[:, self.has_baseline[name] :], levels)
        return None

    def part(self, variable: Any) -> Design:
        part = copy(self)
        part.variables, part.intercept = [variable], False
        part.columns = [self.columns[j] for j in self.columns_by_term()[str(variable)]]
        return part

    def read(self, table: Table) -> Columns | Floats:
        data, frame = table.data, table.frame
        if frame is None or not self.named:
            if data.shape[1] != len(self.variables):
                raise ValueError(
                    f"X has {data.shape[1]} features, but {self.owner} is expecting "
                    f"{len(self.variables)} features as input."
                )
            if self.levels:
                table.need_frame("A fit with factors")
            if frame is None:
                return data
            frame = frame.set_axis(self.variables, axis=1)
        if list(frame.columns) == self.variables and not self.levels and frame.columns.is_unique:
            plain = all(isinstance(t, np.dtype) and t.kind in "fiub" for t in frame.dtypes)
            if plain:
                return frame.to_numpy(dtype=np.float64)
        if self.learned:
            return read_like_before(frame, self.variables, self.levels)
        return read_covariates(frame, self.variables, self.variables)

    def learn(self, values: Columns | Floats, n_rows: int, name_rows: RowNamer) -> Floats:
        if isinstance(values, dict):
            self.columns = []
            spanned = self.intercept
            for name, column in values.items():
                if isinstance(column, np.ndarray):
                    self.columns.append(str(name))
                    continue
                levels = self.levels[name] = column.remove_unused_categories().categories
                # A lone level keeps its constant column, so that the fit can name it.
                baseline = spanned and not self.all_levels and len(levels) > 1
                self.has_baseline[name] = baseline
                self.columns += [f"{name}[{'T.' * baseline}{level}]" for level in levels[baseline:]]
                spanned = True
            refuse_oversized(n_rows, {name: len(each) for name, each in self.levels.items()})
        self.learned = True
        return self.encode(values, n_rows, name_rows)

    def encode(self, values: Columns | Floats, n_rows: int, name_rows: RowNamer) -> Floats:
        if not isinstance(values, dict):
            return values
        matrix, start = np.zeros((n_rows, len(self.columns)), order="F"), 0
        for name, column in values.items():
            if name not in self.levels:
                matrix[:, start] = column
                start += 1
                continue
            baseline = self.has_baseline[name]
            codes = level_codes(column, self.levels[name], name, name_rows) - baseline
            rows = np.flatnonzero(codes >= 0)
            matrix[rows, start + codes[rows]] = 1.0
            start += len(self.levels[name]) - baseline
        return matrix


def read_covariates(frame: pd.DataFrame, names: list[Any], bare: Collection[Any]) -> Columns:
    """Columns for fitting. Text in the ``bare`` ones must be plausible as a factor."""
    values = {}
    for name, column in select_columns(frame, names).items():
        values[name] = found = as_covariate(column, name)
        if isinstance(found, pd.Categorical) and name in bare:
            refuse_mistyped_factor(column, found, name)
    return values


def read_like_before(frame: pd.DataFrame, names: list[Any], factors: Collection[Any]) -> Columns:
    """Columns for prediction, each of the kind that it had at fitting."""
    return {
        name: pd.Categorical(as_covariate(column, name))
        if name in factors
        else as_floats(column, f"Column {name!r}")
        for name, column in select_columns(frame, names).items()
    }


def level_codes(values: Any, levels: Any, name: Any, name_rows: RowNamer) -> Any:
    """Each value's position among ``levels``; a level that is not there is an error."""
    factor = pd.Categorical(values)
    position = {level.strip(): c for c, level in enumerate(levels) if isinstance(level, str)}
    position |= {level: code for code, level in enumerate(levels)}
    codes = np.array([position.get(level, -1) for level in factor.categories] + [-1])[factor.codes]
    if (unseen := (codes < 0) & (factor.codes >= 0)).any():
        raise ValueError(
            f"{name!r} has the new level {list_values(factor[unseen].unique())} in "
            f"{name_rows(unseen)}; the model knows {list_values(levels)}. Recode or remove those "
            "rows, or fit on data that include the level."
        )
    return codes


def refuse_oversized(n_rows: int, level_counts: dict[Any, int]) -> None:
    """Refuse, before any memory is spent, factors whose indicators would not fit in it."""
    if n_rows * sum(level_counts.values()) > _LARGEST_MATRIX:
        name = max(level_counts, key=level_counts.__getitem__)
        raise ValueError(
            f"Column {name!r} has {level_counts[name]:,} levels, and the indicators of {n_rows:,} "
            "rows would pass the limit of 8 GiB. Leave it out if it is an identifier, or merge "
            "its rare levels."
        )


def take_rows(values: Values, rows: Mask) -> Values:
    """The same variables in fewer rows."""
    if isinstance(values, dict):
        return cast(Values, {name: column[rows] for name, column in values.items()})
    return cast(Values, values[rows])
