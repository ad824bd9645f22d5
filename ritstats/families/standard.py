"""The four standard laws behind the seven families, each with location 0 and scale 1.

Methods that take ``xp`` work with ``numpy`` or ``jax.numpy``, so one definition serves maximum
likelihood, NUTS and neural losses. Every law has its mode at 0. Tails are given as a ratio to the
density, which cannot underflow where the tail probability itself does.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

Array = Any  # a NumPy or a JAX array

# A tail is negligible in float64 once the log density has fallen this far.
_NEGLIGIBLE = 40.0


@dataclass(frozen=True)
class Law(ABC):
    """A continuous law on the real line whose density f peaks at 0."""

    @abstractmethod
    def log_pdf(self, xp: Any, z: Array) -> Array:
        """log f(z)."""

    @abstractmethod
    def score(self, xp: Any, z: Array) -> Array:
        """First derivative of log f."""

    @abstractmethod
    def curvature(self, xp: Any, z: Array) -> Array:
        """Second derivative of log f."""

    @abstractmethod
    def mills(self, xp: Any, z: Array) -> Array:
        """P(Z < z) / f(z) for negative z, and P(Z > z) / f(z) otherwise."""

    @abstractmethod
    def quantile(self, p: Array) -> Array:
        """The inverse of the distribution function."""

    @property
    def mean(self) -> float:
        """E Z, or NaN where it does not exist."""
        return 0.0

    def log_mgf(self, t: Array) -> Array:
        """log E exp(t Z) for t > 0; inf where the integral diverges."""
        return np.full(np.shape(t), np.inf)

    def reach(self, start: Array, tilt: Array) -> tuple[Array, Array]:
        """Distances below and above ``start`` beyond which exp(tilt z) f(z) is negligible."""
        return np.inf, np.inf

    def mean_below(self, z: Array) -> Array:
        """The integral of t f(t) up to z, for the laws that need it."""
        raise NotImplementedError

    def tilted_cdf(self, z: Array, tilt: Array) -> Array:
        """The share of E exp(tilt Z) that lies below z, likewise."""
        raise NotImplementedError


@dataclass(frozen=True)
class Normal(Law):
    """The standard normal law."""

    def log_pdf(self, xp: Any, z: Array) -> Array:
        return -0.5 * (z * z) - 0.5 * math.log(2 * math.pi)

    def score(self, xp: Any, z: Array) -> Array:
        return -z

    def curvature(self, xp: Any, z: Array) -> Array:
        return xp.full_like(z, -1.0)

    def mills(self, xp: Any, z: Array) -> Array:
        return _reduced_mills(xp, z, math.inf)

    def quantile(self, p: Array) -> Array:
        return special.ndtri(p)

    def log_mgf(self, t: Array) -> Array:
        return 0.5 * t * t


@dataclass(frozen=True)
class StudentT(Law):
    """Student's t with fixed degrees of freedom, whole or not."""

    df: float

    def log_pdf(self, xp: Any, z: Array) -> Array:
        return _student_log_peak(self.df) - 0.5 * (self.df + 1) * xp.log1p(z * z * (1 / self.df))

    def score(self, xp: Any, z: Array) -> Array:
        return -(self.df + 1) * z / (self.df + z * z)

    def curvature(self, xp: Any, z: Array) -> Array:
        inverse = 1 / (self.df + z * z)
        return (self.df + 1) * inverse * (1 - 2 * self.df * inverse)

    def mills(self, xp: Any, z: Array) -> Array:
        return (1 + z * z * (1 / self.df)) * _reduced_mills(xp, z, self.df)

    def quantile(self, p: Array) -> Array:
        return special.stdtrit(self.df, p)

    @property
    def mean(self) -> float:
        return 0.0 if self.df > 1 else math.nan


@dataclass(frozen=True)
class Logistic(Law):
    """The standard logistic law."""

    def log_pdf(self, xp: Any, z: Array) -> Array:
        return -xp.abs(z) - 2 * xp.log(self.mills(xp, z))

    def score(self, xp: Any, z: Array) -> Array:
        return -xp.tanh(0.5 * z)

    def curvature(self, xp: Any, z: Array) -> Array:
        return -2 * xp.exp(self.log_pdf(xp, z))

    def mills(self, xp: Any, z: Array) -> Array:
        return 1 + xp.exp(-xp.abs(z))

    def quantile(self, p: Array) -> Array:
        return special.logit(p)

    def log_mgf(self, t: Array) -> Array:
        return np.where(t < 1, -np.log(np.sinc(np.where(t < 1, t, 0.0))), np.inf)

    def reach(self, start: Array, tilt: Array) -> tuple[Array, Array]:
        return _NEGLIGIBLE, _NEGLIGIBLE / np.maximum(1 - tilt, 1e-300)

    def mean_below(self, z: Array) -> Array:
        far = np.minimum(np.abs(z), 1e3)
        return -far * special.expit(-far) - np.log1p(np.exp(-far))

    def tilted_cdf(self, z: Array, tilt: Array) -> Array:
        lean = np.where(z < 0, tilt, -tilt)  # from the nearer tail, which is not rounded to 1
        tail = special.betainc(1 + lean, 1 - lean, special.expit(-np.abs(z)))
        return np.where(z < 0, tail, 1 - tail)


@dataclass(frozen=True)
class ExtremeValue(Law):
    """The extreme value law of minima: P(Z > z) = exp(-exp(z))."""

    def log_pdf(self, xp: Any, z: Array) -> Array:
        return z - _finite_exp(xp, z)

    def score(self, xp: Any, z: Array) -> Array:
        return 1 - _finite_exp(xp, z)

    def curvature(self, xp: Any, z: Array) -> Array:
        return -_finite_exp(xp, z)

    def mills(self, xp: Any, z: Array) -> Array:
        decay = xp.exp(-xp.abs(z))
        # Below the machine epsilon, expm1(t) / t is 1; the floor avoids 0 / 0.
        floored = xp.maximum(decay, xp.finfo(z.dtype).eps)
        return xp.where(xp.signbit(z), xp.expm1(floored) / floored, decay)

    def quantile(self, p: Array) -> Array:
        return np.log(-np.log1p(-p))

    @property
    def mean(self) -> float:
        return -np.euler_gamma

    def log_mgf(self, t: Array) -> Array:
        return special.gammaln(1 + t)

    def reach(self, start: Array, tilt: Array) -> tuple[Array, Array]:
        return _NEGLIGIBLE, np.log1p((_NEGLIGIBLE + 5 * (1 + tilt)) * np.exp(-start))

    def mean_below(self, z: Array) -> Array:
        z = np.clip(z, -_NEGLIGIBLE, _NEGLIGIBLE)
        above = z * np.exp(-np.exp(z)) + special.exp1(np.exp(z))
        return np.where(z > -_NEGLIGIBLE, self.mean - above, 0.0)

    def tilted_cdf(self, z: Array, tilt: Array) -> Array:
        return special.gammainc(1 + tilt, np.exp(z))


def _finite_exp(xp: Any, z: Array) -> Array:
    """exp(z), stopping just short of overflow so that a zero density times it stays zero."""
    return xp.exp(xp.minimum(z, math.log(xp.finfo(z.dtype).max) - 2))


def _student_log_peak(df: float) -> float:
    """log f(0). Past 100, a series replaces two log gammas that would cancel."""
    if df < 100:
        return math.log(math.gamma((df + 1) / 2) / math.gamma(df / 2) / math.sqrt(math.pi * df))
    series = -1 / (4 * df) + 1 / (24 * df**3) - 1 / (20 * df**5) + 17 / (112 * df**7)
    return series - 0.5 * math.log(2 * math.pi)


def _reduced_mills(xp: Any, z: Array, df: float) -> Array:
    """Mills' ratio of Student's t over (1 + z²/df); for infinite df, that of the normal law.

    One polynomial covers the whole half-line. It has no branch, so it vectorises, and it is many
    times faster than the incomplete beta function.
    """
    pivot, coefficients = _mills_polynomial(df, z.dtype)
    inverse = 1 / (xp.abs(z) + pivot)
    t = 1 - (2 * pivot) * inverse
    total = coefficients[0] * t
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= t
    total += coefficients[-1]
    return total * inverse


@lru_cache(maxsize=64)
def _mills_polynomial(df: float, dtype: np.dtype) -> tuple[float, list[Array]]:
    """Interpolate (z + k) times the reduced ratio in t = (z - k)/(z + k), highest power first."""
    pivot = min(math.sqrt(df), 4.5)

    def smooth(t: Array) -> Array:
        z = pivot * (1 + t) / (1 - t)
        near, far = np.minimum(z, 10.0), np.maximum(z, 10.0)
        if math.isinf(df):
            direct = math.sqrt(math.pi / 2) * special.erfcx(near / math.sqrt(2))
        else:
            density = np.exp(StudentT(df).log_pdf(np, near))
            # Of the two forms, take the one whose argument is not rounded towards 1.
            both_tails = np.where(
                near**2 < df,
                special.betaincc(0.5, df / 2, near**2 / (df + near**2)),
                special.betainc(df / 2, 0.5, df / (df + near**2)),
            )
            direct = both_tails / (2 * density * (1 + near**2 / df))
        # Far out, the series of 2F1(1/2, 1; df/2 + 1; -df/z²) / z, where the quotient underflows.
        j = np.arange(30)[:, None]
        ratios = -(2 * j + 1) / ((1 + (2 * j + 2) / df) * far**2)
        series = (1 + np.cumprod(ratios, axis=0).sum(axis=0)) / far
        return (z + pivot) * np.where(z < 10, direct, series)

    nodes = chebyshev.chebpts1(160)
    series = np.linalg.lstsq(chebyshev.chebvander(nodes, 44), smooth(nodes))[0]
    series = chebyshev.chebtrim(series, max(float(np.finfo(dtype).eps) / 4, 2e-15))
    # NumPy adds an array without dimensions faster than it adds a Python number.
    return pivot, [np.array(value, dtype) for value in chebyshev.cheb2poly(series)[::-1]]
