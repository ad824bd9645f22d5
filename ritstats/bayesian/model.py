"""The model: independent sites with priors, their map to parameters, and the likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..arrays import Floats
from ..data.intervals import Intervals
from ..data.sample import Rows, Sample
from ..distributions import Bracketed, LocationScale, RandomInterval
from ..families import Bounds, Family
from ..likelihood.existence import read_bounds
from .largest_width import LargestWidth
from .linear import Columns, Linear, build_linear
from .priors import BREADTH, Priors, default_reference, default_scale, normal, target_size

_FLOAT32_REACH = 1e5  # standard deviations from 0, where float32 resolves a hundredth of one


@dataclass(frozen=True)
class Settings:
    """The checked arguments that decide the posterior."""

    family: Family
    fixed_scale: float | None
    wrong_intervals: bool
    estimate_q: bool


class Parameters(NamedTuple):
    """One value of the parameters, on the standardised columns. Draws add leading axes.

    Attributes
    ----------
    location, log_scale : arrays of shapes (k,) and (m,)
        Coefficients. ``location`` leaves out the model's ``origin``.
    effects, factor : arrays of shapes (r, groups) and (r, r), or None
        Group effects, and the Cholesky factor of their covariance.
    wrong_rate : number or None
    """

    location: Any
    log_scale: Any
    effects: Any = None
    factor: Any = None
    wrong_rate: Any = None


class Covariates(NamedTuple):
    """Standardised columns, each of shape (terms, n), and each row's group number."""

    location: Any
    log_scale: Any = None
    effects: Any = None
    group: Any = None

    def take(self, rows: Any) -> "Covariates":
        return Covariates(*(None if part is None else part[..., rows] for part in self))

    def predictors(self, parameters: Parameters) -> tuple[Any, Any]:
        """Each row's location and log scale, in NumPy or JAX, for one value or for draws."""
        loc, log_scale = parameters.location @ self.location, parameters.log_scale
        if self.group is not None:
            for term, column in enumerate(self.effects):
                loc += parameters.effects[..., term, :][..., self.group] * column
        return loc, log_scale if self.log_scale is None else log_scale @ self.log_scale


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Structure:
    """The priors of the sites, and how their values become ``Parameters``.

    Group effects are ``factor @ z`` for standard normal z, which is not among ``priors``.
    """

    priors: dict[str, Any]
    location: Linear
    log_scale: Linear
    group_unit: Any = None

    def in_float64(self) -> "Structure":
        """A copy for compiled programs. JAX remembers arrays that it once cast to float32."""
        return jax.tree.map(lambda leaf: np.array(leaf, dtype=float), self)

    def __call__(self, values: Mapping[str, Any]) -> Parameters:
        """Everything but the group effects."""
        factor = None
        if self.group_unit is not None:
            spread = values["group_spread"] * self.group_unit
            factor = spread[:, None] * values.get("group_corr_factor", 1.0)
        location, log_scale = self.location(values), self.log_scale(values)
        return Parameters(location, log_scale, None, factor, values.get("wrong_rate"))


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A numpyro model function with its data bound: call it under ``MCMC`` or ``Predictive``."""

    settings: Settings
    structure: Structure
    columns: dict[str, Columns]
    covariates: Covariates
    groups: Any
    target: Intervals
    weight: Floats
    offset: Any
    origin: float
    size: tuple[float, float]
    reference: Any
    width: LargestWidth | None
    given: tuple[str, ...]

    def __repr__(self) -> str:
        return f"<numpyro model of {len(self.target):,} rows: {', '.join(self.structure.priors)}>"

    def __call__(self, observed: bool = True) -> None:
        """Sample the sites and score the rows. With ``observed=False``, draw ``y`` instead."""
        mean, spread = self.size
        far = np.abs(mean + self.offset).max() > _FLOAT32_REACH * spread
        if far and jnp.result_type(float) == np.float32:
            raise ValueError(
                "The target lies too far from 0, for its spread, to be held in float32. Call "
                "numpyro.enable_x64() before you use model_, or subtract a constant from it."
            )
        priors = self.structure.priors
        parameters = self.structure(
            {site: numpyro.sample(site, prior.to_event()) for site, prior in priors.items()}
        )
        if self.groups is not None:
            z = normal((len(parameters.factor), len(self.groups))).to_event()
            effects = parameters.factor @ numpyro.sample("group_z", z)
            parameters = parameters._replace(effects=effects)
        for name, value in self.in_user_units(parameters, jnp).items():
            if name not in priors:
                numpyro.deterministic(name, value)
        loc, log_scale = self.covariates.predictors(parameters)
        loc = loc + (self.origin + self.offset)
        base = LocationScale(self.settings.family, loc, jnp.exp(log_scale), validate_args=False)
        q = None if self.width is None else self.width.site(observed)
        laws = [
            Bracketed(each) if q is None else RandomInterval(each, q)
            for each in (base, self.reference)
            if each is not None
        ]
        law = laws[0]
        if (rate := parameters.wrong_rate) is not None:
            law = dist.MixtureGeneral(dist.Categorical(jnp.stack([1 - rate, rate])), laws)
        with numpyro.plate("row", len(self.target)), numpyro.handlers.scale(scale=self.weight):
            numpyro.sample("y", law, obs=np.asarray(self.target) if observed else None)

    @property
    def bounds(self) -> Bounds:
        """The target on the linear scale, less the offset and the origin."""
        bounds = self.settings.family.bounds(self.target.lower, self.target.upper)
        return bounds.moved(self.origin + self.offset)

    def standardise(self, rows: Rows) -> Covariates:
        """New rows, still without their group numbers."""
        return _standardise(self.columns, rows)

    def reference_log_prob(self, lower: Floats, upper: Floats) -> Floats:
        """The log-probability of intervals under the law of the wrong ones."""
        law = self.reference
        if isinstance(law, LocationScale):  # in NumPy, so nothing is compiled
            with np.errstate(invalid="ignore"):
                found = law.family.log_prob(
                    law.family.bounds(lower, upper), law.loc, np.log(law.scale)
                )
            return np.where(law.family.impossible(upper), -np.inf, found)
        with jax.enable_x64(True):
            ends = np.column_stack([lower, upper])
            return np.asarray(Bracketed(law, validate_args=False).log_prob(ends))

    def in_user_units(self, parameters: Parameters, xp: Any = np) -> dict[str, Any]:
        """The variables that a user sees, by name."""
        location = self.columns["location"]
        first = np.eye(1, len(location.terms))[0]
        found = {"beta": parameters.location @ location.to_user.T + self.origin * first}
        if self.covariates.log_scale is not None:
            typical = np.average(self.covariates.log_scale, 1, self.weight)
            found["scale"] = xp.exp(parameters.log_scale @ typical)
            found["scale_beta"] = parameters.log_scale @ self.columns["scale"].to_user.T
        elif self.settings.fixed_scale is None:
            found["scale"] = xp.exp(parameters.log_scale[..., 0])
        if self.groups is not None:
            to_user = self.columns["group"].to_user
            factor = to_user @ parameters.factor
            found["group_sd"] = spread = xp.sqrt((factor**2).sum(axis=-1))
            if len(to_user) > 1:
                i, j = np.triu_indices(len(to_user), 1)
                factor = factor / spread[..., None]
                found["group_corr"] = (factor[..., i, :] * factor[..., j, :]).sum(axis=-1)
            found["group_effect"] = xp.swapaxes(to_user @ parameters.effects, -1, -2)
        if parameters.wrong_rate is not None:
            found["wrong_rate"] = parameters.wrong_rate
        return found


def build_model(sample: Sample, settings: Settings, given: Priors) -> Model:
    """Standardise the columns, and give each parameter the user's prior or the default one."""
    weight = sample.row_weights
    family, offset = settings.family, sample.numbers.get("offset", 0.0)
    raw = read_bounds(sample, family)
    bounds = raw.moved(offset)
    mean, spread = target_size(bounds, weight, family.log, settings.fixed_scale)
    columns = _learn_columns(sample, weight, given)
    covariates = _standardise(columns, sample)

    origin = mean if sample.design.intercept else 0.0
    breadth = BREADTH * np.hypot(spread, mean - origin)
    first = ("centre_z", normal(), breadth)
    location, priors = build_linear(
        "beta", columns["location"], covariates.location, weight, given, first, mean, breadth
    )
    location = replace(location, shift=location.shift - origin * np.eye(1, len(location.shift))[0])

    if settings.fixed_scale is not None:
        log_scale = Linear((), np.log([settings.fixed_scale]), np.zeros((1, 0)))
    elif "scale" in columns:
        free = columns["scale"].intercept and "scale_beta[Intercept]" not in given.given
        prior = (given.take("scale", low=0) if free else None) or default_scale(
            spread, bounds, weight
        )
        level = 0.0 if columns["scale"].intercept else np.log(spread)
        design, first = covariates.log_scale, ("scale", prior, 1.0)
        log_scale, more = build_linear(
            "scale_beta", columns["scale"], design, weight, given, first, level, 1.0
        )
        priors |= more
    else:
        priors["scale"] = given.take("scale", low=0) or default_scale(spread, bounds, weight)
        log_scale = Linear(("scale",), np.zeros(1), np.ones((1, 1)))

    groups = unit = reference = None
    if "group" in columns:
        labels = sample.labels["group"]
        groups, covariates = labels.categories, covariates._replace(group=labels.codes.astype(int))
        unit, more = _group_priors(columns["group"], spread, given)
        priors |= more
    if settings.wrong_intervals:
        default = dist.Beta(np.float64(1), np.float64(9), validate_args=False)
        priors["wrong_rate"] = given.take("wrong_rate", low=0, high=1) or default
        reference = given.take("reference") or default_reference(family, raw, weight, spread)
    width = LargestWidth.read(sample, given) if settings.estimate_q else None
    given.refuse_unused()
    return Model(
        settings,
        Structure(priors, location, log_scale, unit),
        columns,
        covariates,
        groups,
        sample.target,
        weight,
        offset,
        origin,
        (mean, spread),
        reference,
        width,
        tuple(given.given),
    )


def _learn_columns(sample: Sample, weight: Floats, given: Priors) -> dict[str, Columns]:
    columns = {"location": Columns.learn(sample.X, weight, sample.design)}
    for name, argument in (("scale", "scale_formula"), ("group", "re_formula")):
        if name in sample.matrices:
            if not (design := sample.recipe.extra[name]).terms:
                raise ValueError(f"{argument} has no terms. Give it one, or leave it out.")
            columns[name] = Columns.learn(sample.matrices[name], weight, design)
    if "group" in sample.labels:
        group = columns.get("group", Columns(["Intercept"], True, np.zeros(0), np.zeros(0)))
        if given.given.keys() & {"group_sd", "group_corr"}:  # they speak of the effects at x = 0
            group = replace(group, mean=np.zeros_like(group.mean))
        columns["group"] = group
    return columns


def _standardise(columns: Mapping[str, Columns], rows: Rows) -> Covariates:
    matrices = {"location": rows.X, "group": rows.X[:, :0], **rows.matrices}
    return Covariates(
        *(
            columns[name].standardise(matrices[name]) if name in columns else None
            for name in ("location", "scale", "group")
        )
    )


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
