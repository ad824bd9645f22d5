"""SHAP values and importances, against brute force and known effects."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.data.design import Table
from ritstats.data.sample import read_sample
from ritstats.ensemble.explanations import Background

from ..columns.adverts import adverts
from ..contract.models import COVARIATES, fitted, make, maker, table


def test_sampled_values_approach_those_of_every_order_and_row():
    X = np.random.default_rng(0).normal(size=(500, 4))
    kept = Background(read_sample(Table(X), X[:, 0]))

    def exact(locate, x):
        parts = np.zeros(4)
        for order in permutations(range(4)):
            rows = kept.rows.copy()
            for j in order:
                before, rows[:, j] = locate(rows).mean(), x[j]
                parts[j] += (locate(rows).mean() - before) / 24
        return parts

    def additive(X):
        return X[:, 0] ** 2 + 2 * X[:, 1]

    def interacting(X):
        return additive(X) + X[:, 0] * X[:, 1] * X[:, 2]

    for locate, n_orders, error in [(additive, 2, 1e-12), (interacting, 512, 0.1)]:
        expected = [exact(locate, x) for x in X[:5]]
        assert_allclose(kept.shapley(locate, X[:5], n_orders), expected, atol=error)


def test_stumps_give_each_column_its_own_curve():
    """Under an additive model, two rows' values differ as their predictions do."""
    data = table()
    X, y = data[COVARIATES], data[["lo", "hi"]]
    fit = make("BoostedRegressor", family="normal", bounds=None, max_depth=1).fit(X, y)
    parts = fit.shap_values(X, link=True)
    for name in COVARIATES:
        moved = fit.predict(X.assign(**{name: X[name][0]}))
        assert_allclose(parts[name] - parts[name][0], fit.predict(X) - moved, atol=1e-5)
    assert parts["(baseline)"].std() < 1e-5
    assert_allclose(fit.shap_values(X), parts, atol=1e-5)


def test_raw_columns_add_up_to_the_prediction():
    X, bands, _ = adverts(300)
    fit = make("BoostedRegressor", family="lognormal", bounds=None).fit(X, bands)
    new = adverts(20, seed=1)[0].set_axis(range(100, 120))
    parts, on_log = fit.shap_values(new), fit.shap_values(new, link=True)
    assert parts.columns.tolist() == [*X, "(baseline)"]
    assert parts.index.equals(new.index)
    assert (parts[["advert_id", "reference"]] == 0).all(axis=None)
    assert_allclose(parts.sum(axis=1), fit.predict(new))
    assert_allclose(np.exp(on_log.sum(axis=1)), fit.predict(new))
    assert_allclose(parts["(baseline)"], np.exp(on_log["(baseline)"][100]), rtol=1e-5)
    assert (np.sign(parts) == np.sign(on_log)).all(axis=None)


@pytest.mark.parametrize("name", ["BoostedRegressor", "EnsembleRegressor"])
def test_the_columns_that_matter_are_found(name):
    """y is x, plus 1 where g is "b", plus noise."""
    fit, data = fitted(maker(name)), table()
    parts = fit.shap_values(data)
    assert_allclose(parts.sum(axis=1), fit.predict(data))
    assert np.corrcoef(parts["x"], data["x"])[0, 1] > 0.8
    assert parts["g"].groupby(data["g"]).mean().idxmax() == "b"
    assert parts["(baseline)"].std() < 1e-4
    assert fit.shap_values(data[:0]).shape == (0, 5)
    assert_allclose(fit.shap_values(data[3:4]), parts[3:4], atol=1e-4)
    assert fit.importances_.idxmax() == "x"
    assert fit.importances_.sum() == pytest.approx(1)
    assert fit.feature_importances_.shape == (4,)


@pytest.mark.slow
def test_importances_are_shares_of_the_variance():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 3)), columns=list("abc"))
    y = rs.simulate.intervals(2 * X["a"] + X["b"], q=1, random_state=0)
    fit = rs.EnsembleRegressor().fit(X, y)
    assert_allclose(fit.importances_, [0.8, 0.2, 0], atol=0.06)
    assert_allclose(fit.shap_values(X[:20]).iloc[:, :3], (X - X.mean())[:20] * [2, 1, 0], atol=0.3)
    for columns in ([], ["a"]):
        few = rs.EnsembleRegressor().fit(X[columns][:60], y[:60])
        assert few.importances_.tolist() == [1] * len(columns)
        assert_allclose(few.shap_values(X[columns][:3]).sum(axis=1), few.predict(X[columns][:3]))
