"""One stratum's fitted baseline as a function of y, for predictions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.interpolate import PchipInterpolator
from scipy.optimize import isotonic_regression
from scipy.special import stdtrit

from ..arrays import Floats, Positions
from ..numerics.arrow import row_products
from .links import Link
from .spline import LEAST_RISE, Spline, on_axis

_MOST_BREAKS = 300


class Place(NamedTuple):
    """At each y, a row's distribution function lies ``share`` of the way between its values at two
    heights of the baseline."""

    low: Floats
    high: Floats
    share: Any


@dataclass(frozen=True)
class Baseline(ABC):
    """h(y). Beyond the data it is a straight line in x, which is log y if ``log`` and else y.

    ``place`` says where its parameters stand among those of the fit.
    """

    link: Link
    log: bool
    place: slice

    @abstractmethod
    def locate(self, y: Floats) -> Place:
        """The heights that give P(outcome <= y)."""

    @abstractmethod
    def bases(self, y: Floats) -> tuple[Any, Any]:
        """The derivatives of those two heights in the parameters."""

    @abstractmethod
    def quantile(self, q: Any, eta: Floats) -> Floats: ...

    @abstractmethod
    def density(self, y: Floats, eta: Floats) -> Floats: ...

    @abstractmethod
    def log_likelihood(self, lower: Floats, upper: Floats, eta: Floats) -> Floats: ...

    @abstractmethod
    def moved(self, step: Floats) -> Self:
        """The baseline at other values of its parameters."""

    @property
    @abstractmethod
    def breaks(self) -> Floats:
        """Sorted values of y, between which any row's distribution function is nearly a cubic."""

    @property
    @abstractmethod
    def tail_slopes(self) -> Floats:
        """The slope of h in x below the first break and above the last; inf if y stops there."""

    def from_axis(self, x: Floats) -> Floats:
        return np.exp(x) if self.log else x

    def tails(self, y: Floats, eta: Floats) -> Floats:
        """As (2, n): the probabilities up to y and above it."""
        low, high, share = self.locate(y)
        found = self.link.tails(low + eta)
        return found + share * (self.link.tails(high + eta) - found) if np.any(share) else found

    def probability(self, lower: Floats, upper: Floats, eta: Floats) -> Floats:
        return between(self.tails(lower, eta), self.tails(upper, eta))


def between(start: Floats, stop: Floats) -> Floats:
    """The probability between two points, from whichever of their ``tails`` keeps more digits."""
    return np.maximum(np.where(start[0] < 0.5, stop[0] - start[0], start[1] - stop[1]), 0.0)


@dataclass(frozen=True)
class Steps(Baseline):
    """Cells, and h at their edges. Each row's probability of a bounded cell is spread evenly on it.

    In an open cell, h goes on with the ``slope`` of a straight line through the steps. ``df`` and
    ``pooled`` are those of ``StepFit`` at each edge.
    """

    lower: Floats
    upper: Floats
    h: Floats
    basis: sparse.csr_array
    df: Floats
    pooled: Positions
    slope: float

    @classmethod
    def of(
        cls,
        link: Link,
        log: bool,
        place: slice,
        lower: Floats,
        upper: Floats,
        h: Floats,
        *rest: Any,
    ) -> "Steps":
        lower = np.maximum(lower, 0.0) if log else lower
        x = (on_axis(upper[:-1], log) + on_axis(lower[1:], log)) / 2
        if len(x) > 1:
            slope = np.cov(x, h[1:-1])[0, 1] / np.var(x, ddof=1)
        else:  # one threshold says nothing of the spread
            slope = 1.0 if log else 1 / (np.abs(x).sum() or 1.0)
        return cls(link, log, place, lower, upper, np.append(-np.inf, h[1:]), *rest, float(slope))  # type: ignore[call-arg]

    @cached_property
    def _is_open(self) -> Any:
        return np.isinf(self.upper - self.lower)

    @cached_property
    def _anchors(self) -> tuple[Floats, Floats]:
        """For each open cell, x and h at its finite end."""
        is_top = self.upper == np.inf
        h = np.where(is_top, self.h[:-1], self.h[1:])
        return on_axis(np.where(is_top, self.lower, self.upper), self.log), np.where(
            np.isfinite(h), h, 0.0
        )

    def edges_around(self, y: Floats) -> tuple[Positions, Positions]:
        """The edges whose heights bound that at y. They differ inside a cell."""
        before = np.searchsorted(self.upper, y, side="right")
        return before, np.maximum(np.searchsorted(self.lower, y), before)

    def _edges(self, y: Floats) -> tuple[Positions, Positions, Any]:
        """``edges_around``, but the finite edge of an open cell twice; and the y in such cells."""
        before, after = self.edges_around(y)
        is_tail = (before < after) & self._is_open[np.minimum(before, len(self.lower) - 1)]
        inner = np.maximum(before, 1)
        return np.where(is_tail, inner, before), np.where(is_tail, inner, after), is_tail

    def locate(self, y: Floats) -> Place:
        before, after, is_tail = self._edges(y)
        cell, low = np.minimum(before, len(self.lower) - 1), self.h[before]
        share = np.where(
            before < after, (y - self.lower[cell]) / (self.upper - self.lower)[cell], 0.0
        )
        if is_tail.any():
            x, h = (each[np.where(y[is_tail] < self.upper[0], 0, -1)] for each in self._anchors)
            low[is_tail] = h + self.slope * (on_axis(y[is_tail], self.log) - x)
        return Place(low, self.h[after], share)

    def bases(self, y: Floats) -> tuple[Any, Any]:
        before, after, _ = self._edges(y)
        return self.basis[before], self.basis[after]

    def is_unknown(self, y: Floats) -> Any:
        """Whether y is in an open cell, or before or after all cells."""
        before, after, is_tail = self._edges(y)
        is_outside = (after == 0) | (before == len(self.lower))
        return is_tail | (is_outside & np.isfinite(on_axis(y, self.log)))

    def nearest_step(self, y: Floats) -> Floats:
        """y or, where that ``is_unknown``, the nearest value at which h is finite."""
        last = (
            np.nextafter(self.lower[-1], -np.inf)
            if self.lower[-1] == self.upper[-1]
            else self.lower[-1]
        )
        return np.where(self.is_unknown(y), np.clip(y, self.upper[0], last), y)

    @cached_property
    def _smooth(self) -> PchipInterpolator | None:
        ends = on_axis(np.column_stack([self.upper[:-1], self.lower[1:]]).ravel(), self.log)
        x, first = np.unique(ends, return_index=True)
        h, is_finite = np.repeat(self.h[1:-1], 2)[first], np.isfinite(x)
        return PchipInterpolator(x[is_finite], h[is_finite]) if is_finite.sum() > 1 else None

    def bend(self, y: Floats, eta: Floats) -> Floats:
        """How far a smooth h through the steps lies above what the even spread implies at y."""
        before, after, _ = self._edges(y)
        if (smooth := self._smooth) is None or not (before < after).any():
            return np.zeros(len(y))
        x = on_axis(y, self.log)
        inside = np.clip(x, *smooth.x[[0, -1]])
        h = np.clip(smooth(inside) + self.slope * (x - inside), self.h[before], self.h[after])
        found = h + eta - self.link.quantile(self.tails(y, eta)[0])
        return np.where((before < after) & np.isfinite(found), found, 0.0)

    def band_shape(self, y: Floats, variances: Floats, level: float) -> Floats:
        """As (3, n): the critical value at y, and a move of the lower and the upper limit of h.

        A short step has a large error, and its limits would stick out of the band. The moves make
        the baseline's own band monotone, given the variances of its parameters.
        """
        df, which = np.unique(self.df, return_inverse=True)
        table = np.zeros((3, len(self.h)))
        table[0] = stdtrit(df, (1 + level) / 2)[which]
        limits = self.h + np.outer([-1, 1], table[0] * np.sqrt(self.basis @ variances))
        for move, limit in zip(table[1:, 1:-1], limits[:, 1:-1], strict=True):
            if len(limit):
                move[:] = isotonic_regression(limit, weights=self.pooled[1:-1]).x - limit
        before, after, _ = self._edges(y)
        return table[:, before] + self.locate(y).share * (table[:, after] - table[:, before])

    def cell_of(self, q: Any, eta: Floats) -> Positions:
        z = self.link.quantile(q) - eta
        return np.clip(np.searchsorted(self.h, z - 1e-9) - 1, 0, len(self.lower) - 1)

    def quantile(self, q: Any, eta: Floats) -> Floats:
        cell = self.cell_of(q, eta)
        start, stop = (self.link.tails(self.h[edge] + eta) for edge in (cell, cell + 1))
        share = np.clip(np.nan_to_num((q - start[0]) / between(start, stop)), 0, 1)
        inside = self.lower[cell] + share * (self.upper - self.lower)[cell]
        x, h = (each[cell] for each in self._anchors)
        beyond = self.from_axis(x + (self.link.quantile(q) - eta - h) / self.slope)
        return np.where(self._is_open[cell], beyond, inside)

    def density(self, y: Floats, eta: Floats) -> Floats:
        """That of the cell which holds y or ends at it; infinite at a point."""
        cell = np.minimum(np.searchsorted(self.upper, y), len(self.lower) - 1)
        mass = self.link.probability(self.h[cell] + eta, self.h[cell + 1] + eta)
        in_tail = self.link.density(self.locate(y).low + eta) * self.slope / (y if self.log else 1)
        return np.where(self._is_open[cell], in_tail, mass / (self.upper - self.lower)[cell])

    def log_likelihood(self, lower: Floats, upper: Floats, eta: Floats) -> Floats:
        start = np.where(lower == upper, np.nextafter(lower, -np.inf), lower)
        return np.log(self.probability(start, upper, eta))

    def moved(self, step: Floats) -> Self:
        h = self.h + self.basis @ step
        if len(h) > 2:
            h[1:-1] = isotonic_regression(h[1:-1]).x
        return replace(self, h=h)

    def without_gaps(self) -> Self:
        """Fewer cells that meet halfway between these, so that quantiles are continuous."""
        count = len(self.lower)
        if (self.lower[1:] == self.upper[:-1]).all() and (self.lower < self.upper).all():
            return self
        edges = np.unique(np.linspace(0, count, round(2 * count**0.5) + 1).round().astype(int))
        inner = (self.upper[edges[1:-1] - 1] + self.lower[edges[1:-1]]) / 2
        lower, upper = np.append(self.lower[0], inner), np.append(inner, self.upper[-1])
        fields = {name: getattr(self, name)[edges] for name in ("h", "basis", "df", "pooled")}
        return replace(self, lower=lower, upper=upper, **fields)

    @cached_property
    def breaks(self) -> Floats:
        count = len(self.lower)
        cells = np.linspace(0, count - 1, min(count, _MOST_BREAKS)).round().astype(int)
        cells = np.append(cells, np.argsort(-np.diff(self.h))[: _MOST_BREAKS // 5])
        ends = np.unique([self.lower[cells], self.upper[cells]])
        return ends[np.isfinite(ends)]

    @property
    def tail_slopes(self) -> Floats:
        return np.where(self._is_open[[0, -1]], self.slope, np.inf)


@dataclass(frozen=True)
class Smooth(Baseline):
    spline: Spline
    gamma: Floats

    @cached_property
    def _cubic(self) -> Any:
        return self.spline.through(self.gamma)

    def _height(self, x: Floats) -> Floats:
        inside = np.clip(x, *self.spline.knots[[0, -1]])
        return self._cubic(inside) + (x - inside) * np.where(x < inside, *self.tail_slopes)

    def rise(self, y: Floats) -> Floats:
        """The slope of h in x."""
        return self._cubic(np.clip(on_axis(y, self.log), *self.spline.knots[[0, -1]]), 1)

    def locate(self, y: Floats) -> Place:
        h = self._height(on_axis(y, self.log))
        return Place(h, h, 0.0)

    def bases(self, y: Floats) -> tuple[Any, Any]:
        return (self.spline.basis(on_axis(y, self.log)),) * 2

    def _inverse(self, h: Floats) -> Floats:
        """Interpolation in a fine table, whose argument is twice corrected by the miss."""
        x = self.spline.grid(256)
        table = np.maximum.accumulate(self._cubic(x))
        goal = argument = np.clip(h, table[0], table[-1])
        for _ in range(2):
            argument = argument + goal - self._cubic(np.interp(argument, table, x))
        return np.interp(argument, table, x) + (h - goal) / np.where(h < goal, *self.tail_slopes)

    def quantile(self, q: Any, eta: Floats) -> Floats:
        """Past an end at which only the constraint gives h a slope, it is never reached."""
        x, ends = self._inverse(self.link.quantile(q) - eta), self.spline.knots[[0, -1]]
        is_level = self.tail_slopes * np.ptp(ends) < 2 * LEAST_RISE
        x = np.where(is_level[0] & (x < ends[0]), -np.inf, x)
        return self.from_axis(np.where(is_level[1] & (x > ends[1]), np.inf, x))

    def band_crossings(
        self, gap: Floats, cross: Floats, variance: Floats, covariance: Floats, critical: float
    ) -> Floats:
        """As (2, n): the stretch of y around each root of h + gap in which that may be zero.

        ``covariance`` is that of the parameters, ``variance`` that of each gap, and ``cross``
        holds their covariances.
        """
        knots = self.spline.knots
        beyond = np.ptp(knots) * np.geomspace(0.01, 100, 40)
        x = np.concatenate([knots[0] - beyond[::-1], self.spline.grid(12), knots[-1] + beyond])
        basis, last = self.spline.basis(x), len(x) - 1
        z = self._height(x) + gap[:, None]
        squares = row_products(basis, basis @ covariance) + 2 * cross @ basis.T + variance[:, None]
        margin, rows, found = critical * np.sqrt(np.maximum(squares, 0)), np.arange(len(z)), []
        for excess, along in (((-z - margin)[:, ::-1], x[::-1]), (z - margin, x)):
            out = np.argmax(excess > 0, axis=1)
            before, after = excess[rows, out - 1], excess[rows, out]
            at = np.interp(out - after / (after - before), np.arange(last + 1), along)
            found.append(np.where(after > 0, at, np.inf * (along[1] - along[0])))
        low, high = found  # a stretch without end takes in all that was not observed on its side
        low = np.where(high == np.inf, np.minimum(low, knots[-1]), low)
        high = np.where(low == -np.inf, np.maximum(high, knots[0]), high)
        return self.from_axis(np.array([low, high]))

    def _log_density(self, y: Floats, eta: Floats) -> Floats:
        x = on_axis(y, self.log)
        found = self.link.log_density(self._height(x) + eta) + np.log(self.rise(y)) - self.log * x
        return np.where(np.isfinite(x), found, -np.inf)

    def density(self, y: Floats, eta: Floats) -> Floats:
        return np.exp(self._log_density(y, eta))

    def log_likelihood(self, lower: Floats, upper: Floats, eta: Floats) -> Floats:
        a, b = (self.locate(end).low + eta for end in (lower, upper))
        spans = np.where(a < b, self.link.slopes(a, b).value, -np.inf)
        return np.where(lower == upper, self._log_density(lower, eta), spans)

    def moved(self, step: Floats) -> Self:
        return replace(self, gamma=self.gamma + step)

    @cached_property
    def breaks(self) -> Floats:
        count = int(np.clip(4 * np.ptp(self.gamma), 2, 10 * _MOST_BREAKS))
        even = self._inverse(np.linspace(self.gamma[0], self.gamma[-1], count))
        return self.from_axis(np.union1d(self.spline.grid(12), even))

    @cached_property
    def tail_slopes(self) -> Floats:
        knots = self.spline.knots  # a random draw of the parameters need not be monotone
        return np.maximum(self._cubic(knots[[0, -1]], 1), 1e-4 / np.ptp(knots))
