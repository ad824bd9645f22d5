"""The covariance function of the Gaussian process, and its gradient."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import expit

from ..arrays import Floats
from ..numerics.basis import blocks
from .covariates import Inputs

_WAVES = np.arange(1, 7)
_PER_COLUMN_SD, _OTHER_SD = 0.6, 1.5


class Embedding(NamedTuple):
    """Rows as points whose distances count, and as features whose products count."""

    points: Floats
    features: Floats


class Kernel(NamedTuple):
    """A Matérn kernel on all columns, plus a line and a curve in each. Parameters are unbounded.

    Attributes
    ----------
    relevance, curve, slope : arrays of shape (p,)
        The logs of each column's inverse length scale, and of the size of its curve and line.
    ranked : array of shape (p,)
        The logit of how far each column is moved from its values to its ranks.
    size, smooth : arrays of shape (1,)
        The log of the Matérn part's sd, and the logit of the share of it that has order 5/2. The
        rest has order 1/2.
    """

    relevance: Floats
    curve: Floats
    slope: Floats
    ranked: Floats
    size: Floats
    smooth: Floats

    @classmethod
    def typical(cls, n_columns: int) -> "Kernel":
        """The prior's centre, for a standardised outcome."""
        each = np.full(n_columns, max(n_columns, 1) ** -0.5)
        small = np.log(0.4 * each)
        return cls(np.log(0.7 * each), small, small, 0 * each, np.log([0.7]), np.array([-1.0]))

    def prior_gradient(self) -> "Kernel":
        """Columns are drawn towards their common level, which itself is held only loosely."""
        typical = self.typical(len(self.ranked))
        gaps = [centre - own for centre, own in zip(typical, self, strict=True)]
        levels = [gap.sum() / max(len(gap), 1) for gap in gaps[:3]]
        return Kernel(
            *(
                (gap - level) / _PER_COLUMN_SD**2 + level / max(len(gap), 1)
                for gap, level in zip(gaps, levels, strict=False)
            ),
            *(gap / _OTHER_SD**2 for gap in gaps[3:]),
        )

    def columns(self, inputs: Inputs) -> Floats:
        """Each column, between its values and its ranks."""
        return inputs.values + expit(self.ranked) * (inputs.ranks - inputs.values)

    def embed(self, inputs: Inputs) -> Embedding:
        columns = self.columns(inputs)
        angles = np.pi * (inputs.ranks / np.sqrt(12) + 0.5)
        curves = [np.cos(k * angles) * (np.exp(self.curve) * k**-1.5) for k in _WAVES]
        features = np.hstack([np.ones((len(columns), 1)), columns * np.exp(self.slope), *curves])
        return Embedding(columns * np.exp(self.relevance), features)

    def between(self, one: Embedding, other: Embedding) -> Floats:
        """The covariance of two sets of rows."""
        covariance = one.features @ other.features.T
        for rows in blocks(len(covariance), len(other.points), least=16):
            covariance[rows] += self._matern(cdist(one.points[rows], other.points))[1]
        return covariance

    def gradient(self, inputs: Inputs, rows: Embedding, pull: Floats) -> "Kernel":
        """The gradient of half the sum of ``pull * between(rows, rows)``, for a symmetric pull."""
        variance, share = np.exp(2 * self.size), expit(self.smooth)
        norms = (rows.points**2).sum(axis=1)
        by_both, by_rough, d_points = 0.0, 0.0, np.empty_like(rows.points)
        for part in blocks(len(pull), len(pull), least=16):
            # Quicker than cdist, and its rounding could harm only a matrix that is factorised.
            squares = norms[part, None] + norms - 2 * rows.points[part] @ rows.points.T
            decay, matern = self._matern(distance := np.sqrt(np.abs(squares)))
            pulled = pull[part] * decay
            by_both += np.vdot(pull[part], matern)
            by_rough += variance * (1 - share) * pulled.sum()
            # The kernel's rate of fall, over the distance. Rows that coincide exert no force.
            fall = (variance * share * 8 / 3) * (distance + 0.5) * decay
            fall += variance * (1 - share) / np.maximum(distance, 1e-4)
            fall *= pulled
            d_points[part] = fall @ rows.points - fall.sum(axis=1)[:, None] * rows.points[part]
        d_features = (pull @ rows.features)[:, 1:]
        p, ranked = len(self.ranked), expit(self.ranked)
        sizes = (d_features * rows.features[:, 1:]).sum(axis=0).reshape(1 + len(_WAVES), p)
        d_columns = d_points * np.exp(self.relevance) + d_features[:, :p] * np.exp(self.slope)
        return Kernel(
            relevance=(d_points * rows.points).sum(axis=0),
            curve=sizes[1:].sum(axis=0),
            slope=sizes[0],
            ranked=(d_columns * (inputs.ranks - inputs.values)).sum(axis=0) * ranked * (1 - ranked),
            size=np.array([by_both]),
            smooth=((1 - share) * by_both - by_rough) / 2,
        )

    def _matern(self, distance: Floats) -> tuple[Floats, Floats]:
        """The exponential decay with distance, and the Matérn covariance."""
        decay, variance, share = np.exp(-distance), np.exp(2 * self.size), expit(self.smooth)
        matern = (distance + 1.5) * distance  # the rest is done in place, to save time
        matern += 0.75
        matern *= decay
        matern *= variance * share * 4 / 3
        matern += variance * (1 - share)
        matern *= decay
        return decay, matern
