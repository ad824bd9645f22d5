"""The target, weights and clusters of a fit whose covariates another estimator will read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..data.design import Table
from ..data.design.recipe import look_up
from ..data.intervals import Intervals
from ..data.sample import Sample, read_sample


def read_bare_sample(
    table: Table, target: Intervals, given: Mapping[str, Any], if_missing: str | None
) -> Sample:
    """A sample without covariates, whose ``positions`` are the rows that it keeps.

    ``given`` holds weights and columns of labels, each an array or a column name. Rows that lack a
    value are left out, unless ``if_missing`` is the advice with which to refuse them.
    """
    columns = {name: look_up(table, name, v) for name, v in given.items() if v is not None}
    weights = {name: v for name, v in columns.items() if name.endswith("_weight")}
    labels = {name: v for name, v in columns.items() if name not in weights}
    index = range(len(table)) if table.frame is None else table.frame.index
    bare = Table(pd.DataFrame(index=index))
    sample = read_sample(bare, target, missing="drop", labels=labels, **weights)
    if sample.n_missing and if_missing:
        lacking = {name: pd.Series(column).isna().to_numpy() for name, column in columns.items()}
        what, rows = next(
            item for item in ({"the target": target.missing} | lacking).items() if item[1].any()
        )
        raise ValueError(
            f"Values are missing (NaN): {what} in {table.name_rows(rows)}. Fill them in, or "
            f"{if_missing}."
        )
    return sample
