"""The right of a formula."""

from collections.abc import Collection
from copy import copy, deepcopy
from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.parser.types import Factor, Term
from formulaic.transforms import TRANSFORMS, C
from formulaic.utils.null_handling import find_nulls
from formulaic.utils.stateful_transforms import stateful_eval

from ...arrays import Floats, Mask
from ..messages import describe_rows, list_values
from .base import Design
from .parsing import (
    explained,
    factors_of,
    is_name,
    logical_variables,
    may_read_other_rows,
    parse,
    variables_of,
)
from .table import Table
from .variables import (
    Columns,
    RowNamer,
    level_codes,
    read_covariates,
    read_like_before,
    refuse_oversized,
)


def _categorical(data: Any, *args: Any, levels: Any = None, **options: Any) -> Any:
    """formulaic's ``C``, with whole numbers named as such and no value left outside ``levels``."""
    if getattr(data, "dtype", None) == np.float64 and (np.abs(data) < 2**53).all():
        data = data.astype(np.int64) if (data == np.floor(data)).all() else data
    name = getattr(data, "name", "C()")
    refuse_oversized(len(data), {name: pd.Series(data).nunique()})
    if levels is not None:
        level_codes(data, levels, name, describe_rows)
    return C(data, *args, levels=levels, **options)


_FUNCTIONS = {"C": _categorical}
_BLOCK_CELLS, _LEAST_ROWS = 2**22, 10_000


class FormulaDesign(Design):
    """The design that a formula states. Columns in ``skip`` are left out of a ``.``."""

    def __init__(
        self, formula: str, frame: pd.DataFrame, intercept: bool, skip: Collection[Any] = ()
    ) -> None:
        parsed = parse(formula, [name for name in frame.columns if name not in skip])
        side = getattr(parsed, "rhs", parsed)
        if not isinstance(side, SimpleFormula):
            raise ValueError(f"{formula!r} has parts split by |; give one list of terms.")
        if not intercept:
            side = SimpleFormula([term for term in side if str(term) != "1"])
        self.formula, self.side = formula, side
        self.intercept = any(str(term) == "1" for term in side)
        self.variables = variables_of(side, frame.columns)
        self.spec: Any = None
        self.factors: list[str] = []
        self.logical = logical_variables(side)
        self.unrepeatable: list[str] = []  # terms whose value in a row depends on other rows

    def columns_by_term(self) -> dict[str, list[int]]:
        return {
            str(term): [j - self.intercept for j in places]
            for term, places in self.spec.term_indices.items()
            if str(term) != "1"
        }

    def terms_inside_others(self) -> set[str]:
        return {str(a) for a in self.side for b in self.side if set(a.factors) < set(b.factors)}

    def coding(self, term: str) -> pd.DataFrame | None:
        for factor, state in self.spec.factor_contrasts.items():
            if str(Term([factor])) == term:
                reduced = len(self.columns_by_term()[term]) < len(state.levels)
                return pd.DataFrame(np.asarray(state.get_coding_matrix(reduced)), state.levels)
        return None

    def part(self, variable: Any) -> Design:
        terms = [term for term in self.side if variable in variables_of([term], self.variables)]
        part = copy(self)
        part.side = SimpleFormula(terms)
        part.spec, part.intercept = self.spec.subset(part.side), False
        part.variables = variables_of(part.side, self.variables)
        part.factors = [name for name in self.factors if name in part.variables]
        part.columns = list(part.spec.column_names)
        return part

    def read(self, table: Table) -> Columns:
        frame = table.need_frame("A formula")
        if self.spec is not None:
            return read_like_before(frame, self.variables, self.factors)
        return read_covariates(frame, self.variables, [f.expr for f in factors_of(self.side)])

    def learn(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Floats:
        used = {
            name: column.remove_unused_categories()
            for name, column in values.items()
            if isinstance(column, pd.Categorical)
        }
        self.factors = list(used)
        bare = {factor.expr for factor in factors_of(self.side)}
        refuse_oversized(n_rows, {n: len(c.categories) for n, c in used.items() if n in bare})
        data = self._frame(values | used, n_rows)
        built = self._materialise(self.side, data, name_rows, output="pandas", na_action="raise")
        self.spec = built.model_spec
        # A factor with one level has no column. It gets a constant one, for the fit to name.
        empty = [str(term.term) for term in self.spec.structure if not term.columns]
        self.columns = [*self.spec.column_names[self.intercept :], *empty]
        suspects = filter(may_read_other_rows, factors_of(self.side))
        self.unrepeatable = [f.expr for f in suspects if not self._is_rowwise(f, data)]
        return self._as_matrix(built, name_rows)

    def encode(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Floats:
        if self.unrepeatable:
            raise ValueError(
                f"The term {list_values(self.unrepeatable)} depends on the other rows, so it would "
                "mean something else in new data. Use center() or scale(), which remember the "
                "fitted rows, or compute it as a column."
            )
        data = self._frame(values, n_rows)
        for name in self.factors:
            data[name] = data[name].cat.remove_unused_categories()
        for factor in factors_of(self.side):
            _, state = self.spec.encoder_state.get(factor.expr, (None, {}))
            if "categories" in state:
                found = self._evaluate(factor, data)
                level_codes(found, state["categories"], factor.expr, name_rows)
        height = max(_BLOCK_CELLS // max(len(self.columns), 1), _LEAST_ROWS)
        if n_rows <= height:
            return self._encode_block(data, 0, n_rows, name_rows)
        matrix = np.empty((n_rows, len(self.columns)), order="F")
        for start in range(0, n_rows, height):  # so that formulaic's copy does not double ours
            matrix[start : start + height] = self._encode_block(data, start, height, name_rows)
        return matrix

    def _encode_block(
        self, data: pd.DataFrame, start: int, height: int, name_all: RowNamer
    ) -> Floats:
        def name_rows(rows: Mask) -> str:
            return name_all(np.pad(rows, (start, len(data) - start - len(rows))))

        block = data[start : start + height].reset_index(drop=True)
        return self._as_matrix(self._materialise(self.spec, block, name_rows), name_rows)

    def _frame(self, values: Columns, n_rows: int) -> pd.DataFrame:
        data = pd.DataFrame(values, index=pd.RangeIndex(n_rows), copy=False)
        flags = [name for name in self.logical & set(data) if data[name].isin([0, 1]).all()]
        return data.astype(dict.fromkeys(flags, bool)) if flags else data

    def _is_rowwise(self, factor: Factor, data: pd.DataFrame) -> bool:
        """Whether the factor keeps its values when rows are evaluated alone or in halves."""

        def values(rows: pd.DataFrame) -> pd.DataFrame:
            return pd.DataFrame(self._evaluate(factor, rows.reset_index(drop=True)))

        whole, n = values(data), len(data)
        codes = pd.factorize(whole.iloc[:, 0], sort=True)[0]
        extremes = int(codes.argmin()), int(codes.argmax())
        for rows in [slice((n + 1) // 2), *(slice(row, row + 1) for row in extremes)]:
            part, expected = values(data[rows]).to_numpy(), whole[rows].to_numpy()
            is_float = part.dtype.kind == expected.dtype.kind == "f"
            if not (np.allclose(part, expected, atol=0) if is_float else (part == expected).all()):
                return False
        return True

    def _evaluate(self, factor: Factor, data: pd.DataFrame) -> Any:
        if is_name(factor):
            return data[factor.expr]
        names = {**TRANSFORMS, **_FUNCTIONS, "Q": data.get, **dict(data.items())}
        state = deepcopy(self.spec.transform_state) if self.spec else {}
        with explained(factor.expr):
            found = stateful_eval(factor.expr, names, None, state, self.spec)
        return getattr(found, "__wrapped__", found)

    def _materialise(
        self, recipe: Any, data: pd.DataFrame, name_rows: RowNamer, **options: str
    ) -> Any:
        try:
            with explained(self.formula):
                return recipe.get_model_matrix(data, context=_FUNCTIONS, **options)
        except ValueError:
            self._refuse_undefined(data, name_rows)
            raise

    def _as_matrix(self, built: Any, name_rows: RowNamer) -> Floats:
        matrix = np.zeros((len(built), len(self.columns)), order="F")
        for j, name in enumerate(self.spec.column_names[self.intercept :]):
            matrix[:, j] = built[name]
        if not np.isfinite(matrix).all():
            wrong = ~np.isfinite(matrix)
            terms = list_values(np.array(self.columns)[wrong.any(axis=0)])
            raise _not_finite(terms, name_rows(np.asarray(wrong.any(axis=1))))
        return matrix

    def _refuse_undefined(self, data: pd.DataFrame, name_rows: RowNamer) -> None:
        for factor in factors_of(self.side):
            if rows := find_nulls(self._evaluate(factor, data)):
                wrong = np.isin(np.arange(len(data)), list(rows))
                raise _not_finite(repr(factor.expr), name_rows(wrong)) from None


def _not_finite(terms: str, rows: str) -> ValueError:
    return ValueError(
        f"The term {terms} has no finite value in {rows}. Change the term, or remove those rows."
    )
