"""Formulas, tests, tables, margins and plots of fits with smooths."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from tests.likelihood.smooth.simulated import rows

ML, DATA = rs.LikelihoodRegressor, rows(n=300)


@pytest.fixture(scope="module")
def fit():
    return ML("interval(lo, hi) ~ t + s(a, by=g) + te(b, c)", scale_formula="~ s(e)").fit(DATA)


def test_the_test_of_curvature_is_the_restricted_likelihood_ratio():
    data = DATA.assign(y=DATA.y + 2 * DATA.b**2)
    line, curve = ML("y ~ b + t").fit(data), ML("y ~ s(b) + t").fit(data)
    (smooth,), X = curve._recipe.smooths, np.c_[np.ones(len(DATA)), DATA[["b", "t"]]]
    bends = smooth.roughness[0] > 0
    Z = smooth.basis([DATA.b.to_numpy()])[:, bends] / np.sqrt(smooth.roughness[0, bends])
    contrasts = np.linalg.svd(X)[0][:, 3:].T
    axes, sizes, _ = np.linalg.svd(contrasts @ Z)
    squares, sizes = (axes.T @ contrasts @ data.y) ** 2, np.pad(sizes, (0, len(axes) - len(sizes)))
    variances = 1 + np.append(0, np.geomspace(1e-2, 1e4, 2000))[:, None] * sizes**2
    deviance = len(axes) * np.log((squares / variances).sum(axis=1)) + np.log(variances).sum(axis=1)
    found = line.lr_test(curve)
    assert found.statistic > 1
    assert_allclose(found.statistic, deviance[0] - deviance.min(), rtol=0.03)
    assert_allclose(found.pvalue, stats.chi2.sf(found.statistic, 1) / 2, rtol=0.1)


def test_a_plain_terms_ratio_test_agrees_with_its_wald_test_and_with_a_pair_of_fits():
    small, large = (ML(f"interval(lo, hi) ~ s(a) + b{more}").fit(DATA) for more in ("", " + e"))
    found = large.lr_test_terms()
    assert found["df"].to_dict() == {"b": 1, "e": 1, "s(a)": 2}
    assert_allclose(found.loc["e", "pvalue"], large.summary().table.loc["e", "p"], atol=0.005)
    assert_allclose(small.lr_test(large), found.loc["e"], 1e-6)


@pytest.mark.parametrize("other", ["s(a, k=19)", "s(a, by=g)", "te(a, b)", "cr(a, df=12) - 1"])
def test_smooths_with_other_penalties_are_not_nested(other):
    with pytest.raises(ValueError, match="not nested"):
        ML("y ~ s(a)").fit(DATA).lr_test(ML(f"y ~ {other}").fit(DATA))


def test_the_test_of_random_effects_holds_the_smoothness():
    data = rows(group_sd=0.5, n=200)
    pooled, mixed = (ML(f"interval(lo, hi) ~ s(a){more}").fit(data) for more in ("", " + (1 | id)"))
    assert_allclose(pooled.lr_test(mixed), mixed.lr_test_pooled(), 1e-5)
    assert mixed.lr_test_pooled().pvalue < 1e-4


def test_a_smooth_is_the_change_in_the_location(fit):
    new = DATA[:1].assign(g="q").loc[[0, 0, 0]].assign(a=[0.1, 0.6, 1.3])
    found = fit.predict_smooth("s(a, by=g)", at=new.a).loc["q", "estimate"]
    assert_allclose(np.diff(found), np.diff(fit.predict(new)))


def test_the_band_of_a_straight_smooth_is_that_of_the_line_and_never_jumps(fit):
    data = DATA.iloc[np.arange(300) // 2].assign(y=lambda d: d.c + np.resize([-1, 1], 300))
    curve, line = ML("y ~ s(c)").fit(data), ML("y ~ c").fit(data)
    bands = curve.predict_smooth(at=data.c), line.predict_frame(data, "location")
    assert_allclose(*(band["upper"] - band["lower"] for band in bands), 1e-4)
    band = fit.predict_smooth("Log(scale):s(e)", at=np.linspace(0, 1, 1000))
    assert np.abs(np.diff(np.log(band["upper"] - band["lower"]))).max() < 0.01


def test_differences_between_groups_do_not_widen_the_band_of_a_curve_within_them():
    effects = 10 * np.random.default_rng(0).normal(size=30)[DATA.id]
    alone = ML("y ~ s(a) + s(c)").fit(DATA)
    grouped = ML("y ~ s(a) + s(c) + (1 | id)").fit(DATA.assign(y=DATA.y + effects))
    for term in ("s(a)", "s(c)"):
        bands = [each.predict_smooth(term) for each in (grouped, alone)]
        assert_allclose(*((band["upper"] - band["lower"]).mean() for band in bands), 0.2)


def test_margins_and_marginal_effects_follow_the_curves(fit):
    def average(**changes):
        return fit.predict_mean(DATA.assign(**changes)).mean()

    margins = fit.margins("mean", at={"a": [0.2, 0.8]})["estimate"]
    assert_allclose(margins, [average(a=0.2), average(a=0.8)], 1e-6)
    slopes = [
        (average(**{x: DATA[x] + 1e-5}) - average(**{x: DATA[x] - 1e-5})) / 2e-5 for x in "ab"
    ]
    assert_allclose(fit.marginal_effects().loc[["a", "b"], "estimate"], slopes, 1e-3)


def test_reports_give_each_smooth_one_line_and_hide_its_basis(fit):
    edf = fit.smooths_["edf"]
    assert list(edf.index[2:]) == ["s(a):g[r]", "te(b, c)", "Log(scale):s(e)"]
    for text in map(str, (fit.summary(), rs.table([fit]))):
        assert all(f"edf {value:.2f}" in text for value in edf)
        assert "[1]" not in text
    ratios = ML("np.exp(y) ~ t + s(a)", family="weibull").fit(DATA).hazard_ratios()
    assert list(ratios.index) == ["t"]


def test_the_summary_asks_for_more_knots_only_when_they_run_out():
    data = DATA.assign(y=np.sin(25 * DATA.a) + DATA.e)
    assert "more knots" in str(ML("y ~ s(a)").fit(data).summary())
    assert "more knots" not in str(ML("y ~ s(a, k=50)").fit(data).summary())


def test_plots_draw_what_predict_smooth_gives(fit):
    ax = rs.plots.smooth(fit, "s(a, by=g)", ax=Figure().add_subplot())
    lines = [line for line in ax.lines if line.get_gid() == "curve"]
    bands = [each for each in ax.collections if each.get_gid() == "limits"]
    expected = fit.predict_smooth("s(a, by=g)").loc["r"]
    assert_allclose(lines[2].get_ydata(), expected["estimate"])
    assert_allclose(bands[2].get_paths()[0].vertices[:, 1].max(), expected["upper"].max())
    cuts = rs.plots.smooth(fit, "te(b, c)", at={"c": [0.1, 0.9]}, ax=Figure().add_subplot())
    assert [line.get_label() for line in cuts.lines[1:]] == ["c = 0.1", "c = 0.9"]
    assert rs.plots.smooth(fit, "te(b, c)", surface=True, ax=Figure().add_subplot()).collections


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("s(a)", "a + s(a)"),
        ("s(a, by=g)", "g + s(a, by=C(g))"),
        ("s(a, by=C(t))", "s(a, by=t > 0)"),
        ("s(a, by=C(t))", "s(`my a`, by=flag, bs='cr', k=10)"),
        ("b", "s(a) - s(a) + b"),
    ],
)
def test_spellings_of_one_model_agree(one, other):
    data = DATA.assign(flag=DATA.t > 0, **{"my a": DATA.a})
    fitted = [ML(f"y ~ {side}").fit(data).predict(data) for side in (one, other)]
    assert_allclose(*fitted, atol=1e-5)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("s(a) * g", r"write s\(x, by=g\)"),
        ("s(g)", "one number for each row"),
        ("s(t)", "only 2 values"),
        ("s(a, b)", r"write te\(a, b\)"),
        ("s(id, bs='re')", r"\(1 \| id\)"),
        ("s(a, sp=1)", "not sp="),
        ("s(a, k=2)", "number of knots"),
        ("s(a) + s(a, k=5)", "one smooth twice"),
        ("te(a, b, k=50)", "limit of 2,000"),
        ("(s(a) | id)", "A random effect takes no penalised smooths"),
    ],
)
def test_mistakes_name_the_way_out(side, message):
    with pytest.raises(ValueError, match=message):
        ML(f"y ~ {side}").fit(DATA)


@pytest.mark.parametrize("name", ["Linear", "Semiparametric", "Tree", "Forest", "Boosted"])
def test_estimators_without_a_penalty_refuse_a_smooth_by_name(name):
    with pytest.raises(ValueError, match=f"{name}Regressor takes no penalised smooths"):
        getattr(rs, f"{name}Regressor")(formula="interval(lo, hi) ~ s(a)").fit(DATA)


def test_the_spline_that_the_refusal_suggests_works():
    fit = rs.LinearRegressor("interval(lo, hi) ~ cr(a, df=4, constraints='center')").fit(DATA)
    assert np.corrcoef(fit.predict(DATA), np.sin(6 * DATA.a))[0, 1] > 0.95
