"""Intervals as marks: a dot if exact, a line if bounded, an arrow to the edge if open."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.markers import CARETDOWN, CARETLEFT, CARETRIGHT, CARETUP

from ..arrays import Floats, Mask
from .canvas import GREY, ORANGE, PINK, Style

_MARGIN, _OPEN_MARGIN = 0.04, 0.14  # of the range of the finite values
_CARETS: Style = {"x": (CARETLEFT, CARETRIGHT), "y": (CARETDOWN, CARETUP)}  # drawn from their tips
_CROWD = 400  # rows, past which each gets less ink
_FAR = 20  # ranges past the edge, so that an open end still leaves the axes after zooming out


def fit_limits(ax: Axes, values: Any, which: str = "y") -> tuple[float, float]:
    """Set an axis to hold the finite values, with room for arrows where some are infinite.

    What the axes, or those that share the axis, show already stays in view. Returns the two
    stand-ins for infinity, far outside the limits.
    """
    log = getattr(ax, f"get_{which}scale")() == "log"
    values = np.concatenate([np.ravel(part) for part in values])
    if log:
        with np.errstate(divide="ignore"):
            values = np.log(np.maximum(values, 0))
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    span = high - low or (1.0 if log else abs(high) or 1.0)
    low -= span * (_OPEN_MARGIN if (values == -np.inf).any() else _MARGIN)
    high += span * (_OPEN_MARGIN if (values == np.inf).any() else _MARGIN)
    ends = np.array([low, high, low - _FAR * span, high + _FAR * span])
    ends = np.exp(np.clip(ends, -600, 600)) if log else ends
    shared = getattr(ax, f"get_shared_{which}_axes")().get_siblings(ax)
    earlier = getattr(ax, f"get_{which}lim")() if any(each.has_data() for each in shared) else ()
    getattr(ax, f"set_{which}lim")(min([ends[0], *earlier]), max([ends[1], *earlier]))
    return float(ends[2]), float(ends[3])


def arrowheads(
    ax: Axes, at: Any, high: bool, which: str = "y", s: float = 36, **style: Any
) -> None:
    """Arrowheads that stay on an edge of the axes whatever its limits."""
    if len(at):
        edge, gid = np.full(len(at), float(high)), "right-censored" if high else "left-censored"
        if which == "y":
            place: Style = {"x": at, "y": edge, "transform": ax.get_xaxis_transform()}
        else:
            place = {"x": edge, "y": at, "transform": ax.get_yaxis_transform()}
        marker = _CARETS[which][high]
        ax.scatter(**place, marker=marker, linewidths=0, zorder=2.5, gid=gid, s=s, **style)


def opacity(weight: Floats) -> Floats:
    """Ink for each row, less as they grow many. Weight 2 is as dark as two rows overlaid."""
    one = np.clip(0.75 * np.sqrt(_CROWD / len(weight)), 0.12, 0.75)
    return np.maximum(1 - (1 - one) ** (weight / weight.mean()), 0.05)


def inked(colour: str, alpha: Floats) -> Floats:
    """One colour at many opacities, as rows of RGBA."""
    return np.column_stack([np.tile(to_rgb(colour), (len(alpha), 1)), alpha])


def draw_intervals(
    ax: Axes, x: Floats, lower: Floats, upper: Floats, weight: Floats, also: Any = ()
) -> tuple[float, float]:
    """Draw rows as vertical intervals, then ``fit_limits`` to them and the arrays ``also``."""
    if ax.get_yscale() == "log":
        lower = np.where(lower > 0, lower, -np.inf)
    bottom, top = fit_limits(ax, [lower, upper, *also])
    below, above, exact = lower == -np.inf, upper == np.inf, lower == upper
    alpha, width = opacity(weight), 1.6 if len(x) <= 200 else 1.1
    lines = np.dstack([np.c_[x, x], np.c_[np.maximum(lower, bottom), np.minimum(upper, top)]])

    def add(rows: Mask, colour: str, label: str, ink: float, **key: Any) -> None:
        if rows.any():
            style: Style = {"colors": inked(colour, ink * alpha[rows]), "linewidths": width}
            style["capstyle"] = "round"  # an interval narrower than a pixel still shows
            drawn = LineCollection(list(lines[rows]), gid=f"{label} lines", zorder=ink, **style)
            ax.add_collection(drawn, autolim=False)
            ax.plot([], [], linestyle="", color=colour, label=label, **key)

    bounded = ~(below | above | exact)
    add(bounded, GREY, "interval", 1, marker="|", markersize=9, markeredgewidth=1.5)
    # Lighter and behind, since these lines are long only for lack of information.
    add(above, ORANGE, "right-censored", 0.7, marker="^", markersize=5)
    add(below & ~above, PINK, "left-censored", 0.7, marker="v", markersize=5)
    if exact.any():
        ink = inked(GREY, alpha[exact])
        ax.scatter(x[exact], lower[exact], 6 * width**2, ink, linewidths=0, gid="exact")
        ax.plot([], [], "o", color=GREY, markersize=3.5, label="exact")
    for rows, high, colour in ((below, False, PINK), (above, True, ORANGE)):
        arrowheads(ax, x[rows], high, color=inked(colour, np.sqrt(alpha[rows])))
    ax.update_datalim(np.c_[x, x], updatey=False)
    ax.autoscale_view(scaley=False)
    return bottom, top


def draw_cells(ax: Axes, x: Floats, cells: Floats, far: tuple[float, float], **style: Any) -> None:
    """A few summaries that are intervals themselves, such as medians by group."""
    lower, upper = cells
    lower = np.where(lower > 0, lower, -np.inf) if ax.get_yscale() == "log" else lower
    colour = style["color"]
    start, end = np.clip([lower, upper], *far)
    ax.vlines(x, start, end, colour, linewidth=2.5, zorder=3, gid="cells")
    with np.errstate(invalid="ignore"):
        middle = np.sqrt(lower * upper) if ax.get_yscale() == "log" else (lower + upper) / 2
    middle = np.where(np.isfinite(middle), middle, np.nan)
    ax.plot(x, middle, "o", markersize=7, markeredgecolor="white", zorder=4, **style)
    arrowheads(ax, x[lower == -np.inf], False, color=colour, s=80)
    arrowheads(ax, x[upper == np.inf], True, color=colour, s=80)


def spread_ties(x: Floats, generator: np.random.Generator, log: bool = False) -> Floats:
    """Move rows sideways if many share an x, by less than half the way to the next value."""
    if log:
        return np.exp(spread_ties(np.log(x), generator))
    distinct = np.unique(x)
    if len(distinct) > 0.8 * len(x):
        return x
    gap = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    reach = 0.45 if len(distinct) > 15 else 0.3
    return x + gap * generator.uniform(-reach, reach, len(x))


def evenly_spaced(values: Floats, log: bool, count: int = 50) -> Floats:
    """Points that are evenly spaced on the axis, from the least value to the greatest."""
    return (np.geomspace if log else np.linspace)(values.min(), values.max(), count)
