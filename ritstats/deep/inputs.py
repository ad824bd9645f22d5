"""Images, texts and other inputs that are not a table, through the same checks as a table."""

from collections.abc import Collection
from dataclasses import dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..data.design import Design, RowNamer, Table
from ..data.frames import as_frame, select_columns
from ..data.messages import list_values
from ..data.order import labels_of
from ..data.sample import Recipe, Rows
from .backbone import Items, KeptRows


@dataclass(frozen=True)
class ItemTable(Table):
    """Inputs that came without names: the columns themselves, and a frame that numbers the rows."""

    columns: tuple[np.ndarray, ...] = ()

    @property
    def frame(self) -> None:
        return None


@dataclass(frozen=True)
class ItemRows(Rows):
    """Rows whose inputs are ``items``, in place of ``X``."""

    items: Items


def as_table(X: Any) -> Table:
    """A frame stays a frame. Anything else is one input a row, or one tuple of texts a row."""
    if isinstance(X, Table):
        return X
    labels = labels_of(X)
    if (frame := as_frame(X)) is not None:
        return Table(frame, labels=labels)
    if isinstance(X, str | bytes | PathLike) or not hasattr(X, "__len__"):
        raise ValueError(
            f"X must be a list, an array or a frame with one input a row; got a single "
            f"{type(X).__name__}. For one input, pass [X]."
        )
    if not isinstance(X, list | tuple | np.ndarray):
        X = np.asarray(X)
    if isinstance(X, list | tuple) and any(isinstance(each, pd.Series) for each in X):
        raise ValueError(
            "X is a sequence of Series, which could be rows or columns. Pass a frame, or "
            "list(zip(first, second))."
        )
    if isinstance(X, np.ndarray) and X.ndim > 2:
        columns = [X]
    elif isinstance(X, np.ndarray) and X.ndim == 2:
        columns = [_as_cells(column) for column in X.T]
    else:
        columns = _split_tuples(_as_cells(X))
    return ItemTable(pd.DataFrame(index=pd.RangeIndex(len(X))), tuple(columns), labels=labels)


def _as_cells(values: Any) -> np.ndarray:
    # np.array would merge images of one size into a single array.
    return np.fromiter(values, dtype=object, count=len(values))


def _split_tuples(cells: np.ndarray) -> list[np.ndarray]:
    """One column for each member, if the rows are tuples of texts."""
    grouped = np.array([isinstance(cell, tuple | list) for cell in cells], dtype=bool)
    if not any(isinstance(member, str) for cell in cells[grouped] for member in cell):
        return [cells]
    width = len(cells[grouped][0])
    rows = [(None,) * width if _is_missing(cell) else cell for cell in cells]
    uneven = [not isinstance(row, tuple | list) or len(row) != width for row in rows]
    if any(uneven):
        where = Table(cells).name_rows(np.array(uneven))
        raise ValueError(f"Some rows of X hold {width} texts, but not {where}. Give each as many.")
    return [_as_cells(column) for column in zip(*rows, strict=True)]


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return bool(pd.api.types.is_scalar(cell) and pd.isna(cell))


class ItemDesign(Design):
    """Names the columns that hold the inputs. Its matrix is empty: ``items`` has the inputs."""

    intercept = True

    def __init__(self, variables: list[Any], named: bool) -> None:
        self.variables, self.named, self.columns = variables, named, []

    def read(self, table: Table) -> dict[Any, Any]:
        if isinstance(table, ItemTable):
            columns = list(table.columns)
        elif self.named:
            columns = [_as_cells(c) for c in select_columns(table.data, self.variables).values()]
        else:
            columns = [_as_cells(column) for _, column in table.data.items()]
        if not len(table):
            return dict.fromkeys(self.variables, _Column(np.empty(0, dtype=object)))
        if len(columns) != len(self.variables):
            raise ValueError(
                f"X has {len(columns)} inputs a row, but {self.owner} was fitted on "
                f"{len(self.variables)}."
            )
        return {name: _Column(each) for name, each in zip(self.variables, columns, strict=True)}

    def find_missing(self, values: Any, name_rows: RowNamer) -> dict[str, Mask]:
        plain = {name: v for name, v in values.items() if not isinstance(v, _Column)}
        cells = {name: v.values for name, v in values.items() if isinstance(v, _Column)}
        lacking = {
            f"column {name!r}": np.fromiter(map(_is_missing, column), bool, len(column))
            for name, column in cells.items()
            if column.ndim == 1
        }
        found = {what: rows for what, rows in lacking.items() if rows.any()}
        return found | super().find_missing(plain, name_rows)

    def learn(self, values: Any, n_rows: int, name_rows: RowNamer, counts: Any = None) -> Floats:
        return self.encode(values, n_rows, name_rows)

    def encode(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        return np.empty((n_rows, 0))

    def items(self, table: Table, rows: Rows) -> Items:
        """The inputs of the rows that were kept."""
        columns: list[Any] = [column.values for column in self.read(table).values()]
        if (kept := rows.positions) is not None:
            columns = [each[kept] if each.ndim == 1 else KeptRows(each, kept) for each in columns]
        return Items(columns, rows.name_rows)


@dataclass(frozen=True)
class _Column:
    """Inputs that the reader of a sample may index without copying them."""

    values: np.ndarray

    def __getitem__(self, rows: Any) -> "_Column":
        return self


def item_recipe(table: Table, skip: Collection[str], formula: str | None, missing: str) -> Recipe:
    """How to find the inputs and, with a formula, the target."""
    if formula is None and isinstance(table, ItemTable):
        names = [f"x{j}" for j in range(len(table.columns))]
        return Recipe(ItemDesign(names, False), None, {}, missing)
    if formula is None:
        target, names = None, [name for name in table.data.columns if name not in skip]
    else:
        target, names = _read_formula(formula, table.need_frame("A formula"), skip)
    if not names:
        raise ValueError("There is nothing to fit: no column holds the inputs.")
    return Recipe(ItemDesign(names, True), target, {}, missing)


def _read_formula(formula: str, frame: pd.DataFrame, skip: Collection[str]) -> tuple[Any, list]:
    from ..data.design.formula_target import FormulaTarget
    from ..data.design.parsing import is_name, parse, variables_of

    target = FormulaTarget(formula, frame)
    others = [name for name in frame.columns if name not in (*skip, *target.variables)]
    side = parse(formula, others).rhs
    terms = [term for term in side if str(term) != "1"]
    if coded := [str(t) for t in terms if len(t.factors) > 1 or not is_name(t.factors[0])]:
        raise ValueError(
            f"With this backbone, the right of the formula only names the columns that hold the "
            f"inputs; got {list_values(coded)}. Compute that as a column."
        )
    return target, variables_of(side, frame.columns)
