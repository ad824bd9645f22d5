from functools import cache

import numpy as np
import pandas as pd
import pytest

from ritstats.active import select, selection
from ritstats.active.center import set_cover
from ritstats.active.median import branch_and_bound, lower_bound, milp
from tests.active.plain import POOLS, brute_force, cost, distances, read_pmed, textbook_milp


def small_problem(seed):
    """A small pool with ties and duplicates, or a matrix that is no metric at all."""
    rng = np.random.default_rng(seed)
    n, k = rng.integers(10, 19), rng.integers(1, 6)
    labeled, exclude = np.split(rng.permutation(n)[:4], [rng.integers(3)])
    if seed % 3:
        X = rng.integers(4, size=(n, 3)) * (1 if seed % 3 == 1 else rng.random(3))
        D, metric = distances(X), "l1"
    else:
        X = D = rng.integers(1, 30, (n, n)) * (1 - np.eye(n)) * (1 if seed % 2 else np.pi)
        metric = "precomputed"
    options = {"metric": metric, "standardize": False, "exclude": exclude[: seed % 2 * 2]}
    return X, D, k, labeled, options | {"time_limit": None}


@pytest.fixture(params=[range(24), pytest.param(range(24, 90), marks=pytest.mark.slow)], ids=str)
def seeds(request):
    return request.param


@pytest.fixture
def poor_start(monkeypatch):
    """Take away local search, so that the proof has to find the best choice itself."""
    for module in (selection, branch_and_bound):
        monkeypatch.setattr(module, "improve", lambda pool, centres, most=None: (centres, 0))
    monkeypatch.setattr(selection, "greedy", lambda pool, k: np.flatnonzero(pool.allowed)[:k])
    monkeypatch.setattr(set_cover, "_search_for_cover", lambda covers, k: None)


@pytest.mark.parametrize("objective", ["median", "center"])
@pytest.mark.parametrize("handicapped", [False, True])
def test_equals_brute_force(request, seeds, objective, handicapped):
    if handicapped:
        request.getfixturevalue("poor_start")
    for seed in seeds:
        X, D, k, labeled, options = small_problem(seed)
        best = brute_force(D, k, labeled, objective, options["exclude"])
        found = select(X, k, labeled, "exact", objective, **options)
        assert len(set(found.indices) - {*labeled, *options["exclude"]}) == k
        assert cost(D, [*labeled, *found.indices], objective) == pytest.approx(best, rel=1e-9), seed
        assert found.optimal
        assert found.lower_bound == found.cost == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize("objective", ["median", "center"])
def test_a_bound_never_exceeds_the_optimum(seeds, objective):
    gaps = []
    for seed in seeds:
        X, D, k, labeled, options = small_problem(seed)
        best = brute_force(D, k, labeled, objective, options["exclude"])
        for method in ("greedy", "local_search"):
            found = select(X, k, labeled, method, objective, certify=True, **options)
            assert found.lower_bound <= best * (1 + 1e-12), seed
            assert not found.optimal or found.cost == pytest.approx(best)
            gaps.append(found.gap)
    assert np.median(gaps) < (0.02 if objective == "median" else 0.5)


@cache
def textbook_problem(seed):
    X, labeled = POOLS["normal"](np.random.default_rng(seed), 40)[:, :5], range(seed % 3)
    return X, labeled, textbook_milp(distances(X), 7, labeled)


@pytest.mark.parametrize("route", ["branching", "highs"])
def test_both_routes_equal_the_textbook_program(monkeypatch, poor_start, route):
    calls, solve = [], milp.solve_median_milp
    monkeypatch.setattr(milp, "solve_median_milp", lambda *args: calls.append(1) or solve(*args))
    monkeypatch.setattr(
        branch_and_bound, "_most_branches", lambda *sizes: 0 if route == "highs" else 10**9
    )
    for seed in range(6):
        X, labeled, best = textbook_problem(seed)
        found = select(X, 7, labeled, "exact", standardize=False, time_limit=None)
        assert found.optimal
        assert found.cost == pytest.approx(best, rel=1e-8)
    assert bool(calls) == (route == "highs")


@pytest.mark.parametrize("objective", ["median", "center"])
def test_at_the_time_limit_the_gap_is_honest(objective):
    X = POOLS["normal"](np.random.default_rng(5), 150)
    best = select(X, 12, method="exact", objective=objective, time_limit=None)
    hurried = select(X, 12, method="exact", objective=objective, time_limit=0)
    assert best.optimal
    assert not hurried.optimal
    assert 0 < hurried.lower_bound <= best.cost <= hurried.cost
    assert hurried.gap == pytest.approx(1 - hurried.lower_bound / hurried.cost)


def test_auto_gives_up_on_a_hard_proof(monkeypatch):
    monkeypatch.setattr(selection, "_AUTO_BRANCHES", 5)
    found = select(np.indices((17, 17)).reshape(2, -1).T, 15, time_limit=None)
    assert found.method == "exact"
    assert 0 < found.gap < 0.03


@pytest.mark.parametrize("lists", [True, False])
def test_a_large_pool_is_certified_closely(monkeypatch, lists):
    if not lists:
        monkeypatch.setattr(lower_bound, "MOST_PAIRS", 0)
    X = POOLS["plane"](np.random.default_rng(6), 500)
    found = select(X, 8, [0, 1], "local_search", time_limit=None, certify=True)
    assert 0.98 < found.lower_bound / select(X, 8, [0, 1], "exact", time_limit=None).cost <= 1


@pytest.mark.parametrize(
    "number", [pytest.param(i, marks=[] if i <= 10 else pytest.mark.slow) for i in range(1, 41)]
)
def test_proves_the_published_optima_of_or_library(shared_data, number):
    D, k = read_pmed(shared_data / "pmed" / f"pmed{number}.txt")
    found = select(D, k, method="exact", metric="precomputed", time_limit=None)
    assert found.optimal
    assert (
        cost(D, found.indices) == pd.read_csv(shared_data / "pmed/optima.csv").optimum[number - 1]
    )


def test_rounding_at_a_distant_row_does_not_pass_for_a_bound():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(12, 2))
        X[0] = 10.0 ** rng.integers(12, 18)  # as a code for "not known" might be
        found = select(X, 2, method="greedy", standardize=False, certify=True)
        assert found.lower_bound <= brute_force(distances(X), 2, []) * (1 + 1e-9), seed
