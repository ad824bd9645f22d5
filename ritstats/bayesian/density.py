"""The log posterior of a ``Model`` in the form that the sampler runs: flat, padded and fast.

The data are arguments of the compiled programs, padded to a few standard sizes, so that a fit with
other rows or a slightly different formula compiles nothing.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to

from ..arrays import Floats, Positions
from ..families.kernel import Bounds, row_terms
from ..families.standard import Law
from .groups import Expansion
from .linear import STATIC, Linear
from .model import Covariates, Model, Parameters, Structure
from .priors import normal

# Rows share some of their rounding errors, so those add up. Below this many observations float32
# moves the log density by less than about 0.02, at a wavelength far below any posterior's width.
_MOST_IN_FLOAT32 = 200_000
_SMALL = 2048
_BATCH = 256

compiled = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Density:
    """A function of a point: the unconstrained sites end to end, then the groups' noise.

    Attributes
    ----------
    shapes : tuple
        Each site's name and unconstrained shape.
    dtype : str
        The precision of each row's kernel. Residuals and all sums are float64.
    """

    law: Law = field(metadata=STATIC)
    dtype: str = field(metadata=STATIC)
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata=STATIC)
    structure: Structure
    covariates: Covariates
    bounds: Bounds
    weight: Any
    reference: Any
    expansion: Expansion | None

    @property
    def slices(self) -> dict[str, slice]:
        ends = np.cumsum([0, *(math.prod(shape) for _, shape in self.shapes)]).tolist()
        return {site: slice(*ends[i : i + 2]) for i, (site, _) in enumerate(self.shapes)}

    @property
    def n_global(self) -> int:
        return sum(math.prod(shape) for _, shape in self.shapes)

    @property
    def size(self) -> int:
        return self.n_global + (0 if self.expansion is None else self.expansion.linear.size)

    def read(self, point: Any) -> tuple[Parameters, Any]:
        """The parameters at a point, and its log prior density."""
        values, log_prior, slices = {}, jnp.zeros(()), self.slices
        for site, shape in self.shapes:
            prior, free = self.structure.priors[site], point[slices[site]].reshape(shape)
            transform = biject_to(prior.support)
            values[site] = value = transform(free)
            log_prior += jnp.sum(prior.log_prob(value))
            log_prior += jnp.sum(transform.log_abs_det_jacobian(free, value))
        parameters = self.structure(values)
        if self.expansion is None:
            return parameters, log_prior
        noise = point[self.n_global :].reshape(self.expansion.linear.shape)
        effects, log_density = self.expansion.effects(parameters, noise)
        return parameters._replace(effects=effects), log_prior + log_density

    def potential(self, point: Any) -> tuple[Any, Parameters]:
        """Minus the log posterior, up to a constant."""
        parameters, log_prior = self.read(point)
        loc, log_scale = self.covariates.predictors(parameters)
        rows = (self.bounds, self.weight, self.reference)
        total = _total(self.law, self.dtype, rows, loc, log_scale, parameters.wrong_rate)
        return -(log_prior + total), parameters


def _total_and_slopes(
    law: Law, dtype: str, rows: tuple, loc: Any, log_scale: Any, rate: Any
) -> tuple[Any, tuple]:
    """The weighted log-likelihood, and its derivatives in the last three arguments."""
    bounds, weight, reference = rows
    inverse = jnp.exp(-log_scale)
    # In units of the scale about each row's location, float32 loses nothing that matters.
    ends = (bounds.lower - loc, bounds.upper - loc, bounds.width)
    parts = (*(end * inverse for end in ends), bounds.log_measure - log_scale)
    zero = np.zeros((), dtype)
    value, *slopes = row_terms(jnp, law, Bounds(*(p.astype(dtype) for p in parts)), zero, zero, 1)
    d_rate = None
    if rate is not None:
        right = jnp.where(jnp.isnan(value), -jnp.inf, value) + jnp.log1p(-rate).astype(dtype)
        value = jnp.logaddexp(right, (reference + jnp.log(rate)).astype(dtype))
        share = jnp.exp(right - value)
        slopes = [jnp.where(share > 0, share * slope, 0) for slope in slopes]
        d_rate = weight @ (1 - share - rate) / (rate * (1 - rate))
    d_loc, d_scale = slopes
    d_scale = weight * d_scale if log_scale.shape == loc.shape else (weight @ d_scale)[None]
    return weight @ value, (weight * d_loc * inverse, d_scale, d_rate)


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _total(law: Law, dtype: str, rows: tuple, loc: Any, log_scale: Any, rate: Any) -> Any:
    return _total_and_slopes(law, dtype, rows, loc, log_scale, rate)[0]


_total.defvjp(
    _total_and_slopes,
    lambda law, dtype, slopes, weight: (None, *jax.tree.map(lambda x: x * weight, slopes)),
)


@jax.jit
def potential_and_gradient(density: Density, point: Any) -> tuple[Any, Any, Parameters]:
    """For use inside compiled programs, which then share one trace of it."""
    (value, parameters), gradient = jax.value_and_grad(density.potential, has_aux=True)(point)
    return value, gradient, parameters


@compiled
def evaluate(density: Density, point: Any) -> tuple[Any, Any, Parameters]:
    return potential_and_gradient(density, point)


@jax.jit
def _read_batch(density: Density, points: Any) -> Parameters:
    return jax.vmap(density.read)(points)[0]


def read_points(density: Density, model: Model, points: Floats) -> Parameters:
    """The parameters at many points, without padding."""
    padded = _pad(points, (-(-len(points) // _BATCH) * _BATCH, points.shape[1]))
    batches = [_read_batch(density, batch) for batch in padded.reshape(-1, _BATCH, points.shape[1])]
    found = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(points)], *batches)
    return unpadded(found, model)


def unpadded(parameters: Parameters, model: Model) -> Parameters:
    return parameters._replace(
        location=parameters.location[..., : len(model.structure.location.shift)],
        effects=None if model.groups is None else parameters.effects[..., : len(model.groups)],
    )


def prepare(model: Model) -> tuple[Density, Positions]:
    """The density of a model, and the coordinates of its points that are not padding."""
    rows, weight = _distinct_rows(model)
    structure, covariates = model.structure, model.covariates.take(rows)
    k, n = covariates.location.shape
    n_rows = _standard_size(n, 256)
    n_terms = k if "beta_z" not in structure.priors else _round_up(k, 16 if n <= _SMALL else 4)
    if n_terms > k:
        linear, square = structure.location, (n_terms, n_terms)
        longer = normal((structure.priors["beta_z"].shape()[0] + n_terms - k,))
        structure = replace(
            structure,
            priors=structure.priors | {"beta_z": longer},
            location=Linear(
                linear.sites, _pad(linear.shift, (n_terms,)), _pad(linear.matrix, square)
            ),
        )
    covariates = covariates._replace(location=_pad(covariates.location, (n_terms, n)))
    # Padding rows have no weight. Being open on both sides, they have finite terms anywhere.
    fills = (-np.inf, np.inf, 0.0, 0.0)
    parts = zip(model.bounds.take(rows), fills, strict=True)
    bounds = Bounds(*(_pad(part, (n_rows,), fill) for part, fill in parts))
    reference = expansion = None
    if model.reference is not None:
        target = model.target[rows]
        reference = _pad(model.reference_log_prob(target.lower, target.upper), (n_rows,))
    if model.groups is not None:
        shape = (len(covariates.effects), _standard_size(len(model.groups), 32))
        expansion = Expansion(*(np.zeros((*k, *shape)) for k in (shape[:1], (), (n_terms,))))
    shapes = tuple(
        (site, tuple(biject_to(prior.support).inverse_shape(prior.shape())))
        for site, prior in structure.priors.items()
    )
    density = Density(
        model.settings.family.standard,
        "float32" if model.weight.sum() <= _MOST_IN_FLOAT32 else "float64",
        shapes,
        structure.in_float64(),
        jax.tree.map(lambda part: _pad(part, (*part.shape[:-1], n_rows)), covariates),
        bounds,
        _pad(weight, (n_rows,)),
        reference,
        expansion,
    )
    active = np.ones(density.size, dtype=bool)
    if n_terms > k:
        active[density.slices["beta_z"]][k - n_terms :] = False
    if expansion is not None:
        active[density.n_global :].reshape(shape)[:, len(model.groups) :] = False
    return jax.device_put(density), np.flatnonzero(active)


def _distinct_rows(model: Model) -> tuple[Positions, Floats]:
    """One of each set of equal rows, and its weight. Brackets and factors leave few."""
    parts = [part for part in model.covariates if part is not None]
    table = np.ascontiguousarray(np.vstack([*parts, *model.bounds, *np.asarray(model.target).T]).T)
    as_bytes = table.view(f"V{table[0].nbytes}").ravel()
    _, first, copy_of = np.unique(as_bytes, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.bincount(copy_of, model.weight)[order].astype(float)


def with_expansion(density: Density, expansion: Expansion) -> Density:
    assert density.expansion is not None
    padded = jax.tree.map(lambda new, old: _pad(new, old.shape), expansion, density.expansion)
    return replace(density, expansion=jax.device_put(padded))


def _standard_size(count: int, least: int) -> int:
    """A power of two while that costs little; beyond, at most an eighth more than needed."""
    power = max(1 << (count - 1).bit_length(), least)
    return power if count <= _SMALL else _round_up(count, power // 16)


def _round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _pad(values: Any, shape: tuple[int, ...], fill: float = 0) -> Any:
    padded = np.full(shape, fill, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded
