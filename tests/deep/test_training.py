"""The training loop, against a plain NumPy one and against itself."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats.deep.random_keys import as_key
from tests.benchmarks.neural import accuracy
from tests.deep.cases import StreamedMLP, curve, quick


def adamw_by_hand(weights, biases, X, lower, upper, share, rates, decay):
    """Full-batch AdamW on the LM loss, with the gradient clipped to length 1, in float64."""
    parts = [np.array(part, float) for part in (*weights, *biases)]
    first, second, history = [0] * len(parts), [0] * len(parts), []
    for step, rate in enumerate(rates, 1):
        weights, biases, layers = parts[: len(weights)], parts[len(weights) :], [X]
        for weight, bias in zip(weights[:-1], biases[:-1], strict=True):
            layers.append(np.maximum(layers[-1] @ weight.T + bias, 0))
        f = (layers[-1] @ weights[-1].T + biases[-1])[:, 0]
        history.append(share @ (np.maximum(lower - f, 0) + np.maximum(f - upper, 0)))
        slopes = np.heaviside(f - upper, 0.5) - np.heaviside(lower - f, 0.5)
        back, of_weights, of_biases = (share * slopes)[:, None], [], []
        for weight, layer in zip(weights[::-1], layers[::-1], strict=True):
            of_weights, of_biases = [back.T @ layer, *of_weights], [back.sum(axis=0), *of_biases]
            back = back @ weight * (layer > 0)
        length = np.sqrt(sum((slope**2).sum() for slope in of_weights + of_biases))
        for k, slope in enumerate(of_weights + of_biases):
            first[k] = 0.9 * first[k] + 0.1 * slope / max(length, 1)
            second[k] = 0.999 * second[k] + 0.001 * (slope / max(length, 1)) ** 2
            move = first[k] / (1 - 0.9**step) / (np.sqrt(second[k] / (1 - 0.999**step)) + 1e-8)
            parts[k] = parts[k] - rate * (move + decay * (parts[k].ndim > 1) * parts[k])
    return parts, history


@pytest.mark.parametrize("schedule", ["constant", "cosine"])
def test_steps_equal_adamw_written_by_hand(schedule):
    X, _, target = curve(100)
    weight = np.random.default_rng(0).uniform(0.5, 2, 100)
    options = {"validation_fraction": 0, "averaging": 0, "n_models": 1, "weight_decay": 0.3}
    fit = quick(epochs=20, learning_rate=0.01, schedule=schedule, **options)
    fit.fit(X, target, survey_weight=weight)

    seed = np.random.default_rng(0).integers(2**32, size=1)[0]
    start, _ = rs.deep.MLP().build(np.empty((1, 8)), 1, as_key(seed))
    share, done = weight / weight.sum(), (np.arange(20) + 0.5) / 20
    centred = X - share @ X
    inputs = np.pad(centred / np.sqrt(share @ centred**2), ((0, 0), (0, 5)))
    centre, spread = fit._fit_.outcome.centre, fit._fit_.outcome.spread
    ends = (np.asarray(target).T - centre) / spread
    shape = np.minimum(done / 0.05, np.cos(np.pi * done / 2) ** 2) if schedule == "cosine" else 1
    rates = np.full(20, 0.01) * shape
    parts, history = adamw_by_hand(start.weights, start.biases, inputs, *ends, share, rates, 0.3)
    assert_allclose(fit.history_["train_loss"], spread * np.array(history), rtol=1e-4)
    for found, expected in zip(jax.tree.leaves(fit.networks_[0]), parts, strict=True):
        assert_allclose(found, expected, atol=2e-4)


def test_the_defaults_learn_a_curve():
    X, y, target = curve(1500)
    fit = rs.NeuralRegressor().fit(X[:1000], target[:1000])
    assert rs.metrics.mse(y[1000:], fit.predict(X[1000:])) < 1.5 * 0.2**2
    assert_allclose(fit.predict(X), fit.predict_members(X).mean(axis=1))


@pytest.mark.slow
def test_the_defaults_beat_the_papers_table_4(shared_data, monkeypatch):
    monkeypatch.setenv("RITSTATS_DATA", str(shared_data / "tabular"))
    assert accuracy() <= 0.95


@pytest.mark.parametrize(
    "other", [{"vectorize": True}, {"backbone": StreamedMLP()}, {"n_jobs": 1}], ids=str
)
def test_how_models_are_run_does_not_change_them(other):
    X, _, target = curve()
    options = {"patience": 1, "learning_rate": 0.03, "schedule": "constant", "averaging": 0}
    fit = quick(epochs=30, n_jobs=2, **options).fit(X, target)
    assert fit.models_["epochs"].nunique() == 2  # so one model waits for the other
    same = quick(epochs=30, **options, **other).fit(X, target)
    pd.testing.assert_frame_equal(same.history_, fit.history_, rtol=1e-3)
    assert_allclose(same.predict(X), fit.predict(X), atol=1e-3)


def test_the_best_epoch_on_held_out_intervals_is_kept():
    X, _, target = curve(260)
    held = X[60:], target[60:], np.arange(200) % 3
    fit = quick(epochs=600, n_models=1, patience=20, schedule="constant", learning_rate=0.03)
    fit.fit(X[:60], target[:60], validation_data=held)
    losses, (model,) = fit.history_["validation_loss"], fit.models_.itertuples()
    assert list(fit.history_) == ["model", "epoch", "train_loss", "validation_loss"]
    assert model.best_epoch == losses.argmin() + 1
    assert len(losses) == model.epochs == model.best_epoch + 20
    found = rs.metrics.lm_loss(held[1], fit.predict(held[0]), held[2])
    assert found == pytest.approx(losses.min(), rel=1e-4) == fit.validation_loss_


def test_validation_rows_do_not_train():
    X, _, target = curve()
    one, other = (
        quick().fit(X[:300], target[:300], validation_data=(X[300:] * k, target[300:]))
        for k in (1, 9)
    )
    assert_array_equal(one.history_["train_loss"], other.history_["train_loss"])


def test_a_grid_equals_its_best_rate_alone():
    X, _, target = curve()
    grid = quick(learning_rate=[1e-5, 0.02, 1e-4]).fit(X, target)
    assert grid.learning_rate_ == 0.02
    assert grid.models_["used"].tolist() == [False, False, True, True, False, False]
    assert_array_equal(grid.predict(X), quick(learning_rate=0.02).fit(X, target).predict(X))


def test_seeds():
    X, _, target = curve()
    one, again, other = (quick(random_state=s).fit(X, target).predict(X) for s in (1, 1, 2))
    assert_array_equal(one, again)
    assert not np.allclose(one, other)


def test_a_second_fit_compiles_nothing(caplog):
    X, _, target = curve(3000)
    quick().fit(X[:400], target[:400]).predict(X)
    options = {"random_state": 5, "learning_rate": [0.1, 0.02], "margin": 0.1, "n_models": 3}
    with jax.log_compiles():
        quick(epochs=3, patience=2, n_jobs=1, **options).fit(X[:, :2], target).predict(X[:7, :2])
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
    assert "Compiling" in caplog.text


@pytest.mark.parametrize(("rate", "cause"), [(1e38, "not finite in epoch 1"), (300, "diverged")])
def test_divergence_says_what_to_change(rate, cause):
    X, _, target = curve()
    fit = quick(learning_rate=rate, weight_decay=0)
    with pytest.raises(ValueError, match=f"{cause}.*learning_rate=.*Lower it"):
        fit.fit(X, target)
    assert not hasattr(fit, "history_")


def test_a_table_of_counts_fits_as_its_rows_would():
    X = np.repeat([[0.0], [1.0]], 3, axis=0)
    target = rs.Intervals([0, 4, 8] * 2, [1, 5, 9] * 2)
    fit = quick(epochs=300).fit(X, target, sample_weight=[700, 200, 100, 100, 200, 700])
    assert_allclose(fit.predict([[0], [1]]), [1, 8], atol=0.3)


def test_a_few_heavy_rows_keep_their_weight():
    heavy = np.arange(4000) < 2
    y = np.where(heavy, 10, np.sin(np.arange(4000)))
    fit = quick(loss="lm_squared", epochs=20, n_models=1, validation_fraction=0)
    fit.fit(np.ones((4000, 1)), y, survey_weight=np.where(heavy, 2000, 1))
    assert fit.predict([[1]]) == pytest.approx(5, abs=0.3)
