"""Quadratic penalties on a model's coordinates: the ridge, and the roughness of smooths."""

from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats
from ...data.sample import Sample
from ...numerics.arrow import Arrow
from .model import Model

Sums = tuple[float, Floats, Arrow]  # a value, its gradient and its Hessian


def less_penalty(sums: Sums, theta: Floats, curvatures: Floats, along: Floats) -> Sums:
    """The sums less ``curvatures @ theta**2 / 2``, whose curvatures go as exp(-2 along @ theta)."""
    (value, gradient, hessian), pull = sums, curvatures * theta
    penalty = float(pull @ theta) / 2
    hessian = hessian.plus_diagonal(-curvatures).plus_outer(2 * (pull - penalty * along), along)
    return value - penalty, gradient - pull + 2 * penalty * along, hessian


def penalty_names(sample: Sample) -> list[tuple[str, str, int]]:
    """The formula, the smooth and the variable of each of a model's ``penalties``."""
    designs = {"scale": sample.recipe.extra.get("scale"), "": sample.design}
    return [
        (name, curve.name, j)
        for name, design in designs.items()
        for curve in (design.penalised_smooths() if design else ())
        for j in range(len(curve.splines))
    ]


@dataclass(frozen=True)
class Smoothing:
    """The penalty on a model's smooths, at one choice of their smoothness.

    Attributes
    ----------
    strength : array
        The smoothing parameter of each of the model's ``penalties``.
    is_relative : bool
        Whether the location is penalised in units of the typical scale, as by the ridge.
    tilt : float
        The objective gains this times the log scale. It moves the scale from the maximum of the
        penalised likelihood to that of the marginal likelihood, as dividing by n - p does.
    design_effects : array or 1
        For each penalised coordinate: how many times as noisy the sampling design makes it.
    """

    strength: Floats
    is_relative: bool = True
    tilt: float = 0.0
    design_effects: Floats | float = 1.0

    @classmethod
    def initial(cls, model: Model) -> "Smoothing":
        """A penalty under which the rows decide the broad shape of each smooth."""
        middle = [np.exp(np.log(row[row > 0]).mean()) for row in model.penalties]
        return cls(np.sqrt(len(model.location)) / np.array(middle))

    def times(self, factor: float) -> "Smoothing":
        """The same penalty, for a log-likelihood that has been multiplied by ``factor``."""
        return replace(self, strength=self.strength * factor, tilt=self.tilt * factor)

    def stated(self, model: Model, theta: Floats, is_relative: bool) -> "Smoothing":
        """The penalty that has the same curvatures at theta, and is relative or is not."""
        in_location = np.arange(len(self.strength))[::-1] < len(model.location.penalties)
        power = 2 * (is_relative - self.is_relative) * in_location
        strength = self.strength * np.exp(power * model.typical_log_scale(theta))
        return replace(self, strength=strength, is_relative=is_relative)

    def curvatures(self, model: Model, theta: Floats) -> Floats:
        """The penalty's second derivative in each coordinate."""
        found = np.zeros(model.size)
        found[model.penalised] = self.strength @ model.penalties
        if self.is_relative:
            found[model.predictors[0].place] *= np.exp(-2 * model.typical_log_scale(theta))
        return found

    def applied(self, sums: Sums, model: Model, theta: Floats, sign: int = 1) -> Sums:
        """The penalised sums or, with a ``sign`` of -1, the sums that these were made from."""
        curvatures, along = sign * self.curvatures(model, theta), model.scale_mean
        in_location = np.arange(model.size) >= model.predictors[0].place.start
        relative = curvatures * (in_location & self.is_relative)
        sums = less_penalty(sums, theta, curvatures - relative, 0 * along)
        value, gradient, hessian = less_penalty(sums, theta, relative, along)
        tilt = sign * self.tilt * along
        return value + float(tilt @ theta), gradient + tilt, hessian
