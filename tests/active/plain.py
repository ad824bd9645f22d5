"""The slow, literal versions that the selectors are held to, and pools to try them on."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

SCIPY_NAMES = {"l1": "cityblock", "euclidean": "euclidean", "cosine": "cosine"}

POOLS = {
    "normal": lambda rng, n: rng.normal(size=(n, 11)),
    "plane": lambda rng, n: rng.random((n, 2)),
    "line": lambda rng, n: rng.normal(size=(n, 1)),
    "wide": lambda rng, n: rng.normal(size=(n, 70)),
    "ties": lambda rng, n: rng.integers(4, size=(n, 5)).astype(float),
    "skewed": lambda rng, n: rng.lognormal(0, 3, (n, 3)),
    # float32 cannot tell the rows of one clump apart.
    "clumps": lambda rng, n: rng.integers(3, size=(n, 1)) * 1e8 + rng.normal(size=(n, 3)),
}


def distances(X, metric="l1"):
    matrix = cdist(X, X, SCIPY_NAMES[metric])
    np.fill_diagonal(matrix, 0)
    return matrix


def theta(D, rows):
    return D[:, np.asarray(rows, int)].min(axis=1, initial=np.inf)


def cost(D, rows, objective="median"):
    return theta(D, rows).sum() if objective == "median" else theta(D, rows).max()


def algorithm_1(D, k, labeled):
    """Label the row that leaves the least total uncertainty, k times."""
    chosen, order = [], np.random.default_rng(0).permutation(len(D))  # ties, as select breaks them
    for _ in range(k):
        left = np.minimum(theta(D, [*labeled, *chosen])[:, None], D).sum(axis=0)
        left[[*labeled, *chosen]] = np.inf
        chosen.append(order[np.argmax(left[order] <= left.min() * (1 + 1e-13))])
    return chosen


def best_after_one_swap(D, chosen, labeled, objective="median", exclude=()):
    others = np.delete(D, [*labeled, *chosen, *exclude], axis=1)
    combine = np.sum if objective == "median" else np.max
    return min(
        combine(np.minimum(theta(D, [*labeled, *np.delete(chosen, out)])[:, None], others), 0).min()
        for out in range(len(chosen))
    )


def brute_force(D, k, labeled, objective="median", exclude=()):
    sites = np.setdiff1d(np.arange(len(D)), [*labeled, *exclude])
    nearest = D[:, np.array(list(combinations(sites, k)))].min(axis=2)
    left = np.minimum(nearest, theta(D, labeled)[:, None])
    return (left.sum(axis=0) if objective == "median" else left.max(axis=0)).min()


def textbook_milp(D, k, labeled):
    """The optimum of the usual k-median program, less the pairs that the labels make useless."""
    rows = np.setdiff1d(np.arange(len(D)), labeled)
    n, cap = len(rows), np.minimum(theta(D, labeled)[rows], 2 * D.max())
    D = D[np.ix_(rows, rows)]
    row, site = np.nonzero(cap[:, None] > D)
    pair, ones = np.arange(len(row)), np.ones(len(row))
    matrix = sparse.block_array(
        [
            [np.ones((1, n)), None, None],
            [None, sparse.csr_array((ones, (row, pair)), (n, len(row))), sparse.eye_array(n)],
            [
                sparse.csr_array((-ones, (pair, site)), (len(row), n)),
                sparse.eye_array(len(row)),
                None,
            ],
        ]
    )
    return milp(
        np.r_[np.zeros(n), D[row, site], cap],
        constraints=LinearConstraint(
            matrix, np.r_[k, np.ones(n), -np.inf * ones], np.r_[k, np.ones(n), 0 * ones]
        ),
        integrality=np.arange(matrix.shape[1]) < n,
        bounds=Bounds(0, 1),
        options={"mip_rel_gap": 1e-9},
    ).fun


def read_pmed(path):
    """The distances and k of an OR-Library instance. The last line for an edge counts."""
    (n, _, k), *edges = np.loadtxt(path, dtype=int).tolist()
    graph = np.zeros((n, n))
    for a, b, length in edges:
        graph[a - 1, b - 1] = graph[b - 1, a - 1] = length
    return shortest_path(graph), k
