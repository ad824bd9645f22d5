"""Where Newton's method starts: from least squares, and under Student's t from a resistant fit."""

import numpy as np

from ...arrays import Floats
from ...families import Bounds
from ...families.normal import Normal
from ..model.objective import Objective, Point
from .newton import maximise

_EPSILON = float(np.finfo(float).eps)


def starting_points(objective: Objective) -> list[Point]:
    """The usual start, then any other that may lead to a different maximum.

    With many rows they are fits to a subsample, where starts that meet become one.
    """
    n, count = len(objective), objective.model.size
    # With 1,600 rows a parameter, two steps on all the rows reach the maximum.
    size = int(np.clip(1600 * count, n / 16, n / 4))
    if size < max(3000, 100 * count):
        return _direct_starts(objective)
    part = objective.subsample(size)
    fits = [maximise(part, each, max_steps=15, rough=True).point for each in starting_points(part)]
    fits[1:] = [other for other in fits[1:] if _apart(fits[0], other)]
    points = [objective.evaluate(fit.theta) for fit in fits]
    # An outlier that the subsample missed can make its fit a very poor start.
    if points[0].is_finite and points[0].value / n > fits[0].value / size - 1:
        return points
    return _direct_starts(objective)


def _apart(one: Point, other: Point) -> bool:
    """Whether two rough fits differ by more than their sampling error."""
    gap = other.theta - one.theta
    with np.errstate(all="ignore"):
        return bool(abs(gap @ (one.hessian @ gap)) > 10 * len(gap))


def _direct_starts(objective: Objective) -> list[Point]:
    bounds = objective.observed.shifted_bounds()
    rows = stand_ins(objective, bounds)
    starts = [_least_squares(objective, bounds, *rows)]
    if not objective.model.family.standard.is_log_concave and rows[2].any():
        starts.append(_trimmed_squares(objective, *rows))
    if (cure := objective.model.cure) is not None and cure.terms is not None:
        starts = _with_cure(objective, bounds, rows, starts[0])
    return [objective.evaluate(theta) for theta in starts]


def _with_cure(objective: Objective, bounds: Bounds, rows: tuple, usual: Floats) -> list[Floats]:
    """Two starts: most of the right-censored rows are cured, or few of them are."""
    (centre, width, weight), is_event = rows, bounds.upper < np.inf
    terms, place, _ = objective.model.predictors[-1]
    assert terms is not None
    censored = np.clip(np.average(~is_event, weights=objective.weight), 0.01, 0.99)
    of_events = bounds._replace(lower=np.where(is_event, bounds.lower, -np.inf))
    early = _least_squares(objective, of_events, centre, width, weight * (is_event + 1e-6))
    for theta, share in [(early, 0.8 * censored), (usual, 0.2 * censored)]:
        logit = np.full(len(objective), np.log(share / (1 - share)))
        theta[place] = terms.gram(None).least_squares(terms.sum_rows(logit))
    return [early, usual]


def least_squares_start(objective: Objective) -> Floats:
    """The usual start, without its evaluation."""
    bounds = objective.observed.shifted_bounds()
    return _least_squares(objective, bounds, *stand_ins(objective, bounds))


def stand_ins(objective: Objective, bounds: Bounds) -> tuple[Floats, Floats, Floats]:
    """Each row's centre or its one finite end, its width, and its weight."""
    end = bounds.nearer_end()
    informed = np.isfinite(end)
    end = np.where(informed, end, 0.0)
    # A code such as 999999999 for an open end must not drag the start with it.
    width = np.minimum(bounds.width, 10 * np.abs(end).mean() or np.inf)
    centre = end + np.where(end == bounds.lower, 0.5, -0.5) * width
    return centre, width, informed * (1.0 if objective.weight is None else objective.weight)


def _regress(objective: Objective, centre: Floats, weight: Floats) -> tuple[Floats, float]:
    """The coefficients of ridge regression, and their penalty."""
    basis = objective.model.location
    ridge = np.full(basis.shape[1], objective.ridge + 1e-12 * len(objective))
    ridge[: basis.intercept] = 1e-12
    if objective.smoothing is not None:
        own = objective.smoothing.strength[
            len(objective.smoothing.strength) - len(basis.penalties) :
        ]
        ridge[basis.penalised] += own @ basis.penalties
    beta = basis.gram(weight).plus_diagonal(ridge).solve(basis.sum_rows(weight * centre))
    return beta, float(ridge @ beta**2)


def _least_squares(
    objective: Objective, bounds: Bounds, centre: Floats, width: Floats, weight: Floats
) -> Floats:
    model, basis = objective.model, objective.model.location
    standard = Normal() if model.family.standard.shapes else model.family.standard
    beta, penalty = _regress(objective, centre, weight)
    loc = basis @ beta
    # Rounding to brackets adds their own variance to that of the centres (Sheppard's correction).
    squares, rounding = weight @ (centre - loc) ** 2 + penalty, weight @ width**2 / 12
    squares = max(squares - rounding, (squares + rounding) / 4)
    # Match the family's own spread and skew, by the quantiles one normal deviation from the middle.
    low, high = standard.quantile(np.array([0.16, 0.84]))
    scale = np.sqrt(squares / max(weight.sum(), _EPSILON)) / min((high - low) / 2, 2) or 1.0
    if standard.steep_tail:
        shift = -scale * (low + high) / 2 * basis.intercept
        beta[: basis.intercept] += shift
        excess = np.max(bounds.lower - loc) - shift
        scale = max(scale, excess / 4)
        if model.held[0] is not None and basis.intercept:
            beta[0] += max(0.0, excess - 4 * np.exp(model.held[0]))
    return _as_theta(objective, beta, float(scale))


def _trimmed_squares(objective: Objective, centre: Floats, width: Floats, weight: Floats) -> Floats:
    """Fit the most central half of the rows, then twice the half that lies nearest the fit.

    Outliers that are far out in the covariates draw least squares to themselves, so residuals alone
    would not find them.
    """
    basis = objective.model.location

    def median(values: Floats) -> Floats:
        if isinstance(values, np.ndarray) and objective.weight is None and weight.all():
            return np.partition(values, (len(values) - 1) // 2, axis=0)[(len(values) - 1) // 2]
        return np.quantile(values, 0.5, axis=0, weights=weight, method="inverted_cdf")

    columns = np.column_stack([basis.dense.X, centre])
    deviation = np.abs(columns - median(columns))
    spread = 1.5 * median(deviation)  # 0 for an indicator, which then does not count
    distance = ((deviation / np.where(spread > 0, spread, np.inf)) ** 2).sum(axis=1)
    distance += basis.dense.squared_norms()
    for _ in range(3):
        # The other half keeps a trace of weight, for the levels that are found only there.
        beta, _ = _regress(
            objective, centre, weight * np.where(distance > median(distance), 1e-8, 1)
        )
        distance = (centre - basis @ beta) ** 2
    scale = np.sqrt(median(distance + width**2 / 12)) / objective.model.family.standard.quantile(
        0.75
    )
    return _as_theta(objective, beta, float(scale) or 1.0)


def _as_theta(objective: Objective, beta: Floats, scale: float) -> Floats:
    model = objective.model
    theta, (location, log_scale, *_) = np.zeros(model.size), model.predictors
    theta[location.place] = beta
    if model.scale is None or model.scale.intercept:
        theta[: model.has_free_scale] = np.log(scale)
    else:
        level = model.scale.sum_rows(model.scale.ones() * np.log(scale))
        theta[log_scale.place] = (
            model.scale.gram(None).plus_diagonal(model.scale.penalised).solve(level)
        )
    for shape, predictor in zip(model.family.shapes, model.shape_predictors, strict=True):
        theta[predictor.place] = shape.coordinate(shape.start)
    return theta
