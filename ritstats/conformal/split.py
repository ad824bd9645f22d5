"""The rows that a conformal fit is given, and their split into fitting and calibration."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing, indexable  # both are documented as public

from ..arrays import Floats, Mask, Positions
from ..data.design import Table
from ..data.frames import as_factor, as_frame, select_columns
from ..data.intervals import Intervals
from ..data.messages import describe_rows
from ..data.sample import Sample, covariates_recur, read_weight

_FEWEST_UNITS = 19  # that give a finite interval at level 0.9


@dataclass(frozen=True)
class Inputs:
    """Covariates of any kind: a table, images, texts or a sparse matrix."""

    data: Any

    @classmethod
    def read(cls, X: Any) -> "Inputs":
        if X is None or np.isscalar(X):
            raise ValueError(f"X must hold one entry for each row; got {X!r}.")
        frame = as_frame(X)
        return cls(indexable(X)[0] if frame is None else frame)

    @property
    def frame(self) -> pd.DataFrame | None:
        return self.data if isinstance(self.data, pd.DataFrame) else None

    @property
    def table(self) -> Table:
        """The frame, or a table of as many rows, by which to read and name other columns."""
        if self.frame is not None:
            return Table(self.frame)
        n_rows = self.data.shape[0] if hasattr(self.data, "shape") else len(self.data)
        return Table(np.empty((n_rows, 0)))

    def take(self, rows: Mask) -> Any:
        return self.data if rows.all() else _safe_indexing(self.data, np.flatnonzero(rows))


@dataclass(frozen=True)
class Units:
    """What is drawn independently: clusters, rows, or the copies that counts stand for.

    ``weight`` is 0 in rows to leave out, and ``unit`` numbers each row's cluster or the row itself.
    """

    weight: Floats
    unit: Positions
    cluster: pd.Categorical | None
    by_copy: bool

    @classmethod
    def read(
        cls, table: Table, target: Intervals, given: dict[str, Any], missing: str | None
    ) -> "Units":
        """Check the target, and the weights and clusters in ``given``, for missing values."""
        if "sample_weight" in given and "survey_weight" in given:
            raise ValueError("Give sample_weight (counts) or survey_weight, not both.")
        weight, lacking = np.ones(len(table)), {"the target": target.missing}
        unit, cluster = np.arange(len(table)), None
        for name, value in given.items():
            if name != "cluster":
                weight = read_weight(table, value, name)
                lacking[name] = np.isnan(weight)
                continue
            if isinstance(value, str):
                value = select_columns(table.need_frame(f"cluster={value!r}"), [value])[value]
            if len(cluster := as_factor(value, name)) != len(table):
                raise ValueError(
                    f"cluster has {len(cluster)} rows, but the data have {len(table)}."
                )
            unit, lacking[name] = np.maximum(cluster.codes, 0).astype(np.intp), cluster.codes < 0
        for what, rows in lacking.items():
            if rows.any() and missing != "drop":
                way_out = 'give the estimator missing="drop"' if missing else "leave those rows out"
                raise ValueError(
                    f"Values are missing (NaN): {what} in {table.name_rows(rows)}. Fill them in, "
                    f"or {way_out}."
                )
            weight = np.where(rows, 0, weight)
        counted = "sample_weight" in given
        if counted and (broken := weight % 1 > 0).any():
            raise ValueError(
                f"sample_weight counts copies of a row, but is not whole in "
                f"{describe_rows(broken)}. Pass sampling weights as survey_weight."
            )
        return cls(weight, unit, cluster, counted and cluster is None)

    def among(self, kept: Positions | None) -> "Units":
        """The same units, with only the rows ``kept``; None is all."""
        if kept is None:
            return self
        return replace(self, weight=self.weight * np.isin(np.arange(len(self.weight)), kept))

    def for_split(self, inputs: Inputs, sample: Sample | None) -> "Units":
        """The same units, with a row's copies together unless the data are a frequency table."""
        if not self.by_copy:
            return self
        if sample is not None:
            return replace(self, by_copy=sample.is_frequency_table)
        X = inputs.data
        is_table = inputs.frame is not None or (isinstance(X, np.ndarray) and X.ndim == 2)
        return replace(self, by_copy=is_table and covariates_recur(X, self.weight))

    @property
    def name(self) -> str:
        return "rows" if self.cluster is None else "clusters"

    @property
    def heaviest(self) -> float:
        """The most that one unit weighs."""
        return 1.0 if self.by_copy else float(np.bincount(self.unit, self.weight).max())

    def count(self, weight: Floats) -> int:
        """The number of units in a part of the data."""
        return int(
            weight.sum() if self.by_copy else np.count_nonzero(np.bincount(self.unit, weight))
        )

    def hold_out(self, fraction: float | None, random_state: Any, factors: list[Any]) -> Floats:
        """The weight of each row that is kept for calibration."""
        n = self.count(self.weight)
        if n < 2:
            raise ValueError(
                f"Fitting and calibration need separate {self.name}, so at least 2 "
                f"(n_samples = {n}). With an estimator fitted elsewhere, pass prefit=True."
            )
        size = round(n * (0.25 if fraction is None else fraction))
        if fraction is None and n >= 2 * _FEWEST_UNITS:
            size = max(size, _FEWEST_UNITS)
        size, generator = min(max(size, 1), n - 1), np.random.default_rng(random_state)
        present, held = self.weight > 0, np.zeros(len(self.weight))
        counts = self.weight[present].astype(np.int64)
        if self.by_copy and n < 10**9:  # NumPy's limit for drawing an exact number of copies
            held[present] = generator.multivariate_hypergeometric(counts, size)
        elif self.by_copy:
            held[present] = generator.binomial(counts, size / n)
        else:
            chosen = generator.choice(np.unique(self.unit[present]), size, replace=False)
            held = self.weight * np.isin(self.unit, chosen)
        for column in factors:
            held = self._show_every_level(held, pd.factorize(column)[0])
        return held

    def _show_every_level(self, held: Floats, codes: Positions) -> Floats:
        """Give back a unit of each level that the fit would not see, and so could not predict."""
        rows = np.flatnonzero((held > 0) & (codes >= 0))
        rows = rows[~np.isin(codes[rows], codes[self.weight > held])]
        first = rows[np.unique(codes[rows], return_index=True)[1]]
        given_back = np.isin(self.unit, self.unit[first])
        fewer = held - given_back if self.by_copy else held * ~given_back
        # A column that is new in many rows is text or an identifier, and no factor.
        lost = self.count(held) - self.count(fewer)
        return fewer if lost <= max(self.count(held) / 10, 2) else held


def factor_columns(frame: pd.DataFrame | None, formula: str | None) -> list[pd.Series]:
    """The covariates that may be read as factors or indicators."""
    if frame is None:
        return []
    names, code = list(frame.columns), ""
    if formula is not None:
        from ..data.design.parsing import factors_of, parse, variables_of

        side = parse(formula, frame.columns).rhs
        if isinstance(side, tuple):  # parts split by |, which the estimator will refuse
            return []
        names = variables_of(side, frame.columns)
        code = " ".join(factor.expr for factor in factors_of(side))
    return [
        column
        for name, column in frame.items()
        if name in names
        and (
            pd.api.types.infer_dtype(column) in ("string", "categorical", "boolean")
            or re.search(rf"\bC\(`?{re.escape(str(name))}[`,)]", code)
            or (column.dtype.kind in "fiu" and column.dropna().isin([0, 1]).all())
        )
    ]
