import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs

from .drawn import FORMULA, band, curve, legend, marks, note, points, segments


def trend(ax):
    """The places, means and half-widths of the error bars."""
    line, _, (bars,) = ax.containers[0]
    return *line.get_xydata().T, np.ptp(np.array(bars.get_segments())[:, :, 1], axis=1) / 2


@pytest.fixture(scope="module")
def skewed():
    """Weibull outcomes in five wide brackets."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 1))
    y = np.exp(X[:, 0] / 2) * rng.weibull(1.5, len(X))
    return X, y, rs.simulate.brackets(y, [0, 0.3, 0.7, 1.2, 2.5, np.inf])


def test_quantile_residuals_are_those_of_the_estimator(anes, lognormal):
    rows = anes.assign(row=anes.index)
    ax = rs.plots.residuals(lognormal, rows, x="row", random_state=3)
    expected = lognormal.residuals("quantile", random_state=3)
    for gid, count in [("residual", 857), ("left-censored", 19), ("right-censored", 68)]:
        row, score = points(ax, gid)
        assert len(row) == count
        assert_allclose(score, expected[row.astype(int)], atol=1e-9)


def test_the_trend_is_the_mean_generalised_residual(anes, lognormal):
    educ, mean, half = trend(rs.plots.residuals(lognormal, anes, x="educ", level=0.9))
    groups = (lognormal.residuals() / lognormal.scale_).groupby(anes["educ"])
    assert educ.tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert_allclose([mean, half], [groups.mean(), stats.norm.ppf(0.95) * groups.sem()], atol=1e-9)


@pytest.mark.parametrize("edges", [None, [-1, -0.5, 0, 0.5, 1]])
def test_residuals_are_normal_where_the_law_has_mass_on_its_bounds(edges):
    pytest.importorskip("xgboost")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1))
    y = np.clip(X[:, 0] + rng.normal(size=600), -1, 1)
    y = y if edges is None else rs.simulate.brackets(y, edges)
    fit = rs.BoostedRegressor(bounds=(-1, 1), max_depth=1, learning_rate=0.3).fit(X, y)
    assert stats.kstest(points(rs.plots.residuals(fit, X, y), "residual")[1], "norm").pvalue > 0.01


def test_a_row_far_in_the_tail_keeps_its_digits():
    fit = rs.LikelihoodRegressor(fixed_scale=1).fit([[-1], [1], [-1], [1]], [-1, -1, 1, 1])
    ax = rs.plots.residuals(fit, [[0], [1]], [[20, 20.001], [-30, -30]], x=0)
    assert_allclose(points(ax, "residual")[1], [20, -30], atol=1e-3)
    assert_allclose(ax.containers[0][0].get_ydata().astype(float), [(20 - 30) / 2], atol=1e-3)


def test_interval_residuals_are_differences_or_ratios(anes, lognormal, linear):
    rows = anes.query("0 < income_lo < 105_000")
    for fit, relate in [(linear, np.subtract), (lognormal, np.divide)]:
        ax = rs.plots.residuals(fit, rows, kind="interval", x="party")
        expected = relate(rows[["income_lo", "income_hi"]], fit.predict(rows)[:, None])
        assert_allclose(segments(ax, "interval lines")[:, :, 1], expected)


@pytest.mark.parametrize("plot", ["residuals", "qq", "calibration", "distribution"])
def test_counts_equal_copies(anes, lognormal, plot):
    rows, plot = anes[::2], getattr(rs.plots, plot)
    weighted = plot(lognormal, rows, sample_weight="count")
    copied = plot(lognormal, rows.loc[rows.index.repeat(rows["count"])])
    for ours, theirs in zip(weighted.lines, copied.lines, strict=True):
        assert_allclose(ours.get_xydata(), theirs.get_xydata(), atol=1e-12)
    for ours, theirs in zip(weighted.collections, copied.collections, strict=True):
        assert_allclose(ours.get_paths()[0].vertices, theirs.get_paths()[0].vertices, atol=1e-9)


def test_the_scale_of_survey_weights_does_not_matter(anes, lognormal):
    plots = [rs.plots.residuals(lognormal, anes, survey_weight=k * anes["count"]) for k in (1, 90)]
    assert_allclose(*map(trend, plots))


@pytest.mark.parametrize(("family", "right"), [("weibull", True), ("lognormal", False)])
def test_only_the_right_family_stays_in_the_band(skewed, family, right):
    X, _, brackets = skewed
    fit = rs.LikelihoodRegressor(family=family).fit(X, brackets)
    ax = rs.plots.qq(fit, X, brackets, level=0.999)
    scores, (low, high) = curve(ax, gid="scores")[1], band(ax)
    assert len(scores) <= 400
    assert ((low < scores) & (scores < high)).all() == right


def test_the_calibration_band_holds_the_share_of_the_hidden_outcomes(skewed):
    X, y, brackets = skewed
    for family, least, most in [("weibull", 0, 0.004), ("lognormal", 0.01, 1)]:
        fit = rs.LikelihoodRegressor(family=family).fit(X, brackets)
        ax = rs.plots.calibration(fit, X, brackets)
        (levels, estimate), (low, high) = curve(ax)[:, 1:-1], band(ax)[:, 1:-1]
        hidden = (y[:, None] <= fit.predict_quantile(X, levels)).mean(axis=0)
        assert ((low <= hidden + 1e-9) & (hidden <= high + 1e-9)).all()
        assert least < np.abs(estimate - levels).max() < most
    exact = rs.plots.calibration(fit, X, y)
    assert_allclose([curve(exact)[1, 1:-1], *band(exact)[:, 1:-1]], [hidden] * 3, atol=1e-9)


def test_a_point_model_is_set_against_each_group_s_median_bracket(anes):
    fit = rs.LinearRegressor("interval(income_lo, income_hi) ~ educ", loss="lm_squared").fit(anes)
    cells = segments(rs.plots.calibration(fit, anes), "cells")
    medians = anes.groupby("educ")[["income_lo", "income_hi"]].quantile(0.5, interpolation="lower")
    assert_allclose(cells[:, :, 1], medians)
    assert_allclose(cells[:, 0, 0], fit.predict(medians.index.to_frame()))


def test_an_open_median_is_an_arrow():
    X, y = np.repeat([[0], [1]], 3, axis=0), [[0, 1], [0, 1], [1, 2], [1, 2], [2, None], [2, None]]
    fit = rs.LinearRegressor(loss="lm_squared").fit(X, y)
    assert_allclose(
        points(rs.plots.calibration(fit, X, y), "right-censored")[0], fit.predict([[1]])
    )


def test_the_distribution_is_that_of_compare_turnbull(anes, lognormal):
    ax, table = rs.plots.distribution(lognormal, anes), lognormal.compare_turnbull()
    y, cdf = curve(ax)
    law = stats.lognorm(lognormal.scale_, scale=lognormal.predict(anes)[:, None])
    assert_allclose(cdf, law.cdf(y).mean(axis=0))
    corners = marks(ax, "turnbull")[0].get_paths()[0].vertices
    for corner in table["turnbull"].items():
        assert np.isclose(corners, corner).all(axis=1).any()
    assert corners[:, 0].min() < ax.get_xlim()[0] < ax.get_xlim()[1] < corners[:, 0].max()
    assert_allclose(points(ax, "right-censored")[1], 1 - 34 / 944)
    assert_allclose(curve(rs.plots.distribution(lognormal, anes, survival=True))[1], 1 - cdf)


def test_the_average_over_many_rows_is_within_a_pixel(skewed):
    X, y, _ = skewed
    rows = pd.DataFrame({"x": X[:, 0], "z": np.sort(np.abs(X[:, 0]))})
    rows["y"] = y ** (0.5 + rows["z"] / 2)
    fit = rs.LikelihoodRegressor("y ~ x", family="weibull", scale_formula="~ z").fit(rows)
    ax = rs.plots.distribution(fit, rows, survey_weight=np.exp(rows["x"]))
    at, cdf = curve(ax)[:, ::10]
    exact = [np.average(fit.predict_probability(rows, upper=y), 0, np.exp(rows["x"])) for y in at]
    assert_allclose(cdf, exact, atol=0.003)


def test_a_bayesian_fit_averages_over_its_draws(anes, multilevel):
    y, cdf = curve(rs.plots.distribution(multilevel, anes[::9]))[:, ::20]
    average = multilevel.for_groups("average")
    expected = [average.predict_probability(anes[::9], upper=at).mean() for at in y]
    assert_allclose(cdf, expected, atol=0.003)


def test_rows_that_the_fit_dropped_are_counted(anes):
    rows = anes.assign(age=anes["age"].mask(anes.index < 5))
    rows.loc[7, ["income_lo", "income_hi"]] = np.nan
    fit = rs.LikelihoodRegressor(FORMULA, missing="drop").fit(rows)
    plots = [rs.plots.residuals, rs.plots.qq, rs.plots.calibration, rs.plots.distribution]
    for plot in [*plots, rs.plots.intervals]:
        assert note(plot(fit, rows)) == "rows left out: 6"


def test_an_identifier_is_refused_as_x(anes, linear):
    rows = pd.concat([anes, anes]).assign(name=[f"p{i}" for i in range(1888)])
    with pytest.raises(ValueError, match="'name' has 1,888 levels"):
        rs.plots.residuals(linear, rows, x="name")


def test_a_point_model_has_no_quantiles(anes, linear):
    for plot in (rs.plots.qq, rs.plots.distribution):
        with pytest.raises(ValueError, match=r"LinearRegressor predicts a point. Use rs\.plots"):
            plot(linear, anes)
    with pytest.raises(ValueError, match="Use kind='interval'"):
        rs.plots.residuals(linear, anes, kind="quantile")


def test_a_formula_draws_turnbulls_estimate_for_each_arm():
    rows = pd.DataFrame({"lo": [0, 1, 1, 2, 5], "arm": ["b", "a", "b", "a", None]})
    ax = rs.plots.distribution("interval(lo, lo + 1) ~ arm", rows)
    assert legend(ax) == ["arm = a", "arm = b"]
    corners = [{*map(tuple, box.get_paths()[0].vertices)} for box in ax.collections]
    assert {(1, 0), (2, 0.5), (3, 1)} <= corners[0]
    assert {(0, 0), (1, 0.5), (2, 1)} <= corners[1]
    assert legend(rs.plots.distribution("lo ~ 1", rows)) == ["Turnbull's estimate"]
    with pytest.raises(ValueError, match=r"9 groups.*~ 1"):
        rs.plots.distribution("y ~ x", {"y": range(9), "x": range(9)})


def test_a_formula_may_compute_its_groups():
    rows = pd.DataFrame({"lo": np.arange(12) % 3, "x": [*np.arange(11) - 5.0, None]})
    ax = rs.plots.distribution("interval(lo, lo + 1) ~ I(x > 0)", rows)
    assert legend(ax) == ["I(x > 0) = False", "I(x > 0) = True"]
    assert ax.get_legend().get_title().get_text() == "rows left out: 1"
    corners = {*map(tuple, ax.collections[1].get_paths()[0].vertices.round(6))}
    assert {(0, 0), (1, 0.4), (2, 0.8), (3, 1)} <= corners
