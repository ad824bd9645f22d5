"""The report of a fit, for terminals and notebooks."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

LONG_TERM = 30  # coefficients


class ChiSquared(NamedTuple):
    """A test statistic, its degrees of freedom and its p-value."""

    statistic: float
    df: int
    pvalue: float


@dataclass(frozen=True)
class FoldedTerm:
    """A term whose ``rows`` of the table print as one line, with the test that all are zero."""

    name: str
    rows: Sequence[int]
    test: str = ""
    description: str = ""  # in place of the number of coefficients
    smooth: tuple[float, float] | None = None  # a smooth's edf and p-value


def fold_long_terms(
    design: Any,
    test: Callable[[list[int]], str] = lambda rows: "",
    start: int = 0,
    prefix: str = "",
) -> list[FoldedTerm]:
    """The design's terms of many coefficients, for ``Summary.folded``.

    Its coefficients, with any intercept first, begin at the row ``start`` of the table. ``test``
    takes a term's rows, and returns their ``joint_test`` or, where there is none, "".
    """
    folded = []
    for term, columns in design.columns_by_term().items():
        if len(columns) >= LONG_TERM and term not in (curve.name for curve in design.smooths):
            rows = [start + design.intercept + j for j in columns]
            folded.append(FoldedTerm(prefix + term, rows, test(rows)))
    return folded


def joint_test(
    chi_squared: float, n_tested: int, df: float = np.inf, p: float | None = None
) -> str:
    """A joint test in words: chi-squared or, with finite residual degrees of freedom, F.

    ``p`` is a corrected p-value to show in place of that distribution's own.
    """
    from scipy.special import chdtrc, fdtrc

    if not np.isfinite(chi_squared):
        return ""
    if np.isinf(df):
        name, value, own = f"chi2({n_tested})", chi_squared, chdtrc(n_tested, chi_squared)
    else:
        value = chi_squared / n_tested
        name, own = f"F({n_tested}, {_format(float(df), 'df')})", fdtrc(n_tested, df, value)
    p = own if p is None else p
    return f"{name} = {value:.2f}, p {'< 0.001' if p < 0.001 else f'= {p:.3f}'}"


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, facts about the fit, a table with one row a term, and notes.

    ``summary.table`` is a data frame with the numbers at full precision. It has every level of
    a long factor, which prints as one line.
    """

    title: str
    facts: Mapping[str, str]
    table: pd.DataFrame
    notes: Sequence[str] = ()
    folded: Sequence[FoldedTerm] = ()

    def _cells(self) -> list[list[str]]:
        """The header and the lines. A folded term's line has one wide cell after its name."""
        header, lines = ["", *map(str, self.table.columns)], {}
        shown = np.ones(len(self.table), dtype=bool)
        for term in self.folded:
            shown[list(term.rows)] = False
            text = term.description or f"{len(term.rows):,} coefficients, in .table"
            lines[term.rows[0]] = [term.name, f"{text}; {term.test}" if term.test else text]
        rows = self.table[shown].itertuples(name=None)
        for place, (name, *row) in zip(np.flatnonzero(shown).tolist(), rows, strict=True):
            lines[place] = [str(name), *map(_format, row, header[1:])]
        return [header, *(lines[place] for place in sorted(lines))]

    def __repr__(self) -> str:
        cells = self._cells()
        full = [row for row in cells if len(row) == len(cells[0])]
        widths = [max(map(len, column)) for column in zip(*full, strict=True)]
        widths[0] = max(len(row[0]) for row in cells)
        rows = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        rule = "-" * len(rows[0])
        indent = max(map(len, self.facts), default=0) + 2
        facts = [f"{name + ':':<{indent}}{value}" for name, value in self.facts.items()]
        notes = [textwrap.fill(note, max(len(rule), 78)) for note in self.notes]
        return "\n".join([self.title, *facts, rule, rows[0], rule, *rows[1:], rule, *notes])

    def _repr_html_(self) -> str:
        left = ' style="text-align:left"'
        header, *body = [[as_html(cell) for cell in row] for row in self._cells()]
        facts = "".join(
            f"<tr><th{left}>{as_html(name)}</th><td{left}>{as_html(value)}</td></tr>"
            for name, value in self.facts.items()
        )
        heads = "".join(f"<th>{cell}</th>" for cell in header)
        rows = ""
        for term, *cells in body:
            wide = f' colspan="{len(header) - 1}"{left}' if len(cells) < len(header) - 1 else ""
            rows += f"<tr><th{left}>{term}</th>{''.join(f'<td{wide}>{c}</td>' for c in cells)}</tr>"
        notes = "".join(f"<p>{as_html(note)}</p>" for note in self.notes)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{as_html(self.title)}</b></p>'
            f"<table>{facts}</table>"
            f"<table><thead><tr>{heads}</tr></thead><tbody>{rows}</tbody></table>{notes}</div>"
        )


def as_html(text: str) -> str:
    # An element of its own keeps MathJax from pairing the dollar signs of "$10 to $20".
    return escape(text).replace("$", "<span>$</span>")


def _format(value: Any, column: str) -> str:
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    if column == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if column == "df":
        return f"{value:.0f}" if value >= 100 else f"{value:.1f}".removesuffix(".0")
    if column == "R-hat":
        return f"{value:.3f}"
    if column in ("t", "z"):
        return f"{value:.2f}"
    return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e10 else f"{value + 0.0:.5g}"


def tail_labels(level: float) -> list[str]:
    """Column names for the two ends of an interval, such as "2.5%" and "97.5%"."""
    return [f"{50 * (1 - level):.6g}%", f"{50 * (1 + level):.6g}%"]


def wald_limits(estimate: Any, std_error: Any, df: Any, level: float) -> tuple[Any, Any]:
    """Confidence limits from Student's t; an infinite ``df`` gives the normal."""
    from scipy.special import stdtrit

    if np.ndim(df) == 1 and len(df) and np.all(df == df[0]):
        df = df[0]  # a quantile costs far more than the rest
    margin = std_error * stdtrit(df, (1 + level) / 2)
    return estimate - margin, estimate + margin


def correction_note(factor: Any) -> list[str]:
    """A note, if a small-sample correction multiplies some standard error markedly."""
    return [
        f"For p-values and intervals, the standard errors are multiplied by up to "
        f"{np.max(factor, initial=1):.2f}. small_sample=False turns this correction off."
    ] * bool(np.max(factor, initial=1) > 1.05)


def wald_table(
    estimate: pd.Series,
    std_error: pd.Series,
    df: Any,
    level: float,
    factor: Any = 1.0,
    as_z: bool = False,
) -> pd.DataFrame:
    """Estimates with errors, tests against zero and confidence limits.

    Tests and limits take the errors times ``factor``. A ``df`` for each row gets a column. With
    ``as_z``, the statistic shown is the uncorrected one, and the degrees of freedom are not shown.
    """
    from scipy.special import stdtr

    z = estimate / std_error.where(std_error > 0)
    is_z, t = as_z or np.all(np.isinf(df)), z / factor
    limits = wald_limits(estimate, std_error * factor, df, level)
    columns = {"estimate": estimate, "std error": std_error, **({"z": z} if is_z else {"t": t})}
    if np.ndim(df) and not is_z:
        columns["df"] = np.where(std_error > 0, df, np.nan)
    columns["p"] = 2 * stdtr(df, -t.abs())
    return pd.DataFrame(columns | dict(zip(tail_labels(level), limits, strict=True)))
