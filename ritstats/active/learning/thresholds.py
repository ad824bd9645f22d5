"""The amounts that a question may name, and the search for them before anything is known."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from ...arrays import Floats
from ...data.frames import as_floats
from ...data.intervals import Intervals
from ..amounts import read_amounts, round_off

# What an outcome of unknown units is supposed to be: its sign, and a logistic log10 of its size.
_NEGATIVE, _USUAL_DECADE, _DECADES = 0.1, 2.5, 1.1
_GUESS_WIDTH = 6.0  # in scales of a logistic distribution, so that the guess holds 90% of it
_TINY = 1e-14


class Wording(NamedTuple):
    """The user's guess of the outcome's range, and the allowed thresholds. Either is optional."""

    guess: Floats | None
    allowed: Floats | None

    @classmethod
    def read(cls, guess: Any, thresholds: Any) -> "Wording":
        allowed = None if thresholds is None else read_amounts(thresholds, "thresholds")
        if guess is None:
            return cls(None if allowed is None or len(allowed) < 2 else allowed[[0, -1]], allowed)
        ends = as_floats(np.ravel(guess), "guess")
        if len(ends) != 2 or not -np.inf < ends[0] < ends[1] < np.inf:
            raise ValueError(
                f"guess must be (low, high): a range that holds most outcomes; got {guess!r}."
            )
        return cls(ends, allowed)

    def nearest(
        self, amounts: Floats, tolerance: Floats, lower: Any = -np.inf, upper: Any = np.inf
    ) -> Floats:
        """The nearest allowed amounts strictly inside the bounds, or else round numbers."""
        if (allowed := self.allowed) is None:
            rounded = round_off(amounts, tolerance)
            is_inside = (lower < rounded) & (rounded < upper)
            inside = np.clip(amounts, np.nextafter(lower, upper), np.nextafter(upper, lower))
            return np.where(is_inside, rounded, inside)
        place = np.searchsorted(allowed[1:] / 2 + allowed[:-1] / 2, amounts)
        first, last = allowed.searchsorted(lower, "right"), allowed.searchsorted(upper) - 1
        return allowed[np.clip(place, first, last)]


def shows_spread(answers: Intervals) -> bool:
    """Whether the answers prove that outcomes differ. Until then they give a model no scale."""
    lower, upper = answers.lower.max(initial=-np.inf), answers.upper.min(initial=np.inf)
    return bool(lower > upper or (lower == upper and not answers.exact.any()))


def search_thresholds(
    k: int, answers: Intervals, wording: Wording, is_positive: bool, rng: np.random.Generator
) -> Floats:
    """Thresholds spread evenly over the values that all outcomes could still share.

    That range is doubled, so that two answers can come to disagree.
    """
    vague = _Vague(wording.guess, is_positive)
    known = np.array([answers.lower.max(initial=-np.inf), answers.upper.min(initial=np.inf)])
    low, high = vague.share_below(known)
    if wording.guess is not None and (high < 0.05 or low > 0.95):  # the guess was wrong
        vague = _Vague(None, is_positive)
        low, high = vague.share_below(known)
    if np.isfinite(known).all():
        margin = (high - low) / 2 or 0.03
        low, high = max(low - margin, low / 2), min(high + margin, (1 + high) / 2)
    levels = low + (high - low) * (rng.permutation(k) + rng.uniform(0.3, 0.7, k)) / k
    amounts, step = vague.quantile(levels), (high - low) / (4 * max(k, 5))
    tolerance = np.min([np.abs(vague.quantile(levels + by) - amounts) for by in (-step, step)], 0)
    return wording.nearest(amounts, tolerance, 0.0 if is_positive else -np.inf)


class _Vague(NamedTuple):
    """A wide distribution for the outcome: over the guess, or else over orders of magnitude."""

    guess: Floats | None
    is_positive: bool

    @property
    def _negative(self) -> float:
        return 0.0 if self.is_positive else _NEGATIVE

    def _logistic(self) -> tuple[bool, float, float]:
        """Whether it is for log10 of the size, its centre and its scale."""
        if self.guess is None:
            return True, _USUAL_DECADE, _DECADES
        low, high = self.guess
        if is_log := self.is_positive and high > 0:
            low, high = np.log10([low if low > 0 else high / 100, high])
        return is_log, low / 2 + high / 2, (high - low) / _GUESS_WIDTH

    def share_below(self, y: Floats) -> Floats:
        is_log, centre, scale = self._logistic()
        if not is_log:
            return expit((y - centre) / scale)
        with np.errstate(divide="ignore"):
            size = expit((np.log10(np.abs(y)) - centre) / scale)
        return self._negative + np.where(y < 0, -self._negative, 1 - self._negative) * size

    def quantile(self, levels: Floats) -> Floats:
        is_log, centre, scale = self._logistic()
        if not is_log:
            return centre + scale * logit(np.clip(levels, _TINY, 1 - _TINY))
        sign = np.where(levels < self._negative, -1, 1)
        size = (levels - self._negative) / np.where(sign < 0, -self._negative, 1 - self._negative)
        return sign * 10 ** (centre + scale * logit(np.clip(size, _TINY, 1 - _TINY)))
