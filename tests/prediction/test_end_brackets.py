"""A bracket that touches the range of y holds the tail beyond it, and puts none on the limit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from ritstats.families import get_family
from ritstats.prediction.end_brackets import trim_catch_alls
from ritstats.prediction.outcome import Outcome
from ritstats.prediction.quantities import Quantity

INF = np.inf
GRID = (np.arange(100_000) + 0.5) / 100_000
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
    y, width = np.array([10.0, 90.0]), 1e-6
    narrow = law.log_likelihood(y, y + width) - np.log(width)
    assert_allclose(law.log_likelihood(y, y), narrow, atol=1e-6)
    assert_allclose(law.value(Quantity("impute", lower=y, upper=y)), y)


def test_a_bracket_too_far_away_to_have_any_mass_imputes_its_nearer_end():
    law = OUTCOMES["both"].distribution(np.array([99.0, -99.0]), np.ones(2))
    lower, upper = np.array([[0.0, 70], [25, 100]])
    assert_allclose(law.value(Quantity("impute", lower=lower, upper=upper)), [25, 70], atol=0.5)


@pytest.mark.parametrize("name", ["BoostedRegressor", "EnsembleRegressor"])
def test_scores_in_brackets_put_no_mass_on_either_limit(name):
    rng = np.random.default_rng(0)
    X, edges = rng.normal(size=(200, 2)), [0, 25, 45, 50, 100]
    y = (55 + 20 * X[:, 0] + 15 * rng.normal(size=200)).clip(1, 99)
    fit = getattr(rs, name)(n_jobs=1).fit(X, rs.simulate.brackets(y, edges))
    assert fit.bounds_ == (0, 100)
    shares = [fit.predict_probability(X, *edges[k : k + 2]) for k in range(4)]
    assert_allclose(np.sum(shares, axis=0), 1)
    assert fit.predict_probability(X, 0, 1e-6).max() < 1e-5
    assert fit.predict_probability(X, lower=100 - 1e-6).max() < 1e-5


def test_an_end_bracket_holds_a_truncated_normal():
    law = OUTCOMES["both"].distribution(np.array([0.2]), np.array([0.5]))
    latent, (lower, upper) = stats.norm(58, 20), np.array([[0.0], [25]])
    inside = stats.truncnorm(-58 / 20, -33 / 20, 58, 20)
    assert_allclose(law.value(Quantity("impute", lower=lower, upper=upper)), inside.mean())
    found = law.value(Quantity("probability", lower=lower, upper=np.array([10.0])))
    assert_allclose(found, latent.cdf(25) * inside.cdf(10))


BMI_EDGES = [0, 18.5, 25, 30, 100]
QUICK = [
    rs.BoostedRegressor(n_jobs=1, learning_rate=0.3),
    pytest.param(rs.EnsembleRegressor(n_jobs=1), marks=pytest.mark.slow),
]


def body_mass():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2))
    return X, 25 + 3.5 * X[:, 0] + 2.5 * rng.normal(size=500)


@pytest.mark.parametrize("model", QUICK)
def test_catch_all_brackets_are_imputed_near_their_inner_edges(model):
    X, y = body_mass()
    target = rs.simulate.brackets(y, BMI_EDGES)
    imputed = model.fit(X, target).impute(X, target)
    assert model.bounds_ == (0, 100)
    for rows in (y <= 18.5, y > 30):
        assert imputed[rows].mean() == pytest.approx(y[rows].mean(), abs=0.7)


@pytest.mark.parametrize("model", [rs.TreeRegressor(), rs.ForestRegressor(n_estimators=10)])
def test_trees_predict_near_the_inner_edge_of_a_catch_all(model):
    X = body_mass()[0][:, :1]
    group = np.digitize(X[:, 0], [-1.3, 0.1, 0.9])  # in no order, so that leaves hold one bracket
    y = np.array([17, 27.5, 22, 33])[group]
    predicted = model.fit(X, rs.simulate.brackets(y, BMI_EDGES)).predict(X)
    assert np.median(predicted[group == 0]) == pytest.approx(17, abs=2)  # the midpoint is 9.25
    assert np.median(predicted[group == 3]) == pytest.approx(33, abs=4)  # and this one 65


@pytest.mark.parametrize(
    "target",
    [
        rs.simulate.brackets(body_mass()[1], np.arange(5, 50, 5)),
        rs.simulate.brackets(2 ** (body_mass()[1] / 4), 2.0 ** np.arange(12)),
        rs.simulate.brackets(np.linspace(0, 100, 500), [0, 40, 50, 60, 100]),
        rs.simulate.intervals(body_mass()[1], 30, (0, 45), random_state=0),
    ],
    ids=["equal", "doubling", "wide but full", "random"],
)
def test_other_end_brackets_are_not_trimmed(target):
    assert_allclose(trim_catch_alls(target, np.ones(500)), target)


@pytest.mark.parametrize("model", QUICK)
def test_a_first_wage_bracket_from_zero(model, shared_data):
    data = pd.read_csv(shared_data / "intervals/bwages.csv")
    X, wage = data[["educ", "exper"]], data["wage"].to_numpy()
    target = rs.simulate.brackets(wage, [0, 8, 10, 12, 15, 20, INF])
    assert 0.0015 < model.fit(X, target).predict_probability(X, upper=4).mean() < 0.01
    assert model.impute(X, target)[wage <= 8].mean() == pytest.approx(6.7, abs=0.3)
