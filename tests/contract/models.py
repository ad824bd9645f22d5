"""Every estimator, with settings that make a small fit quick, and the data that they share."""

from functools import cache, partial

import numpy as np
import pandas as pd

import ritstats as rs

FORMULA = "interval(lo, hi) ~ x + k + flag + g"
COVARIATES = ["x", "k", "flag", "g"]
BOUNDS = ["lo", "hi"]

QUICK = {
    "LinearRegressor": {},
    "LikelihoodRegressor": {},
    "SemiparametricRegressor": {},
    "BayesianRegressor": {
        "draws": 100,
        "chains": 1,
        "warmup": 60,
        "target_accept": 0.9,
        "random_state": 0,
    },
    "NeuralRegressor": {"epochs": 60, "n_models": 1},
    "TreeRegressor": {"max_depth": 4},
    "ForestRegressor": {"n_estimators": 10},
    "BoostedRegressor": {"learning_rate": 0.5, "n_jobs": 1},
    "EnsembleRegressor": {"n_jobs": 1},
    "ConformalRegressor": {},
}
EXACT = ["LinearRegressor", "LikelihoodRegressor"]  # no chance enters, and no row order
WITH_COEFFICIENTS = [*EXACT, "SemiparametricRegressor", "BayesianRegressor"]
TAKE_RAW_COLUMNS = set(QUICK) - {*WITH_COEFFICIENTS, "ConformalRegressor"}


def make(name, formula=None, **options):
    if name == "ConformalRegressor":
        return rs.ConformalRegressor(rs.LinearRegressor(formula, **options))
    return getattr(rs, name)(formula, **QUICK[name] | options)


def maker(name):
    model = partial(make, name)
    model.name = name
    return model


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=90),
            "k": rng.integers(0, 100, 90).astype(float),
            "flag": rng.integers(0, 2, 90).astype(float),
            "g": rng.choice(["a", "b", "c"], 90),
            "w": rng.integers(1, 4, 90),
        }
    )
    y = frame["x"] + (frame["g"] == "b") + rng.normal(size=90)
    bounds = rs.simulate.intervals(y, 2, random_state=0).to_frame()
    return frame.join(bounds.set_axis(BOUNDS, axis=1))


@cache
def _fitted(name, formula):
    data = table()
    return make(name, formula).fit(*([data] if formula else [data[COVARIATES], data[BOUNDS]]))


def fitted(model, formula=FORMULA):
    """The fit to ``table()``, made once. Leave it as it is."""
    return _fitted(model.name, formula)


def assert_same(found, expected):
    """Equal but for rounding, which a sampler or an optimiser in float32 may magnify."""
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)
