"""The best choice for the total distance, with proof: bound, rule sites in or out, then search.

A branch is a set of open sites, a set of free ones and the rows' prices. Its Lagrangian bound
rules most sites out. With few centres, branching on the rest ends the proof soonest; with many,
independent ties multiply the branches and HiGHS is given what remains.
"""

import sys
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Positions
from ..budget import PROOF, Budget
from ..geometry.neighbours import find_neighbours
from ..geometry.pool import Pool
from .lagrangian import Ascent, Relaxation, begin_ascent, climb, demand, relax, restrict
from .local_search import improve


class _Branch(NamedTuple):
    opened: Positions
    free: Positions
    price: Floats
    bound: float


def solve_median(pool: Pool, centres: Positions, budget: Budget) -> tuple[Positions, float]:
    """The best choice found within the budget, from ``centres``, and a bound."""
    search = _Search(pool, centres, budget)
    bound = search.run() if search.cost > 0 else 0.0
    return search.centres, search.cost if bound >= search.cutoff else max(bound, 0.0)


class _Search:
    def __init__(self, pool: Pool, centres: Positions, budget: Budget) -> None:
        self.pool, self.centres, self.budget = pool, centres, budget
        self.cost = pool.cost(centres)
        self.step = 0.0  # every cost is a multiple of this
        self.tried: set[bytes] = set()

    @property
    def cutoff(self) -> float:
        """A branch whose bound reaches this holds nothing better than the best choice so far."""
        margin = PROOF * self.cost
        return self.cost - max(self.step - margin, margin)

    @property
    def ceiling(self) -> float:
        """Sites are settled against this, so that the best choice so far remains possible."""
        return self.cost * (1 + PROOF)

    def run(self) -> float:
        """Search, and return a bound on every choice."""
        pool, n, k = self.pool, len(self.pool.cap), len(self.centres)
        problem = relax(pool, find_neighbours(pool, pool.cap, n * n // 2), k)
        self.step = _common_step(np.append(problem.length, pool.cap if pool.has_labels else []))
        price = pool.distances(self.centres)[1][0]
        root = _Branch(np.empty(0, np.intp), problem.free, price, 0.0)
        if (tightened := self._tighten(problem, root, at_root=True)) is None:
            return self.cost
        problem, root, ascent = tightened
        most = _most_branches(n, k, len(problem.site))
        bound = self._explore(problem, _split(problem, root, ascent), most)
        if bound < self.cutoff and not self.budget.is_spent():
            from .milp import solve_median_milp  # most proofs end without loading HiGHS

            known = np.setdiff1d(self.centres, root.opened)
            sites, proved = solve_median_milp(problem, root.price, known, self.ceiling, self.budget)
            self._offer(np.concatenate([root.opened, sites]))
            bound = max(bound, proved)
        return bound

    def _explore(self, root: Relaxation, stack: list[_Branch], most: int) -> float:
        """Search depth first through ``most`` branches, and return a bound on those left."""
        for _ in range(most):
            if not stack or self.budget.is_spent():
                break
            branch = stack.pop()
            self.budget.branches -= 1
            if branch.bound < self.cutoff and (tightened := self._tighten(root, branch)):
                stack += _split(*tightened)
        return min((branch.bound for branch in stack), default=self.cost)

    def _tighten(
        self, problem: Relaxation, branch: _Branch, at_root: bool = False
    ) -> tuple[Relaxation, _Branch, Ascent] | None:
        """Raise the bound and settle sites in turn. None if the branch holds nothing better."""
        steps, patience, worthwhile = (150, 20, 0.03) if at_root else (40, 8, 0.3)
        n, k = len(branch.price), len(self.centres)
        steps = min(steps, 10 + 200_000_000 * k // n**2)  # so that the clock is read often enough
        ascent, finished = begin_ascent(branch.price, 1.5), False
        while 0 < k - len(branch.opened) < len(branch.free):
            if len(branch.free) < len(problem.free):
                problem = restrict(problem, branch.opened, branch.free, k - len(branch.opened))
            if finished:
                return problem, branch._replace(price=np.minimum(branch.price, problem.cap)), ascent
            np.minimum(ascent.price, problem.cap, out=ascent.price)
            spent = climb(problem, ascent, self.cost, self.cutoff, steps, patience)
            if ascent.bound < self.cutoff:
                likely = branch.free[np.argsort(-ascent.share[branch.free], kind="stable")]
                self._offer(np.concatenate([branch.opened, likely[: problem.k]]), at_root)
            if ascent.bound >= self.cutoff:
                return None
            slow = ascent.bound - branch.bound <= worthwhile * (self.cutoff - ascent.bound)
            finished = spent or slow or self.budget.is_spent()
            branch = _settle_sites(branch, problem.k, ascent, self.ceiling)
            if k - len(branch.opened) < problem.k:
                ascent.forget_best()  # its gains were those under the old caps
        self._offer(np.concatenate([branch.opened, branch.free])[:k])
        return None

    def _offer(self, centres: Positions, polish: bool = False) -> None:
        """Keep ``centres``, after swaps, if they beat the best choice so far."""
        key = np.sort(centres).tobytes()
        if key in self.tried:
            return
        self.tried.add(key)
        if polish or self.pool.cost(centres) < self.cost:
            centres = improve(self.pool, centres)[0]
            if (cost := self.pool.cost(centres)) < self.cost:
                self.centres, self.cost = centres, cost


def _most_branches(n: int, k: int, pairs: int) -> int:
    """How many branches to try before HiGHS is given the problem."""
    if pairs > 100_000:  # its first linear program alone would take minutes
        return sys.maxsize
    return 20_000 if n >= 12 * k else 20


def _common_step(lengths: Floats) -> float:
    """The spacing of distances that are whole numbers or lie on a grid; otherwise 0."""
    for step in (lengths.min(where=lengths > 0, initial=lengths.max()), 1.0):
        for some in (lengths[:1000], lengths):
            if (np.abs(some - step * np.rint(some / step)) > 1e-12 * some).any():
                break
        else:
            return float(step)
    return 0.0


def _settle_sites(branch: _Branch, k: int, ascent: Ascent, ceiling: float) -> _Branch:
    """Close each site whose opening would lift the bound past the ceiling, and the reverse."""
    gains, room = ascent.best_gains[branch.free], ceiling - ascent.bound
    first_out, last_in = np.sort(gains)[len(gains) - k - 1 : len(gains) - k + 1]
    needed, useless = gains - first_out > room, last_in - gains > room
    opened = np.concatenate([branch.opened, branch.free[needed]])
    bound = max(branch.bound, ascent.bound)
    return _Branch(opened, branch.free[~needed & ~useless], ascent.best_price, bound)


def _split(problem: Relaxation, branch: _Branch, ascent: Ascent) -> list[_Branch]:
    """Close and open a site that is in doubt and would serve many rows."""
    doubt = np.minimum(ascent.share, 1 - ascent.share)
    place = (doubt * np.sqrt(demand(problem, branch.price)))[branch.free].argmax()
    closed = branch._replace(free=np.delete(branch.free, place))
    return [closed, closed._replace(opened=np.append(branch.opened, branch.free[place]))]
