"""Hashes by which a saved learner knows its pool, so that no answer moves to another row."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...data.design import Table
from ...data.frames import as_covariate
from ..features import as_matrix, index_of

Hashes = dict[str, str]
VERSION_1_HASHES = ("pool", "text", "index", "by_label")
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


class Fingerprint:
    """Compares a pool with a file's, which has hashes for every size that the pool has had.

    They are of the cells as given, so they depend neither on the order of the columns nor on how
    the columns are encoded.
    """

    def __init__(self, table: Table, shorter: "Fingerprint | None" = None) -> None:
        self.table, self._by_size = table, dict[int, Hashes]()
        # Version 1 did not store the size of its pool, which is one of these.
        self._earlier: list[int] = [*(shorter._earlier if shorter else []), len(table)]

    def join(self, stored: Mapping[str, Any]) -> dict[str, Hashes] | None:
        """A file's hashes by size, with this pool's among them. None if it has other rows."""
        n, sizes = len(self.table), stored.get("sizes", {})
        if "pool" in stored:
            size = next(filter(partial(self._matches_version_1, stored), self._earlier), None)
            is_same, sizes = size is not None, {str(size): self._of_first(size or n)}
        else:
            shared = min(n, max(map(int, sizes), default=n))
            known = sizes.get(str(shared))
            is_same = not sizes or (known is not None and _match(known, self._of_first(shared)))
        return sizes | {str(n): self._of_first(n)} if is_same else None

    def _of_first(self, size: int) -> Hashes:
        if size not in self._by_size:
            frame = self.table.frame
            if frame is None:
                columns = list(self.table.data[:size].T)
            else:
                columns = [_plain_cells(column) for _, column in frame.iloc[:size].items()]
            labels, order = _labels(index_of(self.table)[:size])
            by_label = sorted(_hash_column(column[order]) for column in columns)
            self._by_size[size] = {
                "pool": _hash_text(sorted(map(_hash_column, columns))),
                "index": _hash_text(labels),
                "by_label": _hash_text([_hash_text(labels[order]), *by_label]),
            }
        return self._by_size[size]

    def _matches_version_1(self, stored: Mapping[str, Any], size: int) -> bool:
        """That version hashed a matrix with an indicator for each level."""
        table = Table(
            self.table.data[:size] if self.table.frame is None else self.table.frame.iloc[:size]
        )
        try:
            matrix, frame = as_matrix(table), table.frame
        except (ValueError, TypeError):  # it took no such pool
            return False
        labels, order = _labels(index_of(table))
        covariates = [] if frame is None else [as_covariate(c, n) for n, c in frame.items()]
        text = [_hash_text(each) for each in covariates if isinstance(each, pd.Categorical)]
        by_label = _hash_text([_hash_text(labels[order]), _hash_matrix(matrix[order])])
        now = _hash_matrix(matrix), _hash_text(sorted(text)), _hash_text(labels), by_label
        return _match(stored, dict(zip(VERSION_1_HASHES, now, strict=True)))


def _match(stored: Mapping[str, Any], now: Hashes) -> bool:
    """Whether each position holds the same row. The index may be new, but not reordered."""
    if any(stored.get(name, now[name]) != now[name] for name in now.keys() & {"pool", "text"}):
        return False
    # Only the index shows that rows with equal values have changed places.
    return stored.get("by_label") != now["by_label"] or stored["index"] == now["index"]


def _labels(index: pd.Index) -> tuple[np.ndarray, np.ndarray]:
    labels = np.array([str(label) for label in index.tolist()], object)
    return labels, np.argsort(labels, kind="stable")


def _plain_cells(column: pd.Series) -> np.ndarray:
    """Floats or text, in a form that no change of dtype alters, as when rows are added."""
    if not pd.api.types.is_numeric_dtype(column):
        column = column.astype(object).where(column.notna(), None)
        if pd.api.types.infer_dtype(column) not in _NUMBERS and column.notna().any():
            return np.array(["" if cell is None else _as_text(cell) for cell in column], object)
    return column.to_numpy(float, na_value=np.nan)


def _as_text(cell: Any) -> str:
    if hasattr(cell, "tobytes") and not np.isscalar(cell):  # an image
        return hashlib.sha256(cell.tobytes()).hexdigest()
    return cell.strip() if isinstance(cell, str) else str(cell)


def _hash_column(column: np.ndarray) -> str:
    if column.dtype == object:
        return _hash_text(column)
    return _hash_matrix(np.where(np.isnan(column), np.nan, column)[:, None])  # one kind of NaN


def _hash_matrix(matrix: Floats) -> str:
    columns = (np.ascontiguousarray(column + 0.0, "<f8") for column in matrix.T)
    digests = sorted(hashlib.sha256(column.data).digest() for column in columns)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _hash_text(values: Iterable[Any]) -> str:
    return hashlib.sha256(json.dumps([str(value) for value in values]).encode()).hexdigest()
