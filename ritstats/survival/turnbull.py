"""Turnbull's nonparametric estimate of the outcome's distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.frames import as_floats
from ..data.intervals import Intervals, as_bounds
from ..data.messages import check_choice
from ..data.order import check_order
from ..data.sample import read_sample
from ..data.target import as_intervals
from ..progress import working
from ..summary import Summary
from . import npmle


@dataclass(frozen=True, repr=False)
class Turnbull:
    """Probabilities on disjoint cells. The data do not say where in a cell its mass lies.

    Attributes
    ----------
    lower, upper, probability : arrays of shape (m,)
        The cells that hold mass, in order. A cell with equal ends is a point.
    llf : float
        The log-likelihood. If no row is exact, a fit without covariates cannot exceed it.
    """

    lower: Floats
    upper: Floats
    probability: Floats
    llf: float

    def to_frame(self) -> pd.DataFrame:
        """The cells, with the distribution and survival functions just after each."""
        cdf = self._cumulative[1:]
        columns = {"lower": self.lower, "upper": self.upper, "probability": self.probability}
        return pd.DataFrame({**columns, "cdf": cdf, "survival": 1 - cdf})

    def cdf(self, y: Any, within: str = "nan") -> Any:
        """The probability up to ``y``.

        Strictly inside a cell it is only bounded: ``within`` picks ``"nan"``, or the ``"lower"``
        or ``"upper"`` bound.
        """
        check_choice("within", within, ["nan", "lower", "upper"])
        y = np.asarray(y, dtype=float)
        least = self._cumulative[np.searchsorted(self.upper, y, side="right")]
        most = np.maximum(self._cumulative[np.searchsorted(self.lower, y)], least)
        found = {"lower": least, "upper": most, "nan": np.where(least == most, least, np.nan)}
        return np.where(np.isnan(y), np.nan, found[within])[()]

    def survival(self, y: Any, within: str = "nan") -> Any:
        """The probability above ``y``; ``within`` is as for ``cdf``."""
        return 1 - self.cdf(y, {"lower": "upper", "upper": "lower"}.get(within, within))

    def quantile(self, q: Any) -> Intervals:
        """The cell in which the distribution function reaches each ``q``."""
        q = np.atleast_1d(np.asarray(q, dtype=float))
        if not np.all((q > 0) & (q < 1)):
            raise ValueError(f"q must lie strictly between 0 and 1; got {q}.")
        cell = np.searchsorted(self._cumulative[1:], q - 1e-9)
        return Intervals(self.lower[cell], self.upper[cell], closed="both")

    def mean_bounds(self, bounds: Any = None) -> tuple[float, float]:
        """The least and the greatest mean, given the outcome's range as ``(lowest, highest)``.

        With ``bounds=(0, None)``, the first is the usual lower bound on willingness to pay.
        """
        lowest, highest = as_bounds(bounds)
        if self.upper[0] < lowest or self.lower[-1] > highest:
            raise ValueError(f"Some of the probability lies outside bounds={bounds!r}.")
        least = self.probability @ np.maximum(self.lower, lowest)
        return float(least), float(self.probability @ np.minimum(self.upper, highest))

    @property
    def _cumulative(self) -> Floats:
        return np.concatenate([[0.0], np.cumsum(self.probability)[:-1], [1.0]])

    def _summary(self) -> Summary:
        table = self.to_frame()
        facts = {"Cells": f"{len(table):,}", "Log-likelihood": f"{self.llf:.3f}"}
        notes = ["The first 30 cells are shown; to_frame() has all."] * (len(table) > 30)
        return Summary("Turnbull estimate", facts, table.head(30), notes)

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def _refuse_second_column(target: Intervals, second: Any) -> None:
    """Beside plain values, a second argument may be half of the target, and not its weights."""
    values = as_floats(second, "sample_weight")
    if len(values) != len(target) or not (target.exact | target.missing).all():
        return
    codes = set(np.unique(values[~np.isnan(values)]))
    if codes <= {1, 2} or (0 in codes and codes <= {0, 1, 2, 3}):
        kind, call = "an event status", "rs.Intervals.from_status(time, status)"
    elif not (values < target.lower).any():
        kind, call = "upper bounds", "rs.Intervals(lower, upper)"
    else:
        return
    raise ValueError(
        f"The second argument would be read as weights, but looks like {kind}. Call "
        f"rs.turnbull({call}), or name the weights with sample_weight=."
    )


def turnbull(
    y: Any, second: Any = None, *, sample_weight: Any = None, missing: str = "raise"
) -> Turnbull:
    """Estimate the distribution of an interval outcome without assuming a family.

    With exact and open-above rows alone, this is the Kaplan-Meier estimate.

    Parameters
    ----------
    y : Intervals, array or frame of shape (n, 2), interval column, or exact values
        Brackets that merely touch share no mass, unless ``y`` is an ``Intervals`` with
        ``closed="both"``.
    second, sample_weight : array of shape (n,), optional
        Frequency or sampling weights, by position or by name; both kinds give the same
        probabilities. By position, values that look like a status or an upper bound are refused.
    missing : {"raise", "drop"}

    References
    ----------
    Turnbull (1976), Journal of the Royal Statistical Society B 38, 290-295.

    Examples
    --------
    >>> import ritstats as rs
    >>> estimate = rs.turnbull([[0, 10], [10, 20], [10, 20], [0, 20], [20, None]])
    >>> estimate.probability.round(4)
    array([0.2667, 0.5333, 0.2   ])
    >>> print(f"{estimate.survival(10):.4f}")
    0.7333
    """
    target = as_intervals(y)
    if second is not None:
        _refuse_second_column(target, second)
        sample_weight = second
    check_order({"y": y, "sample_weight": sample_weight})
    sample = read_sample(
        np.empty((len(target), 0)), target, missing=missing, sample_weight=sample_weight
    )
    target, n = sample.target, len(sample)
    values, rank = np.unique(np.append(target.lower, target.upper), return_inverse=True)
    # Three places for each value (just below, at, just above) make every interval a closed one.
    spans = ~target.exact
    left = 3 * rank[:n] + 1 + (spans & (target.closed in ("right", "neither")))
    right = 3 * rank[n:] + 1 - (spans & (target.closed in ("left", "neither")))
    starts, ends = npmle.innermost_cells(left, right)
    with working("Turnbull's estimate", len(starts) > 1000):
        mass, llf = npmle.maximise(
            np.searchsorted(starts, left),
            np.searchsorted(ends, right, side="right"),
            sample.row_weights,
        )
    held = mass > 0
    return Turnbull(values[starts[held] // 3], values[ends[held] // 3], mass[held], llf)
