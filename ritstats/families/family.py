"""A family: y, or log y, is a location plus a scale times a standard distribution.

This package needs NumPy and SciPy alone, apart from ``autodiff``, which gives JAX the same
log-probability. Everything broadcasts: pass one location a row, or posterior draws by rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from . import kernel
from .delay import Delay
from .kernel import Array, Bounds, Module
from .shapes import Shape
from .standard import Standard, Symmetric

_STEP = 1e-4  # of a shape's coordinate: central differences then keep about eight digits


@dataclass(frozen=True)
class Family:
    """A family with its shapes at particular values. Hashable, unless those are arrays.

    Attributes
    ----------
    name : str
    standard : Standard
        The distribution of the error.
    log : bool
        Whether y is positive, and the model is for log y.
    shapes : tuple of Shape
        The parameters that a fit estimates beside the location and the scale.
    fixed_scale : float or None
        The scale, in a family that has no other.
    special_cases : tuple of str
        The families that it equals at some finite values of its parameters.
    sign : int
        -1 where the coefficients that users know are those of minus the location.
    is_shift : bool
        Whether the location shifts y or log y, and so can be taken off the bounds.
    scale_is_shape : bool
        Whether the scale changes the standard distribution too, through ``standard_at``.

    Examples
    --------
    >>> from ritstats.families import get_family
    >>> family = get_family("normal")
    >>> family.log_prob(family.bounds([-1, 10], [1, 11]), loc=0.0, log_scale=0.0).round(6)
    array([ -0.381715, -53.23131 ])
    """

    name: str
    standard: Standard
    log: bool
    shapes: tuple[Shape, ...] = ()
    fixed_scale: float | None = None
    special_cases: tuple[str, ...] = ()
    sign: ClassVar[int] = 1
    is_shift: ClassVar[bool] = True
    scale_is_shape: ClassVar[bool] = False

    def __str__(self) -> str:
        return self.name

    @property
    def has_symmetric_error(self) -> bool:
        return isinstance(self.standard, Symmetric)

    @property
    def has_free_error_shape(self) -> bool:
        """Whether a shape that is estimated belongs to the standard distribution."""
        return bool(self.shapes and self.standard.shapes)

    @property
    def is_location_scale(self) -> bool:
        """Whether a free location and a free scale are all that it has."""
        return not (self.shapes or self.fixed_scale or self.scale_is_shape)

    @property
    def ratios(self) -> tuple[str, ...]:
        """Which of the hazard, the odds of an event and its time a covariate multiplies."""
        return (*self.standard.proportional, *["time"] * (self.log and self.is_shift))

    @property
    def shape_values(self) -> tuple[Array, ...]:
        """The value of each of ``shapes``."""
        return tuple(getattr(self.standard, shape.name) for shape in self.shapes)

    def with_shapes(self, *values: Array) -> "Family":
        """The family at other values of its ``shapes``: numbers, or arrays that broadcast."""
        return replace(self, standard=type(self.standard)(*values)) if values else self

    def at_coordinates(self, coordinates: Sequence[float]) -> "Family":
        """``with_shapes``, from the coordinates of a search."""
        return self.with_shapes(*map(lambda s, c: s.value(c), self.shapes, coordinates))

    def take(self, rows: Any) -> "Family":
        """The family of some of the rows, if it differs between them."""
        return self

    def for_data(self, bounds: Bounds, weight: Array) -> "Family":
        """The family with its shapes measured in units that suit these rows."""
        return self

    def standard_at(self, scale: Array) -> Standard:
        return self.standard

    def on_linear_scale(self, scale: Array) -> "Family":
        """The family of the location plus the error, where y no longer has to be positive."""
        return Family(self.name, self.standard_at(scale), False) if self.log else self

    def limit(self) -> "Family | None":
        """The simpler family that this one has become, if a shape is infinite."""
        return None

    def extreme(self) -> str:
        """The name of the distribution that it approaches as its shapes run away, if any."""
        return ""

    def contains(self, other: "Family") -> bool:
        """Whether the other family is this one, or one of its special cases."""
        return str(other) == str(self) or other.name in self.special_cases

    def usual_parameters(self, scale: float) -> dict[str, float]:
        """The shapes as the family's literature writes them."""
        return {s.name: v for s, v in zip(self.shapes, self.shape_values, strict=True)}

    def bounds(self, lower: Array, upper: Array, xp: Module = np) -> Bounds:
        """Carry intervals in the target's units to the scale where the model is linear.

        Do this once, outside ``jit`` where possible: NumPy works in float64, so widths and row
        kinds survive a later cast to float32. Pass ``xp=jax.numpy`` for traced ends. Under a log
        family a lower end of 0 or less is open; the ends of ``impossible`` rows mean nothing.
        """
        if xp is np:
            lower, upper = np.asarray(lower, dtype=float), np.asarray(upper, dtype=float)
        lower, upper = xp.broadcast_arrays(lower, upper)
        open_below = lower <= (0.0 if self.log else -np.inf)
        open_above = upper == np.inf
        is_open = open_below | open_above
        # Stand-ins keep infinities out of the arithmetic, and NaN out of JAX's gradients.
        start = xp.where(open_below | (lower == np.inf), 1.0, lower)
        width = xp.where(is_open, 0.0, upper - start)
        jacobian: Array = 0.0
        if self.log:
            width = xp.log1p(width / start)
            jacobian = -xp.log(start)
            lower = xp.where(open_below, -np.inf, -jacobian)
            upper = xp.where(
                open_above, np.inf, xp.log(xp.where(open_above | (upper <= 0), 1.0, upper))
            )
        log_measure = xp.where(width > 0, xp.log(xp.where(width > 0, width, 1.0)), jacobian)
        return Bounds(lower, upper, width, log_measure)

    def impossible(self, upper: Array) -> Array:
        """Mask of the intervals to which the family gives no probability, by their upper ends."""
        return upper <= (0.0 if self.log else -np.inf)

    def check_possible(
        self, upper: Array, name_rows: Callable[[Array], str], what: str = "the target"
    ) -> None:
        """Refuse the intervals to which the family gives no probability."""
        if (impossible := self.impossible(upper)).any():
            raise ValueError(
                f"The {self} family needs a positive outcome, but {what} is 0 or less in "
                f"{name_rows(impossible)}. Give such rows a positive upper bound (a lower bound "
                "of 0 is an open end), or choose a family on y itself, such as 'normal'."
            )

    def to_linear(self, xp: Module, bounds: Bounds) -> Bounds:
        """Finish carrying ``bounds`` to the linear scale, where that depends on the shapes."""
        return bounds

    def from_linear(self, xp: Module, values: Array) -> Array:
        """The inverse of ``to_linear``, for points."""
        return values

    def to_target(self, values: Array, xp: Module = np) -> Array:
        """Carry values from the linear scale to the target's units."""
        return xp.exp(values) if self.log else values

    def log_prob(self, bounds: Bounds, loc: Array, log_scale: Array) -> Array:
        """log P(y in the interval), or the log density of y on exact rows."""
        value = self.terms(bounds, loc, log_scale, order=0)[0]
        if np.isinf(loc).any():  # all the mass has gone to that end
            is_open = (bounds.lower == loc) | (bounds.upper == loc)
            value = np.where(np.isinf(loc), np.where(is_open, 0.0, -np.inf), value)
        return value

    @np.errstate(all="ignore")
    def terms(
        self,
        bounds: Bounds,
        loc: Array,
        log_scale: Array,
        order: int = 2,
        kind: kernel.Kind = "any",
    ) -> list[Array]:
        """``log_prob`` and its derivatives in the location m and the log scale s.

        Returns ``[value]``, followed by ``d/dm, d/ds`` if ``order >= 1``, and by
        ``d²/dm², d²/dm ds, d²/ds²`` if ``order == 2``. The standard distribution is held fixed.
        """
        if isinstance(bounds, Delay):
            return bounds.integrate(
                lambda ends, kind: self.terms(ends, loc, log_scale, order, kind),
                2,
                np,
                self,
                loc,
                log_scale,
            )
        standard = self.standard_at(np.exp(log_scale)) if self.scale_is_shape else self.standard
        if kind == "exact":
            ends = self.to_linear(np, bounds)
            return kernel.row_terms(np, standard, ends, loc, log_scale, order, kind)
        return kernel.terms(standard, self.to_linear(np, bounds), loc, log_scale, order)

    def derivatives(
        self, bounds: Bounds, parameters: Sequence[Array], order: int, kind: kernel.Kind = "any"
    ) -> list[Array]:
        """``terms`` in all K parameters: the location, the log scale, the shapes' coordinates.

        The value comes first, then K first derivatives, then the second ones in the order of
        ``kernel.pairs(K)``. Those in a shape are central differences. The rows are 1-D.
        """
        if isinstance(bounds, Delay):
            return bounds.integrate(
                lambda ends, kind: self.derivatives(ends, parameters, order, kind),
                len(parameters),
                np,
                self.at_coordinates(parameters[2:]),
                *parameters[:2],
            )

        def at(order: int, *moved: int, by: float = 0.0) -> list[Array]:
            loc, log_scale, *rest = (x + by if j in moved else x for j, x in enumerate(parameters))
            family = self.at_coordinates(rest)
            standard = family.standard_at(np.exp(log_scale))
            ends = family.to_linear(np, bounds)
            return kernel.row_terms(np, standard, ends, loc, log_scale, order, kind)

        centre, count = at(order), len(parameters)
        analytic = 1 if self.scale_is_shape else 2
        if order == 0 or count == analytic:
            return centre
        first = centre[1 : 1 + analytic]
        second = dict(zip(kernel.pairs(2), centre[3:], strict=False))
        for j in range(analytic, count):
            up, down = (at(order - 1, j, by=by) for by in (_STEP, -_STEP))
            first.append((up[0] - down[0]) * (0.5 / _STEP))
            for i in reversed(range(j + 1) if order == 2 else ()):
                if i < analytic:
                    second[i, j] = (up[1 + i] - down[1 + i]) * (0.5 / _STEP)
                    continue
                ends = (up, down) if i == j else [at(0, i, j, by=by) for by in (_STEP, -_STEP)]
                bend = (ends[0][0] + ends[1][0] - 2 * centre[0]) * _STEP**-2
                second[i, j] = bend if i == j else (bend - second[i, i] - second[j, j]) / 2
        return [centre[0], *first, *(second[pair] for pair in kernel.pairs(count) if order == 2)]

    def log_pace(self, time: Array, coordinate: float) -> list[Array] | None:
        """Where the location is a log hazard: the log of d log H / d log y at these times.

        It plays the part of minus the log scale. Its two derivatives in the one shape follow it.
        """
        return None

    def susceptible(self, bounds: Bounds, loc: Array, scale: Array) -> tuple["Family", Array]:
        """The family of those who are not cured, and their share of the rows inside the bounds."""
        return self, 1.0

    def quantile(self, loc: Array, scale: Array, q: Array) -> Array:
        """The ``q`` quantile of y."""
        return self.to_target(loc + scale * self.standard_at(scale).quantile(q))

    def has_infinite_mean(self, scale: Array) -> tuple[Array, Array]:
        """Whether the lower tail, and whether the upper one, is too heavy for y to have a mean."""
        if self.log:
            return False, np.isinf(self.standard_at(scale).log_mgf(scale))
        return (np.isnan(self.standard.mean()),) * 2

    def why_no_mean(self, scale: Array) -> str:
        return f"the upper tail of this {self} distribution is too heavy"

    def mean(self, loc: Array, scale: Array) -> Array:
        """The mean of y, where it has one."""
        standard = self.standard_at(scale)
        return self.to_target(
            loc + (standard.log_mgf(scale) if self.log else scale * standard.mean())
        )

    def mean_inside(self, bounds: Bounds, loc: Array, scale: Array) -> Array:
        """The mean of y given that it lies inside the bounds, where it has one."""
        standard = self.standard_at(scale)
        offset = standard.log_mean_exp_inside if self.log else standard.mean_inside
        return self.to_target(loc + offset(bounds, loc, scale))
