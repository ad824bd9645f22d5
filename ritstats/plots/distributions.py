"""The outcome's distribution over all rows: as observed, and as a fit would have it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils import _safe_indexing

from ..arrays import Floats
from ..data.design import Table
from ..data.design.formula_target import FormulaTarget
from ..data.truncation import Window, window_of
from ..prediction.quantities import Quantity
from ..survival.estimate import Turnbull
from ..survival.groups import group_columns
from ..survival.population import as_population
from ..survival.turnbull import turnbull
from .canvas import (
    GREY,
    INK,
    ORANGE,
    PINK,
    Style,
    add_legend,
    count_curves,
    get_axes,
    plain,
    series_style,
    set_scale,
    short,
)
from .grid import MOST_CURVES
from .marks import arrowheads, evenly_spaced, fit_limits
from .models import Model, read_models
from .observed import Observed, evenly_by_weight, read_observed

_MOST_ROWS = 2000
_MOST_CELLS = 2000
_POINTS = 120


def distribution(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    survival: bool = False,
    log: bool | None = None,
    sample_weight: Any = None,
    survey_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the fitted distribution of the outcome over Turnbull's, which assumes no family.

    Turnbull's estimate is a chain of boxes, as the data do not say where in a cell its mass lies.
    A fit's curve is its average over the rows, and should pass through the corners where the boxes
    meet. That assumes that the brackets offered, and any truncation windows, do not depend on the
    covariates.

    Parameters
    ----------
    fit : probabilistic estimator, list or dict of them, formula, or None
        A formula or None draws Turnbull's estimate alone: with ``"interval(lo, hi) ~ arm"``, one
        for each arm.
    X, y, log, sample_weight, survey_weight, ax
        As for :func:`intervals`.
    survival : bool
        Draw the share above each value, not below it.

    Examples
    --------
    >>> import ritstats as rs
    >>> df, formula = rs.datasets.anes_income(), "interval(income_lo, income_hi) ~ educ"
    >>> fits = {f: rs.LikelihoodRegressor(formula, family=f).fit(df) for f in ["normal", "weibull"]}
    >>> rs.plots.distribution(fits, df).get_xlabel()
    'income'
    """
    formula = fit if isinstance(fit, str) else None
    models = {} if fit is None or formula else read_models(fit)
    for model in models.values():
        model.need_law("A fitted distribution", "Use rs.plots.calibration.")
    rows = read_observed(models.values(), X, y, sample_weight, survey_weight, formula)
    for model in models.values():
        rows = rows.without(np.isnan(model.predict(rows.X)))
    log = bool(models) and all(model.log for model in models.values()) if log is None else log
    if log:
        rows.check_log_axis()
    labels = _labels(formula, rows)
    if (lacking := labels.isna().any(axis=1).to_numpy()).any():
        rows, labels = rows.without(lacking), labels[~lacking].reset_index(drop=True)
    window = _shared_window(models.values(), rows)
    estimates = {
        label: turnbull(rows.target[group], survey_weight=rows.weight[group], truncation=window)
        for label, group in _groups(labels).items()
    }

    ax = get_axes(ax)
    set_scale(ax, "x", log)
    far = fit_limits(ax, [end for e in estimates.values() for end in (e.lower, e.upper)], "x")
    for j, (label, estimate) in enumerate(estimates.items()):
        series = series_style(j) if labels.size else {}
        _draw_turnbull(ax, estimate, survival, far, plain(label), series)
    grid = evenly_spaced(np.array(ax.get_xlim()), log, _POINTS)
    for name, model in models.items():
        cdf = _average_cdf(model, rows, grid, *estimates.values())
        style: Style = {"label": plain(name), "gid": "curve", **series_style(count_curves(ax))}
        ax.plot(grid, 1 - cdf if survival else cdf, linewidth=1.8, **style)
    ax.set(xlabel=plain(rows.outcome), ylim=(-0.02, 1.02))
    ax.set_ylabel(f"share of outcomes {'above' if survival else 'below'}")
    add_legend(ax, rows.notes())
    return ax


def _shared_window(models: Iterable[Model], rows: Observed) -> Window | None:
    """The rows' truncation windows, on which the fits must agree."""
    windows = [window_of(model.call("_rows", rows.X, None, as_observed=True)) for model in models]
    if not all(np.array_equal(each or [], windows[0] or []) for each in windows):
        raise ValueError(
            "The fits differ in truncation, so no one Turnbull estimate goes with them all. Draw "
            "them apart."
        )
    return windows[0] if windows else None


def _labels(formula: str | None, rows: Observed) -> pd.DataFrame:
    """Each row's value of the factors on the right of the formula, as ``turnbull`` reads them."""
    if formula is None:
        return pd.DataFrame(index=range(len(rows)))
    columns = group_columns(formula, Table(rows.X), FormulaTarget(formula, rows.X).variables)
    found = {
        name: rows.column(each) if isinstance(each, str) else each.array
        for name, each in columns.items()
    }
    return pd.DataFrame(found, range(len(rows)))


def _groups(labels: pd.DataFrame) -> dict[str, Any]:
    """The rows of each combination of labels, by its name in the legend."""
    if not (names := list(labels)):
        return {"Turnbull's estimate": slice(None)}
    groups = labels.groupby(names, observed=True)
    if groups.ngroups > MOST_CURVES:
        raise ValueError(
            f"The right of the formula makes {groups.ngroups:,} groups, too many for a curve each "
            f"(the limit is {MOST_CURVES}). Merge some, or write ~ 1 for all rows together."
        )
    return {
        ", ".join(map("{} = {}".format, names, map(short, values))): part.index.to_numpy()
        for values, part in groups
    }


def _draw_turnbull(
    ax: Axes, estimate: Turnbull, survival: bool, far: Any, label: str, series: Style
) -> None:
    lower, upper, after = estimate.lower, estimate.upper, np.cumsum(estimate.probability)
    if ax.get_xscale() == "log":
        lower = np.where(lower > 0, lower, -np.inf)
    if len(after) > _MOST_CELLS:  # merge cells that are lower than a pixel
        last = np.unique(
            np.append(evenly_by_weight(estimate.probability, _MOST_CELLS), len(after) - 1)
        )
        lower, upper, after = lower[np.append(0, last[:-1] + 1)], upper[last], after[last]
    before = np.append(0, after[:-1])
    before, after = (1 - before, 1 - after) if survival else (before, after)
    x = np.clip(np.column_stack([lower, lower, upper, upper]), *far).ravel()
    late = np.column_stack([before, before, before, after]).ravel()
    early = np.column_stack([before, after, after, after]).ravel()
    style: Style = {"facecolor": (series.get("color", GREY), 0.22), "linewidth": 0.7}
    style |= {"edgecolor": series.get("color", INK), "linestyle": series.get("linestyle", "-")}
    ax.fill_between(x, late, early, label=label, gid="turnbull", **style)
    for rows, high, colour, marker, side in [
        (upper == np.inf, True, ORANGE, ">", "right-censored"),
        (lower == -np.inf, False, PINK, "<", "left-censored"),
    ]:
        if rows.any():
            arrowheads(ax, (before + after)[rows] / 2, high, "x", color=colour, s=90)
            ax.plot([], [], marker, color=colour, markersize=5, label=side)


def _average_cdf(model: Model, rows: Observed, grid: Floats, estimate: Turnbull) -> Floats:
    """Over many rows, the average is taken at even steps of their predictions."""
    chosen, weight = np.arange(len(rows)), rows.weight
    if len(rows) > _MOST_ROWS:
        order = np.argsort(model.predict(rows.X), kind="stable")
        chosen, weight = order[evenly_by_weight(weight[order], _MOST_ROWS)], np.ones(_MOST_ROWS)
    read, value = model.as_observed(_safe_indexing(rows.X, chosen), len(grid))
    if (window := window_of(read)) is not None:
        weight, window = as_population(estimate, weight, window, value)
    lower = np.full(len(read), -np.inf)
    below = (Quantity("probability", 0.5, lower, np.full(len(read), y), window) for y in grid)
    return np.array([np.average(value(each), weights=weight) for each in below])
