"""Each statistic of a mixture, with its linearisation.

To first order, a statistic moves as the group's mean of some function of y, its influence function.
Standard errors follow from that function's mean in each row, and from how the parameters move it.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit, xlogy

from ...arrays import Floats
from ...data.survey.sampling import group_adder
from ..distribution import Predictive
from ..statistic_names import Statistic
from ..uncertainty import Asymptotic
from .axis import Axis, Grid
from .mixture import Mixture, Term

_TIE = 1e-11  # by which rounding may miss a level that the weights reach exactly
_SMALL_STEP = 1e-4


class Linear(NamedTuple):
    """A statistic moves as its group's mean of ``own``.

    With a relative poverty line, add ``loading`` times the whole population's mean of ``shared``.
    """

    own: Term
    shared: Term | None = None
    loading: Any = None


class Found(NamedTuple):
    """A statistic in each group. Posterior draws never call ``linearise``."""

    value: Floats
    linearise: Callable[[], Linear]


class Functionals:
    """The statistics of one mixture, which share their quantiles and mean.

    ``is_positive`` says that y is, and a ``tolerance`` near 1e-5 gives about eight digits.
    """

    def __init__(self, mixture: Mixture, is_positive: bool, tolerance: float) -> None:
        self.mixture, self.is_positive, self.tolerance = mixture, is_positive, tolerance
        self._quantiles: dict[tuple[float, bool], Floats] = {}

    def find(self, statistic: Statistic) -> Found:
        mixture = self.mixture
        match statistic.kind:
            case "mean":
                return self._mean_of(mixture.mean(statistic.upper))
            case "probability":
                return self._mean_of(mixture.probability(statistic.lower, statistic.upper))
            case "cure":
                return self._mean_of(mixture.cure())
            case "quantile":
                (q,) = statistic.q
                return Found(self._quantile(q), lambda: Linear(self._quantile_term(q)))
            case "quantile_ratio":
                return self._quantile_ratio(statistic)
            case "gini":
                return self._gini()
            case "theil":
                return self._theil()
        return self._poverty(statistic)

    def _mean_of(self, term: Term) -> Found:
        return Found(self.mixture.mean_of(term), lambda: Linear(term))

    def _combine(self, *parts: tuple[Floats, Term]) -> Term:
        """The sum of terms, each times a number for each group."""
        group, atoms = self.mixture.group, self.mixture.atoms

        def function(rows: Predictive) -> Any:
            return sum(factor[group] * term.function(rows) for factor, term in parts)

        return Term(function, np.sum([f[atoms.group] * term.atoms for f, term in parts], axis=0))

    @cached_property
    def _axis(self) -> Axis:
        return Axis.of(self.mixture, self.is_positive)

    def _above(self, y: Floats) -> Floats:
        return self.mixture.mean_of(self.mixture.probability(y))

    def _solve(self, q: Any, pooled: bool, tolerance: float) -> Floats:
        if not pooled:
            return self._axis.solve(self._above, 1 - q + _TIE, tolerance)
        axis, pool = self._axis, self.mixture.groups.pooled
        axis = Axis(pool(axis.centre), pool(axis.spread), axis.is_log)
        return axis.solve(lambda y: pool(self._above(y)), 1 - q + _TIE, tolerance)

    def _quantile(self, q: float, pooled: bool = False) -> Floats:
        """The least y at which the distribution function reaches q."""
        if (q, pooled) not in self._quantiles:
            atoms, groups = self.mixture.atoms, self.mixture.groups
            found = self._solve(q, pooled, 1e-11 if len(atoms.value) else self.tolerance**2)
            gap = found[atoms.group] - atoms.value
            unit = self._axis.spread * (found if self.is_positive else 1.0)
            on = np.flatnonzero((gap >= 0) & (gap < 1e-9 * unit[atoms.group]))
            if self.mixture.is_rough:  # so that a step at a round number is found exactly
                digits = 10 ** -np.floor(np.log10(1e-8 * (groups.pooled(unit) if pooled else unit)))
                found = np.where(np.isfinite(found), np.round(found * digits) / digits, found)
            size = len(groups) // groups.n_copies if pooled else 1  # groups with one quantile
            found.reshape(-1, size)[atoms.group[on] // size] = atoms.value[on, None]
            self._quantiles[q, pooled] = found
        return self._quantiles[q, pooled]

    def _density(self, y: Floats, step: Any) -> Floats:
        low, high = (self._axis.y(self._axis.u(y) + by) for by in (-step, step))
        return (self._above(low) - self._above(high)) / (high - low)

    def _quantile_term(self, q: float, pooled: bool = False) -> Term:
        """The probability above the quantile, over the density there."""
        y, groups = self._quantile(q, pooled), self.mixture.groups
        if self.mixture.is_rough:  # Woodruff's method: the slope across a confidence interval of q
            n = groups.n_effective
            n = 1 / groups.pooled(groups.size / n) if pooled else n
            step = 1.96 * np.sqrt(q * (1 - q) / n)
            if self.mixture.has_steps and not pooled:
                step = np.fmax(step, self._margin_of_share(y))
            step = np.minimum(step, 0.99 * min(q, 1 - q))
            high, low = (self._solve(q + by, pooled, 1e-6) for by in (step, -step))
            slope = (high - low) / (2 * step)
            if self.mixture.has_steps:  # a few long steps are lopsided, so lean to the longer side
                slope = (slope + np.maximum(high - y, y - low) / step) / 2
        else:
            density = self._density(y, _SMALL_STEP)
            slope = 1 / (groups.pooled(density) if pooled else density)
        return self._combine((slope, self.mixture.probability(y)))

    def _margin_of_share(self, y: Floats) -> Any:
        """Half the width of a 95% interval for the share above y, if the fit can say."""
        mixture, fitted = self.mixture, self.mixture.rows
        if not isinstance(fitted, Asymptotic):
            return 0.0
        weights = group_adder(mixture.group, len(mixture.groups), mixture.share)
        gradients = fitted.gradient(mixture.probability(y).function, weights)
        factor, df = fitted.correction(gradients)
        return factor * stdtrit(df, 0.975) * np.sqrt(fitted.variances(gradients))

    def _quantile_ratio(self, statistic: Statistic) -> Found:
        top, bottom = map(self._quantile, statistic.q)
        _need_positive(np.minimum(top, bottom), statistic.label, "quantiles")

        def linearise() -> Linear:
            above, below = map(self._quantile_term, statistic.q)
            return Linear(self._combine((1 / bottom, above), (-top / bottom**2, below)))

        return Found(top / bottom, linearise)

    def _poverty(self, statistic: Statistic) -> Found:
        """The rate is P(y <= line), and the gap the mean of max(1 - y / line, 0)."""
        mixture, line = self.mixture, np.full(len(self.mixture.groups), statistic.line)
        if statistic.is_relative:
            line *= self._quantile(0.5, pooled=True)
            _need_positive(np.where(np.isinf(line), 0, line), "A relative line", "median")
        poor = mixture.probability(-np.inf, line)
        is_rate = statistic.kind == "poverty_rate"
        term = poor if is_rate else self._combine((-1 / line, mixture.mean(line)))
        value = mixture.mean_of(term) if is_rate else np.maximum(1 + mixture.mean_of(term), 0)

        def linearise() -> Linear:
            if not statistic.is_relative:
                return Linear(term)
            if is_rate:
                wide = 0.5 * mixture.groups.n_effective**-0.2
                slope = self._density(line, wide if mixture.is_rough else _SMALL_STEP)
            else:
                slope = (mixture.mean_of(poor) - value) / line
            return Linear(term, self._quantile_term(0.5, pooled=True), statistic.line * slope)

        return Found(value, linearise)

    def _positive_mean(self, name: str) -> tuple[Floats, Term]:
        term = self.mixture.mean()
        mean = self.mixture.mean_of(term)
        _need_positive(mean, name, "mean")
        return mean, term

    def _gini(self) -> Found:
        """The integral of F (1 - F), which is half the mean difference, over the mean."""
        mixture, (mean, mean_term) = self.mixture, self._positive_mean("The Gini coefficient")
        whole = mixture.total(np.ones(len(mixture.group)))[:, None, None]
        grid = self._axis.grid(mixture, lambda _, above: above * (whole - above), self.tolerance)
        integral, weights, at_atoms = _half_mean_difference(grid, whole[:, 0], mixture)

        def linearise() -> Linear:
            term = Term(mixture.weighted_survival(grid.points, weights), at_atoms)
            return Linear(self._combine((1 / mean, term), (-integral / mean**2, mean_term)))

        return Found(integral / mean, linearise)

    def _theil(self) -> Found:
        """The mean of r log r for r = y / mean, which is the integral of (1 + log r) (1 - F)."""
        mixture, (mean, mean_term) = self.mixture, self._positive_mean("The Theil index")
        if (negative := 1 - self._above(np.full(len(mean), -1e-300)).min()) > 1e-6:
            raise ValueError(
                f"The Theil index needs y of 0 or more, but the fit puts {100 * negative:.2g}% of "
                "a group below 0. Choose a family for log y, such as 'lognormal'."
            )

        def slope(y: Floats) -> Floats:
            return ((1 + np.log(y.T / mean)) / mean).T

        axis = self._axis if self.is_positive else Axis.of(mixture, is_log=True)
        grid = axis.grid(mixture, lambda y, above: slope(y) * above, self.tolerance / 10)
        weights, ratio = (
            slope(grid.points) * grid.width,
            mixture.atoms.value / mean[mixture.atoms.group],
        )
        at_atoms = xlogy(ratio, ratio)
        value = (weights * grid.above).sum(axis=1) + mixture.total(0 * mixture.share, at_atoms)

        def linearise() -> Linear:
            term = Term(mixture.weighted_survival(grid.points, weights), at_atoms)
            return Linear(
                self._combine((np.ones(len(mean)), term), (-(value + 1) / mean, mean_term))
            )

        return Found(value, linearise)


def _half_mean_difference(
    grid: Grid, whole: Floats, mixture: Mixture
) -> tuple[Floats, Floats, Floats]:
    """The integral of F (1 - F), its slope in 1 - F in each cell, and that summed up to each atom.

    Within a cell, F changes only at the atoms, so exact rows give the sample's own value.
    """
    above, atoms = grid.above, mixture.atoms
    integral = (grid.width * above * (whole - above)).sum(axis=1)
    weights, at_atoms = grid.width * (whole - 2 * above), np.empty(len(atoms.value))
    for group, own in _members(atoms.group):
        edges = grid.start[group] + np.append(0, np.cumsum(grid.width[group]))
        mass = -np.diff(above[group], prepend=whole[group], append=0)
        order = np.argsort(points := np.append(edges, atoms.value[own]))
        beyond = np.cumsum(np.append(mass, atoms.share[own])[order][:0:-1])[::-1]
        gaps, running = np.diff(points[order]), np.zeros(len(points))
        integral[group] = gaps @ (beyond * (1 - beyond))
        running[order[1:]] = np.cumsum(gaps * (1 - 2 * beyond))
        running -= running[0]
        weights[group], at_atoms[own] = np.diff(running[: len(edges)]), running[len(edges) :]
    return integral, weights, at_atoms


def _members(group: Any) -> Iterable[tuple[int, Any]]:
    order = np.argsort(group, kind="stable")
    names, starts = np.unique(group[order], return_index=True)
    return zip(names, np.split(order, starts[1:]), strict=False)


def _need_positive(values: Floats, name: str, what: str) -> None:
    if (values <= 0).any():
        raise ValueError(
            f"{name} needs a finite, positive {what} of y, but the fit gives {values.min():.4g}. "
            "If y cannot be negative, choose a family for log y, such as 'lognormal'."
        )
