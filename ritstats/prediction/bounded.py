"""The law of a y that cannot leave its range."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..families import statistics
from .base import Distribution
from .quantities import Quantity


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

    def _mean_inside(self, lower: Floats, upper: Floats, low: Any, high: Any) -> Floats:
        """The mean of the latent value cut off at ``low`` and ``high``, given y's interval."""
        start, stop = np.clip(lower, low, high), np.clip(upper, low, high)
        unreached = self.family.impossible(stop - self.origin)
        ends = start - self.origin, np.where(unreached, 1.0, stop - self.origin)
        between = self.origin + statistics.impute(self.family, self.loc, self.scale, *ends)
        mean = between = np.where(unreached, stop, between)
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
class EvenEnds(CutOff):
    """The same law, with its mass below ``first`` and above ``last`` spread evenly to the limits.

    Rows in an end bracket show how much lies in it, and give no reason to put any on the limit.
    A side without such a bracket has an infinite edge.
    """

    first: float
    last: float

    def value(self, quantity: Quantity) -> Floats:
        match quantity.what:
            case "quantile":
                return self._quantile(quantity)
            case "mean":
                return self._mean(quantity)
        return self._inside(quantity)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        result = super().log_likelihood(lower, upper)
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.log(self._inside(Quantity("probability", lower=lower, upper=upper)))
        for start, stop, log_mass in self._brackets():
            cuts = ((start < lower) & (lower < stop)) | ((start < upper) & (upper < stop))
            own = np.where(lower == upper, log_mass - np.log(stop - start), part)
            result = np.where(cuts, own, result)
        return result

    def _brackets(self) -> list[tuple[float, float, Floats]]:
        """The ends of each even bracket, and the log of its mass."""
        sides = (
            (self.low, self.first, (-np.inf, self.first)),
            (self.last, self.high, (self.last, np.inf)),
        )
        return [(start, stop, self._log_mass(*tail)) for start, stop, tail in sides if start < stop]

    def _quantile(self, quantity: Quantity) -> Floats:
        result = super().value(quantity)
        for start, stop, log_mass in self._brackets():
            is_first, mass = stop == self.first, np.exp(log_mass)
            limit, edge, depth = (
                (start, stop, quantity.q) if is_first else (stop, start, 1 - quantity.q)
            )
            inside = limit + (edge - limit) * depth / np.maximum(mass, depth)
            result = np.where(depth < mass, inside, result)
        return result

    def _mean(self, quantity: Quantity) -> Floats:
        """Put each bracket's mass on its inner edge, then add what spreading it changes."""
        inner, upper = (max(self.low, self.first), min(self.high, self.last)), quantity.upper
        mean = CutOff(self.family, self.loc, self.scale, self.origin, *inner).value(quantity)
        for start, stop, log_mass in self._brackets():
            edge, reached = stop if stop == self.first else start, np.clip(upper, start, stop)
            own = np.minimum(upper, stop) - (reached - start) ** 2 / (2 * (stop - start))
            mean = mean + np.exp(log_mass) * (own - np.minimum(upper, edge))
        return mean

    def _inside(self, quantity: Quantity) -> Floats:
        """The probability of an interval, or the mean in it."""
        lower, upper = quantity.lower, quantity.upper
        inner_lower, inner_upper = (np.clip(end, self.first, self.last) for end in (lower, upper))
        middle = replace(quantity, lower=inner_lower, upper=inner_upper)
        total, parts = super().value(replace(middle, what="probability")), []
        for start, stop, log_mass in self._brackets():
            begin, end = np.clip(lower, start, stop), np.clip(upper, start, stop)
            mass = np.exp(log_mass) * (end - begin) / (stop - start)
            alone = upper <= stop if stop == self.first else lower >= start
            parts.append((mass, alone, (begin + end) / 2))
            total = total + mass
        if quantity.what == "probability":
            return total
        mean = between = super().value(middle)
        for mass, alone, centre in parts:
            share = np.where(alone, 1.0, mass / np.maximum(total, np.finfo(float).tiny))
            mean = mean + share * (centre - between)
        return np.clip(mean, lower, upper)
