"""The part of the correction that allows for the groups that were set aside.

Groups that are always open on one side are missing from the sample. The chance that a group
straddles an edge, and so is kept, is in proportion to the expected range of its outcomes. A group
therefore loses the log of that range, times the share of its rows that are open. For binary pairs
this is close to the conditional likelihood. ``error_shape`` refines the share for a skewed error.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats
from ...families import Bounds
from ...families.kernel import pairs
from ...numerics.absorption import Factor
from ..model.model import Model
from ..model.objective import Objective
from .error_shape import is_skewed, log_spread, skewed_weights, with_slopes

_SLIGHT = 2e-3  # levels a row, below which a factor's share of the information is left out


class Bend(NamedTuple):
    """A part of the Hessian that is not a sum over rows: one outer product for each level.

    Attributes
    ----------
    slopes : list of arrays or None
        For each of the family's parameters, what each row adds to its level's vector.
    times : array
        What multiplies each level's outer product.
    """

    factor: Factor
    slopes: list[Any]
    times: Floats


def threshold_variance(factor: Factor, bounds: Bounds, copies: Floats) -> float:
    """How much the censoring points of one-sided rows vary within a level.

    It stands in for the points that other rows hide, so the groups that are set aside count too.
    """
    is_low, is_high = bounds.lower == -np.inf, bounds.upper == np.inf
    squares, count = 0.0, 0.0
    for is_open, ends in ((is_low & ~is_high, bounds.upper), (is_high & ~is_low, bounds.lower)):
        rows = np.flatnonzero(is_open)
        if len(end := ends[rows]) and np.ptp(end):
            own, times = Factor(factor.codes[rows], factor.count), copies[rows]
            size = own.sum(times)
            squares += times @ (end - (own.sum(times * end) / np.maximum(size, 1))[own.codes]) ** 2
            count += np.maximum(size - 1, 0).sum()
    return squares / max(count, 1)


class Levels(NamedTuple):
    """What the correction needs of one factor's levels, and does not depend on the parameters."""

    model: Model
    weight: Floats  # of the rows
    factor: Factor
    total: Floats  # of the weights
    n_closed: Floats  # observations that are not open
    entropy: Floats  # what multiplies the log variance
    pull: Floats  # what multiplies the log of the squared range
    plain_pull: Floats  # the same under a symmetric error
    tilt: Floats  # what multiplies the log of the squared scale
    freedom: Floats  # the divisor of a variance within the level
    edge: Any  # each row's threshold, where its level has only one-sided rows
    edge_variance: Floats
    is_slight: bool

    @classmethod
    def read(
        cls,
        objective: Objective,
        weight: Floats,
        offset: Any,
        copies: Floats,
        factor: Factor,
        free: int,
        hidden: float,
    ) -> "Levels":
        bounds = objective.observed.informative()
        total = np.maximum(factor.sum(weight), 1e-300)
        single = factor.sum(weight * weight / copies) / total  # the weight of one observation
        entropy, freedom = single * free / factor.count / 2, total - single
        is_low, is_high = bounds.lower == -np.inf, bounds.upper == np.inf
        is_open = [(is_low & ~is_high) * weight, (is_high & ~is_low) * weight]
        shares = [factor.sum(each) / total for each in is_open]
        is_status = factor.sum(~(is_low | is_high)) == 0
        edge: Any = -offset
        if is_status.any():
            edge = np.where(is_status[factor.codes] & (is_low ^ is_high), bounds.nearer_end(), edge)
        edge_variance = ~is_status * hidden
        has_range = freedom > 1e-9 * total
        plain = slopes = scale = shares[0] + shares[1]
        if is_skewed(family := objective.model.family):
            below, above = map(partial(skewed_weights, family.standard), (-1, 1), shares)
            # For the slopes of a pair, the share is right whatever the error.
            trust = np.maximum(1 - 2 * single / total, 0)
            slopes = plain + trust * (below[0] + above[0] - plain)
            scale = below[1] + above[1]
        kept, slopes = entropy * has_range, np.maximum(slopes, 1e-3 * plain)
        pulls = kept * slopes, kept * plain, kept * (scale - slopes)
        freedom, is_slight = np.where(has_range, freedom, np.inf), free < _SLIGHT * copies.sum()
        sizes = total, (1 - plain) * total / np.maximum(single, 1e-300), entropy
        spread = freedom, edge, edge_variance
        return cls(objective.model, weight, factor, *sizes, *pulls, *spread, is_slight)

    def spread(self, parameters: list[Any]) -> tuple[Floats, Any, Floats]:
        """Each row's gap from its level's mean, and its noise; and each level's squared range."""
        factor, weight = self.factor, self.weight
        gap = parameters[0] - self.edge
        gap -= (factor.sum(weight * gap) / self.total)[factor.codes]
        noise = np.exp(
            2 * (parameters[1] + log_spread(self.model.family, *map(float, parameters[2:])))
        )
        mean_noise = factor.sum(weight * noise) / self.total if noise.ndim else noise
        squared = mean_noise + factor.sum(weight * gap**2) / self.freedom + self.edge_variance
        return gap, noise, squared

    def tilt_of_rows(self) -> Floats:
        return (2 * self.tilt / self.total)[self.factor.codes]

    def add_range(self, parameters: list[Any], stacked: Floats) -> tuple[float, Floats, list[Bend]]:
        """Add the derivatives of the term in the range; give its value, ``centred`` and bends."""
        factor, weight, count = self.factor, self.weight, len(parameters)
        gap, noise, squared = self.spread(parameters)
        curved = 2 * self.pull / squared / self.freedom
        in_rows_ = curved[factor.codes]
        in_scale = (2 * self.pull / squared / self.total)[factor.codes] * noise
        gap *= in_rows_
        stacked[1] -= gap
        # The scale and the shapes act through the log of the error's spread.
        _, along, bent = with_slopes(log_spread, self.model.family, parameters[2:])
        along, bent = np.append(1.0, along), np.pad(bent, (1, 0))
        stacked[2 : 1 + count] -= np.outer(along, in_scale)
        value = -float(self.pull @ np.log(squared))
        if self.tilt.any():
            stacked[2] -= (tilt := self.tilt_of_rows())
            value -= float(np.sum(weight * tilt * parameters[1]))
        if self.is_slight:
            return value, curved, []
        stacked[self.model.curvature_row(0, 0)] -= in_rows_
        for i, j in pairs(count - 1):
            times = 2 * along[i] * along[j] + bent[i, j]
            stacked[self.model.curvature_row(i + 1, j + 1)] -= times * in_scale
        rest, inverse = [None] * (count - 2), 1 / np.where(self.pull > 0, self.pull, np.inf)
        return (
            value,
            curved,
            [
                Bend(factor, [weight, None, *rest], curved / self.total),
                Bend(factor, [weight * gap, *np.outer(along, weight * in_scale)], inverse),
            ],
        )
