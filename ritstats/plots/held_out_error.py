"""Held-out error: by epoch, by the amount of data, and by model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ..base import read_level
from ..data.messages import check_choice, list_values
from ..summary import wald_limits
from .canvas import (
    BLUE,
    GREY,
    RED,
    Style,
    add_legend,
    get_axes,
    name_ticks,
    plain,
    series_style,
    set_scale,
)
from .marks import arrowheads, fit_limits
from .models import Model

_METRIC_NAMES = {"pearson": "correlation", "gm": "geometric mean error"}


def training(fit: Any, *, log: bool | None = None, ax: Axes | None = None) -> Axes:
    """Draw the training and validation loss by epoch, with a dot at each model's best epoch.

    Parameters
    ----------
    fit : NeuralRegressor or BoostedRegressor, or the ``history_`` of the first
        Boosting has rounds for epochs, and a validation loss alone.
    log : bool, optional
        Whether the loss's axis is logarithmic. By default it is if the loss falls tenfold.
    ax : Axes, optional

    Examples
    --------
    >>> losses = {"train_loss": [4.0, 2.0, 1.0], "validation_loss": [4.0, 2.5, 3.0]}
    >>> training(pd.DataFrame({"model": 0, "epoch": [1, 2, 3], **losses})).get_xlabel()
    'epoch'
    """
    history, name, step = fit, "loss", "epoch"
    if not isinstance(fit, pd.DataFrame):
        model = Model.read(fit).inner
        if (history := getattr(model.estimator, "history_", None)) is None:
            raise ValueError(
                f"This {model.kind} has no history_. Training curves are for NeuralRegressor and "
                "BoostedRegressor."
            )
        loss = getattr(model.estimator, "loss", "likelihood")
        name = "mean negative log-likelihood" if loss == "likelihood" else f"loss ({loss})"
        if isinstance(history, pd.Series):
            history = (-history).rename_axis("epoch").reset_index(name="validation_loss")
            history, step = history.assign(model=0, train_loss=np.nan), "round"
    columns = ["model", "epoch", "train_loss", "validation_loss"]
    history = need_columns(history, columns, "the history_ of a NeuralRegressor")
    losses = history[columns[2:]].to_numpy(float)
    log = 0 < 10 * np.nanmin(losses) < np.nanmax(losses) if log is None else log

    ax, models = get_axes(ax), [part for _, part in history.groupby("model", sort=False)]
    set_scale(ax, "y", log)
    weight: Style = {"linewidth": 1.6} if len(models) == 1 else {"linewidth": 0.9, "alpha": 0.7}
    for column, label, colour, dash in [
        ("train_loss", "training", BLUE, "--"),
        ("validation_loss", "validation", RED, "-"),
    ]:
        if history[column].notna().any():
            lines = [
                ax.plot(part["epoch"], part[column], dash, color=colour, gid=label, **weight)[0]
                for part in models
            ]
            lines[0].set_label(label)
    checked = history.dropna(subset="validation_loss").reset_index(drop=True)
    if len(checked):
        best = checked.loc[checked.groupby("model")["validation_loss"].idxmin()]
        dot: Style = {"color": RED, "markeredgecolor": "white", "label": f"best {step}"}
        ax.plot(best["epoch"], best["validation_loss"], "o", markersize=7, gid="best", **dot)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel=step, ylabel=plain(name))
    add_legend(ax, [f"{len(models)} models"] * (len(models) > 1))
    return ax


def learning_curves(
    results: Any, *, metric: str | None = None, ax: Axes | None = None, **only: Any
) -> Axes:
    """Draw each method's test error as its data grow, shaded by one standard error either way.

    Parameters
    ----------
    results : ActiveResults or IntervalResults
        From ``active_learning`` or ``interval_targets`` in ``rs.experiments``.
    metric : {"mse", "mae", "pearson", "gm"}, optional
        For ``interval_targets``.
    ax : Axes, optional
    **only
        The case to draw, by default the first that ran: ``data``, ``model`` and ``noise``, or
        ``data``, ``model``, ``intervals`` and ``q``.

    Examples
    --------
    >>> import ritstats as rs
    >>> data = rs.datasets.anes_income()[["age", "educ", "income"]]
    >>> results = rs.experiments.active_learning(data, models="ridge", strategies="random", runs=2)
    >>> rs.plots.learning_curves(results, noise=0).get_ylabel()
    'test RMSE'
    """
    if not hasattr(results, "curves"):
        raise TypeError(
            "This plot takes the result of active_learning or interval_targets in rs.experiments; "
            f"got {type(results).__name__}."
        )
    active = "strategy" in results.frame
    metric = metric or ("rmse" if active else "mse")
    if active:
        check_choice("metric", metric, ["rmse"])
        runs, case = one_case(results.frame, ["data", "model", "noise"], only)
        rows = type(results)(runs[runs["percent"] > 0]).curves()
        x, label, by = "percent", "unlabelled rows asked (%)", "strategy"
    else:
        curves = results.curves(metric)
        exact = curves["intervals"] == "exact"
        shown = curves if exact.all() else curves[~exact]
        rows, case = one_case(shown, ["data", "model", "intervals", "q"], only)
        reference = curves[exact].merge(rows[["data", "model"]].head(1))
        rows = pd.concat([rows, reference]).drop_duplicates()
        x, label, by = "n_train", "training rows", "method"

    ax = get_axes(ax)
    for j, (name, part) in enumerate(rows.groupby(by, sort=False)):
        part, style = part.sort_values(x), series_style(j, marker=True)
        style = {"color": GREY, "linestyle": ":"} if name == "supervised" else style
        draw_curve(ax, part[x], part[metric], part["std_error"], name, style)
    if active:
        full = runs.drop_duplicates("run")["full_rmse"].mean()
        ax.axhline(full, color=GREY, linestyle=":", label="all labelled")
    ax.set(xlabel=label, ylabel=f"test {_METRIC_NAMES.get(metric, metric.upper())}")
    set_scale(ax, "x")
    set_scale(ax, "y")
    add_legend(ax, [case], below=True)
    return ax


def comparison(
    table: Any, *, metric: str | None = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """Draw each model's held-out score minus the reference's, with a paired confidence interval.

    Parameters
    ----------
    table : DataFrame
        From ``rs.experiments.compare``.
    metric : str, optional
        By default the first.
    level : float
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> formula = "interval(income_lo, income_hi) ~ educ"
    >>> models = {"ML": rs.LikelihoodRegressor(formula), "LM": rs.LinearRegressor(formula)}
    >>> table = rs.experiments.compare(rs.datasets.anes_income(), models, reference="ML")
    >>> rs.plots.comparison(table).get_xlabel()
    'held-out lm_squared, less that of ML'
    """
    columns = ["metric", "model", "reference", "difference", "difference_std_error"]
    table = need_columns(table, columns, "the result of rs.experiments.compare")
    rows = one_case(table, ["metric"], {"metric": metric})[0]
    level = read_level(level)
    gap, error = rows[columns[3:]].to_numpy(float).T
    names = [
        f"{n} (no estimate)" if np.isnan(g) else n for n, g in zip(rows["model"], gap, strict=True)
    ]

    ax, y = get_axes(ax, height=1.3 + 0.3 * len(rows)), np.arange(len(rows))
    set_scale(ax, "x")
    limits = wald_limits(gap, error, np.inf, level)
    fit_limits(ax, [gap, *limits, [0]], "x")
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.hlines(y, *limits, BLUE, linewidth=1.8, gid="limits")
    ax.plot(gap, y, "o", color=BLUE, gid="estimate")
    for high in (False, True):
        arrowheads(ax, y[gap == (np.inf if high else -np.inf)], high, "x", color=BLUE, s=80)
    name_ticks(ax.yaxis, names, len(names))
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.set_xlabel(plain("held-out {metric}, less that of {reference}".format(**rows.iloc[0])))
    ax.tick_params(axis="y", length=0)
    add_legend(ax, [f"{100 * level:g}% confidence intervals of paired differences"], below=True)
    return ax


def need_columns(frame: Any, columns: list[str], source: str) -> pd.DataFrame:
    """The frame, if it is the kind that ``source`` describes."""
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"This plot takes {source}; got {type(frame).__name__}.")
    if absent := [name for name in columns if name not in frame]:
        raise ValueError(f"This plot takes {source}, but the frame lacks {list_values(absent)}.")
    if frame.empty:
        raise ValueError("There is nothing to draw: the frame has no rows.")
    return frame


def one_case(frame: pd.DataFrame, keys: list[str], only: dict[str, Any]) -> tuple[Any, str]:
    """The rows with one value of each key, by default its first, and a note that names them."""
    if unknown := [name for name in only if name not in keys]:
        raise TypeError(f"These results are chosen by {list_values(keys)}, not {unknown[0]!r}.")
    named = []
    for key in sorted(keys, key=lambda key: only.get(key) is None):
        values = frame[key].unique()
        value = values[0] if only.get(key) is None else only[key]
        if value not in list(values) and not pd.isna(value):
            ran = list_values(values, 20)
            raise ValueError(f"There are no results for {key} {value!r}; there are for {ran}.")
        named += [f"{key} = {value}"] * (len(values) > 1)
        frame = frame[frame[key].isna() if pd.isna(value) else frame[key] == value]
    return frame, ", ".join(named)


def draw_curve(ax: Axes, x: Any, y: Any, error: Any, name: Any, style: Style) -> None:
    """A line through points, shaded by ``error`` either way."""
    ax.plot(x, y, markersize=4, linewidth=1.5, label=plain(name), gid="curve", **style)
    shade: Style = {"color": style["color"], "alpha": 0.15, "linewidth": 0, "gid": "band"}
    ax.fill_between(x, y - error, y + error, **shade)
