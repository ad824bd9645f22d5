"""Expand the log-likelihood about some parameters, and integrate the factors out one by one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from ...arrays import Floats
from ...families import Cured
from ..model import Model, Parameters
from .group_coordinates import Expansion, Link, Quadratic, Stage

_MOST_ROTATED = 2_000  # effects of a crossed factor, beyond which their ties are ignored
_NODES, _WEIGHTS = np.sqrt(3) * np.array([[-1.0], [0.0], [1.0]]), np.array([1, 4, 1]) / 6
_STEP = 0.05  # in the log scale


class Slopes(NamedTuple):
    """Each row's share of belief that it is right, and its unweighted derivatives if so.

    ``first`` has a row for each of the family's parameters. The second derivatives are those in
    the location and in the log scale.
    """

    share: Floats
    first: Floats
    d_loc2: Floats
    d_scale2: Floats


def row_slopes(model: Model, parameters: Parameters, by: Any = 0.0, wider: float = 0.0) -> Slopes:
    """At the parameters, or with every location moved ``by`` and the log scale ``wider``."""
    family, (loc, log_scale) = model.family, model.covariates.predictors(parameters)
    shapes = map(lambda shape, value: shape.coordinate(value), family.shapes, parameters.shapes)
    at = [model.observed.location(loc + by), log_scale + wider, *shapes]
    if isinstance(family := model.covariates.with_cure(family, parameters), Cured):
        at.append(family.logit)
    with np.errstate(all="ignore"):
        value, *slopes = model.observed.log_likelihood(
            lambda bounds: np.array(family.derivatives(bounds, at, order=2))
        )
    share = np.ones(len(loc))
    if parameters.wrong_rate is not None:
        odds = np.nan_to_num(value, nan=-np.inf) - model.reference - logit(parameters.wrong_rate)
        share = expit(odds)
    found = np.where(share > 0, slopes[: len(at) + 3], 0.0)
    return Slopes(share, found[:-3], found[-3], found[-1])


def expand(model: Model, parameters: Parameters, order: Sequence[int] | None = None) -> Expansion:
    """The expansion about the parameters. By default the largest factor is drawn last.

    Each row's derivatives are averaged over the doubt about its location. At a single point, a
    group inside a wide interval would seem to have no information at all.
    """
    covariates, doubt = model.covariates, np.zeros(len(model.weight))
    order = np.argsort(model.n_levels, kind="stable").tolist() if order is None else order
    for j in [order[-1]] * 2 if order else ():
        curvature, columns = _working_rows(model, parameters, doubt)[1], covariates.effects[j]
        blocks = [_totals(model, j, curvature * column) for column in columns]
        spread = _covariances(parameters.roots[j], np.array(blocks))[covariates.groups[j]]
        doubt = np.einsum("an,nab,bn->n", columns, spread, columns)
    slope, curvature, d_scale, scale_curvature = _working_rows(model, parameters, doubt)
    wider_slope, wider_curvature, *_ = _working_rows(model, parameters, doubt, _STEP)
    leverage = doubt if order else 1.0
    before, after = (np.sum(leverage * each) + 1e-300 for each in (curvature, wider_curvature))
    power = np.clip(np.log(before / after) / _STEP, 0, 2)
    drift = (wider_slope * np.exp(power * _STEP) - slope) / _STEP

    loc, log_scale = covariates.predictors(parameters)
    # Each row's slope in its location, as a linear function of ``Expansion.given``.
    rows = np.vstack([slope + curvature * loc, drift, -curvature * covariates.location])
    stages, dense = _eliminate(model, parameters, order, curvature, rows)
    smooths, typical = {}, np.ones(1)
    if "location" in model.structure.smooths:
        smooths["location"] = Quadratic(dense)
    if (columns := covariates.log_scale) is not None:
        typical = np.average(columns, 1, model.weight)
    if "log_scale" in model.structure.smooths:
        parts = d_scale + scale_curvature * log_scale, 0 * d_scale, -scale_curvature * columns
        smooths["log_scale"] = Quadratic(np.vstack(parts) @ columns.T)
    return Expansion(tuple(order), stages, smooths, typical, parameters.log_scale @ typical, power)


@np.errstate(all="ignore")
def _working_rows(model: Model, parameters: Parameters, doubt: Floats, wider: float = 0) -> Floats:
    """The weighted slope and a positive curvature in each row's location, then in its log scale."""
    found = []
    for by in _NODES * np.sqrt(np.maximum(doubt, 0)) if doubt.any() else [0.0]:
        share, (d_loc, d_scale, *_), d_loc2, d_scale2 = row_slopes(model, parameters, by, wider)
        # In a heavy tail the true curvature vanishes or turns negative. The second term is the
        # weight of reweighted least squares, which does not.
        curvature = np.maximum(-d_loc2, d_loc**2 / np.maximum(d_scale + 1, 1))
        # Each of these two estimates of the information vanishes in some rows.
        scale_curvature = (np.maximum(-d_scale2, 0) + d_scale**2) / 2
        found.append(model.weight * share * np.array([d_loc, curvature, d_scale, scale_curvature]))
    mean = np.tensordot(_WEIGHTS, found, 1) if len(found) > 1 else found[0]
    return np.nan_to_num(mean, posinf=0, neginf=0)


def _totals(model: Model, j: int, values: Floats) -> Floats:
    """Each of a factor's columns times the values, summed in each group."""
    codes, count = model.covariates.groups[j], model.n_levels[j]
    return np.array(
        [np.bincount(codes, each, count) for each in model.covariates.effects[j] * values]
    )


def _covariances(root: Floats, information: Floats) -> Floats:
    """Of each group's effects, as (groups, r, r), given their information as (r, r, groups)."""
    precision = root.T @ np.moveaxis(information, -1, 0) @ root + np.eye(len(root))
    return root @ np.linalg.pinv(precision, 1e-15, hermitian=True) @ root.T


def _eliminate(
    model: Model, parameters: Parameters, order: Sequence[int], curvature: Floats, rows: Floats
) -> tuple[dict[int, Stage], Floats]:
    """Each factor's stage, and what is then left for the coefficients.

    A factor's effects are laid out group by group.
    """
    designs = {j: _design(model, j) for j in order}
    cross = {j: designs[j].T @ rows.T for j in order}
    shared = {
        (j, i): sparse.csr_array(designs[j].T @ (designs[i] * curvature[:, None]))
        for place, j in enumerate(order)
        for i in order[: place + 1]
    }
    stages, dense = {}, rows @ model.covariates.location.T
    for place, j in reversed(list(enumerate(order))):
        root, earlier = parameters.roots[j], order[:place]
        information, rotation, covariance, mend = _diagonalise(shared[j, j], root)
        sizes = {i: len(parameters.roots[i]) for i in earlier}
        links = {i: _link(mend @ shared[j, i], len(root), sizes[i]) for i in earlier}
        own = (mend @ cross[j]).reshape(-1, len(root), len(rows)).T.reshape(len(rows), -1)
        stages[j] = Stage(information, own, links, rotation)
        moved = covariance @ cross[j]
        dense = dense + moved.T @ cross[j][:, 2:]
        for count, i in enumerate(earlier, 1):
            cross[i] = cross[i] - shared[j, i].T @ moved
            for h in earlier[:count]:
                lost = shared[j, i].T @ (covariance @ shared[j, h])
                shared[i, h] = sparse.csr_array(shared[i, h] - lost)
    dense[2:] = -_positive(-dense[2:])
    return stages, dense


def _design(model: Model, j: int) -> sparse.csr_array:
    columns, codes = model.covariates.effects[j], model.covariates.groups[j]
    size, count = columns.shape
    places = (codes[:, None] * size + np.arange(size)).ravel()
    entries = columns.T.ravel(), places, size * np.arange(count + 1)
    return sparse.csr_array(entries, (count, size * model.n_levels[j]))


def _diagonalise(matrix: Any, root: Floats) -> tuple[Floats, Floats | None, Any, Any]:
    """A factor's information by group, any rotation of the groups, and the effects' covariance.

    No rotation unties several effects a group exactly. The last result is the map of the pull
    that makes up for it, so that the conditional mean is still right.
    """
    size, count = len(root), matrix.shape[0] // len(root)
    own, other, values = _link(matrix, size, size)
    if (own == other).all() or matrix.shape[0] > _MOST_ROTATED:
        blocks = np.zeros((count, size, size))
        blocks[own[own == other]] = np.moveaxis(values[..., own == other], -1, 0)
        information = np.moveaxis(_positive(blocks), 0, -1)
        layout = _covariances(root, information), np.arange(count), np.arange(count + 1)
        covariance = sparse.bsr_array(layout, matrix.shape).tocsr()
        return information, None, covariance, sparse.eye_array(matrix.shape[0], format="csr")
    whole, every = _positive(matrix.toarray()), np.kron(np.eye(count), root)
    spread = np.linalg.inv(every.T @ whole @ every + np.eye(len(every)))
    # The least certain combinations, such as the mean that a later factor shares, matter most.
    rotation = np.linalg.eigh(np.einsum("gaha->gh", spread.reshape(count, size, count, size)))[1]
    by_effect = whole.reshape(count, size, count, size).transpose(1, 3, 0, 2)
    information = (by_effect @ rotation * rotation).sum(axis=2)
    kept = (rotation * information[:, :, None] @ rotation.T).transpose(2, 0, 3, 1)
    covariance = every @ spread @ every.T
    mend = np.eye(len(whole)) - (whole - kept.reshape(whole.shape)) @ covariance
    return information, rotation, covariance, mend


def _link(matrix: Any, size: int, other_size: int) -> Link:
    blocks = sparse.bsr_array(matrix, blocksize=(size, other_size))
    own = np.repeat(np.arange(len(blocks.indptr) - 1), np.diff(blocks.indptr))
    return Link(own, blocks.indices.astype(int), np.moveaxis(blocks.data, 0, -1))


def _positive(matrices: Floats) -> Floats:
    """Symmetric matrices without the negative eigenvalues that rounding or an ignored tie left."""
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.maximum(values, 0)[..., None, :] @ np.swapaxes(vectors, -1, -2)
