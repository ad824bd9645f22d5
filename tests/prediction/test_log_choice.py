"""Boosting's choice between y and log y."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ritstats as rs

RNG = np.random.default_rng(0)
X, NOISE = RNG.normal(size=(500, 2)).round(1), RNG.normal(size=500)
PRICE = np.exp(12 + 0.7 * X[:, 0] + 0.5 * NOISE)


def boosted(target, **options):
    return rs.BoostedRegressor(learning_rate=0.4, max_depth=2, n_jobs=1, **options).fit(X, target)


@pytest.mark.parametrize("first", [0, -np.inf])
@pytest.mark.parametrize("edges", [[5e4, 1e5, 2e5, 4e5, 8e5], [1e5, 3e5]])
def test_prices_in_brackets_are_fitted_as_lognormal(first, edges):
    target = rs.simulate.brackets(PRICE, [first, *edges, np.inf])
    fit, named = boosted(target), boosted(target, family="lognormal")
    assert fit.family_ == "lognormal"
    assert_array_equal(fit.predict(X), named.predict(X))
    assert fit.predict_quantile(X, 0.01).min() > 0
    assert fit.predict_mean(X).mean() == pytest.approx(PRICE.mean(), rel=0.15)


@pytest.mark.parametrize(
    "y",
    [50 + 5 * X[:, 0] + NOISE, PRICE - 1e5, 5 + 20 * (X[:, 0] > 1) + NOISE],
    ids=["symmetric", "some negative", "skewed by its covariate alone"],
)
def test_other_outcomes_stay_on_their_own_scale(y):
    fit = boosted(y)
    assert fit.family_ == "normal"
    assert_array_equal(fit.predict(X), boosted(y, family="normal").predict(X))
