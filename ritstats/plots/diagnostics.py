"""Residuals and calibration, for outcomes that are known only as intervals."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import betaincinv, ndtri

from ..arrays import Floats, Mask, Positions
from ..base import read_level
from ..data.intervals import Intervals
from ..data.messages import check_choice, read_count
from ..prediction.outcome import weighted_quantiles
from ..summary import wald_limits
from ..survival.turnbull import turnbull
from .canvas import BLUE, GREY, INK, ORANGE, PINK, Style, add_legend, get_axes, plain, set_scale
from .fitted_curves import MAX_ROWS
from .grid import Covariate
from .marks import (
    draw_cells,
    draw_intervals,
    evenly_spaced,
    fit_limits,
    inked,
    opacity,
    spread_ties,
)
from .models import Model
from .observed import Observed, read_observed
from .quantile_residuals import Scores

_MOST_IN_MEDIAN = 20_000
_MOST_COPIES = 200_000
_MOST_LEVELS = 1000
_FEWEST_IN_GROUP = 3
_QQ_POINTS = 400


def residuals(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    x: Any = None,
    kind: str | None = None,
    bins: int = 10,
    level: float = 0.95,
    sample_weight: Any = None,
    survey_weight: Any = None,
    max_rows: int = MAX_ROWS,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw residuals against the prediction or a covariate, with their trend over all rows.

    Parameters
    ----------
    fit : estimator
    X, y, sample_weight, survey_weight, max_rows, random_state, ax
        As for :func:`intervals`.
    x : column, optional
        Any column of ``X``, in the model or not. By default the prediction.
    kind : {"quantile", "interval"}, optional
        ``"quantile"``, the default for a probabilistic model, is a random normal score from inside
        each interval (Dunn and Smyth 1996); the trend is their mean, with its interval.
        ``"interval"`` is both ends less the prediction, or under a log family over it; the trend
        is Turnbull's median.
    bins : int
        The most groups, of equal weight, for the trend. A factor has one for each level, and
        may have 1,000.
    level : float
        Of the confidence interval of the mean.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> fit = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ").fit(df)
    >>> rs.plots.residuals(fit, df, x="age").get_ylabel()
    'quantile residual of income'
    """
    model, bins, most = Model.read(fit), read_count("bins", bins), read_count("max_rows", max_rows)
    kind, level = _read_kind(model, kind, "interval"), read_level(level)
    is_drawn = x is None or kind == "interval"
    rows, fitted = _read_predicted(model, X, y, sample_weight, survey_weight, x, is_drawn)
    axis = Covariate.of_prediction(rows, fitted) if x is None else Covariate.read(rows, x)
    groups, centres = _group(axis, rows, bins)
    generator, log_x = np.random.default_rng(random_state), model.log and x is None
    chosen, weight = rows.choose(most, generator)
    places = spread_ties(axis.places[chosen], generator, log_x)
    scores = Scores.read(model, rows) if kind == "quantile" else None

    ax = get_axes(ax)
    axis.label(ax, log_x)
    if scores is not None:
        shown = rows.target[chosen]
        sides = shown.lower <= (0 if model.log else -np.inf), shown.upper == np.inf
        _draw_scores(ax, places, scores.take(chosen).draw(generator), *sides, weight)
        mean, error = _mean_by_group(scores.mean, rows, groups)
        if model.is_averaged:
            error = np.sqrt(error**2 + _shared_variance(scores.mean, rows, groups, model.groups))
        margin = wald_limits(0, error, np.inf, level)[1]
        trend: Style = {"color": BLUE, "label": f"mean, with {100 * level:g}% CI"}
        ax.errorbar(centres, mean, margin, fmt="o", markersize=4, capsize=3, zorder=4, **trend)
        ax.set_ylabel(plain(f"quantile residual of {rows.outcome}"))
    else:
        relate = np.divide if model.log else np.subtract
        ends = relate(rows.target.lower, fitted), relate(rows.target.upper, fitted)
        errors = Intervals(*ends, closed=rows.target.closed)
        medians = _medians(errors, rows.weight, groups)
        set_scale(ax, "y", model.log)
        far = draw_intervals(ax, places, ends[0][chosen], ends[1][chosen], weight, medians)
        draw_cells(ax, centres, medians, far, color=BLUE, label="Turnbull's median")
        ax.set_ylabel(plain(f"{rows.outcome} {'/' if model.log else '−'} prediction"))
    ax.axhline(float(model.log and scores is None), color=INK, linewidth=0.8)
    add_legend(ax, rows.notes(len(chosen)), below=True)
    return ax


def qq(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    level: float = 0.95,
    sample_weight: Any = None,
    survey_weight: Any = None,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the quantile residuals against normal quantiles: a straight line under the right family.

    Parameters
    ----------
    fit : probabilistic estimator
    X, y, sample_weight, survey_weight, ax
        As for :func:`intervals`.
    level : float
        Of the pointwise band. It takes the fit as known, so it is wide for the fitted rows.
    random_state : int, Generator or None
        For each residual's place inside its interval.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> fit = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ").fit(df)
    >>> rs.plots.qq(fit, df).get_xlabel()
    'normal quantile'
    """
    model, level = Model.read(fit), read_level(level)
    model.need_law("A quantile plot", "Use rs.plots.residuals.")
    rows = _read_predicted(model, X, y, sample_weight, survey_weight, is_drawn=False)[0]
    generator = np.random.default_rng(random_state)
    chosen, weight = rows.choose(max(len(rows), _MOST_COPIES), generator)
    scores = Scores.read(model, rows).take(chosen).draw(generator)
    order = np.argsort(scores)
    share = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    normal, size = ndtri(share), weight.sum() ** 2 / (weight**2).sum()
    # Evenly along the axis, which keeps every point in the tails.
    kept = np.unique(np.searchsorted(normal, evenly_spaced(normal, False, _QQ_POINTS)))
    kept = kept if len(normal) > _QQ_POINTS else np.arange(len(normal))
    rank, tails = share[kept] * size + 0.5, np.array([[1 - level], [1 + level]]) / 2
    band = ndtri(betaincinv(rank, size + 1 - rank, tails))

    ax, normal = get_axes(ax), normal[kept]
    ax.plot(normal, scores[order][kept], "o", color=BLUE, markersize=3, gid="scores")
    label = f"{100 * level:g}% pointwise band"
    ax.fill_between(normal, *band, color=GREY, alpha=0.2, linewidth=0, label=label, gid="band")
    ax.axline((0, 0), slope=1, color=INK, linewidth=0.8)
    ax.set(xlabel="normal quantile", ylabel=plain(f"quantile residual of {rows.outcome}"))
    add_legend(ax, rows.notes())
    return ax


def calibration(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    kind: str | None = None,
    bins: int = 10,
    sample_weight: Any = None,
    survey_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw what was predicted against what was observed. A calibrated model is on the diagonal.

    Parameters
    ----------
    fit : estimator
    X, y, sample_weight, survey_weight, ax
        As for :func:`intervals`. Held-out rows make the fairest check.
    kind : {"quantile", "median"}, optional
        ``"quantile"``, the default for a probabilistic model, draws the share of outcomes below
        each predicted quantile. The shade is the range that the intervals allow. The line splits
        a row that straddles its quantile as the model does (Czado, Gneiting and Held 2009), so it
        flatters the model where the shade is wide. ``"median"`` groups the rows by their
        prediction, and draws Turnbull's median of each group.
    bins : int
        The most groups, of equal weight.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> fit = rs.LinearRegressor("interval(income_lo, income_hi) ~ age + educ").fit(df)
    >>> rs.plots.calibration(fit, df).get_ylabel()
    'observed median of income'
    """
    model, bins = Model.read(fit), read_count("bins", bins)
    kind = _read_kind(model, kind, "median")
    is_drawn = kind == "median"
    rows, fitted = _read_predicted(model, X, y, sample_weight, survey_weight, is_drawn=is_drawn)
    if kind == "quantile":
        levels = np.linspace(0, 1, 101)
        least, split, most = Scores.read(model, rows).shares_below(levels, rows.weight)
        ax = get_axes(ax, width=5)
        shade: Style = {"alpha": 0.18, "linewidth": 0, "label": "range that the intervals allow"}
        ax.plot(levels, split, color=BLUE, linewidth=2, label="estimate", gid="curve")
        ax.fill_between(levels, least, most, color=BLUE, gid="band", **shade)
        ax.set(xlim=(0, 1), ylim=(0, 1), ylabel="share of outcomes below it")
        ax.set_xlabel(plain(f"predicted quantile of {rows.outcome}"))
        line = levels
    else:
        axis = Covariate.of_prediction(rows, fitted)
        groups, centres = _group(axis, rows, bins)
        medians = _medians(rows.target, rows.weight, groups)
        ax, line = get_axes(ax, width=5), evenly_spaced(centres, model.log)
        axis.label(ax, model.log)
        set_scale(ax, "y", model.log)
        far = fit_limits(ax, [*medians, centres])
        draw_cells(ax, centres, medians, far, color=BLUE, label="Turnbull's median of a group")
        ax.set_ylabel(plain(f"observed median of {rows.outcome}"))
    ax.plot(line, line, color=INK, linewidth=0.8, linestyle="--", label="calibrated", zorder=1)
    add_legend(ax, rows.notes(), loc="upper left")
    return ax


def _read_kind(model: Model, kind: str | None, other: str) -> str:
    check_choice("kind", kind, [None, "quantile", other])
    if kind == "quantile":
        model.need_law("kind='quantile'", f"Use kind={other!r}.")
    return kind or ("quantile" if model.has_law else other)


def _read_predicted(
    model: Model, X: Any, y: Any, counts: Any, survey: Any, x: Any = None, is_drawn: bool = True
) -> tuple[Observed, Floats]:
    """The rows that have a finite prediction, and a value of ``x``, with that prediction.

    Unless the prediction ``is_drawn``, a row stays whose median a cure share makes infinite.
    """
    rows = read_observed([model], X, y, counts, survey)
    if x is not None:
        rows = rows.having(x)
    if model.log and (impossible := rows.target.upper <= 0).any():
        raise ValueError(
            f"The fit is for a positive outcome, but {impossible.sum():,} of the intervals end at "
            "0 or below. Leave those rows out."
        )
    fitted = model.observed_median(rows.X)
    known = np.isfinite(fitted) & ((fitted > 0) | (not model.log))
    if not is_drawn and getattr(model.estimator, "_has_cure", False):
        known |= fitted == np.inf
    return rows.without(~known), fitted[known]


def _group(axis: Covariate, rows: Observed, bins: int) -> tuple[list[Positions], Floats]:
    """The rows of each group and its median place. Equal values stay together."""
    if axis.levels is not None and len(axis.levels) > _MOST_LEVELS:
        raise ValueError(
            f"{axis.name!r} has {len(axis.levels):,} levels, and the limit for a trend is "
            f"{_MOST_LEVELS:,}. Merge some, or pass the rows of fewer."
        )
    codes: Any = axis.places
    weight = rows.weight
    bins = int(np.clip(rows.size // _FEWEST_IN_GROUP, 1, bins))
    if axis.levels is None and len(np.unique(codes)) > bins:
        cuts = weighted_quantiles(codes, weight, np.arange(1, bins) / bins)
        codes = np.searchsorted(cuts, codes)
    order = np.argsort(axis.places, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return groups, np.array([weighted_quantiles(axis.places[g], weight[g], 0.5) for g in groups])


def _medians(target: Intervals, weight: Floats, groups: list[Positions]) -> Floats:
    """The two ends of the cell that holds each group's median."""
    cells = []
    for rows in groups:
        part = Observed(rows, target[rows], weight[rows], counts=False, outcome="")
        chosen, share = part.choose(_MOST_IN_MEDIAN, np.random.default_rng(0))
        cells.append(np.ravel(turnbull(part.target[chosen], sample_weight=share).quantile(0.5)))
    return np.transpose(cells)


def _mean_by_group(values: Floats, rows: Observed, groups: list[Positions]) -> Floats:
    """Each group's mean and its standard error."""
    found = []
    for group in groups:
        weight = rows.weight[group]
        mean = np.average(values[group], weights=weight)
        spread = (weight if rows.counts else weight**2) @ (values[group] - mean) ** 2
        size = weight.sum() if rows.counts else len(group)
        error = np.sqrt(spread * size / (size - 1)) / weight.sum() if size > 1 else np.nan
        found.append((mean, error))
    return np.transpose(found)


def _shared_variance(
    values: Floats, rows: Observed, groups: list[Positions], columns: list[str]
) -> Floats:
    """What the variance of each group's mean gains from rows that share a random effect."""
    weight, found = rows.weight, np.zeros(len(groups))
    values = values - np.average(values, weights=weight)
    alone = weight if rows.counts else weight**2

    def over_pairs(codes: Positions, values: Floats, at: Any = slice(None)) -> float:
        totals = np.bincount(codes[at], weight[at] * values[at])
        return float(totals @ totals - alone[at] @ values[at] ** 2)

    for name in set(columns) & set(rows.names):
        codes, ones = pd.factorize(rows.X[name], use_na_sentinel=False)[0], np.ones(len(rows))
        if (n_pairs := over_pairs(codes, ones)) > 1e-9 * alone.sum():
            covariance = max(over_pairs(codes, values), 0) / n_pairs
            found += [
                covariance * over_pairs(codes, ones, g) / weight[g].sum() ** 2 for g in groups
            ]
    return found


def _draw_scores(
    ax: Axes, x: Floats, scores: Floats, below: Mask, above: Mask, weight: Floats
) -> None:
    alpha = opacity(weight)
    for rows, marker, colour, label in [
        (~below & ~above, "o", GREY, "residual"),
        (above, "^", ORANGE, "right-censored"),
        (below & ~above, "v", PINK, "left-censored"),
    ]:
        if rows.any():
            style: Style = {"marker": marker, "linewidths": 0, "gid": label}
            size = 11 if marker == "o" else 20
            ax.scatter(x[rows], scores[rows], size, inked(colour, alpha[rows]), **style)
            ax.plot([], [], marker, color=colour, markersize=4, label=label)
