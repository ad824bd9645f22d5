"""The posterior predictive law of y: the family, mixed over the draws.

The builders here return work for ``Posterior.over_rows``.
"""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from scipy.special import expit, logit

from ...arrays import Floats
from ...data.intervals import Intervals
from .. import predictions, traced
from ..families import Family
from ..laws import Law
from ..quantities import Quantity
from .posterior import Posterior, Work

_WORTH_COMPILING = 5_000_000  # draws times rows


def values_of(quantity: Quantity, family: Family) -> Work:
    """Each draw's value of a quantity."""

    def work(part: slice, loc: Floats, scale: Floats) -> Floats:
        lower, upper = (e[part] if np.ndim(e) else e for e in (quantity.lower, quantity.upper))
        return replace(quantity, lower=lower, upper=upper).at(family, loc, scale)

    return work


def quantiles(family: Family, q: Floats) -> Work:
    """Quantiles of the mixture, as (q, row)."""
    predictions.quantile(family, 0.0, 1.0, q)  # checks q

    def work(part: slice, loc: Floats, scale: Floats) -> Floats:
        found = [_mixture_quantile(family.law, loc, scale, each) for each in q]
        return family.to_target(np.reshape(found, (len(q), loc.shape[1])))

    return work


def _mixture_quantile(law: Law, loc: Floats, scale: Floats, q: float) -> Floats:
    """Newton's method on the nearer tail, inside the bracket of the draws' own quantiles."""
    each = loc + scale * law.quantile(q)
    low, high, at = each.min(axis=0), each.max(axis=0), each.mean(axis=0)
    side, tail, inverse = (1, q, 1 / scale) if q <= 0.5 else (-1, 1 - q, 1 / scale)
    tolerance, rows = 1e-4 * scale.min(axis=0), np.arange(len(at))
    for _ in range(200):
        z = (at[rows] - loc) * inverse
        with np.errstate(all="ignore"):
            density = np.exp(law.log_pdf(np, z))
            outer = density * law.mills(np, z)
            mass = np.where(np.signbit(z) == (side > 0), outer, 1 - outer).mean(axis=0)
            step = side * np.log(tail / mass) * mass / (density * inverse).mean(axis=0)
        below = side * (tail - mass) > 0
        low[rows[below]], high[rows[~below]] = at[rows[below]], at[rows[~below]]
        newton = at[rows] + step
        inside = (newton >= low[rows]) & (newton <= high[rows])
        at[rows] = np.where(inside, newton, (low[rows] + high[rows]) / 2)
        # The error after a Newton step is about the square of that step.
        left = np.where(inside, np.abs(step), 1e4 * (high - low)[rows]) > tolerance[rows]
        if not left.any():
            break
        if not left.all():
            rows, loc, inverse = rows[left], loc[:, left], inverse[:, left]
    return at


def log_likelihoods(posterior: Posterior, target: Intervals, chosen: Any = slice(None)) -> Work:
    """Each draw's log-probability of each row's interval, allowing that it may be wrong."""
    right, rate = _if_right(posterior, target), posterior.parameters.wrong_rate
    if rate is None:
        return right
    reference = posterior.model.reference_log_prob(target.lower, target.upper)
    log_right, log_wrong = np.log1p(-rate[chosen, None]), np.log(rate[chosen, None])

    def work(part: slice, loc: Floats, scale: Floats) -> Floats:
        with np.errstate(invalid="ignore"):  # a missing target stays NaN
            return np.logaddexp(log_right + right(part, loc, scale), log_wrong + reference[part])

    return work


def wrong_probabilities(posterior: Posterior, target: Intervals) -> Work:
    """The posterior probability that each fitted row's interval is wrong."""
    right, odds = _if_right(posterior, target), logit(posterior.parameters.wrong_rate)[:, None]
    reference = posterior.model.reference_log_prob(target.lower, target.upper)
    return lambda part, *law: expit(odds + reference[part] - right(part, *law)).mean(axis=0)


def _if_right(posterior: Posterior, target: Intervals) -> Work:
    family = posterior.settings.family
    with np.errstate(invalid="ignore"):
        bounds = family.bounds(target.lower, target.upper)
    impossible, varies = family.impossible(target.upper), "scale" in posterior.model.columns
    large = posterior.n_draws * len(target) > _WORTH_COMPILING

    def work(part: slice, loc: Floats, scale: Any) -> Floats:
        arguments = (bounds.take(part), loc, np.log(scale if varies else scale[:, :1]))
        if large and part.stop <= len(target):  # a short last block would compile again
            with jax.enable_x64(True):
                values = np.array(traced.log_prob(family, *arguments))
        else:
            values = family.log_prob(*arguments)
        values[:, impossible[part]] = -np.inf
        return values

    return work
