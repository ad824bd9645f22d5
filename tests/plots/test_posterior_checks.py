from copy import copy
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ritstats as rs

from .drawn import legend, marks, segments, ticks

EDGES = [0, 15_000, 30_000, 60_000, np.inf]


def observed(ax):
    return np.array([bar.get_height() for bar in marks(ax, "observed")])


def limits(ax):
    lines = segments(ax, "limits")
    return lines[np.argsort(lines[:, 0, 0]), :, 1]


def with_rows(fit, **changes):
    """The same draws for other rows or weights, which spares a second fit."""
    other = copy(fit)
    other._estimate_ = replace(fit._estimate_, sample=replace(fit._estimate_.sample, **changes))
    return other


def test_the_counts_agree_with_the_posterior_predictive_draws(anes, multilevel):
    ax = rs.plots.predictive_check(multilevel, level=0.9)
    assert observed(ax).tolist() == anes["income"].value_counts().sort_index().tolist()
    assert ticks(ax.xaxis)[:2] + ticks(ax.xaxis)[-1:] == [
        "under 3,000",
        "3,000–5,000",
        "over 105,000",
    ]
    y = copy(multilevel).sample_posterior_predictive().posterior_predictive["y"].to_numpy()
    edges = np.append(anes["income_lo"].unique(), np.inf)
    counts = [np.histogram(draw, edges)[0] for draw in y.reshape(-1, len(anes))]
    assert_allclose(limits(ax), np.quantile(counts, [0.05, 0.95], axis=0).T, atol=3)
    # The lognormal's upper tail is too long for these incomes.
    assert limits(ax)[-1, 0] > observed(ax)[-1]
    assert "simulated, middle 90%: misses the count" in legend(ax)


@pytest.fixture(scope="module")
def chances(anes, multilevel):
    return np.array([multilevel.predict_probability(anes, *ends) for ends in pairwise(EDGES)])


@pytest.mark.parametrize(("weighting", "factor"), [("count", 1), ("count", 10**6), ("survey", 0.6)])
def test_weights_scale_the_counts(anes, multilevel, chances, weighting, factor):
    weight = factor * anes["count"].to_numpy(float)
    fit = with_rows(multilevel, weight=weight, weighting=weighting)
    ax = rs.plots.predictive_check(fit, edges=EDGES, draws=300)
    assert_allclose(observed(ax), np.histogram(anes["income_lo"], EDGES, weights=weight)[0])
    assert_allclose(limits(ax).mean(axis=1), chances @ weight, rtol=0.03)


def test_exact_values_need_edges_and_follow_the_closed_side(anes, multilevel):
    y = anes["income_lo"] + 5000.0
    for closed, side in [("left", "right"), ("right", "left")]:
        fit = with_rows(multilevel, target=rs.Intervals(y, y, closed))
        ax = rs.plots.predictive_check(fit, edges=EDGES, draws=20)
        assert observed(ax).tolist() == np.bincount(np.searchsorted(EDGES[1:], y, side)).tolist()
    with pytest.raises(ValueError, match="Pass edges="):
        rs.plots.predictive_check(fit)


def test_refusals(anes, multilevel, lognormal):
    with pytest.raises(ValueError, match="straddle an edge in rows 0, 1"):
        rs.plots.predictive_check(multilevel, edges=[2000])
    overlapping = rs.Intervals(anes["income_lo"], anes["income_hi"] + 500)
    with pytest.raises(ValueError, match=r"overlap.*plots\.calibration"):
        rs.plots.predictive_check(with_rows(multilevel, target=overlapping))
    with pytest.raises(ValueError, match=r"needs a BayesianRegressor.*plots\.distribution"):
        rs.plots.predictive_check(lognormal)
