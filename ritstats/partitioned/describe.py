"""``describe`` of a Dask frame, from the sums of the rows that it cannot tell apart.

Those share their group, their interval and their place in the design.
"""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.dask_input import unsupported
from ..data.design import Table
from ..data.design.parsing import factors_of, parse
from ..data.intervals import Intervals
from ..data.sample import Sample
from ..data.survey.replicates import Replicates
from ..data.survey.sampling import Sampling
from ..descriptive.observed import Observed, observe, outcome_formula, read_groups
from .census import as_index, sum_table
from .lazy import lift
from .reading import read_partitions
from .sample import PartitionedSample, Piece

_WHAT = "distinct intervals, by group and cluster,"


@dataclass(frozen=True)
class _SamplingOfSums(Sampling):
    """Each row is the sum of several, with their number and the sum of their squared weights."""

    number: Floats = field(kw_only=True)
    squares: Floats = field(kw_only=True)

    @property
    def copies(self) -> Floats:
        return self.weight**2 / self.squares

    @property
    def counts(self) -> Floats:
        return self.number


@dataclass(frozen=True)
class _Sums(Sample):
    of_sums: Sampling = field(kw_only=True)

    @cached_property
    def sampling(self) -> Sampling:
        return self.of_sums


def read_long(
    formula: str, table: Table, known_mean: Any, sample_size: Any, **options: Any
) -> Observed:
    """``descriptive.observed.read_long``, for a table that holds a Dask frame."""
    meta = getattr(table.data, "_meta", None)
    if not isinstance(meta, pd.DataFrame):
        raise unsupported(way_out="Pass a Dask frame.")
    for name, value in {"known_mean": known_mean, "sample_size": sample_size}.items():
        if not (value is None or isinstance(value, int | float | dict)):
            raise unsupported(f"A column as {name}", "Give a number, or a dict by group.")
    outcome, names = outcome_formula(formula, meta), _group_columns(formula, meta)
    labels = {f"the group {name}": name for name in names}
    sample = read_partitions(table, formula=outcome, labels=labels, **options)
    sums = lift(_sum_alike, sample.pieces).total(lambda *two: sum_table(pd.concat(two), _WHAT))
    index, levels, cells = sums.index, sample.source.census.columns, {}
    for label, name in labels.items():
        cells[name] = values = index.get_level_values(label)
        if meta[name].dtype == "category":
            cells[name] = pd.Categorical(values, levels[label].ordered(is_declared=True))
    cell_table = Table(pd.DataFrame(cells, pd.RangeIndex(len(sums))))
    groups = read_groups(f"~ {' + '.join(['1', *(f'`{name}`' for name in names)])}", cell_table)
    if options["sample_weight"] is not None:
        options = options | {"sample_weight": sums["weight"].to_numpy() * sample.source.plan.unit}
    return observe(_as_sample(sample, sums), groups, cell_table, known_mean, sample_size, options)


def _group_columns(formula: str, meta: pd.DataFrame) -> list[str]:
    side, names = getattr(parsed := parse(formula, meta.columns), "rhs", parsed), []
    for factor in factors_of(side):
        name = re.sub(r"^C\(`?([^(),`]+)`?\)$", r"\1", factor.expr)
        if name != "1" and name not in meta and "(" in name:
            raise unsupported(f"The group {factor.expr}", "Compute it as a column.")
        names += [name] * (name != "1")
    return names


def _sum_alike(piece: Piece) -> pd.DataFrame:
    sample, weight = piece.sample, piece.sample.row_weights
    keys = {"lower": sample.target.lower, "upper": sample.target.upper, **sample.labels}
    keys |= {} if piece.place is None else {"place": piece.place}
    columns = {"weight": weight, "number": sample.copies, "squares": weight**2 / sample.copies}
    replicates = () if piece.factors is None else piece.factors.T * weight
    return sum_table(pd.DataFrame(columns | dict(enumerate(replicates)), as_index(keys)), _WHAT)


def _as_sample(sample: PartitionedSample, sums: pd.DataFrame) -> Sample:
    (weight, number, squares), survey = sums.to_numpy().T[:3], sample.survey
    if survey is not None and (own := survey.replicates) is not None:
        replicates = Replicates(sums.to_numpy().T[3:] / weight, own.scale, own.mse, own.method)
        survey = replace(survey, replicates=replicates, given_df=sample.sampling.df)
    elif survey is not None and "place" in sums.index.names:
        place = sums.index.get_level_values("place").to_numpy()
        survey = replace(survey, stages=tuple(stage.take(place) for stage in survey.stages))
    ends = (sums.index.get_level_values(end).to_numpy() for end in ("lower", "upper"))
    target = Intervals(next(ends), next(ends), sample.target.closed)
    target._legend = sample.target._legend
    sampling = _SamplingOfSums(weight, sample.weighting, survey, number=number, squares=squares)
    return _Sums(
        np.empty((len(sums), 0)), {}, {}, {}, None, len(sums), None, sample.recipe, target, weight,
        sample.weighting, sample.n_missing, sample.n_weightless,
        weighting_reason=sample.weighting_reason, of_sums=sampling,
    )  # fmt: skip
