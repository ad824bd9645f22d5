"""Build a design matrix from its terms, without ever writing out a long factor's indicators."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array

from ...arrays import Floats, Positions
from ...numerics.matrix import Indicators, Matrix

LONG_FACTOR = 50  # columns, from which a sparse design keeps a factor as codes
_LARGEST_MATRIX = 2**30  # cells made by expanding factors: 8 GiB
_MOST_SPARSE_COLUMNS = 1_000_000


class OneHot(NamedTuple):
    """Indicator columns: the one that each row uses, or ``width`` for none."""

    codes: Positions
    width: int


Part = Floats | OneHot  # an array has shape (n, k)


def treatment_coding(n_levels: int, baseline: bool) -> csr_array:
    """A row for each level, with a column for each but, if there is a ``baseline``, the first."""
    return eye_array(n_levels, n_levels - baseline, k=-int(baseline), format="csr")


def code_rows(coding: csr_array, codes: Any) -> Part:
    """The rows of a factor's ``coding`` at each row's level."""
    entries, width = np.diff(coding.indptr), coding.shape[1]
    if (entries > 1).any() or (coding.data != 1).any():
        return coding.toarray()[codes]
    column = np.full(len(entries), width)
    column[entries > 0] = coding.indices
    return OneHot(column[codes], width)


def assemble(terms: Iterable[Sequence[Part]], n_rows: int, n_columns: int, sparse: bool) -> Any:
    """The matrix whose terms are the products of their parts' columns, the first varying fastest.

    Any columns after theirs are zero. With ``sparse``, long factors make it a ``Matrix``.
    """
    pieces: list[Any] = []
    start = 0
    for parts in terms:
        places = places_of(parts, start)
        pieces += _multiply(parts, places) if places.size else []
        start += places.size
    long = [each for each in pieces if sparse and len(each[0]) >= LONG_FACTOR]
    is_dense = np.ones(n_columns, dtype=bool)
    for columns, *_ in long:
        is_dense[columns] = False
    dense, place = np.zeros((n_rows, is_dense.sum()), order="F"), is_dense.cumsum() - 1
    for columns, codes, numbers in pieces:
        if codes is None:
            dense[:, place[columns[0]]] = _product(numbers)
        elif is_dense[columns[0]]:
            rows = np.flatnonzero(codes < len(columns))
            dense[rows, place[columns][codes[rows]]] = _product(numbers)[rows] if numbers else 1.0
    blocks = [Indicators(c, codes, np.array(_product(x)) if x else None) for c, codes, x in long]
    return Matrix(dense, np.flatnonzero(is_dense), tuple(blocks)) if blocks else dense


def places_of(parts: Sequence[Part], start: int = 0) -> Positions:
    """The columns of a product, with an axis for each of its parts."""
    widths = [part.width if isinstance(part, OneHot) else part.shape[1] for part in parts]
    return start + np.arange(prod(widths)).reshape(widths, order="F")


def _multiply(parts: Sequence[Part], places: Any) -> Iterator[tuple[Positions, Any, list[Floats]]]:
    """For each choice of one column from every numeric part: where the product's columns go, the
    one that each row uses (None without a factor), and the numbers to multiply."""
    factors = [part for part in parts if isinstance(part, OneHot)]
    codes: Any
    codes, width = factors[0] if factors else (None, 1)
    for factor in factors[1:]:
        used = (codes < width) & (factor.codes < factor.width)
        codes = np.where(used, codes + width * factor.codes, width * factor.width)
        width *= factor.width
    choices: list[Any] = [
        [slice(None)] if isinstance(p, OneHot) else range(p.shape[1]) for p in parts
    ]
    for at in product(*choices):
        numbers = [p[:, j] for p, j in zip(parts, at, strict=True) if not isinstance(p, OneHot)]
        yield np.ravel(places[at], order="F"), codes, numbers


def _product(numbers: list[Floats]) -> Floats:
    return prod(numbers[1:], start=numbers[0])


def refuse_oversized(n_rows: int, widths: Mapping[Any, int], sparse: bool) -> None:
    """Refuse, before any memory is spent, factors whose indicators would not fit in it."""
    if sum(widths.values()) > (_MOST_SPARSE_COLUMNS if sparse else _LARGEST_MATRIX / n_rows):
        name = max(widths, key=widths.__getitem__)
        limit = f"{_MOST_SPARSE_COLUMNS:,} columns" if sparse else f"8 GiB in {n_rows:,} rows"
        raise ValueError(
            f"The term {name!r} needs {widths[name]:,} columns, which passes the limit of {limit}. "
            "Leave it out, or merge its rare levels."
        )
