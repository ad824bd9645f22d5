"""The rows that a margin averages over: their weights, their groups and their covariates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import singledispatch
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ...data.design import Table
from ...data.design.recipe import look_up
from ...data.frames import as_floats, as_groups
from ...data.intervals import Intervals
from ...data.messages import list_values, unknown_columns
from ...data.order import check_order
from ...data.sample import Rows, Sample, read_rows, read_weight
from ...data.survey.design import per_stage
from ...data.survey.sampling import Sampling
from ...numerics.interpolation import combine_codes
from ..distribution import Predictive
from .condensed import as_plain

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(frozen=True)
class FittedData:
    """What a fit remembers of its data.

    Attributes
    ----------
    frame : DataFrame or None
        All the user's columns, for ``over=``. It is never pickled, since most of them are not the
        model's to pass on.
    sample : Sample or None
        Without its covariates, unless the estimator sets ``_keeps_rows``; then it is pickled too.
    """

    frame: pd.DataFrame | None
    sample: Sample | None
    is_weighted: bool
    weight_column: Any
    cluster_columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, table: Table, sample: Sample, options: Mapping[str, Any]) -> "FittedData":
        frame = None if table.frame is None else table.frame.copy(deep=not _COPIES_ON_WRITE)
        weights = [options.get(name) for name in ("sample_weight", "survey_weight")]
        weights.append(getattr(options.get("design"), "weights", None))
        weight = next((each for each in weights if each is not None), None)
        name = weight if isinstance(weight, str) else getattr(weight, "name", None)
        kept: Sample | None = sample
        if sample.table is None:
            kept = None if frame is None else replace(sample, X=np.empty((len(sample), 0)))
        design = options.get("design")
        units = per_stage(getattr(design, "cluster", options.get("cluster")))[:1]
        if units and (strata := getattr(design, "strata", None)) is not None:
            units += per_stage(strata)[:1]
        is_named = all(isinstance(each, str) for each in units)
        return cls(frame, kept, sample.weight is not None, name, tuple(units) * is_named)

    def __reduce__(self) -> tuple[Any, ...]:
        sample = None if self.sample is None or self.sample.table is None else self.sample
        return FittedData, (
            None,
            sample,
            self.is_weighted,
            self.weight_column,
            self.cluster_columns,
        )


@dataclass(frozen=True)
class Population:
    """Complete rows with their weights.

    Attributes
    ----------
    table : Table
        The covariates of all the rows given.
    frame : DataFrame or None
        Any further columns.
    sample : Sample or None
        If these are the fitted rows: their intervals, and how they were drawn.
    is_fitted : array or None
        If they also hold rows that lack the target: which are the fitted ones.
    """

    model: Any
    rows: Rows
    weight: Floats
    table: Table
    frame: pd.DataFrame | None
    sample: Sample | None
    is_fitted: Mask | None = None

    @classmethod
    def read(cls, model: Any, data: Any, offset: Any, weight: Any, name: str) -> "Population":
        """The fitted rows, or those of the argument ``name``."""
        model._check_fitted()
        fitted = getattr(model, "_fitted_data_", None) or FittedData(None, None, False, None)
        if data is None:
            if offset is not None or weight is not None:
                raise ValueError(f"offset= and weights belong to new rows, so pass {name} too.")
            return cls._fitted(model, fitted, fitted.frame, name)
        table = model._table(data)
        rows = model._rows(table, offset)
        if not len(rows):
            raise ValueError(
                f"{name} has no complete row to average over. Fill in its missing values."
            )
        weight = weights_of(table, rows, fitted, weight)
        if not weight.any():
            raise ValueError(f"Every complete row of {name} has the weight 0.")
        if _are_fitted(table, rows, weight, fitted):
            return cls._fitted(model, fitted, table.frame, name)
        is_named = getattr(model._recipe.design, "named", True)
        own = table if is_named else Table.read(np.asarray(table.data))
        return cls(model, rows, weight, own, table.frame, None)

    @classmethod
    def _fitted(cls, model: Any, fitted: FittedData, frame: Any, name: str) -> "Population":
        if (sample := fitted.sample) is None:
            raise ValueError(
                f"This {type(model).__name__} does not hold the rows that it was fitted to. Pass "
                f"the rows to average over as {name}=."
            )
        if sample.table is not None:
            return cls(model, sample, sample.row_weights, sample.table, frame, sample)
        rows = model._rows(
            frame if sample.positions is None else frame.iloc[sample.positions], None
        )
        rows = replace(rows, positions=sample.positions, n_given=sample.n_given, index=sample.index)
        return cls(model, rows, sample.row_weights, Table(frame), frame, sample)

    def with_everyone(self) -> "Population | None":
        """The fitted rows and those that lack only the target, if the fit can predict those."""
        if self.sample is None or self.is_fitted is not None or not (whole := self.sample.everyone):
            return None
        if self.model._grouping_columns and any((codes < 0).any() for _, codes in whole.groups):
            return None
        try:
            self.model._averaged_distribution(whole)
        except ValueError:  # as in a stratum without a fitted row
            return None
        is_fitted = ~np.isnan(self.sample.spread(self.weight))
        is_fitted = is_fitted if whole.positions is None else is_fitted[whole.positions]
        return replace(
            self, rows=whole, weight=whole.row_weights, sample=whole, is_fitted=is_fitted
        )

    @property
    def design(self) -> Sampling | None:
        """The survey design by which the rows were drawn, if they are the fitted rows of one."""
        sample = self.sample
        return sample.sampling if sample is not None and sample.sampling.is_complex else None

    @property
    def variables(self) -> list[Any]:
        """The columns that the model reads."""
        designs = self.model._recipe.designs.values()
        return list(dict.fromkeys(name for design in designs for name in design.variables))

    def groups(self, over: Any) -> tuple[Positions, pd.DataFrame]:
        """Each row's group, and the groups' labels in sorted order. A missing label gives -1."""
        is_many = isinstance(over, list | tuple) and len(over) != self.rows.n_given
        factors = dict(map(self._factor, over if is_many else [] if over is None else [over]))
        if not factors:
            return np.zeros(len(self.rows), dtype=np.intp), pd.DataFrame(index=[0])
        codes = [each.codes.astype(np.intp) for each in factors.values()]
        key = combine_codes(*codes)
        member = np.full(key.max() + 1, -1)
        counted = np.flatnonzero((self.weight > 0) & np.all([c >= 0 for c in codes], axis=0))
        member[key[counted]] = counted
        if not len(member := member[member >= 0]):
            raise ValueError(f"No row has a value of {list_values(factors)} to group by.")
        member = member[np.lexsort([each[member] for each in codes[::-1]])]
        number = np.full(key.max() + 1, -1)
        number[key[member]] = np.arange(len(member))
        return number[key], pd.DataFrame({n: np.asarray(f[member]) for n, f in factors.items()})

    def _factor(self, over: Any) -> tuple[Any, pd.Categorical]:
        if np.ndim(over):
            name = getattr(over, "name", None) or "group"
            labels = self.table.labels if self.frame is None else self.frame.index
            check_order({"the data": replace(self.table, labels=labels), "over": over})
            column = look_up(self.table, "over", over)
        elif self.frame is not None:
            if over not in self.frame:
                raise unknown_columns([over], self.frame.columns)
            name, column = over, self.frame[over]
        elif over in (self.variables if self.table.frame is None else self.table.frame):
            name, data = over, self.table.data
            column = data[:, self.variables.index(over)] if self.table.frame is None else data[over]
        else:
            raise ValueError(
                f"The fit does not hold a column {over!r}: one that was fitted to an array, or "
                "saved and loaded, has only the model's own. Pass the labels themselves, as in "
                f"over=df[{over!r}]."
            )
        factor = as_groups(column, "over")
        return name, factor if self.rows.positions is None else factor[self.rows.positions]

    def scenarios(self, at: Any) -> pd.DataFrame:
        """Every combination of the values in ``at``, one a row."""
        if at is None:
            return pd.DataFrame(index=[0])
        if not isinstance(at, Mapping) or not at:
            raise TypeError(f"at must be a dict, such as {{'age': [30, 50]}}; got {at!r}.")
        if unknown := [name for name in at if name not in self.variables]:
            raise ValueError(
                f"at= sets covariates, and the model has no {list_values(unknown)}. It has "
                f"{list_values(self.variables, 20)}. To split the rows by a column, use over=."
            )
        values = [list(dict.fromkeys(each if np.ndim(each) else [each])) for each in at.values()]
        for name, each in zip(at, values, strict=True):
            if not each or pd.isna(each).any():
                raise ValueError(
                    f"at[{name!r}] must be a value or a list of them; got {at[name]!r}."
                )
        return pd.DataFrame(list(product(*values)), columns=list(at))

    def distribution(self, changes: Mapping[Any, Any]) -> Predictive:
        """What a margin averages, with some covariates replaced."""
        fitted = self.model._averaged_distribution(self.with_values(changes))
        if (plain := as_plain(fitted)) is not None and (unknown := np.isnan(plain.loc)).any():
            raise ValueError(
                f"The fit has no prediction for {self.rows.name_rows(unknown)}, where infinite "
                "coefficients pull both ways. Leave those rows out of data=."
            )
        return fitted

    def with_values(self, changes: Mapping[Any, Any]) -> Rows:
        """The rows with some covariates replaced, by a constant or by a column."""
        rows, data = self.rows, self.table.data
        if not changes:
            return rows
        own = slice(None) if rows.positions is None else rows.positions
        before = data[own] if self.table.frame is None else data[self.variables].iloc[own]
        after = before.copy() if self.table.frame is None else before.copy(deep=False)
        for name, value in changes.items():
            if self.table.frame is None:
                after[:, self.variables.index(name)] = as_floats(
                    np.atleast_1d(value), f"at[{name!r}]"
                )
            elif isinstance(value, str):
                after[name] = pd.Categorical.from_codes(np.zeros(len(rows), np.int8), [value])
            else:
                after[name] = value
        if not self.model._keeps_rows:
            return self.model._rows(after, None)
        # Offsets and groups that were given beside the formula stay as they are.
        new, numbers = read_rows(self.model._recipe, after, groups=False), dict(rows.numbers)
        if "offset" in new.numbers:
            old = read_rows(self.model._recipe, before, groups=False).numbers["offset"]
            numbers["offset"] = numbers["offset"] + (new.numbers["offset"] - old)
        groups = tuple(
            a._replace(codes=b.codes) for a, b in zip(new.groups, rows.groups, strict=True)
        )
        return replace(rows, X=new.X, matrices=new.matrices, numbers=numbers, groups=groups)


@singledispatch
def bracket_edges(target: Intervals, floor: float) -> Floats | None:
    """The edges between brackets, if no row's interval spans one."""
    edges = np.union1d(pd.unique(target.lower), pd.unique(target.upper))
    steps = np.searchsorted(edges, target.upper) - np.searchsorted(edges, target.lower)
    inner = edges[(edges > floor) & np.isfinite(edges)]
    return inner if (steps == 1).all() else None


def weights_of(table: Table, rows: Rows, fitted: FittedData, given: Any) -> Floats:
    """The weights given, or else weights like the fit's."""
    if given is None and (not fitted.is_weighted or len(rows) == 1):
        return np.ones(len(rows))
    if given is None and table.frame is not None and fitted.weight_column in table.frame:
        given = fitted.weight_column
    if given is not None:
        check_order({"X": table, "sample_weight": given})
        weight = read_weight(table, given)
        return np.nan_to_num(weight if rows.positions is None else weight[rows.positions])
    if (weight := _fitted_weights(rows, fitted.sample)) is None:
        raise ValueError(
            "The fit was weighted, but the weights of these rows are not known. Pass them as "
            "sample_weight=, or pass sample_weight=1 to give each row the same."
        )
    return weight


def _fitted_weights(rows: Rows, sample: Sample | None) -> Any:
    """The rows' weights in the fit, if their labels and covariates show that they were in it."""
    if sample is None or sample.table is None or sample.is_partitioned:
        return None
    places = np.arange(rows.n_given) if rows.positions is None else rows.positions
    if rows.index is not None and sample.index is not None and sample.index.is_unique:
        places = sample.index.get_indexer(rows.index[places])
    elif rows.n_given != sample.n_given:
        return None
    weight, mixed = sample.spread(np.column_stack([sample.row_weights, _mix(sample)]))[places].T
    is_same = np.isclose(mixed, _mix(rows), rtol=1e-12) | np.isnan(weight)
    return np.nan_to_num(weight) if (is_same & (places >= 0)).all() and np.nansum(weight) else None


def _mix(rows: Rows) -> Floats:
    """One number a row, which differs if anything that its prediction reads does."""
    generator = np.random.default_rng(0)
    parts = (X @ generator.normal(size=X.shape[1]) for X in (rows.X, *rows.matrices.values()))
    return sum(parts, np.zeros(len(rows))) + sum(each.codes for each in rows.groups)


def _are_fitted(table: Table, rows: Rows, weight: Floats, fitted: FittedData) -> bool:
    """Whether the rows with any weight are the fitted ones, with the same weights."""
    if (sample := fitted.sample) is None or sample.is_partitioned or rows.n_given != sample.n_given:
        return False

    def are_same(ours: Any, theirs: Any) -> bool:
        ours = rows.spread(np.where(weight > 0, ours, np.nan))
        return np.allclose(ours, sample.spread(theirs + 0 * sample.row_weights), 1e-12, 0, True)

    if not are_same(weight / weight.sum(), sample.row_weights / sample.row_weights.sum()):
        return False
    if sample.table is None:
        return table.frame is not None and table.frame.equals(fitted.frame)
    offsets = (each.numbers.get("offset", 0.0) for each in (rows, sample))
    if not (are_same(_mix(rows), _mix(sample)) and are_same(*offsets)):
        return False
    for name, labels in rows.labels.items():
        hashes = (pd.util.hash_array(each) * 1.0 for each in (labels, sample.labels[name]))
        if not are_same(*hashes):
            return False
    target = sample.recipe.target
    if target is None or table.frame is None or not set(target.variables) <= set(table.frame):
        return rows.X.shape[1] > 0
    own = slice(None) if sample.positions is None else sample.positions
    found = sample.recipe.read_target(table, None)[own]
    return np.array_equal([found.lower, found.upper], [sample.target.lower, sample.target.upper])
