"""The features of the working model, in groups whose coefficients share a prior variance."""

from functools import cached_property

import numpy as np

from ...arrays import Floats, Positions

_MOST_ROWS = 4000  # that stand for the pool
_MOST_COLUMNS = 400
_MOST_CURVED = 40
_RARE = 0.02
_WAVES = np.arange(1, 4)
_RANDOM_WAVES = 96


class Basis:
    """An intercept, a line in each column and, if ``curved``, a curve in each and a surface.

    Each group has a total variance of about 1 over the pool. Rare indicators are a group of their
    own and are not standardised, so that a level with few answers is shrunk like a random effect.
    """

    def __init__(self, matrix: Floats, curved: bool) -> None:
        rng = np.random.default_rng(0)
        self.matrix, self.typical = matrix, rng.permutation(len(matrix))[:_MOST_ROWS]
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        self.kept = np.flatnonzero(high - low > 1e-14 * np.maximum(high, -low))
        self.low, self.span = low[self.kept], (high - low)[self.kept]
        some = self._in_range(matrix[self.typical])
        self.centre, two_valued = some.mean(axis=0), ((some == 0) | (some == 1)).all(axis=0)
        self.is_rare = two_valued & (np.abs(self.centre - 0.5) > 0.5 - _RARE)
        self.spread = np.where(self.is_rare, 1.0, np.maximum(some.std(axis=0), 1e-8))
        common = ((some - self.centre) / self.spread)[:, ~self.is_rare]
        self.axes = None
        if common.shape[1] > _MOST_COLUMNS:
            self.axes = np.linalg.eigh(common.T @ common)[1][:, -_MOST_COLUMNS:]
        has_curves = curved and 0 < (~two_valued).sum() <= _MOST_CURVED
        self.sorted = {j: np.sort(some[:, j]) for j in np.flatnonzero(~two_valued) if has_curves}
        # The frequencies of a Matérn 3/2 process follow Student's t with 3 degrees of freedom.
        width, count = common.shape[1], _RANDOM_WAVES * (curved and common.size > 0)
        self.frequencies = rng.normal(size=(width, count)) / np.sqrt(max(width, 1))
        self.frequencies /= np.sqrt(rng.chisquare(3, count) / 3)
        parts = self._parts(matrix[self.typical])
        self.sizes = [np.sqrt(part.var(axis=0).sum()) or 1.0 for part in parts]
        self.groups = np.repeat(np.arange(len(parts)), [part.shape[1] for part in parts])

    def _in_range(self, matrix: Floats) -> Floats:
        return (matrix[:, self.kept] - self.low) / self.span

    def _parts(self, matrix: Floats) -> list[Floats]:
        values = self._in_range(matrix)
        lines = (values - self.centre) / self.spread
        common, curves = lines[:, ~self.is_rare], [lines[:, :0]]
        for j, known in self.sorted.items():
            ranks = sum(known.searchsorted(values[:, j], side) for side in ("left", "right"))
            curves.append(np.cos(np.outer(ranks, _WAVES * np.pi / 2 / len(known))) / _WAVES)
        angles = common @ self.frequencies
        return [
            np.ones((len(matrix), 1)),
            common if self.axes is None else common @ self.axes,
            lines[:, self.is_rare],
            np.hstack(curves),
            np.hstack([np.cos(angles), np.sin(angles)]),
        ]

    def __call__(self, matrix: Floats) -> Floats:
        """The features of rows that have the pool's columns."""
        parts = self._parts(matrix)
        return np.hstack([part / size for part, size in zip(parts, self.sizes, strict=True)])

    def of(self, rows: Positions) -> Floats:
        """The features of rows of the pool."""
        return self(self.matrix[rows])

    @cached_property
    def moments(self) -> Floats:
        """The pool's mean of xx', which turns an error in the coefficients into one of location."""
        features = self.of(self.typical)
        return features.T @ features / len(features)
