"""The scikit-learn scorer of probabilistic models."""

from typing import Any

import numpy as np

from ..data.design import Table
from ..data.sample import read_weight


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
    weight = 1.0 if sample_weight is None else read_weight(Table.read(X), sample_weight)
    while hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    values, weight = np.broadcast_arrays(estimator.log_likelihood(X, y), weight)
    counted = (weight > 0) & ~np.isnan(values)  # NaN marks the rows that missing="drop" leaves out
    return float(np.average(values[counted], weights=weight[counted]))
