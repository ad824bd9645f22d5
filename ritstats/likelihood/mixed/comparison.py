"""Likelihood-ratio tests between fits of which one or both have random effects."""

from typing import Any

import numpy as np
from scipy.linalg import null_space
from scipy.special import chdtrc, fdtrc

from ..fitting.estimate import Estimate
from .estimate import MixedEstimate
from .requirements import is_constant
from .working import GroupCorrections


def has_effects_of(large: Estimate, small: Estimate) -> bool:
    """Whether one fit has each random effect of the other, and each correlation between them."""
    if not isinstance(small, MixedEstimate):
        return True
    if not isinstance(large, MixedEstimate):
        return False

    def described(fit: MixedEstimate) -> list[tuple[Any, set]]:
        groups, found = fit.whole_sample.groups, []
        for factor in fit.model.effects.factors:
            pairs = {frozenset(factor.names[j] for j in at) for at in np.argwhere(factor.free)}
            found.append((groups[factor.places[0]].codes, pairs))
        return found

    return all(
        any(
            pairs <= more and is_constant(codes, other) and is_constant(other, codes)
            for other, more in described(large)
        )
        for codes, pairs in described(small)
    )


def boundary_pvalue(statistic: float, df: int) -> float:
    """The p-value when the smaller fit has a variance at 0, which is its least value.

    It is exact for one variance with its covariances (Stram and Lee 1994), and otherwise too large.
    """
    if statistic < 1e-6:
        return 1.0
    return float(chdtrc(df, statistic) + (chdtrc(df - 1, statistic) if df > 1 else 0.0)) / 2


def ratio_pvalue(
    small: Estimate, large: MixedEstimate, statistic: float, df: int, small_sample: bool
) -> float:
    """With few groups, coefficients are tested by F, as they are on balanced, exact normal rows."""
    count = small.model.effects.Z.shape[1] if isinstance(small, MixedEstimate) else 0
    if count < large.model.effects.Z.shape[1]:
        return boundary_pvalue(statistic, df)
    inner, outer = small.model.location, large.model.location
    small_sample &= bool(inner.penalised.sum() == outer.penalised.sum())
    if not (small_sample and len(inner) == len(outer) and outer.shape[1] - inner.shape[1] == df):
        return float(chdtrc(df, statistic))
    # The combinations of coefficients that the smaller fit holds at 0, made uncorrelated.
    spanned = (
        outer.gram(None)
        .plus_diagonal(1e-9 * len(outer) * outer.penalised)
        .solve(outer.cross(inner, outer.ones()))
    )
    corrections, gradients = GroupCorrections(large), np.zeros((df, len(large.theta)))
    gradients[:, large.model.predictors[0].place] = null_space(spanned.T).T
    axes = np.linalg.eigh(corrections.model_covariance.of(gradients))[1]
    factor, each = corrections.of(axes.T @ gradients)
    if np.isinf(each).all():
        return float(chdtrc(df, statistic))
    left = corrections.hotelling_df(gradients, each)
    f = np.expm1(min(statistic / (left * np.mean(factor**2)), 700)) * left / df
    return float(fdtrc(df, left, f))
