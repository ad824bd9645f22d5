"""Fit and query the user's estimators alike, whether ours, wrapped or from elsewhere."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import get_tags

from ..arrays import Floats
from ..base import IntervalRegressor
from ..data.intervals import Intervals
from ..data.messages import describe_rows
from ..prediction.end_brackets import close_open_ends
from ..wrappers.inputs import take
from ..wrappers.pipelines import layers, unwrap

# What a fit without an answer raises. Anything else is a fault of the setup, and stops the run.
NO_ANSWER = (ValueError, ArithmeticError)
# Their regressors take finite numbers. Any other class may know what an infinite end means.
_LIBRARIES_OF_POINTS = ("sklearn", "xgboost", "lightgbm", "catboost")


def any_formula_of(model: Any) -> str | None:
    """The formula of the model, or of the one that it wraps."""
    return next(filter(None, (getattr(each, "formula", None) for _, each in layers(model))), None)


def formula_of(model: Any) -> str | None:
    """That formula, if it names the target."""
    formula = any_formula_of(model)
    return None if formula is None or formula.lstrip().startswith("~") else formula


def drops_missing(model: Any) -> bool:
    """Whether the model, or one that it wraps, has ``missing="drop"``."""
    ours = [each for _, each in layers(model) if isinstance(each, IntervalRegressor)]
    return any(each.missing == "drop" for each in ours)


def check_estimator(name: Any, model: Any) -> None:
    """Refuse what cannot be cloned and fitted, before any work is done."""
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "get_params")):
        raise ValueError(
            f"The model {name!r} must be an estimator, such as rs.LinearRegressor() or "
            f'rs.LikelihoodRegressor("interval(lo, hi) ~ x"); got {model!r:.60}.'
        )


def fitted(model: Any, X: Any, target: Intervals, options: Mapping[str, Any]) -> Any:
    """A fitted copy. A formula reads its own target from ``X``."""
    if formula_of(model):
        return clone(model).fit(X, **options)
    if isinstance(model, IntervalRegressor):
        return clone(model).fit(X, target, **options)
    *_, (_, last) = layers(model)
    if target.exact.all() or type(last).__module__.split(".")[0] not in _LIBRARIES_OF_POINTS:
        labels = target.lower if target.exact.all() else np.array(target)
        return clone(model).fit(X, labels, **options)
    target = close_open_ends(target)
    rows = np.flatnonzero(np.isfinite(target.width))
    labels = np.array(target) if _takes_two_columns(model) else target.midpoint
    return clone(model).fit(take(X, rows), labels[rows], **{k: v[rows] for k, v in options.items()})


def _takes_two_columns(model: Any) -> bool:
    tagged = [each for _, each in layers(model) if hasattr(each, "__sklearn_tags__")]
    return any(get_tags(each).target_tags.multi_output for each in tagged)


def predictions(fit: Any, X: Any) -> Floats:
    """One value a row: the centre, where the model predicts both ends."""
    values, n = np.asarray(fit.predict(X), dtype=float), X.shape[0]
    if values.shape not in [(n,), (n, 1), (n, 2)]:
        raise ValueError(f"It predicts an array of shape {values.shape} for {n:,} rows.")
    return values.reshape(n, -1).mean(axis=1)


def refuse_nan(values: Floats, rows: Any, what: str = "prediction") -> None:
    """Raise where a value is missing. ``rows`` holds the positions by which the user knows them."""
    if (wrong := np.isnan(values)).any():
        raise ValueError(f"The {what} is NaN in {describe_rows(np.sort(rows[wrong]))}.")


def log_likelihoods(
    fit: Any, X: Any, target: Intervals, extremes: tuple[float, float]
) -> dict[str, Any]:
    """Each row's log-likelihood, in columns; none for a model that has no likelihood.

    A fit with ``bounds_`` gives an exact value there a probability, which other models' densities
    cannot be set against. "has_mass" marks those rows, and "opened" scores an exact value at one of
    the data's ``extremes`` as the half-line beyond it, to which every model gives a probability.
    """
    if not hasattr((inner := unwrap(fit)).estimator, "log_likelihood"):
        return {}
    X, fit = inner.transform(X), inner.estimator
    values = opened = fit.log_likelihood(X, target)
    least, most = (target.exact & (target.lower == end) for end in extremes)
    if (least | most).any():
        ends = np.where(least, -np.inf, target.lower), np.where(most, np.inf, target.upper)
        opened = fit.log_likelihood(X, Intervals(*ends))
    has_mass = (least | most) & np.isin(target.lower, getattr(fit, "bounds_", []))
    return {"log_likelihood": values, "opened": opened, "has_mass": has_mass}
