"""The corrected log-likelihood, with the effects among the coordinates or maximised out."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...arrays import Floats
from ...numerics.absorption import Factor, in_rows, solve_levels
from ...numerics.arrow import Arrow, as_dense
from ...sampling.variance import row_scores
from ..fitting.existence import NoMaximumError
from ..model.objective import Objective, Point
from .correction import Corrected, Correction

_MOST_PASSES = 60  # over the rows, for one value of theta
_MOST_FAILURES = 5  # values of theta at which those were too few


class Inner(NamedTuple):
    """What has been maximised out at ``theta``.

    Attributes
    ----------
    variances : list of arrays
        Of each factor's effects, over the squared scale.
    effects, follow : lists of arrays
        Absorbed effects, and their derivatives in theta.
    noise : list of arrays
        Their sampling variances, with theta and the other factors known.
    """

    theta: Floats
    value: float
    variances: Any
    effects: Any = ()
    follow: Any = ()
    noise: Any = ()

    def effects_at(self, theta: Floats) -> list[Floats]:
        if not self.follow:
            return list(self.effects)
        pairs = zip(self.effects, self.follow, strict=True)
        return [each + slopes @ (theta - self.theta) for each, slopes in pairs]


@dataclass(frozen=True, kw_only=True)
class CorrectedObjective(Objective):
    """For factors whose effects are ordinary coefficients. See ``Correction`` for the attributes.

    ``latest`` holds one ``Inner``. A copy with another model or other weights starts from it.
    """

    factors: tuple[Factor, ...]
    free: tuple[int, ...]
    hidden: tuple[float, ...]
    copies: Floats
    offset: Any = 0.0
    is_corrected: bool = True
    latest: list[Inner] = field(default_factory=list)
    is_sum_of_rows: ClassVar[bool] = False

    def has_factors_of(self, other: "CorrectedObjective") -> bool:
        """Whether both are corrected alike, so that their values can be compared."""
        pairs = zip(self.factors, other.factors, strict=False)
        return (self.is_corrected, self.free) == (other.is_corrected, other.free) and all(
            len(pd.unique(a.codes * b.count + b.codes)) == a.count for a, b in pairs
        )

    @property
    def tolerance(self) -> float:  # type: ignore[override]
        return 1e-6 * float(np.sqrt(len(self)))

    @cached_property
    def correction(self) -> Correction:
        return Correction(self, self.factors, self.free, self.hidden, self.copies, self.offset)

    @cached_property
    def _best(self) -> list[Inner]:
        start = self.latest[0] if self.latest else Inner(np.zeros(0), -np.inf, None)
        if start.variances is None and self.is_corrected:
            start = start._replace(variances=self.correction.first_variances())
        return [start._replace(value=-np.inf, follow=())]

    @property
    def inner(self) -> Inner:
        """At the best point so far, from which the next one starts."""
        return self._best[0]

    def _remember(self, inner: Inner) -> None:
        if inner.value > self.inner.value - 1e-5 * len(self):
            self._best[:] = self.latest[:] = [inner]

    def _terms(self, theta: Floats, parameters: list[Any], variances: Any) -> Corrected:
        """``Correction.at``, with variances in units of the scale."""
        if not self.is_corrected:
            return Corrected(self.ordinary_terms(parameters, order=2))
        unit = np.exp(2 * self.model.typical_log_scale(theta))
        found = self.correction.at(parameters, [each * unit for each in variances])
        return found._replace(variances=[each / unit for each in found.variances])

    def across_families(self, theta: Floats) -> float:
        """``Correction.across_families``, at the maximum."""
        if not self.is_corrected:
            return 0.0
        return self.correction.across_families(self.parameters(theta), self._variances(theta))

    def share_unplaced(self, theta: Floats) -> float:
        """The share of the effects to which truncated rows set no limit."""
        variances = np.concatenate(self._variances(theta))
        return float(np.mean(variances > 0.98 * self.correction.largest_variance))

    def _variances(self, theta: Floats) -> list[Floats]:
        unit = np.exp(2 * self.model.typical_log_scale(theta))
        return [each * unit for each in self.inner.variances]

    def ordinary_terms(self, parameters: list[Any], order: int) -> Floats:
        """``row_terms``, without the correction."""

        def work(block: Objective, rows: slice) -> Floats:
            return block.row_terms([p[rows] if p.ndim else p for p in parameters], order)

        return np.hstack(self.over_blocks(work))

    def derivatives(self, theta: Floats, order: int, moved: Any = None) -> Floats:
        parameters = self.parameters(theta)
        assert moved is None  # only smooths move rows
        stacked = self._terms(theta, parameters, self.inner.variances).stacked
        return stacked if order == 2 else stacked[: 1 + order * len(parameters)]

    def _level_sums(self, factor: Factor, slopes: list[Any]) -> Any:
        """For each level, the total of its rows' slopes times their designs."""
        filled = [np.zeros(len(self)) if each is None else each for each in slopes]
        return factor.adder(np.ones(len(self))) @ row_scores(self.model.parts(filled), slice(None))

    @np.errstate(all="ignore")
    def evaluate(self, theta: Floats) -> Point:
        parameters, variances = self.parameters(theta), self.inner.variances
        for _ in range(_MOST_PASSES):
            found = self._terms(theta, parameters, variances)
            variances = found.variances
            if not found.gain > 1e-9 * sum(self.free):
                break
        value, gradient, hessian = self.add_up(found.stacked)
        k = len(hessian.corner)
        for factor, slopes, times in found.bends:
            sums = sparse.csr_array(self._level_sums(factor, slopes))
            outer = (sums.T @ (sums * times[:, None])).tocsr()
            top = as_dense(outer[:k])
            hessian += Arrow(top[:, :k], top[:, k:], outer.diagonal()[k:])
        self._remember(Inner(theta, value + found.value, variances))
        return Point(theta, value + found.value, gradient, hessian)


@dataclass(frozen=True, kw_only=True)
class AbsorbedObjective(CorrectedObjective):
    """For factors that are not in the model's terms, which are dense. The longest comes first.

    The effects take a step of Newton's method along with theta, and further steps only while their
    error could mislead the search. ``latest`` must hold effects to start from.
    """

    def parameters(self, theta: Floats) -> list[Any]:
        loc, *others = self.model.parameters(theta)
        return [loc + in_rows(self.factors, self.inner.effects_at(theta)), *others]

    @cached_property
    def _failures(self) -> Iterator[int]:
        return itertools.count(1)

    @cached_property
    def _unit_weight(self) -> float:
        return float(self.copies.mean())

    @cached_property
    def _designs(self) -> list[Floats | None]:
        return [None if each.terms is None else each.terms[:] for each in self.model.predictors]

    def _level_sums(self, factor: Factor, slopes: list[Any]) -> Floats:
        sums = np.zeros((factor.count, self.model.size))
        for each, Z, slope in zip(self.model.predictors, self._designs, slopes, strict=True):
            if each.size and slope is not None:
                own = factor.sum(slope)[:, None] if Z is None else factor.adder(slope) @ Z
                sums[:, each.place] = own
        return sums

    @np.errstate(all="ignore")
    def evaluate(self, theta: Floats) -> Point:
        known, *others = self.model.parameters(theta)
        effects, variances = self.inner.effects_at(theta), self.inner.variances
        scale = np.exp(self.model.typical_log_scale(theta))
        reach = [np.full(len(each), 2 * scale) for each in effects]
        before = [np.zeros_like(each) for each in effects]
        for _ in range(_MOST_PASSES):
            found = self._terms(theta, [known + in_rows(self.factors, effects), *others], variances)
            point, steps, follow, gain = self._eliminate(theta, found)
            if not point.is_finite:
                return point
            gain, variances, is_cut = gain + found.gain, found.variances, False
            for k, step in enumerate(steps):
                # Each level has its own trust region, which shrinks when it overshoots.
                turned = step * before[k] < -0.25 * np.square(before[k])
                reach[k] = np.where(turned, np.maximum(np.abs(before[k]) / 2, scale / 8), reach[k])
                is_long = np.abs(step) > reach[k]
                before[k] = np.clip(step, -reach[k], reach[k])
                effects[k], is_cut = effects[k] + before[k], is_cut or bool(is_long.any())
                reach[k][is_long] *= 2
            ahead = point.gradient @ (point.hessian * -1.0).solve_positive(point.gradient)
            error = gain * min(1.0, 0.05 + np.sqrt(gain / len(self)))
            if self.model.family.has_free_error_shape:
                # Near a corner of the density, the gain is no forecast.
                error = np.inf if gain > 1 else 4 * gain
            if not is_cut and (error < 0.2 * ahead or gain < len(self) * self.tolerance**2):
                weight = -found.stacked[self.model.curvature_row(0, 0)] * self._unit_weight
                noise = [1 / np.maximum(each.sum(weight), 1e-300) for each in self.factors]
                self._remember(Inner(theta, point.value, variances, effects, follow, noise))
                return point
        may_run_away = self.model.family.shapes or self.observed.window is not None
        if may_run_away and next(self._failures) == _MOST_FAILURES:
            raise NoMaximumError(
                f"The fixed effects do not settle under the {self.model.family.name} family, as "
                "when a shape runs to a corner, or truncated groups are very small",
                "Choose a family with fewer parameters, or use random effects, as in (1 | g).",
            )
        return point._replace(value=-np.inf)

    def _eliminate(
        self, theta: Floats, found: Corrected
    ) -> tuple[Point, list[Floats], list[Floats], float]:
        """The point after a step in the effects, that step, their slopes in theta, and its gain."""
        stacked, factors, count = found.stacked, self.factors, len(self.model.predictors)
        curvature = stacked[self.model.curvature_row(0, 0)]
        if not self.model.family.standard.is_log_concave or self.observed.window is not None:
            for factor in factors:  # a level between two peaks must still climb
                is_flat = -factor.sum(curvature) < 0.05 * factor.sum(np.abs(curvature))
                np.negative(curvature, curvature, where=is_flat[factor.codes] & (curvature > 0))
        value, gradient, hessian = self.add_up(stacked)
        mixed = [stacked[self.model.curvature_row(0, j)] for j in range(count)]
        sums = [np.column_stack([self._level_sums(f, mixed), f.sum(stacked[1])]) for f in factors]
        weight = -curvature
        solved = solve_levels(factors, weight, sums)
        gains: Any = sum(one.T @ other for one, other in zip(sums, solved, strict=True))
        matrix = hessian.corner + (gains[:-1, :-1] + gains[:-1, :-1].T) / 2
        gradient, gain = gradient + gains[:-1, -1], gains[-1, -1]

        def total_sums(factor: Factor, slopes: list[Any]) -> Floats:
            """``_level_sums`` as the effects follow theta; the last column is for their step."""
            own = np.column_stack([self._level_sums(factor, slopes), np.zeros(factor.count)])
            for other, moves in zip(factors, solved, strict=True):
                if other is factor:
                    own += factor.sum(slopes[0])[:, None] * moves
                else:
                    own += factor.table(other, slopes[0]) @ moves
            return own

        if found.centred is not None:
            # That curvature resists no common move of a level's rows, so the level goes further.
            ones, total = self.correction.weight, factors[0].sum(weight)
            true = total - found.centred * self.correction.levels[0].total
            mean = total_sums(factors[0], [ones, *[None] * (count - 1)])
            further = mean * (found.centred / np.maximum(true, 1e-3 * total + 1e-300))[:, None]
            solved[0] += further
            matrix -= (further[:, :-1].T * total) @ further[:, :-1]
        for factor, slopes, times in found.bends:
            moved = total_sums(factor, slopes)
            outer = (moved.T * times) @ moved
            matrix += outer[:-1, :-1]
            gradient = gradient + outer[:-1, -1]
        point = Point(theta, value + found.value + gain / 2, gradient, Arrow.dense(matrix))
        return point, [each[:, -1] for each in solved], [each[:, :-1] for each in solved], abs(gain)
