"""A blend of linear, kernel, neural and tree models."""

from .regressor import EnsembleRegressor

__all__ = ["EnsembleRegressor"]
