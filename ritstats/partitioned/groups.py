"""Random effects of one grouping factor. Each partition integrates over its own whole groups.

What the fit needs of all the groups at once depends on their rows only through cross-products, so
a few made-up rows with the same cross-products stand for each group.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.dask_input import unsupported
from ..data.frames import as_factor
from ..data.sample import Sample
from ..data.survey.sampling import Survey
from ..data.survey.stages import Stage
from ..likelihood.fitting.estimate import Estimate
from ..likelihood.mixed.effects import Effects, Factor, MixedModel
from ..likelihood.mixed.gaussian import Nested, outer_sums
from ..likelihood.mixed.objective import Posterior
from ..likelihood.mixed.quadrature import MOST_DIMENSIONS, Quadrature
from ..likelihood.mixed.requirements import check_effects, is_constant, level_weights
from ..likelihood.mixed.search import first_deviations, make_marginal
from ..likelihood.mixed.uncertainty import by_groups
from ..likelihood.mixed.working import WorkingModel, curvatures, make_working_model
from ..likelihood.model.model import Model
from ..likelihood.model.objective import Objective, Point
from ..numerics.arrow import as_dense
from ..sampling.small_sample import sum_by_key
from .lazy import Lazy, join, lift
from .partitions import Part, Partitions
from .sample import PartitionedSample
from .sampling import refuse_many

_KEY = "ritstats group"


def with_whole_groups(frame: Any, columns: Sequence[str]) -> Any:
    """The frame in the workers' memory, shuffled if any group lies in several partitions."""
    name, *others = columns
    if others:
        raise unsupported("More than one grouping factor", "Allow for others with cluster=.")

    def distinct(part: Part) -> tuple[Any, int]:
        keys = np.unique(_keys(part.value))
        return keys, len(keys)

    def combine(one: Any, other: Any) -> tuple[Any, int]:
        refuse_many(len(keys := np.union1d(one[0], other[0])), "groups")
        return keys, one[1] + other[1]

    keys, count = Partitions.of(frame[name]).total(distinct, combine)
    if count > len(keys):
        keyed = frame.assign(**{_KEY: frame[name].map_partitions(_keys, meta=(_KEY, "uint64"))})
        frame = keyed.shuffle(_KEY).map_partitions(_in_fixed_order, meta=frame._meta)
    return frame.persist()


def _in_fixed_order(frame: pd.DataFrame) -> pd.DataFrame:
    """A shuffle that is repeated for a lost worker may deliver the rows in another order."""
    order = np.lexsort([pd.util.hash_pandas_object(frame), frame[_KEY]])
    return frame.iloc[order].drop(columns=_KEY)


def _keys(column: pd.Series) -> pd.Series:
    """A hash of each row's group that no spacing or numeric type changes."""
    factor = as_factor(column, column.name)
    labels = factor.categories
    labels = labels.astype(float) + 0.0 if labels.dtype.kind in "fiub" else labels.astype(str)
    hashes = np.append(pd.util.hash_array(labels.to_numpy()), np.uint64(0))
    return pd.Series(hashes[factor.codes], column.index, name=_KEY)


@dataclass(frozen=True)
class PartitionedQuadrature(Quadrature):
    """The sum of each partition's ``Quadrature``. Its effects have one made-up row for each group.

    ``memory["parts"]`` holds those objectives, with the rules that ``refine`` last chose.
    """

    squares: Floats = field(kw_only=True)
    sample: PartitionedSample = field(kw_only=True)

    @property
    def own(self) -> Lazy:
        model = self.model
        return lift(_under, Lazy.field(self.memory["parts"]), model.family, model.held)

    def node_counts(self) -> list[int]:
        return self.memory["counts"]

    def mean_squares(self, weight: Floats) -> Floats:
        return self.squares

    def refine(self, theta: Floats, slack: float = 1.0) -> bool:
        parts = lift(_refined, self.own, theta, slack).as_partitions().held(always=True)
        changed, shortfall, counts = lift(_report, Lazy.field(parts)).total()
        is_too_sharp = shortfall > self.model.effects.factors[0].n_groups
        self.memory.update(parts=parts, counts=counts, is_too_sharp=is_too_sharp)
        return bool(changed)

    def value(self, theta: Floats) -> float:
        return float(self.own.call("value", theta).total())

    def _evaluate(self, theta: Floats) -> Point:
        return Point(theta, *lift(_sums, self.own, theta).total())

    def posterior(self, theta: Floats) -> Posterior:
        mean, paths = _by_group(lift(_posterior, self.own, theta))
        return Posterior(mean.ravel(), Nested(self.model.effects, paths))

    def slopes(self, theta: Floats) -> Any:
        family, held = self.model.family, self.model.held
        count = len(self.model.predictors) + self.model.effects.size

        def find(own: Any, weight: Floats) -> Floats:
            if own is None:  # the probe shows only the shape
                return np.zeros((count, len(weight)))
            own = _under(own.value, family, held)
            return own.slopes(theta) * own.row_weights

        beside = Lazy(self.sample.pieces.parts.beside(self.memory["parts"]), attrgetter("beside"))
        return lift(find, beside, self.sample.row_weights)

    @property
    def row_weights(self) -> Any:
        return 1.0  # they are in ``slopes``


def _under(own: Quadrature, family: Any, held: tuple[Any, ...]) -> Quadrature:
    """A partition's objective, after any shape has run to its limit."""
    if (str(own.model.family), own.model.held) == (str(family), held):
        return own
    return replace(own, model=replace(own.model, family=family, held=held))


def _refined(own: Quadrature, theta: Floats, slack: float) -> Quadrature:
    own = replace(own, memory=dict(own.memory))
    own.memory["changed"] = own.refine(theta, slack)
    return own


def _report(own: Quadrature) -> tuple[int, float, list[int]]:
    shortfall = own.memory["shortfall"] * own.model.effects.factors[0].n_groups
    return int(own.memory["changed"]), shortfall, sorted(set(own.node_counts()))


def _sums(own: Quadrature, theta: Floats) -> tuple[Any, ...]:
    return tuple(own._evaluate(theta)[1:])


def _posterior(own: Quadrature, theta: Floats) -> tuple[Any, ...]:
    mean, spread = own.posterior(theta)
    assert isinstance(spread, Nested)
    return own.memory["groups"], mean.reshape(len(spread.paths), -1), spread.paths


def _by_group(found: Lazy) -> list[Any]:
    """From each partition's groups and some arrays along them: those arrays for all, in order."""
    groups, *arrays = map(join, zip(*found.gather(), strict=True))
    return [None if each is None else each[np.argsort(groups)] for each in arrays]


def _made_up_rows(products: Floats) -> Floats:
    """For each group, as many rows as columns that have these cross-products."""
    values, vectors = np.linalg.eigh(products)
    return np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT


def _with_rows(effects: Effects, Z: Floats) -> Effects:
    """The effects on some rows for each group, given as (group, row, effect)."""
    codes = np.repeat(np.arange(len(Z)), Z.shape[1])
    return replace(effects, Z=Z.reshape(len(codes), -1), codes=[codes])


@make_marginal.register
def _make_marginal(sample: PartitionedSample, pooled: Estimate, plain: Model) -> Any:
    factor = Factor.read(sample, list(range(len(sample.groups))))
    if (size := len(factor.names)) > MOST_DIMENSIONS:
        raise unsupported(f"A group with more than {MOST_DIMENSIONS} random effects")
    effects = Effects((factor,), np.empty((0, size)), [], pooled.typical_scale)
    own = lift(_local_objective, sample, pooled.objective, plain.family, plain.held, effects)
    parts = own.as_partitions().held(always=True)
    beside = Lazy(sample.pieces.parts.beside(parts), attrgetter("beside.value"))
    scores = pooled.objective.derivatives(pooled.theta, 1)[1]
    products, squares, totals, group_weight = _by_group(
        lift(_group_sums, beside, scores, sample.row_weights)
    )
    copies = np.full(len(products) * (size + 1), totals[:, 0].mean() / (size + 1))
    rows = _made_up_rows(products / copies[0])
    stand_in = _with_rows(effects, rows[:, :, :size])
    model = MixedModel(plain.family, plain.location, plain.scale, plain.held, effects=stand_in)
    check_effects(_Counted(len(sample), copies), model)  # type: ignore[arg-type]
    objective = PartitionedQuadrature(
        replace(model, effects=_with_rows(effects, rows[:, :1, :size])),
        pooled.objective.observed,
        None,
        group_weight=group_weight if sample.weighting == "survey" else None,
        memory={"parts": parts},
        squares=squares.sum(axis=0) / totals[:, 1].sum(),
        sample=sample,
    )
    return objective, first_deviations(rows[:, :, size].ravel(), stand_in, copies)


class _Counted:
    """What ``check_effects`` reads of a sample, for the made-up rows."""

    def __init__(self, n_rows: int, copies: Floats) -> None:
        self.n_rows, self.copies = n_rows, copies

    def __len__(self) -> int:
        return self.n_rows


def _local_objective(
    sample: Sample, pooled: Objective, family: Any, held: tuple[Any, ...], effects: Effects
) -> Quadrature:
    (factor,), groups = effects.factors, np.unique(sample.groups[0].codes)
    fitted = np.full(len(factor.fitted), -1)
    fitted[groups] = np.arange(len(groups))
    own = replace(effects, factors=(replace(factor, fitted=fitted),)).on(sample)
    model = MixedModel(family, pooled.model.location, pooled.model.scale, held, effects=own)
    weight, group_weight = level_weights(sample, own, by_quadrature=True)
    memory = {"groups": groups, "n_groups": factor.n_groups}
    return Quadrature(model, pooled.observed, weight, group_weight=group_weight, memory=memory)


def _group_sums(own: Quadrature, scores: Floats, weight: Floats) -> tuple[Any, ...]:
    Z, (codes,) = own.model.effects.Z, own.model.effects.codes
    products = outer_sums(codes, own.copies, np.column_stack([Z, scores]))
    totals = sum_by_key(codes, np.column_stack([own.copies, weight]))[1]
    return own.memory["groups"], products, outer_sums(codes, weight, Z), totals, own.group_weight


@make_working_model.register(PartitionedQuadrature)
class _WorkingModel(WorkingModel):
    def __init__(self, objective: PartitionedQuadrature, theta: Floats, u: Floats) -> None:
        model, size = objective.model, objective.model.effects.Z.shape[1]
        curvature = lift(_curvatures, objective.own, theta, u.reshape(-1, size))
        weight = (curvature + 1e-9 * curvature.mean()) * objective.own.get("copies")
        self.gram = objective.own.get("model.location").call("gram", weight).total().toarray()
        products, crossed = _by_group(lift(_working_sums, objective.own, weight))
        Z = _made_up_rows(products)
        X = (np.linalg.pinv(Z.mT, 1e-7) @ crossed).reshape(-1, crossed.shape[2])
        stand_in = replace(model, effects=_with_rows(model.effects, Z), location=_Rows(X))  # type: ignore[arg-type]
        vars(stand_in)["scale_mean"] = model.scale_mean
        self.objective: Any = SimpleNamespace(model=stand_in, smoothing=None)
        self.weight = np.ones(len(X))
        self._eliminate(theta)


class _Rows:
    """The location's made-up rows, whose weights are 1."""

    def __init__(self, X: Floats) -> None:
        self.X, self.shape = X, X.shape

    def rows(self, times: Any = None) -> Floats:
        return self.X


def _curvatures(own: Quadrature, theta: Floats, u: Floats) -> Floats:
    return curvatures(own, theta, u[own.memory["groups"]].ravel())


def _working_sums(own: Quadrature, weight: Floats) -> tuple[Any, ...]:
    effects, groups = own.model.effects, own.memory["groups"]
    crossed = as_dense(effects.matrix(effects.Z).T @ own.model.location.rows(times=weight))
    products = outer_sums(effects.codes[0], weight, effects.Z)
    return groups, products, crossed.reshape(len(groups), effects.Z.shape[1], -1)


@is_constant.register
def _is_constant(values: Lazy, codes: Lazy) -> bool:
    def within(values: Floats, codes: Positions) -> bool:
        return is_constant(values, np.unique(codes, return_inverse=True)[1])

    return bool(lift(within, values, codes).total(np.logical_and))


@by_groups.register
def _by_groups(sample: PartitionedSample, effects: Effects) -> tuple[Sample, str]:
    sampling, codes, (factor,) = sample.sampling, sample.groups[0].codes, effects.factors
    if sampling.is_clustered or "Design" in sampling.describe():
        return by_groups.dispatch(object)(sample, replace(effects, codes=[codes]))
    stage = replace(Stage.of_rows(factor.n_groups), unit=np.arange(factor.n_groups))
    changes: Any = {"survey": Survey((stage,)), "labels": {"cluster": None}, "place": codes}
    return replace(sample, **changes), f" by {factor.name}"
