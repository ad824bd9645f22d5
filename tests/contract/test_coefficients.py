"""What holds exactly for the coefficients of the fits that involve no chance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from tests.contract.models import FORMULA


@pytest.mark.parametrize(("shift", "stretch"), [(1.57e9, 1), (0, 1e-12), (-3e15, 1e9)])
def test_units_and_origins_do_not_matter(exact_model, shift, stretch):
    x = np.array([[0.0], [60], [180], [570], [960], [1010]])
    bounds = np.array([[1.0], [4], [2], [7], [5], [9]]) + np.array([0, 1])
    plain = exact_model().fit(x - x.mean(), bounds)
    moved = exact_model().fit(shift + stretch * x, bounds)
    assert_allclose(moved.coef_ * stretch, plain.coef_, rtol=1e-9)
    assert_allclose(moved.bse_["x0"] * stretch, plain.bse_["x0"], rtol=1e-7)
    assert_allclose(moved.predict(shift + stretch * x), plain.predict(x - x.mean()), rtol=1e-8)
    rescaled = exact_model().fit(x, shift + stretch * bounds)
    assert_allclose(rescaled.coef_ / stretch, plain.coef_, rtol=1e-8)
    assert_allclose(rescaled.bse_["x0"] / stretch, plain.bse_["x0"], rtol=1e-7)


def test_raw_powers_of_a_year_equal_orthogonal_ones(exact_model, data):
    data["year"] = 1950 + data["k"] / 2
    raw = exact_model("interval(lo, hi) ~ year + I(year**2) + I(year**3)").fit(data)
    orthogonal = exact_model("interval(lo, hi) ~ poly(year, 3)").fit(data)
    assert_allclose(raw.predict(data), orthogonal.predict(data), atol=1e-6)


def test_rank_deficiency_names_the_columns(exact_model, data):
    target = data[["lo", "hi"]]
    for X, cause in [
        (data[["x"]].assign(one=0.1), "'one' is constant"),
        (data[["x", "k"]].assign(twin=data["x"]), "'x', 'twin' are collinear"),
        (data[["x", "k", "flag"]].assign(rest=1 - data["flag"]), "'flag', 'rest' are collinear"),
        (np.random.default_rng(0).normal(size=(90, 95)), r"more coefficients \(96\) than rows"),
    ]:
        with pytest.raises(ValueError, match=cause):
            exact_model().fit(X, target)
    assert np.isfinite(exact_model(alpha=0.1).fit(data[["x", "x"]].to_numpy(), target).coef_).all()


@pytest.mark.parametrize("term", ["I(x - x.mean())", "I(k > np.median(k))", "C(k > k.mean())"])
def test_a_term_that_reads_other_rows_cannot_predict(exact_model, data, term):
    fit = exact_model(f"interval(lo, hi) ~ {term}").fit(data)
    with pytest.raises(ValueError, match=r"depends on the other rows.*center\(\)"):
        fit.predict(data.head())


def test_rowwise_code_and_logic(exact_model, data):
    data["flag"] = data["flag"] == 1
    terms = "I(~flag & (x > 0)) + np.where(x > 1, 1, 0) + x.abs() + g.str.upper()"
    fit = exact_model(f"interval(lo, hi) ~ {terms}").fit(data)
    X = data[["g"]].assign(a=~data["flag"] & (data["x"] > 0), b=data["x"] > 1, c=data["x"].abs())
    assert_allclose(
        fit.predict(data.head()), exact_model().fit(X, data[["lo", "hi"]]).predict(X.head())
    )


def test_folds_split_counts_and_number_the_rows_as_given(exact_model, data):
    table = pd.DataFrame({"g": np.repeat([0, 1], 5), "lo": [20, 30, 40, 50, 60] * 2})
    counts = np.array([100, 300, 700, 600, 300, 50, 250, 600, 700, 400])
    options = {"loss": "mid_mse"} if exact_model.name == "LinearRegressor" else {}
    tuned = exact_model("interval(lo, lo + 10) ~ g", alpha=[0.01, 100], **options)
    assert tuned.fit(table, sample_weight=counts).alpha_ == 0.01

    data.loc[3, "x"], fold = np.nan, np.arange(90) % 3
    tuned = exact_model(FORMULA, alpha=[0.01, 1], missing="drop")
    expected = (
        tuned.set_params(cv=PredefinedSplit(np.delete(fold, 3))).fit(data.drop(3)).cv_results_
    )
    for cv in (PredefinedSplit(fold), list(PredefinedSplit(fold).split())):
        assert_allclose(tuned.set_params(cv=cv).fit(data).cv_results_, expected)


def test_neither_row_order_nor_small_integers_matter(exact_model, data):
    formula, other = (
        f"{FORMULA} + I(k**2)",
        data.sample(frac=1, random_state=0).astype({"k": "int8"}),
    )
    expected = exact_model(formula).fit(data).params_
    pd.testing.assert_series_equal(exact_model(formula).fit(other).params_, expected)


def test_a_factor_with_one_level_is_named(exact_model, data):
    with pytest.raises(ValueError, match="'g' is constant"):
        exact_model(FORMULA).fit(data.assign(g="a"))


def test_a_penalty_can_be_searched_for_and_its_fit_displays(exact_model, data):
    search = GridSearchCV(exact_model(FORMULA), {"alpha": [0.01, 50]}, cv=3, error_score="raise")
    assert search.fit(data, sample_weight="w").best_params_ == {"alpha": 0.01}
    assert exact_model.name in search.best_estimator_._repr_html_()
    assert "params_" in dir(search.best_estimator_)
