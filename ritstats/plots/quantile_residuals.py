"""Where each interval lies in the distribution that a model predicts for its row."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from ..arrays import Floats, Positions
from .models import Model
from .observed import Observed

_TINY = 1e-300


@dataclass(frozen=True)
class Scores:
    """The predicted probability below, inside and above each interval.

    All three are kept, since one minus the others has no digits left in a tail.
    """

    below: Floats
    inside: Floats
    above: Floats

    @classmethod
    def read(cls, model: Model, rows: Observed) -> "Scores":
        # A law that is cut off at the range of y has mass on its ends, which is inside the rows
        # that touch them.
        lower, upper = np.nextafter(rows.target.lower, -np.inf), rows.target.upper
        spans = [(-np.inf, lower), (lower, upper), (upper, np.inf)]
        probability = model.law(rows.X, len(spans))
        return cls(*(probability(*span) for span in spans))

    def take(self, rows: Positions) -> "Scores":
        return Scores(self.below[rows], self.inside[rows], self.above[rows])

    def at(self, place: Floats | float) -> Floats:
        """The normal score of the point with this share of the interval's probability above it."""
        below, above = self.below + (1 - place) * self.inside, self.above + place * self.inside
        return np.where(below < above, 1, -1) * ndtri(np.maximum(np.minimum(below, above), _TINY))

    def draw(self, generator: np.random.Generator) -> Floats:
        """Quantile residuals, which are standard normal if the model is right."""
        return self.at(generator.random(len(self.inside)))

    @property
    def mean(self) -> Floats:
        """The mean of each row's quantile residual."""
        start, end = self.at(1.0), self.at(0.0)
        fall = (np.exp(-(start**2) / 2) - np.exp(-(end**2) / 2)) / np.sqrt(2 * np.pi)
        wide = end - start > 1e-4
        return np.where(wide, fall / np.maximum(self.inside, _TINY), self.at(0.5))

    def shares_below(self, levels: Floats, weight: Floats) -> Floats:
        """The least, the model's and the greatest share of outcomes below each quantile."""
        share, inside, found = weight / weight.sum(), np.maximum(self.inside, _TINY), []
        for level in levels:
            part = np.clip(level - self.below, 0, inside) / inside
            found.append([share @ (part > 1 - 1e-9), share @ part, share @ (part > 0)])
        return np.transpose(found)
