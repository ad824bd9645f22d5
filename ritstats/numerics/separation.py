"""Find coefficients that the data do not limit.

A direction runs away if it moves no row with two finite ends, and moves each one-sided row only
towards its open end. Along it no interval loss rises and no likelihood falls.
"""

from dataclasses import dataclass
from functools import singledispatch
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..data.messages import list_values
from ..data.sample import Sample
from .arrow import row_norms
from .basis import Basis
from .projections import cone_direction, null_space
from .stacked import Stacked
from .terms import Terms


@dataclass(frozen=True)
class Separation:
    """The directions without a limit.

    Attributes
    ----------
    rows : mask of shape (n,)
        Every one-sided row that can be fitted perfectly.
    direction : array of shape (k,)
        In the basis's coordinates; it moves all those rows towards their open ends. It is zero
        if the only fault is a coefficient that no row informs.
    free : array of shape (k, m)
        An orthonormal basis of the directions that the other rows leave undetermined.
    """

    rows: Mask
    direction: Floats
    free: Floats


@singledispatch
def find_separation(
    basis: Any,
    has_lower: Mask,
    has_upper: Mask,
    within: Floats | None = None,
    walls: Floats | None = None,
) -> Separation | None:
    """Search the span of ``within`` (all by default), keeping ``walls @ direction <= 0``.

    ``basis`` is a ``Basis`` or ``Terms``.
    """
    n, size = basis.shape
    two_sided = has_lower & has_upper
    if within is None and isinstance(basis, Terms) and (basis.blocks or basis.penalised.any()):
        # Long factors leave too many directions to search, so start from the nearly flat ones.
        gram = basis.gram(two_sided.astype(float)).plus_diagonal(basis.penalised)
        flat: Any = gram.flat_directions(1e-6)
        within = np.linalg.qr(flat)[0]
    frame = null_space(basis, two_sided, within)
    if not frame.shape[1]:
        return None
    walls = np.zeros((0, size)) if walls is None else walls
    rows = Stacked(basis, (1.0,), -walls)
    sign = np.append(has_lower.astype(float) - has_upper, np.ones(len(walls)))
    direction, pinned = np.zeros(size), sign != 0
    while True:
        step = cone_direction(rows, sign * pinned, frame, rows.sum_rows(sign * pinned))
        if step is None:
            break
        gain = sign * (rows @ step)
        if not (moved := pinned & (gain > 1e-7)).any():
            break
        # Rows freed earlier no longer constrain the step, so it must be short enough for them.
        behind = ~pinned & (gain < 0)
        room = (sign * (rows @ direction))[behind] / -gain[behind]
        direction += step * min(1.0, room.min(initial=np.inf) / 2)
        pinned &= ~moved
    free = null_space(rows, pinned, frame)
    return Separation((sign != 0)[:n] & ~pinned[:n], direction, free) if free.shape[1] else None


def undetermined_terms(basis: Basis | Terms, free: Floats) -> Mask:
    """The coefficients, in the user's units, that change along ``free``."""
    sizes = row_norms(basis.transform)
    return np.linalg.norm(basis.transform @ free, axis=1) > 1e-7 * sizes


def explain_separation(
    sample: Sample, basis: Basis | Terms, found: Separation, open_above: Mask | None = None
) -> str:
    """Say, in the user's names, which coefficients lack a limit and why."""
    terms = np.array(sample.design.terms)[undetermined_terms(basis, found.free)]
    opening = f"There is no finite estimate for {list_values(terms)}"
    if not found.rows.any():
        return f"{opening}: no row with a finite bound says anything about it."
    above = (np.isinf(sample.target.upper) if open_above is None else open_above)[found.rows]
    rows = sample.name_rows(found.rows)
    levels = sample.name_levels(found.rows) if not found.rows.all() else []
    where = f"the rows with {list_values(levels)} ({rows})" if levels else rows
    if above.all() or not above.any():
        side, limit = ("right", "upper") if above.all() else ("left", "lower")
        return f"{opening}: the data give no {limit} limit, as all of {where} are {side}-censored."
    return f"{opening}: the covariates separate right-censored from left-censored rows in {where}."
