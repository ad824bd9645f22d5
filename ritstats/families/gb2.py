"""The generalised beta of the second kind, with its cases Dagum and Singh-Maddala.

log y = location + scale · e, where δ e is the log of an F variable with 2p and 2q degrees of
freedom, and δ² = 1/p + 1/q (Prentice 1975). In these units the family keeps its location and scale
as p or q goes to infinity. The usual GB2(a, b, p, q) has a = δ / scale and
b = exp(location) · (q/p)^(1/a).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from .family import Family
from .gamma import GENERALIZED_GAMMA, LogGamma
from .kernel import Array, Module
from .shapes import PositiveShape
from .special import LOG_ROOT_TWO_PI, either, log_gamma_moment, stirling_error
from .standard import Standard

_LINEAR_BEYOND = 60.0  # the log density is then a line, and exp leaves float32 room for derivatives


@dataclass(frozen=True)
class LogF(Standard):
    """The distribution of e."""

    p: Array
    q: Array

    @property
    def shapes(self) -> tuple[Array, ...]:
        return self.p, self.q

    @property
    def delta(self) -> Array:
        return (1 / self.p + 1 / self.q) ** 0.5

    def _mirrored(self, xp: Module, z: Array) -> tuple[Array, Array, Array, Array]:
        """The smaller shape, its share of the two, ±δz and that sign. Then nothing cancels."""
        sign = xp.where(self.p <= self.q, 1, -1)
        least = xp.where(self.p <= self.q, self.p, self.q)
        return least, least / (self.p + self.q), sign * self.delta * z, sign

    def log_pdf(self, xp: Module, z: Array) -> Array:
        p, q, (least, share, w, _) = self.p, self.q, self._mirrored(xp, z)
        peak = (
            stirling_error(xp, 1 / (p + q)) - stirling_error(xp, 1 / p) - stirling_error(xp, 1 / q)
        )
        near = xp.minimum(w, _LINEAR_BEYOND)
        bend = xp.log1p(share * xp.expm1(near)) + (w - near)
        return (peak - LOG_ROOT_TWO_PI) + least * w - (p + q) * bend

    def _odds(self, xp: Module, z: Array) -> tuple[Array, Array, Array]:
        """±(exp(w) - 1) and 1 + share (exp(w) - 1), each over max(exp(w), 1), and -|w|."""
        _, share, w, sign = self._mirrored(xp, z)
        low, high = xp.minimum(w, 0), xp.maximum(w, 0)
        growth = xp.expm1(low) - xp.expm1(-high)
        return sign * growth, xp.exp(-high) + share * growth, low - high

    def score(self, xp: Module, z: Array) -> Array:
        growth, total, _ = self._odds(xp, z)
        return -growth / total / self.delta

    def curvature(self, xp: Module, z: Array) -> Array:
        _, total, log_ratio = self._odds(xp, z)
        return -xp.exp(log_ratio) / total / total

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        import jax.numpy as jnp
        from jax import random

        keys = random.split(key)
        logs = [random.loggamma(keys[j], k, shape) - jnp.log(k) for j, k in enumerate(self.shapes)]
        return (logs[0] - logs[1]) / self.delta

    def grain(self, xp: Module) -> Array:
        return 1 / xp.maximum(self.delta, 1.0)

    def outer_tail(self, z: Array) -> Array:
        logit, is_lower = self.delta * z + np.log(self.p / self.q), np.signbit(z)
        # From whichever argument of the incomplete beta function is not rounded towards 1.
        x, is_left = special.expit(-np.abs(logit)), logit < 0
        a, b = np.where(is_left, self.p, self.q), np.where(is_left, self.q, self.p)
        tail = either(is_left == is_lower, special.betainc, special.betaincc, a, b, x)
        return np.where((self.p + self.q < 1e4) & (x > 1e-300), tail, np.nan)

    def log_mgf(self, t: Array) -> Array:
        return log_gamma_moment(self.p, t / self.delta) + log_gamma_moment(self.q, -t / self.delta)

    def tilted(self, t: Array) -> tuple[Standard, Array, Array]:
        power = np.where(t / self.delta < self.q, t / self.delta, 0.0)  # else no mean needs it
        standard = LogF(self.p + power, self.q - power)
        shift = np.log1p(power / self.p) - np.log1p(-power / self.q)
        return standard, shift / self.delta, standard.delta / self.delta


@dataclass(frozen=True)
class GB2(Family):
    """Whichever of p and q is not among the ``shapes`` is 1."""

    standard: LogF

    def with_shapes(self, *values: Array) -> Family:
        named = {shape.name: value for shape, value in zip(self.shapes, values, strict=True)}
        return replace(self, standard=replace(self.standard, **named))

    def limit(self) -> Family | None:
        p, q = self.standard.p, self.standard.q
        if max(p, q) < PositiveShape.INFINITE:
            return None
        if len(self.shapes) == 2:
            return GENERALIZED_GAMMA.with_shapes((1 / p - 1 / q) / self.standard.delta)
        from .extreme_value import WEIBULL

        return WEIBULL if q > p else Family("inverse_weibull", LogGamma(-1.0), log=True)

    def extreme(self) -> str:
        p, q = self.standard.p, self.standard.q
        # The two arms hold the probability in the ratio q : p, and one under 1% is no arm.
        if max(p, q) < min(0.5, 100 * min(p, q)):
            return "double Pareto"
        return "power function" if p < q else "Pareto"

    def usual_parameters(self, scale: float) -> dict[str, float]:
        p, q = self.standard.p, self.standard.q
        return {"a": self.standard.delta / scale, "p": p, "q": q}


_P, _Q = (PositiveShape(name, start=1.0, prior=(0.0, 1.0)) for name in "pq")
_CASES = ("loglogistic",)
DAGUM = GB2("dagum", LogF(1.0, 1.0), True, (_P,), special_cases=_CASES)
SINGH_MADDALA = GB2("singh_maddala", LogF(1.0, 1.0), True, (_Q,), special_cases=_CASES)
GENERAL_GB2 = GB2(
    "gb2", LogF(1.0, 1.0), True, (_P, _Q), special_cases=("dagum", "singh_maddala", *_CASES)
)
