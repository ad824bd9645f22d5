"""Sort labels into those whose bounds are given, and groups that share a pattern."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask, Positions
from .digits import group_by_pattern, pattern_of
from .labels import Labels, Meaning, Options, key_of
from .spelling import LONGEST, may_change, respell, tidy

_MOST_PATTERNS = 10_000


class Group(NamedTuple):
    """The labels that share a tidy pattern, with their digits, a row each."""

    pattern: str
    members: Positions
    digits: np.ndarray


@dataclass
class Sorted:
    """Every label is given by the user, or is a number, or is in one of the groups."""

    bounds: Floats  # rows: lower and upper, for the first two kinds
    is_given: Mask
    is_number: Mask
    groups: list[Group]
    has_capital_m: bool = False  # the one thing that letter case tells


def sort_labels(labels: Labels, options: Options) -> Sorted:
    """Apply value labels, ``labels=`` and ``na_values``, and group the text that remains."""
    n = len(labels)
    found = Sorted(np.full((2, n), np.nan), np.zeros(n, bool), labels.is_number.copy(), [])
    meanings: dict[str, Meaning] = {
        key_of(code): text for code, text in labels.value_labels.items()
    }
    meanings |= options.meanings
    replaced: dict[int, str] = {}
    is_dilution = options.dilution is not None

    def settle(position: int, meaning: Meaning) -> None:
        if isinstance(meaning, str):  # the text for a code may be a non-answer in its turn
            meaning = options.meanings.get(key_of(meaning), meaning)
        found.is_number[position] = False
        if isinstance(meaning, str):
            replaced[position] = meaning
        else:
            found.bounds[:, position], found.is_given[position] = meaning, True

    numbers, positions = np.flatnonzero(labels.is_number), np.flatnonzero(~labels.is_number)
    found.bounds[:, numbers] = labels.values[numbers].astype(float)
    for position in numbers[np.isin(found.bounds[0, numbers], numeric_keys(meanings))]:
        key = key_of(labels.values[position])
        if key in meanings:
            found.bounds[:, position] = np.nan
            settle(position, meanings[key])

    texts = (labels.values[positions] if len(numbers) else labels.values).tolist()
    if not labels.is_text:
        texts = [str(text) for text in texts]
    keyed = {pattern_of(key) for key in meanings}
    for count, (raw, rows, digits) in enumerate(group_by_pattern(texts)):
        if count == _MOST_PATTERNS:
            raise ValueError(
                f"The column has over {_MOST_PATTERNS:,} different wordings, such as "
                f"{labels.quote(positions[rows[0]])}, so it is free text. Extract the brackets "
                "from it, as with .str.extract()."
            )
        pattern = tidy(raw.strip()[: 10 * LONGEST])
        found.has_capital_m |= "#M" in raw or "# M" in raw
        if pattern_of(pattern.replace("#", "0")) in keyed:
            named = [meanings.get(key_of(texts[row])) for row in rows]
            rest = np.array([meaning is None for meaning in named])
            for row, meaning in zip(rows, named, strict=True):
                if meaning is not None:
                    settle(positions[row], meaning)
            rows, digits = rows[rest], digits[rest]
        if may_change(pattern) or (is_dilution and pattern[-1:] in "sir)"):
            replaced |= {positions[row]: texts[row] for row in rows}
        elif len(rows):
            found.groups.append(Group(pattern, positions[rows], digits))

    texts = [key_of(text.strip()) for text in replaced.values()]
    texts = [respell(text, is_dilution) if len(text) <= LONGEST else text for text in texts]
    positions = np.fromiter(replaced, np.intp)
    found.groups += [Group(p, positions[rows], d) for p, rows, d in group_by_pattern(texts)]
    return found


def numeric_keys(meanings: Mapping[str, Meaning]) -> list[float]:
    """The keys that are numbers."""
    numbers = []
    for key in meanings:
        with suppress(ValueError):
            numbers.append(float(key))
    return numbers
