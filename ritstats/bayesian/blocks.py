"""Some rows under every draw, where the effects of some rows' groups may be unknown."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..families import Cured, Family
from ..likelihood.mixed.blur import stays_normal
from ..likelihood.mixed.mixture import Mixed
from ..likelihood.model.observations import Observations
from ..prediction.distribution import Distribution
from ..prediction.quantities import Quantity

_COARSER = (
    0.5  # of the likelihood fit's sharpness: about four digits, which is more than draws have
)


@dataclass(frozen=True)
class Block:
    """The distribution of y by draw and row.

    Attributes
    ----------
    rows : slice
        Which of the caller's rows these are.
    family : Family
        With its shapes as (draw, 1).
    loc : array of shape (draws, rows)
    scale : array that broadcasts against it
    variance : array of the shape of ``loc``, or None
        That of the unknown effects, which are normal with mean 0.
    scores : array of shape (draws, 1)
        Standard normal numbers, by which each draw picks a new group.
    """

    rows: slice
    family: Family
    loc: Floats
    scale: Floats
    variance: Floats | None
    scores: Floats

    def in_new_group(self) -> "Block":
        """With one group from the population in each draw."""
        if self.variance is None:
            return self
        return replace(self, loc=self.loc + np.sqrt(self.variance) * self.scores, variance=None)

    def as_mixture(self) -> "Block":
        """Without a variance, and with the same distribution once the draws are mixed."""
        if self.variance is None or not stays_normal(self.family):
            return self.in_new_group()
        return replace(self, scale=np.sqrt(self.scale**2 + self.variance), variance=None)

    def values(self, quantity: Quantity) -> Floats:
        """The quantity under each draw, in the population of groups where effects are unknown."""
        own, family = quantity.take(self.rows), self.family
        is_cured_window = isinstance(family, Cured) and own.what == "quantile" and own.window
        if self.variance is None or is_cured_window:
            loc = self.in_new_group().loc
            return np.broadcast_to(own.at(family, loc, self.scale), loc.shape)
        if own.what == "quantile" and own.window is None and family.is_shift and self._is_alike():
            first = replace(self, loc=0 * self.loc[:, :1], scale=self.scale[:, :1])
            mixed, _ = replace(first, variance=self.variance[:, :1])._end_to_end()
            at_zero = mixed.value(own)[:, None]
            return at_zero * np.exp(self.loc) if family.log else at_zero + self.loc
        mixed, rows = self._end_to_end()
        return mixed.value(own.take(rows)).reshape(self.loc.shape)

    def log_likelihood(self, observed: Observations) -> Floats:
        """Of these rows, under each draw."""
        own = observed.take(self.rows)
        if self.variance is None or (stays_normal(self.family) and own.window is None):
            block = self.as_mixture()
            loc, log_scale = block.loc, np.log(block.scale)
            return own.log_likelihood(lambda ends: self.family.log_prob(ends, loc, log_scale))
        mixed, rows = self._end_to_end()

        def given_location(places: Positions, loc: Floats, scale: Floats) -> Floats:
            family, part = mixed.family_in(places), own.take(rows[places])
            return part.log_likelihood(lambda ends: family.log_prob(ends, loc, np.log(scale)))

        return mixed.log_mean(given_location).reshape(self.loc.shape)

    def draw(self, j: int) -> Distribution:
        """The rows under one draw."""
        shapes = (each[j] if each.shape[1] > 1 else each[j, 0] for each in self.family.shape_values)
        family, loc = self.family.with_shapes(*shapes), self.loc[j]
        scale = np.broadcast_to(self.scale[j], loc.shape)
        if self.variance is None:
            return Distribution(family, loc, scale)
        return _mixed(family, loc, scale, self.variance[j])

    def _is_alike(self) -> bool:
        """Whether the rows differ in their location alone."""
        assert self.variance is not None
        return all((each == each[:, :1]).all() for each in (self.scale, self.variance))

    def _end_to_end(self) -> tuple[Mixed, Positions]:
        """One draw's rows after another's, and which row each is."""
        parts: tuple[Any, ...] = self.loc, self.scale, self.variance, np.arange(self.loc.shape[1])
        loc, scale, variance, rows, *shapes = (
            np.broadcast_to(each, self.loc.shape).ravel()
            for each in (*parts, *self.family.shape_values)
        )
        return _mixed(self.family.with_shapes(*shapes), loc, scale, variance), rows


def _mixed(family: Family, loc: Floats, scale: Floats, variance: Floats) -> Mixed:
    sharpness = _COARSER * Mixed.sharpness_of(family, scale, variance)
    return Mixed(family, loc, scale, variance, sharpness, None)
