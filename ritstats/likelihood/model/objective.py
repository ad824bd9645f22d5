"""A model's log-likelihood with its gradient and Hessian, as a sum over blocks of rows."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import add
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from ...arrays import Floats
from ...families import Bounds, Delay
from ...families.kernel import Kind, pairs
from ...numerics.arrow import Arrow
from ...numerics.basis import spread_rows
from ...threads import parallel_map
from .model import Model
from .observations import Observations
from .penalty import Smoothing, less_penalty

BLOCK_ROWS = 2**15  # long enough that threads seldom wait for the interpreter
_FEWEST_APART = 1500  # rows of one kind that repay a kernel call of their own

_Group = tuple[Kind, Any, Any]  # rows of one kind, their positions, and their bounds


class Point(NamedTuple):
    """The objective and its two derivatives at ``theta``."""

    theta: Floats
    value: float
    gradient: Floats
    hessian: Arrow

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value)) and self.hessian.is_below(np.inf)


@dataclass(frozen=True)
class Objective:
    """The penalised log-likelihood of the coordinates theta.

    Attributes
    ----------
    weight : array or None
        With a mean of 1.
    ridge : float
        The sum loses ``ridge / 2`` times the squared slopes in units of the typical scale. In
        those units the penalty also keeps the scale from collapsing when columns outnumber rows.
    smoothing : Smoothing or None
        The penalty on the model's smooths, if it has any.
    """

    model: Model
    observed: Observations
    weight: Floats | None
    ridge: float = 0.0
    smoothing: Smoothing | None = field(default=None, kw_only=True)
    tolerance: ClassVar[float] = 0.0  # a step too small to matter, if the value is approximate
    is_sum_of_rows: ClassVar[bool] = True  # whether ``add_up`` gives it for any weights

    def __len__(self) -> int:
        return len(self.model.location)

    @property
    def is_mixture(self) -> bool:
        """Whether a row's likelihood is a sum, so that a slow search says little of its maximum."""
        return self.model.cure is not None or self.observed.is_doubly_censored

    def take(self, rows: Any) -> "Objective":
        """Some of the rows in the same coordinates, with their share of the penalty."""
        model, weight = self.model.on_rows(rows), None if self.weight is None else self.weight[rows]
        share = len(model.location) / len(self)
        part = Objective(model, self.observed.take(rows), weight, self.ridge * share)
        return part.smoothed_by(self.smoothing and self.smoothing.times(share))

    def subsample(self, count: int) -> "Objective":
        """``take``, for this many rows that are spread over all."""
        return self.take(spread_rows(len(self), count))

    def smoothed_by(self, smoothing: Smoothing | None) -> Self:
        """The objective under another penalty, with all that it has worked out about its rows."""
        twin = copy(self)
        object.__setattr__(twin, "smoothing", smoothing)
        return twin

    def without_smoothing(self, point: Point) -> float:
        """The value at a point, less what ``smoothing`` adds."""
        if self.smoothing is None:
            return point.value
        return self.smoothing.applied(point[1:], self.model, point.theta, sign=-1)[0]

    @np.errstate(all="ignore")  # the line search rejects a point that overflows
    def derivatives(self, theta: Floats, order: int, moved: Any = None) -> Floats:
        """Each row's unweighted terms, stacked as ``Family.derivatives`` lists them.

        ``moved`` is a pair to add to every row's location and log scale.
        """
        if len(self) > BLOCK_ROWS:
            parts = self.over_blocks(lambda block, _: block.derivatives(theta, order, moved))
            return np.hstack(parts)
        loc, *others = self.parameters(theta)
        if moved is not None:
            loc, others[0] = loc + moved[0], others[0] + moved[1]
        return self.row_terms([loc, *others], order)

    def parameters(self, theta: Floats) -> list[Any]:
        """The family's parameters in each row, without the known part of the location."""
        return self.model.parameters(theta)

    @np.errstate(all="ignore")
    def row_terms(self, parameters: list[Any], order: int) -> Floats:
        """``derivatives``, at any values of those parameters."""
        return self._grouped.log_likelihood(self._log_prob(parameters, order))

    def window_terms(self, parameters: list[Any], order: int) -> Floats:
        """What ``row_terms`` subtracts for the truncation."""
        return self._log_prob(parameters, order)(self._grouped.window)

    def _log_prob(self, parameters: list[Any], order: int) -> Callable[[list[_Group]], Floats]:
        loc, *others = parameters
        parameters = [self.observed.location(loc), *others]
        count = 1 + len(parameters) * (order > 0) + len(pairs(len(parameters))) * (order > 1)

        def log_prob(groups: list[_Group]) -> Floats:
            stacked = np.zeros((count, len(self)))
            for kind, rows, bounds in groups:
                own = [each[rows] if each.ndim else each for each in parameters]
                found = self.model.row_family.derivatives(bounds, own, order, kind)
                for term, values in zip(stacked, found, strict=True):
                    term[rows] = values
            return stacked

        return log_prob

    @np.errstate(all="ignore")
    def evaluate(self, theta: Floats) -> Point:
        sums = self.total(theta)
        if self.ridge:
            sums = less_penalty(sums, theta, self.penalty(theta)[1], self.model.scale_mean)
        return self.smoothed(Point(theta, float(sums[0]), *sums[1:]))

    def total(self, theta: Floats) -> tuple[float, Floats, Arrow]:
        """The value, gradient and Hessian of the log-likelihood, without any penalty."""
        parts = self.over_blocks(lambda block, _: block._sums(theta))
        value, gradient, hessian = (reduce(add, each) for each in zip(*parts, strict=True))
        return value, gradient, hessian

    def smoothed(self, point: Point) -> Point:
        """A point of the log-likelihood, with what ``smoothing`` adds."""
        if self.smoothing is None:
            return point
        return Point(point.theta, *self.smoothing.applied(point[1:], self.model, point.theta))

    def penalty(self, theta: Floats) -> tuple[float, Floats]:
        """The ridge penalty, and its second derivative in each slope."""
        curvatures, location = np.zeros(len(theta)), self.model.predictors[0]
        strength = self.ridge * np.exp(-2 * self.model.typical_log_scale(theta))
        curvatures[location.place.start + self.model.location.intercept :] = strength
        curvatures[self.model.penalised] = 0
        return float(0.5 * curvatures @ theta**2), curvatures

    @cached_property
    def _grouped(self) -> Observations:
        bounds, window, _ = self.observed
        return Observations(by_kind(bounds), None if window is None else by_kind(window))

    @cached_property
    def _blocks(self) -> list[tuple["Objective", slice]]:
        count = 2 * -(-len(self) // (2 * BLOCK_ROWS))  # even, to share out evenly
        edges = np.linspace(0, len(self), count + 1).astype(int)
        return [(self.take(rows), rows) for rows in map(slice, edges, edges[1:])]

    def over_blocks(self, work: Callable[["Objective", slice], Any]) -> list[Any]:
        """``work(block, its rows)`` in row order, so that sums do not depend on the threads."""
        if len(self) <= BLOCK_ROWS:
            return [work(self, slice(None))]
        with parallel_map(self.model.location.X.size) as apply:
            return list(apply(lambda block: work(*block), self._blocks))

    @np.errstate(all="ignore")
    def _sums(self, theta: Floats) -> tuple[float, Floats, Arrow]:
        return self.add_up(self.derivatives(theta, order=2))

    def add_up(self, stacked: Floats) -> tuple[float, Floats, Arrow]:
        """The value, gradient and Hessian that ``derivatives`` give. It overwrites those."""
        predictors, size = self.model.predictors, self.model.size
        if self.weight is not None:
            stacked *= self.weight
        totals, start = stacked.sum(axis=1), predictors[0].place.start
        gradient, above = np.zeros(size), np.zeros((start, size))
        for j, (terms, place, _) in enumerate(predictors, 1):
            gradient[place] = totals[j] if terms is None else terms.sum_rows(stacked[j])
        # Every row of the Hessian but the location's is dense.
        for row, (i, j) in enumerate(pairs(len(predictors)), 1 + len(predictors)):
            one, other = predictors[i], predictors[j]
            if j == 0 or not (one.size and other.size):
                continue
            if one.terms is None and other.terms is None:
                block: Any = totals[row]
            elif one.terms is None:
                block = other.terms.sum_rows(stacked[row])[:, None]  # type: ignore[union-attr]
            elif other.terms is None:
                block = one.terms.sum_rows(stacked[row])
            else:
                block = one.terms.cross(other.terms, stacked[row]).T
            above[other.place, one.place] = block
            if i:
                above[one.place, other.place] = np.reshape(block, (other.size, one.size)).T
        gram = self.model.location.gram(stacked[1 + len(predictors)])
        return totals[0], gradient, gram.bordered(above)


def by_kind(bounds: Bounds | Delay, fewest_apart: int = _FEWEST_APART) -> list[_Group]:
    """Exact and one-sided rows apart from the rest, where there are enough to repay the sorting.

    Rows that are open on both sides have no terms.
    """
    if isinstance(bounds, Delay):  # by the ramps that they have, since each costs a quadrature
        ramps = (bounds.rising.rate != 0) + 2 * (bounds.falling.rate != 0)
        ramps *= len(ramps) > _FEWEST_APART // 10
        groups = (np.flatnonzero(ramps == each) for each in np.unique(ramps))
        return [("any", rows, bounds.take(rows)) for rows in groups]
    open_below, open_above = bounds.lower == -np.inf, bounds.upper == np.inf
    exact, one_sided = (bounds.lower == bounds.upper) & (bounds.width == 0), open_below ^ open_above
    rest = ~(open_below & open_above)
    masks: dict[Kind, Any] = {}
    if np.count_nonzero(exact) * 50 >= len(rest):
        masks["exact"], rest = exact, rest & ~exact
    if one_sided.sum() >= min(fewest_apart, int(rest.sum())):
        masks["one-sided"], rest = one_sided, rest & ~one_sided
    masks["any"] = rest
    places = {k: slice(None) if m.all() else np.flatnonzero(m) for k, m in masks.items() if m.any()}
    return [(kind, rows, bounds.take(rows)) for kind, rows in places.items()]
