"""Pearson's test of the observed against the expected share of each bracket.

A row that spans several brackets is shared among them as the model would share it. Pearson's
statistic is then a weighted sum of chi-squared variables, whose weights depend on the fitted
parameters (Chernoff and Lehmann 1954) and on the design. Two moments of that sum give the p-value
(Rao and Scott 1984). No covariance is inverted, so the test holds where the fit all but cancels
some of the differences, as it does when the covariates explain little.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc, fdtrc

from ...arrays import Floats, Mask
from ...data.frames import as_floats
from ...data.origin import origin_width
from ...data.sample import Sample
from ...data.truncation import inside_window, window_of
from ...families.kernel import pairs
from ...summary import Summary
from ..fitting.estimate import Estimate
from ..model.observations import Observations, known_location

_MOST_BRACKETS = 40  # in the data, beyond which fewer are chosen
_CHOSEN_BRACKETS = 10
_LEAST_EXPECTED = 5.0


@dataclass(frozen=True, repr=False)
class GoodnessOfFit:
    """The result of ``goodness_of_fit``. It prints as a table.

    Attributes
    ----------
    statistic, df, pvalue : float
        Pearson's statistic, scaled to a chi-squared distribution whose ``df`` need not be whole.
    pearson : float
        The statistic before scaling.
    table : DataFrame
        For each bracket, in each group if there are several: the ``observed`` and ``expected``
        shares, and ``z``, their difference over its standard error.
    """

    statistic: float
    df: float
    pvalue: float
    pearson: float
    table: pd.DataFrame

    def _summary(self) -> Summary:
        p = "< 0.001" if self.pvalue < 0.001 else f"= {self.pvalue:.3f}"
        facts = {"Test": f"chi2({round(self.df, 1):g}) = {self.statistic:.2f}, p {p}"}
        index = self.table.index
        labels = [f"{b.left:,.7g} to {b.right:,.7g}" for b in index.get_level_values("bracket")]
        if index.nlevels > 1:
            labels = [f"Group {g}: {label}" for (g, _), label in zip(index, labels, strict=True)]
        return Summary("Goodness of fit", facts, self.table.round(4).set_axis(labels), [])

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


class _Brackets:
    """The rows' shares of some brackets, as observed and as expected.

    Attributes
    ----------
    differences : array of shape (n, k)
    expected : array of shape (n_groups, k)
        Weighted totals.
    slopes : array of shape (n_groups * k, len(theta))
        The derivative of the expected totals less the observed.
    squares : tuple or None
        If asked for, and each row is just one bracket: the multinomial covariance of the totals,
        and the expected information.
    """

    def __init__(
        self, estimate: Estimate, edges: Floats, groups: Mask, is_model_based: bool
    ) -> None:
        self.estimate, self.groups, sample = estimate, groups, estimate.sample
        n, weight, count = len(sample), sample.row_weights, len(estimate.model.predictors)
        lower, upper = _ends(
            sample, *inside_window(sample.target.lower, sample.target.upper, sample)
        )
        lower = np.maximum(lower, edges[0])
        window = window_of(sample) or (np.full(n, -np.inf), np.full(n, np.inf))
        least, most = _ends(sample, *window)
        weights = groups * weight
        own = estimate.objective.derivatives(estimate.theta, order=1)
        observed, expected = np.zeros((2, len(edges) - 1, n))
        products, slopes = np.zeros((len(pairs(count)), n)), []
        for j, (left, right) in enumerate(pairwise(edges)):
            start, stop = np.maximum(least, left), np.minimum(most, right)
            terms = self._terms(start, stop, start < stop)
            expected[j], slope = self._share(terms, start < stop)
            observed[j] = is_inside = (lower >= left) & (upper <= right) & (upper > left)
            is_model_based &= bool(((lower == start) & (upper == stop))[is_inside].all())
            if is_model_based:
                products += [slope[a] * terms[1 + b] for a, b in pairs(count)]
            if (spans := (lower < right) & (upper > left) & ~is_inside).any():
                part = self._terms(np.maximum(lower, left), np.minimum(upper, right), spans)
                share, moved = self._share(part - own, spans)
                observed[j], slope, is_model_based = observed[j] + share, slope - moved, False
            slopes.append([self._total(slope * each) for each in weights])
        observed -= expected
        self.differences, self.expected = observed.T, weights @ expected.T
        self.slopes, self.squares = np.hstack(slopes).reshape(self.expected.size, -1), None
        if is_model_based:
            information = estimate.objective.add_up(np.vstack([own, products]))[2] * weight.mean()
            together = block_diag(*(expected * each @ expected.T for each in weights))
            self.squares = np.diag(self.expected.ravel()) - together, information

    def _total(self, slopes: Floats) -> Floats:
        """The derivative of a total in theta, from the rows' derivatives in each predictor."""
        parts = self.estimate.model.parts(slopes)
        return np.hstack([each.sum() if Z is None else Z.sum_rows(each) for Z, each in parts])

    def _terms(self, lower: Floats, upper: Floats, rows: Mask) -> Floats:
        """The log-probability of other intervals in some rows, then its derivatives."""
        estimate = self.estimate
        family, sample = estimate.model.family, estimate.sample
        lower = lower if (width := origin_width(sample)) is None else lower - width
        ends = np.where(rows, lower, -np.inf), np.where(rows, upper, np.inf)
        known = estimate.origin + known_location(sample, family)
        observed = Observations.read(family, sample, *ends).about(family, known)
        terms = replace(estimate.objective, observed=observed).derivatives(estimate.theta, order=1)
        return np.nan_to_num(terms, neginf=-1e3)

    @staticmethod
    def _share(terms: Floats, rows: Mask) -> tuple[Floats, Floats]:
        share = np.exp(np.where(rows, terms[0], -np.inf))
        return share, share * terms[1:]

    def covariance(self, merged: Floats) -> Floats:
        """That of the totals' differences, once the cells are added up by these columns."""
        slopes = merged.T @ self.slopes
        if self.squares is not None:
            multinomial, information = self.squares
            return merged.T @ multinomial @ merged - slopes @ information.solve(slopes.T)
        influence = -self.estimate.influence(slopes)
        for rows, own in zip(self.groups, np.split(merged, len(self.groups)), strict=True):
            influence[rows] += self.differences[rows] @ own
        return self.estimate.sample.sampling.covariance(influence)


def goodness_of_fit(
    estimate: Estimate, edges: Any, n_groups: int, is_model_based: bool
) -> GoodnessOfFit:
    """Compare the brackets between these edges, or the data's own, in groups of the rows."""
    sample, floor = estimate.sample, 0.0 if estimate.family.log else -np.inf
    inner = _own_edges(estimate, floor) if edges is None else _read_edges(edges)
    edges = np.concatenate([[floor], inner[(inner > floor) & (inner < np.inf)], [np.inf]])
    is_model_based &= estimate.objective.smoothing is None
    groups, weight = _by_location(estimate, n_groups), sample.row_weights
    brackets = _Brackets(estimate, edges, groups, is_model_based)
    design_effect = (weight**2 / sample.copies).sum() / weight.sum()
    starts = [_merge(each / design_effect) for each in brackets.expected]
    n_fitted = sum(each.size > 0 for each in estimate.model.predictors)
    if (n_cells := sum(map(len, starts))) <= n_fitted + len(groups):
        raise ValueError(
            f"The test needs {n_fitted + len(groups) + 1} brackets that each expect "
            f"{_LEAST_EXPECTED:g} observations or more, since the {estimate.family} family can "
            f"match the shares of fewer, but has {n_cells}. Check that any edges= are in the "
            "units of y. With covariates, n_groups=4 gives each group of rows its own brackets."
        )
    merged = block_diag(*(np.add.reduceat(np.eye(len(edges) - 1), at, axis=1) for at in starts))
    expected = brackets.expected.ravel() @ merged
    difference = ((groups * weight) @ brackets.differences).ravel() @ merged
    covariance = brackets.covariance(merged)
    pearson = float(difference**2 @ (1 / expected))
    design_df = sample.sampling.df if brackets.squares is None else np.inf
    scaled = _scale(pearson, covariance / np.sqrt(np.outer(expected, expected)), design_df)
    group = np.repeat(np.arange(len(groups)), list(map(len, starts)))
    columns = {
        "observed": (expected + difference) / (groups @ weight)[group],
        "expected": expected / (groups @ weight)[group],
        "z": difference / np.sqrt(np.maximum(np.diag(covariance), 1e-12 * expected)),
    }
    first, *rest = (pd.IntervalIndex.from_breaks([*edges[at], np.inf]) for at in starts)
    index = pd.MultiIndex.from_arrays([group + 1, first.append(rest)], names=["group", "bracket"])
    table = pd.DataFrame(columns, index if n_groups > 1 else index.droplevel("group"))
    return GoodnessOfFit(*scaled, pearson, table)


def _by_location(estimate: Estimate, count: int) -> Mask:
    """A row for each group, cut at quantiles of the fitted location. Ties may leave fewer."""
    sample = estimate.sample
    location = estimate.finite_location_scale(sample)[0]
    cuts = _quantiles(location, sample.row_weights, count)
    group = np.searchsorted(cuts, location)
    return np.unique(group)[:, None] == group


def _quantiles(values: Floats, weight: Floats, count: int) -> Floats:
    """The distinct values that cut these into ``count`` parts of about equal weight."""
    if count == 1:
        return values[:0]
    levels = np.arange(1, count) / count
    return np.unique(np.quantile(values, levels, weights=weight, method="inverted_cdf"))


def _scale(pearson: float, covariance: Floats, design_df: float) -> tuple[float, float, float]:
    """Satterthwaite's statistic, df and p-value. ``design_df`` is the covariance's own."""
    total, squares = float(np.trace(covariance)), float((covariance**2).sum())
    if total < 1e-6:
        raise ValueError(
            "The fit matches the share of every bracket whatever the family, so there is nothing "
            "to test. This happens when the intervals show no more shares than it has parameters."
        )
    df = total**2 / squares
    if np.isinf(design_df):
        return pearson * df / total, df, float(chdtrc(df, pearson * df / total))
    # Noise in a covariance spreads its eigenvalues. This undoes that for a Wishart matrix.
    df = ((design_df + 1) * df - 2) / max(design_df - df, 1e-9)
    df = float(np.clip(df, 1, len(covariance) - 1))
    return pearson * df / total, df, float(fdtrc(df, df * design_df, pearson / total))


def _ends(sample: Sample, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Bounds on y or, where the origin is an interval, on the time since that began."""
    if (width := origin_width(sample)) is None:
        return lower, upper
    # A sliver of a bracket that rounding left would be read as an exact time.
    return np.round(lower + width, 8), np.round(upper, 8)


def _own_edges(estimate: Estimate, floor: float) -> Floats:
    """The ends of the rows' intervals or, if there are many, some of their quantiles."""
    sample = estimate.sample
    ends = np.concatenate(_ends(sample, sample.target.lower, sample.target.upper))
    is_inner = (ends > floor) & (ends < np.inf)
    if len(distinct := pd.unique(ends[is_inner])) < _MOST_BRACKETS:
        return np.sort(distinct)
    return _quantiles(ends[is_inner], np.tile(sample.row_weights, 2)[is_inner], _CHOSEN_BRACKETS)


def _read_edges(edges: Any) -> Floats:
    if np.ndim(edges) != 1 or np.isnan(values := as_floats(edges, "edges")).any():
        raise ValueError(
            "edges must be a list of the values of y at which brackets meet, such as "
            "[10_000, 25_000, 50_000, 100_000]."
        )
    return np.unique(values)


def _merge(expected: Floats) -> list[int]:
    """Where each run of neighbouring brackets starts, so that every run expects enough rows."""
    starts, total = [0], 0.0
    for j, count in enumerate(expected, 1):
        if (total := total + count) >= _LEAST_EXPECTED:
            starts, total = [*starts, j], 0.0
    return starts[:-1] or [0]
