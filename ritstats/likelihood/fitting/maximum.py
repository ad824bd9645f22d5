"""From a checked sample to the maximum of its likelihood, or to the reason why there is none."""

from contextlib import nullcontext
from dataclasses import replace
from functools import singledispatch

import numpy as np

from ...data.sample import Sample
from ...numerics.basis import probe_step
from ...numerics.separation import Separation, explain_separation, find_separation
from ...numerics.terms import Terms
from ...threads import parallel_map
from ..fixed_effects.search import absorbed_maximum, without_bias
from ..mixed.search import with_random_effects
from ..model.model import Model
from ..model.objective import BLOCK_ROWS, Objective, Point
from ..model.observations import Observations, known_location, read_observations
from ..model.penalty import Smoothing, penalty_names
from ..smooth.selection import Selection
from . import cure_limits, newton, shape_limits
from .estimate import Estimate, Settings
from .existence import (
    NoMaximumError,
    explain_failure,
    fits_inside,
    refuse_lost_scale,
    shares_one_threshold,
)
from .separation import take_limit
from .starts import starting_points


def maximum_likelihood(
    sample: Sample, settings: Settings, previous: Estimate | None = None
) -> Estimate:
    """Fit, or raise a ValueError that says why there is no estimate.

    ``previous`` is a penalised fit of the same sample to start from.
    """
    with parallel_map(sample.X.size) if len(sample) > BLOCK_ROWS else nullcontext():
        if sample.absorbed:
            return absorbed_maximum(sample, settings, set_up)
        return without_bias(sample, settings, lambda: _estimate(sample, settings, previous), set_up)


def _estimate(sample: Sample, settings: Settings, previous: Estimate | None) -> Estimate:
    if (
        previous is None
        or not settings.alpha
        or previous.model.row_family.shapes
        or settings.family.shapes
    ):
        (objective, origin), start = set_up(sample, settings), None
    else:
        objective = replace(previous.objective, ridge=settings.alpha * len(sample))
        origin, start = previous.origin, previous.theta
    whole = objective = cure_limits.without_events(sample, settings, objective)
    model, bounds = objective.model, objective.observed.informative()
    if model.has_free_scale and shares_one_threshold(_free(objective), bounds):
        raise NoMaximumError.of_scale("scale unidentified")

    # A search that converges proves that there is a maximum, so causes are sought only otherwise.
    first, *others = starting_points(objective) if start is None else [objective.evaluate(start)]
    if is_smoothed := objective.smoothing is not None and settings.strength is None:
        objective, first = Selection[Objective](sample).run(objective, first)
        others = [objective.evaluate(each.theta) for each in others]
    if objective.is_mixture:
        (objective, search), others = (
            cure_limits.climb(sample, settings, objective, [first, *others]),
            [],
        )
    else:
        search = newton.maximise(objective, first, max_steps=25 if model.family.shapes else 10)
    if search.status != "converged":
        within = np.eye(model.location.shape[1], int(model.location.intercept))
        ends = objective.observed.finite_ends()
        if found := find_separation(model.location, *ends, within if settings.alpha else None):
            return _separated(sample, settings, whole, found)
        if model.cure is not None:  # a right-censored row need not be met, as it may be cured
            bounds = bounds._replace(lower=np.where(bounds.upper < np.inf, bounds.lower, -np.inf))
        if model.has_free_scale and fits_inside(_free(objective), bounds):
            raise NoMaximumError.of_scale("scale vanishes")
        search = newton.resume(objective, search, max_steps=50 if model.family.shapes else 300)
    if search.status == "converged":
        search = _best_rival(objective, search, others)
    objective, search, infinite_shapes = shape_limits.settle(objective, search)
    objective, search = cure_limits.settle(sample, objective, search)
    if is_smoothed and search.status == "converged" and search.n_steps > 2:  # it has moved
        objective, first = Selection[Objective](sample).run(objective, search.point)
        search = newton.maximise(objective, first, max_steps=50)
        objective, search, more = shape_limits.settle(objective, search)
        objective, search = cure_limits.settle(sample, objective, search)
        infinite_shapes = infinite_shapes or more
    if search.status != "converged":
        raise explain_failure(sample, objective, search.point)

    (theta, _, _, hessian), mean_weight = search.point, sample.n_observations / len(sample)
    value = objective.without_smoothing(search.point)
    llf = (value + (objective.penalty(theta)[0] if objective.ridge else 0.0)) * mean_weight
    if is_smoothed and model.has_free_scale and llf > -0.5 and not sample.target.exact.any():
        raise NoMaximumError(
            "The smooths pass through every interval, so the scale shrinks to 0",
            "Give the scale with fixed_scale=, lower k=, or use BayesianRegressor.",
            "scale vanishes",
        )
    fit = theta, hessian * -mean_weight, llf, search.n_steps, infinite_shapes
    estimate = Estimate(settings, sample, objective, origin, *fit)
    return with_random_effects(estimate) if sample.groups else estimate


@singledispatch
def set_up(sample: Sample, settings: Settings) -> tuple[Objective, float]:
    """The objective in well-scaled coordinates, and the origin taken off the target."""
    observed = read_observations(sample, settings.family)
    family = settings.family.for_data(observed.bounds, sample.row_weights)
    model = Model.build(sample, replace(settings, family=family), whiten=not settings.alpha)
    if "offset" in sample.numbers:
        observed = observed.about(family, known_location(sample, family))
    origin = central_end(observed.take(slice(None, None, probe_step(len(sample)))), model)
    weight = None if sample.weight is None else sample.weight / sample.weight.mean()
    objective = Objective(
        model, observed.about(family, origin), weight, settings.alpha * len(sample)
    )
    return objective.smoothed_by(_first_smoothing(sample, settings, model)), origin


def central_end(probe: Observations, model: Model) -> float:
    """A typical end of these few rows, if an intercept can take it up; otherwise 0."""
    ends = probe.informative().nearer_end()
    ends = np.sort(ends[np.isfinite(ends)])
    return float(ends[len(ends) // 2]) if model.location.intercept and len(ends) else 0.0


def _first_smoothing(sample: Sample, settings: Settings, model: Model) -> Smoothing | None:
    if not len(model.penalised):
        return None
    if settings.strength is None:
        return Smoothing.initial(model)
    held = np.array([settings.strength[name] for name in penalty_names(sample)])
    return Smoothing(held * len(sample) / sample.n_observations)


def _free(objective: Objective) -> Terms:
    """The part of the design that can grow at no cost: under a penalty, the intercept alone."""
    location = objective.model.location
    return location.without_columns(None, location.intercept) if objective.ridge else location


def _best_rival(objective: Objective, best: newton.Search, starts: list[Point]) -> newton.Search:
    for point in starts:
        rival = newton.maximise(objective, point, max_steps=50)
        if rival.status == "converged" and rival.point.value > best.point.value + 1e-6:
            best = rival
    return best


def _separated(
    sample: Sample, settings: Settings, objective: Objective, found: Separation
) -> Estimate:
    """The fit of the rows that no infinite coefficient fits perfectly, if the user asked for it."""
    basis, ends = objective.model.location, objective.observed.finite_ends()
    finding = explain_separation(sample, basis, found, ~ends[1]).removesuffix(".")
    if not (np.logical_or(*ends) & ~found.rows).any():
        way_out = (
            "No row is left to fit. Add rows that bound the outcome, or use BayesianRegressor."
        )
        raise NoMaximumError(finding, way_out, "separation")
    if objective.is_mixture and (found.rows & ends[1]).any():  # their likelihood does not reach 1
        raise NoMaximumError(
            finding, "Merge or remove the term, or use BayesianRegressor.", "separation"
        )
    refuse_lost_scale(sample, found.rows)
    if settings.on_separation == "raise":
        way_out = (
            'Merge or remove the term, pass on_separation="limit" to estimate the others, '
            f"{'add a penalty with alpha=, ' * (not sample.groups)}or use BayesianRegressor."
        )
        raise NoMaximumError(finding, way_out, "separation")
    limit, rest = take_limit(sample, basis, found)
    certain = objective.model.cure.limits if objective.model.cure else ()
    try:
        estimate = maximum_likelihood(
            rest, replace(settings, on_separation="raise", cure_limits=certain)
        )
    except ValueError as error:
        way_out = f"The other rows have no fit either. {error}"
        raise NoMaximumError(finding, way_out, "separation") from None
    return replace(estimate, settings=settings, limit=limit)
