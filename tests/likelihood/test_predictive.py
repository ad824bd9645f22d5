"""Predictions, marginal effects and residuals of a fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from ritstats import LikelihoodRegressor
from tests.likelihood import made
from tests.likelihood.made import LAWS, fit, positive, survey

DF = positive(survey())
NEW = DF.head(4).assign(lo=[0, 5, 20, 8], hi=[9, 30, np.inf, 8]).set_axis(list("pqrs"))


@pytest.fixture(scope="module")
def model():
    return fit(DF, family="lognormal", scale_formula="~ z")


def lognormal(params, df=NEW):
    loc, scale = made.design(df) @ params[:5], np.exp(params[5] + params[6] * df.z.to_numpy())
    return loc, scale, stats.lognorm(scale, scale=np.exp(loc))


def partial_mean(params, lower, upper):
    loc, scale, _ = lognormal(params)
    tilted = stats.lognorm(scale, scale=np.exp(loc + scale**2))
    return np.exp(loc + scale**2 / 2) * (tilted.cdf(upper) - tilted.cdf(lower))


def imputed(params):
    law, (lower, upper) = lognormal(params)[2], NEW[["lo", "hi"]].to_numpy().T
    mass = np.where(lower == upper, 1, law.cdf(upper) - law.cdf(lower))
    return np.where(lower == upper, lower, partial_mean(params, lower, upper) / mass)


QUANTITIES = [
    ("median", {}, "predict", lambda p: lognormal(p)[2].median()),
    ("quantile", {"q": 0.1}, "predict_quantile", lambda p: lognormal(p)[2].ppf(0.1)),
    ("probability", {"lower": 12}, "predict_probability", lambda p: lognormal(p)[2].sf(12)),
    ("mean", {}, "predict_mean", lambda p: lognormal(p)[2].mean()),
    (
        "mean",
        {"upper": 15},
        "predict_mean",
        lambda p: partial_mean(p, 0, 15) + 15 * lognormal(p)[2].sf(15),
    ),
    ("impute", {}, "impute", imputed),
    ("location", {}, None, lambda p: lognormal(p)[0]),
    ("scale", {}, None, lambda p: lognormal(p)[1]),
]


@pytest.mark.parametrize(("what", "arguments", "method", "by_scipy"), QUANTITIES)
def test_predictions_and_their_errors(model, what, arguments, method, by_scipy):
    params, covariance = model.results_.params.to_numpy(), model.results_.cov_params().to_numpy()
    frame, slopes = model.predict_frame(NEW, what, **arguments), made.jacobian(by_scipy, params)
    assert list(frame.index) == list("pqrs")
    assert_allclose(frame["estimate"], by_scipy(params), 1e-10)
    assert_allclose(frame["std_error"], np.sqrt(np.diag(slopes @ covariance @ slopes.T)), 1e-6)
    assert (frame["lower"] <= frame["estimate"]).all()
    assert (frame["estimate"] <= frame["upper"]).all()
    if method:
        assert_allclose(getattr(model, method)(NEW, **arguments), frame["estimate"])


def test_limits_of_a_probability_stay_between_0_and_1(model):
    frame = model.predict_frame(
        NEW, "probability", lower=[1e-3, 1e5, 0, 7], upper=[1e5, None, None, 7]
    )
    assert ((frame >= 0) & (frame <= 1)).all().all()
    assert frame["lower"].iloc[1] > 0
    assert frame["estimate"].tolist()[2:] == [1, 0]


def test_several_quantiles_at_once(model):
    quantiles = model.predict_quantile(NEW, [0.05, 0.5, 0.95])
    assert quantiles.shape == (4, 3)
    assert_allclose(model.predict_probability(NEW, quantiles[:, 0], quantiles[:, 2]), 0.9)


def test_a_missing_target_is_imputed_by_the_mean(model):
    blank = NEW.assign(lo=np.nan, hi=np.nan)
    assert_allclose(model.impute(blank), model.predict_mean(NEW))
    assert np.isnan(model.log_likelihood(blank)).all()
    assert np.all(model.log_likelihood(NEW.assign(lo=-2, hi=-1)) == -np.inf)


def test_offsets_at_prediction():
    df = survey()
    shifted = fit(df.assign(lo=df.lo - df.w, hi=df.hi - df.w))
    named, unnamed = (fit(df, fit_options={"offset": offset}) for offset in ("w", df.w))
    assert_allclose(named.predict(df), shifted.predict(df) + df.w)
    assert_allclose(unnamed.predict(df, offset=0), shifted.predict(df))
    with pytest.raises(ValueError, match="predictions need one"):
        unnamed.predict(df)
    with pytest.raises(ValueError, match="Pass offset="):
        unnamed.score(df)
    assert unnamed.score(df, offset=df.w) == named.score(df) != named.score(df, offset=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"what": "mode"}, "what must be one of"),
        ({"what": "quantile"}, "q must be"),
        ({"q": 0.3}, "q= has no meaning"),
        ({"what": "probability"}, "needs lower=, upper="),
        ({"what": "probability", "lower": 5, "upper": 1}, "above the upper bound"),
        ({"what": "probability", "lower": [1, 2]}, "each of the 4 rows"),
        ({"what": "probability", "lower": np.nan, "upper": np.nan}, "both missing in rows 0"),
        ({"what": "impute", "y": [1, 2, 0, 3]}, "0 or less in row 2"),
        ({"level": 95}, "level must be"),
    ],
)
def test_bad_requests(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.predict_frame(NEW, **arguments)


def test_marginal_effects_of_a_linear_model_are_its_coefficients():
    model = fit(survey())
    effects = model.marginal_effects()
    assert list(effects.index) == ["x", "z", "g: b - a", "g: c - a"]
    assert_allclose(effects.iloc[:, :3], model.summary().table.iloc[1:5, :3], 1e-6)


def test_marginal_effects_pass_through_every_term_and_the_scale(model):
    def by_scipy(params):
        def mean(**changes):
            return lognormal(params, DF.assign(**changes))[2].mean().mean()

        slope = (mean(z=DF.z + 1e-4) - mean(z=DF.z - 1e-4)) / 2e-4
        return np.array([slope, mean(g="b") - mean(g="a"), mean(g="c") - mean(g="a")])

    params, covariance = model.results_.params.to_numpy(), model.results_.cov_params().to_numpy()
    effects, slopes = (
        model.marginal_effects(what="mean", variables=["z", "g"]),
        made.jacobian(by_scipy, params),
    )
    assert_allclose(effects["estimate"], by_scipy(params), 1e-6)
    assert_allclose(effects["std error"], np.sqrt(np.diag(slopes @ covariance @ slopes.T)), 1e-5)


@pytest.mark.parametrize("terms", ["x + C(town, contr.sum)", "x * C(town)", "C(town):g + g"])
def test_marginal_effects_of_levels_are_changes_in_the_mean_prediction(terms):
    df = survey(1000)
    df[["lo", "hi"]] = np.exp(df[["lo", "hi"]])
    model = fit(df, f"interval(lo, hi) ~ {terms}", family="lognormal")
    rows = df.head(5)  # fewer than there are levels
    means = np.array([model.predict(rows.assign(town=town)).mean() for town in np.unique(df.town)])
    effects = model.marginal_effects(rows, variables="town")
    assert_allclose(effects["estimate"], means[1:] - means[0], 1e-8)


@pytest.mark.parametrize("open_level", [None, "c"])
def test_blocks_of_rows_give_the_same_effects_and_errors(open_level, monkeypatch):
    df = DF.assign(hi=DF.hi.mask(open_level == DF.g, np.inf))
    options = {"scale_formula": "~ z", "fit_options": {"offset": "w"}, "on_separation": "limit"}
    model = fit(df, "interval(lo, hi) ~ x * z + g", family="lognormal", **options)
    calls = (model.marginal_effects, model.predict_frame)
    whole = [call(df, "probability", lower=df.w) for call in calls]
    parts = [slice(1), slice(1, 70), slice(70, None)]
    for module in (
        "likelihood.inference.marginal_effects",
        "sampling.variance",
        "likelihood.fitting.separation",
    ):
        monkeypatch.setattr(f"ritstats.{module}.blocks", lambda *_, **__: parts)
    for call, expected in zip(calls, whole, strict=True):
        assert_allclose(call(df, "probability", lower=df.w).iloc[:, :2], expected.iloc[:, :2], 1e-7)
    with pytest.raises(ValueError, match="no finite value in row 150"):
        fit(df, "interval(lo, hi) ~ np.log(z)", on_separation="limit").predict(
            df.assign(z=df.z.mask(df.index == 150, -1))
        )


def test_marginal_effects_need_a_complete_row():
    with pytest.raises(ValueError, match="no complete row"):
        fit(DF, missing="drop").marginal_effects(DF.assign(x=np.nan))


def test_marginal_effects_of_transformed_and_coded_variables():
    df = survey().assign(flag=lambda df: df.town > 7)
    model = fit(df, "interval(lo, hi) ~ x + I(x**2) + bs(z, df=4) + C(w) + flag")
    effects, b = model.marginal_effects()["estimate"], model.params_
    assert list(effects.index) == ["x", "z", "w: 2 - 1", "w: 3 - 1", "flag: 1 - 0"]
    assert effects["x"] == pytest.approx(b["x"] + 2 * b["I(x ** 2)"] * df.x.mean())
    assert effects["w: 3 - 1"] == pytest.approx(b["C(w)[T.3]"])
    at_one_row = model.marginal_effects(df.head(1), variables="x")["estimate"].item()
    assert at_one_row == pytest.approx(b["x"] + 2 * b["I(x ** 2)"] * df.x[0], rel=1e-4)
    with pytest.raises(ValueError, match="jumps at some values of 'town'"):
        fit(df, "interval(lo, hi) ~ x + I(1.0 * (town > 7))").marginal_effects()


@pytest.mark.parametrize("spread", [1, 3, 8])
@pytest.mark.parametrize("shift", [0, 0.1])
def test_marginal_effects_through_the_log_of_a_skewed_variable(spread, shift):
    df = survey().assign(v=lambda df: np.exp(spread * df.x + 5))
    df.loc[:9, "v"] = 0 if shift else df.v.min()
    model = fit(df.assign(shifted=df.v + shift), "interval(lo, hi) ~ np.log(shifted)")
    expected = model.summary().table.iloc[1, :2] * (1 / (df.v + shift)).mean()
    if shift:
        model = fit(df, "interval(lo, hi) ~ np.log(v + 0.1)")
    assert_allclose(model.marginal_effects().iloc[0, :2], expected, 1e-5)


def test_a_kink_has_a_slope_and_a_vertical_tangent_has_none():
    df = survey()
    model = fit(df, "interval(lo, hi) ~ I(np.abs(town - 7))")
    expected = model.coef_[0] * np.sign(df.town - 7).mean()
    assert model.marginal_effects()["estimate"].item() == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ValueError, match="infinitely steep"):
        fit(df, "interval(lo, hi) ~ np.sqrt(town)").marginal_effects()


@pytest.mark.parametrize(("level", "runaway"), [("c", np.inf), ("a", -np.inf)])
def test_marginal_effects_beside_an_infinite_coefficient(level, runaway):
    df = survey().assign(hi=lambda df: df.hi.mask(df.g == level, np.inf))
    model = fit(df, on_separation="limit")
    effects = model.marginal_effects().iloc[:, :2]
    assert_allclose(effects, model.summary().table.iloc[1:5, :2], 1e-6)
    assert effects.loc["g: c - a", "estimate"] == runaway


def test_residuals_of_exact_rows_are_the_ordinary_ones():
    X, y = DF[["x", "z"]], DF.x + DF.w
    model = LikelihoodRegressor().fit(X, y)
    ordinary = y - model.predict(X)
    assert_allclose(model.residuals(), ordinary)
    for scaled in (model.residuals("quantile", 0), model.residuals("deviance")):
        assert_allclose(scaled, ordinary / model.scale_, atol=1e-7)
    assert_allclose(model.residuals("interval")["upper"], ordinary / model.scale_)


def test_generalized_residuals_are_orthogonal_to_the_design():
    residuals = fit(DF, family="lognormal").residuals()
    assert_allclose(made.design(DF).T @ residuals, 0, atol=1e-8)


def test_quantile_residuals_are_normal_under_the_right_family_only():
    df = survey(3000, family="extreme_value")
    right, wrong = (
        stats.shapiro(fit(df, family=name).residuals("quantile", random_state=1)).pvalue
        for name in ("extreme_value", "normal")
    )
    assert wrong < 1e-6 < 0.01 < right


@pytest.mark.parametrize("family", LAWS)
def test_deviance_residuals_against_a_search(family):
    df = survey()
    model = fit(df, family=family)
    residuals, fitted = model.residuals("deviance"), model.log_likelihood(df)
    loc = model.predict_frame(df, "location")["estimate"]
    for row in df[np.isfinite(df.hi - df.lo)].head(8).itertuples():
        best = optimize.minimize_scalar(
            lambda m, row=row: -made.row_log_likelihood(family, row.lo, row.hi, m, model.scale_),
            bounds=(row.lo - 1, row.hi + 1),
        )
        expected = np.sign(best.x - loc[row.Index]) * np.sqrt(-2 * (best.fun + fitted[row.Index]))
        assert residuals[row.Index] == pytest.approx(expected, abs=1e-6)
    assert_allclose(residuals[df.hi == np.inf], np.sqrt(-2 * fitted[df.hi == np.inf]))


def test_dfbeta_is_the_effect_of_a_rows_weight(model):
    weight = pd.Series(1.0, DF.index).mask(DF.index == 7, 1.0001)
    heavier = fit(
        DF, family="lognormal", scale_formula="~ z", fit_options={"sample_weight": weight}
    )
    change = (heavier.results_.params - model.results_.params) / 1e-4
    assert_allclose(model.residuals("dfbeta").loc[7], change, 1e-3)


def test_marginal_effects_keep_the_weights_and_the_baseline_and_say_what_they_are():
    df = positive(survey()).assign(w=lambda d: np.exp(d.x))
    formula = "interval(lo, hi) ~ x + C(g, Treatment('b'))"
    named = fit(df, formula, {"survey_weight": "w"}, family="lognormal")
    unnamed = fit(df, formula, {"survey_weight": df.w.to_numpy()}, family="lognormal")
    effects, some = named.marginal_effects(), df[df.z > 2]
    assert list(effects.index) == ["x", "g: a - b", "g: c - b"]
    assert effects.index.name == "effect on the median"
    assert named.marginal_effects(what="mean").index.name == "effect on the mean"
    slopes = named.params_.x * named.predict(some)
    for model in (named, unnamed):
        assert_allclose(model.marginal_effects(df), effects)
        found = model.marginal_effects(some[["x", "g"]]).estimate.x
        assert found == pytest.approx(np.average(slopes, weights=some.w))
    assert named.marginal_effects(some, sample_weight=1).estimate.x == pytest.approx(slopes.mean())
    with pytest.raises(ValueError, match="weights of these rows are not known"):
        unnamed.marginal_effects(some.assign(x=0.0))
