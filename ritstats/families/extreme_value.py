"""The extreme value, Weibull and exponential families."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from .family import Family
from .gamma import LogGamma
from .kernel import Array, Module
from .special import finite_exp
from .standard import Standard

_NEGLIGIBLE = 40.0  # the distance at which either tail is below the precision of float64


@dataclass(frozen=True)
class ExtremeValue(Standard):
    """The extreme value distribution of minima: P(Z > z) = exp(-exp(z))."""

    steep_tail: ClassVar[bool] = True
    proportional: ClassVar[tuple[str, ...]] = ("hazard",)

    def log_pdf(self, xp: Module, z: Array) -> Array:
        return z - finite_exp(xp, z)

    def score(self, xp: Module, z: Array) -> Array:
        return 1 - finite_exp(xp, z)

    def curvature(self, xp: Module, z: Array) -> Array:
        return -finite_exp(xp, z)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        from jax import random

        return -random.gumbel(key, shape)

    def mills(self, xp: Module, z: Array) -> Array:
        decay = xp.exp(-xp.abs(z))
        # Below the machine epsilon, expm1(t) / t is 1; the floor avoids 0 / 0.
        floored = xp.maximum(decay, xp.finfo(z.dtype).eps)
        return xp.where(xp.signbit(z), xp.expm1(floored) / floored, decay)

    def tail(self, z: Array, above: bool) -> Array:
        hazard = finite_exp(np, z)
        return np.exp(-hazard) if above else -np.expm1(-hazard)

    def quantile(self, p: Array) -> Array:
        return np.log(-np.log1p(-p))

    def mean(self) -> Array:
        return -np.euler_gamma

    def densest(self, width: Array) -> Array:
        width = np.maximum(width, 1e-300)
        return -width - np.log(-np.expm1(-width) / width)

    def log_mgf(self, t: Array) -> Array:
        return special.gammaln(1 + t)

    def tilted(self, t: Array) -> tuple[Standard, Array, Array]:
        return LogGamma(1.0).tilted(t)

    def mean_below(self, z: Array) -> Array:
        z = np.clip(z, -_NEGLIGIBLE, _NEGLIGIBLE)
        above = z * np.exp(-np.exp(z)) + special.exp1(np.exp(z))
        return np.where(z > -_NEGLIGIBLE, self.mean() - above, 0.0)


EXTREME_VALUE = Family("extreme_value", ExtremeValue(), log=False)
WEIBULL = Family("weibull", ExtremeValue(), log=True, special_cases=("exponential",))
EXPONENTIAL = Family("exponential", ExtremeValue(), log=True, fixed_scale=1.0)
