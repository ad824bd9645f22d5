"""A predicted quantity by name, with the slopes that the delta method needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..families import Family, statistics

_STEP = 1e-5


@dataclass(frozen=True)
class Quantity:
    """One of quantile, probability, hazard, impute, mean, location and scale, with its arguments.

    ``lower`` and ``upper`` are numbers, or have one entry a row. A probability or a quantile may
    be conditional on a truncation ``window``, which is a pair of such arrays. The hazard is that
    at ``lower``.
    """

    what: str
    q: Any = 0.5
    lower: Any = -np.inf
    upper: Any = np.inf
    window: Any = None

    def at(self, family: Family, loc: Floats, scale: Floats) -> Floats:
        """The value in each row."""
        match self.what:
            case "quantile" if self.window is not None:
                lower, upper = self.window
                return statistics.quantile_inside(family, loc, scale, lower, upper, self.q)
            case "quantile":
                return statistics.quantile(family, loc, scale, self.q)
            case "probability" if self.window is None:
                return statistics.probability(family, loc, scale, self.lower, self.upper)
            case "probability":
                return np.exp(self.log_probability(family, loc, scale))
            case "hazard":
                return statistics.hazard(family, loc, scale, self.lower)
            case "impute":
                return statistics.impute(family, loc, scale, self.lower, self.upper)
            case "mean" if np.all(self.upper == np.inf):
                return statistics.mean(family, loc, scale)
            case "mean":
                return statistics.restricted_mean(family, loc, scale, self.upper)
        return family.sign * loc if self.what == "location" else scale

    def log_probability(self, family: Family, loc: Floats, scale: Floats) -> Floats:
        if self.window is None:
            return statistics.log_probability(family, loc, scale, self.lower, self.upper)
        ends = (np.clip(end, *self.window) for end in (self.lower, self.upper))
        inside = statistics.log_probability(family, loc, scale, *ends)
        return inside - statistics.log_probability(family, loc, scale, *self.window)

    def take(self, rows: Any) -> "Quantity":
        """The same quantity in some of the rows."""
        lower, upper = (end[rows] if np.ndim(end) else end for end in (self.lower, self.upper))
        window = self.window and tuple(end[rows] for end in self.window)
        return replace(self, lower=lower, upper=upper, window=window)

    def follows_location(self, family: Family) -> bool:
        """Whether the value is the location plus a function of the other parameters."""
        return self.what == "location" or (self._is_of_whole_range() and not family.log)

    def _is_of_whole_range(self) -> bool:
        return self.what in ("quantile", "mean") and bool(np.all(self.upper == np.inf))

    @np.errstate(invalid="ignore")  # an infinite location has no slope
    def with_slopes(self, family: Family, loc: Floats, scale: Floats) -> list[Floats]:
        """``at``, then its derivatives in the location, log scale and shapes' coordinates."""
        value, moved, here = self.at(family, loc, scale), self, loc
        if not family.log and self.what != "location":  # so that a far origin costs no digits
            known = np.where(np.isfinite(loc), loc, 0.0)
            moved, here = (
                replace(self, lower=self.lower - known, upper=self.upper - known),
                loc - known,
            )
        shapes = zip(family.shapes, family.shape_values, strict=True)
        at = [shape.coordinate(each) for shape, each in shapes]

        def slope(shift: Any = 0.0, stretch: float = 0.0, bend: int = -1) -> Floats:
            ahead, behind = (
                moved.at(
                    family.at_coordinates([x + by * (j == bend) for j, x in enumerate(at)]),
                    here + by * shift,
                    scale * np.exp(by * stretch),
                )
                for by in (_STEP, -_STEP)
            )
            return (ahead - behind) / (2 * _STEP)

        in_shapes = [slope(bend=j) for j in range(len(at))]
        if self.what == "probability" and self.window is None and not family.scale_is_shape:
            bounds = family.bounds(self.lower, self.upper)
            _, *slopes = family.terms(bounds, loc, np.log(scale), order=1)
            varies = (value > 0) & np.isfinite(loc)
            return [value, *(value * np.where(varies, each, 0.0) for each in slopes), *in_shapes]
        if not (self._is_of_whole_range() and family.is_shift):
            return [value, slope(shift=scale) / scale, slope(stretch=1.0), *in_shapes]
        d_loc = np.where(np.isfinite(value), value if family.log else 1.0, np.nan)
        if self.what == "quantile" and not family.scale_is_shape:
            return [value, d_loc, d_loc * (scale * family.standard.quantile(self.q)), *in_shapes]
        return [value, d_loc, slope(stretch=1.0), *in_shapes]
