"""Trees by brute force, and awkward small samples to grow them on."""

import numpy as np

KINDS = ["random", "brackets", "one-sided", "exact", "mixed"]


def total_loss(at, lower, upper, weight, power):
    return weight @ (np.maximum(lower - at, 0) ** power + np.maximum(at - upper, 0) ** power)


def least_loss(lower, upper, weight, power):
    """Try every end, and for the squared loss the weighted mean of what is active between ends."""
    knots = np.unique(np.r_[lower, upper])
    knots = knots[np.isfinite(knots)]
    places = list(knots)
    for inside in (knots[1:] + knots[:-1]) / 2 if power == 2 else []:
        active = np.r_[lower > inside, upper < inside]
        if active.any():
            ends, weights = np.r_[lower, upper][active], np.r_[weight, weight][active]
            places.append(np.average(ends, weights=weights))
    return min((total_loss(at, lower, upper, weight, power) for at in places), default=0.0)


def best_split_loss(X, lower, upper, weight, power, min_leaf=1):
    best = least_loss(lower, upper, weight, power)
    for column in X.T:
        for value in np.unique(column)[:-1]:
            sides = [column <= value, column > value]
            if min(side.sum() for side in sides) >= min_leaf:
                parts = [least_loss(lower[s], upper[s], weight[s], power) for s in sides]
                best = min(best, sum(parts))
    return best


def awkward(kind, n, seed):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=n), rng.integers(0, 4, n), rng.integers(0, 2, n), np.ones(n)]
    y = X[:, 0] + X[:, 1] + rng.standard_t(2, n)
    lower, upper = y - rng.exponential(size=n), y + rng.exponential(size=n)
    if kind == "brackets":
        lower, upper = np.floor(y), np.floor(y) + 1
    if kind in ("exact", "mixed"):
        exact = rng.random(n) < (1 if kind == "exact" else 0.3)
        lower[exact] = upper[exact] = y[exact].round(1)
    if kind in ("one-sided", "mixed"):
        side = rng.integers(0, 2 if kind == "one-sided" else 4, n)
        lower[side == 0], upper[side == 1] = -np.inf, np.inf
    return X, lower, upper
