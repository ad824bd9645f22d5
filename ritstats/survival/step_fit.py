"""A fitted step baseline, on just the cells in which it jumps, with its uncertainty."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Positions
from ..numerics.arrow import row_products
from .cells import Cells
from .inference import BaselineFit, Term
from .links import Link

_MOST_KNOTS, _MOST_IN_ALL, _FEWEST_KNOTS = 500, 2000, 4
MOST_STRATA = 1000
_RAW_DF = 17.0
_POOLED_DF, _DF_PER_STEP, _MEAN_DF_PER_STEP = 30.0, 0.35, 2.5  # chosen by simulation


@dataclass(frozen=True)
class StepFit(BaselineFit):
    """``h`` is the baseline at the edges of ``cells``. Each joins ``pooled`` of Turnbull's.

    Its parameters are the steps or, where there are many, some of them as knots. The error of so
    fine a step function is nearly a straight line between knots. The search may have left
    ``known_information``, if there are no knots.
    """

    link: Link
    cells: Cells
    h: Floats
    pooled: Positions
    known_information: Floats | None = None
    knot_limit: int | None = None

    @classmethod
    def of(cls, link: Link, cells: Cells, h: Floats, *rest: Any) -> "StepFit":
        """From h at all of Turnbull's edges. ``rest`` are the fields of ``BaselineFit``."""
        is_open = h[1:] != h[:-1]
        heads = np.flatnonzero(np.append(True, is_open))
        is_visit = np.bincount(cells.last, minlength=len(h)) > 0  # and not just somebody's entry
        pooled = np.maximum(np.add.reduceat(is_visit, heads, dtype=np.intp), 1)
        return cls(*rest, link, cells.joined(is_open), h[heads], pooled)  # type: ignore[call-arg]

    def _ends(self) -> list[tuple[Positions, Positions, float]]:
        window = self.cells.window
        return [(self.cells.first, self.cells.last, 1.0), *([(*window, -1.0)] if window else [])]

    @np.errstate(all="ignore")
    def log_likelihoods(self) -> Floats:
        eta, h = self.eta, self.h
        found = (by * self.link.slopes(h[a] + eta, h[b] + eta).value for a, b, by in self._ends())
        return sum(found, np.zeros(len(eta)))

    @property
    def _most_knots(self) -> int:
        count = len(self.cells.starts) - 1
        most = min(self.knot_limit or _MOST_KNOTS, _MOST_KNOTS)
        return min(max(_MOST_IN_ALL // count, _FEWEST_KNOTS), most)

    @property
    def has_knots(self) -> bool:
        return bool(np.diff(self.cells.starts).max() - 2 > self._most_knots)

    def coarse(self, n: float) -> "StepFit":
        """With about as many knots as n rows have steps if their intervals are wide.

        Each exact row has a step of its own, which would absorb that row's share in the variance
        of a score for the slope of h.
        """
        usual = max(round(3 * np.cbrt(n / (len(self.cells.starts) - 1))), _FEWEST_KNOTS)
        if np.diff(self.cells.starts).max() <= 2 * usual:
            return self
        return replace(self, known_information=None, knot_limit=usual)

    def information(self) -> Floats:
        return super().information() if self.known_information is None else self.known_information

    def _room(self, direction: Floats) -> float:
        size = self.basis.shape[1]
        with np.errstate(invalid="ignore"):
            jumps, moves = np.diff(self.h), np.diff(self.basis @ direction[:size])
        is_inner = np.isfinite(jumps) & (jumps > 0)
        if np.abs(direction[size:]).max(initial=0) > 1e-3 * np.abs(direction).max():
            return np.inf  # the coefficients are free to follow
        jumps, moves = jumps[is_inner], moves[is_inner]
        with np.errstate(all="ignore"):
            return float(
                np.fmin(np.sqrt(np.sum((moves * jumps) ** 2) / np.sum(moves**4) / 3), np.inf)
            )

    @cached_property
    def basis(self) -> sparse.csr_array:
        """The derivatives of h at each edge in the parameters."""
        segments, most = self.cells.segments, self._most_knots
        knots = np.concatenate([at.start + 1 + _knots(self.h[at][1:-1], most) for at in segments])
        edges = np.flatnonzero(~self.cells.is_outer)
        after = np.searchsorted(knots, edges)
        (between,) = np.nonzero(knots[after] != edges)
        high, low = self.h[knots[after[between]]], self.h[knots[after[between] - 1]]
        share = np.ones(len(edges))
        share[between] = (self.h[edges[between]] - low) / (high - low)
        places = np.append(edges, edges[between]), np.append(after, after[between] - 1)
        values = np.append(share, 1 - share[between])
        return sparse.csr_array((values, places), (len(self.h), len(knots)))

    @np.errstate(all="ignore")
    def terms(self) -> list[Term]:
        eta, terms = self.eta, []
        height = np.where(np.isfinite(self.h), self.h, 0.0)
        for first, last, sign in self._ends():
            found = self.link.slopes(self.h[first] + eta, self.h[last] + eta)
            at_a, at_b, apart = (sign * each for each in found.bends())
            a, b, low, high = self.basis[first], self.basis[last], height[first], height[last]
            terms += [
                Term(a, True, low, sign * found.a, at_a),
                Term(b, True, high, sign * found.b, at_b),
                Term(b - a, False, high - low, np.zeros(len(eta)), apart),
            ]
        return terms

    def df_at(self, edges: Any) -> Floats:
        """The degrees of freedom of Wald limits for the baseline at these edges.

        A step that pools many distinct visits converges at the cube root of n. Over its standard
        error it still has a fixed distribution (Deng, Han and Zhang 2021), whose 95% point is that
        of t on about 17 degrees of freedom. Limits that are then made monotone need less
        room. A step that pools none is normal.
        """
        with np.errstate(divide="ignore"):
            return np.minimum(_POOLED_DF / (1 - 1 / self.pooled[edges]), self.df)

    def df_of(self, gradients: Floats) -> Floats:
        """As ``df_at``, for limits that are not made monotone, and fewer with few steps.

        They hold for a function of one step. One that averages over several has more, and so has
        one whose error comes mostly from the coefficients.
        """
        size = self.basis.shape[1]
        pooling = ((1 - 1 / self.pooled) @ self.basis) / self.basis.sum(axis=0)
        errors = np.abs(gradients[:, :size]) * np.sqrt(np.abs(self.covariance.diagonal()[:size]))
        least = np.clip(_DF_PER_STEP * size / (len(self.cells.starts) - 1), 3, _RAW_DF)
        with np.errstate(all="ignore"):
            share = errors**2 @ pooling / row_products(gradients, gradients @ self.covariance)
            count = errors.sum(axis=1) ** 2 / (errors**2).sum(axis=1)
            return np.fmin(least * count / np.minimum(share, 1), self.df)


def mean_df(pooled: Positions, count: Any) -> Any:
    """Degrees of freedom for a mean over the first steps. Few pooled ones make its error noisy."""
    pooling = np.append(0.0, np.cumsum(1 - 1 / pooled))[count]
    with np.errstate(all="ignore"):
        return np.where(pooling > 0, _MEAN_DF_PER_STEP * count**2 / pooling, np.inf)


def _knots(steps: Floats, most: int) -> Positions:
    """Some of the steps: crowded at both ends, and on either side of the largest jumps."""
    count = len(steps)
    if count <= most:
        return np.arange(count)
    spread = (count - 1) * (1 - np.cos(np.linspace(0, np.pi, most - most // 5))) / 2
    largest = np.argsort(-np.diff(steps))[: most // 10]
    return np.unique(np.concatenate([spread.round().astype(int), largest, largest + 1]))
