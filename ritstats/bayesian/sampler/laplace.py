"""The normal approximation to the posterior, which whitens the sampler's coordinates."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from numpyro.distributions import biject_to
from scipy.special import logit

from ...arrays import Floats, Positions
from ...families import Bounds, get_family
from ..model import Model, Parameters
from ..priors import support_of, weighted_median
from .density import Density, evaluate, unpadded, with_expansion
from .expansion import expand
from .mode import Mode, Potential, find_mode


@dataclass(frozen=True)
class Approximation:
    """A density with its groups' coordinates settled, and the mode of its global coordinates.

    ``free`` lists the coordinates that the mode has: the global ones that are not padding. The
    others stay at ``base``.
    """

    density: Density
    free: Positions
    mode: Mode
    base: Any = 0.0

    def point(self, centre: Floats) -> Floats:
        """Full points, with no noise in the groups."""
        point = np.zeros((*centre.shape[:-1], self.density.size)) + self.base
        point[..., self.free] = centre
        return point

    def potential(self, tilt: float = 0.0) -> Potential:
        """Minus the log of the posterior times scale^tilt."""
        lean = np.zeros(self.density.size)
        lean[self.density.slices.get("scale", slice(0))] = tilt

        def potential(centre: Floats) -> tuple[float, Floats]:
            point = self.point(centre)
            value, gradient, _ = evaluate(self.density, point)
            return float(value) - float(lean @ point), (np.asarray(gradient) - lean)[self.free]

        return potential

    def given_smoothness(self) -> "Approximation":
        """That of the coefficients, those that bend included, with the smooths' sites held."""
        density, size = self.density, self.density.size
        if not (smooths := density.model.structure.smooths):
            return self
        is_free = np.isin(np.arange(size), self.free) | (np.arange(size) >= density.n_global)
        for site in (site for bends in smooths.values() for site in bends.spread.sites):
            is_free[density.slices[site]] = False
        root, base = np.eye(size), self.point(self.mode.centre)
        root[np.ix_(self.free, self.free)] = self.mode.root
        held = replace(self, free=np.flatnonzero(is_free), base=base)
        lengths = np.diag(np.linalg.norm(root[is_free], axis=1))
        return replace(held, mode=find_mode(held.potential(), base[is_free], lengths))

    def parameters(self, model: Model) -> Parameters:
        found = evaluate(self.density, self.point(self.mode.centre))[2]
        return unpadded(jax.device_get(found), model)


def approximate(
    model: Model,
    density: Density,
    active: Positions,
    when_shaped: Callable[[Density], Any] = lambda density: None,
) -> Approximation:
    """The best of the modes that the starting values lead to.

    ``when_shaped`` is called as soon as the shapes of the density's arrays are known.
    """
    free, starts = active[active < density.n_global], list(_starts(model))
    if density.noise_shapes:
        density = with_expansion(density, expand(model, starts[0]))
    when_shaped(density)
    found = [_climb(model, density, free, start) for start in starts]
    best = min(found, key=lambda each: each.mode.value)
    if not np.isfinite(best.mode.value):
        raise ValueError(
            "The posterior is zero at every starting value that was tried: the data lie too far "
            "from what the priors or fixed_scale allow. Check their units, or widen them."
        )
    return best


def _climb(model: Model, density: Density, free: Positions, start: Parameters) -> Approximation:
    centre = _unconstrained(model, density, start)[free]
    mode = Mode(centre, np.eye(len(free)) / np.sqrt(1 + model.weight.sum()), np.inf)
    # The joint mode understates the scale, down to 0 with more columns than rows. Integrating the
    # coefficients out would multiply the density by about the scale, once for each.
    two_sided = float(model.weight @ np.logical_and(*model.observed.finite_ends()))
    by_log = (
        "scale" in density.slices
        and support_of(density.model.structure.priors["scale"])[1] == np.inf
    )
    tilt = min(model.structure.location.matrix.shape[1], two_sided) * bool(by_log)
    for _ in range(10 if density.noise_shapes else 1):
        if density.noise_shapes:
            density = with_expansion(density, expand(model, start))
        before, potential = mode, Approximation(density, free, mode).potential(tilt)
        mode = find_mode(potential, mode.centre, mode.root)
        found = Approximation(density, free, mode)
        if not np.isfinite(mode.value) or abs(before.value - mode.value) < 0.5:
            break
        start = found.parameters(model)
    return found


def _starts(model: Model) -> Iterator[Parameters]:
    """Least squares, or a resistant fit, or both where outliers can make a second mode.

    The mixture can also fit a tight knot of wrong intervals and call all the others wrong. Only
    the resistant start is sure to lead to the mode in which most are right. A cure share
    adds a start in which it explains most of the right-censored rows.
    """
    if (columns := model.covariates.cure) is not None:
        is_event = model.observed.bounds.upper < np.inf
        censored = np.clip(np.average(~is_event, weights=model.weight), 0.02, 0.98)
        cure = logit(0.8 * censored) * np.linalg.lstsq(columns.T, np.ones(len(is_event)))[0]
        events = replace(model, weight=model.weight * (is_event + 1e-6))
        yield _rough_fit(events, resistant=model.reference is not None)._replace(cure=cure)
    if model.reference is None:
        yield _rough_fit(model, resistant=False)
    if model.reference is not None or not model.family.standard.is_log_concave:
        yield _rough_fit(model, resistant=True)


def _rough_fit(model: Model, resistant: bool) -> Parameters:
    """A few EM steps under a normal distribution, without groups, bends or a scale formula."""
    design, (bounds, _, shift), weight = model.covariates.location, model.observed, model.weight
    bounds = Bounds(*bounds[:4])
    design = design * model.structure.location.matrix.any(axis=1)[:, None]
    bounds, (mean, scale) = bounds if shift is None else bounds.moved(shift), model.context.size
    family, loc = get_family("normal"), np.full(len(weight), mean - model.context.origin)
    for _ in range(30 if resistant else 4):
        _, d_loc, _, d_loc2, *_ = family.terms(bounds, loc, np.log(scale))
        residual = np.nan_to_num(scale**2 * d_loc)
        inside = scale**2 * np.clip(np.nan_to_num(1 + scale**2 * d_loc2), 0, 1)
        trusted = weight / (1 + resistant * (residual / scale) ** 2 / 4)
        weighted, filled = design * trusted, loc + residual
        location = np.linalg.lstsq(weighted @ design.T, weighted @ filled, rcond=1e-13)[0]
        loc = location @ design
        squares = (filled - loc) ** 2 + inside
        if resistant:
            variance = 2 * weighted_median(squares, weight)
        else:
            variance = np.average(squares, weights=weight)
        before, scale = scale, max(np.sqrt(variance), 1e-7 * scale)
        if abs(scale / before - 1) < 0.05 or scale < 1e-15 * model.context.size[1]:
            break
    if model.family.standard.steep_tail and not resistant:
        scale = max(scale, np.max(bounds.lower - loc) / 4)

    columns = model.covariates.log_scale
    log_scale = np.log([model.context.settings.fixed_scale or scale])
    if columns is not None:
        log_scale = log_scale * np.linalg.lstsq(columns.T, np.ones(len(weight)))[0]
    rate, shapes = None if model.reference is None else 0.1, model.family.shapes
    effects, roots = [], []
    for columns, count in zip(model.covariates.effects, model.n_levels, strict=True):
        effects.append(np.zeros((len(columns), count)))
        roots.append(np.diag(scale / 2 / np.sqrt(np.mean(columns**2, axis=1) + 1e-8)))
    smooth_sd = {
        part: np.full(len(bends.penalties), scale / 2 if part == "location" else 0.2)
        for part, bends in model.structure.smooths.items()
    }
    values = tuple(each.start for each in shapes)
    cure = None if model.covariates.cure is None else np.zeros(len(model.covariates.cure))
    return Parameters(
        location, log_scale, tuple(effects), tuple(roots), rate, values, cure, smooth_sd
    )


def _unconstrained(model: Model, density: Density, start: Parameters) -> Floats:
    """The point of some parameters. A site whose prior rules its value out starts at 0."""
    structure = model.structure
    values: dict[str, Any] = {
        **structure.location.sites_at(start.location, structure.priors),
        **structure.log_scale.sites_at(start.log_scale, structure.priors),
    }
    values |= zip(structure.shape_sites, start.shapes, strict=True)
    if structure.cure is not None:
        values |= structure.cure.sites_at(start.cure, structure.priors)
    for spread, root in zip(structure.spreads, start.roots, strict=True):
        if spread.sd_site is not None:
            values[spread.sd_site] = np.diag(root) / spread.unit
    for part, bends in structure.smooths.items():
        values |= bends.spread.sites_at(start.smooth_sd[part], structure.priors)
    if start.wrong_rate is not None:
        values["wrong_rate"] = start.wrong_rate
    point = np.zeros(density.size)
    for site, value in values.items():
        least, most = (np.asarray(end, float) for end in support_of(structure.priors[site]))
        if np.isinf(most).all():  # the usual supports, in NumPy so that nothing is compiled
            with np.errstate(all="ignore"):
                free = value if np.isinf(least).all() else np.log(value - least)
        else:
            free = np.asarray(biject_to(structure.priors[site].support).inv(value))
        free = np.nan_to_num(np.ravel(free), posinf=0, neginf=0)
        point[density.slices[site]][: len(free)] = free
    return point
