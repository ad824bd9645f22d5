import numpy as np
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

EDGES = [0, 25, 50, 100, np.inf]


@pytest.fixture(scope="module", params=["BoostedRegressor", "EnsembleRegressor"])
def fitted(request):
    pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = rs.simulate.brackets(30 * np.exp(0.7 * X[:, 0] + 0.7 * rng.normal(size=200)), EDGES)
    return getattr(rs, request.param)(n_jobs=1).fit(X, y), X[:8]


def test_a_bracket_that_starts_at_zero_puts_no_mass_on_zero(fitted):
    fit, X = fitted
    shares = [fit.predict_probability(X, *EDGES[k : k + 2]) for k in range(4)]
    assert_allclose(np.sum(shares, axis=0), 1)
    assert (fit.predict_quantile(X, 1e-6) > 0).all()
    assert (fit.predict_probability(X, 0, 5) > 0).all()


@pytest.mark.parametrize("ends", [(0, 5), (0, 25), (10, 40), (30, 60), (0, np.inf)])
def test_every_prediction_agrees_with_the_quantiles(fitted, ends):
    fit, X = fitted
    y = fit.predict_quantile(X, (np.arange(200_000) + 0.5) / 200_000)
    inside, target = (y > ends[0]) & (y <= ends[1]), np.tile(ends, (len(X), 1))
    assert_allclose(fit.predict_probability(X, *ends), inside.mean(axis=1), atol=1e-4)
    assert_allclose(np.exp(fit.log_likelihood(X, target)), inside.mean(axis=1), atol=1e-4)
    assert_allclose(fit.impute(X, target), y.mean(axis=1, where=inside), rtol=0.02)
    assert_allclose(fit.predict_mean(X, ends[1]), np.minimum(y, ends[1]).mean(axis=1), rtol=1e-3)
