"""A finished table, as text, HTML, LaTeX and Word. No user's text is ever read as markup."""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..extras import require
from ..files import replacing
from ..summary import as_html
from .layout import Row

File = str | PathLike[str]
# maketables passes text into LaTeX as it is. Brackets and stars would be read as the options of a
# line break before them, and the empty groups stop ligatures such as -- and ?`.
_LATEX = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"{{{sign}}}" for sign in "[]*"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "−": "$-$"}
_LATEX |= {"-": "-{}", "'": "'{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
_LATEX |= {"≈": r"$\approx$", "≠": r"$\neq$", "∞": r"$\infty$"}
# pdfLaTeX has Greek letters only as symbols. Whole Greek words are left to another engine.
_GREEK_SYMBOL = re.compile("(?<![Ά-ώ])[α-ξπρσ-ωΓΔΘΛΞΠΣΦΨΩ](?![Ά-ώ])")
_PAGE_POINTS, _EMU_PER_POINT, _LETTER_EMS, _MOST_LETTERS = 432, 12_700, 0.52, 28
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")  # XML refuses most


@dataclass(frozen=True, repr=False)
class ModelTable:
    """What ``rs.table`` returns. It shows itself in a notebook and prints as text."""

    headers: Sequence[tuple[str, str]]
    sections: Sequence[Sequence[Row]]
    notes: Sequence[str]
    caption: str | None

    def to_frame(self) -> pd.DataFrame:
        """The cells as text. A standard error has a row of its own, with a blank label."""
        lines = [line for section in self.sections for line in _lines(section)]
        columns = [" ".join(filter(None, header)) for header in self.headers]
        return pd.DataFrame([line[1:] for line in lines], [line[0] for line in lines], columns)

    def to_html(self, path: File | None = None) -> str:
        """The table as a fragment of HTML, which is also written to ``path`` if that is given."""
        rule, body = "border-top:1px solid", ""
        for number, block in enumerate(self._blocks(_html)):
            for place, (label, *cells) in enumerate(block):
                tag = "td" if number else "th"
                body += f'<tr style="background:none;{rule * (place == 0)}">'
                body += f'<{tag} style="text-align:left;padding:1px 8px">{label}</{tag}>'
                style = "text-align:center;padding:1px 8px"
                body += (
                    "".join(f'<{tag} style="{style}">{cell}</{tag}>' for cell in cells) + "</tr>"
                )
        caption = f"<caption>{_html(self.caption)}</caption>" if self.caption else ""
        html = (
            '<div class="tex2jax_ignore mathjax_ignore">'
            '<table style="border-collapse:collapse;border-bottom:1px solid">'
            f"{caption}{body}</table><p><small>{_html(' '.join(self.notes))}</small></p></div>"
        )
        return _saved(html.encode("ascii", "xmlcharrefreplace").decode(), path)

    def to_latex(self, path: File | None = None, *, label: str | None = None) -> str:
        """The table in LaTeX, which is also written to ``path`` if that is given.

        The document needs the packages booktabs, makecell and threeparttable. With a
        caption, or a ``label`` to refer to, the table is a float.
        """
        if label is not None and not re.fullmatch(r"[\w:.\-]+", label, re.ASCII):
            raise ValueError(f"label may hold letters, digits and _ : . - only; got {label!r}.")
        made = self._made(_latex, _latex_cell, tab_label=label)
        # With a set width the columns are equally wide, and a long cell drops out of line.
        style = {"tab_width": None, "tabcolsep": "7pt"}
        return _saved(made.make("tex", tex_style=style) + "\n", path)

    def to_docx(self, path: File) -> None:
        """Write the table to a new Word document."""
        # maketables makes all columns equally wide, and Word then breaks numbers across lines.
        letters = [min(length, _MOST_LETTERS) + 2 for length in self._widths()]
        size = max(min(int(_PAGE_POINTS / _LETTER_EMS / sum(letters)), 11), 7)
        style = {"font_size_pt": size, "notes_font_size_pt": min(size, 9)}
        document = self._made(_plain, _with_minus).make("docx", docx_style=style)
        (table,) = document.tables
        for column, count in zip(table.columns, letters, strict=True):
            column.width = round(_PAGE_POINTS * _EMU_PER_POINT * count / sum(letters))
            for cell in column.cells[:-1]:  # the last row is the notes
                cell.width = column.width
        with replacing(Path(path)) as file:
            document.save(file)

    def _blocks(self, write: Callable[[str], str]) -> list[list[list[str]]]:
        return [_lines(each, write) for each in [[Row("", list(self.headers))], *self.sections]]

    def _widths(self) -> list[int]:
        lines = (line for block in self._blocks(str) for line in block)
        return [max(map(len, column)) for column in zip(*lines, strict=True)]

    def _made(self, text: Callable[[str], str], cell: Callable[[str], str], **options: Any) -> Any:
        def stacked(lines: tuple[str, str], write: Callable[[str], str]) -> str:
            return "\n".join(write(line) for line in lines if line)

        rows = [(number, row) for number, section in enumerate(self.sections) for row in section]
        frame = pd.DataFrame(
            [[stacked(lines, cell) for lines in row.cells] for _, row in rows],
            pd.MultiIndex.from_tuples([(number, text(row.label)) for number, row in rows]),
            [stacked(header, text) for header in self.headers],
        )
        caption = text(self.caption) if self.caption else None
        return require("maketables", "tables").MTable(
            frame, text(" ".join(self.notes)), caption, rgroup_display=False, **options
        )

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        first, *widths = self._widths()
        rule = "-" * (first + sum(widths) + 3 * len(widths))
        text = [self.caption] if self.caption else []
        for block in self._blocks(_plain):
            lines = ([label.ljust(first), *map(str.center, own, widths)] for label, *own in block)
            text += [rule, *("   ".join(line).rstrip() for line in lines)]
        return "\n".join([*text, rule, *textwrap.wrap(" ".join(self.notes), max(len(rule), 78))])


def _lines(section: Sequence[Row], write: Callable[[str], str] = str) -> list[list[str]]:
    lines = []
    for label, cells in section:
        upper, lower = zip(*cells, strict=True)
        lines += [[label, *upper], *[["", *lower]] * any(lower)]
    return [list(map(write, line)) for line in lines]


def _plain(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def _html(text: str) -> str:
    return as_html(_plain(text))


def _latex(text: str) -> str:
    return _GREEK_SYMBOL.sub(_greek, _plain(text).translate(str.maketrans(_LATEX)))


def _greek(letter: re.Match[str]) -> str:
    name = unicodedata.name(letter[0]).split()[-1].lower().replace("lamda", "lambda")
    return f"$\\{name.title() if letter[0].isupper() else name}$"


def _with_minus(text: str) -> str:
    return re.sub(r"(?<!\w)-(?=\d|inf)", "−", _plain(text))


def _latex_cell(text: str) -> str:
    """With true minus signs, and raised stars that take no room, so that the digits line up."""
    number, stars = text.rstrip("*"), len(text) - len(text.rstrip("*"))
    number = _latex(_with_minus(number))
    return number + rf"\rlap{{$^{{{'*' * stars}}}$}}" * bool(stars)


def _saved(text: str, path: File | None) -> str:
    if path is not None:
        with replacing(Path(path)) as file:
            file.write(text.encode())
    return text
