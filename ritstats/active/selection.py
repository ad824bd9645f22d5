"""Choose the rows to label: the entry point, which checks its input and picks the method."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Positions
from ..data.messages import check_choice, check_number, read_count
from ..progress import working
from .budget import Budget
from .center.local_search import center_bound, farthest_first, improve_center
from .center.set_cover import solve_center
from .features import check_available, read_features
from .geometry.pool import Pool, build_pool, weighted_sum
from .median.branch_and_bound import solve_median
from .median.greedy import greedy
from .median.local_search import improve
from .median.lower_bound import median_bound
from .median.subsample import automatic_sample_size, draw_sample, drift
from .result import Selection
from .rows import read_mask

AUTO_EXACT_ROWS = 300
"""``method="auto"`` is exact on up to this many distinct unlabelled rows."""

MOST_EXACT_ROWS = 5000
"""``method="exact"`` refuses more distinct unlabelled rows than this."""

_AUTO_BRANCHES = 3000  # a few seconds, and unlike a clock it gives the same rows every time


@dataclass(frozen=True)
class _Request:
    k: int
    method: str
    certify: bool
    max_swaps: int | None
    seconds: float
    branches: int

    def start_proof(self) -> Budget:
        return Budget(time.monotonic() + self.seconds, self.branches)


@working("Selecting")  # a first call compiles, and a proof can be slow, at any size
def select(
    X: Any,
    k: int,
    labeled: Any = None,
    method: str = "auto",
    objective: str = "median",
    metric: str = "l1",
    standardize: bool = True,
    time_limit: float | None = 60.0,
    *,
    exclude: Any = None,
    certify: bool = False,
    max_swaps: int | None = None,
    sample_size: int | None = None,
    random_state: Any = 0,
) -> Selection:
    """Choose ``k`` rows to label, so that every row has a labelled row near it.

    Parameters
    ----------
    X : frame or array of shape (n, p)
        All rows, labelled or not. Text and categorical columns become indicators, a column of
        vectors is spread out, and constant columns count for nothing.
    k : int
        How many rows to choose.
    labeled : boolean mask or positions, optional
        Rows that already have labels. They serve as centres and are not chosen.
    method : {"auto", "exact", "local_search", "greedy"}
        ``"greedy"`` adds the best row k times (for ``"center"``, the farthest). ``"local_search"``
        goes on to swap rows until no swap helps. ``"exact"`` finds the best choice and proves it,
        on up to 5,000 distinct unlabelled rows. ``"auto"`` is exact on up to 300, where it gives
        up on a hard proof after a few seconds' work, and otherwise local search.
    objective : {"median", "center"}
        Minimise the total or the largest distance to the nearest labelled row.
    metric : {"l1", "euclidean", "cosine", "precomputed"}
        With ``"precomputed"``, ``X[i, j]`` is the distance from row i to row j.
    standardize : bool
        Give each column mean 0 and variance 1 first. Turn it off for embeddings.
    time_limit : float or None
        Seconds that a proof or a bound may take, after which the best choice and bound so far are
        returned. Greedy and local search, which come first, always finish.
    exclude : boolean mask or positions, optional
        Rows that cannot be labelled. They still count in the cost.
    certify : bool
        Find a lower bound for greedy or local search too.
    max_swaps : int, optional
        Stop local search after this many swaps.
    sample_size : int, optional
        Search among about this many rows; n or more means all. By default the total distance is
        minimised on a sample past 120,000 rows of 11 columns, and sooner with more columns.
    random_state : int or Generator, optional
        Seeds that sample, and the choice among equally good rows. The threads never matter.

    Returns
    -------
    Selection

    Examples
    --------
    >>> select([0, 0.1, 0.2, 10, 10.1, 10.2], 2, standardize=False)
    Selection of 2 by exact
    rows:  1, 4
    cost:  0.4 (total distance)
    proof: optimal
    """
    seconds = np.inf if time_limit in (None, np.inf) else check_number("time_limit", time_limit, 0)
    check_choice("method", method, ["auto", "exact", "local_search", "greedy"])
    check_choice("objective", objective, ["median", "center"])
    branches = _AUTO_BRANCHES if method == "auto" else 2**31
    k = read_count("k", k)
    max_swaps = None if max_swaps is None else read_count("max_swaps", max_swaps, 0)
    features = read_features(X, metric, standardize)
    done = read_mask(labeled, features.rows, "labeled")
    allowed = ~done & ~read_mask(exclude, features.rows, "exclude")
    check_available(k, int(allowed.sum()))
    # In a file sorted by the outcome, the first of equal rows would be the lowest.
    rng = np.random.default_rng(random_state)
    order = rng.permutation(len(done))
    pool = build_pool(features.points, done, allowed, order)
    index, unit = features.index, features.unit
    del features  # the pool has its own copy of the points

    method = _resolve_method(method, len(pool.cap), (max_swaps, sample_size) != (None, None))
    request = _Request(k, method, bool(certify) or method == "exact", max_swaps, seconds, branches)
    size = _resolve_sample_size(pool, request, objective, sample_size)
    bound: float | None
    if k >= pool.allowed.sum() and (method != "greedy" or k > pool.allowed.sum()):
        # Every distinct row is needed, so nothing costs less.
        centres, swaps, bound, size = np.flatnonzero(pool.allowed), 0, np.inf, None
    elif objective == "center":
        centres, swaps, bound = _choose_center(pool, request)
    elif size is None:
        centres, swaps, bound = _choose_median(pool, request)
    else:
        centres, swaps, size = _choose_sampled(pool, request, size, rng)
        bound = None

    indices = order[pool.position[centres]]
    allowed[indices] = False  # once every distinct row is chosen, only copies are left
    indices = np.append(indices, order[allowed[order]][: k - len(indices)])
    indices = indices if method == "greedy" else np.sort(indices)
    before, cost = (
        unit * (weighted_sum(pool.weight, each) if objective == "median" else float(each.max()))
        for each in (pool.cap, pool.distances(centres)[1][0])
    )
    return Selection(
        indices=indices,
        labels=index[indices],
        cost=cost,
        reduction=before - cost if pool.has_labels else None,
        lower_bound=min(unit * bound, cost) if request.certify and bound is not None else None,
        method=method,
        objective=objective,
        n_swaps=swaps,
        sample_size=size,
    )


def _resolve_method(method: str, rows: int, limited: bool) -> str:
    if method == "exact" and limited:
        raise ValueError('max_swaps and sample_size do not apply to method="exact".')
    if method == "exact" and rows > MOST_EXACT_ROWS:
        raise ValueError(
            f'method="exact" has a limit of {MOST_EXACT_ROWS:,} distinct unlabelled rows, and X '
            f'has {rows:,}. Use method="local_search" or "greedy"; certify=True then says how '
            "close to optimal the choice is."
        )
    if method == "auto":
        return "exact" if rows <= AUTO_EXACT_ROWS and not limited else "local_search"
    return method


def _resolve_sample_size(pool: Pool, request: _Request, objective: str, given: Any) -> int | None:
    if objective == "center":
        if given is not None:
            raise ValueError(
                'sample_size does not apply to objective="center", which uses all rows.'
            )
        return None
    n = len(pool.cap)
    if given is None:
        size = n if request.method == "exact" else automatic_sample_size(pool, request.k)
    else:
        size = read_count("sample_size", given, request.k)
    if size < n and request.certify:
        raise ValueError(
            f"certify=True needs every pair of rows, but these {n:,} would be sampled. Pass "
            f"sample_size={n} to use them all; the time grows with the square of their number."
        )
    return size if size < n else None


def _choose_median(pool: Pool, request: _Request) -> tuple[Positions, int, float | None]:
    centres, swaps, bound = greedy(pool, request.k), 0, None
    if request.method != "greedy":
        centres, swaps = improve(pool, centres, request.max_swaps)
    if request.method == "exact":
        centres, bound = solve_median(pool, centres, request.start_proof())
    elif request.certify:
        bound = median_bound(pool, centres, request.start_proof())
    return centres, swaps, bound


def _choose_sampled(
    pool: Pool, request: _Request, size: int, rng: np.random.Generator
) -> tuple[Positions, int, int]:
    sample, rows = draw_sample(pool, request.k, size, rng)
    chosen, swaps, _ = _choose_median(sample, request)
    polish = request.method != "greedy" and swaps != request.max_swaps
    return drift(pool, rows[chosen], rng) if polish else rows[chosen], swaps, len(rows)


def _choose_center(pool: Pool, request: _Request) -> tuple[Positions, int, float | None]:
    centres = spread = farthest_first(pool, request.k)
    swaps, bound = 0, None
    if request.method != "greedy":
        centres, swaps = improve_center(pool, spread, request.max_swaps)
    if request.method == "exact":
        centres, bound = solve_center(pool, spread, centres, request.start_proof())
    elif request.certify:
        bound = center_bound(pool, spread)[0]
    return centres, swaps, bound
