"""A row's likelihood when its location is normally distributed, with its derivatives."""

from typing import Any

import numpy as np

from ...arrays import Floats, Positions
from ...families import Family
from ...families.normal import Normal
from ..model.observations import Observations
from .objective import Nodes, drop_lost_nodes
from .rules import rule

_BATCH_CELLS = 2**18


def stays_normal(family: Family) -> bool:
    """Whether a normal effect on the location only widens the scale."""
    return type(family.standard) is Normal and family.is_shift and not family.scale_is_shape


class Blur:
    """The integral over each row's location, in closed form or by the rule of its rung.

    Parameters
    ----------
    rungs : array of shape (n,) or None
        None for the closed form. Rows with a negative rung are left out.
    power : float
        To which the likelihood is raised. The closed form takes only 1.
    """

    def __init__(self, observed: Observations, rungs: Positions | None, power: float) -> None:
        self.count, self.rungs, self.power = len(observed.bounds.lower), rungs, power
        self.parts: list[tuple[Any, Nodes]] = (
            [] if rungs is not None else [(None, Nodes(observed, np.arange(self.count)))]
        )
        for rung in () if rungs is None else np.unique(rungs[rungs >= 0]).tolist():
            rows, own = np.flatnonzero(rungs == rung), rule(rung)
            pieces = np.array_split(rows, len(rows) * len(own.nodes) // _BATCH_CELLS + 1)
            self.parts += [(own, Nodes(observed, piece)) for piece in pieces]

    def terms(
        self, family: Family, parameters: list[Any], variance: Floats, guess: Floats, full: bool
    ) -> Floats:
        """The log of the integral with its derivatives, as rows of an array.

        They are the value; two derivatives in the mean location; the variance of the location given
        the row, over ``variance``; and, if ``full``, the derivatives in the other predictors.
        ``guess`` holds that distribution's mean and standard deviation, roughly, in the standard
        units of the one before the row is seen.
        """
        (mean, *others), found = (
            parameters,
            np.zeros((3 + (len(parameters) if full else 1), self.count)),
        )
        for own, nodes in self.parts:
            rows = nodes.rows
            if own is None:
                square = np.exp(2 * others[0])
                total = square + variance
                terms = nodes.terms(family, mean[rows, None], [0.5 * np.log(total)], 2)[..., 0]
                for into, term in zip(found, (0, 1, 3), strict=False):
                    into[rows] = terms[term]
                found[3] = 1 + found[2] * variance
                if full:
                    found[4, rows] = terms[2] * (square / total)[rows]
                continue
            x, (centre, spread) = own.nodes[:, 0], guess[:, rows, None]
            u = centre + spread * x
            loc = mean[rows, None] + np.sqrt(variance[rows, None]) * u
            terms = nodes.terms(family, loc, others, 2, location_only=not full)
            terms *= self.power
            drop_lost_nodes(terms)
            log_weight = terms[0] - 0.5 * u * u + own.log_weights
            top = log_weight.max(axis=1, keepdims=True)
            weight = np.exp(log_weight - top)
            mass = weight.sum(axis=1, keepdims=True)
            weight /= mass
            size = len(parameters) if full else 1
            means = np.einsum("tnk,nk->tn", terms[1 : size + 2], weight)
            squared = np.einsum("nk,nk,nk->n", terms[1], terms[1], weight)
            found[0, rows] = (top + np.log(mass * spread))[:, 0]
            found[1, rows], found[2, rows] = means[0], means[size] + squared - means[0] ** 2
            found[3, rows] = (weight @ x**2 - (weight @ x) ** 2) * spread[:, 0] ** 2
            found[4:, rows] = means[1:size]
        return found
