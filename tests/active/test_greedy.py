import numpy as np
import pytest

from ritstats.active import select
from tests.active.plain import POOLS, algorithm_1, cost, distances, theta


@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize(("n", "k", "n_labeled"), [(40, 12, 0), (450, 50, 3), (450, 8, 60)])
def test_equals_the_literal_algorithm(kind, n, k, n_labeled):
    X, labeled = POOLS[kind](np.random.default_rng(n + k), n), np.arange(n_labeled)
    found = select(X, k, labeled, "greedy", standardize=False)
    assert found.indices.tolist() == algorithm_1(distances(X), k, labeled)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "precomputed"])
def test_other_metrics_equal_the_literal_algorithm(metric):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(500, 6))
    if metric == "precomputed":  # not symmetric
        X = D = distances(X) * rng.uniform(1, 2, (500, 500))
    else:
        D = distances(X, metric)
    for labeled in ([], [4, 9]):
        found = select(X, 45, labeled, "greedy", metric=metric, standardize=False)
        assert found.indices.tolist() == algorithm_1(D, 45, labeled)
        assert found.cost == pytest.approx(cost(D, [*labeled, *found.indices]), rel=1e-12)


@pytest.mark.parametrize("labeled", [[], [0, 1]])
def test_farthest_first_takes_the_farthest_row_each_time(labeled):
    X = POOLS["normal"](np.random.default_rng(2), 300)
    D, rows = distances(X), select(X, 20, labeled, "greedy", "center", standardize=False).indices
    for step in range(0 if labeled else 1, 20):
        assert rows[step] == theta(D, [*labeled, *rows[:step]]).argmax()
