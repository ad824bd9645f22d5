"""Gradient boosting of the interval likelihood, on standardised arrays."""

from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..arrays import Floats
from ..extras import require
from ..families import Bounds, Family
from ..numerics.basis import blocks
from ..prediction.latent_scale import fit_constant, step_log_scale
from ..progress import progress
from ..sampling.folds import Folds
from ..threads import IdleCores

LEARNING_RATE = 0.08
_PATIENCE, _LONGEST = 2.0, 200.0  # in rounds times the learning rate
_CELLS_FOR_THREADS = 100_000  # on less, threads wait longer than they work
_LEAST_GAIN = 2e-3  # per unit of information; about 0.4% of the squared error


@dataclass(frozen=True)
class Boosted:
    """One sum of trees a fold, held as the outputs of a single XGBoost model.

    Attributes
    ----------
    model : bytes
        In XGBoost's own format, which later versions of it can read, unlike its pickles.
    start : float
        The location before the first round.
    held_out : array
        The location of each held-out row.
    path : array
        The mean held-out log-likelihood after 0, 1, 2, ... rounds.
    """

    model: bytes
    n_rounds: int
    start: float
    log_scale: float
    held_out: Floats
    path: Floats

    def predict(self, X: Floats, n_threads: int) -> Floats:
        """The mean location over the folds."""
        if not (self.n_rounds and len(X)):
            return np.full(len(X), self.start)
        each = self._booster(n_threads).inplace_predict(_with_a_column(X), predict_type="margin")
        return self.start + each.reshape(len(X), -1).mean(axis=1, dtype=float)

    def gains(self, n_features: int) -> Floats:
        """The total gain of the splits on each column."""
        found = self._booster(1).get_score(importance_type="total_gain") if self.n_rounds else {}
        return np.array([found.get(f"f{j}", 0.0) for j in range(n_features)])

    def _booster(self, n_threads: int) -> Any:
        xgboost = require("xgboost", "boosting")
        return xgboost.Booster({"nthread": n_threads}, model_file=bytearray(self.model))


def tree_settings(
    learning_rate: float, max_depth: int, n_threads: int, generator: np.random.Generator
) -> dict[str, Any]:
    """XGBoost's parameters. Weights and penalties count exact rows, and steps are in spreads."""
    return {
        "eta": learning_rate,
        "max_depth": max_depth,
        "min_child_weight": 1.0,
        "lambda": 2.0,
        "max_delta_step": 2.0,
        "subsample": 0.6,
        "colsample_bynode": 0.5,
        "max_bin": 256,
        "nthread": n_threads,
        "seed": int(generator.integers(2**31)),
    }


def boost(
    X: Floats,
    ends: Bounds,
    family: Family,
    folds: Folds,
    settings: dict[str, Any],
    offset: Floats | None = None,
) -> Boosted:
    """Grow all folds' trees in step, until the pooled held-out likelihood stops rising.

    The scale follows the held-out rows. On the training rows it would shrink to 0 as soon as the
    trees passed through every interval. ``offset``, for each fold and row, is added to the trees;
    ``held_out`` includes it, and ``predict`` does not.
    """
    xgboost = require("xgboost", "boosting")
    idle_cores = IdleCores(settings["nthread"] if X.size >= _CELLS_FOR_THREADS else 1)
    settings = settings | {"nthread": idle_cores()}
    storage = {name: settings[name] for name in ("nthread", "max_bin")}
    data = xgboost.QuantileDMatrix(_with_a_column(X), **storage)
    fixed = {"num_target": len(folds.train), "base_score": 0.0, "disable_default_eval_metric": 1}
    booster = xgboost.Booster(settings | fixed, [data])
    offset = np.zeros(folds.train.shape) if offset is None else offset
    start, log_scale = fit_constant(family, ends.moved(offset.mean(0)), folds.train.max(axis=0))
    loc = first = start + offset
    log_scale = _settled(family, ends.take(folds.row), folds, folds.held_out(loc), log_scale)
    patience, path = int(np.ceil(_PATIENCE / settings["eta"])), []
    best, mark = (-np.inf, 0, log_scale, folds.held_out(loc)), (-np.inf, 0)
    for done in progress(count(), "Boosting"):
        value, d_loc, d_scale, curvature, _, dd_scale = _terms(family, ends, loc, log_scale)
        path.append(np.average(folds.held_out(value), weights=folds.weight))
        if path[-1] > best[0]:
            best = path[-1], done, log_scale, folds.held_out(loc)
        # In these units an exact row under the normal family weighs 1, whatever the scale.
        variance = np.exp(2 * log_scale)
        information = np.maximum(-curvature * variance, 1e-3)
        typical = np.average(folds.held_out(information), weights=folds.weight)
        if path[-1] > mark[0] + _LEAST_GAIN * typical:
            mark = path[-1], done
        if done - mark[1] >= patience or done * settings["eta"] >= _LONGEST:
            break
        gradient, hessian = -d_loc * variance * folds.train, information * folds.train
        if (n_threads := idle_cores()) != settings["nthread"]:  # the trees do not depend on it
            settings["nthread"] = n_threads
            booster.set_param("nthread", n_threads)
        booster.boost(data, done, grad=gradient.T, hess=hessian.T)
        loc = first + booster.predict(data, output_margin=True, validate_features=False).T
        log_scale = step_log_scale(
            log_scale, folds.weight, folds.held_out(d_scale), folds.held_out(dd_scale)
        )
    _, n_rounds, log_scale, held_out = best
    model = bytes(booster[: max(n_rounds, 1)].save_raw())
    return Boosted(model, n_rounds, start, log_scale, held_out, np.array(path))


def _settled(family: Family, ends: Bounds, folds: Folds, loc: Floats, log_scale: float) -> float:
    """The held-out rows' scale. Were it still on its way there, any first trees would seem good."""
    for _ in range(20):
        _, _, slopes, _, _, curvatures = family.terms(ends, loc, log_scale)
        before, log_scale = log_scale, step_log_scale(log_scale, folds.weight, slopes, curvatures)
        if abs(log_scale - before) < 0.01:
            break
    return log_scale


def _terms(family: Family, ends: Bounds, loc: Floats, log_scale: float) -> Floats:
    """``family.terms`` for every fold and row, a cache's worth of rows at a time."""
    terms = np.empty((6, *loc.shape))
    for rows in blocks(loc.shape[1], len(terms) * len(loc)):
        terms[:, :, rows] = family.terms(ends.take(rows), loc[:, rows], log_scale)
    return terms


def _with_a_column(X: Floats) -> Floats:
    return X if X.shape[1] else np.zeros((len(X), 1))
