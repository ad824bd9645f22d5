"""One class for each way in which a column becomes numbers. Each holds only plain values."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..arrays import Floats, Positions
from ..data.bids import YES_OR_NO
from ..data.brackets.spelling import tidy
from ..data.frames import fold_label
from ..data.messages import list_values
from .reading import MOST_INDICATORS, has_code_name, may_be_code
from .text import choose_terms, count_terms, leading_components, weigh_terms

MISSING = "(missing)"
_MOST_ROWS_FOR_MEDIAN = 10_000
_MOST_WORDS_IN_A_NAME = 8
_FEWEST_REPEATED = 10  # fewer repeats in a column of unique values are duplicated records
_MOST_DENSE_COLUMNS = 100


@dataclass
class Encoder:
    """A column that is left out. ``use`` is what the summary says of it."""

    name: str
    use: str

    def terms(self) -> dict[str, list[str]]:
        """The names of its columns, by term."""
        return {}

    def levels(self, term: str) -> list[str] | None:
        """If the term is a factor's indicators, its levels, with the baseline first."""
        return None

    def __call__(self, values: Any) -> Floats:
        return np.empty((len(values), 0))


@dataclass
class Number(Encoder):
    """A gap is filled with the median, and has an indicator if the fitted rows had gaps."""

    median: float
    has_gaps: bool
    is_flag: bool = field(default=False, kw_only=True)  # another file may spell out 1 and 0

    @classmethod
    def learn(cls, name: str, values: Floats, use: str = "number", **more: Any) -> Encoder:
        if has_gaps := bool((lacking := np.isnan(values)).any()):
            use += f", {lacking.mean():.0%} missing"
            if not len(values := values[~lacking]):
                return Encoder(name, "left out: no values")
        step = 1 if has_gaps else 1 + len(values) // _MOST_ROWS_FOR_MEDIAN
        is_flag = values[0] in (0, 1) and bool(((values == 0) | (values == 1)).all())
        return cls(name, use, float(np.median(values[::step])), has_gaps, is_flag=is_flag, **more)

    def _parts(self, filled: Floats) -> dict[str, Floats]:
        return {self.name: filled}

    def terms(self) -> dict[str, list[str]]:
        names = [*self._parts(np.zeros(0)), *[f"missing({self.name})"] * self.has_gaps]
        return {name: [name] for name in names}

    def levels(self, term: str) -> list[str] | None:
        return ["False", "True"] if term == f"missing({self.name})" else None

    def __call__(self, values: Floats) -> Floats:
        lacking = np.isnan(values)
        parts = self._parts(np.where(lacking, self.median, values))
        return np.column_stack([*parts.values(), *[lacking] * self.has_gaps])


@dataclass
class Date(Number):
    """Years for the trend, and the place in each cycle that the fitted dates go round."""

    cycles: list[str]

    @classmethod
    def of(cls, name: str, days: Floats) -> Encoder:
        known = days[~np.isnan(days)]
        span = np.ptp(known) if len(known) else 0.0
        varies = {
            "month": span > 500,
            "weekday": span > 14 and np.ptp(known // 1 % 7) > 0,
            "hour": span > 2 and np.ptp(known % 1) > 0,
        }
        cycles = [cycle for cycle, is_used in varies.items() if is_used]
        return cls.learn(name, days, ", ".join(["date: trend", *cycles]), cycles=cycles)

    def _parts(self, filled: Floats) -> dict[str, Floats]:
        day = np.floor(filled).astype(np.int64)
        month = day.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12
        weekday, hour = (day + 3) % 7 + 1.0, filled % 1 * 24
        cycles: dict[str, Any] = {"month": month + 1.0, "weekday": weekday, "hour": hour}
        parts: dict[str, Floats] = {"year": 1970 + filled / 365.2425}
        parts |= {each: cycles[each] for each in self.cycles}
        return {f"{part}({self.name})": values for part, values in parts.items()}


def _label(value: Any) -> str:
    """A level as text, so that a code is the same in a column of integers, floats or strings."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole else value)


def _loosely(label: str) -> str:
    """A code loses its leading zeros where it is read as a number."""
    folded = fold_label(label.replace("_", " "))
    return folded.lstrip("0") or "0" if folded.isdecimal() else folded


def _place(values: pd.Categorical, labels: list[str]) -> Positions:
    """Each row's position among the labels, in any spelling; -1 for a new one."""
    given, known = list(map(_label, values.categories)), pd.Index(labels, dtype=object)
    found = known.get_indexer([*given, MISSING])
    if len(new := np.flatnonzero(found[:-1] < 0)):
        folded = {_loosely(label): place for place, label in enumerate(labels)}
        said = {YES_OR_NO.get(label): at for label, at in folded.items() if label != MISSING}
        if said.keys() == {0, 1}:  # another file may write yes and no as Y and N, or True and False
            folded = {word: said[value] for word, value in YES_OR_NO.items()} | folded
        found[new] = [folded.get(_loosely(given[each]), -1) for each in new]
    return found[values.codes]


def _place_of_levels(name: str, values: pd.Categorical, labels: list[str]) -> Positions:
    """``_place``, unless words have become codes, of which every one would be a new level."""
    place = _place(values, labels)
    is_recoded = values.categories.inferred_type in ("integer", "floating", "bytes")
    is_unknown = place[values.codes >= 0] < 0
    if (
        is_recoded
        and is_unknown.any()
        and not any(re.fullmatch(r"-?[\d.,]+", each) for each in labels)
    ):
        raise ValueError(
            f"Column {name!r} holds {list_values(values.categories)}, but was fitted with the "
            f"labels {list_values(labels)}. Give it those labels."
        )
    return place


@dataclass
class Indicators(Encoder):
    """A factor. A new level is the average of the known ones."""

    labels: list[str]
    shares: Floats

    def terms(self) -> dict[str, list[str]]:
        if len(self.labels) == 1:
            return {self.name: [f"{self.name}[{self.labels[0]}]"]}
        return {self.name: [f"{self.name}[T.{label}]" for label in self.labels[1:]]}

    def levels(self, term: str) -> list[str]:
        return self.labels

    def __call__(self, values: pd.Categorical) -> Floats:
        coding = np.vstack([np.eye(len(self.labels)), self.shares])[:, len(self.labels) > 1 :]
        return coding[_place_of_levels(self.name, values, self.labels)]


@dataclass
class Ranked(Number):
    """An ordered factor with many levels or with gaps, as each level's number."""

    labels: list[str]

    def __call__(self, values: Any) -> Floats:
        place = _place_of_levels(self.name, values, self.labels)
        return super().__call__(np.where(place < 0, np.nan, place + 1.0))


@dataclass
class Scored(Encoder):
    """Base of the columns that become sparse blocks, and then one effect on the outcome.

    The last block also gives its leading components. ``slopes`` come from ``effects.cross_fit``.
    """

    components: Floats
    slopes: list[Floats] = field(default_factory=list, kw_only=True)

    def blocks(self, values: Any) -> list[Any]:
        raise NotImplementedError

    def terms(self) -> dict[str, list[str]]:
        topics = [f"component{j + 1}({self.name})" for j in range(len(self.components.T))]
        return {name: [name] for name in [f"effect({self.name})", *topics]}

    def columns(self, values: Any, blocks: list[Any], effect: Floats) -> Floats:
        more = [blocks[-1] @ self.components] if self.components.size else []
        return np.column_stack([effect, *more])

    def __call__(self, values: Any) -> Floats:
        blocks = self.blocks(values)
        effect: Any = sum(block @ each for block, each in zip(blocks, self.slopes, strict=True))
        return self.columns(values, blocks, effect)


@dataclass
class Words(Scored):
    """A long factor, a text, or both, as a job title is. A new level has no effect of its own.

    ``vocabularies`` has the terms and their weights for each unit of text, such as words.
    """

    labels: list[str]
    vocabularies: dict[str, tuple[Positions, Floats]]

    def blocks(self, values: pd.Categorical, counts: Any = None) -> list[Any]:
        found, counts = [], counts or _count(values, self.vocabularies)
        if self.labels:
            place = _place_of_levels(self.name, values, self.labels)
            rows = np.flatnonzero(place >= 0)
            shape = len(values), len(self.labels)
            found.append(sparse.csr_array((np.ones(len(rows)), (rows, place[rows])), shape))
        known = self.vocabularies.items()
        return found + [weigh_terms(counts[unit], *own)[values.codes] for unit, own in known]


def _count(values: pd.Categorical, units: Collection[str]) -> dict[str, Any]:
    """A row for each category, and an empty one last, for the missing."""
    texts = [*(tidy(_label(each)) for each in values.categories), ""] if units else []
    return {unit: count_terms(texts, unit) for unit in units}


@dataclass
class Wide(Scored):
    """A sparse matrix. Its fullest columns are also kept as they are."""

    dense: Positions
    units: Floats

    @classmethod
    def learn(cls, X: Any) -> tuple["Wide", list[Any]]:
        filled, largest = np.bincount(X.indices, minlength=X.shape[1]), abs(X).max(axis=0)
        dense = np.sort(np.argsort(-filled, kind="stable")[:_MOST_DENSE_COLUMNS])
        units = np.where(filled > 0, np.maximum(largest.toarray().ravel(), 1e-300), 1.0)
        units *= np.sqrt(np.sum((X.data / units[X.indices]) ** 2) / X.shape[0]) or 1.0
        use = f"sparse: one effect, leading components, and the {len(dense)} fullest columns"
        found = cls("X", use, np.zeros((0, 0)), dense, units)
        blocks = found.blocks(X)
        found.components = leading_components(blocks[0])
        return found, blocks

    def blocks(self, values: Any) -> list[Any]:
        return [values @ sparse.diags_array(1 / self.units)]

    def terms(self) -> dict[str, list[str]]:
        return super().terms() | {f"x{j}": [f"x{j}"] for j in self.dense}

    def columns(self, values: Any, blocks: list[Any], effect: Floats) -> Floats:
        return np.hstack([super().columns(values, blocks, effect), values[:, self.dense].toarray()])


def learn_labels(name: str, values: pd.Categorical, is_typed: bool) -> tuple[Encoder, list[Any]]:
    """The encoder of a column of labels, and its blocks. Typed labels merge their spellings."""
    values = values.remove_unused_categories()
    given = pd.Series(np.bincount(values.codes + 1, minlength=len(values.categories) + 1)[1:])
    given.index = pd.Index(list(map(_label, values.categories)), dtype=object)
    spellings = given.groupby(given.index.map(fold_label) if is_typed else given.index, sort=False)
    counts = pd.Series(spellings.sum().to_numpy(), pd.Index(spellings.idxmax(), dtype=object))
    n_known, n_levels, labels = int(counts.sum()), len(counts), counts.index.tolist()
    if not n_known:
        return Encoder(name, "left out: no values"), []
    has_gaps, is_unique = n_known < len(values), n_levels > max(0.9 * n_known, 9)
    if values.ordered and (has_gaps or n_levels > MOST_INDICATORS):
        place = np.where(values.codes < 0, np.nan, _place(values, labels) + 1.0)
        return Ranked.learn(name, place, f"ordered, {n_levels:,} levels", labels=labels), []
    if has_gaps and MISSING not in counts:
        counts[MISSING] = len(values) - n_known
    if n_levels <= MOST_INDICATORS and not is_unique:
        use = f"factor, {n_levels} level{'s' * (n_levels > 1)}" + " and missing" * has_gaps
        return Indicators(name, use, counts.index.tolist(), counts.to_numpy() / len(values)), []
    return _learn_words(name, values, counts, is_unique)


def _learn_words(
    name: str, values: pd.Categorical, counts: pd.Series, is_unique: bool
) -> tuple[Encoder, list[Any]]:
    some, units = counts.index[:: 1 + len(counts) // 2000], []
    n_spaced = np.mean([len(label.split()) for label in some])
    if n_spaced + np.mean(list(map(_count_unspaced, some))) >= 2 and not has_code_name(name):
        units = ["pairs" if n_spaced > _MOST_WORDS_IN_A_NAME else "letters", "words"]
    terms, repeated = _count(values, units), counts.index[counts > 1].tolist()
    known = {unit: own for unit in units if len((own := choose_terms(terms[unit]))[0])}
    if is_unique and (may_be_code(name) or len(repeated) < _FEWEST_REPEATED):
        repeated = []
    if not (known or repeated):
        return Encoder(name, "left out: it identifies rows"), []
    uses = [f"factor, {len(counts):,} levels"] * bool(repeated)
    uses += [f"text, {sum(len(own[0]) for own in known.values()):,} terms"] * bool(known)
    found = Words(name, "; ".join(uses) + ": by effect", np.zeros((0, 0)), repeated, known)
    blocks = found.blocks(values, terms)
    if known:
        found.components = leading_components(blocks[-1])
    return found, blocks


def _count_unspaced(label: str) -> float:
    """About how many words are in Chinese, Japanese or Thai script, which have no spaces."""
    return sum("\u0e00" <= c < "\u0e80" or "\u3040" <= c < "\ua000" for c in label) / 4
