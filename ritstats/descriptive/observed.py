"""The input of ``describe`` as plain arrays, and the reader of rows that each hold an interval."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from formulaic import SimpleFormula

from ..arrays import Floats, Positions
from ..data.design import Table
from ..data.design.expressions import evaluate
from ..data.design.parsing import factors_of, parse, variables_of
from ..data.design.recipe import look_up, target_of
from ..data.design.transforms import AsFactor
from ..data.frames import (
    as_factor,
    as_floats,
    combine_factors,
    refuse_numbers_as_text,
    refuse_twin_levels,
    select_columns,
)
from ..data.messages import list_values
from ..data.ranges import as_bounds
from ..data.sample import Sample, read_sample
from ..data.survey.sampling import Sampling
from ..prediction.estimates import STATISTIC

_SIZE_OF_SHARES = 2000.0  # how far to trust the shape of a table that gives no sample size


@dataclass(frozen=True)
class Observed:
    """Intervals with positive weights, in groups that are numbered from 0.

    Attributes
    ----------
    labels : Index or None
        The groups; None for the whole sample.
    sampling : Sampling or None
        None for a table of shares whose sample size is not known. Its weights may differ from
        ``weight`` by a factor in each group.
    known_mean : array of shape (groups,), or None
    """

    lower: Floats
    upper: Floats
    closed: str
    weight: Floats
    group: Positions
    labels: pd.Index | None
    sampling: Sampling | None
    known_mean: Floats | None
    notes: tuple[str, ...]
    n_outside: int = 0  # rows outside a subpopulation

    @cached_property
    def total(self) -> Floats:
        """Each group's weight."""
        return np.bincount(self.group, self.weight).astype(float)

    @cached_property
    def size(self) -> Floats:
        """Each group's effective number of observations, by Kish's formula."""
        if self.sampling is None:
            return np.full(len(self.total), _SIZE_OF_SHARES)
        weight, copies = self.sampling.weight, self.sampling.copies
        return np.bincount(self.group, weight) ** 2 / np.bincount(self.group, weight**2 / copies)

    @cached_property
    def is_current_status(self) -> bool:
        """Whether each row only says on which side it lies of a threshold, and these overlap."""
        is_below, is_above = self.lower == self.lower.min(), self.upper == self.upper.max()
        if not ((is_below | is_above) & (self.lower < self.upper)).all():
            return False
        below, above = self.upper[~is_above], self.lower[~is_below]
        return bool(below.max(initial=-np.inf) > above.min(initial=np.inf))

    def as_table(self, size: Floats | None) -> "Observed":
        """As the cells of a frequency table, with each group's sample size if it is known."""
        if size is not None:
            counts = self.weight * (size / self.total)[self.group]
            return replace(self, sampling=Sampling(counts, "count"))
        if (np.abs(self.weight - self.weight.round()) > 1e-9 * self.weight).any():
            note = "The table holds shares, so it gives no standard errors without sample_size=."
            return replace(self, sampling=None, notes=(*self.notes, note))
        note = (
            "The standard errors treat the table as a simple random sample of "
            f"{self.weight.sum():,.0f}. If it is scaled up to a population, pass sample_size=."
        )
        return replace(self, sampling=Sampling(self.weight, "count"), notes=(*self.notes, note))

    def within(self, bounds: Any, is_logged: bool) -> "Observed":
        """With open ends closed at the bounds. By default, positive brackets start at 0."""
        least, greatest = as_bounds(bounds)
        lower, upper, notes = self.lower, self.upper, self.notes
        is_open = lower == -np.inf
        is_positive = is_open.any() and upper[is_open].min() > 0 and (lower[~is_open] >= 0).all()
        if is_positive and not is_logged and (bounds is None or bounds[0] is None):
            least = 0.0
            notes += ("The lowest bracket is taken to start at 0; bounds= changes that.",)
        if (outside := (upper < least) | (lower > greatest)).any():
            first = outside.argmax()
            raise ValueError(
                f"Some rows lie outside bounds={bounds!r}, such as the interval from "
                f"{lower[first]:g} to {upper[first]:g}. Widen the bounds."
            )
        return replace(self, lower=lower.clip(least), upper=upper.clip(None, greatest), notes=notes)


def read_groups(formula: str, table: Table) -> dict[str, pd.Categorical]:
    """The variables right of the ~, each as a factor."""
    frame = table.need_frame("describe")
    side = getattr(parsed := parse(formula, frame.columns), "rhs", parsed)
    if not isinstance(side, SimpleFormula):
        raise ValueError(f"{formula!r} has parts split by |; join the groups with +.")
    columns, groups = select_columns(frame, variables_of(side, frame.columns)), {}
    for factor in factors_of(side):
        name = re.sub(r"^C\(`?([^(),`]+)`?\)$", r"\1", factor.expr)
        if name == STATISTIC:
            raise ValueError(f"The result has an index called {STATISTIC!r}. Rename that column.")
        if factor.expr != "1":
            values = evaluate(factor, columns, {}, table.name_rows)
            values = values.data if isinstance(values, AsFactor) else values
            groups[name] = as_factor(values, name)
            if name in columns and columns[name].dtype.kind == "O":
                _refuse_twins(columns[name], groups[name], name)
    return groups


def _refuse_twins(column: pd.Series, factor: pd.Categorical, name: str) -> None:
    """Misspelt levels would split a group. Codes that look like numbers are ordinary groups."""
    refuse_twin_levels(column, factor, name)
    is_word = factor.categories.astype(str).str.contains(r"[^\W\d]")
    if column.dtype != "category":
        refuse_numbers_as_text(factor.set_categories(factor.categories[is_word]), name)


def number_groups(
    groups: dict[str, pd.Categorical], rows: Positions
) -> tuple[Positions, pd.Index | None]:
    """The number of each of these rows' group, and the labels of the groups in sorted order."""
    if not groups:
        return np.zeros(len(rows), dtype=np.intp), None
    return combine_factors({name: factor[rows] for name, factor in groups.items()})


def group_values(
    name: str, given: Any, table: Table, rows: Positions, observed: Observed
) -> Floats | None:
    """A number for each group: from a mapping, or as the weighted mean of a column."""
    labels = observed.labels
    if given is None:
        return None
    is_by_group = isinstance(given, pd.Series) and labels is not None
    if isinstance(given, dict) or (is_by_group and not given.index.equals(table.index)):
        given = pd.Series(given)
        is_alike = labels is not None and labels.nlevels == given.index.nlevels
        if labels is None or not (
            is_alike and given.index.is_unique and labels.isin(given.index).any()
        ):
            known = "no groups" if labels is None else f"the groups {list_values(labels.tolist())}"
            raise ValueError(
                f"{name} must be a column, or have one entry for each group. It has "
                f"{list_values(given.index.tolist())}, and the formula gives {known}."
            )
        return as_floats(given.reindex(labels), name)
    values = as_floats(look_up(table, name, given), name)[rows]
    return np.bincount(observed.group, observed.weight * values) / observed.total


def check_sizes(size: Floats | None, observed: Observed) -> Floats | None:
    if size is not None and (wrong := ~((size >= 1) & (size < np.inf))).any():
        where = "" if observed.labels is None else f" for {list_values(observed.labels[wrong])}"
        raise ValueError(f"sample_size must be at least 1; got {list_values(size[wrong])}{where}.")
    return size


def read_long(
    formula: str, table: Table, known_mean: Any, sample_size: Any, **options: Any
) -> Observed:
    """Rows of individuals, or the cells of a table. ``options`` go to ``read_sample``."""
    groups = read_groups(formula, table)
    sample = read_sample(
        table,
        formula=outcome_formula(formula, table.need_frame("describe")),
        labels={f"the group {name}": factor for name, factor in groups.items()},
        **options,
    )
    return observe(sample, groups, table, known_mean, sample_size, options)


def outcome_formula(formula: str, frame: pd.DataFrame) -> str:
    """The formula without its groups."""
    target = target_of(formula, frame)
    if target is None:
        raise ValueError(
            'The formula needs an outcome, as in "interval(income) ~ region". For a table with a '
            "column for each bracket, name those columns in brackets=."
        )
    return f"`{target.code}` ~ 1" if target.is_name else f"{target.code} ~ 1"


def observe(
    sample: Sample,
    groups: dict[str, pd.Categorical],
    table: Table,
    known_mean: Any,
    sample_size: Any,
    options: dict[str, Any],
) -> Observed:
    """A sample in its groups, which are given for all the rows of the table."""
    rows = np.arange(len(table)) if sample.positions is None else sample.positions
    target, weight = sample.target, options["sample_weight"]
    group, labels = number_groups(groups, rows)
    observed = Observed(
        target.lower, target.upper, target.closed, sample.row_weights, group, labels,
        sample.sampling, None, _notes(sample), sample.n_outside,
    )  # fmt: skip
    observed = replace(
        observed, known_mean=group_values("known_mean", known_mean, table, rows, observed)
    )
    has_design = any(options[name] is not None for name in ("design", "survey_weight", "cluster"))
    if sample_size is not None and (weight is None or has_design):
        raise ValueError(
            "sample_size is for a frequency table, whose counts or shares are given as "
            "sample_weight=. Rows of individuals give their own sample size."
        )
    if weight is not None and not has_design:
        counts = as_floats(look_up(table, "sample_weight", weight), "")
        if target.exact.mean() < 0.5:
            _check_areas(sample, groups, table, counts)
    if weight is None or has_design or not (sample_size is not None or _is_table(sample, group)):
        reason = sample.weighting_reason
        note = [f"The weights are read as sampling weights, because {reason}."] * bool(reason)
        return replace(observed, notes=(*observed.notes, *note))
    observed = replace(observed, weight=counts[rows])
    size = group_values("sample_size", sample_size, table, rows, observed)
    is_aligned = isinstance(sample_size, pd.Series) and sample_size.index.equals(table.index)
    if size is not None and (is_aligned or isinstance(sample_size, str)):
        own = as_floats(look_up(table, "sample_size", sample_size), "sample_size")[rows]
        size = size if np.isnan(size).any() else _add_sizes(observed, own)
    return observed.as_table(check_sizes(size, observed))


def _check_areas(
    sample: Sample, groups: dict[str, pd.Categorical], table: Table, counts: Floats
) -> None:
    """Refuse shares of several areas in a group. Each area has a row for each bracket."""
    target = sample.target if sample.positions is None else sample.recipe.read_target(table, None)
    is_known = [~target.missing, ~np.isnan(counts), *(each.codes >= 0 for each in groups.values())]
    rows = np.flatnonzero(np.all(is_known, axis=0))
    group, brackets = number_groups(groups, rows)[0], pd.factorize(target.lower[rows])[0]
    cells = pd.Series(counts[rows]).groupby([group, brackets])
    n_areas = cells.size().groupby(level=0).max().to_numpy()
    if n_areas.max() == 1 or len(rows) <= 0.8 * n_areas.sum() * (brackets.max() + 1):
        return
    # In the usual orders, a bracket's second row in a group is that of the second area.
    refuse_adding_shares(cells.obj.groupby([group, cells.cumcount()]).sum().to_numpy())
    if (counts[rows] % 1).any():  # in any order, shares add up to a whole for each area
        refuse_adding_shares(np.bincount(group, counts[rows]) / n_areas, 0.003)


def _add_sizes(observed: Observed, sizes: Floats) -> Floats:
    """Each group's sum of its areas' sizes. Areas of one size show as a bracket's several rows."""
    keys = [observed.group, sizes, observed.lower, observed.upper]
    n_areas = pd.Series(sizes).groupby(keys).size().groupby(level=[0, 1]).max()
    group, size = (n_areas.index.get_level_values(j).to_numpy() for j in (0, 1))
    total, single = np.bincount(group, size * n_areas), np.bincount(group, size)
    is_repeated = (np.bincount(group) == 1) & (total > single)
    is_whole = is_repeated & np.isclose(observed.total, single)  # the counts themselves say which
    if (is_repeated & ~is_whole & ~np.isclose(observed.total, total)).any():
        raise ValueError(
            "sample_size is the same in all the areas of a group, so it could be that of each or "
            "of all together. Give each group's whole sample size, in a dict by group or, if it "
            "is the same for all groups, as a number."
        )
    return np.where(is_whole, single, total)


def refuse_adding_shares(totals: Floats, tolerance: float = 0.02) -> None:
    if (
        np.isclose(totals[:, None], [1, 100], tolerance).mean(axis=0).max() > 0.5
        and totals.max() < 150
    ):
        raise ValueError(
            "The rows hold shares, and a group has several areas, which would all count equally. "
            "Multiply each share by its total, or name the column that tells the areas apart. "
            "If they are counts, add them up within each group first."
        )


def _is_table(sample: Sample, group: Positions) -> bool:
    """Whether the weights are counts, or each group lists each of its brackets once."""
    if sample.weighting == "count":
        return True
    if (sample.sampling.counts > 1).any():
        return False
    order = np.lexsort((sample.target.lower, group))
    lower, upper, is_next = (
        sample.target.lower[order],
        sample.target.upper[order],
        np.diff(group[order]) == 0,
    )
    repeats = is_next & ((upper[:-1] > lower[1:]) | (lower[:-1] == upper[1:]))
    return not repeats.any() and sample.target.exact.mean() < 0.5


def _notes(sample: Sample) -> tuple[str, ...]:
    notes = [f"{name}: {text}." for name, text in sample.sampling.describe().items()]
    notes += [f"Brackets: {sample.target.reading}."] * bool(sample.target.reading)
    return (*notes, *dropped_note(sample.n_missing))


def dropped_note(count: int) -> list[str]:
    return [f"Rows left out for missing values: {count:,}."] * bool(count)
