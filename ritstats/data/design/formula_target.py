"""The left of a formula."""

import ast
import re
from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.transforms import TRANSFORMS

from ...arrays import Floats
from ..brackets.legend import Legend
from ..codes import refuse_labelled_codes
from ..frames import as_floats, as_series, select_columns
from ..intervals import Intervals, read_typed
from ..messages import describe_rows
from ..status import FROM_STATUS, refuse_status_as_bound
from ..target import as_intervals, holds_intervals
from .group_terms import split_groups
from .parsing import EXAMPLE, explained, factors_of, is_name, parse, syntax, variables_of

_FUNCTION = "_interval"  # a private name, so that a column can be called "interval" too


class FormulaTarget:
    """Reads the target from a frame: a column, an expression, or a call of ``interval``."""

    def __init__(self, formula: str, frame: pd.DataFrame) -> None:
        side = getattr(parse(split_groups(formula)[0], frame.columns), "lhs", None)
        if not isinstance(side, SimpleFormula) or len(factors_of(side)) != 1:
            raise ValueError(f"The formula needs one target left of ~, as in {EXAMPLE}.")
        (factor,) = factors_of(side)
        self.formula, self.code, self.is_name = formula, factor.expr, is_name(factor)
        self.variables = variables_of(side, frame.columns)
        # What the fitted rows showed, by which new rows are read.
        self.is_fitted = False
        self.legend: Legend | None = None
        self.bare_labels: list[Any] | None = None

    @property
    def is_logged(self) -> bool:
        """Whether the formula takes a logarithm of the outcome."""
        return bool(re.search(r"\blog(2|10|1p)?\(", self.code))

    @property
    def is_rescaled(self) -> bool:
        """Whether the formula multiplies or divides the outcome, as to change its unit."""
        nodes = () if self.is_name else ast.walk(syntax(self.code)[0])
        return any(isinstance(node, ast.Mult | ast.Div | ast.FloorDiv) for node in nodes)

    def memory(self) -> dict[str, Any]:
        """What a saved model must hold to read new rows, as lists, text and numbers."""
        return {"labels": self.bare_labels, "legend": self.legend and self.legend.to_dict()}

    def recall(self, memory: dict[str, Any]) -> None:
        """Restore ``memory``. The first files held the labels alone, and left their gaps open."""
        self.is_fitted, self.bare_labels = True, memory["labels"]
        self.legend = Legend.from_dict(memory["legend"]) if memory.get("legend") else None

    def read(self, frame: pd.DataFrame) -> Intervals:
        """The target in every row of ``frame``."""
        columns = select_columns(frame, self.variables)
        target = (
            as_intervals(columns[self.code]) if self.is_name else self._evaluate(columns, frame)
        )
        self.is_fitted = True
        return target

    def _evaluate(self, columns: dict[Any, pd.Series], frame: pd.DataFrame) -> Intervals:
        tree, aliases = syntax(self.code)
        for alias in _computed_with(tree):
            refuse_labelled_codes(columns.get(aliases.get(alias, alias)))
        for name, column in columns.items():
            if column.dtype.kind in "fiub":  # small integers would overflow in arithmetic
                columns[name] = pd.Series(as_floats(column, name), column.index, name=name)
                columns[name].attrs = column.attrs
        for call in _interval_calls(tree):
            call.func = ast.copy_location(ast.Name(_FUNCTION, ast.Load()), call.func)
        names = {**TRANSFORMS, "Q": columns.get, "Surv": _refuse_surv, **columns}
        names |= {alias: columns[name] for alias, name in aliases.items() if name in columns}
        names[_FUNCTION] = lambda *given, **options: _Operand(self._interval(*given, **options))
        undefined: list[str] = []
        with (
            explained(self.code),
            np.errstate(invalid="call", call=lambda *_: undefined.append("")),
        ):
            value = eval(compile(tree, "<formula>", "eval"), {}, names)
        target = value.intervals if isinstance(value, _Operand) else as_intervals(value)
        numbers = [column for column in columns.values() if column.dtype.kind == "f"]
        if undefined and numbers:  # the log of a negative upper bound must not pass for an open end
            given = np.all([np.isfinite(column) for column in numbers], axis=0)
            if (wrong := given & (target.upper == np.inf)).any():
                raise ValueError(
                    f"The upper bound of {self.code} has no value in "
                    f"{describe_rows(wrong, frame.index)}. Correct those rows."
                )
        return target

    def _interval(self, *columns: Any, **options: Any) -> Intervals:
        """Two bounds; typed brackets; codes with ``edges=``; or times with ``status=``."""
        if len(columns) not in (1, 2):
            raise ValueError("interval() takes two columns of bounds, or one of typed brackets.")
        if len(columns) == 1 and not {"status", "edges"} & set(options):
            return self._typed(as_series(columns[0], "The target"), options)
        if (codes := options.pop("na_values", None)) is not None:
            codes = codes if pd.api.types.is_list_like(codes) else [codes]
            columns = tuple(_masked(column, codes) for column in columns)
        if "status" in options:
            return Intervals.from_status(columns[0], options.pop("status"), *columns[1:], **options)
        if "edges" in options:
            if self.is_fitted:  # the fitted rows had code 0, though these may not
                options.setdefault("first", 0)
            return Intervals.from_codes(*columns, **options)
        if not (self.is_fitted or "closed" in options) and all(map(np.ndim, columns)):
            way_out = "say which end is closed, as in interval(lo, hi, closed='right')"
            refuse_status_as_bound(columns[0], columns[1], way_out)
        return Intervals(*(_unnamed(column) for column in columns), **options)

    def _typed(self, column: pd.Series, options: dict[str, Any]) -> Intervals:
        if holds_intervals(column):
            return as_intervals(column)
        if self.bare_labels is not None:
            options.setdefault("close_gaps", False)
            self.legend = self.legend or Intervals.parse(self.bare_labels, **options)._legend
        read = read_typed(column, self.legend, **options)
        self.legend = read._legend
        return read


class _Operand(np.lib.mixins.NDArrayOperatorsMixin):
    """Intervals in a formula, where a function such as ``np.log`` moves both ends."""

    def __init__(self, intervals: Intervals) -> None:
        self.intervals = intervals

    __pandas_priority__ = 5000  # so that a column on the left of a sign leaves the work to us

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or sum(isinstance(each, _Operand) for each in inputs) > 1:
            return NotImplemented

        def move(ends: Floats) -> Any:
            return ufunc(
                *(ends if each is self else np.asarray(each) for each in inputs), **options
            )

        if not any(np.ndim(each) for each in inputs if each is not self):
            return _Operand(self.intervals.transform(move))
        # With another column, each row has its own function.
        lower, upper = move(self.intervals.lower), move(self.intervals.upper)
        moved = Intervals(lower, upper, self.intervals.closed).with_index(self.intervals.index)
        moved._legend = self.intervals._legend
        return _Operand(moved)


def _refuse_surv(*arguments: Any, **options: Any) -> None:
    raise ValueError(
        f"There is no Surv(). For two bounds write interval(lo, hi). For times, {FROM_STATUS}."
    )


def _masked(column: Any, codes: Any) -> Any:
    column = as_series(column, "A bound") if np.ndim(column) else column
    return column.mask(column.isin(codes)) if np.ndim(column) else column


def _unnamed(column: Any) -> Any:
    """A bound without the name by which it might be taken for an event flag once more."""
    refuse_labelled_codes(column)
    return column.rename(None) if isinstance(column, pd.Series) else column


def _interval_calls(tree: ast.AST) -> list[ast.Call]:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    return [
        call for call in calls if isinstance(call.func, ast.Name) and call.func.id == "interval"
    ]


def _computed_with(tree: ast.AST) -> list[str]:
    """The names whose values enter arithmetic, after which no label could be traced to them."""
    calls = _interval_calls(tree)
    handed_over: list[ast.AST] = [argument for call in calls for argument in call.args]
    handed_over += [node for call in calls for word in call.keywords for node in ast.walk(word)]
    return [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in handed_over]
