"""How the scale of the latent variable differs between rows, learnt from held-out intervals."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Positions
from ..families import Bounds
from ..sampling.folds import Folds
from .latent_scale import LEAST_LOG_SCALE, for_new_rows, log_scale_prior
from .outcome import Outcome, weighted_quantiles

_MOST_ROWS, _MOST_COLUMNS, _N_KNOTS, _N_STEPS = 20_000, 100, 41, 12
# Before any data, the sd that the log scale owes to the location, to lines, and to bends.
_PRIOR_SDS = np.array([0.1, 0.08, 0.04])
_PRIOR_TERMS = 2.0  # how many well-determined terms that belief is worth
_FARTHEST = 2.5  # that a row's log scale can be from the typical one
_EDGE_SHARE = 0.02  # of the finite ends lie beyond the edges
# The error in a distance beyond an edge, over that distance. More would cover better inside an open
# band, but would leave a row that is deep in the band under 98% sure to be in it.
_DOUBT_BEYOND = 0.43
_MOST_ADDED_TO_LOG = 0.3


@dataclass(frozen=True)
class Spread:
    """A regression of the log scale on the location and the covariates, both as ranks.

    Inside an open band no interval shows how far out y lies, so there the scale also grows with
    the location's distance from the band's edge.

    Attributes
    ----------
    log_scale : float
        That of a typical row.
    knots : array
        Evenly spaced quantiles of the location; empty if the scale must not follow it.
    columns : array
        The positions of the covariates that the scale follows.
    centres, slopes : arrays
        For the terms: a line and a bend in the location, a line in each column, a bend in each.
    edges, doubts : arrays of shape (2,)
        Below and above: one scale inside the last finite ends, and the error for each unit beyond.
    most_added : float
        The limit of all that is added to the scale above the upper edge. Under a log family more
        would make the mean and the upper quantiles explode.
    """

    log_scale: float
    knots: Floats
    columns: Positions
    centres: Floats
    slopes: Floats
    edges: Floats
    doubts: Floats
    most_added: float = np.inf

    def __call__(self, loc: Floats, ranks: Floats, widening: Floats | float = 1.0) -> Floats:
        """Each row's scale. ``ranks`` lie in [0, 1]."""
        shift = (self._terms(loc, ranks) - self.centres) @ self.slopes
        own = _scale(self.log_scale, shift)
        added = np.hypot(own * np.sqrt(widening**2 - 1), self._beyond(loc))
        if np.isfinite(most := self.most_added):
            inside = np.clip((loc - self.edges[1]) * np.exp(-self.log_scale), 0, 1)
            added += inside * (most * np.tanh(added / most) - added)
        return np.hypot(own, added)

    def _terms(self, loc: Floats, ranks: Floats) -> Floats:
        place = np.zeros(len(loc))
        if len(self.knots):
            place = np.interp(loc, self.knots, np.linspace(0, 1, len(self.knots)))
        lines = np.sqrt(12) * (np.column_stack([place, ranks[:, self.columns]]) - 0.5)
        bends = lines**2 * np.sqrt(5 / 4)  # on even ranks, each term has a variance of 1
        return np.column_stack([lines[:, 0], bends[:, 0], lines[:, 1:], bends[:, 1:]])

    def _beyond(self, loc: Floats) -> Floats:
        return self.doubts @ np.maximum([self.edges[0] - loc, loc - self.edges[1]], 0)


def learn_spread(
    outcome: Outcome,
    ends: Bounds,
    folds: Folds,
    loc: Floats,
    log_scale: float,
    ranks: Floats,
    gains: Floats,
    n_chosen: float,
    *,
    widening: Floats | float = 1.0,
    fixed: Positions | None = None,
) -> Spread:
    """Fit the scale about the held-out locations ``loc``, starting from their common ``log_scale``.

    ``gains`` choose among the columns of a wide table. ``n_chosen`` counts the settings that these
    rows have already chosen, and ``widening`` is a known factor of each one's scale. Given
    ``fixed``, the scale follows neither those columns nor the location.
    """
    kept = np.random.default_rng(0).permutation(len(loc))[:_MOST_ROWS]
    rows, weight, widening = folds.row[kept], folds.weight[kept], (widening + 0 * loc)[kept]
    ends, loc = ends.take(rows), loc[kept]
    columns = np.argsort(-gains, kind="stable")
    edges, doubts = _open_sides(outcome, ends, weight)
    edges += np.exp(log_scale) * np.array([1, -1])  # a row this near may well be beyond
    knots = weighted_quantiles(loc, weight, np.linspace(0, 1, _N_KNOTS))
    if fixed is not None:
        columns, knots, doubts = columns[~np.isin(columns, fixed)], knots[:0], 0 * doubts
    columns, none = np.sort(columns[:_MOST_COLUMNS]), np.empty(0)
    most = _MOST_ADDED_TO_LOG / outcome.spread if outcome.family.log and doubts[1] else np.inf
    spread = Spread(log_scale, knots, columns, none, none, edges, doubts, most)
    terms = spread._terms(loc, ranks[rows])
    centres = np.average(terms, axis=0, weights=weight)
    X, beyond = np.column_stack([np.ones(len(loc)), terms - centres]), spread._beyond(loc)

    sizes = np.array([2, len(columns), len(columns)])
    group, expected = np.repeat(np.arange(3), sizes), _PRIOR_SDS**2 / np.maximum(sizes, 1)
    point, variances = np.r_[log_scale, np.zeros(len(group))], expected
    gram = X.T * weight @ X
    for _ in range(_N_STEPS):
        own = widening * _scale(point[0], X[:, 1:] @ point[1:])
        scale = np.hypot(own, beyond)
        _, _, score, _, _, curvature = outcome.family.terms(ends, loc, np.log(scale))
        score *= (own / scale) ** 2
        information = max(-np.average(curvature, weights=weight), 0.05)
        # Wild rows make the scores vary more than the family expects, and then they count for less.
        trust = information / max(np.average(score**2, weights=weight), information)
        precision = np.r_[0.5, 1 / variances[group]]
        pull = np.r_[log_scale_prior(point[0])[1], -precision[1:] * point[1:]]
        covariance = np.linalg.inv(trust * information * gram + np.diag(precision))
        step = covariance @ (trust * (weight * score) @ X + pull)
        point = point + 0.7 * step / max(1.0, np.abs(X @ step).max())
        # MacKay's update of each group's prior variance.
        determined = np.bincount(group, (1 - precision * covariance.diagonal())[1:], 3)
        squares = np.bincount(group, point[1:] ** 2, 3)
        variances = (squares + _PRIOR_TERMS * expected) / (determined + _PRIOR_TERMS)
    typical = for_new_rows(point[0], n_chosen + determined.sum(), weight.sum())
    return replace(spread, log_scale=float(typical), centres=centres, slopes=point[1:])


def _scale(log_scale: float, shift: Floats) -> Floats:
    return np.exp(np.maximum(log_scale + shift.clip(-_FARTHEST, _FARTHEST), LEAST_LOG_SCALE))


def _open_sides(outcome: Outcome, ends: Bounds, weight: Floats) -> tuple[Floats, Floats]:
    """The edges, and doubts in proportion to the share of the rows past each that are open."""
    both = np.concatenate([ends.lower, ends.upper])
    if not (is_finite := np.isfinite(both)).any():
        return np.zeros(2), np.zeros(2)
    levels = [_EDGE_SHARE, 1 - _EDGE_SHARE]
    edges = weighted_quantiles(both[is_finite], np.tile(weight, 2)[is_finite], levels)
    is_open = np.array([np.isinf(ends.lower), np.isinf(ends.upper)])
    is_past = np.array([ends.lower < edges[0], ends.upper > edges[1]])
    shares = (is_open @ weight) / np.maximum(is_past @ weight, 1e-300)
    # Where y itself stops at a limit, the distance beyond it is no part of a prediction.
    has_bracket = [edge is not None for edge in (outcome.first_edge, outcome.last_edge)]
    return edges, _DOUBT_BEYOND * shares * (np.isinf(outcome.bounds) | has_bracket)
