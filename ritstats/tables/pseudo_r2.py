"""McKelvey and Zavoina's R²: the explained share of the unbracketed outcome's variance.

On exact normal rows it is the R² of least squares. Unlike a ratio of likelihoods, it does not
depend on how wide the intervals are, or on the unit of y.
"""

from typing import Any

import numpy as np
from scipy.special import ndtr

from ..arrays import Floats
from ..families import Family

_SCORES = np.linspace(-7, 7, 281)


def pseudo_r2(fit: Any) -> float | None:
    """On the scale of the linear predictor; None where the model has no such variance."""
    family = getattr(fit, "_family_", None)
    if family is None or not family.is_shift or getattr(fit, "cure_formula", None):
        return None
    if hasattr(fit, "_fitted_"):  # semiparametric, where the link fixes the error's scale
        sample, scale = fit._fitted_.sample, np.ones(1)
        loc = sample.X @ fit.coef_
    elif hasattr(estimate := fit._estimate_, "location_scale"):
        if estimate.limit is not None or not estimate.sample.has_rows:
            return None
        loc, scale = estimate.location_scale(sample := estimate.whole_sample)
    elif fit.scale_formula is None and not family.shapes:  # at the posterior means
        sample, scale = estimate.sample, np.array([fit.scale_])
        loc = sample.X @ fit.coef_ + sample.numbers.get("offset", 0.0)
    else:
        return None
    if not (np.isfinite(loc).all() and np.isfinite(scale).all()):
        return None
    weight = sample.row_weights
    scale = np.sqrt(np.average(np.broadcast_to(scale, len(weight)) ** 2, weights=weight))
    explained = np.average((loc - np.average(loc, weights=weight)) ** 2, weights=weight)
    noise = _error_variance(family, scale)
    return None if noise is None else float(explained / (explained + noise))


def _error_variance(family: Family, scale: Floats) -> float | None:
    weight = np.exp(-(_SCORES**2) / 2)
    errors = scale * family.standard_at(scale).quantile(ndtr(_SCORES))
    terms = weight * (errors - np.average(errors, weights=weight)) ** 2 / weight.sum()
    # Terms that have not died out by the ends belong to a tail with no variance.
    return float(terms.sum()) if max(terms[0], terms[-1]) < 1e-3 * terms.max() else None
