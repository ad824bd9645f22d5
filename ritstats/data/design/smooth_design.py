"""The right of a formula that has smooths: its other terms, then each smooth's basis.

A smooth's columns are either straight, and then as free as any covariate, or they bend, and then
carry a penalty. A straight column that the earlier terms already span is left out, so ``x + s(x)``
and ``s(x) + te(x, z)`` are identified.
"""

import ast
from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype
from scipy import sparse
from scipy.sparse.linalg import splu

from ...arrays import Floats, Mask, Positions
from ...numerics.matrix import Matrix
from .base import Design
from .formula import FormulaDesign
from .matrices import refuse_oversized
from .parsing import is_name, syntax, variables_of
from .smooth_terms import OWN_TERM, SmoothTerm, has_smooths, read_smooth
from .splines import Spline, tensor_columns, tensor_roughness
from .table import Table
from .transforms import Counts
from .variables import Columns, RowNamer

_MOST_COLUMNS = 2000
_SPANNED = 1e-11  # the share of a column's sum of squares below which the others explain it


@dataclass(frozen=True)
class Curve:
    """One smooth function: a smooth term, at one level of its ``by`` if that is a factor.

    Attributes
    ----------
    name : str
    splines : list of Spline
        One for each variable.
    centre : array
        The mean of each of the splines' products in the fitted rows; 0 for the constant.
    kept : mask
        The products that are columns of the design.
    level : label or None
    """

    name: str
    term: SmoothTerm
    splines: list[Spline]
    centre: Floats
    kept: Mask
    level: Any = None

    @property
    def columns(self) -> list[str]:
        return [f"{self.name}[{j + 1}]" for j in range(np.count_nonzero(self.kept))]

    @property
    def roughness(self) -> Floats:
        """The diagonals of its penalties, with a row for each variable."""
        return tensor_roughness(self.splines)[:, self.kept]

    def basis(self, inputs: list[Floats]) -> Floats:
        """Its columns at some values of its variables, without the ``by``."""
        return (tensor_columns(self.splines, inputs) - self.centre)[:, self.kept]


def smooth_terms_of(design: FormulaDesign) -> list[Any]:
    """The terms of a parsed formula that call a smooth."""
    return [
        t for t in design.side if any(not is_name(f) and has_smooths(f.expr) for f in t.factors)
    ]


class SmoothDesign(Design):
    """A ``FormulaDesign`` with smooths. ``grouped`` columns have effects outside this design."""

    def __init__(
        self, plain: FormulaDesign, frame: pd.DataFrame, grouped: Collection[Any] = ()
    ) -> None:
        found = smooth_terms_of(plain)
        if mixed := [term for term in found if len(term.factors) > 1]:
            raise ValueError(f"Cannot read {mixed[0]}. {OWN_TERM}")
        trees = {str(term): syntax(term.factors[0].expr) for term in found}
        self.stated = [read_smooth(text, tree.body, names) for text, (tree, names) in trees.items()]
        if len({(frozenset(term.inputs), term.by) for term in self.stated}) < len(self.stated):
            raise ValueError(f"The formula has one smooth twice: {', '.join(trees)}. Remove one.")
        plain.side = [term for term in plain.side if term not in found]
        self.plain, self.grouped = plain, grouped
        self.variables, self.intercept = plain.variables, plain.intercept
        self.levels, self.offsets = plain.levels, plain.offsets
        codes = dict.fromkeys(code for term in self.stated for code in _codes(term))
        self.inputs = {
            code: FormulaDesign(f"~ 0 + {_as_term(code, frame)}", frame, False) for code in codes
        }
        self.smooths: list[Curve] = []

    def columns_by_term(self) -> dict[str, list[int]]:
        found, start = self.plain.columns_by_term(), len(self.plain.columns)
        for curve in self.smooths:
            found[curve.name] = list(range(start, start := start + len(curve.columns)))
        return found

    def terms_inside_others(self) -> set[str]:
        codes = {
            curve.name: {*curve.term.names, curve.term.by_name} - {""} for curve in self.smooths
        }
        inner = set().union(*codes.values()) & set(self.plain.columns_by_term())
        inner |= {name for name, own in codes.items() if any(own < each for each in codes.values())}
        return self.plain.terms_inside_others() | inner

    def coding(self, term: str) -> pd.DataFrame | None:
        return self.plain.coding(term)

    def count_levels(self, variable: Any) -> int:
        return max(each.count_levels(variable) for each in (self.plain, *self.inputs.values()))

    def baseline(self, variable: Any) -> Any:
        return self.plain.baseline(variable)

    def by_level(
        self, variable: Any, levels: Any, values: Any, n_rows: int, name_rows: RowNamer
    ) -> list[tuple[Any, Any, Positions]] | None:
        if self.smooths:
            return None
        return self.plain.by_level(variable, levels, values, n_rows, name_rows)

    def offset(self, values: Any, n_rows: int, name_rows: RowNamer) -> Floats:
        return self.plain.offset(values, n_rows, name_rows)

    def part(self, variable: Any) -> Design:
        part: Any = copy(self)
        part.plain, part.intercept, part.offsets = self.plain.part(variable), False, []
        part.stated = [
            term
            for term in self.stated
            if any(variable in self.inputs[code].variables for code in _codes(term))
        ]
        part.smooths = [curve for curve in self.smooths if curve.term in part.stated]
        part.inputs = {code: self.inputs[code] for term in part.stated for code in _codes(term)}
        designs = part.plain, *part.inputs.values()
        part.variables = list(dict.fromkeys(name for each in designs for name in each.variables))
        part.columns = part.plain.columns + [name for c in part.smooths for name in c.columns]
        return part

    def read(self, table: Table) -> Columns:
        if not self.plain.learned:
            for each in self.inputs.values():  # which refuses numbers that were typed as text
                each.read(table)
        return self.plain.read(table)

    def learn(
        self, values: Columns, n_rows: int, name_rows: RowNamer, counts: Counts = None
    ) -> Any:
        for each in self.inputs.values():
            each.sparse = True  # until the size has been checked
        inputs = {c: d.learn(values, n_rows, name_rows, counts) for c, d in self.inputs.items()}
        splines = [self._splines(term, inputs) for term in self.stated]
        self._refuse_oversized(splines, n_rows)
        self._add_main_effects()
        self.plain.sparse = self.sparse
        plain = self.plain.learn(values, n_rows, name_rows, counts)
        curves, blocks = [], []
        for term, own in zip(self.stated, splines, strict=True):
            columns = tensor_columns(own, [inputs[code][:, 0] for code in term.inputs])
            centre = columns.mean(axis=0) if counts is None else counts @ columns / counts.sum()
            centre[0] = 0
            columns -= centre
            for name, level, times in self._levels(term, inputs):
                kept = np.ones(len(centre), dtype=bool)
                kept[0] = term.by is not None and level is None
                curves.append(Curve(name, term, own, centre, kept, level))
                blocks.append((columns, times))
        self.smooths = self._without_spanned(curves, blocks, plain)
        self.columns = self.plain.columns + [name for c in self.smooths for name in c.columns]
        return self._joined(plain, blocks)

    def encode(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Any:
        inputs = {
            code: each.encode(values, n_rows, name_rows) for code, each in self.inputs.items()
        }
        blocks = []
        for term in self.stated:
            first = next(curve for curve in self.smooths if curve.term == term)
            columns = tensor_columns(first.splines, [inputs[code][:, 0] for code in term.inputs])
            columns -= first.centre
            blocks += [(columns, times) for *_, times in self._levels(term, inputs)]
        return self._joined(self.plain.encode(values, n_rows, name_rows), blocks)

    def _splines(self, term: SmoothTerm, inputs: dict[str, Any]) -> list[Spline]:
        """Knots at evenly spaced quantiles of each variable's distinct values, as in mgcv."""
        found = []
        for code, k in zip(term.inputs, term.knots, strict=True):
            if self.inputs[code].levels or inputs[code].shape[1] != 1:
                raise ValueError(
                    f"In {term.label}, {code} must be one number for each row. Enter a factor as a "
                    f"term of its own, or write s(x, by={code}) for a curve in each of its levels."
                )
            if (count := len(distinct := np.unique(inputs[code]))) < 3:
                raise ValueError(
                    f"In {term.label}, {code} takes only {count} value{'s' * (count > 1)}, which "
                    "cannot show a curve. Enter it as a plain term, or as the by= of a smooth."
                )
            places = np.linspace(0, count - 1, min(k, count, _MOST_COLUMNS + 1))
            found.append(Spline.through(np.interp(places, np.arange(count), distinct)))
        if term.by and not self.inputs[term.by].levels and inputs[term.by].shape[1] != 1:
            raise ValueError(f"In {term.label}, by={term.by} must be one factor or one number.")
        return found

    def _refuse_oversized(self, splines: list[list[Spline]], n_rows: int) -> None:
        widths = {}
        for term, own in zip(self.stated, splines, strict=True):
            copies = len(self.inputs[term.by].columns) if term.by else 1
            name = term.label + f" by {term.by}" * bool(term.by)
            widths[name] = copies * prod(len(spline.knots) for spline in own)
        if sum(widths.values()) > _MOST_COLUMNS:
            name = max(widths, key=widths.__getitem__)
            raise ValueError(
                f"The smooths pass the limit of {_MOST_COLUMNS:,} coefficients, and {name} has the "
                "most. Lower its k=, or merge the levels of its by=."
            )
        refuse_oversized(n_rows, widths, sparse=False)

    def _add_main_effects(self) -> None:
        """Curves are centred, so without their factor they would all share one level."""
        side = self.plain.side
        for by in (self.inputs[term.by] for term in self.stated if term.by):
            present = {*variables_of(side, self.variables), *self.grouped}
            if by.levels and not present.issuperset(by.variables):
                side += by.side

    def _levels(self, term: SmoothTerm, inputs: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
        """Each of a term's curves: its name, its level, and what multiplies it in each row."""
        if term.by is None:
            yield term.label, None, None
            return
        design, matrix = self.inputs[term.by], Matrix.of(inputs[term.by]).toarray()
        levels = next(iter(design.levels.values()), [None])
        for name, level, times in zip(design.columns, levels, matrix.T, strict=True):
            yield f"{term.label}:{name}", level, times

    def _without_spanned(self, curves: list[Curve], blocks: list[Any], plain: Any) -> list[Curve]:
        # Among levels it is the first that yields, as a factor's baseline does.
        order = sorted(
            range(len(curves)),
            key=lambda j: (len(_codes(curves[j].term)), self.stated.index(curves[j].term), -j),
        )
        places = [
            (j, column)
            for j in order
            for column in np.flatnonzero(
                curves[j].kept & ~tensor_roughness(curves[j].splines).any(0)
            )
        ]
        straight = np.array([_times(blocks[j][0][:, column], blocks[j][1]) for j, column in places])
        sizes = (straight**2).sum(axis=1)
        left = _residuals(Matrix.of(plain), self.intercept, straight.T)
        products = left.T @ left
        kept = [curve.kept.copy() for curve in curves]
        for i, (j, column) in enumerate(places):
            if products[i, i] > _SPANNED * sizes[i]:
                products -= np.outer(products[i], products[i] / products[i, i])
            else:
                kept[j][column] = False
        return [replace(curve, kept=own) for curve, own in zip(curves, kept, strict=True)]

    def _joined(self, plain: Any, blocks: list[Any]) -> Any:
        matrix, added = Matrix.of(plain), len(self.columns) - plain.shape[1]
        start = matrix.dense.shape[1]
        dense = np.empty((len(matrix), start + added), order="F")
        dense[:, :start] = matrix.dense
        for curve, (columns, times) in zip(self.smooths, blocks, strict=True):
            for column in np.flatnonzero(curve.kept):
                dense[:, start], start = _times(columns[:, column], times), start + 1
        places = np.append(matrix.dense_columns, plain.shape[1] + np.arange(added))
        return Matrix(dense, places, matrix.blocks) if matrix.blocks else dense


def _residuals(matrix: Matrix, intercept: bool, values: Floats) -> Floats:
    """What least squares on a matrix, which may lack full rank, leaves of some columns."""
    dense = matrix.dense - matrix.dense.mean(axis=0) * intercept
    dense = np.column_stack([np.ones((len(dense), int(intercept))), dense])
    if dense.shape[1] + len(matrix.blocks) == 0:
        return values
    if matrix.blocks:
        dense = sparse.hstack([dense, *(block.adder(None)[:-1].T for block in matrix.blocks)])
    gram = sparse.csc_array(dense.T @ dense)
    gram += sparse.diags_array(1e-13 * gram.diagonal() + 1e-300)
    return values - dense @ splu(gram, "MMD_AT_PLUS_A", 0).solve(dense.T @ values)


def _codes(term: SmoothTerm) -> list[str]:
    return [*term.inputs, *filter(None, [term.by])]


def _as_term(code: str, frame: pd.DataFrame) -> str:
    """Python code as one term of a formula. Truth values make a factor, with a curve for each."""
    is_flag = is_bool_dtype(frame.dtypes.to_dict().get(code.strip("`"), float))
    if is_flag or isinstance(syntax(code)[0].body, ast.Compare):
        return f"C({code})"
    is_column = code.isidentifier() or (code.count("`") == 2 and code[0] == code[-1] == "`")
    return code if is_column else f"{{{code}}}"


def _times(column: Floats, times: Floats | None) -> Floats:
    return column if times is None else column * times
