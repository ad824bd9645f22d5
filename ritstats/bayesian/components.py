"""What the draws say of the random effects' variances, and of each smooth's flexibility."""

import jax
import numpy as np
import pandas as pd

from ..arrays import Floats
from ..likelihood.mixed.components import standard_variance
from ..likelihood.mixed.requirements import is_constant
from ..prediction.smooths import fitted_curves
from .posterior import Posterior
from .sampler.expansion import expand

_EDF_DRAWS = 100


def component_draws(posterior: Posterior, with_icc: bool = True) -> pd.DataFrame:
    """A row for each draw, and a column for each ``group``, ``statistic`` and ``term``."""
    found, factors = {}, posterior.model.context.factors
    for factor in factors:
        for kind in ("sd", "corr"):
            name = f"group_{kind}{factor.suffix}"
            (terms,) = factor.dimensions[name].values()
            for j, term in enumerate(terms):
                found[factor.name, kind, term] = posterior.variables[name][:, j]
    for factor, draws in zip(factors, _intraclass(posterior) if with_icc else [], strict=False):
        found[factor.name, "icc", ""] = draws
    return pd.DataFrame(found).rename_axis(columns=["group", "statistic", "term"])


def _intraclass(posterior: Posterior) -> list[Floats]:
    """For each factor, the share of the average row's variance due to it or to those around it.

    There is none if the scale varies, or the errors have no variance.
    """
    model, draws = posterior.model, posterior.parameters
    if model.covariates.log_scale is not None:
        return []
    scales = np.exp(draws.log_scale[:, 0])
    if model.family.shapes or model.family.scale_is_shape:
        each = zip(scales, *draws.shapes, strict=True)
        standard = [standard_variance(model.family.with_shapes(*rest), s) for s, *rest in each]
    else:
        standard = [standard_variance(model.family, 1.0)]
    if np.isinf(standard).all():
        return []
    count, share = len(model.context.factors), model.weight / model.weight.sum()
    between = [
        (root * ((columns * share) @ columns.T @ root)).sum(axis=(1, 2))
        for root, columns in zip(draws.roots[:count], model.covariates.effects, strict=False)
    ]
    total, groups = sum(between) + scales**2 * standard, model.covariates.groups[:count]
    return [
        sum(own for own, outer in zip(between, groups, strict=True) if is_constant(outer, codes))
        / total
        for codes in groups
    ]


def smooth_table(posterior: Posterior) -> pd.DataFrame:
    """The posterior mean of each smooth's effective degrees of freedom.

    They are its number of coefficients, less the share of each that the prior decides, with the
    likelihood taken as normal about the posterior mean.
    """
    model, rows, lost = posterior.model, {}, {}
    if model.structure.smooths:
        expansion = expand(
            model, jax.tree.map(lambda each: each.mean(axis=0), posterior.parameters)
        )
    for part, bends in model.structure.smooths.items():
        information, free = (
            expansion.smooths[part].information,
            getattr(model.structure, part).matrix,
        )
        free = np.eye(len(free))[:, free.any(axis=1)]
        shared = free.T @ information
        information = information - shared.T @ np.linalg.lstsq(shared @ free, shared)[0]
        spread = posterior.thinned(_EDF_DRAWS).parameters.smooth_sd[part]
        shares = [
            np.linalg.inv(each.T @ information @ each + np.eye(each.shape[1])).diagonal()
            for each in map(bends.loadings, spread)
        ]
        terms = model.context.columns["scale" if part == "log_scale" else part].terms
        lost[part == "log_scale"] = pd.Series(
            np.mean(shares, 0), np.array(terms)[~free.any(axis=1)]
        )
    for each in fitted_curves(posterior.sample):
        columns = each.curve.columns
        rows[each.name] = len(columns) - lost[each.is_scale].reindex(columns).sum(), len(columns)
    return pd.DataFrame(
        list(rows.values()), pd.Index(list(rows), name="smooth"), ["edf", "max_edf"]
    )
