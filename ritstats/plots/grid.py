"""Rows to predict at: one covariate moves, and the others stay at typical values."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from ..arrays import Floats
from ..columns.reading import read_column
from ..data.frames import as_floats
from ..data.messages import list_values, unknown_columns
from ..prediction.outcome import weighted_quantiles
from .canvas import name_ticks, plain, set_scale, short
from .models import Model
from .observed import Observed

_POINTS = 200
MOST_CURVES = 7
_MOST_NAMED = 4


@dataclass(frozen=True)
class Covariate:
    """The horizontal axis: each row's place on it, and the levels if it is a factor."""

    name: Any
    places: Floats
    levels: pd.Index | None = None
    is_date: bool = False

    @classmethod
    def read(cls, rows: Observed, name: Any) -> "Covariate":
        """A column that no row lacks."""
        column = rows.column(name := rows.name_of(name))
        if isinstance(column, np.ndarray):
            return cls(name, column, is_date=rows.times.get(name, "").startswith("date"))
        column = column.remove_unused_categories()
        return cls(name, column.codes.astype(float), column.categories)

    @classmethod
    def of_prediction(cls, rows: Observed, fitted: Floats) -> "Covariate":
        return cls(f"predicted {rows.outcome}", fitted)

    def label(self, ax: Axes, log: bool = False) -> None:
        ax.set_xlabel(plain(self.name))
        if self.is_date:
            ax.xaxis.set_major_locator(ticks := AutoDateLocator())
            ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
        elif self.levels is None:
            set_scale(ax, "x", log)
        else:
            name_ticks(ax.xaxis, list(self.levels))
            ax.set_xlim(-0.6, len(self.levels) - 0.4)


@dataclass(frozen=True)
class Grid:
    """For each curve, the rows to predict at. ``discrete`` places have nothing between them."""

    places: Floats
    discrete: bool
    curves: dict[str, Any]
    note: str


def variables_of(models: Collection[Model], rows: Observed) -> list[Any]:
    """The columns that the models read, but for a grouping factor."""
    names: list[Any] = []
    for model in models:
        named = model.designs and isinstance(rows.X, pd.DataFrame)
        own = [name for design in model.designs for name in design.variables]
        names += own if named and set(own) <= set(rows.names) else rows.names
        names += model.other_columns
    return list(dict.fromkeys(names))


def make_grid(
    models: Collection[Model],
    rows: Observed,
    x: Covariate | None,
    by: Any,
    at: Mapping[Any, Any] | None,
) -> Grid:
    """Move ``x`` over its range, once for each value of ``by``. Without it, a curve has one row."""
    if any(model.reads_items for model in models):
        raise ValueError(
            "A fit to images or texts has no curve along a column. Use rs.plots.intervals without "
            "x=, or rs.plots.residuals with it."
        )
    at = {rows.name_of(name): value for name, value in (at or {}).items()}
    by, variables = rows.name_of(by), variables_of(models, rows)
    groups = {name: model.name_group(name) for model in models for name in model.groups}
    moved = [] if x is None else [x.name]
    for name in [*moved, *[by] * (by is not None), *at]:
        if name not in rows.names:
            raise unknown_columns([name], rows.names)
        if name not in [*variables, *groups]:
            raise ValueError(f"The fit does not use {name!r}; it uses {list_values(variables)}.")
    if by in moved:
        raise ValueError(f"by and x are both {by!r}. Choose another column for one of them.")
    if empty := [name for name, value in at.items() if not np.size(value)]:
        raise ValueError(f"at= has no value of {empty[0]!r}. Give one, or leave that column out.")
    if listed := [n for n, v in at.items() if n not in (by, *moved) and np.ndim(v)]:
        raise ValueError(f"at= has several values of {listed[0]!r}. Pass by={listed[0]!r} too.")

    if x is not None and x.name in at and (kind := rows.times.get(x.name)):
        at[x.name] = read_column(pd.Series(at[x.name]), kind, x.name)
    places, discrete, values = (np.zeros(1), False, {}) if x is None else _axis(models, x, at)
    values = {name: rows.as_given(name, each) for name, each in values.items()}
    held = {name: _typical(rows, name) for name in variables if name not in (*moved, by, *at)}
    for model in models:
        held |= {n: v for n, v in model.typical_levels.items() if n not in (*moved, by, *at)}
    chosen = {name: value for name, value in at.items() if name not in (*moved, by)}

    def build(extra: dict[Any, Any]) -> Any:
        columns = held | chosen | extra | values
        ordered = {name: columns[name] for name in rows.names if name in columns}
        frame = pd.DataFrame(ordered, pd.RangeIndex(len(places)))
        return frame if isinstance(rows.X, pd.DataFrame) else frame.to_numpy()

    curves = {"": build({})} if by is None else {}
    for value in () if by is None else np.atleast_1d(at[by]) if by in at else _levels(rows, by):
        curves[f"{by} = {short(value)}"] = build({by: value})
    new = [groups[g] for g in groups if g not in (*held, *moved, by, *at)]
    return Grid(places.astype(float), discrete, curves, _describe(chosen, held, new))


def _axis(
    models: Collection[Model], x: Covariate, at: Mapping[Any, Any]
) -> tuple[Floats, bool, dict[Any, Any]]:
    """The places along ``x``, whether they are discrete, and its column there."""
    designs = [design for model in models for design in model.designs]
    discrete = x.levels is not None or any(d.count_levels(x.name) for d in designs)
    discrete |= any(x.name in (*model.groups, *model.typical_levels) for model in models)
    if x.levels is not None:
        wanted = np.atleast_1d(np.array(at.get(x.name, x.levels), dtype=object))
        if ((places := x.levels.get_indexer(wanted)) < 0).any():
            raise ValueError(f"{x.name!r} has no level {list_values(wanted[places < 0])}.")
    elif x.name in at:
        places = np.sort(as_floats(np.atleast_1d(at[x.name]), f"at[{x.name!r}]"))
    else:
        places = np.unique(x.places)
        discrete |= len(places) <= 2
        places = places if discrete else np.linspace(places[0], places[-1], _POINTS)
    return places, discrete, {x.name: places if x.levels is None else x.levels[places]}


def _typical(rows: Observed, name: Any) -> Any:
    """The weighted median, as a value that occurs, or the commonest level."""
    column = rows.column(name)
    if not (known := ~pd.isna(column)).any():
        return np.nan
    if isinstance(column, np.ndarray):
        median = weighted_quantiles(column[known], rows.weight[known], 0.5)
        return rows.as_given(name, float(median))
    return column.categories[np.bincount(column.codes[known], rows.weight[known]).argmax()]


def _levels(rows: Observed, name: Any) -> Any:
    """The values that get a curve each: all of a few, or else a low, a middle and a high one."""
    column = rows.column(name)
    known = ~pd.isna(column)
    if isinstance(column, np.ndarray):
        if len(distinct := np.unique(column[known])) <= 4:
            return rows.as_given(name, distinct)
        three = weighted_quantiles(column[known], rows.weight[known], [0.1, 0.5, 0.9])
        return rows.as_given(name, np.unique(three))
    if len(levels := column.remove_unused_categories().categories) > MOST_CURVES:
        raise ValueError(
            f"{name!r} has {len(levels):,} levels, too many for a curve each. Choose some, as in "
            f"at={{{name!r}: {list(levels[:2])}}}."
        )
    return levels


def _describe(chosen: dict[Any, Any], held: dict[Any, Any], new: list[str]) -> str:
    many = len(chosen) + len(held) > _MOST_NAMED and len(held) > 1
    named = chosen if many else chosen | held
    parts = [f"{name} = {short(value)}" for name, value in named.items()]
    parts += [f"typical values of {len(held):,} other columns"] * many + new
    return f"at {', '.join(parts)}" if parts else ""
