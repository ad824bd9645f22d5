"""The rows that a user holds out for a fit to stop on."""

from collections.abc import Callable
from typing import Any

from .design import Table
from .sample import Recipe, Sample, read_sample


def read_validation(
    data: Any, recipe: Recipe, training_weight: Any, as_table: Callable[[Any], Table]
) -> tuple[Sample, Table]:
    """``validation_data``, read as the training rows were. Weights given by name are read too."""
    parts = data if isinstance(data, tuple | list) else (data,)
    if len(parts) not in ((1,) if recipe.target else (2, 3)):
        form = "a frame" if recipe.target else "a tuple (X, y) or (X, y, weight)"
        raise ValueError(f"validation_data must be {form}.")
    X, y, weight = (*parts, None, None)[:3]
    if weight is None and isinstance(training_weight, str):
        weight = training_weight
    try:
        table = as_table(X)
        held = read_sample(table, y, missing=recipe.missing, sample_weight=weight, like=recipe)
    except ValueError as error:
        raise ValueError(f"In validation_data: {error}") from error
    return held, table
