"""The tuned models that the ensemble is measured against. Each sees intervals only."""

import numpy as np
import xgboost
from scipy.optimize import minimize
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import ritstats as rs
from ritstats.families import get_family

N_TRIALS = 20
ROWS_FOR_ONE_SPLIT = 2000


def tuned_aft(X, bounds, X_test, *, told_range=False, judge="likelihood"):
    """XGBoost's AFT objective after a random search, refitted to all rows.

    The search covers the law, its scale, whether it is for y or log y, the rounds and five tree
    settings. It uses 4-fold cross-validation, or the last quarter of a large table. With
    ``told_range``, the outermost ends are opened and predictions are kept between them.
    """
    generator, (lower, upper) = np.random.default_rng(0), bounds.T
    least, most = lower.min(), upper.max()
    centre, spread = bounds[np.isfinite(bounds)].mean(), bounds[np.isfinite(bounds)].std()
    if told_range:
        lower = np.where(lower == least, -np.inf, lower)
        upper = np.where(upper == most, np.inf, upper)
    splits = list(KFold(4).split(X))[-1 if len(X) > ROWS_FOR_ONE_SPLIT else 0 :]

    def to_time(y, log):  # AFT models the log of a positive label
        return np.maximum(y, 0) / centre if log else np.exp((y - centre) / spread)

    def from_margin(margin, log):
        return centre * np.exp(margin) if log else centre + spread * margin

    def matrix(rows, log):
        low, high = to_time(lower[rows], log), to_time(upper[rows], log)
        return xgboost.DMatrix(X[rows], label_lower_bound=low, label_upper_bound=high, nthread=1)

    held = np.concatenate([test for _, test in splits])
    trials = []
    for _ in range(N_TRIALS):
        log = bool(least > 0 and generator.random() < 0.5)
        settings = draw_settings(generator, spread / centre if log else 1)
        family = get_family("log" + settings["aft_loss_distribution"])
        ends = family.bounds(to_time(lower[held], log), to_time(upper[held], log))
        pairs = [[matrix(rows, log) for rows in split] for split in splits]
        runs = [(xgboost.Booster(settings, pair), *pair) for pair in pairs]
        best = np.inf, 0
        for rounds in range(5, 1001, 5):
            for booster, train, _ in runs:
                for step in range(rounds - 5, rounds):
                    booster.update(train, step)
            margin = np.concatenate([b.predict(test, output_margin=True) for b, _, test in runs])
            if judge == "likelihood":
                log_scale = np.log(settings["aft_loss_distribution_scale"])
                loss = -family.log_prob(ends, margin, log_scale).mean()
            else:
                loss = rs.metrics.lm_squared_loss(bounds[held], from_margin(margin, log))
            best = min(best, (loss, rounds))
            if rounds - best[1] > 30:
                break
        trials.append((*best, settings, log))
    _, rounds, settings, log = min(trials, key=lambda trial: trial[0])
    booster = xgboost.train(settings, matrix(slice(None), log), rounds)
    prediction = from_margin(booster.predict(xgboost.DMatrix(X_test), output_margin=True), log)
    return np.clip(prediction, least, most) if told_range else prediction


def draw_settings(generator, unit):
    scale = float(unit * np.exp(generator.uniform(np.log(0.07), np.log(0.7))))
    return {
        "objective": "survival:aft",
        "nthread": 1,
        "base_score": 1,
        "eta": 0.08,
        "aft_loss_distribution": str(generator.choice(["normal", "logistic"])),
        "aft_loss_distribution_scale": scale,
        "max_depth": int(generator.choice([2, 3, 4, 6, 8])),
        "min_child_weight": 10 ** generator.uniform(-1.5, 1) / scale**2,
        "lambda": 10 ** generator.uniform(-1, 1.5) / scale**2,
        "subsample": generator.uniform(0.5, 1),
        "colsample_bynode": generator.uniform(0.4, 1),
    }


def penalised_linear(X, bounds, X_test):
    """The lasso under the squared hinge, with its penalty and margin from cross-validation."""
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    alphas, losses = np.geomspace(0.5, 0.001, 12), {}
    for margin in (0, 0.5, 1, 2):
        for train, test in KFold(4, shuffle=True, random_state=0).split(X):
            path = lasso_path(X[train], bounds[train], margin, alphas)
            for step, (intercept, slopes) in enumerate(path):
                loss = rs.metrics.lm_squared_loss(bounds[test], intercept + X[test] @ slopes)
                losses[margin, step] = losses.get((margin, step), 0) + loss
    margin, step = min(losses, key=losses.get)
    *_, (intercept, slopes) = lasso_path(X, bounds, margin, alphas[: step + 1])
    return intercept + X_test @ slopes


def lasso_path(X, bounds, margin, alphas):
    """Each slope is the difference of two positive parts, which makes the problem smooth."""
    p = X.shape[1]

    def loss(point, alpha):
        fitted = point[0] + X @ (point[1 : p + 1] - point[p + 1 :])
        below = np.maximum(bounds[:, 0] + margin - fitted, 0)
        above = np.maximum(fitted - bounds[:, 1] + margin, 0)
        pull = 2 * (above - below) / len(X)
        slopes = pull @ X
        value = np.mean(below**2 + above**2) + alpha * point[1:].sum()
        return value, np.r_[pull.sum(), alpha + slopes, alpha - slopes]

    point, limits = np.zeros(2 * p + 1), [(None, None)] + [(0, None)] * (2 * p)
    for alpha in alphas:
        point = minimize(loss, point, (alpha,), jac=True, bounds=limits, tol=1e-7).x
        yield point[0], point[1 : p + 1] - point[p + 1 :]
