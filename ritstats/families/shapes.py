"""A family's shape parameters, and the coordinates in which maximum likelihood searches them."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

_FARTHEST = 20.0  # of Prentice's Q. Beyond, a density's edge is too sharp for any data to resolve


@dataclass(frozen=True)
class Shape:
    """A shape that may be any number. Its coordinate is its value over ``unit``.

    Attributes
    ----------
    start : float
        The value at which a search starts.
    prior : tuple
        The mean and sd of the default normal prior: of the log if the shape is positive, and
        otherwise of the value over ``unit``.
    """

    name: str
    start: float
    prior: tuple[float, float]
    unit: float = 1.0
    positive: ClassVar[bool] = False
    longest_step: ClassVar[float] = math.inf

    @property
    def label(self) -> str:
        """Its name in a table of estimates."""
        return f"Log({self.name})" if self.positive else self.name.capitalize()

    @property
    def farthest(self) -> float:
        """The size of the coordinate at which the shape counts as having run away."""
        return math.inf

    def value(self, coordinate: float) -> float:
        return self.unit * coordinate

    def coordinate(self, value: float) -> float:
        return value / self.unit

    def reported(self, coordinate: float) -> tuple[float, float]:
        """The number under ``label``, and its derivative in the coordinate."""
        return self.value(coordinate), self.unit


@dataclass(frozen=True)
class RealShape(Shape):
    """A shape that runs away in step with the scale, so its coordinate grows as its log."""

    longest_step: ClassVar[float] = 1.0

    @property
    def farthest(self) -> float:
        return math.asinh(_FARTHEST)

    def value(self, coordinate: float) -> float:
        return np.sinh(coordinate)

    def coordinate(self, value: float) -> float:
        return math.asinh(value)

    def reported(self, coordinate: float) -> tuple[float, float]:
        return math.sinh(coordinate), math.cosh(coordinate)


@dataclass(frozen=True)
class PositiveShape(Shape):
    """A positive shape, 1 / sinh²(coordinate).

    Infinity is then an ordinary point, 0, to which Newton's method converges as to any other.
    """

    least: float = _FARTHEST**-2
    positive: ClassVar[bool] = True
    longest_step: ClassVar[float] = 0.5
    INFINITE: ClassVar[float] = 1e6

    @property
    def farthest(self) -> float:
        return self.coordinate(self.least)

    def value(self, coordinate: float) -> float:
        return 1 / (np.sinh(coordinate) ** 2 + 1e-14)

    def coordinate(self, value: float) -> float:
        return math.asinh(value**-0.5)

    def reported(self, coordinate: float) -> tuple[float, float]:
        value = self.value(coordinate)
        return math.log(value), -value * math.sinh(2 * coordinate)
