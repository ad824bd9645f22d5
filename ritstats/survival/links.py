"""The models F(y | x) = G(h(y) + eta), by the probability that G gives to an interval (a, b].

A baseline moves the two ends separately, so it needs the derivative in each. Proportional hazards
and odds have closed forms that are several times quicker than ``families.kernel``, and a test holds
the two equal.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..families import Bounds, kernel
from ..families.extreme_value import ExtremeValue
from ..families.logistic import Logistic
from ..families.normal import Normal

_LARGEST = 300.0  # an end whose exponential can still be squared


class Slopes(NamedTuple):
    """An interval's log-probability, its derivatives in the ends, and that of log G' at each."""

    value: Floats
    a: Floats
    b: Floats
    score_a: Any
    score_b: Any

    def bends(self) -> tuple[Floats, Floats, Floats]:
        """Minus the Hessian, as weights on the squares of a move of a, of b, and of b - a."""
        shift = self.a + self.b
        return self.a * (shift - self.score_a), self.b * (shift - self.score_b), -self.a * self.b


def _hazards(a: Floats, b: Floats) -> Slopes:
    before, after = np.exp(a), np.exp(np.minimum(b, _LARGEST))
    fails = -np.expm1(before - after)
    value = np.log(fails) - before
    return Slopes(value, -before / fails, (1 - fails) * after / fails, 1 - before, 1 - after)


def _odds(a: Floats, b: Floats) -> Slopes:
    odds_a, odds_b, apart = np.exp(a), np.exp(-b), -np.expm1(a - b)
    above_a, below_b = 1 / (1 + odds_a), 1 / (1 + odds_b)
    probability = above_a * below_b * apart
    slope_a, slope_b = -odds_a * above_a**2 / probability, odds_b * below_b**2 / probability
    return Slopes(np.log(probability), slope_a, slope_b, 2 * above_a - 1, 1 - 2 * below_b)


def _probit(a: Floats, b: Floats) -> Slopes:
    normal, a, b = Normal(), np.maximum(a, -1e9), np.minimum(b, 1e9)
    value = kernel.log_prob(normal, Bounds(a, b, b - a, np.log(b - a)), 0.0, 0.0)
    density_a, density_b = (np.exp(normal.log_pdf(np, end) - value) for end in (a, b))
    return Slopes(value, -density_a, density_b, -a, -b)


def _identity(a: Floats, b: Floats) -> Slopes:
    inverse = 1 / (b - a)
    return Slopes(np.log(b - a), -inverse, inverse, 0.0, 0.0)


@dataclass(frozen=True)
class Link:
    """One choice of G.

    Attributes
    ----------
    standard : Standard or None
        The distribution G. None is the uniform, under which h is the distribution function itself.
    sign : int
        eta is this times x'b.
    floor : float or None
        A value of h that stands for no probability, if G is proportional to exp(h) down there.
    """

    title: str
    slopes: Callable[[Floats, Floats], Slopes]
    standard: Any
    sign: int = 1
    floor: float | None = None

    def tails(self, z: Floats) -> Floats:
        """G and 1 - G, stacked."""
        return np.array([self.standard.tail(z, above) for above in (False, True)])

    def of_masses(self, mass: Floats) -> Floats:
        """h at the edges of cells that have these probabilities, with both tails accurate."""
        below, above = np.append(0.0, np.cumsum(mass)), np.append(np.cumsum(mass[::-1])[::-1], 0.0)
        if self.standard is None:
            return below / below[-1]
        with np.errstate(divide="ignore"):
            if isinstance(self.standard, ExtremeValue):
                return np.log(np.log1p(below / above))
            tail = self.standard.quantile(np.minimum(below, above) / below[-1])
        return np.where(below < above, tail, -tail)

    @np.errstate(divide="ignore")
    def quantile(self, q: Any) -> Floats:
        return self.standard.quantile(q)

    def log_density(self, z: Floats) -> Floats:
        return self.standard.log_pdf(np, np.clip(z, -1e9, 1e9))

    def density(self, z: Floats) -> Floats:
        return np.exp(self.log_density(z))

    @np.errstate(all="ignore")
    def probability(self, a: Any, b: Any) -> Floats:
        """G(b) - G(a), for ends that may be infinite or equal."""
        return np.where(a < b, np.exp(self.slopes(*np.broadcast_arrays(a, b)).value), 0.0)


IDENTITY = Link("", _identity, None)
LINKS = {
    "ph": Link("Proportional hazards", _hazards, ExtremeValue(), floor=-23.0),
    "po": Link("Proportional odds", _odds, Logistic(), floor=-23.0),
    "probit": Link("Probit", _probit, Normal(), sign=-1),
}
