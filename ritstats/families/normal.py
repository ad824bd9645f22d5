"""The normal and lognormal families."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from .family import Family
from .kernel import Array, Bounds, Module, terms
from .mills_polynomial import reduced_mills
from .special import LOG_ROOT_TWO_PI
from .standard import Standard, Symmetric


@dataclass(frozen=True)
class Normal(Symmetric):
    """The standard normal distribution."""

    has_quick_means: ClassVar[bool] = True

    def log_pdf(self, xp: Module, z: Array) -> Array:
        return -0.5 * (z * z) - LOG_ROOT_TWO_PI

    def score(self, xp: Module, z: Array) -> Array:
        return -z

    def curvature(self, xp: Module, z: Array) -> Array:
        return xp.full_like(z, -1.0)

    def sample(self, key: Array, shape: tuple[int, ...]) -> Array:
        from jax import random

        return random.normal(key, shape)

    def mills(self, xp: Module, z: Array) -> Array:
        return reduced_mills(xp, z, math.inf)

    def tail(self, z: Array, above: bool) -> Array:
        return special.ndtr(-z if above else z)

    def quantile(self, p: Array) -> Array:
        return special.ndtri(p)

    def log_mgf(self, t: Array) -> Array:
        return 0.5 * t * t

    def tilted(self, t: Array) -> tuple[Standard, Array, Array]:
        return self, t, 1.0

    def mean_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        return scale**2 * terms(self, bounds, loc, np.log(scale), order=1)[1]


NORMAL = Family("normal", Normal(), log=False)
LOGNORMAL = Family("lognormal", Normal(), log=True)
