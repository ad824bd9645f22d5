"""The posterior predictive law of y: the family, mixed over the draws.

The builders here return work for ``Posterior.over_rows``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit, logit

from ..arrays import Floats
from ..data.intervals import Intervals
from ..families import Family, statistics
from ..families.kernel import Bounds, row_terms
from ..families.standard import Array, Law
from ..prediction.quantities import Quantity
from .density import compiled
from .posterior import Posterior, Work

_WORTH_COMPILING = 5_000_000  # draws times rows
_row_terms = compiled(row_terms, static_argnums=(0, 1, 5))


@dataclass(frozen=True)
class _Compiled(Family):
    """The same family with its kernel compiled, which is faster on many blocks of one shape."""

    def terms(self, bounds: Bounds, loc: Array, log_scale: Array, order: int = 2) -> list[Array]:
        with jax.enable_x64(True):
            found = _row_terms(jnp, self.standard, bounds, loc, log_scale, order)
        return [np.asarray(term) for term in found]


def _by_block(
    posterior: Posterior, n_rows: int, work: Callable[[Family, slice, Floats, Floats], Floats]
) -> Work:
    """Give ``work`` the faster form of the family, and a scale that all rows share just once."""
    family, varies = posterior.settings.family, "scale" in posterior.model.columns
    fast = _Compiled(family.name, family.standard, family.log)
    large = posterior.n_draws * n_rows > _WORTH_COMPILING

    def each(part: slice, loc: Floats, scale: Floats) -> Floats:
        is_whole = part.stop <= n_rows  # a short last block would compile again
        own = fast if large and is_whole else family
        return np.broadcast_to(work(own, part, loc, scale if varies else scale[:, :1]), loc.shape)

    return each


def values_of(posterior: Posterior, quantity: Quantity, n_rows: int) -> Work:
    """Each draw's value of a quantity."""
    return _by_block(posterior, n_rows, lambda own, part, *law: quantity.take(part).at(own, *law))


def quantiles(family: Family, q: Floats) -> Work:
    """Quantiles of the mixture, as (q, row)."""
    statistics.quantile(family, 0.0, 1.0, q)  # checks q

    def work(part: slice, loc: Floats, scale: Floats) -> Floats:
        found = [_mixture_quantile(family.standard, loc, scale, each) for each in q]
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
    impossible = family.impossible(target.upper)

    def work(own: Family, part: slice, loc: Floats, scale: Floats) -> Floats:
        values = own.log_prob(bounds.take(part), loc, np.log(scale))
        return np.where(impossible[part], -np.inf, values)

    return _by_block(posterior, len(target), work)
