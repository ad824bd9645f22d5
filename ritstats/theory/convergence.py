"""Which estimators reach the truth as n grows, and under which conditions."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from .. import losses, simulate
from ..arrays import Floats
from ..data.intervals import Intervals
from ..data.messages import check_choice, read_count
from ..linear.regressor import LinearRegressor
from ..progress import progress
from .bound import fit_rate
from .claims import documented
from .evidence import within_error
from .setting import (
    LABEL_RANGE,
    SIGNIFICANCE,
    Q,
    Setting,
    read_grid,
    read_setting,
    read_significance,
    read_sizes,
)

SCENARIOS = ("noise-free", "symmetric noise", "skewed noise", "clipped", "fixed brackets")
METHODS = (
    "lm",
    "avgl_mae",
    "avgl_mse",
    "mid_mae",
    "mid_mse",
    "left_mse",
    "right_mse",
    "likelihood",
)

_N_FEATURES = 2


@documented
def consistency_study(
    n: Any = (1000, 10_000, 100_000),
    methods: Any = METHODS,
    scenarios: Any = SCENARIOS,
    *,
    q: float = Q,
    label_range: Any = LABEL_RANGE,
    labels: Any = "uniform",
    noise: float | None = None,
    n_repeats: int = 16,
    significance: float = SIGNIFICANCE,
    random_state: Any = 0,
) -> pd.DataFrame:
    """Fit a true linear model on more and more rows, and see which methods find its mean.

    Parameters
    ----------
    n : list of int
        The sample sizes.
    methods : str or list of str
        Losses of ``LinearRegressor``, and "likelihood" for the normal ``LikelihoodRegressor``.
    scenarios : str or list of str
        "noise-free", "symmetric noise" (normal) and "skewed noise" (exponential) draw intervals
        from Eq. 3. "clipped" has no noise, and cuts them at the label range. "fixed brackets" has
        normal noise, and brackets q wide with an edge at the least label.
    {setting}
    noise : float, optional
        The standard deviation of the noise; by default a fifth of the range.
    n_repeats : int
        The samples at each size. Every method sees the same ones.
    significance : float
        The chance that any method without bias is said to have one.
    random_state : int, Generator or None

    Returns
    -------
    DataFrame
        One row for each ``scenario``, ``method`` and ``n``: the root mean square ``error`` of the
        predictions against the true mean, with its ``std_error``; the ``bias``, which is that
        error for the average fit; and the power of n by which the error falls, ``rate`` with
        ``rate_error``. A method ``converges`` if its error falls faster than 1/√n, or falls and
        leaves no bias that the repeats at the largest n can detect. A bias much smaller than the
        error there goes unseen. Without noise the likelihood has no maximum, and has no rows.
        Where it has none for some sample of a noisy scenario, that size shows NaN.

    Examples
    --------
    >>> study = consistency_study([100, 10_000], ["lm", "mid_mse"], "clipped", n_repeats=6)
    >>> study.groupby("method").converges.all().to_dict()
    {'lm': True, 'mid_mse': False}
    """
    setting = read_setting(q, label_range, labels, random_state)
    significance = read_significance(significance)
    sizes, n_repeats = read_sizes(n, 50), read_count("n_repeats", n_repeats, 5)
    methods, scenarios = read_grid("methods", methods), read_grid("scenarios", scenarios)
    for method in methods:
        check_choice("method", method, [*(m for m in losses.NAMES if m != "lm_01"), "likelihood"])
    for scenario in scenarios:
        check_choice("scenario", scenario, SCENARIOS)
    sd = setting.span / 5 if noise is None else setting.read_noise(noise)
    errors: dict[tuple[str, str], list[Floats]] = {
        (scenario, method): []
        for scenario, method in product(scenarios, methods)
        if method != "likelihood" or scenario not in ("noise-free", "clipped")
    }
    if not errors:
        raise ValueError("Without noise the likelihood has no maximum. Add a scenario with noise.")
    for scenario, size, _ in progress([*product(scenarios, sizes, range(n_repeats))], "Samples"):
        X, mean = setting.draw_regression(size, _N_FEATURES)
        target = _observe(setting, scenario, mean, sd)
        for method in methods:
            if (scenario, method) in errors:
                errors[scenario, method].append(_whitened_error(setting, method, X, target))
    parts = [
        _summarise(scenario, method, sizes, np.array(found), significance / len(errors))
        for (scenario, method), found in errors.items()
    ]
    return pd.concat(parts, ignore_index=True)


def _observe(setting: Setting, scenario: str, mean: Floats, sd: float) -> Intervals:
    if scenario in ("noise-free", "clipped"):
        return setting.draw_intervals(mean, clip=scenario == "clipped")
    if scenario == "skewed noise":
        return setting.draw_intervals(mean + setting.draw_skewed(sd, len(mean)))
    y = setting.rng.normal(mean, sd)
    if scenario == "symmetric noise":
        return setting.draw_intervals(y)
    low = setting.label_range[0]
    steps = np.unique(np.floor((y - low) / setting.q)[:, None] + [-1, 0, 1, 2])
    return simulate.brackets(y, low + setting.q * steps)


def _whitened_error(setting: Setting, method: str, X: Floats, target: Intervals) -> Floats:
    """The coefficients' errors, in a basis where their norm is the predictions' RMS error."""
    if method == "likelihood":
        from ..likelihood.regressor import LikelihoodRegressor

        try:
            params = LikelihoodRegressor().fit(X, target).params_
        except ValueError:  # no maximum, as when every row touches one edge
            return np.full(_N_FEATURES + 1, np.nan)
    else:
        params = LinearRegressor(loss=method).fit(X, target).params_
    error = params.to_numpy() - setting.true_params(_N_FEATURES)
    mean, sd = setting.labels.moments()
    return np.append(error[0] + (mean - setting.centre) * error[1:].sum(), sd * error[1:])


def _summarise(
    scenario: str, method: str, sizes: list[int], found: Floats, significance: float
) -> pd.DataFrame:
    errors = found.reshape(len(sizes), -1, found.shape[1])
    distances, df = np.linalg.norm(errors, axis=2), errors.shape[1] - 1
    fitted = np.flatnonzero(~np.isnan(distances).any(axis=1))
    rate, rate_error = np.nan, np.nan
    if len(fitted) > 1:
        rate, rate_error = fit_rate([sizes[i] for i in fitted], distances[fitted])
    tests = [within_error("", 0.0, each.mean(), each.std() / df**0.5, df) for each in errors[-1].T]
    unbiased = all(test.p_value * len(tests) >= significance for test in tests)
    columns = {
        "scenario": scenario,
        "method": method,
        "n": sizes,
        "error": distances.mean(axis=1),
        "std_error": distances.std(axis=1) / df**0.5,
        "bias": np.linalg.norm(errors.mean(axis=1), axis=1),
        "rate": rate,
        "rate_error": rate_error,
        # An error that falls faster than 1/√n can be mostly bias, and still vanish.
        "converges": (unbiased and rate < 0) or rate + 3 * rate_error < -0.5,
    }
    return pd.DataFrame(columns)
