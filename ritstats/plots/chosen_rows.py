"""A selection of rows to label, with its bipartite graph."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ..arrays import Floats
from ..data.design import Table
from ..data.frames import as_floats, select_columns
from ..data.messages import read_count
from .canvas import BLUE, GREY, RED, Style, add_legend, get_axes, plain, set_scale
from .marks import opacity


def selection(
    chosen: Any,
    X: Any,
    labeled: Any = None,
    *,
    metric: str = "l1",
    standardize: bool = True,
    coordinates: Any = None,
    max_rows: int = 3000,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows to label, with an edge from each other row to its nearest label.

    The edges are those of the whole space, so in a projection they need not look shortest.

    Parameters
    ----------
    chosen : Selection, positions or mask
    X, labeled, metric, standardize
        As given to ``select``. If they do not give a ``Selection`` its cost, that is an error.
    coordinates : two column names, or array of shape (n, 2), optional
        Where to draw the rows. By default two numeric columns stand as they are, and more are
        projected on their first two principal components.
    max_rows : int
        Of more unlabelled rows than this, a random sample is drawn.
    random_state : int, Generator or None
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> X = rs.datasets.anes_income()[["age", "educ"]]
    >>> rs.plots.selection(rs.active.select(X, 8), X).get_xlabel()
    'age'
    """
    from ..active import BipartiteGraph, Selection
    from ..active.features import read_table
    from ..active.rows import read_mask

    table, most = read_table(X), read_count("max_rows", max_rows)
    before = BipartiteGraph(X, labeled, metric, standardize)
    new = read_mask(chosen, table, "chosen")
    graph = before.with_labels(new)
    if isinstance(chosen, Selection):
        cost = graph.total if chosen.objective == "median" else graph.largest
        if not np.isclose(cost, chosen.cost, rtol=1e-4, atol=0):
            raise ValueError(
                f"These rows have a cost of {cost:.6g} here, but {chosen.cost:.6g} in the "
                "selection. Pass the X, labeled, metric and standardize that select was given."
            )
    points, names = _place(table, coordinates, metric, standardize)
    rest = np.flatnonzero(~graph.labeled)
    notes = [f"a random {most:,} of {len(rest):,} unlabelled rows"] * (len(rest) > most)
    rest = np.random.default_rng(random_state).choice(rest, most, replace=False) if notes else rest

    ax = get_axes(ax, height=5)
    alpha = float(opacity(np.ones(max(len(rest), 1)))[0])
    if graph.labeled.any():
        nearest = graph.nearest[rest]
        style: Style = {"colors": np.where(new[nearest], RED, BLUE), "linewidths": 0.6, "zorder": 1}
        lines = np.stack([points[rest], points[nearest]], axis=1)
        ax.add_collection(LineCollection(list(lines), alpha=0.6 * alpha, gid="edges", **style))
    style = {"s": 8, "color": GREY, "alpha": np.sqrt(alpha), "linewidths": 0, "gid": "unlabelled"}
    ax.scatter(*points[rest].T, **style)
    ax.plot([], [], "o", color=GREY, markersize=3, label="unlabelled")
    size = float(np.clip(2500 / max(graph.labeled.sum(), 1), 8, 55))
    for rows, colour, marker, name in [
        (before.labeled, BLUE, "s", "labelled"),
        (new & ~before.labeled, RED, "o", "chosen"),
    ]:
        if rows.any():
            style = {"s": size, "color": colour, "marker": marker}
            style |= {"edgecolors": "white", "linewidths": size / 70, "zorder": 3, "gid": name}
            ax.scatter(*points[rows].T, **style)
            ax.plot([], [], marker, color=colour, label=f"{name} ({rows.sum():,})")
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    set_scale(ax, "x")
    set_scale(ax, "y")
    add_legend(ax, notes, below=True)
    return ax


def _place(table: Table, given: Any, metric: str, standardize: bool) -> tuple[Floats, list[Any]]:
    """Two coordinates for each row, and their names."""
    from sklearn.decomposition import PCA

    from ..active.features import as_matrix, standardized

    if given is not None:
        return _read_coordinates(table, given)
    if metric == "precomputed":
        raise ValueError(
            "Distances alone do not place the rows. Pass coordinates= of shape (n, 2)."
        )
    values = as_matrix(table)
    if values.shape[1] == table.data.shape[1] <= 2:
        names = ["x0", "x1"] if table.frame is None else list(table.frame.columns)
        if values.shape[1] == 2:
            return values, names
        return np.c_[values, np.arange(len(values))], [names[0], "row"]
    values = standardized(values) if standardize else values
    if metric == "cosine":
        values = values / np.linalg.norm(values, axis=1, keepdims=True)
    values = np.c_[values, np.zeros((len(values), max(2 - values.shape[1], 0)))]
    components = PCA(2, random_state=0).fit(values)
    shares = enumerate(components.explained_variance_ratio_, 1)
    return components.transform(values), [f"component {j} ({s:.0%} of variance)" for j, s in shares]


def _read_coordinates(table: Table, given: Any) -> tuple[Floats, list[Any]]:
    if np.shape(given) == (2,):
        columns = select_columns(table.need_frame("coordinates= by name"), list(given))
        given = pd.DataFrame(columns)
    if np.shape(given) != (len(table), 2):
        raise ValueError(
            f"coordinates must be two column names, or have shape ({len(table)}, 2); got shape "
            f"{np.shape(given)}."
        )
    names = ["coordinate 1", "coordinate 2"]
    frame = given if isinstance(given, pd.DataFrame) else pd.DataFrame(given, columns=names)
    return np.column_stack([as_floats(c, f"Column {n!r}") for n, c in frame.items()]), list(frame)
