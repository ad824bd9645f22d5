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
from .flat_priors import FlatPriors
from .group_coordinates import Expansion, Link, Quadratic, Stage

# Rows share some of their rounding errors, so those add up. Below this many observations float32
# moves the log density by less than about 0.02, at a wavelength far below any posterior's width.
_MOST_IN_FLOAT32 = 200_000
_SMALL = 2048
_BATCH = 256

# Chains already run side by side. Handing each small loop or sum to other threads, as these passes
# would, costs several times the work itself. XLA ignores the name of a pass that it does not have.
_THREADED_PASSES = "cpu-parallel-task-assigner,dot-library-rewriter,library-rewriter"
compiled = partial(
    jax.jit,
    compiler_options={
        "xla_cpu_prefer_vector_width": 512,
        "xla_disable_hlo_passes": _THREADED_PASSES,
    },
)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Density:
    """A function of a point: the unconstrained sites, the smooths' noise, then the groups'.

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
        return self.n_global + sum(math.prod(shape) for shape in self.noise_shapes)

    @property
    def noise_shapes(self) -> list[tuple[int, ...]]:
        structure = self.model.structure
        counts = zip(structure.spreads, self.model.n_levels, strict=True)
        smooths = [
            structure.smooths[part].penalties.shape[1:] for part in sorted(structure.smooths)
        ]
        return smooths + [(len(spread.unit), count) for spread, count in counts]

    def noise(self, point: Any) -> list[Any]:
        """The parts of a point that have the ``noise_shapes``."""
        found, start = [], self.n_global
        for shape in self.noise_shapes:
            found.append(point[start : (start := start + math.prod(shape))].reshape(shape))
        return found

    def read(self, point: Any) -> tuple[dict[str, Any], Parameters, Any]:
        """The sites' values at a point, the parameters that they give, and the log Jacobian."""
        values, log_jacobian, slices = {}, jnp.zeros(()), self.slices
        for site, shape in self.shapes:
            free = point[slices[site]].reshape(shape)
            transform = biject_to(self.model.structure.priors[site].support)
            values[site] = transform(free)
            log_jacobian += jnp.sum(transform.log_abs_det_jacobian(free, values[site]))
        structure, expansion, noise = self.model.structure, self.expansion, self.noise(point)
        parameters = structure(values)
        if expansion is None:
            return values, parameters, log_jacobian
        for part in sorted(structure.smooths):
            bends = structure.smooths[part]
            loadings = bends.loadings(parameters.smooth_sd[part])
            given, gain = expansion.given(parameters, part)
            z, more = expansion.smooths[part].standard_smooths(loadings, given, gain, noise.pop(0))
            parameters = parameters._replace(**{part: getattr(parameters, part) + loadings @ z})
            values[bends.z_site], log_jacobian = z, log_jacobian + more
        for j in expansion.order:
            parameters, z, more = expansion.with_factor(parameters, j, noise[j])
            values[structure.spreads[j].z_site], log_jacobian = z, log_jacobian + more.sum()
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
        effects=tuple(
            map(lambda each, count: each[..., :count], parameters.effects, model.n_levels)
        ),
    )


def prepare(model: Model) -> tuple[Density, Positions]:
    """The density of a model, and the coordinates of its points that are not padding."""
    rows, weight = _distinct_rows(model)
    structure, covariates = model.structure, model.covariates.take(rows)
    k, n = covariates.location.shape
    n_rows = _standard_size(n, 32 if model.observed.is_doubly_censored else 256)  # costly rows
    n_terms = k if "beta_z" not in structure.priors else _round_up(k, 16 if n <= _SMALL else 4)
    if n_terms > k:
        linear, smooths = structure.location, dict(structure.smooths)
        shape = n_terms, linear.matrix.shape[1] + n_terms - k
        if (bends := smooths.get("location")) is not None:
            places = _pad(bends.places, (n_terms, bends.places.shape[1]))
            smooths["location"] = replace(bends, places=places)
        longer = normal((structure.priors["beta_z"].shape()[0] + n_terms - k,))
        structure = replace(
            structure,
            priors={**structure.priors, "beta_z": longer},
            location=Linear(
                linear.sites, _pad(linear.shift, (n_terms,)), _pad(linear.matrix, shape)
            ),
            smooths=smooths,
        )
    covariates = covariates._replace(location=_pad(covariates.location, (n_terms, n)))
    observed = model.observed.take(rows)
    # Padding rows have no weight. Being open on both sides, they have finite terms anywhere.
    ends = [np.full(n_rows - n, end) for end in (-np.inf, np.inf)]
    padding = read_bounds(
        model.family, ends[0], ends[1], 0.0 if observed.is_doubly_censored else None
    )
    bounds, window = (each and jax.tree.map(np.append, each, padding) for each in observed[:2])
    reference = None if model.reference is None else model.reference[rows]
    n_levels = tuple(_standard_size(count, 32) for count in model.n_levels)
    shapes = tuple(
        (site, tuple(biject_to(prior.support).inverse_shape(prior.shape())))
        for site, prior in structure.priors.items()
    )
    covariates, shift, reference, weight = jax.tree.map(
        lambda part: _pad(part, (*part.shape[:-1], n_rows)),
        (covariates, observed.shift, reference, weight),
    )
    structure = structure.in_float64()
    padded = replace(
        model,
        structure=replace(structure, priors=FlatPriors.of(structure.priors)),
        covariates=covariates,
        target=np.zeros((n_rows, 2), np.int8),  # ``observed`` stands for it
        observed=Observations(bounds, window, shift),
        reference=reference,
        weight=weight,
        n_levels=n_levels,
        tails="float32" if model.weight.sum() <= _MOST_IN_FLOAT32 else None,
        context=None,
    )
    density = Density(padded, shapes, None)
    active = np.ones(density.size, dtype=bool)
    if n_terms > k:
        active[density.slices["beta_z"]][k - n_terms :] = False
    for noise, count in zip(density.noise(active)[::-1], model.n_levels[::-1], strict=False):
        noise[:, count:] = False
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
    """The density in the coordinates of an expansion of its unpadded model."""
    model, stages = density.model, {}
    n_terms = len(model.covariates.location)
    for j, (information, cross, links, rotation) in expansion.stages.items():
        size, count = len(information), model.n_levels[j]
        for i, link in (links := dict(links)).items():
            pairs = _standard_size(len(link.own), 32)
            links[i] = Link(*(_pad(part, (*part.shape[:-1], pairs)) for part in link))
        by_effect = _pad(cross.reshape(len(cross), size, -1), (n_terms + 2, size, count))
        stages[j] = Stage(
            _pad(information, (size, size, count)),
            by_effect.reshape(n_terms + 2, -1),
            links,
            None if rotation is None else _pad(rotation, (count, count)),
        )
    smooths = dict(expansion.smooths)
    if "location" in smooths:
        smooths["location"] = Quadratic(_pad(smooths["location"].cross, (n_terms + 2, n_terms)))
    padded = replace(expansion, stages=stages, smooths=smooths)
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
