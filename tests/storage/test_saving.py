"""``save`` and ``load``: the same predictions, no code from a file, and clear refusals."""

import json
from datetime import date

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import ritstats as rs
from ritstats.storage.tables import Tables

from ..columns.adverts import adverts
from ..contract.models import BOUNDS, COVARIATES, FORMULA, fitted, make, maker, table

PREDICTORS = [f"{name}Regressor" for name in ("Tree", "Forest", "Boosted", "Ensemble", "Conformal")]


def assert_reopens(fit, X, path, formula=None):
    fit.save(path)
    opened = type(fit).load(path, formula=formula)
    assert_array_equal(opened.predict(X), fit.predict(X))
    if hasattr(fit, "predict_interval"):
        assert_array_equal(opened.predict_interval(X, 0.8), fit.predict_interval(X, 0.8))
    assert repr(opened.summary()) == repr(fit.summary())
    return opened


@pytest.mark.parametrize("name", PREDICTORS)
def test_every_predictor_reopens(name, tmp_path):
    fit = fitted(maker(name))
    opened = assert_reopens(fit, table(), tmp_path / "fit", FORMULA)
    assert repr(opened) == repr(fit)
    assert opened.score(table()) == fit.score(table())
    assert_reopens(opened, table(), tmp_path / "again", FORMULA)


def test_raw_columns_reopen_without_the_rows(tmp_path):
    X, bands, _ = adverts(200)
    model = rs.ConformalRegressor(make("BoostedRegressor"), bounds=(0, 1e6))
    assert_reopens(model.fit(X, bands), adverts(30, seed=1)[0], tmp_path / "fit")
    assert X["reference"][0].encode() not in (tmp_path / "fit").read_bytes()
    wide = sparse.random_array((200, 150), density=0.05, rng=0)
    assert_reopens(make("TreeRegressor").fit(wide, bands), wide, tmp_path / "fit")


@pytest.mark.parametrize(
    "formula",
    [
        "band ~ . - w - lo - hi",
        "interval(lo, hi) ~ scale(k):g + bs(x, df=4) + C(flag)",
        "interval(lo, hi) ~ 0 + g",
        "interval(lo, hi) ~ g + np.exp(x)",
        "interval(lo, hi) ~ . - band + x:k",
    ],
)
@pytest.mark.parametrize("name", ["TreeRegressor", "ConformalRegressor"])
def test_formulas_keep_what_they_learned(name, formula, tmp_path):
    data = table()
    data["band"] = pd.arrays.IntervalArray.from_arrays(data["lo"], data["hi"])
    fit = make(name, formula).fit(data, survey_weight="w")
    assert_reopens(fit, data[:7], tmp_path / "fit", formula)


def test_conformal_fits_around_other_models(tmp_path):
    data, path = table(), tmp_path / "fit"
    model = rs.LikelihoodRegressor(FORMULA, scale_formula="~ x", family="student_t")
    fit = rs.ConformalRegressor(model).fit(data)
    opened = assert_reopens(fit, data, path, ["~ x", FORMULA])
    assert repr(opened.estimator_.summary()) == repr(fit.estimator_.summary())
    frozen = rs.ConformalRegressor(FrozenEstimator(fitted(maker("TreeRegressor")))).fit(data)
    opened = assert_reopens(frozen, data, path, FORMULA)
    assert opened.estimator is opened.estimator_


@pytest.mark.slow
def test_a_conformal_network_reopens(tmp_path):
    fit = rs.ConformalRegressor(make("NeuralRegressor", FORMULA, backbone=rs.deep.MLP([8])))
    assert_reopens(fit.fit(table()), table(), tmp_path / "fit", FORMULA)


def test_a_generator_and_a_splitter_give_way_to_plain_values(tmp_path):
    X, y = table()[COVARIATES], table()[BOUNDS]
    fit = rs.TreeRegressor(cv=KFold(2), random_state=np.random.default_rng(0)).fit(X, y)
    opened = assert_reopens(fit, X, tmp_path / "fit")
    assert (opened.cv, opened.random_state) == (5, None)
    assert isinstance(fit.cv, KFold)
    assert np.isfinite(clone(opened).fit(X, y).predict(X)).all()


def test_tables_keep_their_types():
    frame = pd.DataFrame(
        {
            "factor": pd.cut([1, 5, np.nan], [0, 2, 9]),
            "whole": pd.array([1, None, 3], "Int64"),
            "text": pd.array(["a", None, "ü"], "string"),
            "any": pd.Series([date(2020, 1, 1), (1, 2), None]),
            "when": pd.date_range("2020-01-01", periods=3, tz="Europe/Oslo"),
            0: np.float32([np.inf, np.nan, 1]),
        }
    ).set_axis(pd.MultiIndex.from_arrays([[1, 1, 2], list("aab")], names=["n", None]))
    text = json.dumps((codec := Tables([])).encode(frame))
    pd.testing.assert_frame_equal(Tables(codec.arrays).decode(json.loads(text)), frame)


def test_what_cannot_be_saved_is_named_and_leaves_the_old_file(tmp_path):
    data, path = table(), tmp_path / "fit"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        rs.TreeRegressor().save(path)
    with pytest.raises(ValueError, match=r"holds a Ridge.*pickle"):
        rs.ConformalRegressor(Ridge()).fit(data[["x"]], data[BOUNDS]).save(path)
    with pytest.raises(ValueError, match="without smooths or groups"):
        rs.ConformalRegressor(rs.LikelihoodRegressor(FORMULA + " + (1 | w)")).fit(data).save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_the_wrong_class_formula_or_file_is_named(tmp_path):
    fitted(maker("TreeRegressor")).save(path := tmp_path / "fit")
    with pytest.raises(ValueError, match=r"Open it with rs\.TreeRegressor\.load"):
        rs.ForestRegressor.load(path)
    with pytest.raises(ValueError, match="written by TreeRegressor, not by NeuralRegressor"):
        rs.NeuralRegressor.load(path)
    for formula in (None, FORMULA + " + w"):
        with pytest.raises(ValueError, match=r"formula='interval\(lo, hi\) ~ x.*pass the same"):
            rs.TreeRegressor.load(path, formula=formula)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ValueError, match="truncated or damaged"):
        rs.TreeRegressor.load(path, formula=FORMULA)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2.*Upgrade"),
        ("trees.tree.Tree", "fractions.Fraction", "not one that files may hold"),
        ("trees.tree.Tree", "trees.tree.cached_property", "not one that files may hold"),
        ("trees.tree.Tree", "data.design.formula.FormulaDesign", "not one that files may hold"),
        ('"formula": "interval(lo, hi) ~ x', '"formula": "interval(lo, hi) ~ w', "does not list"),
    ],
)
def test_only_listed_classes_and_given_formulas_are_read(old, new, message, tmp_path):
    fitted(maker("TreeRegressor")).save(path := tmp_path / "fit.npz")
    with np.load(path) as stored:
        arrays = dict(stored)
    header = arrays.pop("header").tobytes().replace(old.encode(), new.encode())
    np.savez(path, header=np.frombuffer(header, np.uint8), **arrays)
    with pytest.raises(ValueError, match=message):
        rs.TreeRegressor.load(path, formula=FORMULA)
