"""The user's covariates as given: a frame, or a matrix without names."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ...arrays import Floats
from ..frames import as_floats, as_frame
from ..messages import describe_rows
from ..order import labels_of


@dataclass(frozen=True)
class Table:
    """The user's covariates as given: a frame, or a float matrix without names.

    ``labels`` is the user's own pandas index, against which the order of other inputs is checked.
    """

    data: Any
    labels: pd.Index | None = field(default=None, kw_only=True)

    @classmethod
    def read(cls, X: Any) -> "Table":
        """Accept a frame of any library or a 2-D array. A float64 array is not copied."""
        if isinstance(X, Table):
            return X
        frame = as_frame(X)
        return cls(frame if frame is not None else _as_matrix(X), labels=labels_of(X))

    @property
    def index(self) -> pd.Index | None:
        return self.labels

    @property
    def frame(self) -> pd.DataFrame | None:
        return self.data if isinstance(self.data, pd.DataFrame) else None

    def __len__(self) -> int:
        return int(self.data.shape[0])

    def need_frame(self, purpose: str) -> pd.DataFrame:
        """The frame, where only column names will do."""
        if self.frame is None:
            raise ValueError(f"{purpose} needs a data frame with named columns, not an array.")
        return self.frame

    def name_rows(self, rows: Any) -> str:
        return describe_rows(rows, None if self.frame is None else self.frame.index)


def _as_matrix(X: Any) -> Floats:
    if issparse(X):
        raise TypeError("Sparse input is not supported. Convert it with X.toarray().")
    if hasattr(X, "collect"):
        raise ValueError("X is a lazy frame. Pass X.collect().")
    matrix = np.asanyarray(X)
    if matrix.ndim != 2:
        raise ValueError(
            f"X must be a frame or a 2-D array; got shape {matrix.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one covariate, or X.reshape(1, -1) for one row."
        )
    if matrix.dtype.kind in "fiub":
        return np.asarray(np.ma.filled(matrix.astype(np.float64, copy=False), np.nan))
    if matrix.dtype == object and not all(map(pd.api.types.is_scalar, matrix[:1].flat)):
        raise TypeError("The X argument must be a string or a real number in every cell.")
    numbers = np.empty(matrix.shape, order="F")
    for j, column in enumerate(matrix.T):
        numbers[:, j] = as_floats(column, f"Column {j} of X (only a frame can hold factors)")
    return numbers
