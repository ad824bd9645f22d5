"""Residuals for outcomes that are known only as intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri_exp

from ...arrays import Floats
from ...data.messages import check_choice
from ...data.origin import origin_width
from ...data.truncation import inside_window, window_of
from ...families import Bounds, Delay, Family, statistics
from ...families.delay import ramp_length
from ...families.delay_statistics import draw_origin
from ...families.kernel import Kind
from ...numerics.arrow import as_dense
from ...sampling.variance import row_scores
from ..fitting.estimate import Estimate
from ..model.observations import Observations, known_location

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
    observed, (loc, log_scale, *_) = (
        estimate.objective.observed,
        estimate.objective.parameters(estimate.theta),
    )
    family = estimate.model.row_family_at(estimate.theta)
    fitted = _Fitted(family, observed.location(loc), np.exp(log_scale))
    if kind == "interval":
        ends = np.column_stack([end / fitted.scale for end in fitted.errors(observed.bounds)[:2]])
        return pd.DataFrame(sample.spread(ends), sample.index, ["lower", "upper"])
    if kind == "generalized":
        values = fitted.mean_error(observed.bounds)
        if observed.window is not None:  # less what truncation alone would lead one to expect
            values -= fitted.mean_error(observed.window) - fitted.usual_error()
    elif kind == "quantile":
        generator = np.random.default_rng(random_state)
        if observed.is_doubly_censored:
            loc = loc + estimate.origin + known_location(sample, family)
            fitted = _Fitted(family, loc, fitted.scale)
            observed = _at_random_origins(estimate, fitted, generator)
        values = _normal_scores(fitted, observed, generator)
    else:
        values = _deviance(fitted, observed, estimate.objective.is_mixture)
    return pd.Series(sample.spread(values), sample.index, name=kind)


@dataclass(frozen=True)
class _Fitted:
    """The family in each fitted row."""

    family: Family
    loc: Floats
    scale: Any

    @np.errstate(all="ignore")
    def errors(self, bounds: Bounds | Delay) -> Bounds:
        """The ends on the linear scale, about their locations."""
        return self.family.to_linear(np, Bounds(*bounds[:4])).moved(self.loc)

    @property
    def uncured(self) -> Family:
        return getattr(self.family, "base", self.family)

    def usual_error(self) -> Floats:
        return statistics.mean(self.uncured.on_linear_scale(self.scale), 0.0, self.scale)

    def mean_error(self, bounds: Any) -> Floats:
        """The mean error given the bounds. Those who are cured have the usual one."""
        own, loc, scale = self.uncured, self.loc, self.scale

        def mean_inside(piece: Bounds, kind: Kind = "any") -> Floats:
            lower, upper, *_ = self.errors(piece)
            linear = own.on_linear_scale(scale)
            return lower if kind == "exact" else statistics.impute(linear, 0.0, scale, lower, upper)

        def evaluate(piece: Bounds, kind: Kind) -> list[Floats]:
            return [own.terms(piece, loc, np.log(scale), 0, kind)[0], mean_inside(piece, kind)]

        if isinstance(bounds, Delay):
            mean = bounds.integrate(evaluate, 1, np, own, loc, np.log(scale))[1]
        else:
            mean = mean_inside(bounds)
        if own is self.family:
            return mean
        share = self.family.susceptible(bounds, loc, scale)[1]
        return share * mean + (1 - share) * self.usual_error()


def _at_random_origins(
    estimate: Estimate, fitted: _Fitted, generator: np.random.Generator
) -> Observations:
    """The rows as ordinary intervals, each measured from a draw of its origin."""
    sample, width = estimate.sample, origin_width(estimate.sample)
    lower, upper = inside_window(sample.target.lower, sample.target.upper, sample)
    early = draw_origin(fitted.family, fitted.loc, fitted.scale, lower, upper, width, generator)
    is_exact = (ramp_length(lower, upper, width) == 0) & (width != 0)
    ends = lower + early, np.where(is_exact, lower + early, upper + (early - width))
    bounds, window = fitted.family.bounds, window_of(sample)
    seen = None if window is None else bounds(window[0] + early, window[1] + (early - width))
    return Observations(bounds(*ends), seen)


def _normal_scores(fitted: _Fitted, rows: Observations, generator: np.random.Generator) -> Floats:
    """A uniform draw between F(lower) and F(upper), as a normal score (Dunn and Smyth 1996)."""
    family = fitted.family.on_linear_scale(fitted.scale)

    def log_mass(start: Any, end: Any) -> Floats:
        return statistics.log_probability(family, 0.0, fitted.scale, start, end)

    lower, upper, *_ = fitted.errors(rows.bounds)
    least, most, *_ = fitted.errors(rows.window) if rows.window else (-np.inf, np.inf)
    place, inside = generator.random(len(lower)), log_mass(lower, upper)
    below = np.logaddexp(log_mass(least, lower), np.log1p(-place) + inside)
    above = np.logaddexp(log_mass(upper, most), np.log(place) + inside)
    tail = np.minimum(below, above) - log_mass(least, most)
    return np.where(below < above, 1.0, -1.0) * ndtri_exp(tail)


def _deviance(fitted: _Fitted, rows: Observations, is_mixture: bool) -> Floats:
    """The signed root of twice what a row would gain from a location of its own."""
    family, scale = fitted.family, fitted.scale

    def at(shift: Any, order: int) -> Floats:
        def term(ends: Bounds) -> Floats:
            return family.terms(ends, fitted.loc + shift, np.log(scale), order)[order]

        return rows.log_likelihood(term)

    has_lower, has_upper = rows.finite_ends()
    bounded, bounds = has_lower & has_upper, fitted.errors(rows.bounds)
    densest = bounds.lower - scale * family.standard_at(scale).densest(bounds.width / scale)
    best = np.where(bounded, densest, 0.0)
    if is_mixture:  # even an open row may have a best location, or a probability that stays below 1
        best, bounded = (
            np.where(bounded, best, np.nan_to_num(bounds.nearer_end(), neginf=0)),
            has_lower | has_upper,
        )
    if rows.window is not None or is_mixture:  # search a grid, then bisect on the slope
        grid = best + scale * np.sinh(np.linspace(-4, 4, 33))[:, None]
        top = np.nan_to_num([at(each, 0) for each in grid], nan=-np.inf).argmax(axis=0)
        low, high = (np.take_along_axis(grid, np.clip(top + k, 0, 32)[None], 0)[0] for k in (-1, 1))
        for _ in range(20):
            rises = at(best := (low + high) / 2, 1) > 0
            low, high = np.where(rises, best, low), np.where(rises, high, best)
    side = np.where(bounded, np.sign(best), np.where(has_lower, 1.0, -1.0))
    return side * np.sqrt(2 * np.maximum(np.where(bounded, at(best, 0), 0.0) - at(0.0, 0), 0))
