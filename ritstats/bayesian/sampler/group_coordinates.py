"""Coordinates for group effects and smooths in which the posterior has no funnel.

Centred effects suit large groups and non-centred ones small groups. Here effects are measured from
their approximate conditional mean, in units of their approximate conditional spread, both following
the other parameters as those move. That suits every size at once, and removes the correlation with
the coefficients too. Smooths come first, then the factors from the fewest groups to the most, each
given those before it and with those after it integrated out. It is an exact change of variables: a
poor approximation slows the sampler but cannot bias it.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from ..coefficients import STATIC
from ..model import Parameters


class Link(NamedTuple):
    """The information that pairs of groups share: ``values`` has the shape (r, r', pairs)."""

    own: Any
    other: Any
    values: Any


class Stage(NamedTuple):
    """One factor's log-likelihood to second order in each group's effects b.

    It is ``b @ pull - b @ information @ b / 2``. The last axis is the group.

    Attributes
    ----------
    cross : array of shape (k + 2, r * groups)
        The pull is ``Expansion.given`` times this, less that of the ``links``.
    links : dict of Link
        With each earlier factor, by its number.
    rotation : array of shape (groups, groups) or None
        Where a later factor is crossed with this one, it ties these groups together. The
        information is then that of these combinations of them, which have the same prior.
    """

    information: Any
    cross: Any
    links: dict[int, Link]
    rotation: Any

    def standard_effects(
        self, root: Any, given: Any, gain: Any, effects: Any, noise: Any
    ) -> tuple[Any, Any]:
        """The z that ``noise`` stands for, and each group's log Jacobian."""
        size = len(noise)
        pull = (given @ self.cross).reshape(size, -1)
        for j, link in self.links.items():
            shared = (link.values * effects[j][:, link.other]).sum(axis=1)
            pull = pull.at[:, link.own].add(-shared)
        if self.rotation is not None:
            pull = pull @ self.rotation
        # Sums of a few products, which XLA fuses where it would call a library for a matrix.
        pull = gain * sum(root[i][:, None] * pull[i] for i in range(size))
        half: Any = sum(root[i][:, None, None] * self.information[i] for i in range(size))
        precision = gain * sum(root[i][:, None] * half[:, i, None] for i in range(size))
        precision += np.eye(size)[:, :, None]
        # Cholesky's method in all groups at once; LAPACK would be called for each in turn.
        columns, solved = [], []
        for j in range(size):
            column = precision[j] / jnp.sqrt(precision[j, j]) * (np.arange(size) >= j)[:, None]
            columns.append(column)
            solved.append(pull[j] / column[j])
            precision, pull = precision - column * column[:, None], pull - column * solved[j]
        z: dict[int, Any] = {}
        for j, column in reversed(list(enumerate(columns))):
            z[j] = (solved[j] + noise[j] - sum(column[i] * z[i] for i in z)) / column[j]
        found = jnp.stack([z[j] for j in range(size)])
        log_jacobian = -sum(jnp.log(column[j]) for j, column in enumerate(columns))
        return found if self.rotation is None else found @ self.rotation.T, log_jacobian


class Quadratic(NamedTuple):
    """The log-likelihood to second order in a predictor's coefficients c, with no effects left.

    Its gradient is ``Expansion.given(c) @ cross``.
    """

    cross: Any

    @property
    def information(self) -> Any:
        return -self.cross[2:]

    def standard_smooths(self, loadings: Any, given: Any, gain: Any, noise: Any) -> tuple[Any, Any]:
        """The z that ``noise`` stands for, and the log Jacobian."""
        precision = gain * loadings.T @ self.information @ loadings + np.eye(len(noise))
        root = jnp.linalg.cholesky(precision)
        solved = solve_triangular(root, gain * (given @ self.cross) @ loadings, lower=True)
        z = solve_triangular(root, solved + noise, lower=True, trans=1)
        return z, -jnp.log(root.diagonal()).sum()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Expansion:
    """The log-likelihood to second order about some parameters.

    Attributes
    ----------
    order : tuple of int
        The factors, in the order in which they are drawn.
    stages : dict of Stage
        By factor.
    smooths : dict of Quadratic
        By predictor.
    typical, log_scale : array and number
        The average row of the columns of the log scale, and its value here.
    power : number
        The information about the location falls as this power of the scale: 2 on exact rows.
    """

    order: tuple[int, ...] = field(metadata=STATIC)
    stages: dict[int, Stage]
    smooths: dict[str, Quadratic]
    typical: Any
    log_scale: Any
    power: Any

    def given(self, parameters: Parameters, part: str = "location") -> tuple[Any, Any]:
        """1, the change in the log scale and the coefficients; and what multiplies information."""
        change = parameters.log_scale @ self.typical - self.log_scale
        gain = jnp.exp(-self.power * change) if part == "location" else 1.0
        return jnp.hstack([1.0, change, getattr(parameters, part)]), gain

    def with_factor(
        self, parameters: Parameters, j: int, noise: Any
    ) -> tuple[Parameters, Any, Any]:
        """The parameters with one factor's effects, its z, and each group's log Jacobian."""
        root, effects = parameters.roots[j], list(parameters.effects)
        given, gain = self.given(parameters)
        z, log_jacobian = self.stages[j].standard_effects(root, given, gain, effects, noise)
        effects[j] = sum(root[:, i, None] * z[i] for i in range(len(z)))
        return parameters._replace(effects=tuple(effects)), z, log_jacobian
