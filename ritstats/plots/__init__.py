"""Figures for interval outcomes and their fits.

Each function takes ``ax=`` and returns the matplotlib ``Axes``. One that needs data takes it after
the fit, as ``score`` does: ``(fit, df)`` with a formula, and ``(fit, X, y)`` without.
"""

from .checks import calibration, qq, residuals
from .claims import consistency, excess_risk, theory_checks
from .curves import comparison, learning_curves, training
from .fits import effect, intervals
from .graph import selection
from .marginal import distribution
from .replicates import predictive_check
from .terms import coefficients

__all__ = [
    "calibration",
    "coefficients",
    "comparison",
    "consistency",
    "distribution",
    "effect",
    "excess_risk",
    "intervals",
    "learning_curves",
    "predictive_check",
    "qq",
    "residuals",
    "selection",
    "theory_checks",
    "training",
]
