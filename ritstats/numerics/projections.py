"""Null spaces and projections for systems with far more rows than columns.

``rows`` is any matrix that supports ``rows @ vector``, ``rows[positions]`` and ``rows.shape``.
Only the few rows that matter are ever gathered.
"""

from typing import Any

import numpy as np
from scipy.optimize import nnls

from ..arrays import Floats, Mask, Positions

_FLAT = 1e-9


def spaced(positions: Positions, count: int) -> Positions:
    """At most ``count`` of the positions, spread evenly."""
    return positions[:: -(-len(positions) // count) or 1]


def null_space(rows: Any, pinned: Mask, within: Floats | None = None) -> Floats:
    """An orthonormal basis, as columns, of the directions that move none of the pinned rows.

    ``within`` restricts the search to the span of its orthonormal columns.
    """
    size = rows.shape[1]
    free = np.eye(size) if within is None else within
    moved = np.flatnonzero(pinned)
    generator = np.random.default_rng(0)
    while len(moved) and free.shape[1]:
        block = rows[spaced(moved, 4 * free.shape[1] + 50)]
        scale = max(float(np.abs(block).max()), 1.0)
        block = block @ free
        if len(block) >= free.shape[1] and np.linalg.eigvalsh(block.T @ block)[0] > 1e-8 * scale**2:
            return free[:, :0]
        _, singular, directions = np.linalg.svd(block, full_matrices=len(block) < free.shape[1])
        rank = int((singular > _FLAT * scale).sum())
        free = free @ directions[rank:].T
        # One random direction exposes, almost surely, each row that still moves.
        probe = rows @ (free @ generator.standard_normal(free.shape[1]))
        still = np.flatnonzero(pinned & (np.abs(probe) > 100 * _FLAT * scale))
        if not rank and len(still) >= len(moved):
            break
        moved = still
    return free


def project(
    rows: Any, sign: Floats, slack: Floats, frame: Floats, goal: Floats, tolerance: float
) -> Floats:
    """The point u nearest ``goal`` with ``sign * (rows @ (frame @ u)) + slack >= 0``.

    ``slack`` is not negative, so 0 is feasible. A row with sign 0 is no constraint.
    """
    point, size = goal, len(goal)
    held = np.zeros(0, dtype=np.intp)
    normals = np.zeros((0, size))
    while True:
        change = sign * (rows @ (frame @ point))
        change[held] = 0
        broken = np.flatnonzero(change + slack < -tolerance)
        if not len(broken):
            return point
        # Both the walls met first on the way from 0 and the worst violations: either kind alone
        # can need many rounds. The even spread guards against many copies of one row.
        count = max(size, len(held) // 2, 8)
        if len(broken) > 3 * count:
            first = np.argpartition((slack[broken] + tolerance) / -change[broken], count)[:count]
            worst = np.argpartition(change[broken] + slack[broken], count)[:count]
            broken = np.unique(
                np.concatenate([broken[first], broken[worst], spaced(broken, count)])
            )
        held = np.concatenate([held, broken])
        normals = np.vstack([normals, sign[broken, None] * (rows[broken] @ frame)])
        # Opposite walls with no room between them can defeat the solver, until they are eased.
        for ease in (1e-3, 1e-1, 1e1, 1e3):
            point = _nearest(normals, slack[held] + ease * tolerance, goal)
            if (normals @ point + slack[held]).min() > -(10 + 2 * ease) * tolerance:
                break
        else:
            return np.zeros(size)


def _nearest(normals: Floats, slack: Floats, goal: Floats) -> Floats:
    """Least-distance programming by non-negative least squares (Lawson and Hanson 1974)."""
    length = float(np.linalg.norm(goal))  # the answer is no farther, since 0 is feasible
    system = np.vstack([normals.T, -(slack + normals @ goal) / length])
    system /= np.linalg.norm(system, axis=0)
    unit = np.append(np.zeros(len(goal)), 1.0)
    residual = system @ nnls(system, unit, maxiter=30 * sum(system.shape))[0] - unit
    return goal - length * residual[:-1] / residual[-1]


def cone_direction(rows: Any, sign: Floats, frame: Floats, total: Floats) -> Floats | None:
    """A unit direction in ``frame`` that moves some row towards its sign and none against it.

    ``total`` is the sum of ``sign * rows``. Every such direction has a positive product with it,
    so its projection on the cone is zero only if there is none.
    """
    goal = total @ frame
    length = np.linalg.norm(goal)
    if length < _FLAT:
        return None
    point = project(rows, sign, np.zeros(len(sign)), frame, goal / length, 1e-11)
    size = np.linalg.norm(point)
    return frame @ point / size if size > 1e-7 else None
