import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ritstats.active import select
from ritstats.active.geometry import neighbours
from ritstats.active.median import local_search
from ritstats.numerics import kernels
from tests.active.plain import POOLS, best_after_one_swap, cost, distances


def assert_no_swap_helps(X, k, labeled=(), objective="median", metric="l1", exclude=()):
    options = {"objective": objective, "metric": metric, "standardize": False, "exclude": exclude}
    found = select(X, k, labeled, "local_search", **options)
    D = X if metric == "precomputed" else distances(X, metric)
    assert len(set(found.indices) - {*labeled, *exclude}) == k
    assert found.cost == pytest.approx(cost(D, [*labeled, *found.indices], objective), rel=1e-12)
    assert found.cost <= select(X, k, labeled, "greedy", **options).cost
    best = best_after_one_swap(D, found.indices, labeled, objective, exclude)
    assert best >= found.cost * (1 - 1e-11)
    return found


@pytest.mark.parametrize("objective", ["median", "center"])
@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize(("n", "k", "n_labeled"), [(60, 1, 0), (450, 3, 0), (450, 40, 4)])
def test_no_single_swap_helps(objective, kind, n, k, n_labeled):
    X = POOLS[kind](np.random.default_rng(n + k), n)
    assert_no_swap_helps(X, k, range(n_labeled), objective)


@pytest.mark.parametrize("objective", ["median", "center"])
@pytest.mark.parametrize("k", [4, 30])
def test_other_metrics_and_excluded_rows(objective, k):
    rng = np.random.default_rng(k)
    X = rng.normal(size=(420, 4))
    assert_no_swap_helps(X, k, [0], objective, "euclidean", exclude=range(200, 420))
    assert_no_swap_helps(X, k, [], objective, "cosine")
    assert_no_swap_helps(
        distances(X) * rng.uniform(1, 2, (420, 420)), k, [], objective, "precomputed"
    )


def test_many_centres_without_room_for_lists(monkeypatch):
    monkeypatch.setattr(local_search, "MOST_PAIRS", 0)
    assert assert_no_swap_helps(POOLS["plane"](np.random.default_rng(0), 500), 25).n_swaps > 5


def test_nearby_sites_are_tried_first_in_large_clusters(monkeypatch):
    monkeypatch.setattr(local_search, "_NEARBY", 8)
    assert assert_no_swap_helps(POOLS["plane"](np.random.default_rng(1), 900), 4).n_swaps > 2


def test_lists_that_run_out_of_room_are_rebuilt(monkeypatch):
    builds = []

    def cramped(pool, radius, pairs):
        lists = neighbours.find_neighbours(pool, radius, 0)
        builds.append(used := lists.used[0])
        return lists._replace(site=lists.site[:used], length=lists.length[:used])

    monkeypatch.setattr(local_search, "find_neighbours", cramped)
    assert_no_swap_helps(POOLS["plane"](np.random.default_rng(2), 500), 30)
    assert len(builds) > 1


@pytest.mark.parametrize(("objective", "k"), [("median", 3), ("median", 30), ("center", 10)])
def test_stopping_before_the_last_swap_leaves_one_that_helps(objective, k):
    X = POOLS["plane"](np.random.default_rng(3), 450)
    options = {"method": "local_search", "objective": objective, "standardize": False}
    whole = select(X, k, **options)
    early = select(X, k, max_swaps=whole.n_swaps - 1, **options)
    assert early.n_swaps == whole.n_swaps - 1
    assert len(set(whole.indices) - set(early.indices)) == 1
    assert best_after_one_swap(distances(X), early.indices, [], objective) < early.cost * (1 - 1e-9)
    start = select(X, k, method="greedy", objective=objective, standardize=False)
    assert set(select(X, k, max_swaps=0, **options).indices) == set(start.indices)


@pytest.mark.parametrize(
    ("kind", "options"), [("normal", {}), ("ties", {}), ("plane", {"sample_size": 500})]
)
@pytest.mark.parametrize("k", [4, 80])
def test_the_rows_do_not_depend_on_the_threads(monkeypatch, kind, options, k):
    X, results = POOLS[kind](np.random.default_rng(4), 2000), []
    monkeypatch.setattr(kernels, "_WORK_PER_THREAD", 1)
    for threads in (1, 2, 5):
        monkeypatch.setattr(kernels, "_most_threads", lambda count=threads: count)
        found = select(X, k, [0, 1], **options)
        results.append((found.indices.tolist(), found.cost))
    assert results[0] == results[1] == results[2]


def chosen_rows(seed):
    return select(POOLS["normal"](np.random.default_rng(seed), 1500), 20).indices.tolist()


def test_callers_on_several_threads():
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(chosen_rows, range(4))) == list(map(chosen_rows, range(4)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_fresh_process_can_fork_and_loads_no_heavy_library():
    expected = chosen_rows(0)  # which also fills the cache of compiled kernels
    script = """
import multiprocessing, sys
import numpy as np, ritstats as rs
def rows():
    return rs.active.select(np.random.default_rng(0).normal(size=(1500, 11)), 20).indices.tolist()
rows()
with multiprocessing.get_context("fork").Pool(1) as child:
    print(child.apply_async(rows).get(120))
print(sorted({"cvxpy", "jax", "sklearn", "highspy"} & set(sys.modules)))
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    output = subprocess.check_output(command, text=True, env=environment)
    assert output.splitlines() == [str(expected), "[]"]


@pytest.mark.parametrize("n", [60, 450])
@pytest.mark.parametrize("unreachable", [1e12, 1e30])
def test_a_code_for_unreachable_hides_no_swap(n, unreachable):
    for seed in range(3):
        D = distances(np.random.default_rng(seed).normal(size=(n, 2)))
        D[D > 2.5] = unreachable
        found = select(D, 9, method="local_search", metric="precomputed")
        for place in range(9):
            others = D[:, np.delete(found.indices, place)].min(axis=1, keepdims=True)
            assert np.minimum(others, D).sum(axis=0).min() >= found.cost * (1 - 1e-9)
