"""Minimise costs on a design with long factors, by a primal-dual interior-point method.

Each step solves one ``Arrow`` system, so time and memory are linear in the rows and the levels. The
steps are Mehrotra's (1992), with proximal terms that bound the system's condition number. Those
change the path but not its limit, so the iteration can go on until only rounding error is left.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Floats, Positions
from ...numerics.arrow import Arrow
from ...numerics.terms import Terms
from .costs import Costs, join
from .ties import Preference, pinned_terms, walls

_MOST_STEPS = 200
_SIDES = np.array([[1.0], [-1.0]])  # of a pull's lower and upper limit


@dataclass(frozen=True)
class _Rows:
    """Signed rows of the design with the identity beneath it, which holds the penalties' rows."""

    design: Terms
    source: Positions
    sign: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.source), self.design.shape[1]

    def __matmul__(self, theta: Floats) -> Floats:
        return np.concatenate([self.design @ theta, theta])[self.source] * self.sign

    def _totals(self, values: Floats) -> list[Floats]:
        totals = np.bincount(self.source, values, sum(self.design.shape)).astype(float, copy=False)
        return np.split(totals, [len(self.design)])

    def sum_rows(self, weight: Floats) -> Floats:
        by_row, by_coordinate = self._totals(weight * self.sign)
        return self.design.sum_rows(by_row) + by_coordinate

    def gram(self, weight: Floats) -> Arrow:
        by_row, by_coordinate = self._totals(weight)
        return self.design.gram(by_row).plus_diagonal(by_coordinate)

    def __getitem__(self, kept: Any) -> "_Rows":
        """Some of the rows, on a design that holds only those."""
        n, size = self.design.shape
        used = np.bincount(self.source[kept], minlength=n + size) > 0
        used[n:] = True
        design = self.design.on_rows(np.flatnonzero(used[:n]))
        return _Rows(design, (used.cumsum() - 1)[self.source[kept]], self.sign[kept])


def solve_sparse(
    data: Costs, rules: Costs, preference: Preference, tolerance: float
) -> tuple[Floats, bool]:
    """The minimiser that ``preference`` picks, and whether it is the only one.

    The rows of ``rules`` are rows of a sparse identity.
    """
    design, signs = data.rows.basis, data.rows.signs
    n, size = design.shape
    source = np.concatenate([np.tile(np.arange(n), len(signs)), n + rules.rows.indices])
    rows = _Rows(design, source, np.append(np.repeat(signs, n), np.ones(len(rules))))
    terms = join(data, rules, rows=rows)
    terms = terms.take(np.flatnonzero(terms.target > -1e50))  # an open end costs nothing
    theta, pull = _minimise(terms, tolerance)
    tolerance *= max(1.0, float(np.linalg.norm(theta)))

    # As in ``ties``, the pulls of one minimiser describe them all.
    residual = terms.residual(theta)
    pinned = pinned_terms(terms, residual, pull, 10 * tolerance)
    sign, room = walls(terms, residual, pull, 10 * tolerance)
    rows = replace(terms.rows, sign=terms.rows.sign * sign)
    touching = room <= 10 * tolerance
    sides = [np.bincount(rows.source, touching & (rows.sign == side)) > 0 for side in (1, -1)]
    pinned |= (sides[0] & sides[1])[rows.source]
    if rows.gram(1.0 * pinned).exceeds(1e-9):
        return theta, True
    hessian, descent = preference(theta)
    face = Costs(rows, np.where(pinned, 0, -room), 1.0, np.where(pinned, -np.inf, 0), np.inf, 0.0)
    distance = room / terms.reach
    kept = pinned | (distance <= np.quantile(distance, min(8 * size / len(terms), 1)))
    while True:  # only the nearest walls are given, and then any that the answer breaks
        move = _minimise(face.take(np.flatnonzero(kept)), tolerance, hessian * n, descent * n)[0]
        if not (broken := ~kept & (face.residual(move) > tolerance)).any():
            return theta + move, False
        kept |= broken


def _minimise(
    terms: Costs, tolerance: float, hessian: Arrow | None = None, descent: Any = 0.0
) -> tuple[Floats, Floats]:
    """The minimiser of the terms plus theta' hessian theta / 2 - descent' theta, and its pulls."""
    rows, weight, m = terms.rows, terms.weight, len(terms)
    limits = np.array([np.broadcast_to(terms.low, m), np.broadcast_to(terms.high, m)])
    limited = np.isfinite(limits)
    n_limits = max(np.count_nonzero(limited), 1)
    theta, residual = np.zeros(terms.size), terms.target
    pull = np.where(limited.all(axis=0), np.where(limited, limits, 0).mean(axis=0), limited[0])
    # Each limit of a pull has a slack, and a multiplier: the residual beyond that kink.
    slack = np.where(limited, _SIDES * (pull - limits), 1.0)
    beyond = limited * (np.maximum(-_SIDES * residual, 0) + 0.5 / weight)
    for count in range(_MOST_STEPS):
        residual = terms.residual(theta)
        gain = residual - terms.softness * pull
        force = terms.sum_rows(pull) + descent - (0 if hessian is None else hessian @ theta)
        gap = np.vdot(slack * weight, beyond) / n_limits
        # Forces many orders apart, as from extreme weights, can keep the last digits out of reach.
        accuracy = tolerance * max(1.0, float(np.linalg.norm(theta))) * 10 ** (count // 40)
        if gap < 1e-9:
            settled = (pull + gain).clip(terms.low, terms.high)
            error = np.abs(settled - pull) / np.maximum(1, np.abs(pull))
            if error.max(initial=0) < accuracy and np.abs(force).max() < 10 * accuracy * m**0.5:
                return theta, settled
        ratio = beyond / slack
        give = 1 / (terms.softness + ratio[0] + ratio[1] + 1e-9 * np.maximum(weight, 1))
        system = rows.gram(weight * give) if hessian is None else rows.gram(weight * give) + hessian
        system = system.plus_diagonal(1e-15 * system.diagonal() + 1e-11)
        aim: Any = np.zeros((2, 1))  # for slack times multiplier, over the slack
        for is_corrector in (False, True):
            wanted = gain + aim[0] - aim[1]
            step = system.solve(force + terms.sum_rows(wanted * give))
            pull_step = (wanted - rows @ step) * give
            slack_step = limited * _SIDES * pull_step
            beyond_step = aim - beyond - ratio * slack_step
            falls = slack_step / slack, beyond_step / (beyond + 1e-300)
            length = 0.995 / -min(each.min(initial=-0.995) for each in falls)
            if not is_corrector:
                after = np.vdot(
                    (slack + length * slack_step) * weight, beyond + length * beyond_step
                )
                centre = max(gap * (after / (gap * n_limits + 1e-300)) ** 3, 1e-28)
                # After a short step the full second-order term overshoots, and can cycle.
                aim = (limited * (centre / weight) - length * slack_step * beyond_step) / slack
        theta, pull = theta + length * step, pull + length * pull_step
        slack += length * slack_step
        beyond += length * beyond_step
    raise ValueError(
        "The interior-point method did not reach an exact optimum. Try solver='HIGHS', which "
        "writes out the factors, or a less extreme alpha or weights."
    )
