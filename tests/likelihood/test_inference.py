"""Covariances, statsmodels results, tests and summaries."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.base.model import LikelihoodModelResults
from statsmodels.iolib.summary2 import summary_col

from ritstats import LikelihoodRegressor
from ritstats.families import LOCATION_SCALE, get_family
from tests.likelihood import made
from tests.likelihood.made import LAWS, fit, positive, survey

DF = survey()


def numerical(model, family, weight):
    """Weighted scores and the Hessian of scipy's likelihood, with the scale linear in z."""

    def rows(p):
        loc, scale = made.design(DF) @ p[:5], np.exp(p[5] + p[6] * DF.z.to_numpy())
        return weight * made.row_log_likelihood(family, *DF[["lo", "hi"]].to_numpy().T, loc, scale)

    at = model.results_.params.to_numpy()
    hessian = made.jacobian(lambda p: made.jacobian(rows, p, 1e-4).sum(axis=0), at, 1e-4)
    return made.jacobian(rows, at), hessian


@pytest.mark.parametrize("family", LAWS)
@pytest.mark.parametrize("clustered", [False, True])
def test_sandwiches_match_numerical_scores(family, clustered):
    fit_options = {"survey_weight": "w", "cluster": "town" if clustered else None}
    model = fit(DF, family=family, scale_formula="~ z", small_sample=False, fit_options=fit_options)
    scores, hessian = numerical(model, family, DF.w.to_numpy() / DF.w.mean())
    results = model.results_
    assert_allclose(results.model.score_obs(results.params), scores, atol=1e-6)
    assert_allclose(results.model.hessian(results.params), hessian, atol=1e-3)
    assert results.model.loglike(results.params) == pytest.approx(model.llf_)

    factor, quantile = 200 / 199, stats.t.ppf(0.975, 199)
    if clustered:
        scores = np.array([scores[DF.town == town].sum(axis=0) for town in range(15)])
        factor, quantile = 15 / 14, stats.t.ppf(0.975, 14)
    bread = np.linalg.inv(hessian)
    errors = np.sqrt(np.diag(factor * bread @ scores.T @ scores @ bread))
    assert_allclose(results.bse, errors, 1e-5)
    assert_allclose(model.conf_int()["upper"], model.params_ + quantile * errors[:5], atol=1e-5)
    assert_allclose(results.conf_int(), model.summary().table[["2.5%", "97.5%"]])
    assert_allclose(results.pvalues, model.summary().table["p"])


def test_the_scale_of_survey_weights_does_not_matter():
    robust = fit(DF, cov_type="robust").bse_
    for weight in (1, 5, 1e-9):
        assert_allclose(fit(DF, fit_options={"survey_weight": np.full(200, weight)}).bse_, robust)
    assert_allclose(fit(DF, cov_type="HC0").bse_, robust * np.sqrt(199 / 200))
    assert_allclose(fit(DF, cov_type="HC1").bse_, robust * np.sqrt(199 / 194))


def test_copies_within_a_cluster_add_no_information():
    copies = DF.assign(person=DF.index).loc[DF.index.repeat(3)]
    clustered = fit(copies, cov_type="HC0", fit_options={"cluster": "person"})
    assert_allclose(clustered.bse_, fit(DF, cov_type="HC0").bse_, 1e-7)


def test_errors_that_clusters_cannot_support_are_refused():
    for formula, cluster, message in [
        ("interval(lo, hi) ~ x", np.zeros(200), "at least two clusters"),
        ("interval(lo, hi) ~ g", "g", "a single cluster determines"),
    ]:
        model = fit(DF, formula, {"cluster": cluster})
        assert message in " ".join(model.summary().notes)
        with pytest.raises(ValueError, match=message):
            model.conf_int()
    few = fit(DF, fit_options={"cluster": DF.town % 3})
    assert few.results_.wald_test("x = 0, z = 0").df_denom == pytest.approx(1, abs=0.05)
    assert "cannot support" in few.summary().facts["All slopes 0"]
    for test in (few.results_.wald_test, few.results_.f_test):
        with pytest.raises(ValueError, match="3 restrictions needs more than 3 clusters"):
            test(np.eye(6)[1:4])


@pytest.mark.parametrize("weights", [{}, {"survey_weight": "w"}])
@pytest.mark.parametrize("family", LAWS)
def test_a_row_with_its_own_coefficient_gets_the_models_variance(family, weights):
    row = DF.index[DF.hi - DF.lo < 2][0]
    df, formula = DF.assign(own=DF.index == row), "interval(lo, hi) ~ x + z + g + own"
    robust = fit(df, formula, weights, family=family, cov_type="HC0")
    assert robust.bse_["own"] == pytest.approx(fit(df, formula, family=family).bse_["own"], rel=0.1)
    # With the scale known, the row plays no part in the other terms or their errors.
    known = {"family": family, "cov_type": "HC0", "fixed_scale": 1}
    others = fit(df.drop(row), made.FORMULA, weights, **known).bse_
    assert_allclose(fit(df, formula, weights, **known).bse_[others.index], others, 1e-6)


def test_a_row_with_its_own_scale_gets_the_models_variance():
    df = DF.assign(own=DF.index == 0)
    df.loc[0, ["lo", "hi"]] = 30.0
    robust, model = (
        fit(df, scale_formula="~ own", cov_type=kind).results_.bse["Log(scale):own"]
        for kind in ("HC0", "nonrobust")
    )
    assert robust == pytest.approx(model, rel=0.1)


def test_cluster_fixed_effects_leave_the_slope_its_error():
    df = DF.assign(y=DF.x + DF.w)
    model = fit(df, "y ~ x + C(town)", {"cluster": "town"}, cov_type="HC0")
    x = df.x - df.groupby("town").x.transform("mean")
    error = np.linalg.norm((x * model.residuals()).groupby(df.town).sum()) / (x @ x)
    summary, results = model.summary(), model.results_
    assert summary.table["std error"].dropna().index.tolist() == ["x", "Log(scale)"]
    assert "single cluster" in summary.notes[0]
    assert_allclose(results.bse, summary.table["std error"])
    found = [
        results.bse["x"],
        results.t_test("x = 1").sd.item(),
        model.params_["x"] / np.sqrt(results.wald_test("x = 0").statistic),
        model.marginal_effects(variables="x")["std error"].item(),
    ]
    assert_allclose(found, error, 1e-6)
    for refused in (
        lambda: model.bse_,
        model.cov_params,
        model.conf_int,
        model.marginal_effects,
        lambda: model.predict_frame(df),
        lambda: results.t_test(np.eye(17)[3]),
        lambda: results.wald_test(np.eye(17)[1:3]),
    ):
        with pytest.raises(ValueError, match=r"C\(town\)\[T.1\].*summary\(\).table"):
            refused()


@pytest.mark.parametrize("alone", [True, False])
def test_one_treated_cluster(alone):
    df = DF.assign(t=(DF.town == 0) == alone, x=DF.x + 2000)
    model = fit(df, "interval(lo, hi) ~ x + t", {"cluster": "town"})
    errors = model.summary().table["std error"]
    assert errors.index[errors.isna()].tolist() == ["t"]
    with pytest.raises(ValueError, match="'t': a single cluster determines them"):
        model.predict_frame(df[df.town == 0])
    if alone:
        assert model.predict_frame(df[df.town > 0])["std_error"].between(0.02, 0.5).all()


def test_a_scale_term_on_one_cluster_leaves_the_coefficients_their_errors():
    model = fit(DF.assign(t=DF.town == 0), fit_options={"cluster": "town"}, scale_formula="~ t")
    assert np.isnan(model.results_.bse["Log(scale):t"])
    assert_allclose(model.bse_, fit(DF, fit_options={"cluster": "town"}).bse_, 0.2)


def test_a_level_whose_rows_share_one_interval_has_no_robust_error():
    df = DF.assign(lo=DF.lo.mask(DF.g == "c", 1), hi=DF.hi.mask(DF.g == "c", 2))
    summary = fit(df, "interval(lo, hi) ~ 0 + g", cov_type="robust").summary()
    assert summary.table["std error"].isna().tolist() == [False, False, True, False]
    assert "scores all vanish" in summary.notes[0]


def test_terms_inside_an_interaction_are_not_tested():
    near, far = (
        fit(DF.assign(x=DF.x + origin), "interval(lo, hi) ~ x * g + z").lr_test_terms()
        for origin in (0, 100)
    )
    assert list(near.index) == ["z", "x:g"]
    assert_allclose(near, far, 1e-6)
    assert list(fit(DF, "interval(lo, hi) ~ x * z * w").lr_test_terms().index) == ["x:z:w"]


@pytest.mark.parametrize("unit", [1, 1e12])
def test_wald_tests_in_any_units(unit):
    model, plain = fit(DF.assign(z=DF.z * unit), cov_type="HC1"), fit(DF, cov_type="HC1")
    slopes, covariance = plain.coef_, plain.cov_params().to_numpy()[1:, 1:]
    expected = slopes @ np.linalg.solve(covariance, slopes)
    test = model.results_.wald_test("x = 0, z = 0, g[T.b] = 0, g[T.c] = 0")
    assert test.statistic == pytest.approx(expected)
    assert model.summary().facts["All slopes 0"].startswith(f"Wald chi2(4) = {expected:.2f}")
    corrected = [fit(DF.assign(z=DF.z * each), cov_type="robust") for each in (unit, 1)]
    assert len({each.summary().facts["All slopes 0"] for each in corrected}) == 1
    with pytest.raises(ValueError, match="repeat others"):
        model.results_.wald_test("x = 0, 2 * x = 0")


def test_results_are_statsmodels_own():
    full, bare = fit(DF), fit(DF, "interval(lo, hi) ~ 0 + x + z", fixed_scale=1)
    assert isinstance(full.results_._results, LikelihoodModelResults)
    for model, df_model, count in ((full, 4, 6), (bare, 2, 2)):
        results = model.results_
        assert (results.df_model, results.df_resid, results.nobs) == (df_model, 200 - count, 200)
        assert results.aic == pytest.approx(2 * count - 2 * model.llf_) == model.aic_
        assert results.bic == pytest.approx(np.log(200) * count - 2 * model.llf_) == model.bic_
    contrast = full.results_.t_test("g[T.b] - g[T.c] = 0")
    swapped = fit(DF, "interval(lo, hi) ~ x + z + C(g, contr.treatment('c'))")
    assert contrast.sd.item() == pytest.approx(swapped.bse_.iloc[-1])
    table = str(summary_col([full.results_, bare.results_]))
    assert f"({bare.bse_['z']:.4f})" in table
    assert "Log(scale)" in table
    assert "Log(scale)" in str(full.results_.summary())


def test_likelihood_ratio_tests():
    full = fit(DF, small_sample=False)
    small = fit(DF, "interval(lo, hi) ~ I(3 * x + 1) + z", small_sample=False)
    statistic = 2 * (full.llf_ - small.llf_)
    expected = pytest.approx((statistic, 2, stats.chi2.sf(statistic, 2)))
    assert full.lr_test(small) == small.lr_test(full) == expected
    assert tuple(full.lr_test_terms().loc["g"]) == expected
    by_columns = LikelihoodRegressor(small_sample=False).fit(DF[["x", "g", "z"]], DF[["lo", "hi"]])
    assert tuple(by_columns.lr_test_terms().loc["g"]) == expected
    assert full.lr_test(fit(DF, fixed_scale=1)).df == 1
    assert full.lr_test(fit(DF, "interval(lo, hi) ~ z + g", {"offset": "x"})).df == 1


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: fit(DF, "interval(lo, hi) ~ x + w"), "not nested"),
        (lambda: fit(DF), "not nested"),
        (lambda: fit(DF, "interval(lo, hi) ~ x", scale_formula="~ z"), "not nested"),
        (lambda: fit(DF, "interval(lo, hi) ~ x", {"offset": "w"}), "not nested"),
        (lambda: fit(DF.iloc[1:], "interval(lo, hi) ~ x"), "199 and 200 rows"),
        (lambda: fit(DF, "interval(lo, hi) ~ x", family="logistic"), "differ in family"),
        (lambda: fit(DF, "interval(lo, hi) ~ x", {"cluster": "town"}), "wald_test"),
    ],
)
def test_invalid_likelihood_ratio_tests_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        fit(DF).lr_test(other())


def test_families_are_ranked():
    df = positive(survey(800, family="extreme_value"))
    table = fit(df).compare_families()
    assert (len(table), table["delta_aic"].iloc[0]) == (14, 0)
    assert table.loc[list(LOCATION_SCALE), "aic"].idxmin() == "weibull"
    assert table.loc["loglogistic", "bic"] == pytest.approx(fit(df, family="loglogistic").bic_)
    tails = fit(DF).compare_families([get_family("student_t", df) for df in (3, 30)])
    assert list(tails.index) == ["student_t (df=30)", "student_t (df=3)"]


def test_a_family_without_a_fit_keeps_its_row():
    table = fit(DF).compare_families()
    assert table["aic"].isna().sum() == 10
    assert "needs a positive outcome" in table.loc["weibull", "note"]


def test_turnbull_exposes_the_wrong_family():
    df = positive(survey(3000))
    right, wrong = (fit(df, family=name).compare_turnbull() for name in ("lognormal", "normal"))
    assert right["difference"].abs().max() < 0.03 < 0.1 < wrong["difference"].abs().max()


def test_the_comparison_with_turnbull_averages_over_all_rows():
    df = survey(25_000)
    model = fit(df, fit_options={"sample_weight": "w"})
    table = model.compare_turnbull()
    below = stats.norm.cdf(table.index.to_numpy()[:, None], model.predict(df), model.scale_)
    assert_allclose(table["model"], np.average(below, axis=1, weights=df.w), 1e-9)


def test_exponentiated_summary():
    model = fit(positive(DF), family="weibull")
    plain, ratios = model.summary(0.9).table, model.summary(0.9, exponentiate=True).table
    assert_allclose(
        ratios[["exp(estimate)", "5%", "95%"]], np.exp(plain[["estimate", "5%", "95%"]])
    )
    assert_allclose(ratios["std error"], plain["std error"] * np.exp(plain["estimate"]))
    assert_allclose(ratios["p"], plain["p"])
    assert ratios.loc["Scale", "exp(estimate)"] == pytest.approx(model.scale_)
