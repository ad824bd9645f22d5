"""Figures for interval outcomes and their fits.

Each function takes ``ax=`` and returns the matplotlib ``Axes``. One that needs data takes it after
the fit, as ``score`` does: ``(fit, df)`` with a formula, and ``(fit, X, y)`` without.
"""

from .caterpillar import group_effects
from .chosen_rows import selection
from .diagnostics import calibration, qq, residuals
from .distributions import distribution
from .estimates import margins
from .fitted_curves import effect, intervals
from .forest_plot import coefficients
from .held_out_error import comparison, learning_curves, training
from .labelling import progress
from .posterior_checks import predictive_check
from .smooth_curves import smooth
from .survival_curves import survival
from .theory import consistency, excess_risk, theory_checks
from .turnbull_curves import turnbull

__all__ = [
    "calibration",
    "coefficients",
    "comparison",
    "consistency",
    "distribution",
    "effect",
    "excess_risk",
    "group_effects",
    "intervals",
    "learning_curves",
    "margins",
    "predictive_check",
    "progress",
    "qq",
    "residuals",
    "selection",
    "smooth",
    "survival",
    "theory_checks",
    "training",
    "turnbull",
]
