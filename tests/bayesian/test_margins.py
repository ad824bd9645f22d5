"""Margins, marginal effects and imputations from the draws, against sums over them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from tests.bayesian.common import draws, fit, plain_fit, schools
from tests.likelihood import made


def test_margins_summarise_each_draws_own_population():
    model, df = plain_fit(), made.survey()
    loc, scale = draws(model, "beta") @ made.design(df).T, draws(model, "scale")[:, None]
    shares = stats.norm.sf(3, loc, scale)
    by_group = [shares[:, df.g == g].mean(axis=1) for g in "ab"]
    found = model.margins("probability", "g", lower=3)
    for row, values in [
        (found.loc["a"], by_group[0]),
        (found.ratios().iloc[0], np.divide(*by_group[::-1])),
    ]:
        assert_allclose(row.iloc[1:], [values.std(ddof=1), *np.quantile(values, [0.025, 0.975])])
    deciles = [
        optimize.brentq(lambda y, m=m, s=s: stats.norm.cdf(y, m, s).mean() - 0.9, 0, 9)
        for m, s in zip(loc[::20], scale[::20], strict=True)
    ]
    assert_allclose(model.margins("p90")._source.joint.draws[::20, 0], deciles, 1e-4)


def test_marginal_effects_of_a_linear_model_are_its_coefficients():
    model = plain_fit()
    expected = np.c_[model.params_, model.bse_, model.conf_int()][1:]
    found = model.marginal_effects()
    assert list(found.index) == ["x", "z", "g: b - a", "g: c - a"]
    assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize("design", [{}, {"survey_weight": "w"}])
def test_errors_are_about_those_of_the_likelihood(design):
    df = made.survey()
    fits = fit(df, fit_options=design) if design else plain_fit(), made.fit(df, fit_options=design)
    for given in ({"over": "g"}, {"over": df.town % 2}):
        posterior, maximum = (
            each.margins(["mean", "probability"], lower=3, **given) for each in fits
        )
        assert (abs(posterior.estimate - maximum.estimate) < 0.2 * maximum.std_error).all()
        # Under a design, only the likelihood sees the chance correlation of covariates and scores.
        assert_allclose(posterior.std_error, maximum.std_error, 0.15 if design else 0.1)


def test_imputations_average_to_the_imputed_mean():
    model, df = plain_fit(), made.survey().query("lo < hi")
    found = model.sample_imputations(df, 100, random_state=0)
    z = (found.mean(axis=1) - model.impute(df)) / found.sem(axis=1)
    assert abs(z.mean()) < 0.25
    assert z.std() == pytest.approx(1, abs=0.15)


def test_margins_and_effects_include_the_groups_own_effects():
    df = schools(sd=(1, 0.7), correlation=0.7)[0]
    model = fit(df, "interval(lo, hi) ~ x", group="school", re_formula="~ x")
    expected = df.assign(mean=model.predict_mean(df)).groupby("school")["mean"].mean()
    assert_allclose(model.margins(over="school").estimate, expected)
    slope = model.params_["x"] + model.group_effects_["x"].mean()
    assert model.for_groups("own").marginal_effects().estimate["x"] == pytest.approx(slope)
    average = model.marginal_effects().iloc[0, :2]
    assert_allclose(average, [model.params_["x"], model.bse_["x"]], 1e-6)
