"""A bracket that touches the range of y holds its mass evenly, and none on the limit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.families import get_family
from ritstats.prediction.outcome import Outcome
from ritstats.prediction.quantities import Quantity

INF = np.inf
GRID = (np.arange(50_000) + 0.5) / 50_000
NORMAL, LOGNORMAL = get_family("normal"), get_family("lognormal")
OUTCOMES = {
    "first": Outcome(NORMAL, (0, INF), 50, 40, first_edge=25),
    "last": Outcome(NORMAL, (-INF, 100), 50, 40, last_edge=70),
    "last, and exact rows on the floor": Outcome(NORMAL, (0, 100), 50, 40, last_edge=70),
    "both": Outcome(NORMAL, (0, 100), 50, 40, first_edge=25, last_edge=70),
    "both, meeting": Outcome(NORMAL, (0, 100), 50, 40, first_edge=55, last_edge=55),
    "both, skewed": Outcome(LOGNORMAL, (0, 100), 4, 0.6, origin=-9, first_edge=25, last_edge=70),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_every_prediction_agrees_with_the_quantiles(name):
    law = OUTCOMES[name].distribution(np.array([-0.5, 0.2, 0.9]), np.ones(3))
    y = law.value(Quantity("quantile", GRID[:, None]))
    assert (np.diff(y, axis=0) >= 0).all()
    for ends in [(1, 5), (-9, 25), (10, 40), (30, 60), (20, 90), (70, 100), (95, 120), (-INF, INF)]:
        lower, upper = np.tile(np.array(ends, float), (3, 1)).T
        inside, given = (y > lower) & (y <= upper), {"lower": lower, "upper": upper}
        assert_allclose(law.value(Quantity("probability", **given)), inside.mean(0), atol=1e-4)
        assert_allclose(np.exp(law.log_likelihood(lower, upper)), inside.mean(0), atol=1e-4)
        assert_allclose(law.value(Quantity("impute", **given)), y.mean(0, where=inside), atol=0.03)
        restricted = law.value(Quantity("mean", upper=upper))
        assert_allclose(restricted, np.minimum(y, upper).mean(0), atol=0.01)


def test_an_exact_value_in_an_end_bracket_has_its_density():
    law = OUTCOMES["both"].distribution(np.zeros(2), np.ones(2))
    y, width = np.array([10.0, 90.0]), 1e-3
    narrow = law.log_likelihood(y, y + width) - np.log(width)
    assert_allclose(law.log_likelihood(y, y), narrow)
    assert_allclose(law.value(Quantity("impute", lower=y, upper=y)), y)


def test_a_bracket_too_far_away_to_have_any_mass_still_imputes_its_middle():
    law = OUTCOMES["both"].distribution(np.array([99.0, -99.0]), np.ones(2))
    lower, upper = np.array([[0.0, 70], [25, 100]])
    assert_allclose(law.value(Quantity("impute", lower=lower, upper=upper)), [12.5, 85])


@pytest.mark.parametrize("name", ["BoostedRegressor", "EnsembleRegressor"])
def test_scores_in_brackets_put_no_mass_on_either_limit(name):
    rng = np.random.default_rng(0)
    X, edges = rng.normal(size=(200, 2)), [0, 25, 45, 50, 100]
    y = (55 + 20 * X[:, 0] + 15 * rng.normal(size=200)).clip(1, 99)
    fit = getattr(rs, name)(n_jobs=1).fit(X, rs.simulate.brackets(y, edges))
    assert fit.bounds_ == (0, 100)
    shares = [fit.predict_probability(X, *edges[k : k + 2]) for k in range(4)]
    assert_allclose(np.sum(shares, axis=0), 1)
    assert_allclose(fit.predict_probability(X, 0, 5), shares[0] / 5)
    assert_allclose(fit.predict_probability(X, lower=99), shares[3] / 50)
    assert_allclose(fit.impute(X[:1], [[50, 100]]), 75)
