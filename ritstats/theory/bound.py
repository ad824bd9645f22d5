"""Theorem 4.4 of Cheng et al. (2023): the estimation bound, and the risk that it bounds."""

import math
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import Bounds

from ..arrays import Floats
from ..data.messages import check_number, read_count
from ..linear.regressor import LinearRegressor
from ..progress import progress
from .claims import claim
from .closed_forms import excess_lm_risk, excess_per_coefficient
from .evidence import Comparison, binomial, chi_square, within_error
from .setting import (
    LABEL_RANGE,
    N_REPEATS,
    Setting,
    read_grid,
    read_probability,
    read_setting,
    read_sizes,
)

_TEST_ROWS = 4096


def estimation_bound(n: int, max_loss: Any, dimension: Any, delta: float = 0.05) -> float:
    """The bound of Theorem 4.4 on the excess LM risk, which holds with probability 1 - delta.

    It is 2M √(2d log(en/d) / n) + 2M' √(2d' log(en/d') / n) + 2(M + M') √(log(4/δ) / 2n).

    Parameters
    ----------
    n : int
        The number of rows, at least the dimension.
    max_loss : float or (float, float)
        M and M': the most that any model in the class can lie below, and above, an interval.
    dimension : int or (int, int)
        d and d': the pseudo-dimensions of those two losses. For a linear model, the number of
        coefficients with the intercept.
    delta : float

    Examples
    --------
    >>> print(f"{estimation_bound(1000, max_loss=1, dimension=5):.4f}")
    1.1911
    """
    sizes = [check_number("max_loss", m, 0, above=True) for m in _pair("max_loss", max_loss)]
    dimensions = _read_dimensions(dimension)
    n, delta = read_count("n", n, max(dimensions)), read_probability("delta", delta)
    confidence = math.sqrt(math.log(4 / delta) / (2 * n))
    return sum(
        2 * m * (math.sqrt(2 * d * math.log(math.e * n / d) / n) + confidence)
        for m, d in zip(sizes, dimensions, strict=True)
    )


def required_n(excess: float, max_loss: Any, dimension: Any, delta: float = 0.05) -> int:
    """The fewest rows at which ``estimation_bound`` is at most ``excess``.

    Parameters
    ----------
    excess : float
        The excess risk to guarantee, in the units of y.
    max_loss, dimension, delta
        As in ``estimation_bound``.

    Examples
    --------
    >>> required_n(1.1912, max_loss=1, dimension=5)
    1000
    """
    excess = check_number("excess", excess, 0, above=True)
    enough = max(_read_dimensions(dimension))
    too_few = enough - 1
    while estimation_bound(enough, max_loss, dimension, delta) > excess:
        too_few, enough = enough, 2 * enough
        if enough > 2**62:
            raise ValueError(
                f"An excess of {excess:g} needs over 1e18 rows. Raise it, or lower max_loss."
            )
    while enough - too_few > 1:  # the bound falls with n from n = d on
        middle = (too_few + enough) // 2
        met = estimation_bound(middle, max_loss, dimension, delta) <= excess
        too_few, enough = (too_few, middle) if met else (middle, enough)
    return enough


def _pair(name: str, value: Any) -> list[Any]:
    if np.shape(value) not in [(), (2,)]:
        raise ValueError(f"{name} must be one number, or two: below and above; got {value!r}.")
    return list(value) if np.ndim(value) else [value, value]


def _read_dimensions(dimension: Any) -> list[int]:
    return [read_count("dimension", d) for d in _pair("dimension", dimension)]


class BoundedClass:
    """Linear models in a box, on bounded x and y, so that M and M' are true constants."""

    def __init__(self, setting: Setting, n_features: int, noise: float) -> None:
        self.setting, self.n_features, self.noise = setting, n_features, noise
        self.truth = setting.true_params(n_features)
        room = max(1, noise / setting.labels.moments()[1])  # so that the box seldom binds
        reach = np.append(room * setting.span / 4, self.truth[1:] + room / n_features)
        middle = np.append(setting.centre, np.zeros(n_features))
        self.box = Bounds(middle - reach, middle + reach)
        # l <= y, so l - f is at most the farthest y from the centre plus the farthest f.
        self.max_loss = setting.span / 2 + noise + reach[0] + reach[1:].sum() * setting.span / 2

    def bound(self, n: int, delta: float) -> float:
        return estimation_bound(n, self.max_loss, self.n_features + 1, delta)

    def excess_risk(self, n: int) -> float:
        """Fit n new rows. The risk is exact in the noise and the interval, and a mean over x."""
        setting = self.setting
        X, mean = setting.draw_regression(n, self.n_features)
        drawn = setting.draw_intervals(mean + setting.rng.uniform(-self.noise, self.noise, n))
        fit = LinearRegressor(constraints=self.box).fit(X, drawn)
        X, mean = setting.draw_regression(_TEST_ROWS, self.n_features)
        return float(excess_lm_risk(fit.predict(X) - mean, setting.q, self.noise).mean())

    def excess_risks(self, sizes: list[int], n_repeats: int) -> Floats:
        """One row for each size, and one column for each repeat."""
        runs = progress(np.repeat(sizes, n_repeats), "Theorem 4.4")
        return np.reshape([self.excess_risk(n) for n in runs], (len(sizes), n_repeats))


def fit_rate(sizes: list[int], errors: Floats) -> tuple[float, float]:
    """The power of n by which errors, one row a size, fall, and its standard error."""
    logs = np.log(np.maximum(errors, np.finfo(float).tiny))
    line = stats.linregress(np.repeat(np.log(sizes), errors.shape[1]), logs.ravel())
    return float(line.slope), float(np.nan_to_num(line.stderr))  # NaN where all errors are equal


@claim("Theorem 4.4")
def theorem_4_4(
    setting: Setting,
    n: Any = (200, 800, 3200),
    *,
    n_features: int = 3,
    noise: float | None = None,
    delta: float = 0.05,
    n_repeats: int = N_REPEATS,
) -> list[Comparison]:
    """Theorem 4.4: with probability 1 - delta, the excess risk of LM is within the bound.

    The bound is so loose that a constant prediction meets it. So the excess risk must also fall
    as 1/n, and have at the largest n the size that the theory of M-estimators gives it. Both
    are limits, so an n too small for them is refused.

    Parameters
    ----------
    {setting}
    n : list of int
        The sample sizes.
    n_features : int
    noise : float, optional
        The noise is uniform within this distance of the model; by default a fifth of the range,
        or q/3 if that is more.
    delta : float
    n_repeats : int
        The fits at each size.
    {chance}

    Examples
    --------
    >>> check = theorem_4_4(n_repeats=5)
    >>> check.expected, check.estimate, check.passed
    (0.05, 0.0, True)
    """
    models = BoundedClass(setting, read_count("n_features", n_features), setting.read_noise(noise))
    n_params = models.n_features + 1
    sizes, n_repeats = read_sizes(n, 1), read_count("n_repeats", n_repeats, 3)
    setting.check_asymptotic(sizes[0], n_params, models.noise)
    bounds = np.array([models.bound(size, delta) for size in sizes])
    excess = models.excess_risks(sizes, n_repeats)
    broken = int((~(excess <= bounds[:, None])).sum())
    statistic = sizes[-1] * excess[-1].sum() / excess_per_coefficient(setting.q, models.noise)
    return [
        binomial("P(excess risk > bound)", "<=", delta, broken, excess.size),
        within_error(
            "power of n in the excess risk", -1, *fit_rate(sizes, excess), excess.size - 2
        ),
        chi_square("excess risk / its limit", statistic, n_params * n_repeats, both_tails=True),
    ]


def bound_study(
    n: Any = (100, 1000, 10_000),
    q: Any = (10, 30),
    n_features: Any = (1, 5, 20),
    *,
    label_range: Any = LABEL_RANGE,
    labels: Any = "uniform",
    noise: float | None = None,
    delta: float = 0.05,
    n_repeats: int = N_REPEATS,
    random_state: Any = 0,
) -> pd.DataFrame:
    """The excess risk of LM beside the bound of Theorem 4.4, over n, q and dimension.

    Parameters
    ----------
    n : list of int
    q : float or list of float
    n_features : int or list of int
    noise : float, optional
        The half-width of the uniform noise; by default a fifth of the range. 0 is the case that
        the paper's consistency theorems assume.
    label_range, labels, delta, n_repeats, random_state
        As in ``theorem_4_4``.

    Returns
    -------
    DataFrame
        One row for each ``q``, ``n_features`` and ``n``: the mean ``excess`` risk with its
        ``std_error``; the ``bound``; the share of fits in which it was ``broken``; its
        ``looseness``, the bound over the 1 - delta quantile of the excess; and the power of n by
        which the excess falls, ``rate`` with ``rate_error``, beside the ``bound_rate``.

    Examples
    --------
    >>> study = bound_study([100, 1000], q=30, n_features=2, n_repeats=5)
    >>> study.broken.tolist(), bool((study.looseness > 100).all())
    ([0.0, 0.0], True)
    """
    rng, n_repeats = np.random.default_rng(random_state), read_count("n_repeats", n_repeats, 3)
    settings = [read_setting(each, label_range, labels, rng) for each in read_grid("q", q)]
    dimensions = [read_count("n_features", p) for p in read_grid("n_features", n_features)]
    sizes, parts = read_sizes(n, max(dimensions) + 2), []
    noise = settings[0].span / 5 if noise is None else check_number("noise", noise, 0)
    for setting, p in product(settings, dimensions):
        models = BoundedClass(setting, p, noise)
        bounds = np.array([models.bound(size, delta) for size in sizes])
        excess = models.excess_risks(sizes, n_repeats)
        rate, rate_error = fit_rate(sizes, excess)
        columns = {
            "q": setting.q,
            "n_features": p,
            "n": sizes,
            "excess": excess.mean(axis=1),
            "std_error": stats.sem(excess, axis=1),
            "bound": bounds,
            "broken": (excess > bounds[:, None]).mean(axis=1),
            "looseness": bounds / np.quantile(excess, 1 - delta, axis=1),
            "rate": rate,
            "rate_error": rate_error,
            "bound_rate": fit_rate(sizes, bounds[:, None])[0],
        }
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True)
