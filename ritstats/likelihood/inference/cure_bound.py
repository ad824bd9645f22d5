"""The upper confidence limit of a cure share that ran to 0, from the profile likelihood."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtri, expit

from ...arrays import Floats
from ...numerics.matrix import Matrix
from ...numerics.terms import Terms
from ...progress import progress
from ..fitting import newton
from ..fitting.estimate import Estimate
from ..model.cure import CureLogit

_MOST_PROFILES = 100  # distinct rows, each of which takes about ten fits
_LOGITS = (-30.0, -8.0, -5.0, -3.0, -2.0, -1.0, 0.0, 1.0, 3.0, 8.0)


def upper_limits(estimate: Estimate, X: Any, level: float) -> Floats:
    """For rows of the cure share's design whose share is 0; NaN where there is no such limit."""
    cure, objective = estimate.model.cure, estimate.objective
    assert cure is not None
    rows, which = np.unique(_with_intercept(estimate, X), axis=0, return_inverse=True)
    is_plain = estimate.limit is None and not objective.ridge and objective.smoothing is None
    if not is_plain or np.any(cure.known == np.inf) or len(rows) > _MOST_PROFILES:
        return np.full(len(which), np.nan)
    found = [_limit(estimate, row, level) for row in progress(list(rows), "Profiling cure shares")]
    return np.array(found)[which.ravel()]


def _with_intercept(estimate: Estimate, X: Any) -> Floats:
    X, design = Matrix.of(X).toarray(), estimate.sample.recipe.extra["cure"]
    return np.column_stack([np.ones((len(X), int(design.intercept))), X])


def _limit(estimate: Estimate, row: Floats, level: float) -> float:
    """The greatest share in this row that a likelihood-ratio test does not reject."""
    sample, model, theta = estimate.sample, estimate.model, estimate.theta
    design, pivot = _with_intercept(estimate, sample.matrices["cure"]), np.argmax(np.abs(row))
    # Solving for one coefficient holds the row's logit fixed, and leaves the others free.
    along = design[:, pivot] / row[pivot]
    free = np.delete(design - np.outer(along, row), pivot, axis=1)
    terms = Terms(free, sample.weight, False, [""] * free.shape[1]) if free.size else None
    location, *_, cure = model.predictors
    fitted = cure.at(theta)

    def excess(logit: float) -> float:
        held = CureLogit(terms, logit * along)
        objective = replace(estimate.objective, model=replace(model, cure=held))
        own = np.zeros(0)
        if terms is not None:
            wanted = np.where(np.isfinite(fitted), fitted, logit) - held.known
            own = terms.gram(np.ones(len(along))).solve(terms.sum_rows(wanted))
        start = np.concatenate([theta[: cure.place.start], own, theta[location.place]])
        value = newton.maximise(objective, objective.evaluate(start), max_steps=50).point.value
        llf = value * sample.n_observations / len(sample)
        return 2 * (estimate.llf - llf) - chdtri(1, 1 - level)

    for below, above in pairwise(_LOGITS):
        if excess(above) > 0:
            return float(expit(brentq(excess, below, above, xtol=1e-4)))
    return 1.0
