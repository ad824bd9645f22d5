"""Statistics of a distribution made of uniform pieces and points, with their influence functions.

Each returns its value in every group and, up to a constant, its derivative in each piece's mass.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from ..arrays import Floats
from ..prediction.statistic_names import Statistic

Found = tuple[Floats, Floats]
_ROUNDING = 1e-12  # of a cumulative share
_GAUSS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


@dataclass(frozen=True)
class Pieces:
    """Sorted pieces that do not overlap, with their ``mass`` as (groups, pieces)."""

    left: Floats
    right: Floats
    mass: Floats
    size: Floats

    @cached_property
    def middle(self) -> Floats:
        return (self.left + self.right) / 2

    @cached_property
    def cumulative(self) -> Floats:
        return np.cumsum(self.mass, axis=1)

    @cached_property
    def mean(self) -> Floats:
        return self.mass @ self.middle

    def measure(self, statistic: Statistic, line: float) -> Found:
        """``line`` is the poverty line in the units of y."""
        match statistic.kind:
            case "mean":
                return self.average(self.limited(statistic.upper))
            case "probability":
                return self.average(self.up_to(statistic.upper) - self.up_to(statistic.lower))
            case "poverty_rate":
                return self.average(self.up_to(np.nextafter(line, -np.inf)))
            case "poverty_gap":
                return self.average(1 - self.limited(line) / line)
            case "quantile":
                return self._quantile(*statistic.q)
            case "quantile_ratio":
                (top, on_top), (bottom, on_bottom) = map(self._quantile, statistic.q)
                bottom = np.where(bottom > 0, bottom, np.nan)
                ratio = top / bottom
                return ratio, (on_top - ratio[:, None] * on_bottom) / bottom[:, None]
        return self._gini() if statistic.kind == "gini" else self._theil()

    def slope_in_line(self, statistic: Statistic, line: float) -> Floats:
        """The derivative of a poverty rate or gap in the line."""
        rate = self.mass @ self.up_to(line)
        if statistic.kind == "poverty_gap":
            return (rate - self.measure(statistic, line)[0]) / line
        sparsity = self.sparsity(rate)
        is_inside = (rate > _ROUNDING) & (rate < 1 - _ROUNDING) & (sparsity > 0)
        return np.divide(1, sparsity, out=np.zeros(len(rate)), where=is_inside)

    def average(self, values: Floats) -> Found:
        """Of a function of y, given its mean over each piece."""
        return self.mass @ values, np.broadcast_to(values, self.mass.shape)

    def up_to(self, y: float | Floats) -> Floats:
        """The part of each piece that is at most y, or at most each of a column of values."""
        width = self.right - self.left
        part = np.clip((y - self.left) / np.where(width > 0, width, 1), 0, 1)
        return np.where(width > 0, part, y >= self.left)

    def limited(self, cap: float) -> Floats:
        """The mean of min(y, cap) over each piece."""
        if cap == np.inf:
            return self.middle
        part = self.up_to(cap)
        return part * (self.left + np.minimum(self.right, cap)) / 2 + (1 - part) * cap

    def quantile(self, level: float | Floats) -> Floats:
        """The least value at which each group's distribution function reaches its level."""
        level, groups = np.broadcast_to(level, len(self.mass)), np.arange(len(self.mass))
        piece = (self.cumulative >= np.maximum(level - _ROUNDING, 1e-300)[:, None]).argmax(axis=1)
        unused = (self.cumulative[groups, piece] - level) / self.mass[groups, piece]
        return self.right[piece] - np.clip(unused, 0, 1) * (self.right - self.left)[piece]

    def sparsity(self, level: float | Floats) -> Floats:
        """One over the density at a quantile, across the confidence interval of its level."""
        level = np.clip(level, 1e-9, 1 - 1e-9)
        reach = 1.96 * np.sqrt(level * (1 - level) / self.size)
        low, high = np.maximum(level - reach, level / 4), np.minimum(level + reach, (3 + level) / 4)
        return (self.quantile(high) - self.quantile(low)) / (high - low)

    def _quantile(self, level: float) -> Found:
        value = self.quantile(level)
        return value, -self.sparsity(level)[:, None] * self.up_to(value[:, None])

    @property
    def _positive_mean(self) -> Floats:
        return np.where(self.mean > 0, self.mean, np.nan)

    def _gini(self) -> Found:
        mass, middle, mean = self.mass, self.middle, self._positive_mean[:, None]
        income = mass * middle
        # The mean distance from a value in each piece to a value from the whole distribution.
        distance = middle * (2 * self.cumulative - mass - 1) + mass * (self.right - self.left) / 3
        distance += mean + income - 2 * np.cumsum(income, axis=1)
        gini = np.einsum("gj,gj->g", mass, distance) / (2 * mean[:, 0])
        return gini, (distance - gini[:, None] * middle) / mean

    def _theil(self) -> Found:
        points = self.left + _GAUSS[:, None] * (self.right - self.left)
        entropy, mean = xlogy(points, points).mean(axis=0), self._positive_mean
        ratio = self.mass @ entropy / mean
        return ratio - np.log(mean), (entropy - (ratio + 1)[:, None] * self.middle) / mean[:, None]
