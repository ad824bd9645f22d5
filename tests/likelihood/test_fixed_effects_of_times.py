"""Fixed effects on times to an event: censored on one side, skewed, and with delayed entry."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.likelihood.fitting.existence import NoMaximumError

SLOPE, SCALE, SHAPE = 0.5, 0.6, 0.25
FORMULA = "interval(lo, hi) ~ x + absorb(g)"


def registry(family, size, is_delayed, n, seed=0):
    """Half-yearly visits for six to twelve years, which leave about a quarter censored."""
    rng, count = np.random.default_rng(seed), n // size
    g = np.arange(5 * n) % count
    effect = rng.normal(0, 0.4, count)[g]
    x = rng.normal(size=len(g)) + effect
    eta, spent = SLOPE * x + effect, rng.exponential(size=len(g))
    time = {
        "weibull": 6 * np.exp(eta) * spent**SCALE,
        "lognormal": 5 * np.exp(eta + SCALE * rng.normal(size=len(g))),
        "loglogistic": 5 * np.exp(eta + SCALE * rng.logistic(size=len(g))),
        "gompertz": np.log1p(SHAPE * spent / (0.05 * np.exp(eta))) / SHAPE,
    }[family]
    entry = rng.uniform(0, 3, len(g)) * is_delayed
    end, lo = entry + rng.integers(6, 13, len(g)), entry + np.floor(2 * (time - entry)) / 2
    rows = {"lo": np.minimum(lo, end), "hi": np.where(time > end, np.inf, lo + 0.5)}
    frame = pd.DataFrame({**rows, "x": x, "g": g, "entry": entry})
    return frame[time > entry].groupby("g").head(size)


def fit_to(data, family, formula=FORMULA, **options):
    window = ("entry", None) if data["entry"].any() else None
    return rs.LikelihoodRegressor(formula, family=family, **options).fit(data, truncation=window)


def spread_of(fit):
    return fit._estimate.family.shape / SHAPE if fit.family_ == "gompertz" else fit.scale_ / SCALE


FAMILIES = ["lognormal", "loglogistic", "weibull", "gompertz"]


@pytest.mark.parametrize("is_delayed", [False, True])
@pytest.mark.parametrize("family", FAMILIES)
def test_groups_of_four_bias_neither_slope_nor_spread(family, is_delayed):
    fit = fit_to(registry(family, 4, is_delayed, 16_000), family)
    assert_allclose(fit.params_["x"], SLOPE, rtol=0.06)
    assert_allclose(spread_of(fit), 1, atol=0.1 if family == "gompertz" else 0.04)


@pytest.mark.parametrize("family", ["weibull", "gompertz", "generalized_gamma"])
def test_the_gradient_is_that_of_the_value(family):
    is_wide = family == "generalized_gamma"
    data = registry("lognormal" if is_wide else family, 5, not is_wide, 600, seed=1)
    data = data[data.groupby("g")["hi"].transform("min") < np.inf]
    estimate = fit_to(data, family, "interval(lo, hi) ~ x + C(g)")._estimate
    objective, theta = estimate.objective, estimate.theta + 0.02
    slopes = [
        (objective.evaluate(theta + step).value - objective.evaluate(theta - step).value) / 2e-4
        for step in 1e-4 * np.eye(3, len(theta))
    ]
    assert_allclose(objective.evaluate(theta).gradient[:3], slopes, rtol=2e-3, atol=2e-3)


def test_a_skewed_family_ranks_alike_in_any_unit():
    data, names = registry("weibull", 4, False, 2000), ["weibull", "normal", "extreme_value"]
    in_days = data.assign(lo=365 * data["lo"], hi=365 * data["hi"])
    one, other = (fit_to(each, "weibull").compare_families(names) for each in (data, in_days))
    assert one.index[0] == "weibull"
    assert_allclose(one["delta_aic"], other["delta_aic"], atol=0.01)


def test_a_true_weibull_is_not_rejected_for_its_own_correction():
    data = registry("weibull", 4, False, 2000)
    assert fit_to(data, "generalized_gamma").lr_test(fit_to(data, "weibull")).pvalue > 0.01


def test_the_generalized_gamma_finds_a_weibulls_shape():
    fit = fit_to(registry("weibull", 4, False, 8000), "generalized_gamma")
    assert_allclose(fit._estimate.family.shape_values, 1, atol=0.15)


def test_a_plain_factor_leaves_the_corner_that_its_bias_found():
    data = registry("lognormal", 5, False, 600, seed=2)
    data = data[data.groupby("g")["hi"].transform("min") < np.inf]
    plain = fit_to(data, "generalized_gamma", "interval(lo, hi) ~ x + C(g)")
    assert_allclose(plain.scale_, fit_to(data, "generalized_gamma").scale_, rtol=1e-3)


@pytest.mark.parametrize("term", ["absorb(g)", "C(g)"])
def test_pairs_cannot_show_a_skew(term):
    with pytest.raises(NoMaximumError, match="difference of two rows is symmetric"):
        fit_to(
            registry("weibull", 2, False, 1000),
            "generalized_gamma",
            f"interval(lo, hi) ~ x + {term}",
        )


def test_the_exponential_is_tested_as_a_weibull_of_scale_one():
    data = registry("weibull", 4, False, 1000)
    smaller = fit_to(data, "exponential"), fit_to(data, "weibull", fixed_scale=1)
    one, other = (fit_to(data, "weibull").lr_test(each).statistic for each in smaller)
    assert_allclose(one, other, rtol=1e-4)


def cut_below(edge, family, size, draw, **options):
    rng, g = np.random.default_rng(0), np.arange(1200 * size) % 400
    x = rng.normal(size=len(g))
    y = SLOPE * x + rng.normal(0, 0.4, 400)[g] + SCALE * draw(rng, len(g))
    data = pd.DataFrame({"y": y, "x": x, "g": g})[y > edge].groupby("g").head(size)
    return lambda groups: rs.LikelihoodRegressor(f"y ~ x + {groups}", family=family, **options).fit(
        data, truncation=(edge, None)
    )


def test_truncation_does_not_shrink_a_fit_with_heavy_tails():
    fit = cut_below(-1.2, "student_t", 6, lambda rng, n: rng.standard_t(4, n), df=4)("absorb(g)")
    assert_allclose([fit.params_["x"], fit.scale_], [SLOPE, SCALE], rtol=0.12)


def test_groups_in_an_exponential_tail_are_refused_with_advice_that_works():
    fit = cut_below(0, "logistic", 30, lambda rng, n: rng.logistic(size=n))
    with pytest.raises(NoMaximumError, match=r"look like a far tail.*\(1 \| g\)"):
        fit("absorb(g)")
    assert_allclose(fit("(1 | g)").params_["x"], SLOPE, rtol=0.08)


def test_a_short_follow_up_after_late_entry_is_refused_with_advice_that_works():
    rng, g = np.random.default_rng(0), np.arange(30_000) % 1000
    x, entry = rng.normal(size=len(g)), rng.uniform(1, 1.2, len(g))
    time = np.exp(SLOPE * x + rng.normal(0, 0.3, 1000)[g]) * rng.exponential(size=len(g)) ** 0.8
    lo, hi = np.minimum(time, entry + 0.5), np.where(time > entry + 0.5, np.inf, time)
    data = pd.DataFrame({"lo": lo, "hi": hi, "x": x, "g": g, "entry": entry})[time > entry]
    with pytest.raises(NoMaximumError, match="short follow-up"):
        fit_to(data, "weibull")
    known = fit_to(data, "weibull", fixed_scale=0.8)
    mixed = fit_to(data, "weibull", "interval(lo, hi) ~ x + (1 | g)")
    assert_allclose([known.params_["x"], mixed.params_["x"]], SLOPE, rtol=0.2)


def test_a_window_that_hides_nobody_changes_nothing():
    rng, g = np.random.default_rng(0), np.arange(1200) // 6
    x, visit = rng.normal(size=len(g)), rng.uniform(0.8, 1.2, len(g))
    is_late = np.exp(SLOPE * x + rng.normal(0, 0.5, 200)[g]) * rng.exponential(size=1200) > visit
    data = {"lo": visit * is_late, "hi": np.where(is_late, np.inf, visit), "x": x, "g": g}
    model = rs.LikelihoodRegressor(FORMULA, family="exponential")
    slopes = [model.fit(data, truncation=each).params_["x"] for each in (None, (0, None))]
    assert_allclose(*slopes, rtol=1e-3)


def test_auto_gives_no_negative_times_under_delayed_entry():
    fit = fit_to(registry("gompertz", 2, True, 1500), "auto", "interval(lo, hi) ~ x")
    assert_allclose(fit.predict_survival({"x": [0, 2]}, 0), 1)
    assert "below 0" in fit.compare_families(["extreme_value"])["note"].item()


def test_auto_names_the_families_without_a_maximum():
    data = {"lo": [0, 1, 2] * 30, "hi": [1, 2, np.inf] * 30}
    fit = rs.LikelihoodRegressor("interval(lo, hi) ~ 1", family="auto").fit(data)
    assert "gb2" in fit.data_facts_["No maximum"]


def with_early_level(times):
    data = registry("loglogistic", 300, True, 600).astype({"g": str})
    early = pd.DataFrame({"entry": 20.0, "lo": times, "hi": np.add(times, 0.5), "x": 0.0, "g": "z"})
    return pd.concat([data, early], ignore_index=True)


def test_a_level_in_a_power_tail_is_named():
    data, formula = with_early_level([20.5, 21.0]), "interval(lo, hi) ~ x + g"
    with pytest.raises(NoMaximumError, match=r"'g.*z.*alpha="):
        fit_to(data, "loglogistic", formula)
    assert_allclose(fit_to(data, "loglogistic", formula, alpha=1e-4).params_["x"], SLOPE, atol=0.1)


def test_a_level_whose_events_all_come_first_has_a_likelihood_of_one():
    data = with_early_level([20.0, 20.0])
    fit = fit_to(data, "weibull", "interval(lo, hi) ~ x + g", on_separation="limit")
    assert_allclose(fit.log_likelihood(data).sum(), fit.llf_)


@pytest.mark.slow
@pytest.mark.parametrize("is_delayed", [False, True])
@pytest.mark.parametrize("size", [2, 4, 10])
@pytest.mark.parametrize("family", ["lognormal", "weibull", "gompertz"])
def test_intervals_cover(family, size, is_delayed):
    found = []
    for seed in range(1000, 1200):
        try:
            fit = fit_to(registry(family, size, is_delayed, 1000, seed), family)
        except NoMaximumError:
            continue
        lower, upper = fit.conf_int().loc["x"]
        found.append([fit.params_["x"] / SLOPE, spread_of(fit), lower < SLOPE < upper])
    slope, spread, cover = np.mean(found, axis=0)
    print(f"{family}, {size} rows, delayed {is_delayed}: {slope:.2f}, {spread:.2f}, {cover:.3f}")
    print(f"{200 - len(found)} refused")
    assert len(found) >= (180 if size == 2 else 200)
    assert cover > (0.85 if size == 2 else 0.9)
