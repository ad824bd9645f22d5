import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ritstats.active.learning import optimal_design as design


def expected_error(features, inputs, rows, penalty):
    """The mean squared difference between the two fits' predictions, from whole matrices."""
    n = len(features)
    centred = features - features.mean(axis=0)
    X = np.c_[np.ones(n), centred]
    hat = X @ np.linalg.pinv(X)
    apart = np.sqrt(3 / inputs.shape[1]) * cdist(inputs, inputs) / design._RANGE
    spread = np.sqrt(1 - design._LEVERAGE + design._LEVERAGE * n * hat.diagonal() / X.shape[1])
    raw = ((1 + apart) * np.exp(-apart) + design._NOISE * np.eye(n)) * np.outer(spread, spread)
    residual = (np.eye(n) - hat) @ raw @ (np.eye(n) - hat)
    residual *= design._RESIDUAL_VARIANCE / residual.diagonal().mean()
    outcome = residual + 1 + centred @ centred.T / centred.var(axis=0).sum()
    ridge = np.diag([design._LEAST_PENALTY] + [penalty] * features.shape[1])
    difference = -hat
    difference[:, rows] += X @ np.linalg.solve(X[rows].T @ X[rows] + ridge, X[rows].T)
    return np.trace(difference @ outcome @ difference.T) / n


@pytest.mark.parametrize("taken", [[], [3, 7, 11]])
def test_equals_greedy_choice_and_exchange_on_whole_matrices(taken):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(40, 2))
    features, allowed = np.c_[inputs, inputs[:, 0] ** 2], ~np.isin(np.arange(40), [0, *taken])
    chosen = []
    for turn in range(6 * (1 + design._EXCHANGE_ROUNDS)):
        others = [*taken, *chosen[: turn % 6], *chosen[turn % 6 + 1 :]]
        best = min(
            np.setdiff1d(np.flatnonzero(allowed), others),
            key=lambda row, others=others: expected_error(features, inputs, [*others, row], 1.0),
        )
        chosen[turn % 6 : turn % 6 + 1] = [best]
    found = design.design_rows(features, inputs, np.array(taken, int), allowed, 6, 1.0, rng)
    assert found.tolist() == chosen


@pytest.mark.parametrize("most", [4000, 300])
def test_comes_closer_to_the_full_fit_than_random_rows(monkeypatch, most):
    monkeypatch.setattr(design, "_MOST_CANDIDATES", most)
    rng = np.random.default_rng(1)
    X = rng.normal(size=(600, 4))
    outcomes = np.sin(X @ rng.normal(size=(4, 30)) / 2) + 0.1 * rng.normal(size=(600, 30))
    A = np.c_[np.ones(600), X]

    def error(rows):
        fits = [np.linalg.lstsq(A[each], outcomes[each])[0] for each in (rows, slice(None))]
        return np.mean((A @ (fits[0] - fits[1])) ** 2)

    rows = design.design_rows(X, X, np.arange(3), np.arange(600) > 2, 37, 0.0, rng)
    assert len(set(rows) - {0, 1, 2}) == 37
    at_random = np.median([error(rng.permutation(600)[:40]) for _ in range(50)])
    assert error([0, 1, 2, *rows]) < 0.5 * at_random


@pytest.mark.parametrize("X", [np.empty((8, 0)), np.ones((8, 2)), np.eye(8), np.eye(8, 20)])
def test_degenerate_features(X):
    rows = design.design_rows(
        X, X, np.arange(1), np.arange(8) > 0, 7, 0.0, np.random.default_rng(0)
    )
    assert sorted(rows) == list(range(1, 8))
