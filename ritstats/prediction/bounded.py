"""The distribution of a y that cannot leave its range."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..families import statistics
from .distribution import Distribution
from .quantities import Quantity

_TINY = float(np.finfo(float).tiny)


def opened(lower: Floats, upper: Floats, low: Any, high: Any) -> tuple[Floats, Floats]:
    """The ends, made infinite where they touch the range."""
    return np.where(lower <= low, -np.inf, lower), np.where(upper >= high, np.inf, upper)


@dataclass(frozen=True)
class CutOff(Distribution):
    """The family, moved by ``origin``, with the mass beyond ``low`` and ``high`` put on them."""

    origin: float
    low: float
    high: float

    def value(self, quantity: Quantity) -> Floats:
        lower, upper = quantity.lower, quantity.upper
        match quantity.what:
            case "quantile":
                return np.clip(self.origin + super().value(quantity), self.low, self.high)
            case "probability":
                start = np.where(lower < self.low, -np.inf, lower)
                stop = np.where(upper >= self.high, np.inf, upper)
                outside = (upper < self.low) | (lower >= self.high)
                return np.where(outside, 0.0, np.exp(self._log_mass(start, stop)))
            case "hazard":
                with np.errstate(invalid="ignore"):
                    rate = np.exp(
                        self.log_likelihood(lower, lower) - self.log_likelihood(lower, upper)
                    )
                return np.where(lower <= self.low, 0.0, np.where(lower < self.high, rate, np.nan))
            case "mean":
                low, high = np.minimum(self.low, upper), np.minimum(self.high, upper)
                return self._mean_inside(np.array(-np.inf), np.array(np.inf), low, high)
        return np.clip(self._mean_inside(lower, upper, self.low, self.high), lower, upper)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        """A row wholly outside the range is scored by the latent tail, and so stays finite."""
        lower, upper = opened(lower, upper, self.low, self.high)
        return super().log_likelihood(lower - self.origin, upper - self.origin)

    def _log_mass(self, lower: Any, upper: Any) -> Floats:
        ends = lower - self.origin, upper - self.origin
        return statistics.log_probability(self.family, self.loc, self.scale, *ends)

    def _mean_between(self, start: Any, stop: Any) -> Floats:
        """The mean of the latent value in an interval, or its top if the family stops short."""
        unreached = self.family.impossible(stop - self.origin)
        ends = start - self.origin, np.where(unreached, 1.0, stop - self.origin)
        mean = self.origin + statistics.impute(self.family, self.loc, self.scale, *ends)
        return np.where(unreached, stop, mean)

    def _mean_inside(self, lower: Floats, upper: Floats, low: Any, high: Any) -> Floats:
        """The mean of the latent value cut off at ``low`` and ``high``, given y's interval."""
        mean = between = self._mean_between(np.clip(lower, low, high), np.clip(upper, low, high))
        log_total = self._log_mass(*opened(lower, upper, low, high))
        for edge, tail, touches in (
            (low, (-np.inf, low), lower <= low),
            (high, (high, np.inf), upper >= high),
        ):
            with np.errstate(invalid="ignore"):  # an infinite edge holds no mass
                share = np.exp(np.minimum(self._log_mass(*tail) - log_total, 0))
                mean = mean + np.where(touches & (share > 0), share * (edge - between), 0.0)
        return np.clip(mean, low, high)


@dataclass(frozen=True)
class TruncatedEnds(CutOff):
    """The same, but each tail is truncated to its end bracket, and none of it lies on the limit.

    The first bracket, from ``low`` to ``first``, holds all the probability below ``first``, in the
    family's own shape. A catch-all such as a BMI of 0 to 18.5 thus acts as an open bracket, and
    a narrow one is filled almost evenly. A side without such a bracket has an infinite edge.
    """

    first: float
    last: float

    def value(self, quantity: Quantity) -> Floats:
        match quantity.what:
            case "quantile":
                return self._quantile(quantity)
            case "mean":
                return self._mean(quantity)
            case "hazard":
                return super().value(quantity)
        return self._inside(quantity)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        result = super().log_likelihood(lower, upper)
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.log(self._inside(Quantity("probability", lower=lower, upper=upper)))
        for start, stop, log_tail, log_own in self._brackets():
            cuts = ((start < lower) & (lower < stop)) | ((start < upper) & (upper < stop))
            own = np.where(lower == upper, result + log_tail - log_own, part)
            result = np.where(cuts, own, result)
        return result

    def _brackets(self) -> list[tuple[float, float, Floats, Floats]]:
        """The ends of each bracket, and the family's log-probability of its tail and of itself."""
        sides = (
            (self.low, self.first, (-np.inf, self.first)),
            (self.last, self.high, (self.last, np.inf)),
        )
        return [
            (start, stop, self._log_mass(*tail), self._log_mass(start, stop))
            for start, stop, tail in sides
            if start < stop
        ]

    def _quantile(self, quantity: Quantity) -> Floats:
        result = super().value(quantity)
        for start, stop, log_tail, log_own in self._brackets():
            is_first, tail, own = stop == self.first, np.exp(log_tail), np.exp(log_own)
            depth = quantity.q if is_first else 1 - quantity.q
            moved = tail - own + own * depth / np.maximum(tail, depth)
            level = np.clip(moved if is_first else 1 - moved, _TINY, 1 - 1e-16)
            inside = np.clip(super().value(replace(quantity, q=level)), start, stop)
            result = np.where(depth < tail, inside, result)
        return result

    def _mean(self, quantity: Quantity) -> Floats:
        """Put each bracket's mass on its inner edge, then add what spreading it changes."""
        inner, upper = (max(self.low, self.first), min(self.high, self.last)), quantity.upper
        mean = CutOff(self.family, self.loc, self.scale, self.origin, *inner).value(quantity)
        for start, stop, log_tail, log_own in self._brackets():
            edge, reached = stop if stop == self.first else start, np.clip(upper, start, stop)
            below = np.exp(self._log_mass(start, reached) - log_own)
            own = below * self._mean_between(start, reached) + (1 - below) * np.minimum(upper, stop)
            mean = mean + np.exp(log_tail) * (own - np.minimum(upper, edge))
        return mean

    def _inside(self, quantity: Quantity) -> Floats:
        """The probability of an interval, or the mean in it."""
        lower, upper = quantity.lower, quantity.upper
        inner_lower, inner_upper = (np.clip(end, self.first, self.last) for end in (lower, upper))
        middle = replace(quantity, lower=inner_lower, upper=inner_upper)
        total, parts = super().value(replace(middle, what="probability")), []
        for start, stop, log_tail, log_own in self._brackets():
            ends = np.clip(lower, start, stop), np.clip(upper, start, stop)
            mass = np.exp(log_tail + self._log_mass(*ends) - log_own)
            parts.append((mass, upper <= stop if stop == self.first else lower >= start, ends))
            total = total + mass
        if quantity.what == "probability":
            return total
        mean = between = super().value(middle)
        for mass, alone, ends in parts:
            share = np.where(alone, 1.0, mass / np.maximum(total, _TINY))
            mean = mean + share * (self._mean_between(*ends) - between)
        return np.clip(mean, lower, upper)
