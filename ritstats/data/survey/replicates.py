"""Replicate weights: the variance of an estimate is the spread of its refits."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ..design import Table
from ..frames import as_floats, as_frame, select_columns
from ..messages import check_choice, check_number, list_values, unknown_columns
from ..order import check_order

METHODS = {
    "acs": "successive differences",
    "sdr": "successive differences",
    "brr": "balanced half-samples",
    "fay": "Fay's method",
    "jk1": "jackknife",
    "jk2": "paired jackknife",
    "jkn": "stratified jackknife",
    "bootstrap": "bootstrap",
    "other": "scale as given",
}
_PROBE_ROWS = 5000


@dataclass(frozen=True)
class Replicates:
    """What multiplies each row's weight in each replicate, and how refits give a variance.

    Attributes
    ----------
    factors : array of shape (n_replicates, n)
    scale : array of shape (n_replicates,)
        What multiplies each squared deviation.
    mse : bool
        Whether deviations are from the full sample's estimate, rather than from their own mean.
    """

    factors: Floats
    scale: Floats
    mse: bool
    method: str

    def __len__(self) -> int:
        return len(self.scale)

    @cached_property
    def df(self) -> int:
        """The rank of the weights less one: for a jackknife, the clusters less the strata."""
        for step in (max(self.factors.shape[1] // _PROBE_ROWS, 1), 1):
            part = self.factors[:, ::step]
            values = np.linalg.eigvalsh(part @ part.T)
            rank = int(np.count_nonzero(values > 1e-12 * values[-1]))
            if rank == len(self) or step == 1:
                break
        return rank - 1

    def marks(self, least: float) -> Floats:
        """One number for the rows that are left out together, given about the least factor."""
        marks, low = np.zeros(self.factors.shape[1]), (1 + max(least, 0)) / 2
        draws = np.random.default_rng(0).random(len(self))
        for factor, mark in zip(self.factors, draws, strict=True):
            marks += mark * (factor < low)
            if self.method == "jk2":  # one of each pair is never left out
                marks -= mark * (factor > 1.5)
        return marks

    def deviations(self, changes: Floats) -> Floats:
        """From each refit less the full estimate: rows whose sum of squares is the covariance."""
        centred = changes if self.mse else changes - changes[self.scale > 0].mean(axis=0)
        return (centred.T * np.sqrt(self.scale)).T


def read_scale(method: Any, count: int, scale: Any, rho: Any) -> Floats:
    """What multiplies each replicate's squared deviation."""
    check_choice("replicate_type", method, METHODS)
    if (rho is None) == (method == "fay"):
        raise ValueError(
            'replicate_type="fay" and rho= go together. rho is the Fay coefficient in the '
            "survey's documentation, often 0.5."
        )
    if count < 2:
        raise ValueError(f"A variance needs at least two replicate weights; got {count}.")
    if scale is None:
        if method in ("jkn", "other"):
            raise ValueError(
                f"replicate_type={method!r} needs scale=, which multiplies each replicate's "
                "squared deviation: one number, or one for each replicate. For a jackknife it is "
                "(n - 1) / n, where the replicate's stratum has n clusters."
            )
        if rho is not None and check_number("rho", rho, 0, 1) == 1:
            raise ValueError("rho must be below 1.")
        usual = {"jk1": 1 - 1 / count, "jk2": 1.0, "bootstrap": 1 / (count - 1)}
        usual |= {"acs": 4 / count, "sdr": 4 / count}
        scale = usual.get(method, 1 / (count * (1 - (rho or 0.0)) ** 2))
    scale = as_floats(np.atleast_1d(scale), "scale")
    if len(scale) not in (1, count) or not (np.isfinite(scale) & (scale >= 0)).all():
        raise ValueError(
            f"scale must be one number of at least 0, or one for each of the {count} replicates; "
            f"got {list_values(scale)}."
        )
    return scale * np.ones(count)


def replicate_names(given: Any, table: Table, weights: Any) -> list[Any]:
    """The columns that ``replicate_weights`` names; none if it holds the weights themselves."""
    if not isinstance(given, str):
        is_list = isinstance(given, list | tuple | pd.Index)
        return list(given) if is_list and all(isinstance(each, str) for each in given) else []
    columns = table.need_frame(f"replicate_weights={given!r}").columns
    try:
        pattern = re.compile(rf"(?:{given})\d*")
    except re.error as error:
        raise ValueError(f"replicate_weights is not a regular expression: {error}.") from None
    own = weights if isinstance(weights, str) else getattr(weights, "name", None)
    names = [name for name in columns if pattern.fullmatch(str(name)) and name != own]
    if not names:
        raise unknown_columns([f"{given}1"], columns)
    numbers = {int(end): n for n in names if (end := str(n).removeprefix(given)).isdecimal()}
    strays = [name for number, name in numbers.items() if number > 2 * len(names) + 1]
    rest = sorted(numbers)[: len(numbers) - len(strays)]
    is_run = len(rest) > 1 and rest[0] <= 1 and rest[-1] - rest[0] == len(rest) - 1
    if strays and (is_run or len(strays) <= len(numbers) // 5):
        raise ValueError(
            f"replicate_weights={given!r} also matches {list_values(strays)}, far beyond the "
            "other replicates' numbers. Give the replicates' columns as a list."
        )
    return names


def read_factors(
    given: Any, names: list[Any], table: Table, weight: Floats, kept: Mask, combined: bool
) -> Floats:
    """Each replicate's weights over the full sample's, in memory of their own."""
    if names:
        given = select_columns(table.need_frame("replicate_weights"), names)
    if (frame := as_frame(given)) is not None:
        check_order({"X": table, "replicate_weights": given})
        columns = [column for _, column in frame.items()]
    else:
        columns = list(np.asarray(given).T) if np.ndim(given) == 2 else []
    if not columns or len(columns[0]) != len(table):
        raise ValueError(
            "replicate_weights must be column names, their common prefix, or a table with one "
            f"row for each of the {len(table):,} rows; got shape {np.shape(given)}."
        )
    factors = np.empty((len(columns), len(table)))
    is_weighted = weight > 0
    unused = np.flatnonzero(~is_weighted)
    inverse = np.divide(1, weight, np.zeros(len(weight)), where=is_weighted) if combined else 1.0
    for number, (factor, column) in enumerate(zip(factors, columns, strict=True)):
        name = f"Replicate weight {names[number] if names else number!r}"
        values = as_floats(column, name)
        if not np.isfinite(values.sum()):
            if (wrong := kept & ~np.isfinite(values)).any():
                raise ValueError(
                    f"{name} is missing or infinite in {table.name_rows(wrong)}. A row that a "
                    "replicate leaves out has the weight 0."
                )
            values = np.where(np.isfinite(values), values, 0.0)
        np.multiply(values, inverse, out=factor)
        factor[unused] = 1.0
    probe = np.flatnonzero(kept)[:: max(np.count_nonzero(kept) // _PROBE_ROWS, 1)]
    _check_kind(factors[:, probe].mean(axis=0), weight[probe], combined)
    return factors


def _check_kind(mean_factor: Floats, weight: Floats, combined: bool) -> None:
    """Over the replicates, a row's weight averages about its weight in the full sample."""
    error = np.abs(mean_factor - 1).mean()
    other_reading = mean_factor * weight if combined else mean_factor / weight
    if error > 0.05 and np.abs(other_reading - 1).mean() < error / 2:
        kind = "multipliers of the sampling weights" if combined else "whole weights"
        raise ValueError(f"The replicate weights look like {kind}. Pass combined={not combined}.")
    if not 0.5 < np.median(mean_factor) < 2:
        raise ValueError(
            f"The replicate weights are typically {np.median(mean_factor):.3g} times the sampling "
            "weights, but should be on the same scale. Pass as weights= the full-sample weights "
            "that go with them."
        )
