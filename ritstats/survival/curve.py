"""Turnbull's estimate for one group: its values, bands, quantiles and restricted mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import ndtri, stdtrit

from ..arrays import Floats, Positions
from ..data.intervals import Intervals
from ..data.survey.sampling import Sampling
from ..data.truncation import Window
from ..numerics.arrow import row_products
from ..numerics.basis import blocks
from .cells import Cells, find_cells
from .links import IDENTITY
from .step_fit import StepFit, mean_df
from .steps import estimate_masses, heights


@dataclass(frozen=True)
class Curve:
    """Probabilities on disjoint cells, and the fit that gives their errors.

    Values and limits are held at the edges of the cells, from the first, where the distribution
    function is 0, to the last, where it is 1.

    Attributes
    ----------
    target, window
        The group's rows, which lie inside their truncation windows.
    edges : slice
        The edges of ``fit`` that the curve describes.
    """

    target: Intervals
    window: Window | None
    fit: StepFit
    edges: slice

    @classmethod
    def estimate(
        cls, target: Intervals, window: Window | None, sampling: Sampling, rows: Positions | None
    ) -> "Curve":
        """Fit some of a sample's rows, or all of them."""
        weight = sampling.weight
        if rows is not None:
            target, weight = target[rows], weight[rows]
            window = window and (window[0][rows], window[1][rows])
        cells = find_cells(target, window, weight)
        h = _cumulative(cells, estimate_masses(cells, weight))
        fit = StepFit.of(
            IDENTITY, cells, h, np.empty((len(weight), 0)), np.empty(0), None, sampling, rows
        )
        return cls(target, window, fit, fit.cells.segments[cells.main[0]])

    @property
    def lower(self) -> Floats:
        return self.fit.cells.lower[self.edges.start : self.edges.stop - 1]

    @property
    def upper(self) -> Floats:
        return self.fit.cells.upper[self.edges.start : self.edges.stop - 1]

    @property
    def probability(self) -> Floats:
        return np.diff(self.fit.h[self.edges])

    @cached_property
    def cumulative(self) -> Floats:
        h = self.fit.h[self.edges]
        return np.append(h[:-1] - h[0], 1.0)

    @property
    def copies(self) -> Floats:
        """How many independent observations each row stands for."""
        fit = self.fit
        return fit.weight if fit.sampling.weighting == "count" else np.ones(len(fit.weight))

    @property
    def size(self) -> float:
        return float(self.copies.sum())

    @property
    def n_apart(self) -> int:
        """The rows that truncation leaves with no tie to those of the curve."""
        first = self.fit.cells.first
        return int(np.count_nonzero((first < self.edges.start) | (first >= self.edges.stop)))

    @cached_property
    def starts(self) -> Floats:
        """``lower``, but an open first cell starts at 0 if the outcome seems to be positive."""
        return np.where((self.lower == -np.inf) & (self.upper > 0), 0.0, self.lower)

    @property
    def floor(self) -> float:
        """The least value that y can have."""
        return max(0.0 if self.starts[0] >= 0 else -np.inf, self.fit.cells.seen[0, 0])

    def edges_around(self, y: Floats) -> tuple[Positions, Positions]:
        """The edges whose values bound the distribution function at y. They differ in a cell."""
        before = np.searchsorted(self.upper, y, side="right")
        return before, np.maximum(np.searchsorted(self.lower, y), before)

    def across(self, values: Floats, y: Floats) -> Floats:
        """Values at the edges, joined by a straight line across each cell; NaN in an open one."""
        before, after = self.edges_around(y)
        cell = np.minimum(before, len(self.lower) - 1)
        with np.errstate(all="ignore"):
            width = self.upper[cell] - self.starts[cell]
            share = np.where(width < np.inf, np.maximum(y - self.starts[cell], 0) / width, np.nan)
        return values[before] + np.where(before < after, share, 0) * (
            values[after] - values[before]
        )

    @cached_property
    def std_error(self) -> Floats:
        """At each edge. With exact and right-censored rows alone, it is Greenwood's."""
        basis, covariance = self.fit.basis[self.edges], self.fit.covariance
        parts = [basis[rows] for rows in blocks(*basis.shape)]
        variance = np.concatenate([row_products(part, part @ covariance) for part in parts])
        return np.sqrt(np.maximum(variance, 0))

    def limits(self, level: float, df: float | None = None) -> tuple[Floats, Floats]:
        """Pointwise limits at each edge, made on the log of minus the log of the survival.

        They are made monotone, since the true curve cannot turn back.
        """
        h = self.fit.h[self.edges]
        survival = h[-1] - h[1:-1]
        each = self.fit.df_at(self.edges)[1:-1] if df is None else df
        critical = stdtrit(each, (1 + level) / 2)
        with np.errstate(all="ignore"):
            hazard = -np.log(survival)
            margin = critical * self.std_error[1:-1] / (survival * hazard)
            low, high = np.nan_to_num(-np.expm1(-hazard * np.exp([-margin, margin])))
        if len(survival):
            length = self.fit.pooled[self.edges][1:-1]
            low, high = (isotonic_regression(end, weights=length).x for end in (low, high))
        # An estimate of 0 or 1 has no error of its own, so it takes its neighbour's far limit.
        low = np.concatenate([[0.0], low, low[-1:] if len(low) else [0.0]])
        return low, np.concatenate([high[:1] if len(high) else [1.0], high, [1.0]])

    def band(self, y: Floats, level: float, within: str) -> Floats:
        """As (4, m): the distribution function at y, its standard error and its limits."""
        (low, high), (before, after) = self.limits(level), self.edges_around(y)
        table = [self.across(each, y) for each in (self.cumulative, self.std_error, low, high)]
        is_bounded = np.isnan(table[0]) | (within == "bounds")
        table[2:] = np.where(is_bounded, [low[before], high[after]], table[2:])
        return np.array(table)

    def cell_of(self, q: Floats, values: Floats | None = None) -> Positions:
        """The first cell after which the estimate, or these values at the edges, reach q."""
        values = self.cumulative if values is None else values
        return np.searchsorted(values[1:], q - 1e-9)

    def quantiles(self, q: Floats, level: float, within: str) -> Floats:
        """As (6, m): each quantile, its error, where the band reaches q, and its cell's ends."""
        # Whole steps of the band are crossed at once, which already allows for their pooling.
        low, high = self.limits(level, self.fit.df)
        place = np.array([self.cell_of(q, values) for values in (self.cumulative, high, low)])
        cell = np.minimum(place, len(self.lower) - 1)
        start, stop = self.starts[cell], self.upper[cell]
        start[1, high[0] >= q] = self.floor  # the band holds q before the first cell
        with np.errstate(all="ignore"):
            share = [
                np.clip((q - values[at]) / (values[at + 1] - values[at]), 0, 1)
                for values, at in zip((self.cumulative, high, low), cell, strict=True)
            ]
            linear = start + np.nan_to_num(share) * (stop - start)
            linear[~np.isfinite(linear)] = np.nan
            error = (linear[2] - linear[1]) / (2 * ndtri((1 + level) / 2))
        found = stop.copy() if within == "upper" else linear
        if within != "upper":
            is_bounded = np.isnan(linear[1:]) | (within == "bounds")
            found[1:] = np.where(is_bounded, [start[1], stop[2]], linear[1:])
        is_unreached = place[2] == len(self.lower)
        found[2, is_unreached], error[is_unreached] = np.inf, np.nan
        return np.vstack([found[0], error, *found[1:], self.lower[cell[0]], stop[0]])

    def restricted_mean(self, horizon: float) -> tuple[Floats, Floats]:
        """The mean of min(y, horizon) with its least and greatest value; and its gradient.

        The first of the three spreads each cell's probability evenly.
        """
        start, stop = np.minimum(self.starts, horizon), np.minimum(self.upper, horizon)
        with np.errstate(invalid="ignore"):
            inside = np.nan_to_num((stop - start) / (self.upper - self.starts))
        centre = stop - inside * (stop - start) / 2
        gradient = np.zeros(len(self.fit.h))
        gradient[self.edges][1:-1] = -np.diff(centre)
        return np.array([centre, start, stop]) @ self.probability, gradient @ self.fit.basis

    def mean_df(self, horizon: float) -> float:
        """The degrees of freedom of a restricted mean."""
        count = np.searchsorted(self.upper[:-1], horizon, side="right")
        return min(self.size - 1, float(mean_df(self.fit.pooled[self.edges][1:-1], count)))

    def at_risk(self, times: Floats) -> Floats:
        """How many have entered by each time, and are known to be free of the event until then."""
        entry = -np.inf if self.window is None else self.window[0]
        known = np.where(self.target.lower == -np.inf, self.starts[0], self.target.lower)
        return np.array([self.copies @ ((entry <= time) & (time <= known)) for time in times])


def _cumulative(cells: Cells, mass: Floats) -> Floats:
    """The distribution function, less 1 under delayed entry to keep a far tail's digits."""
    if not cells.is_truncated(0):
        return heights(cells, IDENTITY, mass)
    return -heights(cells.mirrored(), IDENTITY, mass[::-1])[::-1]
