"""scikit-learn's conventions, and one name for each idea."""

import inspect

import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ritstats as rs
from tests.contract.models import QUICK, assert_same, fitted, make


def expected_failures(estimator):
    failures = {"check_estimators_empty_data_messages": "no columns means an intercept alone"}
    equivalence = "check_sample_weight_equivalence_on_dense_data"
    if not isinstance(estimator, rs.LinearRegressor | rs.TreeRegressor):
        failures[equivalence] = "weights hold in distribution only"
    elif not estimator.alpha:  # test_inference has their full-rank counterpart
        failures[equivalence] = "more columns than rows"
    if equivalence in failures:
        failures[equivalence.replace("dense", "sparse")] = failures[equivalence]
    return failures


@parametrize_with_checks(
    [
        rs.LinearRegressor(),
        rs.LinearRegressor(loss="lm_squared", alpha=0.01, l1_ratio=0.5),
        make("TreeRegressor"),
        make("ForestRegressor"),
        rs.ConformalRegressor(make("TreeRegressor")),
    ],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks(
    [make(name) for name in ("NeuralRegressor", "BoostedRegressor", "EnsembleRegressor")],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks_of_the_slower_fits(estimator, check):
    check(estimator)


def test_clones_pipelines_and_searches_take_intervals(model, data):
    X, target = data[["x", "k"]], rs.Intervals(data["lo"].where(data["flag"] == 1), data["hi"])
    scaled = StandardScaler().fit_transform(X)
    pipeline = make_pipeline(StandardScaler(), model())
    assert_same(pipeline.fit(X, target).predict(X), model().fit(scaled, target).predict(scaled))
    by_formula, frame = model("interval(lo, hi) ~ x + k"), data.assign(lo=target.lower)
    for scoring in (None, rs.metrics.lm_scorer):
        options = {"scoring": scoring, "cv": 2, "error_score": "raise"}
        scores = cross_val_score(model(), X, target, **options)
        assert_same(cross_val_score(by_formula, frame, **options), scores)
    name = "estimator__formula" if model.name == "ConformalRegressor" else "formula"
    search = GridSearchCV(model(), {name: ["lo ~ k", "lo ~ x"]}, cv=2, error_score="raise")
    assert search.fit(data, sample_weight="w").best_params_ == {name: "lo ~ x"}


def test_a_clone_is_unfitted_and_fits_alike(model, data):
    copy = clone(fitted(model))
    for call in (lambda: copy.predict(data), lambda: copy.score(data), copy.summary):
        with pytest.raises(NotFittedError):
            call()
    assert_same(copy.fit(data).predict(data), fitted(model).predict(data))


def test_score_is_r_squared_on_exact_rows(model, data):
    fit, y, weight = fitted(model), data["lo"], data["w"]
    expected = r2_score(y, fit.predict(data), sample_weight=weight)
    assert fit.score(data, y, weight) == pytest.approx(expected)


def test_every_estimator_is_in_this_suite():
    assert set(QUICK) == {name for name in rs.__all__ if name.endswith("Regressor")}


def test_arguments_have_the_shared_names_and_are_documented(model):
    kind = type(model())
    first, *rest = inspect.signature(kind).parameters.values()
    assert first.name == ("estimator" if kind is rs.ConformalRegressor else "formula")
    assert {parameter.kind for parameter in rest} == {inspect.Parameter.KEYWORD_ONLY}
    names = {parameter.name for parameter in rest}
    assert "random_state" in names
    assert not names & {"seed", "n_threads", "threads", "dist", "lr", "max_epochs", "label_range"}
    assert [name for name in names if name not in kind.__doc__] == []
    arguments = list(inspect.signature(kind.fit).parameters)
    assert arguments[:6] == ["self", "X", "y", "sample_weight", "survey_weight", "cluster"]
