"""Losses and the likelihood head."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.deep.training.objective import Objective, as_targets, points_of
from ritstats.families import get_family
from tests.deep.cases import curve, quick

NORMAL = get_family("normal")


@pytest.mark.parametrize("name", [name for name in rs.losses.NAMES if name != "lm_01"])
def test_a_standardised_loss_is_the_loss_in_the_users_units(name):
    X, y, target = curve(16)
    rng, spread, threshold = np.random.default_rng(0), 7.0, 0.3
    outputs = np.column_stack([y + rng.normal(size=16), rng.normal(size=16)])
    weight = rng.dirichlet(np.ones(16)) * (np.arange(16) < 10)
    options = {"margin": threshold} if name.startswith("lm") else {}
    options |= {"delta": threshold} if name.endswith("huber") else {}
    options |= {"radius": outputs[:, 1]} if name in ("crm", "rann", "sinn") else {}
    each = rs.losses.get(name)(outputs[:, 0], target.lower, target.upper, **options)
    expected = each[:10].max() * weight.sum() if name == "in" else weight @ each

    objective, points = Objective.of(name, NORMAL), points_of(read_sample(X, target), name).target
    targets = as_targets(NORMAL.bounds(points.lower / spread, points.upper / spread))
    found = jax.jit(Objective.total, static_argnums=0)(
        objective, outputs / spread, targets, weight, threshold / spread
    )
    assert found * spread**objective.degree == pytest.approx(expected, rel=1e-5)


def test_an_interval_model_predicts_centre_and_ends():
    X, y, _ = curve()
    fit = quick(loss="rann", epochs=60).fit(X, np.column_stack([y - 1, y + 5]))
    assert rs.metrics.mse(y + 2, fit.predict(X)) < 0.15
    assert_allclose((fit.predict_interval(X) - y[:, None]).mean(axis=0), [-1, 5], atol=0.05)


def test_open_ends_are_refused_by_the_losses_that_need_them():
    X, target = np.arange(4.0)[:, None], rs.Intervals([-np.inf, -3, -1, 2], [-2, -1, 1, np.inf])
    with pytest.raises(ValueError, match=r"'mid_mse' needs both ends.*rows 0, 3"):
        quick(loss="mid_mse").fit(X, target)
    fit = quick(epochs=200, validation_fraction=0).fit(X, target)
    assert rs.metrics.lm_loss(target, fit.predict(X)) < 0.01


@pytest.fixture(scope="module")
def fanned():
    """Fixed brackets, open at both ends, around a normal whose scale grows with x."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (4000, 1))
    law = stats.norm(1000 + 20 * np.sin(2 * x[:, 0]), 10 * np.exp(x[:, 0] / 2))
    edges = np.array([-np.inf, *np.arange(970, 1041, 10), np.inf])
    target = rs.Intervals.from_codes(np.searchsorted(edges, law.rvs(random_state=rng)) - 1, edges)
    return x, target, law, rs.NeuralRegressor(loss="likelihood").fit(x, target)


def test_the_likelihood_recovers_the_distribution(fanned):
    x, target, law, fit = fanned
    # Some eight parameters' worth of curve from 4,000 rows leaves an error near 0.02.
    for level, quantile in zip(
        [0.1, 0.5, 0.9], fit.predict_quantile(x, [0.1, 0.5, 0.9]).T, strict=True
    ):
        assert np.abs(law.cdf(quantile) - level).mean() < 0.03
    assert np.abs(fit.predict_probability(x, lower=1010) - law.sf(1010)).mean() < 0.03
    assert_allclose(fit.predict_mean(x), fit.predict(x))
    assert target.contains(fit.impute(x, target)).all()
    truth = np.log(law.cdf(target.upper) - law.cdf(target.lower)).mean()
    assert rs.log_likelihood_scorer(fit, x, target) == pytest.approx(truth, abs=0.01)


def test_held_out_rows_keep_the_scale_honest_when_a_network_could_memorise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3300, 8))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + rng.normal(0, 0.2, 3300)
    fit = rs.NeuralRegressor(loss="likelihood", n_models=1).fit(X[:300], y[:300])
    low, high = fit.predict_quantile(X[300:], [0.1, 0.9]).T
    assert fit._fit_.networks.widening[0] > 0.5
    assert ((low < y[300:]) & (y[300:] < high)).mean() == pytest.approx(0.8, abs=0.1)


def test_the_frame_shows_disagreement_among_models(fanned):
    x, _, law, fit = fanned
    table = fit.predict_frame([[0], [8]])
    assert_allclose(table["estimate"], fit.predict([[0], [8]]))
    members = fit.predict_members([[0], [8]])
    assert_allclose(table["std_error"] ** 2, (5 - 1) * members.var(axis=1))  # the jackknife's
    assert table["std_error"][1] > 5 * table["std_error"][0]
    scale = fit.predict_frame(x, "scale")
    assert np.abs(scale["estimate"] / law.std() - 1).mean() < 0.06
    assert ((scale["lower"] > 0) & (scale["lower"] < scale["estimate"])).all()
    tail = fit.predict_frame([[0], [8]], "probability", upper=990)
    assert ((tail >= 0) & (tail <= 1)).all(axis=None)


def test_a_log_family_reports_the_likelihood_of_y_itself():
    X, y, target = curve()
    lower, upper = np.exp(target.lower), np.exp(target.upper)
    lower[::4] = upper[::4] = np.exp(y[::4])
    lower[1::8] = 0
    target = rs.Intervals(lower, upper)
    fit = quick(loss="likelihood", family="weibull", n_models=1)
    fit.fit(X[:300], target[:300], validation_data=(X[300:], target[300:]))
    fit._fit_.networks.widening[0] -= np.log(1 + 1.2 / 100)  # which is added for new rows
    held_out = -fit.log_likelihood(X[300:], target[300:]).mean()
    assert fit.validation_loss_ == pytest.approx(held_out, rel=1e-4)
    assert "38 left-censored" in fit.summary().facts["Rows"]
    with pytest.raises(ValueError, match="n_models=5"):
        fit.predict_frame(X)
    with pytest.raises(ValueError, match=r"positive outcome.*row 2"):
        fit.fit(X[:3], [1, 2, 0])


def test_an_outlier_under_a_thin_tail_is_fitted_or_named():
    X, y, _ = curve()
    model, y = quick(loss="likelihood", family="weibull", epochs=200, n_models=5), 10 + y
    y[7] = 1e6
    assert model.fit(X, y).log_likelihood(X, y).mean() > -10
    y[7] = 1e300
    with pytest.raises(ValueError, match=r"row 7 lies too far.*'loglogistic'"):
        model.set_params(epochs=5).fit(X, y)


def test_limits_stay_inside_the_bounds(fanned):
    x, target, *_ = fanned
    fit = quick(loss="likelihood", bounds=(960, 1050), epochs=5).fit(x, target)
    limits = fit.predict_frame(3 * x, "quantile", q=0.9)[["lower", "upper"]]
    assert ((limits >= 960) & (limits <= 1050)).all(axis=None)


def test_the_scorer_weights_inputs_that_are_no_table():
    model = SimpleNamespace(log_likelihood=lambda X, y: -np.array([*map(len, X)], float))
    assert rs.log_likelihood_scorer(model, ["a", "abcde"], sample_weight=[3, 1]) == -2


def test_a_point_loss_offers_no_distribution():
    assert not hasattr(rs.NeuralRegressor(), "predict_quantile")
    assert hasattr(rs.NeuralRegressor(loss="likelihood"), "predict_quantile")


def test_bounds_hold_predictions_in():
    X, y, _ = curve()
    target = rs.simulate.intervals(y.clip(0, 3), 1, bounds=(0, 3), random_state=0)
    prediction = quick(bounds=(0, 3), epochs=50).fit(X, target).predict(3 * X)
    assert (prediction.min(), prediction.max()) == (0, 3)
