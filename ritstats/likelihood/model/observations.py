"""The rows as the likelihood sees them, and the one statement of their log-likelihood."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Mask
from ...data.origin import ORIGIN_ENDS, origin_width
from ...data.sample import Rows
from ...data.truncation import inside_window, window_of
from ...families import Array, Bounds, Delay, Family


class Observations(NamedTuple):
    """Each row's interval on the linear scale, and what else decided whether it was seen.

    Attributes
    ----------
    bounds : Bounds or Delay
        The latter where the origin of some row is an interval.
    window : Bounds, Delay or None
        The truncation window, which holds ``bounds``.
    shift : array or None
        A known part of the location that could not be taken off the bounds.
    """

    bounds: Any
    window: Any = None
    shift: Any = None

    @classmethod
    def read(cls, family: Family, rows: Rows, lower: Floats, upper: Floats) -> "Observations":
        """The rows' intervals and windows, with no known part of the location taken off."""
        window, width = window_of(rows), origin_width(rows)
        bounds = read_bounds(family, *inside_window(lower, upper, rows), width)
        return cls(bounds, None if window is None else read_bounds(family, *window, width))

    @property
    def is_doubly_censored(self) -> bool:
        return isinstance(self.bounds, Delay)

    def log_likelihood(self, log_prob: Callable[[Any], Array]) -> Array:
        """Each row's log-likelihood, given the family's log-probability of any bounds.

        Maximum likelihood passes values stacked with their derivatives, numpyro passes traced
        values, and predictions pass posterior draws.
        """
        value = log_prob(self.bounds)
        return value if self.window is None else value - log_prob(self.window)

    def about(self, family: Family, known: Any) -> "Observations":
        """The rows measured from a known part of the location, so that it costs no digits."""
        if not family.is_shift:
            shift = np.zeros(len(self.bounds.lower)) if self.shift is None else self.shift
            return self._replace(shift=shift + known)
        window = None if self.window is None else self.window.moved(known)
        return Observations(self.bounds.moved(known), window)

    def location(self, unknown: Array) -> Array:
        """The location that goes with ``bounds``, from the part that the fit estimates."""
        return unknown if self.shift is None else unknown + self.shift

    def take(self, rows: Any) -> "Observations":
        window = None if self.window is None else self.window.take(rows)
        shift = None if self.shift is None else self.shift[rows]
        return Observations(self.bounds.take(rows), window, shift)

    def shifted_bounds(self) -> Bounds:
        """``bounds``, less the known part of the location."""
        return self.bounds if self.shift is None else self.bounds.moved(self.shift)

    def informative(self) -> Bounds:
        """Where each row wants the unknown part of its location: ends on the window are open."""
        bounds, window = Bounds(*self.bounds[:4]), self.window
        if window is not None:
            is_exact = bounds.lower == bounds.upper
            lower = np.where((bounds.lower > window.lower) | is_exact, bounds.lower, -np.inf)
            upper = np.where((bounds.upper < window.upper) | is_exact, bounds.upper, np.inf)
            width = np.where(np.isfinite(upper - lower), bounds.width, 0.0)
            bounds = Bounds(lower, upper, width, bounds.log_measure)
        return bounds if self.shift is None else bounds.moved(self.shift)

    def finite_ends(self) -> tuple[Mask, Mask]:
        """Whether each row bounds its location from below, and whether from above."""
        bounds = self.informative()
        return bounds.lower > -np.inf, bounds.upper < np.inf


def read_bounds(family: Family, lower: Array, upper: Array, width: Any, xp: Any = np) -> Any:
    """Intervals of y on the linear scale, given the ``origin_width`` of their rows."""
    if width is None:
        return family.bounds(lower, upper, xp)
    return Delay.read(family, lower, upper, width, xp)


def read_observations(sample: Any, family: Family) -> Observations:
    """A sample's target and windows, after refusing the rows that the family rules out."""
    if ORIGIN_ENDS[0] in sample.numbers and (early := family.impossible(sample.target.upper)).any():
        raise ValueError(
            f"The event comes before the origin in {sample.name_rows(early)}, but the {family} "
            "family needs a positive delay. Give the target on the same calendar as the origin, "
            "not as time since it. If a delay can be negative, choose a family such as 'normal'."
        )
    family.check_possible(sample.target.upper, sample.name_rows)
    return Observations.read(family, sample, sample.target.lower, sample.target.upper)


def known_location(rows: Rows, family: Family) -> Any:
    """What the offset adds to the location."""
    return family.sign * rows.numbers.get("offset", 0.0)
