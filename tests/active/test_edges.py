from itertools import combinations

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ritstats as rs
from ritstats.active import best_edges

rng = np.random.default_rng(0)
X = rng.normal(size=(20_000, 2))
Y = np.exp(10 + X @ [0.8, 0.3] + 0.6 * np.log(rng.exponential(size=len(X))))


def fitted(y=Y):
    return rs.LikelihoodRegressor(family="weibull").fit(X, y)


@pytest.fixture(scope="module")
def fit():
    return fitted()


def test_one_threshold_keeps_two_over_pi_of_a_normal_mean():
    y = rng.normal(size=200)
    level = rs.LikelihoodRegressor("y ~ 1").fit({"y": y - y.mean()})
    found = best_edges(level, {"y": y}, 2)
    assert list(found) == [-np.inf, 0, np.inf]
    assert (found.efficiency, found.scale_efficiency) == (pytest.approx(2 / np.pi, 1e-4), 0)


@pytest.mark.parametrize("bids", [False, True])
def test_the_stated_loss_is_that_of_a_fit_to_the_answers(fit, bids):
    found = best_edges(fit, X, 5, bids=bids)
    asked = rng.choice(found.edges, len(X))
    coarse = fitted(
        rs.Intervals.from_bids(asked, asked < Y) if bids else rs.simulate.brackets(Y, found)
    )
    exact, seen = (np.diag(each.cov_params(full=True)) for each in (fit, coarse))
    assert 1 - found.loss == pytest.approx(exact[:3].sum() / seen[:3].sum(), rel=0.08)
    assert found.scale_efficiency == pytest.approx(exact[3] / seen[3], rel=0.08)


def test_no_other_choice_of_the_listed_amounts_is_better(fit):
    amounts = [2e3, 5e3, 1e4, 2e4, 5e4, 1e5, 2e5]
    worth = {
        each: best_edges(fit, X[:200], 4, among=each).efficiency
        for each in combinations(amounts, 3)
    }
    assert best_edges(fit, X[:200], 4, among=amounts).efficiency > max(worth.values()) - 0.005
    assert min(worth.values()) < max(worth.values()) - 0.2


def test_the_labels_are_round_and_read_back(fit):
    found = best_edges(fit, X, 6)
    assert (found[1:-1] % 100 == 0).all()
    read = rs.Intervals.parse(found.labels)
    assert [*read.lower, np.inf] == list(found)


def test_a_pipeline_gives_the_edges_of_its_model(fit):
    piped = make_pipeline(StandardScaler(), rs.LikelihoodRegressor(family="weibull")).fit(X, Y)
    assert list(best_edges(piped, X, 3)) == list(best_edges(fit, X, 3))


def test_bad_input(fit):
    for arguments, message in [
        ({"n_brackets": 1}, "at least 2"),
        ({"n_brackets": 31}, "at most 30"),
        ({"n_brackets": 3, "among": [1]}, "only 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            best_edges(fit, X, **arguments)
    with pytest.raises(TypeError, match="with a distribution"):
        best_edges(Ridge().fit(X, Y), X, 3)
