"""Survival and hazard curves of covariate profiles."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..arrays import Floats
from ..base import read_level
from ..data.frames import as_frame
from ..data.messages import check_choice
from ..prediction.curves import read_times
from .canvas import add_legend, get_axes, plain, set_scale, short
from .fitted_curves import describe_bands, draw_curves, each_curve
from .grid import MOST_CURVES, Grid, make_grid, variables_of
from .marks import fit_limits
from .models import Model, read_models, without_limits
from .observed import Observed, outcome_name, read_observed

_POINTS = 200
_LABELS = {
    "survival": "survival probability",
    "incidence": "cumulative incidence",
    "hazard": "hazard",
}


def survival(
    fit: Any,
    X: Any,
    y: Any = None,
    *,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    profiles: Any = None,
    what: str = "survival",
    times: Any = None,
    level: float | None = 0.95,
    sample_weight: Any = None,
    survey_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the fitted survival or hazard curves of some covariate profiles, with their bands.

    Parameters
    ----------
    fit : probabilistic estimator, or list or dict of them
    X, y
        The data, as for ``score``. They supply the range of times and the typical covariates.
    by, at, sample_weight, survey_weight, ax
        As for :func:`intervals`. If the fit has one covariate, ``by`` is that one by default.
    profiles : frame, optional
        The covariates of each curve, in place of ``by`` and ``at``. Its index names the curves.
    what : {"survival", "incidence", "hazard"}
        The cumulative incidence is one minus the survival.
    times : array, optional
        By default from 0, or a negative bound that the model allows, to the latest finite bound.
    level : float or None
        The coverage of the pointwise band; None draws no band.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + educ"
    >>> fit = rs.LikelihoodRegressor(formula, family="weibull").fit(df)
    >>> ax = rs.plots.survival(fit, df, by="educ", at={"educ": [3, 6], "age": 40})
    >>> ax.get_legend_handles_labels()[1]
    ['educ = 3', 'educ = 6']
    """
    check_choice("what", what, _LABELS)
    models, level = read_models(fit), None if level is None else read_level(level)
    for model in models.values():
        if not hasattr(model.estimator, "predict_survival"):
            model.need_law("A survival curve", "Use rs.plots.effect.")
    rows = read_observed(
        models.values(), X, y, sample_weight, survey_weight, need_target=times is None
    )
    is_positive = all(model.log for model in models.values())
    places = _follow_up(rows, is_positive) if times is None else np.sort(read_times(times))
    if profiles is None:
        variables = variables_of(models.values(), rows)
        by = variables[0] if by is None and len(variables) == 1 and not at else by
        grid = make_grid(models.values(), rows, None, by, at)
    elif by is not None or at:
        raise ValueError("Give profiles, or by= and at=, but not both.")
    else:
        grid = Grid(places, False, _named_rows(profiles), "")
    curves = [
        (label, _curve(model, profile, what, places, level))
        for label, model, profile in each_curve(models, grid)
    ]

    ax = get_axes(ax)
    set_scale(ax, "x")
    if what == "hazard":  # a band can be vast near 0, where the data say little
        later = [table.iloc[len(table) // 20 :] for _, table in curves]
        far = fit_limits(ax, [[0.0], *later, *(t["estimate"].iloc[1:] for _, t in curves)])
    else:
        far = fit_limits(ax, [[0.0, 1.0]])
    draw_curves(ax, Grid(places, False, {}, ""), curves, "", far)
    target = getattr(recipe := next(iter(models.values())).recipe, "target", None)
    outcome = outcome_name(target if y is None else y)
    outcome = "time since the origin" if getattr(recipe, "origin", None) else outcome
    ax.set(xlabel=plain("time" if outcome == "outcome" else outcome), ylabel=_LABELS[what])
    ax.margins(x=0)
    bands = [] if level is None else describe_bands(models, curves, level)
    add_legend(ax, [grid.note, *bands, *rows.notes()], below=True)
    return ax


def _follow_up(rows: Observed, is_positive: bool) -> Floats:
    ends = np.append(rows.target.lower, rows.target.upper)
    ends = np.append(ends[np.isfinite(ends)], 0.0)
    return np.linspace(0.0 if is_positive else ends.min(), ends.max(), _POINTS)


def _named_rows(profiles: Any) -> dict[str, Any]:
    """Each profile by its label: its index or, if that only counts, the values that differ."""
    if (frame := as_frame(profiles)) is None:
        raise TypeError(
            "profiles must be a frame with a row for each curve, such as "
            f'pd.DataFrame({{"arm": ["a", "b"], "age": 60}}); got {type(profiles).__name__}.'
        )
    if not 0 < len(frame) <= MOST_CURVES:
        raise ValueError(f"profiles must have 1 to {MOST_CURVES} rows; got {len(frame):,}.")
    labels = list(map(str, frame.index))
    differing = [name for name in frame if frame[name].nunique() > 1]
    if isinstance(frame.index, pd.RangeIndex) and len(differing) <= 3:
        values = frame[differing].to_numpy(object)
        labels = [", ".join(map("{} = {}".format, differing, map(short, row))) for row in values]
    if len(set(labels)) < len(labels):
        raise ValueError("Two profiles have the same name. Give each its own label in the index.")
    return {label: frame.iloc[[j]] for j, label in enumerate(labels)}


def _curve(model: Model, profile: Any, what: str, times: Floats, level: Any) -> pd.DataFrame:
    method = "predict_hazard" if what == "hazard" else "predict_survival"
    table = without_limits(model.call(method, profile, times)[0])
    if level is not None:
        with suppress(ValueError):  # the legend says that there are no errors
            table = model.call(method, profile, times, level)[table.columns]
    if what == "incidence":
        return (1 - table[["estimate", "upper", "lower"]]).set_axis(table.columns, axis=1)
    return table
