"""The distribution of y when its location is itself normally distributed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp, ndtri, ndtri_exp

from ...arrays import Floats, Mask, Positions
from ...families import Cured, Family, statistics
from ...prediction.distribution import Distribution
from ...prediction.margins.condensed import take
from ...prediction.quantities import Quantity
from .blur import stays_normal
from .rules import even_rule

_BLOCK_CELLS = 2**16
_STEP = 1e-5

# Takes some rows, their locations as (node, row), their scales, and log weights as (node, 1).
_Work = Callable[[Positions, Floats, Floats, Floats], Floats]


@dataclass(frozen=True)
class Mixed(Distribution):
    """A family whose location has this ``variance`` about ``loc``.

    Attributes
    ----------
    sharpness : array
        Decides each row's rule. Nearby distributions share it, so that differences are smooth.
    is_seen : mask or None
        The rows whose own interval has already had its say about their location.
    """

    variance: Floats
    sharpness: Floats
    is_seen: Mask | None

    @staticmethod
    def sharpness_of(family: Family, scale: Floats, variance: Floats) -> Floats:
        return np.sqrt(variance) / (scale * family.standard_at(scale).grain(np))

    @property
    def plain(self) -> Distribution | None:
        """The same distribution as one of the family, if it is."""
        if not (stays_normal(self.family) or not self.variance.any()):
            return None
        return Distribution(self.family, self.loc, np.sqrt(self.scale**2 + self.variance))

    @np.errstate(all="ignore")
    def value(self, quantity: Quantity) -> Floats:
        family, what = self.family, quantity.what
        if what in ("location", "scale") or not self.variance.any():
            return super().value(quantity)
        is_plain = quantity.window is None and (what != "impute" or self.is_seen is None)
        if is_plain and (plain := self.plain) is not None:
            return plain.value(quantity)
        if what == "quantile":
            if np.ndim(quantity.q) == 2:
                return np.array([self.value(replace(quantity, q=q)) for q in quantity.q[:, 0]])
            return self._quantile(quantity)
        if what == "probability":
            return np.exp(self.log_probability(quantity))
        if what == "mean" and family.is_shift and np.all(quantity.upper == np.inf):
            return quantity.at(family, self.loc + 0.5 * self.variance * family.log, self.scale)

        def average(rows: Positions, loc: Floats, scale: Floats, log_weights: Floats) -> Floats:
            own, weight = quantity.take(rows), log_weights + np.zeros_like(loc)
            family = self.family_in(rows)
            if what != "mean":  # the others are conditional on an interval, which moves the weights
                evidence = own.log_probability(family, loc, scale)
                is_moved = np.isfinite(evidence.max(axis=0))
                if what == "impute" and self.is_seen is not None:
                    is_moved &= ~self.is_seen[rows]
                weight += np.where(is_moved, evidence, 0.0)
            weight = np.exp(weight - logsumexp(weight, axis=0))
            return np.where(weight > 0, weight * own.at(family, loc, scale), 0.0).sum(axis=0)

        found = self._over_nodes(average)
        return np.clip(found, quantity.lower, quantity.upper) if what == "impute" else found

    def log_probability(self, quantity: Quantity) -> Floats:
        if quantity.window is None and (plain := self.plain) is not None:
            return quantity.log_probability(self.family, plain.loc, plain.scale)

        def given_location(rows: Positions, loc: Floats, scale: Floats) -> Floats:
            return quantity.take(rows).log_probability(self.family_in(rows), loc, scale)

        return np.minimum(self.log_mean(given_location), 0)

    def family_in(self, rows: Positions) -> Family:
        """Rows that stand for posterior draws each have shapes of their own."""
        return take(self, rows).family

    @np.errstate(all="ignore")
    def log_mean(self, log_values: Callable[[Positions, Floats, Floats], Floats]) -> Floats:
        """The log of a mean over the location, from the logs in some rows at some locations."""
        return self._over_nodes(
            lambda rows, loc, scale, log_weights: logsumexp(
                log_values(rows, loc, scale) + log_weights, axis=0
            )
        )

    def _over_nodes(self, work: _Work) -> Floats:
        found = np.empty(len(self.loc))
        steps = np.ceil(2 * np.log2(np.maximum(self.sharpness, 0.05))).astype(int)
        for step in np.unique(steps).tolist():
            (nodes, log_weights), every = even_rule(2 ** (step / 2)), np.flatnonzero(steps == step)
            for rows in np.array_split(
                every, min(len(every) * len(nodes) // _BLOCK_CELLS + 1, len(every))
            ):
                loc = self.loc[rows] + nodes * np.sqrt(self.variance[rows])
                found[rows] = work(rows, loc, self.scale[rows], log_weights[:, None])
        return found

    def _quantile(self, quantity: Quantity) -> Floats:
        """On the linear scale, rows that differ only in location share their solution."""
        family, q, window = self.family, np.asarray(quantity.q, float), quantity.window
        statistics.check_levels(q)
        if window is None and isinstance(family, Cured):  # whose share no random effect moves
            is_reached = (own := q * (1 + np.exp(family.logit))) < 1
            among = replace(quantity, q=np.where(is_reached, own, 0.5))
            return np.where(is_reached, replace(self, family=family.base)._quantile(among), np.inf)
        if window is None and family.has_symmetric_error and (q == 0.5).all():
            return family.to_target(self.loc)
        columns: list[Any] = [self.scale, self.variance, self.sharpness, q, -np.inf, np.inf]
        if window is not None:
            columns[4:] = family.to_linear(np, family.bounds(*window)).moved(self.loc)[:2]
        table = np.array(np.broadcast_arrays(*columns))
        is_shared = (table[:, 0] == table.T).all() and not any(map(np.ndim, family.shape_values))
        scale, variance, sharpness, *rest = table[:, :1] if is_shared else table
        about_zero = Mixed(family, 0 * scale, scale, variance, sharpness, None)
        return family.to_target(self.loc + about_zero._linear_quantile(*rest))

    def _linear_quantile(self, q: Floats, least: Floats, most: Floats) -> Floats:
        """The secant method on the normal score of the nearer tail, inside a shrinking bracket."""

        def solve(rows: Positions, loc: Floats, scale: Floats, log_weights: Floats) -> Floats:
            linear = self.family_in(rows).on_linear_scale(scale)
            level, ends = q[rows], (least[rows], most[rows])
            is_low = level <= 0.5
            if np.isfinite(ends).any():
                log_weights = log_weights - statistics.log_probability(linear, loc, scale, *ends)
                low, high = statistics.quantile_inside(linear, loc[[0, -1]], scale, *ends, level)
            else:
                low, high = linear.quantile(loc[[0, -1]], scale, level)

            def excess(at: Floats) -> Floats:
                tail = np.where(is_low, ends[0], at), np.where(is_low, at, ends[1])
                logs = statistics.log_probability(linear, loc, scale, *tail) + log_weights
                score = ndtri_exp(np.minimum(logsumexp(logs, axis=0), 0))
                return np.where(is_low, score, -score) - ndtri(level)

            spread, at = np.sqrt(scale**2 + self.variance[rows]), (low + high) / 2
            slope, miss = 1 / spread, excess(at)
            for _ in range(100):
                low, high = np.where(miss < 0, at, low), np.where(miss < 0, high, at)
                guess = at - miss / slope
                guess = np.where((guess >= low) & (guess <= high), guess, (low + high) / 2)
                if not (moves := np.abs(guess - at) > 1e-11 * spread).any():
                    break
                reached = excess(guess)
                slope = np.where(moves, (reached - miss) / (guess - at), slope)
                at, miss = guess, reached
            return guess

        return self._over_nodes(solve)

    @np.errstate(invalid="ignore")
    def slopes(self, function: Callable[["Mixed"], Floats]) -> list[Floats]:
        """Its derivatives in each row's location, log scale, shapes' coordinates and variance."""
        family, scale = self.family, self.scale
        total = scale**2 + self.variance
        at = np.array(
            [s.coordinate(v) for s, v in zip(family.shapes, family.shape_values, strict=True)]
        )

        def bent(direction: Floats, by: float) -> Family:
            return family.at_coordinates(at + by * direction)

        def slope(name: str, move: Callable[[float], Any]) -> Floats:
            ahead, behind = (function(replace(self, **{name: move(by)})) for by in (_STEP, -_STEP))
            return (ahead - behind) / (2 * _STEP)

        return [
            slope("loc", lambda by: self.loc + by * np.sqrt(total)) / np.sqrt(total),
            slope("scale", lambda by: scale * np.exp(by)),
            *(slope("family", partial(bent, direction)) for direction in np.eye(len(at))),
            slope("variance", lambda by: np.maximum(self.variance, 2 * _STEP * total) + by * total)
            / total,
        ]
