"""A fit along one covariate: through the intervals, or with its uncertainty."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..base import read_level
from ..data.design.formula import FormulaDesign
from ..data.messages import check_choice, read_count
from .canvas import (
    GREY,
    Style,
    add_legend,
    count_curves,
    get_axes,
    number,
    plain,
    series_style,
    set_scale,
)
from .grid import Covariate, Grid, make_grid, variables_of
from .marks import arrowheads, draw_intervals, fit_limits, spread_ties
from .models import Model, read_models, without_limits
from .observed import Observed, outcome_name, read_observed

MAX_ROWS = 1500
_RUG_ROWS = 300


def intervals(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    x: Any = None,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    level: float | None = 0.9,
    log: bool | None = None,
    sample_weight: Any = None,
    survey_weight: Any = None,
    max_rows: int = MAX_ROWS,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the intervals against a covariate, with a fit through them.

    Parameters
    ----------
    fit : estimator, list or dict of estimators, formula, or None
        A dict names the fits. A formula or None draws the intervals alone.
    X, y
        The data, as for ``score``. With a formula, leave ``y`` out.
    x : column, optional
        By default the only covariate or, if there are several, the prediction.
    by : column, optional
        Draw a curve for each of its values; for a low, a middle and a high one if they are many.
    at : dict, optional
        Values of the other covariates, which are by default their medians or commonest levels.
        For ``x`` and ``by``, lists of the values to draw.
    level : float or None
        The share of outcomes that the band should hold. Only a lone curve has a band, and only
        from a probabilistic or conformal model. Against the prediction, it must rise with it.
    log : bool, optional
        Whether the outcome's axis is logarithmic. By default it is under a log family.
    sample_weight, survey_weight : array or column name, optional
        As for ``fit``. A fit that had weights needs them here too.
    max_rows : int
        Of more rows than this, a weighted random sample is drawn.
    random_state : int, Generator or None
        For that sample, and for moving tied rows apart.
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    >>> fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(df)
    >>> ax = rs.plots.intervals(fit, df, x="age")
    >>> ax.get_ylabel(), ax.get_yscale()
    ('income', 'log')
    """
    formula, most = fit if isinstance(fit, str) else None, read_count("max_rows", max_rows)
    models = {} if fit is None or formula else read_models(fit)
    if not models and (by is not None or at):
        raise ValueError("by= and at= choose the curves of a fit. Pass one, or leave them out.")
    level = None if level is None else read_level(level)
    rows = read_observed(models.values(), X, y, sample_weight, survey_weight, formula)
    x = _only_covariate(models, formula, rows) if x is None else x
    log = any(model.log for model in models.values()) if log is None else log
    if log:
        rows.check_log_axis()

    generator = np.random.default_rng(random_state)
    if x is None:
        if len(models) != 1 or by is not None or at:
            raise ValueError("Name the column for the horizontal axis, as in x='age'.")
        (model,) = models.values()
        return _against_prediction(model, rows, level, log, most, generator, ax)
    rows = rows.having(x)
    axis = Covariate.read(rows, x)
    curves: list[tuple[str, pd.DataFrame]] = []
    grid, band = None, ""
    if models:
        grid = make_grid(models.values(), rows, axis, by, at)
        lone = len(models) * len(grid.curves) == 1
        for label, model, points in each_curve(models, grid):
            table = without_limits(model.predict(points))
            if lone and level is not None and (found := model.outcome_range(points, level)):
                table[["lower", "upper"]], band = found
            curves.append((label or _name_prediction(model), table))

    chosen, weight = rows.choose(most, generator)
    ax, shown = get_axes(ax), rows.target[chosen]
    set_scale(ax, "y", log)
    places = spread_ties(axis.places[chosen], generator)
    far = draw_intervals(ax, places, shown.lower, shown.upper, weight, [t for _, t in curves])
    if grid is not None:
        draw_curves(ax, grid, curves, band, far)
    axis.label(ax)
    ax.set_ylabel(plain(rows.outcome))
    note = f"fit {grid.note}" if grid is not None and grid.note else ""
    add_legend(ax, [note, *rows.notes(len(chosen))], below=True)
    return ax


def effect(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    x: Any,
    what: str = "median",
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.95,
    q: float | None = None,
    lower: float | None = None,
    upper: float | None = None,
    sample_weight: Any = None,
    survey_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how a prediction moves with one covariate, with its pointwise confidence band.

    The band is a credible one for a Bayesian fit. A fit without standard errors gets its curve
    alone, and the legend says so.

    Parameters
    ----------
    fit : estimator, or list or dict of estimators
    X, y
        The data, as for ``score``. They supply the range of ``x`` and the typical values of the
        other covariates. ``y`` may be left out; it names the outcome.
    x : column
    what : {"median", "mean", "quantile", "probability"}
        All but the first need a probabilistic model.
    by, at, sample_weight, survey_weight, ax
        As for :func:`intervals`.
    level : float
    q, lower, upper : float, optional
        As for ``predict_frame``.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> fit = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ age + educ").fit(df)
    >>> rs.plots.effect(fit, df, x="educ", what="probability", lower=50_000).get_ylabel()
    'P(income > 50,000)'
    """
    check_choice("what", what, ["median", "mean", "quantile", "probability"])
    models, level = read_models(fit), read_level(level)
    rows = read_observed(
        models.values(), X, y, sample_weight, survey_weight, need_target=y is not None
    )
    rows = rows.having(x)
    axis = Covariate.read(rows, x)
    grid = make_grid(models.values(), rows, axis, by, at)
    curves = [
        (label, model.with_limits(points, what, level, q=q, lower=lower, upper=upper))
        for label, model, points in each_curve(models, grid)
    ]

    ax = get_axes(ax)
    set_scale(ax, "y")
    draw_curves(ax, grid, curves, "", fit_limits(ax, [table for _, table in curves]))
    if not grid.discrete:
        generator = np.random.default_rng(0)
        rug = spread_ties(axis.places[rows.choose(_RUG_ROWS, generator)[0]], generator)
        rug = rug[(rug >= grid.places[0]) & (rug <= grid.places[-1])]
        style: Style = {"color": GREY, "alpha": 0.4, "linewidth": 0.7}
        ax.vlines(rug, 0, 0.02, transform=ax.get_xaxis_transform(), gid="rug", **style)
    axis.label(ax)
    first = next(iter(models.values()))
    outcome = outcome_name(getattr(first.recipe, "target", None) if y is None else y)
    has_law = all(model.has_law for model in models.values())
    ax.set_ylabel(plain(_name_quantity(what if has_law else "predicted", outcome, q, lower, upper)))
    add_legend(ax, [grid.note, *describe_bands(models, curves, level), *rows.notes()], below=True)
    return ax


def _only_covariate(models: dict[str, Model], formula: str | None, rows: Observed) -> Any:
    if models:
        items = any(model.reads_items for model in models.values())
        names = [] if items else variables_of(models.values(), rows)
    else:
        names = FormulaDesign(formula, rows.X, True).variables if formula else rows.names
    return names[0] if len(names) == 1 else None


def each_curve(models: dict[str, Model], grid: Grid) -> Iterator[tuple[str, Model, Any]]:
    for name, model in models.items():
        for value, points in grid.curves.items():
            label = ", ".join(filter(None, [name if len(models) > 1 else "", value]))
            yield label, model.for_new_groups(), points


def _name_prediction(model: Model) -> str:
    return "fitted median" if model.has_law else "prediction"


def _against_prediction(
    model: Model, rows: Observed, level: Any, log: bool, most: int, generator: Any, ax: Axes | None
) -> Axes:
    chosen, weight = rows.choose(most, generator)
    shown = replace(rows.take(chosen), weight=weight)
    fitted = model.predict(shown.X)
    if log and (fitted <= 0).any():
        raise ValueError("Some predictions are 0 or below, so pass log=False.")
    shown, fitted = shown.without(~np.isfinite(fitted)), fitted[np.isfinite(fitted)]
    line, first = np.unique(fitted, return_index=True)
    table, band = without_limits(line), ""
    # A posterior's range depends on more than the prediction, and is slow to find.
    wanted = level is not None and model.posterior is None
    if wanted and (found := model.outcome_range(shown.X, level)):
        ends = found[0][first]
        if (ends[1:] >= ends[:-1] - 1e-9 * np.ptp(line)).all():  # else it is no one band
            table[["lower", "upper"]], band = ends, found[1]

    ax, places = get_axes(ax), spread_ties(fitted, generator, log)
    set_scale(ax, "y", log)
    Covariate.of_prediction(rows, fitted).label(ax, log)
    far = draw_intervals(ax, places, shown.target.lower, shown.target.upper, shown.weight, [table])
    draw_curves(ax, Grid(line, False, {}, ""), [(_name_prediction(model), table)], band, far)
    ax.set_ylabel(plain(rows.outcome))
    add_legend(ax, replace(rows, n_lacking=shown.n_lacking).notes(len(chosen)), below=True)
    return ax


def draw_curves(
    ax: Axes, grid: Grid, curves: list[tuple[str, pd.DataFrame]], band: str, far: Any
) -> None:
    """Lines with bands, or for a factor points with bars."""
    gap = np.diff(np.sort(grid.places)).min() if len(grid.places) > 1 else 1.0
    thin = np.clip(24 / (len(grid.places) * len(curves)), 0.3, 1)
    for j, (label, table) in enumerate(curves):
        estimate, low, high = table.to_numpy().T
        style = series_style(count_curves(ax), marker=grid.discrete)
        limits = grid.places, np.clip(low, *far), np.clip(high, *far)
        shade: Style = {"color": style["color"], "label": band, "gid": "band"}
        x, style = grid.places, style | {"label": plain(label), "gid": "curve", "zorder": 3}
        if grid.discrete:
            x = x + 0.5 * gap * (j - (len(curves) - 1) / 2) / max(len(curves), 3)
            ax.plot(x, estimate, linestyle="", markersize=6 * thin**0.5, **style)
            if not np.isnan(low).all():
                ax.vlines(x, *limits[1:], linewidth=2 * thin, zorder=3, **shade)
        else:
            ax.plot(x, estimate, linewidth=2.2, **style)
            if not np.isnan(low).all():
                ax.fill_between(*limits, alpha=0.16, linewidth=0, zorder=0.5, **shade)
        every = slice(None, None, 1 if grid.discrete else max(len(x) // 10, 1))
        for rows, is_high in ((estimate == -np.inf, False), (estimate == np.inf, True)):
            rows = rows | np.isinf(high if is_high else low)
            arrowheads(ax, x[every][rows[every]], is_high, color=style["color"], s=70)
    if grid.discrete and len(grid.places) <= 12:
        ax.set_xticks(grid.places)


def describe_bands(models: dict[str, Model], curves: list[Any], level: float) -> list[str]:
    bare = [label for label, table in curves if table["lower"].isna().all()]
    if len(bare) == len(curves):
        return ["no standard errors"]
    kinds = {"confidence" if m.posterior is None else "credible" for m in models.values()}
    notes = [f"{100 * level:g}% {' or '.join(sorted(kinds))} band"]
    return notes + [f"no standard errors for {' or '.join(bare)}"] * bool(bare)


def _name_quantity(what: str, outcome: str, q: Any, lower: Any, upper: Any) -> str:
    if what == "quantile":
        return f"{q:g} quantile of {outcome}"
    if what == "mean" and upper is not None:
        return f"mean of min({outcome}, {number(upper)})"
    if what != "probability":
        return f"{what} {outcome}"
    if upper is None:
        return f"P({outcome} > {number(lower)})"
    return f"P({'' if lower is None else f'{number(lower)} < '}{outcome} ≤ {number(upper)})"
