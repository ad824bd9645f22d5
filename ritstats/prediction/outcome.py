"""The way between a target and the standardised latent variable that flexible learners fit.

y is the latent variable, moved to the target's units and cut off at the range of y. An end that
touches the range therefore says nothing about the latent variable, and is opened.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.intervals import Intervals
from ..data.messages import check_choice
from ..data.ranges import as_bounds
from ..data.sample import Rows, Sample
from ..families import Bounds, Family
from .base import ProbabilisticModel
from .bounded import CutOff, TruncatedEnds, opened
from .distribution import Distribution
from .end_brackets import end_bracket_edges, revealed_range
from .quantities import Quantity


@dataclass(frozen=True)
class Outcome:
    """y - origin follows ``family`` within ``bounds``. Latent values count spreads from centre.

    ``first_edge`` is the top of a bracket that starts on the floor, if there is one, and
    ``last_edge`` the bottom of one that ends on the ceiling.
    """

    family: Family
    bounds: tuple[float, float]
    centre: float = 0.0
    spread: float = 1.0
    origin: float = 0.0
    first_edge: float | None = None
    last_edge: float | None = None

    def latent(self, target: Intervals) -> Bounds:
        """The intervals of the latent variable. Their likelihood stays in the target's units."""
        lower, upper = opened(target.lower, target.upper, *self.bounds)
        ends = self.family.bounds(lower - self.origin, upper - self.origin)
        return Bounds(
            (ends.lower - self.centre) / self.spread,
            (ends.upper - self.centre) / self.spread,
            ends.width / self.spread,
            ends.log_measure - np.log(self.spread),
        )

    def distribution(self, loc: Floats, scale: Floats) -> Distribution:
        """The distribution of y, from the location and scale of the latent variable."""
        loc, scale = self.centre + self.spread * loc, self.spread * scale
        law = self.family, loc, scale, self.origin, *self.bounds
        first, last = self.first_edge, self.last_edge
        if first is None and last is None:
            return CutOff(*law)
        return TruncatedEnds(
            *law, -np.inf if first is None else first, np.inf if last is None else last
        )

    def median(self, loc: Floats, scale: float = 1.0) -> Floats:
        """The median of y, under a symmetric family."""
        return self.distribution(loc, np.full_like(loc, scale)).value(Quantity("quantile", 0.5))

    def describe_range(self) -> dict[str, str]:
        """The range as a fact of a summary, if there is one."""
        low, high = self.bounds
        return {"Range of y": f"{low:g} to {high:g}"} if np.isfinite(self.bounds).any() else {}


class LatentModel(ProbabilisticModel):
    """Base of the estimators whose ``_location_scale`` is that of the latent variable."""

    fit_intercept = True
    _outcome_: Outcome

    @property
    def bounds_(self) -> tuple[float, float]:
        """The range of y that the fit used, with an infinite end where there is none."""
        self._check_fitted()
        return self._outcome_.bounds

    def _distribution(self, rows: Rows) -> Distribution:
        return self._outcome_.distribution(*self._location_scale(rows))


def read_outcome(sample: Sample, family: Family, bounds: Any) -> Outcome:
    """Find the range, and a centre and spread that a few wild ends do not move."""
    target, weight = sample.target, sample.row_weights
    family.check_possible(target.upper, sample.name_rows)
    counts = weight if sample.weighting == "count" else None
    if isinstance(bounds, str):
        check_choice("bounds", bounds, ["auto"])
        low, high = revealed_range(target, counts)
    else:
        low, high = as_bounds(bounds)
        if (outside := (target.upper < low) | (target.lower > high)).any():
            raise ValueError(
                f"The target lies outside the bounds ({low:g}, {high:g}) in "
                f"{sample.name_rows(outside)}. Widen the bounds."
            )
    outcome = Outcome(family, (low, high))
    ends = outcome.latent(target)
    if isinstance(bounds, str) and _why_no_answer(ends):  # as when y takes just two values
        outcome = Outcome(family, (-np.inf, np.inf))
        ends = outcome.latent(target)
    if cause := _why_no_answer(ends):
        raise ValueError(cause)
    both = np.concatenate([ends.lower, ends.upper])
    values, weight = both[np.isfinite(both)], np.tile(weight, 2)[np.isfinite(both)]
    first, centre, third = weighted_quantiles(values, weight, [0.25, 0.5, 0.75])
    mean_distance = np.average(np.abs(values - centre), weights=weight)
    # Ties can leave no distance between the quartiles, and a constant has no units at all.
    spread = (third - first) / 1.349 or mean_distance or abs(centre) * 1e-6 or 1e-6
    edges = end_bracket_edges(target, counts, *outcome.bounds)
    return Outcome(family, outcome.bounds, float(centre), float(spread), 0.0, *edges)


def weighted_quantiles(values: Floats, weight: Floats, levels: Any) -> Floats:
    """Quantiles that are values themselves, so that a count equals copies of its row."""
    return np.quantile(values, levels, weights=weight, method="inverted_cdf")


def _why_no_answer(ends: Bounds) -> str | None:
    for side, end in (("upper", ends.upper), ("lower", ends.lower)):
        if not np.isfinite(end).any():
            return (
                f"No row has a finite {side} end inside the range of y, so the data set no {side} "
                "limit on any prediction. Add rows that have one."
            )
    both = np.concatenate([ends.lower, ends.upper])
    if np.ptp(both[np.isfinite(both)]) == 0 and not (ends.lower == ends.upper).any():
        return (
            "All rows share one threshold, so the data say on which side of it y lies but not how "
            "far. Use a classifier, or LikelihoodRegressor with fixed_scale."
        )
    return None
