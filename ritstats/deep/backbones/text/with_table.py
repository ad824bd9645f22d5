"""A text backbone with the columns of a table beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ....arrays import Positions
from ...backbone import Backbone, Defaults, Items, Mode, Network, PyTree, Source
from ..mlp import Perceptron

_WIDTHS = (32,)
# Under a text backbone's own rate, layers that start from nothing would hardly move.
_LINE_RATE, _CURVE_RATE = 0.02, 0.01


class TextsAndRows(Source):
    """Batches of a ``text`` backbone's inputs, and of the ``table``."""

    def __init__(self, texts: Source, table: np.ndarray) -> None:
        self.texts, self.table, self.lengths = texts, table, texts.lengths
        self.packs = texts.packs

    def __len__(self) -> int:
        return len(self.table)

    def load(self, rows: Positions) -> PyTree:
        return {"text": self.texts.load(rows), "table": self.table[rows]}

    def load_batches(self, rows: Positions, n_devices: int) -> PyTree:
        return {"text": self.texts.load_batches(rows, n_devices), "table": self.table[rows]}

    def sweep(self, size: int) -> list[tuple[Positions, Callable[[], PyTree]]]:
        def load(rows: Positions, texts: Callable[[], PyTree]) -> PyTree:
            return {"text": texts(), "table": self.table[rows]}

        return [(rows, partial(load, rows, texts)) for rows, texts in self.texts.sweep(size)]


class PassTable(eqx.Module):
    """A frozen encoder's features, and then the table's columns."""

    encoder: Network

    def __call__(self, batch: PyTree, state: PyTree, mode: Mode) -> tuple[Array, PyTree]:
        features, state = self.encoder(batch["text"], state, mode)
        return jnp.concatenate([features, batch["table"]], axis=1), state


class Combined(eqx.Module):
    """The text's outputs, plus a line in the columns, plus a curve in both."""

    text: Network
    line: Perceptron
    curve: Perceptron

    def __call__(self, batch: PyTree, state: PyTree, mode: Mode) -> tuple[Array, PyTree]:
        if isinstance(batch, dict):
            text, table = batch["text"], batch["table"]
        else:
            text, table = jnp.split(batch, [batch.shape[1] - self.line.weights[0].shape[1]], axis=1)
        outputs, state = self.text(text, state, mode)
        mode = mode._replace(dtype=jnp.float32)
        both = jnp.concatenate([outputs, table], axis=1)
        return outputs + self.line(table, None, mode)[0] + self.curve(both, None, mode)[0], state


@dataclass(frozen=True)
class WithTable(Backbone):
    """``Items`` holds the texts, and then one matrix of standardised covariates."""

    text: Backbone
    n_columns: int = 0

    def learn(self, items: Items) -> Self:
        return type(self)(self.text.learn(texts_of(items)), items.columns[-1].shape[1])

    def read(self, items: Items) -> TextsAndRows:
        return TextsAndRows(self.text.read(texts_of(items)), items.columns[-1])

    def defaults(self, n_rows: int) -> Defaults:
        return self.text.defaults(n_rows)

    def encoder(self, *, weights: bool = True) -> tuple[Network, PyTree] | None:
        own = self.text.encoder(weights=weights)
        return own and (PassTable(own[0]), own[1])

    def build(
        self, example: PyTree, n_outputs: int, key: Array, *, weights: bool = True
    ) -> tuple[Combined, PyTree]:
        if isinstance(example, dict):
            own = example["text"]
        else:
            own = jax.ShapeDtypeStruct((1, example.shape[1] - self.n_columns), example.dtype)
        text, state = self.text.build(own, n_outputs, key, weights=weights)
        line = Perceptron(self.n_columns, (), n_outputs, key)
        curve = Perceptron(n_outputs + self.n_columns, _WIDTHS, n_outputs, key, "silu")
        return Combined(text, line, curve), state

    def rates(self, network: Combined) -> PyTree:
        usual = self.text.defaults(1).learning_rate
        line: Any = _LINE_RATE / usual
        curve: Any = _CURVE_RATE / usual
        return Combined(self.text.rates(network.text), line, curve)

    def to_json(self) -> dict[str, Any]:
        return {
            "text": [type(self.text).__name__, self.text.to_json()],
            "n_columns": self.n_columns,
        }


def texts_of(items: Items) -> Items:
    """The items without their matrix."""
    return Items(items.columns[:-1], items.name_rows)
