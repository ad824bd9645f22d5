import numpy as np
import pytest
from scipy.spatial.distance import cdist

import ritstats as rs
from ritstats.active.learning import optimal_design as design
from ritstats.active.learning.belief import Belief

N, ANSWERED, PENDING = 40, np.arange(3, 11), [20, 30]
X = np.random.default_rng(0).normal(size=(N, 2))
FEATURES = np.c_[X, X[:, 0] ** 2]
Y = np.exp(X[:, 0]) + np.sin(2 * X[:, 1])


def ridge_map(rows):
    """The matrix that takes y to the predictions of ridge with penalty 1 on these rows."""
    A = np.c_[np.ones(N), FEATURES - FEATURES.mean(axis=0)]
    penalty = np.diag([design._LEAST_PENALTY, 1, 1, 1])
    return A @ np.linalg.solve(A[rows].T @ A[rows] + penalty, A[rows].T) @ np.eye(N)[rows]


def local_map(rows, points):
    prior = 1 + np.exp(-design._DECAY * cdist(points, points))
    noisy = prior[np.ix_(rows, rows)] + design._LOCAL_NOISE * np.eye(len(rows))
    return prior[:, rows] @ np.linalg.solve(noisy, np.eye(N)[rows])


@pytest.mark.parametrize("linear", [True, False])
@pytest.mark.parametrize("answered", [ANSWERED[:0], ANSWERED])
def test_gains_equal_the_fall_in_expected_error_on_whole_matrices(linear, answered):
    rng, everyone, taken = np.random.default_rng(0), np.arange(N), np.r_[answered, PENDING]
    belief = Belief(X, answered, rs.Intervals(Y[answered], Y[answered]), rng)
    sample = design.Sample.draw(~np.isin(everyone, taken), rng)
    if linear:
        smoother = design.linear_smoother(belief, sample, taken, FEATURES, 1.0, rng)
    else:
        smoother = design.local_smoother(belief, sample, taken, rng)
    found = design.Design(belief, sample, smoother)
    found.add(4)
    found.exchange()

    mean, points = belief.mean(everyone), belief.points(np.r_[sample.rows, taken])
    noise_share = smoother.noise_share[np.argsort(sample.rows)]
    moments = belief.covariance(everyone, noise_share) + np.outer(mean, mean)

    def squared_errors(rows):
        fit = ridge_map(rows) if linear else local_map(rows, points[np.argsort(sample.rows)])
        return np.diag((np.eye(N) - fit) @ moments @ (np.eye(N) - fit).T)

    chosen = [*taken, *found.rows]
    falls = [
        np.delete(squared_errors(chosen) - squared_errors([*chosen, row]), row).sum() / N
        for row in sample.rows[found.free]
    ]
    assert len(set(chosen)) == len(taken) + 4
    assert found.gains[found.free] == pytest.approx(falls, abs=1e-7)


def test_correcting_the_errors_equals_starting_from_them():
    rng = np.random.default_rng(0)
    belief = Belief(X, ANSWERED, rs.Intervals(Y[ANSWERED], Y[ANSWERED]), rng)
    sample = design.Sample.draw(~np.isin(np.arange(N), ANSWERED), rng)
    error, first = rng.normal(size=N), design.local_smoother(belief, sample, ANSWERED, rng)
    corrected = design.Design(belief, sample, first)
    corrected.add(3)
    corrected.correct(error)
    later = design.local_smoother(belief, sample, np.r_[ANSWERED, corrected.rows], rng)
    fresh = design.Design(belief, sample, later._replace(error=error))
    # The scale of the metric is set by the sample and the taken rows, so it moves a little.
    assert corrected.gains[corrected.free] == pytest.approx(fresh.gains[corrected.free], abs=2e-3)


def test_a_sample_stands_for_the_whole_pool():
    allowed = np.arange(10_000) >= 2000
    sample = design.Sample.draw(allowed, np.random.default_rng(0))
    assert len(set(sample.rows)) == 1500
    assert (sample.weight.sum(), sample.weight[sample.free].sum()) == pytest.approx((1, 0.8))
