"""``predict_interval``, on the estimators and through scikit-learn's wrappers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ritstats as rs
from tests.contract.models import BOUNDS, fitted


def test_every_distribution_has_intervals_that_hold_their_level(model, data):
    fit = fitted(model)
    if not hasattr(fit, "predict_quantile"):
        pytest.skip("It predicts no distribution.")
    assert_allclose(fit.predict_interval(data), fit.predict_quantile(data, [0.05, 0.95]))
    lower, upper = fit.predict_interval(data, 0.5).T
    assert fit.predict_probability(data, lower, upper).mean() == pytest.approx(0.5, abs=0.1)
    assert fit.predict_interval(data[:0]).shape == (0, 2)
    for level in (0.05, 90):
        with pytest.raises(ValueError, match="level"):
            fit.predict_interval(data, level)


def test_a_search_over_a_pipeline_gives_its_last_steps_intervals(data):
    X, y = data[["x", "k"]], data[BOUNDS]
    steps = make_pipeline(StandardScaler(), rs.LikelihoodRegressor())
    search = GridSearchCV(steps, {"likelihoodregressor__family": ["normal"]}, cv=2)
    with pytest.raises(NotFittedError):
        rs.predict_interval(search, X)
    plain = rs.LikelihoodRegressor().fit(X, y)
    expected = np.transpose(stats.norm.interval(0.8, plain.predict(X), plain.scale_))
    for fit in (plain, steps.fit(X, y), search.fit(X, y)):
        assert_allclose(rs.predict_interval(fit, X, 0.8), expected, atol=1e-6)


@pytest.mark.parametrize("name", ["LinearRegressor", "TreeRegressor"])
def test_a_model_of_points_is_told_the_way_to_intervals(name, data):
    X, y = data[["x"]], data[BOUNDS]
    steps = make_pipeline(StandardScaler(), getattr(rs, name)())
    with pytest.raises(TypeError, match="ConformalRegressor"):
        rs.predict_interval(steps.fit(X, y), X)
    assert np.isfinite(rs.predict_interval(rs.ConformalRegressor(steps).fit(X, y), X)).all()
