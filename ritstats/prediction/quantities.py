"""A predicted quantity by name, with the slopes that the delta method needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats
from ..families import Family, statistics

_STEP = 1e-5


@dataclass(frozen=True)
class Quantity:
    """One of quantile, probability, impute, mean, location and scale, with its arguments.

    ``lower`` and ``upper`` are numbers, or have one entry a row.
    """

    what: str
    q: Any = 0.5
    lower: Any = -np.inf
    upper: Any = np.inf

    def at(self, family: Family, loc: Floats, scale: Floats) -> Floats:
        """The value in each row."""
        match self.what:
            case "quantile":
                return statistics.quantile(family, loc, scale, self.q)
            case "probability":
                return statistics.probability(family, loc, scale, self.lower, self.upper)
            case "impute":
                return statistics.impute(family, loc, scale, self.lower, self.upper)
            case "mean" if np.all(self.upper == np.inf):
                return statistics.mean(family, loc, scale)
            case "mean":
                return statistics.restricted_mean(family, loc, scale, self.upper)
        return loc if self.what == "location" else scale

    def take(self, rows: Any) -> "Quantity":
        """The same quantity in some of the rows."""
        lower, upper = (end[rows] if np.ndim(end) else end for end in (self.lower, self.upper))
        return replace(self, lower=lower, upper=upper)

    def follows_location(self, family: Family) -> bool:
        """Whether the value is the location plus a function of the scale."""
        unbounded = self.what in ("quantile", "mean") and np.all(self.upper == np.inf)
        return self.what == "location" or bool(unbounded and not family.log)

    def with_slopes(self, family: Family, loc: Floats, scale: Floats) -> tuple[Floats, ...]:
        """``at``, then its derivatives in the location and in the log scale."""
        value = self.at(family, loc, scale)
        if self.what == "probability":
            bounds = family.bounds(self.lower, self.upper)
            _, *slopes = family.terms(bounds, loc, np.log(scale), order=1)
            varies = (value > 0) & np.isfinite(loc)
            return value, *(value * np.where(varies, slope, 0.0) for slope in slopes)
        if self.what == "quantile":
            d_loc = np.where(np.isfinite(value), value if family.log else 1.0, np.nan)
            return value, d_loc, d_loc * (scale * family.standard.quantile(self.q))
        moved, step = self, _STEP * scale
        with np.errstate(invalid="ignore"):  # an infinite location has no slope
            if not family.log:  # about its own location, so that a far origin costs no digits
                known = np.where(np.isfinite(loc), loc, 0.0)
                moved = replace(self, lower=self.lower - known, upper=self.upper - known)
                loc = loc - known
            d_loc = moved.at(family, loc + step, scale) - moved.at(family, loc - step, scale)
            d_scale = moved.at(family, loc, scale + step) - moved.at(family, loc, scale - step)
        return value, d_loc / (2 * step), d_scale / (2 * _STEP)
