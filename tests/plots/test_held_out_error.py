import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import ritstats as rs

from .drawn import FORMULA, band, curve, legend, marks, note, segments, ticks

HISTORY = pd.DataFrame(
    {
        "model": [0, 0, 0, 1, 1],
        "epoch": [1, 2, 3, 1, 2],
        "train_loss": [50.0, 3, 1, 6, 4],
        "validation_loss": [9.0, 4, 5, 7, 6],
    }
)


def test_training_curves_mark_each_model_s_best_epoch():
    ax = rs.plots.training(HISTORY)
    assert curve(ax, 1, "training").tolist() == [[1, 2], [6, 4]]
    assert curve(ax, 0, "validation").tolist() == [[1, 2, 3], [9, 4, 5]]
    assert curve(ax, 0, "best").tolist() == [[2, 2], [4, 6]]
    assert (ax.get_yscale(), note(ax)) == ("log", "2 models")


def test_a_likelihood_can_be_negative_and_validation_absent():
    ax = rs.plots.training(HISTORY.assign(train_loss=[50, 3, -1, 6, 4], validation_loss=np.nan))
    assert (ax.get_yscale(), legend(ax)) == ("linear", ["training"])


def test_active_learning_curves_are_means_with_standard_errors(anes):
    results = rs.experiments.active_learning(
        anes[["age", "educ", "income"]], models="ridge", strategies="random", runs=3, rounds=2
    )
    ax = rs.plots.learning_curves(results, noise=0.1)
    rmse = results.frame.query("noise == 0.1 and percent > 0").groupby("percent")["rmse"]
    assert_allclose(curve(ax), [list(rmse.groups), rmse.mean()])
    assert_allclose(band(ax), [rmse.mean() - rmse.sem(), rmse.mean() + rmse.sem()])
    assert (legend(ax), note(ax)) == (["random", "all labelled"], "noise = 0.1")
    with pytest.raises(ValueError, match=r"no results for noise 1; there are for 0\.0, 0\.1"):
        rs.plots.learning_curves(results, noise=1)
    with pytest.raises(TypeError, match="chosen by 'data', 'model', 'noise', not 'q'"):
        rs.plots.learning_curves(results, q=1)


def test_training_fraction_curves_include_the_supervised_reference(anes):
    results = rs.experiments.interval_targets(
        anes[["age", "educ", "income"]],
        models="linear",
        methods=["supervised", "lm"],
        q=[4, 8],
        intervals="plain",
        fractions=[0.5, 1],
        runs=2,
    )
    ax = rs.plots.learning_curves(results, q=8, metric="mae")
    assert (legend(ax), ax.get_ylabel()) == (["lm", "supervised"], "test MAE")
    for j, q in enumerate([8, 0]):
        mae = results.frame[results.frame["q"] == q].groupby("n_train")["mae"].mean()
        assert_allclose(curve(ax, j), [mae.index, mae])


def test_a_comparison_draws_paired_differences(anes):
    models = {f: rs.LikelihoodRegressor(FORMULA, family=f) for f in ("normal", "weibull")}
    table = rs.experiments.compare(anes, models, cv=2)
    ax = rs.plots.comparison(table, metric="log_likelihood", level=0.9)
    normal = table.query("metric == 'log_likelihood' and model == 'normal'").iloc[0]
    assert ticks(ax.yaxis) == ["weibull", "normal"]
    expected = stats.norm.interval(0.9, normal["difference"], normal["difference_std_error"])
    assert_allclose(segments(ax, "limits")[:, :, 0], [[0, 0], expected])


def test_theory_checks_show_errors_and_failures():
    frame = pd.DataFrame(
        [
            ("A", "mean", "=", 1.0, 1.2, 0.1, True),
            ("A", "identity", "=", 0.0, 0.0, 0.0, True),
            ("B", "share", "<=", 0.5, 0.1, 0.01, True),
            ("B", "mean", "=", 1.0, 0.0, 0.01, False),
            ("B", "limit", "<=", 1.0, 2.0, 0.0, False),
        ],
        columns=["claim", "quantity", "relation", "expected", "estimate", "std_error", "passed"],
    )
    ax = rs.plots.theory_checks(frame)
    assert_allclose(curve(ax, gid="passed"), [[2], [0]])
    assert curve(ax, gid="failed").tolist() == [[-5, 5], [1, 1]]
    assert [text.get_text() for text in ax.texts] == ["2 of 2 pass", "1 of 3 pass"]
    assert ticks(rs.plots.theory_checks(frame[:2]).yaxis) == ["mean", "identity"]


def test_the_excess_risk_lies_under_the_bound():
    study = rs.theory.bound_study([100, 400], q=30, n_features=[1, 2], n_repeats=3)
    ax = rs.plots.excess_risk(study)
    assert_allclose(curve(ax, 1), study[["n", "excess"]][2:].T)
    assert_allclose(curve(ax, 1, "bound"), study[["n", "bound"]][2:].T)
    assert legend(ax) == ["q = 30, 1 feature", "q = 30, 2 features", "the bound"]


def test_a_method_keeps_its_colour_across_scenarios():
    study = rs.theory.consistency_study(
        [100, 200], ["likelihood", "lm"], ["skewed noise", "clipped"], n_repeats=5
    )
    first, second = rs.plots.consistency(study), rs.plots.consistency(study, scenario="clipped")
    assert_allclose(curve(second), study.query("scenario == 'clipped'")[["n", "error"]].T)
    assert marks(first, "curve")[1].get_color() == marks(second, "curve")[0].get_color()


def test_refusals(linear):
    with pytest.raises(ValueError, match="LinearRegressor has no history_"):
        rs.plots.training(linear)
    with pytest.raises(ValueError, match=r"bound_study, but the frame lacks 'q'"):
        rs.plots.excess_risk(HISTORY)
    for plot in (rs.plots.theory_checks, rs.plots.learning_curves, rs.plots.comparison):
        with pytest.raises(TypeError, match="got LinearRegressor"):
            plot(linear)
