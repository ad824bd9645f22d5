"""The coordinates in which a distribution function is nearly a straight line."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ..arrays import Floats

_PARETO_SHARE = 0.04
_PARETO_START = np.log(_PARETO_SHARE**-0.5 - 1)
# The rise of the height for each unit of -log(share above), where the tail is Pareto.
PARETO_RISE = 0.5 / (1 - _PARETO_SHARE**0.5)


def height(above: Floats) -> Floats:
    """The vertical coordinate, from the share above a value.

    A straight line against log y is a Singh-Maddala distribution with q = 2, which lies between
    the Weibull and the log-logistic, and whose top 4% is replaced by a Pareto tail.
    """
    body = np.log(np.maximum(above, _PARETO_SHARE) ** -0.5 - 1)
    return body + PARETO_RISE * np.log(np.maximum(_PARETO_SHARE / above, 1))


def share_above(z: Floats) -> Floats:
    """The inverse of ``height``."""
    body = np.minimum(z, _PARETO_START)
    return np.exp((body - z) / PARETO_RISE) / (1 + np.exp(body)) ** 2


def height_slope(above: Floats) -> Floats:
    """The derivative of ``height``."""
    return -0.5 / above / (1 - np.sqrt(np.maximum(above, _PARETO_SHARE)))


@dataclass(frozen=True)
class Scale:
    """The horizontal coordinate, which stretches the range of y over the whole line.

    Towards an open end it is logarithmic, so that the tails are power laws.
    """

    least: float
    greatest: float
    centre: float
    unit: float

    @classmethod
    def of(cls, least: float, greatest: float, knots: Floats) -> "Scale":
        low, high = np.quantile(knots, [0.25, 0.75])
        return cls(least, greatest, float(np.clip(0, knots[0], knots[-1])), high - low)

    def forward(self, y: Floats) -> Floats:
        if self.least == -np.inf and self.greatest == np.inf:
            return np.arcsinh((y - self.centre) / self.unit)
        rise = np.log(y - self.least) if self.least > -np.inf else np.zeros_like(y)
        return rise - np.log(self.greatest - y) if self.greatest < np.inf else rise

    def back(self, u: Floats) -> Floats:
        if self.least > -np.inf and self.greatest < np.inf:
            return self.least + (self.greatest - self.least) * expit(u)
        if self.least > -np.inf:
            return self.least + np.exp(u)
        if self.greatest < np.inf:
            return self.greatest - np.exp(-u)
        return self.centre + self.unit * np.sinh(u)
