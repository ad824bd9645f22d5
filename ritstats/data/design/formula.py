"""The right of a formula.

formulaic parses it and supplies the contrasts. The matrix is built here, a term at a time, since
formulaic's is built a column at a time, which takes seconds for a factor of many levels.
"""

from collections.abc import Collection, Mapping
from copy import copy
from functools import lru_cache, reduce
from itertools import compress
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import SimpleFormula
from formulaic.parser.types import Factor, Term
from formulaic.transforms.contrasts import Contrasts, CustomContrasts
from scipy.sparse import csr_array

from ...arrays import Floats, Positions
from ..messages import list_values
from .base import Design
from .expressions import as_factor_values, as_numbers, evaluate, spans_intercept, stored_memory
from .matrices import Part, assemble, code_rows, places_of, refuse_oversized, treatment_coding
from .parsing import (
    explained,
    factors_of,
    is_name,
    is_offset,
    logical_variables,
    may_read_other_rows,
    offset_argument,
    parse,
    variables_of,
)
from .table import Table
from .transforms import AsFactor, Counts
from .variables import (
    Columns,
    RowNamer,
    learn_levels,
    level_codes,
    read_covariates,
    read_like_before,
    whole_if_possible,
)

_STORED = ("variables", "columns", "factors", "unrepeatable")


class _Product(NamedTuple):
    """Columns of a term: a number times some factors, each with or without its first column."""

    scale: float
    factors: tuple[tuple[str, bool], ...]


class FormulaDesign(Design):
    """The design that a formula states. Columns in ``skip`` are left out of a ``.``."""

    def __init__(
        self, formula: str, frame: pd.DataFrame, intercept: bool, skip: Collection[Any] = ()
    ) -> None:
        parsed = parse(formula, [name for name in frame.columns if name not in skip])
        side = getattr(parsed, "rhs", parsed)
        if not isinstance(side, SimpleFormula):
            raise ValueError(
                f"{formula!r} has parts split by |; give one list of terms. A random effect needs "
                "parentheses, as in y ~ x + (1 | g)."
            )
        self.formula = formula
        self.side = [t for t in side if not is_offset(t) and (intercept or str(t) != "1")]
        self.offsets: list[Factor] = [offset_argument(term) for term in side if is_offset(term)]
        self.intercept = any(str(term) == "1" for term in self.side)
        self.variables = variables_of(side, frame.columns)
        self.stated = self.variables  # a part of this design needs them all to parse the formula
        self.logical = logical_variables(side)
        self.learned = False
        self.factors: list[str] = []  # the variables that are text or categorical
        self.unrepeatable: list[str] = []  # terms whose value in a row depends on other rows
        self.levels = {}
        self.memory: dict[str, Any] = {}
        self.codings: dict[tuple[str, bool], tuple[list[str], csr_array]] = {}
        self.products: dict[str, list[_Product]] = {}  # by term, as are the widths
        self.widths: dict[str, int] = {}

    def stored(self) -> dict[str, Any]:
        """What ``restore`` needs beside the formula, in plain containers and arrays."""
        return {
            "fields": {name: getattr(self, name) for name in _STORED},
            "terms": [str(term) for term in self.side],
            "transforms": self.memory,
            "levels": {name: list(levels) for name, levels in self.levels.items()},
        }

    def restore(self, stored: Mapping[str, Any]) -> None:
        """Take the levels and transforms of a saved design with the same formula."""
        vars(self).update({name: stored["fields"][name] for name in _STORED}, learned=True)
        if "terms" in stored:  # a "." left out the weights and clusters, which are not known here
            self.side = [term for term in self.side if str(term) in stored["terms"]]
        self.levels = {name: pd.Index(levels) for name, levels in stored["levels"].items()}
        self.memory = stored_memory(factors_of(self.side), stored["transforms"])

    def bare_variables(self) -> list[Any]:
        """The columns that enter only as a term of their own."""
        is_bare = [len(term.factors) == 1 and is_name(term.factors[0]) for term in self.side]
        others = [term for term, bare in zip(self.side, is_bare, strict=True) if not bare]
        inside = variables_of(others, self.variables)
        own = variables_of(list(compress(self.side, is_bare)), self.variables)
        return [name for name in own if name not in inside]

    def without(self, bare: Collection[Any]) -> "FormulaDesign":
        """The design of the other terms, before it is learned."""
        rest = copy(self)
        rest.side = [t for t in self.side if not set(variables_of([t], self.variables)) & set(bare)]
        rest.variables = [name for name in self.variables if name not in bare]
        return rest

    def columns_by_term(self) -> dict[str, list[int]]:
        ends = np.cumsum(list(self.widths.values()), dtype=int)
        terms = zip(self.widths.items(), ends, strict=True)
        return {term: list(range(end - width, end)) for (term, width), end in terms}

    def terms_inside_others(self) -> set[str]:
        return {str(a) for a in self.side for b in self.side if set(a.factors) < set(b.factors)}

    def coding(self, term: str) -> pd.DataFrame | None:
        match self.products.get(term):
            case [_Product(_, [(code, reduced)])] if code in self.levels:
                return pd.DataFrame(self.codings[code, reduced][1].toarray(), self.levels[code])
        return None

    def count_levels(self, variable: Any) -> int:
        coded = [factor for factor in factors_of(self.side) if factor.expr in self.levels]
        own = [f for f in coded if variable in self._reads(f)]
        return max((len(self.levels[factor.expr]) for factor in own), default=0)

    def baseline(self, variable: Any) -> Any:
        for factor in factors_of(self.side):
            if (factor.expr, True) in self.codings and self._reads(factor) == [variable]:
                unused = np.diff(self.codings[factor.expr, True][1].indptr) == 0
                return self.levels[factor.expr][unused.argmax()] if unused.sum() == 1 else None
        return None

    def by_level(
        self, variable: Any, levels: Any, values: Columns, n_rows: int, name_rows: RowNamer
    ) -> list[tuple[Any, Any, Positions]] | None:
        own = [factor for factor in factors_of(self.side) if variable in self._reads(factor)]
        if any(self._reads(factor) != [variable] for factor in own):
            return None
        others, found, start = [f for f in factors_of(self.side) if f not in own], [], 0
        sides = []
        for factors, given, count in (
            (own, {variable: levels}, len(levels)),
            (others, values, n_rows),
        ):
            evaluated = self._evaluate(factors, self._as_series(given), name_rows)
            sides.append((evaluated, self._parts(evaluated, count, name_rows), count))
        for product in (each for products in self.products.values() for each in products):
            is_partner = [code not in sides[0][0] for code, _ in product.factors]
            parts = [
                sides[k][1](*factor) for k, factor in zip(is_partner, product.factors, strict=True)
            ]
            places = places_of(parts, start).transpose(np.argsort(is_partner, kind="stable"))
            matrices = []
            for side, constant in enumerate((1.0, float(product.scale))):
                count, chosen = (
                    sides[side][2],
                    [p for p, k in zip(parts, is_partner, strict=True) if k == side],
                )
                chosen.append(np.full((count, 1), constant))
                matrices.append(assemble([chosen], count, places_of(chosen).size, self.sparse))
            found.append(
                (matrices[0], matrices[1], places.reshape(matrices[0].shape[1], -1, order="F"))
            )
            start += places.size
        return found

    def _reads(self, factor: Factor) -> list[str]:
        return variables_of([Term([factor])], self.variables)

    def part(self, variable: Any) -> Design:
        part, places = copy(self), self.columns_by_term()
        part.side = [t for t in self.side if variable in variables_of([t], self.variables)]
        terms = [str(term) for term in part.side]
        part.intercept, part.offsets = False, []
        part.variables = variables_of(part.side, self.variables)
        part.products = {term: self.products[term] for term in terms}
        part.widths = {term: self.widths[term] for term in terms}
        part.columns = [self.columns[j] for term in terms for j in places[term]]
        return part

    def read(self, table: Table) -> Columns:
        frame = table.need_frame("A formula")
        if self.learned:
            return read_like_before(frame, self.variables, self.factors)
        return read_covariates(frame, self.variables, [f.expr for f in factors_of(self.side)])

    def learn(
        self, values: Columns, n_rows: int, name_rows: RowNamer, counts: Counts = None
    ) -> Floats:
        self.factors = [name for name, c in values.items() if isinstance(c, pd.Categorical)]
        data = self._as_series(values)
        found = self._evaluate(factors_of(self.side), data, name_rows, counts)
        matrix = self._build(found, n_rows, name_rows)
        found |= self._evaluate(self.offsets, data, name_rows, counts)
        suspects = filter(may_read_other_rows, factors_of(self.side) + self.offsets)
        self.unrepeatable = [
            factor.expr
            for factor in suspects
            if not self._is_rowwise(factor, found[factor.expr], data, n_rows, name_rows)
        ]
        self.learned = True
        return matrix

    def encode(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Floats:
        if self.unrepeatable:
            raise ValueError(
                f"The term {list_values(self.unrepeatable)} depends on the other rows, so it would "
                "mean something else in new data. Use center() or scale(), which remember the "
                "fitted rows, or compute it as a column."
            )
        found = self._evaluate(factors_of(self.side), self._as_series(values), name_rows)
        return self._build(found, n_rows, name_rows)

    def offset(self, values: Columns, n_rows: int, name_rows: RowNamer) -> Floats:
        total = np.zeros(n_rows)
        for code, value in self._evaluate(self.offsets, self._as_series(values), name_rows).items():
            term = f"offset({code})"
            if (
                as_factor_values(value)
                or (numbers := as_numbers(value, code, n_rows)[1]).size != n_rows
            ):
                raise ValueError(f"The term {term} must be one number for each row.")
            total += _finite(numbers, term, name_rows)[:, 0]
        return total

    def _as_series(self, values: Columns) -> dict[str, pd.Series]:
        data = {name: pd.Series(column, name=name, copy=False) for name, column in values.items()}
        flags = [name for name in self.logical & set(data) if data[name].isin([0, 1]).all()]
        return data | {name: data[name].astype(bool) for name in flags}

    def _evaluate(
        self, factors: list[Factor], data: Any, name_rows: RowNamer, counts: Counts = None
    ) -> dict[str, Any]:
        return {f.expr: evaluate(f, data, self.memory, name_rows, counts) for f in factors}

    def _build(self, found: dict[str, Any], n_rows: int, name_rows: RowNamer) -> Floats:
        part_of = self._parts(found, n_rows, name_rows)

        def parts_of(product: _Product) -> list[Part]:
            scale = [] if product.scale == 1 else [np.full((n_rows, 1), float(product.scale))]
            return [part_of(*factor) for factor in product.factors] + scale

        terms = (parts_of(each) for products in self.products.values() for each in products)
        return assemble(terms, n_rows, len(self.columns), self.sparse)

    def _parts(self, found: dict[str, Any], n_rows: int, name_rows: RowNamer) -> Any:
        """A function from a factor, and whether it loses its first column, to its columns."""
        factors = {code: each for code in found if (each := as_factor_values(found[code]))}
        codes = {code: self._codes(code, each, name_rows) for code, each in factors.items()}
        numbers = {c: as_numbers(v, c, n_rows) for c, v in found.items() if c not in factors}
        for code, (_, values) in numbers.items():
            if code not in self.variables:  # the columns themselves have been checked
                _finite(values, code, name_rows)

        def names_of(code: str, reduced: bool) -> list[str]:
            if code in numbers:
                return numbers[code][0][reduced:]
            with explained(code):
                coding = _code_levels(code, factors[code].contrasts, self.levels[code], reduced)
            self.codings[code, reduced] = coding
            return coding[0]

        def part_of(code: str, reduced: bool) -> Part:
            if code in numbers:
                return numbers[code][1][:, int(reduced) :]
            return code_rows(self.codings[code, reduced][1], codes[code])

        if not self.products:
            self._lay_out(
                {code for code in found if spans_intercept(found[code])}, names_of, n_rows
            )
        return part_of

    def _codes(self, code: str, factor: AsFactor, name_rows: RowNamer) -> Any:
        values = pd.Categorical(factor.data)
        if (lacking := values.codes < 0).any():
            raise _not_finite(code, name_rows(lacking))
        if code not in self.levels and factor.levels is not None:
            self.levels[code] = pd.Index(factor.levels)
        elif code not in self.levels:
            name = getattr(factor.data, "name", None) or code
            self.levels[code] = whole_if_possible(learn_levels(values, name))
        return level_codes(values, self.levels[code], code, name_rows)

    def _lay_out(self, spanning: set[str], names_of: Any, n_rows: int) -> None:
        """Decide each term's columns, once it is known which of its parts are factors."""
        terms = tuple(tuple((f.expr, f.eval_method) for f in term.factors) for term in self.side)
        layout = zip(map(str, self.side), _full_rank(terms, frozenset(spanning)), strict=True)
        products = {term: found for term, found in layout if term != "1"}
        parts = {part for found in products.values() for each in found for part in each.factors}
        names = {part: names_of(*part) for part in parts}
        widths = {
            term: sum(prod(len(names[part]) for part in each.factors) for each in found)
            for term, found in products.items()
        }
        refuse_oversized(
            n_rows, {term: width for term, width in widths.items() if width > 1}, self.sparse
        )
        columns = [
            name
            for found in products.values()
            for each in found
            for name in reduce(_pair_names, [names[part] for part in each.factors])
        ]
        # A factor with one level has no column. It gets a constant one, for the fit to name.
        columns += [term for term, width in widths.items() if not width]
        if self.learned and columns != self.columns:
            raise ValueError(
                f"The formula now gives the columns {list_values(columns)}, but the fit had "
                f"{list_values(self.columns)}. Use the version of formulaic of that fit."
            )
        self.products, self.widths, self.columns = products, widths, columns

    def _is_rowwise(
        self, factor: Factor, value: Any, data: Any, n_rows: int, name_rows: RowNamer
    ) -> bool:
        """Whether the factor keeps its values when rows are evaluated alone or in halves."""

        def as_array(value: Any, n_rows: int) -> Any:
            if coded := as_factor_values(value):
                return np.asarray(coded.data, dtype=object)[:, None]
            return as_numbers(value, factor.expr, n_rows)[1]

        whole = as_array(value, n_rows)
        ranks = pd.factorize(whole[:, 0], sort=True)[0]
        extremes = int(ranks.argmin()), int(ranks.argmax())
        for rows in [slice((n_rows + 1) // 2), *(slice(row, row + 1) for row in extremes)]:
            few = {name: column.iloc[rows].reset_index(drop=True) for name, column in data.items()}
            expected = whole[rows]
            try:
                part = as_array(evaluate(factor, few, self.memory, name_rows), len(expected))
            except ValueError:
                return False
            is_float = part.dtype.kind == expected.dtype.kind == "f"
            if not (np.allclose(part, expected, atol=0) if is_float else (part == expected).all()):
                return False
        return True


@lru_cache(maxsize=64)
def _full_rank(terms: tuple[Any, ...], spanning: frozenset[str]) -> list[list[_Product]]:
    """Each term's products, as formulaic chooses them for two made-up rows."""
    literal, lookup = Factor.EvalMethod.LITERAL, Factor.EvalMethod.LOOKUP
    stand_ins = [
        Term(Factor(code, eval_method=how if how is literal else lookup) for code, how in term)
        for term in terms
    ]
    rows = {
        code: pd.Categorical([0, 1]) if code in spanning else [0.0, 1.0]
        for term in terms
        for code, how in term
        if how is not literal
    }
    built = SimpleFormula(stand_ins, _ordering="none").get_model_matrix(pd.DataFrame(rows, [0, 1]))
    return [
        [
            _Product(each.scale, tuple((f.factor.expr, f.reduced) for f in each.factors))
            for each in term.scoped_terms
        ]
        for term in built.model_spec.structure
    ]


def _code_levels(
    code: str, contrasts: Any, levels: pd.Index, reduced: bool
) -> tuple[list[str], csr_array]:
    """A factor's column names, and their values at each level."""
    if contrasts is None or (reduced and len(levels) == 1):
        names = [f"{code}[{'T.' * reduced}{level}]" for level in levels[reduced:]]
        return names, treatment_coding(len(levels), reduced)
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    contrasts = contrasts if isinstance(contrasts, Contrasts) else CustomContrasts(contrasts)
    arguments = list(levels), reduced
    style, fields = (
        contrasts.get_factor_format(*arguments),
        contrasts.get_coding_column_names(*arguments),
    )
    matrix = csr_array(contrasts.get_coding_matrix(*arguments, sparse=True), dtype=float)
    if matrix.shape[0] != len(levels):
        raise ValueError(f"The contrasts of {code} need a row for each of {list_values(levels)}.")
    return [style.format(name=code, field=field) for field in fields], matrix


def _pair_names(first: list[str], second: list[str]) -> list[str]:
    return [f"{a}:{b}" for b in second for a in first]


def _finite(values: Floats, term: str, name_rows: RowNamer) -> Floats:
    if not (finite := np.isfinite(values)).all():
        raise _not_finite(term, name_rows(np.asarray(~finite.all(axis=1))))
    return values


def _not_finite(term: str, rows: str) -> ValueError:
    return ValueError(
        f"The term {term!r} has no finite value in {rows}. Change the term, or remove those rows."
    )
