"""Residuals for outcomes that are known only as intervals."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from ...arrays import Floats
from ...data.messages import check_choice
from ...families import Bounds, Family, statistics
from ...numerics.arrow import as_dense
from ...sampling.variance import row_scores
from ..fitting.estimate import Estimate
from ..model.observations import Observations

KINDS = ("generalized", "quantile", "deviance", "interval", "dfbeta")


def residuals(estimate: Estimate, kind: str, random_state: Any) -> pd.Series | pd.DataFrame:
    """One residual for each row given to ``fit``; NaN for those that took no part in it."""
    check_choice("kind", kind, KINDS)
    sample = estimate.sample
    if kind == "dfbeta":
        scores = as_dense(row_scores(estimate.score_parts(estimate.theta), slice(None)))
        change = (estimate.transform @ estimate.information.solve(scores.T)).T
        change[:, ~estimate.finite] = np.nan
        if sample.weighting == "survey":
            change *= sample.row_weights[:, None]
        return pd.DataFrame(sample.spread(change), sample.index, estimate.names)
    family, observed, scale = _errors(estimate)
    bounds, window, _ = observed
    if kind == "interval":
        ends = np.column_stack([bounds.lower / scale, bounds.upper / scale])
        return pd.DataFrame(sample.spread(ends), sample.index, ["lower", "upper"])
    if kind == "generalized":
        values = statistics.impute(family, 0.0, scale, bounds.lower, bounds.upper)
        if window is not None:  # less what truncation alone would lead one to expect
            expected = statistics.impute(family, 0.0, scale, window.lower, window.upper)
            values -= expected - statistics.mean(family, 0.0, scale)
    elif kind == "quantile":
        values = _normal_scores(family, observed, scale, random_state)
    else:
        values = _deviance(family, observed, scale)
    return pd.Series(sample.spread(values), sample.index, name=kind)


def _errors(estimate: Estimate) -> tuple[Family, Observations, Floats]:
    """The rows on the linear scale, about their locations, and the family that they follow."""
    family, (bounds, window, _) = estimate.family, estimate.objective.observed
    loc, log_scale, *_ = estimate.model.parameters(estimate.theta)
    loc, scale = estimate.objective.observed.location(loc), np.exp(log_scale)
    with np.errstate(all="ignore"):
        ends = [each and family.to_linear(np, each).moved(loc) for each in (bounds, window)]
    return family.on_linear_scale(scale), Observations(*ends), scale


def _normal_scores(family: Family, rows: Observations, scale: Floats, random_state: Any) -> Floats:
    """A uniform draw between F(lower) and F(upper), as a normal score (Dunn and Smyth 1996)."""

    def log_mass(start: Any, end: Any) -> Floats:
        return statistics.log_probability(family, 0.0, scale, start, end)

    (lower, upper, *_), (least, most, *_) = rows.bounds, rows.window or (-np.inf, np.inf)
    place, inside = np.random.default_rng(random_state).random(len(lower)), log_mass(lower, upper)
    below = np.logaddexp(log_mass(least, lower), np.log1p(-place) + inside)
    above = np.logaddexp(log_mass(upper, most), np.log(place) + inside)
    tail = np.minimum(below, above) - log_mass(least, most)
    return np.where(below < above, 1.0, -1.0) * ndtri_exp(tail)


def _deviance(family: Family, rows: Observations, scale: Floats) -> Floats:
    """The signed root of twice what a row would gain from a location of its own."""

    def at(loc: Any, order: int) -> Floats:
        def term(ends: Bounds) -> Floats:
            return family.terms(ends, loc, np.log(scale), order)[order]

        return rows.log_likelihood(term)

    has_lower, has_upper = rows.finite_ends()
    bounded, bounds = has_lower & has_upper, rows.bounds
    best = np.where(
        bounded, bounds.lower - scale * family.standard.densest(bounds.width / scale), 0.0
    )
    if rows.window is not None:  # truncation moves it: search a grid, then bisect on the slope
        grid = best + scale * np.sinh(np.linspace(-4, 4, 33))[:, None]
        top = np.nan_to_num([at(each, 0) for each in grid], nan=-np.inf).argmax(axis=0)
        low, high = (np.take_along_axis(grid, np.clip(top + k, 0, 32)[None], 0)[0] for k in (-1, 1))
        for _ in range(20):
            rises = at(best := (low + high) / 2, 1) > 0
            low, high = np.where(rises, best, low), np.where(rises, high, best)
    side = np.where(bounded, np.sign(best), np.where(has_lower, 1.0, -1.0))
    return side * np.sqrt(2 * np.maximum(np.where(bounded, at(best, 0), 0.0) - at(0.0, 0), 0))
