"""The user's rows as checked points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..data.design import ColumnDesign, Table
from ..data.frames import as_frame
from ..data.messages import check_choice
from .geometry.points import EUCLIDEAN, L1, PRECOMPUTED, SQUARED, Points, as_points

METRICS = {
    "l1": L1,
    "manhattan": L1,
    "cityblock": L1,
    "euclidean": EUCLIDEAN,
    "l2": EUCLIDEAN,
    "cosine": SQUARED,
    "precomputed": PRECOMPUTED,
}

_MOST_LEVELS = 1000


@dataclass(frozen=True)
class Features:
    """Points whose distances, times ``unit``, are those asked for, and the rows' index."""

    points: Points
    unit: float
    rows: Table  # without columns

    @property
    def index(self) -> pd.Index:
        """The frame's index, or positions for an array."""
        return index_of(self.rows)


def read_features(X: Any, metric: str, standardize: bool) -> Features:
    """Check ``X``, and turn it into points under ``metric``."""
    check_choice("metric", metric, METRICS)
    table = read_table(X)
    values, kind = as_matrix(table), METRICS[metric]
    if kind == PRECOMPUTED:
        values = _checked_distances(values, table)
    elif standardize:
        values = standardized(values)
    unit = 1.0
    if kind == SQUARED:
        values = _directions(values, table)
    elif not standardize or kind == PRECOMPUTED:
        # Powers of two change no digit, and keep squares and sums within the range of float32.
        exponent = np.frexp(max(values.max(), -values.min()))[1]
        if abs(exponent) > 24:
            values, unit = np.ldexp(values, 1 - exponent), float(np.ldexp(1.0, exponent - 1))
    rows = np.empty((len(table), 0)) if table.frame is None else pd.DataFrame(index=index_of(table))
    return Features(as_points(values, kind), unit, Table(rows))


def read_table(X: Any, spread: bool = True) -> Table:
    """``X`` as a table. One column may be a vector, and a frame's cells may hold embeddings."""
    X = X.data if isinstance(X, Table) else X
    frame = X.to_frame() if isinstance(X, pd.Series) else as_frame(X)
    if frame is None:
        array = X if hasattr(X, "toarray") else np.asanyarray(X)
        return Table.read(array[:, None] if array.ndim == 1 else array)
    if spread and len(frame) and any(map(pd.api.types.is_list_like, frame.iloc[0])):
        frame = pd.concat([_spread_vectors(column) for _, column in frame.items()], axis=1)
    return Table(frame)


def _spread_vectors(column: pd.Series) -> pd.Series | pd.DataFrame:
    if not pd.api.types.is_list_like(column.iloc[0]):
        return column
    cells = column.tolist()
    if (odd := np.array([np.shape(cell) != (len(cells[0]),) for cell in cells])).any():
        raise ValueError(
            f"Column {column.name!r} must hold a vector of {len(cells[0])} numbers in every row, "
            f"but does not in {Table(column.to_frame()).name_rows(odd)}."
        )
    names = [f"{column.name}[{place}]" for place in range(len(cells[0]))]
    return pd.DataFrame(np.array(cells), index=column.index, columns=names)


def index_of(table: Table) -> pd.Index:
    """The frame's index, or positions for an array."""
    return pd.RangeIndex(len(table)) if table.frame is None else table.frame.index


def as_matrix(table: Table, like: Table | None = None) -> Floats:
    """Finite numbers, with an indicator for every level of a text or categorical column.

    The columns and levels are those of ``like``, if it is given.
    """
    if 0 in table.data.shape:
        raise ValueError(f"X needs at least one row and one column; got shape {table.data.shape}.")
    design = ColumnDesign(like or table, intercept=False, all_levels=True)
    if like is not None:
        design.learn(design.read(like), len(like), like.name_rows)
    values = design.read(table)
    if missing := design.find_missing(values, table.name_rows):
        name, rows = next(iter(missing.items()))
        others = f", and so are {len(missing) - 1} more columns" if len(missing) > 1 else ""
        raise ValueError(
            f"In X, {name} is missing (NaN) in {table.name_rows(rows)}{others}. Distances need "
            "every value: fill these in, or leave out the rows or the column."
        )
    if like is not None:
        return design.encode(values, len(table), table.name_rows)
    for name, column in values.items() if isinstance(values, dict) else ():
        if isinstance(column, pd.Categorical) and (count := len(column.unique())) > _MOST_LEVELS:
            raise ValueError(
                f"Column {name!r} has {count:,} different values, and the limit for indicators is "
                f"{_MOST_LEVELS:,}. Make an identifier the index, and replace free text by an "
                "embedding."
            )
    return design.learn(values, len(table), table.name_rows)


def standardized(values: Floats) -> Floats:
    """Columns with mean 0 and variance 1, less those that are constant."""
    columns = np.array(values.T, order="C")  # a copy, along which each sum runs contiguously
    low, high = columns.min(axis=1), columns.max(axis=1)
    size = np.maximum(high, -low)
    # Values that differ in their last bits alone, such as 0.1 + 0.2 and 0.3, are one value.
    varies = high / 2 - low / 2 > 2 * np.finfo(float).eps * size
    if not varies.all():
        columns, size = columns[varies], size[varies]
    np.ldexp(columns, -np.frexp(size)[1][:, None], out=columns)  # squares cannot then overflow
    columns -= columns.mean(axis=1, keepdims=True)
    columns /= np.sqrt(np.einsum("ij,ij->i", columns, columns) / len(values))[:, None]
    return columns.T


def _directions(values: Floats, table: Table) -> Floats:
    """Rows scaled so that their squared Euclidean distance is one minus their cosine."""
    size = np.abs(values).max(axis=1, keepdims=True, initial=0.0)
    if not size.all():
        rows = table.name_rows(size[:, 0] == 0)
        raise ValueError(
            f"Cosine distance needs a direction, but X is all zero in {rows} (after "
            "standardising, if that is on). Leave those rows out, or use another metric."
        )
    values = values / size
    return values / np.sqrt(2 * np.einsum("ij,ij->i", values, values))[:, None]


def _checked_distances(matrix: Floats, table: Table) -> Floats:
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f'With metric="precomputed", X must be a square matrix of distances; got shape '
            f"{matrix.shape}. scipy.spatial.distance.squareform expands the result of pdist."
        )
    rounding, diagonal, lowest = 1e-6 * max(matrix.max(), 0), matrix.diagonal(), matrix.min(axis=1)
    if (negative := lowest < -rounding).any():
        raise ValueError(f"Distances cannot be negative, but are in {table.name_rows(negative)}.")
    if (apart := diagonal > rounding).any():
        raise ValueError(
            f"A row's distance to itself must be 0, but is not in {table.name_rows(apart)}. If "
            "these are similarities, subtract them from their largest value."
        )
    if diagonal.any() or lowest.min() < 0:
        matrix = np.maximum(matrix, 0)
        np.fill_diagonal(matrix, 0)
    return matrix


def check_available(k: int, available: int) -> None:
    """Refuse to choose more rows than there are."""
    if k > available:
        raise ValueError(
            f"k is {k:,}, but only {available:,} unlabelled rows are left to choose from. "
            "Ask for fewer."
        )
