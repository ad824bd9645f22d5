"""Formulas, through formulaic: the target on the left and a design on the right."""

import ast
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor
from formulaic.transforms import TRANSFORMS, C
from formulaic.utils.code import sanitize_variable_names
from formulaic.utils.null_handling import find_nulls
from formulaic.utils.stateful_transforms import stateful_eval

from ..arrays import Floats
from .design import (
    Columns,
    Design,
    RowNamer,
    Table,
    level_codes,
    read_covariates,
    read_like_before,
    refuse_oversized,
)
from .frames import as_series, select_columns
from .intervals import Intervals
from .messages import describe_rows, list_values, unknown_columns
from .target import as_intervals, holds_intervals

_EXAMPLE = '"interval(lo, hi) ~ x1 + x2"'


def _interval(*columns: Any, **options: Any) -> Intervals:
    """``interval(lo, hi)`` or ``interval(typed_column, ...)`` on the left of a formula."""
    if len(columns) == 2:
        return Intervals(columns[0], columns[1], **options)
    if len(columns) != 1:
        raise ValueError("interval() takes two columns of bounds, or one of typed brackets.")
    column = as_series(columns[0], "The target")
    return as_intervals(column) if holds_intervals(column) else Intervals.parse(column, **options)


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


@contextmanager
def _explained(formula: str) -> Iterator[None]:
    """Report a formula's failure as a ValueError. Non-finite results are caught afterwards."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (FormulaicError, SyntaxError, NameError, TypeError, AttributeError) as error:
        raise ValueError(
            f"Cannot evaluate {formula!r}: {error}\nA formula reads like {_EXAMPLE}. It knows the "
            "data's columns, np and formulaic's transforms; compute anything else as a column. "
            "Put a name with spaces or signs in backticks."
        ) from error


def _factors(side: Any) -> list[Factor]:
    return list(dict.fromkeys(factor for term in side for factor in term.factors))


def _variables(side: Any, columns: Collection[Any]) -> list[str]:
    """The columns that one side of a formula reads."""
    names: list[str] = []
    for factor in _factors(side):
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            names.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            names += _names_in_code(factor.expr, columns)
    if absent := [name for name in names if name not in columns]:
        raise unknown_columns(absent, columns)
    return list(dict.fromkeys(names))


def _names_in_code(code: str, columns: Collection[Any]) -> Iterator[str]:
    # formulaic's own list loses dotted names and columns called "scale" or "log".
    aliases: dict[str, str] = {}
    nodes = list(ast.walk(ast.parse(sanitize_variable_names(code, {}, aliases), mode="eval")))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    for call in calls:
        if ast.unparse(call.func) == "Q" and call.args and isinstance(call.args[0], ast.Constant):
            yield str(call.args[0].value)
    for node in nodes:
        if isinstance(node, ast.Name) and not any(node is call.func for call in calls):
            name = aliases.get(node.id, node.id)
            if name in columns or name not in (*TRANSFORMS, "float", "int", "str"):
                yield name


def _parse(formula: Any, columns: Collection[Any]) -> Any:
    if not isinstance(formula, str):
        raise ValueError(
            f"A formula must be text such as {_EXAMPLE}; got {type(formula).__name__}. "
            "The data go to fit()."
        )
    available = [name for name in columns if isinstance(name, str)]
    with _explained(formula):
        return Formula(formula, _context={"__formulaic_variables_available__": available})


class FormulaTarget:
    """The left of a formula."""

    def __init__(self, formula: str, frame: pd.DataFrame) -> None:
        side = getattr(_parse(formula, frame.columns), "lhs", None)
        if not isinstance(side, SimpleFormula) or len(_factors(side)) != 1:
            raise ValueError(f"The formula needs one target left of ~, as in {_EXAMPLE}.")
        (factor,) = _factors(side)
        self.code, self.is_name = factor.expr, factor.eval_method is Factor.EvalMethod.LOOKUP
        self.variables = _variables(side, frame.columns)

    def read(self, frame: pd.DataFrame) -> Intervals:
        """The target in every row of ``frame``."""
        columns = select_columns(frame, self.variables)
        if self.is_name:
            return as_intervals(columns[self.code])
        for name, column in columns.items():
            if column.dtype.kind in "fiub":  # small integers would overflow in arithmetic
                columns[name] = pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
        # The function goes by a private name, so that a column can be called "interval" too.
        code = f"_{self.code}" if self.code.startswith("interval(") else self.code
        names = {**TRANSFORMS, "Q": columns.get, "_interval": _interval, **columns}
        with _explained(self.code):
            return as_intervals(stateful_eval(code, names, None, None, None))


class FormulaDesign(Design):
    """The right of a formula. Columns in ``skip`` are left out of a ``.``."""

    def __init__(
        self, formula: str, frame: pd.DataFrame, intercept: bool, skip: Collection[Any] = ()
    ) -> None:
        parsed = _parse(formula, [name for name in frame.columns if name not in skip])
        side = getattr(parsed, "rhs", parsed)
        if not isinstance(side, SimpleFormula):
            raise ValueError(f"{formula!r} has parts split by |; give one list of terms.")
        if not intercept:
            side = SimpleFormula([term for term in side if str(term) != "1"])
        self.formula, self.side = formula, side
        self.intercept = any(str(term) == "1" for term in side)
        self.variables = _variables(side, frame.columns)
        self.spec: Any = None
        self.factors: list[str] = []

    def read(self, table: Table) -> Columns:
        frame = table.need_frame("A formula")
        if self.spec is not None:
            return read_like_before(frame, self.variables, self.factors)
        return read_covariates(frame, self.variables, [f.expr for f in _factors(self.side)])

    def learn(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Floats:
        used = {
            name: column.remove_unused_categories()
            for name, column in values.items()
            if isinstance(column, pd.Categorical)
        }
        self.factors = list(used)
        bare = {factor.expr for factor in _factors(self.side)}
        refuse_oversized(n_rows, {n: len(c.categories) for n, c in used.items() if n in bare})
        data = pd.DataFrame(values | used, index=pd.RangeIndex(n_rows), copy=False)
        return self._materialise(self.side, data, name_rows)

    def encode(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Floats:
        data = pd.DataFrame(values, index=pd.RangeIndex(n_rows), copy=False)
        for name in self.factors:
            data[name] = data[name].cat.remove_unused_categories()
        for factor in _factors(self.side):
            _, state = self.spec.encoder_state.get(factor.expr, (None, {}))
            if "categories" in state:
                found = self._evaluate(factor, data)
                level_codes(found, state["categories"], factor.expr, name_rows)
        return self._materialise(self.spec, data, name_rows)

    def _evaluate(self, factor: Factor, data: pd.DataFrame) -> Any:
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            return data[factor.expr]
        names = {**TRANSFORMS, **_FUNCTIONS, "Q": data.get, **dict(data.items())}
        state = deepcopy(self.spec.transform_state) if self.spec else {}
        with _explained(factor.expr):
            found = stateful_eval(factor.expr, names, None, state, self.spec)
        return getattr(found, "__wrapped__", found)

    def _materialise(self, recipe: Any, data: pd.DataFrame, name_rows: RowNamer) -> Floats:
        try:
            with _explained(self.formula):
                built = recipe.get_model_matrix(data, context=_FUNCTIONS, **self._options(recipe))
        except ValueError:
            self._refuse_undefined(data, name_rows)
            raise
        self.spec = built.model_spec
        self.columns = list(self.spec.column_names[self.intercept :])
        matrix = np.empty((len(data), len(self.columns)), order="F")
        for j, name in enumerate(self.columns):
            matrix[:, j] = built[name]
        if not np.isfinite(matrix).all():
            wrong = ~np.isfinite(matrix)
            terms = list_values(np.array(self.columns)[wrong.any(axis=0)])
            raise _not_finite(terms, name_rows(np.asarray(wrong.any(axis=1))))
        return matrix

    def _options(self, recipe: Any) -> dict[str, str]:
        return {} if recipe is self.spec else {"output": "pandas", "na_action": "raise"}

    def _refuse_undefined(self, data: pd.DataFrame, name_rows: RowNamer) -> None:
        for factor in _factors(self.side):
            if rows := find_nulls(self._evaluate(factor, data)):
                wrong = np.isin(np.arange(len(data)), list(rows))
                raise _not_finite(repr(factor.expr), name_rows(wrong)) from None


def _not_finite(terms: str, rows: str) -> ValueError:
    return ValueError(
        f"The term {terms} has no finite value in {rows}. Change the term, or remove those rows."
    )
