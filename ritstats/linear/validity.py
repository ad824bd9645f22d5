"""Decide whether the data can support standard errors for a linear fit."""

import numpy as np

from ..arrays import Mask
from .objective import Objective, Solution


class Unsupported(ValueError):
    """The data cannot support standard errors for this fit."""

    def __init__(self, cause: str, advises_likelihood: bool = False) -> None:
        super().__init__(cause, advises_likelihood)
        self.cause, self.advises_likelihood = cause, advises_likelihood

    def __str__(self) -> str:
        advice = " Use LikelihoodRegressor, which models where the outcome lies in its interval."
        return f"No standard errors: {self.cause}{advice * self.advises_likelihood}"


def check_support(objective: Objective, solution: Solution) -> None:
    """Refuse the fits for which neither the sandwich nor the bootstrap is valid."""
    data, sample, size = objective.data, objective.sample, len(solution.theta)
    residual, tolerance = objective.residual(solution), 100 * objective.tolerance(solution.theta)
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
    if sample.sampling.is_clustered and sample.sampling.df < 1:
        raise Unsupported("there is one cluster, and at least two are needed.")
    if sample.n_observations <= size + 1e-9 and not objective.penalised:
        raise Unsupported(
            f"there are no more observations ({sample.n_observations:g}) than coefficients."
        )
    if not data.any_soft:
        _refuse_stuck(objective, data.rows.copies(residual == 0).any(axis=0))
    if data.low == 0 and not objective.penalised:
        # Where a margin makes the ends cross, missing both is as costless as missing neither.
        missed = data.rows.copies(residual) > 0
        outside = missed.any(axis=0) if data.any_soft else missed[0] != missed[1]
        if (count := sample.copies @ outside) <= size:
            raise Unsupported(
                f"the fit misses only {count:g} of the intervals, too few to measure its noise. "
                "identified_set shows the coefficients that the intervals allow."
            )


def _refuse_stuck(objective: Objective, on_fit: Mask) -> None:
    """Refuse where so many ends lie on the fit that another sample would not move it."""
    size, copies = objective.basis.shape[1], objective.sample.copies * on_fit
    if copies.sum() <= 2 * size + 10:
        return
    # In each direction: the ends on the fit, over the root of the number of rows that inform it.
    # Copies of one row count only through this, while many distinct ends always do.
    norms = objective.reach * np.sqrt(size * objective.sample.n_observations)
    terms = objective.terms
    hold = terms.gram(copies / norms)
    is_loose = (terms.gram(terms.weight) * (2 / terms.total_weight) + hold * -1).exceeds(0)
    keys = (terms @ np.random.default_rng(0).standard_normal(size))[on_fit]
    if not is_loose or len(np.unique(np.rint(keys * 1e9))) > 4 * size + 10:
        raise Unsupported(
            f"the fit passes through {copies.sum():,.0f} interval ends, far more than its {size} "
            "coefficients. It is stuck on shared edges, where an effect smaller than a bracket "
            "comes out as exactly 0 and seems certain.",
            advises_likelihood=True,
        )
