"""Fits, and comparisons that allow for Monte Carlo error.

Each new structure of model compiles for some seconds, so most tests keep under 256 rows and 16
columns, where one program serves them all.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ritstats import BayesianRegressor
from tests.likelihood.made import FORMULA, survey

with warnings.catch_warnings():
    warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.23 announces its successor
    import arviz as az


def fit(df, /, formula=FORMULA, fit_options=None, **options):
    model = BayesianRegressor(formula, **{"random_state": 0, "draws": 500} | options)
    return model.fit(df, **(fit_options or {}))


@cache
def plain_fit():
    """The default model of the default survey, shared by many tests. Leave it unchanged."""
    return fit(survey())


def fit_arrays(X, y, **options):
    return BayesianRegressor(**{"random_state": 0, "draws": 500} | options).fit(X, y)


def fit_despite_walls(X, y, **options):
    """Where a plane fits every interval, a small scale makes walls, and a few steps hit them."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* were divergent", ConvergenceWarning)
        model = fit_arrays(X, y, **options)
    assert model.idata_.sample_stats["diverging"].mean() < 0.02
    return model


def draws(model, name):
    values = model.idata_.posterior[name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def notes(model):
    return " ".join(model.summary().notes)


def assert_mean(values, expected):
    """Draws (chain, draw) have the expected mean, to within 4 Monte Carlo errors."""
    values = np.asarray(values)
    assert abs(values.mean() - expected) < 4 * np.squeeze(az.mcse(values))


def assert_alike(one, other, errors=0.15, spread=0.12):
    """Means agree to a fraction of a standard error, and standard errors to a fraction."""
    np.testing.assert_array_less(
        np.abs(one.params_.array - other.params_.array) / other.bse_, errors
    )
    np.testing.assert_allclose(one.bse_, other.bse_, rtol=spread)


def schools(seed=0, groups=20, size=12, sd=(1.0, 0.0), correlation=0.0):
    """Bracketed rows in groups, and the groups' true effects."""
    rng = np.random.default_rng(seed)
    covariance = np.outer(sd, sd) * [[1, correlation], [correlation, 1]]
    effects = rng.multivariate_normal([0, 0], covariance, groups)
    code, x = np.repeat(np.arange(groups), size), rng.normal(size=groups * size)
    y = 2 + effects[code, 0] + (1 + effects[code, 1]) * x + 0.7 * rng.normal(size=len(x))
    df = pd.DataFrame({"x": x, "school": [f"s{c:02}" for c in code], "y": y})
    return df.assign(lo=np.floor(y), hi=np.floor(y) + 1), effects
