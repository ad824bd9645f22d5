"""The one checked representation of an interval outcome."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions
from .bids import bounds_from_bids
from .brackets.spelling import show_interval
from .codes import bracket_numbers, refuse_labelled_codes
from .frames import as_floats, as_series
from .messages import check_choice, describe_rows, list_values
from .order import check_order, labels_of
from .ranges import as_edges
from .status import FROM_STATUS, bounds_from_status, has_codes, is_marked_as_status, status_error

if TYPE_CHECKING:
    from .brackets.legend import Legend

Closed = Literal["left", "right", "both", "neither"]


class Intervals:
    """Outcomes known to lie between two bounds.

    A row is exact (equal bounds), interval-censored (two finite bounds), left-censored (no lower
    bound) or right-censored (no upper bound). An absent bound, or open end, is given as infinite
    or as missing. A row with both bounds missing is a missing target.

    Parameters
    ----------
    lower, upper : array-like of shape (n,)
        The bounds, which are copied. A single number is used for every row.
    closed : {"right", "left", "both", "neither"}
        Which ends belong to the interval. Only ``turnbull`` and the hit rate depend on it.

    Attributes
    ----------
    index : pandas.Index or None
        The index of pandas input, by which a fit checks that these rows are in the order of X.

    Examples
    --------
    >>> Intervals([None, 50, 70], [50, 100, 70])
    Intervals([(-inf, 50], (50, 100], 70])
    """

    lower: Floats
    upper: Floats
    closed: Closed
    index: pd.Index | None
    _legend: "Legend | None" = None

    def __init__(self, lower: Any, upper: Any, closed: Closed = "right") -> None:
        check_choice("closed", closed, ["right", "left", "both", "neither"])
        check_order({"lower": lower, "upper": upper})
        index = _first_index(lower, upper)
        low, high = _read_bound(lower, "The lower bound"), _read_bound(upper, "The upper bound")
        if _is_one_value(lower) != _is_one_value(upper):
            low, high = (np.array(ends) for ends in np.broadcast_arrays(low, high))
        if low.shape != high.shape:
            raise ValueError(
                f"The bounds differ in length: lower has shape {low.shape}, upper {high.shape}."
            )
        for bound, values in [(lower, low), (upper, high)]:
            refuse_labelled_codes(bound)
            if is_marked_as_status(bound) and has_codes(values):
                raise status_error("pass them as arrays of floats")
        no_low, no_high = np.isnan(low), np.isnan(high)
        low[no_low & ~no_high] = -np.inf
        high[no_high & ~no_low] = np.inf
        for wrong, fault, way_out in [
            (low == np.inf, "The lower bound is +inf", "An open lower end is -inf or missing."),
            (high == -np.inf, "The upper bound is -inf", "An open upper end is inf or missing."),
            (low > high, "The lower bound is above the upper bound", "Correct or swap them."),
        ]:
            if wrong.any():
                first = wrong.argmax()
                if has_codes(high) or has_codes(low):
                    way_out += f" If one column is an event flag, {FROM_STATUS}."
                raise ValueError(
                    f"{fault} in {describe_rows(wrong, index)}, "
                    f"as in ({low[first]:.15g}, {high[first]:.15g}). {way_out}"
                )
        self.closed = closed
        self._store(low, high, index)

    def _store(self, lower: Floats, upper: Floats, index: pd.Index | None) -> "Intervals":
        lower.flags.writeable = upper.flags.writeable = False  # checked once, so never edited
        self.lower, self.upper, self.index = lower, upper, index
        return self

    def _spread(self, codes: Positions, index: pd.Index | None) -> "Intervals":
        """One row for each code, which is a position among these rows or -1 for missing."""
        lower, upper = (np.append(ends, np.nan)[codes] for ends in (self.lower, self.upper))
        return copy(self)._store(lower, upper, index)

    def with_index(self, index: Any) -> "Intervals":
        """The same rows under another index. With None, a fit pairs them with X by position."""
        index = index if index is None or isinstance(index, pd.Index) else pd.Index(index)
        if index is not None and len(index) != len(self):
            raise ValueError(f"The index has {len(index):,} labels for {len(self):,} rows.")
        return copy(self)._store(self.lower, self.upper, index)

    @classmethod
    def parse(
        cls,
        values: Any,
        na_values: Any = None,
        decimal: str | None = None,
        thousands: str | None = None,
        close_gaps: bool | None = None,
        dilution: float | None = None,
        closed: Closed | None = None,
        *,
        labels: Mapping[Any, Any] | None = None,
        unit: str | None = None,
    ) -> "Intervals":
        """Read brackets as people type them.

        The column is read as a whole. Each label gets the meaning under which the labels form a
        ladder, that is, brackets on one scale that follow one another. If a label is ambiguous,
        the error shows its possible readings and the argument that settles it. The result's
        ``brackets`` lists the bounds of each label.

        Parameters
        ----------
        values : array-like of shape (n,)
            Text such as ``"$25,000 to $49,999"``, ``"60+"``, ``"<= 2"`` or ``"[10, 20)"``.
            A plain number is exact, and a blank is missing.
        na_values : str or list, optional
            Answers or codes that mean "missing", in any letter case.
        decimal, thousands : str, optional
            The marks inside numbers. Without them ``1,234.5`` is the style, unless the ladder
            shows another. A column that could be in either is refused.
        close_gaps : bool, optional
            By default a ladder's brackets are extended to meet, so that ``18-29`` beside
            ``30-44`` ends at 30. False keeps them as typed. True also closes gaps of one last
            digit in a column that is not a ladder.
        dilution : float, optional
            The factor of a dilution series. With 2, ``8`` and ``8/2`` both mean (4, 8].
        closed : {"right", "left", "both", "neither"}, optional
            By default it follows the wording.
        labels : dict, optional
            The meaning of some labels or codes: ``(lower, upper)`` with None for an open end, one
            number for an exact value, or text to read in its place, such as a file's value label.
        unit : str, optional
            The unit of the result, such as ``"month"``, and of the numbers that name none. Times,
            lengths and weights are converted to it.

        Examples
        --------
        >>> Intervals.parse(["Under $10k", "10 to under $25,000", "25,000 or more"])
        Intervals([(-inf, 10000), [10000, 25000), [25000, inf)])
        >>> Intervals.parse(["Loss", "$0-$9,999", "$10,000+"], labels={"Loss": (None, 0)})
        Intervals([(-inf, 0), [0, 10000), [10000, inf)])
        """
        marks = {"decimal": decimal, "thousands": thousands}
        scale = {"close_gaps": close_gaps, "dilution": dilution, "unit": unit}
        return read_typed(
            values, None, closed, na_values=na_values, labels=labels, **marks, **scale
        )

    @classmethod
    def from_codes(
        cls, codes: Any, edges: Any, closed: Closed = "right", *, first: int | None = None
    ) -> "Intervals":
        """Map the codes of m brackets to their m + 1 ``edges``. Code -1, or none, is missing.

        ``first`` is the code of the lowest bracket. It may be left out if some row has code 0.

        Examples
        --------
        >>> Intervals.from_codes([0, 2, -1], [0, 10, 20, np.inf])
        Intervals([(0, 10], (20, inf), missing])
        >>> Intervals.from_codes([1, 2], [0, 10, 20, np.inf], first=1)
        Intervals([(0, 10], (10, 20]])
        """
        cuts = as_edges(edges)
        at = bracket_numbers(as_floats(codes, "codes"), len(cuts) - 1, first)
        return cls(cuts[:-1], cuts[1:], closed)._spread(at, labels_of(codes))

    @classmethod
    def from_status(cls, time: Any, status: Any, time2: Any = None) -> "Intervals":
        """Turn times with an event flag, or with the codes of R's ``Surv``, into intervals.

        Parameters
        ----------
        time : array-like of shape (n,)
        status : array-like of shape (n,)
            0 or False: right-censored at ``time``. 1 or True: an event at ``time``.
            2: left-censored at ``time``. 3: an event between ``time`` and ``time2``.
            R also accepts 1 for censored and 2 for an event; pass that as ``status == 2``.
        time2 : array-like of shape (n,), optional
            The upper end of the rows of status 3.

        Examples
        --------
        >>> Intervals.from_status([5, 6, 7, 8], [0, 1, 2, 3], time2=[None, None, None, 9])
        Intervals([(5, inf), 6, (-inf, 7], (8, 9]])
        """
        given = {"time": time, "status": status, "time2": time2}
        check_order(given)
        start, code = as_floats(time, "time"), as_floats(status, "status")
        bounds = bounds_from_status(
            start, code, None if time2 is None else as_floats(time2, "time2")
        )
        return cls(*bounds).with_index(_first_index(*given.values()))

    @classmethod
    def from_bids(cls, bids: Any, answers: Any, closed: Closed = "right") -> "Intervals":
        """Turn answers to "is it above this amount?" into intervals.

        Parameters
        ----------
        bids : array-like of shape (n,) or (n, m)
            The thresholds put to each respondent; missing where a question was not asked.
        answers : array-like of the same shape
            True, 1, "yes" or "y" where the outcome is above the bid, and their opposites.
            One column of letters such as ``"yn"`` holds one answer for each bid.

        Examples
        --------
        >>> Intervals.from_bids([[6, 18], [6, 3], [6, 18]], ["yn", "nn", "yy"])
        Intervals([(6, 18], (-inf, 3], (18, inf)])
        """
        check_order({"bids": bids, "answers": answers})
        return cls(*bounds_from_bids(bids, answers), closed).with_index(_first_index(bids, answers))

    def transform(self, function: Callable[[Floats], Any]) -> "Intervals":
        """Apply an increasing function to both ends.

        An open end stays open unless the function has a finite limit there.

        Examples
        --------
        >>> Intervals([0, 4, 8], [2, 8, np.inf]).transform(np.log2)
        Intervals([(-inf, 1], (2, 3], (3, inf)])
        """
        before = np.concatenate([self.lower, self.upper])
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            after = np.asarray(function(before.copy()), dtype=np.float64)
        after = np.where(np.isnan(after) & np.isinf(before), before, after)
        if (undefined := np.isnan(after) & np.isfinite(before)).any():
            raise ValueError(
                f"The function has no value at {list_values(np.unique(before[undefined]))}, in "
                f"{describe_rows(undefined.reshape(2, -1).any(axis=0))}. Move those bounds into "
                "its domain, or make them open."
            )
        ordered = after[np.argsort(before)]
        if (ordered[1:] < ordered[:-1] - 1e-12 * np.abs(np.nan_to_num(ordered[:-1]))).any():
            raise ValueError("The function must be increasing, but it reverses some of the bounds.")
        moved = Intervals(after[: len(self)], after[len(self) :], self.closed)
        return copy(self)._store(moved.lower, moved.upper, self.index)

    def less(self, amounts: Floats) -> "Intervals":
        """The same rows, each measured from its own amount."""
        return Intervals(self.lower - amounts, self.upper - amounts)

    def open_at_zero(self) -> "Intervals":
        """The same rows as a positive outcome has them: a lower end of 0 or less is open."""
        return Intervals(np.where(self.lower > 0, self.lower, -np.inf), self.upper)

    @property
    def reading(self) -> str | None:
        """How ``parse`` read the labels, in one line. None for intervals from elsewhere."""
        return self._legend.text if self._legend else None

    @property
    def brackets(self) -> pd.DataFrame | None:
        """Each label that ``parse`` read, with its ``lower`` and ``upper`` bound and its ``rows``.

        It shows the whole column as it was read, whichever rows were selected or transformed
        since. Of very many labels it shows a few thousand. None for intervals from elsewhere.
        """
        return self._legend.to_frame() if self._legend else None

    @property
    def missing(self) -> Mask:
        """Rows with no target."""
        return np.isnan(self.lower)

    @property
    def exact(self) -> Mask:
        """Rows whose bounds are equal."""
        return self.lower == self.upper

    @property
    def midpoint(self) -> Floats:
        """The centre of each row; NaN where an end is open."""
        with np.errstate(invalid="ignore"):
            centre = self.lower / 2 + self.upper / 2
        return np.where(np.isfinite(centre), centre, np.nan)

    @property
    def width(self) -> Floats:
        """``upper - lower``; infinite where an end is open."""
        return self.upper - self.lower

    @property
    def shape(self) -> tuple[int, int]:
        """(n, 2), the shape of ``np.asarray(self)``."""
        return len(self), 2

    def count_kinds(self) -> dict[str, int]:
        """How many rows there are of each kind."""
        below, above = self.lower == -np.inf, self.upper == np.inf
        kinds = {
            "exact": self.exact,
            "bounded": (self.lower < self.upper) & ~below & ~above,
            "open below": below & ~above,
            "open above": above & ~below,
            "open on both sides": below & above,
            "missing": self.missing,
        }
        return {kind: int(np.count_nonzero(rows)) for kind, rows in kinds.items()}

    def top(self) -> tuple[float, bool]:
        """The largest end at which a row stops or opens, and whether any row is open above."""
        is_open = self.upper == np.inf
        return float(np.where(is_open, self.lower, self.upper).max()), bool(is_open.any())

    def contains(self, values: Any) -> Mask:
        """Whether each row holds its value, by ``closed``. An exact row holds its own point."""
        at = np.asarray(values, dtype=np.float64)
        from_below = at >= self.lower if self.closed in ("left", "both") else at > self.lower
        from_above = at <= self.upper if self.closed in ("right", "both") else at < self.upper
        return (from_below & from_above) | (self.exact & (at == self.lower))

    def to_frame(self) -> pd.DataFrame:
        """The bounds as the columns ``lower`` and ``upper``."""
        return pd.DataFrame({"lower": self.lower, "upper": self.upper}, index=self.index)

    def to_numpy(self) -> Floats:
        """The bounds as an array of shape (n, 2)."""
        return np.column_stack([self.lower, self.upper])

    def __len__(self) -> int:
        return len(self.lower)

    def __iter__(self) -> Iterator[tuple[float, float]]:
        return zip(self.lower.tolist(), self.upper.tolist(), strict=True)

    def __getitem__(self, rows: Any) -> "Intervals":
        if isinstance(rows, tuple):  # scikit-learn takes rows as y[rows, ...]
            if len(rows) != 2 or not (rows[1] is Ellipsis or rows[1] == slice(None)):
                raise IndexError("Index Intervals by rows; the columns are .lower and .upper.")
            rows = rows[0]
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else np.empty(0, np.intp)
        index = None if self.index is None else self.index[rows]
        return copy(self)._store(self.lower[rows], self.upper[rows], index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.asarray(self.to_numpy(), dtype=dtype)

    def __repr__(self) -> str:
        rows = [show_interval(lower, upper, self.closed) for lower, upper in self[:6]]
        if len(self) > 6:
            rows.append(f"... {len(self):,} rows in all")
        return f"Intervals([{', '.join(rows)}])"


def read_typed(
    values: Any, fitted: "Legend | None", closed: Closed | None = None, **arguments: Any
) -> Intervals:
    """``Intervals.parse``, or with the legend of a fit, new rows read as the fitted ones were."""
    from .brackets.column import read_column

    bounds, codes, legend = read_column(as_series(values, "values"), arguments, fitted)
    distinct = Intervals(bounds[0], bounds[1], closed or legend.closed)
    distinct._legend = legend
    return distinct._spread(codes, labels_of(values))


def _first_index(*columns: Any) -> pd.Index | None:
    return next((index for index in map(labels_of, columns) if index is not None), None)


def _is_one_value(bound: Any) -> bool:
    return pd.api.types.is_scalar(bound) or getattr(bound, "ndim", None) == 0


def _read_bound(bound: Any, name: str) -> Floats:
    return np.array(as_floats([np.asarray(bound).item()] if _is_one_value(bound) else bound, name))
