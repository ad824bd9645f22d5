"""Read a column of typed brackets: the decisions that need the whole column."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions
from .digits import group_by_pattern, pattern_of, to_numbers
from .messages import check_number, describe_rows, list_values
from .wording import COMMON_UNITS, Amount, Reading, Style, StyleError, read_pattern, tidy

_MOST_LISTED = 50
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = rf"\d-{_MONTH}\b|\b{_MONTH}-\d|\d{{4}}-\d\d-\d\d|\d/\d+/\d\d"


@dataclass(frozen=True)
class _Group:
    """The distinct values that share one pattern."""

    reading: Reading
    members: Positions
    digits: np.ndarray

    @property
    def amounts(self) -> list[Amount]:
        return [amount for amount in (self.reading.low, self.reading.high) if amount]

    def starts_with_zero(self, amount: Amount) -> Mask:
        return self.digits[:, amount.start] == ord("0")


class _Column:
    """A column's distinct values, with the means to name the rows that hold some of them."""

    def __init__(self, column: pd.Series) -> None:
        self.index = column.index
        self.codes, distinct = pd.factorize(column)
        self.values = np.asarray(distinct, dtype=object)
        self.is_number = np.full(len(distinct), distinct.dtype.kind in "fiu")
        if not self.is_number.any() and pd.api.types.infer_dtype(self.values) != "string":
            self.is_number[:] = [isinstance(v, Real) and type(v) is not bool for v in self.values]
            self.values = np.where(self.is_number, self.values, [str(v) for v in self.values])

    def describe(self, members: Any) -> str:
        """The values with their counts, commonest first, and the rows that hold them."""
        members = np.unique(members)
        counts = np.bincount(self.codes + 1, minlength=len(self.values) + 1)[members + 1]
        shown = np.argsort(-counts, kind="stable")[:_MOST_LISTED]
        items = [f"{self.values[members[k]]!r} ({counts[k]:,})" for k in shown]
        items += [f"and {len(members) - len(shown):,} more"] * (len(members) > len(shown))
        return f"{', '.join(items)}, in {describe_rows(np.isin(self.codes, members), self.index)}"


def read_brackets(
    values: pd.Series,
    na_values: Any,
    decimal: str | None,
    thousands: str | None,
    close_gaps: bool,
    dilution: float | None,
) -> tuple[Floats, Floats, Any]:
    """The bounds of each row, and the closed side that the wording implies."""
    if dilution is not None:
        check_number("dilution", dilution, 1, above=True)
    style, column = _read_style(decimal, thousands), _Column(values)
    listed = na_values if pd.api.types.is_list_like(na_values) else [na_values]
    absent = {tidy(str(value)) for value in listed if value is not None} | {""}
    groups = _read_groups(column, absent, style, dilution is not None)
    if decimal is None and thousands is None:
        _refuse_ambiguous_marks(column, groups)
    m_is_million = any(g.reading.currencies or any(a.power for a in g.amounts) for g in groups)
    _refuse_mixed_units(column, groups, m_is_million)
    _refuse_doubtful_suffix(column, groups, m_is_million)

    # Rows: lower, upper, and the size of each one's last typed digit. Code -1 reads the NaN.
    table = np.full((4, len(column.values) + 1), np.nan)
    table[:2, np.flatnonzero(column.is_number)] = column.values[column.is_number].astype(float)
    for group in groups:
        table[:, group.members] = _bounds(group, m_is_million)
    lower, upper = table[0], table[1]
    missing_codes = pd.to_numeric(pd.Series(list(absent)), errors="coerce").dropna()
    table[:2, (lower == upper) & np.isin(lower, missing_codes)] = np.nan
    if (backwards := (lower > upper) | (lower == np.inf) | (upper == -np.inf)).any():
        raise ValueError(
            "These brackets run backwards or hold no number: "
            f"{column.describe(np.flatnonzero(backwards))}. Correct them, or list them in "
            "na_values=."
        )
    if dilution is not None:
        _refuse_titres(column)
        _step_down(column, groups, lower, upper, dilution)
    joined = close_gaps and _close_gaps(*table)
    closed = "right" if dilution else "left" if joined else _closed_side(groups, lower, upper)
    return lower[column.codes], upper[column.codes], closed


def _read_style(decimal: str | None, thousands: str | None) -> Style:
    group = thousands if not thousands else tidy(thousands) or " "
    point = decimal or ("," if group == "." else ".")
    group = ("." if point == "," else ",") if group is None else group
    if point not in (".", ",") or group not in {".", ",", " ", "'", ""} - {point}:
        raise ValueError(
            "decimal must be '.' or ',', and thousands a different mark among '.', ',', ' ' and "
            f'"\'"; got decimal={decimal!r} and thousands={thousands!r}.'
        )
    return Style(point, group)


def _read_groups(column: _Column, absent: set[str], style: Style, mic: bool) -> list[_Group]:
    positions = np.flatnonzero(~column.is_number)
    absent_patterns = {pattern_of(text) for text in absent}
    groups: list[_Group] = []
    unreadable, misfits = [], []
    for pattern, rows, digits in group_by_pattern(column.values[positions].tolist()):
        members = positions[rows]
        if pattern in absent_patterns:
            present = np.array([tidy(text) not in absent for text in column.values[members]])
            members, digits = members[present], digits[present]
        if not len(members):
            continue
        try:
            reading = read_pattern(pattern, style, mic)
        except StyleError:
            misfits += list(members)
            continue
        if reading is None:
            unreadable += list(members)
            continue
        groups.append(group := _Group(reading, members, digits))
        for amount in group.amounts:
            if amount.grouped:  # 0,125 is a decimal, whatever the style says
                misfits += list(members[group.starts_with_zero(amount)])
    shared = frozenset.intersection(*[g.reading.units for g in groups] or [frozenset()])
    for group in groups:
        strange = {u for u in group.reading.units - shared - COMMON_UNITS if "/" not in u}
        if strange and group.reading.low is group.reading.high:
            unreadable += list(group.members)
    if unreadable:
        shown = "\n".join(column.values[unreadable[:1000]])
        hint = ""
        if re.search(_DATE, shown, re.IGNORECASE):
            hint = " A spreadsheet may have turned brackets such as 1-2 into dates."
        elif re.search(r"\d ?/ ?\d", shown) and not mic:
            hint = " For a dilution test, pass dilution=2."
        raise ValueError(
            f"Cannot read these as brackets (with their counts): {column.describe(unreadable)}. "
            f"List non-answers in na_values=, or correct them.{hint}"
        )
    if misfits:
        raise ValueError(
            f"These do not fit decimal={style.decimal!r} and thousands={style.thousands!r}, or can "
            f"be split in two ways: {column.describe(misfits)}. Pass the column's own marks as "
            "decimal= and thousands=."
        )
    return groups


def _refuse_ambiguous_marks(column: _Column, groups: list[_Group]) -> None:
    """1.500 is a thousand and a half in much of the world, unless the column shows otherwise."""
    doubtful = []
    for group in groups:
        for amount in group.amounts:
            if amount.power or amount.n_exponent_digits or not amount.n_decimals:
                continue
            is_group_shaped = amount.n_decimals == 3 and 4 <= amount.n_digits <= 6
            if not is_group_shaped or group.starts_with_zero(amount).any():
                return
            doubtful += list(group.members)
    if doubtful:
        raise ValueError(
            f"The point could be a decimal or a thousands mark in {column.describe(doubtful)}. "
            "Pass decimal='.', or thousands='.' with decimal=','."
        )


def _refuse_mixed_units(column: _Column, groups: list[_Group], m_is_million: bool) -> None:
    examples: dict[frozenset[str], Any] = {}
    units: set[str] = set()
    currencies: set[str] = set()
    for group in groups:
        own = group.reading.units - ({"m"} if m_is_million else set())
        units |= own
        currencies |= group.reading.currencies
        if (group.digits != ord("0")).any():  # zero is the same in any unit
            examples.setdefault(own | group.reading.currencies, column.values[group.members[0]])
    shown = list_values(sorted(examples.values(), key=len, reverse=True))
    # "0-1" goes with "2-3 hours", but a bare number beside a rate could be on another scale.
    is_rate = any("/" in unit or unit == "%" for unit in units)
    on_some_only = any(not units <= key for key in examples)
    if len(units) > 1 or len(currencies) > 1 or (on_some_only and (is_rate or m_is_million)):
        raise ValueError(
            f"The column mixes the units {list_values(sorted(units | currencies))} or leaves one "
            f"out, as in {shown}. Give every value one unit, or list non-answers in na_values=."
        )
    if units and currencies and not is_rate:
        raise ValueError(
            f"Cannot tell whether {list_values(units)} multiplies the amounts in {shown}. Remove "
            "it, or write k, m, bn, thousand, million or billion."
        )


def _refuse_doubtful_suffix(column: _Column, groups: list[_Group], m_is_million: bool) -> None:
    """$1-$10K could start at a dollar or at a thousand, unless other rows share their suffix."""
    doubtful = []
    for group in groups:
        low, high = group.reading.low, group.reading.high
        if low and high and _power(high, m_is_million) and not _power(low, m_is_million):
            first, last = (to_numbers(group.digits, amount, 0) for amount in (low, high))
            if ((first > 1) & (first < last)).any():
                return
            doubtful += list(group.members[(first == 1) & (last > 1) & high.has_currency])
    if doubtful:
        raise ValueError(
            f"The suffix may or may not apply to the lower end of {column.describe(doubtful)}. "
            "Write both ends in full, as in '$1-$10,000' or '$1K-$10K'."
        )


def _refuse_titres(column: _Column) -> None:
    """In 1/40, 1/80, 1/160 it is the second number that varies, so it is no second drug."""
    parts = pd.Series(column.values[~column.is_number], dtype=object)
    parts = parts.str.extract(r"([\d.,]+) ?/ ?([\d.,]+)").dropna()
    if parts[0].nunique() == 1 and parts[1].nunique() > 1:
        raise ValueError(
            "These look like titres, not drug combinations: "
            f"{column.describe(np.flatnonzero(~column.is_number)[parts.index])}. Give their "
            "bounds as two columns."
        )


def _power(amount: Amount | None, m_is_million: bool) -> int:
    return 0 if amount is None else 6 if m_is_million and amount.has_m else amount.power


def _bounds(group: _Group, m_is_million: bool) -> Floats:
    """Rows: lower, upper, and the size of each one's last typed digit."""
    low, high = group.reading.low, group.reading.high
    powers: list[Any] = [_power(amount, m_is_million) for amount in (low, high)]
    if low and high and powers[1] and not powers[0]:
        # In 10-20k the suffix serves both ends; in 500-2k it cannot.
        shared = to_numbers(group.digits, low, 0) < to_numbers(group.digits, high, 0)
        powers[0] = np.where(shared, powers[1], 0)
    table = np.full((4, len(group.members)), np.inf)
    table[0] = -np.inf
    for side, (amount, power) in enumerate(zip((low, high), powers, strict=True)):
        if amount:
            table[side] = to_numbers(group.digits, amount, power)
            table[side + 2] = 10.0 ** (power - amount.n_decimals)
    return table


def _step_down(
    column: _Column, groups: list[_Group], lower: Floats, upper: Floats, dilution: float
) -> None:
    """A reading of 8, alone or as ">= 8", says that growth went on at the step below."""
    stepped = lower == upper
    for group in groups:
        stepped[group.members] |= group.reading.high is None and group.reading.closed == "left"
    if (wrong := (stepped & (lower <= 0)) | (upper <= 0)).any():
        raise ValueError(
            f"A concentration must be positive; got {column.describe(np.flatnonzero(wrong))}. "
            "Correct these, or list them in na_values=."
        )
    lower[stepped] /= dilution


def _close_gaps(lower: Floats, upper: Floats, lower_step: Floats, upper_step: Floats) -> bool:
    """Extend each bracket to the next, if that starts one last digit later. True if any moved."""
    ranges = np.flatnonzero(lower < upper)
    if not len(ranges):
        return False
    ordered = ranges[np.argsort(lower[ranges])]
    after = ordered[np.minimum(np.searchsorted(lower[ordered], upper[ranges]), len(ranges) - 1)]
    gap = lower[after] - upper[ranges]
    # A wider gap is a bracket that nobody chose, and must stay.
    joins = (gap > 0) & (gap <= 1.000001 * np.minimum(upper_step[ranges], lower_step[after]))
    upper[ranges[joins]] = lower[after[joins]]
    return bool(joins.any())


def _closed_side(groups: list[_Group], lower: Floats, upper: Floats) -> str | None:
    """What the wording says, provided that brackets which merely touch then share no point."""
    readings = [group.reading for group in groups]
    ranges = lower < upper
    stated = {reading.closed for reading in readings if reading.is_notation}
    if len(stated) == 1:
        return stated.pop()
    # "<5" must not hold a 5 that another row has, nor ">10" a 10.
    needed = set()
    for group in groups:
        reading, at = group.reading, group.members
        if reading.closed == "left" and reading.high and _meet(upper[at], lower):
            needed.add("left")
        elif reading.closed == "right" and reading.low and _meet(lower[at], upper):
            needed.add("right")
    if needed:
        return "neither" if len(needed) == 2 else needed.pop()
    if not _meet(upper[ranges], lower[ranges]):
        return "both"
    return "left" if {reading.closed for reading in readings} - {None} == {"left"} else "right"


def _meet(ends: Floats, others: Floats) -> bool:
    """Whether any value is in both. In a long column the first few usually settle it."""
    ends = ends[~np.isnan(ends)]
    first = pd.Index(ends[:1000]).isin(others[:1000]).any()
    return bool(len(ends) and (first or pd.Index(ends).isin(others).any()))
