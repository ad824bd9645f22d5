"""The path of large fits: a subsample first, then chunks on several threads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from threadpoolctl import threadpool_info, threadpool_limits

from ritstats import LikelihoodRegressor
from tests.likelihood.made import LAWS, fit, minimise, survey


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize(
    "options", [{}, {"scale_formula": "~ g", "cov_type": "robust"}, {"alpha": 0.1}]
)
def test_many_sorted_copies_equal_weights(family, options):
    df = survey(150, family=family).sort_values("x").assign(count=250)
    df.iloc[::50, df.columns.get_loc("count")] = 1
    df["rare"] = df["count"] == 1
    formula = "interval(lo, hi) ~ x + z + g + rare"
    large = fit(df.loc[df.index.repeat(df["count"])], formula, family=family, **options)
    small = fit(df, formula, {"sample_weight": "count"}, family=family, **options)
    assert_allclose(large.summary().table.iloc[:, :2], small.summary().table.iloc[:, :2], 1e-6)
    assert large.llf_ == pytest.approx(small.llf_, rel=1e-12)


def test_threads_do_not_change_a_digit(monkeypatch):
    monkeypatch.setattr("ritstats.threads._FEWEST_CELLS", 0)
    df = survey(70_000)
    with threadpool_limits(1):
        alone = fit(df)
    with threadpool_limits(2):
        before = threadpool_info()
        assert fit(df).params_.equals(alone.params_)
        assert threadpool_info() == before


@pytest.mark.parametrize("outlier", [40.0, 5000.0])
def test_an_outlier_in_the_steep_tail(outlier):
    df = survey(60_000, family="extreme_value")
    df.loc[1, ["lo", "hi"]] = outlier
    results = fit(df, family="extreme_value").results_
    assert np.abs(results.model.score(results.params) * results.bse).max() < 1e-7


@pytest.mark.parametrize(("n", "share", "df"), [(100, 0.08, 4), (100, 0.1, 1), (20_000, 0.08, 4)])
def test_student_t_finds_the_maximum_that_ignores_far_outliers(n, share, df):
    rng, count = np.random.default_rng(0), round(share * n)
    x = rng.normal(size=n)
    y = 2 * x + rng.normal(size=n)
    x[:count], y[:count] = rng.normal(10, 0.2, count), rng.normal(-20, 1, count)

    def loss(p):
        return -stats.t.logpdf(y, df, p[0] + p[1] * x, np.exp(p[2])).mean()

    model = LikelihoodRegressor(family="student_t", df=df).fit(x[:, None], y)
    resistant, drawn = (loss(minimise(loss, [0, slope, 0])) for slope in (2, -2))
    assert resistant < drawn - 0.05
    assert model.llf_ == pytest.approx(-n * resistant)


@pytest.mark.parametrize("noise", [1e-3, 1e-8])
def test_little_noise_is_not_mistaken_for_none(noise):
    rng = np.random.default_rng(0)
    X, error = rng.normal(size=(20_000, 2)), rng.normal(size=20_000)
    model = LikelihoodRegressor(family="logistic").fit(X, X @ [1, 2] + noise * error)
    alone = LikelihoodRegressor(family="logistic").fit(X, error)
    assert model.scale_ == pytest.approx(noise * alone.scale_, rel=1e-6)


def test_scales_that_differ_by_orders_of_magnitude():
    rng = np.random.default_rng(0)
    df = survey(900)
    df["y"] = rng.normal(size=900) * df.g.map({"a": 1e-3, "b": 1, "c": 1e3})
    model = fit(df, "y ~ g", scale_formula="~ g")
    spread = df.groupby("g").y.transform("std", ddof=0)
    assert_allclose(model.predict_frame(df, "scale")["estimate"], spread, 1e-7)


def test_a_large_sample_without_a_maximum_is_refused():
    x = np.random.default_rng(0).normal(size=(40_000, 1))
    with pytest.raises(ValueError, match="inside every interval"):
        LikelihoodRegressor().fit(x, np.c_[np.floor(x), np.floor(x) + 1])
