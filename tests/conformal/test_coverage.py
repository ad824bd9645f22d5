"""The guarantee, judged by its Monte Carlo error, and the price in width."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge

import ritstats as rs

LABELS = {
    "exact": lambda y, rng: y,
    "Eq. 3, q = 0.3": lambda y, rng: rs.simulate.intervals(y, 0.3, random_state=rng),
    "Eq. 3, q = 3": lambda y, rng: rs.simulate.intervals(y, 3, random_state=rng),
    "brackets 1 wide": lambda y, rng: np.c_[np.floor(y), np.floor(y) + 1],
    "y at the top end": lambda y, rng: np.c_[y - 2 * rng.random(len(y)), y],
}


def draw(rng, n, wrong=False):
    """A linear normal model, or a curve with skewed noise of unequal spread."""
    X = rng.normal(size=(n, 2))
    if wrong:
        return X, X[:, 0] ** 2 + np.exp(X[:, 1] / 2) * rng.exponential(size=n)
    return X, X @ [2, 1] + rng.normal(size=n)


def covered(limits, y):
    return (limits[:, 0] <= y) & (y <= limits[:, 1])


def mean_and_error(values):
    return np.mean(values), np.std(values, ddof=1) / len(values) ** 0.5


def study(estimator, labels, wrong, repeats, n=400):
    rng, shares, widths = np.random.default_rng(0), [], []
    for _ in range(repeats):
        (X, y), (new_X, new_y) = draw(rng, n, wrong), draw(rng, 1000, wrong)
        fit = rs.ConformalRegressor(estimator, random_state=rng).fit(X, LABELS[labels](y, rng))
        limits = fit.predict_interval(new_X)
        shares.append(covered(limits, new_y).mean())
        widths.append(np.diff(limits).mean())
    return *mean_and_error(shares), np.mean(widths)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("wrong", [False, True])
def test_coverage(labels, wrong):
    share, error, _ = study(Ridge(), labels, wrong, 40)
    assert share > 0.9 - 3 * error
    if labels == "exact":  # and no more than it must: 96 of 101 on each side
        assert share == pytest.approx(91 / 101, abs=3 * error)


@pytest.mark.slow
@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("wrong", [False, True])
@pytest.mark.parametrize("name", ["LinearRegressor", "LikelihoodRegressor"])
def test_coverage_of_our_estimators(name, labels, wrong):
    share, error, width = study(getattr(rs, name)(), labels, wrong, 200)
    print(f"\n{name}, {labels}, {wrong=}: {share:.2%} +- {error:.2%}, width {width:.2f}")
    assert share > 0.9 - 3 * error


@pytest.mark.parametrize(("q", "most"), [(0.1, 1.03), (0.3, 1.08), (0.6, 1.15)])
def test_narrow_intervals_cost_little_width(q, most):
    X, y = draw(np.random.default_rng(1), 20_000)
    exact, coarse = (
        np.diff(rs.ConformalRegressor(Ridge()).fit(X, labels).predict_interval(X[:1])).item()
        for labels in (y, rs.simulate.intervals(y, q, random_state=0))
    )
    assert 1 < coarse / exact < most


def test_quantile_bands_follow_the_spread():
    rng = np.random.default_rng(2)
    x = rng.uniform(-1, 1, 8000)
    y = x + np.exp(x) * rng.normal(size=8000)
    labels = rs.simulate.intervals(y, 0.1, random_state=0)
    data = {"x": x, "lo": labels.lower, "hi": labels.upper}
    model = rs.LikelihoodRegressor("interval(lo, hi) ~ x", scale_formula="~ x")
    fit = rs.ConformalRegressor(model).fit(data)
    at = np.array([-0.8, 0.8])
    for level in (0.9, 0.7):
        widths = np.diff(fit.predict_interval({"x": at}, level))[:, 0]
        assert widths[1] > 2.5 * widths[0]
    assert np.diff(fit.predict_interval({"x": at}))[:, 0] == pytest.approx(
        2 * norm.ppf(0.95) * np.exp(at), rel=0.15
    )


def zero():
    return DummyRegressor(strategy="constant", constant=0).fit([[0]], [0])


def test_survey_weights_cover_the_population():
    """The wide half of the population is sampled a fifth as often."""
    rng, shares = np.random.default_rng(3), {True: [], False: []}
    for _ in range(100):
        wide = rng.random(600) < 1 / 6
        y = rng.normal(size=600) * np.where(wide, 5, 1)
        for weighted, found in shares.items():
            fit = rs.ConformalRegressor(zero(), prefit=True)
            fit.fit(y[:, None], y, survey_weight=np.where(wide, 5, 1) if weighted else None)
            limits = fit.predict_interval([[0]])[0]
            found.append(np.mean([np.diff(norm.cdf(limits, scale=scale)) for scale in (1, 5)]))
    share, error = mean_and_error(shares[True])
    assert 0.9 - 3 * error < share < 0.93
    assert np.mean(shares[False]) < 0.8


def test_clusters_cover_new_clusters():
    """Clusters of nearly equal rows are worth one row each."""
    rng, shares = np.random.default_rng(4), {True: [], False: []}
    cluster = np.repeat(np.arange(21), 30)
    for _ in range(150):
        y = rng.normal(size=21)[cluster] + 0.01 * rng.normal(size=630)
        for clustered, found in shares.items():
            fit = rs.ConformalRegressor(zero(), prefit=True)
            fit.fit(y[:, None], y, cluster=cluster if clustered else None)
            found.append(np.diff(norm.cdf(fit.predict_interval([[0]], level=0.8)[0])))
    (share, error), (naive, naive_error) = map(mean_and_error, shares.values())
    assert share > 0.8 - 3 * error
    assert naive < 0.8 - 3 * naive_error
