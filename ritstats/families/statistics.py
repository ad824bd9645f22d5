"""Quantiles, probabilities and means of a family, with their arguments checked.

Everything is NumPy in float64, and broadcasts: pass one location a row, or posterior draws by
rows. ``loc`` and ``scale`` belong to log y under a log family; all else is in the target's units.
"""

import numpy as np

from .family import Family
from .kernel import Array
from .tails import quantile_by_tails


def quantile(family: Family, loc: Array, scale: Array, q: Array) -> np.ndarray:
    """The ``q`` quantile of y, for 0 < q < 1.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> quantile(get_family("normal"), 10.0, 2.0, [0.5, 0.975]).round(2)
    array([10.  , 13.92])
    """
    check_levels(q := np.asarray(q, dtype=float))
    return family.quantile(loc, scale, q)


def check_levels(q: np.ndarray) -> None:
    if not np.all((q > 0) & (q < 1)):
        raise ValueError(f"q must lie strictly between 0 and 1; got {q}.")


def quantile_inside(
    family: Family, loc: Array, scale: Array, lower: Array, upper: Array, q: Array
) -> np.ndarray:
    """The ``q`` quantile of y given that it lies between ``lower`` and ``upper``.

    With uniform ``q`` it is a random draw. It keeps its digits in either tail.
    """
    own, share = family.susceptible(family.bounds(lower, upper), loc, scale)
    if own is not family:
        q, is_cured = np.where(q < share, q / np.maximum(share, q), 0.5), q >= share
        return np.where(is_cured, np.inf, quantile_inside(own, loc, scale, lower, upper, q))
    scale = _shared(loc, scale)
    log_inside = log_probability(family, loc, scale, lower, upper)
    below = log_probability(family, loc, scale, -np.inf, lower)
    above = log_probability(family, loc, scale, upper, np.inf)
    below, above = (
        np.logaddexp(below, np.log(q) + log_inside),
        np.logaddexp(above, np.log1p(-q) + log_inside),
    )
    with np.errstate(all="ignore"):
        z = quantile_by_tails(family.standard_at(scale), below, above)
        return np.where(
            lower == upper, lower, np.clip(family.to_target(loc + scale * z), lower, upper)
        )


def log_probability(
    family: Family, loc: Array, scale: Array, lower: Array, upper: Array
) -> np.ndarray:
    """log P(lower < y <= upper), which is -inf for a single point."""
    lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
    empty = _is_empty(family, lower, upper)
    bounds = family.bounds(np.where(empty, -np.inf, lower), np.where(empty, np.inf, upper))
    return np.where(empty, -np.inf, family.log_prob(bounds, loc, np.log(_shared(loc, scale))))


def _is_empty(family: Family, lower: Array, upper: Array) -> Array:
    return (lower == upper) | family.impossible(upper)


def _shared(loc: Array, scale: Array) -> Array:
    """One number, if all rows have the same. The gamma's special functions are then found once."""
    is_each = np.size(scale) > 1 and np.shape(scale) == np.shape(loc)
    return first if is_each and np.all(scale == (first := np.ravel(scale)[0])) else scale


def probability(family: Family, loc: Array, scale: Array, lower: Array, upper: Array) -> np.ndarray:
    """P(lower < y <= upper). Open ends are infinite."""
    found = _one_tail(family, loc, scale, np.asarray(lower), np.asarray(upper))
    return np.exp(log_probability(family, loc, scale, lower, upper)) if found is None else found


def _one_tail(family: Family, loc: Array, scale: Array, lower: Array, upper: Array) -> Array | None:
    """The probability by a closed form, if there is one and all rows ask for the same tail."""
    if not family.is_shift or family.shapes or np.any(_is_empty(family, lower, upper)):
        return None
    start, stop = family.bounds(lower, upper)[:2]
    above = bool(np.all(stop == np.inf))
    end = start if above else stop
    if not (above or np.all(start == -np.inf)) or not np.isfinite(end).all():
        return None
    return family.standard_at(scale).tail((end - loc) / scale, above)


@np.errstate(all="ignore")
def hazard(family: Family, loc: Array, scale: Array, time: Array) -> np.ndarray:
    """The density at ``time`` over P(y > time). At 0 under a log family, it is the limit."""

    def log_hazard(at: Array) -> Array:
        log_density = family.log_prob(family.bounds(at, at), loc, np.log(scale))
        return log_density - log_probability(family, loc, scale, at, np.inf)

    if not (family.log and np.any(time <= 0)):
        return np.exp(log_hazard(time))
    nearer, near = (log_hazard(np.where(time > 0, time, tiny)) for tiny in (1e-300, 1e-200))
    limit = np.where(np.abs(nearer - near) > 1e-6, np.sign(nearer - near) * np.inf, nearer)
    return np.where(time < 0, 0.0, np.exp(limit))


def mean(family: Family, loc: Array, scale: Array) -> np.ndarray:
    """The mean of y.

    Raises
    ------
    ValueError
        Where it is infinite or undefined.
    """
    loc, scale = np.asarray(loc, dtype=float), np.asarray(scale, dtype=float)
    if np.logical_or(*family.has_infinite_mean(scale)).any():
        raise ValueError(
            f"y has no finite mean: {family.why_no_mean(scale)}. Predict the median or a "
            "quantile, or pass `upper` for the restricted mean of a positive outcome."
        )
    with np.errstate(all="ignore"):
        return family.mean(loc, scale)


def restricted_mean(family: Family, loc: Array, scale: Array, upper: Array) -> np.ndarray:
    """The mean of min(y, upper): for positive y, the area under P(y > t) up to ``upper``."""
    upper = np.asarray(upper, dtype=float)
    if np.any(np.isnan(upper) | family.impossible(upper)):
        least = "positive" if family.log else "a number"
        raise ValueError(f"upper must be {least} under the {family} family.")
    below = probability(family, loc, scale, -np.inf, upper)
    above = probability(family, loc, scale, upper, np.inf)
    capped = above * np.where(np.isfinite(upper), upper, 0.0)
    return below * np.where(below == 0, 0.0, impute(family, loc, scale, -np.inf, upper)) + capped


def impute(family: Family, loc: Array, scale: Array, lower: Array, upper: Array) -> np.ndarray:
    """The mean of y given that it lies between ``lower`` and ``upper``.

    Raises
    ------
    ValueError
        Where an open end leaves that mean infinite, or the family rules the interval out.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> impute(get_family("normal"), 0.0, 1.0, [0.0, 2.0], [np.inf, 2.0]).round(4)
    array([0.7979, 2.    ])
    """
    # Not broadcast yet: over posterior draws, work on the ends alone is done once a row.
    loc, scale, lower, upper = (np.asarray(x, dtype=float) for x in (loc, scale, lower, upper))
    if np.any(family.impossible(upper)):
        raise ValueError(f"The {family} family gives no probability to values of 0 or less.")
    bounds = family.bounds(lower, upper)
    below, above = family.has_infinite_mean(scale)
    if (diverges := (below & (lower == -np.inf)) | (above & (upper == np.inf))).any():
        cause = family.why_no_mean(np.where(diverges, scale, 0.0))
        raise ValueError(
            f"y has no finite mean in an open interval: {cause}. Close the open ends at a value "
            "that y cannot pass."
        )
    with np.errstate(all="ignore"):
        inside = family.mean_inside(bounds, loc, scale)
        if np.isinf(loc).any():  # it decides only the rows that are open on its side
            reached = (bounds.lower == loc) | (bounds.upper == loc)
            inside = np.where(np.isinf(loc), np.where(reached, loc, np.nan), inside)
    least = 0.0 if family.log else -np.inf
    # Rounding must not leave the interval, and an exact row returns its own value.
    return np.where(lower == upper, lower, np.clip(inside, np.maximum(lower, least), upper))
