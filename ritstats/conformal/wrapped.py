"""What to give an estimator of any kind, and how to get a band from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from ..arrays import Floats
from ..base import IntervalRegressor
from ..data.design import Table
from ..data.design.recipe import target_of
from ..data.frames import as_floats
from ..data.intervals import Intervals
from ..data.sample import Recipe


def _layers(estimator: Any) -> Iterator[Any]:
    """The estimator, and those inside it that a pipeline or a search ends in."""
    while estimator is not None:
        yield estimator
        if isinstance(estimator, Pipeline):
            estimator = estimator[-1]
        elif isinstance(estimator, IntervalRegressor):
            return
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            estimator = vars(estimator).get("estimator")


def interval_model(estimator: Any) -> IntervalRegressor | None:
    """The ritstats estimator that receives the target, if there is one."""
    *_, last = _layers(estimator)
    return last if isinstance(last, IntervalRegressor) else None


def formula_of(estimator: Any) -> str | None:
    """The formula that names the target, if there is one."""
    return getattr(interval_model(estimator), "formula", None)


def stand_in_values(target: Intervals) -> Floats:
    """For a regressor of plain numbers: the midpoint, or the only finite end, or else NaN."""
    lower, upper = (np.where(np.isinf(end), np.nan, end) for end in (target.lower, target.upper))
    return np.where(np.isnan(target.midpoint), np.fmax(lower, upper), target.midpoint)


def route(estimator: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Weights and clusters under the names that the estimator's ``fit`` takes them by."""
    prefix = ""
    for layer in _layers(estimator):
        prefix += f"{layer.steps[-1][0]}__" if isinstance(layer, Pipeline) else ""
        accepted = signature(layer.fit).parameters
        if "sample_weight" in accepted:
            break
    routed = {}
    for name, value in given.items():
        if name == "cluster" and name not in accepted:
            continue  # the split has honoured them
        if name not in accepted and "sample_weight" not in accepted:
            raise ValueError(
                f"{type(layer).__name__}.fit takes no weights. Use an estimator that does, or fit "
                f"it on other rows and pass prefit=True: then {name} weighs the calibration alone."
            )
        routed[prefix + (name if name in accepted else "sample_weight")] = value
    return routed


def predict_point(estimator: Any, X: Any) -> Floats:
    """The estimator's predictions, one a row."""
    prediction = np.asarray(estimator.predict(X))
    column = prediction[:, 0] if prediction.shape[1:] == (1,) else prediction
    return as_floats(column, "The estimator's prediction")


def predict_quantiles(estimator: Any, X: Any, q: Floats) -> Floats:
    """The (n, len(q)) quantiles. An AttributeError or ValueError says that it has none."""
    for layer in _layers(estimator):
        if isinstance(layer, Pipeline) and len(layer) > 1:
            X = layer[:-1].transform(X)
        elif hasattr(layer, "predict_quantile"):
            break
    return np.asarray(layer.predict_quantile(X, q), float)


def target_reader(table: Table, y: Any, formula: str | None, model: Any) -> Recipe:
    """A recipe for the target alone. The estimator has its own for the covariates."""
    target = None
    if formula is not None:
        # A fitted estimator knows the typed brackets beside which new ones are to be read.
        target = getattr(getattr(model, "_recipe", None), "target", None)
        target = target or target_of(formula, table.need_frame("A formula"))
        if target is not None and y is not None:
            raise ValueError("The formula names the target, so call fit(data) without y.")
    no_design: Any = None
    return Recipe(no_design, target, {}, getattr(model, "missing", "raise"))


def read_whole(estimator: Any, X: Any, y: Any, given: dict[str, Any]) -> tuple[Any, dict[str, str]]:
    """Have one of our estimators of tables check all rows, so that its errors name the user's.

    Returns the sample that it would fit, or None for any other estimator, and its facts.
    """
    reads_tables = isinstance(estimator, IntervalRegressor) and hasattr(estimator, "formula")
    if reads_tables and hasattr(estimator, "backbone"):
        from ..deep.settings import read_backbone

        reads_tables = read_backbone(estimator.backbone).tabular and getattr(X, "ndim", 0) == 2
    if not reads_tables:
        formula = formula_of(estimator)
        return None, {} if formula is None else {"Formula": " ".join(formula.split())}
    reader, weights = clone(estimator), dict(given)
    labels = {"cluster": weights.pop("cluster", None), "group": getattr(estimator, "group", None)}
    with reader._fitting(X, y, **weights, labels=labels) as sample:
        return sample, reader.data_facts_


@contextmanager
def seeing_a_part() -> Iterator[None]:
    """Say that the positions in the estimator's errors are not the user's."""
    try:
        yield
    except ValueError as error:
        error.add_note(
            "The estimator was given part of the rows, so any positions in its message count "
            "within that part. Index labels are yours."
        )
        raise
