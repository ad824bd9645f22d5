"""What the first pass over a frame finds: its rows, levels and places, and a few examples."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from .partitions import add_up
from .sampling import refuse_many

N_EXAMPLES = 200
_MOST_CODES = 200
_MOST_REPEATS = 20  # of one label among the examples: enough for the checks that count rows


@dataclass(frozen=True)
class Levels:
    """A factor's categories in the order of their first appearance, and those that have rows."""

    categories: pd.Index
    used: pd.Index
    is_shared: bool = True

    @classmethod
    def of(cls, factor: pd.Categorical) -> "Levels":
        counts = np.bincount(factor.codes.astype(np.intp) + 1, minlength=len(factor.categories) + 1)
        return cls(factor.categories, factor.categories[counts[1:] > 0])

    def __add__(self, other: "Levels") -> "Levels":
        if not (len(self.categories) and len(other.categories)):
            return self if len(self.categories) else other
        is_shared = self.is_shared and other.is_shared and self.categories.equals(other.categories)
        every = self.categories.append(other.categories).unique()
        refuse_many(len(every), "levels")
        return Levels(every, self.used.append(other.used).unique(), is_shared)

    def ordered(self, is_declared: bool) -> pd.Index:
        """The categories as in the whole column: sorted, unless the dtype gives their order."""
        is_kept = is_declared or self.is_shared
        return self.categories if is_kept else pd.Categorical(self.categories).categories


@dataclass(frozen=True)
class Census:
    """That of one partition, or the sum of several.

    Attributes
    ----------
    sizes, marks : list of int
        The kept rows of each partition, and its ``fingerprint``.
    counts : dict
        The rows given and left out, the kept rows' weight, and the replicates' cross-products.
    columns, factors : dict of Levels
        By the name of a column, and by the design and the code of a term.
    places : DataFrame
        The design's distinct labels as its index, with the rows ``drawn`` and ``kept`` in each.
    examples : DataFrame
        Some kept rows.
    """

    sizes: list[int]
    marks: list[int]
    counts: dict[str, Any]
    columns: dict[Any, Levels]
    factors: dict[tuple[str, str], Levels]
    places: pd.DataFrame | None
    examples: pd.DataFrame

    def __add__(self, other: "Census") -> "Census":
        sums = (
            add_up(getattr(self, n), getattr(other, n)) for n in ("counts", "columns", "factors")
        )
        places = [each for each in (self.places, other.places) if each is not None]
        merged = sum_table(pd.concat(places), "clusters and strata") if places else None
        examples = pd.concat(
            [e for e in (self.examples, other.examples) if len(e)] or [self.examples]
        )
        lists = self.sizes + other.sizes, self.marks + other.marks
        return Census(*lists, *sums, merged, examples.iloc[spaced(len(examples))])  # type: ignore[call-arg]


def spaced(n_rows: int, most: int = N_EXAMPLES) -> Any:
    """Up to ``most`` positions, evenly spread."""
    return np.linspace(0, n_rows - 1, min(n_rows, most)).round().astype(np.intp)


def fingerprint(frame: pd.DataFrame) -> int:
    """A number that changes if the rows or their order do, as far as a few of them show."""
    hashes = pd.util.hash_pandas_object(frame.iloc[spaced(len(frame), 32)], index=False)
    return hash((len(frame), *hashes.tolist()))


def sum_table(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """The sums of the rows that share their index, in its sorted order."""
    found = table.groupby(level=list(range(table.index.nlevels)), dropna=False).sum()
    refuse_many(len(found), what)
    return found


def as_index(columns: dict[str, Any]) -> pd.MultiIndex:
    """Labels or numbers as one index, whose levels do not depend on a partition's categories."""
    codes, levels = [], []
    for column in map(pd.Categorical, columns.values()):
        codes.append(column.codes)
        levels.append(column.categories)
    return pd.MultiIndex(levels, codes, names=list(columns), verify_integrity=False)


def count_places(columns: dict[str, Any], drawn: Any, kept: Any) -> pd.DataFrame:
    flags: dict[str, Floats] = {"drawn": drawn * 1.0, "kept": kept * 1.0}
    return sum_table(pd.DataFrame(flags, as_index(columns))[drawn], "clusters and strata")


def label_examples(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows that show every label and code of a target's columns."""
    frame = frame.reset_index(drop=True)
    wanted = np.arange(len(frame)) < _MOST_REPEATS
    for _, column in frame.items():
        codes, distinct = pd.factorize(column)
        if column.dtype.kind not in "fiu" or len(distinct) <= _MOST_CODES:
            wanted |= pd.Series(codes).groupby(codes).cumcount().to_numpy() < _MOST_REPEATS
    refuse_many(int(wanted.sum()), "typed labels", "Give the target as two columns of numbers.")
    return frame[wanted]
