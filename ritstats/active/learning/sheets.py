"""A batch as a spreadsheet, and its answers read back by each row's label."""

import re
from collections.abc import Mapping
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Positions
from ...data.bids import read_yes_or_no
from ...data.frames import as_floats, as_frame, select_columns
from ...data.messages import list_values
from ...extras import require
from ...files import create
from .answers import Answer, as_answers, is_yes_or_no
from .parser import Parser
from .row_names import RowNames, label_key

_OWN = ("id", "threshold", "answer")
_FORMULA = r"\s*[-=+@']"
# Spreadsheets make dates of "1-2" and "MAR1", and keep 15 digits of a number.
_FRAGILE_ID = r"(?i)(?!\d{1,15}$)(\d|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\w*\W?\d)"


def make_sheet(questions: pd.DataFrame, given: Any, names: RowNames, columns: Any) -> pd.DataFrame:
    """The rows of the questions, each under a label that names it alone."""
    if not len(rows := questions["position"].to_numpy()):
        raise ValueError("No row is pending, so there is no batch. Call query or ask first.")
    ids = [label if isinstance(label, int | float) else str(label) for label in questions.index]
    if (unclear := names.by_label(ids) != rows).any():
        raise ValueError(
            "A sheet comes back by the index of X, where several rows would have the label "
            f"{list_values(questions.index[unclear])}. Give each row a label of its own."
        )
    if isinstance(given, pd.DataFrame):
        shown = given.iloc[rows].reset_index(drop=True)
    else:  # a sparse matrix has nothing to show
        shown = pd.DataFrame(given[rows] if isinstance(given, np.ndarray) else None).add_prefix("x")
    if columns is None:
        shown = shown.loc[:, [all(map(_is_readable, cells)) for _, cells in shown.items()]]
    else:
        shown = pd.DataFrame(select_columns(shown, list(np.atleast_1d(columns).tolist())))
    shown = shown.rename(columns=lambda name: f"{name} (X)" if _folded(name) in _OWN else name)
    sheet = pd.concat([pd.DataFrame({"id": ids}), shown], axis=1)
    if questions["threshold"].notna().any():
        sheet["threshold"] = questions["threshold"].to_numpy()
    return sheet.assign(answer=None)


def _is_readable(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) or isinstance(cell, PathLike)


def _folded(name: Any) -> str:
    return str(name).strip().lower()


def _is_excel(path: Path) -> bool:
    if path.suffix.lower() not in (".xlsx", ".csv"):
        raise ValueError(f"A sheet is an .xlsx or a .csv file; got {path.name!r}.")
    return path.suffix.lower() == ".xlsx"


def write_sheet(sheet: pd.DataFrame, path: Path) -> None:
    """Write a new file, in which no text can be taken for a formula."""
    if path.exists():
        raise FileExistsError(
            f"{path} exists, and may hold answers. Read them with teach_sheet, and give the next "
            "batch a file of its own."
        )
    content, cells = BytesIO(), sheet.astype(object)
    if _is_excel(path):
        require("xlsxwriter", "sheets")
        # Excel has no time zones, and keeps 15 digits of a number.
        cells = cells.map(lambda cell: str(cell) if _is_beyond_excel(cell) else cell)
        options = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
        with pd.ExcelWriter(content, "xlsxwriter", engine_kwargs=options) as writer:
            cells.to_excel(writer, sheet_name="batch", index=False, freeze_panes=(1, 1))
            page, last = writer.sheets["batch"], sheet.shape[1] - 1
            page.autofit()
            # As text, "10-20" does not become a date.
            page.set_column(last, last, 20, writer.book.add_format({"num_format": "@"}))
    else:
        cells = cells.map(_guarded).rename(columns=_guarded)
        cells["id"] = [f"'{x}" if re.match(_FRAGILE_ID, str(x)) else x for x in cells["id"]]
        cells.to_csv(content, index=False, encoding="utf-8-sig")
    create(path, content.getvalue())


def _is_beyond_excel(cell: Any) -> bool:
    return bool(getattr(cell, "tzinfo", None)) or (isinstance(cell, int) and abs(cell) >= 10**15)


def _guarded(cell: Any) -> Any:
    return (
        f"'{cell}" if isinstance(cell, str | PathLike) and re.match(_FORMULA, str(cell)) else cell
    )


def read_sheet(
    sheet: Any,
    names: RowNames,
    typed: Parser,
    asked: Mapping[int, float | None],
    least: Mapping[int, float],
) -> tuple[Positions, list[Answer], Positions]:
    """The rows with answers, those answers, and the rows to skip.

    ``asked`` has the thresholds, and ``least`` the lower bounds of the rows that have replied.
    """
    frame = _read_frame(sheet).rename(columns=lambda n: _folded(n) if _folded(n) in _OWN else n)
    ids, cells = (each.astype(object) for each in select_columns(frame, ["id", "answer"]).values())
    is_filled = (cells.notna() & (cells.map(_folded) != "")).to_numpy(bool)
    rows, cells = _find_rows(ids[is_filled], names), cells[is_filled].to_numpy()
    if (is_date := np.array([hasattr(cell, "strftime") for cell in cells], bool)).any():
        raise ValueError(
            f"The answer is a date in {names.table.name_rows(rows[is_date])}, as when a "
            'spreadsheet misreads "10-20". Type it as "10 to 20". Nothing was recorded.'
        )
    thresholds = np.array([asked.get(row) for row in rows.tolist()], float)
    if "threshold" in frame:
        column = select_columns(frame, ["threshold"])["threshold"]
        thresholds = as_floats(column, "The column 'threshold'")[is_filled]
    declining = ["skip", *np.atleast_1d(np.array(typed.options.get("na_values", []), object))]
    keys = {label_key(_folded(each)) for each in declining}
    is_declined = np.array([label_key(_folded(cell)) in keys for cell in cells], bool)
    is_reply = np.array([is_yes_or_no(cell) or cell in (0, 1, "0", "1") for cell in cells], bool)
    is_reply &= np.isfinite(thresholds) & ~is_declined
    is_plain = ~(is_reply | is_declined)
    is_two = np.array([cell in (2, "2") for cell in cells], bool) & np.isfinite(thresholds)
    if is_two.any() and not (is_plain & ~is_two).any() and not typed.options.get("labels"):
        raise ValueError(
            f"The answer to a yes/no question is 2 in {names.table.name_rows(rows[is_two])}. If "
            "that is a code, write yes and no. For a value of exactly 2, write =2 or exactly 2. "
            "Nothing was recorded."
        )
    is_digit = is_reply & ~np.array([is_yes_or_no(cell) for cell in cells], bool)
    said = read_yes_or_no(pd.Series(cells[is_reply], dtype=object))
    recorded = np.array([least.get(row) for row in rows[is_reply].tolist()], float)
    is_changed = ~np.isnan(recorded) & ((recorded >= thresholds[is_reply]) != said)
    may_be_amount = (is_plain & np.isfinite(thresholds)).any() or is_digit[is_reply][
        is_changed
    ].any()
    if "threshold" not in frame and is_digit.any() and may_be_amount:
        raise ValueError(
            f"The 1 or 0 in {names.table.name_rows(rows[is_digit])} could be an amount, or the "
            "answer to its yes/no question. Write yes and no, or =1 and =0. Nothing was recorded."
        )
    answers = list(map(Answer.to_question, thresholds[is_reply].tolist(), said == 1))
    # Blanks in the other places let an error name each row as the sheet has it.
    listed = np.full(len(frame), None, object)
    listed[places := np.flatnonzero(is_filled)[is_plain]] = cells[is_plain]
    given, texts = as_answers(listed, typed.for_rows(rows))
    answers += [Answer(given.lower[i], given.upper[i], text=texts[i]) for i in places]
    names.refuse_missing(rows[is_plain][given.missing[places]])
    return np.r_[rows[is_reply], rows[is_plain]], answers, rows[is_declined]


def _read_frame(sheet: Any) -> pd.DataFrame:
    if not isinstance(sheet, str | PathLike):
        if (frame := as_frame(sheet)) is None:
            raise TypeError(f"sheet must be a path or a frame; got {type(sheet).__name__}.")
        return frame.reset_index() if frame.index.name == "id" and "id" not in frame else frame
    options: dict[str, Any] = {"dtype": object, "keep_default_na": False}
    if _is_excel(path := Path(sheet).expanduser()):
        require("python_calamine", "sheets")
        return pd.read_excel(path, engine="calamine", **options)
    try:
        # Without a header, a line with too many cells is an error, as after an unquoted 52,000.
        lines = pd.read_csv(path, encoding="utf-8-sig", header=None, **options)
    except (UnicodeDecodeError, pd.errors.ParserError, pd.errors.EmptyDataError) as error:
        raise ValueError(
            f'Cannot read {path} as "CSV UTF-8": {str(error).strip()}. Save it in that form, or '
            "pass pd.read_csv(path, sep=..., encoding=...) in place of the path."
        ) from error
    return pd.DataFrame(lines.to_numpy()[1:], columns=lines.iloc[0].tolist(), dtype=object)


def _find_rows(ids: pd.Series, names: RowNames) -> Positions:
    rows = names.by_label([x.removeprefix("'") if isinstance(x, str) else x for x in ids])
    rows = np.where(rows < 0, names.by_label(ids), rows)
    if (rows < 0).any():
        raise ValueError(
            f"The sheet has answers for the id {list_values(ids[rows < 0].tolist())}, which the "
            "index of X does not hold exactly once. Correct those ids. Nothing was recorded."
        )
    return rows
