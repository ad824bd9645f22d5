"""Grow trees on rows that are sorted once, alone or many at a time on threads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, takewhile
from threading import Event
from typing import Any, TypeVar

import numpy as np

from .. import losses
from ..arrays import Floats
from ..data.intervals import Intervals
from ..progress import progress
from ..threads import thread_pool
from .splitting import HALF, KNOT, NODE, ROW, grow_nodes
from .tree import Tree

Item = TypeVar("Item")
Result = TypeVar("Result")
Watch = Callable[[Iterator[int]], Iterable[int]]

# The kernel returns after about this many keys, a tenth of a second, so that Ctrl-C is heard.
_KEYS_PER_STEP = 2_000_000
# A hair above one half: a new value midway between two fitted ones goes left in any units.
_MIDWAY = 0.5 + 2.0**-24


@dataclass(frozen=True)
class Settings:
    """The arguments that trees and forests share, checked."""

    loss: str
    margin: float
    max_depth: int
    min_samples_leaf: int

    def row_losses(self, prediction: Floats, lower: Floats, upper: Floats) -> Floats:
        """The loss of each row, in the user's units."""
        return losses.get(self.loss)(prediction, lower, upper, margin=self.margin)


class Grower:
    """The rows in the order of each feature and of their ends, for any number of trees."""

    def __init__(self, X: Floats, target: Intervals, settings: Settings) -> None:
        self.X, self.target, self.settings = X, target, settings
        self.edges = np.column_stack(
            [target.lower + settings.margin, target.upper - settings.margin]
        )
        self.informative = np.isfinite(target.lower) | np.isfinite(target.upper)
        by_value = np.argsort(self.edges.ravel())
        self.ends = (by_value & 1) << HALF | by_value >> 1
        self.order = np.zeros(X.shape[::-1], np.int64)
        for keys, column in zip(self.order, X.T, strict=True):
            column = np.ascontiguousarray(column)
            rows = np.argsort(column)
            values = column[rows]
            np.cumsum(values[1:] != values[:-1], out=keys[1:])
            keys <<= HALF
            keys |= rows

    def grow(
        self,
        weight: Floats,
        sizes: Floats,
        watch: Watch = iter,
        *,
        alpha: float = 0.0,
        n_tried: int | None = None,
        seed: int | None = None,
    ) -> Tree:
        """A tree on the rows of positive ``weight``, each of which counts as ``sizes`` rows.

        It leaves out splits that pruning at ``alpha`` is sure to remove. With a ``seed``, each
        node tries ``n_tried`` random features, and more if none of those lowers its loss.
        ``watch`` wraps the steps of the work, so that another thread can cut them short.
        """
        settings, (n_rows, n_features) = self.settings, self.X.shape
        used = (weight > 0) & self.informative
        n, total = int(np.count_nonzero(used)), float(weight.sum())
        if not n:
            raise ValueError(
                "Every interval to be fitted is open at both ends, so the rows say nothing about "
                "the outcome. Check the target, or leave such rows out."
            )
        order, ends = (_select(keys, used) for keys in (self.order, self.ends))
        rows, nodes = np.zeros(n_rows, ROW), np.zeros(2 * n, NODE)
        rows["weight"], nodes["stop"][0] = weight, n
        state = np.array([0, 1, 0 if seed is None else 2 * seed + 1])
        arguments = (
            *(nodes, state, order.reshape(n_features, n), ends, self.edges, rows),
            np.array(sizes, float),
            *(np.empty(2 * n + 2, KNOT), np.empty(n // 32 + 2, np.int64), np.zeros(n)),
            *(np.empty(n_rows, np.uint8), np.empty(2 * n, np.int64), np.arange(n_features)),
            *(settings.loss == "lm_squared", settings.max_depth, float(settings.min_samples_leaf)),
            *(alpha * total, n_tried or n_features, _KEYS_PER_STEP),
        )
        for _ in watch(takewhile(lambda _: state[0] < state[1], count())):
            grow_nodes(*arguments)
        return self._as_tree(nodes[: state[1]], total)

    def _as_tree(self, nodes: np.ndarray, total_weight: float) -> Tree:
        threshold, gap = np.zeros((2, len(nodes)))
        at = np.flatnonzero(nodes["left"])
        before, after = (
            self.X[nodes[row][at], nodes["feature"][at]] for row in ("before", "after")
        )
        gap[at] = after - before
        midway = before + _MIDWAY * gap[at]
        threshold[at] = np.where(midway < after, midway, before)  # they may be adjacent floats
        whole = {n: nodes[n].astype(np.intp) for n in ("left", "feature", "depth", "open_side")}
        value, size, loss = (
            nodes["value"].copy(),
            nodes["size"].copy(),
            nodes["cost"] / total_weight,
        )
        return Tree(threshold=threshold, gap=gap, value=value, size=size, loss=loss, **whole)


def _select(keys: np.ndarray, used: np.ndarray) -> np.ndarray:
    """A flat copy of the keys of the rows in use."""
    if used.all():
        return keys.flatten()
    return np.compress(used[keys.astype(np.uint32).ravel()], keys.ravel())


def on_threads(
    task: Callable[[Item, Watch], Result], items: Sequence[Item], n_jobs: Any, label: str
) -> Iterator[Result]:
    """Yield ``task(item, watch)`` for each item in order, with a progress bar.

    After an error or Ctrl-C, ``watch`` ends the trees that are under way at their next step.
    """
    stopped = Event()

    def watch(steps: Iterator[int]) -> Iterable[int]:
        for step in steps:
            if stopped.is_set():
                raise InterruptedError
            yield step

    with thread_pool(n_jobs) as pool:
        try:
            results = pool.map(lambda item: task(item, watch), items)
            for _ in progress(items, label):
                yield next(results)
        finally:
            stopped.set()
