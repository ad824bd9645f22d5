"""Multiple imputation: draw the parameters, then each y inside its interval."""

from collections.abc import Iterable
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..families.delay_statistics import narrowed
from ..numerics.basis import blocks
from ..progress import progress
from .bounded import CutOff, opened
from .distribution import Distribution, Predictive
from .event_quantities import MeanDelay
from .margins.condensed import as_plain, take
from .quantities import Quantity
from .uncertainty import Asymptotic, Sampled

_LEAST_LEVEL = 2.0**-53


def sample_imputations(
    model: Any, data: Any, y: Any, offset: Any, truncation: Any, count: int, generator: Any
) -> pd.DataFrame:
    table = model._table(data)
    rows = model._rows(table, offset, truncation, as_observed=True)
    inside = model._quantity(table, rows, "impute", y=y)
    found = np.empty((len(rows), count), order="F")
    if len(rows):
        fitted = model._distribution(rows)
        is_uncertain = isinstance(fitted, Asymptotic | Sampled)
        draws: Iterable[Any] = fitted.draws(count, generator) if is_uncertain else repeat(fitted)
        for column, each in zip(progress(range(count), "Imputing"), draws, strict=False):
            level = np.maximum(generator.random(len(rows)), _LEAST_LEVEL)
            ends = inside.lower, inside.upper
            if isinstance(inside, MeanDelay):
                ends = narrowed(each.family, each.loc, each.scale, *ends, inside.width, generator)
            found[:, column] = _quantile_inside(each, *ends, level)
    if (found := rows.spread(found)).shape[0] > len(rows):
        target = model._recipe.read_target(table, y)
        found = np.where((target.lower == target.upper)[:, None], target.lower[:, None], found)
    return pd.DataFrame(
        found, rows.index, pd.RangeIndex(1, count + 1, name="imputation"), copy=False
    )


def _quantile_inside(rows: Predictive, lower: Floats, upper: Floats, level: Floats) -> Floats:
    if type(plain := as_plain(rows)) is Distribution:  # exact however far in a tail
        found, at = lower.copy(), np.flatnonzero(lower < upper)
        for part in (at[rows] for rows in blocks(len(at), 8)):
            inside = Quantity("quantile", level[part], window=(lower[part], upper[part]))
            found[part] = take(plain, part).value(inside)
        return found
    start, stop = (
        opened(lower, upper, rows.low, rows.high) if isinstance(rows, CutOff) else (lower, upper)
    )
    below, within = (
        rows.value(Quantity("probability", lower=a, upper=b))
        for a, b in ((np.full_like(start, -np.inf), start), (start, stop))
    )
    level = np.clip(below + level * within, 1e-300, 1 - _LEAST_LEVEL)
    return np.clip(rows.value(Quantity("quantile", level)), lower, upper)
