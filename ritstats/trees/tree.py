"""A grown tree: the way from a row to its leaf, and cost-complexity pruning."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Positions
from ..numerics.kernels import helper, kernel

ROUTE = np.dtype([("number", "f8"), ("feature", "u4"), ("left", "u4")])
"""All that prediction needs of a node. ``number`` is a split's threshold or a leaf's value.

``left`` is 0 in a leaf. The right child follows the left, and both come after their parent.
"""


@dataclass(frozen=True)
class Tree:
    """Arrays with one entry a node, the root first.

    Attributes
    ----------
    left, feature, threshold
        Rows with ``feature <= threshold`` go to node ``left``, the others to ``left + 1``. In a
        leaf ``left`` is 0.
    gap
        The distance between the fitted values on either side of the threshold.
    value, loss, size, depth
        The node's prediction, its share of the mean loss if it were a leaf, and its rows.
    open_side
        1 where any higher value would fit the node as well, -1 for any lower one, else 0.
    """

    left: Positions
    feature: Positions
    threshold: Floats
    gap: Floats
    value: Floats
    loss: Floats
    size: Floats
    depth: Positions
    open_side: Positions

    @cached_property
    def splits(self) -> Positions:
        """The nodes that are not leaves."""
        return np.flatnonzero(self.left)

    def routes(self) -> np.ndarray:
        """The tree in the compact form that ``find_leaves`` reads."""
        routes = np.empty(len(self.left), ROUTE)
        routes["number"] = np.where(self.left > 0, self.threshold, self.value)
        routes["feature"], routes["left"] = self.feature, self.left
        return routes

    def gains(self, loss: Floats) -> Floats:
        """By how much each of ``splits`` lowers a loss that is given for every node."""
        left = self.left[self.splits]
        return loss[self.splits] - loss[left] - loss[left + 1]

    def gain_by_feature(self, n_features: int) -> Floats:
        """The fall in the mean loss from all splits on each feature."""
        gains = np.bincount(self.feature[self.splits], self.gains(self.loss), n_features)
        return gains.astype(float)  # without a split, bincount gives integers

    def parents(self) -> Positions:
        """The parent of each node; the root is its own."""
        parents = np.zeros(len(self.left), np.intp)
        parents[self.left[self.splits]] = parents[self.left[self.splits] + 1] = self.splits
        return parents

    @cached_property
    def strengths(self) -> Floats:
        """For each of ``splits``, the price of a leaf from which pruning removes it."""
        n = len(self.left)
        gains, strengths = np.zeros(n), np.zeros(n)
        gains[self.splits] = self.gains(self.loss)
        _weakest_links(self.left, gains, np.ones(n), np.full((n, 3), -1), strengths)
        return strengths[self.splits]

    def pruned(self, alpha: float) -> "Tree":
        """The smallest subtree that minimises the mean loss plus ``alpha`` for each leaf."""
        is_split = np.zeros(len(self.left), bool)
        is_split[self.splits] = self.strengths > alpha
        kept = is_split[self.parents()]
        kept[0] = True
        left = np.where(is_split, (np.cumsum(kept) - 1)[self.left], 0)
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return Tree(**{name: array[kept] for name, array in (fields | {"left": left}).items()})


def find_leaves(routes: np.ndarray, X: Floats) -> Positions:
    """The leaf that each row of a C-ordered matrix falls in."""
    leaves = np.empty(len(X), np.intp)
    _descend(_read_only(routes), _read_only(X), leaves)
    return leaves


def _read_only(array: np.ndarray) -> np.ndarray:
    """Writable and read-only arrays would each compile a kernel of their own."""
    view = array.view()
    view.flags.writeable = False
    return view


@kernel
def _descend(routes: Any, X: Any, leaves: Any) -> None:
    # Rows go down in blocks, a level at a time, so that their memory reads overlap.
    for start in range(0, len(X), 16):
        stop = start + 16 if start + 16 < len(X) else len(X)
        for row in range(start, stop):
            leaves[row] = 0
        moving = routes[0].left
        while moving:
            moving = 0
            for row in range(np.uint64(start), np.uint64(stop)):
                node = leaves[row]
                route = routes[np.uint64(node)]
                child = route.left + (X[row, route.feature] > route.number)
                leaves[row] = node + (child - node) * (route.left > 0)
                moving |= route.left


@helper
def _merge(links: Any, strengths: Any, first: int, second: int) -> int:
    """Join two skew heaps with the strongest block on top; -1 is the empty heap."""
    top, tail = -1, -1
    while first >= 0 or second >= 0:
        if first < 0 or (second >= 0 and strengths[second] > strengths[first]):
            first, second = second, first
        if tail < 0:
            top = first
        else:
            links[tail, 0] = first
        if second < 0:
            break
        tail, first = first, links[first, 1]
        links[tail, 1] = links[tail, 0]
    return top


@kernel
def _weakest_links(left: Any, gains: Any, counts: Any, links: Any, strengths: Any) -> None:
    """Breiman's whole pruning sequence in one pass from the leaves up.

    A split stands or falls with the blocks of splits below it whose mean gain is higher than its
    own block's. It takes those in, strongest first; the others stay in a heap for its ancestors.
    ``links`` holds each block's two branches in that heap, and the heap of each subtree.
    """
    for node in range(len(left) - 1, -1, -1):
        if left[node]:
            heap = _merge(links, strengths, links[left[node], 2], links[left[node] + 1, 2])
            while heap >= 0 and strengths[heap] * counts[node] > gains[node]:
                gains[node] += gains[heap]
                counts[node] += counts[heap]
                heap = _merge(links, strengths, links[heap, 0], links[heap, 1])
            strengths[node] = gains[node] / counts[node]
            links[node, 0], links[node, 2] = heap, node
    for node in range(len(left)):
        if left[node]:
            for child in range(left[node], left[node] + 2):
                if strengths[child] > strengths[node]:
                    strengths[child] = strengths[node]
