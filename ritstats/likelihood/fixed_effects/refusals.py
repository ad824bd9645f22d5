"""Fits whose bias the correction cannot remove. The limits come from simulations."""

import numpy as np

from ...arrays import Floats
from ...families import Family
from ...numerics.arrow import Arrow
from ..fitting.existence import NoMaximumError
from .objective import CorrectedObjective

_SLIGHT = 0.05  # the mean chance that a row is hidden, below which truncation does no harm
_MOST_UNPLACED = 0.1  # beyond this share of the effects, slopes were off by up to 120%
_MOST_SWAY = 0.25  # about the bias that is left in the log scale, under a skewed error
_MOST_SYMMETRIC_SWAY = 0.6


def refuse_skew_of_pairs(family: Family, sizes: Floats, name: str) -> None:
    """``sizes`` are the numbers of rows in the levels of a factor."""
    if sizes.max() < 3 and family.has_free_error_shape and not family.has_symmetric_error:
        raise NoMaximumError(
            f"The groups of {name} are pairs, and the difference of two rows is symmetric, so "
            f"they cannot show the skew of the {family.name} family",
            f"Choose a family without a shape, such as 'lognormal', or fit (1 | {name}).",
        )


def refuse_deep_truncation(objective: CorrectedObjective, theta: Floats, hessian: Arrow) -> None:
    """At the maximum: refuse windows that leave too little information for so many effects."""
    if objective.observed.window is None or not objective.is_corrected:
        return
    model, weight = objective.model, objective.weight
    seen = np.exp(objective.window_terms(objective.parameters(theta), order=0)[0])
    if np.average(seen, weights=weight) > 1 - _SLIGHT:
        return
    way_out = "Use random effects, as in (1 | g), or absorb a coarser factor."
    if (unplaced := objective.share_unplaced(theta)) > _MOST_UNPLACED:
        raise NoMaximumError(
            f"The truncated rows of {unplaced:.0%} of the groups look like a far tail of the "
            f"{model.family.name} family, so their effects have no limit, and the slopes would be "
            "biased",
            way_out,
        )
    if not model.has_free_scale:
        return
    # Each effect leaves an error in the scale's score, which grows with the share of open rows.
    variance = model.scale_mean @ (hessian * -objective.copies.mean()).solve_positive(
        model.scale_mean
    )
    closed = np.average(np.logical_and(*objective.observed.finite_ends()), weights=weight)
    most = _MOST_SYMMETRIC_SWAY if model.family.has_symmetric_error else _MOST_SWAY
    count = sum(objective.free)
    if variance * count * (1 - count / objective.copies.sum()) * (1 - closed) > most:
        raise NoMaximumError(
            "The rows are followed through so little of their distribution, as after a late entry "
            "and a short follow-up, that the fixed effects would bias the scale and the slopes",
            f"{way_out} If the scale is known, give it with fixed_scale=.",
        )
