"""From a checked sample and the user's priors to the numpyro model."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import numpyro.distributions as dist

from ..data.origin import origin_width
from ..data.sample import Sample
from ..data.truncation import inside_window, window_of
from ..families import Bounds
from ..families.shapes import Shape
from ..likelihood.model.observations import known_location, read_observations
from .coefficients import Columns, Linear, build_linear
from .factors import Spread, read_factors
from .largest_width import LargestWidth
from .long_factor import LongFactor
from .model import Context, Covariates, Model, Settings, Structure
from .priors import BREADTH, Priors, default_reference, default_scale, in_words, normal, target_size
from .smooths import bending, build_bends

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
    is_plain = not sample.sampling.is_complex
    long_factor = LongFactor.find(sample.X, sample.design, given.given) if is_plain else None
    columns, factors = _learn_columns(sample, long_factor), read_factors(sample, given)
    reference = None
    if settings.wrong_intervals:
        reference = given.take("reference") or default_reference(family, raw.bounds, weight, spread)
        given.note("reference", in_words(reference))
    width = LargestWidth.read(sample, given) if settings.estimate_q else None
    known, size = origin + offset, (mean, spread)
    context = Context(
        settings,
        columns,
        factors,
        long_factor,
        window,
        origin,
        known,
        size,
        reference,
        width,
        given,
        origin_width(sample),
    )
    covariates = context.standardise(sample)
    structure = _structure(context, sample, family.shapes, covariates, bounds, given)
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
        (*(len(each.labels) for each in factors), *([long_factor.n_levels] if long_factor else [])),
        None,
        context,
    )


def _structure(
    context: Context,
    sample: Sample,
    shapes: tuple[Shape, ...],
    covariates: Covariates,
    bounds: Bounds,
    given: Priors,
) -> Structure:
    given.reserved = [shape_site(shape) for shape in shapes]
    settings, columns, (mean, spread) = context.settings, context.columns, context.size
    sign, breadth = settings.family.sign, BREADTH * np.hypot(spread, mean - context.origin)
    first = ("centre_z", normal(), breadth * (1 if settings.family.is_shift else _HAZARD_BREADTH))
    design, weight, own = sign * covariates.location, sample.row_weights, columns["location"]
    location, priors = build_linear(
        "beta", own, design, weight, given, first, sign * mean, breadth, bending(sample.design, own)
    )
    origin = sign * context.origin * np.eye(1, len(location.shift))[0]
    location = replace(location, shift=location.shift - origin)
    log_scale, more = _log_scale(context, sample, covariates, bounds, given)
    sites = {shape_site(shape): _shape_prior(shape, given) for shape in shapes}
    priors |= more | sites

    smooths, spreads = {}, []
    if sample.design.smooths:
        smooths["location"], more = build_bends("", sample.design, own, spread, given)
        priors |= more
    if "scale" in columns and (design := sample.recipe.extra["scale"]).smooths:
        smooths["log_scale"], more = build_bends("scale_", design, columns["scale"], 1.0, given)
        priors |= more
    for factor in context.factors:
        between, more = factor.priors(spread, given)
        spreads.append(between)
        priors |= more
    if context.long_factor is not None:
        count = len(covariates.effects[-1])
        spreads.append(Spread(np.full(count, breadth), "level_z", None, (None,) * count))
        given.note("levels", f"Normal(0, {breadth:.3g}) for each level of the long factor")
    if settings.wrong_intervals:
        default = dist.Beta(np.float64(1), np.float64(9), validate_args=False)
        prior = given.take("wrong_rate", low=0, high=1, default=in_words(default))
        priors["wrong_rate"] = prior or default
    cure = None
    if "cure" in columns:
        uniform = dist.Beta(np.float64(1), np.float64(1), validate_args=False)
        free = columns["cure"].intercept and not given.names_intercept("cure_beta")
        prior = given.take("cure", low=0, high=1, default=in_words(uniform)) if free else None
        first = ("cure", prior or uniform, 1.0)
        cure, more = build_linear(
            "cure_beta", columns["cure"], covariates.cure, weight, given, first, 0.0, _CURE_BREADTH
        )
        priors |= more
    return Structure(priors, location, log_scale, tuple(sites), tuple(spreads), smooths, cure)


def _log_scale(
    context: Context, sample: Sample, covariates: Covariates, bounds: Bounds, given: Priors
) -> tuple[Linear, dict[str, Any]]:
    if (fixed := context.settings.fixed_scale) is not None:
        return Linear((), np.log([fixed]), np.zeros((1, 0))), {}
    columns, spread, weight = context.columns.get("scale"), context.size[1], sample.row_weights
    prior = None
    if columns is None or (columns.intercept and not given.names_intercept("scale_beta")):
        prior = given.take("scale", low=0, default=f"Gamma with shape 2 and mean {spread:.3g}")
    prior = prior or default_scale(spread, bounds, weight)
    if columns is None:
        return Linear(("scale",), np.zeros(1), np.ones((1, 1))), {"scale": prior}
    first, level = ("scale", prior, 1.0), 0.0 if columns.intercept else np.log(spread)
    bends = bending(sample.recipe.extra["scale"], columns)
    return build_linear(
        "scale_beta", columns, covariates.log_scale, weight, given, first, level, 1.0, bends
    )


def shape_site(shape: Shape) -> str:
    """A shape's name among the priors and the draws. A bare q is the largest width."""
    return shape.name if shape.name in ("df", "shape") else f"shape_{shape.name}"


def _shape_prior(shape: Shape, given: Priors) -> Any:
    mean, spread = np.array(shape.prior) * shape.unit
    default = (dist.LogNormal if shape.positive else dist.Normal)(mean, spread, validate_args=False)
    low = 0 if shape.positive else -np.inf
    return given.take(shape_site(shape), low=low, default=in_words(default)) or default


def _learn_columns(sample: Sample, long_factor: LongFactor | None) -> dict[str, Columns]:
    weight, design, columns = sample.row_weights, sample.design, {}
    X, names = sample.X, design.columns
    if long_factor is not None:
        X, varying, _ = long_factor.split(X)
        names = list(compress(names, long_factor.others))
        columns["levels"] = Columns.learn(
            varying, weight, long_factor.intercept, [""] * varying.shape[1]
        )
    columns["location"] = Columns.learn(X, weight, design.intercept, names)
    for name in ("scale", "cure"):
        if name in sample.matrices:
            if not (design := sample.recipe.extra[name]).terms:
                raise ValueError(f"{name}_formula has no terms. Give it one, or leave it out.")
            columns[name] = Columns.learn(
                sample.matrices[name], weight, design.intercept, design.columns
            )
    return columns
