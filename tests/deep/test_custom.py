"""The user's own Equinox modules."""

import pickle
from copy import copy

import equinox as eqx
import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import ritstats as rs
from ritstats.data.messages import describe_rows
from ritstats.deep.backbones.custom import Custom
from ritstats.deep.networks import Scaler
from tests.deep.cases import curve, quick


class Signal(eqx.Module):
    """Takes rows of shape (3, 4), has running statistics and dropout, and gives 16 features."""

    linear: eqx.nn.Linear
    norm: eqx.nn.BatchNorm
    dropout: eqx.nn.Dropout

    def __init__(self, key):
        self.linear = eqx.nn.Linear(3, 16, key=key)
        self.norm = eqx.nn.BatchNorm(16, axis_name="batch", mode="batch")
        self.dropout = eqx.nn.Dropout(0.05)

    def __call__(self, x, state, *, key):
        hidden, state = self.norm(self.linear(x.mean(axis=1)), state)
        return self.dropout(jax.nn.relu(hidden), key=key), state


def test_a_plain_module(tmp_path):
    X, y, target = curve()
    module = eqx.nn.MLP(3, "scalar", 32, 1, key=jax.random.key(0))
    fit = clone(quick(backbone=module, epochs=100)).fit(X, target)
    assert rs.metrics.mse(y, fit.predict(X)) < 0.1
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))
    assert copy(fit).backbone is module
    fit.save(tmp_path / "fit.npz")
    loaded = rs.NeuralRegressor.load(tmp_path / "fit.npz", backbone=module)
    assert_array_equal(loaded.predict(X), fit.predict(X))
    other = eqx.nn.MLP(3, "scalar", 32, 1, jax.nn.tanh, key=jax.random.key(0))
    with pytest.raises(ValueError, match="give other outputs"):
        rs.NeuralRegressor.load(tmp_path / "fit.npz", backbone=other)
    with pytest.raises(ValueError, match="not its code"):
        rs.NeuralRegressor.load(tmp_path / "fit.npz")
    with pytest.raises(ValueError, match=r"one row of X, of shape \(2,\)"):
        fit.fit(X[:, :2], target)


def test_an_edited_module_does_not_resume_the_old_run(tmp_path):
    X, _, target = curve()

    def fit(activation):
        def make(key):
            return eqx.nn.MLP(3, "scalar", 32, 1, activation, key=key)

        return quick(backbone=make, checkpoint=tmp_path / "run.npz").fit(X, target)

    assert_array_equal(fit(jax.nn.relu).predict(X), fit(jax.nn.relu).predict(X))
    with pytest.raises(ValueError, match=r"These differ: backbone's outputs\."):
        fit(jax.nn.tanh)


def test_a_function_that_makes_modules_with_a_state(tmp_path):
    X, y, target = curve()
    signals = 5 + np.repeat(X[:, :, None], 4, axis=2)
    fit = quick(backbone=Signal, epochs=150).fit(signals, target)
    prediction = fit.predict(signals)
    assert rs.metrics.mse(y, prediction) < 0.25
    assert_array_equal(fit.predict(signals[::-1]), prediction[::-1])
    padded = np.concatenate([signals[:1] * np.nan, signals])
    same = clone(fit).set_params(missing="drop").fit(padded, np.r_[[[np.nan] * 2], target])
    assert_array_equal(same.predict(signals), prediction)
    fit.save(tmp_path / "fit.npz")
    loaded = rs.NeuralRegressor.load(tmp_path / "fit.npz", backbone=Signal)
    assert_array_equal(loaded.predict(signals), prediction)
    with pytest.raises(ValueError, match=r"fitted on rows of shape \(3, 4\)"):
        fit.predict(signals[:, :2])
    signals[7, 1, 2] = np.nan
    with pytest.raises(ValueError, match="NaN or infinite in row 7"):
        fit.predict(signals)


class Shops(eqx.Module):
    """Looks up an id from 1 in the first cell, and adds a linear term in any others."""

    embedding: eqx.nn.Embedding
    slopes: jax.Array
    casts: bool = eqx.field(static=True)

    def __init__(self, n_others, casts):
        self.embedding = eqx.nn.Embedding(weight=jax.numpy.zeros((300, 1)))
        self.slopes, self.casts = jax.numpy.zeros(n_others), casts

    def __call__(self, row):
        shop, others = row.ravel()[0], row.ravel()[1:]
        return self.embedding((shop.astype(int) if self.casts else shop) - 1) + self.slopes @ others


SHOP = np.arange(1500) % 300 + 1
EFFECT = np.random.default_rng(0).normal(size=301)[SHOP]
INCOME = np.random.default_rng(1).integers(20_000, 90_000, 1500)


@pytest.mark.parametrize(
    ("X", "casts", "arrives_as"),
    [
        (SHOP[:, None], False, "int32"),
        pytest.param(SHOP[:, None, None], False, "int32", marks=pytest.mark.slow),
        (np.c_[SHOP, INCOME], True, "float32"),
    ],
    ids=["ids", "array", "beside a number"],
)
def test_ids_reach_an_embedding_unchanged(tmp_path, X, casts, arrives_as):
    module, y = Shops(X.shape[1] - 1, casts), EFFECT + casts * INCOME / 20_000
    options = {"epochs": 40, "learning_rate": 0.05, "n_models": 1, "validation_fraction": 0}
    # bfloat16 would round the ids above 256.
    fit = quick(backbone=module, loss="mid_mse", compute_dtype="bfloat16", **options).fit(X, y)
    assert fit._fit_.networks.example.dtype == arrives_as
    assert fit.score(X, y) > 0.99
    fit.save(tmp_path / "fit.npz")
    loaded = rs.NeuralRegressor.load(tmp_path / "fit.npz", backbone=module)
    assert_array_equal(loaded.predict(X), fit.predict(X))
    with pytest.raises(ValueError, match="beyond the backbone's embedding"):
        loaded.predict(X + 1)


def test_whole_numbers_that_are_no_ids_are_standardised():
    table = np.c_[SHOP, INCOME]
    assert Custom(eqx.nn.MLP(2, 1, 8, 2, key=jax.random.key(0))).find_ids(table) == ()
    assert Custom(Shops(1, casts=True)).find_ids(table) == (0,)
    assert Custom(Shops(0, casts=True)).find_ids(table[:, :1] + 0.5) == ()
    with pytest.raises(ValueError, match=r"whole numbers.*row 1"):
        Scaler.learn(table, None, (0, 1))(np.array([[1, 2], [1.5, 2]]), describe_rows)
