"""The estimator's contract: its input, its arguments and scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import ritstats as rs
from ritstats import LikelihoodRegressor
from tests.likelihood import made
from tests.likelihood.made import FORMULA, LAWS, fit, positive, survey

DF = survey()
WITHOUT_MAXIMUM = [
    "check_regressors_no_decision_function",
    "check_sample_weight_equivalence_on_dense_data",
    "check_sample_weights_not_overwritten",
    "check_sample_weights_shape",
]


def expected_failures(model):
    """The second model below passes the checks whose data have no plain maximum."""
    reason = "its data are noise-free or rank-deficient"
    failures = dict.fromkeys([] if model.alpha else WITHOUT_MAXIMUM, reason)
    return failures | {
        "check_estimators_empty_data_messages": "no columns means an intercept alone"
    }


@parametrize_with_checks(
    [LikelihoodRegressor(), LikelihoodRegressor(alpha=0.01, fixed_scale=1.0)],
    expected_failed_checks=expected_failures,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def assert_same(one, other, rtol=1e-7):
    assert_allclose(one.results_.params, other.results_.params, rtol)
    assert_allclose(one.results_.bse, other.results_.bse, rtol)


def test_exact_rows_give_least_squares():
    model = LikelihoodRegressor().fit([[0], [1], [2], [3]], [1, 3, 2, 5])
    assert_allclose([model.intercept_, *model.coef_, model.scale_**2], [1.1, 1.1, 2.7 / 4])


def test_missing_ends_are_open_and_no_row_is_dropped():
    model = LikelihoodRegressor().fit(np.empty((3, 0)), np.c_[[np.nan, 50, 100], [50, 100, np.nan]])
    assert model.intercept_ == pytest.approx(75)
    assert model.llf_ == pytest.approx(3 * np.log(1 / 3))
    assert (
        model.summary().facts["Rows"]
        == "3 (1 interval-censored, 1 left-censored, 1 right-censored)"
    )


def test_rows_without_information_change_nothing():
    extra = pd.concat([DF, DF.head(20).assign(lo=-np.inf, hi=np.inf)])
    assert_same(fit(extra), fit(DF))


def test_a_log_family_opens_a_lower_bound_of_zero():
    X, upper = np.empty((4, 0)), [1, 2, 3, 4]
    model = LikelihoodRegressor(family="lognormal").fit(X, np.c_[[0, 1, 2, 3], upper])
    logged = LikelihoodRegressor().fit(X, np.c_[[-np.inf, *np.log([1, 2, 3])], np.log(upper)])
    assert_same(model, logged)
    assert model.summary().facts["Rows"] == "4 (3 interval-censored, 1 left-censored)"
    for row in ([0, 0], [-3, -1]):
        with pytest.raises(ValueError, match="0 or less in row 2"):
            model.fit(X, [[1, 2], [2, 3], row, [4, 6]])


@pytest.mark.parametrize("family", LAWS)
def test_a_far_origin_of_x_changes_nothing(family):
    x, lower = np.array([[0.0], [60], [180], [570], [960], [1010]]), np.array([1, 4, 2, 7, 5, 9])
    y = np.c_[lower, lower + 1]
    near, far = (LikelihoodRegressor(family=family).fit(x + at, y) for at in (0, 1.57e9))
    assert_allclose([far.coef_[0], far.bse_["x0"]], [near.coef_[0], near.bse_["x0"]], 1e-9)
    assert_allclose(far.predict_frame(x + 1.57e9), near.predict_frame(x), 1e-8)
    assert_allclose(far.marginal_effects(), near.marginal_effects(), 1e-5)


@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e9), (-1, 0)])
@pytest.mark.parametrize("options", [{}, {"scale_formula": "~ z"}, {"cov_type": "robust"}])
def test_units_and_origin_of_the_target_change_nothing(unit, origin, options):
    ends = np.sort(DF[["lo", "hi"]].to_numpy() * unit + origin, axis=1)
    plain, moved = fit(DF, **options), fit(DF.assign(lo=ends[:, 0], hi=ends[:, 1]), **options)
    assert_allclose(moved.coef_ / unit, plain.coef_, 1e-5)
    assert_allclose(moved.bse_ / abs(unit), plain.bse_, 1e-6)
    errors = moved.predict_frame(DF, "mean")["std_error"] / abs(unit)
    assert_allclose(errors, plain.predict_frame(DF, "mean")["std_error"], 1e-6)


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize("fixed_scale", [None, 0.5])
def test_a_huge_number_in_place_of_an_open_end(family, fixed_scale):
    options = {"family": family, "fixed_scale": fixed_scale}
    assert_same(fit(DF.replace({np.inf: 1e12, -np.inf: -1e12}), **options), fit(DF, **options))


def test_collinear_columns_need_a_penalty():
    X, y = DF[["x", "z"]].assign(twin=DF.x, flat=3.0), DF[["lo", "hi"]]
    with pytest.raises(ValueError, match="'flat' is constant"):
        LikelihoodRegressor().fit(X, y)
    with pytest.raises(ValueError, match="'x', 'twin' are collinear"):
        LikelihoodRegressor().fit(X.drop(columns="flat"), y)
    params = LikelihoodRegressor(alpha=0.01).fit(X, y).params_
    assert params["x"] == pytest.approx(params["twin"])
    assert params["flat"] == 0


@pytest.mark.parametrize("width", [0, 1])
def test_more_columns_than_rows_need_a_penalty(width):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(15, 40))
    y = np.c_[3 * X[:, 0], 3 * X[:, 0] + width]
    with pytest.raises(ValueError, match="more coefficients"):
        LikelihoodRegressor().fit(X, y)
    assert LikelihoodRegressor(alpha=0.01).fit(X, y).score(X, y) > 0.99


def test_ridge_on_exact_rows_is_ordinary_ridge():
    X, y = StandardScaler().fit_transform(DF[["x", "z"]]), DF.x + DF.w
    ours, theirs = LikelihoodRegressor(alpha=0.3).fit(X, y), Ridge(0.3 * len(X)).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), 1e-9)
    singular = np.linalg.svd(X, compute_uv=False) ** 2
    effective = 2 + np.sum(singular / (singular + 0.3 * len(X)))
    assert ours.aic_ == pytest.approx(2 * effective - 2 * ours.llf_)


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize("alpha", [0, 0.2])
def test_the_fit_minimises_the_stated_objective(family, alpha):
    X, weight = made.design(DF), DF.w.to_numpy()
    spread = np.sqrt(np.diag(np.cov(X[:, 1:].T, fweights=weight, ddof=0)))

    def loss(p):
        log_scale = p[5] + p[6] * DF.z.to_numpy()
        rows = made.row_log_likelihood(
            family, DF.lo.to_numpy(), DF.hi.to_numpy(), X @ p[:5], np.exp(log_scale)
        )
        slopes = p[1:5] * spread / np.exp(np.average(log_scale, weights=weight))
        return alpha / 2 * slopes @ slopes - np.average(rows, weights=weight)

    model = fit(
        DF, family=family, alpha=alpha, scale_formula="~ z", fit_options={"sample_weight": "w"}
    )
    found = np.append(model.params_, model.scale_params_)
    assert_allclose(found, made.minimise(loss, found + 0.02), atol=2e-6)
    assert model.llf_ == pytest.approx(weight @ model.log_likelihood(DF))


def test_a_list_of_alphas_is_cross_validated():
    alphas, folds = [10.0, 0.1, 0.001, 0.0], KFold(4)
    model = fit(DF, alpha=alphas, cv=folds)
    scoring = {"scoring": rs.log_likelihood_scorer, "cv": folds}
    losses = [
        -cross_val_score(LikelihoodRegressor(FORMULA, alpha=a), DF, **scoring).mean()
        for a in alphas
    ]
    assert_allclose(model.cv_results_["loss"], losses, 1e-8)
    assert model.alpha_ == alphas[np.argmin(losses)]
    assert_allclose(model.params_, fit(DF, alpha=model.alpha_).params_)


def test_a_penalised_fit_gives_no_errors():
    model = fit(DF, alpha=0.1)
    assert list(model.summary().table.columns) == ["estimate"]
    refusals = [lambda: model.bse_, lambda: model.results_.bse, lambda: model.predict_frame(DF)]
    for ask in [*refusals, model.lr_test]:
        with pytest.raises(ValueError, match="penalised fit has no"):
            ask()


def test_count_weights_equal_copies():
    for options in ({}, {"cov_type": "robust"}, {"scale_formula": "~ g"}):
        weighted = fit(DF, fit_options={"sample_weight": "w"}, **options)
        copied = fit(DF.loc[DF.index.repeat(DF.w)], **options)
        assert_same(weighted, copied)
        assert_allclose([weighted.llf_, weighted.bic_], [copied.llf_, copied.bic_])
        assert_allclose(weighted.marginal_effects(), copied.marginal_effects(), 1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        lambda df: df.convert_dtypes(),
        lambda df: df.convert_dtypes(dtype_backend="pyarrow"),
        lambda df: df.astype({"g": pd.CategoricalDtype(["a", "b", "unused", "c"])}),
        lambda df: df.sample(frac=1, random_state=0).set_axis([7] * len(df)),
        pl.from_pandas,
    ],
    ids=["nullable", "arrow", "unused level", "repeated index", "polars"],
)
def test_other_frames_give_the_same_fit(convert):
    df = DF.replace([np.inf, -np.inf], np.nan)
    model, plain = fit(convert(df), scale_formula="~ g"), fit(DF, scale_formula="~ g")
    assert_same(model, plain)
    assert_allclose(model.marginal_effects(), plain.marginal_effects(), 1e-5)
    assert_allclose(model.predict(DF[["g", "w", "z", "x"]]), plain.predict(DF))


def test_odd_column_names_stay_names():
    X = DF[["x", "z", "w"]].set_axis(["a b", "x+y", "I(1+1)"], axis=1)
    model = LikelihoodRegressor().fit(X, DF[["lo", "hi"]])
    assert list(model.marginal_effects().index) == list(model.lr_test_terms().index) == list(X)
    assert model.results_.t_test("x+y = 0").effect == pytest.approx(model.params_["x+y"])


def test_missing_values_and_new_levels():
    holes = DF.assign(x=DF.x.mask(DF.index == 3), w=DF.w.mask(DF.index == 5))
    with pytest.raises(ValueError, match="column 'x' in row 3"):
        fit(holes)
    model = fit(holes, missing="drop", scale_formula="~ w")
    complete = fit(holes.dropna(), scale_formula="~ w")
    assert_same(model, complete)
    assert_allclose(model.marginal_effects(), complete.marginal_effects())
    assert "2 with missing values" in repr(model.summary())
    for values in (model.impute(holes), model.residuals(), model.predict_frame(holes)["upper"]):
        assert np.flatnonzero(np.isnan(values)).tolist() == [3, 5]
    with pytest.raises(ValueError, match="'g' has the new level 'd'"):
        model.predict(DF.assign(g="d"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "gaussian"}, "Choose one of"),
        ({"df": 3}, "df belongs to"),
        ({"fixed_scale": 0}, "fixed_scale must be"),
        ({"fixed_scale": 1, "scale_formula": "~ x"}, "not both"),
        ({"scale_formula": "~ x + I(2 * x)"}, "In scale_formula: .* collinear"),
        ({"scale_formula": "~ 0"}, "no terms"),
        ({"alpha": -1}, "alpha must be"),
        ({"on_separation": "drop"}, "on_separation must be"),
        ({"cov_type": "HC3"}, "cov_type must be"),
        ({"cov_type": "cluster"}, "needs the groups"),
        ({"cov_type": "nonrobust", "fit_options": {"cluster": "town"}}, "ignores clusters"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fit(DF, **options)


def test_an_unfitted_model_says_so():
    model = LikelihoodRegressor(FORMULA)
    for ask in (model.summary, model.residuals, model.lr_test, lambda: model.predict_mean(DF)):
        with pytest.raises(NotFittedError):
            ask()


def test_grid_search_in_a_pipeline_finds_the_family():
    df = positive(survey(600, family="extreme_value"))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LikelihoodRegressor()),
        {"likelihoodregressor__family": ["normal", "lognormal", "weibull"]},
        scoring=rs.log_likelihood_scorer,
    )
    search.fit(df[["x", "z"]], rs.Intervals(df.lo, df.hi))
    assert search.best_params_ == {"likelihoodregressor__family": "weibull"}


def test_pickling_keeps_the_fit_and_no_unused_column():
    model = fit(DF.assign(secret="swordfish"), scale_formula="~ g", fit_options={"cluster": "town"})
    stored = pickle.dumps(model)
    assert b"swordfish" not in stored
    assert_allclose(pickle.loads(stored).predict_frame(DF), model.predict_frame(DF))
    assert_allclose(pickle.loads(pickle.dumps(model.results_)).bse, model.results_.bse)


def test_the_fit_loads_no_compiler_or_solver():
    code = (
        "import sys, ritstats as rs;"
        "rs.LikelihoodRegressor().fit([[0], [1], [2], [3]], [1, 3, 2, 5]).summary();"
        "print(*{'cvxpy', 'jax', 'numba', 'statsmodels'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
