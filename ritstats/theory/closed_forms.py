"""What Eq. 3 implies, worked out on paper. The checks hold the package to these."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate, optimize


def miss_chance(distance: Any, q: float) -> Any:
    """The chance that a point this far from y lies outside the interval: the risk of Eq. 10."""
    share = np.minimum(np.abs(distance) / q, 1)
    return share * (2 - share)


def lm_risk(distance: Any, q: float) -> Any:
    """The mean of Eq. 12 at this distance from y. Its slope is ``miss_chance``."""
    near = np.minimum(np.abs(distance), q)
    return near**2 / q - near**3 / (3 * q**2) + (np.abs(distance) - near)


def _lm_risk_integral(distance: Any, q: float) -> Any:
    near = np.minimum(np.abs(distance), q)
    far = np.abs(distance) - near
    inside = near**3 / (3 * q) - near**4 / (12 * q**2)
    return np.sign(distance) * (inside + 2 * q * far / 3 + far**2 / 2)


def excess_lm_risk(error: Any, q: float, noise: float) -> Any:
    """The mean of Eq. 12 at an error in the regression, less that at none; noise is uniform."""
    if noise == 0:
        return lm_risk(error, q)
    shifted = _lm_risk_integral(noise + error, q) + _lm_risk_integral(noise - error, q)
    return (shifted - 2 * _lm_risk_integral(noise, q)) / (2 * noise)


def excess_per_coefficient(q: float, noise: float) -> float:
    """n times the excess risk tends to this times χ², with a degree for each coefficient."""
    # The score has variance lm_risk(noise) / noise, and its slope is miss_chance(noise) / noise.
    return float(lm_risk(noise, q) / (2 * miss_chance(noise, q)))


def under_skew(function: Callable[[float], Any], offset: float, q: float, noise: float) -> float:
    """The mean of ``function(offset - e)``, where e is exponential with mean 0 and sd ``noise``."""
    kinks = np.clip((offset + np.array([-q, 0, q])) / noise + 1, 0, 40)
    return integrate.quad(
        lambda z: function(offset - noise * (z - 1)) * np.exp(-z), 0, 40, points=kinks
    )[0]


def lm_limit_under_skew(q: float, noise: float) -> tuple[float, float]:
    """How far above the mean LM settles under that noise, and n times the variance about there."""

    def balance(offset: float) -> float:  # P(u < f) - P(l > f)
        return under_skew(lambda d: np.sign(d) * miss_chance(d, q), offset, q, noise)

    offset = optimize.brentq(balance, -noise, noise, xtol=1e-10 * noise)
    slope = under_skew(lambda d: max(1 - abs(d) / q, 0), offset, q, noise) * 2 / q
    return offset, under_skew(lambda d: miss_chance(d, q), offset, q, noise) / slope**2


def most_misses(n: int, n_params: int) -> float:
    """A limit on the risk (Eq. 10) of every linear model that lies inside n sampled intervals.

    It fails with a chance below 1e-9. By the ε-net theorem that chance is at most
    2 · 2^(-εn/2) times the number of cells that the 4n ends of a double sample cut out.
    """
    log_cells = n_params * np.log2(4 * np.e * n / n_params)
    return float(min(2 * (log_cells + np.log2(2e9)) / n, 1.0))
