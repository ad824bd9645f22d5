"""The tuned models that the ensemble is measured against. Each sees intervals only."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xgboost
from scipy.optimize import minimize
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler

import ritstats as rs
from ritstats.families import get_family

N_TRIALS = 20
ROWS_FOR_ONE_SPLIT = 2000


@dataclass(frozen=True)
class Time:
    """AFT models the log of a positive label. This one's log is y, or log y, in standard units."""

    centre: float
    spread: float
    log: bool

    @classmethod
    def draw(cls, bounds, generator):
        finite = bounds[np.isfinite(bounds)]
        log = bool(finite.min() > 0 and generator.random() < 0.5)
        return cls(finite.mean(), finite.std(), log)

    @property
    def unit(self):
        return self.spread / self.centre if self.log else 1

    def of(self, y):
        if self.log:
            return np.maximum(y, 0) / self.centre
        return np.exp((y - self.centre) / self.spread)

    def to_y(self, margin):
        return self.centre * np.exp(margin) if self.log else self.centre + self.spread * margin

    def loss(self, bounds, margin, distribution, scale):
        """The negative log-likelihood."""
        family = get_family("log" + distribution.lower())
        return -family.log_prob(family.bounds(*self.of(bounds).T), margin, np.log(scale)).mean()


def search_xgboost(X, X_test, draw):
    """The predictions of the best of the random trials, refitted to all rows.

    ``draw(generator)`` gives a trial's settings, its labels by keyword, its loss from the held-out
    rows and their margins, and the way from margins to y. The rounds and the trial are chosen by
    4-fold cross-validation, or on the last quarter of a large table.
    """
    generator, trials = np.random.default_rng(0), []
    splits = list(KFold(4).split(X))[-1 if len(X) > ROWS_FOR_ONE_SPLIT else 0 :]
    held = np.concatenate([test for _, test in splits])

    def matrix(rows, labels):
        return xgboost.DMatrix(X[rows], **{k: v[rows] for k, v in labels.items()}, nthread=1)

    for _ in range(N_TRIALS):
        settings, labels, loss, to_y = draw(generator)
        pairs = [[matrix(rows, labels) for rows in split] for split in splits]
        runs = [(xgboost.Booster(settings, pair), *pair) for pair in pairs]
        best = np.inf, 0
        for rounds in range(5, 1001, 5):
            for booster, train, _ in runs:
                for step in range(rounds - 5, rounds):
                    booster.update(train, step)
            margin = np.concatenate([b.predict(test, output_margin=True) for b, _, test in runs])
            best = min(best, (loss(held, margin), rounds))
            if rounds - best[1] > 30:
                break
        trials.append((*best, settings, labels, to_y))
    _, rounds, settings, labels, to_y = min(trials, key=lambda trial: trial[0])
    booster = xgboost.train(settings, matrix(slice(None), labels), rounds)
    return to_y(booster.predict(xgboost.DMatrix(X_test), output_margin=True))


def tuned_aft(X, bounds, X_test, *, judge="likelihood", widest=0.7):
    """XGBoost's AFT objective after a random search.

    The search covers the distribution, its scale (up to ``widest`` sds of the ends), whether it is
    for y or log y, the rounds and five tree settings.
    """

    def draw(generator):
        time = Time.draw(bounds, generator)
        settings = draw_settings(generator, time.unit, widest)
        errors = settings["aft_loss_distribution"], settings["aft_loss_distribution_scale"]

        def loss(rows, margin):
            if judge == "likelihood":
                return time.loss(bounds[rows], margin, *errors)
            return rs.metrics.lm_squared_loss(bounds[rows], time.to_y(margin))

        lower, upper = time.of(bounds).T
        return settings, {"label_lower_bound": lower, "label_upper_bound": upper}, loss, time.to_y

    return search_xgboost(X, X_test, draw)


def tuned_midpoints(X, bands, X_test):
    """XGBoost's least squares on midpoints, or their logs, after the same search.

    An open band is taken to be as wide as the one beside it.
    """
    edges = np.unique(bands[np.isfinite(bands)])
    points = bands.clip(2 * edges[0] - edges[1], 2 * edges[-1] - edges[-2]).mean(axis=1)

    def draw(generator):
        time = Time.draw(points, generator)
        drawn = draw_settings(generator, 1, 1)
        squared_scale = drawn["aft_loss_distribution_scale"] ** 2
        settings = {name: value for name, value in drawn.items() if "aft" not in name}
        settings |= {name: drawn[name] * squared_scale for name in ("min_child_weight", "lambda")}
        settings |= {"objective": "reg:squarederror", "base_score": 0}

        def loss(rows, margin):
            return rs.metrics.mse(points[rows], time.to_y(margin))

        return settings, {"label": np.log(time.of(points))}, loss, time.to_y

    return search_xgboost(X, X_test, draw)


def tuned_catboost(X, bounds, X_test):
    """CatBoost's SurvivalAft after a random search, stopped and chosen on the last quarter."""
    import catboost

    generator, cut, trials = np.random.default_rng(0), len(X) * 3 // 4, []
    for _ in range(N_TRIALS // 2):
        time = Time.draw(bounds, generator)
        distribution = str(generator.choice(["Normal", "Logistic"]))
        scale = time.unit * np.exp(generator.uniform(np.log(0.1), np.log(1.2)))
        settings = {
            "loss_function": f"SurvivalAft:dist={distribution};scale={scale}",
            "depth": int(generator.choice([3, 4, 6])),
            "l2_leaf_reg": 10 ** generator.uniform(0, 1) / scale**2,
            "learning_rate": 0.08,
            "border_count": 64,
            "thread_count": 1,
            "verbose": False,
            "allow_writing_files": False,
        }
        labels = np.where(np.isfinite(bounds), time.of(bounds), -1)  # its code for an open end
        fit = catboost.CatBoost(settings).fit(
            X[:cut], labels[:cut], eval_set=(X[cut:], labels[cut:]), early_stopping_rounds=30
        )
        margin = fit.predict(X[cut:], prediction_type="RawFormulaVal")
        loss = time.loss(bounds[cut:], margin, distribution, scale)
        trials.append((loss, settings | {"iterations": fit.tree_count_}, labels, time))
    _, settings, labels, time = min(trials, key=lambda trial: trial[0])
    fit = catboost.CatBoost(settings).fit(X, labels)
    return time.to_y(fit.predict(X_test, prediction_type="RawFormulaVal"))


def as_numbers(X, X_test):
    """What a careful user would give the peers. Gaps stay, and dates become numbers.

    Each level that five training rows share gets an indicator, and in a column of over 100 levels
    so does each such word.
    """
    both, parts = pd.concat([X, X_test], ignore_index=True), []
    for name, column in both.items():
        if column.dtype.kind in "fiub":
            parts.append(column.astype(float))
        elif "date" in name:
            parts.append(pd.to_datetime(column).map(pd.Timestamp.toordinal))
        else:
            marks = [pd.get_dummies(column)]
            if column[: len(X)].nunique() > 100:
                marks.append(column.str.lower().str.get_dummies(" "))
            parts += [each.loc[:, each[: len(X)].sum() >= 5] for each in marks]
    return np.split(pd.concat(parts, axis=1).to_numpy(float), [len(X)])


def draw_settings(generator, unit, widest):
    scale = float(unit * np.exp(generator.uniform(np.log(0.07), np.log(widest))))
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
