"""State a loss, a penalty and constraints on a sample as terms, in well-scaled coordinates."""

from copy import copy
from dataclasses import dataclass, replace
from functools import singledispatch
from itertools import compress
from typing import Any

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array, eye_array

from .. import losses
from ..arrays import Floats, Mask
from ..data.sample import Sample
from ..numerics.arrow import Arrow, as_dense, row_norms
from ..numerics.matrix import Matrix, keep_columns
from ..numerics.separation import explain_separation, find_separation
from ..numerics.stacked import Stacked
from ..numerics.terms import Terms
from .losses import Settings
from .solver.costs import Costs, Field, join
from .solver.interior_point import solve_sparse
from .solver.repeats import find_repeats
from .solver.screening import solve
from .solver.ties import break_tie

FEWEST_SPARSE = 120  # columns; with fewer, screening a dense matrix is quicker
_OPEN = -1e100  # the target of an open end: never reached, and 0 times it is still 0


@dataclass(frozen=True)
class Solution:
    """A fit: theta in the objective's coordinates, and the coefficients in the user's."""

    theta: Floats
    params: Floats
    is_unique: bool


def linear_predictor(X: Floats, params: Floats) -> Floats:
    """The fitted values of coefficients in the design's order, with or without an intercept."""
    lead = len(params) - X.shape[1]
    return X @ params[lead:] + params[:lead].sum()


class Objective:
    """The problem on one sample, ready to be solved at any penalty.

    The target is measured from ``origin`` in units of ``unit``, and the weights average 1. With
    ``radius``, it is the half-width model of an interval-predicting loss. ``columns`` keeps only
    some of the covariates.
    """

    def __init__(
        self,
        sample: Sample,
        settings: Settings,
        penalised: bool,
        radius: bool = False,
        columns: Mask | None = None,
    ) -> None:
        self.sample, self.settings, self.penalised = sample, settings, penalised
        design, self.lower, self.upper = sample.design, sample.target.lower, sample.target.upper
        losses.refuse_open_ends(settings.loss, self.lower, self.upper, sample.name_rows)
        if radius:
            self.lower = self.upper = sample.target.width / 2
        self.weight = None if sample.weight is None else sample.weight / sample.weight.mean()
        X: Any = sample.X
        names = design.columns
        if columns is not None:
            X, names = keep_columns(X, columns), list(compress(names, columns))
        X = Matrix.of(X).toarray() if X.shape[1] < FEWEST_SPARSE else X
        self.terms = Terms(X, self.weight, design.intercept, names, not penalised)
        self.is_sparse = bool(self.terms.blocks)
        self.basis: Any = self.terms if self.is_sparse else self.terms.dense
        if not self.basis.shape[1]:
            raise ValueError("There is nothing to fit: no intercept, and every column is zero.")
        self.origin, self.unit = locate(self.lower, self.upper, design.intercept)
        # A penalised sparse design may have no inverse, and so no leverages.
        norms = np.ones(len(X)) if self.is_sparse and penalised else self.basis.squared_norms()
        self.reach = self._reach(norms)
        self.data = self._loss_terms(radius)
        targets = self.data.rows.copies(self.data.target)
        self.repeats = None if self.is_sparse else find_repeats(self.terms.dense, targets)
        self.equalities, self.inequalities = self._constraint_terms()
        if settings.loss.startswith("lm") and columns is None:
            self._refuse_separation()

    def _scaled(self, values: Floats, sign: float, out: Floats) -> None:
        np.subtract(values, self.origin, out=out)
        out *= sign / self.unit

    def _reach(self, squared_norms: Floats) -> Floats:
        return np.sqrt(squared_norms / self.basis.shape[1] + 1e-6)

    def _loss_terms(self, radius: bool) -> Costs:
        n, is_minimax = len(self.lower), self.settings.loss == "in"
        if radius:
            pieces = self.settings.radius_pieces(self.lower)
        else:
            pieces = self.settings.pieces(self.lower, self.upper, self.unit)
        target = np.empty((len(pieces), n))
        for piece, out in zip(pieces, target, strict=True):
            self._scaled(piece.points, piece.sign, out)
        np.maximum(target, _OPEN, out=target)
        signs, _, *fields = zip(*pieces, strict=True)
        weight, low, high, softness = (
            f[0] if len(set(f)) == 1 else np.repeat(f, n) for f in fields
        )
        if self.weight is not None and not is_minimax:
            weight = weight * np.tile(self.weight, len(pieces))
        # "in" has one more unknown: the largest error.
        rows = Stacked(self.basis, signs, np.zeros((0, self.basis.shape[1] + is_minimax)))
        return Costs(
            rows, target.ravel(), weight, low, high, softness, np.tile(self.reach, len(pieces))
        )

    @property
    def _loss_weight(self) -> float:
        """The total weight of the loss, against which penalties are set."""
        return 1.0 if self.settings.loss == "in" else float(len(self.sample))

    def _rule(
        self, rows: Any, target: Field, weight: float, low: float, high: float, softness: float
    ) -> Costs:
        if self.is_sparse:
            rows = csr_array(rows)
        elif rows.shape[1] < self.data.size:
            rows = np.c_[rows, np.zeros(len(rows))]
        # Rounding must shift a rule less than a row: all rules can err at once, and two nearly
        # parallel constraints magnify it.
        is_constraint = np.isinf(high) and not softness
        reach = (1e-5 if is_constraint else 0.5) / np.sqrt(self.data.size)
        return Costs(rows, np.zeros(rows.shape[0]) + target, weight, low, high, softness, reach)

    def _constraint_terms(self) -> tuple[Costs, Costs]:
        given = self.settings.constraints
        rows = given.matrix[:, : self.basis.transform.shape[0]] @ self.basis.transform
        norms = np.linalg.norm(rows, axis=1)
        norms[norms == 0] = 1
        rows, at_origin = rows / norms[:, None], given.matrix[:, 0] * self.origin
        low, high = ((limit - at_origin) / (self.unit * norms) for limit in (given.low, given.high))
        equal = given.low == given.high
        floors, ceilings = ~equal & (low > -np.inf), ~equal & (high < np.inf)
        walls = np.concatenate([rows[floors], -rows[ceilings]])
        heights = np.concatenate([low[floors], -high[ceilings]])
        if len(rows):
            free = {"bounds": (None, None), "A_eq": rows[equal], "b_eq": low[equal]}
            if linprog(np.zeros(rows.shape[1]), -walls, -heights, **free).status == 2:
                raise ValueError(
                    "No coefficients satisfy all the constraints. Relax or remove one."
                )
        return (
            self._rule(rows[equal], low[equal], self._loss_weight, -np.inf, np.inf, 0.0),
            self._rule(walls, heights, self._loss_weight, 0.0, np.inf, 0.0),
        )

    def _rules(self, alpha: float) -> Costs:
        rules = [self.equalities, self.inequalities]
        size, lead = self.basis.shape[1], int(self.basis.intercept)
        slopes = (eye_array if self.is_sparse else np.eye)(size - lead, size, k=lead)
        # A squared loss grows with the square of the target's unit, and a hinge with the unit.
        strength = alpha * self._loss_weight / (self.unit if self.data.any_soft else 1.0)
        if lasso := strength * self.settings.l1_ratio:
            rules.append(self._rule(slopes, 0.0, lasso, -1.0, 1.0, 0.0))
        if ridge := strength * (1 - self.settings.l1_ratio) * self.unit:
            rules.append(self._rule(slopes, 0.0, ridge, -np.inf, np.inf, 1.0))
        if self.settings.loss == "in":
            rules.append(self._rule(-np.eye(self.data.size)[-1:], 0.0, 1.0, 0.0, 1.0, 0.0))
        return join(*rules)

    def _refuse_separation(self) -> None:
        has_lower, has_upper = self.lower > -np.inf, self.upper < np.inf
        # A penalty limits every slope, which leaves the intercept.
        within = np.eye(self.data.size, int(self.basis.intercept)) if self.penalised else None
        fixed, limited = as_dense(self.equalities.rows), as_dense(self.inequalities.rows)
        walls = np.concatenate([-limited, fixed, -fixed])
        if found := find_separation(self.basis, has_lower, has_upper, within, walls):
            way_out = (
                "Merge or remove those rows or terms, bound the coefficients with constraints=, "
                "or add a penalty with alpha=."
                if has_lower.any() and has_upper.any()
                else "Add rows with the other bound, or close these at a value that y cannot pass."
            )
            raise ValueError(f"{explain_separation(self.sample, self.basis, found)} {way_out}")

    def tolerance(self, theta: Floats | None = None) -> float:
        """The size below which a residual is rounding error."""
        size = 1.0 if theta is None else max(1.0, float(np.linalg.norm(theta)))
        return max(1e-12, 30 * self.basis.noise) * size

    def residual(self, solution: Solution) -> Floats:
        """The residual of each of the loss's terms: exactly 0 for an end on the fit."""
        residual = self.data.residual(solution.theta)
        return np.where(np.abs(residual) <= 100 * self.tolerance(solution.theta), 0.0, residual)

    def _closeness_to_ends(self, theta: Floats) -> tuple[Arrow, Floats]:
        """The tie rule: half the mean squared distance from the fit to the rows' finite ends."""
        size, n = self.basis.shape[1], len(self.sample)
        fitted = self.basis @ theta[:size]
        count, gap = np.full_like(fitted, 0), np.full_like(fitted, 0)
        for values in (self.lower, self.upper):
            finite = np.isfinite(end := (values - self.origin) * (1 / self.unit))
            count += finite
            gap += np.where(finite, end - fitted, 0)
        weight = (1.0 if self.weight is None else self.weight) / n
        hessian, descent = self.terms.gram(count * weight), self.terms.sum_rows(gap * weight)
        if len(theta) > size:
            return Arrow.dense(np.pad(hessian.corner, (0, 1))), np.append(descent, 0)
        return hessian, descent

    def reweighted(self, factor: Floats) -> "Objective":
        """The same problem, in the same coordinates, with each row's weight multiplied."""
        twin, factor = copy(self), np.maximum(factor, 1e-12)
        twin.weight = factor if self.weight is None else factor * self.weight
        per_term = self.data.weight * np.tile(factor, len(self.data.rows.signs))
        twin.data = replace(self.data, weight=per_term)
        return twin

    def _minimise(self, data: Costs, rules: Costs, start: Floats | None) -> tuple[Floats, bool]:
        if self.is_sparse:
            return solve_sparse(data, rules, self._closeness_to_ends, self.tolerance())
        optimum = solve(data, rules, start, self.tolerance(), self.settings.solver)
        tolerance = self.tolerance(optimum.theta)
        return break_tie(data, rules, optimum, self._closeness_to_ends, tolerance)

    def solve(self, alpha: float, start: Floats | None = None) -> Solution:
        """The minimiser that the tie rule picks. ``start`` is the theta of a similar fit."""
        data = self.repeats.merge(self.data) if self.repeats else self.data
        theta, is_unique = self._minimise(data, self._rules(alpha), start)
        params = self.basis.transform @ theta[: self.basis.shape[1]]
        # A lasso's zero, or a plane that lies flat on an edge, is exactly 0 rather than 1e-17.
        params[np.abs(params) <= self.tolerance(theta) * row_norms(self.basis.transform)] = 0
        params *= self.unit
        params[0] += self.origin
        return Solution(theta, self.settings.constraints.clip(params), is_unique)


@singledispatch
def make_objective(sample: Sample, *args: Any, **options: Any) -> Objective:
    """An ``Objective``, of the kind that suits where the rows are."""
    return Objective(sample, *args, **options)


def locate(lower: Floats, upper: Floats, centre: bool) -> tuple[float, float]:
    """A robust origin and unit for the target."""
    step = max(len(lower) // 1000, 1)
    ends = np.concatenate([lower[::step], upper[::step]])
    if len(ends := ends[np.isfinite(ends)]) < 100 or ends.min() == ends.max():
        ends = np.concatenate([lower[np.isfinite(lower)], upper[np.isfinite(upper)]])
    if not len(ends):
        raise ValueError(
            "Every row is open on both sides, so the data say nothing. Check the bounds."
        )
    origin = float(np.partition(ends, len(ends) // 2)[len(ends) // 2]) if centre else 0.0
    gaps = np.abs(ends - origin)
    gaps = gaps[gaps > 0]
    return origin, float(np.partition(gaps, len(gaps) // 2)[len(gaps) // 2]) if len(gaps) else 1.0
