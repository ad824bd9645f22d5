import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import roc_auc_score

import ritstats as rs
from tests.bayesian.common import az, draws, fit, fit_arrays

SLOPES = np.array([3.0, -2.0, 1.0])


def spoilt(kind, seed, n=250, share=0.1):
    """Random intervals, a tenth of them around another value than their own y."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    y = 10 + X @ SLOPES + rng.normal(size=n)
    wrong = np.arange(n) < share * n
    stray = {
        "shuffled": rng.permutation(y),
        "uniform": rng.uniform(y.min(), y.max(), n),
        "shifted": y + 15,
        "sentinel": np.full(n, 999_999_999.0),
    }[kind]
    return X, rs.simulate.intervals(np.where(wrong, stray, y), q=2, random_state=rng), wrong


def error(model):
    """The mean squared distance from the true regression, over standard normal covariates."""
    return float(((model.params_ - [10, *SLOPES]) ** 2).sum())


def errors(kind, runs, n):
    """The mean errors of the plain fit and of the mixture."""
    found = []
    for seed in range(runs):
        X, y, _ = spoilt(kind, seed, n)
        found.append([error(fit_arrays(X, y, wrong_intervals=w, chains=2)) for w in (False, True)])
    return np.mean(found, axis=0)


@pytest.mark.parametrize("kind", ["shuffled", "uniform", "shifted", "sentinel"])
def test_the_mixture_removes_most_of_the_error(kind):
    plain, mixture = errors(kind, 3, 250)
    assert mixture < 0.25 * plain


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["shuffled", "uniform", "shifted"])
def test_the_mixture_removes_most_of_the_error_in_a_long_study(kind):
    plain, mixture = errors(kind, 10, 1000)
    clean = np.mean([error(fit_arrays(*spoilt(kind, s, 1000, 0)[:2], chains=2)) for s in range(10)])
    print(f"{kind}: plain {plain:.4f}, mixture {mixture:.4f}, without wrong intervals {clean:.4f}")
    assert mixture < 0.1 * plain


def test_each_row_gets_its_probability_of_being_wrong():
    X, y, wrong = spoilt("uniform", 0)
    index = pd.Index(np.arange(250)[::-1] * 2)
    X = pd.DataFrame(X, index)
    X.iloc[-1, 0] = np.nan
    model = fit_arrays(X, y, wrong_intervals=True, missing="drop")
    found = model.wrong_probability_
    assert found.index.equals(index)
    assert np.isnan(found.iloc[-1])
    assert roc_auc_score(wrong[:-1], found.iloc[:-1]) > 0.8
    rate = draws(model, "wrong_rate")
    assert np.quantile(rate, 0.01) < 0.1 < np.quantile(rate, 0.99)
    # The prior is Beta(1, 9), so the mean rate follows from the expected count.
    assert rate.mean() == pytest.approx((1 + found.sum()) / (10 + 249), abs=0.003)
    assert abs(model.scale_ - 1) < 0.15
    assert az.loo(model.idata_, pointwise=True).pareto_k.max() < 0.7


def test_clean_data_lose_little():
    X, y, _ = spoilt("uniform", 1, share=0)
    mixture, plain = fit_arrays(X, y, wrong_intervals=True), fit_arrays(X, y)
    assert draws(mixture, "wrong_rate").mean() < 0.02
    assert_allclose(mixture.bse_, plain.bse_, rtol=0.1)
    assert not hasattr(plain, "wrong_probability_")


def test_the_reference_law_can_be_replaced():
    X, y, _ = spoilt("shifted", 2)
    model = fit_arrays(X, y, wrong_intervals=True, priors={"reference": dist.Uniform(-20.0, 60.0)})
    loc = draws(model, "beta") @ np.c_[np.ones(250), X].T
    law, rate = stats.norm(loc, draws(model, "scale")[:, None]), draws(model, "wrong_rate")[:, None]
    stray = rate * y.width / 80
    total = (1 - rate) * (law.cdf(y.upper) - law.cdf(y.lower)) + stray
    assert_allclose(
        model.idata_.log_likelihood["y"].to_numpy().reshape(-1, 250), np.log(total), 1e-6
    )
    assert_allclose(model.wrong_probability_, (stray / total).mean(axis=0), 1e-6)
    assert_allclose(model.log_likelihood(X, y), np.log(total.mean(axis=0)), 1e-6)
    replicated = model.sample_posterior_predictive().posterior_predictive["y"]
    assert (replicated > 30).mean() == pytest.approx(rate.mean() * 30 / 80, rel=0.05)


@pytest.mark.parametrize("n", [8, 200])
def test_q_has_the_pareto_posterior_under_a_scale_free_prior(n):
    X, y, _ = spoilt("uniform", 3, n, share=0)
    options = {"priors": {"q": dist.LogUniform(1e-3, 1e6)}, "estimate_q": True}
    model = fit_arrays(X[:, :1], y, **options)
    law = stats.pareto(2 * n, scale=y.width.max())
    assert stats.kstest(draws(model, "q"), law.cdf).pvalue > 0.001


def test_q_follows_a_sharp_prior_and_makes_replicated_intervals():
    X, y, _ = spoilt("uniform", 3, share=0)
    sharp = fit_arrays(X, y, estimate_q=True, priors={"q": dist.LogNormal(np.log(30), 1e-3)})
    assert_allclose(np.log(draws(sharp, "q")).mean(), np.log(30) - 500e-6, atol=1e-4)
    # Four slopes and 1,000 draws from the prior are what test_inference_data compiles too.
    model = fit_arrays(np.c_[X, X[:, 0] ** 2], y, estimate_q=True)
    assert y.width.max() < model.summary().table.estimate["q"] < 2.02
    copy = model.sample_posterior_predictive().posterior_predictive
    assert ((copy["lower"] <= copy["y"]) & (copy["y"] <= copy["upper"])).all()
    assert (copy["upper"] - copy["lower"]).mean() == pytest.approx(4 / 3, rel=0.01)
    assert model.sample_prior_predictive(1000).prior["q"].shape == (1, 1000)


def test_q_refuses_what_no_random_interval_can_be():
    df = pd.DataFrame({"lo": [0, 1, 2, 3], "hi": [2, 1, 3, np.inf]})
    with pytest.raises(ValueError, match="exact or open in rows 1, 3"):
        fit(df, "interval(lo, hi) ~ 1", estimate_q=True)
    with pytest.raises(ValueError, match="nothing above 2, the width of row 0"):
        fit(df[::2], "interval(lo, hi) ~ 1", estimate_q=True, priors={"q": dist.Uniform(0.0, 1.5)})
