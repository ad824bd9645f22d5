"""The search for a fit with fixed effects."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Floats
from ...data.messages import list_values
from ...data.sample import Sample
from ...numerics.absorption import Factor, count_free_levels, in_rows, solve_levels
from ..fitting import newton, shape_limits
from ..fitting.estimate import Estimate, Settings
from ..fitting.existence import (
    NoMaximumError,
    explain_failure,
    refuse_lost_scale,
    shares_one_threshold,
)
from ..fitting.starts import least_squares_start, stand_ins
from ..model.objective import BLOCK_ROWS, Objective
from ..model.observations import known_location, read_observations
from .correction import LARGE_GROUP
from .estimate import AbsorbedEstimate, CorrectedEstimate, Effects
from .levels import SetAside, renumber, set_aside, thin_factors
from .objective import AbsorbedObjective, CorrectedObjective, Inner
from .ranges import threshold_variance
from .refusals import refuse_deep_truncation, refuse_skew_of_pairs

_ABSORBED = 1e-13  # the share of a column's variance that must be left within the groups

SetUp = Callable[[Sample, Settings], tuple[Objective, float]]


def without_bias(
    sample: Sample, settings: Settings, fit: Callable[[], Estimate], set_up: SetUp
) -> Estimate:
    """The ordinary ``fit()``, corrected if a plain factor has few rows for each level."""
    is_wanted = settings.bias_correction and not settings.alpha
    if not (is_wanted and (thin := thin_factors(sample))):
        return fit()
    name = next(iter(thin)).removeprefix("C(").partition(",")[0].removesuffix(")")
    way_out = (
        f"The levels of {name} have few rows each, so write absorb({name}) in its place, which "
        f"sets aside those that cannot be estimated, or (1 | {name})."
    )
    if part := _other_part(sample):
        raise ValueError(
            f"The levels of {name} have so few rows each that the fit would be biased, and there "
            f"is no correction beside {part}. Write (1 | {name}) in its place, or merge levels."
        )
    refuse_skew_of_pairs(settings.family, next(iter(thin.values())).sum(sample.copies), name)
    try:
        ordinary = fit()
    except NoMaximumError as error:
        raise NoMaximumError(error.finding, way_out, error.cause) from None
    if ordinary.limit:  # the rows that are left have had their own fit
        return ordinary
    plain, start = ordinary.objective, ordinary.theta
    if settings.family.has_free_error_shape:
        # The bias may have driven a shape to a limit that the corrected fit does not reach.
        start = least_squares_start(plain := set_up(sample, settings)[0])
    factors = tuple(thin.values())
    free = tuple(count_free_levels(factors))
    parts, copies = (plain.model, plain.observed, plain.weight), sample.copies
    offset = known_location(sample, plain.model.family)
    bounds = plain.observed.informative().moved(-offset)
    hidden = tuple(threshold_variance(f, bounds, copies) for f in factors)
    objective = CorrectedObjective(
        *parts, factors=factors, free=free, hidden=hidden, copies=copies, offset=offset
    )
    fields = _climb(sample, objective, start)
    return CorrectedEstimate(
        settings, origin=ordinary.origin, **fields, terms=tuple(thin), ordinary=ordinary
    )


def absorbed_maximum(given: Sample, settings: Settings, set_up: SetUp) -> AbsorbedEstimate:
    """Fit a formula with ``absorb()``. ``set_up`` gives the objective of a sample without it."""
    names = tuple(each.name for each in given.recipe.absorbed)
    if part := "a penalty" if settings.alpha else _other_part(given):
        raise ValueError(
            f"absorb({names[0]}) cannot be fitted beside {part}. Write (1 | {names[0]}) in its "
            f"place, or C({names[0]}) if the groups are large."
        )
    counts = [len(each.levels) for each in given.recipe.absorbed]  # type: ignore[arg-type]
    whole = [Factor(*each) for each in zip(given.absorbed, counts, strict=True)]
    observed = read_observations(given, settings.family)
    rows, aside = set_aside(given, whole, *observed.finite_ends())
    if not len(rows):
        raise NoMaximumError(
            f"No row is left to fit: every group of {list_values(names)} has a single row, or is "
            "always censored on the same side",
            f"Absorb a coarser factor, or fit (1 | {names[0]}) instead.",
        )
    refuse_lost_scale(given, np.bincount(rows, minlength=len(given)) == 0)
    sample = given if len(rows) == len(given) else given.take(rows)
    kept, levels = zip(*(renumber(each, rows) for each in whole), strict=True)
    order = sorted(range(len(kept)), key=lambda k: -kept[k].count)
    counted = dict(zip(order, count_free_levels([kept[k] for k in order]), strict=True))
    order = [k for k in order if counted[k]]  # a factor adds nothing to one nested in it
    factors, free = tuple(kept[k] for k in order), tuple(counted[k] for k in order)
    if sample.n_observations <= sum(free) + sample.X.shape[1]:
        raise ValueError(
            f"There are {sum(free):,} fixed effects and {sample.X.shape[1]} coefficients for "
            f"{sample.n_observations:,.0f} rows. Absorb fewer factors, or use random effects."
        )
    refuse_skew_of_pairs(settings.family, factors[0].sum(sample.copies), names[order[0]])

    (means, within), bounds = _within(sample, factors), observed.informative()
    plain, _ = set_up(replace(sample, X=within), settings)
    origin, theta, effects = _start(plain, factors, sum(free) / sample.n_observations)
    objective = AbsorbedObjective(
        plain.model,
        plain.observed.about(plain.model.family, origin),
        plain.weight,
        factors=factors,
        free=free,
        hidden=tuple(threshold_variance(whole[k], bounds, given.copies) for k in order),
        copies=sample.copies,
        offset=known_location(sample, plain.model.family),
        is_corrected=settings.bias_correction,
        latest=[Inner(theta, -np.inf, None, effects)],
    )
    if settings.bias_correction and len(sample) > max(BLOCK_ROWS, LARGE_GROUP * sum(free)):
        theta = _approach(objective, theta)
    fields = _climb(sample, objective, theta)
    fields["objective"], fitted = _follow_effects(fields["objective"], fields["theta"], means)
    found = [_spread(fitted[order.index(k)] if k in order else None, levels[k], whole[k].count,
                     sample.X.shape[1]) for k in range(len(whole))]  # fmt: skip
    estimate = AbsorbedEstimate(
        settings, origin=origin, **fields, terms=names, effects=tuple(found), aside=()
    )
    for each in reversed(aside):
        _fit_aside(estimate, given, each)
    return replace(estimate, aside=tuple(aside))


def _other_part(sample: Sample) -> str:
    """A part of the model that the correction does not cover; empty if there is none."""
    parts = {
        "random effects": sample.groups,
        "smooths": sample.recipe.smooths,
        "cure_formula=": "cure" in sample.matrices,
        "origin=": sample.recipe.origin is not None,
    }
    return next((name for name, is_there in parts.items() if is_there), "")


def _regress_on_levels(factors: tuple[Factor, ...], weight: Floats, columns: Floats) -> Any:
    centre = weight @ columns / weight.sum()
    centred = columns - centre
    effects = solve_levels(factors, weight, [each.adder(weight) @ centred for each in factors])
    spread = weight @ centred**2
    centred -= in_rows(factors, effects)
    effects[0] += centre
    return effects, centred, weight @ centred**2 <= _ABSORBED * spread


def _within(sample: Sample, factors: tuple[Factor, ...]) -> tuple[list[Floats], Floats]:
    """What the factors account for in each column, and what is left."""
    means, within, is_absorbed = _regress_on_levels(factors, sample.row_weights, sample.X)
    if is_absorbed.any():
        terms = " + ".join(str(each.term) for each in sample.recipe.absorbed)
        columns = list_values(np.array(sample.design.columns)[is_absorbed])
        raise ValueError(
            f"{terms} leaves no variation in {columns}, as when "
            "a covariate is constant in each group. Remove it, since the fixed effects "
            f"already control for it. To estimate it, fit (1 | {sample.recipe.absorbed[0].name})."
        )
    return means, within


def _start(
    plain: Objective, factors: tuple[Factor, ...], used: float
) -> tuple[float, Floats, list[Floats]]:
    """An origin for the target, theta and the effects, from least squares on the midpoints."""
    family = plain.model.family
    centre, _, weight = stand_ins(plain, plain.observed.shifted_bounds())
    effects, left, is_absorbed = _regress_on_levels(factors, weight, centre[:, None])
    fitted, origin = centre - left[:, 0], float(np.median(effects[0]))
    about = replace(plain, observed=plain.observed.about(family, fitted))
    is_status = plain.model.has_free_scale and not np.all(plain.observed.finite_ends(), 0).any()
    if is_status and (
        is_absorbed[0] or shares_one_threshold(plain.model.location, about.observed.informative())
    ):
        raise NoMaximumError.of_scale("scale unidentified")
    theta = least_squares_start(about)
    if plain.model.has_free_scale and (plain.model.scale is None or plain.model.scale.intercept):
        theta[0] -= np.log1p(-used) / 2
    effects[0] -= origin
    return origin, theta, [each[:, 0] for each in effects]


def _approach(objective: AbsorbedObjective, theta: Floats) -> Floats:
    """Start from near the uncorrected maximum, whose passes cost a third as much."""
    rough = replace(objective, is_corrected=False, latest=objective.latest[:])
    search = newton.maximise(rough, rough.evaluate(theta), max_steps=10, rough=True)
    if search.status != "converged":
        return theta
    theta, inner = search.point.theta, rough.inner
    unit = np.exp(2 * rough.model.typical_log_scale(inner.theta))
    variances = [np.clip(each / unit, 1e-12, 1.0) for each in inner.noise]
    objective.latest[:] = [Inner(theta, -np.inf, variances, inner.effects_at(theta))]
    return theta


def _climb(sample: Sample, objective: Any, theta: Floats) -> dict[str, Any]:
    """The fields of the estimate that the search decides."""
    search = newton.maximise(objective, objective.evaluate(theta), max_steps=60)
    objective, search, shapes = shape_limits.settle(objective, search)
    if search.status != "converged":
        raise _explain(sample, objective, search, theta)
    (theta, value, _, hessian), mean_weight = search.point, sample.n_observations / len(sample)
    refuse_deep_truncation(objective, theta, hessian)
    values = objective.ordinary_terms(objective.parameters(theta), order=0)[0]
    return {
        "sample": sample,
        "objective": objective,
        "theta": theta,
        "information": hessian * -mean_weight,
        "llf": float(values @ sample.row_weights),
        "n_steps": search.n_steps,
        "infinite_shapes": shapes,
        "criterion": float(value * mean_weight),
    }


def _explain(
    sample: Sample, objective: Any, search: newton.Search, start: Floats
) -> NoMaximumError:
    model, point = objective.model, search.point
    log_scale = model.typical_log_scale
    if len(start) == model.size and log_scale(point.theta) < log_scale(start) - 4:
        return NoMaximumError(
            "The scale shrinks to 0, because the fixed effects and the slopes can put every row "
            "inside its interval",
            "Give the scale with fixed_scale=, or use random effects, as in (1 | g).",
            "scale vanishes",
        )
    found = explain_failure(sample, objective, point)
    if isinstance(objective, AbsorbedObjective):
        way_out = "Remove or merge terms, try another family, or use random effects, as in (1 | g)."
    else:
        way_out = "Use random effects, as in (1 | g), or pass bias_correction=False."
    return NoMaximumError(found.finding, way_out, found.cause)


def _follow_effects(
    objective: AbsorbedObjective, theta: Floats, means: list[Floats]
) -> tuple[AbsorbedObjective, list[Effects]]:
    """The same fit, in terms whose slopes the effects do not follow.

    Scores and the gradients of predictions then need no part for the effects.
    """
    model, inner, factors = objective.model, objective.inner, objective.factors
    place, to_theta = model.predictors[0].place, np.linalg.inv(model.location.transform)
    follow = [each[:, place] for each in inner.follow]
    values = [e - f @ theta[place] for e, f in zip(inner.effects_at(theta), follow, strict=True)]
    moves = [each @ to_theta for each in follow]
    X: Any = model.location.X  # dense, beside absorb()
    location = model.location.on(X + in_rows(factors, moves), model.location.weight)
    latest = [Inner(theta, -np.inf, inner.variances, values)]
    effects = zip(means, moves, values, inner.noise, strict=True)
    found = [Effects(mean - move, value, noise) for mean, move, value, noise in effects]
    return replace(objective, model=replace(model, location=location), latest=latest), found


def _spread(fitted: Effects | None, levels: Any, count: int, n_columns: int) -> Effects:
    """A factor's effects among all its levels. One that adds nothing has None."""
    found = Effects(np.zeros((count, n_columns)), np.full(count, np.nan), np.full(count, np.nan))
    parts: Any = fitted or (0.0, 0.0, 0.0)
    for whole, part in zip(found, parts, strict=True):
        whole[levels] = part
    return found


def _fit_aside(estimate: AbsorbedEstimate, given: Sample, aside: SetAside) -> None:
    """Fill in the effects of groups that were set aside."""
    own, codes = estimate.effects[aside.factor], given.absorbed[aside.factor][aside.rows]
    own.values[codes] = aside.side * np.inf if aside.side else 0.0
    if not aside.side:
        rows = given.take(aside.rows)
        bounds = read_observations(rows, estimate.family).bounds
        loc, scale = estimate.location_scale(rows)
        own.values[codes] = (bounds.lower + bounds.upper) / 2 - loc
        own.variances[codes] = scale**2 + bounds.width**2 / 12
