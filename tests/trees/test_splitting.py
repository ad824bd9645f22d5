"""Splits and leaf values against brute force and against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

import ritstats as rs
from ritstats.trees import growing
from tests.trees.plain import KINDS, awkward, best_split_loss, least_loss, total_loss

POWERS = {"lm": 1, "lm_squared": 2}


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("margin", "weighted", "min_leaf"), [(0, 0, 1), (0.7, 1, 1), (0.2, 1, 3)])
def test_every_node_equals_brute_force(loss, kind, margin, weighted, min_leaf):
    seed = [POWERS[loss], KINDS.index(kind), min_leaf, weighted]
    X, lower, upper = awkward(kind, 22, seed)
    weight = np.random.default_rng(seed).lognormal(size=len(X)) ** weighted
    fit = rs.TreeRegressor(loss=loss, margin=margin, min_samples_leaf=min_leaf, alpha=0)
    tree = fit.fit(X, np.c_[lower, upper], survey_weight=weight).tree_
    reaching = {0: np.ones(len(X), bool)}
    for node, left in enumerate(tree.left):
        rows = reaching[node]
        part = lower[rows] + margin, upper[rows] - margin, weight[rows] / weight.sum(), POWERS[loss]
        least = pytest.approx(least_loss(*part), abs=1e-11)
        assert tree.loss[node] == least
        assert total_loss(tree.value[node], *part) == least
        reached = tree.loss[left : left + 2].sum() if left else tree.loss[node]
        assert reached == pytest.approx(best_split_loss(X[rows], *part, min_leaf), abs=1e-9)
        if left:
            goes_left = X[:, tree.feature[node]] <= tree.threshold[node]
            reaching[left], reaching[left + 1] = rows & goes_left, rows & ~goes_left
        else:
            assert rows.sum() >= min_leaf
            assert (fit.predict(X[rows]) == tree.value[node]).all()


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize("kind", ["random", "mixed"])
def test_a_root_with_more_knots_than_one_word_holds(loss, kind):
    X, lower, upper = awkward(kind, 90, 5)
    fit = rs.TreeRegressor(loss=loss, max_depth=1).fit(X, np.c_[lower, upper])
    best = best_split_loss(X, lower, upper, np.full(90, 1 / 90), POWERS[loss])
    assert fit.loss_ == pytest.approx(best)


@pytest.mark.parametrize(
    ("loss", "criterion", "depth"),
    [("lm_squared", "squared_error", 6), ("lm", "absolute_error", 1)],
)
def test_exact_rows_give_scikit_learns_tree(loss, criterion, depth):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4)).astype(np.float32)
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(size=3000)
    options = {"max_depth": depth, "min_samples_leaf": 10}
    expected = DecisionTreeRegressor(criterion=criterion, **options).fit(X, y)
    fit = rs.TreeRegressor(loss=loss, **options).fit(X, y)
    assert_allclose(fit.predict(X), expected.predict(X))
    assert_allclose(fit.feature_importances_, expected.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("loss", POWERS)
@pytest.mark.parametrize(
    ("target", "margin", "value"),
    [
        ([[0, 10], [4, 20]], 0, 7),  # the middle of what fits both
        ([[0, np.inf], [4, np.inf]], 0, 4),
        ([[0, np.inf], [4, np.inf]], 1, 5),
        ([[-np.inf, 3], [-np.inf, 8], [-np.inf, np.inf]], 0, 3),
        ([[0, 1], [5, 6]], 0, 3),
        ([[-1e300, 1], [5, 1e300]], 0, 3),
    ],
)
def test_leaf_values_where_many_fit(loss, target, margin, value):
    X = np.r_[np.zeros(len(target)), 1][:, None]
    others = [[98, 99]] if np.isinf(target[-1][0]) else [[-99, -98]]
    fit = rs.TreeRegressor(loss=loss, margin=margin, max_depth=3).fit(X, target + others)
    assert fit.predict(X[:1]) == [value]


def test_tied_thresholds_give_the_middle_one():
    target = [[0, 1]] + [[0, 9]] * 4 + [[8, 9]]
    fit = rs.TreeRegressor(max_depth=1).fit(np.arange(6.0)[:, None], target)
    assert fit.tree_.threshold[0] == pytest.approx(2.5)


def test_adjacent_floats_are_told_apart():
    X = np.array([[1.0], [np.nextafter(1.0, 2)]])
    assert rs.TreeRegressor(alpha=0).fit(X, [0, 1]).predict(X).tolist() == [0, 1]


def test_pauses_do_not_change_the_tree(monkeypatch):
    X, lower, upper = awkward("mixed", 200, 0)
    forest = rs.ForestRegressor(n_estimators=2)
    expected = forest.fit(X, np.c_[lower, upper]).predict(X)
    monkeypatch.setattr(growing, "_KEYS_PER_STEP", 1)
    assert (forest.fit(X, np.c_[lower, upper]).predict(X) == expected).all()
