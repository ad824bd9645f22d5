"""From a checked sample and the user's priors to the numpyro model."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import numpyro.distributions as dist

from ..arrays import Floats
from ..data.origin import origin_width
from ..data.sample import Sample
from ..data.truncation import inside_window, window_of
from ..families import Bounds
from ..families.shapes import Shape
from ..likelihood.model.observations import known_location, read_observations
from .coefficients import Columns, Linear, build_linear
from .largest_width import LargestWidth
from .long_factor import LongFactor
from .model import Context, Covariates, Model, Settings, Structure
from .priors import BREADTH, Priors, default_reference, default_scale, normal, target_size

_HAZARD_BREADTH = 5.0  # times BREADTH: the hazard at time 0 can be far from the typical one
_CURE_BREADTH = 1.25  # the prior sd of a log odds ratio is then 2.5 between two equal arms


def build_model(sample: Sample, settings: Settings, given: Priors) -> Model:
    """Standardise the columns, and give each parameter the user's prior or the default one."""
    weight, raw = sample.row_weights, read_observations(sample, settings.family)
    family = settings.family.for_data(raw.bounds, weight)
    offset, window = known_location(sample, family), window_of(sample)
    bounds = Bounds(*raw.bounds[:4]).moved(offset)
    if raw.is_doubly_censored and (settings.wrong_intervals or settings.estimate_q):
        raise ValueError(
            "wrong_intervals and estimate_q model an interval around y itself, so they cannot be "
            "combined with an origin that is an interval. Leave them out."
        )
    mean, spread = target_size(bounds, weight, family.log, settings.fixed_scale)
    origin = mean if sample.design.intercept else 0.0
    is_plain = "group" not in sample.labels and not sample.sampling.is_complex
    long_factor = LongFactor.find(sample.X, sample.design, given.given) if is_plain else None
    columns = _learn_columns(sample, given, long_factor)
    groups = sample.labels["group"].categories if "group" in sample.labels else None
    reference = None
    if settings.wrong_intervals:
        reference = given.take("reference") or default_reference(family, raw.bounds, weight, spread)
    width = LargestWidth.read(sample, given) if settings.estimate_q else None
    known, size = origin + offset, (mean, spread)
    context = Context(
        settings,
        columns,
        groups,
        long_factor,
        window,
        origin,
        known,
        size,
        reference,
        width,
        tuple(given.given),
        origin_width(sample),
    )
    covariates = context.standardise(sample)
    if groups is not None:
        covariates = covariates._replace(group=sample.labels["group"].codes.astype(int))
    structure = _structure(context, family.shapes, covariates, bounds, weight, given)
    given.refuse_unused()
    ends = inside_window(sample.target.lower, sample.target.upper, sample)
    return Model(
        settings.family,
        structure,
        covariates,
        np.asarray(sample.target),
        raw.about(family, known),
        reference and context.reference_log_prob(*ends, window),
        weight,
        len(groups) if groups is not None else long_factor.n_levels if long_factor else 0,
        None,
        context,
    )


def _structure(
    context: Context,
    shapes: tuple[Shape, ...],
    covariates: Covariates,
    bounds: Bounds,
    weight: Floats,
    given: Priors,
) -> Structure:
    given.reserved = [shape_site(shape) for shape in shapes]
    settings, columns, (mean, spread) = context.settings, context.columns, context.size
    sign, breadth = settings.family.sign, BREADTH * np.hypot(spread, mean - context.origin)
    first = ("centre_z", normal(), breadth * (1 if settings.family.is_shift else _HAZARD_BREADTH))
    design = sign * covariates.location
    location, priors = build_linear(
        "beta", columns["location"], design, weight, given, first, sign * mean, breadth
    )
    origin = sign * context.origin * np.eye(1, len(location.shift))[0]
    location = replace(location, shift=location.shift - origin)

    if settings.fixed_scale is not None:
        log_scale = Linear((), np.log([settings.fixed_scale]), np.zeros((1, 0)))
    elif "scale" in columns:
        free = columns["scale"].intercept and "scale_beta[Intercept]" not in given.given
        prior = given.take("scale", low=0) if free else None
        first = ("scale", prior or default_scale(spread, bounds, weight), 1.0)
        level = 0.0 if columns["scale"].intercept else np.log(spread)
        log_scale, more = build_linear(
            "scale_beta", columns["scale"], covariates.log_scale, weight, given, first, level, 1.0
        )
        priors |= more
    else:
        priors["scale"] = given.take("scale", low=0) or default_scale(spread, bounds, weight)
        log_scale = Linear(("scale",), np.zeros(1), np.ones((1, 1)))

    sites = {shape_site(shape): _shape_prior(shape, given) for shape in shapes}
    priors, unit = priors | sites, None
    if context.long_factor is not None:
        unit = np.full(len(covariates.effects), breadth)
    elif "group" in columns:
        unit, more = _group_priors(columns["group"], spread, given)
        priors |= more
    if settings.wrong_intervals:
        default = dist.Beta(np.float64(1), np.float64(9), validate_args=False)
        priors["wrong_rate"] = given.take("wrong_rate", low=0, high=1) or default
    cure = None
    if "cure" in columns:
        free = columns["cure"].intercept and "cure_beta[Intercept]" not in given.given
        uniform = dist.Beta(np.float64(1), np.float64(1), validate_args=False)
        first = ("cure", (given.take("cure", low=0, high=1) if free else None) or uniform, 1.0)
        cure, more = build_linear(
            "cure_beta", columns["cure"], covariates.cure, weight, given, first, 0.0, _CURE_BREADTH
        )
        priors |= more
    return Structure(priors, location, log_scale, tuple(sites), unit, cure)


def shape_site(shape: Shape) -> str:
    """A shape's name among the priors and the draws. A bare q is the largest width."""
    return shape.name if shape.name in ("df", "shape") else f"shape_{shape.name}"


def _shape_prior(shape: Shape, given: Priors) -> Any:
    mean, spread = np.array(shape.prior) * shape.unit
    default = (dist.LogNormal if shape.positive else dist.Normal)(mean, spread, validate_args=False)
    return given.take(shape_site(shape), low=0 if shape.positive else -np.inf) or default


def _learn_columns(
    sample: Sample, given: Priors, long_factor: LongFactor | None
) -> dict[str, Columns]:
    weight, design, columns = sample.row_weights, sample.design, {}
    X, names = sample.X, design.columns
    if long_factor is not None:
        X, varying, _ = long_factor.split(X)
        names = list(compress(names, long_factor.others))
        columns["group"] = Columns.learn(
            varying, weight, long_factor.intercept, [""] * varying.shape[1]
        )
    columns["location"] = Columns.learn(X, weight, design.intercept, names)
    for name, argument in (
        ("scale", "scale_formula"),
        ("group", "re_formula"),
        ("cure", "cure_formula"),
    ):
        if name in sample.matrices:
            if not (design := sample.recipe.extra[name]).terms:
                raise ValueError(f"{argument} has no terms. Give it one, or leave it out.")
            columns[name] = Columns.learn(
                sample.matrices[name], weight, design.intercept, design.columns
            )
    if "group" in sample.labels:
        group = columns.get("group", Columns(["Intercept"], True, np.zeros(0), np.zeros(0)))
        if given.given.keys() & {"group_sd", "group_corr"}:  # they speak of the effects at x = 0
            group = replace(group, mean=np.zeros_like(group.mean))
        columns["group"] = group
    return columns


def _group_priors(columns: Columns, spread: float, given: Priors) -> tuple[Floats, dict[str, Any]]:
    """What carries ``group_spread`` to the standardised columns, and the priors."""
    size = len(columns.terms)
    prior, unit = given.take("group_sd", size, low=0), 1 / np.diag(columns.to_user)
    if prior is None:
        prior, unit = dist.Exponential(np.ones(size), validate_args=False), np.full(size, spread)
    priors = {"group_spread": prior}
    if size > 1:
        priors["group_corr_factor"] = given.take_correlation(size) or dist.LKJCholesky(size, 2.0)
    return unit, priors
