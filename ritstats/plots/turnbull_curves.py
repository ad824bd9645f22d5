"""Turnbull's estimate as a trial report shows it: curves, bands, the test and numbers at risk."""

from contextlib import suppress

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from ..arrays import Floats
from ..base import read_level
from ..data.messages import check_choice
from ..survival.curve import Curve
from ..survival.estimate import Turnbull
from ..survival.report import describe_condition, describe_test, name_groups
from .canvas import INK, Style, add_legend, count_curves, get_axes, plain, series_style, set_scale
from .grid import MOST_CURVES
from .observed import outcome_name

_MOST_CELLS = 2000
_LABELS = {"survival": "survival probability", "incidence": "cumulative incidence"}


def turnbull(
    estimate: Turnbull,
    *,
    what: str = "survival",
    level: float | None = 0.95,
    at_risk: bool | None = None,
    test: bool = True,
    boxes: bool = False,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw Turnbull's estimate for each group, with its pointwise confidence band.

    The curve and the band are straight across each cell, and end where the last cell is open.
    ``estimate.plot()`` is the same call.

    Parameters
    ----------
    estimate : Turnbull
    what : {"survival", "incidence"}
        The share above each value, or the share up to it.
    level : float or None
        The coverage of the band; None draws no band.
    at_risk : bool, optional
        Below the axis, count those who have entered and are known to be free of the event. By
        default that is done unless the axis is logarithmic.
    test : bool
        Head the legend with the log-rank test.
    boxes : bool
        Outline each cell, inside which the data do not say how the curve runs.
    log : bool
        A logarithmic axis, as for concentrations.
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> visits = {"left": [0, 3, 3, 6, 6, 9], "right": [3, 6, 6, 9, None, None]}
    >>> visits["arm"] = ["a", "a", "b", "b", "a", "b"]
    >>> ax = rs.turnbull("interval(left, right) ~ arm", visits).plot()
    >>> ax.get_legend_handles_labels()[1]
    ['arm = a', 'arm = b']
    """
    if not isinstance(estimate, Turnbull):
        raise TypeError(f"Pass the result of rs.turnbull; got {type(estimate).__name__}.")
    check_choice("what", what, _LABELS)
    level, curves = None if level is None else read_level(level), estimate._curves
    if len(curves) > MOST_CURVES:
        raise ValueError(
            f"There are {len(curves):,} groups, too many for a curve each (the limit is "
            f"{MOST_CURVES}). Merge some, or draw one at a time with estimate[label].plot()."
        )
    if log and any(curve.upper[0] <= 0 for curve in curves):
        raise ValueError("Some intervals end at 0 or below, so pass log=False.")
    names = [""] if estimate.groups is None else name_groups(estimate.groups)
    bands = [None if level is None else curve.limits(level) for curve in curves]
    at_risk = not log if at_risk is None else at_risk
    ax = get_axes(ax, height=4.2 + 0.22 * at_risk * (len(curves) + 1))
    set_scale(ax, "x", log)
    styles = [series_style(count_curves(ax) + j) for j in range(len(curves))]
    start = min(curve.floor for curve in curves)
    for curve, band, name, style in zip(curves, bands, names, styles, strict=True):
        x, edges = _corners(curve, log)
        values = np.array([curve.cumulative, *(band or ())])[:, edges]
        values[1:, edges == 0] = 0.0
        y, *limits = 1 - values if what == "survival" else values
        ax.plot(x, y, linewidth=1.8, gid="curve", label=plain(name) or None, **style)
        shade: Style = {"facecolor": style["color"], "alpha": 0.15, "linewidth": 0}
        if limits:
            ax.fill_between(x, *limits, gid="band", **shade)
        if boxes:
            outline: Style = {"facecolor": "none", "edgecolor": style["color"], "linewidth": 0.5}
            ax.fill_between(
                np.repeat(x, 2)[1:-1], np.repeat(y[:-1], 2), np.repeat(y[1:], 2), **outline
            )
    if np.isfinite(start) and not log:
        ax.set_xlim(left=start)
    outcome = outcome_name(estimate._rows.outcome)
    ax.set(xlabel=plain("time" if outcome == "outcome" else outcome), ylim=(-0.02, 1.02))
    seen = np.array([curve.fit.cells.seen[0] for curve in curves])
    condition = describe_condition(seen[:, 0].max() or -np.inf, seen[:, 1].min())
    ax.set_ylabel(_LABELS[what] + (f", given {condition}" if condition else ""))
    notes = [] if level is None else [f"{100 * level:g}% pointwise bands"]
    if test and len(curves) > 1:
        with suppress(ValueError):  # estimate.test() says why there is none
            notes.insert(0, f"log-rank {describe_test(estimate._rows).split(', ', 1)[1]}")
    add_legend(ax, notes)
    if at_risk:
        _count_at_risk(ax, curves, names, styles)
    return ax


def _corners(curve: Curve, log: bool) -> tuple[Floats, np.ndarray]:
    """Where the curve bends, and the edge whose value it has there."""
    cells = np.unique(np.linspace(0, len(curve.lower) - 1, _MOST_CELLS).round().astype(int))
    x = np.append(curve.floor, np.column_stack([curve.starts[cells], curve.upper[cells]]))
    edges = np.append(0, np.column_stack([cells, cells + 1]))
    is_shown = np.isfinite(x) & (x > 0 if log else True)
    return x[is_shown], edges[is_shown]


def _count_at_risk(
    ax: Axes, curves: tuple[Curve, ...], names: list[str], styles: list[Style]
) -> None:
    low, high = ax.get_xlim()
    ticks = np.array([tick for tick in ax.get_xticks() if low <= tick <= high])
    line = 1.3 * mpl.rcParams["font.size"]
    shared: Style = {"textcoords": "offset points", "fontsize": "small", "va": "top"}
    counts = [[f"{count:,.0f}" for count in curve.at_risk(ticks)] for curve in curves]
    beside: Style = {"xycoords": "axes fraction", "ha": "right", **shared}
    left = -line * (0.7 + 0.22 * max(len(each[0]) for each in counts))
    ax.annotate("at risk", (0, 0), (left, -2.6 * line), color=INK, fontweight="bold", **beside)
    for j, (row, name, style) in enumerate(zip(counts, names, styles, strict=True)):
        drop, colour = -(2.6 + j + bool(name)) * line, style["color"]
        label = name.split(" = ", 1)[1] if name.count(" = ") == 1 else name
        ax.annotate(plain(label), (0, 0), (left, drop), color=colour, **beside)
        for tick, count in zip(ticks, row, strict=True):
            under: Style = {"xycoords": ("data", "axes fraction"), "ha": "center", **shared}
            ax.annotate(count, (tick, 0), (0, drop), color=colour, gid="at risk", **under)
