"""A fit as a statsmodels results object. Imported on first use, as statsmodels loads slowly."""

from copy import copy
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.model import (
    GenericLikelihoodModel,
    GenericLikelihoodModelResults,
    LikelihoodModelResults,
    LikelihoodResultsWrapper,
)

from ..arrays import Floats
from .covariance import Covariance, invert_for_test
from .estimate import Estimate


class IntervalModel(GenericLikelihoodModel):
    """The likelihood as a function of the finite parameters, with exact derivatives."""

    def __init__(self, estimate: Estimate, outcome: str) -> None:
        self.estimate, sample, finite = estimate, estimate.sample, estimate.finite
        # No design goes to statsmodels, which would copy it and take its rank again.
        super().__init__(pd.Series(sample.target.midpoint, name=outcome))
        self.data.xnames = np.array(estimate.names)[finite].tolist()
        self.start_params = estimate.params[finite]
        self.nparams, self.k_constant = int(finite.sum()), int(sample.design.intercept)
        self.k_extra = len(estimate.theta) - estimate.objective.n_location
        self.df_model = estimate.n_params - self.k_constant - self.k_extra
        self.df_resid = estimate.n_observations - estimate.n_params
        transform = estimate.transform[finite]
        sizes = np.linalg.norm(transform, axis=1)
        sizes[sizes == 0] = 1
        self._to_theta = np.linalg.pinv(transform / sizes[:, None]) / sizes
        self._weight = sample.row_weights

    def _theta(self, params: Any) -> Floats:
        return self.estimate.theta + self._to_theta @ (np.asarray(params) - self.start_params)

    def loglikeobs(self, params: Any) -> Floats:
        return self._weight * self.estimate.objective.terms(self._theta(params), order=0)[0]

    def score_obs(self, params: Any, **kwds: Any) -> Floats:
        return self._weight[:, None] * self.estimate.scores(self._theta(params)) @ self._to_theta

    def score(self, params: Any) -> Floats:
        return self.score_obs(params).sum(axis=0)

    def hessian(self, params: Any) -> Floats:
        objective, theta = self.estimate.objective, self._theta(params)
        hessian = objective.evaluate(theta).hessian + objective.penalty(theta)[2]
        return self._weight.mean() * self._to_theta.T @ hessian @ self._to_theta

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("Predict with the LikelihoodRegressor that made these results.")


class IntervalResults(GenericLikelihoodModelResults):
    """statsmodels' results, with the estimator's own covariance."""

    def __init__(self, model: IntervalModel, covariance: Covariance) -> None:
        LikelihoodModelResults.__init__(self, model, model.start_params.copy())
        self._covariance = covariance
        self.nobs, self.df_model = model.estimate.n_observations, model.df_model
        self.df_resid = model.df_resid
        self._cache = {"llf": model.estimate.llf}
        self.cov_type, self.cov_kwds = covariance.kind, {"description": covariance.description}
        self.mle_retvals = {"converged": True, "iterations": model.estimate.n_steps}
        self.use_t = np.isfinite(covariance.df)
        if self.use_t:
            self.df_resid_inference = covariance.df

    @property
    def cov_params_default(self) -> Floats:
        estimate = self.model.estimate
        return self._covariance.of_params(estimate)[np.ix_(estimate.finite, estimate.finite)]

    def cov_params(
        self,
        r_matrix: Any = None,
        column: Any = None,
        scale: Any = None,
        cov_p: Any = None,
        other: Any = None,
    ) -> Any:
        """statsmodels' covariance, NaN for a term without an error; its contrasts are refused."""
        if r_matrix is None or cov_p is not None or column is not None:
            return super().cov_params(r_matrix, column, scale, cov_p, other)
        estimate = self.model.estimate
        for side in (r_matrix, other):
            if side is not None:
                self._covariance.of(np.atleast_2d(side) @ estimate.transform[estimate.finite])
        return super().cov_params(r_matrix, None, scale, np.nan_to_num(self.cov_params()), other)

    def wald_test(
        self,
        r_matrix: Any,
        cov_p: Any = None,
        invcov: Any = None,
        use_f: bool | None = None,
        df_constraints: int | None = None,
        scalar: bool = True,
    ) -> Any:
        """statsmodels' Wald test, which here refuses restrictions that the data cannot carry."""
        if invcov is None and cov_p is None:
            invcov = invert_for_test(self._restricted_covariance(r_matrix), self._covariance.df)
        return super().wald_test(r_matrix, cov_p, invcov, use_f, df_constraints, scalar)

    def _restricted_covariance(self, restrictions: Any) -> Floats:
        # statsmodels keeps its parser of restrictions private, but t_test asks for this matrix.
        estimate, seen = self.model.estimate, []
        probe: Any = copy(self)

        def record(r_matrix: Floats, **options: Any) -> Floats:
            seen.append(self._covariance.of(r_matrix @ estimate.transform[estimate.finite]))
            return seen[0]

        probe.cov_params = record
        probe.t_test(restrictions)
        return seen[0]


def make_results(estimate: Estimate, covariance: Covariance, outcome: str) -> Any:
    """The results, in statsmodels' wrapper that labels them by term."""
    return LikelihoodResultsWrapper(IntervalResults(IntervalModel(estimate, outcome), covariance))
