"""A Gaussian process through the covariance of all its rows, for tables small enough for that."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..arrays import Floats
from ..families import Bounds
from ..prediction.latent_scale import step_log_scale
from ..sampling.folds import Folds
from .expectation_propagation import Cavity, Sites, inverse_root


@dataclass(frozen=True)
class Posterior:
    """The process given the sites. Its mean in a new row is that row's covariance times ``dual``.

    ``root.T @ root`` is the inverse of the covariance of the sites' values.
    """

    sites: Sites
    weight: Floats
    root: Floats
    dual: Floats

    @classmethod
    def of(cls, covariance: Floats, sites: Sites, weight: Floats) -> "Posterior":
        values, variances = sites.as_observations(weight)
        root = inverse_root(covariance, variances)
        return cls(sites, weight, root, root.T @ (root @ values))

    def cavity(self) -> Cavity:
        values, variances = self.sites.as_observations(self.weight)
        precision = np.einsum("ij,ij->j", self.root, self.root)
        mean, variance = values - self.dual * variances, variances * (1 - precision * variances)
        return self.sites.cavity(mean, variance, self.weight)

    def held_out(self, folds: Folds) -> Floats:
        """The locations of each fold's rows without their sites, by Woodbury's identity."""
        values, _ = self.sites.as_observations(self.weight)
        found = np.zeros(folds.test.shape)
        for own, train, test in zip(found, folds.train, folds.test, strict=True):
            rows = np.flatnonzero(test)
            part, ratio = self.root[:, rows], self.weight[rows] / test[rows]
            matrix = part.T @ part + np.diag((self.sites.precision * train)[rows] * ratio)
            own[rows] = values[rows] - ratio * np.linalg.solve(matrix, self.dual[rows])
        return folds.held_out(found)

    def pull(self) -> Floats:
        """The log evidence's gradient in each entry of the covariance's upper triangle."""
        half = linalg.lapack.dlauum(self.root, lower=True)[0]
        half *= -1
        half = linalg.blas.dsyr(1.0, self.dual, lower=True, a=half, overwrite_a=True).T
        half.flat[:: len(half) + 1] /= 2
        return half


def propagate(
    covariance: Floats, ends: Bounds, weight: Floats, sites: Sites, log_scale: float, n_sweeps: int
) -> Posterior:
    """Move the sites and the noise some more times, from a good start."""
    for _ in range(n_sweeps):
        cavity = Posterior.of(covariance, sites, weight).cavity()
        new, *slopes = cavity.match(ends, np.exp(2 * log_scale))
        sites, log_scale = sites.towards(new), step_log_scale(log_scale, weight, *slopes)
    return Posterior.of(covariance, sites, weight)
