"""Weigh the members by the likelihood of the held-out intervals."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ..arrays import Floats
from ..families import Bounds
from ..prediction.latent_scale import LEAST_LOG_SCALE, log_scale_prior
from .expectation_propagation import NORMAL


def blend(
    locations: Floats, ends: Bounds, weight: Floats, prior: Floats
) -> tuple[Floats, float, float]:
    """Shares of the columns of ``locations``, the log scale, and the mean log-likelihood.

    The shares are positive and sum to 1. Wide intervals say little about them, so a Dirichlet
    prior holds each near its share of ``prior`` until the data disagree.
    """

    def loss(point: Floats) -> tuple[float, Floats]:
        log_scale, log_shares = point[0], log_softmax(point[1:])
        shares = np.exp(log_shares)
        each, d_loc, d_scale = NORMAL.terms(ends, locations @ shares, log_scale, order=1)
        scale_prior, scale_slope = log_scale_prior(log_scale)
        pull = (weight * d_loc) @ locations
        d_logits = shares * (pull - pull @ shares) + prior - prior.sum() * shares
        value = weight @ each + scale_prior + prior @ log_shares
        return -value / total, -np.r_[weight @ d_scale + scale_slope, d_logits] / total

    # Without the constant that the units of y add, the search cannot depend on them.
    measure = np.where(ends.lower == ends.upper, ends.log_measure, 0.0)
    ends = ends._replace(log_measure=ends.log_measure - measure)
    total, limits = weight.sum(), [(LEAST_LOG_SCALE, None)] + [(None, None)] * len(prior)
    point = minimize(loss, np.r_[0.0, np.log(prior)], jac=True, bounds=limits, tol=1e-11).x
    shares = np.exp(log_softmax(point[1:]))
    each = NORMAL.log_prob(ends, locations @ shares, point[0]) + measure
    return shares, float(point[0]), float(np.average(each, weights=weight))
