"""What the intervals alone say about least-squares coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from ..data.ranges import as_bounds
from ..data.sample import read_sample
from ..numerics.basis import Basis, blocks


def identified_set(
    X: Any,
    y: Any,
    bounds: Any = None,
    *,
    sample_weight: Any = None,
    fit_intercept: bool = True,
    missing: str = "raise",
) -> pd.DataFrame:
    """The range of each least-squares coefficient over all outcomes inside their intervals.

    It assumes nothing about where an outcome lies in its interval (Beresteanu and Molinari 2008).
    Each bound is reached by some choice of outcomes. The bounds describe this sample, and include
    no sampling error.

    Parameters
    ----------
    X, y
        Covariates and target, as for ``fit``; or a formula and its data frame.
    bounds : (float, float), optional
        The least and greatest possible outcome. Left- and right-censored rows need it.
    sample_weight : array or column name, optional
        The weights of the least-squares fit.
    fit_intercept : bool
    missing : {"raise", "drop"}

    Returns
    -------
    DataFrame
        The columns ``lower`` and ``upper``, by term. ``attrs["n_dropped"]`` counts the rows that
        ``missing="drop"`` left out.

    Examples
    --------
    >>> identified_set([[0], [1]], [[0, 1], [2, 4]]).round(10)
               lower  upper
    Intercept    0.0    1.0
    x0           1.0    4.0
    """
    formula, X, y = (X, y, None) if isinstance(X, str) else (None, X, y)
    options = {"fit_intercept": fit_intercept, "missing": missing, "sample_weight": sample_weight}
    sample = read_sample(X, y, formula=formula, **options)
    least, greatest = as_bounds(bounds)
    lower, upper = np.maximum(sample.target.lower, least), np.minimum(sample.target.upper, greatest)
    if (outside := lower > upper).any():
        raise ValueError(
            f"The interval lies outside bounds={bounds!r} in {sample.name_rows(outside)}. Widen "
            "the bounds."
        )
    if (is_open := np.isinf(upper - lower)).any():
        raise ValueError(
            f"An open end, as in {sample.name_rows(is_open)}, leaves the coefficients unbounded. "
            "Give the least and greatest possible outcome as bounds=(low, high)."
        )
    design, offset = sample.design, sample.numbers.get("offset", 0.0)
    lower, upper = lower - offset, upper - offset
    basis = Basis(sample.X, sample.weight, design.intercept, design.columns)
    weight = sample.row_weights
    to_coefficients = np.linalg.solve(basis.gram(sample.weight), basis.transform.T)
    origin = lower[0] if design.intercept else 0.0
    centre = basis.sum_rows(weight * ((lower - origin) + (upper - origin)) / 2) @ to_coefficients
    centre[0] += origin
    radius = weight * (upper - lower) / 2
    reach = sum(
        radius[rows] @ np.abs(basis[rows] @ to_coefficients) for rows in blocks(*basis.shape)
    )
    limits = pd.DataFrame({"lower": centre - reach, "upper": centre + reach}, index=design.terms)
    limits.attrs["n_dropped"] = sample.n_missing
    return limits
