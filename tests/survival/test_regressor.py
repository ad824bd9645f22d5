"""SemiparametricRegressor's estimates, errors and tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.utils.estimator_checks import parametrize_with_checks

import ritstats as rs
from ritstats import SemiparametricRegressor as Model
from ritstats.families import Bounds, kernel
from ritstats.survival import information, spline, step_fit
from ritstats.survival.links import LINKS
from tests.survival.common import DATA, TIMES, R, simulate

FORMULA, FIXED = "interval(lo, hi) ~ x + arm", "interval(fixed_lo, fixed_hi) ~ x + arm"
BASELINES, LATE = ["step", "spline"], ("entry", None)
CDF = {"ph": stats.gumbel_l.cdf, "po": stats.logistic.cdf, "probit": stats.norm.cdf}


def table(fit):
    return np.c_[fit.params_, fit.bse_]


@pytest.mark.parametrize("model", LINKS)
def test_the_links_equal_the_families_kernel(model):
    rng = np.random.default_rng(0)
    a = np.append(rng.uniform(-9, 3, 200), [-np.inf, 1.0])
    b = np.append(a[:200] + 10 ** rng.uniform(-3, 1, 200), [-2.0, np.inf])
    width = np.nan_to_num(b - a, posinf=0)
    bounds = Bounds(a, b, width, np.log(np.where(width, width, 1)))
    value, d_loc, _, d_loc2, *_ = kernel.terms(LINKS[model].standard, bounds, 0.0, 0.0, 2)
    found = LINKS[model].slopes(a, b)
    assert_allclose([found.value, found.a + found.b], [value, -d_loc], rtol=1e-7, atol=1e-9)
    assert_allclose(sum(found.bends()[:2]), -d_loc2, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("model", ["ph", "po"])
@pytest.mark.parametrize("kind", ["", "status_", "mixed_"])
def test_a_step_baseline_equals_icenreg(kind, model):
    fit = Model(f"interval({kind}lo, {kind}hi) ~ x + arm", model=model).fit(DATA)
    expected = R[kind + model]  # icenReg's odds are those of surviving
    assert_allclose(fit.coef_ * (1 if model == "ph" else -1), expected["coef"], atol=1e-5)
    assert -1e-9 < fit.llf_ - expected["llf"] < 1e-6


@pytest.mark.parametrize(
    ("model", "coef", "llf"), [("ph", 0.868577, -133.383026), ("po", 0.948051, -135.248790)]
)
def test_breast_cosmesis(shared_data, model, coef, llf):
    rows = pd.read_csv(shared_data / "intervals" / "bcdeter.csv")
    fit = Model("interval(lower, upper) ~ I(treat == 2)", model=model).fit(rows)
    assert_allclose([*fit.coef_, fit.llf_], [coef, llf], atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("model", "link"), [("probit", "probit"), ("po", "logit"), ("ph", "cloglog")]
)
def test_fixed_brackets_equal_ordinal(model, link):
    fit = Model(FIXED, model=model).fit(DATA, sample_weight="w")
    assert_allclose(table(fit) * [-LINKS[model].sign, 1], R[link]["coef"], rtol=1e-7)
    assert fit.llf_ == pytest.approx(R[link]["llf"])


def test_a_design_gives_the_errors_of_svyolr():
    fit = Model(FIXED, model="probit").fit(DATA, design=rs.SurveyDesign(weights="w", cluster="psu"))
    assert_allclose(table(fit), R["svyolr"], rtol=1e-5)
    assert_allclose(fit.wald_test_terms()["pvalue"], fit.summary().table["p"])
    with pytest.raises(ValueError, match="wald_test_terms"):
        fit.lr_test()
    lone = Model(f"{FIXED} + I(psu == 1)").fit(DATA, cluster="psu")
    assert "One cluster alone determines 'I(psu == 1)'" in " ".join(lone.summary().notes)


@pytest.mark.parametrize(("kind", "truncation"), [("plain", None), ("late", LATE)])
def test_right_censored_rows_are_close_to_cox(kind, truncation):
    fit = Model("interval(time, status=event) ~ x + arm + strata(site)").fit(
        DATA, truncation=truncation
    )
    assert_allclose(table(fit), R[kind]["cox"], rtol=0.06)
    assert_allclose(fit.hazard_ratios()["estimate"], np.exp(fit.coef_))


@pytest.mark.parametrize(
    ("model", "scale"), [("ph", "hazard"), ("po", "odds"), ("probit", "normal")]
)
def test_a_spline_equals_flexsurv(model, scale):
    fit = Model(
        "interval(mixed_lo, mixed_hi) ~ x + arm", model=model, baseline="spline", knots=[4, 8]
    )
    fit, expected, row = fit.fit(DATA), R[scale], pd.DataFrame({"x": [0.5], "arm": [1]})
    coefficients, errors = np.transpose(expected["coef"])
    assert_allclose(fit.coef_ * LINKS[model].sign, coefficients, rtol=1e-5)
    assert_allclose(fit.bse_, errors, rtol=3e-3)  # flexsurv's Hessian is numerical
    assert fit.llf_ == pytest.approx(expected["llf"], abs=1e-7)
    assert_allclose(fit.predict_survival(row, TIMES)[0], expected["survival"], rtol=1e-4)
    assert_allclose(fit.predict_hazard(row, TIMES)[0], expected["hazard"], rtol=1e-4)
    assert_allclose(
        [*fit.predict(row), *fit.predict_mean(row, 12)],
        [expected["median"], expected["rmst"]],
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("model", "family"), [("ph", "weibull"), ("po", "loglogistic"), ("probit", "lognormal")]
)
def test_a_spline_without_knots_is_a_family(model, family):
    rows = simulate(300, 0, model=model, exact=0.3, late=True)
    options = {"truncation": ("entry", "stop"), "cluster": rows.index // 3}
    rows = rows.assign(stop=rows["time"].max() + 1)
    fit = Model("interval(lo, hi) ~ x + arm", model=model, baseline="spline", knots=0).fit(
        rows, **options
    )
    known = rs.LikelihoodRegressor(FORMULA, family=family, cov_type="HC0").fit(rows, **options)
    assert fit.aic_ == pytest.approx(2 * 4 - 2 * known.llf_)
    assert_allclose(fit.log_likelihood(rows), known.log_likelihood(rows), atol=1e-6)
    assert_allclose(fit.impute(rows), known.impute(rows), rtol=1e-6)
    for what, given in [
        ("mean", {}),
        ("mean", {"upper": 1}),
        ("probability", {"lower": 1}),
        ("impute", {}),
    ]:
        found, expected = (each.predict_frame(rows[:5], what, **given) for each in (fit, known))
        assert_allclose(found["estimate"], expected["estimate"], rtol=1e-6)
        assert_allclose(found["std_error"], expected["std_error"], rtol=0.03, atol=1e-9)


@pytest.mark.parametrize("model", LINKS)
@pytest.mark.parametrize("late", [False, True])
def test_no_general_optimiser_does_better(model, late):
    rows = simulate(60, 3, model=model, late=late).round(1).query("lo < hi")
    fit = Model(FORMULA, model=model).fit(rows, truncation=LATE if late else None)
    ends = np.unique(rows[["lo", "hi", "entry"]])
    places = np.searchsorted(ends, rows[["lo", "hi", "entry"]]).T
    X = LINKS[model].sign * rows[["x", "arm"]].to_numpy()

    def loss(values):
        h = np.concatenate([[-np.inf], np.cumsum(values[2:]), [np.inf]])
        lower, upper, entry = CDF[model](h[places] + X @ values[:2])
        return -np.log(np.maximum((upper - lower) / np.maximum(1 - entry, 1e-9), 1e-30)).sum()

    start = np.concatenate([[0, 0, -2], np.full(len(ends) - 3, 0.1)])
    bounds = [(None, None)] * 3 + [(0, None)] * (len(ends) - 3)
    best = optimize.minimize(
        loss, start, method="SLSQP", bounds=bounds, tol=1e-11, options={"maxiter": 500}
    )
    assert -1e-7 < fit.llf_ + best.fun < 1e-4
    assert_allclose(fit.coef_, best.x[:2], atol=2e-3)
    assert fit.log_likelihood(rows).sum() == pytest.approx(fit.llf_, abs=1e-6)


@pytest.mark.parametrize("baseline", BASELINES)
def test_errors_are_the_curvature_of_the_profile_likelihood(baseline):
    rows, options = simulate(400, 1, exact=0.2, late=True), {"baseline": baseline, "strata": "site"}
    rows["site"] = rows.index % 2
    fit = Model(FORMULA, **options).fit(rows, truncation=LATE)
    step = 0.01 * fit.bse_["arm"]
    held = Model("interval(lo, hi) ~ x + offset(b * arm)", **options)
    sides = [
        held.fit(rows.assign(b=fit.params_["arm"] + by), truncation=LATE).llf_
        for by in (step, -step)
    ]
    assert (2 * fit.llf_ - sum(sides)) / 0.01**2 == pytest.approx(1, abs=1e-3)


def test_the_paths_for_many_rows_change_nothing(monkeypatch):
    rows = simulate(1200, 2, exact=0.5)
    monkeypatch.setattr(information, "_FLOPS_PER_PAIR", 1e9)
    monkeypatch.setattr(step_fit, "_MOST_KNOTS", 2000)
    direct = [Model(FORMULA, baseline=baseline).fit(rows) for baseline in BASELINES]
    bands = direct[0].predict_survival(rows[:3], [0.5, 1], 0.95)
    monkeypatch.setattr(information, "_FLOPS_PER_PAIR", 0)
    monkeypatch.setattr(step_fit, "_MOST_KNOTS", 100)
    monkeypatch.setattr(spline, "_MANY_ROWS", 100)
    for expected in direct:
        fit = Model(FORMULA, baseline=expected.baseline).fit(rows)
        assert_allclose(fit.coef_, expected.coef_, rtol=1e-7)
        assert_allclose(fit.bse_, expected.bse_, rtol=1e-3)
    assert_allclose(
        Model(FORMULA).fit(rows).predict_survival(rows[:3], [0.5, 1], 0.95), bands, rtol=0.02
    )


def test_a_spline_stays_monotone_across_a_stretch_without_events():
    rng = np.random.default_rng(0)
    time = np.where(rng.random(400) < 0.5, rng.uniform(1, 1.2, 400), rng.uniform(9, 10, 400))
    rows = pd.DataFrame({"lo": time - 0.05, "hi": time + 0.05, "x": rng.normal(size=400)})
    fit = Model("interval(lo, hi) ~ x", baseline="spline", knots=5).fit(rows)
    hazard = fit.predict_hazard(rows[:1], np.linspace(0.5, 11, 500))
    assert 0 < hazard.min() < 1e-3
    assert_allclose(fit.predict_survival(rows[:1], [5]), 0.5, atol=0.1)


@pytest.mark.parametrize("baseline", BASELINES)
def test_counts_units_and_row_order(baseline):
    model = Model(FORMULA, baseline=baseline, strata="site")
    expected = table(model.fit(DATA.loc[DATA.index.repeat(DATA["w"])]))
    assert_allclose(table(model.fit(DATA, sample_weight="w")), expected, rtol=1e-6)
    moved = DATA.assign(x=1.6e9 + 1e4 * DATA["x"], lo=DATA["lo"] * 1e-8, hi=DATA["hi"] * 1e-8)[::-1]
    assert_allclose(table(model.fit(moved, sample_weight="w")) * [[1e4], [1]], expected, rtol=1e-6)


@pytest.mark.parametrize("baseline", BASELINES)
def test_strata_with_their_own_slopes_are_separate_fits(baseline):
    both = Model("interval(lo, hi) ~ x:C(arm) + strata(arm)", baseline=baseline).fit(DATA)
    for j, (_, rows) in enumerate(DATA.groupby("arm")):
        own = Model("interval(lo, hi) ~ x", baseline=baseline).fit(rows)
        assert_allclose(table(both)[j], table(own)[0], rtol=1e-6)
        assert_allclose(
            *(each.predict_survival(rows[:2], [5], 0.9) for each in (both, own)), rtol=1e-5
        )
    with pytest.raises(ValueError, match="2"):
        both.predict(DATA.assign(arm=2))


@pytest.mark.parametrize("model", LINKS)
@pytest.mark.parametrize(
    ("options", "baseline"),
    [
        ({}, "steps, in 3 strata"),
        ({"baseline": "spline", "knots": 1}, "monotone spline in log y, 3 interior knots, in 3"),
    ],
)
def test_the_summary_describes_the_fit(model, options, baseline):
    fit = Model(FORMULA, model=model, strata="site", **options).fit(DATA)
    summary = fit.summary(exponentiate=True)
    assert baseline in repr(summary)
    assert_allclose(summary.table["exp(estimate)"], np.exp(fit.coef_))
    assert_allclose(summary.table.iloc[:, -2:], np.exp(fit.conf_int()))


def test_likelihood_ratio_tests():
    large, small = Model(f"{FORMULA} + C(site)").fit(DATA), Model(FORMULA).fit(DATA)
    test = large.lr_test_terms().loc["C(site)"]
    assert_allclose(
        [test, small.lr_test(large)],
        [[2 * (large.llf_ - small.llf_), 2, np.exp(small.llf_ - large.llf_)]] * 2,
    )
    assert small.lr_test().statistic == pytest.approx(2 * (R["ph"]["llf"] - R["ic_np"]))
    splines = [
        Model(FORMULA, baseline="spline", knots=knots).fit(DATA) for knots in ([4], [4, 8], [5, 9])
    ]
    assert splines[0].lr_test(splines[1]).df == 1
    for one, other in [
        (splines[0], splines[2]),
        (small, splines[0]),
        (large, Model(FORMULA, model="po").fit(DATA)),
        (small, Model("interval(lo, hi) ~ w").fit(DATA)),
    ]:
        with pytest.raises(ValueError, match="not nested"):
            one.lr_test(other)


def test_probit_on_fixed_brackets_tests_a_family():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=2000)})
    y = np.exp(0.4 * rows["x"] + 0.6 * rng.normal(size=2000))
    rows["y"] = pd.cut(y, [-np.inf, 0.5, 0.8, 1.2, 2, 3, np.inf])
    free = Model("interval(y) ~ x", model="probit").fit(rows)
    right, wrong, other = (
        rs.LikelihoodRegressor("interval(y) ~ x", family=name).fit(rows)
        for name in ("lognormal", "normal", "weibull")
    )
    assert free.lr_test(right)[:2] == pytest.approx((2 * (free.llf_ - right.llf_), 3))
    assert free.lr_test(wrong).pvalue < 1e-6 < 0.05 < free.lr_test(right).pvalue
    with pytest.raises(ValueError, match="not nested"):
        free.lr_test(other)
    with pytest.raises(ValueError, match="fixed brackets"):
        Model(FORMULA).fit(DATA).lr_test(
            rs.LikelihoodRegressor(FORMULA, family="weibull").fit(DATA)
        )


@pytest.mark.parametrize("baseline", BASELINES)
def test_crossing_hazards_are_found(baseline):
    rows = simulate(600, 0)
    rows[["lo", "hi"]] = rows[["lo", "hi"]].pow(1 + rows["arm"], axis=0)
    pvalue = Model(FORMULA, baseline=baseline).fit(rows).check_proportionality()["pvalue"]
    assert pvalue[["arm", "all terms"]].max() < 1e-6 < 0.01 < pvalue["x"]


@pytest.mark.parametrize("model", LINKS)
def test_exact_rows_test_proportionality_alike_under_both_baselines(model):
    rows = simulate(600, 0, model=model, exact=1.0)
    rows[["lo", "hi"]] = rows[["lo", "hi"]].pow(1 + 0.4 * rows["arm"], axis=0)
    step, smooth = (
        Model(FORMULA, model=model, baseline=baseline).fit(rows).check_proportionality()
        for baseline in BASELINES
    )
    assert step["statistic"]["arm"] == pytest.approx(smooth["statistic"]["arm"], rel=0.2)


@pytest.mark.parametrize("baseline", BASELINES)
@pytest.mark.parametrize("model", LINKS)
def test_a_group_without_events_has_no_maximum(model, baseline):
    rows = DATA.assign(hi=DATA["hi"].mask(DATA["site"] == 3, np.inf))
    with pytest.raises(ValueError, match=r"no finite estimate for 'C\(site\)\[T.3\]':"):
        Model(f"{FORMULA} + C(site)", model=model, baseline=baseline).fit(rows)
    with pytest.raises(ValueError, match="no finite estimate for 'x'"):
        Model("interval(2 * x, 2 * x) ~ x", model=model, baseline=baseline).fit(DATA)


def test_a_maximum_exists_exactly_when_no_direction_orders_the_rows():
    outcomes = set()
    for seed in range(25):
        rows = simulate(12, seed, "status", effects=(1, 1.5))
        before, after = np.nonzero(rows["hi"].to_numpy()[:, None] <= rows["lo"].to_numpy())
        gaps = rows[["x", "arm"]].to_numpy()[before] - rows[["x", "arm"]].to_numpy()[after]
        if len(gaps) < 3 or np.linalg.matrix_rank(gaps) < 2:
            continue
        best = optimize.linprog(-gaps.sum(0), -gaps, np.zeros(len(gaps)), bounds=(-1, 1))
        outcomes.add(is_separated := -best.fun > 1e-9)
        if is_separated:
            with pytest.raises(ValueError, match="no finite estimate"):
                Model(FORMULA).fit(rows)
        else:
            assert np.isfinite(Model(FORMULA).fit(rows).bse_).all()
    assert outcomes == {True, False}


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        (FORMULA, {"model": "cox"}, "model must be"),
        (FORMULA, {"knots": 3}, 'baseline="spline"'),
        (FORMULA, {"baseline": "spline", "knots": [4, 400]}, "strictly between"),
        (FIXED, {"baseline": "spline", "knots": [4, 5, 7]}, "ends among them"),
        (FORMULA, {"strata": "arm"}, "'arm' is constant.*within the strata"),
        (FORMULA, {"strata": "psu"}, "cluster="),
        (FORMULA, {"strata": DATA["site"]}, "name of a column"),
        (f"{FORMULA} + I(2 * x)", {}, r"collinear.*Remove one of them\.$"),
        (f"{FORMULA} * strata(site)", {}, "stands alone"),
        (f"{FORMULA} + cluster(psu)", {}, "cluster="),
        ("interval(0 * x, w) ~ x", {}, "share a point"),
        ("interval(lo - 9, hi - 9) ~ x", {"log": True}, "positive outcome"),
    ],
)
def test_errors_name_the_cause(formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        Model(formula, **options).fit(DATA)


NOISE_FREE = [
    "dont_overwrite_parameters",
    "sample_weights_shape",
    "sample_weights_not_overwritten",
    "pipeline_consistency",
    "estimators_pickle",
    "f_contiguous_array_estimator",
    "regressors_no_decision_function",
    "methods_sample_order_invariance",
    "methods_subset_invariance",
    "fit2d_1feature",
    "dict_unchanged",
    "fit2d_predict1d",
    "sample_weight_equivalence_on_dense_data",
]


def expected_failures(_):
    failures = {f"check_{name}": "its data have no maximum" for name in NOISE_FREE}
    return failures | {"check_estimators_empty_data_messages": "no columns means a baseline alone"}


@pytest.mark.slow
@parametrize_with_checks([Model()], expected_failed_checks=expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("baseline", BASELINES)
def test_those_checks_hold_on_noisy_data(baseline):
    X, y, weight = (
        np.asfortranarray(DATA[["x", "arm"]]),
        DATA[["lo", "hi"]],
        DATA["w"].to_numpy(copy=True),
    )
    model = Model(baseline=baseline)
    before = model.get_params()
    expected = model.fit(X, y, weight).predict(X)
    assert (model.get_params(), list(weight)) == (before, list(DATA["w"]))
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X[::-3]), expected[::-3])
