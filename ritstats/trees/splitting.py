"""The exact split search, compiled.

The loss of a set of rows is convex in the prediction, with a knot at each finite end. Drouin,
Hocking and Laviolette (2017) add the rows in the order of one covariate and follow the minimum
from knot to knot, which prices every threshold in one sweep. Here nothing is sorted after the
root: a split keeps the order of every covariate and of the ends, so a node knows its knots'
ranks, and a bit set stands in for the search tree.

The functions share one file because numba renews a cached kernel only when its own file changes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..numerics.kernels import helper, kernel

Array = Any

# A key holds a row's number in its low half. The high half is the rank of the row's value among
# a covariate's distinct values or, in the list of ends, 1 for an upper end.
HALF = 32
_ROW = 2**HALF - 1

# The ends of a row, less the node's value, and the ranks of their knots.
ROW = np.dtype([("lower", "f8"), ("upper", "f8"), ("weight", "f8"), ("low", "u4"), ("high", "u4")])
# ``jump`` is the change in the signed weight of the active ends as the prediction rises past it.
KNOT = np.dtype([("at", "f8"), ("jump", "f8")])
# ``left`` is 0 in a leaf, and the right child follows the left. The node's rows are the keys from
# ``start`` to ``stop``, and its threshold lies between the rows ``before`` and ``after``.
NODE = np.dtype(
    [(name, "f8") for name in ("value", "cost", "size")]
    + [(name, "i4") for name in ("start", "stop", "depth", "left", "feature", "before", "after")]
    + [("open_side", "i4")]
)

# Shares of a node's loss or weight below these are rounding, so that units cannot break a tie.
_TIE, _NO_WEIGHT = 1e-10, 1e-12


def _bit_counter(instruction: str) -> Any:
    @intrinsic
    def count(_: Any, word: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(args[0], ir.IntType(1)(1))

        return word(word), build

    return count


_trailing_zeros, _leading_zeros = _bit_counter("cttz"), _bit_counter("ctlz")


def _emit_prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to load ``array[index]`` into the cache."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # to read, keep close, data
        shape = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(array, types.int64), build


_prefetch: Any = intrinsic(_emit_prefetch)


@helper
def _next_mark(marks: Array, rank: int) -> int:
    index = (rank + 1) >> 6
    word = marks[np.uint64(index)] & (-1 << ((rank + 1) & 63))
    while word == 0:
        index += 1
        word = marks[np.uint64(index)]
    return 64 * index + _trailing_zeros(word)


@helper
def _previous_mark(marks: Array, rank: int) -> int:
    index = rank >> 6
    word = marks[np.uint64(index)] & ~(-1 << (rank & 63))
    while word == 0:
        index -= 1
        word = marks[np.uint64(index)]
    return 64 * index + 63 - _leading_zeros(word)


@helper
def _minimisers(ends: Array, edges: Array, rows: Array, squared: bool) -> tuple[float, float]:
    """The least and the greatest minimiser of the loss of a node, whose ends are in order."""
    top_lower, least_upper, lower_weight = -np.inf, np.inf, 0.0
    for key in ends:
        at = edges[key & _ROW, key >> HALF]
        if key >> HALF:
            least_upper = at if at < least_upper else least_upper
        elif at > -np.inf:
            top_lower = at
            lower_weight += rows[key & _ROW].weight
    if top_lower <= least_upper:
        return top_lower, least_upper
    if not squared:
        slope, tiny, least = -lower_weight, _NO_WEIGHT * lower_weight, np.inf
        for key in ends:
            at = edges[key & _ROW, key >> HALF]
            if -np.inf < at <= top_lower:
                slope += rows[key & _ROW].weight
                if slope >= -tiny and at < least:
                    least = at
                if slope > tiny:
                    return least, at
        return (least if least < top_lower else top_lower), top_lower
    # Sums run from the least upper end, so a far-off end that is never active costs no digits.
    weight, moment = 0.0, 0.0
    for key in ends:
        at = edges[key & _ROW, key >> HALF] - least_upper
        if at > 0 and not key >> HALF:
            weight += rows[key & _ROW].weight
            moment += rows[key & _ROW].weight * at
    for key in ends:
        at = edges[key & _ROW, key >> HALF] - least_upper
        if weight * at >= moment:
            break
        if at > 0 or key >> HALF:
            jump = rows[key & _ROW].weight * (2 * (key >> HALF) - 1)
            weight += jump
            moment += jump * at
    return least_upper + moment / weight, least_upper + moment / weight


@helper
def _rank_ends(
    ends: Array, edges: Array, rows: Array, knots: Array, value: float, squared: bool
) -> tuple[float, int, int]:
    """Number the knots; return the least loss, the last rank not above ``value``, and the top.

    Rank 0 and the top rank stand for minus and plus infinity.
    """
    cost, active, pull, rank, pivot = 0.0, 0.0, 0.0, 0, 0
    knots[0].at = -np.inf
    for key in ends:
        row, at = rows[key & _ROW], edges[key & _ROW, key >> HALF] - value
        rank += at > knots[rank].at
        knots[rank].at = at
        pivot = rank if at <= 0 else pivot
        if key >> HALF:
            row.upper, row.high, miss = at, rank, -at
        else:
            row.lower, row.low, miss = at, rank, at
        if miss > 0:
            cost += row.weight * (miss * miss if squared else miss)
            active += row.weight
            pull += row.weight * at
    if squared and active > 0:
        # Far from the origin ``value`` is rounded, and what that costs would pass for a gain.
        cost = max(cost - pull * pull / active, 0.0)
    rank += knots[rank].at < np.inf
    knots[rank].at = np.inf
    return cost, pivot, rank


@helper
def _sweep(
    keys: Array,
    first: int,
    count: int,
    step: int,
    rows: Array,
    knots: Array,
    marks: Array,
    pivot: int,
    top: int,
    squared: bool,
    tiny: float,
    costs: Array,
) -> None:
    """Add ``count`` rows from ``first`` on, and add their least loss to each threshold's cost.

    Between the marked knots ``below`` and ``above`` the loss at f is s0 f - s1 or, if squared,
    s0 f² - 2 s1 f + s2. The sums run over the lower ends above ``pivot`` and the upper ends
    not above it.
    """
    for rank in range(top + 1):
        knots[np.uint64(rank)].jump = 0.0
    for index in range((top >> 6) + 1):
        marks[np.uint64(index)] = 0
    knots[0].jump = knots[top].jump = np.inf
    marks[0] = 1
    marks[top >> 6] |= 1 << (top & 63)
    sign = 1.0 if squared else -1.0
    s0, s1, s2, below, above = 0.0, 0.0, 0.0, 0, top
    for done in range(count):
        position = first + done * step
        key = keys[np.uint64(position)]
        if count - done > 16:  # the rows and knots of a large node do not fit in the cache
            _prefetch(rows, keys[np.uint64(position + 16 * step)] & _ROW)
            soon = rows[np.uint64(keys[np.uint64(position + 8 * step)] & _ROW)]
            _prefetch(knots, soon.low)
            _prefetch(knots, soon.high)
        row = rows[np.uint64(key & _ROW)]
        low: Any = np.int64(row.low)
        high: Any = np.int64(row.high)
        weight = row.weight
        knots[np.uint64(low)].jump -= sign * weight
        knots[np.uint64(high)].jump += weight
        marks[np.uint64(low >> 6)] |= 1 << (low & 63)
        marks[np.uint64(high >> 6)] |= 1 << (high & 63)
        # Masks in place of branches: which side an end falls on cannot be foreseen.
        low_over, high_over = (pivot - low) >> 63, (pivot - high) >> 63
        below = max(below, max(low & ~low_over, high & ~high_over))
        above = top - max(top - above, max((top - low) & low_over, (top - high) & high_over))
        low_weight, high_weight = -sign * weight * low_over, weight * (1 + high_over)
        low_moment, high_moment = low_weight * row.lower, high_weight * row.upper
        s0 += low_weight + high_weight
        s1 += low_moment + high_moment
        s2 += low_moment * row.lower + high_moment * row.upper
        cut = np.uint64(position + (step >> 1))
        if key >> HALF == keys[np.uint64(position + step)] >> HALF:
            costs[cut] = np.inf
            continue
        while True:
            at, jump = knots[np.uint64(above)].at, knots[np.uint64(above)].jump
            if not ((s0 * at < s1 and s0 > tiny) if squared else s0 + jump < -tiny):
                break
            s0, s1, s2 = s0 + jump, s1 + jump * at, s2 + jump * at * at
            below, pivot, above = above, above, _next_mark(marks, above)
        while True:
            at, jump = knots[np.uint64(below)].at, knots[np.uint64(below)].jump
            if not ((s0 * at > s1 and s0 > tiny) if squared else s0 - jump > tiny):
                break
            s0, s1, s2 = s0 - jump, s1 - jump * at, s2 - jump * at * at
            above, pivot, below = below, below - 1, _previous_mark(marks, below)
        if squared:
            costs[cut] += s2 - s1 * s1 / s0 if s0 > tiny else 0.0
        else:
            at = knots[np.uint64(above if s0 < 0 else below)].at
            costs[cut] += (s0 * at if abs(s0) > tiny else 0.0) - s1


@helper
def _rows_to_fill(keys: Array, first: int, step: int, sizes: Array, wanted: float) -> int:
    """How many rows from ``first`` on make up the smallest leaf, which parts no equal values."""
    count, size = 0, 0.0
    while size < wanted:
        size += sizes[keys[first + count * step] & _ROW]
        count += 1
    rank = keys[first + (count - 1) * step] >> HALF
    while count < len(keys) and keys[np.uint64(first + count * step)] >> HALF == rank:
        count += 1
    return count


@helper
def _best_cut(costs: Array, first: int, stop: int, bar: float, tie: float) -> tuple[int, float]:
    """The cheapest cut below ``bar``, or -1. Of a run of equal ones it takes the middle."""
    best, least = -1, bar
    for cut in range(first, stop):
        if costs[np.uint64(cut)] < least - tie:
            best, least = cut, costs[np.uint64(cut)]
    if best < 0:
        return best, least
    ahead, n_tied = best + 1, 0
    while ahead < stop and not least + tie < costs[ahead] < np.inf:
        if costs[ahead] < np.inf:
            n_tied += 1
            if n_tied % 2 == 0:
                best += 1
                while costs[best] == np.inf:
                    best += 1
        ahead += 1
    return best, least


@helper
def _partition(keys: Array, goes_left: Array, spare: Array) -> None:
    """Bring the left child's keys to the front, keeping the order on each side."""
    n_left, n_right = 0, 0
    for key in keys:
        keys[np.uint64(n_left)] = spare[np.uint64(n_right)] = key
        side = goes_left[np.uint64(key & _ROW)]
        n_left += side
        n_right += 1 - side
    for index in range(n_right):
        keys[np.uint64(n_left + index)] = spare[np.uint64(index)]


@kernel
def grow_nodes(
    nodes: Array,
    state: Array,
    order: Array,
    ends: Array,
    edges: Array,
    rows: Array,
    sizes: Array,
    knots: Array,
    marks: Array,
    costs: Array,
    goes_left: Array,
    spare: Array,
    features: Array,
    squared: bool,
    max_depth: int,
    min_leaf: float,
    min_cost: float,
    n_tried: int,
    budget: int,
) -> None:
    """Fit and split the waiting nodes, level by level, until about ``budget`` keys are read.

    ``state`` holds the next node, the number of nodes, and a seed; with seed 0 the covariates are
    tried in their own order. ``order`` has the sorted keys of each covariate, ``ends`` those of
    the ends, and ``edges`` the ends' values by row. ``knots`` to ``spare`` are working space.
    """
    n_features = len(features)
    while state[0] < state[1] and budget > 0:
        node = nodes[state[0]]
        state[0] += 1
        start, stop = np.int64(node.start), np.int64(node.stop)
        n, own_ends = stop - start, ends[2 * start : 2 * stop]
        budget -= int(n) * (n_features + 1)
        least, greatest = _minimisers(own_ends, edges, rows, squared)
        node.open_side = np.int64(greatest == np.inf) - np.int64(least == -np.inf)
        if node.open_side:
            node.value = least if node.open_side > 0 else greatest
        else:
            node.value = least / 2 + greatest / 2
        node.cost, pivot, top = _rank_ends(own_ends, edges, rows, knots, node.value, squared)
        weight, size = 0.0, 0.0
        for key in own_ends:
            row = rows[key & _ROW]
            weight += row.weight / 2
            size += sizes[key & _ROW] / 2
            # An open end is never active, but 0 times infinity would spoil the sums.
            row.lower = 0.0 if row.low == 0 else row.lower
            row.upper = 0.0 if row.high == top else row.upper
        node.size = size
        if node.depth >= max_depth or node.cost <= min_cost or size < 2 * min_leaf:
            continue

        best_cost, best_cut, tried = node.cost, -1, 0
        for turn in range(n_features):
            if tried >= n_tried and best_cut >= 0:
                break
            if state[2]:
                state[2] *= 6364136223846793005  # Knuth's multiplier; an odd seed stays odd
                other = turn + ((((state[2] >> HALF) & _ROW) * (n_features - turn)) >> HALF)
                features[turn], features[other] = features[other], features[turn]
            keys = order[features[turn], start:stop]
            if keys[0] >> HALF == keys[n - 1] >> HALF:
                continue
            tried += 1
            first = _rows_to_fill(keys, np.int64(0), np.int64(1), sizes, min_leaf) - 1
            last = n - _rows_to_fill(keys, n - 1, np.int64(-1), sizes, min_leaf)
            if first >= last:
                continue
            for cut in range(first, last):
                costs[np.uint64(cut)] = 0.0
            for side in range(2):
                origin, count = (n - 1, n - 1 - first) if side else (0, last)
                _sweep(
                    keys, origin, count, 1 - 2 * side, rows, knots, marks, pivot, top,
                    squared, _NO_WEIGHT * weight, costs,
                )  # fmt: skip
            cut, best_cost = _best_cut(costs, first, last, best_cost, _TIE * node.cost)
            if cut >= 0:
                best_cut, node.feature = cut, features[turn]
        if best_cut < 0:
            continue

        keys = order[node.feature, start:stop]
        node.before, node.after = keys[best_cut] & _ROW, keys[best_cut + 1] & _ROW
        for position in range(n):
            goes_left[keys[position] & _ROW] = position <= best_cut
        _partition(own_ends, goes_left, spare)
        for feature in range(n_features if node.depth + 1 < max_depth else 0):
            keys = order[feature, start:stop]
            if keys[0] >> HALF != keys[n - 1] >> HALF:  # a constant one is never read again
                _partition(keys, goes_left, spare)
        node.left = state[1]
        state[1] += 2
        left, right = nodes[node.left], nodes[node.left + 1]
        left.start, right.stop = start, stop
        left.stop = right.start = start + best_cut + 1
        left.depth = right.depth = node.depth + 1
