"""From the held-out rows' losses to means, paired differences and their standard errors."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import FitFailedWarning

from ...arrays import Floats
from ...sampling.folds import Units

_COLUMNS = [
    *("metric", "model", "estimate", "std_error", "reference", "difference"),
    *("difference_std_error", "n_rows", "failed_folds", "error"),
]
_LARGER_IS_BETTER = ("hit_rate", "log_likelihood")
# Each row also trains the fits that score the others. That adds a covariance between folds, of at
# most the rows' own variance. It is slight beside a loss, but not beside a small difference.
_SHARED_TRAINING = np.sqrt(2)


def tabulate(
    by_model: Mapping[str, pd.DataFrame],
    units: Units,
    tests: list[Floats],
    metrics: Mapping[str, Any],
    reference: str | None,
) -> pd.DataFrame:
    """The frame that ``compare`` returns. ``tests`` holds each fold's share of every row."""
    errors = {name: part["error"][part["error"] != ""].tolist() for name, part in by_model.items()}
    _report_failures(errors, len(tests))
    rows = np.concatenate([np.flatnonzero(test) for test in tests])
    shares = np.concatenate([test[test > 0] for test in tests])
    complete = {name: part for name, part in by_model.items() if not errors[name]}
    scored = np.all([part["scored"] for part in complete.values()], axis=0)
    rows, shares = rows[scored], shares[scored]
    times = np.bincount(rows, shares, len(units.unit))
    tested = np.flatnonzero(times)
    units = units.take(tested)
    records = []
    for j, (label, metric) in enumerate(metrics.items()):
        columns = {name: part.get(f"metric {j}") for name, part in complete.items()}
        if metric == "log_likelihood":
            columns = _comparable_likelihoods(complete)
        values = {
            name: np.bincount(rows, shares * column.to_numpy()[scored])[tested] / times[tested]
            for name, column in columns.items()
            if column is not None and column.notna().any()
        }
        means = {name: _mean(each, units) for name, each in values.items()}
        sign = -1 if metric in _LARGER_IS_BETTER else 1
        ranked = sorted(means, key=lambda name: sign * means[name][0])
        base = next(iter(ranked), None) if reference is None else reference
        for name in ranked + [name for name in by_model if errors[name] and ranked]:
            gap, spread = np.nan, np.nan
            if name in values and base in values:
                with np.errstate(invalid="ignore"):
                    gap, spread = _mean(values[name] - values[base], units)
            records.append(
                (
                    *(label, name, *means.get(name, (np.nan, np.nan))),
                    *(base, gap, _SHARED_TRAINING * spread, len(tested)),
                    *(len(errors[name]), next(iter(errors[name]), "")),
                )
            )
    if not records:
        raise ValueError("None of the models has a log-likelihood. Choose other metrics.")
    return pd.DataFrame(records, columns=_COLUMNS)


def _comparable_likelihoods(by_model: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    """Where one model scores an exact value by a probability, all do."""
    parts = {name: part for name, part in by_model.items() if "has_mass" in part}
    has_mass = np.any([part["has_mass"].eq(True) for part in parts.values()], axis=0)
    return {
        name: part["log_likelihood"].mask(has_mass, part["opened"]) for name, part in parts.items()
    }


def _report_failures(errors: Mapping[str, list[str]], n_folds: int) -> None:
    lines = [
        f"{name!r} failed on {len(found)} of {n_folds} folds. {found[0]}"
        for name, found in errors.items()
        if found
    ]
    account = "\n".join([*lines, "Positions in a model's own message count within the fold."])
    if len(lines) == len(errors):
        raise ValueError(f"No model completed every fold.\n{account}")
    if lines:
        warnings.warn(f"Some models have no estimate.\n{account}", FitFailedWarning, 4)


def _mean(values: Floats, units: Units) -> tuple[float, float]:
    """The weighted mean of one value a row, and its standard error over independent units."""
    with np.errstate(invalid="ignore", over="ignore"):  # a log-likelihood can be -inf
        mean = np.average(values, weights=units.weight)
        pulls, times = units.totals(values - mean)
        variance = times @ pulls**2 * len(units) / (len(units) - 1 or np.nan)
    return float(mean), float(np.sqrt(variance) / units.weight.sum())
