"""A share that never has the event. ``test_origin`` has its likelihood under truncation."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit

import ritstats as rs
from tests.likelihood import wider
from tests.likelihood.events import CURED, FORMULA, STORED, outbreak

ML = rs.LikelihoodRegressor
PROFILE = pd.DataFrame({"x": [0.5], "arm": 1})
SITES = CURED.assign(site=np.array(["a", "b", "c"])[CURED.index % 3])


def fit(df=CURED, cure_formula="~ arm", formula=FORMULA, fit_options=None, **options):
    model = ML(formula, cure_formula=cure_formula, **{"family": "weibull"} | options)
    return model.fit(df, **(fit_options or {}))


@pytest.mark.parametrize("family", STORED["fits"])
def test_equals_flexsurvcure(family):
    found = fit(family=family, fit_options={"sample_weight": "count"})
    expected = STORED["fits"][family]
    assert found.llf_ == pytest.approx(expected["llf"], abs=1e-6)
    assert_allclose(found.cure_params_, expected["cure"], atol=1e-5)
    assert_allclose(found.results_.bse.iloc[-2:], expected["cure_se"], rtol=1e-4)
    assert_allclose(found.predict_survival(PROFILE, [2, 5, 30])[0], expected["survival"], atol=1e-5)
    assert_allclose(found.predict_hazard(PROFILE, [2, 5])[0], expected["hazard"], rtol=1e-4)


def test_predictions_are_for_the_cured_and_the_others_together():
    found = fit()
    share, limits = expit(found.cure_params_.sum()), found.results_.t_test([0, 0, 0, 0, 1, 1])
    table = found.predict_cure(PROFILE, 0.95)[["estimate", "lower", "upper"]]
    assert_allclose(table.iloc[0], [share, *expit(limits.conf_int()[0])])
    survival = found.predict_survival(PROFILE, 4)
    assert_allclose(found.predict_cure(PROFILE, after=4), share / survival)
    assert_allclose(found.predict_quantile(PROFILE, [1 - survival[0], 1.01 - share]), [[4, np.inf]])
    area = integrate.fixed_quad(lambda t: found.predict_survival(PROFILE, t)[0], 0, 9, n=30)[0]
    assert_allclose(found.predict_mean(PROFILE, 9), area, rtol=1e-6)
    assert found.hazard_ratios().index.name == "hazard ratio among the uncured"
    assert found.scale_params_.index.tolist() == ["Log(scale)"]
    with pytest.raises(ValueError, match="cured share never has the event"):
        found.predict_mean(PROFILE)


def test_the_band_counts_every_parameter():
    found = fit(scale_formula="~ x")
    params, covariance = found.results_.params.to_numpy(), found.cov_params(full=True)

    def survival(p):
        share, power = expit(p[5] + p[6]), np.exp(-p[3] - 0.5 * p[4])
        return share + (1 - share) * stats.weibull_min.sf(
            4, power, scale=np.exp(p[:3] @ [1, 0.5, 1])
        )

    slopes = [(survival(params + d) - survival(params - d)) / 2e-6 for d in 1e-6 * np.eye(7)]
    band = found.predict_survival(PROFILE, 4, 0.95).iloc[0]
    assert_allclose(band.iloc[:2], [survival(params), np.sqrt(slopes @ covariance @ slopes)], 1e-6)


def test_a_share_that_runs_to_zero_is_the_fit_without_one():
    found, plain = fit(wider.DATA.dropna()), fit(wider.DATA.dropna(), None)
    assert_allclose(found.results_.params, plain.results_.params)
    assert_allclose(found.bse_, plain.bse_, rtol=1e-6)
    assert found.aic_ == pytest.approx(plain.aic_ + 4)
    assert found.cure_params_["Intercept"] == -np.inf
    assert_allclose(found.predict_cure(PROFILE.assign(arm=9), 0.9).iloc[0, :3], [0, np.nan, 0])
    assert_allclose(
        found.predict_frame(PROFILE, "mean"), plain.predict_frame(PROFILE, "mean"), 1e-5
    )
    assert "cure share of 0 in all rows" in " ".join(found.summary().notes)


@pytest.mark.parametrize("level", ["a", "b"])
def test_a_share_of_zero_in_one_level(level):
    df = SITES[(SITES.site != level) | SITES.hi.notna()]
    found = fit(df, "~ site + x", FORMULA + " + site", cov_type="robust")
    shares = found.predict_cure(df, 0.95)
    assert (shares["estimate"] == 0).equals(df.site == level)
    assert (shares["std_error"] > 0).equals(df.site != level)
    assert found.log_likelihood(df).sum() == pytest.approx(found.llf_)
    assert f"cure share of 0 in the rows with 'site = {level}'" in " ".join(found.summary().notes)
    assert_allclose(found.results_.model.score(found.results_.params), 0, atol=1e-6)


@pytest.mark.parametrize("formula", [FORMULA, FORMULA + " + site"])
def test_a_level_without_events_is_named(formula):
    df = SITES.assign(lo=SITES.lo.mask(SITES.site == "c", 5), hi=SITES.hi.mask(SITES.site == "c"))
    with pytest.raises(ValueError, match=r"site\[T.c\]': nobody has the event in .*'site = c'"):
        fit(df, "~ site", formula)
    found = fit(df, "~ site", formula, on_separation="limit")
    rest = fit(df[df.site != "c"], "~ site", formula)
    assert_allclose(found.results_.params, rest.results_.params, atol=1e-7)
    assert found.cure_params_["site[T.c]"] == np.inf
    assert found.predict_survival(PROFILE.assign(site="c"), 50) == 1


def test_a_share_that_cannot_be_seen_is_refused():
    with pytest.raises(ValueError, match="not identified: every row is truncated on the right"):
        fit(CURED.query("event == 1"), fit_options={"truncation": (None, 40)})
    with pytest.raises(ValueError, match=r"In cure_formula: .*collinear"):
        fit(cure_formula="~ arm + I(2 * arm)")
    with pytest.raises(ValueError, match="no cure share"):
        fit(cure_formula=None).predict_cure(PROFILE)


def test_likelihood_ratio_tests():
    df = outbreak(cure=(-3, 0)).eval("lo = lo - last").eval("hi = hi - first")
    none, one, by_arm = (fit(df, formula) for formula in (None, "~ 1", "~ arm"))
    statistic, dof, pvalue = one.lr_test(none)
    assert (dof, pvalue) == (1, pytest.approx(stats.norm.sf(np.sqrt(statistic))))
    assert by_arm.lr_test(one).statistic == pytest.approx(2 * (by_arm.llf_ - one.llf_))
    with pytest.raises(ValueError, match="not chi-squared"):
        by_arm.lr_test(none)
    with pytest.raises(ValueError, match="not nested"):
        fit(df, "~ x + I(x**2)").lr_test(by_arm)


def test_residuals_weights_and_long_factors():
    found = fit(family="generalized_gamma")
    assert stats.kstest(found.residuals("quantile", 0), "norm").pvalue > 0.05
    assert found.compare_turnbull().difference.abs().max() < 0.06
    assert found.residuals("deviance").notna().all()
    lognormal = fit(family="lognormal")
    assert_allclose(lognormal.residuals() @ CURED[["x", "arm"]], 0, atol=1e-7)
    copied = CURED.loc[CURED.index.repeat(CURED["count"])]
    counted = fit(fit_options={"sample_weight": "count"}, cov_type="robust")
    assert_allclose(counted.results_.bse, fit(copied, cov_type="robust").results_.bse)
    df = pd.concat([CURED] * 4, ignore_index=True).assign(g=lambda d: pd.Categorical(d.index % 53))
    dense = fit(
        df.join(pd.get_dummies(df.g, "g")), "~ " + " + ".join(f"g_{j}" for j in range(1, 53))
    )
    assert_allclose(fit(df, "~ g").results_.bse, dense.results_.bse, rtol=1e-6)


def test_margins_and_imputations():
    found = fit(fit_options={"survey_weight": "count"})
    by_arm = [found.predict_survival(CURED.assign(arm=arm), 6) for arm in (0, 1)]
    expected = np.average(by_arm, 1, CURED["count"])
    table = found.margins("probability", at={"arm": [0, 1]}, lower=6)
    assert_allclose(table["estimate"], expected)
    effect = found.marginal_effects(what="probability", lower=6, variables="arm").iloc[0]
    assert_allclose(effect.iloc[:2], table.differences().iloc[0, :2], rtol=1e-4)
    alone = found.margins("quantile", q=0.3, data=PROFILE).iloc[0, :2]
    assert_allclose(alone, found.predict_frame(PROFILE, "quantile", q=0.3).iloc[0, :2], rtol=1e-3)
    assert found.margins("quantile", q=0.9)["estimate"].iloc[0] == np.inf
    censored = CURED[CURED.event == 0]
    is_cured = np.isinf(found.sample_imputations(censored, 30, 0).to_numpy())
    share = found.predict_cure(censored, after=censored.lo).mean()
    assert is_cured.mean() == pytest.approx(share, abs=0.015)


def test_the_cure_share_of_a_population():
    found = fit(cure_formula="~ arm + x")
    params, covariance = found.cure_params_.to_numpy(), found.cov_params(full=True).iloc[-3:, -3:]
    rows = [np.column_stack([np.ones(300), np.full(300, arm), CURED.x]) for arm in (0, 1)]
    shares = [expit(X @ params) for X in rows]
    control, treated = (p * (1 - p) @ X / 300 for p, X in zip(shares, rows, strict=True))
    slope = treated - control
    expected = [np.mean(shares[1] - shares[0]), np.sqrt(slope @ covariance @ slope)]
    table = found.margins("cure", at={"arm": [0, 1]})
    assert_allclose(table["estimate"], np.mean(shares, axis=1))
    assert_allclose(table.differences().iloc[0, :2], expected, rtol=1e-5)
    effects = found.marginal_effects(what="cure")
    assert effects.index.name == "effect on the cure share"
    assert_allclose(effects.iloc[-1, :2], expected, rtol=1e-4)
    own = found.predict_cure(CURED, after=CURED.lo.fillna(0)) * CURED.hi.isna()
    assert_allclose(found.margins("cure", conditional=True)["estimate"], own.mean())
    with pytest.raises(ValueError, match="no cure share"):
        fit(cure_formula=None).margins("cure")
    with pytest.raises(ValueError, match=r"no effect on the median: .* what=.cure."):
        found.marginal_effects()


@pytest.mark.parametrize("family", ["weibull", "gompertz", "normal"])
def test_a_quantile_has_the_limits_at_which_the_band_crosses_its_level(family):
    found = fit(family=family)
    share = found.predict_cure(PROFILE, 0.95).iloc[0]

    def limits(q):
        return found.predict_frame(PROFILE, "quantile", q=q).iloc[0]

    band = found.predict_survival(PROFILE, limits(0.3)[["lower", "upper"]], 0.95)
    assert_allclose([band["lower"].iloc[0], band["upper"].iloc[1]], 0.7, atol=1e-6)
    unreached = limits(1.02 - share["estimate"])
    assert unreached["estimate"] == unreached["upper"] == np.inf
    assert limits(0.3)["upper"] < unreached["lower"] < 20
    assert limits(1.02 - share["lower"])["lower"] == np.inf


def test_diagnostic_plots_keep_rows_whose_median_is_not_reached():
    found = fit()
    assert np.isinf(found.predict(CURED)).any()
    ax = rs.plots.qq(found, CURED, ax=Figure().subplots())
    assert len(ax.lines[0].get_xdata()) == len(CURED)


@pytest.mark.parametrize("cure_formula", ["~ arm", "~ 0 + C(arm)"])
def test_a_share_of_zero_has_the_limit_of_the_profile_likelihood(cure_formula):
    df = CURED[(CURED.arm == 0) | CURED.hi.notna() | (CURED.lo < 3)]
    found = fit(df, cure_formula, "interval(lo, hi) ~ arm", {"sample_weight": "count"})
    estimate, _, lower, upper = found.predict_cure(PROFILE, 0.9).iloc[0]
    assert estimate == lower == 0
    assert found.margins("cure", at={"arm": [0, 1]})["upper"].isna().tolist() == [False, True]
    lo, hi, arm = df.lo.fillna(0).to_numpy(), df.hi.fillna(np.inf).to_numpy(), df.arm.to_numpy()

    def loss(p):
        y = stats.weibull_min(np.exp(-p[2]), scale=np.exp(p[0] + p[1] * arm))
        own, share = np.where(lo == hi, y.pdf(lo + (lo == 0)), y.sf(lo) - y.sf(hi)), expit(p[3])
        share = np.where(arm == 1, upper, share)
        return -df["count"].to_numpy() @ np.log((1 - share) * own + share * (hi == np.inf))

    least = optimize.minimize(loss, [1.4, -0.4, -0.6, -1]).fun
    assert 2 * (found.llf_ + least) == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-3)
