"""A squared loss estimates a mean, however skewed the outcome."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.deep.training.intercept import recentre
from ritstats.families import get_family
from ritstats.prediction.outcome import Outcome, read_outcome
from tests.deep.cases import curve, quick

# Two groups of lognormal values. The largest 1% hold a third of the sum.
GROUP = np.arange(4000)[:, None] % 2
Y = np.exp(GROUP[:, 0] + 2 * np.random.default_rng(0).normal(size=4000))


@pytest.mark.parametrize(
    ("loss", "option"),
    [("lm_squared", {"margin": 0.7}), ("avgl_huber", {"delta": 1}), ("avgl_mse", {}), ("crm", {})],
)
def test_the_constant_has_the_least_loss(loss, option):
    X, y, _ = curve(50)
    ends, weight = (np.exp(y) - 1, np.exp(y) + X[:, 0] ** 2), 1 + np.arange(50) % 3
    sample = read_sample(X, np.column_stack(ends), sample_weight=weight)
    outcome = read_outcome(sample, get_family("normal"), (-np.inf, np.inf))
    given = outcome, sample, loss, sum(option.values())

    def best(fitted):
        return minimize_scalar(
            lambda c: weight @ rs.losses.get(loss)(c + fitted, *ends, **option)
        ).x

    assert recentre(*given).centre == pytest.approx(best(0), rel=1e-6)
    assert recentre(*given, y).centre == pytest.approx(best(outcome.spread * y), rel=1e-6)


@pytest.mark.parametrize(("fitted", "shift"), [(-1, 3), (5, 0), (100, -20)])
def test_of_many_constants_without_loss_the_nearest_is_taken(fitted, shift):
    sample = read_sample(np.zeros((2, 1)), [[1, 80], [2, 90]])
    outcome = Outcome(get_family("normal"), (-np.inf, np.inf))
    assert recentre(outcome, sample, "lm_squared", 0, np.full(2, fitted)).centre == shift


def test_early_stopping_does_not_leave_the_mean_low():
    fit = quick(loss="lm_squared").fit(GROUP, Y)
    assert fit.predict(GROUP).mean() == pytest.approx(Y.mean())


def test_clipping_does_not_silence_the_far_rows():
    options = {"epochs": 10, "batch_size": 16, "learning_rate": 0.005, "validation_fraction": 0}
    fit = quick(loss="lm_squared", **options).fit(GROUP, Y)
    assert_allclose(fit.predict([[0], [1]]), [Y[::2].mean(), Y[1::2].mean()], rtol=0.05)


def test_a_huge_number_is_an_open_end_or_is_named():
    X, y, target = curve()
    ends = np.c_[target.lower, np.where(np.arange(400) % 10, target.upper, 1e300)]
    assert rs.metrics.mse(y, quick(loss="lm_squared", epochs=80).fit(X, ends).predict(X)) < 0.1
    y[3] = 1e300
    with pytest.raises(ValueError, match="row 3 is too large to square"):
        quick(loss="lm_squared").fit(X, y)
