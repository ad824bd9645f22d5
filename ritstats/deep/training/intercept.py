"""The constant in the predictions under a squared or Huber loss, which is solved for exactly.

The mean of a skewed outcome depends on a few large values. Most validation sets lack them, so early
stopping by itself leaves the networks low. ``threshold`` is the margin or Huber's delta.
"""

from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import brentq

from ... import losses
from ...arrays import Floats
from ...data.sample import Sample
from ...prediction.outcome import Outcome
from .batches import power_of_two

_MOST_HALVINGS = 2000  # enough for any range of float64
_LARGEST_ERROR = 1e150
_LEAST_PADDED = 2**12


def recentre(
    outcome: Outcome, sample: Sample, loss: str, threshold: float, fitted: Floats | None = None
) -> Outcome:
    """Shift the outcome's centre as little as brings the ``fitted`` locations to their least loss.

    Before training there are none. The centre is then the best constant, and the spread grows to
    that constant's root mean squared residual.
    """
    weight, threshold = sample.row_weights, threshold / outcome.spread
    lower, upper = np.subtract(outcome.latent(sample.target)[:2], 0 if fitted is None else fitted)
    reach = upper.max(), lower.min()
    if loss == "lm_squared":
        lower, upper = lower + threshold, upper - threshold
        reach = lower.max(), upper.min()
    size = max(power_of_two(len(sample)), _LEAST_PADDED)  # so that few numbers of rows compile
    with jax.enable_x64():
        ends = jax.device_put([np.resize(end, size) for end in (lower, upper)])

        def residuals(shift: float) -> Floats:
            return np.asarray(_residuals(loss, float(shift), ends, float(threshold)))[: len(sample)]

        def mean(shift: float) -> float:
            return np.average(residuals(shift), weights=weight)

        shift = brentq(mean, 0, reach[0] if mean(0) > 0 else reach[1], maxiter=_MOST_HALVINGS)
        sizes = np.abs(residuals(shift))
    outcome = replace(outcome, centre=float(outcome.centre + outcome.spread * shift))
    if fitted is not None:
        return outcome
    if sizes.max() > _LARGEST_ERROR / max(outcome.spread, 1):
        raise ValueError(
            f"The target in {sample.name_rows(sizes == sizes.max())} is too large to square. "
            "Check it for a missing-value code, or use loss='lm'."
        )
    widening = max(np.sqrt(np.average(sizes**2, weights=weight)), 1)
    return replace(outcome, spread=float(outcome.spread * widening))


@partial(jax.jit, static_argnums=0)
def _residuals(loss: str, shift: float, ends: list[jax.Array], delta: float) -> jax.Array:
    """Minus each row's slope of the loss, scaled to equal the residual where that is small."""
    each = losses.get(loss)
    options = {"delta": delta} if loss.endswith("huber") else {}
    slopes = jax.grad(lambda f: each(f, *ends, **options).sum())(jnp.full_like(ends[0], shift))
    return -slopes / jax.grad(each)(0.5, 0.0, 0.0) / 2
