"""The forest: its accuracy, its out-of-bag predictions and its threads."""

import pickle
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor

import ritstats as rs
from ritstats.trees.growing import on_threads


@pytest.fixture(scope="module")
def problem():
    X, y = make_friedman1(2400, 8, noise=1, random_state=0)
    return X[:600], rs.simulate.intervals(y[:600], 4, random_state=0), X[600:], y[600:]


def test_exact_rows_do_as_well_as_scikit_learns_forest(problem):
    X, labels, new_X, new_y = problem
    options = {"n_estimators": 60, "max_features": 0.5, "min_samples_leaf": 1, "random_state": 0}
    ours, peer = (
        model(**options).fit(X, labels.midpoint)
        for model in (rs.ForestRegressor, RandomForestRegressor)
    )
    assert ours.score(new_X, new_y) == pytest.approx(peer.score(new_X, new_y), abs=0.015)
    assert_allclose(ours.feature_importances_, peer.feature_importances_, atol=0.04)


@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
def test_out_of_bag_foretells_new_rows(problem, loss):
    X, labels, new_X, new_y = problem
    forest = rs.ForestRegressor(loss=loss, n_estimators=40).fit(X, labels)
    new_labels = rs.simulate.intervals(new_y, 4, random_state=1)
    assert forest.oob_score_ == pytest.approx(forest.score(new_X, new_labels), abs=0.04)
    assert forest.oob_score_ < forest.score(X, labels) - 0.04
    each = rs.losses.get(loss)(forest.oob_prediction_, labels.lower, labels.upper)
    assert forest.oob_loss_ == pytest.approx(each.mean())
    tree = rs.TreeRegressor(loss=loss).fit(X, labels)
    assert forest.score(new_X, new_y) > tree.score(new_X, new_y) + 0.05
    assert set(forest.summary().table.index[:5]) == {"x0", "x1", "x2", "x3", "x4"}


@pytest.mark.parametrize("clustered", [False, True])
def test_an_out_of_bag_prediction_ignores_its_own_target(problem, clustered):
    X, y = problem[0][:60], problem[1].midpoint[:60]
    y[0] = np.nan
    own, cluster = ([3, 4, 5], np.arange(60) // 3) if clustered else ([3], None)
    forest = rs.ForestRegressor(n_estimators=30, missing="drop")
    before = forest.fit(X, y, cluster=cluster).oob_prediction_
    y[own] += 100
    after = forest.fit(X, y, cluster=cluster).oob_prediction_
    assert np.flatnonzero(np.isnan(before)).tolist() == [0]
    assert np.flatnonzero(before == after)[:3].tolist()[: len(own)] == own
    assert np.mean(before == after) < 0.5


def test_counts_equal_copies_in_distribution():
    X, y = np.arange(8.0)[:, None] // 2, np.arange(8.0) ** 2  # a table of two rows a cell
    counts = np.array([1, 5, 2, 9, 1, 3, 1, 4])
    forest = rs.ForestRegressor(n_estimators=400, min_samples_leaf=3)
    copies = forest.fit(X.repeat(counts, axis=0), y.repeat(counts))
    expected, out_of_bag = copies.predict(X), copies.oob_prediction_[counts.cumsum() - 1]
    forest.fit(X, y, counts)
    assert_allclose(forest.predict(X), expected, atol=1.2)
    assert_allclose(forest.oob_prediction_, out_of_bag, atol=1.5)


def test_copies_of_a_measured_row_do_not_judge_it_out_of_bag():
    X = np.arange(30.0)[:, None]
    forest = rs.ForestRegressor(n_estimators=5, min_samples_leaf=1)
    expected = forest.fit(X, X[:, 0]).oob_prediction_
    assert_allclose(forest.fit(X, X[:, 0], np.full(30, 50)).oob_prediction_, expected)


def test_threads_and_pickling_change_nothing(problem):
    X, labels, new_X, _ = problem
    one, two = (rs.ForestRegressor(n_estimators=6, n_jobs=n).fit(X, labels) for n in (1, 2))
    assert (one.predict(new_X) == pickle.loads(pickle.dumps(two)).predict(new_X)).all()
    assert (one.predict(new_X)[:5] == two.predict(new_X[:5])).all()
    assert (
        one.predict(new_X) != two.set_params(random_state=1).fit(X, labels).predict(new_X)
    ).any()


def test_an_interrupt_stops_the_trees_under_way():
    started, steps = threading.Event(), []

    def task(item, watch):
        if item == 0:
            started.wait()
            raise KeyboardInterrupt
        for step in watch(iter(range(2000))):
            started.set()
            steps.append(step)
            threading.Event().wait(0.005)

    with pytest.raises(KeyboardInterrupt):
        list(on_threads(task, range(3), 2, "Growing"))
    assert len(steps) < 2000


@pytest.mark.parametrize(("given", "count"), [(0.3, 3), (1.0, 8), (1, 1), ("sqrt", 3), (None, 8)])
def test_max_features(problem, given, count):
    forest = rs.ForestRegressor(n_estimators=1, max_features=given)
    assert forest.fit(*problem[:2]).max_features_ == count
    for wrong in (0, 1.5, "half"):
        with pytest.raises(ValueError, match="max_features"):
            forest.set_params(max_features=wrong).fit(*problem[:2])


def test_no_out_of_bag_figure_where_every_tree_saw_every_row():
    forest = rs.ForestRegressor(n_estimators=2).fit([[0]], [1])
    with pytest.raises(ValueError, match="Every tree saw every row"):
        _ = forest.oob_score_
    assert "Score" not in forest.summary().facts


def test_survey_weights_give_the_weighted_mean_and_leave_every_row_out_of_some_bag():
    y, weight = np.arange(40.0), np.r_[np.ones(39), 40]
    forest = rs.ForestRegressor(max_depth=0).fit(np.zeros((40, 1)), y, survey_weight=weight)
    assert forest.predict([[0]]) == pytest.approx(np.average(y, weights=weight), abs=2.5)
    assert np.isfinite(forest.oob_prediction_).all()
