"""The log-likelihood of a linear location-scale model, with its gradient and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..families.kernel import Bounds, exact_terms, row_terms
from ..families.standard import Law
from ..numerics.basis import Basis
from ..threads import parallel_map

CHUNK_ROWS = 2**15  # long enough that threads seldom wait for the interpreter


class Point(NamedTuple):
    """The objective and its two derivatives at ``theta``."""

    theta: Floats
    value: float
    gradient: Floats
    hessian: Floats


@dataclass(frozen=True)
class Objective:
    """The penalised log-likelihood of theta = (location coordinates, log-scale coordinates).

    Attributes
    ----------
    law : Law
    location : Basis
    scale : Basis or None
        The design of the log scale; None for one scale in all rows.
    bounds : Bounds
        With any offset already taken off.
    weight : array or None
    fixed_log_scale : float or None
        If given, theta has no scale coordinates.
    ridge : float
        The sum loses ``ridge / 2`` times the squared slopes in units of the typical scale. In
        those units the penalty also keeps the scale from collapsing when columns outnumber rows.
    """

    law: Law
    location: Basis
    scale: Basis | None
    bounds: Bounds
    weight: Floats | None
    fixed_log_scale: float | None = None
    ridge: float = 0.0

    def __len__(self) -> int:
        return len(self.location)

    @property
    def n_location(self) -> int:
        return self.location.shape[1]

    @cached_property
    def scale_mean(self) -> Floats:
        """The vector whose product with theta is the mean log scale; zero if that is fixed."""
        if self.scale is None:
            tail = np.ones(int(self.fixed_log_scale is None))
        elif self.scale.intercept:
            tail = np.eye(1, self.scale.shape[1])[0]
        else:
            weight = np.ones(len(self)) if self.weight is None else self.weight
            tail = self.scale.sum_rows(weight) / weight.sum()
        return np.append(np.zeros(self.n_location), tail)

    def typical_log_scale(self, theta: Floats) -> float:
        return float(self.scale_mean @ theta) + (self.fixed_log_scale or 0.0)

    def log_scale(self, theta: Floats) -> Any:
        """The log scale: one for each row, or one for all."""
        if self.scale is None:
            return np.float64(self.typical_log_scale(theta))
        return self.scale @ theta[self.n_location :]

    def take(self, rows: Any) -> "Objective":
        """Some of the rows in the same coordinates, with their share of the penalty."""
        location = self.location.on_rows(rows)
        return replace(
            self,
            location=location,
            scale=None if self.scale is None else self.scale.on_rows(rows),
            bounds=self.bounds.take(rows),
            weight=None if self.weight is None else self.weight[rows],
            ridge=self.ridge * len(location) / len(self),
        )

    def terms(self, theta: Floats, order: int) -> list[Floats]:
        """Each row's unweighted terms, as ``Family.terms`` lists them."""
        if len(self) > CHUNK_ROWS:
            parts = self._over_chunks(lambda chunk: chunk.terms(theta, order))
            return [np.concatenate(term) for term in zip(*parts, strict=True)]
        loc, log_scale = self.location @ theta[: self.n_location], self.log_scale(theta)
        with np.errstate(all="ignore"):
            if not self._kinds:
                return row_terms(np, self.law, self.bounds, loc, log_scale, order)
            terms = np.empty(((1, 3, 6)[order], len(self)))
            for exact, rows, bounds in self._kinds:
                at = (bounds, loc[rows], log_scale[rows] if log_scale.ndim else log_scale, order)
                found = exact_terms(self.law, *at) if exact else row_terms(np, self.law, *at)
                for term, values in zip(terms, found, strict=True):
                    term[rows] = values
        return list(terms)

    def evaluate(self, theta: Floats) -> Point:
        parts = self._over_chunks(lambda chunk: chunk._sums(theta))
        with np.errstate(all="ignore"):
            if self.ridge:
                parts.append([np.negative(part) for part in self.penalty(theta)])
            value, gradient, hessian = (reduce(add, each) for each in zip(*parts, strict=True))
        return Point(theta, float(value), gradient, hessian)

    def penalty(self, theta: Floats) -> tuple[Any, Floats, Floats]:
        """The ridge penalty and its two derivatives."""
        is_slope = np.zeros(len(theta))
        is_slope[int(self.location.intercept) : self.n_location] = 1
        strength = self.ridge * np.exp(-2 * self.typical_log_scale(theta))
        pull, along = strength * is_slope * theta, self.scale_mean
        value = 0.5 * pull @ theta
        mixed = np.outer(pull - value * along, along)
        return value, pull - 2 * value * along, np.diag(strength * is_slope) - 2 * (mixed + mixed.T)

    @cached_property
    def _kinds(self) -> list[tuple[bool, Any, Bounds]]:
        """Exact rows apart from the rest, where there are enough to repay the sorting."""
        exact = (self.bounds.lower == self.bounds.upper) & (self.bounds.width == 0)
        if np.count_nonzero(exact) * 50 < len(self):
            return []
        groups = [(True, np.flatnonzero(exact)), (False, np.flatnonzero(~exact))]
        return [(kind, rows, self.bounds.take(rows)) for kind, rows in groups if len(rows)]

    @cached_property
    def _chunks(self) -> list["Objective"]:
        count = 2 * -(-len(self) // (2 * CHUNK_ROWS))  # even, to share out evenly
        edges = np.linspace(0, len(self), count + 1).astype(int)
        return [self.take(slice(edges[i], edges[i + 1])) for i in range(count)]

    def _over_chunks(self, work: Callable[["Objective"], Any]) -> list[Any]:
        """Results in row order, so that sums do not depend on the number of threads."""
        if len(self) <= CHUNK_ROWS:
            return [work(self)]
        with parallel_map(self.location.X.size) as apply:
            return list(apply(work, self._chunks))

    def _sums(self, theta: Floats) -> tuple[float, Floats, Floats]:
        terms = self.terms(theta, order=2)
        k, size = self.n_location, len(theta)
        gradient, hessian = np.empty(size), np.empty((size, size))
        with np.errstate(all="ignore"):  # the line search rejects a point that overflows
            if self.weight is not None:
                terms = [term * self.weight for term in terms]
            value, d_loc, d_scale, d_loc2, mixed, d_scale2 = terms
            gradient[:k], hessian[:k, :k] = (
                self.location.sum_rows(d_loc),
                self.location.gram(d_loc2),
            )
            if self.scale is not None:
                gradient[k:], hessian[k:, k:] = (
                    self.scale.sum_rows(d_scale),
                    self.scale.gram(d_scale2),
                )
                hessian[:k, k:] = self.location[:].T @ (self.scale[:] * mixed[:, None])
            elif size > k:
                gradient[k], hessian[k, k] = d_scale.sum(), d_scale2.sum()
                hessian[:k, k] = self.location.sum_rows(mixed)
            hessian[k:, :k] = hessian[:k, k:].T
            return value.sum(), gradient, hessian
