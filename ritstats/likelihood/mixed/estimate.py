"""A maximum of the marginal likelihood."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...numerics.terms import Terms
from ..fitting.estimate import Estimate
from ..model.model import Model
from .effects import MixedModel
from .objective import Marginal, Posterior
from .working import WorkingModel, make_working_model


@dataclass(frozen=True)
class MixedEstimate(Estimate):
    """An ``Estimate`` with random effects. Its ``params`` leave out their variances.

    Attributes
    ----------
    pooled : Estimate
        The fit without them.
    """

    objective: Marginal
    pooled: Estimate = field(kw_only=True)

    @property
    def model(self) -> MixedModel:
        return self.objective.model

    @property
    def scratch(self) -> Marginal:
        """The objective, with a copy of its memory, so that using it changes no later result."""
        return replace(self.objective, memory=dict(self.objective.memory))

    @cached_property
    def posterior(self) -> Posterior:
        return self.scratch.posterior(self.theta)

    @cached_property
    def working(self) -> WorkingModel:
        return make_working_model(self.objective, self.theta, self.posterior.mean)

    @cached_property
    def _without_spread(self) -> tuple[Estimate, Any]:
        """The estimate in the other coordinates of theta, and the matrix that picks them."""
        model, kept = self.model, np.ones(len(self.theta), dtype=bool)
        kept[model.spread] = False
        plain = Model(model.family, model.location, model.scale, model.held)
        own = self.theta[kept], self.information.take(kept), self.llf, 0, self.infinite_shapes
        objective = replace(self.pooled.objective, model=plain)
        estimate = Estimate(self.settings, self.sample, objective, self.origin, *own, self.limit)
        return estimate, sparse.eye_array(len(kept), format="csr")[kept]

    @cached_property
    def transform(self) -> Any:
        estimate, picks = self._without_spread
        return estimate.transform @ picks

    @cached_property
    def to_theta(self) -> Floats:
        estimate, picks = self._without_spread
        return picks.T @ estimate.to_theta

    @property
    def n_coefficients(self) -> int:
        return super().n_coefficients + self.model.effects.size

    @property
    def copies(self) -> float:
        return 1.0

    def score_parts(self, theta: Floats) -> list[tuple[Terms | None, Floats]]:
        """Each row's share of its group's score, over the row's weight in the sample."""
        objective = self.scratch
        return self.model.parts(
            objective.slopes(theta) * objective.row_weights / self.sample.row_weights
        )

    def at_effects(self, u: Floats) -> Estimate:
        """The fit as one of independent rows, whose effects are known to be these."""
        estimate, model = self._without_spread[0], self.model
        offset = model.effects.matrix(model.loadings(self.theta)) @ u
        observed = self.objective.observed.about(model.family, offset)
        return replace(estimate, objective=replace(estimate.objective, observed=observed))

    def draw_effects(self, generator: np.random.Generator) -> Floats:
        """A draw of u given the data."""
        mean, spread = self.posterior
        return mean + spread.root(generator.standard_normal(len(mean)))
