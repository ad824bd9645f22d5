"""A text backbone with the columns of a table beside its text."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ritstats as rs
from ritstats.deep import BiLSTM, MiniLM
from ritstats.deep.text_columns import find_texts
from tests.deep.text.made import ANIMALS, animal_texts, overlapping_pairs

FORMULA = "interval(lo, hi) ~ city + advert + years + np.log(size)"
CITIES = [f"{first} {last}" for first in ("Port", "New", "San") for last in "ABCDEFGHIJKLMN"]


def adverts(n, seed):
    """The text, the city and the numbers each make about a third of the outcome's variance."""
    rng = np.random.default_rng(seed)
    texts, animals = animal_texts(n, seed)
    city, years, size = rng.integers(len(CITIES), size=n), rng.normal(size=n), rng.normal(size=n)
    y = animals + 3 * np.sin(city) + 1.5 * years + size
    target = rs.simulate.intervals(y, q=2, random_state=seed)
    columns = {"city": np.array(CITIES)[city], "advert": texts, "size": np.exp(size)}
    columns["years"] = np.where(np.arange(n) % 20, years, np.nan)
    return pd.DataFrame(columns).assign(lo=target.lower, hi=target.upper), y


def explained(fit, seed=1):
    data, y = adverts(64, seed)
    return 1 - np.mean((fit.predict(data) - y) ** 2) / y.var()


@pytest.fixture(scope="module")
def fit(small_bert):
    return rs.NeuralRegressor(FORMULA, backbone=MiniLM(small_bert, frozen=True)).fit(
        adverts(500, 0)[0]
    )


def test_learns_from_the_text_and_from_the_columns(fit):
    assert explained(fit) > 0.85


def test_the_summary_says_how_each_column_was_used(fit):
    assert fit.columns_.to_dict() == {
        "advert": "text, read by the backbone",
        "city": fit.summary().facts["Column city"],
        "years": "number, 5% missing",
        "size": "in the formula's terms",
    }
    assert fit.columns_["city"].startswith("factor, 42 levels")


def test_a_stored_fit_keeps_its_columns(fit, tmp_path):
    fit.save(tmp_path / "fit")
    new = adverts(64, 1)[0].assign(city=["Nowhere", None, *CITIES[:31] * 2])
    loaded = rs.NeuralRegressor.load(tmp_path / "fit", formula=FORMULA)
    for copy in loaded, pickle.loads(pickle.dumps(fit)):
        assert_array_equal(copy.predict(new), fit.predict(new))
        assert copy.columns_.equals(fit.columns_)
        assert copy.summary().facts["Column advert"] == "text, read by the backbone"


def test_new_rows_need_every_column_and_their_text(fit):
    new = adverts(64, 1)[0]
    assert fit.predict(new[:0]).shape == (0,)
    with pytest.raises(ValueError, match="city"):
        fit.predict(new.drop(columns="city"))
    with pytest.raises(ValueError, match="columns beside its text"):
        fit.predict(new["advert"].tolist())
    with pytest.raises(ValueError, match="column 'advert' in row 1"):
        fit.predict(new[:2].assign(advert=["a cat", " "]))


LONG = animal_texts(60, 0)[0]
FIRST, SECOND = map(list, zip(*overlapping_pairs(60, 0)[0], strict=True))
QUERIES = np.repeat(ANIMALS, 10)
TOWNS = ["York", "Salt Lake City, UT", "Los Angeles"] * 20


@pytest.mark.parametrize(
    ("columns", "texts"),
    [
        ({"a": TOWNS, "b": LONG}, "b"),
        ({"a": LONG, "b": pd.Categorical([None, *TOWNS[1:]])}, "a"),
        ({"a": ["这家公司正在招聘工程师"] * 60, "b": ["北京", "上海"] * 30}, "a"),
        ({"a": LONG, "b": np.arange(60.0)}, "a"),
        ({"a": LONG, "b": pd.date_range("2024", periods=60).strftime("%d %b %Y")}, "a"),
        ({"a": LONG, "advert_id": [f"ad-x{n}" for n in range(60)]}, "a"),
        ({"a": LONG, "b": [f"ref{n}" for n in range(60)], "c": TOWNS}, "a"),
        ({"a": FIRST, "b": TOWNS, "c": LONG}, "ac"),
        ({"a": FIRST, "b": LONG, "c": SECOND}, "b"),
        ({"a": FIRST, "b": SECOND}, "ab"),
        ({"a": ["what do the animals do?"] * 60, "b": LONG}, "ab"),
        ({"a": QUERIES, "b": QUERIES[::-1]}, "ab"),
        ({"a": [f"word{n}" for n in range(60)], "b": LONG}, "ab"),
        ({"a": QUERIES, "b": [f"the old {each} runs near a road" for each in QUERIES]}, "ab"),
    ],
)
def test_texts_are_told_from_factors(columns, texts):
    assert find_texts(dict(pd.DataFrame(columns).items()), len(columns)) == list(texts)


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        ({"text": "c"}, {"a": LONG, "b": TOWNS}, "text must name columns.*'a'.*Got 'c'"),
        ({"text": ["a", "a"]}, {"a": LONG, "b": TOWNS}, "one column, or the two of a pair"),
        ({"text": "a", "backbone": "mlp"}, {"a": LONG}, "leave text out"),
        ({"text": "a"}, LONG, "text='a'"),
        ({}, {"a": np.arange(60), "b": 1.0}, "none of.*holds text"),
    ],
)
def test_refusals(options, X, message):
    X = pd.DataFrame(X) if isinstance(X, dict) else X
    with pytest.raises(ValueError, match=message):
        rs.NeuralRegressor(**{"backbone": "bilstm"} | options).fit(X, np.arange(60.0))


@pytest.mark.slow
def test_a_pair_in_a_frame_is_fitted_as_a_list_of_pairs_is(small_bert):
    model = rs.NeuralRegressor(backbone=MiniLM(small_bert, frozen=True), epochs=3)
    for second, text in (SECOND, None), (TOWNS, ("a", "b")):
        pairs, y = list(zip(LONG, second, strict=True)), np.arange(60.0)
        expected = model.set_params(text=None).fit(pairs, y).predict(pairs)
        frame = pd.DataFrame(pairs, columns=["a", "b"])
        assert_array_equal(model.set_params(text=text).fit(frame, y).predict(frame), expected)
        assert_array_equal(model.predict(pairs), expected)
        assert model.summary().facts["Column b"].startswith("second text")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bilstm", "minilm"])
def test_a_network_that_trains_with_weights_validation_and_a_checkpoint(name, small_bert, tmp_path):
    backbone = MiniLM(small_bert) if name == "minilm" else BiLSTM(hidden_size=8, n_layers=1)
    data = adverts(500, 0)[0].assign(n=np.arange(500) % 2 + 1)
    data.loc[3, "advert"] = None
    options = {"loss": "likelihood", "missing": "drop", "checkpoint": tmp_path / "run"}
    model = rs.NeuralRegressor(FORMULA, backbone=backbone, **options)
    held = {"validation_data": adverts(64, 2)[0].assign(n=1), "sample_weight": "n"}
    assert explained(model.fit(data, **held)) > 0.85
    model.save(tmp_path / "fit")
    loaded = rs.NeuralRegressor.load(tmp_path / "fit", formula=FORMULA)
    assert_array_equal(loaded.predict(data[:64]), model.predict(data[:64]))
    assert_allclose(model.predict(data[4:6]), model.predict(data[:64])[4:6], atol=1e-4)
    for changed in {"years": 1.0}, {"advert": data["advert"].str.replace("cat", "dog")}:
        with pytest.raises(ValueError, match="These differ: inputs"):
            model.fit(data.assign(**changed), **held)
