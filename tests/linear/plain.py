"""The fits as a textbook would state them in cvxpy, and awkward data to try them on."""

import cvxpy as cp
import numpy as np

import ritstats as rs

LOSSES = [name for name in rs.losses.NAMES if name != "lm_01"]
KINDS = ["plain", "sorted", "heavy", "tied", "brackets", "one_sided", "rare", "noise_free", "exact"]


def mean_of(base, errors, share, delta=None):
    if base == "mse":
        return cp.sum_squares(cp.multiply(np.sqrt(share), errors))
    if base == "huber":
        return share @ cp.huber(errors, delta) / 2
    return share @ (cp.abs(errors) if base == "mae" else errors)


def plain_problem(X, bounds, weight=None, *, loss="lm", alpha=0.0, l1_ratio=1.0, **options):
    """The objective over (intercept, slopes), with no screening and no rescaling."""
    n, (lower, upper) = len(X), np.asarray(bounds).T
    share = np.full(n, 1 / n) if weight is None else weight / weight.sum()
    params = cp.Variable(X.shape[1] + 1)
    fitted = params[0] + X @ params[1:]
    rule, _, base = loss.partition("_")
    if rule == "lm":
        margin, size = options.get("margin", 0.0), "mse" if base else "sum"
        low, high = np.flatnonzero(lower > -np.inf), np.flatnonzero(upper < np.inf)
        total = mean_of(size, cp.pos(lower[low] + margin - fitted[low]), share[low])
        total += mean_of(size, cp.pos(fitted[high] - upper[high] + margin), share[high])
    elif loss == "in":
        total = cp.max(cp.maximum(upper - fitted, fitted - lower))
    elif not base:
        factor = {"crm": 1, "rann": 2, "sinn": 0.5}[loss]
        total = factor * mean_of("mse", fitted - (lower + upper) / 2, share)
    else:
        delta = options.get("huber_delta", 1.0)
        points = {"left": [lower], "right": [upper], "avgl": [lower, upper]}.get(rule)
        points = points or [(lower + upper) / 2]
        total = sum(mean_of(base, fitted - point, share, delta) for point in points) / len(points)
    if alpha:
        slopes = cp.multiply(np.sqrt(share @ (X - share @ X) ** 2), params[1:])
        total += alpha * l1_ratio * cp.norm1(slopes) if l1_ratio else 0
        total += alpha * (1 - l1_ratio) / 2 * cp.sum_squares(slopes) if l1_ratio < 1 else 0
    return total, params


def plain_optimum(total, constraints=()):
    problem = cp.Problem(cp.Minimize(total), list(constraints))
    return problem.solve(solver="CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)


def value_at(total, params, values):
    params.value = np.asarray(values)
    return total.value


def make_data(kind, n, p, seed):
    """Covariates and (n, 2) bounds of one awkward kind."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) @ (np.eye(p) + 0.5 * rng.normal(size=(p, p)) / np.sqrt(p))
    noise = rng.normal(size=n)
    if kind == "heavy":
        X, noise = rng.standard_t(2, size=(n, p)), rng.standard_cauchy(n)
    elif kind in ("tied", "brackets"):
        X = rng.integers(0, 2 + (kind == "tied"), size=(n, p)).astype(float)
        X[: p + 1] = np.eye(p + 1, p)
    elif kind == "rare":
        level = np.full(n, -1)
        level[: 2 * (p // 2)] = np.arange(2 * (p // 2)) // 2
        X[:, : p // 2] = rng.permutation(level)[:, None] == np.arange(p // 2)
    y = 3 + X @ (rng.normal(size=p) * (np.arange(p) % 3 < 2)) + noise * (kind != "noise_free")
    bounds = np.asarray(rs.simulate.intervals(y, 3, random_state=rng))
    if kind == "sorted":
        X, bounds = X[np.argsort(y)], bounds[np.argsort(y)]
    elif kind == "tied":
        bounds = np.column_stack([np.floor(bounds[:, 0]), np.ceil(bounds[:, 1])])
    elif kind == "brackets":
        bounds = 2 * np.floor(y / 2)[:, None] + [0, 2]
    elif kind == "one_sided":
        above = rng.random(n) < 0.5
        bounds[above, 1], bounds[~above, 0] = np.inf, -np.inf
        bounds[: p + 1] = y[: p + 1, None] + [-1, 1]
    elif kind == "exact":
        bounds[::2] = y[::2, None]
    return X, bounds
