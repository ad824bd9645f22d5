"""What a semiparametric fit predicts, and the errors of that."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logit

import ritstats as rs
from ritstats import SemiparametricRegressor as Model
from ritstats.prediction.quantities import Quantity
from tests.survival.common import DATA, TIMES, simulate

FIXED, MIXED = "interval(fixed_lo, fixed_hi) ~ x + arm", "interval(mixed_lo, mixed_hi) ~ x + arm"
SHIFTED = "interval(np.log(lo + 0.5) - 1, np.log(hi + 0.5) - 1) ~ x + strata(arm)"
CASES = [
    (FIXED, {}),
    (MIXED, {"model": "probit"}),
    (SHIFTED, {"model": "po"}),
    (MIXED, {"baseline": "spline"}),
    (SHIFTED, {"baseline": "spline", "model": "probit"}),
]


@pytest.fixture(scope="module", params=CASES, ids=lambda case: str(case[1]))
def fit(request):
    formula, options = request.param
    return Model(formula, **options).fit(DATA)


def test_quantiles_probabilities_and_means_agree(fit):
    rows, levels = DATA[:4], (np.arange(20_000) + 0.5) / 20_000
    fitted = fit._distribution(fit._rows(rows.loc[rows.index.repeat(len(levels))], None))
    draws = fitted.value(Quantity("quantile", np.tile(levels, 4))).reshape(4, -1)
    low, high = np.quantile(draws, [0.31, 0.78]) + 1e-6
    is_inside = (draws > low) & (draws <= high)
    assert_allclose(fit.predict_probability(rows, low, high), is_inside.mean(1), atol=2e-4)
    assert_allclose(
        fit.impute(rows, [[low, high]] * 4), np.mean(draws, 1, where=is_inside), atol=2e-3
    )
    assert_allclose(fit.predict_mean(rows, high), np.minimum(draws, high).mean(1), atol=5e-4)
    assert_allclose(fit.predict_mean(rows), draws.mean(1), atol=2e-3)
    many = pd.concat([DATA] * 10)
    assert_allclose(fit.predict_mean(many)[:4], fit.predict_mean(rows), rtol=1e-6)
    assert fit.log_likelihood(DATA).sum() == pytest.approx(fit.llf_)


def test_gradients_equal_finite_differences(fit):
    fitted = fit._distribution(fit._rows(DATA[:6], None))
    low, high = np.quantile(fit.predict(DATA), [0.2, 0.8]) + 0.01
    quantities = [
        Quantity("probability", lower=low, upper=high),
        Quantity("mean", upper=high),
        Quantity("impute", lower=low),
        *[Quantity("quantile", 0.4)] * (fit.formula != MIXED or not fitted.has_steps),
        *[Quantity("hazard", lower=low)] * (not fitted.has_steps),
    ]
    for quantity in quantities:

        def function(rows, quantity=quantity):
            return rows.value(quantity) ** 2

        mix = np.random.default_rng(0).normal(size=fitted.n_parameters) * 1e-6
        found = fitted.gradient(function, sparse.eye_array(6, format="csr"))
        assert_allclose(
            found @ mix,
            (function(fitted.moved(mix)) - function(fitted.moved(-mix))) / 2,
            rtol=1e-4,
            atol=1e-12,
        )
        if quantity.what != "quantile":
            value, error, lower, upper = fitted.with_errors(quantity, 0.95)
            assert_allclose(error, np.sqrt(fitted.variances(found)) / np.abs(2 * value), rtol=1e-5)
            assert ((lower < value) & (value < upper)).all()


def test_without_covariates_it_is_turnbulls_estimate():
    formula = "interval(fixed_lo, fixed_hi) ~ 1"
    fit, estimate = Model(formula).fit(DATA), rs.turnbull(formula, DATA)
    assert_allclose(fit.predict_survival(DATA[:1], TIMES)[0], estimate.survival(TIMES, "linear"))
    assert_allclose(fit.predict_survival(DATA[:1], [3, 9], 0.95), estimate.survival_frame([3, 9]))
    assert fit.predict(DATA[:1]) == pytest.approx(estimate.quantile_frame()["estimate"].item())
    assert_allclose(
        fit.predict_frame(DATA[:1], "mean", upper=12).iloc[0, :2],
        estimate.restricted_mean(12).iloc[0, :2],
    )
    assert "4 steps" in repr(fit.summary())


def test_inside_a_gap_and_beyond_the_last_visit():
    fit, rows = Model(FIXED).fit(DATA), pd.DataFrame({"x": [0, -3], "arm": [1, 0]})
    at_3, at_4, at_6, at_13, at_20 = fit.predict_survival(rows, [3, 4, 6, 13, 20]).T
    assert_allclose(at_4, (2 * at_3 + at_6) / 3)
    least, most = fit.survival_bounds(rows, [4, 6, 20])
    assert_allclose(least.T, [at_6, at_6, [0, 0]])
    assert_allclose(most.T, [at_3, at_6, at_13])
    assert_allclose(fit.quantile_bounds(rows), [[3, 13], [6, np.inf]])
    band, last = (fit.predict_survival(rows, time, 0.95) for time in (20, 13))
    assert_allclose(band[["estimate", "lower", "upper"]].T, [at_20, [0, 0], last["upper"]])
    assert fit.predict_frame(rows)["upper"].gt(1e300).tolist() == [False, True]
    assert (fit.predict_frame(rows, "mean")["upper"] == np.inf).all()
    assert "beyond 13 are extrapolated" in fit.summary().notes[-1]
    for call, cause in [
        (lambda: fit.predict_hazard(rows, 3), "spline"),
        (fit.odds_ratios, "model='po'"),
        (lambda: fit.aic_, "no AIC"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_limits_between_fixed_visits_allow_for_the_bend_of_the_curve():
    edges, x = np.array([0, 0.5, 1, 1.5, 2, np.inf]), np.repeat([0, 1], 5)
    counts = np.diff(-np.exp(-np.outer([1, 2], edges**2))).ravel() * 2000
    rows = pd.DataFrame({"lo": np.tile(edges[:-1], 2), "hi": np.tile(edges[1:], 2), "x": x})
    fit = Model("interval(lo, hi) ~ x").fit(rows.assign(count=counts.round()), None, "count")
    times = np.array([0.25, 1.25])
    band, true = fit.predict_survival(rows[:1], times, 0.95), np.exp(-(times**2))
    assert (np.abs(band["estimate"] - true) > 3 * band["std_error"]).all()
    assert ((band["lower"] < true) & (true < band["upper"])).all()
    low = fit.predict_frame(rows[:1], "quantile", q=1 - true[0]).iloc[0]
    assert low["lower"] < low["estimate"] < 0.15 < 0.25 < low["upper"] < 0.5


def test_the_band_of_the_baseline_does_not_turn_back():
    rows = simulate(200, 0)
    fit = Model("interval(lo, hi) ~ 1").fit(rows)
    times = rs.turnbull(rows[["lo", "hi"]]).upper[:-1]
    band = fit.predict_survival(rows[:1], times, 0.95)
    assert band[["lower", "upper"]].diff().max(axis=None) < 1e-9


@pytest.mark.parametrize(("visits", "least", "most"), [("fixed", 1.95, 1.97), ("status", 2.2, 3.2)])
def test_margins_are_widened_only_where_steps_pool_visits(visits, least, most):
    fit = Model("interval(lo, hi) ~ x").fit(simulate(400, 0, visits))
    found = fit.margins("probability", lower=1).iloc[0]
    critical = (logit(found["upper"]) - logit(found["estimate"])) / found["std_error"]
    assert least < critical * found["estimate"] * (1 - found["estimate"]) < most


@pytest.mark.parametrize("baseline", ["step", "spline"])
def test_limits_of_a_restricted_mean_are_even_in_its_share_of_the_horizon(baseline):
    fit = Model("interval(lo, hi) ~ x + arm", baseline=baseline).fit(DATA)
    share = logit(fit.predict_frame(DATA[:3], "mean", upper=6)[["lower", "estimate", "upper"]] / 6)
    assert_allclose(share["upper"] - share["estimate"], share["estimate"] - share["lower"])
    assert (share["upper"] > share["lower"]).all()


def test_a_heavy_tail_has_no_mean():
    rows = DATA.assign(lo=DATA["lo"] ** 4, hi=DATA["hi"] ** 4)
    fit = Model("interval(lo, hi) ~ x", model="po", baseline="spline").fit(rows)
    with pytest.raises(ValueError, match="no finite mean"):
        fit.predict_mean(rows)
    assert (fit.predict_mean(rows, 100) < 100).all()


@pytest.mark.parametrize(
    "plot", ["survival", "distribution", "qq", "calibration", "residuals", "effect", "coefficients"]
)
def test_the_plots_take_it(plot):
    fit = Model(f"{FIXED} + strata(site)").fit(DATA)
    data = [] if plot == "coefficients" else [DATA]
    options = {"survival": {"by": "site"}, "effect": {"x": "x"}}.get(plot, {})
    ax = getattr(rs.plots, plot)(fit, *data, **options, ax=Figure().subplots())
    assert ax.lines or ax.collections
    if plot == "coefficients":
        assert [label.get_text() for label in ax.get_yticklabels()] == ["x", "arm"]


def test_margins_and_imputations(fit):
    time = float(np.median(fit.predict(DATA))) + 0.01
    by_arm = fit.margins("probability", lower=time, at={"arm": [0, 1]})
    assert_allclose(
        by_arm["estimate"], [fit.predict_survival(DATA.assign(arm=a), time).mean() for a in (0, 1)]
    )
    one = fit.margins("restricted_mean", upper=time, data=DATA[:1]).iloc[0, :2]
    assert_allclose(one, fit.predict_frame(DATA[:1], "mean", upper=time).iloc[0, :2], rtol=1e-5)
    assert (fit.margins("median", over="site")["std_error"] > 0).all()
    effects = fit.marginal_effects(variables="x").iloc[0]
    assert effects["estimate"] < -2 * effects["std error"] < 0
    draws, target = fit.sample_imputations(DATA, 3, 0).to_numpy().T, fit._fitted.sample.target
    assert ((target.lower <= draws) & (draws <= target.upper)).all()


def plateau_trial(seed, visits):
    """45% of one arm and 70% of the other never have the event."""
    rng, arm = np.random.default_rng(seed), np.repeat(["a", "b"], 150)
    is_cured = rng.random(300) < np.where(arm == "b", 0.7, 0.45)
    time = np.where(is_cured, np.inf, 6 * rng.weibull(1.5, 300))[:, None]
    seen = rng.uniform(2, 5, (300, visits)).cumsum(axis=1).round(1)
    lower, upper = np.where(seen < time, seen, 0).max(1), np.where(seen < time, np.inf, seen).min(1)
    return pd.DataFrame({"arm": arm, "lo": lower, "hi": upper})


@pytest.mark.parametrize("baseline", ["spline", "step"])
@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_median_above_a_plateau_is_only_known_to_pass_the_last_visit(seed, baseline):
    data = plateau_trial(seed, 11)
    fit = Model("interval(lo, hi) ~ arm", baseline=baseline).fit(data)
    found = fit.predict_frame(data[-1:]).iloc[0]
    assert found["estimate"] == np.inf if baseline == "spline" else found["estimate"] > 40
    assert np.isnan(found["std_error"])
    assert found["lower"] == pytest.approx(data["lo"].max())
    assert found["upper"] == np.inf


def test_past_its_knots_a_quantile_has_the_limits_of_the_survival_band():
    fit, rows = Model(MIXED, baseline="spline").fit(DATA), DATA[:40]
    found = fit.predict_frame(rows, "quantile", q=0.995)
    last = np.exp(fit._fitted.baselines[0].spline.knots[-1])
    is_past = (found["upper"] > last) & np.isfinite(found["upper"])
    assert is_past.sum() > 5
    for at in np.flatnonzero(is_past)[:5]:
        band = fit.predict_survival(rows[at : at + 1], found.iloc[at, 2:].to_numpy(), level=0.95)
        assert_allclose([band["lower"].iloc[0], band["upper"].iloc[1]], 0.005, rtol=0.02)
