"""Evaluate, sample and integrate ``RandomInterval``. The only part of theory that loads JAX."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from .. import distributions
from ..arrays import Floats
from .setting import Histogram, Setting

Density = Callable[[Floats, Floats], Floats]

# JAX compiles each operation anew for each shape, so every call is cut to this one.
_BLOCK = 2**14


class _Labels(dist.Distribution):
    """A histogram as the distribution of y that ``RandomInterval`` takes."""

    support = dist.constraints.real

    def __init__(self, law: Histogram) -> None:
        self.law = law
        super().__init__(validate_args=False)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        return jnp.asarray(self.law.quantile(jax.random.uniform(key, sample_shape)))

    def cdf(self, value: Any) -> jax.Array:
        return jnp.asarray(np.interp(value, self.law.edges, self.law.cdf))

    def log_prob(self, value: Any) -> jax.Array:
        heights = np.pad(np.diff(self.law.cdf) / np.diff(self.law.edges), 1)
        return jnp.log(heights[np.searchsorted(self.law.edges, value)])


def _density(base: dist.Distribution, q: float) -> Density:
    def evaluate(lower: Floats, width: Floats) -> Floats:
        ends = np.column_stack([lower, lower + width])
        blocks = np.resize(ends, (-(-len(ends) // _BLOCK), _BLOCK, 2))
        with jax.enable_x64(True):
            law = distributions.RandomInterval(base, q)
            return np.exp(np.concatenate([law.log_prob(block) for block in blocks]))[: len(ends)]

    return evaluate


def label_density(law: Histogram, q: float) -> Density:
    """The density of an interval, by its lower end and width, when y follows ``law``."""
    return _density(_Labels(law), q)


def normal_density(loc: float, scale: float, q: float) -> Density:
    """The same for a normal y, which runs through the kernel that the likelihood fits use."""
    with jax.enable_x64(True):
        return _density(dist.Normal(loc, scale), q)


def sample(setting: Setting, law: Histogram, size: int) -> tuple[Floats, Floats, Floats]:
    """The hidden y, lower and upper ends of draws from ``RandomInterval``."""
    with jax.enable_x64(True):
        source = distributions.RandomInterval(_Labels(law), setting.q)
        seeds = setting.rng.integers(2**63, size=-(-size // _BLOCK))
        blocks = [source.sample_with_y(jax.random.key(seed), (_BLOCK,)) for seed in seeds]
        ends, y = (np.concatenate(part)[:size] for part in zip(*blocks, strict=True))
    return y, ends[:, 0], ends[:, 1]


def cell_masses(density: Density, knots: Floats, lowers: Floats, widths: Floats) -> Floats:
    """Integrate over the cells between the edges ``lowers`` and ``widths``, by Gauss's rule.

    The integral over the lower end is cut wherever either end meets one of ``knots``, where the
    distribution function of y may bend.
    """
    width, width_weight = _gauss(widths, 24)
    fixed = np.append(knots, lowers)
    cuts = np.hstack([np.tile(fixed, (len(width), 1)), knots - width[:, None]])
    lower, lower_weight = _gauss(np.sort(cuts.clip(lowers[0], lowers[-1]), axis=1), 3)
    lower, width = lower.ravel(), np.repeat(width, lower.size // width.size)
    mass = density(lower, width) * (lower_weight * width_weight[:, None]).ravel()
    return np.histogram2d(lower, width, [lowers, widths], weights=mass)[0]


def _gauss(cuts: Floats, order: int) -> tuple[Floats, Floats]:
    """Nodes and weights on each piece between the cuts along the last axis."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    half, shape = np.diff(cuts)[..., None] / 2, (*cuts.shape[:-1], -1)
    places = cuts[..., :-1, None] + half * (nodes + 1)
    return places.reshape(shape), (half * weights).reshape(shape)
