"""The contract that every estimator keeps."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import DataConversionWarning, NotFittedError

from . import metrics
from .arrays import Floats
from .data.dask_input import by_partition, is_dask, partitioned, refuse_dask
from .data.design import Table
from .data.design.group_terms import refuse_groups
from .data.design.smooth_terms import refuse_smooths
from .data.intervals import Intervals
from .data.messages import check_number, list_kinds
from .data.order import check_order
from .data.sample import Recipe, Rows, Sample, read_rows, read_sample, read_weight
from .data.survey.design import SurveyDesign
from .summary import wald_limits
from .threads import one_blas_thread


class UnavailableError(ValueError, AttributeError):
    """A fitted attribute that the data cannot support.

    It is an AttributeError too, because a notebook's display of an estimator reads them all.
    """


class IntervalRegressor(RegressorMixin, BaseEstimator, ABC):
    """Base of all estimators: scikit-learn's conventions, with formulas and interval targets.

    A subclass stores ``formula``, ``fit_intercept`` and ``missing``, and implements ``_fit`` and
    ``_predict``, which see checked arrays only. One that reads more (an offset, a formula for
    the scale) overrides ``fit`` and passes it to ``_fitting``. Class attributes declare the rest:

    ``_keeps_rows``
        The fit stores its ``Sample``, so that must not share memory with the user's data.
    ``_takes_offset``
        The model adds ``rows.numbers["offset"]``, so its formula may hold ``offset(z)``.
    ``_takes_sparse``
        Its matrices may be of the type ``numerics.matrix.Matrix``, where long factors are codes.
    ``_takes_groups``
        It models ``rows.groups``, so its formula may hold random effects such as ``(1 | g)``.
    ``_takes_smooths``
        It applies ``design.penalties()``, so its formulas may hold smooths such as ``s(x)``.
    ``_reads_dask``
        The module of ``ritstats.partitioned`` whose ``reader`` gives its sample of a Dask frame.
    """

    formula: str | None
    fit_intercept: bool
    missing: str
    _recipe: Recipe
    _keeps_rows = False
    _takes_offset = False
    _takes_sparse = False
    _takes_groups = False
    _takes_smooths = False
    _reads_dask: str | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        survey_weight: Any = None,
        cluster: Any = None,
        design: SurveyDesign | None = None,
        subpopulation: Any = None,
    ) -> Self:
        """Fit the model: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        Parameters
        ----------
        X : frame or array of shape (n, p)
            Covariates. In a frame, text and categorical columns are factors. The linear and
            likelihood fits take a Dask frame too.
        y : Intervals, array or frame of shape (n, 2), interval column, or exact values
            The target, paired with ``X`` by position. A pandas index that pairs the rows in
            another way is an error, here and in the other arguments.
        sample_weight : array or column name, optional
            Frequency weights: 3 equals three copies of the row, standard errors included.
            Fractions, and large weights on rows that are not the cells of a table, are read as
            ``survey_weight``. Whole numbers in a column named ``count`` are always frequencies.
        survey_weight : array or column name, optional
            Sampling weights. Their scale does not matter, and errors are of the sandwich kind.
        cluster : array or column name, optional
            Labels of the groups within which rows are dependent.
        design : SurveyDesign, optional
            A survey's weights, strata, clusters or replicate weights. ``survey_weight`` and
            ``cluster`` are its short forms.
        subpopulation : boolean array or column name, optional
            The rows to fit. The others keep their place in the design, and may lack values.
        """
        weights = {"sample_weight": sample_weight, "survey_weight": survey_weight}
        sampling = {"cluster": cluster, "design": design, "subpopulation": subpopulation}
        with self._fitting(X, y, **weights, **sampling) as sample:
            self._fit(sample)
        return self

    @contextmanager
    def _fitting(self, X: Any, y: Any, **options: Any) -> Iterator[Sample]:
        """Read the input by ``read_sample``. A fit that fails leaves the estimator unfitted."""
        self._forget_fit()
        with one_blas_thread(), ExitStack() as on_failure:
            on_failure.callback(self._forget_fit)
            if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
                message = "A column-vector y was passed when a 1d array was expected."
                warnings.warn(f"{message} Its values are exact.", DataConversionWarning, 4)
            if self.formula is not None and not self._takes_groups:
                refuse_groups(self.formula, type(self).__name__)
            if not self._takes_smooths:
                refuse_smooths(self.formula, type(self).__name__)
            if self._reads_dask and is_dask(X):
                table, read = Table(X), partitioned(self._reads_dask).reader(self)
            else:
                refuse_dask(X, y)
                table, read = self._table(X), read_sample
            sample = read(
                table,
                y,
                formula=self.formula,
                fit_intercept=self.fit_intercept,
                missing=self.missing,
                keep_rows=self._keeps_rows,
                sparse=self._takes_sparse,
                groups=self._takes_groups,
                smooths=self._takes_smooths,
                **options,
            )
            if sample.design.offsets and not self._takes_offset:
                raise ValueError(
                    f"{type(self).__name__} takes no offset(). Subtract it from the target's "
                    "bounds, enter it as a covariate, or use a linear or likelihood fit."
                )
            self._recipe = sample.recipe
            sample.design.owner = type(self).__name__
            variables = sample.design.variables
            self.n_features_in_ = len(variables)
            is_named = is_dask(X) or table.frame is not None
            if is_named and all(isinstance(name, str) for name in variables):
                self.feature_names_in_ = np.array(variables, dtype=object)
            self.data_facts_ = describe_sample(
                sample, self._as_modelled(sample.target), self.formula
            )
            self._remember(table, sample, options)
            yield sample
            on_failure.pop_all()

    def _remember(self, table: Table, sample: Sample, options: dict[str, Any]) -> None:
        """Keep whatever later methods need of the fitted rows."""

    def _table(self, X: Any) -> Table:
        """X as a table. An estimator that takes images or text reads it in its own way."""
        return Table.read(X)

    def _as_modelled(self, target: Intervals) -> Intervals:
        """The target as the model reads it, for the summary's count of each kind of row."""
        return target

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") or name == "_recipe"]:
            delattr(self, name)

    @abstractmethod
    def _fit(self, sample: Sample) -> None:
        """Set the fitted attributes, whose names end in an underscore."""

    @abstractmethod
    def _predict(self, rows: Rows) -> Floats:
        """Predictions for complete rows."""

    def __sklearn_is_fitted__(self) -> bool:
        return "_recipe" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _read_rows(self, X: Any, **options: Any) -> Rows:
        """Read the input of a prediction by ``read_rows``."""
        self._check_fitted()
        return read_rows(self._recipe, self._table(X), **options)

    @by_partition
    def predict(self, X: Any) -> Floats:
        """Predict the outcome, in its own units, as an array of shape (n,).

        With ``missing="drop"``, a row that lacks a covariate gets NaN.
        """
        rows = self._read_rows(X)
        return rows.spread(self._predict(rows))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """One minus the squared LM loss of the model over that of the best constant.

        On exact rows this is R². With a formula, ``y`` comes from the data.
        """
        target, prediction, weight = self._scored_rows(X, y, sample_weight)
        return metrics.interval_r2(target, prediction, sample_weight=weight)

    def _scored_rows(
        self, X: Any, y: Any, sample_weight: Any, prediction: Floats | None = None
    ) -> tuple[Intervals, Floats, Floats | None]:
        """Target, prediction and weight, less the rows that ``missing="drop"`` leaves out."""
        self._check_fitted()
        table = self._table(X)
        check_order({"X": table, "y": y, "sample_weight": sample_weight})
        prediction = self.predict(X) if prediction is None else prediction
        target = self._recipe.read_target(table, y)
        weight = None if sample_weight is None else read_weight(table, sample_weight)
        if self._recipe.missing != "drop":
            return target, prediction, weight
        keep = ~(target.missing | np.isnan(prediction if weight is None else prediction + weight))
        return target[keep], prediction[keep], None if weight is None else weight[keep]


class LinearModel(IntervalRegressor):
    """Base of the estimators whose location is linear in the covariates.

    ``_fit`` calls ``_store_coefficients``. A subclass supplies ``_covariance``, or overrides
    ``cov_params`` and ``_limits`` where Wald's method does not apply.
    """

    coef_: Floats
    intercept_: float

    def _remember(self, table: Table, sample: Sample, options: dict[str, Any]) -> None:
        super()._remember(table, sample, options)
        self._n_observations_, self._weighting_ = sample.n_observations, sample.weighting

    def _store_coefficients(self, coefficients: Floats) -> None:
        """Keep coefficients in the user's units, given in the order of the design's terms."""
        has_intercept = self._recipe.design.intercept
        self.intercept_ = float(coefficients[0]) if has_intercept else 0.0
        self.coef_ = np.array(coefficients[has_intercept:])

    def _predict(self, rows: Rows) -> Floats:
        return rows.X @ self.coef_ + (self.intercept_ + rows.numbers.get("offset", 0.0))

    def _covariance(self) -> tuple[Floats, float]:
        """The coefficients' covariance, and the degrees of freedom of their t statistics.

        Raises a ValueError where the data cannot support one.
        """
        raise NotImplementedError

    @property
    def params_(self) -> pd.Series:
        """The coefficients by term name, with ``Intercept`` first."""
        self._check_fitted()
        design = self._recipe.design
        values = np.append(self.intercept_, self.coef_) if design.intercept else self.coef_
        return pd.Series(values, index=design.terms, copy=True)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of ``params_``."""
        terms = self.params_.index
        return pd.DataFrame(self._covariance()[0], index=terms, columns=terms, copy=True)

    @property
    def bse_(self) -> pd.Series:
        """The standard errors of ``params_``; a ValueError says why where there are none."""
        terms = self.params_.index
        try:
            return pd.Series(self._std_errors(), index=terms, copy=True)
        except ValueError as reason:
            raise UnavailableError(str(reason)) from None

    def _std_errors(self) -> Floats:
        return np.sqrt(np.maximum(self._covariance()[0].diagonal(), 0))

    def conf_int(self, alpha: float | None = None, *, level: float | None = None) -> pd.DataFrame:
        """Intervals for ``params_``, as the columns ``lower`` and ``upper``.

        Give ``level`` (0.95 by default) or, as in statsmodels, ``alpha``, which is 1 - level.
        """
        lower, upper = self._limits(read_level(level, alpha))
        return pd.DataFrame({"lower": lower, "upper": upper}, index=self.params_.index)

    def _limits(self, level: float) -> tuple[Any, Any]:
        estimate, std_error = self.params_.to_numpy(), self.bse_.to_numpy()
        return wald_limits(estimate, std_error, self._covariance()[1], level)


def read_level(level: float | None, alpha: float | None = None) -> float:
    """The coverage of an interval, from either way of stating it."""
    if level is not None and alpha is not None:
        raise ValueError("Give level or alpha, not both.")
    if alpha is not None:
        if check_number("alpha", alpha, 0, 1, above=True) > 0.5:
            raise ValueError(f"alpha is the error rate, such as 0.05. Did you mean level={alpha}?")
        return 1 - alpha
    if level is not None and not 0.2 < check_number("level", level, 0, 1) < 1:
        raise ValueError(f"level is the coverage, such as 0.95, not the error rate; got {level}.")
    return 0.95 if level is None else level


def describe_kinds(target: Intervals) -> str:
    """The number of rows, and of each kind of row."""
    return f"{len(target):,} ({list_kinds(target.count_kinds())})"


def describe_sample(sample: Sample, target: Intervals, formula: str | None) -> dict[str, str]:
    """What every summary says of the data."""
    facts = {} if formula is None else {"Formula": " ".join(formula.split())}
    facts["Rows"] = describe_kinds(target)
    if sample.target.reading:
        facts["Brackets"] = sample.target.reading
    reasons = {"with missing values": sample.n_missing, "with weight 0": sample.n_weightless}
    if sample.n_outside:
        facts["Subpopulation"] = f"{sample.n_given - sample.n_outside:,} of {sample.n_given:,} rows"
    if any(reasons.values()):
        facts["Dropped"] = ", ".join(f"{count:,} {why}" for why, count in reasons.items() if count)
    if sample.weighting == "count":
        facts["Weights"] = f"counts, {sample.n_observations:,.10g} in all"
    elif sample.weighting == "survey":
        reason = sample.weighting_reason
        facts["Weights"] = f"survey, because {reason}" if reason else "survey"
    return facts if sample.survey is None else facts | sample.sampling.describe()
