"""Which columns of a frame a text backbone reads, and the design of those beside them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from ..columns.design import RawDesign, raw_recipe
from ..columns.reading import find_kind, may_be_code
from ..data.design import RowNamer, Table
from ..data.frames import select_columns
from ..data.messages import list_values
from ..data.sample import Recipe, Rows
from .backbone import Items
from .backbones.text.word_vectors import split_words
from .inputs import ItemDesign, ItemTable, item_recipe

_SAMPLED_ROWS = 2000
_SENTENCE = 4  # words on average; names such as "Salt Lake City, UT" are shorter
_ROLES = {1: ["text"], 2: ["first text of a pair", "second text of a pair"]}


class TextDesign(RawDesign):
    """One text or a pair for the backbone. Any other columns make the matrix, as for an MLP."""

    texts: ItemDesign

    def with_texts(self, names: list[Any]) -> "TextDesign":
        self.texts, self.has_table = ItemDesign(names, True), bool(self.variables)
        self.variables = self.variables + names
        return self

    def read(self, table: Table) -> Any:
        self.texts.owner = self.owner
        if not self.has_table:
            return self.texts.read(table)
        table.need_frame("A fit with columns beside its text")
        return self.texts.read(table) | super().read(table)

    def _others(self, values: Any) -> dict[Any, Any]:
        return {name: each for name, each in values.items() if name not in self.texts.variables}

    def find_missing(self, values: Any, name_rows: RowNamer) -> dict[str, Mask]:
        own = self.texts.find_missing({n: values[n] for n in self.texts.variables}, name_rows)
        return own | super().find_missing(self._others(values), name_rows)

    def learn(self, values: Any, n_rows: int, name_rows: RowNamer, counts: Any = None) -> Floats:
        return super().learn(self._others(values), n_rows, name_rows, counts)

    def encode(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        return super().encode(self._others(values), n_rows, name_rows)

    def items(self, table: Table, rows: Rows) -> Items:
        """The texts of the rows that were kept, and then their matrix if it has any columns."""
        texts = self.texts.items(table, rows).columns
        return Items([*texts, rows.X] if self.columns else texts, rows.name_rows)

    def uses(self) -> pd.Series:
        names = list(map(str, self.texts.variables))
        roles = [f"{role}, read by the backbone" for role in _ROLES[len(names)]]
        found = dict(zip(names, roles, strict=True)) | super().uses().drop(names).to_dict()
        return pd.Series(found, name="used as", dtype=object)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"texts": self.texts.variables}

    @classmethod
    def restored(cls, stored: Mapping[str, Any], computed: Any) -> "TextDesign":
        design: Any = super().restored(stored, computed)
        return design.with_texts(stored["texts"])


def text_recipe(
    table: Table, skip: Collection[Any], formula: str | None, missing: str, text: Any
) -> Recipe:
    """How to read texts and the columns beside them. ``text`` names the texts, or is None."""
    if text is not None:
        table.need_frame(f"text={text!r}")
    if isinstance(table, ItemTable):
        return item_recipe(table, skip, formula, missing)
    recipe = raw_recipe(table, skip, formula, missing)
    if not isinstance(whole := recipe.design, RawDesign) or not whole.raw:
        return item_recipe(table, skip, formula, missing)
    if text is not None:
        names = _read_names(text, whole.raw)
    elif len(whole.variables) == 1:
        names = whole.raw
    else:
        names = find_texts(select_columns(table.data, whole.raw), len(whole.variables))
    others = [name for name in whole.raw if name not in names]
    return replace(recipe, design=TextDesign(others, True, whole.computed).with_texts(names))


def _read_names(text: Any, known: list[Any]) -> list[Any]:
    names = list(text) if isinstance(text, list | tuple | pd.Index) else [text]
    if not all(np.isscalar(name) and name in known for name in names):
        raise ValueError(
            f"text must name columns of X, or bare terms of the formula: {list_values(known)}. "
            f"Got {text!r}."
        )
    if len(names) not in _ROLES or len(set(names)) < len(names):
        raise ValueError(f"text must name one column, or the two of a pair; got {text!r}.")
    return names


def find_texts(columns: Mapping[Any, pd.Series], n_variables: int) -> list[Any]:
    """The column with the longest strings, and a second if that makes a pair."""
    words = {name: found for name, each in columns.items() if (found := _words(each, name))}
    if not words:
        raise ValueError(
            f"A text backbone needs a column of strings, but none of {list_values(list(columns))} "
            'holds text. Name it with text=, or use backbone="mlp" for a table.'
        )
    length = {name: np.mean([len(row) for row in rows if row]) for name, rows in words.items()}
    longest = max(length, key=length.__getitem__)
    if len(words) == n_variables == 2:
        (other,) = words.keys() - {longest}
        is_short = length[other] < min(_SENTENCE, length[longest] / 1.5)
        is_factor = (
            is_short and _recurs(columns[other]) and not _quoted(words[other], words[longest])
        )
        return [longest] if is_factor else list(words)
    sentences = [name for name in words if length[name] >= _SENTENCE]
    return sentences if len(sentences) == 2 else [longest]


def _words(column: pd.Series, name: Any) -> list[list[str]]:
    """The words in some rows of a column of strings; nothing for numbers, dates and codes."""
    cells = column.iloc[:: 1 + len(column) // _SAMPLED_ROWS].tolist()
    texts = [cell if isinstance(cell, str) else "" for cell in cells]
    rows = [[word for word in split_words(text) if word[0].isalnum()] for text in texts]
    if not any(word[0].isalpha() for row in rows for word in row):
        return []
    spaced = np.mean([len(text.split()) for text in texts if text])
    if spaced < 2 and may_be_code(name):
        return []
    return (
        []
        if spaced < 7 and find_kind(pd.Series(texts).replace("", None), name) != "label"
        else rows
    )


def _recurs(column: pd.Series) -> bool:
    """Whether a good part of the rows share their value with another, as a factor's do."""
    return bool(column.dropna().duplicated(keep=False).mean() > 1 / 3)


def _quoted(short: list[list[str]], long: list[list[str]]) -> bool:
    """Whether the short texts echo their own rows' long ones, as queries do their results."""

    def echoed(texts: list[list[str]]) -> float:
        return float(np.mean([bool({*a} & {*b}) for a, b in zip(short, texts, strict=True)]))

    half = len(long) // 2
    return echoed(long) > echoed(long[half:] + long[:half]) + 0.2
