"""A monotone natural cubic spline as the baseline (Royston and Parmar 2002).

Its parameters are its values at the knots. It is held monotone by linear constraints on the
Bernstein coefficients of its slope, so it is the unconstrained fit wherever that is monotone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.interpolate import CubicSpline
from scipy.linalg import block_diag
from scipy.optimize import nnls

from ..arrays import Floats, Mask
from ..data.intervals import Intervals
from ..data.truncation import Window
from .inference import BaselineFit, Term, gradient_of, information_of
from .information import inverse_root
from .links import Link
from .newton import Move, climb

_MANY_ROWS = 50_000  # then a tenth of them give the start
_PIECES = 16  # of each span between knots, for the constraints
LEAST_RISE = 1e-3  # of h, at its least slope over the range of the knots
_NARROW = 1e-7  # of that range; a difference across a narrower row would be mostly rounding


def on_axis(y: Any, log: bool) -> Floats:
    """y, or its log, which is -inf from 0 down."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(y, 0.0)) if log else np.asarray(y, dtype=float)


@dataclass(frozen=True)
class Spline:
    """The natural cubic splines on some knots, which go on as straight lines beyond them."""

    knots: Floats

    def through(self, values: Floats) -> CubicSpline:
        """The spline that has these values at the knots, between the outer two."""
        return CubicSpline(self.knots, values, bc_type="natural")

    @cached_property
    def _cubic(self) -> CubicSpline:
        return self.through(np.eye(len(self.knots)))

    def basis(self, x: Floats) -> Floats:
        """A row for each x, which is zero where that is infinite."""
        inside, is_finite = np.clip(x, self.knots[0], self.knots[-1]), np.isfinite(x)
        found = self._cubic(inside)
        (beyond,) = np.nonzero(is_finite & (x != inside))
        found[beyond] += (x - inside)[beyond, None] * self.slopes(x[beyond])
        found[~is_finite] = 0.0
        return found

    def slopes(self, x: Floats) -> Floats:
        return self._cubic(np.clip(x, self.knots[0], self.knots[-1]), 1)

    def grid(self, pieces: int) -> Floats:
        """The knots, with each span between them cut into even pieces."""
        count = len(self.knots)
        return np.interp(np.arange((count - 1) * pieces + 1) / pieces, range(count), self.knots)

    def constraints(self) -> Floats:
        """Rows whose products with the parameters bound the slope, times the range, from below."""
        x = self.grid(_PIECES)
        middles = self.slopes(x[:-1]) + np.diff(x)[:, None] / 2 * self._cubic(x[:-1], 2)
        return np.vstack([self.slopes(x), middles]) * (x[-1] - x[0])


def place_knots(
    lower: Floats, upper: Floats, weight: Floats, copies: Floats, count: int | None
) -> Floats:
    """The extreme finite ends, and up to ``count`` quantiles of the ends of rows with an event.

    Every knot is an end that was observed, which is enough for the data to fix the spline.
    """
    ends, has_event = np.append(lower, upper), np.isfinite(upper)
    if count is None:
        count = int(np.clip(round(copies[has_event].sum() ** 0.25) - 1, 1, 8))
    is_used = np.isfinite(ends) & np.tile(has_event, 2)
    values, which = np.unique(ends[is_used], return_inverse=True)
    below = np.cumsum(np.bincount(which, np.tile(weight, 2)[is_used]))
    levels = np.arange(1, count + 1) / (count + 1) * (1 - 1e-9)
    inner = values[np.searchsorted(below, levels * below[-1])]
    ends = ends[np.isfinite(ends)]
    return np.unique(np.concatenate([[ends.min(), ends.max()], inner]))


class _Ends(NamedTuple):
    """The bases of the rows' two ends and of the gap between them, and what opens an end."""

    a: Any
    b: Any
    gap: Any
    open_a: Floats
    open_b: Floats
    is_exact: Mask

    @classmethod
    def of(
        cls, splines: Sequence[Spline], members: Sequence[Any], lower: Floats, upper: Floats
    ) -> "_Ends":
        parts, is_exact = [], lower == upper
        for spline, rows in zip(splines, members, strict=True):
            a, b = spline.basis(lower[rows]), spline.basis(upper[rows])
            gap = b - a
            gap[is_exact[rows]] = spline.slopes(lower[rows][is_exact[rows]])
            parts.append((a, b, gap))
        a, b, gap = parts[0]
        if len(parts) > 1:
            back = np.argsort(np.concatenate(members))
            a, b, gap = (
                sparse.csr_array(sparse.block_diag(each))[back] for each in zip(*parts, strict=True)
            )
        open_a, open_b = (np.where(np.isinf(end), end, 0.0) for end in (lower, upper))
        return cls(a, b, gap, open_a, open_b, is_exact)


class Point(NamedTuple):
    gamma: Floats
    theta: Floats
    value: float
    terms: list[Term]


@dataclass(frozen=True)
class SplineLikelihood:
    """The likelihood of rows, given a spline for each stratum and whitened covariates Z.

    ``ends`` holds those of the intervals, and then of any windows. ``log_measure`` turns the log
    density of x in an exact row into its log-likelihood.
    """

    splines: Sequence[Spline]
    link: Link
    ends: list[_Ends]
    log_measure: Floats
    weight: Floats
    Z: Floats
    offset: Floats
    tolerance: float = 1e-9

    @classmethod
    def of(
        cls,
        splines: Sequence[Spline],
        members: Sequence[Any],
        target: Intervals,
        window: Window | None,
        log: bool,
        link: Link,
        weight: Floats,
        Z: Floats,
        offset: Floats | None,
    ) -> "SplineLikelihood":
        lower, upper = on_axis(target.lower, log), on_axis(target.upper, log)
        is_point = upper - lower < _NARROW * min(np.ptp(each.knots) for each in splines)
        width = np.where(is_point & ~target.exact, target.upper - target.lower, 1.0)
        log_measure = np.log(width) - np.where(is_point & log, lower, 0.0)
        pairs: list[Any] = [(lower, np.where(is_point, lower, upper))]
        pairs += [] if window is None else [on_axis(window, log)]
        ends = [_Ends.of(splines, members, *pair) for pair in pairs]
        offset = np.zeros(len(Z)) if offset is None else offset
        return cls(splines, link, ends, log_measure, weight / weight.mean(), Z, offset)

    @cached_property
    def constraints(self) -> Floats:
        return block_diag(*(each.constraints() for each in self.splines))

    def maximise(self, generator: np.random.Generator, near: Any = None) -> Point:
        """The maximum, from the pair of gamma and theta that is ``near`` it, if one is known."""
        lines = [2 * (each.knots - each.knots.mean()) / np.ptp(each.knots) for each in self.splines]
        start = self.at(*(near or (np.concatenate(lines), np.zeros(self.Z.shape[1]))))
        if len(self.Z) > _MANY_ROWS:
            rows = np.flatnonzero(generator.random(len(self.Z)) < 0.1)
            fields = (each[rows] for each in (self.log_measure, self.weight, self.Z, self.offset))
            ends = [_Ends._make(part[rows] for part in each) for each in self.ends]
            few = SplineLikelihood(self.splines, self.link, ends, *fields)  # type: ignore[arg-type]
            better = self.at(*climb(few, few.at(*start[:2]), rough=True)[:2])
            start = better if better.value > start.value else start
        return climb(self, start)

    @np.errstate(all="ignore")
    def at(self, gamma: Floats, theta: Floats) -> Point:
        eta = self.Z @ theta + self.offset
        values, standard = np.zeros(len(eta)), self.link.standard
        terms: list[Term] = []
        for ends, sign in zip(self.ends, (1.0, -1.0), strict=False):
            low, high, gap = ends.a @ gamma, ends.b @ gamma, ends.gap @ gamma
            found = self.link.slopes(low + eta + ends.open_a, high + eta + ends.open_b)
            slopes, bends = np.array([found.a, found.b, 0 * eta]), np.array(found.bends())
            if len(at := np.flatnonzero(ends.is_exact)):  # the gap then holds the slope of h
                z = low[at] + eta[at]
                found.value[at] = standard.log_pdf(np, z) + np.log(gap[at]) + self.log_measure[at]
                slopes[:, at] = standard.score(np, z), 0 * z, 1 / gap[at]
                bends[:, at] = -standard.curvature(np, z), 0 * z, gap[at] ** -2
            values += sign * found.value
            parts = ends[:3], (True, True, False), (low, high, gap), sign * slopes, sign * bends
            terms += map(Term, *parts)
        value = float(self.weight @ values)
        is_sound = np.isfinite(value + sum(term.bend.sum() for term in terms))
        return Point(gamma, theta, value if is_sound else -np.inf, terms)

    def propose(self, point: Point, caution: float) -> Move:
        gradient, size = gradient_of(point.terms, self.Z, self.weight), len(point.gamma)
        information = information_of(point.terms[:3], self.Z, self.weight)
        information += np.diag((1e-14 + 1e-6 * caution) * (information.diagonal() + 1e-3))
        if len(self.ends) > 1:
            information += (1 - caution) * information_of(point.terms[3:], self.Z, self.weight)
        root = inverse_root(information)
        step = root.T @ (root @ gradient)
        shortfall = LEAST_RISE - self.constraints @ (point.gamma + step[:size])
        if shortfall.max() > 0:
            step += root.T @ _least_distance(self.constraints @ root.T[:size], shortfall)
        return Move(step[:size], step[size:], float(gradient @ step))

    def follow(self, point: Point, move: Move, length: float) -> Point:
        return self.at(point.gamma + length * move.baseline, point.theta + length * move.theta)


def _least_distance(rows: Floats, least: Floats) -> Floats:
    """The shortest x with ``rows @ x >= least``, by Lawson and Hanson's reduction to NNLS."""
    size = np.linalg.norm(rows, axis=1)
    unit = (least / size).max()
    matrix, goal = np.vstack([rows.T / size, least / size / unit]), np.zeros(rows.shape[1] + 1)
    goal[-1] = 1.0
    residual = matrix @ nnls(matrix, goal, maxiter=100 * len(rows))[0] - goal
    return -unit * residual[:-1] / residual[-1]


@dataclass(frozen=True)
class SplineFit(BaselineFit):
    likelihood: SplineLikelihood
    gamma: Floats
    value: float

    @property
    def places(self) -> list[slice]:
        """Those of each stratum's spline among the parameters."""
        stops = np.cumsum([0, *(len(each.knots) for each in self.likelihood.splines)]).tolist()
        return [slice(*pair) for pair in pairwise(stops)]

    def heights_at(self, splines: Sequence[Spline]) -> Floats:
        """The parameters of other splines that follow these."""
        each = zip(self.likelihood.splines, self.places, splines, strict=True)
        return np.concatenate([old.basis(new.knots) @ self.gamma[at] for old, at, new in each])

    def terms(self) -> list[Term]:
        return self.likelihood.at(self.gamma, self.theta).terms
