"""The left of a formula."""

from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval

from ..frames import as_series, select_columns
from ..intervals import Intervals
from ..messages import describe_rows
from ..target import as_intervals, holds_intervals
from .parsing import EXAMPLE, explained, factors_of, is_name, parse, variables_of

_MOST_LABELS = 1000


class FormulaTarget:
    """Reads the target from a frame: a column, an expression, or a call of ``interval``."""

    def __init__(self, formula: str, frame: pd.DataFrame) -> None:
        side = getattr(parse(formula, frame.columns), "lhs", None)
        if not isinstance(side, SimpleFormula) or len(factors_of(side)) != 1:
            raise ValueError(f"The formula needs one target left of ~, as in {EXAMPLE}.")
        (factor,) = factors_of(side)
        self.code, self.is_name = factor.expr, is_name(factor)
        self.variables = variables_of(side, frame.columns)
        self.labels: list[Any] | None = None  # the typed brackets seen at fitting

    def _interval(self, *columns: Any, **options: Any) -> Intervals:
        """``interval(lo, hi)``, or ``interval(typed_column)`` with the arguments of ``parse``."""
        if len(columns) == 2:
            if (codes := options.pop("na_values", None)) is not None:
                codes = codes if pd.api.types.is_list_like(codes) else [codes]
                bounds = [as_series(column, "A bound") for column in columns]
                columns = tuple(bound.mask(bound.isin(codes)) for bound in bounds)
            return Intervals(columns[0], columns[1], **options)
        if len(columns) != 1:
            raise ValueError("interval() takes two columns of bounds, or one of typed brackets.")
        column = as_series(columns[0], "The target")
        if holds_intervals(column):
            return as_intervals(column)
        if self.labels is None:
            self.labels = list(column.dropna().unique()[:_MOST_LABELS])
            return Intervals.parse(column, **options)
        # What a label means can depend on the others, so read new rows beside the fitted ones.
        together = pd.Series([*column.tolist(), *self.labels], dtype=object)
        return Intervals.parse(together, **options)[: len(column)]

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
        names = {**TRANSFORMS, "Q": columns.get, "_interval": self._interval, **columns}
        undefined: list[str] = []
        with (
            explained(self.code),
            np.errstate(invalid="call", call=lambda *_: undefined.append("")),
        ):
            target = as_intervals(stateful_eval(code, names, None, None, None))
        if undefined:  # the log of a negative upper bound must not pass for an open end
            numbers = [c for c in columns.values() if c.dtype.kind == "f"]
            given = np.all([np.isfinite(column) for column in numbers], axis=0)
            if (wrong := given & (target.upper == np.inf)).any():
                raise ValueError(
                    f"The upper bound of {self.code} has no value in "
                    f"{describe_rows(wrong, frame.index)}. Correct those rows."
                )
        return target
