"""Split the rows of a conformal fit into those that fit and those that calibrate."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..sampling.folds import Units

_FEWEST_UNITS = 19  # that give a finite interval at level 0.9


def draw_calibration(
    units: Units, fraction: float | None, random_state: Any, factors: list[Any]
) -> Floats:
    """The share of each row that is kept for calibration."""
    units.require_two(
        f"This fit calibrates on separate {units.name}",
        "With an estimator fitted elsewhere, pass prefit=True.",
    )
    n = len(units)
    size = round(n * (0.25 if fraction is None else fraction))
    if fraction is None and n >= 2 * _FEWEST_UNITS:
        size = max(size, _FEWEST_UNITS)
    held = units.hold_out(min(max(size, 1), n - 1), np.random.default_rng(random_state))
    for column in factors:
        held = _show_every_level(units, held, pd.factorize(column)[0])
    return held


def _show_every_level(units: Units, held: Floats, codes: Positions) -> Floats:
    """Give back a unit of each level that the fit would not see, and so could not predict."""
    rows = np.flatnonzero((held > 0) & (codes >= 0))
    rows = rows[~np.isin(codes[rows], codes[held < 1])]
    first = rows[np.unique(codes[rows], return_index=True)[1]]
    given_back = np.isin(units.unit, units.unit[first])
    fewer = held - given_back / (units.parts if units.is_table else 1)
    # A column that is new in many rows is text or an identifier, and no factor.
    lost = units.count(held) - units.count(fewer)
    return fewer if lost <= max(units.count(held) / 10, 2) else held


def factor_columns(covariates: Any, formula: str | None) -> list[pd.Series]:
    """The covariates that may be read as factors or indicators."""
    return [
        column
        for name, column in (covariates.items() if isinstance(covariates, pd.DataFrame) else [])
        if pd.api.types.infer_dtype(column) in ("string", "categorical", "boolean")
        or re.search(rf"\bC\(`?{re.escape(str(name))}[`,)]", formula or "")
        or (column.dtype.kind in "fiu" and column.dropna().isin([0, 1]).all())
    ]
