"""Choose among equal minimisers, so that the answer depends on neither solver nor row order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...arrays import Floats, Mask
from ...numerics.arrow import Arrow
from ...numerics.projections import cone_direction, null_space, project
from .costs import Costs
from .screening import Optimum

_NEAR_LIMIT = 1e-8  # of a pull, whose range is about 1

# Given theta, the Hessian of the distance to minimise, and minus its gradient.
Preference = Callable[[Floats], tuple[Arrow, Floats]]


def pinned_terms(terms: Costs, residual: Floats, pull: Floats, tolerance: float) -> Mask:
    """The terms that have the same residual at every minimiser: those with an interior pull."""
    hard = (pull > terms.low + _NEAR_LIMIT) & (pull < terms.high - _NEAR_LIMIT)
    if not terms.any_soft:
        return hard
    soft = (residual > terms.kinks[0] + tolerance) & (residual < terms.kinks[1] - tolerance)
    return np.where(terms.softness > 0, soft, hard)


def walls(terms: Costs, residual: Floats, pull: Floats, tolerance: float) -> Floats:
    """For terms that must stay on one side of a kink: that side, and the room left on it."""
    soft_side = residual >= terms.kinks[1] - tolerance
    above = np.where(terms.softness > 0, soft_side, pull >= terms.high - _NEAR_LIMIT)
    room = np.where(above, residual - terms.kinks[1], terms.kinks[0] - residual)
    return np.array([np.where(above, -1.0, 1.0), np.clip(room, 0, 1e100)])


def break_tie(
    data: Costs, rules: Costs, optimum: Optimum, preference: Preference, tolerance: float
) -> tuple[Floats, bool]:
    """The preferred minimiser, and whether it is the only one.

    The multipliers of any one minimiser describe them all: a term with an interior pull keeps its
    residual, and every other term stays on its side of its kink.
    """
    theta, rows = optimum.theta, replace(data.rows, extra=rules.rows)
    parts = [
        (data, optimum.residual, optimum.pull, tolerance),
        (rules, rules.residual(theta), optimum.rule_pull, tolerance),
    ]
    pinned = np.concatenate([pinned_terms(*part) for part in parts])
    free = null_space(rows, pinned)
    if not free.shape[1]:
        return theta, True
    sign, room = np.concatenate([walls(*part) for part in parts], axis=1)
    sign[pinned] = 0

    hessian, descent = preference(theta)
    curvature, axes = np.linalg.eigh(free.T @ hessian.corner @ free)
    free = free @ axes
    # Under a penalty some directions may change no prediction; there, take the least slopes.
    idle = curvature < 1e-10
    frame = free / np.sqrt(np.where(idle, 1e-10, curvature))
    goal = np.where(idle, -1e-10 * theta @ frame, descent @ frame)
    move = frame @ project(rows, sign, room, frame, goal, tolerance)
    if np.abs(move).max() > 1000 * tolerance:
        return theta + move, False
    touching = sign * (room <= 10 * tolerance)
    if null_space(rows, touching != 0, free).shape[1]:
        return theta + move, False
    return theta + move, cone_direction(rows, touching, free, rows.sum_rows(touching)) is None
