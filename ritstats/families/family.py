"""The seven families: y, or log y, is a location plus a scale times a standard law.

This module needs NumPy alone. ``traced.log_prob`` is the same likelihood for JAX, and
``predictions`` has quantiles, probabilities and means.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from . import standard as laws
from .kernel import Bounds, row_terms
from .standard import Array, Law

FAMILIES = (
    "normal",
    "logistic",
    "student_t",
    "extreme_value",
    "lognormal",
    "loglogistic",
    "weibull",
)
DEFAULT_DF = 4.0  # as in R's survreg


@dataclass(frozen=True)
class Family:
    """A location-scale family. Hashable, so it can be a static argument of ``jax.jit``.

    Attributes
    ----------
    name : str
        One of ``FAMILIES``.
    standard : Law
        The standard law of the error.
    log : bool
        Whether the model is for log y.

    Examples
    --------
    >>> family = get_family("normal")
    >>> family.log_prob(family.bounds([-1, 10], [1, 11]), loc=0.0, log_scale=0.0).round(6)
    array([ -0.381715, -53.23131 ])
    """

    name: str
    standard: Law
    log: bool

    def __str__(self) -> str:
        if isinstance(self.standard, laws.StudentT):
            return f"{self.name} (df={self.standard.df:g})"
        return self.name

    def bounds(self, lower: Array, upper: Array, xp: Any = np) -> Bounds:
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

    def to_target(self, values: Array, xp: Any = np) -> Array:
        """Carry values from the linear scale to the target's units."""
        return xp.exp(values) if self.log else values

    def log_prob(self, bounds: Bounds, loc: Array, log_scale: Array) -> Array:
        """log P(y in the interval), or the log density of y on exact rows. Broadcasts."""
        value = self.terms(bounds, loc, log_scale, order=0)[0]
        if np.isinf(loc).any():  # all the mass has gone to that end
            is_open = (bounds.lower == loc) | (bounds.upper == loc)
            value = np.where(np.isinf(loc), np.where(is_open, 0.0, -np.inf), value)
        return value

    def terms(self, bounds: Bounds, loc: Array, log_scale: Array, order: int = 2) -> list[Array]:
        """``log_prob`` and its derivatives in the location m and the log scale s. Broadcasts.

        Returns ``[value]``, followed by ``d/dm, d/ds`` if ``order >= 1``, and by
        ``d²/dm², d²/dm ds, d²/ds²`` if ``order == 2``.
        """
        parts = np.broadcast_arrays(*bounds, np.asarray(loc, float), np.asarray(log_scale, float))
        *ends, loc, log_scale = (part.ravel() for part in parts)
        with np.errstate(all="ignore"):
            terms = row_terms(np, self.standard, Bounds(*ends), loc, log_scale, order)
        return [term.reshape(parts[0].shape) for term in terms]


_LAWS: dict[str, tuple[Law, bool]] = {
    "normal": (laws.Normal(), False),
    "logistic": (laws.Logistic(), False),
    "extreme_value": (laws.ExtremeValue(), False),
    "lognormal": (laws.Normal(), True),
    "loglogistic": (laws.Logistic(), True),
    "weibull": (laws.ExtremeValue(), True),
}


def get_family(name: str, df: float | None = None) -> Family:
    """Look a family up by name.

    Parameters
    ----------
    name : str
        ``"normal"``, ``"logistic"``, ``"student_t"`` or ``"extreme_value"`` (of minima) for y;
        ``"lognormal"``, ``"loglogistic"`` or ``"weibull"`` for log y.
    df : float, optional
        Degrees of freedom of ``"student_t"``, 4 by default. The other families have none.

    Examples
    --------
    >>> print(get_family("student_t", df=5))
    student_t (df=5)
    """
    if name not in FAMILIES:
        raise ValueError(f"Unknown family {name!r}. Choose one of: {', '.join(FAMILIES)}.")
    if name != "student_t":
        if df is not None:
            raise ValueError(f"df belongs to family='student_t'; family={name!r} has none.")
        return Family(name, *_LAWS[name])
    df = DEFAULT_DF if df is None else df
    if not isinstance(df, Real) or not 0 < df < math.inf:
        raise ValueError(f"df must be a positive, finite number, not {df!r}.")
    return Family(name, laws.StudentT(float(df)), False)
