"""Whether coefficients run away, decided on a few rows that all the others then check."""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.dask_input import unsupported
from ..numerics.separation import Separation, find_separation
from .lazy import Lazy, lift
from .terms import PartitionedTerms

_MOVES = 1e-7
_MOST_ROUNDS = 100


@find_separation.register
def _find_separation(
    basis: PartitionedTerms, has_lower: Any, has_upper: Any, within: Any = None, walls: Any = None
) -> Separation | None:
    frame = _unmoved(basis, has_lower & has_upper, within)
    if not frame.shape[1]:
        return None
    sign = has_lower.astype(float) - has_upper
    walls = np.zeros((0, len(frame))) if walls is None else walls
    # Rows are held in the frame's coordinates, turned so that they want to move up.
    held, limits = np.zeros((0, frame.shape[1])), walls @ frame
    direction, free = np.zeros(frame.shape[1]), np.eye(frame.shape[1])
    for _ in range(_MOST_ROUNDS):
        gain = sign * (basis @ (frame @ direction))
        loose = np.abs(sign * (basis @ (frame @ free @ _mix(free.shape[1])))) > _MOVES
        wrong = lift(_worst_rows, basis, sign, gain, loose, frame).total(np.append)
        if not len(wrong):
            return Separation(gain > _MOVES, frame @ direction, frame @ free)
        wrong = wrong.reshape(-1, frame.shape[1])
        held = np.unique(np.vstack([held, wrong]).round(12), axis=0)
        is_open = np.ones(len(held), dtype=bool)
        if (found := find_separation(SmallBasis(held), is_open, ~is_open, None, limits)) is None:
            return None
        direction, free = found.direction, found.free
    raise unsupported("A search for infinite coefficients that does not settle")


def _mix(count: int) -> Floats:
    """One random direction exposes, almost surely, each row that any of several moves."""
    return np.random.default_rng(0).standard_normal(count)


def _unmoved(basis: PartitionedTerms, pinned: Lazy, within: Floats | None) -> Floats:
    """As orthonormal columns, the directions that move none of the pinned rows."""
    gram = basis.gram(pinned.astype(float))
    tolerance = max(1e-6, 1e-13 * gram.diagonal().max())
    if within is None:
        return np.asarray(np.linalg.qr(gram.flat_directions(tolerance))[0])
    values, vectors = np.linalg.eigh(within.T @ (gram @ within))
    return within @ vectors[:, values < tolerance]


def _worst_rows(basis: Any, sign: Floats, gain: Floats, loose: Any, frame: Floats) -> Floats:
    """Some one-sided rows that move the wrong way, or that do not gain and yet are not pinned."""
    wrong = np.flatnonzero((gain < -_MOVES) | ((gain <= _MOVES) & loose))
    rows = sign[wrong, None] * (basis.on_rows(wrong) @ frame)
    if not len(wrong):
        return rows.ravel()
    extremes = rows.argmin(axis=0), rows.argmax(axis=0), np.argsort(gain[wrong])[:8]
    return rows[np.unique(np.concatenate(extremes))].ravel()


class SmallBasis:
    """A small matrix, in place of a ``Basis``."""

    def __init__(self, rows: Floats) -> None:
        self.rows, self.shape = rows, rows.shape

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, positions: Any) -> Floats:
        return self.rows[positions]

    def __matmul__(self, theta: Floats) -> Floats:
        return self.rows @ theta

    def sum_rows(self, weight: Floats) -> Floats:
        return weight @ self.rows

    def gram(self, weight: Floats) -> Floats:
        return self.rows.T * weight @ self.rows
