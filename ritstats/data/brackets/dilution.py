"""Read the steps of a dilution series, such as minimum inhibitory concentrations."""

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from .labels import Labels
from .typed import Typed

_ROUNDING = 0.05  # 0.06 and 0.12 are 4% from 1/16 and 1/8
_FEWEST_ROWS, _MOST_TRIED = 5, 20


def refuse_titres(labels: Labels) -> None:
    """In 1/40, 1/80, 1/160 it is the second number that varies, so it is no second drug."""
    texts = pd.Series(labels.values[~labels.is_number], dtype=object).astype(str).str[:100]
    parts = texts.str.extract(r"([\d.,]+) ?/ ?([\d.,]+)").dropna()
    if parts[0].nunique() == 1 and parts[1].nunique() > 1:
        raise ValueError(
            "These look like titres, not drug combinations: "
            f"{labels.describe(np.flatnonzero(~labels.is_number)[parts.index])}. Give their "
            "bounds as two columns, or in labels=."
        )


def refuse_unread_series(labels: Labels, bounds: Floats) -> None:
    """Among <=2, 4, 8 and >8, the 4 and the 8 are hardly exact values."""
    lower, upper = bounds
    plain, is_open = np.flatnonzero(lower == upper), np.isinf(bounds).any(axis=0)
    if len(plain) < 2 or not is_open.any() or ((lower < upper) & ~is_open).any():
        return
    ends = bounds[np.isfinite(bounds)]
    # Small counts, such as 1, 2 and 4+, double too, and so may a few measurements.
    if ends.min() <= 0 or set(lower[plain]) == {1, 2} or labels.counts[plain].sum() < _FEWEST_ROWS:
        return
    is_step = ~np.isnan(_on_series(lower[plain], 1, 2)[1])
    is_nearly = is_step.sum() > 3 and np.average(is_step, weights=labels.counts[plain]) > 0.9
    if is_nearly or not np.isnan(_on_series(ends, 1, 2)[1]).any():
        raise ValueError(
            f"The values double, as in a dilution test: {labels.describe(plain)}. Pass dilution=2 "
            "to read each as the interval from the step below. If they are exact, pass "
            f"{labels.argument(plain[:1], bounds)}."
        )


def read_steps(typed: Typed, table: Floats, dilution: float) -> Floats:
    """A reading of 8, alone or as ">= 8", says that growth went on at the step below."""
    table, is_free = table.copy(), ~typed.is_given
    at_least = [g for g in typed.groups if g.wording.high is None and g.wording.closed == "left"]
    stepped = ((table[0] == table[1]) | typed.mask(at_least)) & is_free
    if (wrong := is_free & ((stepped & (table[0] <= 0)) | (table[1] <= 0))).any():
        raise ValueError(
            f"A concentration must be positive; got {typed.labels.describe(wrong)}. Correct "
            "these, or list them in na_values=."
        )
    ends = table[:2]
    on_scale = np.isfinite(ends) & (ends > 0) & is_free
    if not on_scale.any():
        return table
    # The series runs through 1, unless another fits more: a stray code can lend it one value.
    values = ends[on_scale]
    series = [
        _on_series(values, each, dilution) for each in (1, *np.unique(values)[::-1][:_MOST_TRIED])
    ]
    misses = [len(np.unique(values[np.isnan(steps)])) for _, steps in series]
    n_powers = np.isin(dilution ** np.arange(-3.0, 11), values).sum()
    is_near = misses[0] < len(np.unique(values)) and misses[0] <= min(misses) + 1
    is_firm = is_near or (min(misses) > 0 and n_powers > 2)
    start, steps = series[0 if is_firm else np.argmin(misses)]
    place = np.full(ends.shape, np.nan)
    place[on_scale] = steps
    with np.errstate(all="ignore"):  # a step may be rounded or cut to one digit, as 1/64 to 0.02
        above = np.ceil(np.log((table[0] - table[2] / 2) / start) / np.log(dilution))
        is_rough = start * dilution**above < table[0] + table[2]
    is_rough &= (table[0] < 0.1) & (table[0] < 10 * table[2])
    if len(members := typed.labels.in_use(stepped & np.isnan(place[0]) & ~is_rough)):
        raise _off_series(typed.labels, members, table, start, dilution)
    place[0] -= stepped
    ends[0, stepped] /= dilution
    table[:2] = np.where(np.isnan(place), ends, _concentration(start, dilution, place))
    return table


def _off_series(
    labels: Labels, members: Positions, table: Floats, start: float, dilution: float
) -> ValueError:
    """Half steps are rounded up, as laboratories do. Kept apart, they would bias the others."""
    step = np.ceil(np.log(table[0] / start) / np.log(dilution))
    rounded = _concentration(start, dilution, np.array([step - 1, step]))
    rounded[1, table[1] == np.inf] = np.inf
    own = np.array([table[0] / dilution, table[1]])
    return ValueError(
        f"These are not steps of the {dilution:g}-fold series through {start:g}: "
        f"{labels.describe(members)}. List codes in na_values=. For the half steps of a gradient "
        f"strip, pass {labels.argument(members, rounded)}. For the steps of another series, pass "
        f"{labels.argument(members, own)}."
    )


def _on_series(values: Floats, start: float, dilution: float) -> tuple[float, Floats]:
    """Each value's step from ``start``; NaN unless it is on the series or rounded from it."""
    steps = np.round((np.log(values) - np.log(start)) / np.log(dilution))
    true = _concentration(start, dilution, steps)
    error = np.abs(values / true - 1)
    # A whole concentration is never rounded.
    return start, np.where(
        error <= np.where(true == np.round(true), 1e-9, _ROUNDING), steps, np.nan
    )


def _concentration(start: float, dilution: float, steps: Floats) -> Floats:
    factor = float(dilution) ** np.abs(steps)
    return np.where(steps < 0, start / factor, start * factor)
