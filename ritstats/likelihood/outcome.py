"""The way between a target and the standardised latent variable that flexible learners fit.

y is the latent variable, moved to the target's units and cut off at the range of y. An end that
touches the range therefore says nothing about the latent variable, and is opened.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.intervals import Intervals, as_bounds
from ..data.messages import check_choice
from ..data.sample import Rows, Sample
from . import predictions
from .families import Family
from .kernel import Bounds
from .probabilistic import Distribution, ProbabilisticModel
from .quantities import Quantity

_LEAST_PILE = 5


@dataclass(frozen=True)
class Outcome:
    """y - origin follows ``family`` within ``bounds``. Latent values count spreads from centre.

    ``first_edge`` is the top of a bracket that starts on the floor, if there is one.
    """

    family: Family
    bounds: tuple[float, float]
    centre: float = 0.0
    spread: float = 1.0
    origin: float = 0.0
    first_edge: float | None = None

    def latent(self, target: Intervals) -> Bounds:
        """The intervals of the latent variable. Their likelihood stays in the target's units."""
        lower, upper = _opened(target.lower, target.upper, *self.bounds)
        ends = self.family.bounds(lower - self.origin, upper - self.origin)
        return Bounds(
            (ends.lower - self.centre) / self.spread,
            (ends.upper - self.centre) / self.spread,
            ends.width / self.spread,
            ends.log_measure - np.log(self.spread),
        )

    def distribution(self, loc: Floats, scale: Floats) -> Distribution:
        """The law of y, from the location and scale of the latent variable."""
        loc, scale = self.centre + self.spread * loc, self.spread * scale
        law = self.family, loc, scale, self.origin, *self.bounds
        return _Censored(*law) if self.first_edge is None else _EvenStart(*law, self.first_edge)

    def median(self, loc: Floats, scale: float = 1.0) -> Floats:
        """The median of y, under a symmetric law."""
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
    if (impossible := family.impossible(target.upper)).any():
        raise ValueError(
            f"The {family} family needs a positive outcome, but the target is 0 or less in "
            f"{sample.name_rows(impossible)}. Choose a family on the real line, such as 'normal'."
        )
    counts = weight if sample.weighting == "count" else None
    if isinstance(bounds, str):
        check_choice("bounds", bounds, ["auto"])
        low, high = _revealed_range(target, counts)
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
    edge = _first_edge(outcome, target, counts)
    return replace(outcome, centre=float(centre), spread=float(spread), first_edge=edge)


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


def _revealed_range(target: Intervals, counts: Floats | None) -> tuple[float, float]:
    low = _floor(target.lower, counts, starts_at_zero=True)
    high = -_floor(-target.upper, counts, starts_at_zero=False)
    return (low, high) if low < high else (-np.inf, np.inf)


def _floor(ends: Floats, counts: Floats | None, starts_at_zero: bool) -> float:
    """The least end, if rows pile up on it. Without a floor, ends thin out towards the least."""
    values, position = np.unique(ends, return_inverse=True)
    rows = np.bincount(position, counts)
    if len(values) == 1:
        return float(values[0]) if rows[0] >= _LEAST_PILE else -np.inf
    # Brackets hold a pile each, so only one that starts at 0 shows that y cannot be less.
    is_pile = rows[0] >= 3 * rows[1] or (starts_at_zero and values[0] == 0)
    return float(values[0]) if is_pile and rows[0] >= _LEAST_PILE else -np.inf


def _first_edge(outcome: Outcome, target: Intervals, counts: Floats | None) -> float | None:
    """The least upper end, if it is the top of a bracket that many rows share with the floor."""
    (low, high), edge = outcome.bounds, float(target.upper.min())
    has_floor = low > (0 if outcome.family.log else -np.inf)
    shared = (target.lower <= low) & (target.upper == edge)
    size = shared.sum() if counts is None else counts @ shared
    return edge if has_floor and low < edge < high and size >= _LEAST_PILE else None


def _opened(lower: Floats, upper: Floats, low: Any, high: Any) -> tuple[Floats, Floats]:
    return np.where(lower <= low, -np.inf, lower), np.where(upper >= high, np.inf, upper)


@dataclass(frozen=True)
class _Censored(Distribution):
    """The family, moved by ``origin``, with the mass beyond ``low`` and ``high`` put on them."""

    origin: float
    low: float
    high: float

    def value(self, quantity: Quantity) -> Floats:
        lower, upper = quantity.lower, quantity.upper
        match quantity.what:
            case "quantile":
                return np.clip(self.origin + super().value(quantity), self.low, self.high)
            case "probability":
                start = np.where(lower < self.low, -np.inf, lower)
                stop = np.where(upper >= self.high, np.inf, upper)
                outside = (upper < self.low) | (lower >= self.high)
                return np.where(outside, 0.0, np.exp(self._log_mass(start, stop)))
            case "mean":
                low, high = np.minimum(self.low, upper), np.minimum(self.high, upper)
                return self._mean_inside(np.array(-np.inf), np.array(np.inf), low, high)
        return np.clip(self._mean_inside(lower, upper, self.low, self.high), lower, upper)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        """A row wholly outside the range is scored by the latent tail, and so stays finite."""
        lower, upper = _opened(lower, upper, self.low, self.high)
        return super().log_likelihood(lower - self.origin, upper - self.origin)

    def _log_mass(self, lower: Any, upper: Any) -> Floats:
        ends = lower - self.origin, upper - self.origin
        return predictions.log_probability(self.family, self.loc, self.scale, *ends)

    def _mean_inside(self, lower: Floats, upper: Floats, low: Any, high: Any) -> Floats:
        """The mean of the latent value cut off at ``low`` and ``high``, given y's interval."""
        start, stop = np.clip(lower, low, high), np.clip(upper, low, high)
        unreached = self.family.impossible(stop - self.origin)
        ends = start - self.origin, np.where(unreached, 1.0, stop - self.origin)
        between = self.origin + predictions.impute(self.family, self.loc, self.scale, *ends)
        mean = between = np.where(unreached, stop, between)
        log_total = self._log_mass(*_opened(lower, upper, low, high))
        for edge, tail, touches in (
            (low, (-np.inf, low), lower <= low),
            (high, (high, np.inf), upper >= high),
        ):
            with np.errstate(invalid="ignore"):  # an infinite edge holds no mass
                share = np.exp(np.minimum(self._log_mass(*tail) - log_total, 0))
                mean = mean + np.where(touches & (share > 0), share * (edge - between), 0.0)
        return np.clip(mean, low, high)


@dataclass(frozen=True)
class _EvenStart(_Censored):
    """The same law, with its mass below ``edge`` spread evenly from ``low`` up to there.

    Rows in a first bracket show how much lies in it, and give no reason to put any on the floor.
    """

    edge: float

    def value(self, quantity: Quantity) -> Floats:
        low, edge, rest = self.low, self.edge, super().value
        mass = np.exp(self._log_mass(-np.inf, edge))
        if quantity.what == "quantile":
            inside = low + (edge - low) * quantity.q / np.maximum(mass, quantity.q)
            return np.where(quantity.q < mass, inside, rest(quantity))
        lower, upper = quantity.lower, quantity.upper
        start, stop = np.clip(lower, low, edge), np.clip(upper, low, edge)
        if quantity.what == "mean":
            raised = _Censored(self.family, self.loc, self.scale, self.origin, edge, self.high)
            return raised.value(quantity) - mass * (stop - low) ** 2 / (2 * (edge - low))
        above = replace(quantity, lower=np.maximum(lower, edge), upper=np.maximum(upper, edge))
        first = mass * (stop - start) / (edge - low)
        total = first + rest(replace(above, what="probability"))
        if quantity.what == "probability":
            return total
        share = np.where(upper <= edge, 1.0, first / np.maximum(total, np.finfo(float).tiny))
        return np.clip(share * (start + stop) / 2 + (1 - share) * rest(above), lower, upper)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        low, edge = self.low, self.edge
        cuts = ((low < lower) & (lower < edge)) | ((low < upper) & (upper < edge))
        density = self._log_mass(-np.inf, edge) - np.log(edge - low)
        with np.errstate(divide="ignore", invalid="ignore"):
            part = np.log(self.value(Quantity("probability", lower=lower, upper=upper)))
        own = np.where(lower == upper, density, part)
        return np.where(cuts, own, super().log_likelihood(lower, upper))
