"""The one form that every loss, penalty and constraint takes.

A term has a row z, a target t and the residual r = t - z·theta. It costs

    weight · max over pull in [low, high] of (pull · r - softness · pull² / 2).

    =================  ==========  ====  ========
    term               low         high  softness
    =================  ==========  ====  ========
    hinge, r+          0           1     0
    absolute value     -1          1     0
    squared hinge      0           inf   1/2
    square             -inf        inf   1/2
    Huber              -delta      delta 1
    constraint r <= 0  0           inf   0
    constraint r = 0   -inf        inf   0
    =================  ==========  ====  ========

The maximising pull is the term's slope and its Lagrange multiplier: theta is optimal when the
weighted pulls times the rows sum to zero. A term is *hard* if its softness is 0.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Mask, Positions
from ...numerics.basis import blocks

Field = Any  # an array with one value a term, or one float for all
_FIELDS = ("weight", "low", "high", "softness", "reach")


def pick(field: Field, positions: Any) -> Field:
    """A field's values at some terms."""
    return field[positions] if np.ndim(field) else field


def draw(importance: Floats, count: int) -> Positions:
    """Increasing positions, one from each of ``count`` stretches of equal importance."""
    cumulative = np.cumsum(importance)
    points = (np.arange(count) + np.random.default_rng(0).random(count)) * (cumulative[-1] / count)
    return np.minimum(np.searchsorted(cumulative, points), len(cumulative) - 1)


@dataclass(frozen=True)
class Costs:
    """A sum of terms. ``rows`` is an array or a ``Stacked``.

    ``reach`` is how far a typical error in theta moves the row, relative to other rows.
    """

    rows: Any
    target: Floats
    weight: Field
    low: Field
    high: Field
    softness: Field
    reach: Field = 1.0

    def __len__(self) -> int:
        return len(self.target)

    @property
    def size(self) -> int:
        """The number of unknowns."""
        return self.rows.shape[1]

    @cached_property
    def any_soft(self) -> bool:
        return bool(np.any(self.softness))

    @cached_property
    def kinks(self) -> tuple[Field, Field]:
        """The residuals at which the pull reaches ``low`` and ``high``."""
        if not self.any_soft:
            return 0.0, 0.0
        soft = self.softness > 0
        return self.softness * np.where(soft, self.low, 0), self.softness * np.where(
            soft, self.high, 0
        )

    def residual(self, theta: Floats) -> Floats:
        fitted = self.rows @ theta
        return np.subtract(self.target, fitted, out=fitted)

    def distance(self, residual: Floats) -> Floats:
        """How far each residual is from its nearest kink, in units of reach."""
        if self.any_soft:
            gap = np.minimum(np.abs(residual - self.kinks[0]), np.abs(residual - self.kinks[1]))
        else:
            gap = np.abs(residual)
        gap /= self.reach
        return gap

    def pull(self, residual: Floats) -> Floats:
        """The slope of each term."""
        if not self.any_soft and np.all(self.low == 0) and np.all(self.high == 1):
            return (residual > 0).astype(float)
        steep = residual / np.maximum(self.softness, 1e-100)
        return np.clip(steep, self.low, self.high, out=steep)

    def contradicts(self, residual: Floats, pull: Floats, tolerance: float) -> Mask:
        """The terms whose residual has left the piece of the loss that their pull belongs to."""
        at_low, at_high = self.kinks
        wrong = (residual < at_low) & (pull > self.low) | (residual > at_high) & (pull < self.high)
        if self.any_soft:
            wrong |= (residual < at_high) & (pull >= self.high)
            wrong |= (residual > at_low) & (pull <= self.low)
        # Forgive those within rounding of the kink that ends their piece. Long rows round more.
        at = np.flatnonzero(wrong)
        found, own = residual[at], pull[at]
        at_low, at_high = pick(at_low, at), pick(at_high, at)
        least = np.where(own >= pick(self.high, at), at_high, at_low)
        most = np.where(own <= pick(self.low, at), at_low, at_high)
        miss = np.maximum(least - found, found - most)
        wrong[at] = miss > tolerance * np.maximum(pick(self.reach, at), 1)
        return wrong

    def sum_rows(self, pull: Floats) -> Floats:
        """The sum of weight · pull · row, which is minus the gradient."""
        force = pull if np.ndim(self.weight) == 0 and self.weight == 1 else pull * self.weight
        return force @ self.rows if isinstance(self.rows, np.ndarray) else self.rows.sum_rows(force)

    def gather(self, positions: Positions) -> Floats:
        """A new array of the rows at increasing positions."""
        dense = isinstance(self.rows, np.ndarray)
        return self.rows.take(positions, axis=0) if dense else self.rows[positions]

    def gram(self, positions: Positions, factor: Field) -> Floats:
        """The sum of factor · row row' over ``positions``; ``factor`` has a value for each."""
        basis = getattr(self.rows, "basis", None)
        if basis is not None and len(positions) > len(basis) / 2 and basis.shape[1] == self.size:
            # So many rows are cheaper to weight in place than to gather. Signs square away.
            factor = np.broadcast_to(factor, len(positions))
            return basis.gram(np.bincount(positions % len(basis), factor, len(basis)))
        total, root = np.zeros((self.size, self.size)), np.sqrt(factor)
        for part in blocks(len(positions), self.size):
            block = self.gather(positions[part])
            block *= np.reshape(pick(root, part), (-1, 1))
            total += block.T @ block
        return total

    def take(self, positions: Positions) -> "Costs":
        """Some of the terms, with their rows as an array."""
        fields = (pick(getattr(self, name), positions) for name in _FIELDS)
        return Costs(self.gather(positions), self.target[positions], *fields)


def join(*parts: Costs, rows: Any = None) -> Costs:
    """The sum of several sets of terms. Unless their rows are arrays, give all the ``rows``."""
    used = [part for part in parts if len(part)] or [parts[0]]
    if len(used) == 1 and rows is None:
        return used[0]
    ends = np.cumsum([len(part) for part in used])

    def joined(name: str) -> Field:
        values = [getattr(part, name) for part in used]
        if not any(map(np.ndim, values)) and len(set(map(float, values))) == 1:
            return values[0]
        field = np.empty(ends[-1])
        for part, end, value in zip(used, ends, values, strict=True):
            field[end - len(part) : end] = value
        return field

    if rows is None:
        stack = np.concatenate if isinstance(used[0].rows, np.ndarray) else sparse.vstack
        rows = stack([part.rows for part in used])
    return Costs(rows, np.concatenate([part.target for part in used]), *map(joined, _FIELDS))


@dataclass(frozen=True)
class Fold:
    """Some terms kept as they are, and all the others summed into a few.

    The sum equals the terms that it replaces, up to a constant, while none of them changes piece.

    Attributes
    ----------
    near : Costs
        The kept terms, which stand at ``kept`` in the source.
    sums : Costs
        First one hinge for the straight pieces, then squares for the curved ones. A hinge, as
        those pieces never sum below zero: that keeps the smaller problem bounded.
    pull : array
        The pull of every term of the source when it was folded.
    """

    near: Costs
    sums: Costs
    kept: Positions
    pull: Floats

    @classmethod
    def of(cls, source: Costs, kept: Positions, pull: Floats) -> "Fold":
        """Fold all but ``kept``. The fold takes ``pull`` over and may write to it."""
        pull[kept] = 0
        straight, target, squares = pull, source.target, []
        if source.any_soft:
            curved = (source.softness > 0) & (pull > source.low) & (pull < source.high)
            curved[kept] = False
            straight = np.where(curved, 0, pull)
            target = target - source.softness * straight / 2
            squares = [_sum_squares(source, curved)] if curved.any() else []
        row = source.sum_rows(straight)
        total = (straight if np.ndim(source.weight) == 0 else straight * source.weight) @ target
        total *= 1.0 if np.ndim(source.weight) else source.weight
        scale = max(float(np.linalg.norm(row)), 1.0)
        hinge = Costs(row[None] / scale, np.array([total / scale]), scale, 0.0, 1.0, 0.0)
        return cls(source.take(kept), join(hinge, *squares), kept, pull)


def _sum_squares(source: Costs, curved: Mask) -> Costs:
    at = np.flatnonzero(curved)
    softness = pick(source.softness, at)
    curvature, axes = np.linalg.eigh(source.gram(at, pick(source.weight, at) / softness))
    pull_at_zero = np.zeros(len(source))
    pull_at_zero[at] = source.target[at] / softness
    real = curvature > 1e-14 * curvature[-1]
    rows = axes.T[real]
    target = rows @ source.sum_rows(pull_at_zero) / curvature[real]
    return Costs(rows, target, curvature[real], -np.inf, np.inf, 1.0)
