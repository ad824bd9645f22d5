"""Give the posterior the spread of a sandwich covariance, under survey weights or clusters.

A weighted likelihood centres the posterior rightly but misstates its spread. The draws are
stretched about their mean by the linear map that turns the inverse Hessian into the sandwich.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Floats
from ...data.messages import list_values
from ...data.sample import Sample
from ...numerics.sandwich import score_variance
from .density import read_points
from .laplace import Approximation, row_slopes
from .mode import hessian_along
from .model import Model
from .nuts import matrix_power

_STEP = 1e-3


def sandwich_map(sample: Sample, model: Model, found: Approximation) -> tuple[Floats, float]:
    """The map of the free coordinates, and the degrees of freedom that the clusters leave."""
    centre, root, _ = found.mode
    mode = found.parameters(model)
    _, share, d_loc, d_scale, _ = row_slopes(model, mode)
    ones, covariates = np.ones((len(sample), 1)), model.covariates
    parts: dict[str, Any] = {"location": (covariates.location.T, share * d_loc)}
    if model.settings.fixed_scale is None:
        design = ones if covariates.log_scale is None else covariates.log_scale.T
        parts["log_scale"] = (design, share * d_scale)
    if (rate := mode.wrong_rate) is not None:
        parts["wrong_rate"] = (ones, (1 - share - rate) / (rate * (1 - rate)))
    meat = score_variance(sample, list(parts.values()))

    # In the coordinates of root the Hessian is the identity, so the sandwich is its own middle.
    ahead, behind = (
        read_points(found.density, model, found.point(centre + step * root.T))
        for step in (_STEP, -_STEP)
    )
    changes = [getattr(ahead, name) - getattr(behind, name) for name in parts]
    jacobian = np.column_stack(changes) / (2 * _STEP)
    without_rows = replace(found.density, weight=found.density.weight * 0)
    prior = hessian_along(replace(found, density=without_rows).potential(), centre, root)
    middle = meat.factor * jacobian @ meat.matrix @ jacobian.T + matrix_power(prior, 1)

    columns = model.columns["location"]
    slopes = changes[0] @ columns.to_user.T
    ratio = np.einsum("ij,ij->j", middle @ slopes, slopes) / (slopes**2).sum(axis=0)
    from_prior = np.einsum("ij,ij->j", prior @ slopes, slopes) / (slopes**2).sum(axis=0)
    if (vanishes := (ratio < 2 * from_prior) & (ratio < 0.05)).any():
        raise ValueError(
            "The data cannot support a sandwich error for "
            f"{list_values(np.array(columns.terms)[vanishes])}: its scores cancel within each "
            "cluster or row, as when a level has only one. Merge or remove the term, or model the "
            "clusters with group=."
        )
    stretch: Any = np.linalg.solve(root.T, (root @ matrix_power(middle, 0.5)).T).T
    return stretch, meat.df if "cluster" in sample.labels else np.inf
