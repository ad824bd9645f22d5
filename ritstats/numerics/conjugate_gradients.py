"""Conjugate gradients with a diagonal preconditioner."""

from typing import Any

import numpy as np

from ..arrays import Floats


def conjugate_gradients(
    product: Any, right: Floats, diagonal: Floats, enough: Floats, most_steps: int
) -> Floats:
    """All columns at once, so that they share each pass over the matrix; SciPy's takes one."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = residual / diagonal
    size = np.einsum("ij,ij->j", residual, direction)
    for _ in range(most_steps):
        if not (going := size > enough).any():
            break
        pushed = product(direction)
        curvature = np.einsum("ij,ij->j", direction, pushed)
        going &= curvature > 0
        length = np.divide(size, curvature, np.zeros_like(size), where=going)
        solution += length * direction
        residual -= length * pushed
        scaled = residual / diagonal
        before, size = size, going * np.einsum("ij,ij->j", residual, scaled)
        direction = scaled + np.divide(size, before, np.zeros_like(size), where=going) * direction
    return solution
