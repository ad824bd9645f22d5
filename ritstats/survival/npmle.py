"""The nonparametric maximum likelihood estimate of a distribution from intervals, on arrays.

Each row covers a run ``first <= k < last`` of ordered cells, so its probability is a difference of
two cumulative sums. The solver alternates EM with the iterative convex minorant step (Wellner and
Zhan 1997), and stops on the optimality conditions rather than on a small change.
"""

import numpy as np
from scipy.optimize import isotonic_regression

_MAX_ROUNDS = 20_000
_TOLERANCE = 1e-10


def innermost_cells(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The only places that can hold mass: a left end followed at once by a right end.

    Takes and returns closed intervals of small integers.
    """
    lefts, rights = np.flatnonzero(np.bincount(left)), np.flatnonzero(np.bincount(right))
    next_right = rights[np.searchsorted(rights, lefts)]
    innermost = np.append(next_right[1:] > next_right[:-1], True)
    return lefts[innermost], next_right[innermost]


def maximise(first: np.ndarray, last: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """The mass of each cell at the maximum, and the log-likelihood there."""
    cells = int(last.max())
    runs, which = np.unique(first * (cells + 1) + last, return_inverse=True)
    first, last = np.divmod(runs, cells + 1)
    share = np.bincount(which, weight) / weight.sum()

    def at_edges(values: np.ndarray, sign: int) -> np.ndarray:
        return np.bincount(last, values, cells + 1) + sign * np.bincount(first, values, cells + 1)

    mass = np.full(cells, 1 / cells)
    for _ in range(_MAX_ROUNDS):
        cdf = np.append(0.0, np.cumsum(mass))
        probability = cdf[last] - cdf[first]
        pull = -np.cumsum(at_edges(share / probability, -1))[:-1]
        # No distribution beats the mean log-likelihood by more than max(pull) - 1. Differences
        # of cumulative sums limit how closely a small probability can meet that.
        rounding = 8 * np.finfo(float).eps / probability.min()
        if pull.max() - 1 < _TOLERANCE + rounding:
            return mass / mass.sum(), float(weight.sum() * share @ np.log(probability))

        cdf = np.append(0.0, np.cumsum(mass * pull))
        probability = cdf[last] - cdf[first]
        gradient = at_edges(share / probability, -1)[1:-1]
        curvature = at_edges(share / probability**2, 1)[1:-1]
        goal = isotonic_regression(cdf[1:-1] + gradient / curvature, weights=curvature).x
        step = np.concatenate([[0.0], np.clip(goal, 0, cdf[-1]) - cdf[1:-1], [0.0]])
        change = (step[last] - step[first]) / probability
        for length in 0.5 ** np.arange(10):
            feasible = change.min() * length > -1 + 1e-6
            # Not a dot product: waking BLAS's threads each round costs more than the sum.
            if feasible and np.sum(share * np.log1p(length * change)) > 0:
                cdf += length * step
                break
        mass = np.maximum(np.diff(cdf), 0.0)
    raise ValueError(
        f"Turnbull's estimate did not converge in {_MAX_ROUNDS} rounds. Round the ends of the "
        "intervals to fewer distinct values."
    )
