from dataclasses import replace

import numpy as np
import pytest

from ritstats import active, theory
from tests.theory.faults import failures, wrap


def choose(monkeypatch, rows):
    """Make ``select`` answer with ``rows(X, k)``."""

    def select(original, X, k, *args, **options):
        return replace(original(X, k, *args, **options), indices=rows(X, k))

    wrap(monkeypatch, active, "select", select)


def nearest_to_the_label(X, k):
    return np.abs(X - X[0]).sum(axis=1).argsort()[1 : k + 1]


def test_theorem_5_1_is_nearly_tight():
    check = theory.theorem_5_1(n_repeats=5)
    assert check.passed
    assert 0.8 < check.estimate <= 1


def test_theorem_5_1_takes_as_few_as_two_features():
    assert theory.theorem_5_1(n_features=2, n_repeats=3).passed
    with pytest.raises(ValueError, match=r"n_features .* at least 2"):
        theory.theorem_5_1(n_features=1)


def test_theorem_5_1_rejects_euclidean_distances(monkeypatch):
    wrap(monkeypatch, active, "BipartiteGraph", lambda f, *a, **k: f(*a, metric="euclidean", **k))
    assert len(failures(theory.theorem_5_1(n_repeats=5))) == 3


def test_theorem_5_1_rejects_distances_that_are_too_long(monkeypatch):
    wrap(monkeypatch, active, "BipartiteGraph", lambda f, X, *a, **k: f(2 * X, *a, **k))
    assert failures(theory.theorem_5_1(n_repeats=2)) == ["relative error of theta"]


def test_greedy_is_within_its_guarantee_and_not_always_best():
    check = theory.greedy_guarantee()
    assert check.passed
    assert check.expected < check.estimate < 1


def test_the_greedy_guarantee_rejects_a_useless_choice(monkeypatch):
    choose(monkeypatch, nearest_to_the_label)
    assert "least Q / best Q" in failures(theory.greedy_guarantee(n_repeats=5))


def test_the_greedy_guarantee_rejects_farthest_first(monkeypatch):
    wrap(monkeypatch, active, "select", lambda f, *a, **k: f(*a, objective="center", **k))
    assert "share of H' that a better step saves" in failures(theory.greedy_guarantee(n_repeats=5))


def test_the_swap_check_rejects_a_search_that_stops_before_its_last_swap(monkeypatch):
    assert theory.swap_ratio().passed

    def select(original, *args, **options):
        needed = original(*args, **options).n_swaps
        return original(*args, max_swaps=max(needed - 1, 0), **options)

    wrap(monkeypatch, active, "select", select)
    assert failures(theory.swap_ratio()) == ["share of H' that one swap saves"]


def test_rows_chosen_blindly_meet_the_ratio_of_5(monkeypatch):
    choose(monkeypatch, lambda X, k: np.arange(1, k + 1))
    assert failures(theory.swap_ratio()) == ["share of H' that one swap saves"]


def test_the_ratio_of_5_rejects_a_useless_choice(monkeypatch):
    choose(monkeypatch, nearest_to_the_label)
    assert "greatest H' / best H'" in failures(theory.swap_ratio(n_features=1))
