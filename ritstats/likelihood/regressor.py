"""Linear regression on an interval outcome, by maximum likelihood."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..base import read_level
from ..data.design import Table
from ..data.messages import check_choice, check_number
from ..data.sample import Sample
from ..families import get_family
from ..numerics.basis import is_large
from ..progress import working
from ..summary import Summary, wald_table
from . import comparison
from .covariance import covariance, read_cov_type
from .effects import average_effects
from .estimate import Estimate, Settings, maximum_likelihood, read_fixed_scale
from .existence import read_bounds
from .predictive import PredictiveModel
from .report import summarise
from .residuals import residuals


class LikelihoodRegressor(PredictiveModel):
    """Interval regression by maximum likelihood, like Stata's ``intreg`` and R's ``survreg``.

    The model is y = x'b + offset + scale · e, or the same for log y, where e has a standard law.
    A row counts with the probability of its interval, or with the density if it is exact.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ x1 + x2"``; then call ``fit(data)``.
    family : str
        ``"normal"``, ``"logistic"``, ``"student_t"`` or ``"extreme_value"`` for y, or
        ``"lognormal"``, ``"loglogistic"`` or ``"weibull"`` for log y.
    df : float, optional
        The fixed degrees of freedom of ``"student_t"``; 4 by default.
    scale_formula : str, optional
        A linear model for the log scale, such as ``"~ group"``.
    fixed_scale : float, optional
        A known scale.
    alpha : float or list of float
        The ridge penalty: the mean negative log-likelihood gains ``alpha / 2`` times the sum of
        the squared standardised slopes, in units of the scale. A list is cross-validated.
    cv : int or splitter
        The folds for a list of ``alpha``.
    cov_type : {"nonrobust", "robust", "HC0", "HC1", "cluster"}, optional
        By default errors are model-based, or of the sandwich kind given survey weights or
        clusters. ``"robust"`` is ``"HC1"``; ``"HC0"`` leaves out the small-sample factor.
    on_separation : {"raise", "limit"}
        What to do when a coefficient runs to infinity. ``"limit"`` reports it as infinite, and
        estimates the others without the rows that it fits perfectly.
    fit_intercept : bool
    missing : {"raise", "drop"}
    random_state : int or Generator, optional
        Shuffles the folds. Nothing else is random.

    Attributes
    ----------
    params_, bse_ : Series
        The regression coefficients and their standard errors.
    coef_, intercept_
        The same coefficients, as in scikit-learn.
    scale_ : float
        The scale; with ``scale_formula``, its geometric mean over the rows.
    scale_params_ : Series
        The coefficients of the log scale.
    llf_, aic_, bic_ : float
        On the scale of y itself, so they compare across families.
    results_ : statsmodels results
        Every finite parameter, for ``t_test``, ``wald_test`` and ``summary_col``.
    alpha_ : float
        The penalty used. ``cv_results_`` has the held-out loss of each in a list.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    >>> fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(df)
    >>> print(f"{fit.params_['educ']:.4f} ({fit.bse_['educ']:.4f}), {fit.llf_:.2f}")
    0.1935 (0.0168), -2730.32
    """

    _keeps_rows = True

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "normal",
        df: float | None = None,
        scale_formula: str | None = None,
        fixed_scale: float | None = None,
        alpha: float | Sequence[float] = 0.0,
        cv: Any = 5,
        cov_type: str | None = None,
        on_separation: str = "raise",
        fit_intercept: bool = True,
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.family = family
        self.df = df
        self.scale_formula = scale_formula
        self.fixed_scale = fixed_scale
        self.alpha = alpha
        self.cv = cv
        self.cov_type = cov_type
        self.on_separation = on_separation
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        survey_weight: Any = None,
        cluster: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit the model: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        y : Intervals, array or frame of shape (n, 2), interval column, or exact values
        sample_weight : array or column name, optional
            Counts: weight 3 equals three copies of the row, standard errors included.
        survey_weight : array or column name, optional
            Sampling weights. Their scale does not matter, and errors are of the sandwich kind.
        cluster : array or column name, optional
            Labels of the groups within which rows are dependent.
        offset : array or column name, optional
            A known part of the location, on the scale of log y under a log family.

        Raises
        ------
        ValueError
            If the likelihood has no maximum. The message names the cause and the way out.
        """
        table = Table.read(X)
        with self._fitting(
            table,
            y,
            sample_weight=sample_weight,
            survey_weight=survey_weight,
            formulas={"scale": self.scale_formula},
            numbers={"offset": offset},
            labels={"cluster": cluster},
        ) as sample:
            self._fit(sample)
            self._offset_column_ = offset if isinstance(offset, str) else None
            self._table_: Any = sample.table
        return self

    def _fit(self, sample: Sample) -> None:
        settings, kind = self._read_settings(), read_cov_type(self.cov_type, sample)
        if np.ndim(self.alpha):
            self.cv_results_ = self._cross_validate(sample, settings)
            self.alpha_ = float(self.cv_results_["loss"].idxmin())
        else:
            self.alpha_ = check_number("alpha", self.alpha, 0)
        with working("Fitting", is_large(sample.X)):
            estimate = maximum_likelihood(sample, replace(settings, alpha=self.alpha_))
            self._estimate_, self._covariance_ = estimate, covariance(estimate, kind)
        self._store_coefficients(estimate.params[: len(sample.design.terms)])
        self.scale_, self.llf_ = estimate.typical_scale, estimate.llf
        self.aic_, self.bic_ = estimate.aic, estimate.bic

    def _read_settings(self) -> Settings:
        check_choice("on_separation", self.on_separation, ["raise", "limit"])
        scale = read_fixed_scale(self.fixed_scale, self.scale_formula)
        return Settings(get_family(self.family, self.df), scale, 0.0, self.on_separation)

    def _cross_validate(self, sample: Sample, settings: Settings) -> pd.DataFrame:
        from ..numerics.tuning import cross_validate, read_alphas

        family, failures = settings.family, []

        def path_loss(train: Sample, test: Sample, alphas: Floats) -> Iterator[float]:
            fit, bounds = None, read_bounds(test, family)
            for alpha in alphas:
                try:
                    fit = maximum_likelihood(train, replace(settings, alpha=alpha), fit)
                except ValueError as error:
                    failures.append(error)
                    yield np.inf
                    continue
                values = family.log_prob(bounds, fit.location(test), np.log(fit.scale(test)))
                yield -float(
                    np.average(np.where(np.isnan(values), -np.inf, values), 0, test.weight)
                )

        read_bounds(sample, family)  # so that an error names all the rows, not those of one fold
        table = cross_validate(
            sample, read_alphas(self.alpha), path_loss, self.cv, self.random_state
        )
        if not np.isfinite(table["loss"]).any():
            cause = failures[0] if failures else "Some held-out row has probability 0."
            raise ValueError(f"No value of alpha has a fit in every fold. {cause}")
        return table

    @property
    def _estimate(self) -> Estimate:
        self._check_fitted()
        return self._estimate_

    def _covariance(self) -> tuple[Floats, float]:
        estimate, count = self._estimate, len(self._recipe.design.terms)
        covariance = self._covariance_
        if covariance.gaps is not None and covariance.gaps.terms[:count].any():
            raise ValueError(f"{covariance.gaps.note} summary().table has the others.")
        return covariance.of_params(estimate)[:count, :count], covariance.df

    @property
    def scale_params_(self) -> pd.Series:
        """The coefficients of the log scale; empty if the scale is fixed."""
        params = pd.Series(self._estimate.params, self._estimate.names)
        return params.iloc[len(self._recipe.design.terms) :]

    @property
    def results_(self) -> Any:
        """The fit as a statsmodels results object, with the log scale's parameters last."""
        from .results import make_results

        estimate, target = self._estimate, self._recipe.target
        return make_results(estimate, self._covariance_, "y" if target is None else target.code)

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> Summary:
        """The fit as a table for a terminal or a notebook; ``.table`` has the numbers.

        ``exponentiate`` shows exp(coefficient), which under a log family is a ratio of medians.
        """
        estimate, level = self._estimate, read_level(level)
        return summarise(estimate, self._covariance_, self.data_facts_, level, exponentiate)

    def lr_test(self, other: "LikelihoodRegressor | None" = None) -> comparison.LikelihoodRatio:
        """The likelihood-ratio test against a nested fit, by default one without slopes.

        Returns ``statistic``, ``df`` and ``pvalue``. Either fit may be the smaller.
        """
        if other is None:
            return comparison.lr_test_columns(self._estimate, range(len(self.coef_)))
        if not isinstance(other, LikelihoodRegressor):
            raise TypeError(f"other must be a LikelihoodRegressor; got {type(other).__name__}.")
        return comparison.lr_test(self._estimate, other._estimate)

    def lr_test_terms(self) -> pd.DataFrame:
        """The likelihood-ratio test for dropping each term, with a factor's levels together.

        As in R's ``drop1``, a term that is part of an interaction is left out.
        """
        return comparison.lr_test_terms(self._estimate)

    def compare_families(self, families: Sequence[str] | None = None) -> pd.DataFrame:
        """Refit under each family, all seven by default, and rank them by AIC."""
        return comparison.compare_families(self._estimate, families)

    def compare_turnbull(self) -> pd.DataFrame:
        """The fitted distribution function of y beside Turnbull's, which assumes no family."""
        return comparison.compare_turnbull(self._estimate)

    def marginal_effects(
        self,
        X: Any = None,
        what: str = "median",
        level: float = 0.95,
        *,
        variables: Sequence[Any] | None = None,
        q: float | None = None,
        lower: float | None = None,
        upper: float | None = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """Average marginal effects in the units of y, with delta-method errors.

        A numeric variable gets the mean slope through all its terms. A factor or a 0/1 column gets
        the mean change from its first level.

        Parameters
        ----------
        X : frame or array, optional
            The rows to average over. By default those of the fit, with their weights.
        what, level, q, lower, upper, offset
            As for ``predict_frame``, less ``"impute"``.
        variables : list, optional
            The columns to report; by default all.
        """
        estimate, level = self._estimate, read_level(level)
        if what == "impute" or (X is None and offset is not None):
            raise ValueError("Marginal effects take neither what='impute' nor offset= without X.")
        sample = estimate.whole_sample
        table = self._table_ if X is None else Table.read(X)
        rows, weight = (sample, sample.weight) if X is None else (self._rows(table, offset), None)
        quantity = self._quantity(table, rows, what, q=q, lower=lower, upper=upper)
        names = [variables] if isinstance(variables, str) else variables
        effects, slopes = average_effects(
            quantity, estimate, table, rows, weight, self._table_, names
        )
        if self._covariance_.found is None:
            return effects.to_frame("estimate")
        errors = pd.Series(self._covariance_.std_errors(slopes), effects.index)
        return wald_table(effects, errors, self._covariance_.df, level)

    def residuals(self, kind: str = "generalized", random_state: Any = None) -> Any:
        """Residuals of the fitted rows, on the scale of log y under a log family.

        Parameters
        ----------
        kind : str
            ``"generalized"``: the mean of the error inside the row's interval.
            ``"quantile"``: a random draw that is standard normal if the model is right.
            ``"deviance"``: the signed root of the row's share of the deviance.
            ``"interval"``: both ends less the location, over the scale.
            ``"dfbeta"``: about how much each parameter owes to the row.
        random_state : int or Generator, optional
            For ``"quantile"``.

        Returns
        -------
        Series, or DataFrame for the last two kinds
        """
        return residuals(self._estimate, kind, random_state)
