"""Likelihood-ratio tests between fits with smooths.

Both fits are repeated under the smoothness that the larger one chose, and their penalised
likelihoods are compared. A smooth that only the larger has is integrated out, so its bending counts
as one variance for each penalty, which is 0 in the smaller fit.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import comb

from ...data.sample import Sample
from ..fitting.estimate import Estimate, Settings
from ..fitting.maximum import maximum_likelihood
from ..model.penalty import penalty_names


def with_smoothness_held(estimate: Estimate) -> Estimate:
    """The maximum of the penalised likelihood alone, whose settings hold that penalty."""
    smoothing, settings = estimate.objective.smoothing, estimate.settings
    if smoothing is None or settings.strength is not None:
        return estimate
    total = smoothing.stated(estimate.model, estimate.theta, True).strength * estimate.copies
    strength = dict(zip(penalty_names(estimate.sample), total, strict=True))
    return maximum_likelihood(estimate.whole_sample, replace(settings, strength=strength))


def fit_like(sample: Sample, settings: Settings, large: Estimate) -> Estimate:
    """A smaller fit, under any smoothness that the larger one holds."""
    return maximum_likelihood(sample, replace(settings, strength=large.settings.strength))


def has_smooths_of(large: Estimate, small: Estimate) -> bool:
    """Whether one fit has each smooth of the other, on the same knots."""

    def described(fit: Estimate) -> set[tuple]:
        return {
            (name, curve.name, *(tuple(spline.knots) for spline in curve.splines))
            for name, design in fit.whole_sample.recipe.designs.items()
            for curve in design.smooths
        }

    return described(small) <= described(large)


def ratio_with_smooths(
    small: Estimate, large: Estimate, tail: Callable[[float, int], float]
) -> tuple[float, int, float]:
    """The statistic, the number of parameters and of penalties tested, and the p-value.

    ``tail`` gives the p-value of a statistic on some degrees of freedom, away from any boundary.
    """
    names, model = penalty_names(large.sample), large.model
    shared = set(penalty_names(small.sample))
    dropped = np.array([name not in shared for name in names])
    at = np.flatnonzero(model.penalties[dropped].any(axis=0))
    statistic = 2 * (large.penalised_llf - small.penalised_llf)
    statistic = max(statistic + np.linalg.slogdet(large.shrinkage[np.ix_(at, at)])[1], 0.0)
    free, count = large.n_coefficients - small.n_coefficients - len(at), int(dropped.sum())
    # Under the smaller model, each variance is estimated at 0 at least half the time.
    tails = [tail(statistic, free + j) if free + j else 0.0 for j in range(count + 1)]
    pvalue = comb(count, np.arange(count + 1)) / 2.0**count @ tails if statistic > 1e-6 else 1.0
    return float(statistic), free + count, float(pvalue)
