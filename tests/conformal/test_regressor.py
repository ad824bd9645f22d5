"""The conformal rule worked by hand, and the wrapper around each kind of estimator."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import ritstats as rs
from ritstats.conformal import UnboundedIntervalWarning

FORMULA = "interval(lo, hi) ~ x + g"


def around(constant=0.0, **options):
    model = DummyRegressor(strategy="constant", constant=constant).fit([[0]], [0])
    return rs.ConformalRegressor(model, prefit=True, **options)


def ladder(n):
    """Scores 1 to n below, and 10 to 10 n above."""
    steps = np.arange(1.0, n + 1)
    return np.zeros((n, 1)), np.c_[-steps, 10 * steps[::-1]]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=240), "g": rng.choice(["a", "b", "c"], 240)})
    y = frame["x"] + (frame["g"] == "b") + rng.normal(size=240)
    labels = rs.simulate.intervals(y, 1, random_state=0)
    return frame.assign(lo=labels.lower, hi=labels.upper, w=rng.integers(1, 4, 240))


@pytest.mark.parametrize(
    ("n", "level", "rank"),
    [(19, 0.9, 19), (39, 0.9, 38), (40, 0.9, 39), (99, 0.8, 90), (9, 0.6, 8)],
)
def test_each_side_takes_its_own_order_statistic(n, level, rank):
    limits = around().fit(*ladder(n)).predict_interval([[0]], level)
    assert_allclose(limits, [[-rank, 10 * rank]])


def test_too_few_rows_give_the_whole_line():
    fit = around().fit(*ladder(18))
    with pytest.warns(UnboundedIntervalWarning, match="18 rows held out.*at most 0.894"):
        assert fit.predict_interval([[0]]).tolist() == [[-np.inf, np.inf]]
    assert_allclose(fit.predict_interval([[0]], 0.894), [[-18, 180]])


def test_open_rows_make_only_their_own_side_infinite():
    X, labels = ladder(99)
    labels[:3, 1] = np.inf
    assert_allclose(around().fit(X, labels).predict_interval([[0]]), [[-95, 950]])
    labels[3:5, 1] = np.inf
    fit = around().fit(X, labels)
    with pytest.warns(UnboundedIntervalWarning, match="upper limit is infinite: 5.1%.*bounds="):
        assert_allclose(fit.predict_interval([[0]]), [[-95, np.inf]])
    assert "upper limit is infinite" in repr(fit.summary())
    bounded = around(bounds=(-50, 2000)).fit(X, labels)
    assert_allclose(bounded.predict_interval([[0]]), [[-50, 2000]])
    with pytest.raises(ValueError, match=r"outside the bounds.*rows 97, 98"):
        around(bounds=(25, None)).fit(X, labels)


def test_rounding_does_not_uncover_tied_outcomes():
    y = np.tile([1.0, 7.0], 20)
    for constant in np.random.default_rng(0).normal(0, 30, 50):
        ((lower, upper),) = around(constant).fit(y[:, None], y).predict_interval([[0]])
        assert lower <= 1
        assert upper >= 7


def test_counts_equal_copies_and_survey_weights_have_no_scale():
    X, labels = ladder(30)
    counts = np.arange(30) % 4
    copies = around().fit(X.repeat(counts, axis=0), labels.repeat(counts, axis=0))
    counted = around().fit(X, labels, sample_weight=counts)
    for level in (0.5, 0.77, 0.9):
        assert_allclose(
            counted.predict_interval([[0]], level), copies.predict_interval([[0]], level)
        )
    plain = around().fit(X, labels).predict_interval([[0]])
    assert_allclose(around().fit(X, labels, survey_weight=0.3).predict_interval([[0]]), plain)


def test_a_table_of_counts_is_split_by_copies():
    table = pd.DataFrame({"g": ["a"] * 3 + ["b"] * 3, "y": [0, 1, 2, 5, 6, 7], "n": 100})
    model = rs.LinearRegressor("y ~ .", loss="lm_squared")
    fit = rs.ConformalRegressor(model).fit(table, sample_weight="n")
    assert fit.estimator_.summary().facts["Weights"] == "counts, 450 in all"
    assert fit.summary().facts["Calibrated on"].startswith("150 rows")
    assert_allclose(fit.predict_interval(table[["g"]][2:4]), [[0, 2], [5, 7]], atol=0.2)
    assert (table["n"] == 100).all()


def test_the_estimator_never_sees_the_calibration_rows(data):
    fit = rs.ConformalRegressor(rs.LinearRegressor(FORMULA)).fit(data)
    held = fit.calibration_rows_
    assert len(held) == 60
    alone = rs.LinearRegressor(FORMULA).fit(data.drop(held))
    assert_allclose(fit.predict(data), alone.predict(data))
    for given, prefit in [(alone, True), (FrozenEstimator(alone), False)]:
        other = clone(rs.ConformalRegressor(given, prefit=prefit)).fit(data.loc[held])
        assert_allclose(fit.predict_interval(data), other.predict_interval(data))
    assert fit.score(data) == pytest.approx(alone.score(data))
    assert not hasattr(fit.estimator, "coef_")


def test_clusters_stay_whole(data):
    data["school"] = np.arange(240) // 3
    for model, given in [
        (rs.LinearRegressor("interval(lo, hi) ~ x"), [data]),
        (Ridge(), [data[["x", "school"]], data[["lo", "hi"]]]),
    ]:
        fit = rs.ConformalRegressor(model).fit(*given, cluster="school")
        assert data["school"][fit.calibration_rows_].value_counts().tolist() == [3] * 20
        assert np.isfinite(fit.predict_interval(given[0])).all()
        assert fit.n_features_in_ == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(make_pipeline(StandardScaler(), model), {}, cv=2),
        lambda model: make_pipeline(StandardScaler(), GridSearchCV(model, {}, cv=2)),
    ],
)
def test_pipelines_and_searches_pass_on_weights_and_quantiles(data, wrap):
    X, y, model = data[["x"]], data[["lo", "hi"]], rs.LikelihoodRegressor()
    expected = rs.ConformalRegressor(model).fit(X, y, survey_weight=data["w"])
    fit = rs.ConformalRegressor(wrap(model)).fit(X, y, survey_weight=data["w"])
    fit = pickle.loads(pickle.dumps(fit))
    assert fit.band_ == "quantile"
    assert_allclose(fit.predict_interval(X), expected.predict_interval(X), atol=1e-6)


def test_forms_of_input_agree(data):
    expected = rs.ConformalRegressor(rs.LinearRegressor(FORMULA)).fit(data).predict_interval(data)
    X, y = data[["x", "g"]], data[["lo", "hi"]]
    for covariates in (X, pl.from_pandas(X), X.set_axis([7] * 240)):
        limits = rs.ConformalRegressor().fit(covariates, y).predict_interval(covariates)
        assert_allclose(limits, expected, atol=1e-8)
    model = rs.ConformalRegressor(rs.LinearRegressor(FORMULA))
    assert_allclose(
        cross_val_score(model, data, scoring=rs.metrics.lm_scorer, cv=2),
        cross_val_score(rs.ConformalRegressor(), X, y, scoring=rs.metrics.lm_scorer, cv=2),
    )


def test_texts_and_images_with_plain_regressors():
    y = np.random.default_rng(0).integers(0, 4, 100).astype(float)
    labels = np.c_[y - 0.5, y + 0.5]
    labels[0], labels[1, 1] = [-np.inf, np.inf], np.inf
    texts = [f"very {'good ' * int(value)}" for value in y]
    images = y[:, None, None] * np.ones((4, 4))
    flatten = FunctionTransformer(lambda batch: batch.reshape(len(batch), -1))
    for X, first in [(texts, CountVectorizer()), (images, flatten)]:
        model = rs.ConformalRegressor(make_pipeline(first, Ridge(1e-6)), calibration_fraction=0.6)
        fit = model.fit(X, labels)
        assert_allclose(fit.predict_interval(X, 0.8), np.c_[y - 0.5, y + 0.5], atol=0.1)
        assert fit.score(X, y) > 0.99


@pytest.mark.parametrize("term", ["g", "C(code)", "flag"])
def test_a_level_with_one_row_is_always_fitted(data, term):
    data.loc[5, "g"] = "rare"
    data = data.assign(code=pd.factorize(data["g"])[0], flag=1 * (data["g"] == "rare"))
    for seed in range(8):
        model = rs.LinearRegressor(f"interval(lo, hi) ~ {term}", loss="mid_mse")
        fit = rs.ConformalRegressor(model, calibration_fraction=0.5, random_state=seed).fit(data)
        assert 5 not in fit.calibration_rows_
        assert len(fit.calibration_rows_) >= 119


def test_missing_values_follow_the_estimator(data):
    data.loc[[100, 200], "x"] = np.nan
    with pytest.raises(ValueError, match="'x' in rows 100, 200"):
        rs.ConformalRegressor(rs.LinearRegressor(FORMULA)).fit(data)
    data.loc[:30, ["lo", "hi"]], data.loc[50:70, "x"] = np.nan, np.nan
    with pytest.raises(ValueError, match=r'target in rows 0, 1.*missing="drop"'):
        rs.ConformalRegressor(rs.LinearRegressor(FORMULA)).fit(data)
    fit = rs.ConformalRegressor(rs.LinearRegressor(FORMULA, missing="drop")).fit(data)
    assert data.loc[fit.calibration_rows_].notna().all(axis=None)
    assert (np.isnan(fit.predict_interval(data)).all(axis=1) == data["x"].isna()).all()
    assert fit.score(data) == pytest.approx(fit.score(data.dropna()))


@pytest.mark.parametrize(
    ("options", "given", "error", "cause"),
    [
        ({"estimator": "y ~ x"}, {}, TypeError, "must be a regressor"),
        ({"estimator": Ridge(), "prefit": True}, {}, NotFittedError, "not fitted"),
        ({"estimator": Ridge(), "band": "quantile"}, {}, ValueError, "needs quantiles"),
        (
            {"estimator": KNeighborsRegressor()},
            {"survey_weight": 2},
            ValueError,
            "takes no weights",
        ),
        ({"calibration_fraction": 1}, {}, ValueError, "between 0 and 1"),
        ({"calibration_fraction": 0.5, "prefit": True}, {}, ValueError, "no use"),
        ({"bounds": (1, 0)}, {}, ValueError, "in that order"),
        ({}, {"sample_weight": 1, "survey_weight": 1}, ValueError, "not both"),
        ({}, {"cluster": [1, 2]}, ValueError, "2 rows"),
        ({}, {"cluster": [1] * 240}, ValueError, "separate clusters"),
    ],
)
def test_refusals(data, options, given, error, cause):
    fit = rs.ConformalRegressor(**options)
    with pytest.raises(error, match=cause):
        fit.fit(data[["x"]], data[["lo", "hi"]], **given)
    with pytest.raises(NotFittedError):
        fit.predict_interval(data[["x"]])


@pytest.mark.parametrize("model", [Ridge(), rs.LinearRegressor("interval(lo, hi) ~ x")])
def test_inside_an_active_learner(data, model):
    pool, labels = data[["x"]], data[["lo", "hi"]].to_numpy()
    learner = rs.active.ActiveLearner(
        rs.ConformalRegressor(model), pool, strategy="random", random_state=0
    )
    rows = learner.query(100)
    learner.teach(rows, labels[rows])
    assert learner.model.summary().facts["Calibrated on"] == "25 rows (25 interval-censored)"
    lower, upper = learner.model.predict_interval(pool).T
    assert np.mean((lower <= data["lo"]) & (data["hi"] <= upper)) > 0.8
    assert ((lower < learner.predict()) & (learner.predict() < upper)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options", "band"),
    [
        ("TreeRegressor", {}, "point"),
        ("ForestRegressor", {"n_estimators": 20}, "point"),
        ("NeuralRegressor", {"loss": "lm", "epochs": 5, "n_models": 1}, "point"),
        ("NeuralRegressor", {"loss": "likelihood", "epochs": 5, "n_models": 1}, "quantile"),
        ("BayesianRegressor", {"chains": 2}, "quantile"),
    ],
)
def test_around_each_estimator(data, name, options, band):
    model = rs.ConformalRegressor(getattr(rs, name)(FORMULA, **options))
    fit = model.fit(data, sample_weight="w")
    lower, upper = fit.predict_interval(data).T
    assert fit.band_ == band
    assert np.mean((lower <= data["lo"]) & (data["hi"] <= upper)) > 0.8


@pytest.mark.slow
def test_around_a_network_on_images():
    rng = np.random.default_rng(0)
    y = rng.uniform(0, 1, 80)
    images = (255 * y[:, None, None] * rng.random((80, 16, 16))).astype(np.uint8)
    network = rs.NeuralRegressor(backbone=rs.deep.ResNet(pretrained=False), epochs=1, n_models=1)
    fit = rs.ConformalRegressor(network).fit(images, np.c_[y - 0.1, y + 0.1])
    lower, upper = fit.predict_interval(images).T
    assert np.mean((lower <= y) & (y <= upper)) > 0.8
    assert np.isfinite(fit.score(images, y))


def test_an_infinite_prediction_bounds_nothing(data):
    data.loc[data["g"] == "c", "hi"] = np.inf
    model = rs.LikelihoodRegressor(FORMULA, on_separation="limit")
    limits = rs.ConformalRegressor(model).fit(data).predict_interval(data)
    assert (limits[data["g"] == "c"] == [-np.inf, np.inf]).all()
    assert np.isfinite(limits[data["g"] != "c"]).all()
