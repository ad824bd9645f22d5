"""Predictions against SciPy's distributions, mixed over the draws by hand."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from ritstats.bayesian import predictive
from tests.bayesian.common import draws, fit
from tests.likelihood import made

LAWS = {
    "normal": stats.norm,
    "lognormal": lambda loc, scale: stats.lognorm(scale, scale=np.exp(loc)),
    "weibull": lambda loc, scale: stats.weibull_min(1 / scale, scale=np.exp(loc)),
}


@pytest.fixture(
    scope="module", params=["normal", "lognormal", pytest.param("weibull", marks=pytest.mark.slow)]
)
def case(request):
    """A fit to few rows, six new rows, and each draw's law of y in them."""
    df = made.survey(30) if request.param == "normal" else made.positive(made.survey(30))
    model = fit(df, family=request.param, chains=2, draws=400)
    loc = draws(model, "beta") @ made.design(df[:6]).T
    return model, df[:6], LAWS[request.param](loc, draws(model, "scale")[:, None])


def test_quantiles_are_those_of_the_mixture(case):
    model, rows, law = case
    levels = [1e-9, 0.05, 0.5, 0.99]
    for level, found in zip(levels, model.predict_quantile(rows, levels).T, strict=True):
        assert_allclose(law.cdf(found).mean(axis=0), level, rtol=1e-6)
    assert model.predict_quantile(rows, 0.5).shape == (6,)
    with pytest.raises(ValueError, match="strictly between 0 and 1"):
        model.predict_quantile(rows, 1)


def test_predict_is_the_median(case):
    model, rows, law = case
    medians = law.median()
    expected = medians.mean(axis=0) if model.family == "normal" else stats.gmean(medians)
    assert_allclose(model.predict(rows), expected)
    assert_allclose(model.predict_probability(rows, upper=expected), 0.5, atol=0.03)


def test_probabilities_means_and_likelihoods(case):
    model, rows, law = case
    assert_allclose(model.predict_probability(rows, 1, 3), (law.cdf(3) - law.cdf(1)).mean(axis=0))
    assert_allclose(model.predict_mean(rows), law.mean().mean(axis=0))
    lower, upper = rows.lo.to_numpy(), rows.hi.to_numpy()
    mass = np.where(lower == upper, law.pdf(lower), law.sf(lower) - law.sf(upper))
    assert_allclose(model.log_likelihood(rows), np.log(mass.mean(axis=0)))
    grid = np.linspace(3, -30 if model.family == "normal" else 0, 400)[::-1]
    below = integrate.simpson(law.cdf(grid[:, None, None]).mean(axis=1), x=grid, axis=0)
    assert_allclose(model.predict_mean(rows, upper=3), 3 - below, rtol=1e-4)


def test_impute_averages_the_mean_inside_each_interval(case):
    model, rows, law = case
    grid = np.linspace(2, 3, 41)
    density = law.pdf(grid[:, None, None])
    moments = [
        integrate.simpson(density * grid[:, None, None] ** k, x=grid, axis=0) for k in (0, 1)
    ]
    assert_allclose(
        model.impute(rows, [[2, 3]] * 6), np.mean(moments[1] / moments[0], axis=0), 1e-4
    )
    assert_array_equal(model.impute(rows, np.full(6, 0.7)), 0.7)


def test_frames_hold_the_method_and_the_spread_of_the_draws(case):
    model, rows, law = case
    for options, estimate, values in [
        ({}, model.predict(rows), law.median()),
        ({"what": "quantile", "q": 0.9}, model.predict_quantile(rows, 0.9), law.ppf(0.9)),
        ({"what": "probability", "lower": 2}, model.predict_probability(rows, 2), law.sf(2)),
        ({"what": "mean"}, model.predict_mean(rows), law.mean()),
    ]:
        frame = model.predict_frame(rows, level=0.8, **options)
        assert_allclose(frame.estimate, estimate)
        assert_allclose(frame.std_error, values.std(axis=0, ddof=1))
        assert_allclose(frame[["lower", "upper"]].T, np.quantile(values, [0.1, 0.9], axis=0))
    assert_allclose(model.predict_frame(rows, "impute").estimate, model.impute(rows))


def test_blocks_of_rows_agree_with_single_rows(case, monkeypatch):
    model, rows, _ = case
    many = rows.sample(300, replace=True, random_state=0)
    expected = [method(rows)[many.index] for method in (model.log_likelihood, model.impute)]
    for worth_compiling in (np.inf, 0):
        monkeypatch.setattr(predictive, "_WORTH_COMPILING", worth_compiling)
        assert_allclose([model.log_likelihood(many), model.impute(many)], expected, 1e-12)
