"""The distribution that a semiparametric fit gives to some rows, with its uncertainty."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import stdtrit

from ..arrays import Floats
from ..data.truncation import Window
from ..families.statistics import check_levels
from ..numerics.arrow import as_dense, row_products
from ..numerics.basis import blocks
from ..prediction.quantities import Quantity
from ..prediction.uncertainty import Asymptotic, RowFunction
from .baselines import Baseline, Smooth, Steps
from .inference import BaselineFit
from .means import Slopes, cdf_slopes, condense, mean_inside
from .spline import on_axis
from .step_fit import mean_df

_STEP = 1e-6


@dataclass(frozen=True)
class Semiparametric(Asymptotic):
    """Each row's baseline, shifted by its ``eta``.

    Attributes
    ----------
    members : list
        The rows that have each of ``baselines``.
    Z : array of shape (n, p)
        The derivatives of ``eta`` in the fit's coefficients.
    window : pair of arrays, or None
        The truncation on which ``log_likelihood`` is conditional.
    """

    baselines: Sequence[Baseline]
    members: Sequence[Any]
    eta: Floats
    Z: Floats
    fit: BaselineFit
    window: Window | None = None

    @property
    def has_steps(self) -> bool:
        return isinstance(self.baselines[0], Steps)

    def _parts(self, *columns: Any) -> Iterator[tuple[Any, ...]]:
        """Each baseline that has rows, with them, their eta and their entries of the columns."""
        full = [np.broadcast_to(np.asarray(each, dtype=float), self.eta.shape) for each in columns]
        for baseline, rows in zip(self.baselines, self.members, strict=True):
            if len(eta := self.eta[rows]):
                yield baseline, rows, eta, *(column[rows] for column in full)

    @np.errstate(all="ignore")
    def by_stratum(self, function: Callable[..., Floats], *columns: Any) -> Floats:
        """``function(baseline, *columns, eta)`` in every row."""
        found = np.empty(len(self.eta))
        for baseline, rows, eta, *own in self._parts(*columns):
            found[rows] = function(baseline, *own, eta)
        return found

    def _probability(self, lower: Any, upper: Any) -> Floats:
        return self.by_stratum(Baseline.probability, lower, upper)

    @np.errstate(all="ignore")
    def value(self, quantity: Quantity) -> Floats:
        lower, upper, window = quantity.lower, quantity.upper, quantity.window
        match quantity.what:
            case "quantile":
                check_levels(q := np.asarray(quantity.q, dtype=float))
                if q.ndim == 2:
                    return np.array([self.value(replace(quantity, q=each)) for each in q])
                if window is not None:
                    q = self._probability(-np.inf, window[0]) + q * self._probability(*window)
                return self.by_stratum(lambda own, q, eta: own.quantile(q, eta), q)
            case "probability" if window is not None:
                inside = self._probability(np.clip(lower, *window), np.clip(upper, *window))
                return np.nan_to_num(inside / self._probability(*window))
            case "probability":
                return self._probability(lower, upper)
            case "hazard":
                return self.by_stratum(_hazard, lower)
            case "impute" | "mean":
                return self.by_stratum(lambda *given: _mean(quantity, *given)[0], lower, upper)
        raise ValueError(
            f"A semiparametric fit has no {quantity.what}. Predict a quantile, a probability or a "
            "mean; X @ fit.coef_ ranks the rows."
        )

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        def of(lower: Floats, upper: Floats) -> Floats:
            return self.by_stratum(lambda own, *given: own.log_likelihood(*given), lower, upper)

        if self.window is None:
            return of(lower, upper)
        with np.errstate(invalid="ignore"):
            found = of(np.clip(lower, *self.window), np.clip(upper, *self.window)) - of(
                *self.window
            )
        return np.where(np.isnan(found) & ~np.isnan(lower), -np.inf, found)

    def _slopes(self, quantity: Quantity) -> Iterator[tuple[Baseline, Any, Any, Slopes]]:
        """Each baseline, its rows, and a matrix and slopes whose product is their derivatives."""
        lower = self.value(quantity) if quantity.what == "quantile" else quantity.lower
        for baseline, rows, eta, y, upper in self._parts(lower, quantity.upper):
            spread = sparse.eye_array(len(eta), format="csr")
            match quantity.what:
                case "quantile":
                    slopes = cdf_slopes(
                        baseline, y, eta, np.nan_to_num(-1 / baseline.density(y, eta))
                    )
                case "probability":
                    ends = (cdf_slopes(baseline, end, eta) for end in (upper, y))
                    slopes = Slopes(*(b - a for b, a in zip(*ends, strict=True)))
                case "hazard":
                    slopes = _hazard_slopes(baseline, y, eta)
                case _:
                    _, spread, slopes = _mean(quantity, baseline, y, upper, eta, with_slopes=True)
            yield baseline, rows, spread, slopes

    def _std_error(self, quantity: Quantity) -> Floats:
        covariance, variance = self.fit.covariance, np.empty(len(self.eta))
        rest = slice(len(covariance) - self.Z.shape[1], None)
        for baseline, rows, spread, slopes in self._slopes(quantity):
            own, along = baseline.place, self.Z[rows] * (spread @ slopes.eta)[:, None]
            found = row_products(along, along @ covariance[rest, rest])
            for part in blocks(len(along), own.stop - own.start):
                basis = spread[part] @ slopes.baseline
                moves = basis @ covariance[own, own] + 2 * along[part] @ covariance[rest, own]
                found[part] += row_products(basis, moves)
            variance[rows] = found
        return np.sqrt(np.maximum(variance, 0))

    @np.errstate(all="ignore")
    def with_errors(self, quantity: Quantity, level: float) -> Floats:
        value, lower, upper = self.value(quantity), quantity.lower, quantity.upper
        if quantity.what == "quantile":
            return self._quantile_with_errors(value, quantity.q, level)
        error = self._std_error(quantity)
        if quantity.what == "probability":
            return np.vstack(
                [value, error, self._probability_limits(value, error, lower, upper, level)]
            )
        df: Any = self.fit.df
        if self.has_steps:
            df = np.minimum(df, self.by_stratum(_mean_df, upper))
        margin = np.outer([-1, 1], stdtrit(df, (1 + level) / 2) * error)
        is_log = quantity.what == "hazard" or self.baselines[0].log
        limits = value * np.exp(np.nan_to_num(margin / value)) if is_log else value + margin
        if quantity.what == "mean" and is_log:  # on the logit, between 0 and a finite upper
            odds = value / (upper - value) * np.exp(margin / value / (1 - value / upper))
            limits = np.where(np.isfinite(odds * upper), upper * odds / (1 + odds), limits)
        if quantity.what != "hazard":
            limits = np.where(self._beyond_steps(lower, upper), [[-np.inf], [np.inf]], limits)
            limits = np.clip(limits, lower, upper)
        return np.vstack([value, error, limits])

    def _beyond_steps(self, lower: Any, upper: Any) -> Any:
        """As (2, n): whether an interval reaches without end into an open cell, on each side."""
        if not self.has_steps:
            return False
        ends = (self.by_stratum(lambda own, _, j=j: own.tail_slopes[j]) for j in (0, 1))
        return np.array(
            [np.isfinite(e) & np.isinf(y) for e, y in zip(ends, (lower, upper), strict=True)]
        )

    def _around(
        self, below: Floats, error: Floats, y: Any, level: float, is_cdf: Any = True
    ) -> Floats:
        """Limits for a probability that ends at y, made on the scale of h.

        Inside a cell, those of the distribution function lean towards a smooth curve through the
        steps. With fixed visits and many rows, the even spread misses by more than its error.
        """
        link, sides = self.baselines[0].link, np.array([[-1], [1]])
        z = link.quantile(below)
        error = np.nan_to_num(error / link.density(z), posinf=0)
        margins = np.tile(stdtrit(self.fit.df, (1 + level) / 2) * error, (2, 1))
        for own, rows, eta, at, size, by in self._parts(y, error, is_cdf) if self.has_steps else ():
            shape = own.band_shape(at, self.fit.baseline_variances[own.place], level)
            even = np.maximum(shape[0] * size + sides * by * shape[1:], 0)
            lean = sides * by * own.bend(at, eta)  # a guess, so the nearer limit follows it less
            margins[:, rows] = even + np.maximum(lean, np.maximum(lean, -even) / 2)
        return link.tails(z + sides * margins)[0]

    def _probability_limits(
        self, value: Floats, error: Floats, lower: Any, upper: Any, level: float
    ) -> Floats:
        is_above = upper == np.inf
        y, below = np.where(is_above, lower, upper), np.where(is_above, 1 - value, value)
        limits = self._around(below, error, y, level, is_cdf := is_above | (lower == -np.inf))
        if self.has_steps:
            limits = np.where(is_cdf, self._widened(limits, y, level), limits)
        return np.where(is_above, 1 - limits[::-1], limits)

    def _widened(self, limits: Floats, y: Floats, level: float) -> Floats:
        """Beyond the steps, the distribution function is only known to pass that of the nearest."""
        is_unknown = self.by_stratum(lambda own, y, _: own.is_unknown(y), y) > 0
        if not is_unknown.any():
            return limits
        nearest = self.by_stratum(lambda own, y, _: own.nearest_step(y), y)
        at = Quantity("probability", upper=nearest)
        low, high = self._around(self.value(at), self._std_error(at), nearest, level)
        return np.where(
            is_unknown, [np.where(y < nearest, 0, low), np.where(y < nearest, high, 1)], limits
        )

    def _quantile_with_errors(self, value: Floats, q: Any, level: float) -> Floats:
        """Woodruff's interval: the quantiles at the limits of the distribution function there."""
        link = self.baselines[0].link

        def levels_from(at: Floats) -> Floats:
            if self.has_steps:
                at = self.by_stratum(lambda own, y, _: own.nearest_step(y), at)
            below = self.value(there := Quantity("probability", upper=at))
            ends = link.quantile(self._around(below, self._std_error(there), at, level))
            moves = np.nan_to_num(ends[::-1] - link.quantile(below))
            return link.tails(link.quantile(q) - moves)[0]

        def quantiles(levels: Floats) -> Floats:
            return self.value(Quantity("quantile", np.clip(levels, 1e-300, 1 - 1e-16)))

        limits = quantiles(levels := levels_from(value))
        if self.has_steps:  # whose errors differ much from one step to the next
            low, high = (levels_from(each)[j] for j, each in enumerate(limits))
            levels = np.array([np.fmin(levels[0], low), np.fmax(levels[1], high)])
            limits = quantiles(levels)
        critical = stdtrit(self.fit.df, (1 + level) / 2)
        if not self.has_steps:
            self._follow_band_past_knots(limits, q, critical)
        error = (limits[1] - limits[0]) / (2 * critical)
        if self.has_steps:
            error[np.isinf(np.ptp(self.quantile_bounds(q), axis=0))] = np.nan
            for j in (0, 1):  # a limit inside an open cell becomes that cell's end
                ends = self.quantile_bounds(levels[j])
                limits[j] = np.where(np.isinf(ends[1] - ends[0]), ends[j], limits[j])
        return np.vstack([value, np.where(np.isfinite(error), error, np.nan), limits])

    def _follow_band_past_knots(self, limits: Floats, q: Any, critical: float) -> None:
        """Woodruff takes the error of h as constant, but beyond the knots it grows without end."""
        covariance = self.fit.covariance
        rest = slice(len(covariance) - self.Z.shape[1], None)
        for own, rows, eta, share in self._parts(q):
            x, at = on_axis(limits[:, rows], own.log), np.arange(len(self.eta))[rows]
            is_inside = (x[0] >= own.spline.knots[0]) & (x[1] <= own.spline.knots[-1])
            gap, (past,) = eta - own.link.quantile(share), np.nonzero(~is_inside)
            for part in (past[each] for each in blocks(len(past), 200)):
                Z = self.Z[at[part]]
                errors = (
                    Z @ covariance[rest, own.place],
                    row_products(Z, Z @ covariance[rest, rest]),
                )
                limits[:, at[part]] = own.band_crossings(
                    gap[part], *errors, covariance[own.place, own.place], critical
                )

    def quantile_bounds(self, q: Any) -> Floats:
        """As (2, n): the ends of the cell in which each row's quantile lies."""
        return np.array(
            [
                self.by_stratum(lambda own, q, eta: own.lower[own.cell_of(q, eta)], q),
                self.by_stratum(lambda own, q, eta: own.upper[own.cell_of(q, eta)], q),
            ]
        )

    def survival_bounds(self, y: float) -> Floats:
        """As (2, n): the least and the greatest probability above y that the steps allow."""

        def at_edge(own: Any, y: Floats, side: Floats, eta: Floats) -> Floats:
            return own.link.tails(own.h[np.choose(side.astype(int), own.edges_around(y))] + eta)[1]

        return np.array([self.by_stratum(at_edge, y, side) for side in (1, 0)])

    @property
    def n_parameters(self) -> int:
        return len(self.fit.inverse_information)

    def moved(self, step: Floats) -> "Semiparametric":
        baselines = [each.moved(step[each.place]) for each in self.baselines]
        eta = self.eta + self.Z @ step[len(step) - self.Z.shape[1] :]
        return replace(self, baselines=baselines, eta=eta)

    def covariance(self, gradients: Floats) -> Floats:
        return gradients @ self.fit.covariance @ gradients.T

    def degrees_of_freedom(self, gradients: Floats) -> Any:
        return self.fit.df_of(gradients)

    def influence(self, gradients: Floats) -> Iterator[Floats]:
        scores, directions = self.fit.scores(), self.fit.inverse_information @ gradients.T
        return (scores[rows] @ directions for rows in blocks(scores.shape[0], len(gradients), 4096))

    @np.errstate(all="ignore")
    def gradient(self, function: RowFunction, weights: Any) -> Floats:
        """By the chain rule through each quantity that the function reads, if those are few."""
        tape = _Tape(self)
        function(tape)
        if len(tape.calls) > self.n_parameters:
            return super().gradient(function, weights)
        found, size = np.zeros((weights.shape[0], self.n_parameters)), self.Z.shape[1]
        for number, (quantity, value) in enumerate(tape.calls):
            step = _STEP * np.abs(value)
            ahead, behind = (function(tape.replay(number, value + by)) for by in (step, -step))
            pulls = sparse.csc_array(weights * np.nan_to_num((ahead - behind) / (2 * step)))
            for baseline, rows, spread, slopes in self._slopes(quantity):
                own = pulls[:, rows]
                found[:, baseline.place] += as_dense(own @ spread @ slopes.baseline)
                along = own @ (self.Z[rows] * (spread @ slopes.eta)[:, None])
                found[:, found.shape[1] - size :] += along
        return found


@dataclass
class _Tape:
    """Records the quantities that a function reads, and then gives them again with one changed."""

    fitted: Semiparametric
    calls: list[tuple[Quantity, Floats]] = field(default_factory=list)
    answers: Iterator[Floats] | None = None

    def value(self, quantity: Quantity) -> Floats:
        if self.answers is not None:
            return next(self.answers)
        self.calls.append((quantity, self.fitted.value(quantity)))
        return self.calls[-1][1]

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        raise NotImplementedError("A margin reads values alone.")

    def replay(self, number: int, value: Floats) -> "_Tape":
        answers = (value if j == number else own for j, (_, own) in enumerate(self.calls))
        return _Tape(self.fitted, answers=answers)


def _mean(
    quantity: Quantity,
    baseline: Baseline,
    lower: Floats,
    upper: Floats,
    eta: Floats,
    with_slopes: bool = False,
) -> tuple[Floats, Any, Any]:
    """The values, and a matrix and slopes whose product is their derivatives."""
    is_capped = quantity.what == "mean"
    lower = np.full_like(eta, -np.inf) if is_capped else lower
    spread, low, high, nodes = condense(lower, upper, eta)
    value, slopes = mean_inside(baseline, low, high, nodes, is_capped, with_slopes)
    return np.clip(spread @ value, lower, upper), spread, slopes


def _mean_df(baseline: Any, upper: Floats, _: Floats) -> Floats:
    count = np.searchsorted(baseline.upper[:-1], upper, side="right")
    return mean_df(baseline.pooled[1:-1], count)


def _hazard(baseline: Baseline, y: Floats, eta: Floats) -> Floats:
    if not isinstance(baseline, Smooth):
        raise ValueError(
            'A step baseline has no hazard at a point. Fit with baseline="spline", or use '
            "predict_probability for an interval."
        )
    z = baseline.locate(y).low + eta
    rate = -baseline.link.slopes(z, np.full_like(z, np.inf)).a * baseline.rise(y)
    return np.where(y > 0, rate / y, 0.0) if baseline.log else rate


def _hazard_slopes(baseline: Any, y: Floats, eta: Floats) -> Slopes:
    x, z, hazard = on_axis(y, baseline.log), baseline.locate(y).low + eta, _hazard(baseline, y, eta)
    found = baseline.link.slopes(z, np.full_like(z, np.inf))
    along = hazard * (found.score_a - found.a)
    rise = baseline.spline.slopes(x) * (hazard / baseline.rise(y))[:, None]
    return Slopes(baseline.spline.basis(x) * along[:, None] + rise, along)
