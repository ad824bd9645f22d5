"""Boosted trees under the interval likelihood."""

import sys

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs
from ritstats.data.sample import read_sample
from ritstats.families import LOCATION_SCALE, get_family
from ritstats.sampling.folds import Folds
from ritstats.trees.boost_rounds import boost, tree_settings

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (1000, 3))
MEAN = 2 * (X[:, 0] > 0) * (X[:, 1] > 0) - 1
NOISE = RNG.normal(size=1000)
Y = MEAN + 0.5 * NOISE


def quick(**options):
    return rs.BoostedRegressor(**{"learning_rate": 0.3, "n_jobs": 1} | options)


def test_each_fold_of_exact_rows_is_xgboosts_own_least_squares():
    generator, family = np.random.default_rng(0), get_family("normal")
    folds, columns = Folds.draw(read_sample(X, Y), generator), X.round(1)
    settings = tree_settings(0.3, 2, 1, generator) | {"subsample": 1, "colsample_bynode": 1}
    found = boost(columns, family.bounds(Y, Y), family, folds, settings)
    each = [
        xgboost.train(
            settings | {"base_score": Y.mean()},
            xgboost.DMatrix(columns, Y, weight=weight),
            found.n_rounds,
        ).inplace_predict(columns)
        for weight in folds.train
    ]
    assert found.n_rounds > 5
    assert_allclose(found.predict(columns, 1), np.mean(each, axis=0), atol=1e-3)
    assert_allclose(found.held_out, folds.held_out(np.array(each)), atol=1e-3)
    residuals = Y[folds.row] - found.held_out
    assert np.exp(found.log_scale) == pytest.approx(np.sqrt(np.mean(residuals**2)), rel=0.02)
    expected = stats.norm.logpdf(residuals, scale=np.exp(found.log_scale)).mean()
    assert found.path[found.n_rounds] == pytest.approx(expected)


@pytest.mark.parametrize(
    "target",
    [
        rs.simulate.intervals(Y, 2, random_state=0),
        rs.simulate.brackets(Y, [-np.inf, -1.5, -0.7, 0.5, 1.2, np.inf]),
        rs.Intervals.from_bids(bids := RNG.uniform(-2, 2, 1000), bids < Y),
    ],
)
def test_it_recovers_the_function_and_the_scale(target):
    fit = quick().fit(X, target)
    assert rs.metrics.mse(MEAN, fit.predict(X)) < 0.15 * MEAN.var()
    assert 0.45 < fit.scale_ < 0.65
    assert fit.importances_.idxmin() == "x2"
    assert fit.history_.idxmax() == fit.n_rounds_ < len(fit.history_) - 1


def test_it_stops_at_once_on_noise():
    fit = quick().fit(X, rs.simulate.intervals(NOISE, 2, random_state=0))
    assert fit.predict(X).std() < 0.15
    assert fit.scale_ == pytest.approx(1, abs=0.1)


def test_depth_follows_the_order_of_the_interaction():
    assert quick().fit(X, X.sum(axis=1) + NOISE).max_depth_ == 2
    assert quick().fit(X, (X > 0).all(axis=1) + 0.05 * NOISE).max_depth_ > 2


@pytest.mark.parametrize("name", LOCATION_SCALE)
def test_quantiles_cover_under_each_family(name):
    family = get_family(name)
    draws = np.random.default_rng(1).random((2, 1000))
    y, new = family.to_target(MEAN + 0.5 * family.standard.quantile(draws))
    edges = [-np.inf, *np.quantile(y, np.arange(1, 12) / 12), np.inf]
    fit = quick(family=name, max_depth=2).fit(X, rs.simulate.brackets(y, edges))
    below = new[:, None] <= fit.predict_quantile(X, [0.1, 0.5, 0.9])
    assert_allclose(below.mean(axis=0), [0.1, 0.5, 0.9], atol=0.06)


def test_predictions_stay_in_the_range_that_clipping_reveals():
    target = rs.simulate.intervals(Y.clip(-1, 1), 3, bounds=(-1, 1), random_state=0)
    fit = quick().fit(X, target)
    assert fit.bounds_ == (-1, 1)
    assert np.abs(fit.predict_quantile(X, [0.001, 0.999])).max() == 1
    assert target.contains(fit.impute(X, target)).all()
    blind = quick(bounds=None).fit(X, target)
    errors = [rs.metrics.mse(MEAN, model.predict(X)) for model in (fit, blind)]
    assert errors[0] < errors[1] / 2


def test_a_cluster_is_held_out_whole():
    """Near copies of a row would otherwise reward trees that learn its noise."""
    copies = np.repeat(np.arange(100), 8)
    y = NOISE[copies] + 1e-6 * np.arange(800)  # alike, but not repeated rows
    assert quick().fit(X[copies], y).scale_ < 0.3
    assert quick().fit(X[copies], y, cluster=copies).scale_ > 0.8


def test_threads_do_not_change_the_fit(monkeypatch):
    monkeypatch.setattr("ritstats.trees.boost_rounds._CELLS_FOR_THREADS", 0)
    one, two = (quick(n_jobs=n, learning_rate=1, max_depth=2).fit(X, Y).predict(X) for n in (1, 2))
    assert_allclose(one, two, atol=1e-5)


@pytest.mark.parametrize("model", [rs.BoostedRegressor, rs.EnsembleRegressor])
def test_without_the_extra_it_says_what_to_install(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.setattr("ritstats.ensemble.marginal_likelihood.learn", None)  # no work comes first
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[boosting\]"'):
        model().fit(X, Y)


def test_what_it_cannot_honour_is_refused():
    for options in ({"learning_rate": 0}, {"max_depth": 0}, {"family": "gamma"}, {"df": 3}):
        with pytest.raises(ValueError, match=next(iter(options))):
            quick(**options).fit(X, Y)
    with pytest.raises(ValueError, match="two clusters"):
        quick().fit(X, Y, cluster=np.zeros(1000))
    with pytest.raises(ValueError, match="without an offset"):
        quick().fit(X[:20], Y[:20]).predict(X, offset=1)


def on_a_grid(frame, name, values):
    """Each row, at each of the values of one column."""
    return frame.drop(columns=name).merge(pd.DataFrame({name: values}), how="cross")


def test_monotone_constraints_hold_for_the_median_the_mean_and_the_quantiles():
    grade = pd.qcut(X[:, 1], 4, labels=list("dcba"))
    frame = pd.DataFrame({"g": np.resize(list("uvw"), 1000), "x": X[:, 0], "grade": grade})
    y = np.exp(X[:, 0] - X[:, 1] + np.sin(6 * X[:, 0]) / 2 + np.exp(-X[:, 0]) * NOISE / 2)
    frame.loc[::9, "x"], target = np.nan, rs.simulate.brackets(y, [0, 0.5, 1, 2, 4, np.inf])
    free = quick(max_depth=3).fit(frame, target)
    bound = quick(max_depth=3, monotone_constraints={"x": 1, "grade": -1}).fit(frame, target)

    def least_step(fit, name, values):
        grid = on_a_grid(frame[:30], name, values)
        found = np.c_[fit.predict_quantile(grid, [0.05, 0.5, 0.95]), fit.predict_mean(grid)]
        return np.diff(found.reshape(30, len(values), 4), axis=1).min()

    assert least_step(free, "x", np.linspace(-2, 2, 50)) < -0.1
    assert least_step(bound, "x", np.linspace(-2, 2, 50)) > -1e-9
    assert least_step(bound, "grade", list("abcd")) > -1e-9
    assert bound.score(frame, target) > 0.7 * free.score(frame, target)
    listed = quick(max_depth=3, monotone_constraints=[0, 1, -1]).fit(frame, target)
    assert_allclose(listed.predict(frame), bound.predict(frame))


@pytest.mark.parametrize(
    ("formula", "constraints", "message"),
    [
        ("y ~ x + g", {"z": 1}, "names 'z'.*: 'x'"),
        ("y ~ x + g", {"g": 1}, "ordered Categorical"),
        ("y ~ x + g", {"x": "up"}, "1 for rising"),
        ("y ~ x + g", [1], "each of the 2 covariates"),
        ("y ~ x + I(x**2)", {"x": 1}, r"also has 'I\(x"),
        ("y ~ x * g", {"x": -1}, "also has 'x:g"),
    ],
)
def test_a_constraint_that_could_not_hold_is_refused(formula, constraints, message):
    frame = pd.DataFrame({"y": Y[:30], "x": X[:30, 0], "g": list("abc") * 10})
    with pytest.raises(ValueError, match=message):
        quick(formula=formula, monotone_constraints=constraints).fit(frame)


def test_a_validation_set_chooses_the_rounds_and_the_scale_but_grows_no_tree():
    target = rs.simulate.intervals(Y, 1, random_state=0)
    fit = quick(max_depth=2).fit(X[:600], target[:600], validation_data=(X[600:], target[600:]))
    normal = stats.norm(fit.predict(X[600:]), fit.scale_)
    expected = np.log(normal.cdf(target.upper[600:]) - normal.cdf(target.lower[600:])).mean()
    assert fit.history_.max() == pytest.approx(expected, abs=0.002)
    assert fit.summary().facts["Validation rows"].startswith("400")
    opposed = quick().fit(X[:600], Y[:600], validation_data=(X[600:], -3 * MEAN[600:] - 2))
    assert opposed.n_rounds_ == 0
    assert_allclose(opposed.predict(X), Y[:600].mean(), atol=1e-3)


def test_a_validation_frame_brings_its_weights_and_its_own_errors():
    frame = pd.DataFrame({"y": np.exp(Y), "x": X[:, 0], "z": X[:, 1], "w": 1.0})
    training, held, model = frame[:300], frame[300:500], quick(formula="y ~ x + z", max_depth=2)
    expected = model.fit(training, validation_data=held).predict(frame)
    assert model.family_ == "lognormal"
    padded = pd.concat([held, frame[500:].assign(y=1e6, w=0.0)])
    assert_allclose(model.fit(training, None, "w", validation_data=padded).predict(frame), expected)
    negative = held.assign(y=held["y"] - 1)
    assert model.fit(training, validation_data=negative).family_ == "normal"
    with pytest.raises(ValueError, match="validation_data"):
        model.set_params(family="lognormal").fit(training, validation_data=negative)
    with pytest.raises(ValueError, match=r"In validation_data.*'z'"):
        model.fit(training, validation_data=held.drop(columns="z"))


def test_a_large_table_grows_three_sums_of_trees_and_still_holds_clusters_out(monkeypatch):
    monkeypatch.setattr("ritstats.trees.boosting._ROWS_FOR_THREE_SUMS", 100)
    fit = quick(max_depth=2).fit(X, Y)
    assert len(fit._trees_.held_out) == 300
    assert rs.metrics.mse(MEAN, fit.predict(X)) < 0.15 * MEAN.var()
    copies = np.repeat(np.arange(200), 4)
    y = NOISE[copies] + 1e-6 * np.arange(800)
    assert quick().fit(X[copies], y, cluster=copies).scale_ > 0.7
