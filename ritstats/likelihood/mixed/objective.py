"""What the two ways of integrating over the effects share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...arrays import Floats, Positions
from ...families import Bounds, Family
from ...families.kernel import Kind, pairs, row_terms
from ...numerics.arrow import Arrow
from ..model.objective import Objective, Point, by_kind
from ..model.observations import Observations
from .effects import MixedModel
from .gaussian import Gaussian

BLOCK_CELLS = 2**14  # rows times nodes, so that the kernel's arrays stay in the cache
_NEAR_MODE = 1e-3  # a squared distance in standard deviations, from which one more step is taken


class Posterior(NamedTuple):
    """The mean and the covariance of the effects u, given the data, at some theta."""

    mean: Floats
    spread: Gaussian


@dataclass(frozen=True)
class Marginal(Objective, ABC):
    """The log-likelihood with the effects integrated out.

    Attributes
    ----------
    weight : array or None
        How often each row counts within its group.
    group_weight : array or None
        The sampling weight of each outermost group.
    needs_hessian : bool
        If not, a point may carry an earlier Hessian where a new one is costly.
    memory : dict
        What one evaluation leaves for the next to start from.
    """

    model: MixedModel
    group_weight: Floats | None = None
    needs_hessian: bool = True
    memory: dict[str, Any] = field(default_factory=dict)
    tolerance: ClassVar[float] = 1e-5

    @abstractmethod
    def refine(self, theta: Floats, slack: float = 1.0) -> bool:
        """Make the integral accurate near theta, and say whether that changed anything."""

    @abstractmethod
    def value(self, theta: Floats) -> float: ...

    @abstractmethod
    def posterior(self, theta: Floats) -> Posterior: ...

    @abstractmethod
    def slopes(self, theta: Floats) -> Floats:
        """Each row's share of its group's score, as ``MixedModel.parts`` takes them."""

    @abstractmethod
    def describe(self) -> str:
        """The method, for a summary."""

    def mean_squares(self, weight: Floats) -> Floats:
        """The weighted mean of z z' over the rows, for the effects' columns z."""
        Z = self.model.effects.Z
        return Z.T @ (Z * weight[:, None]) / weight.sum()

    def last_step(self, theta: Floats) -> float:
        """A step so short, beside the error of the integral, that a search may end with it."""
        return 0.0

    def finished(self, point: Point) -> Point:
        """The last point of a search, with a Hessian that is fit for standard errors."""
        return point

    @abstractmethod
    def _evaluate(self, theta: Floats) -> Point: ...

    @np.errstate(all="ignore")
    def evaluate(self, theta: Floats) -> Point:
        try:
            return self.smoothed(self._evaluate(theta))
        except np.linalg.LinAlgError:  # the line search rejects the point
            return failed_point(theta)

    @property
    def is_too_sharp(self) -> bool:
        """Whether the last ``refine`` found that even the finest rules are inaccurate."""
        return bool(self.memory.get("is_too_sharp"))

    @property
    def copies(self) -> Floats:
        return np.ones(len(self)) if self.weight is None else self.weight

    @property
    def row_weights(self) -> Floats:
        """What multiplies each row's terms in the totals."""
        if self.group_weight is None:
            return self.copies
        return self.copies * self.group_weight[self.model.effects.codes[0]]

    def parameters(self, theta: Floats) -> list[Any]:
        """The predictors, with the location that the rows would have without their effects."""
        loc, *others = self.model.parameters(theta)
        return [self.observed.location(loc), *others]

    def in_location(self, loc: Floats, others: list[Any]) -> Floats:
        """Each row's log-likelihood at this location, and its two derivatives in it."""
        nodes, found = self._all_rows, np.empty((3, len(self)))
        terms = nodes.terms(self.model.family, loc[nodes.rows, None], others, 2, location_only=True)
        found[:, nodes.rows] = terms[..., 0]
        return found

    def mode(self, parameters: list[Any], loadings: Floats) -> tuple[Floats, Gaussian, Floats]:
        """Laplace's approximation: the mode of u, its covariance, and ``in_location`` there.

        Newton's method runs in all outermost groups at once, and each shortens its own steps.
        """
        effects, copies = self.model.effects, self.copies
        matrix, owner, terms = effects.matrix(loadings), effects.owners, np.empty((3, len(self)))
        codes = owner[effects.variables[:, 0]]

        def at(u: Floats) -> Floats:
            terms[:] = self.in_location(parameters[0] + matrix @ u, parameters[1:])
            return np.bincount(codes, terms[0] * copies) - 0.5 * np.bincount(owner, u * u)

        u = self.memory.get("mode", np.zeros(len(owner)))
        if (lost := ~((value := at(u)) > -1e6 * np.bincount(codes, copies))).any():
            value = at(u := np.where(lost[owner], 0.0, u))
        for _ in range(60):
            spread = Gaussian.of(effects, loadings, np.maximum(-terms[2], 0) * copies)
            slope = matrix.T @ (terms[1] * copies) - u
            step = spread.solve(slope)
            if not (gain := np.bincount(owner, slope * step)).max() > _NEAR_MODE:
                break
            for _ in range(40):
                falls = ~((reached := at(u + step)) > value) & (gain > _NEAR_MODE)
                if not falls.any():
                    break
                step[falls[owner]] /= 3
            u, value = u + step, reached
        if np.isfinite(step).all():
            self.memory["mode"] = u + step
        return u + step, spread, terms

    @cached_property
    def _all_rows(self) -> "Nodes":
        return Nodes(self.observed, np.arange(len(self)))


def failed_point(theta: Floats) -> Point:
    """Where the effects could not be integrated out."""
    return Point(theta, np.nan, theta * np.nan, Arrow.dense(np.outer(theta, theta) * np.nan))


class Nodes:
    """Some rows, ready to be evaluated at many locations each."""

    def __init__(self, observed: Observations, rows: Positions) -> None:
        # Rows of one kind go together, where slices reach them without a copy.
        lower, upper = observed.bounds.lower[rows], observed.bounds.upper[rows]
        kind = (np.isinf(lower) ^ np.isinf(upper)) + 2 * (lower == upper)
        self.rows = rows[np.argsort(kind.astype(np.int8), kind="stable")]
        bounds, window, _ = observed.take(self.rows)
        self._grouped = Observations(_columns(bounds), window and _columns(window))

    def terms(
        self,
        family: Family,
        loc: Floats,
        others: list[Any],
        order: int,
        location_only: bool = False,
    ) -> Floats:
        """``Family.derivatives`` as (term, row, node), given the other predictors of all rows."""
        others = [each[self.rows, None] if each.ndim else each for each in others]
        size = 1 if location_only else 1 + len(others)
        count = 1 + size * (order > 0) + len(pairs(size)) * (order > 1)
        height = max(BLOCK_CELLS // loc.shape[1], 1)

        def log_prob(groups: list[Any]) -> Floats:
            stacked = np.zeros((count, *loc.shape))
            for kind, rows, bounds in groups:
                for start in range(0, len(rows), height):
                    part = slice(start, start + height)
                    at = _as_slice(rows[part])
                    own = [loc[at], *(each[at] if each.ndim else each for each in others)]
                    derive = _in_location if location_only else Family.derivatives
                    found = derive(family, bounds.take(part), own, order, kind)
                    for term, values in zip(stacked, found, strict=True):
                        term[at] = values
            return stacked

        return self._grouped.log_likelihood(log_prob)


def drop_lost_nodes(terms: Floats) -> None:
    """Give no weight to the far nodes at which a row's terms overflow."""
    if not np.abs(terms.sum()) < 1e100:
        lost = ~(np.abs(terms) < 1e100).all(axis=0)
        terms[:, lost] = 0.0
        terms[0, lost] = -1e100


def _in_location(
    family: Family, bounds: Bounds, parameters: list[Any], order: int, kind: Kind
) -> list[Floats]:
    """The value and two derivatives in the location, without the cost of those in any shapes."""
    loc, log_scale, *shapes = parameters
    family = family.at_coordinates(shapes)
    standard, ends = family.standard_at(np.exp(log_scale)), family.to_linear(np, bounds)
    found = row_terms(np, standard, ends, loc, log_scale, order, kind)
    return [found[j] for j in (0, 1, 3)[: order + 1]]


def _columns(bounds: Bounds) -> list[Any]:
    places = np.arange(len(bounds.lower))
    return [
        (kind, places[rows], own.take(np.s_[:, None]))
        for kind, rows, own in by_kind(bounds, fewest_apart=30)
    ]


def _as_slice(rows: Positions) -> Any:
    return slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] == len(rows) - 1 else rows
