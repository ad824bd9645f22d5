"""Choose rows so that the model fitted to them comes close to the one fitted to every row.

I-optimal design does this if the model is true, by choosing extreme rows. If it is not, that fits
the wrong population. Here the outcome is taken to be the model, plus a smooth function that the
model cannot express (a Gaussian process), plus noise. With e the residuals of the full fit and d
the difference between the two fits' coefficients, in a basis where |d|² is the mean squared
difference in predictions, one more row x changes d to

    d + g (e_x - x'd),    g = B⁻¹x / (1 + x'B⁻¹x),    B = the penalised X'X of the chosen rows.

So the expected |d|² after adding any row follows from covariances alone. No label enters.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Mask, Positions
from ...numerics.kernels import kernel

# The assumed outcome, relative to a variance of 1 for the part that the model can express.
_RESIDUAL_VARIANCE = 0.4
_NOISE = 0.15  # beside a variance of 1 for the smooth function
_RANGE = 0.8  # of that function, in root mean square differences of standardised columns
_LEVERAGE = 0.5  # the share of the residual variance that grows with a row's leverage

_LEAST_PENALTY = 1e-2
_EXCHANGE_ROUNDS = 2
_MOST_CANDIDATES = 4000
_MOST_KEPT = 10_000_000  # numbers, of covariances that the exchanges will need again


def design_rows(
    features: Floats,
    inputs: Floats,
    taken: Positions,
    allowed: Mask,
    k: int,
    penalty: float,
    rng: np.random.Generator,
) -> Positions:
    """``k`` of the ``allowed`` rows to add to those ``taken``, for ridge on ``features``.

    ``inputs`` are the standardised columns, on which the smooth function depends.
    """
    rows, weight = np.arange(len(allowed)), np.ones(len(allowed))
    if allowed.sum() > (size := max(_MOST_CANDIDATES, 4 * k)):
        rows = np.union1d(taken, rng.choice(np.flatnonzero(allowed), size, replace=False))
        weight = np.where(allowed[rows], (len(allowed) - len(taken)) / size, 1.0)
        features, inputs, taken = features[rows], inputs[rows], np.searchsorted(rows, taken)
    basis, variance = _orthonormal_basis(features, weight / weight.sum())
    residuals = _Residuals(basis, inputs, weight / weight.sum())
    fit = _start_fit(basis, residuals, taken, penalty / variance, variance / variance.sum())
    free, chosen = allowed[rows], np.empty(k, np.intp)
    changes = _change(fit, 0, np.zeros(len(rows)), 0.0)
    order = rng.permutation(len(rows))  # among equals, since the file may be sorted by the outcome
    column = lru_cache(_MOST_KEPT // len(rows))(residuals.column)
    for turn in range(k * (1 + _EXCHANGE_ROUNDS)):
        place = turn % k
        if turn >= k:
            free[chosen[place]] = True
            changes = _change(fit, chosen[place], column(int(chosen[place])), -1.0)
        changes[~free] = np.inf
        best = changes.min()
        row = chosen[place] = order[np.argmax(changes[order] <= best + 1e-9 * abs(best))]
        free[row] = False
        changes = _change(fit, row, column(int(row)), 1.0)
    return rows[chosen]


def _orthonormal_basis(features: Floats, share: Floats) -> tuple[Floats, Floats]:
    """The intercept and the principal components with variance 1, and their former variances."""
    centred = features - share @ features
    _, sizes, axes = np.linalg.svd(centred * np.sqrt(share)[:, None], full_matrices=False)
    kept = sizes > 1e-10 * sizes.max(initial=0.0)
    return np.c_[np.ones(len(share)), centred @ (axes[kept].T / sizes[kept])], sizes[kept] ** 2


class _Residuals:
    """The covariance of the full fit's residuals, without its n × n matrix."""

    def __init__(self, basis: Floats, inputs: Floats, share: Floats) -> None:
        self.basis = basis
        self.inputs = inputs * np.sqrt(3 / max(inputs.shape[1], 1)) / _RANGE
        self.squares = (self.inputs**2).sum(axis=1)
        self.spread = np.sqrt(1 - _LEVERAGE + _LEVERAGE * (basis**2).mean(axis=1))
        # Projecting the model out of a covariance K leaves K - basis @ half.T - half @ basis.T.
        weighted = basis * share[:, None]
        across = self._raw_times(np.arange(len(basis)), weighted)
        self.half = across - basis @ (weighted.T @ across) / 2
        variance = self.spread**2 * (1 + _NOISE) - 2 * (basis * self.half).sum(axis=1)
        self.scale = _RESIDUAL_VARIANCE / max(share @ variance, _NOISE / 10)
        self.variance = self.scale * variance

    def _raw(self, rows: Positions) -> Floats:
        """Rows of the Matérn 3/2 covariance with noise, before the model is projected out."""
        apart = self.inputs[rows] * -2 @ self.inputs.T
        apart += self.squares
        apart += self.squares[rows, None]
        np.sqrt(np.abs(apart, out=apart), out=apart)
        raw = np.exp(-apart)
        raw += raw * apart
        raw[np.arange(len(rows)), rows] += _NOISE
        raw *= self.spread
        raw *= self.spread[rows, None]
        return raw

    def _raw_times(self, rows: Positions, matrix: Floats) -> Floats:
        product = np.zeros((len(self.basis), matrix.shape[1]))
        for start in range(0, len(rows), 32):
            product += self._raw(rows[start : start + 32]).T @ matrix[start : start + 32]
        return product

    def times(self, rows: Positions, matrix: Floats) -> Floats:
        """The columns for ``rows``, times ``matrix``."""
        model = self.basis @ (self.half[rows].T @ matrix) + self.half @ (
            self.basis[rows].T @ matrix
        )
        return self.scale * (self._raw_times(rows, matrix) - model)

    def column(self, row: int) -> Floats:
        """The covariance of every residual with that of ``row``."""
        model = self.basis @ self.half[row] + self.half @ self.basis[row]
        return self.scale * (self._raw(np.array([row]))[0] - model)


class _Fit(NamedTuple):
    """What the update needs of each row x, in the notation above. Arrays are (p, n)."""

    basis: Floats
    variance: Floats  # (n,) of e_x
    influence: Floats  # B⁻¹x
    with_residual: Floats  # cov(d, e_x)
    with_error: Floats  # cov(d, e_x - x'd)


def _start_fit(
    basis: Floats, residuals: _Residuals, taken: Positions, penalty: Floats, prior: Floats
) -> _Fit:
    ridge, prior = np.maximum(np.r_[0, penalty], _LEAST_PENALTY), np.r_[1, prior]
    inverse = np.linalg.inv(basis[taken].T @ basis[taken] + np.diag(ridge))
    influence = basis @ inverse
    with_residual = residuals.times(taken, influence[taken])
    shrinkage = inverse * ridge
    covariance = influence[taken].T @ with_residual[taken] + shrinkage * prior @ shrinkage.T
    by_row = basis, influence, with_residual, with_residual - basis @ covariance
    basis, *others = (np.array(each.T, order="C") for each in by_row)
    return _Fit(basis, residuals.variance, *others)


@kernel
def _change(fit: _Fit, row: int, column: Floats, sign: float) -> Floats:
    """Add (1) or remove (-1) a row, or not (0). Return what adding each row would do to |d|²."""
    basis, variance, influence, with_residual, with_error = fit
    p, n = basis.shape
    x, g, u = np.empty(p), np.empty(p), np.empty(p)
    leverage, error = 0.0, variance[row]
    for f in range(p):
        x[f], u[f] = basis[f, row], with_error[f, row]
        leverage += x[f] * influence[f, row]
        error -= x[f] * (with_residual[f, row] + u[f])
    # For each row: its influence on x, x'g, x'u, and the covariance of its residual with d'x.
    along, on_g, on_u, shared = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for f in range(p):
        g[f] = sign * influence[f, row] / (1 + sign * leverage)
        for i in range(n):
            on_u[i] += basis[f, i] * u[f]
            along[i] += influence[f, i] * x[f]
            shared[i] += with_residual[f, i] * x[f]
    for i in range(n):
        on_g[i], shared[i] = sign * along[i] / (1 + sign * leverage), column[i] - shared[i]
    own, cross, size, explained = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros(n)
    for f in range(p):
        step, pull = g[f], u[f]
        for i in range(n):
            influence[f, i] -= along[i] * step
        for i in range(n):
            with_residual[f, i] += shared[i] * step
        for i in range(n):
            with_error[f, i] += (shared[i] - on_u[i] - error * on_g[i]) * step - on_g[i] * pull
        for i in range(n):
            own[i] += influence[f, i] * basis[f, i]
            cross[i] += influence[f, i] * with_error[f, i]
            size[i] += influence[f, i] ** 2
            explained[i] += basis[f, i] * (with_residual[f, i] + with_error[f, i])
    for i in range(n):
        damping = 1 / (1 + own[i])
        cross[i] = damping * (2 * cross[i] + damping * (variance[i] - explained[i]) * size[i])
    return cross
