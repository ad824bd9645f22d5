"""The loss that a network minimises, on a standardised target."""

import math
from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from ... import losses
from ...arrays import Floats
from ...data.intervals import Intervals
from ...data.sample import Sample
from ...families import Bounds, Family, autodiff

INTERVAL_MODELS = ("crm", "rann", "sinn")
_ONE_POINT_RULES = ("left", "right", "mid")
_LARGEST_LOG_SCALE = 7.0
_STEEPEST = 7.0  # scales above the location, where an extreme value's loss is over 1,000
_FARTHEST = 1e12  # standard units; its square over the least scale still fits in float32


@dataclass(frozen=True)
class Objective:
    """A loss by its name in ``ritstats.losses``, or "likelihood" with a family.

    It is the only part of a loss that compiled code depends on.
    """

    loss: str
    family: Family

    @classmethod
    def of(cls, loss: str, family: Family) -> "Objective":
        """Losses that differ only in the point that ``points_of`` picks share one objective."""
        rule, _, base = loss.partition("_")
        loss = f"avgl_{base}" if rule in _ONE_POINT_RULES else loss
        return cls(loss, family)

    @property
    def n_outputs(self) -> int:
        """The location, and for some losses a radius or a log scale."""
        return 2 if self.loss in (*INTERVAL_MODELS, "likelihood") else 1

    @property
    def has_scale(self) -> bool:
        return self.loss == "likelihood"

    @property
    def degree(self) -> int:
        """The power of the target's unit that the loss is measured in."""
        if self.loss == "likelihood":
            return 0
        return 1 if self.loss in ("lm", "avgl_mae", "in") else 2

    def total(
        self, outputs: jax.Array, targets: jax.Array, weight: jax.Array, threshold: jax.Array
    ) -> jax.Array:
        """The weighted sum of a batch's losses. ``threshold`` is the margin or Huber's delta."""
        location, ends = outputs[:, 0], Bounds(*targets.T)
        if self.loss == "likelihood":
            return (weight * _surprise(self.family, ends, location, log_scale(outputs, jnp))).sum()
        options = {}
        if self.loss.startswith("lm"):
            options["margin"] = threshold
        elif self.loss.endswith("huber"):
            options["delta"] = threshold
        elif self.loss in INTERVAL_MODELS:
            options["radius"] = outputs[:, 1]
        each = losses.get(self.loss)(location, ends.lower, ends.upper, **options)
        if self.loss == "in":
            return jnp.where(weight > 0, each, 0).max() * weight.sum()
        return (weight * each).sum()


def _surprise(family: Family, ends: Bounds, location: jax.Array, log_scale: jax.Array) -> jax.Array:
    """Each row's negative log-likelihood.

    An extreme value's grows exponentially, so one outlier would overflow float32 before the scale
    could grow to meet it. Far out, it goes on as a logarithm instead.
    """
    if not family.standard.steep_tail:
        return -autodiff.log_prob(family, ends, location, log_scale)
    lower = jnp.maximum(ends.lower, -_FARTHEST)
    excess = (lower - location) * jnp.exp(-log_scale) - _STEEPEST
    far = excess > 0
    uninformative = Bounds(-np.inf, np.inf, 0.0, 0.0)
    near = jax.tree.map(partial(jnp.where, far), uninformative, ends)
    beyond = math.exp(_STEEPEST) * (1 + jnp.log1p(jnp.maximum(excess, 0)))
    return jnp.where(far, beyond, -autodiff.log_prob(family, near, location, log_scale))


def log_scale(outputs: losses.Array, xp: losses.Array = np) -> losses.Array:
    """The second output, bounded so that rows fitted perfectly cannot drive the scale to 0."""
    return _LARGEST_LOG_SCALE * xp.tanh(outputs[..., 1] / _LARGEST_LOG_SCALE)


def scale_variance(outputs: jax.Array, weight: jax.Array) -> jax.Array:
    """The weighted sum of the squared distances of a batch's log scales from their mean."""
    mean = (weight * outputs[:, 1]).sum() / jnp.maximum(weight.sum(), 1e-30)
    return (weight * (outputs[:, 1] - jax.lax.stop_gradient(mean)) ** 2).sum()


def points_of(sample: Sample, loss: str) -> Sample:
    """The sample with the target that ``loss`` reads: one point a row, or the interval."""
    if loss == "likelihood":
        return sample
    lower, upper = sample.target.lower, sample.target.upper
    losses.refuse_open_ends(loss, lower, upper, sample.name_rows)
    rule = loss.partition("_")[0]
    if rule not in _ONE_POINT_RULES:
        return sample
    (point,) = losses.selected_points(rule, lower, upper)
    return replace(sample, target=Intervals(point, point))


def as_targets(ends: Bounds) -> np.ndarray:
    """Standardised intervals as the float32 rows that ``Objective.total`` takes."""
    table: Floats = np.column_stack(np.broadcast_arrays(*ends))
    return np.where(np.isinf(table), table, table.clip(-_FARTHEST, _FARTHEST)).astype(np.float32)
