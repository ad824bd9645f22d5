"""Comparisons on raw tables, and against regressors of the midpoints."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ritstats as rs
from ritstats.experiments import MidpointRegressor, compare
from ritstats.prediction.end_brackets import close_open_ends

from ..columns.adverts import adverts

INF = np.inf


def banded(n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    band = np.searchsorted([-2, -1, 0, 2], X @ [1, 0.5] + rng.normal(size=n))
    edges = np.array([-INF, -2, -1, 0, 2, INF])
    return X, np.c_[edges[band], edges[band + 1]], np.array([-2.5, -1.5, -0.5, 1, 3])[band]


@pytest.mark.parametrize(
    ("given", "closed"),
    [
        ([[-INF, 5], [5, 20], [20, 50], [50, INF]], [[0, 5], [5, 20], [20, 50], [50, 80]]),
        ([[-INF, -5], [-5, 5], [-INF, INF]], [[-15, -5], [-5, 5], [-INF, INF]]),
        ([[-INF, 3], [4, INF]], [[3, 3], [4, 4]]),
    ],
)
def test_an_open_bracket_is_as_wide_as_its_neighbour(given, closed):
    assert np.array(close_open_ends(rs.Intervals(*np.array(given).T))).tolist() == closed


def test_baselines_survive_open_bands():
    X, y, midpoints = banded()
    y[0], fold = (-INF, INF), np.arange(200) % 4
    models = {
        "two columns": LinearRegression(),
        "raw": MidpointRegressor(regressor=LinearRegression()),
        "one column": make_pipeline(StandardScaler(), BayesianRidge()),
    }
    table = compare((X, y), models, metrics=["lm"], cv=fold, survey_weight=2.0).set_index("model")
    held_out = cross_val_predict(
        LinearRegression(), X[1:], midpoints[1:], cv=PredefinedSplit(fold[1:])
    )
    expected = rs.losses.lm(held_out, *y[1:].T).sum() / 200
    assert_allclose(table.loc[["two columns", "raw"], "estimate"], expected)
    assert table.loc["one column", "estimate"] == pytest.approx(expected, rel=0.02)


def test_another_class_still_gets_the_open_ends():
    class ShareOpen(BaseEstimator):
        def fit(self, X, y):
            self.share_ = np.isinf(y).mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.share_)

    X, y, _ = banded()
    table = compare((X, y), [ShareOpen()], metrics={"mean": lambda prediction, *_: prediction})
    assert table["estimate"].item() == pytest.approx(np.isinf(y).mean())


def test_the_log_likelihood_leads_where_it_ranks_the_models():
    X, y, _ = banded()
    normal, logistic = (rs.LikelihoodRegressor(family=name) for name in ("normal", "logistic"))
    models = {"normal": normal, "line": LinearRegression(), "logistic": logistic}
    table = compare((X, y), models, cv=2)
    assert table["metric"].tolist()[:3] == ["log_likelihood", "log_likelihood", "lm_squared"]
    assert table["estimate"][0] > table["estimate"][1]
    assert compare((X, y), models, cv=2, reference="line")["metric"][0] == "lm_squared"
    assert compare((X, y), [normal, LinearRegression()], cv=2)["metric"][0] == "lm_squared"


def test_raw_and_sparse_tables():
    table, bands, _ = adverts(300)
    models = {
        "boosting": rs.BoostedRegressor(learning_rate=0.5, max_depth=2),
        "midpoints": MidpointRegressor(regressor=BayesianRidge()),
    }
    for X in (table, sparse.random_array((300, 150), density=0.05, rng=0)):
        found = compare((X, bands), models, cv=2)
        assert (found["n_rows"] == 300).all()
        assert np.isfinite(found["estimate"]).all()
        assert len(found) == 7
