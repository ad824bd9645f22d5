"""The text backbones through ``NeuralRegressor``."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import ritstats as rs
from ritstats.deep import BiLSTM, MiniLM
from tests.deep.text.made import animal_texts, overlapping_pairs


def intervals(y):
    return rs.simulate.intervals(y, q=2, random_state=0)


def explained(fit, X, y):
    return 1 - np.mean((fit.predict(X) - y) ** 2) / y.var()


@pytest.fixture(scope="module", params=["bilstm", "minilm"])
def pair_fit(request, glove, small_bert, tmp_path_factory):
    """Its files are gone afterwards, as on a machine to which only the fit was copied."""
    folder = shutil.copytree(small_bert, tmp_path_factory.mktemp("copy") / "files")
    settings = {"backbone": MiniLM(folder, tuned_layers=1)}
    if request.param == "bilstm":
        backbone = BiLSTM(shutil.copy(glove, folder), hidden_size=16, n_layers=1, dropout=0)
        settings = {"backbone": backbone, "epochs": 20}
    pairs, y = overlapping_pairs(400, 0)
    target = intervals(y)
    data = pd.DataFrame(pairs, columns=["a", "b"]).assign(lo=target.lower, hi=target.upper)
    settings |= {"missing": "drop", "validation_fraction": 0}
    fit = rs.NeuralRegressor("interval(lo, hi) ~ a + b", **settings).fit(data)
    shutil.rmtree(folder)
    return fit


@pytest.fixture(scope="module")
def new_pairs():
    pairs, y = overlapping_pairs(64, 1)
    return pd.DataFrame(pairs, columns=["a", "b"]), y


def test_learns_how_much_a_pair_shares(pair_fit, new_pairs):
    assert explained(pair_fit, *new_pairs) > 0.6


def test_a_prediction_depends_on_its_row_alone(pair_fit, new_pairs):
    frame = new_pairs[0]
    expected = pair_fit.predict(frame)
    mixed = frame[["b", "a"]][:5].copy()
    mixed.loc[1, "a"], mixed.loc[2, "b"], mixed.loc[3, "b"] = "the cat " * 20, None, " "
    found = pair_fit.predict(mixed)
    assert_allclose(found[[0, 4]], expected[[0, 4]], atol=1e-5)
    assert np.isnan(found).tolist() == [False, False, True, True, False]


def test_errors_count_rows_as_the_user_does(pair_fit):
    frame = pd.DataFrame({"a": [None, "a cat", "cat " * 300], "b": "a dog"})
    with pytest.raises(ValueError, match="tokens in row 2"):
        pair_fit.predict(frame)


def test_a_stored_fit_needs_no_other_file(pair_fit, new_pairs, tmp_path):
    pair_fit.save(tmp_path / "fit")
    loaded = rs.NeuralRegressor.load(tmp_path / "fit", formula=pair_fit.formula)
    for copy in loaded, pickle.loads(pickle.dumps(pair_fit)):
        assert_array_equal(copy.predict(new_pairs[0]), pair_fit.predict(new_pairs[0]))
    assert len(str(loaded.summary())) < 3000


@pytest.mark.slow
def test_bilstm_learns_its_own_word_vectors():
    texts, y = animal_texts(200, 0)
    backbone = BiLSTM(hidden_size=8, n_layers=1)
    fit = rs.NeuralRegressor(backbone=backbone, epochs=20).fit(pd.Series(texts), intervals(y))
    assert explained(fit, *animal_texts(64, 1)) > 0.8


def test_frozen_minilm_takes_single_texts_in_any_container(small_bert):
    texts, y = animal_texts(400, 0)
    model = rs.NeuralRegressor(backbone=MiniLM(small_bert, frozen=True), loss="likelihood")
    fit = clone(model).fit(texts, intervals(y))
    new, truth = animal_texts(64, 1)
    assert explained(fit, new, truth) > 0.7
    assert (fit.predict_quantile(new, 0.9) > fit.predict(new)).all()
    for form in np.array, pd.Series, pd.DataFrame, lambda each: pd.Series(each, dtype="category"):
        assert_array_equal(fit.predict(form(new)), fit.predict(new))
    with pytest.raises(ValueError, match=r"missing.*row 1"):
        fit.predict(["a cat", None])


@pytest.mark.slow
def test_a_pairs_target_may_fall_as_likeness_rises(small_bert):
    pairs, y = overlapping_pairs(400, 0)
    backbone = MiniLM(small_bert, frozen=True)
    fit = rs.NeuralRegressor(backbone=backbone).fit(pairs, intervals(-y))
    new, truth = overlapping_pairs(64, 1)
    assert explained(fit, new, -truth) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bilstm", "minilm"])
def test_an_ensemble_trains_in_bfloat16_on_all_devices(name, glove, small_bert):
    backbone = MiniLM(small_bert) if name == "minilm" else BiLSTM(glove, hidden_size=16, n_layers=1)
    settings = {"compute_dtype": "bfloat16", "devices": "all", "n_models": 2, "vectorize": True}
    pairs, y = overlapping_pairs(400, 0)
    fit = rs.NeuralRegressor(backbone=backbone, epochs=20, **settings).fit(pairs, intervals(y))
    assert explained(fit, *overlapping_pairs(64, 1)) > 0.5
