"""A fit's likelihood as a statsmodels model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import (
    GenericLikelihoodModel,
)

from ...arrays import Floats
from ...sampling.variance import row_scores
from ..fitting.estimate import Estimate

HOW_TO_PREDICT = (
    "Predict with the LikelihoodRegressor that made these results: predict(), or predict_frame() "
    "for standard errors."
)


class IntervalModel(GenericLikelihoodModel):
    """The likelihood as a function of the finite parameters, with exact derivatives."""

    def __init__(self, estimate: Estimate, outcome: str) -> None:
        self.estimate, sample, finite = estimate, estimate.sample, estimate.finite
        # No design goes to statsmodels, which would copy it and take its rank again.
        midpoints = [np.nan] if sample.is_partitioned else sample.target.midpoint
        super().__init__(pd.Series(midpoints, name=outcome))
        self.data.xnames = np.array(estimate.names)[finite].tolist()
        self.start_params = estimate.params[finite]
        self.nparams, self.k_constant = int(finite.sum()), int(sample.design.intercept)
        self.k_extra = estimate.model.predictors[0].place.start
        self.df_model = estimate.n_params - self.k_constant - self.k_extra
        self.df_resid = estimate.n_observations - estimate.n_params
        self._weight = sample.row_weights

    def _theta(self, params: Any) -> tuple[Floats, Floats]:
        """The coordinates of some parameters, and their derivative in those."""
        estimate, params = self.estimate, np.asarray(params)
        if estimate.sample.groups:
            raise NotImplementedError(
                "With random effects, the rows have no likelihoods of their own, and these "
                "parameters leave out the variances. Use llf, cov_params() and lr_test()."
            )
        slopes = estimate.to_theta[:, estimate.finite]
        theta = estimate.theta + slopes @ (params - self.start_params)
        after = estimate.model.cure and int(np.sum(estimate.model.cure.infinite == 0))
        for j, (shape, at) in enumerate(
            estimate.free_shapes, -len(estimate.free_shapes) - (after or 0)
        ):
            theta[at] = shape.coordinate(np.exp(params[j]) if shape.positive else params[j])
            slopes[at, j] = 1 / shape.reported(theta[at])[1]
        return theta, slopes

    def loglikeobs(self, params: Any) -> Floats:
        return self._weight * self.estimate.objective.derivatives(self._theta(params)[0], 0)[0]

    def score_obs(self, params: Any, **kwds: Any) -> Floats:
        theta, slopes = self._theta(params)
        return row_scores(self.estimate.score_parts(theta), slice(None), self._weight) @ slopes

    def score(self, params: Any) -> Floats:
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: Any) -> Floats:
        theta, slopes = self._theta(params)
        hessian = (
            replace(self.estimate.objective, ridge=0.0, smoothing=None).evaluate(theta).hessian
        )
        return self._weight.mean() * slopes.T @ (hessian @ slopes)

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(HOW_TO_PREDICT)
