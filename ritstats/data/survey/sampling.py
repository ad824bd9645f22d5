"""The one rule by which weights, clusters, strata and replicates give a variance."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats, Positions
from ..weights import Weighting
from .replicates import METHODS, Replicates
from .stages import Stage

Influence = Iterable[Any]  # an array, a sparse array, or blocks of either
_Square = Callable[[Any, Any], Any]


class TooFewUnitsError(ValueError):
    """There are not enough rows or clusters to estimate a variance."""


@dataclass(frozen=True)
class Survey:
    """The design of all the rows given, before any is dropped: stages, or else replicates.

    ``is_stated`` is whether it came as a ``SurveyDesign``, rather than by the short forms.
    """

    stages: tuple[Stage, ...]
    replicates: Replicates | None = None
    given_df: float | None = None
    is_stated: bool = False


@dataclass(frozen=True)
class Sampling:
    """How a sample's rows were drawn. It turns their influence values into a covariance.

    An estimate's error is about the sum of ``weight * influence`` over the rows. So the influence
    values of a weighted mean are ``(y - mean) / weight.sum()``. A row that is not in the sample
    keeps its unit in the design, with an influence of 0.

    Attributes
    ----------
    weight : array of shape (n,)
        The sample's ``row_weights``.
    survey : Survey or None
        None for independent rows, with frequency weights at most.
    positions : array or None
        Where the sample's rows stand among those of ``survey``.
    """

    weight: Floats
    weighting: Weighting
    survey: Survey | None = None
    positions: Positions | None = None

    @property
    def is_complex(self) -> bool:
        """Whether the design makes a likelihood's own errors and tests wrong."""
        return self.survey is not None or self.weighting == "survey"

    @property
    def copies(self) -> Floats:
        """How many independent observations each row stands for."""
        return self.weight if self.weighting == "count" else np.ones(len(self.weight))

    @property
    def counts(self) -> Floats:
        """``copies``, unless a row is the sum of several whose weights differ."""
        return self.copies

    @property
    def replicates(self) -> Replicates | None:
        return None if self.survey is None else self.survey.replicates

    @cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The stages, for the sample's rows; none if there are replicates."""
        if self.survey is None:
            return (Stage.of_rows(float(self.copies.sum())),)
        return tuple(stage.take(self._rows) for stage in self.survey.stages)

    @property
    def _rows(self) -> Any:
        return slice(None) if self.positions is None else self.positions

    @property
    def is_clustered(self) -> bool:
        return bool(self.stages) and self.stages[0].unit is not None

    @property
    def is_plain(self) -> bool:
        """Whether it has weights and clusters at most: no strata, corrections or replicates."""
        first = self.stages[0] if self.stages else None
        return first is not None and first.stratum is None and not first.fraction.any()

    @cached_property
    def df(self) -> float:
        """The design's degrees of freedom: first-stage units less strata."""
        if self.survey is not None and self.survey.given_df is not None:
            return self.survey.given_df
        if self.replicates is not None:
            return self.replicates.df
        for stage in self.stages:  # where every cluster was taken, the next stage is the first
            if stage.scale.any():
                break
        return round(stage.size.sum()) - len(stage.size)

    def check_variance(self) -> None:
        """Raise ``TooFewUnitsError`` if the design cannot give a variance."""
        if self.replicates is not None:
            if not self.replicates.scale.any() or self.df < 1:
                raise TooFewUnitsError(
                    "The replicate weights are all alike, or their scale is 0, so they give no "
                    "variance. Check the columns given as replicate_weights=."
                )
        elif not any(stage.scale.any() or (stage.fraction < 1).any() for stage in self.stages):
            raise TooFewUnitsError(
                "By fpc, the whole population was sampled, so there is no sampling error. Leave "
                "out fpc= for errors that treat these rows as a sample of a larger population."
            )
        elif self.df < 1 and len(self.stages[0].size) > 1:
            raise TooFewUnitsError(
                "Every stratum has one unit, so the design has no degrees of freedom. Merge "
                "strata, or check that strata= and cluster= are not swapped."
            )
        elif self.df < 1:
            units = "clusters" if self.is_clustered else "rows"
            raise TooFewUnitsError(f"Standard errors need at least two {units}, but there is one.")

    def describe(self) -> dict[str, str]:
        """What a summary says of the design, beyond the weights."""
        if (replicates := self.replicates) is not None:
            parts = [f"{len(replicates):,} replicate weights ({METHODS[replicates.method]})"]
        else:
            first = self.stages[0]
            if self.is_plain:
                return {"Clusters": f"{first.size[0]:,.0f}"} if self.is_clustered else {}
            parts = [f"{len(first.size):,} strata"] * (len(first.size) > 1)
            parts += [f"{first.size.sum():,.0f} clusters"] * self.is_clustered
            parts += [f"{len(self.stages)} stages"] * (len(self.stages) > 1)
            parts += ["finite population"] * bool(first.fraction.any())
        return {"Design": ", ".join([*parts, f"{self.df:,.10g} degrees of freedom"])}

    def covariance(self, influence: Influence, centre: bool = True) -> Any:
        """The covariance of k estimates, from the rows' unweighted influence values.

        They come as an array of shape (n, k), which may be sparse, or as an iterable of such
        arrays for consecutive blocks of rows. Without ``centre``, their weighted sum is taken to
        be 0, which keeps the result of sparse values sparse.
        """
        return self._variance(influence, _cross_products, centre)

    def variances(self, influence: Influence) -> Floats:
        """The diagonal of ``covariance``, in time and memory that are linear in k."""
        return np.maximum(self._variance(influence, _squares, True), 0)

    def replicate_weights(self) -> Iterator[Floats]:
        """Each replicate's weights, on the scale of ``weight``. Some may be 0 or negative.

        For a statistic that is refitted, pass the results to ``replicate_covariance``. There are
        none unless ``replicates`` is set.
        """
        for factor in () if self.replicates is None else self.replicates.factors:
            yield self.weight * factor[self._rows]

    def replicate_totals(self, group: Positions, count: int, columns: Sequence[Any]) -> Floats:
        """The columns' weighted sums, as (replicate, column, group)."""
        return group_totals(self.replicate_weights(), group, count, columns)

    def replicate_block(self, rows: slice) -> Floats:
        """``replicate_weights`` for some rows, as an array with one row for each replicate."""
        return self.replicate_factors(rows) * self.weight[rows]

    def replicate_factors(self, rows: Any) -> Floats:
        """What multiplies ``weight`` in ``replicate_block``."""
        assert self.replicates is not None
        return self.replicates.factors[:, rows if self.positions is None else self.positions[rows]]

    def replicate_units(self) -> Positions:
        """Number the sets of rows that the replicates leave out together, as they do a cluster."""
        assert self.replicates is not None
        least = self.replicates.factors[:, :: len(self.weight) // 5000 + 1].min()
        return pd.factorize(self.replicates.marks(least)[self._rows])[0]

    def replicate_covariance(self, refits: Any, estimate: Any) -> Floats:
        """The covariance of k estimates, from their refits as an array (n_replicates, k)."""
        assert self.replicates is not None
        deviations = self.replicates.deviations(np.asarray(refits) - estimate)
        return deviations.T @ deviations

    def _variance(self, influence: Influence, square: _Square, centre: bool) -> Any:
        self.check_variance()
        blocks = _numbered_blocks(influence, len(self.weight))
        if (replicates := self.replicates) is not None:
            changes: Any = 0.0
            for rows, block in blocks:
                changes += (self.replicate_block(rows) - self.weight[rows]) @ block
            return square(replicates.deviations(changes), 1.0)
        sums = [StageSums(stage, self.weight, self.copies, square) for stage in self.stages]
        for rows, block in blocks:
            for own in sums:
                own.add(rows, block)
        first, *later = (own.variance(centre or len(own.stage.size) > 1) for own in sums)
        return sum(later, first)


def _numbered_blocks(influence: Any, n_rows: int) -> Iterator[tuple[slice, Any]]:
    blocks, start = influence, 0
    if sparse.issparse(influence):
        blocks = [sparse.csr_array(influence)]
    elif isinstance(influence, np.ndarray):
        height = max(2**18 * n_rows // max(influence.size, 1), 1024)
        blocks = (influence[top : top + height] for top in range(0, len(influence), height))
    for block in blocks:
        rows, start = slice(start, start + block.shape[0]), start + block.shape[0]
        yield rows, block[:, None] if block.ndim == 1 else block
    assert start == n_rows, f"{start} influence values for {n_rows} rows"


def _scaled(rows: Any, factor: Any) -> Any:
    if np.ndim(factor) and sparse.issparse(rows):
        return sparse.diags_array(factor) @ rows
    return rows * (factor[:, None] if np.ndim(factor) else factor)


def _cross_products(rows: Any, factor: Any) -> Any:
    return rows.T @ _scaled(rows, factor)


def _squares(rows: Any, factor: Any) -> Floats:
    return np.broadcast_to(factor, rows.shape[0]) @ (rows * rows)


class GroupTotals:
    """Weighted sums of rows by group, gathered block by block. Sparse rows give sparse sums."""

    def __init__(self, group: Positions | None, count: int, weight: Floats) -> None:
        self.group, self.count, self.weight = group, count, weight
        self._dense: Any = None
        self._sparse: list[Any] = []

    def add(self, rows: slice, block: Any) -> None:
        weight, height = self.weight[rows], block.shape[0]
        group = np.zeros(height, dtype=np.intp) if self.group is None else self.group[rows]
        if sparse.issparse(block):
            self._sparse.append(group_adder(group, self.count, weight) @ block)
            return
        if self._dense is None:
            self._dense = np.zeros((self.count, block.shape[1]))
        if self.group is None:
            self._dense += weight @ block
        elif self.count <= 4 * height:
            self._dense += group_adder(group, self.count, weight) @ block
        else:
            present, member = np.unique(group, return_inverse=True)
            self._dense[present] += group_adder(member, len(present), weight) @ block

    def totals(self) -> Any:
        return sparse.csr_array(sum(self._sparse)) if self._sparse else self._dense


def group_totals(
    weights: Iterable[Floats], group: Positions, count: int, columns: Sequence[Any]
) -> Floats:
    return np.array([[np.bincount(group, w * each, count) for each in columns] for w in weights])


def group_adder(group: Positions, count: int, weight: Floats) -> sparse.csc_array:
    """The matrix whose product with some rows is their weighted sum in each group."""
    return sparse.csc_array((weight, group, np.arange(len(group) + 1)), (count, len(group)))


class StageSums:
    """What one stage adds to the variance: the spread of its units' totals within strata."""

    def __init__(self, stage: Stage, weight: Floats, copies: Floats, square: _Square) -> None:
        self.stage, self.square = stage, square
        self.strata = GroupTotals(stage.stratum, len(stage.size), weight)
        self.squares: Any = 0.0
        if stage.unit is None:
            self.factor = stage.by_row(stage.scale) * weight**2 / copies
        else:
            self.units = GroupTotals(stage.unit, round(stage.size.sum()), weight)
            self.factor = np.zeros(self.units.count)
            self.factor[stage.unit] = stage.by_row(stage.scale)

    def add(self, rows: slice, block: Any) -> None:
        self.strata.add(rows, block)
        if self.stage.unit is None:
            self.squares = self.square(block, self.factor[rows]) + self.squares
        else:
            self.units.add(rows, block)

    def variance(self, centre: bool) -> Any:
        if self.stage.unit is not None:
            self.squares = self.square(self.units.totals(), self.factor)
        if not centre:
            return self.squares
        return self.squares - self.square(self.strata.totals(), self.stage.centring)
