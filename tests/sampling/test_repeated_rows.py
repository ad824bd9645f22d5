"""Repeating every row, as a join does, changes no flexible fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neighbors import KNeighborsRegressor

import ritstats as rs

RNG = np.random.default_rng(0)
X = RNG.normal(size=(2150, 3))
TRUTH = X[:, 0] + np.sin(2 * X[:, 1]) + RNG.normal(size=2150)
Y, NEW = np.array(rs.simulate.intervals(TRUTH[:150], 0.3, random_state=0)), X[150:]
THRICE = np.tile(np.arange(150), 3)


@pytest.mark.parametrize(
    "model",
    [
        rs.BoostedRegressor(learning_rate=0.3, n_jobs=1),
        rs.ForestRegressor(n_estimators=10),
        rs.LinearRegressor(loss="lm_squared", alpha=[0.01, 0.1, 1]),
        pytest.param(rs.EnsembleRegressor(n_jobs=1), marks=pytest.mark.slow),
    ],
)
def test_predictions_are_those_of_the_single_rows(model):
    def results(fit):
        found = [fit.predict(NEW), getattr(fit, "oob_score_", 0), getattr(fit, "cv_results_", 0)]
        return np.concatenate([np.ravel(each) for each in [*found, getattr(fit, "scale_", 0)]])

    expected = results(model.fit(X[:150], Y))
    assert_allclose(results(model.fit(X[THRICE], Y[THRICE])), expected, atol=1e-5)
    assert_allclose(results(model.fit(X[:150], Y, np.full(150, 3))), expected, atol=1e-5)


def test_a_tree_is_pruned_as_on_the_single_rows():
    once, thrice = (rs.TreeRegressor().fit(X[rows], Y[rows]) for rows in (THRICE[:150], THRICE))
    assert thrice.n_leaves_ <= 2 * once.n_leaves_ < 30


@pytest.mark.parametrize("model", [KNeighborsRegressor(1), rs.ForestRegressor(n_estimators=10)])
def test_conformal_intervals_cover(model):
    fit = rs.ConformalRegressor(model).fit(X[THRICE], Y[THRICE])
    lower, upper = fit.predict_interval(NEW).T
    assert np.mean((lower <= TRUTH[150:]) & (TRUTH[150:] <= upper)) > 0.88
    assert_allclose(np.c_[lower, upper], fit.fit(X[:150], Y).predict_interval(NEW))


def test_one_row_repeated_many_times_leaves_conformal_intervals_as_they_were():
    fit, rows = rs.ConformalRegressor(KNeighborsRegressor(1)), np.r_[0:150, np.zeros(60, int)]
    expected = fit.fit(X[:150], Y).predict_interval(NEW)
    assert_allclose(fit.fit(X[rows], Y[rows]).predict_interval(NEW), expected)


def test_a_comparison_has_the_losses_and_errors_of_the_single_rows():
    models, columns = [KNeighborsRegressor(1)], ["estimate", "std_error"]
    once, thrice = (
        rs.experiments.compare((X[rows], Y[rows]), models)[columns]
        for rows in (THRICE[:150], THRICE)
    )
    assert_allclose(thrice, once)
