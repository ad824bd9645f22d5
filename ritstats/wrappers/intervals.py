"""Prediction intervals from a model inside a pipeline or a search."""

from inspect import signature
from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats
from .pipelines import unwrap


def predict_interval(model: Any, X: Any, level: float = 0.9) -> Floats:
    """The prediction intervals of a fitted pipeline or search, of shape (n, 2).

    scikit-learn's wrappers pass on ``predict`` but not ``predict_interval``. This applies their
    transformers, and calls the method of the estimator that they end in.

    Parameters
    ----------
    model : estimator, Pipeline, finished search or FrozenEstimator
        They may be nested.
    X : frame or array
        As for ``model.predict``.
    level : float
        The probability that an interval holds its row's y.

    Examples
    --------
    >>> import ritstats as rs
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> df = rs.datasets.anes_income()
    >>> X, y = df[["age", "educ"]], df[["income_lo", "income_hi"]]
    >>> pipeline = make_pipeline(StandardScaler(), rs.LikelihoodRegressor(family="lognormal"))
    >>> predict_interval(pipeline.fit(X, y), X.head(1), level=0.8).round(-3)
    array([[ 9000., 75000.]])
    """
    check_is_fitted(model)
    inner = unwrap(model)
    method = getattr(inner.estimator, "predict_interval", None)
    if method is None or "level" not in signature(method).parameters:
        raise TypeError(
            f"This {type(inner.estimator).__name__} has no prediction intervals. Use a model with "
            "a distribution, such as EnsembleRegressor, or wrap it in ConformalRegressor."
        )
    return method(inner.transform(X), level)
