"""The gamma and generalised gamma families, in the parameters of Prentice (1974).

log y = location + scale · e, where Q e is the log of a gamma variable with mean 1 and shape 1/Q².
Q = 0 is the lognormal, Q = 1 the Weibull, and Q = scale the gamma.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from .family import Family
from .kernel import Array, Module
from .shapes import RealShape
from .special import LOG_ROOT_TWO_PI, either, exp_remainder, log_gamma_moment, stirling_error
from .standard import Standard


@dataclass(frozen=True)
class LogGamma(Standard):
    """The distribution of e."""

    Q: Array

    @property
    def shapes(self) -> tuple[Array, ...]:
        return (self.Q,)

    def log_pdf(self, xp: Module, z: Array) -> Array:
        peak = -LOG_ROOT_TWO_PI - stirling_error(xp, self.Q * self.Q)
        return peak - z * z * exp_remainder(xp, self.Q * z)

    def score(self, xp: Module, z: Array) -> Array:
        u = self.Q * z
        return -z * (1 + u * exp_remainder(xp, u))

    def curvature(self, xp: Module, z: Array) -> Array:
        return -xp.exp(xp.minimum(self.Q * z, float(np.log(xp.finfo(z.dtype).max)) / 2))

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        import jax.numpy as jnp
        from jax import random

        Q = jnp.copysign(jnp.maximum(jnp.abs(self.Q), 1e-3), self.Q)  # below, rounding would show
        return (random.loggamma(key, Q**-2, shape) + jnp.log(Q**2)) / Q

    def grain(self, xp: Module) -> Array:
        return 1 / xp.maximum(xp.abs(self.Q), 1.0)

    def outer_tail(self, z: Array) -> Array:
        k, u = np.broadcast_arrays(np.maximum(np.square(self.Q), 1e-4) ** -1, self.Q * z)
        x = k * np.exp(u)
        tail = either(np.signbit(u), special.gammainc, special.gammaincc, k, x)
        return np.where((k < 1e4) & (x > 1e-300), tail, np.nan)

    def log_mgf(self, t: Array) -> Array:
        return log_gamma_moment(self._away_from_zero**-2, t / self._away_from_zero)

    def tilted(self, t: Array) -> tuple[Standard, Array, Array]:
        Q = self._away_from_zero
        return LogGamma(Q / np.sqrt(1 + t * Q)), np.log1p(t * Q) / Q, 1 / np.sqrt(1 + t * Q)

    @property
    def _away_from_zero(self) -> Array:
        return np.copysign(np.maximum(np.abs(self.Q), 1e-8), self.Q)


@dataclass(frozen=True)
class Gamma(Family):
    """The location is the log of the mean of y, and the scale its coefficient of variation."""

    scale_is_shape: ClassVar[bool] = True

    def standard_at(self, scale: Array) -> Standard:
        return LogGamma(scale)


@dataclass(frozen=True)
class GeneralizedGamma(Family):
    """Q is free."""

    standard: LogGamma

    def extreme(self) -> str:
        return "power function" if self.standard.Q > 0 else "Pareto"


GAMMA = Gamma("gamma", LogGamma(1.0), log=True, special_cases=("exponential",))
GENERALIZED_GAMMA = GeneralizedGamma(
    "generalized_gamma",
    LogGamma(0.0),
    log=True,
    shapes=(RealShape("Q", start=0.0, prior=(0.0, 1.5)),),
    special_cases=("lognormal", "weibull", "gamma", "exponential"),
)
