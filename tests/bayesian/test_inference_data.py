"""ArviZ's own functions on ``idata_``, through the calls that 0.23 and 1.x share."""

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ritstats.bayesian import inference_data
from ritstats.bayesian.diagnostics import bulk_ess, r_hat
from tests.bayesian.common import az, draws, fit
from tests.likelihood import made

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def df():
    return made.survey().set_axis([f"id{i}" for i in range(200)])


@pytest.fixture(scope="module")
def model(df):
    return fit(df)


def test_groups_and_coordinates(df, model):
    idata = model.idata_
    assert idata is model.idata_
    assert idata.posterior["beta"].dims == ("chain", "draw", "term")
    assert list(idata.posterior["term"].values) == list(model.params_.index)
    assert list(idata.log_likelihood["row"].values) == list(df.index)
    assert_allclose(idata.observed_data["upper"], df.hi)
    loc, scale = draws(model, "beta") @ made.design(df).T, draws(model, "scale")[:, None]
    expected = made.row_log_likelihood("normal", df.lo.to_numpy(), df.hi.to_numpy(), loc, scale)
    assert_allclose(idata.log_likelihood["y"].to_numpy().reshape(-1, 200), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:The inplace keyword")  # ArviZ 0.23's own use of pandas
def test_summary_loo_and_compare(df, model):
    table = az.summary(model.idata_, round_to=6)
    assert table.loc["beta[x]", "mean"] == pytest.approx(model.params_.x, abs=1e-5)
    ours = model.summary().table
    assert_allclose(ours["R-hat"], table.r_hat, atol=1e-3)
    assert_allclose(ours["ESS"], table.ess_bulk, rtol=0.05)
    loo = az.loo(model.idata_)
    elpd = loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo
    assert elpd == pytest.approx(-made.fit(df).aic_ / 2, abs=1.5)
    ranking = az.compare({"less": fit(df, "interval(lo, hi) ~ z").idata_, "full": model.idata_})
    assert list(ranking.index) == ["full", "less"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # ArviZ's own use of matplotlib
def test_trace_plots(model):
    az.plot_trace(model.idata_)
    assert plt.gcf().axes


def test_diagnostics_equal_arvizs_on_chains_that_disagree():
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(4, 500, 3))
    walks[0, :, 0] += 1
    walks[0, :, 1] *= 3
    walks[:, 1:, 2] += 0.9 * walks[:, :-1, 2]
    assert_allclose(r_hat(walks), [az.rhat(walks[..., j]).item() for j in range(3)], rtol=1e-4)
    assert bulk_ess(walks)[2] == pytest.approx(float(az.ess(walks[..., 2])), rel=0.05)
    assert r_hat(walks)[:2].min() > 1.05


def test_predictive_draws_on_request(df):
    model = fit(df)
    assert not hasattr(model.idata_, "posterior_predictive")
    idata = model.sample_posterior_predictive()
    assert idata is model.idata_
    y = idata.posterior_predictive["y"]
    assert y.shape == (4, 500, 200)
    assert_allclose((y < model.predict_quantile(df, 0.8)).mean(), 0.8, atol=0.005)
    assert list(model.sample_posterior_predictive(df[:2]).predictions["row"].values) == [
        "id0",
        "id1",
    ]
    model.sample_prior_predictive(draws=1000)
    assert idata.prior_predictive["y"].shape == (1, 1000, 200)
    law = stats.gamma(2, scale=model.model_.context.size[1] / 2)
    assert stats.kstest(idata.prior["scale"][0], law.cdf).pvalue > 0.001
    assert (
        model.sample_prior_predictive(draws=1000, random_state=1).posterior["beta"].size == 10_000
    )


def test_fixed_brackets_are_replicated(df):
    y = np.clip(np.floor(df.x + np.random.default_rng(1).normal(size=200)), -2, 1)
    brackets = df.assign(lo=y.replace(-2, -np.inf), hi=(y + 1).replace(2, np.inf))
    copy = fit(brackets).sample_posterior_predictive().posterior_predictive
    assert set(np.unique(copy["lower"])) == set(brackets.lo)
    assert ((copy["lower"] < copy["y"]) & (copy["y"] <= copy["upper"])).all()


def test_a_log_likelihood_too_large_is_left_out_until_thinned(model, monkeypatch):
    monkeypatch.setattr(inference_data, "MOST_CELLS", 150_000)
    with pytest.warns(UserWarning, match=r"to_inference_data\(thin=4\)"):
        assert not hasattr(model.to_inference_data(), "log_likelihood")
    thinned = model.to_inference_data(thin=4)
    assert_allclose(thinned.log_likelihood["y"], model.idata_.log_likelihood["y"][:, ::4])
    with pytest.raises(ValueError, match="would pass the limit"):
        model.sample_posterior_predictive()
