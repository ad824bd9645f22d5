"""The mode of a density and its curvature there, from values and gradients alone.

No step depends on the units of the coordinates, so priors may come in any.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Floats

Potential = Callable[[Floats], tuple[float, Floats]]  # minus a log density, and its gradient

_PROBE = 0.1  # standard deviations: long enough to drown the rounding of float32 rows
_LEAST_CURVATURE = 1e-4


class Mode(NamedTuple):
    """A normal approximation: ``centre + root @ w`` for standard normal w."""

    centre: Floats
    root: Floats
    value: float


def find_mode(potential: Potential, start: Floats, root: Floats, max_steps: int = 60) -> Mode:
    """Newton's method, each step in the coordinates that the last Hessian whitened.

    The columns of ``root`` span the directions to search, at any length.
    """
    centre, (value, gradient) = start, potential(start)
    if not np.isfinite(value + gradient.sum()):
        return Mode(start, root, np.inf)
    for _ in range(max_steps):
        root, hessian = _probe(potential, centre, value, root)
        curvatures, directions = np.linalg.eigh(hessian)
        root = root @ directions / np.sqrt(np.maximum(np.abs(curvatures), _LEAST_CURVATURE))
        slope = gradient @ root
        if slope @ slope < 1e-3 and curvatures[0] > _LEAST_CURVATURE:
            break
        found = _line_search(potential, centre, value, -root @ slope, slope @ slope)
        if found is None:
            break
        centre, value, gradient = found
    # Eigenvectors are arbitrary where curvatures tie. The triangular root is not, so that one seed
    # gives the same draws in any units.
    triangle = np.asarray(np.linalg.qr(root.T, mode="r"))
    return Mode(centre, triangle.T * np.where(np.diag(triangle) < 0, -1, 1), value)


def hessian_along(potential: Potential, centre: Floats, root: Floats) -> Floats:
    """The Hessian in the coordinates that ``root`` has whitened, by central differences."""
    changes = np.array([_change(potential, centre, column)[1] for column in root.T]) @ root
    return (changes + changes.T) / 2


def _change(potential: Potential, centre: Floats, column: Floats) -> tuple[float, Floats]:
    """The mean potential a short way to either side, and the gradient's rate of change."""
    ahead, behind = potential(centre + _PROBE * column), potential(centre - _PROBE * column)
    with np.errstate(all="ignore"):
        return (ahead[0] + behind[0]) / 2, (ahead[1] - behind[1]) / (2 * _PROBE)


def _probe(
    potential: Potential, centre: Floats, value: float, root: Floats
) -> tuple[Floats, Floats]:
    """Rescale each column until the curvature along it is near 1; return them and the Hessian."""
    columns, changes = [], []
    for column in root.T:
        for attempt in range(100):
            around, change = _change(potential, centre, column)
            with np.errstate(all="ignore"):
                curvature = abs(change @ column)
            # A long step can land on a plateau, whose gradients say nothing of the well between.
            if not around - value < 1 + 1e-6 * abs(value):
                curvature = np.maximum(curvature, 100.0)
            # Where flat ground meets a wall no length is right, so later attempts only shrink.
            if curvature < 10 and (curvature > 0.1 or attempt > 30):
                break
            column = column * np.clip(np.nan_to_num(curvature, nan=1e6), 1e-4, 1e6) ** -0.5
        size = np.sqrt(curvature) if 0.1 < curvature < 10 else 1.0
        columns.append(column / size)
        changes.append(np.nan_to_num(change, posinf=0, neginf=0) / size)
    hessian = np.array(changes) @ np.array(columns).T
    return np.array(columns).T, (hessian + hessian.T) / 2


def _line_search(
    potential: Potential, centre: Floats, value: float, step: Floats, gain: float
) -> tuple[Floats, float, Floats] | None:
    """Halve the step until the potential falls, or double it while it keeps falling."""
    best, length = None, 1.0
    while length * np.sqrt(gain) > 1e-8 and length < 1e3:
        new_value, gradient = potential(centre + length * step)
        if new_value < value and np.isfinite(new_value) and np.isfinite(gradient).all():
            fall, value = value - new_value, new_value
            best = centre + length * step, new_value, gradient
            if length < 1 or (length == 1 and fall < 0.55 * gain):
                break
            length *= 2
        elif best is None:
            length /= 2
        else:
            break
    return best
