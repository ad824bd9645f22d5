"""A fit's penalised smooths, each with its band."""

import re
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from scipy.spatial import KDTree

from ..base import read_level
from ..prediction.smooths import FittedCurve, Smooths, find_curves, fitted_curves
from .canvas import GREY, INK, add_legend, get_axes, plain, series_style, set_scale, short
from .observed import outcome_name

_MOST_CURVES, _MOST_MARKS, _MAP_POINTS = 12, 500, 60
_FAR = 0.1  # of each variable's range: a map is blank this far from every row


def smooth(
    fit: Any,
    term: str | None = None,
    *,
    at: Any = None,
    surface: bool = False,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Any:
    """Draw what a smooth adds to the location or the log scale, with a pointwise band.

    A smooth with a factor ``by`` has a curve for each level. A surface is drawn along its first
    variable, at three values of the second. Marks along the bottom show where the rows are.

    Parameters
    ----------
    fit : LikelihoodRegressor or BayesianRegressor
    term : str, optional
        Such as ``"s(age)"`` or ``"Log(scale):s(age)"``. By default every smooth has a panel.
    at : array or dict of arrays, optional
        As for ``predict_smooth``. ``{"z": [0, 1]}`` cuts a surface at these values of z.
    surface : bool
        Draw ``te(x, z)`` as a map, which has no band.
    level : float
    ax : Axes, optional

    Returns
    -------
    Axes, or an array of them for several smooths

    Examples
    --------
    >>> import ritstats as rs
    >>> formula = "interval(income_lo, income_hi) ~ s(age) + educ"
    >>> fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(rs.datasets.anes_income())
    >>> rs.plots.smooth(fit).get_xlabel()
    'age'
    """
    if not isinstance(fit, Smooths):
        raise TypeError(
            f"A {type(fit).__name__} has no smooths. To see what a covariate does in any fit, use "
            "rs.plots.effect."
        )
    sample, level = fit._smooth_sample(), read_level(level)
    every = {each.term: each for each in fitted_curves(sample)}
    if term is None and len(every) > 1 and ax is None and at is None:
        panels = _panels(len(every))
        for (name, each), panel in zip(every.items(), panels, strict=True):
            as_map = surface and len(each.inputs) == 2
            smooth(fit, name, surface=as_map, level=level, ax=panel)
        return panels
    curves = find_curves(sample, term)
    if surface:
        return _draw_map(fit, curves, at, ax)
    return _draw_curves(fit, curves, at, level, ax)


def _panels(count: int) -> Any:
    import matplotlib.pyplot as plt

    columns = 2 if count in (2, 4) else 3
    rows = -(-count // columns)
    figure = plt.figure(figsize=(4.4 * columns, 3.5 * rows), layout="constrained")
    panels = np.array([figure.add_subplot(rows, columns, j + 1) for j in range(count)])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return panels


def _draw_curves(fit: Any, curves: list[FittedCurve], at: Any, level: float, ax: Any) -> Axes:
    names, lines = curves[0].curve.term.names, []
    for each in curves:
        frame = fit.predict_smooth(each.name, at, level).reset_index(names, allow_duplicates=True)
        values, band = frame.iloc[:, : len(names)], frame.iloc[:, len(names) :]
        along = values.nunique().idxmax()
        others = [name for name in names if name != along]
        for key, part in values.groupby(others) if others else [((), values)]:
            rows = part[along].reset_index(drop=True).argsort()
            label = [f"{name} = {short(value)}" for name, value in zip(others, key, strict=True)]
            if each.curve.level is not None:
                by = re.sub(r"^C\((\w+)\)$", r"\1", each.curve.term.by_name)
                label.append(f"{by} = {short(each.curve.level)}")
            own = band[(values[others].to_numpy() == key).all(axis=1)] if others else band
            lines.append((", ".join(label), part[along].iloc[rows], own.iloc[rows]))
    if len(lines) > _MOST_CURVES:
        raise ValueError(
            f"A figure holds up to {_MOST_CURVES} curves; got {len(lines)}. Draw one level, with "
            f"term={curves[0].name!r}, or pass fewer values in at=."
        )
    ax = get_axes(ax)
    ax.axhline(0, color=GREY, linewidth=0.8, zorder=1)
    for j, (text, x, band) in enumerate(lines):
        style = series_style(j)
        ax.fill_between(
            x, band.lower, band.upper, color=style["color"], alpha=0.18, lw=0, gid="limits"
        )
        ax.plot(x, band.estimate, linewidth=1.8, label=plain(text), gid="curve", **style)
    seen = np.concatenate([each.inputs[names.index(along)] for each in curves])
    marks = np.unique(np.quantile(seen, np.linspace(0, 1, _MOST_MARKS), method="nearest"))
    ax.vlines(
        marks, 0, 0.02, INK, lw=0.5, alpha=0.5, transform=ax.get_xaxis_transform(), gid="rows"
    )
    set_scale(ax, "x")
    set_scale(ax, "y")
    ax.set(xlabel=plain(along), ylabel=plain(_meaning(fit, curves[0])))
    ax.set_title(plain(curves[0].term if len(curves) > 1 else curves[0].name), fontsize="medium")
    add_legend(ax, [f"{100 * level:g}% pointwise band"], below=True)
    return ax


def _draw_map(fit: Any, curves: list[FittedCurve], at: Any, ax: Any) -> Axes:
    curve, names = curves[0], curves[0].curve.term.names
    if len(names) != 2 or len(curves) > 1 or at is not None:
        raise ValueError(
            "surface=True draws one te() of two variables over their whole range, so it takes no "
            f"at=. If it has a by=, name one level, as in term={curve.name!r}."
        )
    axes = [np.linspace(x.min(), x.max(), _MAP_POINTS) for x in curve.inputs]
    points, span = [each.ravel() for each in np.meshgrid(*axes)], np.ptp(axes, axis=1)
    values = curve.curve.basis(points) @ fit._all_params().to_numpy()[curve.places]
    distance = KDTree(np.transpose(curve.inputs) / span).query(np.transpose(points) / span)[0]
    spacing = [np.median(np.diff(np.unique(x))) for x in curve.inputs] / span  # as of a 1-7 scale
    is_near = distance < max(_FAR, 0.6 * np.hypot(*spacing))
    values = np.where(is_near, values, np.nan).reshape(_MAP_POINTS, -1)
    ax = get_axes(ax)
    filled = ax.contourf(*axes, values, 12, cmap="RdBu_r", norm=CenteredNorm())
    ax.figure.colorbar(filled, ax=ax, label=plain(_meaning(fit, curve)))
    ax.set(xlabel=plain(names[0]), ylabel=plain(names[1]))
    ax.set_title(plain(curve.name), fontsize="medium")
    return ax


def _meaning(fit: Any, curve: FittedCurve) -> str:
    family, outcome = fit._family_, outcome_name(curve.sample.recipe.target)
    outcome = "the log hazard" if family.sign < 0 else f"log({outcome})" if family.log else outcome
    by = curve.curve.level is None and curve.curve.term.by_name
    return f"effect {f'of {by} ' if by else ''}on {'log(scale)' if curve.is_scale else outcome}"
