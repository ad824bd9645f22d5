"""Coordinates for group effects in which the posterior has no funnel.

Centred effects suit large groups and non-centred ones small groups. Here each group's effects are
measured from their approximate conditional mean, in units of their approximate conditional spread,
both following the other parameters as those move. That suits every size at once, and removes the
correlation with the coefficients too. It is an exact change of variables: a poor approximation
slows the sampler but cannot bias it.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from ...arrays import Floats
from ..model import Covariates, Parameters


class Expansion(NamedTuple):
    """Each group's log-likelihood to second order in its effects b. The last axis is the group.

    It is ``b @ (linear - coefficients @ cross) - b @ information @ b / 2``.
    """

    information: Any
    linear: Any
    cross: Any

    @classmethod
    def around(
        cls, covariates: Covariates, count: int, loc: Floats, slope: Floats, curvature: Floats
    ) -> "Expansion":
        """From the weighted slope and positive curvature of each row's term at ``loc``."""

        def totals(values: Floats) -> Floats:
            columns = covariates.effects * values
            return np.array([np.bincount(covariates.group, each, count) for each in columns])

        return cls(
            np.array([totals(curvature * column) for column in covariates.effects]),
            totals(slope + curvature * loc),
            np.array([totals(curvature * column) for column in covariates.location]),
        )

    def standard_effects(self, parameters: Parameters, noise: Any) -> tuple[Any, Any]:
        """The site ``group_z`` that ``noise`` stands for, and the log Jacobian."""
        factor, size = parameters.factor, len(noise)
        pull = factor.T @ (self.linear - jnp.tensordot(parameters.location, self.cross, 1))
        precision = jnp.einsum("ia,ijg,jb->abg", factor, self.information, factor)
        precision += np.eye(size)[:, :, None]
        # Cholesky's method in all groups at once; LAPACK would be called for each in turn.
        columns, solved = [], []
        for j in range(size):
            column = precision[j] / jnp.sqrt(precision[j, j]) * (np.arange(size) >= j)[:, None]
            columns.append(column)
            solved.append(pull[j] / column[j])
            precision, pull = precision - column * column[:, None], pull - column * solved[j]
        z, log_jacobian = jnp.zeros_like(noise), jnp.zeros(())
        for j, column in reversed(list(enumerate(columns))):
            z = z.at[j].set((solved[j] + noise[j] - (column * z).sum(axis=0)) / column[j])
            log_jacobian -= jnp.log(column[j]).sum()
        return z, log_jacobian
