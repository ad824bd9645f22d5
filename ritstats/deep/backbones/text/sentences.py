"""Checked sentences, their tokens, and batches of them. Both text backbones share these."""

import re
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, partial
from itertools import chain

import numpy as np

from ....arrays import Positions
from ....data.messages import check_choice, list_values, read_count, read_flag
from ...backbone import Backbone, Items, PyTree, Source
from .packing import pack, pack_batches, padded_length, usual_shape

# Soft hyphens, spaces of no width, and the half of a surrogate pair that a clipped emoji leaves.
_INVISIBLE = re.compile("[\u00ad\u200b\ufeff\ud800-\udfff]")


def read_sentences(items: Items) -> list[str]:
    """The texts in row order; a pair's two members are neighbours."""
    if len(items.columns) > 2:
        raise ValueError(
            f"A text backbone takes one text or a pair in each row, but X has {len(items.columns)} "
            "columns. NeuralRegressor takes other columns beside the text if X is a frame."
        )
    if any(column.ndim > 1 for column in items.columns):
        raise ValueError("A text backbone takes strings, but X is an array of numbers.")
    cells = np.column_stack(items.columns).ravel()
    if (is_other := np.array([not isinstance(cell, str) for cell in cells], bool)).any():
        raise ValueError(
            f"A text backbone takes strings, but X has {list_values(cells[is_other], 3)} in "
            f"{_name_rows(items, is_other)}. Convert numbers with .astype(str), decode bytes, and "
            "join lists of words with spaces."
        )
    return [_INVISIBLE.sub("", cell) for cell in cells]


def _name_rows(items: Items, of_sentence: np.ndarray) -> str:
    return items.name_rows(of_sentence.reshape(len(items), -1).any(axis=1))


def count_visible(text: str) -> int:
    """The number of characters other than spaces."""
    return sum(map(len, text.split()))


class Tokens(Source):
    """The token numbers of all sentences, stored end to end.

    A batch is an array of shape (rows, sentences in a row, length), with -1 as padding.
    """

    lengths: np.ndarray

    def __init__(self, sentences: Sequence[Sequence[int]], n_sides: int) -> None:
        counts = np.array([len(sentence) for sentence in sentences], np.int64)
        self.numbers = np.fromiter(chain.from_iterable(sentences), np.int32, counts.sum())
        self.counts = counts.reshape(-1, n_sides)
        self.starts = (counts.cumsum() - counts).reshape(-1, n_sides)
        self.lengths = self.counts.max(axis=1)

    def __len__(self) -> int:
        return len(self.counts)

    def load(self, rows: Positions) -> np.ndarray:
        place = np.arange(padded_length(self.lengths[rows].max()))
        numbers = self.numbers.take(self.starts[rows, :, None] + place, mode="clip")
        return np.where(place < self.counts[rows, :, None], numbers, -1)


class JoinedTokens(Tokens):
    """Batches in which a row's second sentence follows its first, which halves the padding.

    A batch holds the ``tokens``, of shape (rows, length), and the ``counts`` of each sentence.
    """

    packs = True

    def __init__(self, sentences: Sequence[Sequence[int]], n_sides: int) -> None:
        super().__init__(sentences, n_sides)
        self.lengths = self.counts.sum(axis=1)
        self._usual_shape = cache(partial(usual_shape, self.lengths))

    def load(self, rows: Positions) -> dict[str, np.ndarray]:  # type: ignore[override]
        place = np.arange(padded_length(self.lengths[rows].max()))
        numbers = self.numbers.take(self.starts[rows, :1] + place, mode="clip")
        tokens = np.where(place < self.lengths[rows, None], numbers, 0)
        return {"tokens": tokens, "counts": self.counts[rows].astype(np.int32)}

    def load_batches(self, rows: Positions, n_devices: int) -> dict[str, np.ndarray]:
        """Lines as in ``sweep``, and the ``slots`` among their outputs that belong to the rows."""
        # The rows that fill up a short batch repeat others, and are computed once.
        distinct = [np.unique(own, return_inverse=True) for own in rows]
        lengths = [self.lengths[own] for own, _ in distinct]
        places, width = pack_batches(lengths, self._usual_shape(rows.shape[1]), n_devices)
        batches = [
            self._load_lines(np.where(at >= 0, own[at], -1), width)
            | {"slots": np.argsort(at, axis=None)[-len(own) :][copy_of].astype(np.int32)}
            for (own, copy_of), at in zip(distinct, places, strict=True)
        ]
        return {name: np.stack([batch[name] for batch in batches]) for name in batches[0]}

    def sweep(self, size: int) -> list[tuple[Positions, Callable[[], PyTree]]]:
        """Here a line of ``tokens`` holds several rows, so ``counts`` has one more axis."""
        batches = pack(self.lengths, size)
        return [(rows.ravel(), partial(self._load_lines, rows, width)) for rows, width in batches]

    def _load_lines(self, rows: Positions, width: int) -> dict[str, np.ndarray]:
        tokens = np.zeros((len(rows), width), np.int32)
        for line, own in zip(tokens, rows, strict=True):
            parts = [
                self.numbers[self.starts[row, 0] :][: self.lengths[row]] for row in own[own >= 0]
            ]
            joined = np.concatenate([line[:0], *parts])
            line[: len(joined)] = joined
        counts = self.counts[rows] * (rows >= 0)[..., None]
        return {"tokens": tokens, "counts": counts.astype(np.int32)}


@dataclass(frozen=True, kw_only=True, repr=False)
class TextBackbone(Backbone):
    """What the text backbones have in common: the limits on a text, and how they are enforced."""

    max_tokens: int = 256
    truncate: bool = False
    on_unreadable: str = "raise"
    n_sides: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "max_tokens", read_count("max_tokens", self.max_tokens, 3))
        object.__setattr__(self, "truncate", read_flag("truncate", self.truncate))
        check_choice("on_unreadable", self.on_unreadable, ["raise", "keep"])

    def __repr__(self) -> str:
        """The settings that differ from the defaults, so that a summary's line stays short."""
        values = {each: getattr(self, each.name) for each in fields(self) if each.repr}
        shown = [
            f"{each.name}={value!r}" for each, value in values.items() if value != each.default
        ]
        return f"{type(self).__name__}({', '.join(shown)})"

    @abstractmethod
    def _advice_on_language(self) -> str:
        """How to get a model that reads another script."""

    def _sentences(self, items: Items) -> list[str]:
        sentences = read_sentences(items)
        if self.n_sides not in (None, len(items.columns)):
            kinds = ["single texts", "pairs of texts"][:: 1 if self.n_sides == 1 else -1]
            raise ValueError(f"The model was fitted to {kinds[0]}, but X holds {kinds[1]}.")
        if (is_blank := np.array([not text.strip() for text in sentences], bool)).any():
            raise ValueError(
                f"A text is empty in {_name_rows(items, is_blank)}. Fill it in or leave it out."
            )
        return sentences

    def _refuse_long(self, items: Items, counts: Sequence[int]) -> None:
        is_long = np.array(counts) > self.max_tokens
        if is_long.any() and not self.truncate:
            raise ValueError(
                f"A text has more than max_tokens={self.max_tokens} tokens in "
                f"{_name_rows(items, is_long)}; the longest has {max(counts):,}. Shorten it, raise "
                f"max_tokens, or use {type(self).__name__}(truncate=True) to read only the start."
            )

    def _refuse_unreadable(self, items: Items, sentences: list[str], n_read: Sequence[int]) -> None:
        """Unknown characters all look alike to a model, which would answer for them regardless."""
        is_lost = 2 * np.array(n_read) < np.array([count_visible(text) for text in sentences])
        if is_lost.any() and self.on_unreadable == "raise":
            raise ValueError(
                f"Most characters of a text are outside the model's vocabulary in "
                f"{_name_rows(items, is_lost)}, such as {sentences[is_lost.argmax()][:40]!r}. "
                f"{self._advice_on_language()}, leave the rows out, or accept the loss with "
                f'{type(self).__name__}(on_unreadable="keep").'
            )
