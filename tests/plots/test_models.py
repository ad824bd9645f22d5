"""Each kind of estimator, through the plots that suit it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs

from .drawn import FORMULA, band, curve, legend, marks, points

MODELS = {
    "tree": lambda: rs.TreeRegressor(FORMULA, max_depth=3),
    "conformal": lambda: rs.ConformalRegressor(rs.LinearRegressor(FORMULA), bounds=(0, 1e6)),
    "boosted": lambda: rs.BoostedRegressor(FORMULA, family="lognormal"),
}
SLOW = {
    "neural": lambda: rs.NeuralRegressor(FORMULA, loss="likelihood", epochs=5, n_models=2),
    "forest": lambda: rs.ForestRegressor(FORMULA, n_estimators=10),
    "neural point": lambda: rs.NeuralRegressor(FORMULA, epochs=5, n_models=1),
    "ensemble": lambda: rs.EnsembleRegressor(FORMULA),
}


@pytest.mark.parametrize(
    "name", [*MODELS, *(pytest.param(n, marks=pytest.mark.slow) for n in SLOW)]
)
def test_the_plots_show_the_estimator_s_own_predictions(anes, name):
    rows = anes[::3].assign(row=lambda frame: np.arange(len(frame)))
    fit = (MODELS | SLOW)[name]().fit(rows)
    for plot in (rs.plots.effect, rs.plots.intervals):
        age, estimate = curve(ax := plot(fit, rows, x="age", at={"educ": 5}))
        assert_allclose(estimate, fit.predict(grid := pd.DataFrame({"age": age, "educ": 5})))
    if name == "boosted":
        best = [[fit.n_rounds_], [-fit.history_.max()]]
        assert_allclose(curve(rs.plots.training(fit), gid="best"), best)
    if name.startswith("neural"):
        first = fit.history_.query("model == 0")
        assert_allclose(curve(rs.plots.training(fit), 0, "validation")[1], first["validation_loss"])
    if not hasattr(fit, "predict_probability"):
        assert "Turnbull's median" in legend(rs.plots.residuals(fit, rows))
        assert marks(rs.plots.calibration(fit, rows), "cells")
        assert bool(marks(ax, "band")) == (name == "conformal")
        return
    assert_allclose(band(ax), fit.predict_quantile(grid, [0.05, 0.95]).T)
    y, cdf = curve(rs.plots.distribution(fit, rows))
    assert_allclose(cdf[60], fit.predict_probability(rows, upper=y[60]).mean())
    row, score = points(rs.plots.residuals(fit, rows, x="row"), "right-censored")
    top = rows.iloc[row.astype(int)]
    assert (stats.norm.sf(score) <= fit.predict_probability(top, lower=105_000)).all()


def test_a_conformal_band_is_open_where_it_is_unbounded(anes):
    fit = rs.ConformalRegressor(rs.LikelihoodRegressor(FORMULA), band="point").fit(anes)
    ax = rs.plots.intervals(fit, anes, level=0.5)
    line = curve(ax)[0]
    widening = fit.predict_interval(anes[:1], level=0.5).T - fit.predict(anes[:1])
    assert_allclose(band(ax), line + widening)
    ax = rs.plots.intervals(fit, anes, x="age", level=0.95)
    is_open = band(ax)[1] > ax.get_ylim()[1]
    assert is_open[len(is_open) // 2]  # only middle age reaches into the top bracket
    assert not is_open[-1]
    assert points(ax, "right-censored").shape[1] > 68
    assert "95% prediction interval" in legend(ax)


def test_a_varying_scale_has_no_band_against_the_prediction(anes, lognormal):
    varying = rs.LikelihoodRegressor(FORMULA, family="lognormal", scale_formula="~ educ").fit(anes)
    assert marks(rs.plots.intervals(lognormal, anes), "band")
    assert not marks(rs.plots.intervals(varying, anes), "band")


@pytest.mark.slow
def test_texts_stand_at_their_predictions():
    rows = pd.DataFrame({"text": [f"w{i % 7} w{i % 5}" for i in range(35)], "n": np.arange(35.0)})
    backbone = rs.deep.BiLSTM(hidden_size=4, n_layers=1)
    fit = rs.NeuralRegressor("n ~ text", backbone=backbone, epochs=1, n_models=1).fit(rows)
    assert_allclose(points(rs.plots.intervals(fit, rows), "exact")[0], fit.predict(rows), rtol=1e-5)
    with pytest.raises(ValueError, match="images or texts"):
        rs.plots.effect(fit, rows, x="text")
