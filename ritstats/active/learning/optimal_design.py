"""Choose the rows that most lower the expected squared error of the user's model over the pool.

The model is treated as a smoother with a covariance A and a noise λ: adding row j moves every
prediction by g times that row's error, with g = A[j] / (A[j, j] + λ). That is exact for least
squares and ridge, and stands in for a flexible model. The errors e, of the predictions for y, have
the second moments R = E[ee'] under the belief about the outcome. Adding row j lowers E|e|² by

    2 g'R[j] - |g|² R[j, j].

So a row is chosen if the model is wrong there, or may be, in the way that it is wrong in many other
rows. Classical I-optimal design is the case in which the model is true.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask, Positions
from ...ensemble.expectation_propagation import inverse_root
from ...numerics.kernels import kernel, summing_helper
from .belief import Belief

MOST_AT_ONCE = 150
"""More rows than this are chosen in parts, each from a fresh sample of the pool."""

_MOST_CANDIDATES, _MOST_OTHERS, _MOST_TAKEN = 1200, 300, 1000
_POOL_FOR_EACH_LABEL, _MOST_OF_POOL = 30, 30_000
_LEAST_PENALTY, _LEAST_LEVEL_PENALTY = 1e-2, 1e-5
_RARE = 0.1  # of the rows
_FEW_ALIKE = 5  # rows of the sample
_DECAY, _LOCAL_NOISE = 0.7, 0.15  # of the smoother that stands in for a flexible model


class Sample(NamedTuple):
    """Rows that stand for the pool, in random order, since a file may be sorted by the outcome."""

    rows: Positions
    weight: Floats
    free: Mask

    @classmethod
    def draw(cls, allowed: Mask, rng: np.random.Generator) -> "Sample":
        strata = (
            (np.flatnonzero(allowed), _MOST_CANDIDATES),
            (np.flatnonzero(~allowed), _MOST_OTHERS),
        )
        drawn = [rng.permutation(rows)[:most] for rows, most in strata]
        sizes = [len(rows) for rows in drawn]
        weight = np.repeat([len(rows) for rows, _ in strata] / np.maximum(sizes, 1), sizes)
        return cls(rows := np.concatenate(drawn), weight / len(allowed), allowed[rows])


class Smoother(NamedTuple):
    """A model fitted to ``taken``, whose predictions for a sample are ``left @ right @ y``."""

    taken: Positions
    left: Floats
    right: Floats
    covariance: Floats
    noise: float
    error: Floats  # the expected y less the expected prediction
    hidden: Floats  # a factor of any further covariance of the errors
    noise_share: Floats  # how much of the noise in each row's answer counts against choosing it


def linear_smoother(
    belief: Belief,
    sample: Sample,
    taken: Positions,
    features: Floats,
    penalty: float,
    rng: np.random.Generator,
) -> Smoother:
    """Ridge regression on ``features``, which has a row for each in the pool."""
    basis = _Basis(features, sample, penalty)
    own, fitted = basis(sample.rows), basis(taken)
    root = inverse_root(fitted.T @ fitted, basis.ridge)
    left, right, mean = own @ root.T, root @ fitted.T, belief.mean(sample.rows)
    size = min(_POOL_FOR_EACH_LABEL * len(belief.answered), len(features), _MOST_OF_POOL)
    if size > len(sample.rows):  # many labels would otherwise chase the sample's own error
        rows = rng.permutation(len(features))[:size]
        best = _least_squares(basis(rows), belief.mean(rows), np.ones(size))
        mean += own @ (best - _least_squares(own, mean, sample.weight * size))
    error = mean - left @ (right @ belief.mean(taken))
    # The added penalty hides the variance of a slope that the rows do not determine. Put back the
    # part that lies within levels, or each row would go to a new level and leave slopes to chance.
    slopes = len(basis.added)
    hidden, levels = left @ root[:, :slopes] * np.sqrt(basis.added), own[:, slopes:]
    hidden -= levels @ _least_squares(levels, hidden, np.ones(len(own)))
    # Later rounds will average an answer's noise away, unless few rows are like its own. Charging
    # it in full to this round would keep the choice from the rows that say most about the slopes.
    leverage = np.sum((own @ inverse_root(own.T @ own, basis.ridge).T) ** 2, axis=1)
    noise_share = np.minimum(_FEW_ALIKE * leverage, 1)
    return Smoother(taken, left, right, left @ left.T, 1.0, error, hidden, noise_share)


class _Basis:
    """The principal components, an intercept and the rare levels, with a penalty for each.

    ``added`` is the part of the components' penalties that only keeps the algebra finite. That on
    rare levels is far lower, since least squares learns slopes only from rows that share a level.
    """

    def __init__(self, features: Floats, sample: Sample, penalty: float) -> None:
        self.features, own = features, features[sample.rows]
        self.centre, self.usual = sample.weight @ own, np.median(own, axis=0)
        reach = np.abs(own - self.usual).max(axis=0, initial=0.0)
        self.is_rare = (reach > 0) & (sample.weight @ (own != self.usual) < _RARE)
        scaled = (own - self.centre)[:, ~self.is_rare] * np.sqrt(sample.weight)[:, None]
        _, sizes, axes = np.linalg.svd(scaled, full_matrices=False)
        kept = sizes > 1e-10 * sizes.max(initial=0.0)
        self.axes, self.reach = axes[kept].T / sizes[kept], reach[self.is_rare]
        on_slopes = penalty / sizes[kept] ** 2
        on_levels = np.maximum(penalty / self.reach**2, _LEAST_LEVEL_PENALTY)
        self.added = np.maximum(_LEAST_PENALTY - on_slopes, 0)
        self.ridge = np.r_[on_slopes + self.added, _LEAST_PENALTY, on_levels]

    def __call__(self, rows: Positions) -> Floats:
        components = (self.features[rows] - self.centre)[:, ~self.is_rare] @ self.axes
        levels = (self.features[rows] - self.usual)[:, self.is_rare] / self.reach
        return np.c_[components, np.ones(len(rows)), levels]


def _least_squares(X: Floats, y: Floats, weight: Floats) -> Floats:
    root = inverse_root((weighted := X.T * weight) @ X, _LEAST_LEVEL_PENALTY)
    return root.T @ (root @ (weighted @ y))


def local_smoother(
    belief: Belief, sample: Sample, taken: Positions, rng: np.random.Generator
) -> Smoother:
    """A rough surface in the learned metric."""
    taken, n = rng.permutation(taken)[:_MOST_TAKEN], len(sample.rows)
    points = _DECAY * belief.points(np.r_[sample.rows, taken])
    prior = points @ points.T
    norms = prior.diagonal().copy()
    prior *= -2
    prior += norms
    prior += norms[:, None]
    np.exp(-np.sqrt(np.abs(prior, out=prior), out=prior), out=prior)
    prior += 1
    right = inverse_root(prior[n:, n:], _LOCAL_NOISE) if len(taken) else np.empty((0, 0))
    left = prior[:n, n:] @ right.T
    error = belief.mean(sample.rows) - left @ (right @ belief.mean(taken))
    covariance = prior[:n, :n] - left @ left.T
    hidden = np.empty((n, 0))
    return Smoother(taken, left, right, covariance, _LOCAL_NOISE, error, hidden, np.ones(n))


class Design:
    """The rows chosen from a sample so far, and what adding each other row would gain."""

    def __init__(self, belief: Belief, sample: Sample, smoother: Smoother) -> None:
        self.sample, self.smoother, self.error = sample, smoother, smoother.error
        self.moments = _second_moments(belief, sample, smoother)
        self.free = sample.free.copy()
        self.places: list[int] = []
        self._move(0, 0.0)

    @property
    def rows(self) -> Positions:
        """The chosen rows, as positions in the pool."""
        return self.sample.rows[self.places]

    def add(self, k: int) -> None:
        """Add the best row, ``k`` times."""
        for _ in range(k):
            self.places.append(place := np.flatnonzero(self.free)[self.gains[self.free].argmax()])
            self.free[place] = False
            self._move(place, 1.0)

    def exchange(self) -> None:
        """Put each chosen row back in turn, and take the best in its place."""
        for _ in range(len(self.places)):
            self.free[place := self.places.pop(0)] = True
            self._move(place, -1.0)
            self.add(1)

    def correct(self, error: Floats) -> None:
        """Replace the smoother's expected errors by those of the model that it stands for."""
        self.moments += np.c_[error, self.error] @ np.c_[error, -self.error].T
        self.error = error
        self._move(0, 0.0)

    def _move(self, place: int, sign: float) -> None:
        """Add (1) or remove (-1) a row, or neither (0)."""
        A, noise = self.smoother.covariance, self.smoother.noise
        g = A[place] * (sign / (noise + sign * A[place, place]))
        self.error = self.error - g * self.error[place]
        self.gains = _gains_after(A, self.moments, self.sample.weight, noise, place, g)


def _second_moments(belief: Belief, sample: Sample, smoother: Smoother) -> Floats:
    """R, in which the taken rows that await their answers make the predictions uncertain too."""
    n = len(sample.rows)
    awaited = np.flatnonzero(~np.isin(smoother.taken, belief.answered))[-_MOST_TAKEN:]
    rows = np.r_[sample.rows, np.setdiff1d(smoother.taken[awaited], sample.rows)]
    covariance = belief.covariance(rows, np.r_[smoother.noise_share, np.ones(len(rows) - n)])
    order = np.argsort(rows)
    at = order[np.searchsorted(rows, smoother.taken[awaited], sorter=order)]
    influence = smoother.left @ smoother.right[:, awaited]
    half = covariance[:n, at] - influence @ covariance[np.ix_(at, at)] / 2
    known = np.c_[smoother.error, smoother.hidden]
    moments = np.c_[known, -influence, -half] @ np.c_[known, half, influence].T
    moments += covariance[:n, :n]
    return moments


@kernel
def _gains_after(A: Floats, R: Floats, weight: Floats, noise: float, row: int, g: Floats) -> Floats:
    """Update A and R in place for one row's step g, and return the gain from adding each row."""
    along = A[row].copy()
    half = R[row] - g * (R[row, row] / 2)
    gains = np.empty(len(g))
    for j in range(len(g)):
        shared, size = _update(A[j], R[j], weight, along, g, half, j)
        total = A[j, j] + noise
        gains[j] = (2 * shared - size * R[j, j] / total) / total
    return gains


@summing_helper
def _update(
    a: Floats, r: Floats, weight: Floats, along: Floats, g: Floats, half: Floats, j: int
) -> tuple[float, float]:
    """Update row j of A and of R, and return the weighted sums of a·r and a·a."""
    shared, size, own_g, own_half = 0.0, 0.0, g[j], half[j]
    for i in range(len(a)):
        new_a, new_r = a[i] - own_g * along[i], r[i] - own_g * half[i] - own_half * g[i]
        a[i], r[i] = new_a, new_r
        shared += weight[i] * new_a * new_r
        size += weight[i] * new_a * new_a
    # The row's own error is left out, since fitting its noise helps no other row.
    return shared - weight[j] * a[j] * r[j], size - weight[j] * a[j] * a[j]
