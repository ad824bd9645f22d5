"""Special functions that stay accurate where a family meets its limit, in NumPy or JAX."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import gammaln

from .kernel import Array, Module

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def finite_exp(xp: Module, z: Array) -> Array:
    """exp(z), stopping just short of overflow so that a zero density times it stays zero."""
    return xp.exp(xp.minimum(z, math.log(xp.finfo(z.dtype).max) - 2))


def either(condition: Array, if_true: Callable, if_false: Callable, *arguments: Array) -> Array:
    """``np.where`` for costly functions of arrays of one shape. SciPy's crash under ``where=``."""
    result = np.empty(condition.shape)
    for rows, function in ((condition, if_true), (~condition, if_false)):
        result[rows] = function(*(argument[rows] for argument in arguments))
    return result


def stirling_error(xp: Module, inverse: Array) -> Array:
    """log Γ(k) less Stirling's approximation, as a function of 1/k. It is 0 at 0."""
    small, total = xp.minimum(inverse, 0.1), 0.0
    for coefficient in _STIRLING:
        total = total * (small * small) + coefficient
    k, log_gamma = 1 / xp.maximum(inverse, 0.1), gammaln
    if xp is not np:
        from jax.scipy.special import gammaln as log_gamma
    direct = log_gamma(k) - (k - 0.5) * xp.log(k) + k - LOG_ROOT_TWO_PI
    return xp.where(inverse < 0.1, total * small, direct)


def log_gamma_moment(k: Array, power: Array) -> Array:
    """log E (G / k)^power for G gamma with shape k; inf where it diverges."""
    exists = power > -k
    power = np.where(exists, power, 0.0)
    errors = stirling_error(np, 1 / (k + power)) - stirling_error(np, 1 / k)
    return np.where(exists, (k + power - 0.5) * np.log1p(power / k) - power + errors, np.inf)


def exp_remainder(xp: Module, u: Array) -> Array:
    """(exp(u) - 1 - u) / u², which is 1/2 at 0. It stops growing far short of overflow."""
    floats = xp.finfo(u.dtype)
    u = xp.minimum(u, math.log(floats.max) / 2)
    is_small = xp.abs(u) < 2 * float(floats.eps) ** (1 / 8)
    small, large, series = xp.where(is_small, u, 0.0), xp.where(is_small, 1.0, u), 0.0
    for order in range(7, 1, -1):
        series = series * small + 1 / math.factorial(order)
    return xp.where(is_small, series, (xp.expm1(large) / large - 1) / large)


def student_log_peak(xp: Module, df: Array) -> Array:
    """The log density of Student's t at 0, written so that no log gammas cancel."""
    errors = stirling_error(xp, 2 / (df + 1)) - stirling_error(xp, 2 / df)
    return df / 2 * xp.log1p(1 / df) - 0.5 + errors - LOG_ROOT_TWO_PI
