"""Turn a solver's answer, right to its tolerance, into one that is right to rounding error.

The answer shows which piece of its loss each term is on. On those pieces the optimum solves a
linear system. A few active-set steps mend any term that was put on the wrong piece, and nothing is
returned unless the optimality conditions hold.
"""

import numpy as np

from ...arrays import Floats, Mask
from .costs import Costs, pick

_MOST_CHANGES = 30


def polish(
    terms: Costs, theta: Floats, pull: Floats, unit: float, tolerance: float
) -> tuple[Floats, Floats] | None:
    """The optimum and its pulls, from an estimate whose residuals are of about size ``unit``."""
    hard = np.broadcast_to(terms.softness == 0, len(terms))
    to_low, to_high = pull - terms.low, terms.high - pull
    gap = np.abs(terms.residual(theta)) / unit
    nearest = np.where(to_low < to_high, terms.low, terms.high)
    on_kink = hard & ((np.minimum(to_low, to_high) > np.maximum(gap, 1e-9)) | np.isinf(nearest))
    pull = np.where(on_kink | ~hard, pull, nearest)
    for _ in range(_MOST_CHANGES):
        theta, free = _onto_kinks(terms, theta, on_kink)
        residual = terms.residual(theta)
        if (terms.contradicts(residual, pull, tolerance) & hard).any():
            return None
        pull = np.where(hard, pull, terms.pull(residual))
        step, negligible = _step_within(terms, theta, pull, free)
        if step.any():
            length, blocker = _room(terms, residual, pull, step, hard & ~on_kink)
            theta = theta + length * step
            if blocker is not None:
                on_kink[blocker] = True
                continue
            residual = terms.residual(theta)
            if terms.contradicts(residual, pull, tolerance).any():
                continue
            pull = np.where(hard, pull, terms.pull(residual))
        pull, excess = _balance(terms, pull, on_kink)
        if (np.abs(terms.sum_rows(pull) - negligible) <= _rounding(terms, theta, pull)).all():
            return theta, pull
        if excess.any():  # that term cannot hold the fit on its kink
            on_kink[excess.argmax()] = False
    return None


def _rounding(terms: Costs, theta: Floats, pull: Floats) -> Floats:
    """For each unknown, the imbalance of forces that rounding alone can leave."""
    sizes, error = np.abs(terms.rows), 1e-10 * np.abs(pull)
    if terms.any_soft:
        curved = (terms.softness > 0) & (pull > terms.low) & (pull < terms.high)
        blur = 1e-14 * (
            np.where(curved, np.abs(terms.target), 0) + curved * (sizes @ np.abs(theta))
        )
        error += blur / np.where(terms.softness > 0, terms.softness, 1)
    return (error * terms.weight) @ sizes + 1e-11 * np.median(terms.weight)


def _onto_kinks(terms: Costs, theta: Floats, on_kink: Mask) -> tuple[Floats, Floats]:
    """The nearest theta with those residuals 0, and the directions that keep them so."""
    if not on_kink.any():
        return theta, np.eye(terms.size)
    rows = terms.rows[on_kink]
    left, singular, right = np.linalg.svd(rows, full_matrices=len(rows) < terms.size)
    rank = int((singular > 1e-10 * singular[0]).sum())
    miss = terms.target[on_kink] - rows @ theta
    return theta + miss @ left[:, :rank] / singular[:rank] @ right[:rank], right[rank:].T


def _step_within(terms: Costs, theta: Floats, pull: Floats, free: Floats) -> tuple[Floats, Floats]:
    """Newton's step among the free directions; a long one where a force meets no curvature.

    Also the force along flat directions that is within rounding, which no step will remove.
    """
    curved = np.flatnonzero((terms.softness > 0) & (pull > terms.low) & (pull < terms.high))
    stiffness = pick(terms.weight, curved) / pick(terms.softness, curved) if len(curved) else 1.0
    curvature, axes = np.linalg.eigh(free.T @ terms.gram(curved, stiffness) @ free)
    axes = free @ axes
    force = terms.sum_rows(pull) @ axes
    flat = curvature <= 1e-13 * np.max(stiffness) * bool(len(curved))
    pushed = flat & (np.abs(force) > _rounding(terms, theta, pull) @ np.abs(axes))
    negligible = axes @ (force * (flat & ~pushed))
    if pushed.any():
        return axes @ (force * pushed) / np.abs(force[pushed]).max(), negligible
    return axes[:, ~flat] @ (force[~flat] / curvature[~flat]), negligible


def _room(
    terms: Costs, residual: Floats, pull: Floats, step: Floats, watched: Mask
) -> tuple[float, int | None]:
    """How much of the step fits before a watched term reaches its kink, and which one does."""
    side = np.where(pull >= terms.high, 1.0, -1.0)
    approach = side * (terms.rows @ step)
    closing = np.flatnonzero(watched & (approach > 1e-12 * np.abs(step).max()))
    lengths = np.maximum(side * residual, 0)[closing] / approach[closing]
    if lengths.min(initial=1) >= 1:
        return 1.0, None
    return float(lengths.min()), int(closing[lengths.argmin()])


def _balance(terms: Costs, pull: Floats, on_kink: Mask) -> tuple[Floats, Floats]:
    """Let the terms on their kinks take up the imbalance; also how far each would overshoot."""
    at, wanted = np.flatnonzero(on_kink), pull.copy()
    forces = terms.rows[at].T * pick(terms.weight, at)
    wanted[at] -= np.linalg.lstsq(forces, terms.sum_rows(pull), 1e-12)[0]
    allowed = wanted.clip(terms.low, terms.high)
    for limit in (terms.low, terms.high):
        allowed = np.where(on_kink & (np.abs(allowed - limit) < 1e-10), limit, allowed)
    return allowed, np.abs(wanted - allowed) * terms.weight
