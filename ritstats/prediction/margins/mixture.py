"""The distribution of y in each of some groups: the weighted mixture of the rows' own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, singledispatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ...data.dask_input import rowwise
from ...numerics.interpolation import Cells, combine_codes
from ..bounded import CutOff, opened
from ..distribution import Distribution, Predictive
from ..event_quantities import CureShare
from ..quantities import Quantity
from ..uncertainty import RowFunction
from .condensed import as_plain, condense, take

_PAIRS = 2**15  # of a row and a point, evaluated at once
_STEP = 1e-4
_NO_ATOMS = np.empty(0)


@dataclass(frozen=True)
class Groups:
    """Which group each row is in, and with what weight.

    Attributes
    ----------
    share : array of shape (n,)
        It sums to 1 in each group.
    size : array of shape (groups,)
        Each group's share of the population.
    n_effective : array of shape (groups,)
        The number of equally weighted rows that would be as precise.
    n_copies : int
        The rows come this many times, once for each draw, and each copy has groups of its own.
    """

    code: Positions
    share: Floats
    size: Floats
    n_effective: Floats
    n_copies: int = 1

    @classmethod
    def of(cls, code: Positions, weight: Floats, copies: Any) -> "Groups":
        total = np.bincount(code, weight)
        share = weight / rowwise(np.take, total, code)
        return cls(code, share, total / total.sum(), 1 / np.bincount(code, share**2 / copies))

    def __len__(self) -> int:
        return len(self.size)

    def repeated(self, count: int) -> "Groups":
        code = (self.code + len(self) * np.arange(count)[:, None]).ravel()
        fields = (np.tile(each, count) for each in (self.share, self.size, self.n_effective))
        share, size, n_effective = fields
        return Groups(code, share, size, n_effective, count)

    def pooled(self, values: Floats) -> Floats:
        """The whole population's mean of the groups' values, once for each group."""
        means = (values * self.size).reshape(self.n_copies, -1).sum(axis=1)
        return np.repeat(means, len(self) // self.n_copies)


class Term(NamedTuple):
    """The mean of some function of y in each row, from which a statistic's error follows.

    ``function`` gives it in the rows that have a distribution, and ``atoms`` in the exact rows.
    """

    function: RowFunction
    atoms: Floats


class Atoms(NamedTuple):
    """The rows whose y is known exactly."""

    value: Floats
    group: Positions
    share: Floats


class Mixture:
    """Rows in groups. Given ``ends``, each row's distribution is conditional on its interval.

    Exact rows are then ``atoms``. The others are ``rows``, or nodes that stand for them if
    ``n_nodes`` is set, with their ``group``, ``share`` and ``ends``. With ``keep_rows``, or if the
    fit is not of one family, ``rows`` are all those given, and the exact ones have no share.
    """

    def __init__(
        self,
        fitted: Predictive,
        groups: Groups,
        ends: tuple[Floats, Floats] | None = None,
        n_nodes: int | None = None,
        keep_rows: bool = False,
    ) -> None:
        self.groups, self.has_steps = (
            groups,
            getattr(fitted, "has_steps", isinstance(fitted, CutOff)),
        )
        group, share, plain = groups.code, groups.share, None if keep_rows else as_plain(fitted)
        self.is_exact: Mask = np.zeros(len(group), dtype=bool)
        self.atoms = Atoms(_NO_ATOMS, group[:0], _NO_ATOMS)
        self._kept: Any = slice(None)
        if ends is not None and (is_exact := ends[0] == ends[1]).any():
            self.is_exact = is_exact
            self.atoms = Atoms(ends[0][is_exact], group[is_exact], share[is_exact])
            share = np.where(is_exact, 0.0, share)
            ends = np.where(is_exact, -np.inf, ends[0]), np.where(is_exact, np.inf, ends[1])
            if plain is not None:
                self._kept = kept = np.flatnonzero(~is_exact)
                plain, group, share = take(plain, kept), group[kept], share[kept]
                ends = ends[0][kept], ends[1][kept]
        if ends is not None and isinstance(plain, CutOff):
            ends = opened(*ends, plain.low, plain.high)
        self._cells: Cells | None = None
        if plain is not None and n_nodes and len(group):
            intervals = [] if ends is None else [pd.factorize(end)[0] for end in ends]
            if found := condense(
                plain, combine_codes(group, *intervals) if ends else group, n_nodes
            ):
                self._cells, plain = found
                group, share = group[like := self._cells.like], self._cells.gather(share)
                ends = ends and (ends[0][like], ends[1][like])
        self.plain, self.group, self.share, self.ends = plain, group, share, ends
        self.rows = fitted if plain is None else plain

    @property
    def is_rough(self) -> bool:
        """Whether the density jumps, or does not exist."""
        return self.has_steps or self.ends is not None

    def total(self, values: Floats, atoms: Floats = _NO_ATOMS) -> Floats:
        """Each group's weighted sum of values in ``rows``, and of any in ``atoms``."""
        count, weighted = len(self.groups), np.where(self.share, self.share * values, 0.0)
        found = np.bincount(self.group, weighted, count).astype(float)
        if len(atoms):
            found += np.bincount(self.atoms.group, self.atoms.share * atoms, count)
        return found

    def mean_of(self, term: Term) -> Floats:
        return self.total(term.function(self.rows), term.atoms)

    def in_every_row(self, values: Floats, atoms: Any = 0.0) -> Floats:
        """Values in ``rows`` and in ``atoms``, as one for each of the rows given."""
        found = np.empty(len(self.is_exact))
        found[self._kept] = values if self._cells is None else self._cells.spread(values)
        found[self.is_exact] = atoms
        return found

    def slopes(self, function: RowFunction) -> list[Floats]:
        """A function's derivatives in each row's location, log scale and shapes' coordinates."""
        assert self.plain is not None
        plain, family = self.plain, self.plain.family
        at = [s.coordinate(x) for s, x in zip(family.shapes, family.shape_values, strict=True)]
        step = _STEP * (np.minimum(plain.scale, 1.0) if family.log else plain.scale)

        def slope(width: Any, shift: Any = 0.0, stretch: float = 0.0, bend: int = -1) -> Floats:
            ahead, behind = (
                function(
                    replace(
                        plain,
                        family=family.at_coordinates(
                            [x + by * _STEP * (j == bend) for j, x in enumerate(at)]
                        ),
                        loc=plain.loc + by * shift,
                        scale=plain.scale * np.exp(by * stretch),
                    )
                )
                for by in (1, -1)
            )
            return self.in_every_row((ahead - behind) / (2 * width))

        in_shapes = [slope(_STEP, bend=j) for j in range(len(at))]
        return [slope(step, shift=step), slope(_STEP, stretch=_STEP), *in_shapes]

    def probability(self, lower: Any, upper: Any = np.inf) -> Term:
        """P(lower < y <= upper), for ends that are numbers or have one entry a group."""
        (start, stop), atoms = (self._by_row(end) for end in (lower, upper)), self.atoms
        inside = (atoms.value > self._by_atom(lower)) & (atoms.value <= self._by_atom(upper))
        return Term(lambda rows: self._probability(rows, start, stop), inside.astype(float))

    def cure(self) -> Term:
        """The probability that y is infinite."""
        lower, upper = self.ends or (-np.inf, np.inf)
        share, never = CureShare.after(lower), np.zeros(len(self.atoms.value))
        return Term(lambda rows: np.where(upper == np.inf, rows.value(share), 0.0), never)

    def mean(self, upper: Any = np.inf) -> Term:
        """The mean of min(y, upper)."""
        cap = self._by_row(upper)

        def function(rows: Predictive) -> Floats:
            if self.ends is None:
                return rows.value(Quantity("mean", upper=cap))
            if not len(self.group):
                return _NO_ATOMS
            lower, stop = self.ends[0], np.minimum(self.ends[1], cap)
            is_below = stop > lower
            if np.all(cap == np.inf):
                return rows.value(Quantity("impute", lower=lower, upper=stop))
            above = np.where(is_below, self._probability(rows, cap, np.inf), 1.0)
            lower = np.where(is_below, lower, -np.inf)
            inside = rows.value(Quantity("impute", lower=lower, upper=stop))
            return np.where(above < 1, (1 - above) * inside, 0.0) + above * cap

        return Term(function, np.minimum(self.atoms.value, self._by_atom(upper)))

    def survival(self, points: Floats) -> Floats:
        """The weight of ``rows`` above each point. Points are sorted, as (groups, points)."""
        first, _ = spans = self._spans(points)
        size, width = points.size, points.shape[1]
        starts = np.bincount(first + self.group, self.share, size + len(points))
        found = np.cumsum(starts.reshape(-1, width + 1)[:, :0:-1], axis=1, dtype=float)[:, ::-1]
        found = found.ravel()
        for row, place, values in self._pairs(self.rows, points, *spans):
            sums = np.bincount(place - (start := place.min()), self.share[row] * values)
            found[start : start + len(sums)] += sums
        return found.reshape(points.shape)

    def weighted_survival(self, points: Floats, weights: Floats) -> RowFunction:
        """In each row, the weighted sum of its probabilities above its group's points."""
        spans, flat = self._spans(points), weights.ravel()
        running = np.column_stack([np.zeros(len(points)), np.cumsum(weights, axis=1)])
        certain = running.ravel()[spans[0] + self.group]

        def function(rows: Predictive) -> Floats:
            found = certain.copy()
            for row, place, values in self._pairs(rows, points, *spans):
                found[row[0] : row[-1] + 1] += np.bincount(row - row[0], flat[place] * values)
            return found

        return function

    def _by_row(self, values: Any) -> Any:
        return values[self.group] if np.ndim(values) else values

    def _by_atom(self, values: Any) -> Any:
        return values[self.atoms.group] if np.ndim(values) else values

    def _probability(self, rows: Predictive, lower: Any, upper: Any) -> Floats:
        if self.ends is None:
            return np.exp(_log_probability(rows, lower, upper))
        lower, upper = (np.clip(end, *self.ends) for end in (lower, upper))
        return _ratio(_log_probability(rows, lower, upper), self._log_mass(rows))

    def _log_mass(self, rows: Predictive) -> Floats:
        assert self.ends is not None
        return self._own_log_mass if rows is self.rows else _log_probability(rows, *self.ends)

    @cached_property
    def _own_log_mass(self) -> Floats:
        assert self.ends is not None
        return _log_probability(self.rows, *self.ends)

    def _spans(self, points: Floats) -> tuple[Positions, Positions]:
        """For each row, the range of the flattened points that may lie inside its interval."""
        if self.ends is None or self.plain is None:
            return self.group * points.shape[1], (self.group + 1) * points.shape[1]
        keys = _keys(np.arange(len(points))[:, None], points).ravel()
        first, last = (np.searchsorted(keys, _keys(self.group, end)) for end in self.ends)
        return first, last

    def _pairs(
        self, rows: Predictive, points: Floats, first: Positions, last: Positions
    ) -> Iterator[tuple[Positions, Positions, Floats]]:
        """Blocks of rows, places among the points, and the probability above each."""
        flat = points.ravel()
        if self.plain is None:
            row = np.arange(len(first))
            for place in (first + k for k in range(points.shape[1])):
                yield row, place, self._probability(rows, flat[place], np.inf)
            return
        assert isinstance(rows, Distribution)
        counts, log_mass = last - first, None if self.ends is None else self._log_mass(rows)
        ends = np.cumsum(counts)
        shift = last - ends
        cuts = np.searchsorted(ends, np.arange(_PAIRS, counts.sum(), _PAIRS))
        for block in np.split(np.arange(len(first)), np.unique(cuts)):
            if not len(row := np.repeat(block, counts[block])):
                continue
            place = np.arange(ends[block[-1]] - len(row), ends[block[-1]]) + shift[row]
            upper = np.inf if self.ends is None else self.ends[1][row]
            found = _log_probability(take(rows, row), flat[place], upper)
            yield row, place, np.exp(found) if log_mass is None else _ratio(found, log_mass[row])


@singledispatch
def make_mixture(fitted: Any, *args: Any) -> Mixture:
    """A ``Mixture``, of the kind that suits where the rows are."""
    return Mixture(fitted, *args)


def _log_probability(rows: Predictive, lower: Any, upper: Any) -> Floats:
    quantity = Quantity("probability", lower=lower, upper=upper)
    if type(rows) is Distribution:
        found = quantity.log_probability(rows.family, rows.loc, rows.scale)
    else:
        found = np.log(rows.value(quantity))
    return np.fmax(found, -np.inf)  # NaN comes of an end so far out that its square overflows


def _ratio(log_part: Floats, log_whole: Floats) -> Floats:
    """A conditional probability. An interval too improbable to weigh has all at its lower end."""
    return np.where(log_whole > -np.inf, np.exp(np.minimum(log_part - log_whole, 0)), 0.0)


def _keys(group: Any, values: Floats) -> Any:
    """Complex numbers, which NumPy orders by the group and then by the value."""
    keys = np.empty(values.shape, dtype=complex)
    keys.real, keys.imag = group, values
    return keys
