"""An estimate frame: population quantities by group, or along a covariate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..data.messages import list_values
from ..prediction.estimates import STATISTIC
from .canvas import (
    GREY,
    Style,
    add_legend,
    get_axes,
    name_ticks,
    plain,
    series_style,
    set_scale,
    short,
)
from .marks import arrowheads, fit_limits

_COLUMNS = ["estimate", "lower", "upper"]
_MOST_GROUPS, _MOST_SERIES = 120, 12
_MOST_BARS = 12  # more values of a covariate than this get a band


def margins(estimates: pd.DataFrame, *, along: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the result of ``margins``, ``describe`` or ``pool``, or its differences or ratios.

    Groups are listed down the side. A numeric level, such as the values of ``at``, runs along the
    horizontal axis. Any other levels of the index become separate series.

    Parameters
    ----------
    estimates : DataFrame
        With the columns ``estimate``, ``lower`` and ``upper``. It may be sorted or sliced first.
    along : name, optional
        The level of the index to put on the axis; by default the one with the most values.
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> table = pd.DataFrame({"estimate": [3, 5], "lower": [2, 4], "upper": [4, 6]}, ["a", "b"])
    >>> [label.get_text() for label in rs.plots.margins(table).get_yticklabels()]
    ['a', 'b']
    """
    if not (isinstance(estimates, pd.DataFrame) and set(_COLUMNS) <= set(estimates.columns)):
        raise TypeError(
            "Pass a frame with the columns estimate, lower and upper, such as fit.margins(...)."
        )
    if estimates.empty:
        raise ValueError("The frame has no rows to draw.")
    index, title = estimates.index, estimates.attrs.get("title", "estimate")
    levels = [index.get_level_values(j) for j in range(index.nlevels)]
    on_axis = levels.pop(_choose_level(levels, along))
    for each in levels:
        if each.name == STATISTIC and each.nunique() == 1:
            title = title.replace("estimate", each[0])
    levels = [each for each in levels if each.nunique() > 1]
    labels = [", ".join(_name(each, i) for each in levels) for i in range(len(index))]
    (series, names), (place, groups) = pd.factorize(np.array(labels)), pd.factorize(on_axis)
    is_curve = on_axis.dtype.kind in "fiu" and len(groups) > 2
    if len(names) > _MOST_SERIES or (len(groups) > _MOST_GROUPS and not is_curve):
        raise ValueError(
            f"A figure holds up to {_MOST_GROUPS} groups and {_MOST_SERIES} series; got "
            f"{len(groups):,} and {len(names):,}. Draw a part of the frame, chosen by .loc or .xs."
        )

    height = 4.4 if is_curve else min(1.7 + len(groups) * (0.12 + 0.13 * len(names)), 24)
    ax, values = get_axes(ax, height), estimates[_COLUMNS].to_numpy(float)
    which, null = "y" if is_curve else "x", _null_value(title)
    set_scale(ax, which, log=null == [1.0] and not (values <= 0).any())
    far = fit_limits(ax, [values, null], which)
    for value in null:
        (ax.axhline if is_curve else ax.axvline)(value, color=GREY, linewidth=0.8, zorder=1)
    for j, name in enumerate(names):
        rows, shift = np.flatnonzero(series == j), (j + 0.5) / len(names) - 0.5
        style: Style = series_style(j, marker=True) | {"label": plain(name), "gid": "estimate"}
        if is_curve:
            rows = rows[np.argsort(on_axis[rows])]
            gap = np.diff(np.sort(groups)).min() * (len(groups) <= _MOST_BARS)
            at = on_axis.to_numpy(float)[rows] + 0.2 * gap * shift
            _draw_curve(ax, at, np.clip(values[rows].T, *far), series_style(j) | style, gap > 0)
        else:
            at = place[rows] + 0.7 * shift
            estimate, lower, upper = np.clip(values[rows].T, *far)
            ax.hlines(at, lower, upper, style["color"], linewidth=1.8, gid="limits")
            ax.plot(estimate, at, linestyle="", markersize=5.5, **style)
        arrowheads(ax, at[values[rows, 0] == np.inf], True, which, color=style["color"], s=80)
    _label(ax, on_axis, groups, title, is_curve)
    level = estimates.attrs.get("level")
    has_limits = level is not None and not np.isnan(values[:, 1:]).all()
    add_legend(ax, [f"{100 * level:g}% intervals"] if has_limits else [], below=True)
    return ax


def _choose_level(levels: list[pd.Index], along: Any) -> int:
    names = [each.name for each in levels]
    if along is None:
        return max(range(len(levels)), key=lambda j: (levels[j].nunique(), j))
    if along not in names:
        raise ValueError(f"along must be one of {list_values(names)}; got {along!r}.")
    return names.index(along)


def _name(level: pd.Index, row: int) -> str:
    value = level[row]
    return value if isinstance(value, str) else f"{level.name} = {short(value)}"


def _null_value(title: str) -> list[float]:
    """Where a contrast shows no effect."""
    return [0.0] if title.startswith("difference in") else [1.0] * title.startswith("ratio of")


def _draw_curve(ax: Axes, at: Any, values: Any, style: Style, has_bars: bool) -> None:
    estimate, lower, upper = values
    if has_bars:
        ax.vlines(at, lower, upper, style["color"], linewidth=1.8, gid="limits")
    else:
        ax.fill_between(at, lower, upper, color=style["color"], alpha=0.18, lw=0, gid="limits")
    ax.plot(at, estimate, markersize=5.5 * has_bars, linewidth=1 if has_bars else 1.8, **style)


def _label(ax: Axes, on_axis: pd.Index, groups: Any, title: str, is_curve: bool) -> None:
    name = "" if on_axis.name in (None, STATISTIC) else plain(on_axis.name)
    if is_curve:
        set_scale(ax, "x")
        if (groups % 1 == 0).all():
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.set(xlabel=name, ylabel=plain(title))
        return
    name_ticks(ax.yaxis, [short(group) for group in groups], _MOST_GROUPS)
    ax.set(xlabel=plain(title), ylabel=name, ylim=(len(groups) - 0.5, -0.5))
    ax.tick_params(axis="y", length=0)
