"""What is added to the log-likelihood so that effects on few rows do not bias the rest.

Each effect is integrated out under a flat prior, by the best normal approximation to its posterior.
So a row's terms are averaged over the noise in its effects, and each level gains half the log of
its variance. On exact normal rows that is REML. Cox and Reid's adjustment is the same to first
order, but has no maximum when a group's rows share a wide bracket. ``ranges`` adds a term
for the groups that were set aside.

Under truncation a flat prior gives too much weight to effects far outside the window. For normal
rows the likelihood given their sum is known, and in it the window's information has the opposite
sign. So the noise enters the window's term with that sign, or under heavy tails not at all.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from ...arrays import Floats
from ...families.kernel import pairs
from ...numerics.absorption import Factor, in_rows
from ..model.objective import Objective
from .error_shape import squared_skewness, with_slopes
from .ranges import Bend, Levels

LARGE_GROUP = 16  # rows a level, from which two nodes are as good as five


class Corrected(NamedTuple):
    """The rows' terms under the correction.

    Attributes
    ----------
    stacked : array
        As from ``Objective.derivatives``, with the variances moved to their best values.
    value : float
        What the levels add to the sum of the rows' values.
    variances : list of arrays
        Those best values, as far as one step of Newton's method finds them.
    gain : float
        Twice what that step gained.
    centred : array or None
        For each level of the first factor, the curvature in ``stacked`` that belongs to differences
        between its rows, for each unit of weight.
    """

    stacked: Floats
    value: float = 0.0
    variances: Sequence[Floats] = ()
    gain: float = 0.0
    bends: Sequence[Bend] = ()
    centred: Floats | None = None


class Correction:
    """The correction for some factors of an objective's rows.

    ``free`` is the number of parameters in each factor, ``hidden`` its ``threshold_variance``, and
    ``copies`` the number of independent observations that each row stands for. The ``offset`` has
    been taken off the rows' bounds, but is part of the range of a level's outcomes.
    """

    def __init__(
        self,
        objective: Objective,
        factors: Sequence[Factor],
        free: Sequence[int],
        hidden: Sequence[float],
        copies: Floats,
        offset: Any,
    ) -> None:
        self.objective, self.factors = objective, factors
        self.weight = np.ones(len(objective)) if objective.weight is None else objective.weight
        nodes, weights = hermegauss(2 if copies.sum() >= LARGE_GROUP * sum(free) else 5)
        self.rule = list(zip(nodes, weights / weights.sum(), strict=True))
        self.levels = [
            Levels.read(objective, self.weight, offset, copies, *each)
            for each in zip(factors, free, hidden, strict=True)
        ]
        self.largest_variance = np.inf
        if objective.observed.window is not None and objective.model.family.is_shift:
            # Under a power tail, a truncated group's likelihood levels off, and has no integral.
            ends = np.concatenate(objective.observed.bounds[:2])
            model, spread = objective.model, np.var(ends[np.isfinite(ends)])
            if not model.has_free_scale:  # then all the ends may be close together
                spread = max(spread, np.exp(2 * model.typical_log_scale(np.zeros(model.size))))
            self.largest_variance = 4 * spread or np.inf

    def first_variances(self) -> list[Floats]:
        """Those of exact normal rows with a scale of 1."""
        return [np.maximum(2 * each.entropy / each.total, 1e-12) for each in self.levels]

    def change_of_units(self, log_ratio: Floats) -> float:
        """What the correction gains if each row's location is multiplied by ``exp(log_ratio)``."""
        totals = [each.factor.sum(self.weight * log_ratio) / each.total for each in self.levels]
        pairs = zip(self.levels, totals, strict=True)
        return 2 * sum(float((each.entropy - each.plain_pull) @ mean) for each, mean in pairs)

    def across_families(self, parameters: list[Any], variances: Sequence[Floats]) -> float:
        """What to add to the value, so that it is fair to a skewed family and to a symmetric one.

        Every family gets the same term in the range. A normal approximation loses a twelfth of the
        squared skewness of each effect's posterior, and that is given back.
        """
        third = 2 * self._average(parameters, in_rows(self.factors, variances))[1][2] * self.weight
        total: Any = -self._expected_loss(parameters[2:])
        for each, variance in zip(self.levels, variances, strict=True):
            squared = each.factor.sum(third) ** 2 * variance**3
            total += np.sum(squared / np.where(each.entropy > 0, 24 * each.entropy, np.inf))
            total += (each.pull - each.plain_pull) @ np.log(each.spread(parameters)[2])
            total += np.sum(self.weight * each.tilt_of_rows() * parameters[1])
        return float(total)

    def at(self, parameters: list[Any], variances: Sequence[Floats]) -> Corrected:
        """The terms for these values of the family's parameters, and of the effects' variances."""
        stacked, in_variance = self._average(parameters, in_rows(self.factors, variances))
        slope, curvature, *crossed = in_variance * self.weight
        value, gain, best, bends = 0.0, 0.0, [], []
        for each, variance in zip(self.levels, variances, strict=True):
            # Newton's method on the log of "variance times information is 1", which is linear
            # for exact normal rows.
            loss, is_used = -variance * each.factor.sum(slope), each.entropy > 0
            is_peaked = (loss > 0) & is_used
            loss = np.where(is_peaked, loss, 1.0)
            stiffness = 1.0 - variance**2 * each.factor.sum(curvature) / loss
            stiffness = np.maximum(stiffness, 0.5)
            step = np.log(np.where(is_peaked, each.entropy / loss, 1.0)) / stiffness
            step = np.clip(step + (is_used & ~is_peaked), -3, 1.5)
            room = np.log(self.largest_variance / variance)
            is_used, step = is_used & (step < room), np.minimum(step, room)
            best.append(variance * np.exp(step))
            value += float(each.entropy @ np.log(best[-1]))
            gain += float(each.entropy @ (stiffness * step**2))
            if not each.is_slight:
                times = best[-1] ** 2 / np.where(is_used, each.entropy * stiffness, np.inf)
                bends.append(Bend(each.factor, crossed, times))
        change = in_rows(
            self.factors, [new - old for new, old in zip(best, variances, strict=True)]
        )
        stacked[0] += change * (in_variance[0] + change / 2 * in_variance[1])
        stacked[1 : 1 + len(parameters)] += change * in_variance[2:]
        centred = None
        for each in self.levels:
            if each.pull.any():
                more, curved, own = each.add_range(parameters, stacked)
                value, bends = value + more, bends + own
                centred = curved if each is self.levels[0] and own else centred
        if len(parameters) == 3 and not self.objective.model.family.is_shift:
            value -= self._pace(parameters[2], stacked)
        value += self._expected_loss(parameters[2:], stacked)
        return Corrected(stacked, float(value), best, float(gain), bends, centred)

    def _expected_loss(self, shapes: list[Any], stacked: Floats | None = None) -> float:
        """What the normal approximation loses at these shapes. It would favour symmetry."""
        model, total = self.objective.model, 0.0
        if not shapes or not model.family.standard.shapes:
            return total
        squared, along, bent = with_slopes(squared_skewness, model.family, shapes)
        for each in self.levels:
            size = 6 * np.maximum(each.n_closed, 1)
            total += float(each.entropy @ np.log1p(squared / size))
            if stacked is not None:
                inverse = 1 / (size + squared)[each.factor.codes]
                first = (each.entropy / each.total)[each.factor.codes] * inverse
                stacked[3 : 3 + len(shapes)] += np.outer(along, first)
                for i, j in pairs(len(shapes)):
                    times = bent[i, j] - along[i] * along[j] * inverse
                    stacked[model.curvature_row(i + 2, j + 2)] += times * first
        return total

    @cached_property
    def _events(self) -> tuple[Floats, Floats]:
        """Each event's time, and its share of its levels' ``log_pace``.

        Among m exponential rows, the bias is that of times 2 m / (m + 1) as long.
        """
        bounds, first = self.objective.observed.bounds, self.levels[0]
        has_event, stretch = np.isfinite(bounds.upper), 1 / (1 + 2 * first.entropy / first.total)
        time = np.where(has_event, np.exp(bounds.lower) + np.exp(bounds.upper), 0)
        shares = []
        for each in self.levels:
            left = np.maximum(each.entropy * np.isfinite(each.freedom) - each.pull - each.tilt, 0)
            shares.append(2 * left / np.maximum(each.factor.sum(self.weight * has_event), 1e-300))
        return time * stretch[first.factor.codes], has_event * in_rows(self.factors, shares)

    def _pace(self, coordinate: float, stacked: Floats) -> float:
        """A flat prior on the log hazard frees no observation for the shape, so this term does."""
        model, (time, share) = self.objective.model, self._events
        terms: Any = model.family.log_pace(time, coordinate)
        stacked[3] -= share * terms[1]
        stacked[model.curvature_row(2, 2)] -= share * terms[2]
        return float(self.weight @ (share * terms[0]))

    def _average(self, parameters: list[Any], variance: Floats) -> tuple[Floats, Floats]:
        """The mean of each row's terms over normal noise in its location.

        Also the first and second derivative of the mean value in the variance, and then its mixed
        derivative with each parameter.
        """
        count = len(parameters)
        mixed = [self.objective.model.curvature_row(0, j) for j in range(count)]
        stacked = np.zeros((1 + count + len(pairs(count)), len(variance)))
        in_variance = np.zeros((2 + count, len(variance)))

        def work(block: Objective, rows: slice) -> None:
            loc, *others = (each[rows] if each.ndim else each for each in parameters)
            spread, mean, odd = np.sqrt(variance[rows]), stacked[:, rows], in_variance[:, rows]
            turn = (block.observed.window is not None) * (
                1 + block.model.family.standard.is_log_concave
            )
            if turn:
                mean -= turn * block.window_terms([loc, *others], order=2)
            for node, weight in self.rule:
                terms = block.row_terms(moved := [loc + node * spread, *others], order=2)
                if turn:
                    terms += turn * block.window_terms(moved, order=2)
                terms *= weight
                mean += terms
                odd[1] += node**2 * terms[mixed[0]]
                for into, row in zip((odd[0], *odd[2:]), (1, *mixed), strict=True):
                    into += node * terms[row]
            half = 0.5 / spread
            odd[0] *= half
            odd[2:] *= half
            odd[1] = (odd[1] - 2 * odd[0]) * half**2

        self.objective.over_blocks(work)
        return stacked, in_variance
