"""Intervals, tests, sampling designs and refusals of fits with random effects."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess

import ritstats as rs
from ritstats import LikelihoodRegressor
from tests.likelihood.mixed.made import grouped, one_factor

DATA = grouped(40, 4, 1.5, slope=0.5, other=0.8, n_other=8, nested=True)
FORMULA = "interval(lo, hi) ~ t + w"


def fit(terms="(1 | g)", data=DATA, options=None, **arguments):
    return LikelihoodRegressor(f"{FORMULA} + {terms}", **options or {}).fit(data, **arguments)


def test_few_balanced_groups_give_the_t_tests_of_the_analysis_of_variance():
    data = grouped(8, 5, 0, sd=2.0, seed=1)
    data["t"] -= data.groupby("g").t.transform("mean")
    found, means = fit(data=data), data.groupby("g").mean()
    between = stats.linregress(means.w, means.y)
    margin = stats.t.ppf(0.975, 6) * between.stderr
    assert_allclose(found.conf_int().loc["w"], between.slope + np.array([-margin, margin]), 1e-3)
    assert_allclose(found.lr_test_terms().loc["w", "pvalue"], between.pvalue, 1e-3)
    within = stats.linregress(data.t, data.y - means.y[data.g].values)
    margin = stats.t.ppf(0.975, 31) * within.stderr * (38 / 31) ** 0.5
    assert_allclose(found.conf_int().loc["t"], within.slope + np.array([-margin, margin]), 1e-3)
    plain = fit(data=data, options={"small_sample": False})
    assert_allclose(plain.conf_int().upper, plain.params_ + stats.norm.ppf(0.975) * plain.bse_)
    # Nearly all the variance of a group's mean is its effect's, so its interval is chi-squared.
    squares = ((means.y - between.intercept - between.slope * means.w) ** 2).sum()
    limits = (squares / stats.chi2.isf([0.025, 0.975], 6) - found.scale_**2 / 5) ** 0.5
    assert_allclose(found.variance_components().iloc[0, 2:], limits, 5e-3)


def test_a_limit_from_the_boundary_is_where_the_brute_force_profile_falls():
    data = grouped(30, 3, 2.5, sd=0.0, seed=0)
    found, X = fit(data=data), np.c_[np.ones(len(data)), data[["t", "w"]]]
    estimate, _, lower, upper = found.variance_components().iloc[0]
    assert estimate == lower == 0
    profile = optimize.minimize(
        lambda p: -one_factor(data, "normal", X @ p[:3], np.exp(p[3]), upper, count=41).sum(),
        np.r_[found.params_, np.log(found.scale_)],
    )
    assert_allclose(2 * (found.llf_ + profile.fun), stats.chi2.ppf(0.95, 1), 0.01)


@pytest.mark.parametrize(("n_groups", "size", "slope", "seed"), [(200, 2, 0.8, 6), (15, 6, 0.2, 2)])
def test_a_singular_fit_reaches_the_profile_limits_of_its_other_variances(
    n_groups, size, slope, seed
):
    data = grouped(n_groups, size, 0, slope=slope, n_other=8, seed=[seed, 77])
    found = LikelihoodRegressor("y ~ t + w + (t | g)").fit(data)
    X = np.c_[np.ones(len(data)), data[["t", "w", "y"]]].reshape(n_groups, size, 4)

    def deviance(first, second, angle, scale):  # of multivariate normal groups
        Z = X[..., :2] @ [[first, 0], [second * np.cos(angle), second * np.sin(angle)]]
        V = Z @ Z.mT + scale**2 * np.eye(size)
        squares = 1 / np.linalg.inv((X.mT @ np.linalg.solve(V, X)).sum(axis=0))[-1, -1]
        return squares + np.linalg.slogdet(2 * np.pi * V)[1].sum() + 2 * found.llf_

    table, cut = found.variance_components(), stats.chi2.ppf(0.95, 1)
    assert abs(found.group_corr_.iloc[0]) == 1
    assert table.std_error.isna().all()
    (lower, upper), (_, slope_upper) = table[["lower", "upper"]].to_numpy()[:2]
    falls = [
        optimize.minimize(lambda p: deviance(lower, *p), [0.5, 1, 1]).fun,
        optimize.minimize(lambda p: deviance(upper, *p), [0.5, 1, 1]).fun,
        optimize.minimize(lambda p: deviance(p[0], slope_upper, *p[1:]), [1, 1, 1]).fun,
    ]
    # The allowance for few groups may reach further than the profile, but never less far.
    assert min(falls) > 0.99 * cut
    assert_allclose(falls[2], cut, 0.01)


def test_crossed_fits_reach_a_boundary_where_the_likelihood_is_nearly_flat():
    found = fit("(t | g) + (1 | h)", grouped(20, 6, 0, sd=3.0, n_other=6, seed=22))
    table = found.variance_components()
    assert table.xs("corr", level="statistic").to_numpy()[0, [0, 2, 3]].tolist() == [1, -1, 1]
    assert found.group_sd_["h"].iloc[0] == 0
    # Here the scale may be near 0, which must not let the interval of h run away.
    table = fit(
        "(1 | g) + (1 | h)", grouped(20, 2, 3, sd=0.0, n_other=6, seed=78)
    ).variance_components()
    assert 0.3 < table.upper.iloc[1] < 1.5


def test_likelihood_ratios_respect_the_boundary():
    pooled, one, slope = LikelihoodRegressor(FORMULA).fit(DATA), fit(), fit("(1 + t | g)")
    statistic = 2 * (one.llf_ - pooled.llf_)
    assert_allclose(one.lr_test_pooled(), [statistic, 1, stats.chi2.sf(statistic, 1) / 2])
    assert_allclose(pooled.lr_test(one), one.lr_test_pooled())
    statistic = 2 * (slope.llf_ - one.llf_)
    assert_allclose(slope.lr_test(one), [statistic, 2, stats.chi2.sf(statistic, [1, 2]).mean()])
    statistic, df, p = slope.lr_test(fit("(1 + t || g)"))  # a correlation of 0 is no boundary
    assert (df, p) == (1, pytest.approx(stats.chi2.sf(statistic, 1)))
    with pytest.raises(ValueError, match="not nested"):
        slope.lr_test(fit("(1 | h)"))


def test_sampling_weights_and_clusters_give_the_sandwich_of_the_groups_scores():
    weight = np.random.default_rng(0).uniform(1, 5, 40)
    data, X = DATA.assign(pw=weight[DATA.g]), np.c_[np.ones(len(DATA)), DATA[["t", "w"]]]
    found = fit(data=data, survey_weight="pw")

    def groups(p):
        return weight * one_factor(data, "normal", X @ p[:3], np.exp(p[3]), p[4])

    best = np.r_[found.params_, np.log(found.scale_), found.group_sd_]
    scores = approx_fprime(best, groups, centered=True)
    influence = scores @ np.linalg.inv(approx_hess(best, lambda p: groups(p).sum()))
    assert np.abs(influence.sum(axis=0)).max() < 1e-4
    assert_allclose(found.bse_, np.sqrt((influence**2).sum(axis=0) * 40 / 39)[:3], 1e-3)
    totals = pd.DataFrame(influence).groupby(np.arange(40) % 8).sum()
    clustered = fit(data=data, design=rs.SurveyDesign(weights="pw", cluster="h"))
    assert_allclose(clustered.bse_, np.sqrt((totals**2).sum() * 8 / 7)[:3], 1e-3)
    assert_allclose(found.residuals("dfbeta"), -influence[:, :4], atol=1e-4)
    replicates = (weight * (np.arange(40) % 8 != np.arange(8)[:, None]) * 8 / 7).T[DATA.g]
    design = rs.SurveyDesign(weights="pw", replicate_weights=replicates, replicate_type="jk1")
    assert_allclose(fit(data=data, design=design).bse_, clustered.bse_, 1e-3)


def test_group_weights_count_as_copies_of_groups_under_propagation_too():
    data = grouped(48, 5, 0, slope=0.7, other=1.0, n_other=12, nested=True)
    data["pw"] = 1 + data.h % 2
    copies = pd.concat([data, data[data.pw == 2].eval("h = h + 100")], ignore_index=True)
    weighted, copied = fit("(t | h/g)", data, survey_weight="pw"), fit("(t | h/g)", copies)
    assert_allclose(weighted.params_, copied.params_, atol=1e-4)
    assert_allclose(weighted.group_sd_, copied.group_sd_, atol=1e-3)


def test_weights_that_vary_within_groups_do_not_bias_the_variances():
    data = grouped(3000, 2, 0)
    found = fit(data=data, survey_weight=np.random.default_rng(1).lognormal(0, 0.7, len(data)))
    assert_allclose([found.scale_, *found.group_sd_], 1, atol=0.05)


def test_a_level_that_is_always_open_can_be_set_aside():
    data = DATA.assign(top=DATA.g < 3)
    data.loc[data.top, ["lo", "hi"]] = 5.0, np.inf
    with pytest.raises(ValueError, match="on_separation"):
        fit("top + (1 | g)", data)
    found, rest = fit("top + (1 | g)", data, {"on_separation": "limit"}), fit(data=data[~data.top])
    assert_allclose(found.params_, [*rest.params_, np.inf], rtol=1e-5)
    assert_allclose(found.group_effects_[3:], rest.group_effects_, atol=1e-5)
    assert (found.group_effects_[:3] == 0).all(axis=None)
    assert_allclose(found.predict_frame(data)[12:], rest.predict_frame(data[12:]), rtol=1e-4)
    assert "no finite estimate" in str(found.summary())


def test_results_are_repeatable_and_survive_a_pickle():
    found = fit("(1 | g) + (1 | k)", data := DATA.assign(k=np.arange(160) % 7))
    first = found.sample_imputations(data, 2, 0), found.variance_components()
    for again in (found, pickle.loads(pickle.dumps(found))):
        pd.testing.assert_frame_equal(again.sample_imputations(data, 2, 0), first[0], rtol=0)
        pd.testing.assert_frame_equal(again.variance_components(), first[1], rtol=0)
    assert_allclose(found.results_.t_test("t = 0").pvalue, found.summary().table.p["t"])


POSITIVE, LOG = grouped(40, 4, 1.5, family="weibull"), {"family": "weibull"}
ALIKE = DATA.assign(
    lo=DATA.groupby("g").lo.transform("first"), hi=DATA.groupby("g").hi.transform("first")
)


@pytest.mark.parametrize(
    ("terms", "data", "options", "arguments", "message"),
    [
        ("(1 | k)", DATA.assign(k=1), {}, {}, "only one group"),
        ("(1 | k)", DATA.assign(k=range(160)), {}, {}, "a group for each of the 160 rows"),
        ("(1 | g) + (t | g)", DATA, {}, {}, "effect 'Intercept' twice"),
        ("(1 | g/h)", DATA, {}, {}, "make the same groups"),
        ("(t + I(2 * t) | g)", DATA, {}, {}, "collinear"),
        ("(k | g)", DATA.assign(k=DATA.g % 2), {}, {}, "does not vary within groups"),
        ("(C(k) | g)", DATA.assign(k=DATA.index % 4), {}, {}, "each row has an effect to itself"),
        ("absorb(h) + (1 | g)", DATA, {}, {}, r"absorb\(h\) cannot be fitted beside"),
        ("(1 | g)", POSITIVE, {**LOG, "cure_formula": "~ 1"}, {}, "a cure share"),
        ("(1 | g)", POSITIVE, LOG, {"origin": (0, 0.01)}, "an origin that is an interval"),
        ("(1 | g)", DATA, {"scale_formula": "~ (1 | g)"}, {}, "Move it to the main formula"),
        ("(1 | g)", ALIKE, {}, {}, "all the rows of each group share one interval"),
        ("(1 | g)", DATA, {"alpha": 0.1}, {}, "ridge penalty"),
        ("(1 | g)", DATA, {"on_new_group": "zero"}, {}, "on_new_group must be"),
        ("(1 | h)", DATA, {}, {"cluster": "g"}, "cluster='h' or a larger unit"),
        ("(1 | h/g)", DATA, {}, {"survey_weight": "t"}, "the same throughout each group"),
        ("(1 | g) + (1 | k)", DATA.assign(k=DATA.index % 7), {}, {"survey_weight": "t"}, "Crossed"),
        (
            "(1 | g) + (1 | k)",
            DATA.assign(k=DATA.index % 7),
            {"cov_type": "robust"},
            {},
            "independent",
        ),
    ],
)
def test_refusals(terms, data, options, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(terms, data, options, **arguments)


def test_a_fit_without_random_effects_says_so():
    plain = LikelihoodRegressor(FORMULA).fit(DATA)
    assert not hasattr(plain, "group_sd_")
    with pytest.raises(ValueError, match="needs a formula with a random effect"):
        plain.for_groups("average")


@pytest.mark.parametrize("seed", [3, 4])
def test_large_slopes_beside_no_intercepts_have_a_maximum(seed):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=9000), "g": np.arange(9000) % 300})
    y = np.exp(3 + 0.3 * df["x"] + 0.5 * rng.normal(size=9000))
    df = df.join(rs.simulate.intervals(y, 10, random_state=0).to_frame())
    both, slopes = (
        LikelihoodRegressor(f"interval(lower, upper) ~ 1 + ({terms} | g)", family="lognormal")
        for terms in ("1 + x", "0 + x")
    )
    assert 0 < both.fit(df).llf_ - slopes.fit(df).llf_ < stats.chi2(2).isf(0.001) / 2
