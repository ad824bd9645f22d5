import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import truncnorm, zscore
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import ritstats as rs
from ritstats.active import ActiveLearner, select
from ritstats.active.learning import belief, learned, optimal_design

rng = np.random.default_rng(0)
X = zscore(rng.normal(size=(300, 5)))
Y = np.sin(2 * X[:, 1]) + X[:, 1] + 0.1 * rng.normal(size=300)
EXACT = rs.Intervals(Y, Y)
BANDS = rs.simulate.brackets(Y, [-np.inf, -1.5, -0.5, 0.5, 1.5, np.inf])
FIRST = np.arange(40)


def believed(answers, rows=FIRST):
    return belief.Belief(X, rows, answers[rows], np.random.default_rng(0))


def campaign(estimator, pool, y, sizes, seed=0, **options):
    learner = ActiveLearner(estimator, pool, random_state=seed, **options)
    for size in sizes:
        learner.teach(rows := learner.query(size), y[rows])
    return learner


@pytest.mark.parametrize("answers", [EXACT, BANDS], ids=["exact", "bands"])
def test_the_belief_finds_the_column_that_matters(answers):
    found, everyone = believed(answers), np.arange(300)
    assert found.points(everyone).var(axis=0)[1] > 0.5  # of a total of 1, among five
    mean = found.centre + found.spread * found.mean(everyone)
    assert np.std(mean - Y) < 0.35 * np.std(Y)
    assert (answers.lower - 1e-9 <= mean)[FIRST].all()
    assert (mean <= answers.upper + 1e-9)[FIRST].all()


def test_the_mean_inside_an_interval_is_that_of_the_truncated_normal():
    lower, upper = np.array([-np.inf, 0.5, 9.0]), np.array([0.0, 2.0, np.inf])
    found = belief._mean_inside(belief.NORMAL.bounds(lower, upper), np.ones(3), np.full(3, 4.0))
    assert found == pytest.approx(truncnorm.mean((lower - 1) / 2, (upper - 1) / 2, 1, 2))


def test_a_factor_is_one_group_of_columns():
    factors = [np.eye(count)[np.arange(300) % count] for count in (4, 7)]
    columns = zscore(np.c_[X[:, 0], *factors, X[:, 1] > 0, X[:, 2] > 0, X[:, 3]])
    found = belief.PoolColumns(columns, rng)
    assert found.groups.tolist() == [0, *[1] * 4, *[2] * 7, 3, 4, 5]
    two = found(np.arange(2)).values
    assert np.linalg.norm((two[0] - two[1])[1:5]) == pytest.approx(belief._BETWEEN_LEVELS)


@pytest.mark.parametrize(
    ("estimator", "share"), [(Ridge(), 0.4), (DecisionTreeRegressor(random_state=0), 0.7)]
)
def test_the_default_has_less_excess_error_than_random_rows(estimator, share):
    def error(rows):
        return np.mean((estimator.fit(X[rows], Y[rows]).predict(X) - Y) ** 2)

    floor, draws = error(np.arange(300)), np.random.default_rng(1)
    at_random = np.mean([error(draws.permutation(300)[:40]) for _ in range(30)])
    own = [error(campaign(estimator, X, Y, [15, 12, 13], seed).labeled) for seed in range(2)]
    assert np.mean(own) - floor < share * (at_random - floor)


@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor(random_state=0)])
def test_a_long_factor_does_not_draw_the_labels_to_its_rare_levels(estimator):
    city = np.r_[np.arange(200) % 6, 6 + np.arange(100) // 2]
    pool = pd.DataFrame({"x": X[:, 1], "idle": X[:, 2], "city": pd.Categorical(city)})
    learner = campaign(estimator, pool, Y, [15, 15])
    assert len(set(city[learner.labeled])) <= 24  # of 30; it is 16 to 24 over orders of the rows
    assert np.std(learner.predict() - Y) < 0.6 * np.std(Y)


@pytest.mark.parametrize("estimator", [LinearRegression(), ExtraTreeRegressor()])
def test_units_change_nothing_and_the_seed_covers_the_estimator(estimator):
    plain = campaign(estimator, X[:100], Y, [12, 6])
    scaled = campaign(estimator, X[:100] * 1024, Y * 4096, [12, 6])
    assert plain.labeled.tolist() == scaled.labeled.tolist()


def test_a_log_family_is_served_on_the_log_scale():
    logged = campaign(rs.LikelihoodRegressor(family="lognormal"), X[:100], np.exp(Y), [12, 6])
    plain = campaign(rs.LikelihoodRegressor(), X[:100], Y, [12, 6])
    assert logged.labeled.tolist() == plain.labeled.tolist()


@pytest.mark.parametrize("estimator", [LinearRegression(), KNeighborsRegressor(15)])
@pytest.mark.parametrize(
    "answers",
    [
        rs.Intervals(np.zeros(12), np.zeros(12)),
        rs.Intervals(Y[:12], np.full(12, np.inf)),
        rs.Intervals.from_bids(np.zeros(12), Y[:12] > 0),
        rs.Intervals(*[np.r_[Y[:11], 1e12]] * 2),
        rs.Intervals(*[np.r_[np.zeros(11), 1.0]] * 2),
    ],
    ids=["equal", "open above", "one bid", "wild", "ties"],
)
def test_answers_that_say_little_still_give_a_batch(estimator, answers):
    learner = ActiveLearner(estimator, X[:40], random_state=0).teach(np.arange(12), answers)
    assert len(learner.query(8)) == 8


@pytest.mark.parametrize("estimator", [LinearRegression(), DecisionTreeRegressor()])
@pytest.mark.parametrize("pool", [np.ones((14, 2)), np.eye(14), X[:5].T.repeat(3, axis=0)[:14]])
def test_degenerate_pools_are_labelled_to_the_last_row(estimator, pool):
    assert len(campaign(estimator, pool, Y, [11, 3]).labeled) == 14


def test_a_transformer_that_needs_the_target():
    model = make_pipeline(SelectKBest(f_regression, k=2), Ridge())
    assert len(campaign(model, X[:60], Y, [12, 5]).labeled) == 17


@pytest.mark.parametrize("estimator", [Ridge(), DecisionTreeRegressor()])
def test_past_every_limit_on_size(monkeypatch, estimator):
    limits = {"_MOST_CANDIDATES": 50, "_MOST_OTHERS": 10, "_MOST_TAKEN": 15}
    for name, limit in limits.items():
        monkeypatch.setattr(optimal_design, name, limit)
    monkeypatch.setattr(belief, "_MOST_ANSWERS", 20)
    monkeypatch.setattr(learned, "MOST_AT_ONCE", 10)
    learner = campaign(estimator, X, Y, [35, 35])
    assert len(learner.labeled) == 70
    assert np.std(learner.predict() - Y) < 0.6 * np.std(Y)


def test_the_papers_algorithms_run_in_the_learned_metric(tmp_path):
    options = {"strategy": "sequential", "metric": "learned", "state_file": tmp_path / "state"}
    learner = ActiveLearner(Ridge(), X, random_state=0, **options).teach(FIRST, Y[FIRST])
    nearest = learner.graph.to_frame()["nearest"]
    apart = np.abs(X[nearest.index] - X[nearest]).mean(axis=0)
    assert apart[1] < 0.6 * np.delete(apart, 1).min()
    points = learned.learned_points(learner._model, FIRST, EXACT[FIRST], learner._rng())
    expected = select(points, 10, FIRST, "greedy", standardize=False).indices
    assert set(learner.query(10)) == set(expected)
    assert ActiveLearner.load(tmp_path / "state", Ridge(), X).metric == "learned"


@pytest.mark.slow
def test_memory_does_not_grow_with_the_square_of_the_pool():
    pool = np.random.default_rng(0).normal(size=(100_000, 5))
    learner = ActiveLearner(Ridge(), pool, random_state=0).teach(FIRST, pool[FIRST, 0] ** 2)
    tracemalloc.start()
    learner.query(25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
