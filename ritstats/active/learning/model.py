"""A user's regressor on the pool: what it is given, for scikit-learn and ritstats alike."""

import re
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from ...arrays import Floats, Positions
from ...data.design import Table
from ...data.intervals import Intervals
from ...data.messages import list_values
from ...data.sample import read_sample
from ...wrappers.pipelines import is_ours, layers, unwrap
from ..features import standardized
from .basis import Basis
from .embedding import learn_embeddings
from .pool import Pool, read_rows, take
from .working_model import WorkingModel, fit_working_model

_WIDEST_MADE_DENSE, _MOST_GROUPS = 2000, 300
_TARGET = re.compile(r"\s*(?:interval\(\s*(\w+)\s*,\s*(\w+)\s*\)|(\w+))\s*~")


class PoolModel:
    """Fits copies of an estimator to rows of the pool.

    Attributes
    ----------
    matrix : ndarray of shape (n, p)
        The pool as finite numbers.
    table : Table
        Its cells, for naming rows.
    """

    def __init__(self, estimator: Any, X: Any, backbone: Any = None) -> None:
        methods = "fit", "predict", "get_params"
        if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in methods):
            raise TypeError(
                "estimator must be a scikit-learn or ritstats regressor, such as Ridge() or "
                f"rs.LinearRegressor(); got {type(estimator).__name__}. The pool comes second."
            )
        self.estimator = deepcopy(estimator)
        self._parts = parts = [self.estimator, *self.estimator.get_params().values()]
        self.takes_intervals = any(map(is_ours, parts))
        self._steps: Any = next((part.steps for part in parts if hasattr(part, "steps")), [])
        # A wrapper such as a grid search hands the frame on to the estimator with the formula.
        formulas = (getattr(part, "formula", None) for part in parts)
        self.formula = None if self._steps else next(filter(None, formulas), None)
        self.targets = _target_columns(self.formula)
        self.pool = self._read_pool(X, backbone)
        self.table, self.index, self.matrix = self.pool.table, self.pool.index, self.pool.matrix

    def _read_pool(self, X: Any, backbone: Any) -> Pool:
        if isinstance(X, Pool):
            if not self.targets or self.without_targets(X.given).shape == X.given.shape:
                return X
            return Pool(self.without_targets(X.given), X.embeddings)
        given = self.without_targets(read_rows(X))
        if backbone is None and getattr(own := self._item_backbone, "pretrained", False):
            named = [
                name for name in given.columns if self._in_formula(rf"\b{re.escape(str(name))}\b")
            ]
            backbone = {tuple(named): own} if named else own
        if backbone is None:
            return Pool(given)
        return Pool(given, learn_embeddings(Table(given).need_frame("A backbone"), backbone))

    def without_targets(self, given: Any) -> Any:
        """Rows without the columns into which the formula puts the answers."""
        if not self.targets:
            return given
        frame = Table(given).need_frame("A formula")
        _refuse_filled_targets(frame, self.targets)
        return frame.drop(columns=self.targets, errors="ignore")

    def _in_formula(self, pattern: str) -> bool:
        return bool(self.formula and re.search(pattern, self.formula.partition("~")[2]))

    def is_grouping(self, name: Any) -> bool:
        """Whether the formula makes a factor or groups of this column."""
        word = re.escape(str(name))
        return self._in_formula(rf"(\b(C|absorb)\([^()]*|\|[^()]*)\b{word}\b")

    @cached_property
    def _item_backbone(self) -> Any:
        """That of a network that reads texts or images itself, if the estimator is one."""
        if not (is_ours(self._last) and hasattr(self._last, "backbone")):
            return None
        from ...deep.arguments import read_backbone

        return None if (own := read_backbone(self._last.backbone)).tabular else own

    @cached_property
    def form(self) -> str:
        """Which of the pool's ``Forms`` the estimator takes."""
        from ...columns.model import RawColumns

        if self._item_backbone is not None:
            return "given"
        if self._steps or self.formula or any(isinstance(each, RawColumns) for each in self._parts):
            return "inputs"
        dtypes = getattr(self.pool.tidy, "dtypes", [])
        is_numeric = all(map(pd.api.types.is_numeric_dtype, dtypes))
        return "tidy" if self.takes_intervals or is_numeric else "matrix"

    @cached_property
    def standardized(self) -> Floats:
        """The pool's columns that vary, with mean 0 and variance 1."""
        return standardized(self.matrix)

    def covariates(self, rows: Positions) -> Any:
        """Rows of the pool, as the estimator takes them."""
        return self.as_taken(take(getattr(self.pool, self.form), rows))

    def as_taken(self, X: Any) -> Any:
        """A pipeline that starts by counting words takes its one column of texts as a list."""
        counts_words = self._steps and hasattr(self._steps[0][1], "build_analyzer")
        return X.squeeze(axis=1) if counts_words else X

    def fit(self, rows: Positions, answers: Intervals) -> Any:
        """A copy of the estimator, fitted to these rows and their answers."""
        from sklearn.base import clone  # it loads slowly, and select does not need it

        model, X = clone(self.estimator), self.covariates(rows)
        if self.targets:
            return model.fit(self._with_answers(X, answers))
        if self.takes_intervals and self.form == "tidy" and self.pool.encoder.design:
            X = self.pool.encoder.without_redundant(X)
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
    def linear_features(self) -> Floats:
        """Every row's features, from the formula or from a pipeline's transformers."""
        from sklearn.base import clone
        from sklearn.pipeline import make_pipeline

        n, steps = len(self.index), unwrap(self.estimator).steps
        if self._item_backbone is not None or not (self.targets or steps):
            return self.matrix
        X = self.covariates(np.arange(n))
        if self.targets:
            if self.pool.encoder.design and not self.is_linear:  # it reads raw columns itself
                return self.matrix
            frame = self._with_answers(X.ffill().bfill(), Intervals(np.zeros(n), np.zeros(n)))
            return read_sample(frame, formula=self.formula, groups=True, smooths=True).X
        try:
            features = clone(make_pipeline(*steps)).fit_transform(X)
        except (TypeError, ValueError):  # as when a transformer needs the target
            return self.matrix
        if issparse(features) and features.shape[1] <= _WIDEST_MADE_DENSE:
            features = features.toarray()
        return Pool(read_rows(features)).matrix

    def linear_form(self) -> tuple[Floats, float]:
        """The features in which the model is linear, for every row, and its ridge penalty."""
        from sklearn.linear_model import Ridge

        if isinstance(last := unwrap(self.estimator).estimator, Ridge):
            return self.linear_features, float(np.mean(last.alpha))
        return standardized(self.linear_features), 0.0

    @cached_property
    def _last(self) -> Any:
        """The estimator inside any pipelines and searches."""
        return [*layers(self.estimator)][-1][1]

    @cached_property
    def is_linear(self) -> bool:
        from ...base import LinearModel

        module = type(self._last).__module__
        return isinstance(self._last, LinearModel) or module.startswith("sklearn.linear_model")

    @cached_property
    def basis(self) -> Basis:
        """The working model's features: the estimator's own if it is linear, or else curves."""
        if self.is_linear:
            return Basis(self._with_groups(self.linear_features), curved=False)
        return Basis(self.matrix, curved=True)

    def _with_groups(self, features: Floats) -> Floats:
        """Beside them, indicators for random and absorbed effects, which have no columns."""
        if not self._in_formula(r"\||\babsorb\("):
            return features
        groups = [
            pd.get_dummies(column, dtype=float)
            for name, column in self.pool.inputs.items()
            if self.is_grouping(name) and column.nunique() <= _MOST_GROUPS
        ]
        return np.hstack([features, *groups])

    @cached_property
    def is_log(self) -> bool | None:
        """Whether the estimator models log y, or None if the answers should decide."""
        from ...families import FAMILIES, get_family

        family = getattr(self._last, "family", None)
        if isinstance(family, str) and family in FAMILIES:
            return get_family(family, any_shape=True).log
        return False if self.is_linear and family is None else None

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
