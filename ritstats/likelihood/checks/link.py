"""The link test: whether the square of the fitted linear predictor adds to the model."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from ...arrays import Floats
from ...data.sample import Sample
from ...numerics.basis import RankError
from ...numerics.matrix import Matrix
from ..fitting.estimate import Estimate
from ..fitting.maximum import maximum_likelihood
from ..inference.covariance import Uncertainty, uncertainty_of
from ..mixed.uncertainty import mixed_uncertainty


class LinkTest(NamedTuple):
    """The t statistic of the squared predictor, its degrees of freedom, and the p-value."""

    statistic: float
    df: float
    pvalue: float


def link_test(estimate: Estimate, uncertainty: Uncertainty) -> LinkTest:
    """Refit with the square beside the model's own terms, under the fit's kind of errors."""
    sample = estimate.sample
    linear = estimate.model.predictors[0].at(estimate.theta)
    linear = linear - linear.mean() * sample.design.intercept
    try:
        wider = _with_column(sample, (linear / (np.abs(linear).max() or 1.0)) ** 2)
        refit = maximum_likelihood(wider, replace(estimate.settings, on_separation="raise"))
    except RankError:
        raise ValueError(
            "The model's terms already span the square of its linear predictor, as they do when it "
            "has one factor or none, so there is no link to test. Try goodness_of_fit()."
        ) from None
    except ValueError as error:
        raise ValueError(f"The link test's larger model has no fit. {error}") from None
    kind = uncertainty.kind if uncertainty.kind in ("nonrobust", "HC0", "HC1") else "robust"
    find: Any = mixed_uncertainty if sample.groups else uncertainty_of
    last = len(wider.design.terms) - 1
    errors = find(refit, kind, uncertainty.corrections is not None)
    std_error, factor, df = errors.spread(refit.transform[[last]])[:, 0]
    t = float(refit.params[last] / (std_error * factor))
    return LinkTest(t, float(df), float(2 * stdtr(df, -abs(t))))


def _with_column(sample: Sample, values: Floats) -> Sample:
    """For fitting only: its design cannot read new rows."""
    design, matrix = copy(sample.design), Matrix.of(sample.X)
    design.columns = [*design.columns, "the squared predictor"]
    X: Any = np.column_stack([matrix.dense, values])
    if matrix.blocks:
        X = Matrix(X, np.append(matrix.dense_columns, matrix.shape[1]), matrix.blocks)
    return replace(sample, X=X, recipe=replace(sample.recipe, design=design))
