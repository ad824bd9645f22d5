"""The numpyro model's log density as a function of one unconstrained vector.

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
from numpyro.infer.util import log_density

from ...arrays import Floats, Positions
from ...likelihood.model.observations import Observations, read_bounds
from ..coefficients import STATIC, Linear
from ..model import Model, Parameters
from ..priors import normal
from .group_coordinates import Expansion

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
    """

    model: Model
    shapes: tuple[tuple[str, tuple[int, ...]], ...] = field(metadata=STATIC)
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

    def read(self, point: Any) -> tuple[dict[str, Any], Parameters, Any]:
        """The sites' values at a point, the parameters that they give, and the log Jacobian."""
        values, log_jacobian, slices = {}, jnp.zeros(()), self.slices
        for site, shape in self.shapes:
            free = point[slices[site]].reshape(shape)
            transform = biject_to(self.model.structure.priors[site].support)
            values[site] = transform(free)
            log_jacobian += jnp.sum(transform.log_abs_det_jacobian(free, values[site]))
        parameters = self.model.structure(values)
        if self.expansion is not None:
            noise = point[self.n_global :].reshape(self.expansion.linear.shape)
            values["group_z"], more = self.expansion.standard_effects(parameters, noise)
            parameters = parameters._replace(effects=parameters.factor @ values["group_z"])
            log_jacobian += more
        return values, parameters, log_jacobian

    def potential(self, point: Any) -> tuple[Any, Parameters]:
        """Minus the log posterior, up to a constant."""
        values, parameters, log_jacobian = self.read(point)
        return -(log_density(self.model, (), {}, values)[0] + log_jacobian), parameters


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
    return jax.vmap(density.read)(points)[1]


def read_points(density: Density, model: Model, points: Floats) -> Parameters:
    """The parameters at many points, without padding."""
    padded = _pad(points, (-(-len(points) // _BATCH) * _BATCH, points.shape[1]))
    batches = [_read_batch(density, batch) for batch in padded.reshape(-1, _BATCH, points.shape[1])]
    found = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(points)], *batches)
    return unpadded(found, model)


def unpadded(parameters: Parameters, model: Model) -> Parameters:
    return parameters._replace(
        location=parameters.location[..., : len(model.structure.location.shift)],
        effects=parameters.effects[..., : model.n_levels] if model.n_levels else None,
    )


def prepare(model: Model) -> tuple[Density, Positions]:
    """The density of a model, and the coordinates of its points that are not padding."""
    rows, weight = _distinct_rows(model)
    structure, covariates = model.structure, model.covariates.take(rows)
    k, n = covariates.location.shape
    n_rows = _standard_size(n, 32 if model.observed.is_doubly_censored else 256)  # costly rows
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
    observed = model.observed.take(rows)
    # Padding rows have no weight. Being open on both sides, they have finite terms anywhere.
    ends = [np.full(n_rows - n, end) for end in (-np.inf, np.inf)]
    padding = read_bounds(
        model.family, ends[0], ends[1], 0.0 if observed.is_doubly_censored else None
    )
    bounds, window = (each and jax.tree.map(np.append, each, padding) for each in observed[:2])
    reference, expansion = None if model.reference is None else model.reference[rows], None
    n_levels = model.n_levels and _standard_size(model.n_levels, 32)
    if n_levels:
        shape = (len(covariates.effects), n_levels)
        expansion = Expansion(*(np.zeros((*k, *shape)) for k in (shape[:1], (), (n_terms,))))
    shapes = tuple(
        (site, tuple(biject_to(prior.support).inverse_shape(prior.shape())))
        for site, prior in structure.priors.items()
    )
    covariates, shift, reference, weight = jax.tree.map(
        lambda part: _pad(part, (*part.shape[:-1], n_rows)),
        (covariates, observed.shift, reference, weight),
    )
    padded = replace(
        model,
        structure=structure.in_float64(),
        covariates=covariates,
        target=np.zeros((n_rows, 2), np.int8),  # ``observed`` stands for it
        observed=Observations(bounds, window, shift),
        reference=reference,
        weight=weight,
        n_levels=n_levels,
        tails="float32" if model.weight.sum() <= _MOST_IN_FLOAT32 else None,
        context=None,
    )
    density = Density(padded, shapes, expansion)
    active = np.ones(density.size, dtype=bool)
    if n_terms > k:
        active[density.slices["beta_z"]][k - n_terms :] = False
    if expansion is not None:
        active[density.n_global :].reshape(shape)[:, model.n_levels :] = False
    return jax.device_put(density), np.flatnonzero(active)


def _distinct_rows(model: Model) -> tuple[Positions, Floats]:
    """One of each set of equal rows, and its weight. Brackets and factors leave few."""
    parts = jax.tree.leaves((model.covariates, model.observed, model.reference))
    table = np.ascontiguousarray(np.vstack(parts).T)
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


def _pad(values: Any, shape: tuple[int, ...]) -> Any:
    padded = np.zeros(shape, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded
