"""The sampling covariance of a linear fit: by the sandwich formula, or by the bootstrap."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Floats
from ..numerics.cones import null_space
from ..numerics.sandwich import score_variance
from ..progress import progress
from .objective import Objective, Solution
from .support import USE_LIKELIHOOD, Unsupported, check_support


@dataclass(frozen=True)
class Covariance:
    """The covariance of the coefficients in the user's units, and the degrees of freedom for t."""

    matrix: Floats
    df: float
    method: str


def sandwich(objective: Objective, solution: Solution) -> Covariance:
    """The M-estimator's covariance, robust to unequal variances and, on request, to clusters."""
    if objective.penalised:
        raise Unsupported(
            "a penalty biases the coefficients, and the sandwich formula does not hold. "
            "cov_type='bootstrap' gives the spread of the penalised estimate."
        )
    sample, basis, data = objective.sample, objective.basis, objective.data
    residual = data.residual(solution.theta)
    check_support(objective, solution, residual)
    weight = np.ones(len(sample)) if sample.weight is None else sample.weight
    leverage = objective.reach**2 * data.size * weight / (objective.copies * sample.n_observations)
    middle, df = _score_variance(objective, solution, residual, weight, leverage)

    fixed = objective.equalities.rows
    free = null_space(fixed, np.ones(len(fixed), dtype=bool))
    bread = free.T @ basis.gram(weight * _curvature(objective, residual, weight, leverage)) @ free
    if len(bread) and np.linalg.cond(bread) > 1e12:
        raise Unsupported(f"the loss is flat around the fit. {USE_LIKELIHOOD}")
    outer = objective.unit * basis.transform @ free @ np.linalg.solve(bread, free.T)
    return _finished(objective, outer @ middle @ outer.T, df, "sandwich")


def _score_variance(
    objective: Objective, solution: Solution, residual: Floats, weight: Floats, leverage: Floats
) -> tuple[Floats, float]:
    """The middle of the sandwich, with its degrees of freedom."""
    sample, data, copies = objective.sample, objective.data, objective.copies
    pull, hidden = data.pull(residual), np.zeros(len(sample))
    if not data.any_soft:
        # The fit was drawn to the ends that it rests on. Without such a row it would miss that end.
        on_plane = np.abs(residual) <= 100 * objective.tolerance(solution.theta)
        pull[on_plane], hidden = 0, 1.0 * data.rows.copies(on_plane).any(axis=0)
    score = np.array(data.rows.signs) @ data.rows.copies(pull)
    # A row with a coefficient to itself shows no noise of its own, so it gets the average.
    hidden[(leverage > 1 - 1e-5) & (hidden == 0)] = np.average(score**2, weights=weight)
    meat = score_variance(sample, [(objective.basis, score)])
    middle, df = meat.matrix * meat.factor, meat.df
    if hidden.any():
        middle += objective.basis.gram(hidden * weight**2 / copies)
    if data.low == 0:
        # Only the rows that the fit misses have a score, and they may be few (Satterthwaite).
        squares = (score**2 + hidden) * (weight / copies) ** 2
        df = min(df, (copies @ squares) ** 2 / (copies @ squares**2))
        if data.any_soft:
            n_missed = copies @ (score != 0)
            middle *= (n_missed / (n_missed - data.size) / meat.factor) ** 2
    return middle, df


def _curvature(objective: Objective, residual: Floats, weight: Floats, leverage: Floats) -> Floats:
    """The second derivative of each row's expected loss."""
    data = objective.data
    if data.any_soft:
        curved = (residual > data.kinks[0]) & (residual < data.kinks[1])
        curvature = data.rows.copies(curved).sum(axis=0) / data.softness
    else:
        curvature = _end_density(objective, residual, weight) * (data.high - data.low)
    # A few rows cannot show the curvature at a rare level: it borrows that of all the rows.
    borrowed = np.minimum(10 * leverage, 1.0)
    return curvature + borrowed * (np.average(curvature, weights=weight) - curvature)


def _end_density(objective: Objective, residual: Floats, weight: Floats) -> Floats:
    """A kernel estimate, for each row, of the density of its ends at the fit (Powell 1991)."""
    gaps = np.abs(objective.data.rows.copies(residual))
    per_coefficient = objective.sample.n_observations / objective.data.size
    nearest = gaps.min(axis=0)
    has_end = nearest < 1e50
    # The median gap, leaving out the ends that the fit passes through by construction.
    level = 0.5 + 0.5 * min(1 / per_coefficient, 0.9)
    typical = np.quantile(nearest[has_end], level, weights=weight[has_end], method="inverted_cdf")
    if typical <= 100 * objective.tolerance():
        raise Unsupported(f"the fit passes through an end of most rows. {USE_LIKELIHOOD}")
    # The factor is set by simulation, for coverage from 20 to 1,000 rows a coefficient.
    width = 1.7 * typical * per_coefficient ** (-1 / 3)
    kernel = np.exp(-0.5 * np.minimum(gaps / width, 30) ** 2) / np.sqrt(2 * np.pi)
    return kernel.sum(axis=0) / width


def bootstrap(
    objective: Objective, solution: Solution, alpha: float, count: int, random_state: Any
) -> Covariance:
    """The spread of refits on rows, or whole clusters, with random exponential weights.

    Unlike resampling, this never loses a rare level.
    """
    sample, cluster = objective.sample, objective.sample.cluster
    check_support(objective, solution, objective.data.residual(solution.theta))
    generator, copies = np.random.default_rng(random_state), objective.copies
    draws = []
    for _ in progress(range(count), "Bootstrap"):
        if cluster is None:
            factor = generator.gamma(copies) / copies  # the mean of one draw for each copy
        else:
            factor = generator.exponential(size=cluster.max() + 1)[cluster]
        draws.append(objective.reweighted(factor).solve(alpha, solution.theta).params)
    matrix = np.atleast_2d(np.cov(draws, rowvar=False))
    df = sample.n_observations - (1 if objective.penalised else objective.data.size)
    if cluster is not None:
        df = float(cluster.max())
        matrix *= (df + 2) / df  # these weights shrink the variance of G clusters by (G-1)/(G+1)
    return _finished(objective, matrix, df, f"bootstrap, {count} refits")


def _finished(objective: Objective, matrix: Floats, df: float, method: str) -> Covariance:
    # A coefficient that the constraints fix has no error, rather than one of 1e-17.
    rounding = (
        objective.tolerance() * objective.unit * np.linalg.norm(objective.basis.transform, axis=1)
    )
    varies = np.diag(matrix) > rounding**2
    clustered = ", clustered" * (objective.sample.cluster is not None)
    return Covariance((matrix + matrix.T) / 2 * np.outer(varies, varies), df, method + clustered)
