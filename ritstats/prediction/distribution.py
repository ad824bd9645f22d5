"""What a fit says of each row's outcome. Every prediction method is written against this."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..arrays import Floats
from ..families import Family
from .quantities import Quantity


class Predictive(Protocol):
    """The distribution of y in each of some rows."""

    def value(self, quantity: Quantity) -> Floats:
        """The quantity in each row. Levels of shape (m, 1) give quantiles of shape (m, n)."""

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        """The log-probability of each row's interval, or the log density if it is exact."""


class Uncertain(Predictive, Protocol):
    """One whose parameters are uncertain, by a covariance or by posterior draws."""

    def with_errors(self, quantity: Quantity, level: float) -> Floats:
        """As (4, n): the estimate, its standard error, and the two ends of an interval."""


@dataclass(frozen=True)
class Distribution:
    """A family at known parameters. ``loc`` and ``scale`` belong to log y under a log family."""

    family: Family
    loc: Floats
    scale: Floats

    def value(self, quantity: Quantity) -> Floats:
        return quantity.at(self.family, self.loc, self.scale)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        family = self.family
        with np.errstate(invalid="ignore"):
            values = family.log_prob(family.bounds(lower, upper), self.loc, np.log(self.scale))
        return np.where(family.impossible(upper), -np.inf, values)
