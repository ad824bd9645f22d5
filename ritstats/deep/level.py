"""The constant in the predictions under a squared or Huber loss, which is solved for exactly.

The mean of a skewed outcome rests on a few far rows. Most sets of held-out rows lack them, so
early stopping by itself leaves the networks low. ``threshold`` is the margin or Huber's delta.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from ..arrays import Floats
from ..data.sample import Sample
from ..prediction.outcome import Outcome

_MOST_HALVINGS = 2000  # enough for any range of float64
_LARGEST_ERROR = 1e150


def about_best_constant(outcome: Outcome, sample: Sample, loss: str, threshold: float) -> Outcome:
    """For the start: centred on the best constant, with a spread no less than its errors'."""
    shift, pulls = _best_shift(outcome, sample, loss, threshold, 0.0)
    if (largest := np.abs(pulls).max()) > _LARGEST_ERROR / max(outcome.spread, 1):
        raise ValueError(
            f"The target in {sample.name_rows(np.abs(pulls) == largest)} is too large to square. "
            "Check it for a missing-value code, or use loss='lm'."
        )
    widening = max(np.sqrt(np.average(pulls**2, weights=sample.row_weights)), 1)
    centre, spread = outcome.centre + outcome.spread * shift, outcome.spread * widening
    return replace(outcome, centre=float(centre), spread=float(spread))


def levelled(
    outcome: Outcome, sample: Sample, loss: str, threshold: float, fitted: Floats
) -> Outcome:
    """For the end: moved so that no other shift of the ``fitted`` locations has a lower loss."""
    shift, _ = _best_shift(outcome, sample, loss, threshold, fitted)
    return replace(outcome, centre=float(outcome.centre + outcome.spread * shift))


def _best_shift(
    outcome: Outcome, sample: Sample, loss: str, threshold: float, fitted: Floats | float
) -> tuple[float, Floats]:
    """The least shift at which the rows' pulls balance, and those pulls, in standard units."""
    ends, threshold = outcome.latent(sample.target), threshold / outcome.spread
    margin = threshold if loss == "lm_squared" else 0.0
    most = threshold if loss.endswith("huber") else np.inf
    lower, upper = ends.lower + margin - fitted, ends.upper - margin - fitted

    def pulls(shift: float) -> Floats:
        if loss == "lm_squared":
            return np.maximum(lower - shift, 0) - np.maximum(shift - upper, 0)
        return np.clip(lower - shift, -most, most) / 2 + np.clip(upper - shift, -most, most) / 2

    def balance(shift: float) -> float:
        return np.average(pulls(shift), weights=sample.row_weights)

    raising, lowering = (lower, upper) if loss == "lm_squared" else (upper, lower)
    farthest = raising.max() if balance(0) > 0 else lowering.min()
    shift = brentq(balance, 0, farthest, maxiter=_MOST_HALVINGS)
    return shift, pulls(shift)
