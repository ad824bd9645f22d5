"""A linear fit to a Dask frame, exact as in memory.

Newton steps on the rounded loss need only sums. Once few terms lie near their kinks, those go to
the solver beside the folded sums of the others, and every partition checks the answer.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from .. import losses
from ..arrays import Floats, Mask, Positions
from ..data.dask_input import unsupported
from ..linear.losses import Settings
from ..linear.objective import FEWEST_SPARSE, Objective, locate, make_objective
from ..linear.solver.costs import Costs, Fold, join
from ..linear.solver.smoothing import Rounded, minimise, round_kinks
from ..numerics.matrix import Matrix, keep_columns
from ..numerics.stacked import Stacked
from .existence import SmallBasis
from .lazy import Lazy, lift, start_of
from .reading import read_partitions
from .sample import PartitionedSample
from .terms import LazyMatrix, PartitionedTerms

_MOST_NEAR, _MOST_DISTINCT = 20_000, 200_000  # terms
_NARROWEST_BAND = 1e-9
_MOST_ROUNDS = 60


def reader(model: Any) -> Callable[..., PartitionedSample]:
    """What reads a ``LinearRegressor``'s sample, after refusing what it cannot fit there."""
    if model.loss == "in":
        raise unsupported("loss='in'")
    if model.cov_type == "bootstrap":
        raise unsupported("cov_type='bootstrap'", "Use the sandwich.")
    if np.size(model.alpha) > 1:
        raise unsupported("Cross-validation of alpha", "Give one value.")
    return read_partitions


class _LazyCosts:
    """Each partition's ``Costs``. What they all share is taken from the rows at hand."""

    def __init__(self, local: Lazy) -> None:
        self.local, self.weight, probe = local, local.get("weight"), local.probe
        self.rows = _LazyRows(local.get("rows"), probe.rows.signs)
        for name in ("size", "any_soft", "low", "high", "softness", "kinks"):
            setattr(self, name, getattr(probe, name))
        self.residual, self.pull = partial(local.call, "residual"), partial(local.call, "pull")

    def __len__(self) -> int:
        return len(self.local) * len(self.rows.signs)

    def sum_rows(self, pull: Lazy) -> Floats:
        return self.local.call("sum_rows", pull).total()


class _LazyRows:
    def __init__(self, local: Lazy, signs: tuple[float, ...]) -> None:
        self.local, self.signs, self.copies = local, signs, partial(local.call, "copies")

    def __matmul__(self, theta: Floats) -> Lazy:
        return self.local @ theta


@round_kinks.register(_LazyCosts)
class _LazyRounded:
    def __init__(self, terms: _LazyCosts, theta: Floats, band: float) -> None:
        own = lift(Rounded.at, terms, theta, band)
        self.terms, self.softness, self.raw = terms, own.get("softness"), own.get("raw")

    def pull(self, shift: Any = None) -> Lazy:
        return lift(Rounded, self.terms, self.softness, self.raw).call("pull", shift)

    def curvature(self, roughly: bool) -> Floats:
        return lift(Rounded, self.terms, self.softness, self.raw).call("curvature", roughly).total()


@make_objective.register(PartitionedSample)
class PartitionedObjective(Objective):
    """The linear ``Objective`` of lazy rows, with a dense design."""

    def __init__(
        self,
        sample: PartitionedSample,
        settings: Settings,
        penalised: bool,
        radius: bool = False,
        columns: Mask | None = None,
    ) -> None:
        self.sample, self.settings, self.penalised = sample, settings, penalised
        X: Any = sample.X
        if isinstance(X.probe, Matrix) and X.shape[1] >= FEWEST_SPARSE:
            what = f"LinearRegressor with a long factor and {FEWEST_SPARSE} or more columns"
            raise unsupported(what, "Merge levels, or use LikelihoodRegressor.")
        design, target, names = sample.design, sample.target, sample.design.columns
        losses.refuse_open_ends(settings.loss, target.lower, target.upper, sample.name_rows)
        self.lower, self.upper = (target.width / 2,) * 2 if radius else (target.lower, target.upper)
        mean_weight = sample.n_observations / len(sample)
        self.weight = None if sample.weight is None else sample.weight / mean_weight
        if columns is not None:
            X, names = keep_columns(X, columns), list(compress(names, columns))
        X = LazyMatrix(lift(Matrix.of, X).call("toarray"))
        self.terms = PartitionedTerms(X, self.weight, design.intercept, names, not penalised)
        self.basis, self.is_sparse, self.repeats = self.terms, False, None
        if not self.basis.shape[1]:
            raise ValueError("There is nothing to fit: no intercept, and every column is zero.")
        ends = np.concatenate(lift(_some_ends, self.lower, self.upper).gather())
        self.origin, self.unit = locate(ends, ends, design.intercept)
        self.reach = self._reach(self.terms.squared_norms())
        fields = {name: getattr(self, name) for name in _OF_COSTS}
        fields["basis"] = self.terms.local.get("dense")
        self.data: Any = _LazyCosts(lift(_costs, fields, radius).kept())
        self.equalities, self.inequalities = self._constraint_terms()
        if settings.loss.startswith("lm") and columns is None:
            self._refuse_separation()

    def _minimise(self, data: Any, rules: Costs, start: Floats | None) -> tuple[Floats, bool]:
        theta, band = _close_in(data, rules, np.zeros(data.size) if start is None else start)
        own, where = lift(Rounded.at, data, theta, band), start_of(data.local.parts)
        added: dict[int, Positions] = {}
        for _ in range(_MOST_ROUNDS):
            kept = lift(_near_terms, data, theta, band, partial(dict.get, added), where)
            small = lift(_folded, own, kept).total(_joined)
            rows = Stacked(SmallBasis(small.rows), (1.0,), np.zeros((0, small.size)))
            found, is_unique = super()._minimise(replace(small, rows=rows), rules, theta)
            most = _MOST_NEAR // len(data.local.parts.sizes) + 10 * data.size
            wrong = lift(_wrong_terms, own, kept, found, self.tolerance(found), most, where).total()
            if not wrong:
                return found, is_unique
            added = added | {at: np.union1d(added.get(at, new), new) for at, new in wrong.items()}
        raise _crowded()


_OF_COSTS = "settings", "lower", "upper", "weight", "reach", "origin", "unit"


def _costs(fields: dict[str, Any], radius: bool) -> Costs:
    own = object.__new__(Objective)
    vars(own).update(fields)
    return own._loss_terms(radius)


def _some_ends(lower: Floats, upper: Floats) -> Floats:
    ends = np.append(lower[np.isfinite(lower)], upper[np.isfinite(upper)])
    return ends[:: len(ends) // 200 + 1]


def _distance(terms: Costs, theta: Floats) -> Floats:
    return terms.distance(terms.residual(theta))


def _close_in(data: Any, rules: Costs, theta: Floats) -> tuple[Floats, float]:
    """Narrow the band until it holds few terms, or a crowd that it cannot lose."""
    band, before = 1.0, np.inf
    goal = min(max(len(data) / 50, 20 * data.size), _MOST_NEAR)
    while True:
        theta = minimise([data, rules], theta, band, 0.05)
        count = int(np.count_nonzero(lift(_distance, data, theta) < 2 * band))
        if count <= goal or band <= _NARROWEST_BAND or (count > 0.9 * before and band < 1e-4):
            return theta, band
        band, before = band * np.clip(0.7 * goal / count, 0.1, 0.5), count


def _near_terms(terms: Costs, theta: Floats, band: float, added: Any, start: int) -> Positions:
    near = np.flatnonzero(_distance(terms, theta) < 2 * band)
    return np.union1d(near, added(start, near))


def _folded(own: Rounded, kept: Positions) -> Costs:
    fold = Fold.of(own.terms, kept, own.pull())
    return _joined(fold.near, fold.sums)


def _joined(*parts: Costs) -> Costs:
    """Their terms, with any that differ only in weight as one."""
    whole, names = join(*parts), ("target", "low", "high", "softness", "reach", "weight")
    *fields, weight = (np.broadcast_to(getattr(whole, name), len(whole)) for name in names)
    table = np.column_stack([*fields[:-1], whole.rows])
    _, first, member = np.unique(table, return_index=True, return_inverse=True, axis=0)
    if len(first) > _MOST_DISTINCT:
        raise _crowded()
    return replace(whole.take(first), weight=np.bincount(member.ravel(), weight))


def _wrong_terms(
    own: Rounded, kept: Positions, theta: Floats, tolerance: float, most: int, start: int
) -> dict[int, Positions]:
    """The folded terms that theta has moved past a kink, the farthest first."""
    residual = own.terms.residual(theta)
    wrong = own.terms.contradicts(residual, own.pull(), tolerance)
    wrong[kept] = False
    at = np.flatnonzero(wrong)
    return {start: at[np.argsort(-own.terms.distance(residual)[at])[:most]]} if len(at) else {}


def _crowded() -> Exception:
    return unsupported(
        f"A linear fit that passes through more than {_MOST_DISTINCT:,} interval ends",
        "That happens when many rows share their brackets, which LikelihoodRegressor is made for.",
    )
