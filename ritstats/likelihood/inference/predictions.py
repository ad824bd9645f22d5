"""The distribution that a maximum likelihood fit gives to new rows."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats
from ...data.sample import Rows
from ...prediction.delta_method import delta_method
from ...prediction.distribution import Distribution
from ...prediction.quantities import Quantity
from ...sampling.variance import row_scores, score_blocks
from ..fitting.estimate import Estimate
from ..model.observations import Observations
from .covariance import Uncertainty


@dataclass(frozen=True)
class Estimated(Distribution):
    """The fitted family in each row, with the covariance of the estimate behind it."""

    rows: Rows
    estimate: Estimate
    uncertainty: Uncertainty | None

    @classmethod
    def of(
        cls, estimate: Estimate, rows: Rows, uncertainty: Uncertainty | None = None
    ) -> "Estimated":
        return cls(estimate.family, *estimate.location_scale(rows), rows, estimate, uncertainty)

    @np.errstate(invalid="ignore")  # a missing target stays NaN
    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        family, log_scale = self.family, np.log(self.scale)
        observed = Observations.read(family, self.rows, lower, upper)
        values = observed.log_likelihood(lambda ends: family.log_prob(ends, self.loc, log_scale))
        return np.where(family.impossible(upper), -np.inf, values)

    def with_errors(self, quantity: Quantity, level: float) -> Floats:
        uncertainty = self.uncertainty
        assert uncertainty is not None

        def std_errors(slopes: list[Floats]) -> Floats:
            slopes = [np.broadcast_to(slope, len(self.rows)) for slope in slopes]
            parts = self.estimate.model_of(self.rows).parts(slopes)
            gradients = (row_scores(parts, rows) for rows in score_blocks(parts))
            return np.concatenate([uncertainty.std_errors(each) for each in gradients])

        return delta_method(quantity, self, std_errors, uncertainty.df, level)
