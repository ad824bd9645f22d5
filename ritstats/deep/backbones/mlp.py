"""The multilayer perceptron."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from ...data.messages import check_choice, check_number, read_count
from ..backbone import ArraySource, Backbone, Defaults, Items, Mode, PyTree, Source
from ..random_keys import as_generator, drop_out

_ACTIVATIONS = {"relu": jax.nn.relu, "gelu": jax.nn.gelu, "silu": jax.nn.silu, "tanh": jnp.tanh}
_COLUMN_MULTIPLE = 8


class Perceptron(eqx.Module):
    """A network of dense layers whose outputs start at 0. With no widths it is linear."""

    weights: list[jax.Array]
    biases: list[jax.Array]
    activation: str = eqx.field(static=True)
    dropout: float = eqx.field(static=True)

    def __init__(
        self,
        n_inputs: int,
        widths: Sequence[int],
        n_outputs: int,
        key: jax.Array,
        activation: str = "relu",
        dropout: float = 0.0,
    ) -> None:
        generator = as_generator(key)
        sizes = [n_inputs, *widths]
        weights = [generator.normal(0, wide**-0.5, (out, wide)) for wide, out in pairwise(sizes)]
        weights.append(np.zeros((n_outputs, sizes[-1])))
        self.weights = jax.device_put([weight.astype(np.float32) for weight in weights])
        self.biases = jax.device_put([np.zeros(len(weight), np.float32) for weight in weights])
        self.activation, self.dropout = activation, dropout

    def __call__(self, batch: jax.Array, state: PyTree, mode: Mode) -> tuple[jax.Array, PyTree]:
        # With rows along the last axis, narrow layers fill the processor's vectors.
        hidden = batch.astype(mode.dtype).T
        for layer in range(len(self.weights) - 1):
            weight, bias = (part[layer].astype(mode.dtype) for part in (self.weights, self.biases))
            hidden = _ACTIVATIONS[self.activation](weight @ hidden + bias[:, None])
            if mode.training and self.dropout:
                key = jax.random.fold_in(mode.key, layer)
                hidden = drop_out(hidden, self.dropout, key, hidden.shape)
        outputs = self.weights[-1] @ hidden.astype(jnp.float32) + self.biases[-1][:, None]
        return outputs.T, state


def table_defaults(n_rows: int, learning_rate: float, n_models: int) -> Defaults:
    """How to train a small network on a table. More rows bear more steps and need less decay."""
    batch_size, held_out = (128, 0.2) if n_rows <= 20_000 else (512, 0.1)
    n_steps = 2000 * max(n_rows / 500, 1) ** (1 / 3)
    steps_an_epoch = ceil((1 - held_out) * n_rows / batch_size)
    return Defaults(
        epochs=int(np.clip(n_steps / steps_an_epoch, 5, 1000)),
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_decay=round(0.1 * min(500 / n_rows, 1) ** 0.5, 4),
        n_models=n_models,
        validation_fraction=held_out,
        averaging=0.05,
    )


@dataclass(frozen=True)
class MLP(Backbone):
    """A multilayer perceptron for a table. ``backbone="mlp"`` is ``MLP()``.

    Parameters
    ----------
    widths : sequence of int
        The hidden layers. The default is that of Cheng et al. (2023); ``()`` is a linear model.
    activation : {"relu", "gelu", "silu", "tanh"}
    dropout : float
        The share of hidden units that each training step drops.

    Examples
    --------
    >>> MLP(widths=[64, 64], activation="gelu")
    MLP(widths=(64, 64), activation='gelu', dropout=0.0)
    """

    widths: Sequence[int] = (20, 30, 10)
    activation: str = "relu"
    dropout: float = 0.0

    tabular = True

    def __post_init__(self) -> None:
        widths = [self.widths] if np.ndim(self.widths) == 0 else self.widths
        object.__setattr__(self, "widths", tuple(read_count("Each width", w) for w in widths))
        check_choice("activation", self.activation, _ACTIVATIONS)
        object.__setattr__(self, "dropout", check_number("dropout", self.dropout, 0, 0.99))

    def read(self, items: Items) -> Source:
        # Columns of zeros change no prediction, and let tables of like width share compiled code.
        (matrix,) = items.columns
        spare = -matrix.shape[1] % _COLUMN_MULTIPLE if matrix.shape[1] else _COLUMN_MULTIPLE
        return ArraySource(np.pad(matrix, ((0, 0), (0, spare))) if spare else matrix)

    def defaults(self, n_rows: int) -> Defaults:
        # The best rate of Adam falls in proportion to the width of the layers.
        return table_defaults(n_rows, 0.03 * (30 / max((30, *self.widths))), n_models=5)

    def build(
        self, example: PyTree, n_outputs: int, key: jax.Array, *, weights: bool = True
    ) -> tuple[Perceptron, None]:
        sizes = example.shape[1], self.widths, n_outputs
        return Perceptron(*sizes, key, self.activation, self.dropout), None
