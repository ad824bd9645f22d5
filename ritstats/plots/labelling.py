"""A labelling campaign's error, so far and to come."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from .canvas import BLUE, RED, add_legend, get_axes, set_scale


def progress(found: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a learner's error by the number of answers, with its projection and confidence band.

    Parameters
    ----------
    found : ActiveLearner, or the result of its ``progress``
    ax : Axes, optional

    Examples
    --------
    >>> import numpy as np, ritstats as rs
    >>> from sklearn.linear_model import Ridge
    >>> x = np.arange(100.0)
    >>> learner = rs.active.ActiveLearner(Ridge(), x).teach(range(0, 100, 5), np.sqrt(x[::5]))
    >>> progress(learner).get_xlabel()
    'answers'
    """
    found = found.progress() if hasattr(found, "progress") else found
    if not hasattr(found, "n_answers"):
        raise TypeError(f"Pass an ActiveLearner, or its progress(); got {type(found).__name__}.")
    ax, curve = get_axes(ax), found.curve
    measured, ahead = curve[~curve["projected"]], curve["estimate"].iloc[1:]
    band = f"{found.level:.0%} confidence interval"
    ax.fill_between(
        curve.index, curve["lower"], curve["upper"], color=BLUE, alpha=0.15, lw=0, label=band
    )
    ax.plot(measured["estimate"], "o-", color=BLUE, label="cross-validated")
    ax.plot(ahead, "--", color=BLUE, label="projected")
    ax.plot(ahead.iloc[[1]], "s", color=RED, label="now")
    ax.plot(ahead.iloc[[2]], "D", color=RED, mfc="white", label=f"after {found.k:,} more")
    ax.set(xlabel="answers", ylabel="root mean squared error on the pool")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    set_scale(ax, "y")
    add_legend(ax)
    return ax
