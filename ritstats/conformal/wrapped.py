"""What to give an estimator of any kind, and how to get a band from it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..arrays import Floats
from ..base import IntervalRegressor
from ..data.design import Table
from ..data.design.recipe import target_of
from ..data.frames import as_floats
from ..data.sample import Recipe
from ..wrappers.pipelines import fit_keyword, is_ours, layers, unwrap


def interval_model(estimator: Any) -> IntervalRegressor | None:
    """The ritstats estimator that receives the target, if there is one."""
    return next((each for _, each in layers(estimator) if is_ours(each)), None)


def route(estimator: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Weights and clusters under the names that the estimator's ``fit`` takes them by."""
    keywords = {name: fit_keyword(estimator, name) for name in given}
    for name, keyword in keywords.items():
        if keyword is None and name != "cluster":  # the split has honoured the clusters
            raise ValueError(
                f"{type(unwrap(estimator).estimator).__name__}.fit takes no weights. Use an "
                "estimator that does, or fit it on other rows and pass prefit=True: then "
                f"{name} weighs the calibration alone."
            )
    return {keyword: given[name] for name, keyword in keywords.items() if keyword}


def predict_point(estimator: Any, X: Any) -> Floats:
    """The estimator's predictions, one a row."""
    prediction = np.asarray(estimator.predict(X))
    column = prediction[:, 0] if prediction.shape[1:] == (1,) else prediction
    return as_floats(column, "The estimator's prediction")


def predict_quantiles(estimator: Any, X: Any, q: Floats) -> Floats:
    """The (n, len(q)) quantiles. An AttributeError or ValueError says that it has none."""
    inner = unwrap(estimator)
    return np.asarray(inner.estimator.predict_quantile(inner.transform(X), q), float)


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
