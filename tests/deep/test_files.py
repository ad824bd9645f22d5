"""Saved models and checkpoints."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats.deep.backbone import ArraySource
from ritstats.deep.networks import Networks
from ritstats.deep.storage import archive
from ritstats.deep.training import steps
from tests.columns.adverts import adverts
from tests.deep.cases import (
    Doubling,
    FrozenMLP,
    Spelling,
    StreamedMLP,
    Tally,
    curve,
    frame,
    quick,
    repeated_prices,
)
from tests.deep.stored.make import FOLDER, FORMULA, SETTINGS, fit_interrupted
from tests.deep.text.made import animal_texts

load = rs.NeuralRegressor.load
ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "formula", [None, "interval(typed) ~ poly(a, 2) + C(g, contr.sum) + scale(b):C(k)", "lo ~ ."]
)
def test_a_saved_fit_comes_back_whole(tmp_path, formula):
    data = frame().assign(k=np.arange(200) % 2, g=lambda d: pd.cut(d["b"], 3))
    data["typed"] = np.where(data["a"] > 0, "1-2k", "500-900")
    given = (data,) if formula else (data[["a", "g"]], data[["lo", "hi"]])
    fit = quick(formula, backbone=rs.deep.MLP([20, 30, 10]), learning_rate=[0.01, 0.001]).fit(
        *given
    )
    fit.save(tmp_path / "new" / "fit")
    loaded = load(tmp_path / "new" / "fit", formula=formula)
    assert_array_equal(loaded.predict(data[:1]), fit.predict(data[:1]))
    assert loaded.score(*given) == fit.score(*given)
    assert loaded.get_params() == fit.get_params()
    assert set(vars(fit)) - set(vars(loaded)) == {"_fitted_data_"}  # a file holds no rows
    assert str(loaded.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(loaded.history_, fit.history_)
    if "C(g" in str(formula):
        with pytest.raises(ValueError, match="new level"):
            loaded.predict(data.assign(g="z"))
    else:
        assert_array_equal(loaded.predict(data.assign(g="z")), fit.predict(data.assign(g="z")))


def test_a_saved_fit_keeps_its_raw_columns(tmp_path):
    (X, bands, _), (new, _, _) = adverts(200), adverts(50, seed=1)
    fit = quick().fit(X, bands)
    fit.save(tmp_path / "fit")
    loaded = load(tmp_path / "fit")
    assert_array_equal(loaded.predict(new), fit.predict(new))
    pd.testing.assert_series_equal(loaded.columns_, fit.columns_)


def test_a_dot_beside_a_weight_dates_as_levels_and_later_arguments(tmp_path):
    formula, path = "interval(lo, hi) ~ a:w + .", tmp_path / "fit.npz"
    days = pd.Categorical(pd.to_datetime(np.arange(200) % 2, unit="D"))
    data = frame().assign(w=1 + np.arange(200) % 3, day=days)
    fit = quick(formula).fit(data, sample_weight="w")
    summary = str(fit.summary())
    fit.set_params(loss="likelihood", family="weibull", backbone=rs.deep.ResNet()).save(path)
    loaded = load(path, formula=formula)
    assert_array_equal(loaded.predict(data), fit.predict(data))
    assert str(loaded.summary()) == str(fit.summary()) == summary


def test_a_saved_fit_keeps_its_closed_end_brackets(tmp_path):
    X, y, _ = curve()
    target = rs.Intervals.from_codes(np.digitize(y, [0, 1, 2]), [0, 25, 50, 75, 100])
    fit = quick(loss="likelihood", bounds=(0, 100)).fit(X, target)
    fit.save(tmp_path / "fit")
    tail = load(tmp_path / "fit").predict_probability(X, lower=90)
    assert_array_equal(tail, fit.predict_probability(X, lower=90))
    assert load(tmp_path / "fit").predict_probability(X, lower=100 - 1e-9).max() < 1e-6


def expected_of(version):
    return json.loads((FOLDER / f"expected_{version}.json").read_text())


@pytest.mark.parametrize("version", [1, 2])
def test_files_of_every_version_open(tmp_path, version):
    expected = expected_of(version)
    fit = load(FOLDER / f"model_{version}.npz", formula=FORMULA)
    assert_allclose(fit.predict_quantile(frame()[:5], 0.9), expected["quantiles"], rtol=1e-5)
    path = shutil.copy(FOLDER / f"checkpoint_{version}.npz", tmp_path)
    stored = archive.read(Path(path), "checkpoint")[1][0]
    fit = rs.NeuralRegressor(FORMULA, checkpoint=path, **SETTINGS).fit(frame())
    assert len(stored) < len(fit.history_)
    assert_allclose(fit.predict(frame()[:5]), expected["resumed"], atol=0.02)


@pytest.mark.parametrize(
    ("name", "options", "weight"),
    [
        ("frozen", {"backbone": FrozenMLP()}, None),
        ("repeats", {"loss": "likelihood"}, 1 + np.arange(200) % 3),
    ],
)
def test_a_run_of_version_1_keeps_its_splits_and_family(tmp_path, name, options, weight):
    """A new run would hold the repeated rows out together, and fit log y."""
    X, ends = repeated_prices()
    path = shutil.copy(FOLDER / f"checkpoint_1_{name}.npz", tmp_path)
    model = rs.NeuralRegressor(checkpoint=path, **SETTINGS, **options)
    for _ in range(2):  # the second fit reads what the first wrote
        assert_allclose(model.fit(X, ends, weight).predict(X[:5]), expected_of(1)[name], rtol=0.03)
    with pytest.raises(ValueError, match=r"These differ: inputs\."):
        model.fit(X[:, ::-1], ends, weight)


@pytest.mark.parametrize("name", ["bilstm", "minilm"])
def test_text_models_of_version_1_open(name):
    found = load(FOLDER / f"model_1_{name}.npz").predict(animal_texts(100, 0)[0][:5])
    assert_allclose(found, expected_of(1)[name], atol=1e-4)


def test_a_bounded_model_of_version_1_opens():
    found = load(FOLDER / "model_1_bounded.npz").predict_probability(repeated_prices()[0], 25, 50)
    assert_allclose(found[:5], expected_of(1)["bounded"], atol=1e-5)


def test_no_formula_is_run_from_a_file():
    with pytest.raises(ValueError, match=r"formula='interval\(lo, hi\).*A formula is code"):
        load(FOLDER / "model_1.npz")


def test_damaged_and_foreign_files(tmp_path):
    whole, path = (FOLDER / "model_1.npz").read_bytes(), tmp_path / "fit.npz"
    flipped = bytearray(whole)
    flipped[-4000] ^= 1
    for content in [*(whole[:n] for n in (0, 3, 100, len(whole) // 2, -1)), flipped, b"a,b\n1,2\n"]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"fit\.npz is truncated or damaged"):
            load(path, formula=FORMULA)
        with pytest.raises(ValueError, match="truncated or damaged"):
            quick(FORMULA, checkpoint=path).fit(frame())
        assert path.read_bytes() == content
    np.savez(path, header=np.array([{"pickled": True}]))
    with pytest.raises(ValueError, match="not written by NeuralRegressor"):
        load(path)
    archive.write(path, "model", {"version": 3}, [])
    with pytest.raises(ValueError, match=r"version 3.*Upgrade"):
        load(path)
    with pytest.raises(ValueError, match="is the checkpoint of a training run"):
        load(FOLDER / "checkpoint_1.npz")


def test_no_changed_bit_in_the_layout_of_a_file_changes_its_arrays(tmp_path):
    path, arrays = tmp_path / "fit.npz", [np.arange(3000, dtype=np.float32), np.int32(3)]
    archive.write(path, "model", {}, arrays)
    whole, refusals = path.read_bytes(), []
    data = whole.index(arrays[0].tobytes())
    for place in [*range(data - 128, data), *range(len(whole) - 200, len(whole))]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 2]) + whole[place + 1 :])
        try:
            np.testing.assert_equal(archive.read(path, "model")[1], arrays)
        except ValueError as error:
            refusals.append(str(error))
    assert len(refusals) > 128
    assert all("truncated or damaged" in refusal for refusal in refusals)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    archive.write(tmp_path / "fit", "model", {}, [np.arange(3)])
    with pytest.raises(ValueError, match="allow_pickle"):
        archive.write(tmp_path / "fit", "model", {}, [np.ones(9), np.array([None])])
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]
    assert_array_equal(archive.read(tmp_path / "fit", "model")[1], [[0, 1, 2]])


KILLED = """
import os, sys
from ritstats.deep.storage.checkpoints import Checkpoint
from tests.deep.cases import curve, quick
save = Checkpoint.save
Checkpoint.save = lambda *given: save(*given) or os._exit(9)
quick(epochs=600, checkpoint=sys.argv[1]).fit(*curve()[::2])
"""


@pytest.mark.parametrize("how", ["interrupted", pytest.param("killed", marks=pytest.mark.slow)])
def test_a_stopped_run_resumes_to_the_same_result(tmp_path, how):
    path, (X, _, target) = tmp_path / "run.npz", curve()
    if how == "killed":
        assert subprocess.run([sys.executable, "-c", KILLED, path], cwd=ROOT).returncode == 9
    else:
        fit_interrupted(quick(epochs=600, checkpoint=path), X, target)
    assert 0 < len(archive.read(path, "checkpoint")[1][0]) < 600
    resumed, whole = (quick(epochs=600, checkpoint=p).fit(X, target) for p in (path, None))
    assert_array_equal(resumed.predict(X), whole.predict(X))
    pd.testing.assert_frame_equal(resumed.history_, whole.history_, check_exact=True)


def test_a_streamed_run_resumes_without_repeating_an_epoch(tmp_path, monkeypatch):
    X, _, target = curve()
    model = quick(backbone=StreamedMLP(), epochs=3)
    expected = model.fit(X, target).predict(X)
    fit_interrupted(model.set_params(checkpoint=tmp_path / "run.npz"), X, target)
    ends, close = [], steps.close
    monkeypatch.setattr(steps, "close", lambda *given: ends.append(1) or close(*given))
    for _ in range(2):  # the second fit finds the run finished
        assert_array_equal(model.fit(X, target).predict(X), expected)
        assert len(ends) == 2 * 2


def test_every_text_and_frozen_weight_is_compared_on_resuming(tmp_path, monkeypatch):
    model = quick(backbone=Spelling(), epochs=1, checkpoint=tmp_path / "run.npz")
    words = ["ab", "c"] * 50
    model.fit(words, np.arange(100))
    with pytest.raises(ValueError, match=r"These differ: inputs\."):
        model.fit(["ab", "a", *words[2:]], np.arange(100))
    replaced = Tally(np.zeros(8, np.float32), np.ones(1, np.float32)), np.int32(0)
    monkeypatch.setattr(Spelling, "build", lambda *_: replaced)  # like new vectors in a GloVe file
    with pytest.raises(ValueError, match=r"These differ: backbone\."):
        model.fit(words, np.arange(100))


def test_a_frozen_backbone_resumes_on_another_processor(tmp_path, monkeypatch):
    """There its features and a formula's transforms differ in their last bits."""
    (X, _, target), path, encode = curve(), tmp_path / "run.npz", Networks.encode
    model = quick(backbone=FrozenMLP(), epochs=600, learning_rate=0.003, loss="mid_mse")
    expected = model.fit(X, target).predict(X)
    fit_interrupted(model.set_params(checkpoint=path), X, target)
    begun = archive.read(path, "checkpoint")[1][0]
    monkeypatch.setattr(
        Networks, "encode", lambda *given: ArraySource(np.nextafter(encode(*given).arrays, 9))
    )
    model.set_params(vectorize=True).fit(np.nextafter(X, 9), target)  # vectorised, as on a GPU
    assert_allclose(model.predict(X), expected, atol=0.03)
    assert_array_equal(archive.read(path, "checkpoint")[1][0][: len(begun)], begun)
    with pytest.raises(ValueError, match=r"These differ: inputs\."):
        model.fit(np.where(X[7, 1] == X, 0, X), target)
    monkeypatch.setattr(FrozenMLP, "encoder", lambda _: (Doubling(np.float32([3])), None))
    with pytest.raises(ValueError, match=r"These differ: backbone\."):
        model.fit(X, target)


def test_a_checkpoint_of_another_run_is_refused(tmp_path):
    (X, _, target), path = curve(), tmp_path / "run.npz"
    quick(checkpoint=path).fit(X, target)
    before = path.read_bytes()
    for options, data, cause in [
        ({}, (X[::-1], target), "inputs"),
        ({}, (X, target[::-1]), "targets"),
        ({"random_state": 1}, (X, target), "random_state"),
        ({"epochs": 13}, (X, target), "training arguments"),
        ({"loss": "avgl_mae"}, (X, target), "loss"),
        ({"backbone": rs.deep.MLP(activation="tanh")}, (X, target), "backbone"),
    ]:
        with pytest.raises(ValueError, match=f"another run. These differ: [^;]*{cause}\\."):
            quick(checkpoint=path, **options).fit(*data)
    assert path.read_bytes() == before
