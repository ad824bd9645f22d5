"""How the log determinant of the information moves with the parameters, through each row."""

import numpy as np

from ...arrays import Floats
from ...families.kernel import pairs
from ...numerics.arrow import Covariance
from ...sampling.variance import row_scores, score_blocks
from ..model.model import Model
from ..model.objective import Objective

_NUDGE = 1e-3  # of a scale, for third derivatives

# For pairs of the location (0) and the log scale (1): the covariance of their estimates by row.
Leverages = dict[tuple[int, int], Floats]


def leverages(model: Model, theta: Floats, covariance: Covariance) -> Leverages:
    """Those of the predictors that have a formula, given the covariance of their coordinates."""

    def variances(*loadings: float) -> Floats:
        each = zip([model.scale, model.location], loadings[::-1], strict=True)
        parts = [(t, np.full(len(t), loading)) for t, loading in each if t is not None]
        blocks = (row_scores(parts, rows) for rows in score_blocks(parts))
        return np.concatenate([covariance.variances(block) for block in blocks])

    location = variances(1, 0)
    if model.scale is None:
        return {(0, 0): location}
    scale, unit = variances(0, 1), np.exp(model.typical_log_scale(theta))
    both = (variances(1, unit) - location - unit**2 * scale) / (2 * unit)
    return {(0, 0): location, (1, 1): scale, (0, 1): both, (1, 0): both}


def row_drift(objective: Objective, theta: Floats, leverage: Leverages) -> Floats:
    """As (2, n): minus half the log determinant's slope in each row's location and log scale."""
    model, count = objective.model, len(objective.model.predictors)
    second = {pair: 1 + count + place for place, pair in enumerate(pairs(count))}
    steps = _NUDGE * np.diag([np.exp(model.typical_log_scale(theta)), 1.0])
    slopes = np.zeros((2, len(objective)))
    for a in {a for a, _ in leverage}:
        up, down = (objective.derivatives(theta, 2, sign * steps[a]) for sign in (1, -1))
        third = (up - down) / (2 * steps[a, a])
        for b, c in ((b, c) for first, b in leverage if first == a for c in (0, 1)):
            slopes[c] += leverage[a, b] * third[second[min(b, c), max(b, c)]] / 2
    return np.nan_to_num(slopes if objective.weight is None else slopes * objective.weight)


def sum_drift(model: Model, slopes: Floats) -> Floats:
    """The gradient in theta, from ``row_drift``."""
    drift = np.zeros(model.size)
    for (terms, place, _), slope in zip(model.predictors, slopes, strict=False):
        drift[place] = slope.sum() if terms is None else terms.sum_rows(slope)
    return drift
