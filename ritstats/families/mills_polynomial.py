"""Mills' ratio of the normal distribution and of Student's t, as one polynomial."""

import math
from functools import lru_cache

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from .kernel import Array, Module
from .special import student_log_peak


def reduced_mills(xp: Module, z: Array, df: float) -> Array:
    """Mills' ratio of Student's t over (1 + z²/df); for infinite df, that of the normal.

    One polynomial covers the whole half-line. It has no branch, so it vectorises, and it is many
    times faster than the incomplete beta function.
    """
    pivot, coefficients = _mills_polynomial(df, z.dtype)
    inverse = 1 / (xp.abs(z) + pivot)
    t = 1 - (2 * pivot) * inverse
    total = coefficients[0] * t
    for coefficient in coefficients[1:-1]:
        total += coefficient
        total *= t
    total += coefficients[-1]
    return total * inverse


@lru_cache(maxsize=64)
def _mills_polynomial(df: float, dtype: np.dtype) -> tuple[float, list[Array]]:
    """Interpolate (z + k) times the reduced ratio in t = (z - k)/(z + k), highest power first."""
    pivot = min(math.sqrt(df), 4.5)

    def smooth(t: Array) -> Array:
        z = pivot * (1 + t) / (1 - t)
        near, far = np.minimum(z, 10.0), np.maximum(z, 10.0)
        if math.isinf(df):
            direct = math.sqrt(math.pi / 2) * special.erfcx(near / math.sqrt(2))
        else:
            density = np.exp(student_log_peak(np, df) - (df + 1) / 2 * np.log1p(near**2 / df))
            # Of the two forms, take the one whose argument is not rounded towards 1.
            both_tails = np.where(
                near**2 < df,
                special.betaincc(0.5, df / 2, near**2 / (df + near**2)),
                special.betainc(df / 2, 0.5, df / (df + near**2)),
            )
            direct = both_tails / (2 * density * (1 + near**2 / df))
        # Far out, the series of 2F1(1/2, 1; df/2 + 1; -df/z²) / z, where the quotient underflows.
        j = np.arange(30)[:, None]
        ratios = -(2 * j + 1) / ((1 + (2 * j + 2) / df) * far**2)
        series = (1 + np.cumprod(ratios, axis=0).sum(axis=0)) / far
        return (z + pivot) * np.where(z < 10, direct, series)

    nodes = chebyshev.chebpts1(160)
    series = np.linalg.lstsq(chebyshev.chebvander(nodes, 44), smooth(nodes))[0]
    series = chebyshev.chebtrim(series, max(float(np.finfo(dtype).eps) / 4, 2e-15))
    # NumPy adds an array without dimensions faster than it adds a Python number.
    return pivot, [np.array(value, dtype) for value in chebyshev.cheb2poly(series)[::-1]]
