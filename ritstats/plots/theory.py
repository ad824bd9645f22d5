"""The results of ``rs.theory``."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..summary import wald_limits
from .canvas import (
    BLUE,
    GREY,
    INK,
    RED,
    Style,
    add_legend,
    get_axes,
    name_ticks,
    series_style,
    set_scale,
)
from .held_out_error import draw_curve, need_columns, one_case

_REACH = 5  # standard errors shown either way


def theory_checks(checks: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how far each Monte Carlo estimate lies from what the theory says, in standard errors.

    A statement without a standard error, such as an identity or a limit that is met, is only
    counted, on the right. A failure past five standard errors is drawn at the edge.

    Parameters
    ----------
    checks : DataFrame or Check
        The result of ``rs.theory.verify``, with a line for each claim, or of one check, with a
        line for each of its quantities.
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> rs.plots.theory_checks(rs.theory.ambiguity_degree(n_draws=5000)).get_xlabel()
    'estimate − theory, in standard errors'
    """
    frame = checks.to_frame() if hasattr(checks, "comparisons") else checks
    columns = ["claim", "quantity", "relation", "expected", "estimate", "std_error", "passed"]
    frame = need_columns(frame, columns, "the result of rs.theory.verify or of one check")
    line, names = frame["claim" if frame["claim"].nunique() > 1 else "quantity"].factorize()
    passed, gap = frame["passed"].to_numpy(bool), frame["estimate"] - frame["expected"]
    z = (gap / frame["std_error"].where(frame["std_error"] > 0)).to_numpy()
    measured = passed & ~np.isnan(z) & (frame["relation"] == "=").to_numpy()
    z = np.clip(np.where(np.isnan(z), np.where(gap < 0, -_REACH, _REACH), z), -_REACH, _REACH)

    ax = get_axes(ax, height=1.7 + 0.24 * len(names))
    usual = wald_limits(0, 1, np.inf, 0.95)
    ax.axvspan(*usual, color=GREY, alpha=0.15, linewidth=0, label="95% of chance errors")
    ax.axvline(0, color=INK, linewidth=0.8)
    for rows, marker, colour, label in [
        (measured, "o", BLUE, "passed"),
        (~passed, "X", RED, "failed"),
    ]:
        if rows.any():
            style: Style = {"color": colour, "alpha": 0.85, "label": label, "gid": label}
            ax.plot(z[rows], line[rows], marker, markersize=5 if marker == "o" else 8, **style)
    for row in range(len(names)):
        own = passed[line == row]
        style = {"color": GREY if own.all() else RED, "transform": ax.get_yaxis_transform()}
        ax.text(1.02, row, f"{own.sum()} of {len(own)} pass", size="small", va="center", **style)
    name_ticks(ax.yaxis, list(names), len(names))
    ax.set(xlim=(-_REACH - 0.3, _REACH + 0.3), ylim=(len(names) - 0.4, -0.6))
    ax.set_xlabel("estimate − theory, in standard errors")
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color="#E8E8E8", linewidth=0.6)
    ax.set_axisbelow(True)
    add_legend(ax, below=True)
    return ax


def excess_risk(study: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the measured excess risk of LM under the bound of Theorem 4.4, as the rows grow.

    Parameters
    ----------
    study : DataFrame
        From ``rs.theory.bound_study``. The shade is one standard error either way.
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> study = rs.theory.bound_study([100, 1000], q=30, n_features=2, n_repeats=3)
    >>> rs.plots.excess_risk(study).get_yscale()
    'log'
    """
    columns = ["q", "n_features", "n", "excess", "std_error", "bound"]
    study = need_columns(study, columns, "the result of rs.theory.bound_study")
    ax = _log_log(ax, "excess LM risk")
    for j, ((q, p), part) in enumerate(study.groupby(["q", "n_features"], sort=False)):
        part, style = part.sort_values("n"), series_style(j, marker=True)
        name = f"q = {q:g}, {p} {'feature' if p == 1 else 'features'}"
        draw_curve(ax, part["n"], part["excess"], part["std_error"], name, style)
        ax.plot(part["n"], part["bound"], "--", color=style["color"], linewidth=1.3, gid="bound")
    ax.plot([], [], "--", color=INK, linewidth=1.3, label="the bound")
    add_legend(ax, below=True)
    return ax


def consistency(study: Any, *, scenario: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each method's distance from the true mean as the rows grow. A biased one levels off.

    Parameters
    ----------
    study : DataFrame
        From ``rs.theory.consistency_study``. The shade is one standard error either way.
    scenario : str, optional
        By default the first.
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> study = rs.theory.consistency_study([100, 1000], ["lm", "mid_mse"], "clipped", n_repeats=5)
    >>> rs.plots.consistency(study).get_xlabel()
    'rows'
    """
    columns = ["scenario", "method", "n", "error", "std_error"]
    study = need_columns(study, columns, "the result of rs.theory.consistency_study")
    rows, case = one_case(study, ["scenario"], {"scenario": scenario})
    ax, methods = _log_log(ax, "RMS error against the true mean"), list(study["method"].unique())
    for name, part in rows.sort_values("n", kind="stable").groupby("method", sort=False):
        style = series_style(methods.index(name), marker=True)  # the same in every scenario
        draw_curve(ax, part["n"], part["error"], part["std_error"], name, style)
    add_legend(ax, [case], below=True)
    return ax


def _log_log(ax: Axes | None, label: str) -> Axes:
    ax = get_axes(ax)
    set_scale(ax, "x", log=True)
    set_scale(ax, "y", log=True)
    ax.set(xlabel="rows", ylabel=label)
    return ax
