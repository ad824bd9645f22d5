"""The claims of "A Graph-Based Approach for Active Learning in Regression"."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ..arrays import Floats, Positions
from ..data.messages import check_number, read_count
from ..linear.regressor import LinearRegressor
from ..progress import progress
from .evidence import Check, exactly
from .setting import N_REPEATS, SIGNIFICANCE

_MOST_DISTANCES = 2e8  # that brute force may look up in one pool
_ROUNDING = 1e-7


def _draw_rows(rng: np.random.Generator, n: int, n_features: int) -> Floats:
    """Rows in a few clusters of unequal spread, on which greedy choices are often not the best."""
    cluster = rng.integers(5, size=n)
    centres, spreads = 2 * rng.normal(size=(5, n_features)), rng.uniform(0.3, 1.5, (5, 1))
    return centres[cluster] + spreads[cluster] * rng.normal(size=(n, n_features))


@dataclass(frozen=True)
class _Pool:
    """A small pool whose first rows are labelled, with the cost of any choice by brute force."""

    X: Floats
    n_labeled: int
    k: int
    capped: Floats  # [i, j]: from row j to the nearest of row i and the labelled rows

    @property
    def before(self) -> float:
        return float(self.capped[0].sum())

    def cost(self, choices: Any) -> Any:
        """H' of one choice, or of each along the first axis."""
        return self.capped[np.asarray(choices)].min(axis=-2).sum(axis=-1)

    def best_addition(self, chosen: Positions) -> float:
        """The least H' once any one row joins ``chosen``."""
        nearest = self.capped[np.append(chosen, 0)].min(axis=0)
        return float(np.minimum(self.capped, nearest).sum(axis=1).min())

    def least_cost(self) -> float:
        choices = combinations(range(self.n_labeled, len(self.X)), self.k)
        return min(self.cost(batch).min() for batch in iter(lambda: [*islice(choices, 2048)], []))

    def select(self, method: str) -> Positions:
        from .. import active

        labeled = np.arange(self.n_labeled)
        return active.select(self.X, self.k, labeled, method, standardize=False).indices


def _pools(
    n: Any, k: Any, n_labeled: Any, n_features: Any, n_repeats: Any, random_state: Any
) -> Iterator[_Pool]:
    k, n_labeled = read_count("k", k), read_count("n_labeled", n_labeled)
    n, n_features = read_count("n", n, n_labeled + k + 1), read_count("n_features", n_features)
    if n > 2000 or math.comb(n - n_labeled, k) * k * n > _MOST_DISTANCES:
        raise ValueError(
            f"The optimum is found by trying every choice, and {k} of {n - n_labeled:,} rows are "
            "too many for that. Lower n or k: 40 rows and k=5 are near the limit."
        )
    rng = np.random.default_rng(random_state)
    for _ in progress(range(read_count("n_repeats", n_repeats)), "Pools"):
        X = _draw_rows(rng, n, n_features)
        distances = cdist(X, X, "cityblock")
        yield _Pool(X, n_labeled, k, np.minimum(distances, distances[:n_labeled].min(axis=0)))


def theorem_5_1(
    n: int = 500,
    n_labeled: int | None = None,
    n_features: int = 4,
    *,
    noise: float = 1.0,
    n_repeats: int = N_REPEATS,
    random_state: Any = 0,
) -> Check:
    """Theorem 5.1: the error at a row is at most λθ, if there is none at its labelled neighbour.

    θ is the L1 distance to that neighbour, and λ the largest error in a slope. Otherwise the
    error at the neighbour adds to the bound: labels that are all too high by one amount give
    λ = 0, and break the printed bound on every row.

    Parameters
    ----------
    n : int
        The rows in a pool.
    n_labeled : int, optional
        The labels that a fit passes through exactly. At most ``n_features``, since with more
        that fit would be the truth. By default 3, or 2 for two features.
    n_features : int
        At least 2.
    noise : float
        The standard deviation of the labels in the second fit, and their shift in the third.
    n_repeats : int
        The number of pools. The worst case counts.
    random_state : int, Generator or None

    Examples
    --------
    >>> check = theorem_5_1(n_repeats=2)
    >>> check.estimate <= check.expected == 1, check.passed
    (True, True)
    """
    p = read_count("n_features", n_features, 2)
    few = min(3, p) if n_labeled is None else read_count("n_labeled", n_labeled, 2)
    if few > p:
        raise ValueError(
            f"With {few} labels a model of {p} features that fits them exactly is the truth, and "
            "the bound says nothing. Lower n_labeled to n_features or less."
        )
    many, noise = 4 * (p + 1), check_number("noise", noise, 1e-3, 1e3)
    n, rng = read_count("n", n, many + 1), np.random.default_rng(random_state)
    found = []
    for _ in progress(range(read_count("n_repeats", n_repeats)), "Theorem 5.1"):
        X, slopes = _draw_rows(rng, n, p), rng.normal(size=p)
        y = X @ slopes
        error, bound, _, _ = _errors(X, slopes, y[:few], few - 1)
        exact_ratio = (error / bound).max()
        error, bound, residual, off = _errors(X, slopes, y[:many] + rng.normal(0, noise, many), p)
        noisy_ratio = (error / (bound + residual)).max()
        error, bound, _, _ = _errors(X, slopes, y[:many] + noise, p)
        found.append((exact_ratio, noisy_ratio, off, (error > bound).mean()))
    exact_ratio, noisy_ratio, off, _ = np.max(found, axis=0)
    comparisons = [
        exactly("error / bound, exact at the labels", "<=", 1.0, exact_ratio, _ROUNDING),
        exactly("error / (bound + residual), noisy labels", "<=", 1.0, noisy_ratio, _ROUNDING),
        exactly("share of rows past the bound, shifted labels", "=", 1.0, np.mean(found, 0)[3]),
        exactly("relative error of theta", "=", 0.0, off, _ROUNDING),
    ]
    return Check("Theorem 5.1", comparisons, SIGNIFICANCE)


def _errors(
    X: Floats, slopes: Floats, labels: Floats, n_columns: int
) -> tuple[Floats, Floats, Floats, float]:
    """Fit the first rows on the first columns.

    For the other rows, return the error, λθ and the error at the neighbour; then how far θ is
    from brute force, since a θ that is too large would meet the bound.
    """
    from .. import active

    m = len(labels)
    fit = LinearRegressor(loss="mid_mse").fit(X[:m, :n_columns], labels)
    error = np.abs(fit.predict(X[:, :n_columns]) - X @ slopes)
    slope_error = np.abs(np.pad(fit.coef_, (0, len(slopes) - n_columns)) - slopes).max()
    graph = active.BipartiteGraph(X, np.arange(m), standardize=False)
    theta = graph.uncertainty[m:]
    off = np.abs(theta / cdist(X[m:], X[:m], "cityblock").min(axis=1) - 1).max()
    return error[m:], slope_error * theta, error[graph.nearest[m:]], off


def greedy_guarantee(
    n: int = 24,
    k: int = 4,
    n_labeled: int = 1,
    n_features: int = 2,
    *,
    n_repeats: int = N_REPEATS,
    random_state: Any = 0,
) -> Check:
    """Algorithm 1 lowers the total uncertainty by at least 1 - 1/e of the most possible.

    Many choices do that, so each step must also be the best one.

    Parameters
    ----------
    n, k, n_labeled, n_features : int
        The rows in a pool, those to choose, those labelled already, and the columns. The optimum
        is found by brute force.
    n_repeats : int
        The number of pools. The worst case counts.
    random_state : int, Generator or None

    Examples
    --------
    >>> check = greedy_guarantee(n_repeats=5)
    >>> print(f"{check.expected:.3f}", check.passed)
    0.632 True
    """
    ratios, shortfalls = [], []
    for pool in _pools(n, k, n_labeled, n_features, n_repeats, random_state):
        chosen = pool.select("greedy")
        ratios.append((pool.before - pool.cost(chosen)) / (pool.before - pool.least_cost()))
        shortfalls += [
            1 - pool.best_addition(chosen[:step]) / pool.cost(chosen[: step + 1])
            for step in range(pool.k)
        ]
    comparisons = [
        exactly("least Q / best Q", ">=", 1 - 1 / math.e, min(ratios)),
        exactly("share of H' that a better step saves", "<=", 0.0, max(shortfalls), _ROUNDING),
    ]
    return Check("Algorithm 1 (greedy guarantee)", comparisons, SIGNIFICANCE)


def swap_ratio(
    n: int = 24,
    k: int = 4,
    n_labeled: int = 1,
    n_features: int = 2,
    *,
    n_repeats: int = N_REPEATS,
    random_state: Any = 0,
) -> Check:
    """Algorithm 2 leaves at most 5 times the least total uncertainty, H'.

    The ratio bounds H', not the reduction Q, and almost any choice meets it. So no single swap
    may improve the answer either.

    Parameters
    ----------
    n, k, n_labeled, n_features, n_repeats, random_state
        As in ``greedy_guarantee``.

    Examples
    --------
    >>> check = swap_ratio(n_repeats=5)
    >>> check.expected, check.passed
    (5.0, True)
    """
    ratios, gains = [], []
    for pool in _pools(n, k, n_labeled, n_features, n_repeats, random_state):
        chosen = pool.select("local_search")
        cost = pool.cost(chosen)
        ratios.append(cost / pool.least_cost())
        gains += [1 - pool.best_addition(np.delete(chosen, j)) / cost for j in range(pool.k)]
    comparisons = [
        exactly("greatest H' / best H'", "<=", 5.0, max(ratios)),
        exactly("share of H' that one swap saves", "<=", 0.0, max(gains), _ROUNDING),
    ]
    return Check("Algorithm 2 (swap ratio)", comparisons, SIGNIFICANCE)
