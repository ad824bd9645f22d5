"""The paper's bipartite graph: an edge from each unlabelled row to its nearest labelled row."""

from copy import copy, deepcopy
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Mask, Positions
from ..progress import working
from .features import read_features
from .geometry.pool import nearest_among
from .rows import read_mask


class BipartiteGraph:
    """How far each row is from the labelled rows, and what more labels would change.

    Parameters
    ----------
    X, labeled, metric, standardize
        As in :func:`select`.

    Attributes
    ----------
    labeled : ndarray of bool, shape (n,)
    nearest : ndarray of int, shape (n,)
        The position of each row's nearest labelled row, the first among equals. A labelled row
        is its own nearest. It is -1 if there are no labels.
    uncertainty : ndarray of shape (n,)
        The distance to that row: the paper's theta. It is infinite if there are no labels.

    Examples
    --------
    >>> graph = BipartiteGraph([0.0, 7.0, 9.0], labeled=[0], standardize=False)
    >>> graph.to_frame()
       nearest  uncertainty
    1        0          7.0
    2        0          9.0
    >>> graph.total, graph.reduction([2])
    (16.0, 14.0)
    """

    labeled: Mask
    nearest: Positions
    uncertainty: Floats

    def __init__(
        self, X: Any, labeled: Any = None, metric: str = "l1", standardize: bool = True
    ) -> None:
        # The points could otherwise share the caller's array.
        self._features = deepcopy(read_features(X, metric, standardize))
        n = len(self._features.index)
        self.labeled, self.nearest = np.zeros(n, bool), np.full(n, -1)
        self.uncertainty = np.full(n, np.inf)
        self._label(read_mask(labeled, self._features.rows, "labeled"))

    def _label(self, rows: Mask) -> None:
        if not rows.any():
            return
        points = self._features.points
        with working("Measuring distances", points.exact.size * rows.sum() > 1e9):
            nearest, lengths = nearest_among(points, np.flatnonzero(rows))
        lengths, known = lengths * self._features.unit, self.uncertainty
        nearer = (lengths < known) | ((lengths == known) & (nearest < self.nearest))
        self.labeled, self.uncertainty = self.labeled | rows, np.minimum(lengths, known)
        nearest = np.where(nearer, nearest, self.nearest)
        self.nearest = np.where(self.labeled, np.arange(len(rows)), nearest)

    @property
    def total(self) -> float:
        """The total uncertainty, H: the cost under ``objective="median"``."""
        return float(self.uncertainty.sum())

    @property
    def largest(self) -> float:
        """The largest uncertainty: the cost under ``objective="center"``."""
        return float(self.uncertainty.max())

    def with_labels(self, rows: Any) -> "BipartiteGraph":
        """A new graph in which ``rows``, positions or a mask, are labelled too."""
        graph = copy(self)
        graph._label(read_mask(rows, self._features.rows, "rows"))
        return graph

    def reduction(self, rows: Any) -> float:
        """Q: how far the total uncertainty falls if ``rows``, positions or a mask, are labelled."""
        if not self.labeled.any():
            raise ValueError(
                "Without labelled rows the total uncertainty is infinite, so it has no reduction. "
                "Compare sets by with_labels(rows).total."
            )
        return float((self.uncertainty - self.with_labels(rows).uncertainty).sum())

    def to_frame(self) -> pd.DataFrame:
        """The edges: for each unlabelled row, its nearest labelled row and the distance to it.

        Both ends are named by the frame's index.
        """
        index, rows = self._features.index, ~self.labeled
        nearest = list(index[self.nearest[rows]]) if self.labeled.any() else None
        columns = {"nearest": nearest, "uncertainty": self.uncertainty[rows]}
        return pd.DataFrame(columns, index=index[rows])

    def __repr__(self) -> str:
        return (
            f"BipartiteGraph({len(self.labeled):,} rows, {self.labeled.sum():,} labelled, "
            f"total uncertainty {self.total:.6g}, largest {self.largest:.6g})"
        )
