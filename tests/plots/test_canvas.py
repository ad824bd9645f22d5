"""What holds for every plot of a fit."""

import io
import re
from html import unescape
from itertools import pairwise

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.exceptions import NotFittedError

import ritstats as rs

from .drawn import FORMULA, legend

PLOTS = {
    "intervals": {"x": "age"},
    "effect": {"x": "age"},
    "distribution": {},
    "residuals": {},
    "qq": {},
    "calibration": {},
}


def rendered(ax):
    """Each piece of text in the picture. Mathtext would come out letter by letter."""
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file := io.StringIO(), format="svg")
    return [unescape(text).strip() for text in re.findall(r">([^<>]+)</text>", file.getvalue())]


@pytest.mark.parametrize("name", PLOTS)
def test_it_draws_on_the_given_axes_and_touches_nothing_else(anes, lognormal, name):
    settings, ax = dict.copy(mpl.rcParams), Figure().subplots()
    assert getattr(rs.plots, name)(lognormal, anes, ax=ax, **PLOTS[name]) is ax
    assert ax.get_xlabel()
    assert any("income" in text for text in rendered(ax))
    assert ax.spines["top"].get_visible()
    assert not plt.get_fignums()
    assert dict.copy(mpl.rcParams) == settings


@pytest.mark.parametrize("name", PLOTS)
def test_bad_input_is_refused_before_a_figure_opens(anes, name):
    plot, model = getattr(rs.plots, name), rs.LikelihoodRegressor(FORMULA)
    with pytest.raises(NotFittedError):
        plot(model, anes, **PLOTS[name])
    with pytest.raises(TypeError, match="first argument must be a fitted estimator"):
        plot(anes, model, **PLOTS[name])
    with pytest.raises(ValueError, match=r"had weights.*survey_weight=1"):
        plot(model.fit(anes, survey_weight="count"), anes, **PLOTS[name])
    assert not plt.get_fignums()


def test_names_stay_as_typed(anes):
    levels = {"left": "$25,000 to $49,999", "right": r"_a \$ $\frac$", "none": "<b>^"}
    rows = pd.DataFrame({"_in $ or $": anes["party"].map(levels), "_age": anes["age"]})
    y = anes[["income_lo", "income_hi"]].set_axis(["$ per $ (low)", "$ per $ (high)"], axis=1)
    fit = rs.LikelihoodRegressor().fit(rows, y)

    shown = rendered(rs.plots.intervals({"_one": fit, "$2$": fit}, rows, y, x="_in $ or $"))
    assert {*levels.values(), "_in $ or $", "$ per $", "_one", "$2$"} <= set(shown)
    assert set(fit.params_.index[1:]) <= set(rendered(rs.plots.coefficients(fit)))
    ax = rs.plots.effect(fit, rows, x="_age", by="_in $ or $")
    assert all(label.startswith("_in") for label in legend(ax))
    ax.legend(loc="upper left")  # as a user would, to move it
    assert {f"_in $ or $ = {level}" for level in levels.values()} <= set(rendered(ax))


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("interval(`wage low`, `wage high`)", "wage"),
        ("interval(pay_lo / 1000, pay_hi / 1000)", "interval(pay_lo / 1000, pay_hi / 1000)"),
        ("interval(lo, hi)", "outcome"),
        ("interval(`min time to event`, `max time to event`)", "time to event"),
        ("interval(pay_lo, pay_hi, na_values=999)", "pay"),
        ("interval(typed, na_values=['$'])", "typed"),
        ("np.sqrt(lo)", "np.sqrt(lo)"),
    ],
)
def test_the_outcome_is_named_from_the_formula(target, name):
    rows = pd.DataFrame({"x": [0, 1], "typed": ["1-2", "3-4"]})
    (
        rows[["lo", "pay_lo", "wage low", "min time to event"]],
        rows[["hi", "pay_hi", "wage high", "max time to event"]],
    ) = 1.0, 2.0
    assert rs.plots.intervals(f"{target} ~ x", rows).get_ylabel() == name


def test_ticks_are_in_the_user_s_units():
    y = 1e6 + np.array([[0, 2], [3, 5]])
    assert {"1,000,003", "dose"} <= {
        *rendered(rs.plots.intervals(None, pd.Series([0, 1], name="dose"), y))
    }
    assert "0.02" in rendered(rs.plots.intervals(None, [[0], [1]], [[0, 0.01], [0.1, 1]], log=True))


def test_fits_of_different_outcomes_do_not_share_an_axis(anes, linear):
    other = rs.LinearRegressor("income ~ age", loss="mid_mse").fit(anes)
    with pytest.raises(ValueError, match="different outcomes"):
        rs.plots.intervals([linear, other], anes, x="age")


def test_intervals_in_another_order_than_the_rows_are_refused(anes):
    with pytest.raises(ValueError, match=r"index of y .* another order"):
        rs.plots.intervals(None, anes[["age"]], anes[["income_lo", "income_hi"]][::-1])


def test_a_second_plot_keeps_the_first_in_view_and_apart(anes, linear):
    left, right = Figure().subplots(1, 2, sharey=True)
    rs.plots.effect(linear, anes, x="age", at={"educ": 7}, ax=left)
    rs.plots.effect(linear, anes, x="age", at={"educ": 4}, ax=left)
    rs.plots.effect(linear, anes, x="age", at={"educ": 1}, ax=right)
    values = np.concatenate([line.get_ydata() for line in [*left.lines, *right.lines]])
    assert left.get_ylim()[0] < values.min() < values.max() < left.get_ylim()[1]
    assert left.lines[0].get_color() != left.lines[1].get_color()


@pytest.mark.parametrize("width", [3.5, 6.4])
@pytest.mark.parametrize("limits", [(300, 30_000), (1e5, 4e5), (0.001, 5)])
def test_ticks_on_a_log_axis_do_not_collide(width, limits):
    ax = Figure(figsize=(width, 3)).subplots()
    rs.plots.distribution(None, [[0], [1]], limits, log=True, ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    shown = [box for box in boxes if ax.bbox.containsx((box.x0 + box.x1) / 2)]
    assert len(shown) >= 2
    assert all(left.x1 < right.x0 for left, right in pairwise(shown))
