"""The choice of smoothness, under every family, weights and designs."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize

import ritstats as rs
from ritstats.data.design.splines import Spline
from ritstats.families import FAMILIES
from tests.likelihood.smooth.simulated import rows

ML, DATA = rs.LikelihoodRegressor, rows(n=300)
FORMULA = "interval(lo, hi) ~ s(a) + b + t"
POSITIVE = DATA.assign(lo=np.exp(DATA.lo / 2), hi=np.exp(DATA.hi / 2))


def test_the_basis_is_scipys_natural_spline_and_the_penalty_its_squared_curvature():
    knots = np.array([0.0, 0.05, 0.3, 0.31, 0.7, 1.0])
    spline, x = Spline.through(knots), np.linspace(0, 1, 20_001)
    reference = CubicSpline(knots, spline(knots), bc_type="natural")
    assert_allclose(spline(x), reference(x), atol=1e-9)
    second = reference(x, 2)
    penalty = np.trapezoid(second[:, :, None] * second[:, None], x, axis=0)
    assert_allclose(penalty, np.diag(spline.roughness), 1e-4, 1e-6 * spline.roughness.max())


def test_the_smoothness_maximises_laplaces_marginal_likelihood_of_logistic_intervals():
    from scipy.stats import logistic
    from statsmodels.tools.numdiff import approx_hess

    fit = ML("interval(lo, hi) ~ s(a, k=5)", family="logistic", fixed_scale=0.5).fit(DATA)
    (curve,) = fit._recipe.smooths
    X, (penalty,) = np.c_[np.ones(len(DATA)), curve.basis([DATA.a.to_numpy()])], curve.roughness
    ends = DATA[["lo", "hi"]].to_numpy().T

    def at(log_strength):
        diagonal = np.append(0, np.exp(log_strength) * penalty)

        def loss(b):
            lower, upper = logistic.cdf(ends, X @ b, 0.5)
            return diagonal @ b**2 / 2 - np.log(upper - lower).sum()

        mode = minimize(loss, fit.params_, method="BFGS", options={"gtol": 1e-6})
        volume = np.linalg.slogdet(approx_hess(mode.x, loss, 1e-3))[1]
        return mode.x, (np.log(diagonal[diagonal > 0]).sum() - volume) / 2 - mode.fun

    chosen = np.log(fit._estimate.objective.smoothing.strength[0])
    (_, below), (mode, middle), (_, above) = map(at, chosen + np.array([-0.1, 0, 0.1]))
    assert_allclose(fit.params_, mode, atol=1e-5)
    assert abs(0.05 * (above - below) / (2 * middle - above - below)) < 0.003


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_finds_the_curve(family):
    fit = ML(FORMULA, family=family).fit(POSITIVE)
    curve = fit.predict_smooth(at=DATA.a)["estimate"] * (-1 if family == "gompertz" else 1)
    assert np.corrcoef(curve, np.sin(6 * DATA.a))[0, 1] > 0.97
    assert 3 < fit.smooths_["edf"].item() < 8
    assert fit.aic_ < ML("interval(lo, hi) ~ a + b + t", family=family).fit(POSITIVE).aic_ - 10


@pytest.mark.slow
def test_auto_compares_families_on_their_effective_parameters():
    fit = ML("interval(lo, hi) ~ s(a, k=6) + b", family="auto").fit(POSITIVE)
    own = ML(fit.formula, family=fit.family_).fit(POSITIVE)
    assert_allclose(fit.aic_, 2 * (own.smooths_["edf"].item() + 3 - own.llf_))
    assert fit.family_ == "lognormal"


@pytest.mark.parametrize("added", ["", " + (1 | id)"])
def test_a_frequency_weight_is_that_many_rows(added):
    counts = np.arange(len(DATA)) % 3 + 1
    weighted = ML(FORMULA + added).fit(DATA, sample_weight=counts)
    repeated = ML(FORMULA + added).fit(DATA.loc[DATA.index.repeat(counts)])
    assert_allclose(weighted.smooths_, repeated.smooths_, 1e-3, 1e-12)
    assert_allclose(weighted.predict_smooth(), repeated.predict_smooth(), atol=1e-4)
    assert_allclose(weighted.lr_test_terms(), repeated.lr_test_terms(), 1e-3, 1e-12)


def test_clusters_of_copies_do_not_buy_a_rougher_curve_or_a_narrower_band():
    copies = DATA.assign(row=DATA.index).loc[DATA.index.repeat(8)]
    single, naive = ML(FORMULA).fit(DATA), ML(FORMULA).fit(copies)
    clustered = ML(FORMULA).fit(copies, cluster="row")
    edf = [fit.smooths_["edf"].item() for fit in (single, clustered, naive)]
    assert abs(edf[1] - edf[0]) < 0.3 < 1.5 < edf[2] - edf[0]
    errors = [fit.predict_smooth()["std_error"].mean() for fit in (single, clustered)]
    assert_allclose(*errors, rtol=0.08)


def test_jackknife_weights_agree_with_the_sandwich():
    jackknife = {f"r{j}": DATA.w * (DATA.id != j) * 30 / 29 for j in range(30)}
    design = rs.SurveyDesign(weights="w", replicate_weights=list(jackknife), replicate_type="jk1")
    refitted = ML(FORMULA).fit(DATA.assign(**jackknife), design=design).predict_smooth()
    sandwich = ML(FORMULA).fit(DATA.assign(w=DATA.w * 1e4), survey_weight="w", cluster="id")
    assert_allclose(refitted["estimate"], sandwich.predict_smooth()["estimate"], atol=1e-6)
    width = [(band.upper - band.lower).mean() for band in (refitted, sandwich.predict_smooth())]
    assert_allclose(*width, rtol=0.08)


def test_the_units_of_the_data_do_not_matter():
    moved = DATA.assign(a=1e6 + 50 * DATA.a, lo=1e7 * DATA.lo, hi=1e7 * DATA.hi)
    fits = [ML(FORMULA, scale_formula="~ s(a)").fit(data) for data in (DATA, moved)]
    assert_allclose(fits[0].smooths_, fits[1].smooths_, 1e-3, 1e-12)
    assert_allclose(fits[0].predict(DATA), fits[1].predict(moved) / 1e7, atol=1e-4)


@pytest.mark.parametrize("formula", ["s(a)", "s(a, by=g)", "te(a, b)"])
def test_beyond_the_data_a_smooth_follows_its_tangent(formula):
    fit = pickle.loads(pickle.dumps(ML(f"y ~ {formula}").fit(DATA)))
    for edge, side in [(DATA.a.min(), -1), (DATA.a.max(), 1)]:
        steps = side * np.array([-1e-5, 0, 0.5, 100])
        found = fit.predict(pd.DataFrame({"a": edge + steps, "b": 0.3, "g": "q"}))
        slopes = np.diff(found) / np.diff(steps)
        assert_allclose(slopes, slopes[0], 1e-5)


def test_a_straight_line_gives_least_squares():
    import statsmodels.formula.api as smf

    x = np.repeat(np.linspace(0, 1, 150), 2)
    data = pd.DataFrame({"x": x, "y": 0.5 * x + np.tile([1.0, -1.0], 150)})
    fit, lines = ML("y ~ s(x)").fit(data), smf.ols("y ~ x", data).fit()
    found = fit.predict_frame(data, "location")[["lower", "upper"]]
    assert_allclose(found, lines.get_prediction(data).conf_int(), atol=1e-5)
    assert_allclose(fit.smooths_["pvalue"], lines.pvalues["x"], 1e-3)


@pytest.mark.parametrize("options", [{"cov_type": "robust"}, {"scale_formula": "~ s(a, by=g)"}])
def test_a_basis_that_only_the_penalty_identifies_has_intervals(options):
    data = DATA.assign(a=DATA.a.round(1), b=(DATA.a + DATA.b / 5).round(1))
    fit = ML("y ~ te(a, b, k=7)", **options).fit(data)
    assert len(fit.params_) > len(data.groupby(["a", "b"]))
    band = fit.predict_frame(data, "location")
    assert ((band.upper - band.lower) / band.std_error).between(3.9, 6).all()


def test_a_cure_share_leaves_the_curve_of_the_uncured():
    is_cured = DATA.e < 0.3
    data = POSITIVE.assign(
        lo=POSITIVE.lo.mask(is_cured, 1e4), hi=POSITIVE.hi.mask(is_cured, np.inf)
    )
    data = data[is_cured | (data.hi < np.inf)]
    cured = ML(FORMULA, family="lognormal", cure_formula="~ 1").fit(data)
    uncured = ML(FORMULA, family="lognormal").fit(data[data.hi < np.inf])
    curves = [fit.predict_smooth(at=[0.2, 0.5, 0.8])["estimate"] for fit in (cured, uncured)]
    assert_allclose(*map(np.diff, curves), atol=0.01)


@pytest.mark.parametrize(("seed", "made"), [(9, {"n": 50}), (0, {"n": 80, "group_sd": 0.5})])
def test_a_variance_from_few_groups_does_not_run_away(seed, made):
    fit = ML("interval(lo, hi) ~ s(a) + s(b, k=5) + (1 | id)").fit(rows(seed, **made))
    assert 0 <= fit.group_sd_.item() < 1


def test_a_curve_inside_every_interval_leaves_no_scale():
    lo = np.floor(3 * np.sin(6 * DATA.a[:80]))
    with pytest.raises(ValueError, match="pass through every interval"):
        ML("interval(lo, lo + 1) ~ s(a)").fit(DATA[:80].assign(lo=lo))
