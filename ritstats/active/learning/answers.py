"""The rows and answers that a learner is given, checked so that no answer lands on another row."""

from collections.abc import Mapping, Set, ValuesView
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Positions
from ...data.design import Table
from ...data.frames import as_frame
from ...data.intervals import Intervals
from ...data.messages import check_choice, list_values
from ...data.order import labels_of
from ...data.target import as_intervals
from ..features import index_of
from ..result import Selection
from ..rows import read_positions

_FROM_A_SHEET = 'teach(sheet["id"], sheet["answer"], by="label")'
_YES_OR_NO = {"true", "false", "yes", "no", "y", "n"}


def _key(value: Any) -> Any:
    """A label in a form that survives a spreadsheet, where "007" can come back as 7.0."""
    text = str(value).strip()
    try:
        return number if (number := Decimal(text)).is_finite() else text
    except InvalidOperation:
        return text.removesuffix(" 00:00:00")


class RowNames:
    """Finds the rows of a pool that numbers or labels name."""

    def __init__(self, table: Table) -> None:
        self.table, self.index = table, index_of(table)

    @cached_property
    def _by_key(self) -> dict[Any, int]:
        found: dict[Any, int] = {}
        for position, key in enumerate(map(_key, self.index)):
            found[key] = -1 if key in found else position  # a repeated label names no one row
        return found

    def by_label(self, names: Any) -> Positions:
        """The position of each label, and -1 where it is not that of exactly one row."""
        names = pd.Index(list(names), tupleize_cols=False)
        if self.index.is_unique and (found := self.index.get_indexer(names)).min(initial=0) >= 0:
            return found
        return np.array([self._by_key.get(_key(name), -1) for name in names], np.intp)

    def by_position(self, names: Any) -> Positions:
        """Each name as a position, and -1 where it cannot be one."""
        keys = (name if type(name) in (int, np.intp) else _key(name) for name in names)
        numbers = [-1 if isinstance(key, str) else key for key in keys]
        n = len(self.index)
        return np.array([int(x) if 0 <= x < n and x == int(x) else -1 for x in numbers], np.intp)

    def read(
        self, rows: Any, by: str | None, asked: list[Positions], labels: Any = None
    ) -> Positions:
        """Positions, from a mask, a selection, positions or labels.

        Where numbers could be either, the evidence is ``asked`` (the pending rows in order, then
        all that were ever asked) and ``labels``, the index of the answers.
        """
        check_choice("by", by, [None, "position", "label"])
        if rows is None or isinstance(rows, Selection) or getattr(rows, "ndim", 1) > 1:
            return read_positions(rows, self.table, "rows")
        names = list(rows) if pd.api.types.is_list_like(rows) else [rows]
        if all(isinstance(name, bool | np.bool_) for name in names):
            return read_positions(rows, self.table, "rows")
        positions = self.by_position(names)
        if by is None and np.array_equal(positions, asked[0][: len(names)]):
            return positions
        labelled = positions if by == "position" else self.by_label(names)
        is_position, is_label = positions.min() >= 0, labelled.min() >= 0
        if by is None and is_label and not is_position:
            # Text is a label. A number past the last position may as well be a slip.
            is_text = not all(isinstance(_key(name), Decimal) for name in names)
            by = "label" if is_text or np.isin(labelled, asked[1]).all() else None
        if by == "label":
            if not is_label:
                raise ValueError(
                    f"rows has {list_values(np.array(names, object)[labelled < 0])}, which the "
                    "index of X does not hold exactly once. Correct the labels, or give positions."
                )
            return labelled
        if not is_position:
            raise ValueError(
                f"rows has {list_values(np.array(names, object)[positions < 0])}, but the "
                f"positions in X are 0 to {len(self.index) - 1}. For labels of its index, pass "
                'by="label".'
            )
        if by is None and is_label and not np.array_equal(positions, labelled):
            confirmed = isinstance(labels, pd.Index) and not _is_default(labels)
            confirmed = confirmed and self.index[positions].equals(labels)
            if not (confirmed or _look_like_positions(rows, positions, labelled, asked)):
                raise ValueError(
                    f"rows has {list_values(names)}, which name different rows of X as labels of "
                    'its index than as positions. Pass by="label" if they come from X.index, or '
                    'by="position" if they come from query. Nothing was recorded.'
                )
        return read_positions(positions, self.table, "rows")

    def read_answers(
        self, rows: Any, answers: Any, by: str | None, asked: list[Positions]
    ) -> tuple[Positions, Intervals]:
        """The positions of ``rows``, and one answer for each."""
        if isinstance(rows, set | frozenset):
            raise ValueError("A set has no order in which to pair the answers. Give a list.")
        found = self.read(rows, by, asked, getattr(answers, "index", None))
        given = as_answers(answers, len(found))
        if len(given) != len(found):
            raise ValueError(f"There are {len(found):,} rows but {len(given):,} answers.")
        if len(found):
            self._check_no_row_column(answers, found, given)
            self._check_pairing(rows, found, given, asked[0])
        if given.missing.any():
            raise ValueError(
                f"The answer is missing for {self.table.name_rows(found[given.missing])}, so none "
                "was recorded. Teach the others, and skip() a row that cannot be answered."
            )
        return found, given

    def _check_pairing(self, rows: Any, found: Positions, answers: Intervals, pending: Any) -> None:
        """Refuse answers whose index suggests that they belong to other rows than ``found``."""
        own = answers.index
        if own is None or own.equals(self.index[found]):
            return
        beside = rows if isinstance(rows, pd.Index) else labels_of(rows)
        if beside is not None and own.equals(beside):  # two columns of one sheet
            return
        labelled, positions = self.by_label(own), self.by_position(own)
        if _is_default(own):
            # A sheet that was sorted and read again has such an index, and so has one that was not.
            if len(own) == 1 or not np.array_equal(pending[np.isin(pending, found)], found):
                return
            fault = "does not say which row each answers, and a sheet may have been sorted"
        elif np.array_equal(labelled, found):
            return
        elif np.array_equal(positions, found):
            if labelled.min() < 0:
                return
            fault = (
                "holds the positions of these rows, which are the labels of other rows in X, as "
                "after y[rows] or y.loc[rows] in place of y.iloc[rows]"
            )
        elif beside is not None and own.isin(beside).all():
            fault = "is that of rows, but in another order"
        elif set(found) in (set(labelled), set(positions)):
            fault = "names these rows in another order"
        elif self.table.frame is not None and labelled.min() >= 0:
            fault = "names other rows of X"
        else:
            return
        raise ValueError(
            f"The index of answers {fault}. Nothing was recorded. Take the rows from the same "
            f"table as the answers, as in {_FROM_A_SHEET}, where the ids are labels of X.index. If "
            "you are sure that the answers are in the order of rows, pass answers.to_numpy()."
        )

    def _check_no_row_column(self, given: Any, found: Positions, answers: Intervals) -> None:
        """Refuse a sheet whose column of row names would be read as a bound."""
        if (frame := as_frame(given)) is None or frame.shape[1] != 2:
            return
        for name, bounds in zip(frame.columns, (answers.lower, answers.upper), strict=True):
            named = set(self.by_label(bounds)), set(self.by_position(bounds))
            if name not in ("lower", "upper") and set(found) in named:
                raise ValueError(
                    f"Two columns of answers are read as bounds, but {name!r} names the rows. "
                    f'Use {_FROM_A_SHEET}; or, if they are bounds, name them "lower" and "upper".'
                )


def _is_default(index: pd.Index) -> bool:
    return index.equals(pd.RangeIndex(len(index)))


def _look_like_positions(
    rows: Any, positions: Positions, labelled: Positions, asked: list[Positions]
) -> bool:
    for expected in asked:
        as_positions, as_labels = (np.isin(each, expected).sum() for each in (positions, labelled))
        if as_positions or as_labels:
            return as_positions > as_labels
    # None was asked. These are the types in which NumPy, select and query give positions.
    return isinstance(rows, range | np.ndarray | np.integer) and np.asarray(rows).dtype.kind in "iu"


def as_answers(answers: Any, count: int | None = None) -> Intervals:
    """Answers as a person lists them for ``count`` rows, or in any form of a target."""
    target = answers if count is None else _as_target(answers, count)
    if isinstance(target, Intervals):
        return target
    frame = as_frame(target)
    cells = np.asarray(target if frame is None else frame, object).flat
    if any(_is_yes_or_no(cell) for cell in cells):
        raise ValueError(
            "An answer of yes or no, or True or False, needs its threshold. For answers to "
            '"is it above this amount?", pass rs.Intervals.from_bids(thresholds, answers). If 1 '
            "and 0 are the values of the outcome, pass them as numbers."
        )
    return as_intervals(target)


def _is_yes_or_no(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _YES_OR_NO
    return isinstance(cell, bool | np.bool_)


def _as_target(answers: Any, count: int) -> Any:
    """Answers as a person lists them, in a form that is read as a target."""
    if isinstance(answers, Intervals):
        return answers
    if isinstance(answers, Set) or (
        isinstance(answers, Mapping) and set(answers) != {"lower", "upper"}
    ):
        raise ValueError(
            "Answers are paired with rows in order, so give them as a list. For a dict by "
            "position, use teach(answers.keys(), answers.values())."
        )
    if isinstance(answers, Mapping):
        return Intervals(answers["lower"], answers["upper"])
    if isinstance(answers, ValuesView):
        answers = list(answers)
    elif not pd.api.types.is_list_like(answers):
        answers = [np.asarray(answers).item()]
    elif isinstance(answers, tuple) and len(answers) == 2:
        if count == 1 and not any(map(pd.api.types.is_list_like, answers)):
            answers = [answers]  # one row's (lower, upper)
        elif all(np.ndim(end) and not isinstance(end, tuple | list) for end in answers):
            raise ValueError(
                "A tuple of two arrays could be the two bounds or two answers. For bounds, pass "
                "rs.Intervals(lower, upper)."
            )
    if isinstance(answers, list) and any(
        isinstance(each, tuple | list | pd.Interval) for each in answers
    ):
        return [_as_pair(each) for each in answers]
    return answers


def _as_pair(answer: Any) -> Any:
    if isinstance(answer, pd.Interval):
        return answer.left, answer.right
    return answer if pd.api.types.is_list_like(answer) else (answer, answer)
