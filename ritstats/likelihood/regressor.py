"""Linear regression on an interval outcome, by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..base import read_level
from ..data.messages import check_choice, check_number, read_flag
from ..data.sample import Sample
from ..data.survey.design import SurveyDesign
from ..numerics.basis import is_large
from ..numerics.tuning import read_alphas
from ..prediction.contrasts import Change
from ..prediction.margins.effects import offset_variables
from ..prediction.margins.errors import Result
from ..prediction.margins.population import Population
from ..prediction.quantities import Quantity
from ..prediction.smooths import FittedCurve, Smooths
from ..progress import working
from ..summary import ChiSquared, Summary, wald_limits
from .base import shape_series
from .checks.methods import ModelChecks
from .fitting.estimate import Estimate
from .fitting.maximum import maximum_likelihood
from .fixed_effects.estimate import AbsorbedEstimate
from .inference import family_choice, likelihood_ratio
from .inference.covariance import NoErrorsError, read_cov_type, uncertainty_of
from .inference.cross_validation import cross_validate_alphas
from .inference.marginal_effects import average_effects
from .inference.predictions import Estimated
from .inference.ratios import estimated_log_ratios
from .inference.residuals import residuals
from .inference.summary import summarise
from .mixed.estimate import MixedEstimate
from .mixed.methods import RandomEffects
from .mixed.residuals import mixed_residuals
from .mixed.uncertainty import mixed_uncertainty
from .smooth.inference import curve_with_band, smooth_table


class LikelihoodRegressor(RandomEffects, Smooths, ModelChecks):
    """Interval regression by maximum likelihood, like Stata's ``intreg`` and R's ``survreg``.

    The model is y = x'b + offset + scale · e, or the same for log y, where e has a standard
    distribution. Rows may be exact, or left-, right- or interval-censored, and may be truncated.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ x1 + x2"``; then call ``fit(data)``. Random effects are
        written as in lme4: ``(1 | g)``, ``(1 + x | g)``, ``(1 + x || g)``, ``(1 | a/b)``.
        Smooths are written as in mgcv: ``s(x)``, ``s(x, by=g)``, ``te(x, z)``.
    family : str
        For y: ``"normal"``, ``"logistic"``, ``"student_t"`` or ``"extreme_value"``. For log y:
        ``"lognormal"``, ``"loglogistic"``, ``"weibull"``, ``"exponential"``, ``"gamma"``,
        ``"generalized_gamma"``, ``"dagum"``, ``"singh_maddala"`` or ``"gb2"``. For the log hazard:
        ``"gompertz"``. ``"auto"`` fits them all, and keeps the one with the lowest AIC.
    df : float or "estimate", optional
        The degrees of freedom of ``"student_t"``; 4 by default.
    scale_formula : str, optional
        A linear model for the log scale, such as ``"~ group"``.
    fixed_scale : float, optional
        A known scale.
    cure_formula : str, optional
        A logistic model for the share that never has the event, such as ``"~ 1"`` or ``"~ arm"``.
        The main formula then describes the time to the event among the others.
    alpha : float or list of float
        The ridge penalty: the mean negative log-likelihood gains ``alpha / 2`` times the sum of
        the squared standardised slopes, in units of the scale. A list is cross-validated.
    cv : int or splitter
        The folds for a list of ``alpha``.
    cov_type : {"nonrobust", "robust", "HC0", "HC1", "cluster"}, optional
        By default errors are model-based, or ``"robust"`` given a design, weights or clusters. That
        is the sandwich times G/(G-1) for G rows or clusters, as in Stata and R's survey package.
        ``"HC0"`` and ``"HC1"`` are as in statsmodels, and take no ``small_sample`` correction.
    small_sample : bool
        Correct intervals and p-values for few rows or clusters. False gives those of R and Stata:
        normal, or t on a design's degrees of freedom. Estimates and ``bse_`` are the same.
    bias_correction : bool
        Correct the bias that fixed effects on few rows cause, with ``absorb(g)`` or a plain factor
        with under ten rows a level. False gives the maximum likelihood estimate.
    on_separation : {"raise", "limit"}
        What to do when a coefficient runs to infinity. ``"limit"`` reports it as infinite, and
        estimates the others without the rows that it fits perfectly.
    on_new_group : {"raise", "population"}
        At prediction, refuse a group that the fit has not seen, or average over the population.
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
    shape_params_ : Series
        The family's shapes, such as Q, or p and q.
    cure_params_ : Series
        The coefficients of the log odds of cure. They are infinite where a share ran to 0.
    group_sd_, group_corr_, icc_, group_effects_
        The random effects' spread, and each group's own.
    family_ : str
        The family fitted: the one chosen, or the limit to which a shape ran.
    llf_, aic_, bic_ : float
        On the scale of y itself, so they compare across families. Random effects are integrated
        out.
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

    _takes_smooths = True
    _reads_dask = "likelihood"

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "normal",
        df: float | str | None = None,
        scale_formula: str | None = None,
        fixed_scale: float | None = None,
        cure_formula: str | None = None,
        alpha: float | Sequence[float] = 0.0,
        cv: Any = 5,
        cov_type: str | None = None,
        small_sample: bool = True,
        bias_correction: bool = True,
        on_separation: str = "raise",
        on_new_group: str = "raise",
        fit_intercept: bool = True,
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.family = family
        self.df = df
        self.scale_formula = scale_formula
        self.fixed_scale = fixed_scale
        self.cure_formula = cure_formula
        self.alpha = alpha
        self.cv = cv
        self.cov_type = cov_type
        self.small_sample = small_sample
        self.bias_correction = bias_correction
        self.on_separation = on_separation
        self.on_new_group = on_new_group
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
        design: SurveyDesign | None = None,
        subpopulation: Any = None,
        offset: Any = None,
        truncation: Any = None,
        origin: Any = None,
    ) -> Self:
        """Fit the model: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        Parameters
        ----------
        X : frame or array of shape (n, p)
            The rows of a Dask frame stay in its partitions. It needs a formula, and column names.
        y : Intervals, array or frame of shape (n, 2), interval column, or exact values
        sample_weight : array or column name, optional
            Frequency weights: 3 equals three copies of the row, standard errors included.
        survey_weight : array or column name, optional
            Sampling weights. Their scale does not matter, and standard errors are robust.
        cluster : array or column name, optional
            Labels of the groups within which rows are dependent.
        design : SurveyDesign, optional
            A survey's weights, strata, clusters or replicate weights. ``survey_weight`` and
            ``cluster`` are its short forms.
        subpopulation : boolean array or column name, optional
            The rows to fit. The others keep their place in the design, and may lack values.
        offset : array or column name, optional
            A known part of the location, on the scale of log y under a log family.
        truncation : pair, optional
            The window (lower, upper) in which y had to lie for the row to be in the data. Each
            end is a column name, an array, a number or None. Delayed entry is ``("entry", None)``.
        origin : pair, optional
            For doubly censored data: the interval (lower, upper) in which each row's clock
            started, with every time in it equally likely. Each end is a column name, an array or
            a number. The target and ``truncation`` are then on the same calendar as the origin,
            and y is the delay from the origin to the event. One column or array is an exact origin.

        Raises
        ------
        ValueError
            If the likelihood has no maximum. The message names the cause and a remedy.
        """
        weights = {"sample_weight": sample_weight, "survey_weight": survey_weight}
        sampling = {"cluster": cluster, "design": design, "subpopulation": subpopulation}
        with self._fitting_with(
            X, y, offset, truncation, origin=origin, **weights, **sampling
        ) as sample:
            self._fit(sample)
        return self

    def _fit(self, sample: Sample) -> None:
        check_choice("on_separation", self.on_separation, ["raise", "limit"])
        small_sample = read_flag("small_sample", self.small_sample)
        kind, is_searched = read_cov_type(self.cov_type, sample), bool(np.ndim(self.alpha))
        alphas = read_alphas(self.alpha) if is_searched else [check_number("alpha", self.alpha, 0)]
        self._check_groups(sample, bool(np.any(alphas)))
        with working("Fitting", (is_large(sample.X) or bool(sample.groups)) and not is_searched):
            options = {
                "alpha": float(alphas[len(alphas) // 2]),
                "on_separation": self.on_separation,
                "bias_correction": read_flag("bias_correction", self.bias_correction),
            }
            settings, estimate = self._read_settings(sample, **options)
            if is_searched:
                self.cv_results_ = cross_validate_alphas(
                    sample, settings, np.asarray(alphas), self.cv, self.random_state
                )
                settings = replace(settings, alpha=float(self.cv_results_["loss"].idxmin()))
            if estimate is None or is_searched:
                estimate = maximum_likelihood(sample, settings)
            self._estimate_ = estimate
            find: Any = mixed_uncertainty if sample.groups else uncertainty_of
            self._uncertainty_ = find(estimate, kind, small_sample)
            if sample.is_partitioned:  # so that intervals and predictions need the rows no more
                self._uncertainty_.correction(estimate.transform[:1])
                getattr(estimate, "working", None)
        if sample.absorbed:  # averages leave out the groups that were set aside
            self._fitted_data_ = replace(self._fitted_data_, sample=estimate.sample)
        self._family_, self.alpha_ = estimate.family, settings.alpha
        self._store_coefficients(estimate.params[: len(sample.design.terms)])
        self.scale_, self.llf_ = estimate.typical_scale, estimate.llf
        self.aic_, self.bic_ = estimate.aic, estimate.bic

    @property
    def _estimate(self) -> Estimate:
        self._check_fitted()
        return self._estimate_

    def _all_params(self) -> pd.Series:
        return pd.Series(self._estimate.params, self._estimate.names, copy=True)

    def _full_covariance(self) -> Floats:
        self._refuse_gaps(len(self._estimate.params))
        return self._uncertainty_.of_params(self._estimate)

    def _covariance(self) -> tuple[Floats, float]:
        count = self._refuse_gaps(len(self._recipe.design.terms))
        return self._uncertainty_.of_params(self._estimate)[:count, :count], self._uncertainty_.df

    def _std_errors(self) -> Floats:
        count = self._refuse_gaps(len(self._recipe.design.terms))
        return self._uncertainty_.errors_of_params(self._estimate)[:count]

    def _limits(self, level: float) -> tuple[Any, Any]:
        errors, (factor, df) = self.bse_.to_numpy(), self._correction()
        return wald_limits(self.params_.to_numpy(), errors * factor, df, level)

    def _correction(self) -> tuple[Any, Any]:
        """What multiplies each coefficient's error in its interval, and its degrees of freedom."""
        return self._uncertainty_.correction(self._estimate.transform[: len(self.params_)])

    @property
    def _is_corrected(self) -> bool:
        return self._uncertainty_.corrections is not None

    def _log_ratios(self, kind: str, level: float) -> Floats:
        return estimated_log_ratios(self._estimate, self._uncertainty_, kind, level)

    def _refuse_gaps(self, count: int) -> int:
        if (gaps := self._uncertainty_.gaps) is not None and gaps.terms[:count].any():
            raise NoErrorsError(f"{gaps.note} summary().table has the others.")
        return count

    @property
    def shape_params_(self) -> pd.Series:
        """The family's shapes; empty if it has none. One that ran to its limit may be infinite."""
        return shape_series(self._estimate.family, self._estimate.infinite_shapes)

    @property
    def smooths_(self) -> pd.DataFrame:
        """Each smooth's effective degrees of freedom ``edf``, and the test that it is zero."""
        return smooth_table(self._estimate, self._uncertainty_)

    def _smooth_sample(self) -> Sample:
        return self._estimate.whole_sample

    def _curve_at(self, curve: FittedCurve, basis: Floats, level: float) -> Floats:
        return curve_with_band(self._estimate, self._uncertainty_, curve, basis, level)

    @property
    def absorbed_effects_(self) -> dict[str, pd.Series]:
        """The effects of each ``absorb()`` term. They are infinite in always censored groups."""
        estimate = self._estimate
        return estimate.reported_effects() if isinstance(estimate, AbsorbedEstimate) else {}

    @property
    def results_(self) -> Any:
        """The fit as a statsmodels results object, with the log scale and the shapes last."""
        from .inference.statsmodels_results import make_results

        estimate, target = self._estimate, self._recipe.target
        return make_results(estimate, self._uncertainty_, "y" if target is None else target.code)

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> Summary:
        """The fit as a table for a terminal or a notebook; ``.table`` has the numbers.

        ``exponentiate`` shows exp(coefficient), which under a log family is a ratio of medians.
        """
        estimate, level = self._estimate, read_level(level)
        summary = summarise(
            estimate,
            self._uncertainty_,
            self.data_facts_,
            level,
            exponentiate,
            self.family == "auto",
        )
        return self._with_components(summary, level)

    def lr_test(self, other: "LikelihoodRegressor | None" = None) -> ChiSquared:
        """The likelihood-ratio test against a nested fit, by default one without slopes.

        Returns ``statistic``, ``df`` and ``pvalue``. Either fit may be the smaller, and its
        family may be a special case of the other's.
        """
        if other is None:
            return likelihood_ratio.lr_test_columns(
                self._estimate, range(len(self.coef_)), self._is_corrected
            )
        if not isinstance(other, LikelihoodRegressor):
            raise TypeError(f"other must be a LikelihoodRegressor; got {type(other).__name__}.")
        return likelihood_ratio.lr_test(self._estimate, other._estimate, self._is_corrected)

    def lr_test_terms(self) -> pd.DataFrame:
        """The likelihood-ratio test for dropping each term, with a factor's levels together.

        As in R's ``drop1``, a term that is part of an interaction is left out.
        """
        return likelihood_ratio.lr_test_terms(self._estimate, self._is_corrected)

    def compare_families(self, families: Sequence[str] | None = None) -> pd.DataFrame:
        """Refit under each family, all of them by default, and rank them by AIC."""
        return family_choice.compare_families(self._estimate, families)

    def compare_turnbull(self) -> pd.DataFrame:
        """The fitted distribution function of y beside Turnbull's, which assumes no family."""
        return family_choice.compare_turnbull(self._estimate, self._averaged_distribution)

    def _effects(self, quantity: Quantity, population: Population, change: Change) -> Result:
        fitted = self._averaged_distribution(population.rows)
        moves_offset = change.variable in offset_variables(self._estimate.sample)
        if type(fitted) is not Estimated or self._has_cure or moves_offset:
            return super()._effects(quantity, population, change)
        return average_effects(quantity, fitted, population, change)

    def residuals(self, kind: str = "generalized", random_state: Any = None) -> Any:
        """Residuals of the fitted rows, on the scale of log y under a log family.

        With random effects they are measured from each row's own groups, and ``"dfbeta"`` has a
        row for each group.

        Parameters
        ----------
        kind : str
            ``"generalized"``: the mean of the error inside the row's interval.
            ``"quantile"``: a random draw that is standard normal if the model is right.
            ``"deviance"``: the signed root of the row's share of the deviance.
            ``"interval"``: each bound as (bound - location) / scale.
            ``"dfbeta"``: the row's approximate influence on each parameter.
        random_state : int or Generator, optional
            For ``"quantile"``.

        Returns
        -------
        Series, or DataFrame for the last two kinds
        """
        if isinstance(estimate := self._estimate, MixedEstimate):
            return mixed_residuals(estimate, kind, random_state)
        return residuals(estimate, kind, random_state)
