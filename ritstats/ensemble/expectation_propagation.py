"""Expectation propagation for intervals under normal noise.

Each row's likelihood is replaced by a normal factor, its site, chosen so that the posterior keeps
that row's mean and variance. The mode of the posterior would not do: inside a wide interval the
likelihood is flat, and has no curvature to say what the row has ruled out.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from ..arrays import Floats
from ..families import Bounds, get_family
from ..numerics.basis import blocks
from ..prediction.latent_scale import step_log_scale
from ..progress import progress
from ..sampling.folds import Folds

NORMAL = get_family("normal")
_DAMPING = 0.7
_LEAST_PRECISION = 1e-6
_SPARSE_DF, _SPARSE_VARIANCE = 0.3, 0.01
_SETTLED = 0.01  # in units of the noise


@dataclass(frozen=True)
class Sites:
    """Normal factors, for one copy of each row: the precision, and the mean times the precision."""

    precision: Floats
    shift: Floats

    @classmethod
    def first(cls, ends: Bounds, variance: float) -> "Sites":
        """The sites of rows that know nothing of each other."""
        zero = np.zeros(len(ends.lower))
        return Cavity(zero, zero + 1).match(ends, variance)[0]

    def towards(self, new: "Sites") -> "Sites":
        """A damped step, since all sites move at once."""
        return Sites(
            self.precision + _DAMPING * (new.precision - self.precision),
            self.shift + _DAMPING * (new.shift - self.shift),
        )

    def as_observations(self, weight: Floats) -> tuple[Floats, Floats]:
        """The values and the variances of the exact rows that would say the same."""
        return self.shift / self.precision, 1 / (weight * self.precision)

    def cavity(self, mean: Floats, variance: Floats, weight: Floats) -> "Cavity":
        """What the posterior says of each row once one copy of its own site is taken out."""
        own = np.minimum(weight, 1) * np.maximum(variance, 0)
        kept = np.maximum(1 - own * self.precision, 1e-9)
        return Cavity((mean - own * self.shift) / kept, np.maximum(variance, 0) / kept)


@dataclass(frozen=True)
class Cavity:
    """The mean and variance of each row's location, given the other rows."""

    mean: Floats
    variance: Floats

    def match(self, ends: Bounds, noise: float) -> tuple[Sites, Floats, Floats]:
        """New sites, and two derivatives of each row's log evidence in the noise's log sd."""
        total = self.variance + noise
        _, slope, d_scale, curvature, _, dd_scale = NORMAL.terms(ends, self.mean, np.log(total) / 2)
        information = np.clip(-curvature, _LEAST_PRECISION, 1 / total)
        kept = 1 - self.variance * information
        share = noise / total
        sites = Sites(information / kept, (slope + self.mean * information) / kept)
        return sites, share * d_scale, share * (share * dd_scale + 2 * (1 - share) * d_scale)


def fit_features(
    features: Floats,
    ends: Bounds,
    weight: Floats,
    folds: Folds,
    log_scale: float,
    most_sweeps: int,
    sparse: bool = False,
) -> tuple[Floats, Floats]:
    """A Bayesian linear model: its posterior mean, and each fold's locations in all rows.

    The coefficients share one normal prior or, with ``sparse``, each has a width of its own.
    Each fold's fit reuses the sites of its own rows, so it costs one solve.
    """
    sites, prior = _propagate(features, ends, weight, log_scale, most_sweeps, sparse)

    def solve(gram: Floats, moment: Floats) -> Floats:
        root = inverse_root(gram, prior)
        return root.T @ (root @ moment)

    grams = np.array([_gram(features, part * sites.precision) for part in folds.test])
    moments = (folds.test * sites.shift) @ features
    # Summing the other folds, not subtracting this one, keeps each matrix positive definite.
    each = [
        solve(*(np.delete(parts, k, axis=0).sum(axis=0) for parts in (grams, moments)))
        for k in range(len(grams))
    ]
    return solve(grams.sum(axis=0), moments.sum(axis=0)), np.array(each) @ features.T


def _propagate(
    features: Floats,
    ends: Bounds,
    weight: Floats,
    log_scale: float,
    most_sweeps: int,
    sparse: bool = False,
) -> tuple[Sites, float | Floats]:
    """The sites and the coefficients' prior precision, which climbs the evidence with the noise."""
    sites, last = Sites.first(ends, np.exp(2 * log_scale)), np.full(len(features), np.inf)
    prior: float | Floats = 1.0
    for _ in progress(range(most_sweeps), "Fitting"):
        root = inverse_root(_gram(features, weight * sites.precision), prior)
        coefficients = root.T @ (root @ ((weight * sites.shift) @ features))
        mean, variance = features @ coefficients, np.empty(len(features))
        for rows in blocks(*features.shape):
            whitened = linalg.blas.dtrmm(1.0, root, features[rows].T, lower=True)
            variance[rows] = np.einsum("ij,ij->j", whitened, whitened)
        new, *slopes = sites.cavity(mean, variance, weight).match(ends, np.exp(2 * log_scale))
        sites, before = sites.towards(new), log_scale
        log_scale = step_log_scale(log_scale, weight, *slopes)
        prior = _next_precision(prior, coefficients, np.sum(root**2, axis=0), sparse)
        moved = np.sqrt(np.mean((mean - last) ** 2)) * np.exp(-log_scale)
        if max(moved, abs(log_scale - before)) < _SETTLED:
            break
        last = mean
    return sites, prior


def _next_precision(
    precision: float | Floats, mean: Floats, variance: Floats, sparse: bool
) -> float | Floats:
    """MacKay's update: how many coefficients the data determine, over their sum of squares."""
    determined = np.maximum(1 - precision * variance, 0)
    if sparse:  # as under a Student's t prior that is narrow but has very heavy tails
        return (determined + _SPARSE_DF) / (mean**2 + _SPARSE_DF * _SPARSE_VARIANCE / len(mean))
    return (determined.sum() + 1) / (mean @ mean + 1)


def inverse_root(matrix: Floats, diagonal: float | Floats) -> Floats:
    """The inverse of the Cholesky factor of ``matrix`` plus a diagonal, from its upper half."""
    matrix = matrix.copy()
    matrix.flat[:: len(matrix) + 1] += diagonal + 1e-11 * matrix.diagonal()  # against rounding
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def _gram(features: Floats, weight: Floats) -> Floats:
    used, gram = np.flatnonzero(weight), np.zeros((features.shape[1],) * 2)
    for part in blocks(len(used), len(gram)):
        scaled = features[used[part]] * np.sqrt(weight[used[part]])[:, None]
        gram += scaled.T @ scaled  # NumPy sees the symmetry, and does half of the work
    return gram
