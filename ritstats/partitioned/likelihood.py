"""Maximum likelihood on a Dask frame: the core's objective, whose blocks are the partitions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from ..data.dask_input import unsupported
from ..data.origin import ORIGIN_ENDS
from ..families import Bounds
from ..likelihood.fitting import newton
from ..likelihood.fitting.estimate import Estimate, Settings
from ..likelihood.fitting.existence import NoMaximumError, explain_failure, fits_inside
from ..likelihood.fitting.maximum import central_end, set_up
from ..likelihood.fixed_effects.levels import distinct_values
from ..likelihood.inference.replicates import Refits, refit_replicates
from ..likelihood.model.model import Model
from ..likelihood.model.objective import BLOCK_ROWS, Objective, Point
from ..likelihood.model.observations import Observations, known_location, read_observations
from ..numerics.arrow import Arrow
from ..numerics.basis import spread_rows
from . import existence  # noqa: F401  (it finds separation in partitions)
from .lazy import Lazy, lift, start_of
from .partitions import Part, scratch
from .reading import read_partitions
from .sample import PartitionedSample
from .sampling import PartitionedSampling
from .terms import PartitionedTerms

_LARGEST_HELD = 2**27  # cells of a subsample that is kept in memory: 1 GiB
_MOST_SHARED_STEPS = 8


def reader(model: Any) -> Callable[..., PartitionedSample]:
    """What reads a ``LikelihoodRegressor``'s sample, after refusing what it cannot fit there."""
    if model.cure_formula is not None:
        raise unsupported("cure_formula")
    if np.ndim(model.alpha):
        raise unsupported("Cross-validation of alpha", "Give one value.")
    return _read


def _read(table: Any, y: Any, **options: Any) -> PartitionedSample:
    if ORIGIN_ENDS[0] in options["numbers"]:
        raise unsupported("origin=")
    return read_partitions(table, y, **options)


@dataclass(frozen=True)
class PartitionedObjective(Objective):
    """An ``Objective`` whose terms, observations and weights are lazy."""

    @cached_property
    def local(self) -> Lazy:
        """Each partition's own ``Objective``, without the penalty."""
        model = self.model
        terms = model.family, model.location, model.scale, model.held
        return lift(Objective, lift(Model, *terms), self.observed, self.weight).kept()

    def total(self, theta: Floats) -> tuple[float, Floats, Arrow]:
        return lift(_total, self, theta).total()

    def derivatives(self, theta: Floats, order: int, moved: Any = None) -> Any:
        return self.local.call("derivatives", theta, order, moved)

    def over_blocks(self, work: Any) -> list[Any]:
        raise unsupported()

    def subsample(self, count: int) -> Objective:
        """The rows that a fit in memory starts from, so that both take the same steps."""
        n, whole = len(self), self.local.parts
        model: Any = self.model
        ends = whole.sizes.cumsum()
        sizes = [
            len(spread_rows(n, count, *each)) for each in zip(ends - whole.sizes, ends, strict=True)
        ]
        parts = lift(_take_share, self, start_of(whole), n, count).as_partitions().sized(sizes)
        parts = parts.held(always=model.location.X.size * count / n < _LARGEST_HELD)
        probe = self.local.probe
        parts.probe = Part(probe.take(np.arange(0)) if len(probe) else probe)
        own = Lazy.field(parts)
        location, scale = (
            terms and terms.moved(own.get(f"model.{name}"))
            for name, terms in [("location", model.location), ("scale", model.scale)]
        )
        return PartitionedObjective(
            replace(model, location=location, scale=scale),
            _lazy_fields(own.get("observed")),
            None if self.weight is None else own.get("weight"),  # type: ignore[arg-type]
            self.ridge * count / n,
        )


def _total(own: Objective, theta: Floats) -> tuple[float, Floats, Arrow]:
    own.over_blocks(lambda block, _: block._grouped)  # which lasts, and so would fill the scratch
    with scratch(len(own) > BLOCK_ROWS):
        return own.total(theta)


def _take_share(own: Objective, start: int, n: int, count: int) -> Objective:
    return own.take(spread_rows(n, count, start, start + len(own)) - start)


def _lazy_fields(observed: Lazy) -> Observations:
    probe = observed.probe
    bounds, window = (
        getattr(probe, name) and Bounds(*(observed.get(f"{name}.{end}") for end in Bounds._fields))
        for name in ("bounds", "window")
    )
    return Observations(bounds, window, None if probe.shift is None else observed.get("shift"))


@set_up.register
def _set_up(sample: PartitionedSample, settings: Settings) -> tuple[Objective, float]:
    family = settings.family
    if family.impossible(sample.target.upper.probe).any():  # type: ignore[attr-defined]
        family.check_possible(sample.target.upper, sample.name_rows)
    observed = lift(read_observations, sample, family)
    family = family.for_data(_lazy_fields(observed).bounds, sample.row_weights)
    model = Model.build(sample, replace(settings, family=family), whiten=not settings.alpha)
    if "offset" in sample.numbers:
        observed = observed.call("about", family, known_location(sample, family))
    origin = central_end(observed.probe, model)
    mean_weight = sample.n_observations / len(sample)
    weight = None if sample.weight is None else sample.weight / mean_weight
    observed = observed.call("about", family, origin)
    ridge = settings.alpha * len(sample)
    return PartitionedObjective(model, _lazy_fields(observed), weight, ridge), origin


@fits_inside.register
def _fits_inside(basis: PartitionedTerms, bounds: Bounds) -> bool:
    """The search goes on instead, and ``explain_failure`` sees whether the scale has vanished."""
    return False


@explain_failure.register
def _explain_failure(sample: PartitionedSample, objective: Any, point: Point) -> NoMaximumError:
    if not isinstance(objective, PartitionedObjective):
        way_out = "Simplify the model, or fit some of the groups in memory to see the cause."
        return NoMaximumError("The fit with random effects did not converge", way_out)
    few = objective.local.probe
    is_certain = few.model.has_free_scale and point.value > -1e-3 * len(objective)
    if is_certain and fits_inside(few.model.location, few.observed.informative()):
        return NoMaximumError.of_scale("scale vanishes")
    return explain_failure(_Unnamed(sample.recipe), few, point)  # type: ignore[arg-type]


class _Unnamed:
    """Stands for a sample in an explanation that was found in a few of its rows."""

    groups = ()

    def __init__(self, recipe: Any) -> None:
        self.design = recipe.design

    def name_rows(self, rows: Any) -> str:
        return "some rows"


@distinct_values.register
def _distinct_values(mixed: Lazy, term: str) -> Any:
    raise unsupported(
        f"The bias correction for {term}, whose levels have under ten rows each,",
        "Merge levels, or pass bias_correction=False for the maximum likelihood estimate.",
    )


@refit_replicates.register
def _refit_replicates(sampling: PartitionedSampling, estimate: Estimate) -> Refits:
    """All the replicates take their Newton steps together, so that they share each pass."""
    objective: Any = estimate.objective
    assert sampling.replicates is not None
    count, factors = len(sampling.replicates), sampling.replicates.factors
    information, weights = estimate.information, list(sampling.replicate_weights())
    unit, changes = information.diagonal() ** -0.5, np.zeros((count, len(estimate.theta)))
    moving, strays, first = dict.fromkeys(range(count), np.inf), [], None
    for _ in range(_MOST_SHARED_STEPS):
        thetas = {j: estimate.theta + changes[j] if first else None for j in moving}
        arguments = objective, sampling.weight, factors, estimate.theta, thetas
        sums = lift(_replicate_sums, *arguments).total()
        first = first or sums
        for j, (_, gradient, hessian) in sums.items():
            last, size = moving.pop(j), np.inf
            if (hessian.scaled(unit) * -1.0).exceeds(1e-6):
                changes[j] -= (step := hessian.solve(gradient))
                size = np.sqrt(step @ (information @ step))
            if not size < last:
                strays.append(j)
            elif size > 1e-4:  # in standard errors; what is left is about its square
                moving[j] = size
        if not moving:
            break
    n_linearised = 0
    for j in [*strays, *moving]:
        own = replace(objective, weight=weights[j])
        search = newton.maximise(own, own.evaluate(estimate.theta), max_steps=50)
        changes[j] = search.point.theta - estimate.theta
        if search.status != "converged":
            changes[j], n_linearised = information.solve(first[j][1]), n_linearised + 1  # type: ignore[index]
    return Refits(changes, n_linearised)


def _replicate_sums(
    own: Objective, weight: Floats, factors: Floats, centre: Floats, thetas: dict[int, Any]
) -> dict[int, Any]:
    """Each replicate's sums at its own theta, or at the ``centre`` if that is None."""
    plain = replace(own, weight=None)
    shared: Any = (
        plain.derivatives(centre, 2) if any(each is None for each in thetas.values()) else None
    )
    return {
        j: plain.add_up(
            (shared if theta is None else plain.derivatives(theta, 2)) * (weight * factors[:, j])
        )
        for j, theta in thetas.items()
    }
