"""What ``turnbull`` returns: a curve for each group, and the ways to report and compare them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..base import UnavailableError, read_level
from ..data.frames import as_floats
from ..data.intervals import Intervals
from ..data.messages import check_choice, check_number, list_values, read_count
from ..data.ranges import as_bounds
from ..families.statistics import check_levels
from ..prediction.estimates import Estimates
from ..summary import ChiSquared, Summary
from . import report
from .curve import Curve
from .group_tests import SCORES, GroupedRows, compare_groups

_COLUMNS = ["estimate", "std_error", "lower", "upper"]


@dataclass(frozen=True, repr=False, eq=False)
class Turnbull:
    """Turnbull's estimate of a distribution: probabilities on disjoint intervals, called cells.

    The data do not say where in a cell its probability lies.

    ``rs.turnbull`` makes one. With groups, ``estimate["A"]`` is one group's own, and the methods
    return frames that have all of them.

    Attributes
    ----------
    lower, upper, probability : arrays of shape (m,)
        The cells that hold mass, in order. A cell with equal ends is a point.
    llf : float
        The log-likelihood. If no row is exact, a fit without covariates cannot exceed it.
    groups : Index or None
        The groups' labels, in order.

    Examples
    --------
    >>> import ritstats as rs
    >>> estimate = rs.turnbull([[0, 10], [10, 20], [10, 20], [20, None]])
    >>> estimate.probability.round(2)
    array([0.25, 0.5 , 0.25])
    """

    groups: pd.Index | None
    _curves: tuple[Curve, ...]
    _rows: GroupedRows

    def __getitem__(self, label: Any) -> "Turnbull":
        labels = [] if self.groups is None else list(self.groups)
        if label not in labels:
            raise KeyError(f"There is no group {label!r}. The groups are: {list_values(labels)}.")
        return replace(self, groups=None, _curves=(self._curves[labels.index(label)],))

    __iter__ = None  # or else Python would try the labels 0, 1, 2 and so on

    @property
    def _only(self) -> Curve:
        if len(self._curves) > 1:
            raise UnavailableError(
                "Each group has its own cells. Use to_frame(), or pick a group, as in "
                f"estimate[{list_values(self.groups[:1])}]."  # type: ignore[index]
            )
        return self._curves[0]

    @property
    def lower(self) -> Floats:
        return self._only.lower.copy()

    @property
    def upper(self) -> Floats:
        return self._only.upper.copy()

    @property
    def probability(self) -> Floats:
        return self._only.probability

    @property
    def llf(self) -> float:
        return float(sum(each.fit.weight @ each.fit.log_likelihoods() for each in self._curves))

    def _stacked(self, frame_of: Callable[[Curve], pd.DataFrame]) -> pd.DataFrame:
        frames = [frame_of(curve) for curve in self._curves]
        if self.groups is None:
            return frames[0]
        return pd.concat(frames, keys=self.groups, names=list(self.groups.names))

    def to_frame(self) -> pd.DataFrame:
        """The cells, with the distribution and survival functions just after each."""

        def cells(curve: Curve) -> pd.DataFrame:
            columns = {"lower": curve.lower, "upper": curve.upper, "probability": curve.probability}
            cdf = curve.cumulative[1:]
            return pd.DataFrame({**columns, "cdf": cdf, "survival": 1 - cdf})

        return self._stacked(cells)

    def cdf(self, y: Any, within: str = "nan") -> Any:
        """The probability up to ``y``. With groups, a frame that has a column for each.

        Strictly inside a cell it is only bounded. ``within`` picks ``"nan"``, the ``"lower"`` or
        ``"upper"`` bound, or ``"linear"``, which spreads the cell's probability evenly.
        """
        check_choice("within", within, ["nan", "lower", "upper", "linear"])
        y = np.asarray(y, dtype=float)

        def of(curve: Curve) -> Any:
            least, most = (curve.cumulative[edge] for edge in curve.edges_around(y))
            found = {"lower": least, "upper": most, "nan": np.where(least == most, least, np.nan)}
            value = curve.across(curve.cumulative, y) if within == "linear" else found[within]
            return np.where(np.isnan(y), np.nan, value)[()]

        if self.groups is None:
            return of(self._only)
        table = np.column_stack([np.ravel(of(curve)) for curve in self._curves])
        return pd.DataFrame(table, pd.Index(y.ravel(), name="time"), self.groups)

    def survival(self, y: Any, within: str = "nan") -> Any:
        """The probability above ``y``; ``within`` is as for ``cdf``."""
        return 1 - self.cdf(y, {"lower": "upper", "upper": "lower"}.get(within, within))

    def cdf_frame(
        self, times: Any = None, level: float = 0.95, *, within: str = "bounds"
    ) -> pd.DataFrame:
        """The distribution function with standard errors and a pointwise confidence band.

        Parameters
        ----------
        times : number or array, optional
            By default the upper end of each cell.
        level : float
        within : {"bounds", "linear"}
            Inside a cell the estimate is interpolated. The band is valid wherever in the cell its
            probability lies or, with ``"linear"``, is interpolated too.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by group and ``time``.
        """
        check_choice("within", within, ["bounds", "linear"])
        level, given = read_level(level), None if times is None else _numbers(times, "times")

        def band(curve: Curve) -> pd.DataFrame:
            at = curve.upper[np.isfinite(curve.upper)] if given is None else given
            return pd.DataFrame(
                curve.band(at, level, within).T, pd.Index(at, name="time"), _COLUMNS
            )

        return self._stacked(band)

    def survival_frame(
        self, times: Any = None, level: float = 0.95, *, within: str = "bounds"
    ) -> pd.DataFrame:
        """The survival function with standard errors and a band, as in ``cdf_frame``."""
        table = self.cdf_frame(times, level, within=within)
        table[["estimate", "lower", "upper"]] = 1 - table[["estimate", "upper", "lower"]].to_numpy()
        return table

    def quantile(self, q: Any) -> Any:
        """The cell in which the distribution function reaches each ``q``, as ``Intervals``.

        With groups, a frame of the cells' ``lower`` and ``upper`` ends.
        """
        check_levels(q := np.atleast_1d(np.asarray(q, dtype=float)))

        def cells(curve: Curve) -> pd.DataFrame:
            cell = curve.cell_of(q)
            ends = {"lower": curve.lower[cell], "upper": curve.upper[cell]}
            return pd.DataFrame(ends, pd.Index(q, name="q"))

        table = self._stacked(cells)
        return (
            table
            if self.groups is not None
            else Intervals(table["lower"].to_numpy(), table["upper"].to_numpy(), "both")
        )

    def quantile_frame(
        self, q: Any = 0.5, level: float = 0.95, *, within: str = "bounds"
    ) -> pd.DataFrame:
        """Quantiles with confidence intervals, which run between where the band crosses ``q``.

        Parameters
        ----------
        q : number or array
        level : float
        within : {"bounds", "linear", "upper"}
            The first two are as in ``cdf_frame``. With ``"upper"``, the estimate and its
            confidence limits are upper ends of cells, so that MIC50 and MIC90 are dilution steps.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower``, ``upper``, and the ends of the quantile's cell.
            One that lies in an open cell, as a median that was not reached does, is NaN.
        """
        check_choice("within", within, ["bounds", "linear", "upper"])
        check_levels(q := _numbers(q, "q"))
        level, index = read_level(level), pd.Index(q, name="q")
        columns = [*_COLUMNS, "cell_lower", "cell_upper"]
        return self._stacked(
            lambda c: pd.DataFrame(c.quantiles(q, level, within).T, index, columns)
        )

    def mean_bounds(self, bounds: Any = None) -> Any:
        """The least and the greatest mean, given the outcome's range as ``(lowest, highest)``.

        With ``bounds=(0, None)``, the first is the usual lower bound on willingness to pay. With
        groups, a frame of ``least`` and ``greatest``.
        """
        lowest, highest = as_bounds(bounds)

        def of(curve: Curve) -> tuple[float, float]:
            if curve.upper[0] < lowest or curve.lower[-1] > highest:
                raise ValueError(f"Some of the probability lies outside bounds={bounds!r}.")
            least = curve.probability @ np.maximum(curve.lower, lowest)
            return float(least), float(curve.probability @ np.minimum(curve.upper, highest))

        if self.groups is None:
            return of(self._only)
        return pd.DataFrame(map(of, self._curves), self.groups, ["least", "greatest"])

    def restricted_mean(self, upper: float | None = None, level: float = 0.95) -> Estimates:
        """The mean of min(y, upper): for times, the area under the survival curve.

        ``upper`` is by default the latest time to which every curve is known. The estimate spreads
        each cell's probability evenly, whereas ``least`` and ``greatest`` put it at either end.
        The result's ``differences()`` and ``ratios()`` compare the groups.
        """
        horizon = None if upper is None else check_number("upper", upper)
        return report.restricted_means(self._curves, self.groups, horizon, read_level(level))

    def test(
        self,
        scores: str = "logrank",
        *,
        strata: Any = None,
        method: str = "auto",
        n_permutations: int = 9999,
        random_state: Any = 0,
    ) -> ChiSquared:
        """Test that the groups share one distribution.

        Parameters
        ----------
        scores : {"logrank", "wilcoxon"}
            The score test under proportional hazards, or under proportional odds, which gives more
            weight to early differences.
        strata : column name, list of them, or array, optional
            Compare only within these. ``strata(centre)`` in the formula does the same.
        method : {"auto", "asymptotic", "permutation"}
            How the p-value is found. By default rows are permuted if a group has fewer than 20.
        n_permutations : int
        random_state : int or Generator, optional

        Returns
        -------
        statistic, df, pvalue
        """
        check_choice("scores", scores, SCORES)
        check_choice("method", method, ["auto", "asymptotic", "permutation"])
        if len(self._curves) < 2:
            raise ValueError(
                "A test needs two or more groups, as in rs.turnbull('interval(lo, hi) ~ arm', df)."
            )
        count = read_count("n_permutations", n_permutations)
        return compare_groups(self._rows, strata, scores, method, count, random_state)[0]

    def summary(self, level: float = 0.95) -> Summary:
        """Each group's size, events and median with its interval, and the log-rank test."""
        return report.summarise(self._curves, self.groups, self._rows, read_level(level))

    def plot(self, **options: Any) -> Any:
        """Draw the curves with their bands. The options are those of ``rs.plots.turnbull``."""
        import ritstats as rs  # by its public name, since plots is built on this module

        return rs.plots.turnbull(self, **options)

    def _display(self) -> Summary:
        if self.groups is not None:
            return self.summary()
        table = self.to_frame()
        facts = {"Cells": f"{len(table):,}", "Log-likelihood": f"{self.llf:.3f}"}
        notes = ["The first 30 cells are shown; to_frame() has all."] * (len(table) > 30)
        notes += report.truncation_notes(self._curves, None)
        return Summary("Turnbull estimate", facts, table.head(30), notes)

    def __repr__(self) -> str:
        return repr(self._display())

    def _repr_html_(self) -> str:
        return self._display()._repr_html_()


def _numbers(values: Any, name: str) -> Floats:
    found = as_floats(values if np.ndim(values) else [values], name)
    if np.isnan(found).any():
        raise ValueError(f"{name} must be numbers, but some are missing.")
    return found
