"""Give the posterior the spread of a sandwich covariance, under survey weights or clusters.

A weighted likelihood centres the posterior rightly but misstates its spread. The draws are
stretched about their mean by the linear map that turns the inverse Hessian into the sandwich.
Where the fit itself cancels the scores, a sandwich would shrink the posterior to nothing.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...arrays import Floats, Positions
from ...data.messages import list_values
from ...data.sample import Sample
from ...likelihood.fitting.existence import fits_inside, shares_one_threshold
from ...likelihood.model.cure import LOGIT_CURE
from ...likelihood.model.model import LOG_SCALE
from ...numerics.separation import find_separation
from ...numerics.terms import Terms
from ...sampling.small_sample import WorkingModel
from ...sampling.variance import clusters_of, rests_on_one_unit, score_variance
from ..coefficients import COLLINEAR
from ..model import Model, Parameters
from .density import read_points
from .expansion import row_slopes
from .laplace import Approximation
from .mode import hessian_along
from .nuts import matrix_power

_STEP = 1e-3


def sandwich_map(
    sample: Sample, model: Model, found: Approximation
) -> tuple[Floats, float] | tuple[None, None]:
    """The map of the free coordinates, and the degrees of freedom of the design.

    There is none if one plane fits inside every interval: no row then has a score.
    """
    basis, bounds = _whitened(model, "location"), model.observed.informative()
    has_scale = model.context.settings.fixed_scale is None
    may_shrink = has_scale and not shares_one_threshold(basis, bounds)
    if may_shrink and not model.observed.is_doubly_censored and fits_inside(basis, bounds):
        return None, None
    centre, root, _ = found.mode
    mode = found.parameters(model)
    share, slopes, d_loc2, _ = row_slopes(model, mode)
    covariates, (d_loc, d_scale, *d_shapes) = model.covariates, share * slopes
    parts: list[Any] = [(covariates.location.T, d_loc)]
    parts += [
        (None if covariates.log_scale is None else covariates.log_scale.T, d_scale)
    ] * has_scale
    parts += [(None, each) for each in d_shapes]
    if covariates.cure is not None:
        parts[-1] = covariates.cure.T, d_shapes[-1]
    if (rate := mode.wrong_rate) is not None:
        parts.append((None, (1 - share - rate) / (rate * (1 - rate))))
    variance = score_variance(sample, parts)
    if (cluster := clusters_of(sample)) is not None:
        _refuse_lone_clusters(model, basis, cluster)
    k = len(covariates.location)
    unseen = _unseen_weight(sample, model, basis) * share * np.maximum(-d_loc2, 0)
    rows = np.flatnonzero(unseen)
    variance[:k, :k] += covariates.location[:, rows] * unseen[rows] @ covariates.location[:, rows].T

    # In the coordinates of root the Hessian is the identity, so the sandwich is its own middle.
    ahead, behind = (
        read_points(found.density, model, found.point(centre + step * root.T))
        for step in (_STEP, -_STEP)
    )
    jacobian = (_scored(model, ahead) - _scored(model, behind)) / (2 * _STEP)
    padded = found.density.model
    without_rows = replace(found.density, model=replace(padded, weight=padded.weight * 0))
    prior = hessian_along(replace(found, density=without_rows).potential(), centre, root)
    middle = jacobian @ variance @ jacobian.T + matrix_power(prior, 1)

    columns = model.context.columns["location"]
    slopes = jacobian[:, :k] @ columns.to_user.T
    ratio = np.einsum("ij,ij->j", middle @ slopes, slopes) / (slopes**2).sum(axis=0)
    from_prior = np.einsum("ij,ij->j", prior @ slopes, slopes) / (slopes**2).sum(axis=0)
    if (vanishes := (ratio < 2 * from_prior) & (ratio < 0.05)).any():
        raise ValueError(
            "The data cannot support a sandwich error for "
            f"{list_values(np.array(columns.terms)[vanishes])}: its scores cancel within each "
            "cluster or row, as when a level's rows share one interval. Merge or remove the term, "
            "or model the clusters as (1 | g)."
        )
    stretch: Any = np.linalg.solve(root.T, (root @ matrix_power(middle, 0.5)).T).T
    return stretch, sample.sampling.df


def working_model(sample: Sample, model: Model) -> WorkingModel:
    """The small-sample correction of the coefficients, with all rows equally informative."""
    return WorkingModel(_whitened(model, "location"), sample.sampling, np.ones(len(sample)))


def _scored(model: Model, parameters: Parameters) -> Floats:
    """Side by side, the parameters in which the rows have scores."""
    shapes = zip(model.family.shapes, parameters.shapes, strict=True)
    parts = [
        parameters.location,
        *[parameters.log_scale] * (model.context.settings.fixed_scale is None),
    ]
    parts += [np.vectorize(shape.coordinate)(values) for shape, values in shapes]
    parts += [parameters.cure] * (parameters.cure is not None)
    return np.column_stack(parts + [parameters.wrong_rate] * (model.reference is not None))


def _whitened(model: Model, part: str) -> Terms:
    """A whitened basis of one predictor's columns, which may be collinear."""
    design = getattr(model.covariates, "log_scale" if part == "scale" else part)
    values, vectors = np.linalg.eigh(design * model.weight @ design.T / model.weight.sum())
    kept = values > COLLINEAR * len(values)
    axes = vectors[:, kept] / np.sqrt(values[kept])
    basis = Terms(design.T @ axes, model.weight, False, [part] * axes.shape[1])
    basis.transform = model.context.columns[part].to_user @ axes @ basis.transform
    return basis


def _refuse_lone_clusters(model: Model, basis: Terms, cluster: Positions) -> None:
    names = list(
        np.array(model.context.columns["location"].terms)[rests_on_one_unit(basis, cluster)]
    )
    for part, prefix in (("scale", LOG_SCALE), ("cure", LOGIT_CURE)):
        if part in model.context.columns:
            lone = rests_on_one_unit(_whitened(model, part), cluster)
            names += [f"{prefix}:{t}" for t in np.array(model.context.columns[part].terms)[lone]]
    if names:
        raise ValueError(
            f"The data cannot support a sandwich error for {list_values(names)}: they rest on a "
            "single cluster. Merge or remove those terms, model the clusters as (1 | g), or use "
            "LikelihoodRegressor, which gives the errors of the other terms."
        )


def _unseen_weight(sample: Sample, model: Model, basis: Terms) -> Floats:
    """What multiplies the model's own score variance, in rows whose score the fit cancels.

    A row with a coefficient to itself counts as in the likelihood fit. Rows that a coefficient
    without a limit fits perfectly leave the posterior the spread that it has.
    """
    weight = model.weight
    lone = basis.squared_norms() * weight / weight.sum() > 1 - 1e-6
    unseen = np.where(lone & (sample.cluster is None), weight**2, 0.0)
    found = find_separation(basis, *model.observed.finite_ends())
    return unseen if found is None else np.where(found.rows, weight, unseen)
