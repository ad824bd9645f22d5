"""What is particular to the neural estimator's arguments and inputs."""

import pickle
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.deep.inputs import as_table, item_recipe
from tests.deep.cases import Spelling, curve, frame, quick

FORMULA = "interval(lo, hi) ~ a + b + g"


@pytest.mark.parametrize(("shift", "stretch"), [(1.57e9, 1), (0, 1e-12), (-3e15, 1e9)])
def test_units_and_origins_do_not_matter(shift, stretch):
    X, _, target = curve()
    expected = quick(epochs=4).fit(X, target).predict(X)
    moved = shift + stretch * X
    found = quick(epochs=4).fit(moved, shift + stretch * np.asarray(target)).predict(moved)
    assert_allclose((found - shift) / stretch, expected, atol=5e-3)


def test_a_huge_number_for_an_open_end_acts_as_one():
    X, y, target = curve()
    upper = np.where(np.arange(400) % 10, target.upper, 1e99)
    assert rs.metrics.mse(y, quick(epochs=80).fit(X, np.c_[target.lower, upper]).predict(X)) < 0.1


def test_a_wild_value_does_not_flatten_its_column():
    X, y, target = curve()
    X[0, 0] = 999_999
    error = rs.metrics.mse(y[1:], quick(epochs=80).fit(X, target).predict(X[1:]))
    assert error < 0.2 * np.var(X[1:, 0] ** 2)  # all of which would stay unexplained


def test_constant_columns_and_targets():
    X, _, target = curve()
    fit = quick().fit(np.c_[X, np.full(400, 0.1)], target)
    assert_array_equal(fit.predict(np.c_[X, X[:, 0]]), fit.predict(np.c_[X, np.full(400, 0.1)]))
    assert_allclose(quick().fit(X, np.full(400, 7.0)).predict(X), 7)
    assert np.ptp(quick("interval(lo, hi) ~ 1").fit(frame()).predict(frame())) == 0


def test_formulas_validation_frames_and_weights_by_name():
    data = frame().assign(w=np.arange(200) % 4)
    data.loc[[3, 170], ["lo", "hi"]] = np.nan
    train, held = data[:150], data[150:]
    fit = quick(FORMULA, missing="drop").fit(train, sample_weight="w", validation_data=held)
    train, held = train.dropna(), held.dropna()
    parts = [(d[["a", "b", "g"]], d[["lo", "hi"]], d["w"]) for d in (train, held)]
    plain = quick().fit(*parts[0], validation_data=parts[1])
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(held), plain.predict(held))
    assert fit.predict(data[:0]).shape == (0,)
    assert "1 with missing values" in str(fit.summary())
    with pytest.raises(ValueError, match=r"In validation_data.*no column 'g'"):
        quick(FORMULA).fit(train, validation_data=held.drop(columns="g"))


@pytest.mark.parametrize(
    ("options", "given", "cause"),
    [
        ({"backbone": "resnet"}, {}, "'mlp', 'resnet18'"),
        ({"backbone": rs.deep.MLP}, {}, "Call it"),
        ({"backbone": (64, 64)}, {}, "rs.deep.MLP"),
        ({"loss": "lm_01"}, {}, "no slope"),
        ({"loss": "mse"}, {}, "'mid_mse'.*'likelihood'"),
        ({"family": "weibull"}, {}, 'needs loss="likelihood"'),
        ({"loss": "mid_mse", "margin": 1}, {}, "margin belongs"),
        ({"loss": "mid_mse", "bounds": (0, 9)}, {}, "cannot take"),
        ({"epochs": 0}, {}, "epochs must be"),
        ({"learning_rate": [0.1, -1]}, {}, "learning_rate must be"),
        ({"learning_rate": []}, {}, "empty"),
        ({"learning_rate": [0.1, 1], "validation_fraction": 0}, {}, "needs validation rows"),
        ({"patience": 3, "validation_fraction": 0}, {}, "needs validation rows"),
        ({"validation_fraction": 0}, {"cluster": np.arange(50) % 5}, "Leave cluster out"),
        ({}, {"cluster": np.zeros(50)}, "two clusters"),
        ({}, {"validation_data": np.zeros((5, 3))}, r"a tuple \(X, y\)"),
        ({}, {"validation_data": (np.zeros((2, 2)), [1, 2])}, "In validation_data: X has 2"),
        ({"validation_fraction": 0.1}, {"validation_data": (np.eye(3), [1, 2, 3])}, "not both"),
        ({"devices": 99}, {}, "sees only"),
        ({"devices": "tpu"}, {}, "no 'tpu' device"),
        ({"compute_dtype": "float16"}, {}, "'bfloat16'"),
        ({"checkpoint": "run.npz", "random_state": None}, {}, "same seeds"),
        ({"checkpoint": "."}, {}, "path of a file"),
        ({"checkpoint": True}, {}, "path of a file"),
        ({"vectorize": "no"}, {}, "True, False or None"),
        ({"fit_intercept": False}, {}, "must be True"),
    ],
)
def test_bad_arguments(options, given, cause):
    X, _, target = curve(50)
    with pytest.raises(ValueError, match=cause):
        quick(**options).fit(X, target, **given)


def test_named_devices_survive_cloning_and_pickling():
    X, _, target = curve()
    fit = clone(quick(devices=jax.devices()[:1])).fit(X, target)
    assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))
    assert fit.devices == jax.devices()[:1]


def test_leaving_a_row_out_does_not_copy_the_images():
    images = np.broadcast_to(
        np.arange(9, dtype=np.uint8)[:, None, None, None], (9, 10**6, 10**6, 3)
    )
    table, recipe = as_table(images), partial(item_recipe, formula=None, missing="raise")
    sample = read_sample(table, np.arange(9), sample_weight=np.arange(9) % 2, make_recipe=recipe)
    items = sample.design.items(table, sample)
    assert [image[0, 0, 0] for image in items.columns[0]] == [1, 3, 5, 7]
    assert not rs.deep.ResNet(image_size=10**6).read(items).resident


def test_images_are_pointed_to_their_backbone():
    with pytest.raises(ValueError, match="resnet18"):
        quick().fit(np.zeros((5, 8, 8)), np.arange(5))


def test_a_target_that_is_always_open_above_has_no_answer():
    X, y, _ = curve(50)
    with pytest.raises(ValueError, match="no upper"):
        quick().fit(X, np.c_[y, np.full(50, np.inf)])


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    first, second = (
        ["".join(rng.choice([*"abc"], n)) for n in rng.integers(1, 8, 100)] for _ in "12"
    )
    data = pd.DataFrame({"first": first, "second": second})
    both = data["first"] + data["second"]
    return data.assign(y=both.str.count("a") - both.str.count("b"))


def test_a_backbone_with_lengths_a_state_and_frozen_weights(words):
    pairs = list(zip(words["first"], words["second"], strict=True))
    fit = rs.NeuralRegressor(backbone=Spelling()).fit(pairs, words["y"])
    assert fit.score(pairs, words["y"]) > 0.98
    ((network, rows_seen),) = fit._fit_.networks.members
    assert network.offset == 0
    assert rows_seen == 90 * fit.models_["best_epoch"][0]
    assert "8 trained weights" in fit.summary().facts["Backbone"]


def test_every_form_of_input_is_read_alike(words):
    columns, y = words[["first", "second"]], words["y"]
    expected = quick("y ~ first + second", backbone=Spelling(), epochs=2).fit(words)
    assert_array_equal(expected.predict(words.iloc[:, ::-1]), expected.predict(words))
    joined = words["first"] + words["second"]
    for X in (columns, columns.to_numpy(str), columns.to_numpy().tolist(), joined, list(joined)):
        fit = quick(backbone=Spelling(), epochs=2).fit(X, y)
        assert_array_equal(fit.predict(X), expected.predict(words))
    assert fit.predict([]).shape == (0,)
    for X, cause in [
        ("abc", r"pass \[X\]"),
        (columns, "2 inputs a row"),
        ((joined, joined), "rows or columns"),
        ([("a", "b"), ("a",)], "not row 1"),
        (["a", None, " "], "missing.*rows 1, 2"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fit.predict(X)
    with pytest.raises(ValueError, match="only names the columns"):
        quick("y ~ first:second", backbone=Spelling()).fit(words)


def test_a_target_in_another_order_is_refused(words):
    for X in (words["first"], words[["first", "second"]]):
        with pytest.raises(ValueError, match="another order"):
            quick(backbone=Spelling(), epochs=1).fit(X, words["y"][::-1])


def test_missing_inputs_are_dropped_with_their_targets(words):
    holed = words.assign(first=words["first"].mask(words.index == 4), w=words.index != 9)
    fit = quick("y ~ .", backbone=Spelling(), epochs=2, missing="drop")
    expected = fit.fit(words.drop([4, 9])).predict(words)
    expected[4] = np.nan
    assert_array_equal(fit.fit(holed, sample_weight="w").predict(holed), expected)
