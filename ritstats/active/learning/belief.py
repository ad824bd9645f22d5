"""What the answers say about the outcome in every row of the pool, and which columns matter.

The model is the ensemble's Gaussian process: a line and a curve in each column, and a surface with
a length scale for each, on a scale of y that removes its skew.
"""

from contextlib import suppress

import numpy as np

from ...arrays import Floats, Positions
from ...data.intervals import Intervals
from ...data.sample import read_sample
from ...ensemble.covariates import Inputs
from ...ensemble.exact_process import propagate
from ...ensemble.expectation_propagation import NORMAL, Sites
from ...ensemble.kernel import Kernel, upper_half
from ...ensemble.marginal_likelihood import learn
from ...families import Bounds
from ...numerics.basis import blocks
from ...numerics.ranks import Ranks
from ...prediction.outcome import Outcome, read_outcome

_LEAST_ANSWERS, _MOST_ANSWERS = 5, 1500
_LEARNING_STEPS, _SWEEPS = 20, 5
_PRIOR_NOISE = 0.16  # a variance, beside about 1 for the outcome
_MOST_RANKED = 5000
_FARTHEST = 4.0  # standard deviations, so that one wild value does not draw every label
_BETWEEN_LEVELS = 1.7  # the distance between two levels of a factor, in standard deviations
_EXTRAPOLATION = 0.5  # how far a mean may go beyond the answers, in their spreads


class PoolColumns:
    """The standardised pool as the kernel sees it. The indicators of a factor form one group.

    A factor then counts as one column, however many levels it has.
    """

    def __init__(self, standardized: Floats, rng: np.random.Generator) -> None:
        self.standardized, n = standardized, len(standardized)
        low, high = standardized.min(axis=0), standardized.max(axis=0)
        self.is_indicator = ((standardized == low) | (standardized == high)).all(axis=0)
        starts, covered = np.ones(len(low), bool), np.ones(n, bool)
        for j, column in enumerate(standardized.T):
            marked = column > 0 if self.is_indicator[j] else np.ones(n, bool)
            starts[j] = (covered & marked).any()
            covered = marked if starts[j] else covered | marked
        self.groups = np.cumsum(starts) - 1
        differing = np.minimum(np.bincount(self.groups), 2)[self.groups]
        self.unit = _BETWEEN_LEVELS / np.sqrt(differing) / (high - low)
        self.ranks = Ranks(standardized[rng.permutation(n)[:_MOST_RANKED]][:, ~self.is_indicator])

    def __call__(self, rows: Positions) -> Inputs:
        plain = self.standardized[rows]
        values = np.where(self.is_indicator, plain * self.unit, plain.clip(-_FARTHEST, _FARTHEST))
        ranks, numeric = values.copy(), ~self.is_indicator
        ranks[:, numeric] = (self.ranks(plain[:, numeric]) - 0.5) * np.sqrt(12)
        return Inputs(values, ranks)


class Belief:
    """The posterior of y in each row, standardised by ``centre`` and ``spread``.

    ``rows`` are those of the answers, in ascending order. Until the answers say something, it is
    the prior, and ``answered`` is empty.
    """

    def __init__(
        self, standardized: Floats, rows: Positions, answers: Intervals, rng: np.random.Generator
    ) -> None:
        self.columns = PoolColumns(standardized, rng)
        groups = self.columns.groups
        if (plain := _standard_outcome(answers)) is None:
            rows, answers = rows[:0], answers[:0]
            plain = fitted = Outcome(NORMAL, (-np.inf, np.inf))
            typical = Kernel.typical(len(np.unique(groups)))
            self.kernel = typical._replace(mixing=np.empty(0)).by_column(groups)
            self.noise = _PRIOR_NOISE
        used = rng.permutation(len(rows))[:_MOST_ANSWERS]
        inputs = self.columns(rows[used])
        if len(used):
            self.kernel, log_scale, fitted, _ = learn(
                inputs, answers[used], np.ones(len(used)), plain, rng, groups, _LEARNING_STEPS
            )
            self.noise = float(np.exp(2 * log_scale))
        self.centre, self.spread = plain.centre, plain.spread
        self._bend = fitted.spread if fitted.family.log else 0.0
        self.answered, self._ends = rows, fitted.latent(answers)
        self._seen = self.kernel.embed(inputs)
        self._root, self._dual, self._range = np.empty((0, 0)), np.empty(0), (0.0, 0.0)
        if len(used):
            self._condition(self._ends.take(used), bool(answers.exact.all()))

    def _condition(self, ends: Bounds, exact: bool) -> None:
        """Expectation propagation, which for exact answers is the usual posterior."""
        prior, sites = upper_half(self.kernel.between, self._seen), Sites.first(ends, self.noise)
        ones, log_scale = np.ones(len(prior)), np.log(self.noise) / 2
        posterior = propagate(prior, ends, ones, sites, log_scale, 0 if exact else _SWEEPS)
        self._root, self._dual, cavity = posterior.root, posterior.dual, posterior.cavity()
        inside = _mean_inside(ends, cavity.mean, cavity.variance + self.noise)
        self._range = inside.min() - _EXTRAPOLATION, inside.max() + _EXTRAPOLATION

    def mean(self, rows: Positions) -> Floats:
        """The expected y in each of these rows, which lies inside the answer if there is one."""
        return self._moments(rows)[0]

    def covariance(self, rows: Positions, noise_share: Floats | float = 1.0) -> Floats:
        """That of y in distinct rows, with a share of the noise. An answer counts as known."""
        embedded = self.kernel.embed(self.columns(rows))
        explained = self._root @ self.kernel.between(self._seen, embedded)
        covariance = self.kernel.between(embedded, embedded)
        covariance -= explained.T @ explained
        covariance.flat[:: len(rows) + 1] += self.noise * noise_share
        slope = self._moments(rows)[1]
        covariance *= slope
        covariance *= slope[:, None]
        return covariance

    def _moments(self, rows: Positions) -> tuple[Floats, Floats]:
        latent, variance = np.empty((2, len(rows)))
        for part in blocks(len(rows), sum(self._seen.features.shape), least=256):
            embedded = self.kernel.embed(self.columns(rows[part]))
            across = self.kernel.between(self._seen, embedded)
            prior = np.sum(embedded.features**2, axis=1) + np.exp(2 * self.kernel.size)
            latent[part] = self._dual @ across
            variance[part] = np.maximum(prior - np.sum((self._root @ across) ** 2, axis=0), 0)
        latent, variance = latent.clip(*self._range), variance + self.noise
        known = np.isin(rows, self.answered)
        ends = self._ends.take(np.searchsorted(self.answered, rows[known]))
        latent[known], variance[known] = _mean_inside(ends, latent[known], variance[known]), 0
        mean, slope = _skewed(latent, variance, self._bend)
        return mean, np.where(known, 0, slope)

    def points(self, rows: Positions) -> Floats:
        """The rows in the learned metric: ranks, stretched by how much each column moves y.

        The columns' variances over these rows add up to 1.
        """
        kernel, ranks = self.kernel, self.columns(rows).ranks
        surface = np.exp(2 * (kernel.relevance + kernel.size)) / 2
        points = ranks * np.sqrt(surface + np.exp(2 * kernel.slope) + np.exp(2 * kernel.curve) / 2)
        return points / (np.sqrt(points.var(axis=0).sum()) or 1.0)


def _standard_outcome(answers: Intervals) -> Outcome | None:
    """A centre and a spread for y, or None if the answers are too few or too alike to set them."""
    if len(answers) >= _LEAST_ANSWERS and len(np.unique(answers.to_numpy(), axis=0)) > 1:
        with suppress(ValueError):  # all are open on one side, or share one threshold
            sample = read_sample(np.zeros((len(answers), 1)), answers)
            return read_outcome(sample, NORMAL, (-np.inf, np.inf))
    return None


def _mean_inside(ends: Bounds, mean: Floats, variance: Floats) -> Floats:
    """The mean of a normal variable, given that it lies in an interval."""
    return mean + variance * NORMAL.terms(ends, mean, np.log(variance) / 2, order=1)[1]


def _skewed(latent: Floats, variance: Floats, bend: float) -> tuple[Floats, Floats]:
    """The mean of standardised y, which is (exp(bend · latent) - 1) / bend, and its slope."""
    if not bend:
        return latent, np.ones(len(latent))
    # Under a strong skew the variance alone would make a remote row's mean enormous.
    slope = np.exp(np.minimum(bend * latent + np.minimum(bend**2 * variance / 2, 1), 30))
    return (slope - 1) / bend, slope
