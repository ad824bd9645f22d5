"""The distribution of a family's error, with location 0 and scale 1.

A subclass gives the log density, its two derivatives and a sampler. Everything else has a numerical
default, which a closed form may override. Methods that take ``xp`` run on ``numpy`` or
``jax.numpy``, so one definition serves maximum likelihood, NUTS and neural losses.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from . import tails
from .kernel import Array, Bounds, Module, log_prob

_LEAST_MASS = 3e-3  # a difference of two partial means keeps 12 digits down to this probability
_LEAST_LOG_MASS = -100.0  # and a difference of two log-probabilities down to this


@dataclass(frozen=True)
class Standard(ABC):
    """A continuous distribution on the real line whose density f peaks at 0.

    Attributes
    ----------
    is_log_concave : bool
        If so, a likelihood with one scale has no second maximum.
    steep_tail : bool
        Whether the upper tail falls doubly exponentially, so that one outlier can overflow.
    has_quick_means : bool
        Whether the mean inside an interval costs no more than its probability.
    proportional : tuple of str
        ``"hazard"`` or ``"odds"``, if a shift multiplies that by the same factor at every z.
    """

    is_log_concave: ClassVar[bool] = True
    steep_tail: ClassVar[bool] = False
    has_quick_means: ClassVar[bool] = False
    proportional: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def log_pdf(self, xp: Module, z: Array) -> Array:
        """log f(z)."""

    @abstractmethod
    def score(self, xp: Module, z: Array) -> Array:
        """First derivative of log f."""

    @abstractmethod
    def curvature(self, xp: Module, z: Array) -> Array:
        """Second derivative of log f."""

    @abstractmethod
    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        """Random draws, from a JAX key."""

    @property
    def shapes(self) -> tuple[Array, ...]:
        """The constructor's arguments, if they may be arrays that broadcast against z."""
        return ()

    def map_shapes(self, function: Callable[[Array], Array]) -> Self:
        """The same distribution, with a function applied to each shape that is an array."""
        shapes = [function(each) if np.ndim(each) else each for each in self.shapes]
        return type(self)(*shapes) if shapes else self

    def grain(self, xp: Module) -> Array:
        """The width of the sharpest bend in log f, or 1 if that is less."""
        return 1.0

    def mills(self, xp: Module, z: Array) -> Array:
        """Mills' ratio: P(Z < z) / f(z) for negative z, and P(Z > z) / f(z) otherwise.

        Unlike the tail probability itself, it cannot underflow.
        """
        return tails.mills(xp, self, z)

    def tail(self, z: Array, above: bool) -> Array | None:
        """P(Z > z) or P(Z <= z), where a closed form keeps its digits in both tails."""
        return None

    def outer_tail(self, z: Array) -> Array:
        """The numerator of ``mills`` by a special function; NaN where there is none to trust."""
        return np.nan

    def quantile(self, p: Array) -> Array:
        """The inverse of the distribution function."""
        return tails.quantile_by_tails(self, np.log(p), np.log1p(-p))

    def mean(self) -> Array:
        """E Z, or NaN where it does not exist."""
        return self.mean_inside(Bounds(*np.array([-np.inf, np.inf, 0, 0])), 0.0, 1.0)

    def densest(self, width: Array) -> Array:
        """The start of the most probable interval of this width."""
        low, high = -width, np.zeros_like(width)
        for _ in range(50):
            start = (low + high) / 2
            rises = self.log_pdf(np, start + width) > self.log_pdf(np, start)
            low, high = np.where(rises, start, low), np.where(rises, high, start)
        return start

    def log_mgf(self, t: Array) -> Array:
        """log E exp(t Z) for t > 0; inf where the integral diverges."""
        return np.full(np.shape(t), np.inf)

    def tilted(self, t: Array) -> "tuple[Standard, Array, Array] | None":
        """The density proportional to exp(t z) f(z): a standard one, its location and scale."""
        return None

    def mean_below(self, z: Array) -> Array:
        """The integral of t f(t) up to z; NaN where there is no closed form."""
        return np.nan

    def mean_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        """The mean of ``scale * Z``, given that ``loc + scale * Z`` lies inside the bounds."""
        a, b = (bounds.lower - loc) / scale, (bounds.upper - loc) / scale
        mass = np.exp(log_prob(self, bounds, loc, np.log(scale)))
        found = (self.mean_below(b) - self.mean_below(a)) / mass
        return scale * self._or_integral(found, mass > _LEAST_MASS, a, b, None)

    def log_mean_exp_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        """The log of the mean of ``exp(scale * Z)``, likewise."""
        a, b = (bounds.lower - loc) / scale, (bounds.upper - loc) / scale
        log_mass = log_prob(self, bounds, loc, np.log(scale))
        found = self.log_mgf(scale) - log_mass
        if (tilted := self.tilted(scale)) is None:
            return self._or_integral(found, False, a, b, scale)
        standard, shift, stretch = tilted
        found = found + log_prob(standard, bounds, loc + scale * shift, np.log(scale * stretch))
        return self._or_integral(found, log_mass > _LEAST_LOG_MASS, a, b, scale)

    def _or_integral(self, found: Array, trusted: Array, a: Array, b: Array, tilt: Array) -> Array:
        """A closed form where it keeps its digits, and quadrature elsewhere."""
        found = np.array(found)
        if (hard := ~(trusted & np.isfinite(found)) & (a != b)).any():

            def pick(values: Array) -> Array:
                return np.broadcast_to(values, found.shape)[hard]

            tilt = None if tilt is None else pick(tilt)
            found[hard] = tails.mean_between(self.map_shapes(pick), pick(a), pick(b), tilt)
        return np.where(a == b, a if tilt is None else 0.0, found)


@dataclass(frozen=True)
class Symmetric(Standard):
    """A distribution that is its own mirror image."""

    def mean(self) -> Array:
        return 0.0

    def densest(self, width: Array) -> Array:
        return -width / 2
