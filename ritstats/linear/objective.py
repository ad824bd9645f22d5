"""State a loss, a penalty and constraints on a sample as terms, in well-scaled coordinates."""

from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linprog

from .. import losses
from ..arrays import Floats
from ..data.sample import Sample
from ..numerics.basis import Basis
from ..numerics.separation import explain_separation, find_separation
from ..numerics.stacked import Stacked
from .constraints import Constraints
from .repeats import find_repeats
from .screening import solve
from .terms import Field, Terms, join
from .ties import break_tie

_OPEN = -1e100  # the target of an open end: never reached, and 0 times it is still 0
# How much of the squared error of the centre, and of the radius, each interval model's loss holds.
INTERVAL_MODELS = {"crm": 1.0, "rann": 2.0, "sinn": 0.5}


@dataclass(frozen=True)
class Settings:
    """The estimator's arguments, checked."""

    loss: str
    margin: float
    huber_delta: float
    l1_ratio: float
    constraints: Constraints
    solver: str | None

    def row_losses(self, prediction: Floats, lower: Floats, upper: Floats) -> Floats:
        """The loss of each row, in the user's units."""
        options = {"margin": self.margin} if self.loss.startswith("lm") else {}
        options |= {"delta": self.huber_delta} if self.loss.endswith("huber") else {}
        return losses.get(self.loss)(prediction, lower, upper, **options)

    def mean_loss(self, prediction: Floats, sample: Sample) -> float:
        """What the fit minimises, apart from the penalty."""
        each = self.row_losses(prediction, sample.target.lower, sample.target.upper)
        return float(each.max() if self.loss == "in" else np.average(each, weights=sample.weight))


@dataclass(frozen=True)
class Solution:
    """A fit: theta in the objective's coordinates, and the coefficients in the user's."""

    theta: Floats
    params: Floats
    is_unique: bool


class Objective:
    """The problem on one sample, ready to be solved at any penalty.

    The target is measured from ``origin`` in units of ``unit``, and the weights average 1. With
    ``radius``, it is the half-width model of an interval-predicting loss.
    """

    def __init__(
        self, sample: Sample, settings: Settings, penalised: bool, radius: bool = False
    ) -> None:
        self.sample, self.settings, self.penalised = sample, settings, penalised
        design, self.lower, self.upper = sample.design, sample.target.lower, sample.target.upper
        losses.refuse_open_ends(settings.loss, self.lower, self.upper, sample.name_rows)
        if radius:
            self.lower = self.upper = sample.target.width / 2
        self.weight = None if sample.weight is None else sample.weight / sample.weight.mean()
        self.basis = Basis(sample.X, self.weight, design.intercept, design.columns, not penalised)
        if not self.basis.shape[1]:
            raise ValueError("There is nothing to fit: no intercept, and every column is zero.")
        self.origin, self.unit = _locate(self.lower, self.upper, design.intercept)
        self.reach = np.sqrt(self.basis.squared_norms() / self.basis.shape[1] + 1e-6)
        self.data = self._loss_terms(radius)
        self.repeats = find_repeats(self.basis, self.data.rows.copies(self.data.target))
        self.equalities, self.inequalities = self._constraint_terms()
        if settings.loss.startswith("lm"):
            self._refuse_separation()

    def _scaled(self, values: Floats, sign: float, out: Floats) -> None:
        np.subtract(values, self.origin, out=out)
        out *= sign / self.unit

    def _loss_terms(self, radius: bool) -> Terms:
        loss, n = self.settings.loss, len(self.sample)
        rule, _, base = loss.partition("_")
        low: Field
        signs: tuple[float, ...]
        if rule in ("lm", "in") or loss == "avgl_mae":  # the last is lm plus a constant
            # One term for each end. An upper end is a lower end of the mirrored problem.
            signs, points = (1.0, -1.0), [self.lower, self.upper][:: -1 if rule == "in" else 1]
            low, high = 0.0, np.inf if loss in ("lm_squared", "in") else 1.0
            share, softness = 1.0, 0.5 * (loss == "lm_squared")
        else:
            if base == "mse" and rule == "avgl" or loss in INTERVAL_MODELS:  # noqa: RUF021
                rule, base = "mid", "mse"
            points = losses.selected_points(rule, self.lower, self.upper)
            signs, share = (1.0,) * len(points), INTERVAL_MODELS.get(loss, 1 / len(points))
            high = {"mae": 1.0, "mse": np.inf, "huber": self.settings.huber_delta / self.unit}[base]
            low, softness = -high, {"mae": 0.0, "mse": 0.5, "huber": 1.0}[base]
        shares = [share] * len(points)
        if radius and loss == "rann":  # a predicted radius below 0 crosses the ends by twice that
            signs, points, shares = (1.0, 1.0), [*points, np.zeros(n)], [share, 4.0]
            low = np.repeat([-np.inf, 0.0], n)
        target = np.empty((len(points), n))
        for sign, values, out in zip(signs, points, target, strict=True):
            self._scaled(values, sign, out)
        if rule == "lm" and self.settings.margin:
            target += self.settings.margin / self.unit
        np.maximum(target, _OPEN, out=target)
        weight: Field = share
        if len(set(shares)) > 1 or (self.weight is not None and rule != "in"):
            weight = np.outer(shares, np.ones(n) if self.weight is None else self.weight).ravel()
        # "in" has one more unknown, the largest error, which bounds the error at every end.
        rows = Stacked(self.basis, signs, np.zeros((0, self.basis.shape[1] + (rule == "in"))))
        reach = np.tile(self.reach, len(signs))
        return Terms(rows, target.ravel(), weight, low, high, softness, reach)

    @property
    def copies(self) -> Floats:
        """How many independent observations each row stands for."""
        counts = self.sample.weight if self.sample.weighting == "count" else None
        return np.ones(len(self.sample)) if counts is None else counts

    @property
    def _loss_weight(self) -> float:
        """The total weight of the loss, against which penalties are set."""
        return 1.0 if self.settings.loss == "in" else float(len(self.sample))

    def _rule(
        self, rows: Floats, target: Field, weight: float, low: float, high: float, softness: float
    ) -> Terms:
        padded = np.zeros((len(rows), self.data.size))
        padded[:, : rows.shape[1]] = rows
        # Rounding must shift a rule less than a row: all rules can err at once, and two nearly
        # parallel constraints magnify it.
        is_constraint = np.isinf(high) and not softness
        reach = (1e-5 if is_constraint else 0.5) / np.sqrt(self.data.size)
        return Terms(padded, np.zeros(len(rows)) + target, weight, low, high, softness, reach)

    def _constraint_terms(self) -> tuple[Terms, Terms]:
        given = self.settings.constraints
        rows = given.matrix @ self.basis.transform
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

    def _rules(self, alpha: float) -> Terms:
        rules = [self.equalities, self.inequalities]
        slopes = np.eye(self.basis.shape[1])[self.basis.intercept :]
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
        within = np.eye(self.data.size)[:, : int(self.basis.intercept)] if self.penalised else None
        fixed = self.equalities.rows
        walls = np.concatenate([-self.inequalities.rows, fixed, -fixed])
        if found := find_separation(self.basis, has_lower, has_upper, within, walls):
            way_out = (
                "Add rows that have the other end, or close the open ends at the outcome's limits."
                if self.penalised or found.rows.all() and not (has_lower.any() and has_upper.any())  # noqa: RUF021
                else "Merge or remove those rows or terms, bound the coefficients with "
                "constraints=, or add a penalty with alpha=."
            )
            raise ValueError(f"{explain_separation(self.sample, self.basis, found)} {way_out}")

    def tolerance(self, theta: Floats | None = None) -> float:
        """The size below which a residual is rounding error."""
        size = 1.0 if theta is None else max(1.0, float(np.linalg.norm(theta)))
        return max(1e-12, 30 * self.basis.noise) * size

    def _closeness_to_ends(self, theta: Floats) -> tuple[Floats, Floats]:
        """The tie rule: half the mean squared distance from the fit to the rows' finite ends."""
        size, n = self.basis.shape[1], len(self.sample)
        fitted = self.basis @ theta[:size]
        count, gap, end = np.zeros(n), np.zeros(n), np.empty(n)
        for values in (self.lower, self.upper):
            self._scaled(values, 1.0, end)
            finite = np.isfinite(end)
            count += finite
            gap += np.where(finite, end - fitted, 0)
        weight = (1.0 if self.weight is None else self.weight) / n
        extra = (0, len(theta) - size)
        hessian, descent = self.basis.gram(count * weight), self.basis.sum_rows(gap * weight)
        return np.pad(hessian, extra), np.pad(descent, extra)

    def reweighted(self, factor: Floats) -> "Objective":
        """The same problem, in the same coordinates, with each row's weight multiplied."""
        twin, factor = copy(self), np.maximum(factor, 1e-12)
        twin.weight = factor if self.weight is None else factor * self.weight
        per_term = self.data.weight * np.tile(factor, len(self.data.rows.signs))
        twin.data = replace(self.data, weight=per_term)
        return twin

    def solve(self, alpha: float, start: Floats | None = None) -> Solution:
        """The minimiser that the tie rule picks. ``start`` is the theta of a similar fit."""
        rules, tolerance = self._rules(alpha), self.tolerance()
        data = self.repeats.merge(self.data) if self.repeats else self.data
        optimum = solve(data, rules, start, tolerance, self.settings.solver)
        tolerance = self.tolerance(optimum.theta)
        theta, is_unique = break_tie(data, rules, optimum, self._closeness_to_ends, tolerance)
        size = self.basis.shape[1]
        coordinates = theta[:size].copy()
        params = self.basis.transform @ coordinates
        # A lasso's zero, or a plane that lies flat on an edge, is exactly 0 rather than 1e-17.
        params[np.abs(params) <= tolerance * np.linalg.norm(self.basis.transform, axis=1)] = 0
        params *= self.unit
        params[0] += self.origin
        return Solution(theta, self.settings.constraints.clip(params), is_unique)


def _locate(lower: Floats, upper: Floats, centre: bool) -> tuple[float, float]:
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
