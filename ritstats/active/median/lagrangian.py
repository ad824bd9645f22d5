"""A lower bound on the total distance, from pricing each row in place of serving it.

For any prices p, no higher than the caps, the total distance of every choice of k sites is at
least sum(weight × p) less the k largest gains under radii p. So the bound holds however the
prices were found, and they are raised by subgradient steps.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Mask, Positions
from ...numerics.kernels import helper, kernel
from ..geometry.kd_tree import partition
from ..geometry.neighbours import Neighbours
from ..geometry.pool import Pool

_MOMENTUM = 0.7
_AVERAGING = 0.05
_EPSILON = 2.0**-52
_NEGLIGIBLE = 1e-10  # of the cost: proofs are to nine digits


class Relaxation(NamedTuple):
    """A problem in which row i may go to ``site[start[i]:start[i + 1]]``, nearest first."""

    k: int
    weight: Floats
    cap: Floats  # what a row costs if none of its sites opens
    start: Positions
    site: NDArray[np.uint32]
    length: Floats
    free: Positions  # the sites among which k are to be chosen


class Ascent(NamedTuple):
    """The state of the climb. Every field is updated in place."""

    price: Floats
    direction: Floats
    best_price: Floats
    best_gains: Floats
    share: Floats  # by site: how often it was among the k best of late
    numbers: Floats  # the best bound, the step factor, steps since the bound rose

    @property
    def bound(self) -> float:
        """The best bound so far."""
        return float(self.numbers[0])

    def forget_best(self) -> None:
        """Let the next step count as the best, because the problem has changed."""
        self.numbers[0] = -np.inf


def relax(pool: Pool, lists: Neighbours, k: int) -> Relaxation:
    """The whole problem, from lists that reach each row's cap."""
    start = np.r_[0, np.cumsum(lists.stop - lists.start)]
    site, length = np.empty(start[-1], np.uint32), np.empty(start[-1])
    for begin, end, place in zip(
        lists.start.tolist(), lists.stop.tolist(), start.tolist(), strict=False
    ):
        order = lists.length[begin:end].argsort()
        site[place : place + end - begin] = lists.site[begin:end][order]
        length[place : place + end - begin] = lists.length[begin:end][order]
    return Relaxation(k, pool.weight, pool.cap, start, site, length, np.flatnonzero(pool.allowed))


def begin_ascent(price: Floats, factor: float) -> Ascent:
    """A climb that starts from these prices."""
    direction, gains, share = np.zeros((3, len(price)))
    numbers = np.array([-np.inf, factor, 0.0])
    return Ascent(price.copy(), direction, price.copy(), gains, share, numbers)


@kernel
def climb(
    problem: Relaxation, ascent: Ascent, cost: float, enough: float, steps: int, patience: int
) -> bool:
    """Take up to ``steps`` steps, aimed at a known ``cost``. True once more would not help.

    It stops at a bound of ``enough``. Steps shrink after ``patience`` without a better bound.
    """
    n = len(problem.cap)
    gains, served, chosen = np.empty(n), np.empty(n), np.empty(n, np.bool_)
    ranking = problem.free.copy()
    for _ in range(steps):
        _listed_gains(problem, ascent.price, gains)
        _choose_best(gains, ranking, problem.k, chosen)
        for row in range(n):
            count, e, stop = 0, np.uintp(problem.start[row]), np.uintp(problem.start[row + 1])
            while e < stop and problem.length[e] < ascent.price[row]:
                count += chosen[problem.site[e]]
                e += np.uintp(1)
            served[row] = count
        if advance(ascent, problem.weight, problem.cap, gains, chosen, served, cost, patience):
            return True
        if ascent.numbers[0] >= enough:
            return True
    return False


@helper
def _listed_gains(problem: Relaxation, price: Floats, gains: Floats) -> None:
    for site in range(len(gains)):
        gains[site] = 0.0
    for row in range(len(price)):
        radius, weight = price[row], problem.weight[row]
        e, stop = np.uintp(problem.start[row]), np.uintp(problem.start[row + 1])
        while e < stop and problem.length[e] < radius:
            gains[problem.site[e]] += weight * (radius - problem.length[e])
            e += np.uintp(1)


@helper
def _choose_best(gains: Floats, ranking: Positions, k: int, chosen: Mask) -> None:
    """Flag the k sites of ``ranking`` with the largest gains, and move them to its end."""
    partition(gains, ranking, 0, len(ranking), len(ranking) - k)
    for site in range(len(chosen)):
        chosen[site] = False
    for place in range(len(ranking) - k, len(ranking)):
        chosen[ranking[place]] = True


@kernel
def advance(
    ascent: Ascent,
    weight: Floats,
    cap: Floats,
    gains: Floats,
    chosen: Mask,
    served: Floats,
    cost: float,
    patience: int,
) -> bool:
    """Record the bound at the present prices, then move them by Polyak's rule with momentum.

    ``served`` counts the ``chosen`` sites within each row's price. True once the climb is over.
    """
    price, direction, numbers = ascent.price, ascent.direction, ascent.numbers
    averaging = 1.0 if numbers[0] == -np.inf else _AVERAGING
    bound = square = priced = 0.0
    for i in range(len(price)):
        bound += weight[i] * price[i] - (gains[i] if chosen[i] else 0.0)
        priced += weight[i] * price[i]
        ascent.share[i] += averaging * (chosen[i] - ascent.share[i])
        direction[i] = 1 - served[i] + _MOMENTUM * direction[i]
        if price[i] >= cap[i] and direction[i] > 0:
            direction[i] = 0.0
        square += weight[i] * direction[i] ** 2
    # A row that is very far from the rest has a huge price, whose rounding must not pass for proof.
    rounding = len(price) * _EPSILON * (2 * priced - bound)
    if rounding > _NEGLIGIBLE * cost:
        bound -= rounding
    numbers[2] += 1
    if bound > numbers[0]:
        numbers[0], numbers[2] = bound, 0
        for i in range(len(price)):
            ascent.best_price[i], ascent.best_gains[i] = price[i], gains[i]
    elif numbers[2] >= patience:
        numbers[1], numbers[2] = numbers[1] * 0.6, 0
    if square < 1e-12 or numbers[1] < 1e-3:
        return True
    size = numbers[1] * (cost - bound) / square
    for i in range(len(price)):
        price[i] = min(max(price[i] + size * direction[i], 0.0), cap[i])
    return False


@kernel
def demand(problem: Relaxation, price: Floats) -> Floats:
    """For each site, the weight of the rows that it would serve at these prices."""
    weights = np.zeros(len(price))
    for row in range(len(price)):
        for e in range(problem.start[row], problem.start[row + 1]):
            if problem.length[e] >= price[row]:
                break
            weights[problem.site[e]] += problem.weight[row]
    return weights


def restrict(problem: Relaxation, opened: Positions, free: Positions, k: int) -> Relaxation:
    """The problem of choosing ``k`` more sites among ``free``, with ``opened`` in the caps."""
    is_open, is_free = np.zeros((2, len(problem.cap)), bool)
    is_open[opened] = is_free[free] = True
    cap, start, site, length = _restrict(problem, is_open, is_free)
    return Relaxation(k, problem.weight, cap, start, site[: start[-1]], length[: start[-1]], free)


@kernel
def _restrict(problem: Relaxation, opened: Mask, free: Mask) -> tuple:
    n = len(problem.cap)
    cap, start = problem.cap.copy(), np.empty(n + 1, np.intp)
    site, length = np.empty(len(problem.site), np.uint32), np.empty(len(problem.site))
    start[0] = count = 0
    for row in range(n):
        for e in range(np.uintp(problem.start[row]), np.uintp(problem.start[row + 1])):
            if opened[problem.site[e]] or problem.length[e] > cap[row]:
                cap[row] = min(cap[row], problem.length[e])
                break
            site[np.uintp(count)], length[np.uintp(count)] = problem.site[e], problem.length[e]
            count += free[problem.site[e]]
        start[row + 1] = count
    return cap, start, site, length
