"""Laplace's marginal likelihood of the smoothing parameters, for a quadratic log-likelihood.

Every coordinate without a penalty has been integrated out, and the penalties are diagonal, so the
work here does not depend on the number of rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...arrays import Floats

_STRAIGHT = 1e7  # the ratio of penalty to information at which a smooth has stopped changing
_LONGEST_STEP = 4.0


class _State(NamedTuple):
    log_strength: Floats
    value: float
    covariance: Floats
    mode: Floats


@dataclass(frozen=True)
class Criterion:
    """The marginal likelihood, if b's log-likelihood is ``score @ b - b' information b / 2``.

    Attributes
    ----------
    penalties : array of shape (m, p)
        The diagonal of each.
    drift : array of shape (p,)
        The derivative in b of minus half the log determinant, which a quadratic alone would miss.
    least : array of shape (p,)
        The information below which a coordinate counts as having none.
    """

    information: Floats
    score: Floats
    penalties: Floats
    drift: Floats
    least: Floats

    def mode(self, strength: Floats) -> Floats:
        """The penalised estimate of b."""
        return self._at(np.log(strength)).mode

    def maximise(self, strength: Floats) -> Floats:
        """The best smoothing parameters, by Newton's method on their logs."""
        low, high = self._bounds()
        state = self._at(np.clip(np.log(strength), low, high))
        for _ in range(100):
            gradient, hessian = self._derivatives(state)
            at = state.log_strength
            free = np.where(gradient > 0, at < high, at > low) & (np.abs(gradient) > 1e-12)
            if not free.any():
                break
            step = np.zeros(len(at))
            step[free] = _uphill(gradient[free], hessian[np.ix_(free, free)])
            if np.abs(step).max() < 1e-6:
                break
            # Towards a straight line every step is 1, and gains a fraction of the one before.
            step = np.where((step > 0.8) & (gradient < 1e-3), 3 * step, step)
            step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
            rounding = 1e-13 * (abs(state.value) + 1)
            for length in 0.5 ** np.arange(12):
                trial = self._at(np.clip(at + length * step, low, high))
                if trial.value > state.value - rounding:
                    break
            else:
                break
            state, gain = trial, trial.value - state.value
            if gain < rounding and np.abs(gradient[free]).max() < 1e-9:
                break
        return np.exp(state.log_strength)

    def _bounds(self) -> tuple[Floats, Floats]:
        """The logs at which each penalty no longer matters, and at which it leaves nothing."""
        size = np.maximum(self.information.diagonal(), self.least)
        ratios = [size[row > 0] / row[row > 0] for row in self.penalties]
        low, high = np.log([[each.min(), each.max()] for each in ratios]).T
        return low - np.log(_STRAIGHT), high + np.log(_STRAIGHT)

    def _at(self, log_strength: Floats) -> _State:
        penalty = np.exp(log_strength) @ self.penalties
        unit = (self.information.diagonal() + penalty) ** -0.5
        matrix = (self.information + np.diag(penalty)) * unit * unit[:, None]
        covariance = np.linalg.inv(matrix) * unit * unit[:, None]
        mode = covariance @ self.score
        log_ratio = np.log(penalty * unit**2).sum() - np.linalg.slogdet(matrix)[1]
        value = (self.score / 2 + self.drift) @ mode + log_ratio / 2
        return _State(log_strength, float(value), covariance, mode)

    def _derivatives(self, state: _State) -> tuple[Floats, Floats]:
        log_strength, _, covariance, mode = state
        parts = np.exp(log_strength)[:, None] * self.penalties
        penalty, pulled = parts.sum(axis=0), covariance @ self.drift
        squares = np.outer(mode, mode / 2 + pulled)
        squares += squares.T
        gradient = parts @ (1 / penalty - covariance.diagonal() - squares.diagonal()) / 2
        second = covariance * (covariance / 2 + squares) - np.diag(penalty**-2 / 2)
        return gradient, parts @ second @ parts.T + np.diag(gradient)


def _uphill(gradient: Floats, hessian: Floats) -> Floats:
    """Newton's step, with every curvature made negative."""
    unit = np.maximum(np.abs(hessian.diagonal()), np.abs(gradient) / _LONGEST_STEP) ** -0.5
    values, vectors = np.linalg.eigh(hessian * unit * unit[:, None])
    return unit * (vectors @ (vectors.T @ (gradient * unit) / np.maximum(np.abs(values), 1e-3)))
