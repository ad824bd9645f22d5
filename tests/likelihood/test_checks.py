"""The model checks equal independent calculations, and refuse what they cannot test."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.diagnostic import linear_reset

import ritstats as rs
from tests.likelihood.test_check_levels import EDGES, FORMULA, draw, skewed

ML = rs.LikelihoodRegressor


def fitted(study, formula=FORMULA, family="lognormal", **truth):
    df, options = draw(np.random.default_rng(0), study, **truth)
    return ML(formula, family=family).fit(df, **options), df


def test_without_covariates_it_is_the_textbook_test():
    fit, df = fitted("brackets", "interval(lo, hi) ~ 1")
    counts = df.groupby("lo").size()
    expected = np.diff(stats.norm.cdf(EDGES, fit.intercept_, fit.scale_)) * len(df)
    found, theirs = fit.goodness_of_fit(), stats.chisquare(counts, expected, ddof=2)
    assert_allclose([found.statistic, found.pvalue, found.df], [*theirs, len(counts) - 3], 1e-6)
    assert_allclose(found.table[["observed", "expected"]].T * len(df), [counts, expected])
    assert "chi2(6) = " in repr(found)
    assert "<table" in found._repr_html_()


@pytest.mark.parametrize("study", ["visits", "one bid", "truncated", "exact", "60 clusters"])
def test_the_table_equals_numerical_shares_and_scores(study):
    fit, df = fitted(study)
    edges = np.array([-np.inf, -0.7, 0, 0.3, 1.2, np.inf])
    with np.errstate(divide="ignore"):
        lo, hi, entry = np.log(df.reindex(columns=["lo", "hi", "entry"], fill_value=0)).T.to_numpy()
    lo, X = np.maximum(lo, entry), np.column_stack([np.ones(len(df)), df.x, df.z])

    def differences(p):
        def shares(start, stop):
            cdf = stats.norm.cdf(np.clip(edges[:, None], start, stop), X @ p[:3], np.exp(p[3]))
            return np.diff(cdf, axis=0) / (cdf[-1] - cdf[0])

        own = np.diff(1.0 * (lo <= edges[:, None]), axis=0) if study == "exact" else shares(lo, hi)
        return (own - shares(entry, np.inf)).T

    results, sampling = fit.results_, fit._estimate.sample.sampling
    p, weight = results.params.to_numpy(), sampling.weight
    slopes = [weight @ (differences(p + h) - differences(p - h)) / 2e-5 for h in np.eye(4) * 1e-5]
    scores = results.model.score_obs(p) / weight[:, None]
    influence = differences(p) - scores @ np.linalg.solve(results.model.hessian(p), slopes)
    table, totals = fit.goodness_of_fit(np.exp(edges)).table, weight @ differences(p)
    assert_allclose(table.observed - table.expected, totals / weight.sum(), atol=1e-9)
    assert_allclose(table.z, totals / np.sqrt(sampling.variances(influence)), atol=1e-5)


def test_groups_of_one_factor_are_the_textbook_test_of_a_two_way_table():
    fit, df = fitted("brackets", "interval(lo, hi) ~ z", n=6000)
    counts = pd.crosstab(df.z, df.lo).to_numpy()
    means = fit.intercept_ + fit.coef_ * [[0], [1]]
    expected = np.diff(stats.norm.cdf(EDGES, means, fit.scale_)) * counts.sum(1, keepdims=True)
    found = fit.goodness_of_fit(n_groups=4)
    theirs = stats.chisquare(counts.ravel(), expected.ravel(), ddof=4)
    assert_allclose([found.statistic, found.pvalue, found.df], [*theirs, 13], 1e-6)
    assert "Group 2: 1 to 1.648721" in repr(found)
    robust = fit.set_params(cov_type="robust").fit(df).goodness_of_fit(n_groups=4)
    assert_allclose(robust.table.z, found.table.z, atol=0.15)


def test_a_frequency_table_equals_its_rows():
    df = draw(np.random.default_rng(0), "brackets")[0].round({"x": 0})
    model = ML(FORMULA, family="lognormal")

    def checks(fit):
        fits = fit.goodness_of_fit(), fit.goodness_of_fit([0.5, 1, 2, 3]), fit.link_test()
        return [[each.statistic, each.df, each.pvalue] for each in (*fits, fit.vuong_test("gamma"))]

    table = df.value_counts().reset_index()
    assert_allclose(checks(model.fit(table, sample_weight="count")), checks(model.fit(df)), 1e-5)


def test_cure_shares_and_uncertain_origins():
    rng = np.random.default_rng(0)
    df = pd.DataFrame({"first": rng.uniform(0, 9, 800).round(1)})
    delay = np.where(rng.random(800) < 0.3, np.inf, rng.lognormal(1.5, 0.5, 800))
    day = np.floor(df["first"] + rng.uniform(0, 2, 800) + delay)
    df = df.assign(last=df["first"] + 2, lo=np.minimum(day, 25), hi=day + 1)
    df.loc[df.lo == 25, "hi"] = np.inf
    for family, fits in {"lognormal": True, "exponential": False}.items():
        model = ML("interval(lo, hi) ~ 1", family=family, cure_formula="~ 1")
        found = model.fit(df, origin=("first", "last")).goodness_of_fit()
        assert (found.pvalue > 0.01) == fits
        assert_allclose(found.table[["observed", "expected"]].sum(), 1)


def test_the_link_test_of_exact_rows_is_ramseys():
    fit, df = fitted("exact", "lo ~ x + z", bend=0.05)
    theirs = linear_reset(smf.ols("np.log(lo) ~ x + z", df).fit(), power=2, use_f=True)
    t, left, pvalue = fit.link_test()
    assert_allclose([t**2, left, pvalue], [theirs.fvalue, theirs.df_denom, theirs.pvalue], 1e-6)


@pytest.mark.parametrize("term", ["g", "absorb(g)", "(1 | g)"])
def test_the_link_test_beside_many_levels(term):
    for bend in (0.0, 0.3):
        df = draw(np.random.default_rng(0), "visits", bend=bend)[0]
        df["g"] = pd.Categorical(df.index % 55)
        fit = ML(f"{FORMULA} + {term}", family="lognormal").fit(df)
        assert (fit.link_test().pvalue < 0.01) == bool(bend)


def test_vuongs_statistic_is_a_paired_t():
    fit, df = fitted("exact", "lo ~ x + z")
    other, X = ML("lo ~ x + z", family="weibull").fit(df), df[["x", "z"]]
    one = stats.lognorm.logpdf(df.lo, fit.scale_, scale=np.exp(fit.intercept_ + X @ fit.coef_))
    scale = np.exp(other.intercept_ + X @ other.coef_)
    theirs = stats.ttest_rel(one, stats.weibull_min.logpdf(df.lo, 1 / other.scale_, scale=scale))
    assert_allclose(fit.vuong_test(other), [theirs.statistic, theirs.df, theirs.pvalue], 1e-6)
    assert_allclose(fit.vuong_test("weibull"), fit.vuong_test(other))
    assert_allclose(other.vuong_test(fit).statistic, -theirs.statistic)
    assert fit.vuong_test(fit).pvalue == 1


def test_wrong_families_are_rejected_under_a_design():
    fit, _ = fitted("60 clusters", errors=skewed(0.5), n=1800)
    assert fit.goodness_of_fit().pvalue < 0.001
    assert fit.vuong_test("weibull").statistic < -3


def test_refusals_name_the_way_out():
    fit, df = fitted("brackets")
    model = ML(FORMULA, family="weibull")
    for message, call in {
        "needs 4 brackets": lambda: fit.goodness_of_fit([1, 2]),
        "must be a list": lambda: fit.goodness_of_fit(5),
        "no link to test": lambda: fitted("brackets", "interval(lo, hi) ~ z")[0].link_test(),
        "Use lr_test": lambda: fit.vuong_test("generalized_gamma"),
        "share their rows": lambda: fit.vuong_test(model.fit(df[1:])),
        "differ in their clusters": lambda: fit.vuong_test(model.fit(df, cluster=df.index // 5)),
        "penalised": lambda: ML(FORMULA, alpha=0.1).fit(df).link_test(),
        "random effects": lambda: ML(f"{FORMULA} + (1 | z)").fit(df).goodness_of_fit(),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("small_sample", [True, False])
def test_a_long_factor_is_tested_by_its_scores(small_sample):
    rng, found = np.random.default_rng(0), []
    for _ in range(15):
        df = pd.DataFrame({"x": rng.normal(size=400), "y": rng.normal(size=400)})
        model = ML("y ~ x + g", small_sample=small_sample)
        model.fit(df.assign(g=pd.Categorical(df.index % 40)), survey_weight=rng.uniform(1, 4, 400))
        tests = model.results_.wald_test_terms()
        found.append(tests.table.pvalue["g"])
    assert 0.35 < np.mean(found) < 0.65
    assert re.search(rf"score chi2\(39\) = [\d.]+, p = {found[-1]:.3f}", repr(model.summary()))
    assert tests.summary_frame().shape == (4, 4)
