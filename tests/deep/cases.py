"""Data and small backbones that the tests of the training loop share."""

from dataclasses import dataclass, replace

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pandas as pd

import ritstats as rs
from ritstats.deep.backbone import Backbone, Defaults, Source
from ritstats.deep.backbones.mlp import MLP


def curve(n=400, seed=0, q=1.0):
    """Covariates, true values and their intervals."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 3))
    y = X[:, 0] ** 2 + X[:, 1] + rng.normal(0, 0.2, n)
    return X, y, rs.simulate.intervals(y, q, random_state=seed)


def frame(n=200):
    """The same, with a factor. Stored files were fitted on it, so it draws no random numbers."""
    row = np.arange(n)
    data = pd.DataFrame(
        {"a": np.sin(row), "b": 2 + np.cos(3 * row), "g": np.array([*"uvw"])[row % 3]}
    )
    y = data["a"] ** 2 + (data["g"] == "v") + 0.2 * np.sin(7 * row)
    return data.assign(lo=y - (row % 5) / 10, hi=y + (row % 7) / 10)


def repeated_prices():
    """Skewed brackets, with every row twice."""
    data = frame(100)
    ends = np.exp(2 * data[["lo", "hi"]]).round(1).to_numpy() + np.array([0, 0.1])
    return np.tile(data[["a", "b"]].round(3), (2, 1)), np.tile(ends, (2, 1))


def quick(formula=None, **options):
    return rs.NeuralRegressor(formula, **{"epochs": 12, "n_models": 2, **options})


@dataclass(frozen=True)
class StreamedMLP(MLP):
    """As if the table did not fit on the device."""

    def read(self, items):
        source = super().read(items)
        source.resident = False
        return source


class Doubling(eqx.Module):
    factor: np.ndarray

    def __call__(self, batch, state, mode):
        return batch * self.factor, state


@dataclass(frozen=True)
class FrozenMLP(MLP):
    """A head on a frozen encoder whose features are exact on every processor."""

    def encoder(self, *, weights=True):
        return Doubling(np.full(1, 2, np.float32)), None


class Letters(Source):
    """Words as the codes of their letters, padded to a multiple of 8."""

    def __init__(self, codes):
        self.codes, self.lengths = codes, np.array([len(word) for word in codes])

    def __len__(self):
        return len(self.codes)

    def load(self, rows):
        width = -(-self.lengths[rows].max() // 8) * 8
        return np.array([np.pad(self.codes[row], (0, width - self.lengths[row])) for row in rows])


class Tally(eqx.Module):
    """Sums a value for each letter. Its state counts the rows that it has trained on."""

    values: np.ndarray
    offset: np.ndarray

    def __call__(self, batch, state, mode):
        total = jnp.where(batch > 0, self.values[batch], 0).sum(axis=1, keepdims=True)
        return total + self.offset, state + mode.training * mode.mask.sum()


@dataclass(frozen=True)
class Spelling(Backbone):
    """A backbone with a vocabulary, rows of unequal length, a state and a frozen weight."""

    alphabet: str = ""

    def learn(self, items):
        return replace(self, alphabet="".join(sorted(set("".join(map("".join, items.columns))))))

    def read(self, items):
        words = map("".join, zip(*items.columns, strict=True))
        return Letters([[1 + self.alphabet.index(letter) for letter in word] for word in words])

    def defaults(self, n_rows):
        return Defaults(epochs=20, batch_size=16, learning_rate=0.05)

    def build(self, example, n_outputs, key, *, weights=True):
        return Tally(np.zeros(8, np.float32), np.zeros(1, np.float32)), np.int32(0)

    def rates(self, network):
        return Tally(1.0, 0.0)
