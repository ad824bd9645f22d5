"""How far a band must widen on each side to hold the held-out intervals.

Each side is written as the upper one: the lower side sees every number with its sign changed.

A finite limit misses every row that is open on its side. Where those rows are too many, a second
rule takes over, under which a limit that passes the start of the open band becomes infinite. An
open row is then held as soon as its limit gets that far, so every score is finite.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Mask

_SLACK = 1e-12  # so that a rank that is whole in decimals, such as 20 * 0.95, is not rounded up
_OUTWARD = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class Scores:
    """Scores in order, and the weight up to each."""

    values: Floats
    cumulative: Floats

    @classmethod
    def of(cls, scores: Floats, weight: Floats) -> "Scores":
        order = np.argsort(scores)
        return cls(scores[order], np.cumsum(weight[order]))

    def reach(self, needed: float) -> float:
        """The least score with ``needed`` weight at or below it; infinite if there is none."""
        rank = np.searchsorted(self.cumulative, needed * (1 - _SLACK))
        return float(self.values[rank]) if rank < len(self.values) else np.inf


class Rule(NamedTuple):
    """Add ``widening`` to an edge. The limit is infinite if ``reach`` takes it past ``start``."""

    widening: float
    reach: float = -np.inf
    start: float = np.inf

    def opens(self, edge: Floats) -> Mask:
        with np.errstate(invalid="ignore"):
            return self.reach > _distance(edge, self.start, 1)


def _distance(edge: Floats, start: float, margins: int) -> Floats:
    """To just past ``start``, so that rounding cannot confuse a row open there with one closed."""
    return start - edge + margins * 1e6 * np.spacing(np.abs(edge) + abs(start))


@dataclass(frozen=True)
class Side:
    """The scores of one side.

    ``capped`` scores every end past ``start`` as if it lay there. That is the highest value at
    which an open row starts, and the open rows that start there weigh ``weight_at_start``.
    """

    plain: Scores
    capped: Scores | None
    start: float
    weight_at_start: float
    open_weight: float
    edges: Floats

    @classmethod
    def of(cls, edge: Floats, near: Floats, far: Floats, weight: Floats, bound: float) -> "Side":
        """Score how far each interval from ``near`` to ``far`` reaches above the band's edge."""
        is_bounded, capped = np.isfinite(edge), None
        scores = np.subtract(far, edge, out=np.full(len(far), -np.inf), where=is_bounded)
        is_open = is_bounded & (far >= bound)
        if np.isfinite(start := float(near[is_open].max(initial=-np.inf))):
            past, lowered = is_bounded & (far > start), scores.copy()
            lowered[past] = _distance(edge[past], start, 2)
            capped = Scores.of(lowered, weight)
        at_start, in_all = (float(weight[is_open & rows].sum()) for rows in (near == start, True))
        return cls(Scores.of(scores, weight), capped, start, at_start, in_all, edge)

    def rule(self, needed: float, newcomer: float) -> Rule:
        """The rule that holds ``needed`` weight.

        The rows choose both the rule and ``start``. The guarantee survives that because a choice
        which one more row could have changed is made cautiously.
        """
        spare = self.plain.cumulative[-1] - self.open_weight - needed * (1 - _SLACK)
        if self.capped is None or spare >= newcomer:
            return Rule(self.plain.reach(needed))
        # The only row to start so high would, as the new row, have met a lower start.
        is_alone = self.weight_at_start <= newcomer * (1 + _SLACK)
        reach = self.capped.reach(needed + newcomer * is_alone)
        # One more open row would have been too many, so the limits satisfy both rules.
        widening = max(reach, self.plain.reach(needed)) if spare >= 0 else reach
        return Rule(widening, reach, self.start)

    def infinite_share(self, rule: Rule) -> float:
        """The share of the held-out rows whose limit on this side is infinite."""
        return float(np.mean(rule.opens(self.edges) | np.isinf(self.edges + max(rule.widening, 0))))


@dataclass(frozen=True)
class Calibration:
    """The scores of one band, below and above.

    ``newcomer`` is the most that a new row, or its cluster, can weigh. It counts as an infinite
    score, which for plain rows gives the ceil((n + 1)(1 - alpha / 2))-th smallest on each side.
    """

    sides: tuple[Side, Side]
    bounds: tuple[float, float]
    total: float
    newcomer: float

    @classmethod
    def of(
        cls,
        band: Floats,
        ends: tuple[Floats, Floats],
        weight: Floats,
        newcomer: float,
        bounds: tuple[float, float],
    ) -> "Calibration":
        lower, upper = (np.clip(end, *bounds) for end in ends)
        below = Side.of(-band[:, 0], -upper, -lower, weight, -bounds[0])
        above = Side.of(band[:, 1], lower, upper, weight, bounds[1])
        return cls((below, above), bounds, float(weight.sum()), newcomer)

    def rules(self, level: float) -> list[Rule]:
        """The rule for the lower limit, and that for the upper."""
        needed = (self.total + self.newcomer) * (1 + level) / 2
        return [side.rule(needed, self.newcomer) for side in self.sides]

    @property
    def highest_level(self) -> float:
        """The level above which there are too few rows for a finite interval."""
        return max((self.total - self.newcomer) / (self.total + self.newcomer), 0.0)

    def widen(self, band: Floats, level: float) -> Floats:
        """The (n, 2) intervals. A prediction of NaN stays so; an infinite one bounds nothing."""
        rules = self.rules(level)
        widening = np.array([rule.widening for rule in rules])
        opens = [rule.opens(edge) for rule, edge in zip(rules, (band * _OUTWARD).T, strict=True)]
        with np.errstate(invalid="ignore"):
            # Whole-number outcomes often sit on a limit, and rounding must not put them outside.
            rounding = np.nan_to_num(2 * np.spacing(np.abs(band) + np.abs(widening)))
            limits = band + _OUTWARD * (widening + rounding)
        is_infinite = np.column_stack(opens) | (~np.isfinite(limits) & ~np.isnan(band))
        limits = np.where(is_infinite, _OUTWARD * np.inf, limits)
        # Limits that cross hold nothing, so any interval in their place keeps the guarantee.
        return np.clip(np.sort(limits, axis=1), *self.bounds)
