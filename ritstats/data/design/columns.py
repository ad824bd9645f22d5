"""The design of a fit without a formula: every column is a term."""

from collections.abc import Collection
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from .base import Design
from .matrices import OneHot, Part, assemble, refuse_oversized
from .table import Table
from .variables import (
    Columns,
    RowNamer,
    learn_levels,
    level_codes,
    read_covariates,
    read_like_before,
)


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
        self.levels = {}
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

    def count_levels(self, variable: Any) -> int:
        return len(self.levels.get(variable, ()))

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

    def learn(self, values: Any, n_rows: int, name_rows: RowNamer, counts: Any = None) -> Floats:
        if isinstance(values, dict):
            self.columns = []
            spanned = self.intercept
            for name, column in values.items():
                if isinstance(column, np.ndarray):
                    self.columns.append(str(name))
                    continue
                levels = self.levels[name] = learn_levels(column, name)
                # A lone level keeps its constant column, so that the fit can name it.
                baseline = spanned and not self.all_levels and len(levels) > 1
                self.has_baseline[name] = baseline
                self.columns += [f"{name}[{'T.' * baseline}{level}]" for level in levels[baseline:]]
                spanned = True
            refuse_oversized(
                n_rows, {name: len(each) for name, each in self.levels.items()}, self.sparse
            )
        self.learned = True
        return self.encode(values, n_rows, name_rows)

    def encode(self, values: Columns | Floats, n_rows: int, name_rows: RowNamer) -> Floats:
        if not isinstance(values, dict):
            return values

        def parts(name: Any, column: Any) -> list[Part]:
            if (levels := self.levels.get(name)) is None:
                return [column[:, None]]
            width = len(levels) - self.has_baseline[name]
            place = (np.arange(len(levels)) - self.has_baseline[name]) % len(levels)
            return [OneHot(place[level_codes(column, levels, name, name_rows)], width)]

        terms = map(parts, values, values.values())
        return assemble(terms, n_rows, len(self.columns), self.sparse)
