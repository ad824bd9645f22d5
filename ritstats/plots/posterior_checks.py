"""The posterior predictive check on the count in each bracket."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Floats
from ..base import read_level
from ..data.messages import read_count
from ..data.ranges import as_edges
from ..data.sample import Sample
from ..data.truncation import window_of
from ..progress import progress
from .canvas import BLUE, RED, add_legend, get_axes, name_ticks, number, plain, set_scale
from .models import Model
from .observed import outcome_name

_MOST_BRACKETS = 100
_BLOCK_CELLS = 2**20
_USUAL_CELLS = 20_000_000  # draws times rows


def predictive_check(
    fit: Any,
    *,
    edges: Any = None,
    level: float = 0.95,
    draws: int | None = None,
    random_state: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw each bracket's observed count beside its counts in data simulated from the posterior.

    Parameters
    ----------
    fit : BayesianRegressor
        Its own rows and weights are used. The simulated rows are independent, given any groups.
    edges : array, optional
        Coarser brackets, or bins for exact values. No interval may straddle an edge.
    level : float
        The share of the simulated counts that each line holds.
    draws : int, optional
        The simulated data sets. By default 1,000, or for many rows fewer, down to 200.
    random_state : int, Generator or None
    ax : Axes, optional

    Examples
    --------
    >>> import ritstats as rs
    >>> df, formula = rs.datasets.anes_income(), "interval(income_lo, income_hi) ~ educ"
    >>> fit = rs.BayesianRegressor(formula, family="weibull", random_state=0).fit(df)
    >>> ax = rs.plots.predictive_check(fit, edges=[15_000, 30_000, 60_000], draws=200)
    """
    model, level = Model.read(fit), read_level(level)
    if (posterior := model.posterior) is None:
        raise ValueError(
            f"A posterior predictive check needs a BayesianRegressor, not a {model.kind}. Use "
            f"rs.plots.{'distribution' if model.has_law else 'calibration'}."
        )
    sample = posterior.sample
    edges, bracket = _read_brackets(sample, edges, model.log)
    observed = np.bincount(bracket, sample.weight, len(edges) - 1)
    usual = int(np.clip(_USUAL_CELLS // len(sample), 200, 1000))
    draws = usual if draws is None else read_count("draws", draws, 2)
    chosen = np.linspace(0, posterior.n_draws - 1, draws).astype(int)
    counts = _simulate(posterior, chosen, edges, np.random.default_rng(random_state))
    low, middle, high = np.quantile(counts, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)
    # Gaps such as 49,999 to 50,000 are no brackets, unless the model puts rows there.
    kept = np.flatnonzero((observed > 0) | (high > 0))
    observed, low, middle, high = (each[kept] for each in (observed, low, middle, high))

    ax, x = get_axes(ax), np.arange(len(kept))
    ax.bar(x, observed, 0.8, color="#CFCFCF", label="observed", gid="observed")
    missed, within = (observed < low) | (observed > high), f"simulated, middle {100 * level:g}%"
    for rows, colour, marker, label in [
        (~missed, BLUE, "o", within),
        (missed, RED, "D", f"{within}: misses the count"),
    ]:
        if rows.any():
            ax.vlines(x[rows], low[rows], high[rows], colour, linewidth=1.8, gid="limits")
            ax.plot(x[rows], middle[rows], marker, color=colour, markersize=4, label=label)
    name_ticks(ax.xaxis, [_name_bracket(*edges[k : k + 2]) for k in kept], most=36)
    ax.tick_params(axis="x", labelsize="small" if len(kept) > 8 else None)
    set_scale(ax, "y")
    ax.set_xlabel(plain(outcome_name(sample.recipe.target)))
    ax.set_ylabel("weighted count" if sample.weighting == "survey" else "count")
    ax.set_ylim(0, 1.3 * max(observed.max(), high.max()))
    add_legend(ax)
    return ax


def _read_brackets(sample: Sample, given: Any, log: bool) -> tuple[Floats, Any]:
    """Edges that cover the line, and the bracket of each row."""
    target = sample.target
    if given is None and target.exact.any():
        raise ValueError("Some outcomes are exact, so they have no bracket. Pass edges= for bins.")
    lower = np.where(target.lower > 0, target.lower, -np.inf) if log else target.lower
    inner = (
        np.append(lower, target.upper)
        if given is None
        else as_edges(np.union1d(given, [-np.inf, np.inf]))
    )
    edges = np.union1d(inner[inner > 0] if log else inner, [-np.inf, np.inf])
    bracket = np.searchsorted(edges, target.upper) - 1
    if target.closed == "left":
        bracket = np.where(target.exact, np.searchsorted(edges, lower, "right") - 1, bracket)
    if (straddles := lower < edges[bracket]).any():
        fault = "The intervals overlap" if given is None else "Intervals straddle an edge"
        raise ValueError(
            f"{fault} in {sample.name_rows(straddles)}, so they cannot be counted by bracket. Pass "
            "edges= that no interval straddles, or use rs.plots.calibration, which takes any."
        )
    if len(edges) > _MOST_BRACKETS + 1:
        raise ValueError(
            f"There are {len(edges) - 1:,} brackets, and the limit is {_MOST_BRACKETS}. Merge them "
            "with edges=."
        )
    return edges, bracket


def _simulate(posterior: Any, chosen: Any, edges: Floats, generator: Any) -> Floats:
    """Counts by draw and bracket."""
    from ..bayesian.inference_data import replicate

    sample, size = posterior.sample, len(edges) - 1
    by_table = sample.has_whole_counts and sample.n_observations > size * len(sample)
    by_table = by_table and window_of(sample) is None
    cells = size * len(sample) if by_table else max(sample.n_observations, len(sample))
    weight = None if sample.has_whole_counts else sample.weight  # copies are drawn one by one
    found = []
    blocks = np.array_split(chosen, min(int(len(chosen) * cells // _BLOCK_CELLS) + 1, len(chosen)))
    for block in progress(blocks, "Simulating"):
        part = posterior.take(block)
        if by_table:
            found += list(_simulate_table(part, edges, generator))
            continue
        for y in replicate(part, part.parameters, None, 1, generator)["y"].to_numpy()[0]:
            bracket = np.clip(np.searchsorted(edges, y) - 1, 0, size - 1)
            found.append(np.bincount(bracket, weight, size))
    return np.array(found)


def _simulate_table(posterior: Any, edges: Floats, generator: Any) -> Floats:
    """Share out each row's count at once, where writing out its copies would take longer."""
    from ..bayesian.predictive import PosteriorPredictive

    sample, ones = posterior.sample, np.ones(len(posterior.sample))
    each = PosteriorPredictive(posterior, sample).pointwise_log_likelihood
    chances = np.exp(np.dstack([each(a * ones, b * ones) for a, b in pairwise(edges)]))
    chances /= chances.sum(axis=2, keepdims=True)
    return generator.multinomial(sample.weight.astype(np.int64), chances).sum(axis=1)


def _name_bracket(lower: float, upper: float) -> str:
    if lower == -np.inf:
        return f"under {number(upper)}"
    return f"over {number(lower)}" if upper == np.inf else f"{number(lower)}–{number(upper)}"
