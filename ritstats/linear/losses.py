"""What a linear fit was asked to minimise, and each loss as pieces of the form in ``terms``."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import losses
from ..arrays import Floats
from ..data.dask_input import rowwise
from ..data.sample import Sample
from .constraints import Constraints

# The weight that each interval-predicting loss gives the squared errors of centre and radius.
INTERVAL_MODELS = {"crm": 1.0, "rann": 2.0, "sinn": 0.5}


class Piece(NamedTuple):
    """One term for each row, with the residual ``sign * (point - prediction)``."""

    sign: float
    points: Floats
    share: float
    low: float
    high: float
    softness: float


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
        each = rowwise(self.row_losses, prediction, sample.target.lower, sample.target.upper)
        return float(each.max() if self.loss == "in" else np.average(each, weights=sample.weight))

    def pieces(self, lower: Floats, upper: Floats, unit: float) -> list[Piece]:
        """The loss, up to a constant, for residuals measured in ``unit``."""
        if self.loss in ("lm", "lm_squared", "avgl_mae"):  # the last is lm plus the radius
            shape = (0.0, np.inf, 0.5) if self.loss == "lm_squared" else (0.0, 1.0, 0.0)
            if self.margin:
                lower, upper = lower + self.margin, upper - self.margin
            return [Piece(1.0, lower, 1.0, *shape), Piece(-1.0, upper, 1.0, *shape)]
        if self.loss == "in":  # constraints: no end is farther away than the largest error
            shape = (0.0, np.inf, 0.0)
            return [Piece(1.0, upper, 1.0, *shape), Piece(-1.0, lower, 1.0, *shape)]
        is_mid_mse = self.loss in ("avgl_mse", *INTERVAL_MODELS)
        rule, base = ("mid", "mse") if is_mid_mse else self.loss.split("_")
        limit, softness = {
            "mae": (1.0, 0.0),
            "mse": (np.inf, 0.5),
            "huber": (self.huber_delta / unit, 1.0),
        }[base]
        points = losses.selected_points(rule, lower, upper)
        share = INTERVAL_MODELS.get(self.loss, 1 / len(points))
        return [Piece(1.0, each, share, -limit, limit, softness) for each in points]

    def radius_pieces(self, radius: Floats) -> list[Piece]:
        """The part of an interval-predicting loss that its radius decides."""
        error = Piece(1.0, radius, INTERVAL_MODELS[self.loss], -np.inf, np.inf, 0.5)
        # A predicted radius below 0 crosses the ends by twice that.
        crossing = Piece(1.0, np.zeros_like(radius), 4.0, 0.0, np.inf, 0.5)
        return [error, crossing] if self.loss == "rann" else [error]
