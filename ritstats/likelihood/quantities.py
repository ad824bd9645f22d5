"""A predicted quantity by name, with the slopes that the delta method needs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..arrays import Floats
from ..data.sample import Rows
from ..numerics.basis import blocks
from ..summary import wald_limits
from . import predictions
from .covariance import Covariance
from .estimate import Estimate
from .families import Family
from .predictor import chain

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
                return predictions.quantile(family, loc, scale, self.q)
            case "probability":
                return predictions.probability(family, loc, scale, self.lower, self.upper)
            case "impute":
                return predictions.impute(family, loc, scale, self.lower, self.upper)
            case "mean" if np.all(self.upper == np.inf):
                return predictions.mean(family, loc, scale)
            case "mean":
                return predictions.restricted_mean(family, loc, scale, self.upper)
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
            return value, d_loc, d_loc * (scale * family.law.quantile(self.q))
        moved, step = self, _STEP * scale
        with np.errstate(invalid="ignore"):  # an infinite location has no slope
            if not family.log:  # about its own location, so that a far origin costs no digits
                known = np.where(np.isfinite(loc), loc, 0.0)
                moved = replace(self, lower=self.lower - known, upper=self.upper - known)
                loc = loc - known
            d_loc = moved.at(family, loc + step, scale) - moved.at(family, loc - step, scale)
            d_scale = moved.at(family, loc, scale + step) - moved.at(family, loc, scale - step)
        return value, d_loc / (2 * step), d_scale / (2 * _STEP)


def with_errors(
    quantity: Quantity, estimate: Estimate, covariance: Covariance, rows: Rows, level: float
) -> pd.DataFrame:
    """Values with delta-method errors, and limits that stay in the quantity's own range."""
    family, loc, scale = estimate.settings.family, estimate.location(rows), estimate.scale(rows)
    (value, *slopes), error = quantity.with_slopes(family, loc, scale), np.empty(len(rows))
    for part in blocks(max(len(rows), 1), len(estimate.theta)):  # a refusal needs no rows
        gradients = chain(estimate.predictors, rows, slopes, part)
        error[part] = covariance.std_errors(gradients)
    with np.errstate(all="ignore"):
        if quantity.what == "probability":
            log_p = predictions.log_probability(family, loc, scale, quantity.lower, quantity.upper)
            rest = -np.expm1(log_p)
            logit, spread = log_p - np.log(rest), np.where(error > 0, error / value / rest, 0.0)
            limits = expit(wald_limits(logit, spread, covariance.df, level))
        elif quantity.what == "scale" or (family.log and quantity.what != "location"):
            limits = value * np.exp(wald_limits(0.0, error / value, covariance.df, level))
        else:
            limits = np.array(wald_limits(value, error, covariance.df, level))
    if quantity.what in ("impute", "mean"):
        limits = np.clip(limits, quantity.lower, quantity.upper)
    table = np.column_stack([value, error, *limits])
    if quantity.what != "scale":
        table[~np.isfinite(loc), 1:] = np.nan
    return pd.DataFrame(rows.spread(table), rows.index, ["estimate", "std_error", "lower", "upper"])
