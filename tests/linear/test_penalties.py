"""Penalties, their cross-validated path, and constraints."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import Bounds, LinearConstraint
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import GridSearchCV, KFold

import ritstats as rs
from tests.linear.plain import make_data, plain_optimum, plain_problem, value_at


def test_elastic_net_equals_scikit_learn_with_exact_zeros():
    X, bounds = make_data("plain", 200, 9, seed=0)
    fit = rs.LinearRegressor(loss="mid_mse", alpha=0.4, l1_ratio=0.7).fit(X, bounds)
    theirs = ElasticNet(alpha=0.2, l1_ratio=0.7, tol=1e-14).fit(X / X.std(0), bounds.mean(1))
    assert_allclose(fit.coef_ * X.std(0), theirs.coef_, atol=1e-10)
    assert (fit.coef_ == 0).tolist() == (theirs.coef_ == 0).tolist()
    assert (fit.coef_ == 0).any()


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
def test_a_penalty_copes_with_constant_duplicated_and_too_many_columns(loss, l1_ratio):
    X, bounds = make_data("plain", 20, 30, seed=0)
    X[:, 1], X[:, 2] = X[:, 0], 0.1
    options = {"loss": loss, "alpha": 0.02, "l1_ratio": l1_ratio}
    fit = rs.LinearRegressor(**options).fit(X, bounds)
    total, params = plain_problem(X, bounds, **options)
    assert value_at(total, params, fit.params_) <= plain_optimum(total) + 1e-8
    assert fit.coef_[2] == 0
    assert fit.coef_[0] == pytest.approx(fit.coef_[1], abs=1e-5)


def test_the_path_equals_separate_fits_and_a_grid_search():
    X, bounds = make_data("plain", 120, 12, seed=3)
    alphas, folds = [0, 0.003, 0.03, 0.3], KFold(4)
    fit = rs.LinearRegressor(alpha=alphas, cv=folds).fit(X, bounds)
    for alpha in alphas:
        alone = rs.LinearRegressor(alpha=alpha).fit(X, bounds)
        assert_allclose(fit.path_.loc[alpha], alone.params_, atol=1e-9)
    search = GridSearchCV(rs.LinearRegressor(), {"alpha": alphas}, cv=folds)
    search.set_params(scoring=rs.metrics.lm_scorer).fit(X, bounds)
    assert_allclose(fit.cv_results_["loss"][alphas], -search.cv_results_["mean_test_score"])
    assert fit.alpha_ == search.best_params_["alpha"]
    assert_allclose(fit.params_, fit.path_.loc[fit.alpha_])
    assert "by cross-validation" in str(fit.summary())


def test_folds_keep_clusters_whole():
    # Each cluster has its own level and indicator, which only a leaking fold could exploit.
    cluster = np.repeat(np.arange(10), 10)
    X, y = np.eye(10)[cluster], np.random.default_rng(0).normal(size=10)[cluster]
    model = rs.LinearRegressor(alpha=[0.001, 1])
    assert model.fit(X, y).cv_results_["loss"][0.001] < 1e-8
    assert model.fit(X, y, cluster=cluster).cv_results_["loss"][0.001] > 0.1


@pytest.mark.parametrize(
    "name", ["H3K4me3_PGP_immune_PDPA", "H3K27ac-H3K4me3_TDHAM_BP_FPOP", "neuroblastomaProcessed"]
)
@pytest.mark.parametrize("loss", ["lm", "lm_squared"])
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # of the plain problem
def test_real_sets_with_open_ends(name, loss, shared_data):
    folder = shared_data / "intervals/mmit" / name
    X, bounds = pd.read_csv(folder / "features.csv"), pd.read_csv(folder / "targets.csv")
    options = {"loss": loss, "margin": 1.0, "alpha": 0.01}
    fit = rs.LinearRegressor(**options).fit(X, bounds)
    assert fit.score(X, bounds) > 0.3
    X, bounds = X.to_numpy()[:900], bounds[:900]  # the plain problem is slow on more
    fit = rs.LinearRegressor(**options).fit(X, bounds)
    spread = np.where(np.ptp(X, axis=0) > 0, X.std(0), np.inf)
    total, params = plain_problem((X - X.mean(0)) / spread, bounds, **options)
    ours = np.append(fit.predict(X).mean(), fit.coef_ * X.std(0))
    assert value_at(total, params, ours) == pytest.approx(plain_optimum(total), abs=1e-8)
    with pytest.raises(ValueError, match="constant"):
        rs.LinearRegressor(loss=loss).fit(X, bounds)


@pytest.mark.parametrize("loss", ["lm", "mid_mse", "in"])
@pytest.mark.parametrize(
    "constraints",
    [
        ["1e-1 <= x0 <= 0.2", "x1 + 2 * x2 = 1", "Intercept - x2 >= 400"],
        [{"x0": (0.1, 0.2)}, "`x1` == 1 - 2*x2", "x2 + 400 ≤ Intercept"],
        [
            Bounds([0.1, -np.inf, -np.inf], [0.2, np.inf, np.inf]),
            LinearConstraint([[0, 0, 1, 2], [1, 0, 0, -1]], [1, 400], [1, np.inf]),
        ],
    ],
)
def test_constraints(loss, constraints):
    X, bounds = make_data("plain", 300, 3, seed=4)
    X, bounds = X * [1, 30, 2] + 2, 10 * bounds + 300
    fit = rs.LinearRegressor(loss=loss, constraints=constraints).fit(X, bounds)
    total, b = plain_problem(X, bounds, loss=loss)
    rules = [b[1] >= 0.1, b[1] <= 0.2, b[2] + 2 * b[3] == 1, b[0] - b[3] >= 400]
    best = plain_optimum(total, rules)
    assert value_at(total, b, fit.params_) == pytest.approx(best, rel=1e-8)
    assert max(rule.violation() for rule in rules) < 1e-9
    assert 0.1 <= fit.coef_[0] <= 0.2


def test_a_term_whose_name_looks_like_a_constraint():
    data = pd.DataFrame({"mic": ["<=2", ">=8"] * 3, "y": [0.0, 5] * 3})
    fit = rs.LinearRegressor("y ~ mic", constraints="mic[T.>=8] <= 2").fit(data)
    assert fit.coef_[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (["x0 >= 1", "x0 + x1 <= 0", "x1 >= 0"], "No coefficients satisfy"),
        ("age >= 0", "Cannot read.*'x0', 'x1'"),
        ("x0 * x1 = 1", "Cannot read"),
        ("x0 > 0", "Cannot read"),
        ("x0 >= 0, x1 >= 0", "in a list"),
        ({"age": (0, 1)}, "No term is called 'age'"),
        ({"x0": (1, 0)}, "lower limit"),
        (LinearConstraint([[1] * 5], 0, 1), "5 columns"),
        (3, "Cannot read"),
    ],
)
def test_bad_constraints(constraints, cause):
    with pytest.raises(ValueError, match=cause):
        rs.LinearRegressor(constraints=constraints).fit(*make_data("plain", 30, 2, seed=0))


def test_a_lasso_path_over_columns_that_are_collinear_but_for_their_rounding(shared_data):
    folder = shared_data / "intervals/mmit/H3K27ac-H3K4me3_TDHAM_BP_FPOP"
    X, bounds, fold = (pd.read_csv(folder / f"{n}.csv") for n in ("features", "targets", "folds"))
    rows = fold.iloc[:, 0] != 1
    X, bounds, options = X[rows], bounds[rows], {"loss": "lm_squared", "margin": 1}
    fit = rs.LinearRegressor(alpha=np.geomspace(0.3, 0.001, 6), cv=4, **options).fit(X, bounds)
    varies = (X.nunique() > 1).to_numpy()
    X = X.to_numpy()[:, varies]
    total, params = plain_problem((X - X.mean(0)) / X.std(0), bounds, alpha=fit.alpha_, **options)
    found = np.append(fit.intercept_ + X.mean(0) @ fit.coef_[varies], fit.coef_[varies] * X.std(0))
    assert value_at(total, params, found) == pytest.approx(plain_optimum(total), rel=1e-7)
