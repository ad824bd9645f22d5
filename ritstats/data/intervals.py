"""The one checked representation of an interval outcome."""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask
from .frames import as_floats, as_frame, as_series
from .messages import check_choice, describe_rows, list_values
from .order import check_order, labels_of

Closed = Literal["left", "right", "both", "neither"]

_ANSWERS = {"y": 1.0, "yes": 1.0, "true": 1.0, "n": 0.0, "no": 0.0, "false": 0.0}


class Intervals:
    """Outcomes known to lie between two bounds.

    A row is exact (equal bounds), bounded, open below or open above. An open end is infinite, or
    missing on that side alone. A row with both ends missing is a missing target.

    Parameters
    ----------
    lower, upper : array-like of shape (n,)
        The bounds, which are copied. One number serves every row.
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
        close_gaps: bool = False,
        dilution: float | None = None,
        closed: Closed | None = None,
    ) -> "Intervals":
        """Read brackets as people type them.

        Parameters
        ----------
        values : array-like of shape (n,)
            Text such as ``"$25,000 to $49,999"``, ``"60+"``, ``"<= 2"`` or ``"[10, 20)"``.
            A plain number is exact, and a blank is missing.
        na_values : str or list, optional
            Answers that mean "missing", in any letter case.
        decimal, thousands : str, optional
            The marks inside numbers. Without them ``1,234.5`` is the style, and a column that
            could be in another style is refused.
        close_gaps : bool
            Extend a bracket to the start of the next where they are one last digit apart, so
            that ``18-29`` beside ``30-44`` ends at 30.
        dilution : float, optional
            The factor of a dilution series. With 2, ``8`` and ``8/2`` both mean (4, 8].
        closed : {"right", "left", "both", "neither"}, optional
            By default it follows the wording.

        Examples
        --------
        >>> Intervals.parse(["Under $10k", "$10-25k", "25,000 or more"])
        Intervals([(-inf, 10000), [10000, 25000), [25000, inf)])
        """
        from .brackets import read_brackets

        lower, upper, implied = read_brackets(
            as_series(values, "values"), na_values, decimal, thousands, close_gaps, dilution
        )
        return cls(lower, upper, closed or implied).with_index(labels_of(values))

    @classmethod
    def from_codes(cls, codes: Any, edges: Any, closed: Closed = "right") -> "Intervals":
        """Map bracket numbers 0 to m-1 to the m+1 ``edges``. Code -1, or none, is missing.

        Examples
        --------
        >>> Intervals.from_codes([0, 2, -1], [0, 10, 20, np.inf])
        Intervals([(0, 10], (20, inf), missing])
        """
        cuts, numbers = as_edges(edges), as_floats(codes, "codes")
        numbers = np.where(np.isnan(numbers), -1, numbers)
        wrong = (numbers != np.floor(numbers)) | (numbers < -1) | (numbers > len(cuts) - 2)
        if wrong.any():
            raise ValueError(
                f"With {len(cuts)} edges the codes are the whole numbers 0 to {len(cuts) - 2}, or "
                f"-1 for missing; got {list_values(np.unique(numbers[wrong]))} in "
                f"{describe_rows(wrong)}. If the codes start at 1, subtract 1."
            )
        at = numbers.astype(np.intp)
        lower, upper = np.append(cuts[:-1], np.nan)[at], np.append(cuts[1:], np.nan)[at]
        return cls(lower, upper, closed).with_index(labels_of(codes))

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
        amounts = np.column_stack([as_floats(c, "bids") for c in _columns(bids, "bids")])
        replies = _columns(answers, "answers")
        if len(replies) == 1 and amounts.shape[1] > 1:
            replies = _split_letters(replies[0], amounts.shape[1])
        said = np.column_stack([_yes_or_no(column) for column in replies])
        if said.shape != amounts.shape:
            raise ValueError(f"bids has shape {amounts.shape} but answers has shape {said.shape}.")
        if (unasked := (~np.isfinite(amounts) & ~np.isnan(said)).any(axis=1)).any():
            raise ValueError(
                f"An answer has no finite bid in {describe_rows(unasked)}. Supply the bid, or "
                "mark the answer as missing."
            )
        lower = np.where(said == 1, amounts, -np.inf).max(axis=1)
        upper = np.where(said == 0, amounts, np.inf).min(axis=1)
        if (contrary := lower >= upper).any():
            raise ValueError(
                f"The answers contradict each other in {describe_rows(contrary)}: yes to a bid, "
                "and no to one that is not higher. Correct them, or mark them as missing."
            )
        silent = np.isnan(said).all(axis=1)
        lower[silent] = upper[silent] = np.nan
        return cls(lower, upper, closed).with_index(_first_index(bids, answers))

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
        rows = [self._show(lower, upper) for lower, upper in self[:6]]
        if len(self) > 6:
            rows.append(f"... {len(self):,} rows in all")
        return f"Intervals([{', '.join(rows)}])"

    def _show(self, lower: float, upper: float) -> str:
        if not lower < upper:
            return "missing" if np.isnan(lower) else f"{lower:.10g}"
        left = "[" if self.closed in ("left", "both") and lower > -np.inf else "("
        right = "]" if self.closed in ("right", "both") and upper < np.inf else ")"
        return f"{left}{lower:.10g}, {upper:.10g}{right}"


def _first_index(*columns: Any) -> pd.Index | None:
    return next((index for index in map(labels_of, columns) if index is not None), None)


def _is_one_value(bound: Any) -> bool:
    return pd.api.types.is_scalar(bound) or getattr(bound, "ndim", None) == 0


def _read_bound(bound: Any, name: str) -> Floats:
    return np.array(as_floats([np.asarray(bound).item()] if _is_one_value(bound) else bound, name))


def as_edges(edges: Any) -> Floats:
    """The checked edges of a set of brackets."""
    cuts = as_floats(edges, "edges")
    if len(cuts) < 2 or not (cuts[1:] > cuts[:-1]).all():
        raise ValueError(
            f"edges must be two or more increasing numbers; got [{list_values(cuts, 30)}]. "
            "Use -inf or inf for an open end."
        )
    return cuts


def as_bounds(bounds: Any) -> tuple[float, float]:
    """The checked range of an outcome. None, for the pair or for one side, is no limit."""
    pair = as_floats([None, None] if bounds is None else bounds, "bounds")
    if len(pair) != 2 or pair[0] >= pair[1]:
        raise ValueError(f"bounds must be (lowest, highest), in that order; got {bounds!r}.")
    return float(np.fmax(pair[0], -np.inf)), float(np.fmin(pair[1], np.inf))


def _columns(table: Any, name: str) -> list[pd.Series]:
    frame = as_frame(table)
    if frame is None and np.ndim(table) != 2:
        return [as_series(table, name)]
    return [column for _, column in (pd.DataFrame(table) if frame is None else frame).items()]


def _split_letters(column: pd.Series, count: int) -> list[pd.Series]:
    letters = column.astype("string").str.strip()
    if (wrong := (letters.str.len() > count).fillna(False).to_numpy(bool)).any():
        raise ValueError(
            f"With {count} bids a row, one column of answers must hold up to {count} letters, "
            f"such as 'yn'; got {list_values(letters[wrong].unique())} in {describe_rows(wrong)}."
        )
    return [letters.str[position] for position in range(count)]


def _yes_or_no(column: pd.Series) -> Floats:
    codes, distinct = pd.factorize(column)
    known: dict[Any, float] = {**_ANSWERS, "1": 1.0, "0": 0.0, 1: 1.0, 0: 0.0, "": np.nan}
    keys = [value.strip().lower() if isinstance(value, str) else value for value in distinct]
    if unknown := [code for code, key in enumerate(keys) if key not in known]:
        raise ValueError(
            f"answers must be yes/no, y/n, True/False or 1/0; got {list_values(distinct[unknown])} "
            f"in {describe_rows(np.isin(codes, unknown))}. Mark non-answers as missing."
        )
    return np.array([*(known[key] for key in keys), np.nan])[codes]
