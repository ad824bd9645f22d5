"""Replace many rows of one family by a few that stand for them.

Rows differ only in location and scale, and whatever a margin needs of a row is smooth in both. So
rows that are close share one interpolating polynomial, and only its nodes are evaluated. A Gini
coefficient then costs a few passes over the rows, where it would cost hundreds.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import chebyshev

from ...arrays import Floats, Positions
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
    return None


def take(plain: Distribution, rows: Any) -> Distribution:
    """Some of the rows, which may each have shapes of their own."""
    family = plain.family
    if any(map(np.ndim, family.shape_values)):
        family = family.with_shapes(*(each[rows] for each in family.shape_values))
    return replace(plain, family=family, loc=plain.loc[rows], scale=plain.scale[rows])


def stack(draws: list[Distribution]) -> Distribution:
    """The rows of several draws of one family, one draw after another."""
    shapes = np.array([each.family.shape_values for each in draws]).T
    return replace(
        draws[0],
        family=draws[0].family.with_shapes(*np.repeat(shapes, len(draws[0].loc), axis=1)),
        loc=np.concatenate([each.loc for each in draws]),
        scale=np.concatenate([each.scale for each in draws]),
    )


class _Axis(NamedTuple):
    """Each row's place in its cell, from -1 to 1, and each cell's nodes."""

    place: Floats
    nodes: Floats

    @classmethod
    def of(cls, values: Floats, cell: Positions, n_cells: int, n_nodes: int) -> "_Axis":
        low, high = np.full(n_cells, np.inf), np.full(n_cells, -np.inf)
        np.minimum.at(low, cell, values)
        np.maximum.at(high, cell, values)
        middle, half = (low + high) / 2, (high - low) / 2
        place = (values - middle[cell]) / np.where(half > 0, half, 1.0)[cell]
        return cls(place, middle[:, None] + half[:, None] * chebyshev.chebpts1(n_nodes))


@cache
def _to_powers(n_nodes: int) -> Any:
    """The map from values at the nodes to the coefficients of 1, x, x², ..."""
    return np.linalg.inv(np.vander(chebyshev.chebpts1(n_nodes), increasing=True))


@dataclass(frozen=True)
class Condensed:
    """The nodes that stand for some rows.

    Attributes
    ----------
    nodes : Distribution
    like : array
        For each node, a row of its cell.
    """

    nodes: Distribution
    like: Positions
    cell: Positions
    loc: _Axis
    log_scale: _Axis | None

    @classmethod
    def of(cls, plain: Distribution, kind: Positions, n_nodes: int) -> "Condensed | None":
        """None if little would be saved. Only rows of one ``kind`` share a cell."""
        family, loc, scale = plain.family, plain.loc, plain.scale
        if not (len(loc) and np.isfinite(loc).all()):
            return None
        step, scales = pd.factorize(scale)
        is_smooth = len(scales) > max(_FEW_SCALES, kind.max() + 1)
        if is_smooth:
            step = np.floor(np.log(scale) / _LOG_SCALE_STEP)
            scale = np.exp(step * _LOG_SCALE_STEP)
        standard = family.standard_at(scale)
        width = scale * standard.grain(np) / (2 if standard.steep_tail else 1)
        width = np.minimum(width, 1.0) if family.log else width
        cell = combine_codes(kind, step, np.floor((loc - loc.min()) / width))
        n_cells, n_scales = cell.max() + 1, n_nodes - 2 if is_smooth else 1
        if 2 * n_cells * n_nodes * n_scales > len(loc):
            return None
        like = np.empty(n_cells, dtype=np.intp)
        like[cell] = np.arange(len(cell))
        like = np.repeat(like, n_scales * n_nodes)
        along = _Axis.of(loc, cell, n_cells, n_nodes)
        nodes = replace(take(plain, like), loc=np.tile(along.nodes, n_scales).ravel())
        if not is_smooth:
            return cls(nodes, like, cell, along, None)
        across = _Axis.of(np.log(plain.scale), cell, n_cells, n_scales)
        nodes = replace(nodes, scale=np.repeat(np.exp(across.nodes), n_nodes))
        return cls(nodes, like, cell, along, across)

    @property
    def _shape(self) -> tuple[int, int, int]:
        n_cells, n_nodes = self.loc.nodes.shape
        return n_cells, len(self.like) // (n_cells * n_nodes), n_nodes

    def gather(self, weight: Floats) -> Floats:
        """The nodes' weights, which give the same weighted sums as the rows'. Some are negative."""
        n_cells, n_scales, n_nodes = self._shape
        moments = np.empty(self._shape)
        for i in range(n_scales):
            weight = weight * self.log_scale.place if i and self.log_scale else weight
            term = weight.copy()
            for j in range(n_nodes):
                moments[:, i, j] = np.bincount(self.cell, term, n_cells)
                term *= self.loc.place
        return (_to_powers(n_scales).T @ moments @ _to_powers(n_nodes)).ravel()

    def spread(self, values: Floats) -> Floats:
        """A function in every row, from its values at the nodes."""
        _, n_scales, n_nodes = self._shape
        powers = _to_powers(n_scales) @ values.reshape(self._shape) @ _to_powers(n_nodes).T
        found: Any = 0.0
        for polynomial in np.ascontiguousarray(powers.transpose(1, 2, 0)[::-1, ::-1]):
            total = polynomial[0][self.cell]
            for coefficient in polynomial[1:]:
                total *= self.loc.place
                total += coefficient[self.cell]
            found = total if self.log_scale is None else found * self.log_scale.place + total
        return found


def combine_codes(*columns: Any) -> Positions:
    """A number from 0 for each distinct row of some columns of whole numbers."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    for column in columns:
        least = column.min()
        if (size := int(column.max() - least) + 1) == 1:
            continue
        if size * (int(key.max()) + 1) > 2**52:
            key, column, least, size = pd.factorize(key)[0], pd.factorize(column)[0], 0, len(key)
        key = key * size + (column - least).astype(np.int64)
    return pd.factorize(key)[0]
