"""A fit with fixed effects: what it counts, predicts and tells the reader."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...data.messages import list_values
from ...data.sample import Rows
from ...numerics.absorption import Factor
from ...numerics.terms import Terms
from ..fitting.estimate import Estimate
from ..model.model import Model
from .error_shape import is_skewed
from .levels import SetAside
from .objective import CorrectedObjective


@dataclass(frozen=True, kw_only=True)
class CorrectedEstimate(Estimate):
    """A fit whose plain factors have so few rows a level that it is corrected for their bias.

    Attributes
    ----------
    criterion : float
        The maximum of the corrected log-likelihood. ``llf`` is the ordinary one at the estimate.
    ordinary : Estimate or None
        The fit without the correction.
    """

    objective: CorrectedObjective
    terms: tuple[str, ...]
    criterion: float
    ordinary: Estimate | None = None

    @property
    def n_for_scale(self) -> float:
        return self.sample.n_observations - sum(self.objective.free) * self.objective.is_corrected

    @property
    def _across_families(self) -> float:
        """``criterion``, as it compares with that of another family."""
        change, weight = self.objective.across_families, float(self.sample.row_weights.mean())
        value = self.criterion + weight * change(self.theta)
        if not (is_skewed(self.family) and self.model.has_free_scale):
            return value
        # Without the terms for its skew the maximum is elsewhere, by one step of Newton's method.
        along = np.eye(1, len(self.theta))[0]
        slope = (
            weight * (change(self.theta + 0.01 * along) - change(self.theta - 0.01 * along)) / 0.02
        )
        return value + slope**2 * float(self.information.solve_positive(along)[0]) / 2

    def for_ratio(self, other: Estimate) -> Estimate:
        own = self.objective
        if isinstance(other, CorrectedEstimate) and own.has_factors_of(other.objective):
            one, two = (each.settings.family for each in (self, other))
            is_plain = not one.standard.shapes and type(one.standard) is type(two.standard)
            is_alike = is_plain or one.name == two.name
            return replace(self, llf=self.criterion if is_alike else self._across_families)
        if self.ordinary is None:
            raise ValueError(
                "A likelihood-ratio test needs the same absorb() terms and the same "
                "bias_correction in both fits. To test a factor, enter it as C(g)."
            )
        return self.ordinary

    def for_ranking(self) -> Estimate:
        """At the fitted effects, residuals are too small, which would favour a peaked family."""
        if not self.objective.is_corrected:
            return self
        change = 0.0
        if self.family.log:  # effects in units of y, as the other families measure them
            with np.errstate(all="ignore"):
                ends = np.log([self.sample.target.lower, self.sample.target.upper])
            log_y = np.ma.masked_invalid(ends).mean(axis=0).filled(0.0)
            change = self.objective.correction.change_of_units(log_y)
        return replace(
            self, llf=self._across_families + change * float(self.sample.row_weights.mean())
        )

    def notes(self) -> list[str]:
        rows = self.n_observations / self.objective.factors[0].count
        return [
            f"With {rows:.3g} rows for each level of {list_values(self.terms[:1])}, maximum "
            "likelihood would be biased, so the estimates are corrected as for absorb()."
        ]


class Effects(NamedTuple):
    """One absorbed factor, with an entry for each level that the fit was given.

    Attributes
    ----------
    means : array of shape (levels, p)
        What the factor accounts for in each column. The model's terms are what is left.
    values : array
        The effects that go with those terms: infinite if always open, NaN if undecided.
    variances : array
        Their sampling variances, with theta known.
    """

    means: Floats
    values: Floats
    variances: Floats


@dataclass(frozen=True, kw_only=True)
class AbsorbedEstimate(CorrectedEstimate):
    """A fit with ``absorb()``. Its sample lacks the rows that were set aside."""

    effects: tuple[Effects, ...]
    aside: tuple[SetAside, ...]

    @property
    def n_absorbed(self) -> int:
        return sum(self.objective.free)

    @property
    def whole_basis(self) -> Terms:
        return Terms(self.sample.X, None, True, self.sample.design.columns)

    def _levels(self, rows: Rows) -> Any:
        for grouping, codes in zip(self.sample.recipe.absorbed, rows.absorbed, strict=True):
            if (codes < 0).any():
                raise ValueError(
                    f"{grouping.term} has no effect for {rows.name_rows(codes < 0)}: the column is "
                    "absent, or the fit did not see the group. A fixed effect says nothing about "
                    f"other groups. To predict for them, fit (1 | {grouping.name}) instead."
                )
        return zip(self.effects, rows.absorbed, strict=True)

    def model_of(self, rows: Rows) -> Model:
        X = rows.X - sum(each.means[codes] for each, codes in self._levels(rows))
        return self.model.on(X, rows.matrices)

    def finite_location_scale(self, rows: Rows) -> tuple[Floats, Floats]:
        loc, scale = super().finite_location_scale(rows)
        values = np.array([each.values[codes] for each, codes in self._levels(rows)])
        # An infinite effect decides a row whatever its undecided ones are.
        values[np.isnan(values) & np.isinf(values).any(axis=0)] = 0.0
        with np.errstate(invalid="ignore"):
            return loc + values.sum(axis=0), scale

    def effects_variance(self, rows: Rows) -> Any:
        return sum(each.variances[codes] for each, codes in self._levels(rows))

    def score_parts(self, theta: Floats) -> list[tuple[Terms | None, Floats]]:
        return [(terms, slope * self._inflation) for terms, slope in super().score_parts(theta)]

    @cached_property
    def _inflation(self) -> Floats:
        """What restores the scores that an effect shrinks, unless its group lies in one cluster."""
        sample, own = self.sample, self.objective
        weight, cluster, leverage = sample.row_weights, sample.cluster, np.zeros(len(sample))
        for factor, free in zip(own.factors, own.free, strict=True):
            mass = weight / sample.copies
            if cluster is not None:
                cells, distinct = pd.factorize(cluster * factor.count + factor.codes)
                mass = Factor(cells, len(distinct)).sum(weight)[cells]
            share = mass / factor.sum(weight)[factor.codes]
            leverage += np.where(share > 1 - 1e-9, 0, share) * free / factor.count
        return 1 / np.sqrt(np.maximum(1 - leverage, 0.1))

    def reported_effects(self) -> dict[str, pd.Series]:
        """In the units of the coefficients. Every factor but the first averages 0 over the rows."""
        slopes, sign = self.params[: self.sample.X.shape[1]], self.family.sign
        found = [sign * each.values - each.means @ slopes for each in self.effects]
        found[0] += sign * self.origin
        for values, codes in list(zip(found, self.sample.absorbed, strict=True))[1:]:
            mean = np.average(values[codes], weights=self.sample.weight)
            values -= mean
            found[0] += mean
        pairs = zip(self.sample.recipe.absorbed, found, strict=True)
        return {each.name: pd.Series(values, each.labels, name="effect") for each, values in pairs}

    def facts(self) -> dict[str, str]:
        pairs = zip(self.terms, self.sample.absorbed, strict=True)
        counts = [f"{name} ({np.count_nonzero(np.bincount(at)):,} levels)" for name, at in pairs]
        ending = "bias-corrected" if self.objective.is_corrected else "not corrected for bias"
        return {"Absorbed": ", ".join([*counts, ending])}

    def notes(self) -> list[str]:
        kinds = {1: "always right-censored", -1: "always left-censored", 0: "with a single row"}
        parts = []
        for k, term in enumerate(self.terms):
            for side, kind in kinds.items():
                own = [each for each in self.aside if (each.factor, each.side) == (k, side)]
                if count := sum(each.n_groups for each in own):
                    parts.append(f"{count:,} of {term} {kind}")
        rows = sum(len(each.rows) for each in self.aside)
        note = (
            f"Groups that say nothing about the coefficients were set aside, with {rows:,} rows "
            f"in all: {'; '.join(parts)}."
        )
        return [note] * bool(parts)
