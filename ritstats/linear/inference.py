"""The sampling covariance of a linear fit: by the sandwich formula, or by the bootstrap."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from ..arrays import Floats, Mask
from ..data.messages import list_values
from ..numerics.cones import null_space
from ..numerics.sandwich import rests_on_one_unit, score_variance
from ..progress import progress
from .objective import Objective, Solution
from .support import USE_LIKELIHOOD, Unsupported, check_support


@dataclass(frozen=True)
class Covariance:
    """The covariance of the coefficients in the user's units, and the degrees of freedom for t.

    Terms without an error of their own have NaN there, and ``gaps`` says why.
    """

    matrix: Floats
    df: float
    method: str
    gaps: tuple[str, ...]
    flat: Mask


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
    weight = sample.row_weights
    leverage = objective.reach**2 * data.size * weight / (sample.copies * sample.n_observations)
    middle, df = _score_variance(objective, solution, residual, weight, leverage)
    own = _curvature(objective, residual, weight)
    # A few rows cannot show the curvature at a rare level: it borrows that of all the rows.
    curvature = own + np.minimum(10 * leverage, 1.0) * (np.average(own, weights=weight) - own)

    fixed = objective.equalities.rows
    free = null_space(fixed, np.ones(len(fixed), dtype=bool))
    bread = basis.gram(weight * curvature)
    if free.shape[1] and np.linalg.cond(free.T @ bread @ free) > 1e12:
        raise Unsupported(f"the loss is flat around the fit. {USE_LIKELIHOOD}")
    inverse = free @ np.linalg.solve(free.T @ bread @ free, free.T)
    influence = basis.transform @ inverse
    matrix = influence @ middle @ influence.T
    # For each coefficient, the cheapest move of theta that changes it by three standard errors.
    leeway = np.einsum("ij,ij->i", influence, basis.transform)
    moves = influence * (3 * np.sqrt(np.abs(np.diag(matrix))) / (leeway + 1e-300))[:, None]
    flat = _is_flat(objective, residual, weight, moves, bread, basis.gram(weight * own))
    return _finished(objective, objective.unit**2 * matrix, df, "sandwich", flat)


def _is_flat(
    objective: Objective,
    residual: Floats,
    weight: Floats,
    moves: Floats,
    bread: Floats,
    own: Floats,
) -> Mask:
    """The coefficients whose curvature is all borrowed, and along which the loss hardly rises."""
    data = objective.data
    expected, seen = (np.einsum("ij,ij->i", moves @ gram, moves) for gram in (bread, own))
    flat, weight = np.zeros(len(moves), dtype=bool), np.tile(weight, len(data.rows.signs))
    for j in np.flatnonzero(seen < 0.3 * expected):
        change = data.rows @ moves[j]
        slopes = [
            side * (weight * change) @ data.pull(residual + side * change) for side in (1, -1)
        ]
        flat[j] = min(slopes) < 0.05 * expected[j]
    return flat


def _score_variance(
    objective: Objective, solution: Solution, residual: Floats, weight: Floats, leverage: Floats
) -> tuple[Floats, float]:
    """The middle of the sandwich, with its degrees of freedom."""
    sample, data, copies = objective.sample, objective.data, objective.sample.copies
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


def _curvature(objective: Objective, residual: Floats, weight: Floats) -> Floats:
    """The second derivative of each row's expected loss, by a kernel at kinks (Powell 1991)."""
    data = objective.data
    ends = data.rows.copies(residual)
    if not data.any_soft:
        width = _kernel_width(objective, np.abs(ends), weight)
        if width <= 100 * objective.tolerance():
            raise Unsupported(f"the fit passes through an end of most rows. {USE_LIKELIHOOD}")
        kernel = np.exp(-0.5 * np.minimum(np.abs(ends) / width, 30) ** 2) / np.sqrt(2 * np.pi)
        return kernel.sum(axis=0) * (data.high - data.low) / width
    if np.isfinite(data.high):
        # Huber's curved zone acts as a box kernel. A narrow one holds too few rows, so blur it.
        blur = _kernel_width(objective, np.abs(ends), weight) ** 2 - data.high**2 / 3
        if blur > 0:
            edges = [ndtr((limit - ends) / np.sqrt(blur)) for limit in (data.low, data.high)]
            return (edges[1] - edges[0]).sum(axis=0)
    return ((ends > data.kinks[0]) & (ends < data.kinks[1])).sum(axis=0) / data.softness


def _kernel_width(objective: Objective, gaps: Floats, weight: Floats) -> float:
    per_coefficient = objective.sample.n_observations / objective.data.size
    nearest = gaps.min(axis=0)
    has_end = nearest < 1e50
    # The median gap, leaving out the ends that the fit passes through by construction.
    level = 0.5 + 0.5 * min(1 / per_coefficient, 0.9)
    typical = np.quantile(nearest[has_end], level, weights=weight[has_end], method="inverted_cdf")
    # The factor is set by simulation, for coverage from 20 to 500 rows a coefficient.
    return float(1.7 * typical * per_coefficient ** (-1 / 3))


def bootstrap(
    objective: Objective, solution: Solution, alpha: float, count: int, random_state: Any
) -> Covariance:
    """The spread of refits on rows, or whole clusters, with random exponential weights.

    Unlike resampling, this never loses a rare level.
    """
    sample, cluster = objective.sample, objective.sample.cluster
    check_support(objective, solution, objective.data.residual(solution.theta))
    # A coefficient that only the tie rule fixes would barely move from one refit to the next.
    flat = np.zeros(len(solution.params), dtype=bool)
    if not objective.penalised:
        flat = sandwich(objective, solution).flat
    generator, copies = np.random.default_rng(random_state), sample.copies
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
    return _finished(objective, matrix, df, f"bootstrap, {count} refits", flat)


def _finished(
    objective: Objective, matrix: Floats, df: float, method: str, flat: Mask
) -> Covariance:
    sample, basis, cluster = objective.sample, objective.basis, objective.sample.cluster
    lacking = {"the loss is flat along them, so the tie rule chose their values": flat}
    if cluster is not None and not objective.penalised:
        lacking["they rest on a single cluster"] = rests_on_one_unit(basis, cluster)
    elif method != "sandwich" and not objective.penalised:
        lone = rests_on_one_unit(basis, np.arange(len(sample)))
        lacking["they rest on a single row, which cov_type='sandwich' allows for"] = lone
    terms = np.array(sample.design.terms)
    gaps = tuple(f"{list_values(terms[at])}: {why}." for why, at in lacking.items() if at.any())
    # A coefficient that the constraints fix has no error, rather than one of 1e-17.
    rounding = objective.tolerance() * objective.unit * np.linalg.norm(basis.transform, axis=1)
    factor = np.where(np.any(list(lacking.values()), axis=0), np.nan, np.diag(matrix) > rounding**2)
    matrix = (matrix + matrix.T) / 2 * np.outer(factor, factor)
    return Covariance(matrix, df, method + ", clustered" * (cluster is not None), gaps, flat)
