"""A sampling design over partitions: its units are listed here, and its rows stay there.

The rows that share their stratum, clusters and ``fpc`` make a *place*. The design is read from the
table of places as it would be from the rows, and a variance from the places' totals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..data.dask_input import unsupported
from ..data.survey.replicates import Replicates
from ..data.survey.sampling import Sampling, StageSums, group_adder, group_totals
from ..data.survey.stages import Stage
from ..sampling.small_sample import sum_by_key
from ..sampling.variance import scores_in_blocks
from .lazy import Lazy, join, lift

MOST_KEYS = 2_000_000


def refuse_many(count: int, what: str, way_out: str = "") -> None:
    """Stop a table that grows with the rows, before it fills the memory."""
    if count > MOST_KEYS:
        raise unsupported(f"A table of more than {MOST_KEYS:,} {what}", way_out)


@sum_by_key.register
def _sum_by_key(key: Lazy, values: Any) -> tuple[Positions, Any]:
    def combine(one: Any, other: Any) -> Any:
        way_out = "It serves the small-sample correction, which small_sample=False leaves out."
        refuse_many(len(one[0]), "pairs of a cluster and a level", way_out)
        return merge_keyed(one, other)

    return lift(sum_by_key, key, values).total(combine)


def merge_keyed(one: tuple[Any, Any], other: tuple[Any, Any]) -> tuple[Positions, Any]:
    """The sum of two results of ``sum_by_key``."""
    return sum_by_key(*map(join, zip(one, other, strict=True)))


@scores_in_blocks.register
def _scores_in_blocks(slope: Lazy, parts: Sequence[tuple[Any, Any]]) -> Lazy:
    return lift(scores_in_blocks.dispatch(object), None, parts)


class _LazyStage(Stage):
    def by_row(self, values: Floats) -> Any:
        return values[0] if self.stratum is None else lift(np.take, values, self.stratum)


@dataclass(frozen=True)
class LazyReplicates(Replicates):
    """Replicates whose lazy ``factors`` have a row for each row, and a column for each of them."""

    rank: int = 0

    @property
    def df(self) -> int:
        return self.rank - 1


@dataclass(frozen=True)
class PartitionedSampling(Sampling):
    """``weight`` is lazy, and the stages of ``survey`` are those of the table of places.

    Influence values are a ``Lazy`` of the arrays, or of the blocks, that ``Sampling`` takes.

    Attributes
    ----------
    place : Lazy or None
        Each row's, if there are strata or clusters.
    """

    place: Any = field(default=None, kw_only=True)

    @cached_property
    def copies(self) -> Any:
        return self.weight if self.weighting == "count" else np.ones_like(self.weight)

    @cached_property
    def _of_places(self) -> tuple[Stage, ...]:
        if self.survey is None:
            count = self.weight.sum() if self.weighting == "count" else len(self.weight)
            return (Stage.of_rows(float(count)),)
        return self.survey.stages

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        def by_row(codes: Positions | None) -> Any:
            return None if codes is None else lift(np.take, codes, self.place)

        return tuple(
            _LazyStage(**vars(each) | {"unit": by_row(each.unit), "stratum": by_row(each.stratum)})
            for each in self._of_places
        )

    def replicate_weights(self) -> Iterator[Any]:
        for j in range(len(self.replicates or ())):
            yield self.weight * self.replicates.factors[:, j]  # type: ignore[union-attr]

    def replicate_totals(self, group: Any, count: int, columns: Sequence[Any]) -> Floats:
        assert self.replicates is not None
        weights = lift(
            lambda w, factors: (w * f for f in factors.T), self.weight, self.replicates.factors
        )
        return lift(group_totals, weights, group, count, columns).total()

    def replicate_factors(self, rows: Any) -> Floats:
        assert self.replicates is not None
        return self.replicates.factors[rows].T

    def replicate_units(self) -> Any:
        """As for any design, but the units are told by a mark and not by a number."""
        own = self.replicates
        assert own is not None
        return lift(_marks, own.factors, own.scale, own.method, own.factors.probe.min())  # type: ignore[attr-defined]

    def _variance(self, influence: Any, square: Any, centre: bool) -> Any:
        self.check_variance()
        if (own := self.replicates) is not None:
            changes = lift(_changes, influence, self.weight, own.factors).total()
            return square(own.deviations(changes), 1.0)
        last, factor = self.stages[-1], None
        if last.unit is None:
            factor = last.by_row(last.scale) * self.weight**2 / self.copies
        (places, totals), squares = lift(
            _totals, influence, self.weight, self.place, factor, square
        ).total(_add_totals)
        ones, found = np.ones(len(places)), []
        for stage in self._of_places:
            sums = StageSums(stage.take(places), ones, ones, square)
            sums.add(slice(None), totals)
            sums.squares = squares  # which counts only if the rows are the units
            found.append(sums.variance(centre or len(stage.size) > 1))
        return sum(found[1:], found[0])


def _in_blocks(influence: Any) -> Iterator[tuple[slice, Any]]:
    start = 0
    for block in [influence] if hasattr(influence, "shape") else influence:
        yield slice(start, start := start + block.shape[0]), block


def _totals(influence: Any, weight: Floats, place: Any, factor: Any, square: Any) -> Any:
    """Each place's weighted total, and the rows' own squares."""
    place = np.zeros(len(weight), dtype=np.intp) if place is None else place
    squares, found = 0.0, []
    for rows, block in _in_blocks(influence):
        places, member = np.unique(place[rows], return_inverse=True)
        found.append((places, group_adder(member, len(places), weight[rows]).tocsr() @ block))
        if factor is not None:
            squares = square(block, factor[rows]) + squares
    return sum_by_key(*map(join, zip(*found, strict=True))), squares


def _add_totals(one: Any, other: Any) -> Any:
    return merge_keyed(one[0], other[0]), one[1] + other[1]


def _changes(influence: Any, weight: Floats, factors: Floats) -> Any:
    return sum(((factors[at].T - 1) * weight[at]) @ block for at, block in _in_blocks(influence))


def _marks(factors: Floats, scale: Floats, method: str, least: float) -> Floats:
    return Replicates(factors.T, scale, False, method).marks(least)
