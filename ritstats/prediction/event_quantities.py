"""The predicted quantities that a cure share and an uncertain origin add."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_expit

from ..arrays import Floats
from ..families import Cured, Family, statistics
from ..families.delay_statistics import mean_delay
from .quantities import Quantity


@dataclass(frozen=True)
class CureShare(Quantity):
    """The probability that y is infinite, given that it exceeds ``lower``."""

    @classmethod
    def after(cls, time: Any) -> "CureShare":
        # The empty window marks it as conditional, so that its slopes are taken numerically.
        return cls("probability", lower=time, window=())

    def log_probability(self, family: Family, loc: Floats, scale: Floats) -> Floats:
        assert isinstance(family, Cured)
        survival = np.zeros_like(loc)
        if np.any(self.lower > -np.inf):
            survival = statistics.log_probability(family, loc, scale, self.lower, np.inf)
        return np.minimum(log_expit(family.logit) - survival, 0.0)


@dataclass(frozen=True)
class MeanDelay(Quantity):
    """The imputation of doubly censored rows, whose origins are ``width`` wide."""

    width: Any = 0.0

    def at(self, family: Family, loc: Floats, scale: Floats) -> Floats:
        return mean_delay(family, loc, scale, self.lower, self.upper, self.width)

    def take(self, rows: Any) -> Quantity:
        return replace(self, lower=self.lower[rows], upper=self.upper[rows], width=self.width[rows])
