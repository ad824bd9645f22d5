"""From the rows of a column to its distinct labels, with what pandas knows about them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from ..codes import refuse_ordered_codes, refuse_run_of_codes, value_labels_of
from ..messages import describe_rows
from .dilution import refuse_unread_series
from .labels import Labels, Options
from .legend import Legend
from .reader import read_beside, read_labels


def read_column(
    column: pd.Series, arguments: Mapping[str, Any], fitted: Legend | None = None
) -> tuple[Floats, Positions, Legend]:
    """The bounds of the distinct labels, each row's label among them, and the legend.

    A missing row has the label -1. ``fitted`` is the legend of the rows that a model was fitted to.
    """
    options = Options.read(**arguments)
    codes, distinct = pd.factorize(column)
    is_numeric = distinct.dtype.kind in "fiu"
    value_labels = value_labels_of(column)
    categories = list(column.cat.categories) if column.dtype == "category" else []
    labels = Labels(
        values=np.asarray(distinct, dtype=None if is_numeric else object),
        counts=np.bincount(codes + 1, minlength=len(distinct) + 1)[1:],
        value_labels=value_labels,
        is_coded=bool(value_labels or categories),
        name_rows=lambda members: describe_rows(np.isin(codes, members), column.index),
    )
    if fitted is not None:
        return read_beside(labels, options, fitted), codes, fitted
    # A rung that nobody chose still shows what the others mean, unless it is itself the trouble.
    declared = labels.beside([*categories, *value_labels]) if labels.is_coded else labels
    if value_labels and not labels.is_number.any():  # pandas has put the labels in their place
        declared = replace(labels, value_labels={}).beside([*categories, *value_labels.values()])
    found = None
    if len(declared) > len(labels):
        with suppress(ValueError):
            found = read_labels(declared, options)
    bounds, legend = found or read_labels(labels, options)
    lower, upper = bounds = bounds[:, : len(labels)]
    if value_labels or arguments.get("labels") is not None:  # their meaning is given
        return bounds, codes, legend
    if not (lower < upper).any():
        is_present = ~np.isnan(lower)
        refuse_ordered_codes(column)
        refuse_run_of_codes(lower[is_present], labels.counts[is_present])
    if options.dilution is None:
        refuse_unread_series(labels, bounds)
    return bounds, codes, legend
