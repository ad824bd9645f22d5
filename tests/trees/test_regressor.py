"""The tree as users meet it: factors, the print, weights, units and bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel

import ritstats as rs
from tests.trees.plain import KINDS, awkward


@pytest.fixture
def data():
    frame = pd.MultiIndex.from_product(
        [["east", "north", "south", "west"], ["low", "mid", "high"], [1.57e9, 1.57e9 + 60]],
        names=["region", "grade", "time"],
    ).to_frame(index=False)
    frame["grade"] = pd.Categorical(frame["grade"], ["low", "mid", "high"], ordered=True)
    east = frame["region"] == "east"
    y = np.where(east, 100 + 10 * (frame["time"] > 1.57e9), 5 * (frame["grade"] == "high"))
    return frame.assign(lo=y, hi=np.where(y == 110, np.inf, y + 1))


@pytest.mark.parametrize("formula", [None, "interval(lo, hi) ~ .", "interval(lo, hi) ~ . - 1"])
def test_the_print_speaks_of_columns_and_levels(data, formula):
    given = [data] if formula else [data.iloc[:, :3], data[["lo", "hi"]]]
    fit = rs.TreeRegressor(formula, alpha=0).fit(*given)
    assert str(fit).splitlines() == [
        "all: 3 (24 rows)",
        "├─ region != east: 1 (18 rows)",  # the baseline level, split off in one step
        "│  ├─ grade <= mid: 0.5 (12 rows)",
        "│  └─ grade > mid: 5.5 (6 rows)",
        "└─ region = east: 105.5 (6 rows)",
        "   ├─ time <= 1570000030: 100.5 (3 rows)",
        "   └─ time > 1570000030: 110 or more (3 rows)",
    ]
    assert fit.leaves().loc["region != east & grade > mid"].tolist() == [5.5, 6, 2]
    assert fit.to_text(1).splitlines()[-1] == "└─ region = east: 105.5 (6 rows) ..."
    assert fit.importances_.index.tolist() == ["region", "grade", "time"]
    assert fit.importances_.sum() == pytest.approx(1)
    assert "In 1 of the leaves all rows are censored" in repr(fit.summary())
    assert fit.score(*given) == 1


def test_terms_of_a_formula_keep_their_names(data):
    data["code"] = pd.factorize(data["region"])[0]
    fit = rs.TreeRegressor("interval(lo, hi) ~ C(code) + I(time - 1.57e9)", alpha=0).fit(data)
    assert "C(code) = 0 & I(time - 1570000000.0) > 30" in fit.leaves().index


def test_a_large_tree_prints_on_a_page():
    X, lower, upper = awkward("random", 500, 0)
    fit = rs.TreeRegressor(alpha=0).fit(X, np.c_[lower, upper])
    assert len(str(fit).splitlines()) <= 64
    assert len(fit.to_text().splitlines()) == 2 * fit.n_leaves_ - 1
    assert fit.summary().table["rows"].sum() == fit.leaves()["rows"].sum() == 500
    assert str(rs.TreeRegressor(margin=1)) == "TreeRegressor(margin=1)"


@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
@pytest.mark.parametrize("kind", KINDS)
def test_counts_equal_copies_in_any_order(loss, kind):
    X, lower, upper = awkward(kind, 120, 2)
    y, counts = np.c_[lower, upper], np.arange(120) % 4
    copies = np.random.default_rng(0).permutation(np.repeat(np.arange(120), counts))
    model = rs.TreeRegressor(loss=loss, min_samples_leaf=2, alpha=0)
    expected = model.fit(X[copies], y[copies]).predict(X)
    assert_allclose(model.fit(X, y, counts).predict(X), expected, atol=1e-12)


@pytest.mark.parametrize("model", [rs.TreeRegressor(), rs.ForestRegressor(n_estimators=4)])
@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
@pytest.mark.parametrize("kind", KINDS)
def test_units_and_origins_do_not_matter(model, loss, kind):
    X, lower, upper = awkward(kind, 150, 3)
    y, model = np.c_[lower, upper], model.set_params(loss=loss)
    expected = model.fit(X, y).predict(X)
    for shift, stretch in [(1e4, 0.1), (0, 1e-12), (-3e12, 1e9)]:
        moved = model.fit(shift + stretch * X, shift + stretch * y).predict(shift + stretch * X)
        assert_allclose((moved - shift) / stretch, expected, atol=1e-7)


def test_the_scale_of_weights_below_one_does_not_matter():
    X, lower, upper = awkward("random", 100, 4)
    y, weight = np.c_[lower, upper], np.linspace(0.1, 1, 100)
    expected = rs.TreeRegressor().fit(X, y, survey_weight=weight).predict(X)
    assert_allclose(rs.TreeRegressor().fit(X, y, weight / 1e6).predict(X), expected)


def test_rows_without_information_change_nothing():
    X, lower, upper = awkward("random", 60, 5)
    y, model = np.c_[lower, upper], rs.TreeRegressor(alpha=0)
    expected = model.fit(X[20:], y[20:]).predict(X)
    y[:20] = -np.inf, np.inf
    assert_allclose(model.fit(X, y).predict(X), expected)
    for estimator in (rs.TreeRegressor(), rs.ForestRegressor()):
        with pytest.raises(ValueError, match="open at both ends"):
            estimator.fit(X[:20], y[:20])


@pytest.mark.parametrize("model", [rs.TreeRegressor, rs.ForestRegressor])
def test_no_covariates(model):
    frame = pd.DataFrame({"y": [2.0] * 6})
    fit = model("y ~ 1").fit(frame)
    assert fit.predict(frame) == pytest.approx(frame["y"])
    assert "Rows" in repr(fit.summary())


def test_shared_brackets_hide_a_small_effect_from_the_linear_hinge():
    group = np.repeat([0.0, 1.0], 2000)
    y = 48 + 4 * group + np.random.default_rng(0).normal(0, 10, 4000)
    labels = rs.simulate.brackets(y, np.arange(-10, 120, 10))
    assert "try loss='lm_squared'" in " ".join(
        rs.TreeRegressor().fit(group[:, None], labels).summary().notes
    )
    squared = rs.TreeRegressor(loss="lm_squared").fit(group[:, None], labels)
    assert squared.predict([[0], [1]]) == pytest.approx([48, 52], abs=0.7)


def test_importances_serve_scikit_learn():
    X, lower, upper = awkward("random", 200, 6)
    chosen = SelectFromModel(rs.TreeRegressor(max_depth=3), threshold=0.15).fit(
        X, np.c_[lower, upper]
    )
    assert chosen.get_support().tolist() == [True, True, False, False]


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "mid_mse"},
        {"margin": -1},
        {"max_depth": 1.5},
        {"min_samples_leaf": 0},
        {"alpha": "best"},
        {"alpha": -1},
        {"cv": 1},
    ],
)
def test_bad_arguments_are_named(data, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        rs.TreeRegressor("interval(lo, hi) ~ .", **options).fit(data)
