"""How the user's table is read: the recipe that a fit stores, and the reader that follows it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ...numerics.matrix import Matrix
from ..codes import refuse_labelled_gaps, refuse_renumbered, value_labels_of
from ..frames import as_floats, as_groups, select_columns
from ..intervals import Intervals
from ..order import check_order
from ..origin import since_origin
from ..target import as_intervals
from ..truncation import WINDOW_ENDS
from .base import Design, lacking_rows
from .columns import ColumnDesign
from .group_terms import refuse_groups, split_groups
from .grouping import Grouping, Groups
from .smooth_terms import refuse_smooths
from .table import Table
from .variables import take_rows


@dataclass(frozen=True)
class Recipe:
    """How to read new rows as the training rows were read. It holds no data."""

    design: Design
    target: Any  # the left of the formula, or None
    extra: Mapping[str, Design]
    missing: str
    groupings: tuple[Grouping, ...] = ()
    origin: Any = None  # ``origin_columns``, with None for an end that was given as an array
    absorbed: tuple[Grouping, ...] = ()
    value_labels: Mapping[Any, Mapping[Any, str]] | None = None  # of the fitted file's covariates

    @property
    def designs(self) -> dict[str, Design]:
        """Every design: the main one under "", the ``extra`` ones, then the random effects'."""
        varying = {f"group {j}": each.design for j, each in enumerate(self.groupings)}
        return {"": self.design, **self.extra, **varying}

    @property
    def smooths(self) -> list[Any]:
        """The penalised smooths of every design, once those have been learned."""
        return [curve for design in self.designs.values() for curve in design.smooths]

    @property
    def group_columns(self) -> list[str]:
        """The columns that say which groups a row is in."""
        every = self.groupings + self.absorbed
        return list(dict.fromkeys(name for each in every for name in each.term.factor))

    def with_value_labels(self, table: Table) -> "Recipe":
        labels = {name: value_labels_of(column) for name, column in self._labelled(table).items()}
        return replace(self, value_labels=labels) if labels else self

    def check_value_labels(self, table: Table, rows: Mask) -> None:
        """Refuse codes that mean no answer, or something else than they did in the fit."""
        for name, column in self._labelled(table).items():
            refuse_renumbered(column[rows], (self.value_labels or {}).get(name, {}))
            for design in self.designs.values():
                if name in design.variables and not design.count_levels(name):
                    refuse_labelled_gaps(column[rows], design.terms)

    def _labelled(self, table: Table) -> dict[Any, pd.Series]:
        if (frame := table.frame) is None or not frame.attrs:
            return {}
        names = [name for each in self.designs.values() for name in each.variables]
        columns = (frame[name] for name in names + self.group_columns if name in frame)
        return {column.name: column for column in columns if value_labels_of(column)}

    def read_target(self, table: Table, y: Any) -> Intervals:
        """``y`` if given, else the left of the formula, with one row for each of ``table``."""
        if y is None and self.target is None:
            raise ValueError(
                "This estimator requires y to be passed, but the target y is None. Call "
                'fit(X, y), or give it a formula with one target, such as "interval(lo, hi) ~ x".'
            )
        check_order({"X": table, "y": y})
        target = self.target.read(table.need_frame("A formula")) if y is None else as_intervals(y)
        _check_length("The target", len(target), table)
        return self.since_origin(target, table)

    def since_origin(self, target: Intervals, table: Table) -> Intervals:
        """The target as y: after a fit with an origin, the least and greatest delay."""
        if self.origin is None:
            return target
        ends = {n: as_floats(look_up(table, n, v), n) for n, v in self.origin_ends().items()}
        return since_origin(target, ends, table.name_rows)

    def origin_ends(self) -> dict[str, Any]:
        """Where new rows keep their origin."""
        if None in (ends := dict(self.origin or {})).values():
            raise ValueError(
                "This needs each row's origin, but the fit was given arrays. Fit a frame with the "
                'names of its columns, as in origin=("start", "end").'
            )
        return ends


def new_recipe(
    table: Table,
    formula: str | None,
    intercept: bool,
    missing: str,
    formulas: Mapping[str, str],
    skip: list[str],
) -> Recipe:
    """The recipe for numbers and factors. Columns in ``skip`` play another part."""
    if formula is None and not formulas:
        return Recipe(ColumnDesign(table, bool(intercept), skip), None, {}, missing)
    from .formula import FormulaDesign

    frame = table.need_frame("A formula")
    design: Design
    groupings: list[Grouping] = []
    for name, text in formulas.items():
        refuse_groups(text, f"The formula for the {name}", "Move it to the main formula")
        if name != "scale":
            refuse_smooths(text, f"The formula for the {name}", is_part=True)
    if formula is None:
        target, design = None, ColumnDesign(table, bool(intercept), skip)
    else:
        target = target_of(formula, frame)
        formula, terms = split_groups(formula)
        skip = skip + (target.variables if target else []) + [n for t in terms for n in t.factor]
        design = _design(formula, frame, bool(intercept), skip, terms)
        for term in terms:
            refuse_smooths(term.effects, "A random effect", is_part=True)
        groupings = [Grouping(t, FormulaDesign(f"~ {t.effects}", frame, True, skip)) for t in terms]
    extra = {name: _design(text, frame, True, skip) for name, text in formulas.items()}
    random = tuple(each for each in groupings if not each.term.is_absorbed)
    absorbed = tuple(each for each in groupings if each.term.is_absorbed)
    design.intercept &= not absorbed  # it is absorbed too, but factors still lose a level to it
    recipe = Recipe(design, target, extra, missing, random, absorbed=absorbed)
    if any(each.offsets for each in recipe.designs.values() if each is not design):
        raise ValueError("offset() belongs in the main formula, which models the location.")
    return recipe


def _design(
    formula: str, frame: pd.DataFrame, intercept: bool, skip: list[str], groups: Any = ()
) -> Design:
    from .formula import FormulaDesign
    from .smooth_design import SmoothDesign, smooth_terms_of

    plain = FormulaDesign(formula, frame, intercept, skip)
    if not smooth_terms_of(plain):
        return plain
    return SmoothDesign(plain, frame, [name for term in groups for name in term.factor])


def target_of(formula: str, frame: pd.DataFrame) -> Any:
    """The reader of the formula's left side; None for ``"~ x"``, whose target comes as ``y``."""
    from .formula_target import FormulaTarget
    from .parsing import parse

    parsed = parse(split_groups(formula)[0], frame.columns)
    return FormulaTarget(formula, frame) if hasattr(parsed, "lhs") else None


def columns_read(formula: str, frame: pd.DataFrame, skip: Collection[Any] = ()) -> list[str]:
    """The columns that the right of a formula reads, those of its random effects included."""
    from .formula import FormulaDesign

    formula, terms = split_groups(formula)
    sides = [formula, *(f"~ {term.effects}" for term in terms)]
    names = [name for side in sides for name in FormulaDesign(side, frame, True, skip).variables]
    return list(dict.fromkeys(names + [name for term in terms for name in term.factor]))


class Reader:
    """Reads every variable in all rows, so that they can agree on the rows to keep.

    Without ``groups``, every row is in a new group, whatever the table says.
    """

    def __init__(
        self,
        recipe: Recipe,
        table: Table,
        numbers: Mapping[str, Any],
        labels: Mapping[str, Any],
        groups: bool = True,
    ) -> None:
        self.table, self.missing = table, recipe.missing
        self.designs, self.groupings = recipe.designs, recipe.groupings
        self.groups: dict[str, Any] = {}
        self.absorbed = recipe.absorbed
        for grouping in self.absorbed + (self.groupings if groups else ()):
            self.groups |= grouping.read(table)
        self.values = {name: design.read(table) for name, design in self.designs.items()}
        self.numbers = {n: np.array(as_floats(look_up(table, n, v), n)) for n, v in numbers.items()}
        self.labels = {n: as_groups(look_up(table, n, v), n) for n, v in labels.items()}
        self.lacking: dict[str, Mask] = {}
        for name, design in self.designs.items():
            self.lacking |= design.find_missing(self.values[name], table.name_rows)
        given, read = {**numbers, **labels}, {**self.numbers, **self.labels}
        read |= {
            name: np.sign(self.numbers[name]) for name in WINDOW_ENDS if name in read
        }  # may be inf
        by_own_name = {given[n] if isinstance(given[n], str) else n: read[n] for n in read}
        self.lacking |= lacking_rows(by_own_name | self.groups, table.name_rows)

    def complete_rows(self) -> Mask:
        if self.lacking and self.missing == "raise":
            places = [f"{what} in {self.table.name_rows(at)}" for what, at in self.lacking.items()]
            more = f"; and {len(places) - 8} more columns" if len(places) > 8 else ""
            raise ValueError(
                f"Values are missing (NaN): {'; '.join(places[:8])}{more}. Fill them in, or pass "
                'missing="drop" to leave those rows out.'
            )
        keep = np.ones(len(self.table), dtype=bool)
        for rows in self.lacking.values():
            keep &= ~rows
        return keep

    def build(self, keep: Mask, learn: bool, counts: Floats | None = None) -> dict[str, Any]:
        """The fields of ``Rows``. To ``learn`` is to fix the designs from these rows."""
        positions = None if keep.all() else np.flatnonzero(keep)
        n_rows = len(keep) if positions is None else len(positions)

        def kept(values: Any) -> Any:
            return values if positions is None else take_rows(values, keep)

        def name_rows(rows: Mask) -> str:
            return self.table.name_rows(rows if positions is None else positions[rows])

        matrices, numbers = {}, kept(self.numbers)
        for name, design in self.designs.items():
            rows = kept(self.values[name]), n_rows, name_rows
            if not n_rows:
                matrices[name] = np.empty((0, len(design.columns)))
            else:
                matrices[name] = design.learn(*rows, counts) if learn else design.encode(*rows)
            if design.offsets:
                stated = design.offset(*rows) if n_rows else np.empty(0)
                numbers = numbers | {"offset": stated + numbers.get("offset", 0.0)}
        columns = kept(self.groups)
        groups = tuple(
            Groups(
                matrices.pop(f"group {j}"), (each.learn if learn else each.encode)(columns, n_rows)
            )
            for j, each in enumerate(self.groupings)
        )
        return {
            "X": matrices.pop(""),
            "groups": groups,
            "absorbed": tuple(
                (each.learn if learn else each.encode)(columns, n_rows) for each in self.absorbed
            ),
            "matrices": matrices,
            "numbers": numbers,
            "labels": {n: c.remove_unused_categories() for n, c in kept(self.labels).items()},
            "positions": positions,
            "n_given": len(keep),
            "index": None if self.table.frame is None else self.table.frame.index,
        }

    def variables(self) -> dict[Any, Any]:
        """Every design's variables in all rows, and the columns of groups, by name."""
        found: dict[Any, Any] = {}
        for name, design in self.designs.items():
            values = self.values[name]
            found |= (
                values if isinstance(values, dict) else zip(design.variables, values.T, strict=True)
            )
        return found | {name: column for name, column in self.groups.items() if name not in found}

    def copy_of(self, X: Any) -> tuple[Any, Table]:
        """The design matrix and the variables, in memory that the user cannot write to.

        A variable that is a column of the matrix is a view of it.
        """
        frame, given = self.table.frame, self.values[""]
        if isinstance(given, np.ndarray):
            first = given if frame is None or not given.size else frame.iloc[:, 0].to_numpy()
            own = given.copy(order="K") if np.may_share_memory(given, first) else given
            X = own if X is given else X
            if frame is None:
                return X, Table(own)
            if len(self.designs) == 1:
                return X, Table(pd.DataFrame(own, frame.index, frame.columns, copy=False))
        matrix, names, columns = Matrix.of(X), self.designs[""].columns, {}
        place = {names[column]: j for j, column in enumerate(matrix.dense_columns)}
        for name, column in self.variables().items():
            j = place.get(name) if isinstance(column, np.ndarray) else None
            in_matrix = j is not None and np.array_equal(matrix.dense[:, j], column)
            columns[name] = matrix.dense[:, j] if in_matrix else column.copy()
        return X, Table(pd.DataFrame(columns, getattr(frame, "index", None), copy=False))

    def factors(self, keep: Mask) -> dict[Any, pd.Categorical]:
        columns = self.variables() if any(isinstance(v, dict) for v in self.values.values()) else {}
        return {n: c[keep] for n, c in columns.items() if isinstance(c, pd.Categorical)}


def look_up(table: Table, name: str, value: Any) -> Any:
    """One value for each row, from a column's name, a constant or an array."""
    if isinstance(value, str):
        return select_columns(table.need_frame(f"{name}={value!r}"), [value])[value]
    if pd.api.types.is_scalar(value):
        return np.full(len(table), value)
    value = value if hasattr(value, "__len__") else np.asarray(value)
    _check_length(name, len(value), table)
    return value


def _check_length(name: str, length: int, table: Table) -> None:
    if length != len(table):
        raise ValueError(
            f"{name} has {length} rows, but the data have {len(table)} (shape "
            f"{table.data.shape}). They are paired by position, so the lengths must agree."
        )
