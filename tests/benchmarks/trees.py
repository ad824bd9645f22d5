"""Time the interval trees beside scikit-learn's squared-error trees.

    python -m tests.benchmarks.trees [tree] [pruning] [forest] [scaling]

scikit-learn gets its best input: the midpoints, and float32 columns in Fortran order. Both sides
are warmed, and the best of a few runs counts. Ratios below 1 favour ritstats.
"""

import sys
import time

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import ritstats as rs

LOSSES = ("lm", "lm_squared")


def friedman(n, p=20, q=4.0):
    """Friedman's first problem, as X and intervals, and as scikit-learn prefers it."""
    rng = np.random.default_rng(0)
    X = rng.random((n, p))
    a, b, c, d, e = X.T[:5]
    y = 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + rng.normal(size=n)
    target = rs.simulate.intervals(y, q, random_state=1)
    return (X, target), (np.asfortranarray(X, np.float32), target.midpoint)


def seconds(call, *args):
    times = []
    while len(times) < 5 and sum(times) < 0.6:
        start = time.perf_counter()
        call(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def report(label, ours, peer, note=""):
    print(f"{label:<42}{ours:8.3f} s  scikit-learn {peer:7.3f} s  ratio {ours / peer:5.2f}  {note}")


def tree():
    ours, theirs = friedman(100_000)
    for depth in (3, 10, None):
        peer = seconds(DecisionTreeRegressor(max_depth=depth).fit, *theirs)
        for loss in LOSSES:
            fit = rs.TreeRegressor(loss=loss, max_depth=depth, alpha=0)
            took = seconds(fit.fit, *ours)
            report(f"100,000 x 20, depth {depth}, {loss}", took, peer, f"{fit.n_leaves_} leaves")


def pruning():
    for n in (1000, 100_000):
        ours, theirs = friedman(n)
        peer = seconds(DecisionTreeRegressor().fit, *theirs)
        for loss in LOSSES:
            fit = rs.TreeRegressor(loss=loss)
            took = seconds(fit.fit, *ours)
            report(f"{n:,} x 20, pruned by 5 folds, {loss}", took, peer, f"{fit.n_leaves_} leaves")


def forest():
    ours, theirs = friedman(10_000)
    options = {"n_estimators": 50, "max_features": 0.5, "min_samples_leaf": 3, "n_jobs": -1}
    peer = RandomForestRegressor(oob_score=True, **options)
    fitting, predicting = seconds(peer.fit, *theirs), seconds(peer.predict, theirs[0])
    for loss in LOSSES:
        fit = rs.ForestRegressor(loss=loss, **options)
        report(f"50 trees on 10,000 x 20, {loss}", seconds(fit.fit, *ours), fitting)
        report("  predicting those rows", seconds(fit.predict, ours[0]), predicting)


def scaling():
    for n in (1000, 10_000, 1_000_000):
        ours, theirs = friedman(n)

        peer = seconds(DecisionTreeRegressor(max_depth=6).fit, *theirs)
        report(f"{n:,} x 20, depth 6, lm", seconds(rs.TreeRegressor(max_depth=6).fit, *ours), peer)


if __name__ == "__main__":
    rs.TreeRegressor().fit(*friedman(100)[0])
    for name in sys.argv[1:] or ["tree", "pruning", "forest", "scaling"]:
        globals()[name]()
