"""The scikit-learn scorer of probabilistic models."""

from typing import Any

import numpy as np

from ..data.design import Table
from ..data.frames import as_frame
from ..data.order import check_order
from ..data.sample import read_weight
from ..wrappers.pipelines import unwrap


def log_likelihood_scorer(
    estimator: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> float:
    """The mean log-likelihood of held-out rows, for ``scoring=``. Higher is better.

    It takes any estimator with a ``log_likelihood(X, y)`` method, or a pipeline that ends in one.

    Examples
    --------
    >>> import ritstats as rs
    >>> from sklearn.model_selection import cross_val_score
    >>> model = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ", family="weibull")
    >>> cross_val_score(model, rs.datasets.anes_income(), scoring=rs.log_likelihood_scorer).shape
    (5,)
    """
    check_order({"X": X, "y": y, "sample_weight": sample_weight})
    frame = None if sample_weight is None else as_frame(X)
    inner = unwrap(estimator)
    values = inner.estimator.log_likelihood(inner.transform(X), y)
    weight = np.ones(len(values))
    if sample_weight is not None:  # X may hold images or text, which only the estimator can read
        weight = read_weight(Table(values if frame is None else frame), sample_weight)
    counted = (weight > 0) & ~np.isnan(values)  # NaN marks the rows that missing="drop" leaves out
    return float(np.average(values[counted], weights=weight[counted]))
