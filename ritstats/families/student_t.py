"""Student's t, with fixed or estimated degrees of freedom."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from scipy import special

from . import tails
from .family import Family
from .kernel import Array, Bounds, Module, log_prob
from .mills_polynomial import reduced_mills
from .normal import NORMAL
from .shapes import PositiveShape, Shape
from .special import student_log_peak
from .standard import Symmetric

DEFAULT_DF = 4.0  # as in R's survreg
_POWER_BEYOND = 1e15  # the density is then a power of z


@dataclass(frozen=True)
class StudentT(Symmetric):
    """Student's t with constant degrees of freedom, whole or not."""

    df: Array
    is_log_concave: ClassVar[bool] = False
    has_quick_means: ClassVar[bool] = True

    @cached_property
    def _constant_peak(self) -> float:
        return float(student_log_peak(np, self.df))

    def _log_peak(self, xp: Module) -> Array:
        return self._constant_peak

    def log_pdf(self, xp: Module, z: Array) -> Array:
        return self._log_peak(xp) - 0.5 * (self.df + 1) * xp.log1p(z * z * (1 / self.df))

    def score(self, xp: Module, z: Array) -> Array:
        return -(self.df + 1) * z / (self.df + z * z)

    def curvature(self, xp: Module, z: Array) -> Array:
        inverse = 1 / (self.df + z * z)
        return (self.df + 1) * inverse * (1 - 2 * self.df * inverse)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        from jax import random

        return random.t(key, self.df, shape)

    def mills(self, xp: Module, z: Array) -> Array:
        return (1 + z * z * (1 / self.df)) * reduced_mills(xp, z, self.df)

    def quantile(self, p: Array) -> Array:
        return special.stdtrit(self.df, p)

    def mean(self) -> Array:
        return np.where(self.df > 1, 0.0, np.nan)[()]

    def mean_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        """z f(z) is the derivative of -(df + z²) f(z) / (df - 1)."""
        a, b = (bounds.lower - loc) / scale, (bounds.upper - loc) / scale
        near = np.minimum(np.abs(a), np.abs(b))
        spread = self.df + near**2
        log_ratio = np.log1p(bounds.width / scale * np.abs(a + b) / spread)
        fall = 0.5 * log_ratio * special.exprel(-0.5 * (self.df - 1) * log_ratio)
        fall = np.where(np.isinf(a) | np.isinf(b), np.divide(1, self.df - 1), fall)
        density = np.exp(self.log_pdf(np, near) - log_prob(self, bounds, loc, np.log(scale)))
        inside = np.where(np.isinf(near), 0.0, np.sign(a + b) * spread * density * fall)
        return scale * np.where(a == b, a, inside)


@dataclass(frozen=True)
class FreeStudentT(StudentT):
    """Student's t whose degrees of freedom may be an array, or traced by JAX."""

    @property
    def shapes(self) -> tuple[Array, ...]:
        return (self.df,)

    def _log_peak(self, xp: Module) -> Array:
        return student_log_peak(xp, self.df)

    def log_pdf(self, xp: Module, z: Array) -> Array:
        if xp is np:
            return super().log_pdf(xp, z)
        # A heavy tail is integrated out to where z² overflows float32, with no derivative left.
        beyond = xp.maximum(xp.abs(z), _POWER_BEYOND) / _POWER_BEYOND
        near = xp.clip(z, -_POWER_BEYOND, _POWER_BEYOND)
        return super().log_pdf(xp, near) - (self.df + 1) * xp.log(beyond)

    def mills(self, xp: Module, z: Array) -> Array:
        return tails.mills(xp, self, z)

    def outer_tail(self, z: Array) -> Array:
        return np.where(self.df < 1e4, special.stdtr(self.df, -np.abs(z)), np.nan)


@dataclass(frozen=True)
class StudentFamily(Family):
    """y = location + scale · t, where ``df`` is fixed unless it is among the ``shapes``."""

    standard: StudentT

    def __str__(self) -> str:
        return f"{self.name} (df={'estimated' if self.shapes else format(self.standard.df, 'g')})"

    def with_shapes(self, *values: Array) -> Family:
        return replace(self, standard=FreeStudentT(*values)) if values else self

    def limit(self) -> Family | None:
        return NORMAL if self.shapes and self.standard.df > PositiveShape.INFINITE else None

    def contains(self, other: Family) -> bool:
        return self == other or bool(self.shapes and other.name == self.name)

    def why_no_mean(self, scale: Array) -> str:
        return f"Student's t has df={np.min(self.standard.df):.4g}, and a mean needs df above 1"


_DF: tuple[Shape, ...] = (PositiveShape("df", start=DEFAULT_DF, prior=(2.3, 1.0), least=0.1),)


def student_t(df: Any) -> Family:
    """The family for a number of degrees of freedom, or for ``"estimate"``."""
    if isinstance(df, str) and df == "estimate":
        return StudentFamily("student_t", FreeStudentT(DEFAULT_DF), False, _DF)
    df = DEFAULT_DF if df is None else df
    if not isinstance(df, Real) or not 0 < float(df) < math.inf:
        raise ValueError(f'df must be a positive, finite number or "estimate", not {df!r}.')
    return StudentFamily("student_t", StudentT(float(df)), False)
