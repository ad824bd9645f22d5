"""The residuals of a fit with random effects."""

from typing import Any

import numpy as np
import pandas as pd

from ...data.survey.sampling import group_adder
from ...numerics.arrow import as_dense
from ...sampling.variance import row_scores
from ..inference.residuals import residuals
from .estimate import MixedEstimate


def mixed_residuals(estimate: MixedEstimate, kind: str, random_state: Any) -> Any:
    """As ``residuals``, given the effects.

    Quantile residuals take a draw of the effects, since at their means they would be too small.
    """
    if kind == "dfbeta":
        return _group_influence(estimate)
    generator = np.random.default_rng(random_state)
    u = estimate.draw_effects(generator) if kind == "quantile" else estimate.posterior.mean
    return residuals(estimate.at_effects(u), kind, generator)


def _group_influence(estimate: MixedEstimate) -> pd.DataFrame:
    """About how much each parameter owes to each outermost group."""
    effects = estimate.model.effects
    if effects.parents is None:
        raise ValueError(
            "With crossed random effects, no row or group has an influence of its own. Refit "
            "without the rows in question, and compare params_."
        )
    factor = effects.factors[0]
    adder = group_adder(effects.codes[0], factor.n_groups, estimate.sample.row_weights)
    scores = as_dense(adder @ row_scores(estimate.score_parts(estimate.theta), slice(None)))
    change = (estimate.transform @ estimate.information.solve(scores.T)).T
    change[:, ~estimate.finite] = np.nan
    return pd.DataFrame(change, factor.grouping.labels[factor.fitted[:-1] >= 0], estimate.names)
