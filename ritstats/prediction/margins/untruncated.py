"""The covariates of the population behind a truncated sample.

A row stands for the inverse of the chance of its window (Horvitz and Thompson). Where that chance
is very small, hardly any rows are seen, so the weights miss a part of the population. The chance
is therefore given a floor, and what that leaves out is made up from the other rows with the same
covariates, as if the windows did not depend on those.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import ndtri

from ...arrays import Floats
from ...data.dask_input import rowwise
from ...data.truncation import Window, typical_windows
from ..distribution import Predictive
from ..quantities import Quantity
from ..uncertainty import Sampled
from .population import Population

_FLOOR = 0.1
_MOST_ROWS, _ROUNDS = 20_000, 6  # for the distribution of the windows
_FEW = 5  # windows, which are enough for the errors
_MOST_SHARE = 0.2  # of the population, for rows that are hardly ever seen
_HARDLY, _BAND = 0.005, 1.28  # a chance, whose normal score is two bands below 0
_MOST_UNSEEN = 0.002
_MOST_UNEXPLAINED = 0.02  # of the population, below the floor
_DRAWS = 32
_WAY_OUT = (
    "so the sample cannot show the population's covariates. Pass rows that represent it as data=. "
    "To average over the rows that were seen, pass those."
)


@dataclass(frozen=True)
class Untruncated:
    """How many of the population each fitted row stands for.

    Attributes
    ----------
    ends : array of shape (n, 2)
        Those of each row's window.
    factor : array of shape (n,)
        Its weighted mean is 1.
    typical, mass : arrays
        A few windows, and the share of the population that is made up through each.
    """

    fitted: Any
    ends: Floats
    factor: Floats
    typical: Floats
    mass: Floats

    @classmethod
    def of(cls, population: Population, window: Window) -> "Untruncated":
        fitted = replace(population, model=population.model._as_sampled).distribution({})
        weight = population.weight
        ends, typical = np.column_stack(window), np.empty((0, 2))
        mass: Any = np.empty(0)
        widest = np.array([[window[0].min(), window[1].max()]])
        own_and_widest = rowwise(_chances, ends, widest, fitted)
        chances = own_and_widest[:, :1]
        if (chances[:, 0] < _FLOOR).any():
            rows = np.arange(0, len(weight), len(weight) // _MOST_ROWS + 1)
            typical, counts = typical_windows((window[0][rows], window[1][rows]), weight[rows])
            chances = rowwise(_chances, ends, typical, fitted)
            mass = _made_up(chances[rows], weight[rows] / weight[rows].mean(), counts)
        inverse = rowwise(_inverse, chances, mass)
        factor = inverse / np.average(inverse, weights=weight)
        share = factor * weight / weight.sum()
        is_vast = (inverse > 1 / _HARDLY) | ((factor > 1 / _FLOOR) & (share > _MOST_SHARE))
        if share @ is_vast > _MOST_SHARE:
            raise ValueError(
                f"The truncation hides nearly all who are like {population.rows.name_rows(is_vast)}"
                f", {_WAY_OUT}"
            )
        if _never_seen(own_and_widest[:, 1], share) > _MOST_UNSEEN:
            raise ValueError(f"At some covariates, the truncation hides everyone, {_WAY_OUT}")
        if len(mass) > _FEW:
            step = (len(mass) - 1) / (_FEW - 1)
            typical = typical[np.rint(np.arange(_FEW) * step).astype(int)]
            mass = np.bincount(np.rint(np.arange(len(mass)) / step).astype(int), mass)
        return cls(fitted, ends, factor, typical, mass)

    def gradient(self, weights: Any) -> Floats:
        """That in theta of ``weights`` times the log of the factor."""
        found = rowwise(_gradient, self.fitted, self.ends, self.typical, self.mass, weights)
        return found if isinstance(found, np.ndarray) else found.total()

    def draws(self, weights: Any, count: int) -> Floats:
        """How far each posterior draw moves ``weights`` times the log of the factor."""
        assert isinstance(self.fitted, Sampled)
        log_factor = partial(_log_factor, self.ends, self.typical, self.mass)
        found = np.array([weights @ log_factor(each) for each in self.fitted.draws(count, None)])
        return (found - found.mean(axis=0)).T


def _chances(ends: Floats, typical: Floats, rows: Predictive) -> Any:
    """As columns: that of each row's own window, and then of the typical ones."""
    if isinstance(rows, Sampled):
        draws = list(rows.draws(_DRAWS, None))
        return sum(_chances(ends, typical, each) for each in draws) / len(draws)
    windows = ends, *(np.broadcast_to(each, ends.shape) for each in typical)
    found = [rows.value(Quantity("probability", 0.5, *each.T)) for each in windows]
    return np.maximum(np.column_stack(found), 1e-100)


def _inverse(chances: Floats, mass: Floats) -> Floats:
    counted = max(1 - mass.sum(), 0) + np.minimum(chances[:, 1:] / _FLOOR, 1) @ mass
    return 1 / (np.maximum(chances[:, 0], _FLOOR) * counted)


def _log_factor(ends: Floats, typical: Floats, mass: Floats, rows: Predictive) -> Floats:
    return np.log(_inverse(_chances(ends, typical, rows), mass))


def _gradient(fitted: Any, ends: Floats, typical: Floats, mass: Floats, weights: Any) -> Floats:
    return fitted.gradient(partial(_log_factor, ends, typical, mass), weights)


def _never_seen(chance: Floats, share: Floats) -> float:
    """The share of the population whose chance is below ``_HARDLY``.

    The normal scores of the chances are counted in two bands, and go on as a normal density does.
    """
    score = ndtri(np.minimum(chance, 1 - 1e-15))
    low, high = (share @ (np.abs(score - side * _BAND / 2) < _BAND / 2) for side in (-1, 1))
    if not (low and high and (variance := share @ (score - share @ score) ** 2)):
        return 0.0
    steps = np.minimum(low / high * np.exp(-(_BAND**2) / variance * np.arange(1, 6)), 0.9)
    return float(low * np.cumprod(steps)[1:].sum())


def _made_up(chances: Floats, weight: Floats, counts: Floats) -> Floats:
    """The windows' shares of the population, or less if they imply too many rows below the floor.

    The rows that are missing from those windows then never had them, and were not hidden.
    """
    own, others, mass = chances[:, 0], chances[:, 1:], np.zeros(len(counts))
    for _ in range(_ROUNDS):
        mass = counts / ((weight * _inverse(chances, mass)) @ others)
        seen = others * (mass := mass / mass.sum())
        implied = weight @ ((seen * (others < _FLOOR)).sum(axis=1) / seen.sum(axis=1))
        found = weight @ (own < _FLOOR)
        mass = mass * (1.0 if 2 * found > implied else 2 * found / max(implied, 1e-300))
    unexplained = (found - 1.5 * implied) / _FLOOR / (weight @ _inverse(chances, mass))
    if unexplained > _MOST_UNEXPLAINED and found > implied + 2 * np.sqrt(implied) + 3:
        raise ValueError(
            "The rows that are least likely to be seen also have the narrowest windows, as when "
            f"the frail enter a study late. Many like them are never seen, {_WAY_OUT}"
        )
    return mass
