import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import ritstats as rs

from .drawn import FORMULA, band, curve, legend, marks, note, points, segments, ticks


def test_each_kind_of_row_has_its_own_mark():
    y = [[1, 2], [3, 3], [None, 4], [2, None], [-np.inf, np.inf], [None, None]]
    ax = rs.plots.intervals(None, np.arange(6.0)[:, None], y)
    bottom, top = ax.get_ylim()
    assert segments(ax, "interval lines").tolist() == [[[0, 1], [0, 2]]]
    assert points(ax, "exact").tolist() == [[1], [3]]
    (below,) = segments(ax, "left-censored lines")[:, :, 1]
    above, both = segments(ax, "right-censored lines")[:, :, 1]
    assert below[0] < bottom < below[1] == 4
    assert 2 == above[0] < top < above[1]
    assert both[0] < bottom < top < both[1]
    assert points(ax, "left-censored")[0].tolist() == [2, 4]
    assert points(ax, "right-censored")[0].tolist() == [3, 4]
    assert note(ax) == "rows left out: 1"


def test_arrowheads_stay_on_the_edge_when_the_limits_change():
    ax = rs.plots.intervals(None, [[0], [1]], [[1, 2], [2, None]])
    ax.set_ylim(-5, 9)
    (heads,) = marks(ax, "right-censored")
    assert_allclose(heads.get_offset_transform().transform(heads.get_offsets())[0, 1], ax.bbox.y1)
    assert segments(ax, "right-censored lines")[0, 1, 1] > 9


def test_the_curve_and_band_are_the_lognormal_quantiles(anes, lognormal):
    ax = rs.plots.intervals(lognormal, anes, x="age", level=0.8)
    age, median = curve(ax)
    location = np.c_[np.ones_like(age), age, age**2, np.full_like(age, 4)] @ lognormal.params_
    law = stats.lognorm(lognormal.scale_, scale=np.exp(location))
    assert (age.min(), age.max()) == (19, 91)
    assert_allclose(median, law.median())
    assert_allclose(band(ax), law.ppf([[0.1], [0.9]]))
    assert (note(ax), ax.get_yscale()) == ("fit at educ = 4", "log")
    assert (points(ax, "left-censored").shape[1], points(ax, "right-censored").shape[1]) == (19, 68)


def test_the_data_alone_have_no_curves_to_choose(anes):
    with pytest.raises(ValueError, match="curves of a fit"):
        rs.plots.intervals(FORMULA, anes, x="age", by="educ")


def test_ties_move_apart_but_keep_their_value(anes):
    ax = rs.plots.intervals("interval(income_lo, income_hi) ~ educ", anes)
    x, bounded = segments(ax, "interval lines")[:, 0, 0], anes[anes["income_hi"] < np.inf]
    assert len(np.unique(x)) == len(x)
    assert np.round(x).tolist() == bounded["educ"].tolist()


def test_without_a_column_the_rows_stand_at_their_predictions(anes, linear):
    rows = anes.drop_duplicates(["age", "educ"]).query("income_hi < 1e9")
    ax = rs.plots.intervals(linear, rows)
    assert_allclose(segments(ax, "interval lines")[:, 0, 0], linear.predict(rows))
    assert_allclose(*curve(ax))
    assert ax.get_xlabel() == "predicted income"


def test_counts_draw_the_same_picture_as_copies(anes):
    rows = anes[::4]
    copies = rows.loc[rows.index.repeat(rows["count"])]
    model = rs.LikelihoodRegressor(FORMULA)
    weighted = rs.plots.intervals(
        model.fit(rows, sample_weight="count"), rows, x="age", sample_weight="count"
    )
    copied = rs.plots.intervals(model.fit(copies), copies, x="age")
    assert_allclose(segments(weighted, "interval lines"), segments(copied, "interval lines"))
    assert_allclose(curve(weighted), curve(copied))
    assert note(weighted) == note(copied) != note(rs.plots.intervals(model, rows, x="age"))


def test_a_survey_weight_darkens_a_row_as_overlaid_copies_would():
    ax = rs.plots.intervals(None, [[0], [1], [2]], [[0, 1]] * 3, survey_weight=[0.5, 1.5, 0])
    light, dark = 1 - marks(ax, "interval lines")[0].get_colors()[:, 3]
    assert_allclose(dark, light**3)


def test_many_rows_are_sampled_by_weight():
    x = np.arange(100_000.0)
    ax = rs.plots.intervals(None, x[:, None], np.c_[x, x + 1], survey_weight=1 + 8 * (x % 2))
    drawn = segments(ax, "interval lines")[:, 0, 1]
    assert (len(drawn), note(ax)) == (1500, "a random 1,500 of 100,000 rows")
    assert stats.binomtest(int((drawn % 2).sum()), 1500, 0.9).pvalue > 0.001


def test_the_band_of_a_least_squares_fit_is_that_of_statsmodels(anes):
    fit = rs.LinearRegressor("income ~ age + educ", loss="mid_mse").fit(anes)
    ax = rs.plots.effect(fit, anes, x="age", at={"educ": 6}, level=0.9)
    age, estimate = curve(ax)
    ols = sm.OLS(anes["income"], sm.add_constant(anes[["age", "educ"]]))
    expected = ols.fit(cov_type="HC1", use_t=True).get_prediction(np.c_[age**0, age, 6 * age**0])
    assert_allclose(estimate, expected.predicted_mean)
    assert_allclose(band(ax), expected.conf_int(alpha=0.1).T)


def test_the_band_of_a_fit_with_a_long_factor_needs_no_full_covariance():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"x": rng.normal(size=12_000), "town": np.arange(12_000) % 2000})
    df["y"] = df.x + rng.normal(size=12_000)
    fit = rs.LinearRegressor("y ~ x + C(town)", loss="mid_mse").fit(df)
    limits = stats.t.interval(0.95, 12_000 - 2001, fit.params_.iloc[0], fit.bse_.iloc[0])
    tracemalloc.start()
    ax = rs.plots.effect(fit, df, x="x", at={"x": [0, 1, 2], "town": 0})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000**2 * 8 / 2
    assert_allclose(band(ax)[:, 0], limits, 1e-4)


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"what": "mean"}, "mean income"),
        ({"what": "mean", "upper": 1e5}, "mean of min(income, 100,000)"),
        ({"what": "quantile", "q": 0.9}, "0.9 quantile of income"),
        ({"what": "probability", "lower": 1e4, "upper": 2e4}, "P(10,000 < income ≤ 20,000)"),
    ],
)
def test_an_effect_has_a_curve_for_each_value(anes, lognormal, options, label):
    ax = rs.plots.effect(lognormal, anes, x="age", by="educ", at={"educ": [2, 7]}, **options)
    age, estimate = curve(ax, 1)
    expected = lognormal.predict_frame(pd.DataFrame({"age": age, "educ": 7}), **options)
    assert_allclose([estimate, *band(ax, 1)], expected[["estimate", "lower", "upper"]].T)
    assert (legend(ax), ax.get_ylabel()) == (["educ = 2", "educ = 7"], label)


def test_factors_get_points_at_their_own_levels(anes):
    fit = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ C(educ) + party").fit(anes)
    ax = rs.plots.effect(fit, anes, x="party")
    expected = fit.predict_frame(pd.DataFrame({"party": ticks(ax.xaxis), "educ": 4}))
    assert_allclose(segments(ax, "band")[:, :, 1], expected[["lower", "upper"]])
    ax = rs.plots.effect(fit, anes, x="educ")
    assert curve(ax)[0].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert note(ax).startswith("at party = left;")


def test_a_multilevel_effect_is_the_average_over_groups_unless_one_is_named(anes, multilevel):
    new = rs.plots.effect(multilevel, anes, x="age")
    known = rs.plots.effect(multilevel, anes, x="age", at={"PID": 6})
    rows = pd.DataFrame({"age": curve(known)[0], "educ": 4, "PID": 6})
    assert_allclose(curve(known)[1], multilevel.predict(rows))
    assert note(new) == "at educ = 4, the average over PID; 95% credible band"
    assert_allclose(band(new), multilevel.for_groups("average").predict_frame(rows).iloc[:, 2:].T)
    assert multilevel.on_new_group == "raise"


def test_an_offset_is_held_like_a_covariate(anes):
    rows = anes.assign(shift=1000.0 * anes["selfLR"])
    fit = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ age").fit(rows, offset="shift")
    age, estimate = curve(rs.plots.effect(fit, rows, x="age"))
    assert_allclose(estimate, fit.intercept_ + fit.coef_ * age + 4000)
    with pytest.raises(ValueError, match="offset='its column'"):
        rs.plots.effect(fit.fit(rows, offset=rows["shift"]), rows, x="age")


def test_a_fit_without_errors_says_so(anes):
    fit = rs.LikelihoodRegressor(FORMULA, alpha=0.1).fit(anes)
    ax = rs.plots.effect(fit, anes, x="age")
    assert note(ax).endswith("no standard errors")
    assert not marks(ax, "band")


def test_pipelines_searches_and_other_libraries(anes):
    X, y = anes[["age", "educ"]].to_numpy(), anes[["income_lo", "income_hi"]]
    pipeline = make_pipeline(PolynomialFeatures(include_bias=False), rs.LikelihoodRegressor())
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": [2]}, cv=2).fit(X, y)
    forest = RandomForestRegressor(3, random_state=0).fit(X, anes["income_lo"])
    ax = rs.plots.intervals([search, forest], X, y, x=0)
    for j, fit in enumerate([search, forest]):
        age, estimate = curve(ax, j)
        assert_allclose(estimate, fit.predict(np.c_[age, 4 * age**0]))
    assert legend(ax)[-2:] == ["Likelihood (normal)", "RandomForest"]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("x0", "income")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "ages"}, "Did you mean 'age'"),
        ({"x": "vote"}, "does not use 'vote'; it uses 'age', 'educ'"),
        ({"x": "age", "at": {"educ": [1, 2]}}, "Pass by='educ'"),
        ({"x": "age", "at": {"age": []}}, "no value of 'age'"),
        ({"x": "age", "at": {"age": ["old"]}}, r"at\['age'\]"),
        ({"x": "age", "by": "age"}, "both 'age'"),
        ({"x": "age", "what": "mean"}, "LinearRegressor predicts a point"),
        ({"x": "age", "level": 95}, "level must be"),
    ],
)
def test_refusals(anes, linear, options, message):
    with pytest.raises(ValueError, match=message):
        rs.plots.effect(linear, anes, **options)


def test_an_effect_takes_the_data_as_score_does(anes):
    X, y = anes[["age", "educ"]], anes[["income_lo", "income_hi"]]
    fit = rs.LikelihoodRegressor().fit(X, y)
    ax, without_y = rs.plots.effect(fit, X, y, x="age"), rs.plots.effect(fit, X, x="age")
    assert_allclose(curve(ax), curve(without_y))
    assert ax.get_ylabel() == "median income"


@pytest.mark.parametrize("as_text", [False, True])
def test_a_date_is_an_axis_and_is_held_at_its_median(as_text):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(np.arange(0, 1010, 10), "D")
    X = pd.DataFrame({"day": days.strftime("%d/%m/%Y") if as_text else days, "z": rng.random(101)})
    y = np.arange(101.0) + rng.normal(size=101)
    fit = rs.TreeRegressor(max_depth=3).fit(X, y)
    ax = rs.plots.effect(fit, X, y, x="day")
    places, values = ax.lines[0].get_data()
    assert_allclose(values[[0, -1]], fit.predict(X)[[0, -1]])
    assert ax.xaxis.get_major_formatter().format_data_short(places[0]).startswith("2021-01-01")
    assert "2022-05-16" in note(rs.plots.intervals(fit, X, y, x="z"))


def test_a_sparse_matrix_is_drawn_as_its_dense_twin():
    X = sparse.random_array((80, 3), density=0.5, rng=0)
    fit = rs.TreeRegressor(max_depth=3).fit(X, y := X @ np.ones(3))
    drawn = [curve(rs.plots.intervals(fit, each, y, x=1)) for each in (X, X.toarray())]
    assert_allclose(*drawn)
