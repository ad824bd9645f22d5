"""The logistic and loglogistic families."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from .family import Family
from .gb2 import LogF
from .kernel import Array, Module
from .standard import Standard, Symmetric


@dataclass(frozen=True)
class Logistic(Symmetric):
    """The standard logistic distribution."""

    proportional: ClassVar[tuple[str, ...]] = ("odds",)

    def log_pdf(self, xp: Module, z: Array) -> Array:
        return -xp.abs(z) - 2 * xp.log(self.mills(xp, z))

    def score(self, xp: Module, z: Array) -> Array:
        return -xp.tanh(0.5 * z)

    def curvature(self, xp: Module, z: Array) -> Array:
        return -2 * xp.exp(self.log_pdf(xp, z))

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        from jax import random

        return random.logistic(key, shape)

    def mills(self, xp: Module, z: Array) -> Array:
        return 1 + xp.exp(-xp.abs(z))

    def tail(self, z: Array, above: bool) -> Array:
        return special.expit(-z if above else z)

    def quantile(self, p: Array) -> Array:
        return special.logit(p)

    def log_mgf(self, t: Array) -> Array:
        return np.where(t < 1, -np.log(np.sinc(np.where(t < 1, t, 0.0))), np.inf)

    def tilted(self, t: Array) -> tuple[Standard, Array, Array]:
        standard, shift, stretch = LogF(1.0, 1.0).tilted(math.sqrt(2) * t)
        return standard, math.sqrt(2) * shift, math.sqrt(2) * stretch

    def mean_below(self, z: Array) -> Array:
        far = np.minimum(np.abs(z), 1e3)
        return -far * special.expit(-far) - np.log1p(np.exp(-far))


@dataclass(frozen=True)
class Loglogistic(Family):
    """log y is logistic."""

    def why_no_mean(self, scale: Array) -> str:
        return f"the loglogistic scale is {np.max(scale):.4g}, and a mean needs one below 1"


LOGISTIC = Family("logistic", Logistic(), log=False)
LOGLOGISTIC = Loglogistic("loglogistic", Logistic(), log=True)
