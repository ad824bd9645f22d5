"""Pruning against scikit-learn's and against refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold
from sklearn.tree import DecisionTreeRegressor

import ritstats as rs
from tests.trees.plain import awkward


def test_the_sequence_is_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + rng.normal(size=400)
    path = DecisionTreeRegressor(min_samples_leaf=4).cost_complexity_pruning_path(X, y)
    tree = rs.TreeRegressor(loss="lm_squared", min_samples_leaf=4, alpha=0).fit(X, y).tree_
    assert_allclose(np.unique(tree.strengths), path.ccp_alphas[1:])
    for step in range(0, len(path.ccp_alphas), 7):
        alpha = path.ccp_alphas[step] * (1 + 1e-7)
        fit = rs.TreeRegressor(loss="lm_squared", min_samples_leaf=4, alpha=alpha).fit(X, y)
        assert fit.loss_ == pytest.approx(path.impurities[step])


@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
def test_held_out_losses_equal_refits(loss):
    X, lower, upper = awkward("mixed", 80, 1)
    y, weight = np.c_[lower, upper], np.arange(80) % 3 + 1
    folds, options = list(KFold(3).split(X)), {"loss": loss, "margin": 0.1}
    fit = rs.TreeRegressor(cv=folds, **options).fit(X, y, weight)
    results = fit.cv_results_
    assert results["leaves"].iloc[0] == 1
    assert results["leaves"].is_unique
    assert results.loc[fit.alpha_, "loss"] == pytest.approx(results["loss"].min())
    assert results.loc[fit.alpha_, "leaves"] == fit.n_leaves_
    for alpha, expected in results["loss"].iloc[::3].items():
        prediction = np.empty(80)
        for train, test in folds:
            refit = rs.TreeRegressor(alpha=min(alpha, 1e9), **options)
            prediction[test] = refit.fit(X[train], y[train], weight[train]).predict(X[test])
        each = rs.losses.get(loss)(prediction, lower, upper, margin=0.1)
        assert np.average(each, weights=weight) == pytest.approx(expected)
    listed = rs.TreeRegressor(cv=folds, alpha=results.index[1:4], **options).fit(X, y, weight)
    assert_allclose(listed.cv_results_, results.iloc[1:4])


@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
def test_the_default_finds_the_steps_and_not_the_noise(loss):
    rng = np.random.default_rng(0)
    X = rng.random((600, 4))
    mean = 4.0 * (X[:, 0] > 0.5) * (1 + (X[:, 1] > 0.5))
    y = rs.simulate.intervals(mean + rng.normal(size=600), 2, random_state=0)
    assert rs.TreeRegressor(loss=loss).fit(X, y).n_leaves_ == 3
    assert rs.TreeRegressor(loss=loss).fit(X[:, 2:], y).n_leaves_ <= 2
    assert rs.TreeRegressor(loss=loss, max_depth=3).fit(X, y).n_leaves_ > 5
    assert rs.TreeRegressor(loss=loss, max_depth=3, alpha="cv").fit(X, y).n_leaves_ == 3


def test_clusters_keep_their_twins_out_of_the_folds():
    rng = np.random.default_rng(1)
    cluster = np.repeat(np.arange(60), 5)
    X, y = rng.random((60, 2))[cluster], rng.normal(size=60)[cluster]
    y += 1e-9 * np.arange(300)  # alike, but not repeated rows
    assert rs.TreeRegressor(loss="lm_squared").fit(X, y).n_leaves_ > 40
    assert rs.TreeRegressor(loss="lm_squared").fit(X, y, cluster=cluster).n_leaves_ <= 3


def test_fewer_rows_than_folds():
    fit = rs.TreeRegressor().fit([[0], [1], [8], [9]], [[0, 1], [0, 1], [5, 6], [5, 6]])
    assert fit.predict([[0], [9]]).tolist() == [0.5, 5.5]
