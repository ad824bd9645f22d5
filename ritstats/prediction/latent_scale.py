"""The scale of standardised rows, kept finite where the data alone would not."""

import numpy as np
from scipy.optimize import minimize

from ..arrays import Floats
from ..families import Bounds, Family

LEAST_LOG_SCALE = float(np.log(1e-3))
_PRIOR_MEAN, _PRIOR_PRECISION = float(np.log(0.5)), 0.5


def log_scale_prior(log_scale: float) -> tuple[float, float]:
    """Log density and slope of a weak prior, which decides only where the data set no scale."""
    slope = -_PRIOR_PRECISION * (log_scale - _PRIOR_MEAN)
    return 0.5 * slope * (log_scale - _PRIOR_MEAN), slope


def step_log_scale(log_scale: float, weight: Floats, slopes: Floats, curvatures: Floats) -> float:
    """One Newton step, from the first and second derivatives of each row's log-likelihood."""
    slope = weight @ slopes + log_scale_prior(log_scale)[1]
    information = abs(weight @ curvatures) + _PRIOR_PRECISION
    return max(log_scale + float(np.clip(slope / information, -0.5, 0.5)), LEAST_LOG_SCALE)


def for_new_rows(log_scale: float, n_chosen: float, n_rows: float) -> float:
    """Widen a scale that was measured on the rows that also chose ``n_chosen`` settings.

    This is Akaike's final prediction error, to first order. The scale counts as one setting.
    """
    return log_scale + float(np.log1p(2 * n_chosen / n_rows)) / 2


def fit_constant(family: Family, ends: Bounds, weight: Floats) -> tuple[float, float]:
    """The location and log scale of rows that share both."""

    def loss(point: Floats) -> tuple[float, Floats]:
        loc, log_scale = point
        value, d_loc, d_scale = np.array(family.terms(ends, loc, log_scale, order=1)) @ weight
        prior, slope = log_scale_prior(log_scale)
        return -(value + prior) / total, -np.array([d_loc, d_scale + slope]) / total

    total, limits = weight.sum(), [(None, None), (LEAST_LOG_SCALE, None)]
    # A scale as wide as the farthest row starts every row at a finite log-likelihood.
    farthest = np.maximum(ends.lower, -ends.upper).max(initial=1.0)
    loc, log_scale = minimize(loss, [0.0, np.log(farthest)], jac=True, bounds=limits).x
    return float(loc), float(log_scale)
