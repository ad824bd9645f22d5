"""Data whose likelihood has no maximum."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from ritstats import LikelihoodRegressor
from ritstats.families import LOCATION_SCALE
from tests.likelihood.made import FORMULA, fit, positive, survey

X4 = np.arange(4.0)[:, None]


@pytest.mark.parametrize("family", LOCATION_SCALE)
def test_one_line_inside_every_interval(family):
    y = np.c_[[-1, 0, 1, 2], [1, 2, 3, 4]].astype(float)
    y = np.exp(y) if family in LOCATION_SCALE[4:] else y
    with pytest.raises(ValueError, match=r"inside every interval.*fixed_scale.*Bayesian.*LM"):
        LikelihoodRegressor(family=family).fit(X4, y)
    fixed = LikelihoodRegressor(family=family, fixed_scale=1).fit(X4, y)
    assert fixed.coef_ == pytest.approx([1])


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (X4, 2 + 3 * X4[:, 0]),
        (X4[:, :0], [7.0] * 4),
        (X4[:, :0], [[0, 5], [0, 5], [5, 10], [5, 10]]),
        (X4[:, :0], [[0, 5], [5, 10], [5, 10], [5, 10]]),
        (X4[:, :0], [[1, np.inf], [2, np.inf], [-np.inf, 3], [-np.inf, 4]]),
        (X4[:1, :0], [[0, 1]]),
    ],
    ids=["noise-free", "constant", "touching", "touching, uneven", "one-sided", "one row"],
)
def test_other_ways_for_the_scale_to_vanish(X, y):
    with pytest.raises(ValueError, match="inside every interval"):
        LikelihoodRegressor().fit(X, y)


def answers(threshold, above):
    return np.c_[np.where(above, threshold, -np.inf), np.where(above, np.inf, threshold)]


@pytest.mark.parametrize(("family", "binary"), [("normal", sm.Probit), ("logistic", sm.Logit)])
def test_one_threshold_needs_a_fixed_scale_and_is_then_a_binary_model(family, binary):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    above = X[:, 0] + rng.normal(size=200) > 0
    for threshold in (5.0, 0.0, 3 * X[:, 1]):
        with pytest.raises(ValueError, match=r"not identified.*fixed_scale"):
            LikelihoodRegressor(family=family).fit(X, answers(threshold, above))
    ours = LikelihoodRegressor(family=family, fixed_scale=1).fit(X, answers(5.0, above))
    theirs = binary(above, sm.add_constant(X)).fit(disp=0, tol=1e-12)
    assert_allclose(ours.params_ - [5, 0, 0], theirs.params, 1e-8)
    assert_allclose(ours.bse_, theirs.bse, 1e-7)


def test_varying_thresholds_identify_the_scale_unless_they_point_the_wrong_way():
    rng = np.random.default_rng(0)
    X, threshold = rng.normal(size=(300, 1)), rng.choice([-1.0, 0, 2], 300)
    above = X[:, 0] + 2 * rng.normal(size=300) > threshold
    probit = sm.Probit(above, sm.add_constant(np.c_[X, threshold])).fit(disp=0, tol=1e-12).params
    ours = LikelihoodRegressor().fit(X, answers(threshold, above))
    assert_allclose([*ours.params_, -1], probit * ours.scale_, 1e-8)
    with pytest.raises(ValueError, match=r"runs to infinity.*fixed_scale"):
        LikelihoodRegressor().fit(X, answers(threshold, ~above))


def with_open_level(level, side="hi"):
    df = survey()
    df.loc[df.g == level, ["lo", "hi"]] = (3.0, np.inf) if side == "hi" else (-np.inf, 3.0)
    return df


@pytest.mark.parametrize("cov_type", [None, "robust"])
@pytest.mark.parametrize(("side", "value"), [("hi", np.inf), ("lo", -np.inf)])
def test_a_level_that_is_always_open(side, value, cov_type):
    df = with_open_level("c", side)
    with pytest.raises(ValueError, match=r"'g\[T.c\]'.*g = c.*on_separation"):
        fit(df)
    limit = fit(df, on_separation="limit", cov_type=cov_type)
    rest = fit(df[df.g != "c"], cov_type=cov_type)
    assert limit.params_["g[T.c]"] == value
    assert np.isnan(limit.bse_["g[T.c]"])
    assert_allclose(limit.params_[:4], rest.params_, 1e-8)
    assert_allclose(limit.bse_[:4], rest.bse_, 1e-7)
    assert_allclose(
        limit.results_.t_test("x = 1").pvalue, rest.results_.t_test("x = 1").pvalue, 1e-6
    )
    assert limit.llf_ == pytest.approx(rest.llf_)
    assert limit.aic_ == pytest.approx(limit.results_.aic)
    assert "no finite estimate for 'g[T.c]'" in repr(limit.summary())

    lost = (df.g == "c").to_numpy()
    assert np.all(limit.predict(df)[lost] == value)
    assert np.all(limit.predict_probability(df, lower=3)[lost] == (value > 0))
    assert np.all(limit.impute(df)[lost] == value)
    assert np.all(limit.log_likelihood(df)[lost] == 0)
    assert limit.residuals()[lost].isna().all()
    frame = limit.predict_frame(df)
    assert_allclose(frame[~lost], rest.predict_frame(df[~lost]), 1e-7)
    assert frame["std_error"][lost].isna().all()


def test_an_open_baseline_still_gives_the_other_levels_their_predictions():
    df = positive(with_open_level("a"))
    limit = fit(df, family="weibull", on_separation="limit")
    assert limit.params_[["Intercept", "g[T.b]", "g[T.c]"]].tolist() == [np.inf, -np.inf, -np.inf]
    others = df[df.g != "a"]
    rest = fit(others, family="weibull")
    assert_allclose(limit.predict_frame(others, "mean"), rest.predict_frame(others, "mean"), 1e-7)
    assert np.all(limit.predict_mean(df[df.g == "a"], upper=50) == 50)
    assert limit.lr_test_terms().loc["x", "statistic"] == pytest.approx(
        rest.lr_test_terms().loc["x", "statistic"]
    )
    with pytest.raises(ValueError, match="no finite average"):
        limit.marginal_effects()
    assert limit.marginal_effects(what="probability", lower=20).loc["g: b - a", "estimate"] < 0


def test_an_open_level_cannot_have_a_scale_of_its_own():
    with pytest.raises(ValueError, match=r"g = c.*say nothing of their scale"):
        fit(with_open_level("c"), on_separation="limit", scale_formula="~ g")


def test_a_penalty_gives_an_open_level_a_finite_coefficient():
    assert 0 < fit(with_open_level("c"), alpha=0.01).params_["g[T.c]"] < 20


@pytest.mark.parametrize("options", [{}, {"on_separation": "limit"}, {"alpha": 1.0}])
@pytest.mark.parametrize("lower", [[1, 2, 3, 2], [-np.inf] * 4])
def test_no_row_bounds_the_outcome(options, lower):
    with pytest.raises(ValueError, match="No row is left"):
        LikelihoodRegressor(**options).fit(X4, np.c_[lower, [np.inf] * 4])


def test_a_group_whose_own_scale_vanishes_is_named():
    df = survey()
    rows = df.index[df.g == "c"]
    df.loc[rows, ["lo", "hi"]] = (2.0, 3.0)
    with pytest.raises(ValueError, match=f"scale_formula: the scale of rows {rows[0]}, {rows[1]},"):
        fit(df, "interval(lo, hi) ~ g", scale_formula="~ g")


def test_heavy_tails_with_most_rows_on_one_line():
    y = np.append(np.arange(30.0), [50, -20])
    with pytest.raises(ValueError, match="most of the exact values"):
        LikelihoodRegressor(family="student_t", df=1).fit(np.arange(32.0)[:, None], y)


def test_a_level_lost_in_a_wide_interval_is_named():
    df = survey()
    df.loc[df.g == "c", ["lo", "hi"]] = (-500.0, 500.0)
    with pytest.raises(ValueError, match=r"flat in 'g\[T.c\]',"):
        fit(df)


def test_a_failed_fit_leaves_no_old_results():
    model = fit(survey())
    with pytest.raises(ValueError, match="no finite estimate"):
        model.fit(with_open_level("c"))
    assert not hasattr(model, "llf_")
    assert vars(model) == vars(LikelihoodRegressor(FORMULA))


def has_maximum(X, lower, upper):
    """By linear programming: no direction in (b / scale, 1 / scale) raises every row."""
    X = np.column_stack([np.ones(len(X)), X])
    rows = np.vstack([np.c_[X, -lower][lower > -np.inf], np.c_[-X, upper][upper < np.inf]])
    if np.linalg.matrix_rank(rows) < rows.shape[1]:
        return False
    rows = np.vstack([rows, np.eye(rows.shape[1])[-1]])
    return linprog(-rows.sum(axis=0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun > -1e-7


def test_small_samples_are_fitted_exactly_when_a_maximum_exists():
    outcomes = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n = rng.choice([5, 8, 15])
        X = np.column_stack([rng.normal(size=n), np.arange(n) < 2])
        lower = np.floor(np.clip(X[:, 0] + 0.6 * rng.normal(size=n), -1.5, 1))
        lower, upper = np.where(lower < -1, -np.inf, lower), np.where(lower > 0, np.inf, lower + 1)
        model = LikelihoodRegressor(family=rng.choice(["normal", "logistic", "extreme_value"]))
        try:
            fitted = bool(model.fit(X, np.c_[lower, upper]))
        except ValueError as error:
            if "flat in" in str(error):  # it exists, but beyond the reach of float64
                continue
            fitted = False
        outcomes.append((fitted, has_maximum(X, lower, upper)))
    counts = pd.Series(outcomes).value_counts()
    assert set(counts.index) == {(True, True), (False, False)}
    assert counts.min() > 40
    assert counts.sum() > 195
