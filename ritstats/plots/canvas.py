"""Axes, colours, labels and legends, set on each artist so that no global state changes."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, ScalarFormatter
from matplotlib.transforms import offset_copy

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, RED, GREEN, PINK = "#0072B2", "#D55E00", "#009E73", "#CC79A7"
ORANGE, SKY, INK, GREY = "#E69F00", "#56B4E9", "#222222", "#6E6E6E"
_COLOURS = (BLUE, RED, GREEN, PINK, INK, SKY, ORANGE)
_DASHES = ("-", "--", "-.", ":")
_MARKERS = "osD^vP"

Style = dict[str, Any]  # keywords for matplotlib

_LETTER_WIDTH = 0.56  # of the font size, on average


def series_style(number: int, marker: bool = False) -> Style:
    """A colour with a second cue, a dash or a marker, for readers without colour."""
    cue = {"marker": _MARKERS[number % 6]} if marker else {"linestyle": _DASHES[number % 4]}
    return {"color": _COLOURS[number % 7], **cue}


def count_curves(ax: Axes) -> int:
    """The curves of earlier calls on these axes, whose styles are taken."""
    return sum(line.get_gid() == "curve" for line in ax.lines)


def get_axes(ax: Axes | None, height: float = 4.4, width: float = 6.4) -> Axes:
    """The user's axes as they are, or those of a new figure."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes; got {type(ax).__name__}.")
    return ax


def plain(name: Any) -> str:
    """A user's name, such that matplotlib shows it as typed.

    It is escaped, since ``parse_math=False`` is lost when a legend is remade or an axis shared.
    """
    text = str(name).replace("$", r"\$") if mpl.rcParams["text.parse_math"] else str(name)
    return f" {text}" if text.startswith("_") else text  # a legend would skip it


def number(value: float) -> str:
    """A number as people write it."""
    return f"{value + 0.0:,.10g}".replace("-", "−")


def short(value: Any) -> str:
    """A covariate's value, for a legend."""
    if not isinstance(value, float | np.floating):
        return str(value)
    return number(round(value) if abs(float(value)) >= 1000 else float(f"{value:.4g}"))


class _Grouped(ScalarFormatter):
    """Large numbers in full, with commas; the others as matplotlib writes them."""

    def __init__(self) -> None:
        super().__init__(useOffset=False)
        self.set_powerlimits((-5, 10))

    def __call__(self, x: float, pos: int | None = None) -> str:
        axis: Any = self.axis
        low, high = axis.get_view_interval()
        large = 1e4 <= max(abs(low), abs(high)) < 1e10
        return number(round(x, 6)) if large else super().__call__(x, pos)


class _RoundLogTicks(LogLocator):
    """Even steps within a decade; 1, 2, 5 over a few; and powers of ten over more."""

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        axis: Any = self.axis
        decades = np.log10(vmax / vmin) if vmin > 0 else np.inf
        # matplotlib leaves room for labels of about four letters.
        letters = max(len(number(10.0 ** np.floor(np.log10(vmax)))), 4)
        room = max(axis.get_tick_space() * (4 / letters if axis.axis_name == "x" else 1), 2)
        if decades < 0.8:
            even = MaxNLocator(int(min(room, 6)), steps=[1, 2, 5]).tick_values(vmin, vmax)
            return [tick for tick in even if tick > 0]
        each = min(room, 10) / decades
        subs = (1, 2, 5) if each > 3 else (1, 3) if each > 2 else (1,)
        return LogLocator(subs=subs, numticks=9).tick_values(vmin, vmax)


def set_scale(ax: Axes, which: str, log: bool = False) -> None:
    """Make the axis "x" or "y" linear or logarithmic, with its ticks in the user's units."""
    axis = getattr(ax, f"{which}axis")
    if not log:
        axis.set_major_formatter(_Grouped())
        return
    getattr(ax, f"set_{which}scale")("log")
    axis.set_major_locator(_RoundLogTicks())
    axis.set_major_formatter(lambda value, _: number(value))
    axis.set_minor_locator(NullLocator())


def name_ticks(axis: Any, names: Sequence[Any], most: int = 25) -> None:
    """Label positions 0, 1, ... by name; of more than ``most``, an even choice."""
    at = range(0, len(names), -(-len(names) // most))
    labels = [plain(names[i]) for i in at]
    width = len(labels) * (max(map(len, labels)) + 2)
    crowded = axis.axis_name == "x" and width > _letters(axis.axes)
    slant: Style = {"rotation": 50, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(at, labels, **slant)


def add_legend(ax: Axes, notes: Sequence[str] = (), below: bool = False, loc: str = "best") -> None:
    """Add the legend, headed by ``notes``. ``below`` keeps it off data that fill the axes."""
    handles, labels = ax.get_legend_handles_labels()
    by_label = dict(zip(labels, handles, strict=True))
    handles, labels = list(by_label.values()), list(by_label)
    note, letters = "; ".join(filter(None, notes)), _letters(ax)
    if not (handles or note):
        return
    options: Style = {"framealpha": 0.85, "edgecolor": "none", "loc": loc}
    figure: Any = ax.get_figure()
    # Without a layout engine, nothing makes room under the axes.
    if below and figure.figure.get_layout_engine() is not None:
        slanted = [len(t.get_text()) for t in ax.get_xticklabels() if t.get_rotation()]
        drop = mpl.rcParams["font.size"] * (3.4 + 0.45 * max(slanted, default=0))
        under = offset_copy(ax.transAxes, figure.figure, y=-drop, units="points")
        columns = _count_columns(labels, letters)
        options = {"frameon": False, "loc": "upper center", "bbox_to_anchor": (0.5, 0)}
        options |= {"bbox_transform": under, "ncols": columns, "columnspacing": 1.4}
    title = plain(textwrap.fill(note, max(letters, 20))) or None
    legend = ax.legend(
        handles, labels, title=title, fontsize="small", title_fontsize="small", **options
    )
    legend.get_title().set_color(GREY)
    for text in legend.get_texts():
        if text.get_text().startswith(" _"):
            text.set_text(text.get_text()[1:])


def _count_columns(labels: list[str], letters: int) -> int:
    """The columns of a legend with the fewest lines that fit."""
    widths = np.array([0.9 * len(label) + 6 for label in labels])
    for lines in range(1, len(labels)):
        columns = -(-len(labels) // lines)
        if sum(column.max() for column in np.array_split(widths, columns)) <= letters:
            return columns
    return 1


def _letters(ax: Any) -> int:
    """About how many small letters fit across the axes."""
    points = ax.get_window_extent().width * 72 / ax.figure.dpi
    return int(points / (_LETTER_WIDTH * 0.83 * mpl.rcParams["font.size"]))
