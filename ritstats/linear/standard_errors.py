"""The sampling covariance of a linear fit: by the sandwich formula, or by the bootstrap."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from ..arrays import Floats, Mask
from ..data.messages import list_values
from ..data.sample import Sample
from ..numerics.arrow import Arrow, Covariance, as_dense, row_norms
from ..numerics.projections import null_space
from ..numerics.terms import Terms
from ..progress import progress
from ..sampling.score_test import has_few_clusters, robust_score_test
from ..sampling.small_sample import Correction, working_model
from ..sampling.variance import clusters_of, rests_on_one_unit, score_variance, unit_factor
from ..summary import joint_test
from .objective import Objective, Solution, make_objective
from .solver.costs import Costs
from .validity import Unsupported, check_support


@dataclass(frozen=True)
class Errors:
    """The sampling errors of the coefficients, in the user's units.

    Attributes
    ----------
    covariance : Covariance
        That of the coordinates, which ``transform`` maps to the coefficients.
    std_error : array
        NaN for a term without an error of its own; ``gaps`` says why.
    df : float
        The degrees of freedom for t.
    flat : mask
        The coefficients along which the loss is flat.
    correction : Correction or None
        For the coefficients' intervals and tests, if rows or clusters may be few.
    """

    covariance: Covariance
    transform: Any
    std_error: Floats
    df: float
    method: str
    gaps: tuple[str, ...]
    flat: Mask
    correction: Correction | None = None

    def matrix(self) -> Floats:
        """The covariance matrix of the coefficients."""
        matrix = self.covariance.of(self.transform)
        varies = self.std_error > 0
        return (matrix + matrix.T) / 2 * varies * varies[:, None]

    def of_rows(self, rows: Any) -> Floats:
        """The standard error of each row times the coefficients. Rows may be sparse."""
        gradients = (rows * (self.std_error > 0)) @ self.transform
        return np.sqrt(np.maximum(self.covariance.variances(gradients), 0))


def sandwich(objective: Objective, solution: Solution, small_sample: bool = False) -> Errors:
    """The M-estimator's covariance, robust to unequal variances and, on request, to clusters."""
    if objective.penalised:
        raise Unsupported(
            "a penalty biases the coefficients, and the sandwich formula does not hold. "
            "cov_type='bootstrap' gives the spread of the penalised estimate."
        )
    sample, terms, data = objective.sample, objective.terms, objective.data
    residual = objective.residual(solution)
    check_support(objective, solution)
    weight = sample.row_weights
    leverage = objective.reach**2 * data.size * weight / (sample.copies * sample.n_observations)
    middle, df = _score_variance(objective, residual, leverage)
    own = _curvature(objective, residual, weight)
    # A few rows cannot show the curvature at a rare level: it borrows that of all the rows.
    curvature = own + np.minimum(10 * leverage, 1.0) * (np.average(own, weights=weight) - own)

    inverse = _invert(terms.gram(weight * curvature), objective.equalities)
    covariance = inverse.sandwich(middle)
    flat = _is_flat(objective, residual, inverse, covariance, terms.gram(weight * own))
    method, score = "sandwich", _scores(data, residual)
    if sample.sampling.replicates is not None and data.any_soft and not len(objective.equalities):
        covariance, method = _by_replicates(objective, score, curvature), "replicate weights"
    errors = _finished(objective, covariance, objective.unit * terms.transform, df, method, flat)
    if not small_sample:
        return errors
    # Only where the loss is smooth does a row's score shrink in step with its leverage.
    return _corrected(errors, objective, score if data.any_soft and data.low < 0 else None)


def _by_replicates(objective: Objective, score: Floats, curvature: Floats) -> Covariance:
    """The spread of one Newton step for each replicate, which for least squares is its refit."""
    sampling, terms = objective.sample.sampling, objective.terms
    steps = [
        terms.gram(weight * curvature).least_squares(terms.sum_rows(weight * score))
        for weight in sampling.replicate_weights()
    ]
    return Covariance(sampling.replicate_covariance(steps, 0.0))


def _corrected(errors: Errors, objective: Objective, score: Floats | None) -> Errors:
    sample, terms = objective.sample, objective.terms
    model = working_model(terms, sample.sampling, terms.ones(), score)
    factor, df = model.correct(terms.transform)
    factor = factor / np.sqrt(_row_factor(sample, terms))
    factor = np.maximum(factor, 1) if score is None else factor
    return replace(errors, correction=Correction(factor, np.minimum(df, errors.df)))


def _row_factor(sample: Sample, terms: Terms) -> float:
    """Least squares' (n - 1) / (n - k), which neither R nor Stata applies to a survey design."""
    n, is_stated = sample.n_observations, sample.survey is not None and sample.survey.is_stated
    return 1.0 if is_stated else (n - 1) / (n - terms.shape[1])


def _invert(bread: Arrow, equalities: Costs) -> Covariance:
    """The inverse among the directions that the equality constraints leave free."""
    free = None
    if len(equalities):
        free = null_space(equalities.rows, np.ones(len(equalities), dtype=bool))
        bread = Arrow.dense(free.T @ bread.corner @ free)
    if not bread.exceeds(1e-12 * bread.diagonal().max(initial=0)):
        raise Unsupported("the loss is flat around the fit.", advises_likelihood=True)
    return bread.inverse() if free is None else Covariance(bread.inverse().of(free))


def _is_flat(
    objective: Objective, residual: Floats, inverse: Covariance, covariance: Covariance, own: Arrow
) -> Mask:
    """The coefficients whose curvature is all borrowed, and along which the loss hardly rises."""
    data, transform = objective.data, objective.terms.transform
    leeway, variance = inverse.variances(transform), np.abs(covariance.variances(transform))
    seen = inverse.sandwich(_as_matrix(own)).variances(transform)
    flat = np.zeros(len(leeway), dtype=bool)
    weight = np.tile(objective.sample.row_weights, len(data.rows.signs))
    for j in np.flatnonzero((seen < 0.3 * leeway) & (leeway > 1e-20 * row_norms(transform) ** 2)):
        # The cheapest move of theta that changes this coefficient by three standard errors.
        move = inverse @ as_dense(transform[[j]])[0] * (3 * np.sqrt(variance[j]) / leeway[j])
        change = data.rows @ move
        slopes = [
            side * (weight * change) @ data.pull(residual + side * change) for side in (1, -1)
        ]
        flat[j] = min(slopes) < 0.05 * 9 * variance[j] / leeway[j]
    return flat


def _as_matrix(gram: Arrow) -> Any:
    if not len(gram.tail):
        return gram.corner
    blocks = [[gram.corner, gram.edge], [gram.edge.T, sparse.diags_array(gram.tail)]]
    return sparse.block_array(blocks, format="csr")


def _scores(data: Costs, residual: Floats) -> Floats:
    """The slope of each row's loss, to which an end on the fit adds nothing."""
    return np.array(data.rows.signs) @ data.rows.copies(data.pull(residual))


def _score_variance(objective: Objective, residual: Floats, leverage: Floats) -> tuple[Any, float]:
    """The middle of the sandwich, with its degrees of freedom."""
    sample, data, terms = objective.sample, objective.data, objective.terms
    weight, copies = sample.row_weights, sample.copies
    score = _scores(data, residual)
    on_fit = data.rows.copies(residual == 0).any(axis=0) & (not data.any_soft)
    # The fit was drawn to the ends that it passes through. Without such a row it would miss them.
    # A row with a coefficient to itself shows no noise of its own, so it gets the average.
    hidden = np.where(on_fit, 1.0, (leverage > 1 - 1e-5) * np.average(score**2, weights=weight))
    factor, df = _row_factor(sample, terms), sample.sampling.df
    middle = score_variance(sample, [(terms, score)]) * factor
    if sample.cluster is None and factor != 1:
        df = min(df, sample.n_observations - terms.shape[1])
    if hidden.any():
        middle = middle + _as_matrix(terms.gram(hidden * weight**2 / copies))
    if data.low == 0:
        # Only the rows that the fit misses have a score, and they may be few (Satterthwaite).
        squares = (score**2 + hidden) * (weight / copies) ** 2
        df = min(df, float((copies @ squares) ** 2 / (copies @ squares**2)))
        if data.any_soft:
            n_missed = copies @ (score != 0)
            growth = n_missed / (n_missed - data.size) / factor / unit_factor(sample)
            middle = middle * growth**2
    return middle, df


def score_test(objective: Objective, rows: list[int]) -> str:
    """The robust score test that the coefficients in these ``rows`` of the table are zero."""
    sample, terms, design = objective.sample, objective.terms, objective.sample.design
    kept = np.ones(len(design.columns), dtype=bool)
    kept[np.array(rows) - design.intercept] = False
    if (
        has_few_clusters(sample, terms)
        or objective.settings.constraints.matrix.size
        or len(rows) == terms.shape[1]
    ):
        return ""
    null = make_objective(sample, objective.settings, penalised=False, columns=kept)
    solution = null.solve(0.0)
    try:
        check_support(null, solution)
    except Unsupported:
        return ""
    score = _scores(null.data, null.residual(solution))
    found = robust_score_test(sample, terms, null.terms, score)
    return joint_test(*found) if found else ""


def _curvature(objective: Objective, residual: Floats, weight: Floats) -> Floats:
    """The second derivative of each row's expected loss, by a kernel at kinks (Powell 1991)."""
    data = objective.data
    ends = data.rows.copies(residual)
    if not data.any_soft:
        width = _kernel_width(objective, np.abs(ends), weight)
        if width <= 100 * objective.tolerance():
            raise Unsupported(
                "the fit passes through an end of most rows.", advises_likelihood=True
            )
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
    objective: Objective,
    solution: Solution,
    alpha: float,
    count: int,
    random_state: Any,
    small_sample: bool,
) -> Errors:
    """The spread of refits on rows, or whole clusters, with random exponential weights.

    Unlike resampling, this never loses a rare level.
    """
    sample, cluster = objective.sample, objective.sample.cluster
    check_support(objective, solution)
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
    identity = sparse.eye_array(len(matrix), format="csr")
    method = f"bootstrap, {count} refits"
    errors = _finished(objective, Covariance(matrix), identity, df, method, flat)
    is_corrected = small_sample and not objective.penalised
    return _corrected(errors, objective, None) if is_corrected else errors


def _finished(
    objective: Objective, covariance: Covariance, transform: Any, df: float, method: str, flat: Mask
) -> Errors:
    sample, cluster = objective.sample, clusters_of(objective.sample)
    lacking = {"the loss is flat along them, so the tie rule chose their values": flat}
    if cluster is not None and not objective.penalised:
        lacking["a single cluster determines them"] = rests_on_one_unit(objective.terms, cluster)
    elif method != "sandwich" and not objective.penalised:
        lone = rests_on_one_unit(objective.terms, np.arange(len(sample)))
        lacking["a single row determines them, which cov_type='sandwich' allows for"] = lone
    terms = np.array(sample.design.terms)
    gaps = tuple(f"{list_values(terms[at])}: {why}." for why, at in lacking.items() if at.any())
    # A coefficient that the constraints fix has no error, rather than one of 1e-17.
    rounding = objective.tolerance() * objective.unit * row_norms(objective.terms.transform)
    std_error = np.sqrt(np.maximum(covariance.variances(transform), 0))
    std_error = np.where(
        np.any(list(lacking.values()), axis=0), np.nan, std_error * (std_error > rounding)
    )
    if not sample.sampling.is_plain:
        method = "design-based" if method == "sandwich" else method
    elif cluster is not None:
        method += ", clustered"
    return Errors(covariance, transform, std_error, df, method, gaps, flat)
