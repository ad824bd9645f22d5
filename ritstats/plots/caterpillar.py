"""Each group's random effect, in order of size."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..base import read_level
from ..data.messages import list_values
from .canvas import BLUE, GREY, RED, add_legend, get_axes, name_ticks, plain, set_scale
from .models import Model
from .observed import outcome_name

_MOST_NAMED = 40
_MOST_DRAWN = 1000


def group_effects(
    fit: Any,
    *,
    group: str | None = None,
    term: str | None = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's random effect with its interval, from the lowest to the highest.

    Up to 40 groups are named. Of more than 1,000, an even choice by rank is drawn.

    Parameters
    ----------
    fit : estimator with random effects
    group, term : str, optional
        The grouping factor and its effect, as ``fit.group_effects()`` names them. By default the
        first of each.
    level : float
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> data = {"y": [4, 5, 1, 2, 8, 11], "g": list("aabbcc")}
    >>> ax = rs.plots.group_effects(rs.LikelihoodRegressor("y ~ (1 | g)").fit(data))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['b', 'a', 'c']
    """
    model, level = Model.read(fit), read_level(level)
    if not getattr(model.recipe, "groupings", ()):
        raise ValueError(f"This {model.kind} has no random effects. Add one, such as (1 | g).")
    group, table = _choose(model.estimator.group_effects(level), "group", group)
    term, table = _choose(table, "term", term)
    table, count = table.sort_values("estimate", kind="stable"), len(table)
    ranks = np.linspace(1, count, min(count, _MOST_DRAWN)).round().astype(int)
    estimate, lower, upper = table[["estimate", "lower", "upper"]].to_numpy()[ranks - 1].T

    is_named, is_clear = count <= _MOST_NAMED, (lower > 0) | (upper < 0)
    ax = get_axes(ax, height=2.3 + 0.16 * count if is_named else 4.4)
    places, size = ranks - is_named, float(np.clip(200 / count, 1, 4.5))
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    for rows, colour, marker, label in [
        (~is_clear, BLUE, "o", "includes 0"),
        (is_clear, RED, "s", "excludes 0"),
    ]:
        if rows.any():
            ax.hlines(places[rows], lower[rows], upper[rows], colour, lw=size / 3, alpha=0.6)
            ax.plot(estimate[rows], places[rows], marker, color=colour, ms=size, label=label)
    if is_named:
        name_ticks(ax.yaxis, table.index, _MOST_NAMED)
    set_scale(ax, "x")
    outcome = outcome_name(model.recipe.target)
    outcome = f"log({outcome})" if model.log else outcome
    if model.log and model.estimator._family_.sign < 0:
        outcome = "the log hazard"
    subject = "intercept" if term == "Intercept" else f"slope in {term}"
    ax.set_xlabel(plain(f"{subject} minus the typical one, in units of {outcome}"))
    ax.set_ylabel(plain(group if is_named else f"{group}, by rank"))
    some = f"{len(ranks):,} of {count:,} groups" * (len(ranks) < count)
    add_legend(ax, [f"{100 * level:g}% intervals", some], below=True)
    return ax


def _choose(table: pd.DataFrame, key: str, name: str | None) -> tuple[str, pd.DataFrame]:
    known = table.index.unique(key)
    if name is not None and name not in known:
        raise ValueError(f"{key} must be one of {list_values(known, 20)}; got {name!r}.")
    name = known[0] if name is None else name
    return name, table[table.index.get_level_values(key) == name].droplevel(key)
