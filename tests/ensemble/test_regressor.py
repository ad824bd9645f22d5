"""The blend, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ritstats as rs
from ritstats.ensemble import marginal_likelihood, members
from ritstats.ensemble.expectation_propagation import NORMAL
from ritstats.ensemble.stacking import blend
from ritstats.prediction.latent_scale import for_new_rows

INF = np.inf
RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-2, 2, (250, 3)), RNG.uniform(-2, 2, (2000, 3))
NOISE, NEW_NOISE = RNG.normal(size=250), RNG.normal(size=2000)


def curved(X):
    return np.sin(2 * X[:, 0]) + X[:, 0] * X[:, 1] / 2


def fit(X, y, **options):
    return rs.EnsembleRegressor(n_jobs=1).fit(X, y, **options)


def test_the_blend_finds_the_true_shares_and_scale():
    shares = np.array([0.7, 0.3, 0.0])
    target = rs.simulate.intervals(NEW @ shares + 0.3 * NEW_NOISE, 1, random_state=0)
    ends = NORMAL.bounds(target.lower, target.upper)
    found, log_scale, mean = blend(NEW, ends, np.ones(2000), np.ones(3))
    assert_allclose(found, shares, atol=0.02)
    assert np.exp(log_scale) == pytest.approx(0.3, rel=0.06)
    assert mean == pytest.approx(NORMAL.log_prob(ends, NEW @ found, log_scale).mean())


def test_rows_without_information_leave_the_prior_shares():
    ends = NORMAL.bounds(np.full(250, -INF), np.full(250, INF))
    assert_allclose(blend(X, ends, np.ones(250), np.array([1, 2, 5]))[0], [1 / 8, 2 / 8, 5 / 8])


def test_it_is_near_its_best_member_and_its_quantiles_cover():
    model = fit(X, rs.simulate.intervals(curved(X) + 0.4 * NOISE, 2, random_state=0))
    errors = model.predict_members(NEW).sub(curved(NEW), axis=0).pow(2).mean()
    error = rs.metrics.mse(curved(NEW), model.predict(NEW))
    assert error < min(1.2 * errors.min(), 0.08)
    below = (curved(NEW) + 0.4 * NEW_NOISE)[:, None] <= model.predict_quantile(NEW, [0.1, 0.9])
    assert_allclose(below.mean(axis=0), [0.1, 0.9], atol=0.05)
    assert model.weights_.sum() == pytest.approx(1)
    assert model.weights_.idxmin() == model.held_out_log_likelihood_.idxmin() == "linear"
    assert list(model.summary().table.index) == ["linear", "kernel", "neural", "trees", "blend"]


def test_a_table_larger_than_the_blocks_and_the_landmarks(monkeypatch):
    monkeypatch.setattr(marginal_likelihood, "_BLOCK_ROWS", 50)
    monkeypatch.setattr(members, "_MOST_LANDMARKS", 100)
    monkeypatch.setattr(members, "_MOST_EXACT_ROWS", 100)
    model = fit(X, curved(X) + 0.2 * NOISE)
    errors = model.predict_members(NEW).sub(curved(NEW), axis=0).pow(2).mean()
    assert errors["kernel"] < 0.05
    assert errors["neural"] < errors["linear"] / 4


def test_a_line_without_noise_is_found_though_no_maximum_exists():
    line = np.array([1, -1, 0.5])
    assert_allclose(fit(X[:80], X[:80] @ line).predict(NEW), NEW @ line, atol=0.01)


def test_income_in_brackets_is_found_to_be_lognormal():
    edges = [0, 10e3, 20e3, 35e3, 50e3, 100e3, INF]
    target = rs.simulate.brackets(np.exp(10.3 + X[:, 0] / 2 + 0.6 * NOISE), edges)
    model = fit(X, target)
    assert model.summary().facts["Family"].startswith("log(y")
    assert np.abs(np.log(model.predict(NEW)) - 10.3 - NEW[:, 0] / 2).mean() < 0.12
    assert np.mean(model.predict_mean(NEW) / model.predict(NEW)) == pytest.approx(1.2, abs=0.08)
    assert model.predict_quantile(NEW, 1e-6).min() >= 0
    imputed = model.impute(X, target)
    assert ((target.lower < imputed) & (imputed < target.upper)).all()


def test_answers_to_one_bid_each_even_when_a_plane_separates_them():
    bids = 2 * NOISE
    model = fit(X, rs.Intervals.from_bids(bids, X[:, 0] > bids))
    assert rs.metrics.mse(NEW[:, 0], model.predict(NEW)) < 0.05


def test_a_level_that_is_always_open_above_gets_a_finite_prediction():
    frame = pd.DataFrame({"x": X[:90, 0], "g": list("abc") * 30})
    top = frame["g"] == "c"
    predicted = fit(frame, np.c_[NOISE[:90].clip(None, 2) + 2 * top, np.where(top, INF, 2.5)])
    means = pd.Series(predicted.predict(frame)).groupby(frame["g"]).mean()
    assert means["a"] + 1 < means["c"] < 20


@pytest.mark.parametrize(
    "columns", [X[:2], X[:6], X[:20, :0], np.ones((20, 2)), X[:20, [0, 0]], NEW[:36].reshape(6, 18)]
)
def test_tiny_and_degenerate_designs(columns):
    target = NOISE[: len(columns), None] + [-0.5, 0.5]
    model = fit(columns, target)
    assert (np.abs(model.predict(columns) - target.mean()) <= np.ptp(target)).all()
    assert np.isfinite(model.log_likelihood(columns, target)).all()


def test_the_linear_member_finds_the_few_columns_that_matter():
    columns, new = np.random.default_rng(1).normal(size=(2, 80, 60))
    target = rs.simulate.intervals(columns[:, 0] + 0.3 * NOISE[:80], 1, random_state=0)
    assert rs.metrics.mse(new[:, 0], fit(columns, target).predict_members(new)["linear"]) < 0.06


def test_a_wild_covariate_does_not_carry_the_prediction_away():
    y = np.exp(X[:60, 0] + 0.3 * NOISE[:60])
    assert y.max() / 2 < fit(X[:60], y).predict([[1e12, 0, 0]])[0] < 20 * y.max()


def test_an_unusual_row_in_an_open_band_is_not_raised_exponentially():
    y = np.exp(X.sum(axis=1) / 2 + 0.2 * NOISE)
    model = fit(X, rs.simulate.brackets(y, [0, 0.4, 0.7, 1, 1.5, 3, INF]))
    usual, unusual = model.predict([[1, 1, 1], [4, 4, 4]])
    assert usual == pytest.approx(np.exp(1.5), rel=0.15)
    assert usual < unusual < 2 * y.max()
    assert model.predict_members([[4, 4, 4]]).max(axis=None) < 2 * y.max()
    assert unusual < model.predict_mean([[4, 4, 4]])[0] < 1.15 * unusual


@pytest.mark.slow
@pytest.mark.parametrize(("name", "q"), [("airfoil", 30), ("concrete", 70)])
def test_it_beats_the_papers_figure(name, q, shared_data, monkeypatch):
    monkeypatch.setenv("RITSTATS_DATA", str(shared_data / "tabular"))
    split = rs.experiments.paper_split(name, q, clip=True)
    model = fit(split.development.X, split.development.intervals)
    paper = rs.experiments.paper_figures(4).set_index(["data", "q", "method"])["mse"]
    assert rs.metrics.mse(split.test.truth, model.predict(split.test.X)) < paper[name, q, "lm"]


@pytest.mark.parametrize("name", ["EnsembleRegressor", "BoostedRegressor"])
def test_the_scale_of_weights_on_distinct_rows_does_not_matter(name):
    x = np.arange(50.0)
    fits = [getattr(rs, name)().fit(x[:, None], x, weight) for weight in (None, np.full(50, 0.02))]
    np.testing.assert_allclose(*(fit.predict(x[:, None]) for fit in fits))


def test_the_scale_for_new_rows_is_that_of_least_squares_predictions():
    generator, (n, p) = np.random.default_rng(0), (60, 3)
    fitted, new = [], []
    for _ in range(1000):
        design, y = generator.normal(size=(n, p)), generator.normal(size=n)
        slopes, squares, *_ = np.linalg.lstsq(design, y)
        fitted.append(np.exp(2 * for_new_rows(np.log(squares[0] / n) / 2, p, n)))
        new.append(1 + slopes @ slopes)
    assert np.mean(fitted) == pytest.approx(np.mean(new), rel=0.03)  # unwidened, it is 10% low
