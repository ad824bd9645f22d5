"""What the small-sample correction needs of each cluster, as sums over the partitions."""

from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..numerics.basis import blocks
from ..numerics.terms import Terms
from ..sampling.small_sample import WorkingModel, sum_by_key, working_model
from ..sampling.units import Units, count_wanted, draw_units
from ..sampling.variance import LoneDirections, lone_directions, unit_roots
from .lazy import Lazy, lift, own_rows, start_of
from .sampling import merge_keyed
from .terms import PartitionedTerms, stack_roots

_LONE = 1 - 1e-6


@lone_directions.register
def _lone_directions(basis: PartitionedTerms, unit: Lazy) -> LoneDirections:
    share = (basis.ones() if basis.weight is None else basis.weight) / basis.total_weight
    leverage = basis.squared_norms() * share

    def suspects(unit: Any, leverage: Floats, least: float) -> Any:
        units, sums = sum_by_key(unit, leverage)
        return units[sums > least]

    def of_suspects(unit: Any, leverage: Floats, units: Any) -> Any:
        return sum_by_key(unit[at := np.isin(unit, units)], leverage[at])

    # A unit whose leverage reaches 1 has its share of that in some partition.
    units = lift(suspects, unit, leverage, _LONE / len(unit.parts.sizes)).total(np.union1d)
    if len(units):
        units, sums = lift(of_suspects, unit, leverage, units).total(merge_keyed)
        units = units[sums > _LONE]
    if not len(units):
        return LoneDirections.of(basis, [])
    roots = lift(unit_roots, basis, share, unit, np.isin(unit, units)).total(_merge_roots)
    return LoneDirections.of(basis, roots.values())


def _merge_roots(one: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    found = one | other
    for unit in one.keys() & other.keys():
        used, wide = np.union1d(one[unit][0], other[unit][0]), []
        for own, root in (one[unit], other[unit]):
            wide.append(np.zeros((len(root), len(used))))
            wide[-1][:, np.searchsorted(used, own)] = root
        found[unit] = used, stack_roots(*wide)
    return found


@working_model.register(PartitionedTerms)
class PartitionedWorkingModel(WorkingModel):
    """A ``WorkingModel`` of lazy rows."""

    def _choose_units(self, spread: Any, residual: Any) -> Units:
        design = lift(_designer, self.terms, self._root, self._axes)
        importance = lift(_squares, design, self._root, self._axes.shape[1])
        importance *= (1 + spread / max(spread.mean(), 1e-300)) / 2
        if self.stage.unit is None:
            return self._choose_rows(design, importance, spread, residual)
        return self._choose_clusters(design, importance, spread, residual)

    def _choose_rows(self, design: Lazy, importance: Any, spread: Any, residual: Any) -> Units:
        """The draw runs through the rows as they come, where in memory it sorts them first."""
        copies, parts = self.sampling.copies, design.parts
        facts = lift(lambda own, n: (own.sum(), (own / n).max()), importance, copies).gather()
        sizes, largest = np.transpose(facts)
        most = count_wanted(largest.max(), 1, self._axes.shape[1])
        chance = np.minimum(importance * (most / sizes.sum()), 1)
        chance = importance > 0 if len(importance) <= most else chance

        def draw(chance: Floats, start: int) -> Positions:
            phase = np.random.default_rng(start).random()
            return np.flatnonzero(np.diff(np.floor(np.cumsum(chance) + phase), prepend=0)) + start

        def describe(design: Any, rows: Positions, *columns: Floats) -> Floats:
            return np.column_stack([*(each[rows] for each in columns), design(rows)])

        chosen = np.concatenate(lift(draw, chance, start_of(parts)).gather())
        columns = chance, copies, spread, residual
        table = np.vstack(lift(describe, design, own_rows(parts, chosen), *columns).gather())
        (chance, copies, spread, residual), x = table[:, :4].T, table[:, 4:]
        root = np.sqrt(copies)[:, None]
        fields = (x / root)[:, None], spread[:, None, None], residual[:, None] / root
        return Units(*fields, copies / chance, chosen, chance < 1)

    def _choose_clusters(self, design: Lazy, importance: Any, spread: Any, residual: Any) -> Units:
        unit, k = self.stage.unit, self._axes.shape[1]
        columns = np.column_stack([importance, np.ones_like(importance)])
        units, sums = lift(sum_by_key, unit, columns).total(merge_keyed)
        rank = min(int(sums[:, 1].max()), k)
        drawn, chance = draw_units(sums[:, 0], count_wanted(sums[:, 0].max(), rank, k))
        rows = spread, residual, unit, units[drawn], start_of(design.parts)
        found = lift(_cluster_sums, design, *rows).total(_merge_clusters)
        x, variance = np.zeros((len(drawn), rank, k)), np.zeros((len(drawn), rank, rank))
        scores, first_row = np.zeros((len(drawn), rank)), np.empty(len(drawn), dtype=np.intp)
        for j, name in enumerate(units[drawn]):
            first_row[j], gram, weighted, pull = found[name]
            values, vectors = np.linalg.eigh(gram)
            kept = np.flatnonzero(values > 1e-12 * values[-1])[-rank:]
            to_basis, r = vectors[:, kept] / np.sqrt(values[kept]), len(kept)
            x[j, :r], scores[j, :r] = to_basis.T @ gram, pull @ to_basis
            variance[j, :r, :r] = to_basis.T @ weighted @ to_basis
        return Units(x, variance, scores, 1 / chance, first_row, chance < 1)


def _designer(terms: Terms, root: Floats, axes: Floats) -> Any:
    return lambda rows: terms.rows(rows, root[rows]) @ axes


def _squares(design: Any, root: Floats, k: int) -> Floats:
    return np.concatenate([(design(at) ** 2).sum(axis=1) for at in blocks(max(len(root), 1), k)])


def _cluster_sums(
    design: Any, spread: Floats, residual: Floats, unit: Positions, chosen: Positions, start: int
) -> dict[Any, Any]:
    """For each chosen cluster: its first row, and its sums of x x', spread x x' and residual x."""
    members = np.flatnonzero(np.isin(unit, chosen))
    members = members[np.argsort(unit[members], kind="stable")]
    (names, starts), found = np.unique(unit[members], return_index=True), {}
    for name, own in zip(names, np.split(members, starts[1:]), strict=False):
        x = design(own)
        found[name] = start + own[0], x.T @ x, x.T * spread[own] @ x, residual[own] @ x
    return found


def _merge_clusters(one: dict[Any, Any], other: dict[Any, Any]) -> dict[Any, Any]:
    shared = one.keys() & other.keys()
    return one | other | {k: (one[k][0], *map(np.add, one[k][1:], other[k][1:])) for k in shared}
