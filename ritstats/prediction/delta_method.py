"""Confidence intervals for predictions, from the covariance of an estimate."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ..arrays import Floats
from ..summary import wald_limits
from .distribution import Distribution
from .quantities import Quantity


def delta_method(
    quantity: Quantity,
    fitted: Distribution,
    spread: Callable[[list[Floats]], Floats],
    level: float,
) -> Floats:
    """As (4, n): values, their errors, and intervals that stay in the quantity's own range.

    ``spread`` takes each row's derivatives in the family's parameters. It returns as (3, n) the
    standard errors, what multiplies them in an interval, and their degrees of freedom.
    """
    family, loc, scale = fitted.family, fitted.loc, fitted.scale
    value, *slopes = quantity.with_slopes(family, loc, scale)
    std_error, factor, df = spread(slopes)
    error = std_error * factor
    with np.errstate(all="ignore"):
        if quantity.what == "probability":
            log_p = quantity.log_probability(family, loc, scale)
            rest = -np.expm1(log_p)
            logit, width = log_p - np.log(rest), np.where(error > 0, error / value / rest, 0.0)
            limits = expit(wald_limits(logit, width, df, level))
        elif quantity.what in ("scale", "hazard") or (family.log and quantity.what != "location"):
            limits = value * np.exp(wald_limits(0.0, np.where(value, error / value, 0), df, level))
        else:
            limits = np.array(wald_limits(value, error, df, level))
    if quantity.what in ("impute", "mean"):
        limits = np.clip(limits, quantity.lower, quantity.upper)
    table = np.vstack([value, std_error, *limits])
    if quantity.what != "scale":
        table[1:, ~(np.isfinite(loc) & np.isfinite(value))] = np.nan
    return table
