"""The distribution that a maximum likelihood fit gives to new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...arrays import Floats
from ...data.sample import Rows
from ...numerics.arrow import Covariance, as_dense
from ...numerics.basis import blocks
from ...prediction.delta_method import delta_method
from ...prediction.distribution import Distribution
from ...prediction.event_quantities import CureShare
from ...prediction.joint import matrix_root
from ...prediction.quantities import Quantity
from ...prediction.uncertainty import Chained
from ...sampling.variance import row_scores, score_blocks
from ..fitting.estimate import Estimate
from ..model.observations import Observations
from .covariance import Uncertainty
from .cure_bound import upper_limits


@dataclass(frozen=True)
class Estimated(Distribution, Chained):
    """The fitted family in each row, with the covariance of the estimate behind it."""

    rows: Rows
    estimate: Estimate
    uncertainty: Uncertainty | None

    @classmethod
    def of(
        cls, estimate: Estimate, rows: Rows, uncertainty: Uncertainty | None = None
    ) -> "Estimated":
        return cls(
            estimate.family_of(rows), *estimate.location_scale(rows), rows, estimate, uncertainty
        )

    @np.errstate(invalid="ignore")  # a missing target stays NaN
    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        family, log_scale = self.family, np.log(self.scale)
        observed = Observations.read(family, self.rows, lower, upper)
        values = observed.log_likelihood(lambda ends: family.log_prob(ends, self.loc, log_scale))
        if observed.window is not None and np.isinf(self.loc).any():  # all at an end of the window
            has_lower, has_upper = observed.finite_ends()
            limit = np.where(np.where(self.loc < 0, has_lower, has_upper), -np.inf, 0.0)
            values = np.where(np.isinf(self.loc) & ~np.isnan(lower), limit, values)
        return np.where(family.impossible(upper), -np.inf, values)

    def with_errors(self, quantity: Quantity, level: float) -> Floats:
        uncertainty = self.uncertainty
        assert uncertainty is not None

        def spread(slopes: list[Floats]) -> Floats:
            slopes = [np.broadcast_to(slope, len(self.rows)) for slope in slopes]
            parts = self.estimate.model_of(self.rows).parts(slopes)
            gradients = (row_scores(parts, rows) for rows in score_blocks(parts))
            found = np.hstack([uncertainty.spread(each) for each in gradients])
            if np.ndim(variance := self.estimate.effects_variance(self.rows)):
                found[0] = np.sqrt(found[0] ** 2 + variance * slopes[0] ** 2)
            return found

        table = delta_method(quantity, self, spread, level)
        if isinstance(quantity, CureShare):
            table[1:, np.isin(table[0], [0, 1]) & (table[1] == 0)] = np.nan  # on the boundary
            is_zero = (table[0] == 0) & np.isnan(table[1]) & (quantity.lower == -np.inf)
            if is_zero.any() and uncertainty.kind == "nonrobust":
                upper = upper_limits(self.estimate, self.rows.matrices["cure"][is_zero], level)
                table[2:, is_zero] = 0 * upper, upper
        return table

    @property
    def n_parameters(self) -> int:
        return len(self.estimate.theta)

    def moved(self, step: Floats) -> "Estimated":
        return self.of(replace(self.estimate, theta=self.estimate.theta + step), self.rows)

    def covariance(self, gradients: Floats) -> Floats:
        found, known = np.full((len(gradients),) * 2, np.nan), self._has_error(gradients)
        if self.uncertainty is not None and known.any():
            found[np.ix_(known, known)] = self.uncertainty.of(gradients[known])
        return found

    def variances(self, gradients: Floats) -> Floats:
        found, known = np.full(gradients.shape[0], np.nan), self._has_error(gradients)
        if self.uncertainty is not None and known.any():
            found[known] = self.uncertainty.std_errors(gradients[known]) ** 2
        return found

    def _has_error(self, gradients: Floats) -> Any:
        own = self.uncertainty
        if own is None or own.found is None or own.gaps is None:
            return np.full(gradients.shape[0], own is not None and own.found is not None)
        return ~own.gaps.involve(gradients)

    def why_no_errors(self) -> str:
        assert self.uncertainty is not None
        gaps = self.uncertainty.gaps
        return (
            f"{gaps.note} Margins that involve them have none."
            if gaps
            else self.uncertainty.refusal
        )

    def correction(self, gradients: Floats) -> tuple[Any, Any]:
        own = self.uncertainty
        assert own is not None
        return (1.0, own.df) if own.corrections is None else own.correction(gradients)

    def influence(self, gradients: Floats) -> Iterator[Floats]:
        estimate, whole = self.estimate, self.estimate.whole_sample
        slopes = estimate.objective.derivatives(estimate.theta, order=1)[1:]
        if estimate.limit is not None:  # the rows that it fits perfectly have no score
            own = slice(None) if whole.positions is None else whole.positions
            slopes = np.nan_to_num(estimate.sample.spread(np.transpose(slopes))[own]).T
        parts = estimate.model_of(whole).parts(slopes)
        directions = estimate.information.solve(gradients.T)
        for rows in blocks(len(whole), len(gradients), least=4096):
            yield row_scores(parts, rows) @ directions

    def chain(self, slopes: list[Floats], weights: Any) -> Floats:
        parts, height = self.estimate.model_of(self.rows).parts(slopes), 2**14
        sums = (
            weights[:, rows] @ row_scores(parts, rows)
            for rows in blocks(len(self.rows), height, least=height)
        )
        return as_dense(sum(sums))

    def draws(self, count: int, generator: np.random.Generator) -> Iterator["Estimated"]:
        """Where the design's covariance misses some noise, the model's own serves."""
        own = self.uncertainty
        is_whole = own is not None and own.gaps is None
        found = (own.found if own and is_whole else None) or self.estimate.information.inverse()
        return map(self.moved, _normal_draws(found, count, generator))


def _normal_draws(covariance: Covariance, count: int, generator: np.random.Generator) -> Floats:
    """As (count, p). A long factor's block stays sparse unless it is part of a sandwich."""
    loadings, own = covariance.loadings, covariance.own
    if loadings is None or np.linalg.eigvalsh(covariance.core).min(initial=1) <= 0:
        root = matrix_root(covariance.take(slice(None)))
        return generator.standard_normal((count, len(root))) @ root.T
    shared = (
        generator.standard_normal((count, len(covariance.core))) @ matrix_root(covariance.core).T
    )
    return shared @ loadings.T + generator.normal(
        0, np.sqrt(own.diagonal()), (count, len(loadings))
    )
