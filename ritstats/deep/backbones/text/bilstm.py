"""The sentence encoder of Cheng et al. (2023): a BiLSTM over word vectors, with max pooling."""

import os
import zlib
from collections import Counter
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import chain
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ....data.messages import check_number, read_count
from ...backbone import Defaults, Items, Mode, PyTree
from ...random_keys import as_generator, drop_out
from ..mlp import Perceptron
from .pooling import pair_features
from .sentences import TextBackbone, Tokens
from .word_vectors import read_vectors, read_vocabulary, split_words

# An unknown word gets one of these random vectors by its spelling, so that it still matches itself.
_N_SPARE = 2048
_PAPER_SIZE = 1500
_DIMENSION, _SPREAD = 300, 0.4  # those of the paper's GloVe vectors, roughly


class BidirectionalLayer(eqx.Module):
    """Both directions' weights, stacked. The gates are in the order input, forget, cell, output."""

    input_weight: Array  # (2, inputs, 4 * hidden)
    hidden_weight: Array  # (2, hidden, 4 * hidden)
    bias: Array  # (2, 4 * hidden)

    def __init__(self, n_inputs: int, n_hidden: int, generator: np.random.Generator) -> None:
        def draw(n_rows: int) -> Array:
            uniform = generator.random((2, n_rows, 4 * n_hidden), np.float32)
            return jax.device_put((2 * uniform - 1) * n_hidden**-0.5)

        self.input_weight, self.hidden_weight = draw(n_inputs), draw(n_hidden)
        self.bias = jax.device_put(np.zeros((2, 4 * n_hidden), np.float32))

    def __call__(self, x: Array, present: Array) -> Array:
        """From (time, sentences, inputs) to (time, sentences, 2 * hidden); 0 where not present."""
        return jnp.concatenate([self._direction(side, x, present) for side in range(2)], axis=-1)

    def _direction(self, side: int, x: Array, present: Array) -> Array:
        weights = self.input_weight[side].T, self.hidden_weight[side].T, self.bias[side]
        sizes = x.shape[-1], self.hidden_weight.shape[1]
        blank = eqx.filter_eval_shape(eqx.nn.LSTMCell, *sizes, key=jax.random.key(0))
        cell = eqx.tree_at(lambda c: (c.weight_ih, c.weight_hh, c.bias), blank, weights)

        def step(state: tuple[Array, ...], now: tuple[Array, Array]) -> tuple[tuple, Array]:
            # The memory and the weights' gradient are long sums, so they stay in float32.
            narrow = jax.tree.map(lambda weight: weight.astype(x.dtype), cell)
            hidden, memory = (jnp.where(now[1], new, 0) for new in jax.vmap(narrow)(now[0], state))
            return (hidden.astype(x.dtype), memory), hidden.astype(x.dtype)

        start = [jnp.zeros((x.shape[1], sizes[1]), dtype) for dtype in (x.dtype, jnp.float32)]
        return jax.lax.scan(step, tuple(start), (x, present[..., None]), reverse=side == 1)[1]


class SentenceLSTM(eqx.Module):
    """Word vectors, LSTM layers, the maximum over words, and a head."""

    words: Array
    layers: list[BidirectionalLayer]
    head: Perceptron
    dropout: float = eqx.field(static=True)

    def encode(self, tokens: Array, mode: Mode) -> Array:
        """From tokens of shape (sentences, length), padded with -1, to a vector a sentence."""
        present = tokens.T >= 0
        x = self.words[tokens.T].astype(mode.dtype)
        for depth, layer in enumerate(self.layers):
            if mode.training and self.dropout:
                # One mask for all of a sentence's words, which also keeps it free of the padding.
                x = drop_out(x, self.dropout, jax.random.fold_in(mode.key, depth), x.shape[1:])
            x = layer(x, present)
        return jnp.where(present[..., None], x, -1).max(axis=0)  # no output is below -1

    def __call__(self, tokens: Array, state: PyTree, mode: Mode) -> tuple[Array, PyTree]:
        n_rows, n_sides, length = tokens.shape
        vectors = self.encode(tokens.reshape(-1, length), mode).reshape(n_rows, n_sides, -1)
        features = vectors[:, 0] if n_sides == 1 else pair_features(vectors[:, 0], vectors[:, 1])
        return self.head(features, state, mode)


@dataclass(frozen=True, repr=False)
class BiLSTM(TextBackbone):
    """A bidirectional LSTM with max pooling, over GloVe's word vectors or over its own.

    X holds one text a row or a pair of texts: a list of strings or of 2-tuples, a Series, or
    columns of a frame, whose other columns enter beside them. A pair's vectors u and v enter a
    linear head as [u, v, abs(u - v), u v]. The default size is that of Cheng et al. (2023), and
    needs a GPU; on a processor try ``hidden_size=128``, or ``MiniLM``, which is more accurate.

    Parameters
    ----------
    glove : path, optional
        A text file with a word and its vector on each line, such as ``glove.6B.300d.txt`` or
        fastText's ``.vec``. These vectors stay fixed. Without it, 300 numbers a word are learned.
    hidden_size : int
        Units in each direction.
    n_layers : int
    dropout : float
        The share of each layer's inputs that a training step drops.
    max_words : int
        The model keeps this many of the file's first words, and every training word that the file
        has. Without a file it keeps this many of the commonest training words.
    max_tokens : int
        The most words and punctuation marks in a text.
    truncate : bool
        Read the start of a longer text. By default it is an error.
    on_unreadable : {"raise", "keep"}
        What to do with a text most of whose characters occur in no word of the vocabulary.

    Examples
    --------
    >>> import ritstats as rs
    >>> backbone = rs.deep.BiLSTM("glove.6B.300d.txt", hidden_size=128)
    >>> rs.NeuralRegressor("interval(lo, hi) ~ first + second", backbone=backbone).backbone
    BiLSTM(glove='glove.6B.300d.txt', hidden_size=128)
    """

    glove: str | os.PathLike[str] | None = None
    _: KW_ONLY
    hidden_size: int = _PAPER_SIZE
    n_layers: int = 2
    dropout: float = 0.1
    max_words: int = 50_000
    vocabulary: tuple[str, ...] = field(default=(), repr=False)
    dimension: int = field(default=_DIMENSION, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.glove, str | os.PathLike | None):
            raise ValueError(
                f"glove must be the path of a text file; got a {type(self.glove).__name__}."
            )
        for name in ("hidden_size", "n_layers", "max_words"):
            object.__setattr__(self, name, read_count(name, getattr(self, name)))
        object.__setattr__(self, "dropout", check_number("dropout", self.dropout, 0, 0.99))

    def _words(self, items: Items) -> list[list[str]]:
        split = [split_words(text) for text in self._sentences(items)]
        self._refuse_long(items, [len(words) for words in split])
        return [words[: self.max_tokens] for words in split]

    def learn(self, items: Items) -> Self:
        fresh = replace(self, n_sides=len(items.columns))
        counts = Counter(chain.from_iterable(fresh._words(items)))
        if self.glove is None:
            return replace(
                fresh, vocabulary=tuple(w for w, _ in counts.most_common(self.max_words))
            )
        words, dimension = read_vocabulary(os.fspath(self.glove), counts, self.max_words)
        return replace(fresh, vocabulary=words, dimension=dimension)

    def read(self, items: Items) -> Tokens:
        split = self._words(items)
        alphabet = set("".join(self.vocabulary))
        spelled = ["".join(words) for words in split]
        n_read = [sum(map(alphabet.__contains__, text)) for text in spelled]
        self._refuse_unreadable(items, [" ".join(words) for words in split], n_read)
        numbers = {word: _N_SPARE + number for number, word in enumerate(self.vocabulary)}
        for word in set(chain.from_iterable(split)).difference(numbers):
            numbers[word] = zlib.crc32(word.encode()) % _N_SPARE
        return Tokens([[numbers[word] for word in words] for words in split], len(items.columns))

    def _advice_on_language(self) -> str:
        return "Fit with word vectors of this language, or with none and texts in it"

    def defaults(self, n_rows: int) -> Defaults:
        # At the paper's size, with 8,192 rows or more, these are the paper's settings.
        return Defaults(
            epochs=100,
            batch_size=int(np.clip(2 ** (n_rows.bit_length() - 6), 16, 256)),
            learning_rate=min(0.15 / self.hidden_size, 5e-3),
            schedule="constant",
            patience=10,
            # A smaller network has a higher rate, at which its weights jitter.
            averaging=0.05 if self.hidden_size < _PAPER_SIZE else 0.0,
        )

    def build(
        self, example: PyTree, n_outputs: int, key: Array, *, weights: bool = True
    ) -> tuple[SentenceLSTM, None]:
        generator = as_generator(key)
        known = np.empty((0, self.dimension), np.float32)
        if weights and self.glove is not None:
            known = read_vectors(os.fspath(self.glove), self.vocabulary)
            # To GloVe's spread, whatever the file's, since the first layer's start assumes one.
            known *= _SPREAD / (known.std() or 1)
        n_drawn = _N_SPARE + len(self.vocabulary) - len(known)
        drawn = _SPREAD * generator.standard_normal((n_drawn, self.dimension), np.float32)
        size = 2 * self.hidden_size
        sizes = [self.dimension] + [size] * (self.n_layers - 1)
        layers = [BidirectionalLayer(each, self.hidden_size, generator) for each in sizes]
        head = Perceptron(size if self.n_sides == 1 else 4 * size, (), n_outputs, key)
        words = jax.device_put(np.concatenate([drawn, known]))
        return SentenceLSTM(words, layers, head, self.dropout), None

    def rates(self, network: SentenceLSTM) -> PyTree:
        rates = jax.tree.map(lambda _: 1.0, network)
        return eqx.tree_at(lambda part: part.words, rates, float(self.glove is None))

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {"glove": self.glove and os.fspath(self.glove)}
