"""The numpyro model. The sampler runs this same function, on padded rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..arrays import Floats
from ..data.sample import Rows
from ..distributions import Bracketed, LocationScale, OrderedEnds, RandomInterval
from ..families import Array, Cured, Family, autodiff
from ..families.kernel import Module
from ..likelihood.model.model import Specification
from ..likelihood.model.observations import Observations, read_bounds
from .coefficients import STATIC, Columns, Linear
from .event_draws import window_since_origin, with_cured
from .factors import Factor, Spread
from .largest_width import LargestWidth
from .long_factor import LongFactor
from .priors import Priors, normal
from .smooths import Bends

_FLOAT32_REACH = 1e5  # standard deviations from 0, where float32 resolves a hundredth of one


@dataclass(frozen=True)
class Settings(Specification):
    """The checked arguments that decide the posterior."""

    wrong_intervals: bool = False
    estimate_q: bool = False


class Parameters(NamedTuple):
    """One value of the parameters, on the standardised columns. Draws add leading axes.

    Attributes
    ----------
    location, log_scale : arrays of shapes (k,) and (m,)
        Coefficients. ``location`` leaves out the model's ``origin``.
    effects, roots : tuples of arrays of shapes (r, levels) and (r, r)
        For each grouping factor, and last for any long factor: its effects, and the Cholesky factor
        of their covariance.
    wrong_rate : number or None
    shapes : tuple of numbers
    cure : array or None
        The coefficients of the logit of the cure share.
    smooth_sd : dict of arrays, or None
        For each predictor with smooths, the standard deviation that goes with each penalty.
    """

    location: Any
    log_scale: Any
    effects: tuple = ()
    roots: tuple = ()
    wrong_rate: Any = None
    shapes: tuple = ()
    cure: Any = None
    smooth_sd: Any = None


class Covariates(NamedTuple):
    """Standardised columns, each of shape (terms, n).

    Attributes
    ----------
    effects, groups : tuples of arrays
        For each factor, the columns that its effects multiply, and each row's group.
    unseen : tuple of arrays
        Where some rows are in groups of which nothing is known: the columns of ``effects`` in those
        rows, which are 0 there.
    """

    location: Any
    log_scale: Any = None
    effects: tuple = ()
    groups: tuple = ()
    cure: Any = None
    unseen: tuple = ()

    def take(self, rows: Any) -> "Covariates":
        return jax.tree.map(lambda part: part[..., rows], self)

    def predictors(self, parameters: Parameters) -> tuple[Any, Any]:
        """Each row's location and log scale, in NumPy or JAX, for one value or for draws."""
        loc, log_scale = parameters.location @ self.location, parameters.log_scale
        for columns, codes, effects in zip(
            self.effects, self.groups, parameters.effects, strict=True
        ):
            for term, column in enumerate(columns):
                loc += effects[..., term, :][..., codes] * column
        return loc, log_scale if self.log_scale is None else log_scale @ self.log_scale

    def variance(self, parameters: Parameters) -> Any:
        """What the effects of unseen groups add to each row's location; None if there are none."""
        pairs = zip(parameters.roots, self.unseen, strict=False)
        parts = [
            ((np.swapaxes(root, -1, -2) @ columns) ** 2).sum(axis=-2) for root, columns in pairs
        ]
        return sum(parts) if parts else None

    def with_cure(self, family: Family, parameters: Parameters) -> Family:
        """The family with each row's cure share, if the model has one."""
        return family if self.cure is None else Cured.of(family, parameters.cure @ self.cure)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Structure:
    """The priors of the sites, and how their values become ``Parameters``.

    Group effects and smooths are maps of standard normal sites, which are not among ``priors``.
    """

    priors: Mapping[str, Any]
    location: Linear
    log_scale: Linear
    shape_sites: tuple[str, ...] = field(metadata=STATIC)
    spreads: tuple[Spread, ...]
    smooths: dict[str, Bends]
    cure: Linear | None

    def in_float64(self) -> "Structure":
        """A copy for compiled programs. JAX remembers arrays that it once cast to float32."""
        return jax.tree.map(lambda leaf: np.array(leaf, dtype=float), self)

    def __call__(self, values: Mapping[str, Any]) -> Parameters:
        """Everything but the effects, and the part of each smooth that bends."""
        roots = tuple(spread(values) for spread in self.spreads)
        smooth_sd = {part: bends.spread(values) for part, bends in self.smooths.items()}
        location, log_scale = self.location(values), self.log_scale(values)
        shapes = tuple(values[site] for site in self.shape_sites)
        rate, cure = values.get("wrong_rate"), self.cure and self.cure(values)
        effects = (None,) * len(roots)
        return Parameters(location, log_scale, effects, roots, rate, shapes, cure, smooth_sd)

    def completed(
        self,
        parameters: Parameters,
        n_levels: tuple[int, ...],
        draw: Callable[[str, tuple[int, ...]], Any],
    ) -> Parameters:
        """With the rest, from ``draw(site, shape)`` of standard normal numbers."""
        for part, bends in self.smooths.items():
            z = draw(bends.z_site, bends.penalties.shape[1:])[..., None]
            bent = (
                getattr(parameters, part) + (bends.loadings(parameters.smooth_sd[part]) @ z)[..., 0]
            )
            parameters = parameters._replace(**{part: bent})
        effects = (
            root @ draw(spread.z_site, (len(spread.unit), count))
            for spread, root, count in zip(self.spreads, parameters.roots, n_levels, strict=True)
        )
        return parameters._replace(effects=tuple(effects))


@dataclass(frozen=True, eq=False)
class Context:
    """What ties a model to the user's data and units. The sampler needs none of it.

    Attributes
    ----------
    columns : dict
        How the columns of the location, the scale, the cure and a long factor are standardised.
    known : array or number
        The origin plus the offset, which the location has beside its coefficients.
    size : tuple
        The mean and standard deviation of the target, on the linear scale.
    given : Priors
        The user's priors, and every prior in words.
    origin_width : array or None
        In doubly censored rows, the width of the interval in which the clock started.
    """

    settings: Settings
    columns: dict[str, Columns]
    factors: list[Factor]
    long_factor: LongFactor | None
    window: tuple[Floats, Floats] | None
    origin: float
    known: Any
    size: tuple[float, float]
    reference: Any
    width: LargestWidth | None
    given: Priors
    origin_width: Floats | None = None

    def standardise(self, rows: Rows) -> Covariates:
        """Any rows. A group that the fit has not seen has the number -1."""
        X, sign = rows.X, self.settings.family.sign
        effects = [factor.standardise(rows) for factor in self.factors]
        groups = [rows.groups[factor.places[0]].codes for factor in self.factors]
        if self.long_factor is not None:
            X, varying, level = self.long_factor.split(X)
            effects.append(self.columns["levels"].standardise(varying))
            groups.append(level.astype(np.intp))
        log_scale, cure = (
            self.columns[name].standardise(rows.matrices[name]) if name in self.columns else None
            for name in ("scale", "cure")
        )
        location, *effects = (
            -each if sign < 0 else each
            for each in (self.columns["location"].standardise(X), *effects)
        )
        return Covariates(location, log_scale, tuple(effects), tuple(groups), cure)

    def reference_log_prob(self, lower: Array, upper: Array, window: Any) -> Array:
        """The log-probability of intervals under the distribution of the wrong ones."""
        reference = self.reference
        if isinstance(reference, LocationScale) and isinstance(lower, np.ndarray):
            return reference.numpy_log_prob(lower, upper, window)  # so that nothing is compiled
        with jax.enable_x64(True):
            bracketed = Bracketed(reference, truncation=window, validate_args=False)
            found = bracketed.log_prob(
                (np if isinstance(lower, np.ndarray) else jnp).stack([lower, upper], -1)
            )
        return np.asarray(found) if isinstance(lower, np.ndarray) else found


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Model:
    """A numpyro model function with its data bound: call it under ``MCMC`` or ``Predictive``.

    Attributes
    ----------
    target : array of shape (n, 2)
        The observed intervals. ``observed`` and ``reference`` hold what is worked out from them.
    reference : array or None
        Each row's log-probability if its interval is wrong.
    n_levels : tuple of int
        The number of groups of each factor, and last that of the levels of any long factor.
    tails : str or None
        The precision of each row's tail arithmetic, if less than that of everything else.
    """

    family: Family = field(metadata=STATIC)
    structure: Structure
    covariates: Covariates
    target: Any
    observed: Observations
    reference: Any
    weight: Any
    n_levels: tuple[int, ...] = field(metadata=STATIC)
    tails: str | None = field(metadata=STATIC)
    context: Any = field(metadata=STATIC)

    def __repr__(self) -> str:
        return f"<numpyro model of {len(self.weight):,} rows: {', '.join(self.structure.priors)}>"

    def __call__(self, observed: bool = True) -> None:
        """Sample the sites and score the rows. With ``observed=False``, draw ``y`` instead."""
        priors, q = self.structure.priors, None
        if self.context is not None:
            self._check_precision()
        parameters = self.structure(
            {site: numpyro.sample(site, prior.to_event()) for site, prior in priors.items()}
        )
        parameters = self.structure.completed(
            parameters,
            self.n_levels,
            lambda site, shape: numpyro.sample(site, normal(shape).to_event()),
        )
        if self.context is not None:
            for name, value in self.in_user_units(parameters, jnp).items():
                if name not in priors:
                    numpyro.deterministic(name, value)
            q = None if self.context.width is None else self.context.width.site(observed)
        with numpyro.plate("row", len(self.weight)), numpyro.handlers.scale(scale=self.weight):
            numpyro.sample("y", _Rows(self, parameters, q), obs=self.target if observed else None)

    def log_likelihood(self, parameters: Parameters) -> jax.Array:
        """Each row's log-likelihood, without the factor of q."""
        family, observed = self.family.with_shapes(*parameters.shapes), self.observed
        loc, log_scale = self.covariates.predictors(parameters)
        loc, family = observed.location(loc), self.covariates.with_cure(family, parameters)
        right = observed.log_likelihood(
            lambda bounds: autodiff.log_prob(family, bounds, loc, log_scale, self.tails)
        )
        if (rate := parameters.wrong_rate) is None:
            return right
        parts = (jnp.asarray(part, self.tails) for part in (right, self.reference, rate))
        return allowing_wrong(jnp, *parts).astype(right.dtype)

    def with_target(self, target: Array) -> "Model":
        """The model of other intervals in the same rows."""
        context, (lower, upper) = self.context, (target[..., 0], target[..., 1])
        xp = np if isinstance(target, np.ndarray) else jnp
        if context.window is not None:
            lower, upper = (xp.clip(end, *context.window) for end in (lower, upper))
        bounds = read_bounds(self.family, lower, upper, context.origin_width, xp)
        bounds = bounds.moved(context.known) if self.family.is_shift else bounds
        reference = context.reference and context.reference_log_prob(lower, upper, context.window)
        observed = self.observed._replace(bounds=bounds)
        return replace(self, target=target, observed=observed, reference=reference)

    def _check_precision(self) -> None:
        (mean, spread), offset = self.context.size, self.context.known - self.context.origin
        if np.abs(mean + offset).max() > _FLOAT32_REACH * spread and jnp.result_type(float) == "f4":
            raise ValueError(
                "The target lies too far from 0, for its spread, to be held in float32. Call "
                "numpyro.enable_x64() before you use model_, or subtract a constant from it."
            )

    def in_user_units(self, parameters: Parameters, xp: Module = np) -> dict[str, Any]:
        """The variables that a user sees, by name."""
        context, columns = self.context, self.context.columns
        first = np.eye(1, len(columns["location"].terms))[0] * self.family.sign
        found = {
            "beta": parameters.location @ columns["location"].to_user.T + context.origin * first
        }
        if self.covariates.log_scale is not None:
            typical = np.average(self.covariates.log_scale, 1, self.weight)
            found["scale"] = xp.exp(parameters.log_scale @ typical)
            found["scale_beta"] = parameters.log_scale @ columns["scale"].to_user.T
        elif context.settings.fixed_scale is None:
            found["scale"] = xp.exp(parameters.log_scale[..., 0])
        found |= zip(self.structure.shape_sites, parameters.shapes, strict=True)
        if self.covariates.cure is not None:
            typical = np.average(self.covariates.cure, 1, self.weight)
            found["cure"] = 0.5 + 0.5 * xp.tanh(0.5 * parameters.cure @ typical)
            found["cure_beta"] = parameters.cure @ columns["cure"].to_user.T
        if context.long_factor is not None:
            effects = columns["levels"].to_user @ parameters.effects[-1]
            found["beta"] = context.long_factor.coefficients(xp, found["beta"], effects)
        for part, bends in self.structure.smooths.items():
            found[bends.z_site.replace("_z", "_sd")] = parameters.smooth_sd[part]
        for each in zip(context.factors, parameters.roots, parameters.effects, strict=False):
            found |= each[0].in_user_units(*each[1:], xp)
        if parameters.wrong_rate is not None:
            found["wrong_rate"] = parameters.wrong_rate
        return found


def allowing_wrong(xp: Module, right: Array, reference: Array, rate: Array) -> Array:
    """A row's log-likelihood, where a share ``rate`` of the intervals come from the reference."""
    return xp.logaddexp(right + xp.log1p(-rate), reference + xp.log(rate))


class _Rows(dist.Distribution):
    """The distribution of every row's interval, at one value of a model's parameters."""

    support = OrderedEnds()
    pytree_data_fields = ("model", "parameters", "q")

    def __init__(self, model: Model, parameters: Parameters, q: Any) -> None:
        self.model, self.parameters, self.q = model, parameters, q
        super().__init__((len(model.weight),), (2,), validate_args=False)

    def log_prob(self, value: Array) -> jax.Array:
        model = self.model if value is self.model.target else self.model.with_target(value)
        found = model.log_likelihood(self.parameters)
        return found if self.q is None else found + RandomInterval.log_factor(value, self.q)

    def sample(self, key: Array, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        (family, context), parameters = (self.model.family, self.model.context), self.parameters
        has_random_window = context.window is not None and context.origin_width is not None
        if has_random_window and sample_shape:
            keys = jax.random.split(key, sample_shape[0])
            return jax.vmap(lambda own: self.sample(own, sample_shape[1:]))(keys)
        loc, log_scale = self.model.covariates.predictors(parameters)
        loc, family = loc + context.known, family.with_shapes(*parameters.shapes)
        whole = self.model.covariates.with_cure(family, parameters)
        bases = (
            LocationScale(family, family.sign * loc, jnp.exp(log_scale), validate_args=False),
            context.reference,
        )
        keys, window = jax.random.split(key, 5), context.window
        if has_random_window:
            window = window_since_origin(
                keys[3], whole, loc, log_scale, window, context.origin_width
            )
        right, *wrong = (
            (
                Bracketed(base, truncation=window)
                if self.q is None
                else RandomInterval(base, self.q, truncation=window)
            )
            .expand(self.batch_shape)
            .sample(own, sample_shape)
            for base, own in zip(bases, keys, strict=False)
            if base is not None
        )
        if isinstance(whole, Cured):
            right = with_cured(keys[4], right, whole, loc, log_scale, window)
        if not wrong:
            return right
        is_wrong = jax.random.bernoulli(keys[2], parameters.wrong_rate, right.shape[:-1])
        return jnp.where(is_wrong[..., None], wrong[0], right)
