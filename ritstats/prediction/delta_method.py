"""Confidence intervals for predictions, from the covariance of an estimate."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from ..arrays import Floats
from ..families import Cured
from ..summary import wald_limits
from .distribution import Distribution
from .quantities import Quantity

Spread = Callable[[list[Floats]], Floats]
_FARTHEST_PLACE, _HALVINGS = 30.0, 28


def delta_method(quantity: Quantity, fitted: Distribution, spread: Spread, level: float) -> Floats:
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
    if quantity.what == "quantile" and isinstance(family, Cured):
        has_plateau = np.isfinite(family.logit) & np.isfinite(loc)
        if has_plateau.any():
            crossings = _where_band_crosses(quantity.q, family, fitted, spread, level)
            table[2:] = np.where(has_plateau, crossings, table[2:])
    return table


def _where_band_crosses(
    q: float, family: Cured, fitted: Distribution, spread: Spread, level: float
) -> Floats:
    """As (2, n): the times at which each edge of the distribution function's band reaches q.

    Near a plateau a quantile is far from normal, and may be infinite; the probabilities are not.
    """

    def time(place: Floats) -> Floats:
        """A place is the logit of the share of the uncured who have had the event."""
        return family.base.quantile(fitted.loc, fitted.scale, expit(place))

    def crossing(edge: int) -> Floats:
        place, step = np.zeros(len(fitted.loc)), _FARTHEST_PLACE / 2
        for _ in range(_HALVINGS):
            band = delta_method(Quantity("probability", upper=time(place)), fitted, spread, level)
            place, step = place + np.where(band[edge] < q, step, -step), step / 2
        return np.where(place > _FARTHEST_PLACE - 4 * step, np.inf, time(place))

    return np.array([crossing(3), crossing(2)])
