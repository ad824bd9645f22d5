"""The rows that a plot shows: covariates, intervals and weights."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from ..arrays import Floats, Positions
from ..columns.reading import read_column
from ..data.design import Table
from ..data.design.formula_target import FormulaTarget
from ..data.frames import as_covariate, as_frame, as_series, select_columns
from ..data.intervals import Intervals
from ..data.order import check_order
from ..data.sample import read_weight
from ..data.target import as_intervals
from ..data.weights import why_not_frequencies
from .models import Model

_OF_COLUMNS = re.compile(r"interval\(((`[^`]*`|\w+)(, |\)$))+(\w+=.*)?")


@dataclass(frozen=True)
class Observed:
    """Rows of positive weight that lack nothing.

    Attributes
    ----------
    X : frame, array or list
        As the models read it.
    counts : bool
        Whether the weights are whole counts, so that each stands for copies of its row.
    n_lacking : int
        Rows left out for a missing value or an infinite prediction.
    times : dict
        The columns that a fit read as dates or durations, each with its kind.
    """

    X: Any
    target: Intervals
    weight: Floats
    counts: bool
    outcome: str
    n_lacking: int = 0
    times: dict[Any, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.weight)

    @property
    def size(self) -> int:
        """The number of rows, with counts written out."""
        return int(self.weight.sum()) if self.counts else len(self)

    def take(self, rows: Positions) -> "Observed":
        X = _safe_indexing(self.X, rows)
        return replace(self, X=X, target=self.target[rows], weight=self.weight[rows])

    def without(self, lacking: Any) -> "Observed":
        """Leave out rows that lack a value, and count them."""
        if lacking.all():
            raise ValueError("There is nothing to draw: no row has all its values.")
        if not lacking.any():
            return self
        kept = self.take(np.flatnonzero(~lacking))
        return replace(kept, n_lacking=self.n_lacking + int(lacking.sum()))

    def having(self, name: Any) -> "Observed":
        """The rows with a level or a finite value in this column."""
        column = self.column(self.name_of(name))
        return self.without(
            ~np.isfinite(column) if isinstance(column, np.ndarray) else column.isna()
        )

    def check_log_axis(self) -> None:
        if (self.target.upper <= 0).any():
            raise ValueError("Some intervals end at 0 or below, so pass log=False.")

    @property
    def names(self) -> list[Any]:
        """The columns' names, which for an array are x0, x1, and so on."""
        if isinstance(self.X, pd.DataFrame):
            return list(self.X.columns)
        return [f"x{j}" for j in range(self.X.shape[1])] if np.ndim(self.X) == 2 else []

    def name_of(self, column: Any) -> Any:
        """A column's name, given that or, in an array, its position."""
        by_place = isinstance(column, int | np.integer) and not isinstance(self.X, pd.DataFrame)
        return f"x{column}" if by_place else column

    def column(self, name: Any) -> Floats | pd.Categorical:
        """One covariate, as numbers or a factor. Dates and durations are in days."""
        if not self.names:
            raise ValueError("These inputs have no columns. Leave x= out, to use the predictions.")
        frame = self.X
        if sparse.issparse(frame):
            wanted = [j for j, each in enumerate(self.names) if each == name]
            frame = pd.DataFrame(frame[:, wanted].toarray(), columns=[name] * len(wanted))
        elif not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame(frame, columns=self.names, copy=False)
        column, kind = select_columns(frame, [name])[name], self.times.get(name)
        return read_column(column, kind, name) if kind else as_covariate(column, name)

    def as_given(self, name: Any, values: Any) -> Any:
        """Values from ``column`` in the form that a fit reads."""
        if name not in self.times or np.asarray(values).dtype.kind != "f":
            return values
        span = pd.to_timedelta(np.round(values * 86400), "s")
        return span if self.times[name] == "duration" else pd.Timestamp(0) + span

    def choose(self, most: int, generator: np.random.Generator) -> tuple[Positions, Floats]:
        """Up to ``most`` rows that stand for all, with their weights. Counts become copies."""
        size = self.size
        if size <= most and not self.counts:
            return np.arange(len(self)), self.weight
        if size <= most:
            return np.repeat(np.arange(len(self)), self.weight.astype(int)), np.ones(size)
        order = generator.permutation(len(self))
        return order[evenly_by_weight(self.weight[order], most)], np.ones(most)

    def notes(self, n_drawn: int | None = None) -> list[str]:
        """What a legend must say of the rows that are not drawn."""
        notes = [f"rows left out: {self.n_lacking:,}"] if self.n_lacking else []
        if n_drawn is not None and n_drawn < self.size:
            notes.insert(0, f"a random {n_drawn:,} of {self.size:,} rows")
        return notes


def evenly_by_weight(weight: Floats, size: int) -> Positions:
    """A systematic sample, in which each row's chance follows its weight."""
    total = np.cumsum(weight)
    return np.searchsorted(total, (np.arange(size) + 0.5) * total[-1] / size)


def read_observed(
    models: Collection[Model],
    X: Any,
    y: Any,
    sample_weight: Any,
    survey_weight: Any,
    formula: str | None = None,
    need_target: bool = True,
) -> Observed:
    """Read the data as ``score`` does. Without a model, ``formula`` may name the target."""
    if any(model.has_unnamed_offset for model in models):
        raise ValueError("A plot reads the offset from the data, so fit with offset='its column'.")
    check_order({"X": X, "y": y, "sample_weight": sample_weight, "survey_weight": survey_weight})
    if not models and as_frame(X) is None and np.ndim(X) == 1:  # one covariate by itself
        X = as_series(X, "X").to_frame(getattr(X, "name", None) or "x")
    frame = as_frame(X)
    X = frame if frame is not None else _as_rows(X)
    if not np.ndim(X):
        raise TypeError(f"The second argument must be the data, as given to fit; got {X.item()!r}.")
    table = Table(X if frame is not None else np.empty((X.shape[0], 0)))
    readers = [m.recipe.target for m in models if m.recipe is not None and m.recipe.target]
    if formula is not None:
        readers = [FormulaTarget(formula, table.need_frame("A formula"))]
    if not need_target:
        target = Intervals(np.zeros(len(table)), np.zeros(len(table)))
    elif y is not None:
        target = as_intervals(y)
    elif readers:
        target = _shared_target(readers, table.need_frame("A formula"))
    else:
        raise ValueError("There is no formula to name the intervals, so pass them as y after X.")
    if len(target) != len(table):
        raise ValueError(f"y has {len(target):,} rows, but X has {len(table):,}.")
    if need_target and (recipe := next((m.recipe for m in models if m.recipe), None)):
        target = recipe.since_origin(target, table)
    weight = _read_weight(models, table, sample_weight, survey_weight)
    outcome = outcome_name(readers[0] if y is None and readers else y)
    kinds = [getattr(design, "kinds", {}) for model in models for design in model.designs]
    times = {n: k for each in kinds for n, k in each.items() if k not in ("number", "label")}
    rows = Observed(X, target, weight, False, outcome, times=times)
    rows = rows if (weight != 0).all() else rows.take(np.flatnonzero(weight != 0))
    rows = rows.without(rows.target.missing | np.isnan(rows.weight))
    if survey_weight is not None:
        return rows
    used = {name for model in models for design in model.designs for name in design.variables}
    covariates = (rows.column(name) for name in rows.names if name in used)
    reason = why_not_frequencies(rows.weight, sample_weight, covariates, rows.target)
    return replace(rows, counts=not reason)


def outcome_name(source: Any) -> str:
    """What to call the outcome, from a formula's target or from y: "income" for its two ends."""
    if isinstance(source, FormulaTarget):
        bare = _OF_COLUMNS.fullmatch(source.code)
        names = source.variables if bare else [source.code]
    else:
        names = list(getattr(source, "columns", [getattr(source, "name", None)]))
    names = [name for name in names if isinstance(name, str)]
    if len(names) == 2:
        lower, upper = (re.split("[ _.]", name) for name in names)
        names = [" ".join(word for word in lower if word in upper)]
    return "".join(names) or "outcome"


def _as_rows(X: Any) -> Any:
    """An array or, for texts, paths and images of several sizes, a Series."""
    if isinstance(X, list | tuple) and len({np.shape(row) for row in X}) > 1:
        return pd.Series(list(X))
    if sparse.issparse(X):
        return sparse.csr_array(X)
    return X if isinstance(X, pd.Series) else np.asarray(X)


def _shared_target(readers: list[FormulaTarget], frame: pd.DataFrame) -> Intervals:
    first, *others = {reader.code: reader for reader in readers}.values()
    target = first.read(frame)
    for other in others:
        if not np.array_equal(other.read(frame), target, equal_nan=True):
            raise ValueError(
                f"The fits have different outcomes, {first.code} and {other.code}, so they cannot "
                "share an axis. Draw them apart, or pass the intervals to show as y."
            )
    return target


def _read_weight(models: Collection[Model], table: Table, counts: Any, survey: Any) -> Floats:
    if counts is not None and survey is not None:
        raise ValueError("Give sample_weight or survey_weight, not both.")
    if survey is not None:
        return read_weight(table, survey, "survey_weight")
    if counts is not None:
        return read_weight(table, counts)
    if any(model.had_weights for model in models):
        raise ValueError(
            "The fit had weights, so the plot needs them too. Pass sample_weight= or "
            "survey_weight= as you did to fit, or survey_weight=1 if these rows have none."
        )
    return np.ones(len(table))
