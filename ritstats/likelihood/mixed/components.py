"""The random effects in the user's units: their spread, and each group's own."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtri

from ...arrays import Floats
from ...families import Family
from ...summary import wald_limits
from ..inference.covariance import Uncertainty
from .effects import examples
from .estimate import MixedEstimate
from .profile import differences, profile_limit
from .requirements import is_constant
from .working import GroupCorrections

COLUMNS = ["estimate", "std_error", "lower", "upper"]
_ZERO = 1e-4  # a standard deviation, in units of the scale, that the search cannot tell from 0
_SINGULAR = 2e-3  # likewise, the least standard deviation of a factor's effects over the greatest


class Component(NamedTuple):
    """One row of the table. ``places`` are effects or, for an ICC, the factors that it sums."""

    factor: int
    kind: str
    term: str
    places: tuple[int, ...]


@dataclass(frozen=True)
class Components:
    """Standard deviations, correlations and intraclass correlations."""

    estimate: MixedEstimate

    @cached_property
    def _transform(self) -> Floats:
        effects = self.estimate.model.effects
        return block_diag(*(factor.transform for factor in effects.factors)) * effects.unit

    @cached_property
    def _order(self) -> list[int]:
        """The factors, as the formula has them."""
        factors = self.estimate.model.effects.factors
        return sorted(range(len(factors)), key=lambda j: factors[j].places[0])

    @cached_property
    def listed(self) -> list[Component]:
        model, effects, found = self.estimate.model, self.estimate.model.effects, []
        for j in self._order:
            factor, start = effects.factors[j], effects.spans[j].start
            found += [Component(j, "sd", name, (a,)) for a, name in enumerate(factor.names, start)]
            found += [
                Component(
                    j, "corr", f"{factor.names[a]}, {factor.names[b]}", (start + a, start + b)
                )
                for a, b in combinations(range(len(factor.names)), 2)
                if factor.free[b, a]
            ]
        if model.scale is not None or np.isinf(self._error_variance(self.estimate.theta)):
            return found
        for j in self._order:
            around = (
                i for i, codes in enumerate(effects.codes) if is_constant(codes, effects.codes[j])
            )
            found.append(Component(j, "icc", "", tuple(around)))
        return found

    @cached_property
    def _mean_squares(self) -> Floats:
        return self.estimate.objective.mean_squares(self.estimate.sample.row_weights)

    def _error_variance(self, theta: Floats) -> float:
        scale = float(np.exp(self.estimate.model.typical_log_scale(theta)))
        return scale**2 * standard_variance(self.estimate.model.family_at(theta), scale)

    def root(self, theta: Floats) -> Floats:
        """The map from a row's variables u to its groups' effects in the user's units."""
        model = self.estimate.model
        return self._transform @ model.effects.root(theta[model.spread])

    @np.errstate(all="ignore")
    def inner(self, component: Component, theta: Floats) -> float:
        """A variance, a correlation, or the odds of an intraclass correlation."""
        model = self.estimate.model
        if component.kind == "icc":
            root = model.effects.root(theta[model.spread])
            own = (root * (self._mean_squares @ root)).sum(axis=0)
            shared = sum(own[model.effects.spans[j]].sum() for j in component.places)
            return shared / (own.sum() - shared + self._error_variance(theta))
        rows = self.root(theta)[list(component.places)]
        lengths = np.linalg.norm(rows, axis=1)
        return lengths[0] ** 2 if component.kind == "sd" else rows[0] @ rows[1] / lengths.prod()

    @cached_property
    def values(self) -> Floats:
        """``inner`` at the estimate, exactly on its boundary where it is there but for rounding."""
        theta = self.estimate.theta
        lengths = np.linalg.norm([self.root(theta), self._transform], axis=2)
        is_zero = lengths[0] < _ZERO * lengths[1]
        found = np.array([self.inner(each, theta) for each in self.listed])
        for j, (_, kind, _, places) in enumerate(self.listed):
            if kind == "icc":
                found[j] *= found[j] > _ZERO**2
            elif is_zero[list(places)].any():
                found[j] = 0.0 if kind == "sd" else np.nan
            elif kind == "corr" and abs(found[j]) > 1 - 1e-6:
                found[j] = np.sign(found[j])
        return found

    @property
    def index(self) -> pd.MultiIndex:
        factors = self.estimate.model.effects.factors
        keys = [(factors[each.factor].name, each.kind, each.term) for each in self.listed]
        return pd.MultiIndex.from_tuples(keys, names=["group", "statistic", "term"])

    @property
    def reported(self) -> list[float]:
        return [_reported(c.kind, v) for c, v in zip(self.listed, self.values, strict=True)]

    def estimates(self, kind: str) -> pd.Series:
        """The values of one kind, by group and term."""
        found = pd.Series(self.reported, self.index, name=kind)
        return found[found.index.get_level_values(1) == kind].droplevel(1)

    @np.errstate(all="ignore")
    def table(self, uncertainty: Uncertainty, level: float) -> pd.DataFrame:
        """An estimate frame. On a boundary there is no standard error."""
        estimate, rows, lower = self.estimate, [], np.full(len(self._transform), np.nan)
        for component, value in zip(self.listed, self.values, strict=True):
            kind, error, limits = component.kind, np.nan, np.full(2, np.nan)
            if value == 0 and kind != "corr":
                limits = np.array([0, self._profile(component, 0, uncertainty, level)])
            elif abs(value) == 1 and kind == "corr":
                # Where a standard deviation may be 0, any correlation fits as well as another.
                is_free = any(lower[place] == 0 for place in component.places)
                reach = 2.0 if is_free else self._profile(component, value, uncertainty, level)
                limits = np.array([value, value * (1 - reach)])[:: -int(value)]
            elif np.isfinite(value) and uncertainty.found is not None:
                size = estimate.model.spread.stop
                gradient = differences(partial(self.inner, component), estimate.theta, size)
                error = float(np.sqrt(uncertainty.found.variances(gradient[None])[0]))
                limits = self._limits(component, value, error, gradient, uncertainty, level)
                error *= {"sd": 0.5 * value**-0.5, "icc": (1 + value) ** -2}.get(kind, 1.0)
                if uncertainty.kind == "nonrobust" and self._is_singular(component.factor):
                    error, limits = np.nan, self._widened(component, limits, level)
            if kind == "sd":
                lower[component.places] = limits[0]
            rows.append([_reported(kind, value), error, *_reported(kind, limits)])
        table = pd.DataFrame(rows, self.index, COLUMNS)
        table.attrs["level"] = level
        return table

    def _limits(
        self,
        component: Component,
        value: float,
        error: float,
        gradient: Floats,
        uncertainty: Uncertainty,
        level: float,
    ) -> Floats:
        """Fisher's z for a correlation. A variance plus the noise in a group's estimated effect is
        about a multiple of chi-squared, and its standard error says how large that sum is."""
        count: float = self.estimate.model.effects.factors[component.factor].n_groups
        corrections = uncertainty.corrections
        if component.kind == "corr":
            df = np.inf if corrections is None else max(count - 3, 1)
            return np.tanh(wald_limits(np.arctanh(value), error / (1 - value**2), df, level))
        total, df = error * np.sqrt(count / 2), float(count)
        if isinstance(corrections, GroupCorrections):
            df -= np.clip(count * (gradient @ corrections.shift) / total, 0, count - 1)
        if total < value:  # as a sandwich may have it
            total, count, df = value, count * (value / total) ** 2, df * (value / total) ** 2
        tails = np.array([1 - level, 1 + level]) / 2
        return np.maximum(value + total * (count / chdtri(df, tails) - 1), 0)

    def _is_singular(self, j: int) -> bool:
        """Whether some combination of the factor's effects has no variance, while another has."""
        model = self.estimate.model
        span, root = model.effects.spans[j], model.effects.root(self.estimate.theta[model.spread])
        deviations = np.linalg.svd(root[span, span], compute_uv=False)
        return bool(deviations[-1] < _SINGULAR * deviations[0])

    def _widened(self, component: Component, limits: Floats, level: float) -> Floats:
        """The limits of a singular factor, widened to those of the profile likelihood.

        The curvature there treats the missing variance as known to be 0, so it is too sure of the
        others. The profile is not, but makes no allowance for few groups.
        """
        least, most = (-1.0, 1.0) if component.kind == "corr" else (0.0, np.inf)

        def distance(theta: Floats) -> float:
            return self.inner(component, theta) - least

        lower, upper = limits - least
        if lower > 0:
            lower = min(lower, profile_limit(self.estimate, distance, level, 0.0))
        upper = max(upper, profile_limit(self.estimate, distance, level, most - least))
        return least + np.array([lower, upper])

    def _profile(
        self, component: Component, end: float, uncertainty: Uncertainty, level: float
    ) -> float:
        """How far the interval reaches from the boundary."""
        if uncertainty.kind != "nonrobust":
            return np.nan

        def distance(theta: Floats) -> float:
            return abs(self.inner(component, theta) - end)

        return profile_limit(self.estimate, distance, level, 2.0 if end else np.inf)

    def group_effects(self, uncertainty: Uncertainty | None = None) -> Any:
        """For each factor in turn: it, and its groups' effects as (level, effect).

        With ``uncertainty``, their standard errors follow, which count that of the coefficients.
        """
        estimate, effects = self.estimate, self.estimate.model.effects
        (mean, spread), root = estimate.posterior, self.root(estimate.theta) * estimate.family.sign
        for j in self._order:
            factor, first, own = (
                effects.factors[j],
                examples(effects.codes[j]),
                root[effects.spans[j]],
            )
            rows = replace(
                effects, Z=effects.Z[first], codes=[each[first] for each in effects.codes]
            )
            tables = [mean[rows.variables] @ own.T]
            if uncertainty is not None:
                tables.append(np.empty_like(tables[0]))
                for errors, loading in zip(tables[1].T, own, strict=True):
                    loadings, gradients = (
                        np.tile(loading, (len(first), 1)),
                        np.zeros((len(first), len(estimate.theta))),
                    )
                    gradients[:, estimate.model.predictors[0].place] = (
                        rows.matrix(loadings) @ estimate.working.absorbed
                    )
                    covariance = uncertainty.found or estimate.information.inverse()
                    errors[:] = np.sqrt(
                        spread.with_location(rows, loadings) @ loading
                        + covariance.variances(gradients)
                    )
            # A group whose rows an infinite coefficient fits perfectly keeps its prior.
            priors = np.zeros(len(own)), np.linalg.norm(own, axis=1)
            yield (
                factor,
                *(
                    np.vstack(each)[factor.fitted[:-1]]
                    for each in zip(tables, priors, strict=False)
                ),
            )


def _reported(kind: str, inner: Any) -> Any:
    return np.sqrt(inner) if kind == "sd" else 1 - 1 / (1 + inner) if kind == "icc" else inner


@np.errstate(all="ignore")
def standard_variance(family: Family, scale: float) -> float:
    """That of the standard distribution; infinite if its tails are too heavy."""
    grid = np.arange(-1200, 1201) / 40
    z = np.sinh(grid)
    mass = np.nan_to_num(np.exp(family.standard_at(scale).log_pdf(np, z)) * np.cosh(grid))
    squares = mass * (z - mass @ z / mass.sum()) ** 2
    return squares.sum() / mass.sum() if squares[-1] < 1e-6 * squares.sum() else np.inf
