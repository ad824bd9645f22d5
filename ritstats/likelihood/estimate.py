"""From a checked sample to the maximum of its likelihood, or to the reason why there is none."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats, Mask
from ..data.messages import check_number
from ..data.sample import Rows, Sample
from ..families import Family
from ..numerics.basis import Basis, blocks
from ..numerics.separation import explain_separation, find_separation
from ..threads import parallel_map
from . import existence, newton
from .limit import Limit, take_limit
from .objective import CHUNK_ROWS, Objective, Point
from .predictor import Predictor, chain
from .starts import starting_points

LOG_SCALE = "Log(scale)"


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide the estimate."""

    family: Family
    fixed_scale: float | None = None
    alpha: float = 0.0
    on_separation: str = "raise"


def read_fixed_scale(fixed_scale: Any, scale_formula: str | None) -> float | None:
    """The known scale, if there is one."""
    if fixed_scale is not None and scale_formula is not None:
        raise ValueError("Give fixed_scale or scale_formula, not both.")
    return None if fixed_scale is None else check_number("fixed_scale", fixed_scale, 0, above=True)


@dataclass(frozen=True)
class Estimate:
    """A maximum, in the well-scaled coordinates theta of its objective.

    Attributes
    ----------
    sample : Sample
        The rows and columns that were fitted: all of them, unless there is a ``limit``.
    origin : float
        What was taken off the target, and belongs to the intercept.
    information : array
        Minus the Hessian of the penalised log-likelihood in theta.
    """

    settings: Settings
    sample: Sample
    objective: Objective
    origin: float
    theta: Floats
    information: Floats
    llf: float
    n_steps: int
    limit: Limit | None = None

    @property
    def whole_sample(self) -> Sample:
        return self.sample if self.limit is None else self.limit.sample

    @property
    def whole_basis(self) -> Basis:
        return self.objective.location if self.limit is None else self.limit.basis

    @property
    def names(self) -> list[str]:
        """The regression terms, then those of the log scale."""
        names = self.whole_sample.design.terms
        if self.objective.scale is None:
            return names + [LOG_SCALE] * (self.settings.fixed_scale is None)
        design = self.sample.recipe.extra["scale"]
        return names + [LOG_SCALE] * design.intercept + [f"{LOG_SCALE}:{c}" for c in design.columns]

    @cached_property
    def transform(self) -> Floats:
        """The derivative of ``params`` in theta; zero in the rows of infinite coefficients."""
        location, scale = self.objective.location.transform, self.objective.scale
        if self.limit is not None:
            location = self.limit.expand(location)
        (rows, k), count = location.shape, len(self.theta) - self.objective.n_location
        transform = np.zeros((rows + count, k + count))
        transform[:rows, :k] = location
        transform[rows:, k:] = np.eye(count) if scale is None else scale.transform
        return transform

    @property
    def finite(self) -> Mask:
        """Which of ``params`` have a finite estimate."""
        finite = np.ones(len(self.transform), dtype=bool)
        if self.limit is not None:
            finite[: len(self.limit.values)] = self.limit.values == 0
        return finite

    @property
    def params(self) -> Floats:
        """All parameters in the user's units, in the order of ``names``."""
        params = self.transform @ self.theta
        params[0] += self.origin
        if self.limit is not None:
            params[: len(self.limit.values)] += self.limit.values
        return params

    @property
    def n_params(self) -> float:
        """The number of parameters; under a penalty, the effective number."""
        if self.limit is not None:
            return len(self.transform)
        if not self.objective.ridge:
            return len(self.theta)
        slopes = np.arange(int(self.sample.design.intercept), self.objective.n_location)
        strength = self.settings.alpha * self.sample.n_observations / self.typical_scale**2
        k = self.objective.n_location
        shrunk = np.diag(np.linalg.inv(self.information[:k, :k]))[slopes].sum()
        return float(len(self.theta) - strength * shrunk)

    @property
    def n_observations(self) -> float:
        return self.whole_sample.n_observations

    @property
    def aic(self) -> float:
        return 2 * (self.n_params - self.llf)

    @property
    def bic(self) -> float:
        return float(np.log(self.n_observations) * self.n_params - 2 * self.llf)

    @property
    def typical_scale(self) -> float:
        """The scale; with a formula for it, the geometric mean over the rows."""
        return self.settings.fixed_scale or float(
            np.exp(self.objective.typical_log_scale(self.theta))
        )

    @cached_property
    def predictors(self) -> tuple[Predictor, Predictor]:
        """The location, without what a limit adds to it, and the log scale."""
        objective, fitted = self.objective, None if self.limit is None else self.limit.columns
        theta, rest = np.split(self.theta, [objective.n_location])
        location = Predictor.of(objective.location, theta, self.origin, fitted)
        if objective.scale is not None:
            return location, Predictor.of(objective.scale, rest)
        no_columns, fixed = (np.zeros(0), np.zeros((0, len(rest)))), objective.fixed_log_scale
        return location, Predictor(*no_columns, fixed is None, rest, fixed or 0.0)

    def location(self, rows: Rows) -> Floats:
        """The location of new rows. Infinite where a coefficient without a limit bears on it."""
        loc = self.predictors[0].at(rows.X) + rows.numbers.get("offset", 0.0)
        if self.limit is not None:
            for part in blocks(*rows.X.shape):
                loc[part] += self.limit.location(rows.X[part])
        return loc

    def scale(self, rows: Rows) -> Floats:
        """The scale of new rows."""
        if self.objective.scale is None:
            return np.full(len(rows), self.typical_scale)
        return np.exp(self.predictors[1].at(rows.matrices["scale"]))

    def scores(self, theta: Floats) -> Floats:
        """The gradient of each fitted row's log-likelihood, unweighted."""
        on_fitted_columns = replace(self, limit=None).predictors
        return chain(on_fitted_columns, self.sample, self.objective.terms(theta, order=1)[1:])


def maximum_likelihood(
    sample: Sample, settings: Settings, previous: Estimate | None = None
) -> Estimate:
    """Fit, or raise a ValueError that says why there is no estimate.

    ``previous`` is a penalised fit of the same sample to start from.
    """
    with parallel_map(sample.X.size) if len(sample) > CHUNK_ROWS else nullcontext():
        return _estimate(sample, settings, previous)


def _estimate(sample: Sample, settings: Settings, previous: Estimate | None) -> Estimate:
    if previous is None or not settings.alpha:
        objective, origin = _set_up(sample, settings)
        start = None
    else:
        objective = replace(previous.objective, ridge=settings.alpha * len(sample))
        origin, start = previous.origin, previous.theta

    basis, bounds = objective.location, objective.bounds
    if settings.fixed_scale is None and existence.shares_one_threshold(_free(objective), bounds):
        raise ValueError(existence.SCALE_UNIDENTIFIED)
    within = np.eye(basis.shape[1], int(basis.intercept)) if settings.alpha else None
    found = find_separation(basis, bounds.lower > -np.inf, bounds.upper < np.inf, within)
    if found is not None:
        informed = np.isfinite(bounds.lower) | np.isfinite(bounds.upper)
        if not (informed & ~found.rows).any():
            raise ValueError(
                f"{explain_separation(sample, basis, found)} No row is left to fit. Add rows that "
                "bound the outcome, or use BayesianRegressor."
            )
        if settings.on_separation == "raise":
            raise ValueError(
                f"{explain_separation(sample, basis, found)} Merge or remove the term, pass "
                'on_separation="limit" to estimate the others, add a penalty with alpha=, or use '
                "BayesianRegressor."
            )
        limit, rest = take_limit(sample, basis, found)
        try:
            estimate = maximum_likelihood(rest, replace(settings, on_separation="raise"))
        except ValueError as error:
            cause = explain_separation(sample, basis, found)
            raise ValueError(f"{cause} The other rows have no fit either. {error}") from None
        return replace(estimate, settings=settings, limit=limit)

    search = _search(sample, settings, objective, start)
    mean_weight = sample.n_observations / len(sample)
    theta, value, _, hessian = search.point
    llf = value + (objective.penalty(theta)[0] if objective.ridge else 0.0)
    return Estimate(
        settings,
        sample,
        objective,
        origin,
        theta,
        -hessian * mean_weight,
        llf * mean_weight,
        search.n_steps,
    )


def _set_up(sample: Sample, settings: Settings) -> tuple[Objective, float]:
    """The objective in well-scaled coordinates, and the origin taken off the target."""
    bounds = existence.read_bounds(sample, settings.family)
    design = sample.design
    basis = Basis(
        sample.X, sample.weight, design.intercept, design.columns, whiten=not settings.alpha
    )
    if (offset := sample.numbers.get("offset")) is not None:
        bounds = bounds.moved(offset)
    probe = bounds.take(slice(None, None, max(len(sample) // 200, 1))).nearer_end()
    probe = np.sort(probe[np.isfinite(probe)])
    origin = float(probe[len(probe) // 2]) if design.intercept and len(probe) else 0.0
    objective = Objective(
        settings.family.standard,
        basis,
        scale_basis(sample),
        bounds.moved(origin),
        None if sample.weight is None else sample.weight / sample.weight.mean(),
        None if settings.fixed_scale is None else float(np.log(settings.fixed_scale)),
        settings.alpha * len(sample),
    )
    return objective, origin


def constant_basis(sample: Sample) -> Basis:
    """The design of an intercept alone."""
    return Basis(sample.X[:, :0], None, True, [])


def scale_basis(sample: Sample) -> Basis | None:
    """The design of the log scale, if it has a formula."""
    if "scale" not in sample.matrices:
        return None
    design = sample.recipe.extra["scale"]
    if not design.terms:
        raise ValueError("scale_formula has no terms. For a known scale, pass fixed_scale=.")
    try:
        return Basis(sample.matrices["scale"], sample.weight, design.intercept, design.columns)
    except ValueError as error:
        cause = str(error).split(". Remove")[0]  # a penalty is no way out here
        raise ValueError(f"In scale_formula: {cause}. Remove a term from it.") from None


def _free(objective: Objective) -> Basis:
    """The part of the design that can grow at no cost: under a penalty, the intercept alone."""
    basis = objective.location
    return Basis(basis.X[:, :0], None, basis.intercept, []) if objective.ridge else basis


def _search(
    sample: Sample, settings: Settings, objective: Objective, start: Floats | None
) -> newton.Search:
    """The best maximum that any start leads to. The first start decides whether there is one."""
    first, *others = starting_points(objective) if start is None else [objective.evaluate(start)]
    best = _climb(sample, settings, objective, first)
    for point in others:
        rival = newton.maximise(objective, point, max_steps=50)
        if rival.status == "converged" and rival.point.value > best.point.value + 1e-6:
            best = rival
    return best


def _climb(sample: Sample, settings: Settings, objective: Objective, point: Point) -> newton.Search:
    search = newton.maximise(objective, point, max_steps=10)
    if search.status == "converged":
        return search
    if settings.fixed_scale is None and existence.fits_inside(_free(objective), objective.bounds):
        raise ValueError(existence.SCALE_VANISHES)
    if search.status == "unfinished":
        search = newton.resume(objective, search, max_steps=300)
    if search.status != "converged":
        raise ValueError(existence.explain_failure(sample, objective, search.point))
    return search
