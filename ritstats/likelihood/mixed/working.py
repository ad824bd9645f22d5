"""The linear mixed model that is closest to a fit, and the small-sample correction that it gives.

With few groups, maximum likelihood understates the variances, and they are noisy. The correction
moves each error to first order as restricted maximum likelihood would, and takes Satterthwaite's
degrees of freedom. On balanced, exact normal rows it gives the t tests of the analysis of variance.
"""

from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Any

import numpy as np

from ...arrays import Floats
from ...numerics.arrow import Covariance, as_dense, row_products
from ...sampling.small_sample import Correction
from .gaussian import Gaussian
from .objective import Marginal

_MOST_LOST = 0.8  # the share of a variance that fitting the coefficients may be held to have taken


def curvatures(objective: Marginal, theta: Floats, u: Floats) -> Floats:
    """Each row's, in its location, given the effects."""
    loc, *others = objective.parameters(theta)
    loc = loc + objective.model.effects.matrix(objective.model.loadings(theta)) @ u
    return np.maximum(-objective.in_location(loc, others)[2], 0)


class WorkingModel:
    """Each row counts as a normal observation, with the curvature that it has at its mean effect.

    Attributes
    ----------
    absorbed : array of shape (len(u), p)
        What u gives up when the location's coordinates rise by 1.
    inverse : array of shape (p, p)
        The covariance of those coordinates.
    """

    def __init__(self, objective: Marginal, theta: Floats, u: Floats) -> None:
        self.objective, model = objective, objective.model
        curvature = curvatures(objective, theta, u)
        self.weight = (curvature + 1e-9 * curvature.mean()) * objective.copies
        self.gram = model.location.gram(self.weight).toarray()
        self._eliminate(theta)

    def at(self, theta: Floats) -> "WorkingModel":
        """The same weights on the rows, under other variances of the effects."""
        twin = object.__new__(WorkingModel)
        twin.objective, twin.weight, twin.gram = self.objective, self.weight, self.gram
        twin._eliminate(theta)
        return twin

    def _eliminate(self, theta: Floats) -> None:
        model, smoothing = self.objective.model, self.objective.smoothing
        self.matrix = model.effects.matrix(loadings := model.loadings(theta))
        self.crossed = as_dense(self.matrix.T @ model.location.rows(times=self.weight))
        self.absorbed = Gaussian.of(model.effects, loadings, self.weight).solve(self.crossed)
        information = self.gram - self.crossed.T @ self.absorbed
        if smoothing is not None:
            information += np.diag(smoothing.curvatures(model, theta)[model.predictors[0].place])
        self.inverse = np.linalg.inv(information)

    @cached_property
    def sensitivities(self) -> list[tuple[Floats, Floats]]:
        """For the log scale and each entry of L: its direction in theta, and the derivative in it
        of ``inverse``."""
        model, effects = self.objective.model, self.objective.model.effects
        absorbed, found = self.absorbed, []
        rows = self.gram - self.crossed.T @ absorbed - absorbed.T @ absorbed
        found.append((model.scale_mean, 2 * rows))
        weighted = effects.matrix(effects.Z * self.weight[:, None]).T
        # With c a coefficient's weights on the rows, these are the sums of z c in each group.
        sums = as_dense(weighted @ model.location.rows()) - weighted @ self.matrix @ absorbed

        def of(values: Floats, column: int) -> Floats:
            j = next(j for j, span in enumerate(effects.spans) if column < span.stop)
            span = effects.spans[j]
            return values[effects.places[j]][column - span.start :: span.stop - span.start]

        for direction, a, b in zip(np.eye(model.size)[model.spread], *effects.entries, strict=True):
            product = of(sums, a).T @ of(absorbed, b)
            found.append((direction, product + product.T))
        return [(direction, self.inverse @ each @ self.inverse) for direction, each in found]

    @cached_property
    def restriction(self) -> Floats:
        """What restricted maximum likelihood adds to the gradient in theta."""
        information = np.linalg.inv(self.inverse)
        return np.sum([np.vdot(information, each) * at for at, each in self.sensitivities], 0) / 2


@singledispatch
def make_working_model(objective: Marginal, theta: Floats, u: Floats) -> WorkingModel:
    """A ``WorkingModel``, wherever the rows are."""
    return WorkingModel(objective, theta, u)


@dataclass(frozen=True)
class GroupCorrections:
    """``inference.corrections.Corrections``, for a fit with random effects.

    Attributes
    ----------
    most_df : float
        Those of the sampling design, if the errors are of the sandwich kind.
    """

    estimate: Any
    most_df: float = np.inf

    @cached_property
    def model_covariance(self) -> Covariance:
        estimate, weight = self.estimate, self.estimate.objective.group_weight
        return (estimate.information * (1 if weight is None else 1 / weight.mean())).inverse()

    @cached_property
    def shift(self) -> Floats:
        """About where restricted maximum likelihood lies from the estimate."""
        estimate = self.estimate
        if estimate.objective.smoothing is not None and estimate.settings.strength is None:
            return np.zeros(len(estimate.theta))  # with smooths, the estimate is that already
        return self.model_covariance @ estimate.working.restriction

    def of(self, gradients: Any) -> Correction:
        """For the functions whose gradients in theta are the rows given."""
        working, covariance = self.estimate.working, self.model_covariance
        own = as_dense(gradients[:, self.estimate.model.predictors[0].place])
        variance = np.maximum(
            row_products(own, own @ working.inverse), covariance.variances(gradients)
        )
        directions, matrices = zip(*working.sensitivities, strict=True)
        slopes = np.column_stack([row_products(own, own @ each) for each in matrices])
        slopes /= np.maximum(variance, 1e-300)[:, None]
        kept = 1 - np.clip(slopes @ (directions @ self.shift), 0, _MOST_LOST)
        noise = row_products(slopes, slopes @ covariance.of(np.array(directions)))
        df = np.clip(2 * kept / np.maximum(noise, 1e-12), 1, self.most_df)
        return Correction(kept**-0.5, np.where(df > 1e9, np.inf, df))

    def hotelling_df(self, gradients: Any, df: Floats) -> float:
        return float(len(df) / (1 / df).sum())
