"""Search and integrate along y, in every group at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ...arrays import Floats
from ..quantities import Quantity
from .mixture import Mixture

_REACH, _LARGEST_LOG = 16.0, 600.0
_EDGES = np.array([0.8, 1.6, 2.4, 3.4, 5, 8, _REACH])
_NODES, _WEIGHTS = legendre.leggauss(8)
_TO_POLYNOMIAL = np.linalg.inv(legendre.legvander(_NODES, 7)).T  # Legendre coefficients
_TO_ENDS = _TO_POLYNOMIAL @ legendre.legvander([-1, 1], 7).T
_MOST_BREAKS, _MOST_PANELS = 60, 160

Integrand = Callable[[Floats, Floats], Floats]  # of y, and of the weight above y


class Grid(NamedTuple):
    """A rule of integration over y, as (groups, points), with the weight above each point.

    Each point stands for a cell of the given ``width``, and the first cell starts at ``start``.
    """

    points: Floats
    width: Floats
    above: Floats
    start: Floats


@dataclass(frozen=True)
class Axis:
    """y, or log y, as ``centre + spread * sinh(u)``, so that a short range of u holds any tail."""

    centre: Floats
    spread: Floats
    is_log: bool

    @classmethod
    def of(cls, mixture: Mixture, is_log: bool) -> "Axis":
        """From the rows' quartiles. It need only be about right."""
        quartiles = [mixture.rows.value(Quantity("quantile", q)) for q in (0.25, 0.5, 0.75)]
        (low, middle, high), atoms = (
            np.log(each) if is_log else each for each in (np.array(quartiles), mixture.atoms.value)
        )
        known, known_atoms = np.isfinite(middle), np.isfinite(atoms)
        within = np.nan_to_num((high - low) / 1.35, posinf=0.0)

        def mean(values: Floats, at_atoms: Floats) -> Floats:
            total = mixture.total(np.where(known, values, 0), np.where(known_atoms, at_atoms, 0))
            return np.nan_to_num(total / mixture.total(known * 1.0, known_atoms * 1.0))

        centre = mean(middle, atoms)
        squares = (middle - centre[mixture.group]) ** 2 + within**2
        spread = np.sqrt(np.abs(mean(squares, (atoms - centre[mixture.atoms.group]) ** 2)))
        return cls(centre, np.where(spread > 1e-12 * np.abs(centre), spread, 1.0), is_log)

    def y(self, u: Any) -> Floats:
        """Groups lie along the first axis of u."""
        x = (self.centre + self.spread * np.sinh(u).T).T
        return np.exp(np.clip(x, -_LARGEST_LOG, _LARGEST_LOG)) if self.is_log else x

    def u(self, y: Floats) -> Floats:
        x = np.log(np.maximum(y, 0)) if self.is_log else y
        return np.clip(np.arcsinh((x.T - self.centre) / self.spread).T, -_REACH, _REACH)

    def slope(self, u: Floats, y: Floats) -> Floats:
        """dy/du."""
        slope = (self.spread * np.cosh(u).T).T
        return slope * y * (np.abs(np.log(y)) < _LARGEST_LOG - 1) if self.is_log else slope

    def solve(self, above: Callable[[Floats], Floats], share: Any, tolerance: float) -> Floats:
        """The least y with no more than this share above it; infinite if there is none.

        It is Chandrupatla's method, which bisects unless interpolation is safe.
        """
        count = len(self.centre)

        def excess(u: Floats) -> Floats:
            return above(self.y(u)) - share

        a, b = np.full(count, -_REACH), np.full(count, _REACH)
        fa, fb, t = np.ones(count) - share, excess(b), np.full(count, 0.5)
        is_reached = fb <= 0
        for _ in range(120):
            is_open = is_reached & (np.abs(b - a) > tolerance)
            if not is_open.any():
                break
            least = np.minimum(0.5 * tolerance / np.abs(b - a), 0.5)
            new = np.where(is_open, a + np.clip(t, least, 1 - least) * (b - a), a)
            found = np.where(is_open, excess(new), fa)
            stays = (found > 0) == (fa > 0)
            c, fc = np.where(stays, a, b), np.where(stays, fa, fb)
            b, fb, a, fa = np.where(stays, b, a), np.where(stays, fb, fa), new, found
            along, rise = (a - b) / (c - b), (fa - fb) / (fc - fb)
            t = fa / (fb - fa) * fc / (fb - fc)
            t += (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
            t = np.where((rise**2 < along) & ((1 - rise) ** 2 < 1 - along), t, 0.5)
        return np.where(is_reached, self.y(np.maximum(a, b)), np.inf)

    def grid(self, mixture: Mixture, integrand: Integrand, tolerance: float) -> Grid:
        """Gauss-Legendre panels, the roughest of which are halved until the integral settles."""
        count = len(self.centre)
        edges = np.tile(np.concatenate([-_EDGES, [0], _EDGES]), (count, 1))
        if mixture.ends is not None:
            ends = np.unique(np.concatenate([np.unique(end) for end in mixture.ends]))
            if len(ends := ends[np.isfinite(ends)]) <= _MOST_BREAKS:
                edges = np.hstack([edges, self.u(np.tile(ends, (count, 1)))])
        edges.sort(axis=1)
        panels = self._panels(mixture, edges[:, :-1], edges[:, 1:])
        while True:
            low, high, points, width, above = panels
            values = np.nan_to_num(integrand(points, above) * width)
            error = _errors(values / _WEIGHTS, high - low)
            is_rough = error > tolerance * np.abs(values).sum(axis=(1, 2))[:, None]
            wanted = min(is_rough.sum(axis=1).max(), _MOST_PANELS - low.shape[1])
            if wanted <= 0:
                break
            order = np.argsort(-error, axis=1)
            split, kept = np.sort(order[:, :wanted]), order[:, wanted:]
            start, stop = _pick(low, split), _pick(high, split)
            halves = np.stack([start, (start + stop) / 2, stop], axis=2)
            new = self._panels(
                mixture, halves[..., :2].reshape(count, -1), halves[..., 1:].reshape(count, -1)
            )
            panels = [np.hstack([_pick(a, kept), b]) for a, b in zip(panels, new, strict=True)]
            order = np.argsort(panels[0] + panels[1], axis=1)
            panels = [_pick(each, order) for each in panels]
        start = self.y(np.zeros(count)) - (width.sum(axis=2) * (high <= 0)).sum(axis=1)
        points, width, above = (each.reshape(count, -1) for each in (points, width, above))
        return Grid(points, width, above, start)

    def _panels(self, mixture: Mixture, low: Floats, high: Floats) -> list[Floats]:
        half = (high - low)[..., None] / 2
        u = low[..., None] + half * (1 + _NODES)
        points = self.y(u)
        above = mixture.survival(points.reshape(len(u), -1)).reshape(u.shape)
        return [low, high, points, half * _WEIGHTS * self.slope(u, points), above]


def _errors(values: Floats, length: Floats) -> Floats:
    """Each panel's roughness, plus what a step between its nodes and its neighbour's would hide."""
    start, stop = np.moveaxis(values @ _TO_ENDS / length[..., None], 2, 0)
    jumps = np.pad(np.nan_to_num(np.abs(start[:, 1:] - stop[:, :-1])), [(0, 0), (1, 1)])
    hidden = (1 + _NODES[0]) * length * (jumps[:, 1:] + jumps[:, :-1])
    return np.abs(values @ _TO_POLYNOMIAL[:, -2:]).sum(axis=2) + hidden


def _pick(panels: Floats, which: Any) -> Floats:
    return panels[np.arange(len(panels))[:, None], which]
