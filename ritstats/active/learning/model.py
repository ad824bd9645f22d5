"""A user's regressor on the pool: what it is given, for scikit-learn and ritstats alike."""

import re
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Positions
from ...data.design import Table
from ...data.intervals import Intervals
from ...data.messages import list_values
from ...data.sample import read_sample
from ...wrappers.pipelines import is_ours, layers, unwrap
from ..features import as_matrix, index_of, read_table, standardized
from .basis import Basis
from .working_model import WorkingModel, fit_working_model

_TARGET = re.compile(r"\s*(?:interval\(\s*(\w+)\s*,\s*(\w+)\s*\)|(\w+))\s*~")


class PoolModel:
    """Fits copies of an estimator to rows of the pool."""

    def __init__(self, estimator: Any, X: Any) -> None:
        methods = "fit", "predict", "get_params"
        if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in methods):
            raise TypeError(
                "estimator must be a scikit-learn or ritstats regressor, such as Ridge() or "
                f"rs.LinearRegressor(); got {type(estimator).__name__}. The pool comes second."
            )
        parts = [estimator, *estimator.get_params().values()]
        self.estimator = deepcopy(estimator)
        self.takes_intervals = any(map(is_ours, parts))
        pipeline = any(hasattr(part, "steps") for part in parts)
        # A wrapper such as a grid search hands the frame on to the estimator with the formula.
        formulas = (getattr(part, "formula", None) for part in parts)
        self.formula = None if pipeline else next(filter(None, formulas), None)
        self.targets = _target_columns(self.formula)
        given = read_table(X, spread=False)
        if self.targets:
            frame = given.need_frame("A formula")
            _refuse_filled_targets(frame, self.targets)
            given = Table(frame.drop(columns=self.targets, errors="ignore"))
        # A copy, so that later edits to the user's data cannot move rows under their answers.
        self.table = read_table(given.data.copy())
        if self.table.frame is not None:  # a frame's copy shares the values of its index
            self.table.frame.index = self.table.frame.index.copy(deep=True)
        self.matrix, self.index = as_matrix(self.table), index_of(self.table)
        # A pipeline or a ritstats estimator encodes text itself; the rest need indicators.
        frame = self.table.frame
        plain = frame is None or all(map(pd.api.types.is_numeric_dtype, frame.dtypes))
        self.encodes = self.takes_intervals or pipeline or plain

    @cached_property
    def standardized(self) -> Floats:
        """The pool's columns that vary, with mean 0 and variance 1."""
        return standardized(self.matrix)

    def covariates(self, rows: Positions) -> Any:
        """Rows of the pool, as the estimator takes them."""
        if not self.encodes:
            return self.matrix[rows]
        return self.table.data[rows] if self.table.frame is None else self.table.frame.iloc[rows]

    def new_covariates(self, X: Any) -> Any:
        """Other rows, as the estimator takes them."""
        if self.encodes:
            return read_table(X).data
        return as_matrix(read_table(X), like=self.table)

    def fit(self, rows: Positions, answers: Intervals) -> Any:
        """A copy of the estimator, fitted to these rows and their answers."""
        from sklearn.base import clone  # it loads slowly, and select does not need it

        model, X = clone(self.estimator), self.covariates(rows)
        if self.targets:
            return model.fit(self._with_answers(X, answers))
        return model.fit(X, self._target(rows, answers))

    def _target(self, rows: Positions, answers: Intervals) -> Any:
        if answers.exact.all():
            return answers.lower.copy()
        if self.takes_intervals:
            return answers
        if np.isnan(answers.midpoint).any():
            return self.working_model(rows, answers).imputed()
        return answers.midpoint

    def _with_answers(self, frame: pd.DataFrame, answers: Intervals) -> pd.DataFrame:
        columns: list[Any] = [answers.lower, answers.upper]
        if len(self.targets) == 1:
            columns = [pd.arrays.IntervalArray.from_arrays(*columns, closed="both")]
        frame = frame.copy()
        for name, column in zip(self.targets, columns, strict=True):
            frame[name] = column
        return frame

    @cached_property
    def _linear_features(self) -> Floats:
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline

        n = len(self.index)
        X = self.covariates(np.arange(n))
        if self.targets:
            frame = self._with_answers(X, Intervals(np.zeros(n), np.zeros(n)))
            return read_sample(frame, formula=self.formula, groups=True, smooths=True).X
        if steps := unwrap(self.estimator).steps:
            features = clone(make_pipeline(*steps)).fit_transform(X)
            return as_matrix(read_table(getattr(features, "toarray", lambda: features)()))
        return self.matrix

    def linear_form(self) -> tuple[Floats, float]:
        """The features in which the model is linear, for every row, and its ridge penalty."""
        from sklearn.linear_model import Ridge

        if isinstance(last := unwrap(self.estimator).estimator, Ridge):
            return self._linear_features, float(np.mean(last.alpha))
        return standardized(self._linear_features), 0.0

    @cached_property
    def _last(self) -> Any:
        """The estimator inside any pipelines and searches."""
        return [*layers(self.estimator)][-1][1]

    @cached_property
    def _is_linear(self) -> bool:
        from ...base import LinearModel

        module = type(self._last).__module__
        return isinstance(self._last, LinearModel) or module.startswith("sklearn.linear_model")

    @cached_property
    def basis(self) -> Basis:
        """The working model's features: the estimator's own if it is linear, or else curves."""
        if self._is_linear:
            with suppress(TypeError):  # a transformer that needs the target
                return Basis(self._linear_features, curved=False)
        return Basis(self.matrix, curved=not self._is_linear)

    @cached_property
    def is_log(self) -> bool | None:
        """Whether the estimator models log y, or None if the answers should decide."""
        from ...families import FAMILIES, get_family

        family = getattr(self._last, "family", None)
        if isinstance(family, str) and family in FAMILIES:
            return get_family(family, any_shape=True).log
        return False if self._is_linear and family is None else None

    def working_model(self, rows: Positions, answers: Intervals) -> WorkingModel:
        """The learner's own model of the outcome, which any answers suffice to fit."""
        return fit_working_model(self.basis, rows, answers, self.is_log)


def _refuse_filled_targets(frame: pd.DataFrame, targets: list[str]) -> None:
    present = frame.loc[:, frame.columns.isin(targets)]
    if filled := [name for name, column in present.items() if column.notna().any()]:
        known = f"X[{targets!r}]" if present.shape[1] == len(targets) else "<their bounds>"
        raise ValueError(
            f"X has values in {list_values(filled)}, where the formula puts the learner's "
            f"answers. Pass X.drop(columns={list(present)!r}), and add y={known} if those values "
            "are answers that you have already."
        )


def _target_columns(formula: str | None) -> list[str]:
    """The columns left of a formula's ~, into which the answers go."""
    if formula is None:
        return []
    if (match := _TARGET.match(formula)) is None:
        raise ValueError(
            'The learner supplies the target, so a formula must begin "y ~" or '
            f'"interval(lo, hi) ~", with plain names of your choice; got {formula!r}.'
        )
    return [name for name in match.groups() if name]
