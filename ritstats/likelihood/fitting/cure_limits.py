"""Cure shares that run to 0 or to 1.

A share of 0 is an answer: those rows are fitted without one. A share of 1 means that some rows had
no events to learn from, and is treated like any other infinite coefficient.
"""

from dataclasses import replace

import numpy as np

from ...arrays import Floats, Mask
from ...data.messages import list_values
from ...data.sample import Sample
from ...numerics.separation import Separation, find_separation
from ...numerics.terms import Terms
from ..model.cure import CureLogit, cure_names
from ..model.objective import Objective, Point
from . import newton
from .estimate import Estimate, Settings
from .existence import NoMaximumError
from .newton import Search
from .separation import Limit

_FAR = 10.0  # a logit beyond which a share may be on its way to 0 or 1
_TIE = 1e-6


def without_events(sample: Sample, settings: Settings, objective: Objective) -> Objective:
    """The objective with a share of 1 where nobody has the event, if the user asked for that."""
    cure, (bounds, window, _) = objective.model.cure, objective.observed
    if cure is None or cure.terms is None or cure.limits:
        return objective
    informs = objective.observed.finite_ends()[0] | (bounds.upper < np.inf)
    informs &= window is None or window.upper == np.inf
    if not informs.any():
        raise NoMaximumError(
            "The cure share is not identified: every row is truncated on the right, so nobody who "
            "was cured could be in the data",
            "Leave out cure_formula; the fit then describes those who have the event.",
        )
    found = find_separation(cure.terms, informs, informs & (bounds.upper < np.inf))
    if found is None:
        return objective
    objective = _at_limit(sample, objective, found)
    if settings.on_separation == "raise" and objective.model.cure is not None:
        raise _no_events(sample, objective.model.cure)
    return objective


def climb(
    sample: Sample, settings: Settings, objective: Objective, starts: list[Point]
) -> tuple[Objective, Search]:
    """The highest of the searches from these starts, each followed to any limit of the share."""
    found: list[tuple[Objective, Search]] = []
    for start in starts:
        own, search = objective, newton.maximise(objective, start, max_steps=20)
        for max_steps in (20, 40, 80):
            own, search = settle(sample, own, search)
            search = newton.resume(own, search, max_steps)
        found.append(settle(sample, own, search))

    def singles_out(own: Objective) -> bool:
        """Whether the search itself found censored rows that a covariate sets apart as cured."""
        known = (getattr(each.model.cure, "known", 0.0) for each in (own, objective))
        return bool(np.any((next(known) == np.inf) & (next(known) != np.inf)))

    def rank(each: tuple[Objective, Search]) -> tuple[bool, float]:
        # In a small sample some threshold nearly always does that, so a regular maximum is better.
        value, is_converged = each[1].point.value, each[1].status == "converged"
        return not singles_out(each[0]), np.nan_to_num(value, nan=-np.inf) + _TIE * is_converged

    best, search = max(found, key=rank)
    if best.model.cure is not None and singles_out(best) and settings.on_separation == "raise":
        raise NoMaximumError(
            "The likelihood has no maximum: a threshold on the terms of cure_formula sets apart "
            f"{name_group(sample, best.model.cure.known == np.inf)}, in which nobody has the "
            "event, so the cure share runs to 1 there",
            "The data are too few for this cure_formula. Simplify it, or use BayesianRegressor.",
            "separation",
        )
    return best, search


def settle(sample: Sample, objective: Objective, search: Search) -> tuple[Objective, Search]:
    """The fit at the limit to which the shares are running, if it is no worse than the search."""
    model, (theta, value, gradient, _) = objective.model, search.point
    if search.status == "converged" or model.cure is None or model.cure.terms is None:
        return objective, search
    basis, (location, *_, cure) = model.cure.terms, model.predictors
    logit = cure.at(theta)
    is_free = np.isfinite(logit)
    found = find_separation(basis, is_free & (logit > -_FAR), is_free & (logit < _FAR))
    if found is None or not found.rows.any() or gradient[cure.place] @ found.direction < -_TIE:
        return objective, search
    limit = _at_limit(sample, objective, found)
    assert limit.model.cure is not None
    rest = is_free & ~found.rows
    own = _coordinates(limit.model.cure.terms, np.where(rest, logit, 0.0), rest)
    start = limit.evaluate(np.concatenate([theta[: cure.place.start], own, theta[location.place]]))
    if not start.is_finite:
        return objective, search
    refit = newton.maximise(limit, start, max_steps=20)
    if refit.point.value < value - _TIE:
        return objective, search
    return settle(sample, limit, replace(refit, n_steps=search.n_steps + refit.n_steps))


def _coordinates(basis: Terms | None, values: Floats, rows: Mask) -> Floats:
    """Those that give these values in these rows."""
    return (
        np.zeros(0)
        if basis is None
        else basis.gram(rows.astype(float)).solve(basis.sum_rows(values))
    )


def _at_limit(sample: Sample, objective: Objective, found: Separation) -> Objective:
    assert objective.model.cure is not None
    basis, limits = objective.model.cure.terms, objective.model.cure.limits
    assert basis is not None
    # Of the directions that lead there, take one that moves the rows alike, so that new rows do.
    moves, signs = (basis @ found.free)[found.rows], np.sign(basis @ found.direction)[found.rows]
    even = np.linalg.lstsq(moves, signs)[0]
    if (signs * (moves @ even) > 1e-3).all():
        found = replace(found, direction=found.free @ even)
    cure = CureLogit.build(sample, (*limits, Limit.of(sample, basis, found)))
    return replace(objective, model=replace(objective.model, cure=cure))


def _no_events(sample: Sample, cure: CureLogit) -> NoMaximumError:
    terms = list_values(np.array(cure_names(sample))[cure.infinite != 0].tolist())
    if (certain := cure.known == np.inf).any():
        cause = (
            f"nobody has the event in {name_group(sample, certain)}, so their cure share runs to 1"
        )
    else:
        cause = f"{name_group(sample, cure.known != 0)} say nothing about the cure share"
    return NoMaximumError(
        f"There is no finite estimate for {terms}: {cause}",
        'Merge or remove the term, pass on_separation="limit" to estimate the others, or use '
        "BayesianRegressor.",
        "separation",
    )


def name_group(sample: Sample, rows: Mask) -> str:
    """Some rows, by their levels if they have some to themselves."""
    if rows.all():
        return "all rows"
    levels, named = sample.name_levels(rows), sample.name_rows(rows)
    return f"the rows with {list_values(levels)} ({named})" if levels else named


def describe_cure_limits(estimate: Estimate) -> str:
    """Where the share has run to 0 or 1, for a summary."""
    if (cure := estimate.model.cure) is None or not cure.limits:
        return ""
    sample, notes = estimate.whole_sample, []
    known = cure.on(sample.matrices["cure"]).known
    if (none := known == -np.inf).any():
        notes.append(
            f"The likelihood is highest with a cure share of 0 in {name_group(sample, none)}: "
            "the data show no plateau there. That is the fit reported, and its standard errors "
            "take that share as known, so they may be too small. predict_cure(X, 0.95) shows how "
            "large it could be, and BayesianRegressor includes that uncertainty everywhere."
        )
    if (every := known == np.inf).any():
        notes.append(f"Nobody has the event in {name_group(sample, every)}, whose cure share is 1.")
    return " ".join(notes)
