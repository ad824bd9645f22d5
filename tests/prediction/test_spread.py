"""A scale that differs between rows, through the two models that learn one."""

import numpy as np
import pytest

import ritstats as rs

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(-1, 1, (900, 4)), RNG.uniform(-1, 1, (5000, 4))
NOISE, NEW_NOISE = RNG.normal(size=900), RNG.normal(size=5000)
EDGES = [-np.inf, -2, -1, 0, 1, 2, np.inf]


@pytest.fixture(params=["BoostedRegressor", "EnsembleRegressor"])
def model(request):
    quick = {"learning_rate": 0.2, "max_depth": 2} if request.param == "BoostedRegressor" else {}
    return getattr(rs, request.param)(n_jobs=1, **quick)


def by_fifth(values, order):
    return np.array([part.mean() for part in np.array_split(values[np.argsort(order)], 5)])


def test_intervals_cover_where_the_noise_is_small_and_where_it_is_large(model):
    """One scale for all rows would cover 100% at one end and 72% at the other."""

    def outcome(X, noise):
        return 2 * X[:, 0] + 0.7 * np.exp(X[:, 1]) * noise

    fit = model.fit(X, rs.simulate.brackets(outcome(X, NOISE), EDGES))
    (lower, upper), y = fit.predict_interval(NEW).T, outcome(NEW, NEW_NOISE)
    covered = (lower < y) & (y < upper)
    assert covered.mean() == pytest.approx(0.9, abs=0.025)
    for order in (NEW[:, 1], fit.predict(NEW)):
        assert by_fifth(covered, order) == pytest.approx(0.9, abs=0.06)
    widths = by_fifth(upper - lower, NEW[:, 1])
    assert widths[-1] > 3 * widths[0]


def test_even_noise_gets_even_intervals(model):
    widths = np.diff(model.fit(X, X[:, 0] + NOISE).predict_interval(NEW))
    assert widths.std() < 0.08 * widths.mean()


def test_intervals_widen_inside_an_open_band_which_keeps_its_probability():
    y = 4 * X[:400, 0] + 0.1 * NOISE[:400]
    fit = rs.EnsembleRegressor(n_jobs=1).fit(X[:400], rs.simulate.brackets(y, EDGES))
    rows = [[0, 0, 0, 0], [0.95, 0, 0, 0], [-0.95, 0, 0, 0]]
    middle, *outer = np.diff(fit.predict_interval(rows)).ravel()
    assert min(outer) > 3 * middle
    assert fit.predict_probability(rows, lower=2)[1] > 0.98
