"""A share of the rows that never has the event: a mixture of a family and a mass at infinity."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from .family import Family
from .kernel import Array, Bounds, Kind, Module, pairs
from .shapes import Shape
from .standard import Standard

_LOGIT = Shape("cure", start=0.0, prior=(0.0, 1.0))
_FARTHEST = 1e4  # stands for an infinite logit, without its NaN in sums


@dataclass(frozen=True)
class Cured(Family):
    """``base``, but for a share of expit(``logit``) in each row. The logit is its last shape."""

    base: Family = field(kw_only=True)
    logit: Array = field(kw_only=True)
    is_shift: ClassVar[bool] = False

    @classmethod
    def of(cls, base: Family, logit: Array = 0.0) -> "Cured":
        shapes = (*base.shapes, _LOGIT)
        return cls(base.name, base.standard, base.log, shapes, base=base, logit=logit)

    @property
    def sign(self) -> int:  # type: ignore[override]
        return self.base.sign

    @property
    def scale_is_shape(self) -> bool:  # type: ignore[override]
        return self.base.scale_is_shape

    @property
    def shape_values(self) -> tuple[Array, ...]:
        return *self.base.shape_values, self.logit

    def with_shapes(self, *values: Array) -> Family:
        return self.of(self.base.with_shapes(*values[:-1]), values[-1])

    def take(self, rows: Any) -> Family:
        return replace(self, logit=self.logit[..., rows]) if np.ndim(self.logit) else self

    def standard_at(self, scale: Array) -> Standard:
        return self.base.standard_at(scale)

    def on_linear_scale(self, scale: Array) -> Family:
        return self.of(self.base.on_linear_scale(scale), self.logit)

    def to_linear(self, xp: Module, bounds: Bounds) -> Bounds:
        return self.base.to_linear(xp, bounds)

    def to_target(self, values: Array, xp: Module = np) -> Array:
        return self.base.to_target(values, xp)

    def log_prob(self, bounds: Bounds, loc: Array, log_scale: Array) -> Array:
        return with_cure(np, [self.base.log_prob(bounds, loc, log_scale)], bounds, self.logit)[0]

    def terms(
        self, bounds: Bounds, loc: Array, log_scale: Array, order: int = 2, kind: Kind = "any"
    ) -> list[Array]:
        found = self.base.terms(bounds, loc, log_scale, order, kind)
        found = with_cure(np, found, bounds, self.logit, 2 * (order > 0))
        return found[:3] + found[4:7]

    def derivatives(
        self, bounds: Bounds, parameters: Sequence[Array], order: int, kind: Kind = "any"
    ) -> list[Array]:
        *own, logit = parameters
        found = self.base.derivatives(bounds, own, order, kind)
        return with_cure(np, found, bounds, logit, len(own) * (order > 0))

    @np.errstate(all="ignore")
    def susceptible(self, bounds: Bounds, loc: Array, scale: Array) -> tuple[Family, Array]:
        inside = self.base.log_prob(bounds, loc, np.log(scale))
        odds = np.where(bounds.upper == np.inf, np.exp(self.logit - inside), 0.0)
        return self.base, 1 / (1 + odds)

    @np.errstate(over="ignore")
    def quantile(self, loc: Array, scale: Array, q: Array) -> Array:
        own = q * (1 + np.exp(self.logit))
        return np.where(own >= 1, np.inf, self.base.quantile(loc, scale, np.where(own < 1, own, q)))

    def has_infinite_mean(self, scale: Array) -> tuple[Array, Array]:
        below, above = self.base.has_infinite_mean(scale)
        return below, above | np.greater(self.logit, -np.inf)

    def why_no_mean(self, scale: Array) -> str:
        if np.any(self.logit > -np.inf):
            return "the cured share never has the event"
        return self.base.why_no_mean(scale)

    def mean(self, loc: Array, scale: Array) -> Array:
        return self.base.mean(loc, scale)

    def mean_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        return self.base.mean_inside(bounds, loc, scale)


@np.errstate(all="ignore")
def with_cure(
    xp: Module, terms: list[Array], bounds: Bounds, logit: Array, count: int = 0
) -> list[Array]:
    """The terms of rows that may be cured, from their terms if they are not.

    ``terms`` has derivatives in ``count`` parameters, and the result in the logit too.
    """
    (value, *derivatives), may_be_cured = terms, bounds.upper == np.inf
    logit = xp.clip(logit, -_FARTHEST, _FARTHEST)
    log_cured, log_rest = -xp.logaddexp(0.0, -logit), -xp.logaddexp(0.0, logit)
    own = value + log_rest
    total = xp.where(may_be_cured, xp.logaddexp(own, log_cured), own)
    if not count:
        return [total]
    # The chances that the row is cured, and that it is not, given its interval.
    cured = xp.where(may_be_cured, xp.exp(log_cured - total), 0.0)
    rest = xp.where(may_be_cured, xp.exp(own - total), 1.0)
    first, second = (
        [xp.where(rest > 0, each, 0.0) for each in part]  # they may overflow where it is certain
        for part in (derivatives[:count], derivatives[count:])
    )
    found = [total, *(rest * each for each in first), cured - xp.exp(log_cured)]
    if second:
        both, among = cured * rest, zip(second, pairs(count), strict=True)
        found += [rest * each + both * first[i] * first[j] for each, (i, j) in among]
        found += [*(-both * each for each in first), both - xp.exp(log_cured + log_rest)]
    return found
