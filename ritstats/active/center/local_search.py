"""The largest-distance objective (k-center): farthest-first, swaps and a bound."""

import numpy as np

from ...arrays import Floats, Positions
from ...numerics.kernels import helper, kernel
from ..geometry.distances import between, limits, nearest
from ..geometry.points import PRECOMPUTED, as_tiles, distance
from ..geometry.pool import Pool
from ..median.greedy import open_site


def largest_distance(pool: Pool, centres: Positions) -> float:
    """The objective when these centres are open."""
    return float(pool.distances(centres)[1].max())


def farthest_first(pool: Pool, k: int, start: Positions | None = None) -> Positions:
    """Add the row farthest from every centre until there are ``k``: within twice the best."""
    if start is None:
        start = np.empty(0, np.intp) if pool.has_labels else _middle(pool)
    centres, free = list(start), pool.allowed.copy()
    free[start] = False
    radius = pool.distances(start)[1][0] if len(start) else pool.cap.copy()
    limit = limits(pool.points, radius)
    while len(centres) < k:
        farthest = np.flatnonzero(radius == radius.max())
        site = row = farthest[pool.position[farthest].argmin()]
        if not free[row]:
            sites = np.flatnonzero(free)
            lengths = between(pool.points, np.array([row]), sites)[0]
            site = sites[lengths.argmin()]
            if lengths.min() >= radius[row]:
                radius[row] = -1.0  # no site can help this row, so serve the others
                continue
        centres.append(site)
        free[site] = False
        open_site(pool, site, radius, limit)
    return np.array(centres, np.intp)


def _middle(pool: Pool) -> Positions:
    points = pool.points
    spread = points.exact.max(axis=0) if points.metric == PRECOMPUTED else points.norm
    return np.where(pool.allowed, spread, np.inf).argmin(axis=0, keepdims=True)


def improve_center(
    pool: Pool, centres: Positions, most: int | None = None
) -> tuple[Positions, int]:
    """Swap until no swap lowers the largest distance. Return the centres and the count.

    A swap is made if it helps one of the farthest rows and sends no other row that far, which
    also carries the search across ties.
    """
    centres, made = centres.copy(), 0
    places, lengths = pool.distances(centres, 2)
    while made != most and _swap_once(pool, centres, places, lengths):
        made += 1
    return centres, made


@kernel
def _swap_once(pool: Pool, centres: Positions, places: Positions, lengths: Floats) -> bool:
    n, k = len(pool.cap), len(centres)
    worst = 0
    for row in range(n):
        if lengths[0, row] > lengths[0, worst]:
            worst = row
    largest = lengths[0, worst]
    # By centre, a linked list of the rows that would be too far without it.
    head, following = np.full(k, -1), np.empty(n, np.intp)
    for row in range(n):
        if places[0, row] >= 0 and lengths[1, row] >= largest:
            following[row], head[places[0, row]] = head[places[0, row]], row
    best, best_site, best_place = largest, -1, -1
    for site in range(n):
        if pool.allowed[site] and distance(pool.points, worst, site) < best:
            to_worst = distance(pool.points, worst, site)
            for place in range(k):
                far = max(to_worst, _farthest_listed(pool, head, following, place, site, best))
                if far < best:
                    best, best_site, best_place = far, site, place
    if best_site >= 0:
        centres[best_place] = best_site
        _reassign(pool, centres, best_place, places, lengths)
    return best_site >= 0


@helper
def _farthest_listed(
    pool: Pool, head: Positions, following: Positions, place: int, site: int, enough: float
) -> float:
    far, previous, row = 0.0, -1, head[place]
    while row >= 0:
        far = max(far, distance(pool.points, row, site))
        if far >= enough:
            if previous >= 0:  # a row that rules out one site will rule out many: try it first
                following[previous], following[row], head[place] = following[row], head[place], row
            break
        previous, row = row, following[row]
    return far


@helper
def _reassign(
    pool: Pool, centres: Positions, moved: int, places: Positions, lengths: Floats
) -> None:
    for row in range(len(pool.cap)):
        start, stop = moved, moved + 1
        if places[0, row] == moved or places[1, row] == moved:
            start, stop = 0, len(centres)
            places[0, row] = places[1, row] = -1
            lengths[0, row] = lengths[1, row] = pool.cap[row]
        for place in range(start, stop):
            length = distance(pool.points, row, centres[place])
            if length < lengths[0, row]:
                places[1, row], lengths[1, row] = places[0, row], lengths[0, row]
                places[0, row], lengths[0, row] = place, length
            elif length < lengths[1, row]:
                places[1, row], lengths[1, row] = place, length


def center_bound(pool: Pool, spread: Positions) -> tuple[float, Positions]:
    """A bound on the largest distance from the k rows of farthest-first, and its witnesses.

    Of these rows and the next farthest, two must share a centre or one must go without.
    """
    witnesses = np.union1d(spread, pool.distances(spread)[1][0].argmax())
    if len(witnesses) == len(spread):
        return 0.0, witnesses
    if pool.points.metric == PRECOMPUTED:
        shared = np.partition(pool.points.exact[witnesses], 1, axis=0)[1]
    else:
        shared = nearest(pool.points, as_tiles(pool.points, witnesses), 2)[1][1]
    return float(min(shared[pool.allowed].min(), pool.cap[witnesses].min())), witnesses
