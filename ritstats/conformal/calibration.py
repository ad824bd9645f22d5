"""How far a band must widen on each side to hold the held-out intervals."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats

_SLACK = 1e-12  # so that a rank that is whole in decimals, such as 20 * 0.95, is not rounded up


@dataclass(frozen=True)
class Side:
    """The scores of one side, in order, and the weight up to each."""

    scores: Floats
    cumulative: Floats
    open_share: float

    @classmethod
    def of(cls, edge: Floats, end: Floats, weight: Floats) -> "Side":
        """Score how far each interval's ``end`` lies above the band's ``edge``."""
        scores = np.subtract(end, edge, out=np.full(len(end), -np.inf), where=np.isfinite(edge))
        order = np.argsort(scores)
        open_share = weight[scores == np.inf].sum() / (weight.sum() or 1.0)
        return cls(scores[order], np.cumsum(weight[order]), float(open_share))

    def reach(self, needed: float) -> float:
        """The least score with ``needed`` weight at or below it; infinite if there is none."""
        rank = np.searchsorted(self.cumulative, needed * (1 - _SLACK))
        return float(self.scores[rank]) if rank < len(self.scores) else np.inf


@dataclass(frozen=True)
class Calibration:
    """The scores of one band.

    ``newcomer`` is the most that a new row, or its cluster, can weigh. It counts as an infinite
    score, which for plain rows gives the ceil((n + 1)(1 - alpha / 2))-th smallest on each side.
    """

    below: Side
    above: Side
    total: float
    newcomer: float

    @classmethod
    def of(
        cls, band: Floats, lower: Floats, upper: Floats, weight: Floats, newcomer: float
    ) -> "Calibration":
        below, above = Side.of(-band[:, 0], -lower, weight), Side.of(band[:, 1], upper, weight)
        return cls(below, above, float(weight.sum()), newcomer)

    def widening(self, level: float) -> Floats:
        """What to subtract from the band's lower edge, and to add to its upper edge."""
        needed = (self.total + self.newcomer) * (1 + level) / 2
        return np.array([self.below.reach(needed), self.above.reach(needed)])

    @property
    def highest_level(self) -> float:
        """The level above which there are too few rows for a finite interval."""
        return max((self.total - self.newcomer) / (self.total + self.newcomer), 0.0)


def widen(band: Floats, widening: Floats, bounds: tuple[float, float]) -> Floats:
    """The (n, 2) intervals. A prediction of NaN stays so, and an infinite one bounds nothing."""
    outward = np.array([-1.0, 1.0])
    with np.errstate(invalid="ignore"):
        # Whole-number outcomes often sit on a limit, and rounding must not put them outside.
        rounding = np.nan_to_num(2 * np.spacing(np.abs(band) + np.abs(widening)))
        limits = band + outward * (widening + rounding)
        limits = np.where(~np.isfinite(limits) & ~np.isnan(band), outward * np.inf, limits)
    # Limits that cross hold nothing, so any interval in their place keeps the guarantee.
    return np.clip(np.sort(limits, axis=1), *bounds)
