"""Prediction intervals with guaranteed coverage, calibrated on interval labels alone."""

from .regressor import ConformalRegressor, UnboundedIntervalWarning

__all__ = ["ConformalRegressor", "UnboundedIntervalWarning"]
