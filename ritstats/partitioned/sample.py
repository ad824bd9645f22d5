"""The rows to fit, as a ``Sample`` whose columns are lazy."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import getitem
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.dask_input import unsupported
from ..data.design import Table
from ..data.design.grouping import Groups
from ..data.intervals import Intervals
from ..data.sample import Sample
from ..numerics.basis import probe_step
from . import quantiles, small_sample  # noqa: F401  (they add to what a Lazy can do)
from .lazy import MOST_GATHERED, Lazy, join, lift, own_rows, start_of
from .partitions import Part, Partitions
from .sampling import PartitionedSampling
from .terms import LazyMatrix


class Piece(NamedTuple):
    """The fitted rows of one partition, with the columns of their design.

    Attributes
    ----------
    place : array or None
        Each row's position in the table of places.
    factors : array of shape (n, n_replicates), or None
    """

    sample: Sample
    place: Positions | None = None
    factors: Floats | None = None

    def take(self, rows: Positions) -> "Piece":
        others: Any = (None if each is None else each[rows] for each in self[1:])
        return Piece(self.sample.take(rows), *others)

    def bare(self) -> "Piece":
        """Without what only names its rows."""
        index = pd.RangeIndex(0)
        sample = replace(self.sample, factors={}, labels={}, index=index, positions=None)
        return self._replace(sample=replace(sample, target=sample.target.with_index(None)))


def join_pieces(pieces: list[Piece]) -> Piece:
    samples = [each.sample for each in pieces]
    names = "X", "matrices", "numbers", "target", "weight"
    fields = {name: join([getattr(each, name) for each in samples]) for name in names}
    groups = tuple(
        own[0]._make(map(join, zip(*own, strict=True)))
        for own in zip(*(each.groups for each in samples), strict=True)
    )
    sample = replace(samples[0], **fields, groups=groups, index=None, n_given=len(fields["X"]))
    return Piece(sample, *(join([each[j] for each in pieces]) for j in (1, 2)))


class PartitionedIntervals(Intervals):
    """Lazy ends, with their ``top`` and the counts of their kinds, as given and opened at 0."""

    def __init__(self, local: Lazy, kinds: tuple[dict[str, int], ...], top: Any) -> None:
        self.local, self._kinds, self._top, self.index = local, kinds, top, None
        self.lower, self.upper = local.get("lower"), local.get("upper")  # type: ignore[assignment]
        self.closed, self._legend = local.probe.closed, local.probe._legend

    def count_kinds(self) -> dict[str, int]:
        return self._kinds[0]

    def open_at_zero(self) -> Intervals:
        return PartitionedIntervals(self.local.call("open_at_zero"), self._kinds[1:] * 2, self._top)

    def less(self, amounts: Any) -> Intervals:
        return PartitionedIntervals(self.local.call("less", amounts), self._kinds, None)

    def __getitem__(self, rows: Any) -> Intervals:
        return Intervals(self.lower[rows], self.upper[rows], self.closed)

    def top(self) -> tuple[float, bool]:
        return self._top


class _Elsewhere(Table):
    """Stands for the user's columns, which the fit has not copied."""

    @property
    def frame(self) -> NoReturn:
        raise unsupported()


@dataclass(frozen=True)
class PartitionedSample(Sample):
    """A ``Sample`` of lazy columns, whose ``survey`` is that of the table of places.

    Attributes
    ----------
    pieces : Lazy
        Each partition's ``Piece`` as it was read.
    source : Source
        How it was read.
    """

    pieces: Any = field(kw_only=True)
    place: Any = field(kw_only=True)
    total_weight: float = field(kw_only=True)
    source: Any = field(kw_only=True)

    @classmethod
    def of(cls, parts: Partitions, **facts: Any) -> "PartitionedSample":
        """From partitions of a ``Piece`` each. ``facts`` are the fields that are not columns."""
        pieces = Lazy.field(parts)
        step = probe_step(parts.n_rows)
        probes, kinds, tops, total = lift(_look_over, pieces, start_of(parts), step).total()
        parts.probe = Part(probe := join_pieces(probes))
        own, survey = pieces.get("sample"), facts.pop("survey")
        if survey is not None and survey.replicates is not None:
            replicates = replace(survey.replicates, factors=pieces.get("factors"))
            survey = replace(survey, replicates=replicates)
        columns: dict[str, Any] = {
            "X": LazyMatrix(own.get("X")),
            "matrices": {
                name: LazyMatrix(lift(getitem, own.get("matrices"), name))
                for name in probe.sample.matrices
            },
            "numbers": {n: lift(getitem, own.get("numbers"), n) for n in probe.sample.numbers},
            "groups": tuple(
                Groups._make(
                    lift(getitem, own.get("groups"), j).get(name) for name in Groups._fields
                )
                for j in range(len(probe.sample.groups))
            ),
            "target": PartitionedIntervals(
                own.get("target"), kinds, tuple(map(max, zip(*tops, strict=True)))
            ),
            "place": pieces.get("place"),
            "weight": None if probe.sample.weight is None else own.get("weight"),
        }
        rest: dict[str, Any] = {"positions": None, "index": None, "table": _Elsewhere(None)}
        return cls(**columns, **rest, **facts, survey=survey, pieces=pieces, total_weight=total)

    @property
    def local(self) -> Lazy:
        """Each partition's ``Sample``, with the columns that this one has now."""
        return lift(_with_columns, self.pieces.get("sample"), self.X, self.target, self.groups)

    @cached_property
    def sampling(self) -> PartitionedSampling:
        return PartitionedSampling(self.row_weights, self.weighting, self.survey, place=self.place)

    @property
    def n_observations(self) -> float:
        return self.total_weight

    @property
    def row_weights(self) -> Any:
        return self.pieces.get("sample.row_weights")

    @property
    def cluster(self) -> Any:
        return self.sampling.stages[0].unit if "cluster" in self.labels else None

    @property
    def is_partitioned(self) -> bool:
        return True

    @property
    def has_rows(self) -> bool:
        return bool(self.pieces.parts.is_attached)

    def take(self, rows: Positions) -> Sample:
        """A few rows at increasing positions, brought into this process without their design."""
        if len(rows) > MOST_GATHERED:
            raise unsupported()
        taken = self._current_pieces().call("take", own_rows(self.pieces.parts, rows))
        return replace(join_pieces(taken.call("bare").gather()).sample, recipe=self.recipe)

    def where(self, kept: Any) -> Sample:
        if self.groups:
            raise unsupported('on_separation="limit" beside random effects')
        rows = lift(np.flatnonzero, kept)
        parts = self._current_pieces().call("take", rows).as_partitions()
        names = "recipe", "labels", "n_given", "weighting", "weighting_reason", "survey", "source"
        names += "n_missing", "n_weightless", "n_outside"  # type: ignore[assignment]
        facts = {name: getattr(self, name) for name in names}
        return self.of(parts.sized(lift(len, rows).gather()).held(), **facts)

    def _current_pieces(self) -> Lazy:
        return lift(Piece, self.local, self.pieces.get("place"), self.pieces.get("factors"))

    def name_rows(self, rows: Any) -> str:
        def name(sample: Sample, own: Any, number: int) -> list[tuple[int, str]]:
            named = f"{sample.name_rows(own)} of partition {number}" if own.any() else ""
            return [(int(own.sum()), named)] if named else []

        found = lift(name, self.local, rows, Lazy(rows.parts, lambda part: part.number)).total()
        more = sum(count for count, _ in found[1:])
        return found[0][1] + f", and {more:,} rows in other partitions" * bool(more)

    def name_levels(self, rows: Any) -> list[str]:
        def levels(sample: Sample, own: Any) -> tuple[set[str], set[str]]:
            inside, outside = (
                {f"{n} = {level}" for n, f in sample.factors.items() for level in f[at].unique()}
                for at in (own, ~own)
            )
            return inside, outside

        inside, outside = lift(levels, self.local, rows).total(
            lambda a, b: (a[0] | b[0], a[1] | b[1])
        )
        return sorted(inside - outside)


def _with_columns(sample: Sample, X: Any, target: Intervals, groups: Any) -> Sample:
    return replace(sample, X=X, target=target, groups=groups)


def _look_over(piece: Piece, start: int, step: int) -> tuple[list[Piece], Any, Any, float]:
    """The partition's share of the probe, the facts of its target, and its weight."""
    sample = piece.sample
    kinds = sample.target.count_kinds(), sample.target.open_at_zero().count_kinds()
    probe = piece.take(np.arange(-start % step, len(sample), step)).bare()
    return [probe], kinds, [sample.target.top()], sample.n_observations
