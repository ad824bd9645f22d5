"""The sampling covariance of a linear fit: by the sandwich formula, or by the bootstrap."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import null_space

from ..arrays import Floats
from ..numerics.sandwich import score_variance
from ..progress import progress
from .objective import Objective, Solution

_USE_LIKELIHOOD = "LikelihoodRegressor models where the outcome lies within its interval; use it."


@dataclass(frozen=True)
class Covariance:
    """The covariance of the coefficients in the user's units, and the degrees of freedom for t."""

    matrix: Floats
    df: float
    method: str
    notes: tuple[str, ...] = ()


class Unsupported(ValueError):
    """The data cannot support standard errors for this fit."""

    @property
    def cause(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return f"No standard errors: {self.cause}"


def _check_regular(objective: Objective, solution: Solution, residual: Floats) -> None:
    """Refuse the fits for which neither the sandwich nor the bootstrap is valid."""
    tolerance = 100 * objective.tolerance(solution.theta)
    if objective.settings.loss == "in":
        raise Unsupported(
            "the loss 'in' is set by a few extreme rows, so its estimate has no normal "
            "approximation. Use a loss that averages, such as 'lm' or 'mid_mse'."
        )
    if (objective.inequalities.residual(solution.theta) > -tolerance).any():
        raise Unsupported(
            "the fit lies on an inequality constraint, where its distribution is not normal. "
            "State that constraint as an equality, or remove it."
        )
    data, size = objective.data, len(solution.theta)
    if not data.any_soft:
        _check_not_stuck(objective, np.flatnonzero(np.abs(residual) <= tolerance))
    if np.ndim(data.low) == 0 and data.low == 0:
        outside = (data.rows.copies(residual) > tolerance).any(axis=0)
        sample = objective.sample
        count = sample.weight @ outside if sample.weighting == "count" else outside.sum()
        if count <= size:
            raise Unsupported(
                f"the fit lies inside all but {count:g} of the intervals, too few to measure its "
                "noise. identified_set shows the coefficients that the intervals allow."
            )


def _check_not_stuck(objective: Objective, on_plane: Any) -> None:
    """Refuse where so many ends lie on the fit that resampling would not move it."""
    sample, data = objective.sample, objective.data
    n, size = objective.basis.shape
    rows, is_counted = on_plane % n, sample.weighting == "count"
    rows = np.unique(rows)  # an exact row has two ends there
    copies = sample.weight[rows] if is_counted and sample.weight is not None else np.ones(len(rows))
    if copies.sum() <= 2 * size + 10:
        return
    # In each direction, the ends on the plane over the root of the rows that inform it. Repeats of
    # a row matter only through this; distinct ends beyond the few that fix a plane always do.
    norms = objective.reach[rows] * np.sqrt(size * sample.n_observations)
    hold = np.linalg.eigvalsh(data.gram(rows, copies / norms))[-1]
    fingerprint = data.gather(rows[:100_000]) @ np.random.default_rng(0).standard_normal(size)
    if hold > 2 or len(np.unique(fingerprint.round(9))) > 4 * size + 10:
        raise Unsupported(
            f"the fit rests on {copies.sum():,.0f} interval ends, far more than its {size} "
            "coefficients. It is stuck on shared edges, where an effect smaller than a bracket "
            f"comes out as exactly 0 and seems certain. {_USE_LIKELIHOOD}"
        )


def sandwich(objective: Objective, solution: Solution) -> Covariance:
    """The M-estimator's covariance, robust to unequal variances and, on request, to clusters."""
    sample, basis, data = objective.sample, objective.basis, objective.data
    if objective.penalised:
        raise Unsupported(
            "a penalty biases the coefficients, and the sandwich formula does not hold. "
            "cov_type='bootstrap' gives the spread of the penalised estimate."
        )
    residual = data.residual(solution.theta)
    _check_regular(objective, solution, residual)
    size, signs = basis.shape[1], np.array(data.rows.signs)
    weight = np.ones(len(sample)) if objective.weight is None else objective.weight
    leverage = objective.reach**2 * size / sample.n_observations  # of one observation
    leverage *= weight if sample.weighting == "survey" else 1
    pull = data.pull(residual)
    if data.any_soft:
        curved = (pull > data.low) & (pull < data.high)
        curvature = data.rows.copies(curved / data.softness).sum(axis=0)
        unseen = 1.0 * (leverage > 1 - 1e-5)
    else:
        on_plane = np.abs(residual) <= 100 * objective.tolerance(solution.theta)
        pull[on_plane] = (data.low + data.high) / 2
        curvature = _end_density(objective, residual, weight)
        unseen = np.minimum(leverage, 1.0)
    if not data.any_soft or np.isfinite(data.high) or data.low == 0:
        # A few rows cannot show the curvature of a rare level: borrow it from all the rows.
        borrowed = np.minimum(10 * leverage, 1.0)
        curvature += borrowed * (np.average(curvature, weights=weight) - curvature)
    score = signs @ data.rows.copies(pull)
    try:
        meat = score_variance(sample, [(basis, score)])
    except ValueError as error:
        raise Unsupported(str(error)) from None
    # A row that the fit passes through shows no noise of its own: it gets the average.
    counts = np.ones(len(sample)) if sample.weight is None else sample.weight
    multiplicity = counts**2 if sample.weighting == "survey" else counts
    middle = meat.matrix * (meat.factor if data.any_soft or sample.cluster is not None else 1.0)
    if unseen.any():
        middle += basis.gram(multiplicity * unseen * np.average(score**2, weights=weight))
    free = null_space(objective.equalities.rows) if len(objective.equalities) else np.eye(size)
    bread = free.T @ basis.gram(counts * curvature) @ free
    if len(bread) and np.linalg.cond(bread) > 1e12:
        raise Unsupported(f"the loss is flat around the fit. {_USE_LIKELIHOOD}")
    outer = objective.unit * basis.transform @ free @ np.linalg.solve(bread, free.T)
    return _checked(objective, outer @ middle @ outer.T, meat.df, "sandwich")


def _end_density(objective: Objective, residual: Floats, weight: Floats) -> Floats:
    """Each row's density of ends at the fit, times the jump in pull there (Powell 1991)."""
    data, n_observations = objective.data, objective.sample.n_observations
    ends, size = data.rows.copies(residual), data.size
    nearest = np.abs(ends).min(axis=0)
    informative = nearest < 1e50
    # The ends that the fit passes through say nothing of the scale.
    level = 0.5 + 0.5 * min(size / n_observations, 0.9)
    typical = np.quantile(
        nearest[informative], level, weights=weight[informative], method="inverted_cdf"
    )
    if typical <= 100 * objective.tolerance():
        raise Unsupported(f"the fit passes through an end of most rows. {_USE_LIKELIHOOD}")
    width = BW * typical * (n_observations / size) ** -0.2
    kernel = np.exp(-0.5 * np.minimum(np.abs(ends) / width, 30) ** 2) / np.sqrt(2 * np.pi)
    return kernel.sum(axis=0) * (data.high - data.low) / width


BW = 1.0


def _checked(objective: Objective, matrix: Floats, df: float, method: str) -> Covariance:
    return Covariance((matrix + matrix.T) / 2, df, method)


def bootstrap(
    objective: Objective, solution: Solution, alpha: float, count: int, random_state: Any
) -> Covariance:
    """The spread of refits on rows, or whole clusters, with random exponential weights.

    Unlike resampling, this never loses a rare level (Jin, Ying and Wei 2001).
    """
    sample, cluster = objective.sample, objective.sample.cluster
    _check_regular(objective, solution, objective.data.residual(solution.theta))
    size = objective.basis.shape[1]
    df = sample.n_observations - size if cluster is None else float(cluster.max())
    if df < 1 and (cluster is not None or not objective.penalised):
        raise Unsupported("there are too few rows or clusters to resample.")
    generator = np.random.default_rng(random_state)
    weight = np.ones(len(sample)) if sample.weight is None else sample.weight
    draws = []
    for _ in progress(range(count), "Bootstrap"):
        if cluster is not None:
            drawn = weight * generator.exponential(size=cluster.max() + 1)[cluster]
        elif sample.weighting == "count":
            drawn = generator.gamma(weight)  # the sum of one draw for each copy
        else:
            drawn = weight * generator.exponential(size=len(weight))
        draws.append(objective.reweighted(drawn / weight).solve(alpha, solution.theta).params)
    matrix = np.atleast_2d(np.cov(draws, rowvar=False))
    if cluster is not None:  # exponential weights understate G clusters' variance by this
        matrix *= (df + 2) / df
    return _checked(
        objective,
        matrix,
        np.inf if objective.penalised and cluster is None else df,
        f"bootstrap, {count} refits",
    )
