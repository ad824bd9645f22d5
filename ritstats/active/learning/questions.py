"""Choose rows and thresholds together, by how much each answer should improve the predictions.

A question splits the interval in which a row is known to lie, which for a new row is the whole
line. Its Fisher information is p(1 - p) gg', where p is the chance of a yes, and g is the
difference between the two answers' scores in the coefficients and the log scale. Questions are
taken one at a time, each the one that most lowers the pool's mean posterior variance of the
location, plus a share of that of the scale.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from ...arrays import Floats, Mask, Positions
from ...data.intervals import Intervals
from ...ensemble.expectation_propagation import NORMAL
from ...families import statistics
from ..amounts import SCALE_WEIGHT
from .model import PoolModel
from .thresholds import Wording, search_thresholds, shows_spread
from .working_model import WorkingModel

_LEVELS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
_ROUNDING = 0.04  # of the probability inside the row's interval
# The best rows of a whole pool are its outliers, where a model is most likely to be wrong.
_NEW_ROWS_A_QUESTION = 3
_MOST_AT_ONCE = 200


class Asking(NamedTuple):
    """What is known when questions are chosen, and what may be asked."""

    labeled: Positions
    answers: Intervals
    pending: pd.DataFrame
    allowed: Mask
    wording: Wording
    new_row_cost: float

    def bounds(self, rows: Positions) -> tuple[Floats, Floats]:
        """The interval in which each of these rows is known to lie."""
        place = pd.Index(self.labeled).get_indexer(rows)
        return np.r_[self.answers.lower, -np.inf][place], np.r_[self.answers.upper, np.inf][place]


def choose_questions(
    k: int, asking: Asking, model: PoolModel, rng: np.random.Generator
) -> tuple[Positions, Floats]:
    """``k`` distinct rows, and a threshold strictly inside the interval of each."""
    rows = rng.permutation(np.flatnonzero(asking.allowed))
    (lower, upper), amounts = asking.bounds(rows), asking.wording.allowed
    if model.is_log and amounts is not None and amounts[0] <= 0:
        raise ValueError(
            "The estimator's family is for a positive outcome, so thresholds must be too."
        )
    if amounts is None:
        rows = rows[~np.isclose(lower, upper, rtol=1e-12, atol=0)]
    else:
        rows = rows[amounts.searchsorted(lower, "right") < amounts.searchsorted(upper)]
    if k > len(rows):
        raise ValueError(
            f"k is {k:,}, but only {len(rows):,} rows can be asked. The others are pending, "
            "skipped, or known so closely that no threshold would tell more. Ask for fewer."
        )
    is_new = ~np.isin(rows, asking.labeled)
    new, again = rows[is_new][: _NEW_ROWS_A_QUESTION * k], rows[~is_new]
    if len(new) >= k and not shows_spread(asking.answers):
        return new[:k], search_thresholds(
            k, asking.answers, asking.wording, bool(model.is_log), rng
        )
    working = model.working_model(asking.labeled, asking.answers)
    plan = _Plan(working)
    waiting = asking.pending["position"].to_numpy()
    plan.expect(_offer(working, asking, waiting, asking.pending[["threshold"]].to_numpy()))
    # Dealing rows and questions out in turn gives each part enough rows, and keeps the time linear.
    parts, rows = -(-k // _MOST_AT_ONCE), np.concatenate([new, again])
    chosen = [
        plan.choose(len(range(part, k, parts)), _offer(working, asking, rows[part::parts]))
        for part in range(parts)
    ]
    return np.concatenate([each[0] for each in chosen]), np.concatenate(
        [each[1] for each in chosen]
    )


class _Offer(NamedTuple):
    """Possible questions, as (rows, thresholds). The information is gg', g = (a · features, b)."""

    rows: Positions
    features: Floats
    thresholds: Floats
    a: Floats
    b: Floats
    cost: Floats


def _offer(
    working: WorkingModel, asking: Asking, rows: Positions, thresholds: Floats | None = None
) -> _Offer:
    features, axis = working.basis.of(rows), working.axis
    mean, variance = working.locate(features)
    place = pd.Index(asking.labeled).get_indexer(rows)
    is_new = place < 0
    # An answered row's interval is applied afresh, so its location comes from the other rows.
    mean = np.where(is_new, mean, working.cavity.mean[place])[:, None]
    variance = np.where(is_new, variance, working.cavity.variance[place])[:, None]
    total, known = variance + working.noise, [end[:, None] for end in asking.bounds(rows)]
    lower, upper = map(axis.latent, known)
    if thresholds is None:
        levels = np.r_[_LEVELS, _LEVELS + _ROUNDING]
        inside = statistics.quantile_inside(NORMAL, mean, np.sqrt(total), lower, upper, levels)
        wanted, beside = np.split(axis.target(inside), 2, axis=1)
        thresholds = asking.wording.nearest(wanted, beside - wanted, *known)
    cut = axis.latent(thresholds)
    splits = (lower < cut) & (cut < upper)
    (log_no, *no), (log_yes, *yes) = (
        NORMAL.terms(NORMAL.bounds(*ends), mean, np.log(total) / 2, order=1)
        for ends in (
            (np.where(splits, lower, -np.inf), np.where(splits, cut, 0.0)),
            (np.where(splits, cut, 0.0), np.where(splits, upper, np.inf)),
        )
    )
    root = np.where(splits, np.exp((log_no + log_yes) / 2 - np.logaddexp(log_no, log_yes)), 0.0)
    a, b = root * (yes[0] - no[0]), root * (yes[1] - no[1]) * working.noise / total
    # These scores allow for the doubt about the row's location, which the update would count again.
    undo = np.maximum(1 - variance * a**2, 1e-3) ** -0.5
    cost = np.where(is_new, asking.new_row_cost, 1.0)[:, None]
    return _Offer(rows, features, thresholds, a * undo, b * undo, cost)


class _Plan:
    """The covariance of the coefficients and the log scale, once the questions are answered."""

    def __init__(self, working: WorkingModel) -> None:
        self.covariance = block_diag(working.covariance, working.log_scale_variance)
        self.loss = block_diag(working.basis.moments, SCALE_WEIGHT * working.noise)

    def expect(self, pending: _Offer) -> None:
        """Count the questions that are on their way."""
        scores = np.hstack([pending.a * pending.features, pending.b])
        crowded = np.eye(len(self.loss)) + self.covariance @ scores.T @ scores
        self.covariance = (
            np.linalg.solve(crowded, self.covariance) if len(scores) else self.covariance
        )

    def choose(self, k: int, offer: _Offer) -> tuple[Positions, Floats]:
        """The best ``k`` questions, at most one a row."""
        features, a, b = offer.features, offer.a, offer.b
        doubt = _Form(self.covariance, features)
        gain = _Form(self.covariance @ self.loss @ self.covariance, features)
        rows, columns, is_taken = [], [], np.zeros(len(features), bool)
        for _ in range(k):
            shrink = 1 / (1 + doubt.at(a, b))
            worth = np.where(is_taken[:, None], -np.inf, gain.at(a, b) * shrink / offer.cost)
            row, column = np.unravel_index(worth.argmax(), worth.shape)
            rows.append(row)
            columns.append(column)
            is_taken[row] = True
            score = np.r_[a[row, column] * features[row], b[row, column]]
            step = self.covariance @ score * np.sqrt(shrink[row, column])
            pull = self.covariance @ (self.loss @ step) - step * (step @ self.loss @ step) / 2
            self.covariance -= np.outer(step, step)
            doubt.subtract(step, step / 2)
            gain.subtract(step, pull)
        return offer.rows[rows], offer.thresholds[rows, columns]


class _Form:
    """g'Ag for every question, kept in three parts so that an update is one pass over the rows."""

    def __init__(self, matrix: Floats, features: Floats) -> None:
        product = features @ matrix[:-1]
        self.features, self.scale = features, matrix[-1, -1]
        self.location, self.cross = np.sum(product[:, :-1] * features, axis=1), product[:, -1]

    def at(self, a: Floats, b: Floats) -> Floats:
        return a * (a * self.location[:, None] + 2 * b * self.cross[:, None]) + b * b * self.scale

    def subtract(self, u: Floats, v: Floats) -> None:
        """Take uv' + vu' from A."""
        on_u, on_v = self.features @ u[:-1], self.features @ v[:-1]
        self.location -= 2 * on_u * on_v
        self.cross -= on_u * v[-1] + on_v * u[-1]
        self.scale -= 2 * u[-1] * v[-1]
