"""How well a set of brackets makes one ladder."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import Floats, Mask, Positions

MOST_RUNGS = 500
MOST_STRAYS = 5  # more single numbers off the ladder than this are exact amounts


def tolerance(edge: Floats) -> Floats:
    """The rounding error that a conversion of units may have left in an edge."""
    return 1e-9 * np.abs(np.where(np.isfinite(edge), edge, 0))


def gap_between(below: Floats, above: Floats) -> Floats:
    """The distance from one rung up to another: 0 if they touch, negative if they overlap.

    Here and below, rungs have the rows lower, upper and the size of the last digit of each.
    """
    gap = above[0] - below[1]
    return np.where(np.abs(gap) <= tolerance(below[1]), 0, gap)


def abuts(below: Floats, above: Floats) -> Mask:
    """Whether one rung ends where another starts, or one last digit before."""
    gap = gap_between(below, above)
    return (gap >= 0) & (gap <= 1.000001 * np.minimum(below[3], above[2]))


def meets(below: Floats, above: Floats) -> Mask:
    """Like ``abuts``, but the zeros that end a number need not be digits.

    So 10,000-19,000 meets 20,000-29,000, although 10-20 misses 30-40.
    """
    gap = gap_between(below, above)
    top, order = below[1] / gap, np.log10(gap)
    is_rounded = (order == np.round(order)) & (top > 3) & np.isin(top % 5, (0, 4))
    is_narrow = 4 * gap <= np.minimum(below[1] - below[0], above[1] - above[0])
    return abuts(below, above) | (is_rounded & is_narrow)


def is_multiple(value: Floats, size: Floats) -> Mask:
    ratio = value / size
    return np.abs(ratio - np.round(ratio)) < 1e-6


@dataclass(frozen=True)
class Ladder:
    """The longest sequence of labels that do not overlap, and those that it leaves out.

    Attributes
    ----------
    table : array of shape (4, n)
        Every label's bounds and last digits.
    rungs : positions
        The sequence, from the lowest up. Labels with the same bounds appear once.
    twin : positions
        For each label, the first label that has its bounds.
    n_overlaps : int
        The brackets that were left out.
    """

    table: Floats
    rungs: Positions
    twin: Positions
    n_overlaps: int

    @classmethod
    def of(cls, table: Floats) -> "Ladder":
        is_range, is_single = table[0] < table[1], table[0] == table[1]
        twin = np.arange(table.shape[1])
        if not 0 < (n_ranges := np.count_nonzero(is_range)) <= MOST_RUNGS:
            return cls(table, twin[:0], twin, int(n_ranges))
        present = np.flatnonzero(is_range | (is_single & (is_single.sum() <= MOST_RUNGS)))
        first: dict[tuple[float, float], int] = {}
        for at, lower, upper in zip(present.tolist(), *table[:2, present].tolist(), strict=True):
            twin[at] = first.setdefault((upper, -lower), at)
        # Taking the bracket that ends first, time after time, leaves out the fewest.
        rungs, top, n_overlaps = [], -np.inf, 0
        for (upper, lower), at in sorted(first.items()):
            if upper > -lower and -lower >= top - 1e-9 * abs(top):
                rungs.append(at)
                top = upper
            elif upper > -lower:
                n_overlaps += 1
        singles = np.array([at for (upper, lower), at in first.items() if upper == -lower], np.intp)
        value = table[0, singles][:, None]
        is_inside = ((table[0, rungs] < value) & (value < table[1, rungs])).any(axis=1)
        order = np.append(rungs, singles[~is_inside]).astype(np.intp)
        return cls(table, order[np.lexsort(table[1::-1, order])], twin, n_overlaps)

    @cached_property
    def joins(self) -> Mask:
        """Whether each rung meets the next."""
        return meets(self.table[:, self.rungs[:-1]], self.table[:, self.rungs[1:]])

    @cached_property
    def chained(self) -> Positions:
        """The rungs less the single numbers that no run of joins ties to a bracket."""
        run = np.append(0, np.cumsum(~self.joins))[: len(self.rungs)]
        is_range = self.table[0, self.rungs] < self.table[1, self.rungs]
        return self.rungs[np.isin(run, run[is_range])]

    @cached_property
    def strays(self) -> Mask:
        """The single numbers that are not rungs."""
        return (self.table[0] == self.table[1]) & ~self.among(self.chained)

    @cached_property
    def n_joins(self) -> int:
        return int(np.count_nonzero(self.joins & np.isin(self.rungs[1:], self.chained)))

    @cached_property
    def holes(self) -> Floats:
        """For each space between rungs, the ratio of its ends; 1 if they are not both positive."""
        below, above = self.table[:, self.chained[:-1]], self.table[:, self.chained[1:]]
        apart = ~meets(below, above)
        return np.where(below[1] > 0, above[0] / below[1], 1)[apart]

    @property
    def holds(self) -> bool:
        """Whether the brackets are a ladder. One that is out of place does not spoil a long one."""
        return self.n_joins >= max(3 * self.n_overlaps, 1)

    @property
    def has_exact_amounts(self) -> bool:
        return bool(np.count_nonzero(self.strays) > MOST_STRAYS)

    @property
    def is_firm(self) -> bool:
        """Whether the ladder is evidence enough for a reading that would otherwise be a guess."""
        return self.holds and self.n_joins >= max(len(self.holes) + 1, 2)

    def among(self, members: Positions) -> Mask:
        """The labels that have the bounds of one of ``members``."""
        chosen = np.zeros(len(self.twin), bool)
        chosen[members] = True
        return chosen[self.twin]

    @property
    def joined(self) -> Mask:
        """The labels that meet a neighbour."""
        return self.among(np.append(self.rungs[:-1][self.joins], self.rungs[1:][self.joins]))
