"""Smooths as normal priors on the coefficients of the columns that bend.

The precision of each is the sum of its penalties, each over a variance that has a prior of its own.
A penalty is scaled so that its standard deviation is about that of the curve around a straight
line, over the fitted rows.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd

from ..arrays import Floats, Mask
from ..data.design import Design
from .coefficients import STATIC, Columns, Linear
from .priors import Priors


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bends:
    """The penalised coefficients of one predictor, as a map of standard normal z.

    Attributes
    ----------
    z_site : str
    spread : Linear
        From the sites to each penalty's standard deviation.
    penalties : array of shape (K, m)
    places : array of shape (k, m)
        From the penalised coefficients to all of the predictor's.
    """

    z_site: str = field(metadata=STATIC)
    spread: Linear
    penalties: Any
    places: Any

    def loadings(self, spread: Any) -> Any:
        """The matrix by which z moves the coefficients, given the penalties' ``spread``."""
        return self.places * (spread**-2 @ self.penalties)[..., None, :] ** -0.5


def bending(design: Design, columns: Columns) -> Mask:
    """Which of a predictor's terms are penalised."""
    return np.asarray(_penalties(design, columns).any(axis=0))


def penalty_names(design: Design) -> list[str]:
    """A name for each penalty: that of its curve, and for a surface the direction too."""
    return [
        curve.name + f", {name}" * (len(curve.splines) > 1)
        for curve in design.smooths
        for name in curve.term.names
    ]


def build_bends(
    prefix: str, design: Design, columns: Columns, unit: float, given: Priors
) -> tuple[Bends, dict[str, Any]]:
    """The smooths of the location, or with the ``prefix`` "scale_" of the log scale.

    ``unit`` is the prior mean of each standard deviation, unless the user gives a prior.
    """
    penalties, lead = _penalties(design, columns), int(columns.intercept)
    bends, key = bending(design, columns), f"{prefix}smooth_sd"
    penalties = penalties[:, bends] / columns.spread[bends[lead:]] ** 2
    # The columns have a variance of 1 in all rows, and the curve of one level only fills its own.
    inverse = np.divide(1, penalties, np.zeros_like(penalties), where=penalties > 0)
    curves = [curve for curve in design.smooths for _ in curve.splines]
    levels = [sum(other.term == curve.term for other in design.smooths) for curve in curves]
    penalties *= (inverse.sum(axis=1) * levels)[:, None]

    priors, parts, rest = {}, [], np.ones(len(curves), dtype=bool)
    for text in dict.fromkeys(curve.term.label for curve in curves):
        own = np.array([curve.term.label == text for curve in curves])
        if (prior := given.take(f"{key}[{text}]", int(own.sum()), low=0)) is not None:
            priors[f"{key}[{text}]"], rest = prior, rest & ~own
            parts.append(np.eye(len(own))[:, own])
    if count := int(rest.sum()):
        prior = given.take(key, count, low=0, default=f"Exponential with mean {unit:.3g}")
        default = dist.Exponential(np.ones(count), validate_args=False)
        priors[f"{prefix}smooth_spread"] = prior or default
        parts.append(np.eye(len(rest))[:, rest] * (unit if prior is None else 1.0))
    places = np.eye(len(bends))[:, bends]
    block = "scale_beta" if prefix else "beta"
    if lead and given.names_intercept(block):  # which is then the predictor at x = 0
        places[0] = (columns.mean / columns.spread)[bends[1:]]
    spread = Linear(tuple(priors), np.zeros(len(rest)), np.hstack(parts))
    return Bends(f"{prefix}smooth_z", spread, penalties, places), priors


def _penalties(design: Design, columns: Columns) -> Floats:
    found = pd.DataFrame(design.penalties(), columns=design.columns)
    return found.reindex(columns=columns.terms, fill_value=0.0).to_numpy()
