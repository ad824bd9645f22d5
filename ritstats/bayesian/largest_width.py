"""The posterior of q, the largest width that a random interval can have.

Its likelihood is q^(-2n) above the widest row and holds no other parameter, so it is drawn
directly, apart from the chains.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..arrays import Floats
from ..data.sample import Sample
from .priors import Priors, in_words, support_of

_GRID = 4096


@dataclass(frozen=True)
class LargestWidth:
    """The widest row, the number of rows, and the prior of q."""

    widest: float
    count: float
    prior: Any

    @classmethod
    def read(cls, sample: Sample, given: Priors) -> "LargestWidth":
        width = sample.target.width
        if (wrong := ~np.isfinite(width) | (width == 0)).any():
            raise ValueError(
                "estimate_q=True needs intervals of positive, finite width, but the target is "
                f"exact or open in {sample.name_rows(wrong)}. Leave estimate_q out; the other "
                "parameters do not depend on it."
            )
        widest = float(width.max())
        prior = given.take("q", low=0) or dist.HalfCauchy(np.float64(widest), validate_args=False)
        given.note("q", in_words(prior))
        if support_of(prior)[1] <= widest:
            raise ValueError(
                f"priors['q'] allows nothing above {widest:g}, the width of "
                f"{sample.name_rows(width == widest)}. Widen the prior."
            )
        return cls(widest, sample.n_observations, prior)

    def site(self, observed: bool) -> Any:
        """q in a numpyro model. Given data, its support starts at the widest row."""
        if not observed:
            return numpyro.sample("q", self.prior)
        least, most = support_of(self.prior)
        least = max(float(least), self.widest)
        support = dist.Uniform(least, most) if most < np.inf else dist.Pareto(least, 1.0)
        q = numpyro.sample("q", support.mask(False))
        numpyro.factor("q_prior", self.prior.log_prob(q))
        return q

    def draw(self, shape: tuple[int, ...], generator: np.random.Generator) -> Floats:
        """Invert the distribution function of log q, on a grid that closes in on its mass."""
        least, most = support_of(self.prior)
        least = max(float(least), self.widest)
        low, high = 0.0, min(np.log(float(most) / least), 100.0)
        for _ in range(4):
            edges = np.linspace(low, high, _GRID + 1)
            middle = (edges[1:] + edges[:-1]) / 2
            with jax.enable_x64(True):
                density = np.asarray(self.prior.log_prob(least * np.exp(middle)))
            density = density + (1 - 2 * self.count) * middle
            held = np.flatnonzero(density > np.nanmax(density) - 30)
            low, high = edges[max(held[0] - 1, 0)], edges[min(held[-1] + 2, _GRID)]
        total = np.append(0, np.nancumsum(np.exp(density - np.nanmax(density))))
        return least * np.exp(np.interp(generator.uniform(0, total[-1], shape), total, edges))
