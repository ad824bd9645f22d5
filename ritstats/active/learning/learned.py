"""The strategies that learn from the answers, and fit the choice of rows to the estimator."""

from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING

import numpy as np

from ...arrays import Floats, Positions
from ...data.intervals import Intervals
from ...progress import working
from ...threads import one_blas_thread
from ...wrappers.pipelines import seeded
from .belief import Belief
from .model import PoolModel
from .optimal_design import MOST_AT_ONCE, Design, Sample, linear_smoother, local_smoother

if TYPE_CHECKING:
    from .strategies import Query

_MOST_FITS, _LEAST_BETWEEN_FITS = 3, 7
_LEAST_TO_FIT = 10


def for_the_estimator(query: "Query") -> Positions:
    """The strategy ``"auto"``."""
    linear_form = None
    with suppress(TypeError, ValueError):  # a transformer that needs the target has no features yet
        linear_form = query.model.linear_form() if query.model.is_linear else None
    return _choose(query, linear_form)


def for_a_linear_model(query: "Query") -> Positions:
    """The strategy ``"design"``."""
    return _choose(query, query.model.linear_form())


@one_blas_thread()
def learned_points(
    model: PoolModel, rows: Positions, answers: Intervals, rng: np.random.Generator
) -> Floats:
    """The whole pool in the metric ``"learned"``."""
    points = Belief(model.standardized, rows, answers, rng).points(np.arange(len(model.matrix)))
    return points if points.size else np.zeros((len(points), 1))


@working("Selecting")
@one_blas_thread()
def _choose(query: "Query", linear_form: tuple[Floats, float] | None) -> Positions:
    answers, rng = query.answers, query.rng
    if linear_form and query.model.is_log and (answers.upper > 0).all():
        with np.errstate(divide="ignore"):
            answers = Intervals(np.log(np.maximum(answers.lower, 0)), np.log(answers.upper))
    belief = Belief(query.model.standardized, query.labeled, answers, rng)
    allowed, chosen = query.allowed.copy(), np.empty(0, np.intp)
    for k in _sizes(query.k, -(-query.k // MOST_AT_ONCE)):
        sample, taken = Sample.draw(allowed, rng), np.r_[query.taken, chosen]
        if linear_form:
            smoother = linear_smoother(belief, sample, taken, *linear_form, rng)
            design = Design(belief, sample, smoother)
            design.add(k)
            design.exchange()
        else:
            design = Design(belief, sample, local_smoother(belief, sample, taken, rng))
            expected = belief.mean(sample.rows)
            for size in _sizes(k, np.clip(k // _LEAST_BETWEEN_FITS, 1, _MOST_FITS)):
                so_far = np.r_[taken, design.rows]
                if (predicted := _predict(query, belief, so_far, sample.rows)) is not None:
                    design.correct(expected - predicted)
                design.add(size)
        allowed[design.rows], chosen = False, np.r_[chosen, design.rows]
    return chosen


def _sizes(total: int, parts: int) -> list[int]:
    return [len(part) for part in np.array_split(np.arange(total), parts)]


def _predict(query: "Query", belief: Belief, taken: Positions, rows: Positions) -> Floats | None:
    """The estimator's standardised predictions, if each awaited answer were the expected one."""
    # A network that reads texts or images would take minutes for each fit.
    if len(belief.answered) < _LEAST_TO_FIT or query.model.form == "given":
        return None
    awaited = np.setdiff1d(taken, query.labeled)
    expected = belief.centre + belief.spread * belief.mean(awaited)
    answers = Intervals(np.r_[query.answers.lower, expected], np.r_[query.answers.upper, expected])
    model = copy(query.model)
    model.estimator = seeded(model.estimator, int(query.rng.integers(2**31)))
    try:
        predicted = model.fit(np.r_[query.labeled, awaited], answers).predict(
            model.covariates(rows)
        )
    except ValueError:  # as when it needs more answers than there are; learner.model says so
        return None
    predicted = (np.ravel(predicted) - belief.centre) / belief.spread
    return predicted if np.isfinite(predicted).all() else None
