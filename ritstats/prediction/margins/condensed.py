"""Replace many rows of one family by a few that stand for them.

Rows differ only in location and scale, and whatever a margin needs of a row is smooth in both. So
rows that are close share one interpolating polynomial, and only its nodes are evaluated. A Gini
coefficient then costs a few passes over the rows, where it would cost hundreds.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Positions
from ...families import Cured, Family
from ...numerics.interpolation import Cells, combine_codes
from ..bounded import CutOff, TruncatedEnds
from ..distribution import Distribution, Predictive

_FEW_SCALES = 32
_LOG_SCALE_STEP = 0.25


def as_plain(rows: Predictive) -> Distribution | None:
    """The rows, if a location and a scale are all that set them apart."""
    if isinstance(rows, Distribution) and type(rows).value is Distribution.value:
        return Distribution(rows.family, *np.broadcast_arrays(rows.loc, rows.scale))
    if isinstance(rows, CutOff) and type(rows) in (CutOff, TruncatedEnds):
        return rows
    return getattr(rows, "plain", None)  # as when normal random effects only widen the scale


def take(plain: Distribution, rows: Any) -> Distribution:
    """Some of the rows, which may each have shapes of their own."""
    family = plain.family
    if any(map(np.ndim, family.shape_values)):
        family = family.with_shapes(*(x[rows] if np.ndim(x) else x for x in family.shape_values))
    return replace(plain, family=family, loc=plain.loc[rows], scale=plain.scale[rows])


def stack(draws: list[Distribution]) -> Distribution:
    """The rows of several draws of one family, one draw after another."""
    count, by_shape = len(draws[0].loc), zip(*(d.family.shape_values for d in draws), strict=True)
    shapes = (np.hstack(x) if np.ndim(x[0]) else np.repeat(x, count) for x in by_shape)
    return replace(
        draws[0],
        family=draws[0].family.with_shapes(*shapes),
        loc=np.concatenate([each.loc for each in draws]),
        scale=np.concatenate([each.scale for each in draws]),
    )


def condense(
    plain: Distribution, kind: Positions, n_nodes: int
) -> tuple[Cells, Distribution] | None:
    """The cells and their nodes, if that saves work. Only rows of one ``kind`` share a cell."""
    loc, scale = plain.loc, plain.scale
    if isinstance(plain.family, Cured) or not (len(loc) and np.isfinite(loc).all()):
        return None
    (step, scales), log_scale = pd.factorize(scale), None
    if len(scales) > max(_FEW_SCALES, kind.max() + 1):
        step = np.floor((log_scale := np.log(scale)) / _LOG_SCALE_STEP)
        scale = np.exp(step * _LOG_SCALE_STEP)
    cell = combine_codes(kind, step, np.floor((loc - loc.min()) / cell_width(plain.family, scale)))
    if (cells := Cells.of(cell, loc, log_scale, n_nodes)) is None:
        return None
    nodes, (loc, log_scale) = take(plain, cells.like), cells.nodes()
    return cells, replace(
        nodes, loc=loc, scale=nodes.scale if log_scale is None else np.exp(log_scale)
    )


def cell_width(family: Family, scale: Any) -> Any:
    """The range of locations over which eight nodes keep about eight digits."""
    standard = family.standard_at(scale)
    width = scale * standard.grain(np) / (2 if standard.steep_tail else 1)
    return np.minimum(width, 1.0) if family.log else width
