"""Tell copies of one observation from distinct observations that happen to be identical.

A join repeats rows, and a flexible model predicts a held-out copy from the copy that it was trained
on. With discrete covariates and brackets, distinct people give identical rows too, and holding all
of those out together would leave a hole in the training data. A frequency weight of m is read as m
identical rows.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ..arrays import Floats, Positions
from ..numerics.matrix import Matrix

# Equal covariates raise the odds of an equal bracket about ninefold when they explain 95% of y.
_ODDS_RATIO_OF_COPIES = 10
_ENOUGH_ROWS = 20


def number_rows(*tables: Any) -> Positions:
    """Number the rows from 0 in order of appearance, alike where they are equal in every table.

    A table is a frame, an array of any shape, a sparse matrix, or a sequence of texts or images.
    """
    n_rows = tables[0].shape[0] if hasattr(tables[0], "shape") else len(tables[0])
    numbers = np.zeros(n_rows, np.intp)
    for key in (key for table in tables for key in _keys(table)):
        codes, values = pd.factorize(key, use_na_sentinel=False)
        numbers = pd.factorize(numbers * len(values) + codes)[0]
        if numbers.max(initial=0) + 1 >= n_rows:
            break
    return numbers


def _keys(table: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        for _, column in table.items():
            yield from _keys(column)
    elif isinstance(table, Matrix):
        yield from _keys(table.dense) if table.dense.size else []
        yield from (key for b in table.blocks for key in (b.codes, b.values) if key is not None)
    elif isinstance(table, pd.Series) and table.dtype != object:
        yield table
    elif isinstance(table, np.ndarray) and table.dtype != object and table.size:
        cells = table.reshape(len(table), -1)
        yield from cells.T[:4]  # one continuous column settles it, without reading the others
        if cells.shape[1] > 4:
            yield np.array([hash(row.tobytes()) for row in cells])
    else:
        yield np.array([_hash(row) for row in (table.tocsr() if issparse(table) else table)])


def _hash(value: Any) -> int:
    if issparse(value):
        return _hash([value.indices, value.data])
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.dtype == object):
        return hash(tuple(map(_hash, value)))
    if np.ndim(value):
        return hash(np.asarray(value).tobytes())
    return hash(repr(value))


def find_observations(
    cell: Positions, outcome: Positions, copies: Floats
) -> tuple[Positions, Floats]:
    """Number each row's observation, and count the observations that each row stands for.

    ``cell`` and ``outcome`` number the distinct covariates and targets, and ``copies`` holds whole
    frequency weights.
    """
    group = number_rows(cell, outcome)
    size = np.bincount(group, copies).astype(float)
    if size.max() == 1:
        return group, copies
    each, is_discrete = _copies_of_everyone(size), cell.max() + 1 < 0.9 * len(size)
    if not (each > 1 and is_discrete) and _are_copies(cell, outcome, size[group], copies):
        return group, np.ones(len(group))
    if each == 1:
        return np.arange(len(group)), copies
    before = pd.Series(copies).groupby(group).cumsum().to_numpy() - copies
    place = np.minimum(before // each, np.maximum(size // each - 1, 0)[group])
    return number_rows(group, place), np.maximum(copies // each, 1)


def _are_copies(cell: Positions, outcome: Positions, identical: Floats, copies: Floats) -> bool:
    """Whether rows with equal covariates have equal targets far more often than other rows do."""
    n, n_distinct = copies.sum(), (copies / identical).sum()
    if n_distinct < min(_ENOUGH_ROWS, np.sqrt(n)):  # a few large groups, such as doses
        return False
    in_cell, in_outcome = np.bincount(cell, copies)[cell], np.bincount(outcome, copies)
    shared = in_cell > 1
    within = np.average((identical[shared] - 1) / (in_cell[shared] - 1), weights=copies[shared])
    overall = in_outcome @ (in_outcome - 1) / (n * (n - 1))
    return bool(within * (1 - overall) > _ODDS_RATIO_OF_COPIES * overall * (1 - within))


def _copies_of_everyone(size: Floats) -> float:
    """The k of a table in which many rows occur k times and hardly any less often, or else 1.

    Chance alone does not do that: where it makes many pairs, it leaves many rows single.
    """
    sizes, n_rows = np.unique(size, return_counts=True)
    is_floor = n_rows >= _ENOUGH_ROWS * (1 + n_rows.cumsum() - n_rows)
    return float(sizes[is_floor.argmax()]) if is_floor.any() else 1.0
