"""Residuals for outcomes that are known only as intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from ..arrays import Floats
from ..data.messages import check_choice
from ..families import Bounds, Family, statistics
from ..families.standard import ExtremeValue
from .estimate import Estimate

KINDS = ("generalized", "quantile", "deviance", "interval", "dfbeta")


def residuals(estimate: Estimate, kind: str, random_state: Any) -> pd.Series | pd.DataFrame:
    """One residual for each row given to ``fit``; NaN for those that took no part in it."""
    check_choice("kind", kind, KINDS)
    sample, objective = estimate.sample, estimate.objective
    # Everything here is on the linear scale, where a log family is its plain twin.
    family, bounds = replace(estimate.settings.family, log=False), objective.bounds
    loc = objective.location @ estimate.theta[: objective.n_location]
    scale = estimate.scale(sample)
    lower, upper = bounds.lower - loc, bounds.upper - loc
    if kind == "interval":
        ends = np.column_stack([lower, upper]) / scale[:, None]
        return pd.DataFrame(sample.spread(ends), sample.index, ["lower", "upper"])
    if kind == "dfbeta":
        influence = np.linalg.solve(estimate.information, estimate.scores(estimate.theta).T)
        change = np.where(estimate.finite, (estimate.transform @ influence).T, np.nan)
        if sample.weight is not None and sample.weighting == "survey":
            change *= sample.weight[:, None]
        return pd.DataFrame(sample.spread(change), sample.index, estimate.names)
    if kind == "generalized":
        values = statistics.impute(family, 0.0, scale, lower, upper)
    elif kind == "quantile":
        values = _normal_scores(family, lower / scale, upper / scale, random_state)
    else:
        values = _deviance(family, bounds, loc, scale)
    return pd.Series(sample.spread(values), sample.index, name=kind)


def _normal_scores(family: Family, lower: Floats, upper: Floats, random_state: Any) -> Floats:
    """A uniform draw between F(lower) and F(upper), as a normal score (Dunn and Smyth 1996)."""

    def log_mass(start: Any, end: Any) -> Floats:
        return statistics.log_probability(family, 0.0, 1.0, start, end)

    place, inside = np.random.default_rng(random_state).random(len(lower)), log_mass(lower, upper)
    below = np.logaddexp(log_mass(-np.inf, lower), np.log1p(-place) + inside)
    above = np.logaddexp(log_mass(upper, np.inf), np.log(place) + inside)
    return np.where(below < above, 1.0, -1.0) * ndtri_exp(np.minimum(below, above))


def _deviance(family: Family, bounds: Bounds, loc: Floats, scale: Floats) -> Floats:
    """The signed root of twice what a row would gain from a location of its own."""
    bounded = np.isfinite(bounds.upper - bounds.lower)
    best = bounds.width / 2
    if isinstance(family.standard, ExtremeValue):
        width = np.maximum(bounds.width / scale, 1e-300)
        best = scale * (width + np.log(-np.expm1(-width) / width))
    best = np.where(bounded, bounds.lower + best, loc)
    log_scale = np.log(scale)
    saturated = np.where(bounded, family.log_prob(bounds, best, log_scale), 0.0)
    side = np.where(bounded, np.sign(best - loc), np.where(bounds.lower > -np.inf, 1.0, -1.0))
    return side * np.sqrt(2 * np.maximum(saturated - family.log_prob(bounds, loc, log_scale), 0))
