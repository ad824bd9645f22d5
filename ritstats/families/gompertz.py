"""The Gompertz family, whose hazard is exp(x'b + shape · y).

The log of its cumulative hazard has the extreme value distribution, so it is the exponential family
on another clock. With a negative shape the total hazard is finite, and some never have the event.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.polynomial import legendre
from scipy.special import exprel

from .extreme_value import ExtremeValue
from .family import Family
from .kernel import Array, Bounds, Module
from .shapes import Shape
from .special import exp_remainder

_NODES, _WEIGHTS = legendre.leggauss(64)
_NEGLIGIBLE = 40.0


@dataclass(frozen=True)
class Gompertz(Family):
    """Its location is minus the log hazard at 0, so that a larger one means a later event."""

    shape: Array = 0.0
    sign: ClassVar[int] = -1
    is_shift: ClassVar[bool] = False

    @property
    def shape_values(self) -> tuple[Array, ...]:
        return (self.shape,)

    def with_shapes(self, *values: Array) -> Family:
        return replace(self, shape=values[0])

    def for_data(self, bounds: Bounds, weight: Array) -> Family:
        ends = np.where(np.isfinite(bounds.lower), bounds.lower, bounds.upper)
        if not (known := np.isfinite(ends)).any():
            return self
        late = np.quantile(ends[known], 0.9, weights=weight[known], method="inverted_cdf")
        return replace(self, shapes=(replace(self.shapes[0], unit=float(np.exp(-late))),))

    def _log_clock(self, xp: Module, time: Array) -> Array:
        """The log of the cumulative baseline hazard over the time."""
        u = self.shape * time
        falling = xp.where(u > 0, -u, u)
        ratio = 1 + falling * exp_remainder(xp, falling)
        ratio = xp.where(falling < -1, xp.expm1(falling) / xp.minimum(falling, -1), ratio)
        return xp.where(u > 0, u, 0.0) + xp.log(ratio)

    def to_linear(self, xp: Module, bounds: Bounds) -> Bounds:
        start, stop = (xp.exp(xp.where(xp.isfinite(end), end, 0.0)) for end in bounds[:2])
        lower = bounds.lower + self._log_clock(xp, start)
        upper = bounds.upper + self._log_clock(xp, stop)
        # The hazard at the start over the cumulative hazard, which is the Jacobian of an exact row.
        log_slope = self.shape * start - xp.where(xp.isfinite(lower), lower, 0.0)
        is_wide = bounds.width > 0
        length = start * xp.expm1(xp.where(is_wide, bounds.width, 1.0))
        log_ratio = log_slope + xp.log(length) + self._log_clock(xp, length)
        width = xp.logaddexp(0.0, log_ratio)
        log_width = xp.where(log_ratio < -30, log_ratio, xp.log(xp.maximum(width, 1e-30)))
        return Bounds(
            lower, upper, xp.where(is_wide, width, 0.0), xp.where(is_wide, log_width, log_slope)
        )

    def from_linear(self, xp: Module, values: Array) -> Array:
        return xp.log(xp.maximum(self.to_target(values, xp), xp.finfo(values.dtype).tiny))

    def to_target(self, values: Array, xp: Module = np) -> Array:
        with np.errstate(all="ignore"):
            hazard = xp.exp(values)
            u = self.shape * hazard
            is_tiny = xp.abs(u) < 1e-8
            safe = xp.where(is_tiny | (u <= -1), 1.0, u)
            time = hazard * xp.where(is_tiny, 1 - u / 2, xp.log1p(safe) / safe)
            return xp.where((u <= -1) | (hazard == np.inf), np.inf, time)

    def log_pace(self, time: Array, coordinate: float) -> list[Array]:
        along = self.shapes[0].unit * time
        u = along * coordinate
        half = np.where(is_small := np.abs(u) < 1e-3, 1.0, np.clip(u / 2, -300, 300))
        slope = 0.5 - np.where(is_small, u / 12, (1 / np.tanh(half) - 1 / half) / 2)
        bend = np.where(is_small, -1 / 12, (np.sinh(half) ** -2 - half**-2) / 4)
        value = np.minimum(u, 0) - np.log(exprel(-np.abs(u)))
        return [value, along * slope, along**2 * bend]

    def has_infinite_mean(self, scale: Array) -> tuple[Array, Array]:
        return False, np.less(self.shape, 0)

    def why_no_mean(self, scale: Array) -> str:
        return "with a negative Gompertz shape, some rows never have the event"

    def mean(self, loc: Array, scale: Array) -> Array:
        return self.mean_inside(self.bounds(0.0, np.inf), loc, scale)

    def mean_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        """Gauss-Legendre quadrature over the part of the interval that holds any probability."""
        start = np.exp(bounds.lower)
        log_hazard = self.shape * start - loc
        # From the start of the interval, the time left is Gompertz again.
        last = np.minimum(
            np.exp(bounds.upper) - start, self.to_target(np.log(_NEGLIGIBLE) - log_hazard)
        )
        reach = (_NEGLIGIBLE + 5) / np.abs(self.shape)
        last = np.where(self.shape < 0, np.minimum(last, reach), last)
        first = np.maximum(last - reach, 0.0)
        mass = moment = 0.0
        for node, weight in zip(_NODES, _WEIGHTS, strict=True):
            time = first + (last - first) * (0.5 + 0.5 * node)
            hazard = time * np.exp(log_hazard + self._log_clock(np, time))
            density = weight * np.exp(self.shape * (time - first) - hazard)
            mass, moment = mass + density, moment + density * time
        return start + np.where(last > 0, moment / mass, 0.0)


GOMPERTZ = Gompertz(
    "gompertz",
    ExtremeValue(),
    log=True,
    shapes=(Shape("shape", start=0.0, prior=(0.0, 10.0)),),
    fixed_scale=1.0,
    special_cases=("exponential",),
)
