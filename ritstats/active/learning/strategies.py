"""Ways to choose the next rows: those that learn, the paper's, and its four baselines."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats, Mask, Positions
from ...data.intervals import Intervals
from ..selection import select
from .learned import for_a_linear_model, for_the_estimator, learned_points
from .model import PoolModel

_COMMITTEE = 4
_RESAMPLES = 40


@dataclass(frozen=True)
class Query:
    """What a strategy knows. A strategy is a function from a ``Query`` to ``k`` positions.

    Attributes
    ----------
    k : int
    labeled : ndarray of int
        The positions of the rows with answers.
    answers : Intervals
        Their answers.
    pending : ndarray of int
        Rows that were asked and are not yet answered.
    allowed : ndarray of bool, shape (n,)
        The rows that may be chosen.
    model : PoolModel
        It has the pool as numbers (``matrix`` and ``standardized``), and ``fit(rows, answers)``.
    rng : Generator
    metric, standardize
        The learner's settings.

    Examples
    --------
    >>> import ritstats as rs
    >>> def largest_first(query):
    ...     return query.highest(query.model.matrix[query.allowed, 0])
    >>> pool = [[3.0], [9.0], [1.0], [7.0]]
    >>> learner = rs.active.ActiveLearner(rs.LinearRegressor(), pool, strategy=largest_first)
    >>> sorted(learner.query(2).tolist())
    [1, 3]
    """

    k: int
    labeled: Positions
    answers: Intervals
    pending: Positions
    allowed: Mask
    model: PoolModel
    rng: np.random.Generator
    metric: str
    standardize: bool

    @property
    def taken(self) -> Positions:
        """The rows that have labels or soon will."""
        return np.union1d(self.labeled, self.pending)

    def highest(self, score: Floats) -> Positions:
        """The k allowed rows with the highest scores, given one for each allowed row."""
        ranking = np.lexsort((self.rng.random(len(score)), -score))  # ties fall at random
        return np.flatnonzero(self.allowed)[ranking[: self.k]]


Strategy = Callable[[Query], Any]


def _by_selection(query: Query, **options: Any) -> Positions:
    options = {"metric": query.metric, "standardize": query.standardize, **options}
    X, others = query.model.matrix, ~query.allowed
    if options["metric"] == "learned":
        X = learned_points(query.model, query.labeled, query.answers, query.rng)
        options |= {"metric": "l1", "standardize": False}
    found = select(X, query.k, query.taken, exclude=others, random_state=query.rng, **options)
    return found.indices


def _random(query: Query) -> Positions:
    return query.rng.choice(np.flatnonzero(query.allowed), query.k, replace=False)


def _committee(query: Query) -> Floats:
    """Predictions for the allowed rows, (4, rows), from fits to bootstrap samples."""
    X, size = query.model.covariates(np.flatnonzero(query.allowed)), len(query.labeled)
    predictions, failure = [], None
    for _ in range(_RESAMPLES):
        draw = query.rng.integers(size, size=size)
        try:
            predictions.append(query.model.fit(query.labeled[draw], query.answers[draw]).predict(X))
        except ValueError as error:  # as when a resample lacks a level or is rank-deficient
            failure = error
        if len(predictions) == _COMMITTEE:
            return np.array(predictions)
    raise ValueError(
        f"The estimator cannot be fitted to bootstrap samples of these {size} answers: {failure}\n"
        'Until there are more, ask by query(k, strategy="graph"), which needs no fit.'
    ) from failure


def _query_by_committee(query: Query) -> Positions:
    if len(query.labeled) < 2:
        return _random(query)
    return query.highest(_committee(query).var(axis=0))


def _expected_model_change(query: Query) -> Positions:
    if len(query.labeled) < 2:
        return _random(query)
    members, model, rows = _committee(query), query.model, np.flatnonzero(query.allowed)
    prediction = model.fit(query.labeled, query.answers).predict(model.covariates(rows))
    size = np.linalg.norm((model.standardized if query.standardize else model.matrix)[rows], axis=1)
    return query.highest(np.abs(members - prediction).mean(axis=0) * size)


STRATEGIES: dict[str, Strategy] = {
    "auto": for_the_estimator,
    "graph": _by_selection,
    "sequential": partial(_by_selection, method="greedy"),
    "batch": partial(_by_selection, method="local_search"),
    "design": for_a_linear_model,
    "random": _random,
    "greedy": partial(_by_selection, method="greedy", objective="center", metric="euclidean"),
    "qbc": _query_by_committee,
    "emcm": _expected_model_change,
}
