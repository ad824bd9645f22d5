"""Interval regression by its posterior."""

from .regressor import BayesianRegressor

__all__ = ["BayesianRegressor"]
