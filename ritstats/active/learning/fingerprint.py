"""Hashes by which a saved learner knows its pool, so that no answer moves to another row."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats
from ...data.design import Table
from ...data.frames import as_covariate
from ..features import index_of


def identify(table: Table, matrix: Floats) -> dict[str, str]:
    """The hashes of a pool and its matrix. None depends on the order of the columns."""
    labels = np.array([str(label) for label in index_of(table).tolist()], object)
    order = np.argsort(labels, kind="stable")
    columns = () if table.frame is None else table.frame.items()
    covariates = (as_covariate(column, name) for name, column in columns)
    text = [_hash_text(each) for each in covariates if isinstance(each, pd.Categorical)]
    return {
        "pool": _hash_numbers(matrix),
        # Indicators do not say which level is which, so rows can change places unseen by them.
        "text": _hash_text(sorted(text)),
        "index": _hash_text(labels),
        "by_label": _hash_text([_hash_text(labels[order]), _hash_numbers(matrix[order])]),
    }


def is_same_pool(stored: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    """Whether each position holds the same row. The index may be new, but not reordered."""
    if any(stored.get(name, now[name]) != now[name] for name in ("pool", "text")):
        return False
    # Only the index shows that rows with equal values have changed places.
    return stored.get("by_label") != now["by_label"] or stored["index"] == now["index"]


def _hash_numbers(matrix: Floats) -> str:
    columns = (np.ascontiguousarray(column + 0.0, "<f8") for column in matrix.T)
    digests = sorted(hashlib.sha256(column.data).digest() for column in columns)
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _hash_text(values: Any) -> str:
    return hashlib.sha256(json.dumps([str(value) for value in values]).encode()).hexdigest()
