"""Measures of predictions, against true values or against intervals.

Each is called as ``metric(y, prediction, sample_weight=None)``. The scorers, for ``scoring=`` in
scikit-learn, are larger for better models and also work with a formula, where there is no ``y``.

Examples
--------
>>> lm_loss([[0, 2], [3, np.inf]], [1.0, 2.0])
0.5
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import losses
from .arrays import Floats
from .data.design import Table
from .data.frames import as_floats
from .data.intervals import Intervals
from .data.messages import describe_rows
from .data.order import check_order
from .data.sample import read_weight
from .data.target import as_intervals
from .wrappers.pipelines import unwrap


def _read(y: Any, prediction: Any, sample_weight: Any) -> tuple[Intervals, Floats, Floats]:
    check_order({"y": y, "prediction": prediction, "sample_weight": sample_weight})
    target, predicted = as_intervals(y), as_floats(prediction, "prediction")
    if len(target) != len(predicted) or not len(target):
        raise ValueError(
            f"Need one prediction for each of one or more rows; got {len(predicted)} predictions "
            f"for {len(target)} rows."
        )
    # A limit at infinity is inside an interval that is open on that side.
    at_open_end = np.isinf(predicted) & ((predicted == target.lower) | (predicted == target.upper))
    predicted = np.where(at_open_end, np.copysign(1e150, predicted), predicted)
    table = Table(predicted[:, None])
    weight = read_weight(table, 1.0 if sample_weight is None else sample_weight)
    for wrong, fault in [
        (target.missing, "The target is missing"),
        (~np.isfinite(predicted), "The prediction is not finite"),
        (np.isnan(weight), "sample_weight is missing"),
    ]:
        if wrong.any():
            raise ValueError(f"{fault} in {describe_rows(wrong)}. Leave those rows out.")
    counted = slice(None) if weight.all() else weight > 0
    return target[counted], predicted[counted], weight[counted] / weight.sum()


def _read_exact(y: Any, prediction: Any, sample_weight: Any) -> tuple[Floats, Floats, Floats]:
    target, predicted, share = _read(y, prediction, sample_weight)
    if not target.exact.all():
        raise ValueError(
            f"This metric needs true values, but the target is an interval in "
            f"{describe_rows(~as_intervals(y).exact)}. Use lm_loss, hit_rate or interval_r2."
        )
    return target.lower, predicted, share


def mse(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """Mean squared error against true values.

    Examples
    --------
    >>> round(mse([1, 2, 3], [2, 4, 7]), 3)
    7.0
    """
    truth, predicted, share = _read_exact(y, prediction, sample_weight)
    return float(share @ (truth - predicted) ** 2)


def mae(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """Mean absolute error against true values.

    Examples
    --------
    >>> round(mae([1, 2, 3], [2, 4, 7]), 3)
    2.333
    """
    truth, predicted, share = _read_exact(y, prediction, sample_weight)
    return float(share @ np.abs(truth - predicted))


def geometric_mean(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """Geometric mean of the absolute errors against true values; 0 if any error is 0.

    Examples
    --------
    >>> round(geometric_mean([1, 2, 3], [2, 4, 7]), 3)
    2.0
    """
    truth, predicted, share = _read_exact(y, prediction, sample_weight)
    errors = np.abs(truth - predicted)
    return float(np.exp(share @ np.log(errors))) if errors.all() else 0.0


def pearson(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """Correlation with the true values; NaN if either side is constant.

    Examples
    --------
    >>> round(pearson([1, 2, 3], [2, 4, 7]), 3)
    0.993
    """
    truth, predicted, share = _read_exact(y, prediction, sample_weight)
    if np.ptp(truth) == 0 or np.ptp(predicted) == 0:
        return float("nan")
    covariance = np.cov(truth, predicted, aweights=share, ddof=0)
    return float(np.clip(covariance[0, 1] / np.sqrt(np.diag(covariance)).prod(), -1, 1))


def lm_loss(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """Mean distance from each prediction to its interval.

    Examples
    --------
    >>> round(lm_loss([[0, 2], [8, np.inf]], [1, 6]), 3)
    1.0
    """
    target, predicted, share = _read(y, prediction, sample_weight)
    return float(share @ losses.lm(predicted, target.lower, target.upper))


def lm_squared_loss(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """Mean squared distance from each prediction to its interval.

    Examples
    --------
    >>> round(lm_squared_loss([[0, 2], [8, np.inf]], [1, 6]), 3)
    2.0
    """
    target, predicted, share = _read(y, prediction, sample_weight)
    return float(share @ losses.lm_squared(predicted, target.lower, target.upper))


def hit_rate(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """The share of predictions inside their interval; ``closed`` decides at the ends.

    Examples
    --------
    >>> round(hit_rate([[0, 2], [8, np.inf]], [1, 6]), 3)
    0.5
    """
    target, predicted, share = _read(y, prediction, sample_weight)
    return float(np.average(target.contains(predicted), weights=share))


def interval_r2(y: Any, prediction: Any, sample_weight: Any = None) -> float:
    """One minus ``lm_squared_loss`` over that of the best constant; R² on exact rows.

    Where a constant lies in every interval, it is 1 for predictions that do too, and 0 otherwise.

    Examples
    --------
    >>> round(interval_r2([[0, 2], [8, np.inf]], [1, 6]), 3)
    0.778
    """
    target, predicted, share = _read(y, prediction, sample_weight)
    lower, upper = target.lower, target.upper
    loss = share @ losses.lm_squared(predicted, lower, upper)
    if lower.max() <= upper.min():
        return float(loss == 0)
    baseline = share @ losses.lm_squared(_best_constant(lower, upper, share), lower, upper)
    return float(1 - loss / baseline)


def _best_constant(lower: Floats, upper: Floats, share: Floats) -> float:
    from scipy.optimize import brentq

    def pull(offset: float) -> float:
        at = start + offset
        return float(share @ (np.clip(at, lower, upper) - at))

    start = upper.min()
    span = lower.max() - start
    if pull(span) >= 0:  # only by rounding
        return float(lower.max())
    return float(start + brentq(pull, 0, span, xtol=1e-15 * span, maxiter=200))


@dataclass(frozen=True)
class _Scorer:
    """A metric as scikit-learn's ``scoring=`` takes it, signed so that higher is better.

    Examples
    --------
    >>> import ritstats as rs
    >>> X, y = [[0], [1], [2]], [[-1, 1], [0, 2], [1, 3]]
    >>> hit_rate_scorer(rs.LinearRegressor().fit(X, y), X, y)
    1.0
    """

    metric: Callable[..., float]
    sign: int

    def __call__(self, estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        prediction = estimator.predict(X)
        last = unwrap(estimator).estimator
        if hasattr(last, "_scored_rows"):
            y, prediction, sample_weight = last._scored_rows(X, y, sample_weight, prediction)
        return self.sign * self.metric(y, prediction, sample_weight)


lm_scorer = _Scorer(lm_loss, -1)
lm_squared_scorer = _Scorer(lm_squared_loss, -1)
hit_rate_scorer = _Scorer(hit_rate, 1)
interval_r2_scorer = _Scorer(interval_r2, 1)
