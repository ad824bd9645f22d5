"""Build a design matrix from blocks of columns, with factors held sparse until the last step."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.sparse import csr_array, eye_array

from ...arrays import Floats

Block = Any  # an (n, k) array, or a csr_array

_LARGEST_MATRIX = 2**30  # cells made by expanding factors: 8 GiB


def indicators(n_levels: int, baseline: bool) -> csr_array:
    """A row for each level, with a column for each but, if there is a ``baseline``, the first."""
    return eye_array(n_levels, n_levels - baseline, k=-int(baseline), format="csr")


def interact(first: Block, second: Block) -> Block:
    """The product of each pair of columns, with those of ``first`` varying fastest."""
    (n_rows, width), height = first.shape, second.shape[1]
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return (second[:, :, None] * first[:, None, :]).reshape(n_rows, height * width)
    first, second = csr_array(first), csr_array(second)
    paired = first[_row_of_entries(second)]  # a row of the first for each entry of the second
    repeats = np.diff(paired.indptr)
    values = paired.data * np.repeat(second.data, repeats)
    columns = paired.indices + np.repeat(second.indices * width, repeats)
    return csr_array((values, columns, paired.indptr[second.indptr]), (n_rows, height * width))


def _row_of_entries(block: csr_array) -> Any:
    return np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))


def assemble(blocks: Iterable[Block], n_rows: int, n_columns: int) -> Floats:
    """The blocks side by side. Any columns after them are zero."""
    matrix, start = np.zeros((n_rows, n_columns), order="F"), 0
    for block in blocks:
        if isinstance(block, np.ndarray):
            matrix[:, start : start + block.shape[1]] = block
        else:
            matrix[_row_of_entries(block), start + block.indices] = block.data
        start += block.shape[1]
    return matrix


def refuse_oversized(n_rows: int, widths: Mapping[Any, int]) -> None:
    """Refuse, before any memory is spent, factors whose indicators would not fit in it."""
    if n_rows * sum(widths.values()) > _LARGEST_MATRIX:
        name = max(widths, key=widths.__getitem__)
        raise ValueError(
            f"The term {name!r} needs {widths[name]:,} columns, and in {n_rows:,} rows they would "
            "pass the limit of 8 GiB. Leave it out, or merge its rare levels."
        )
