"""Bend the shape inside the intervals until each group has its known mean."""

import numpy as np

from ..arrays import Floats, Mask
from .filling import Filling

_MOST_STEPS, _TOLERANCE = 60, 1e-5
_MOST_TILT = 200.0


def bend_to_mean(filling: Filling, known: Floats) -> tuple[Floats, Mask]:
    """Tilt the cells together, each by its variance times its pull on the mean.

    The open top then takes nearly all of the change, unless it is empty. Groups whose ``known`` is
    NaN are left alone. Returns the direction of the tilts, and the groups that cannot reach it.
    """
    middle = np.broadcast_to(filling.pieces.middle, filling.pieces.mass.shape)
    pull, shape, lean = filling.to_tilt(middle), filling.shape, filling.curve.lean
    mass, first, second = (filling.by_cell(shape * lean**power) for power in range(3))
    # A cell of few observations strays further from the curve than the population does.
    scatter = np.maximum(second / mass - (first / mass) ** 2, 1e-9)
    noise = 1 / np.maximum(filling.batch.size[:, None] * mass, 1) / scatter
    direction = pull * (filling.doubt**2 + noise)
    direction /= np.maximum(np.abs(direction).max(axis=1, keepdims=True), 1e-300)

    # The secant method inside a bracket that it narrows. The mean explodes as a tail grows heavy,
    # so both it and the tilt are compressed by asinh.
    unit = 0.1 * np.sum(np.abs(pull), axis=1) + 1e-300

    def misses() -> Floats:
        return np.arcsinh(np.nan_to_num(filling.pieces.mean - known) / unit)

    low, high = np.outer([-1, 1], np.full(len(known), np.arcsinh(_MOST_TILT)))
    step, miss, slope = np.zeros(len(known)), misses(), np.sum(pull * direction, axis=1) / unit
    slope /= np.cosh(miss)
    for _ in range(_MOST_STEPS):
        if not (is_open := np.abs(miss) > _TOLERANCE).any():
            break
        low, high = np.where(miss < 0, step, low), np.where(miss > 0, step, high)
        with np.errstate(all="ignore"):
            goal = step - np.clip(miss / slope, -0.3 - np.abs(step), 0.3 + np.abs(step))
            goal = np.where((goal > low) & (goal < high), goal, (low + high) / 2)
            goal = np.where(is_open, goal, step)
            filling.bend(np.sinh(goal)[:, None] * direction)
            before, miss = miss, misses()
            slope, step = (miss - before) / (goal - step), goal
    return direction, np.abs(miss) > _TOLERANCE
