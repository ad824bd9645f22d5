"""Regression on an interval outcome with a baseline that is estimated, not assumed."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..base import LinearModel, UnavailableError, describe_kinds, read_level
from ..data.dask_input import by_partition
from ..data.design import Table
from ..data.design.recipe import Recipe, new_recipe
from ..data.frames import as_floats
from ..data.messages import check_choice, list_values, read_count
from ..data.sample import Rows, Sample
from ..data.survey.design import SurveyDesign
from ..data.truncation import describe_truncation, truncation_columns
from ..families import Family
from ..families.statistics import check_levels
from ..numerics.basis import is_large
from ..prediction.base import as_modelled
from ..prediction.curves import read_times
from ..prediction.margins.effects import MarginalEffects
from ..prediction.quantities import Quantity
from ..prediction.ratios import Ratios
from ..progress import working
from ..sampling.variance import rests_on_one_unit
from ..summary import ChiSquared, Summary, wald_limits
from . import model_tests
from .fitting import Fitted, Settings, fit_baseline
from .groups import split_strata
from .links import LINKS
from .predictions import Semiparametric
from .summary import summarise

_MOST_KNOTS = 50


class SemiparametricRegressor(MarginalEffects, LinearModel, Ratios):
    """Proportional hazards, proportional odds or probit, for an interval-censored outcome.

    The model is P(outcome <= y | x) = G(h(y) + x'b), with an increasing baseline h that is
    estimated along with b. It is like icenReg's ``ic_sp`` and Stata's ``stintcox`` or, with a
    spline, flexsurv's ``flexsurvspline``. Rows may be exact, or left-, right- or interval-censored.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(left, right) ~ arm + age"``; then call ``fit(data)``.
    model : {"ph", "po", "probit"}
        Under the first two, a positive coefficient means an earlier event. Under probit, x'b is
        subtracted, so that it means a larger y, as in ordered probit.
    baseline : {"step", "spline"}
        The nonparametric maximum likelihood estimate, or a monotone natural cubic spline.
    knots : int or list of float, optional
        The spline's interior knots: their greatest number, or their places in the units of y. By
        default there are 1 to 8, more with more events, at quantiles of the intervals' ends.
    strata : column name or list of them, optional
        Each stratum has its own baseline. ``strata(centre)`` in the formula does the same.
    log : bool, optional
        Whether y is positive, so that the baseline is a function of log y. By default it is if
        no end is negative and no row ends at 0.
    missing : {"raise", "drop"}
    random_state : int or Generator, optional
        Picks the rows that start a large spline fit. The estimate does not depend on it.

    Attributes
    ----------
    params_, bse_ : Series
        The coefficients and their standard errors. There is no intercept.
    coef_ : array
    llf_ : float
        Under a step baseline, an exact row's likelihood is the probability of its value.
    aic_, bic_ : float
        For a spline. They compare with those of ``LikelihoodRegressor``.

    References
    ----------
    Finkelstein (1986), Biometrics 42, 845-854. Royston and Parmar (2002), Statistics in Medicine
    21, 2175-2197.

    Examples
    --------
    >>> import ritstats as rs
    >>> df, formula = rs.datasets.anes_income(), "interval(income_lo, income_hi) ~ age + educ"
    >>> fit = rs.SemiparametricRegressor(formula, model="probit").fit(df)
    >>> print(f"{fit.params_['educ']:.4f} ({fit.bse_['educ']:.4f})")
    0.2682 (0.0217)
    """

    fit_intercept = True  # factors are coded as if beside one, which the baseline absorbs
    _keeps_rows = _takes_offset = _takes_sparse = True

    def __init__(
        self,
        formula: str | None = None,
        *,
        model: str = "ph",
        baseline: str = "step",
        knots: int | Sequence[float] | None = None,
        strata: str | Sequence[str] | None = None,
        log: bool | None = None,
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.model = model
        self.baseline = baseline
        self.knots = knots
        self.strata = strata
        self.log = log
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
        truncation: Any = None,
    ) -> Self:
        """Fit the model: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        The arguments are as for ``LikelihoodRegressor.fit``. Delayed entry is
        ``truncation=("entry", None)``; only a spline takes right truncation too.

        Raises
        ------
        ValueError
            If the likelihood has no maximum. The message names the terms and a remedy.
        """
        self._forget_fit()
        options = {
            "sample_weight": sample_weight,
            "survey_weight": survey_weight,
            "cluster": cluster,
        }
        options |= {"design": design, "subpopulation": subpopulation}
        options |= {"numbers": truncation_columns(truncation), "make_recipe": self._make_recipe}
        with self._fitting(X, y, **options) as sample:
            is_reusable = all(end is None or np.isscalar(end) for end in truncation or ())
            self._truncation_ = (truncation or (None, None)) if is_reusable else None
            self._fit(sample)
        return self

    def _make_recipe(self, table: Table, skip: list[str]) -> Recipe:
        formula, names = split_strata(self.formula)
        given = [self.strata] if isinstance(self.strata, str) else self.strata
        if given is not None and not (
            isinstance(given, list | tuple) and all(isinstance(n, str) for n in given)
        ):
            raise ValueError("strata must be the name of a column, or a list of names.")
        names = list(dict.fromkeys([*names, *(given or ())]))
        strata = {"strata": "~ 0 + " + ":".join(f"C(`{name}`)" for name in names)} if names else {}
        return new_recipe(table, formula, True, self.missing, strata, skip + names)

    def _read_settings(self, sample: Sample) -> Settings:
        check_choice("model", self.model, LINKS)
        check_choice("baseline", self.baseline, ["step", "spline"])
        knots, target, log = self.knots, sample.target, self.log
        if knots is not None and self.baseline == "step":
            raise ValueError('knots= belongs to a spline. Pass baseline="spline" too.')
        if knots is not None:
            knots = as_floats(knots, "knots") if np.ndim(knots) else read_count("knots", knots, 0)  # type: ignore[assignment]
            if (np.size(knots) if np.ndim(knots) else knots) > _MOST_KNOTS:  # type: ignore[operator]
                raise ValueError(
                    f'The limit is {_MOST_KNOTS} knots. Use fewer, or baseline="step".'
                )
        if log not in (None, True, False):
            raise ValueError(f"log must be True, False or None; got {log!r}.")
        if log is None:
            log = bool(
                (target.upper > 0).all()
                and not ((target.lower < 0) & (target.lower > -np.inf)).any()
            )
        if log and (is_impossible := target.upper <= 0).any():
            raise ValueError(
                f"log=True needs a positive outcome, but the target is 0 or less in "
                f"{sample.name_rows(is_impossible)}. Leave log out."
            )
        return Settings(
            LINKS[self.model], self.baseline == "spline", knots, bool(log), self.random_state
        )

    def _fit(self, sample: Sample) -> None:
        settings = self._read_settings(sample)
        with working("Fitting", is_large(sample.X)):
            self._fitted_ = fitted = fit_baseline(sample, settings)
        self._model_, self.coef_, self.llf_ = self.model, fitted.coefficients, fitted.llf
        self._family_ = Family(
            f"{self.model}, {self.baseline}", settings.link.standard, settings.log
        )
        self.data_facts_["Rows"] = describe_kinds(as_modelled(self._family_, sample.target))
        self.data_facts_ |= describe_truncation(sample)

    @property
    def _fitted(self) -> Fitted:
        self._check_fitted()
        return self._fitted_

    def _rows(self, X: Any, offset: Any, truncation: Any = None, as_observed: bool = False) -> Rows:
        self._check_fitted()
        if offset is not None:
            raise ValueError("This fit reads its offset from the formula, as offset(z).")
        if as_observed and (truncation := truncation or self._truncation_) is None:
            raise ValueError("The fit was truncated by arrays, so this needs truncation= too.")
        return self._read_rows(X, numbers=truncation_columns(truncation))

    @by_partition
    def predict_frame(
        self, X: Any, what: str = "median", level: float = 0.95, **arguments: Any
    ) -> pd.DataFrame:
        """A prediction with its standard error and interval, as ``LikelihoodRegressor`` gives."""
        offset, truncation = arguments.pop("offset", None), arguments.pop("truncation", None)
        rows = self._rows(X, offset, truncation, as_observed=what == "impute")
        quantity = self._quantity(X, rows, what, **arguments)
        table = rows.spread(self._distribution(rows).with_errors(quantity, read_level(level)).T)
        return pd.DataFrame(table, rows.index, ["estimate", "std_error", "lower", "upper"])

    def _distribution(self, rows: Rows) -> Semiparametric:
        return self._fitted.distribution(rows)

    def _effects(self, quantity: Quantity, *rest: Any) -> Any:
        """A quantile jumps from step to step, so its effects are those on joined steps."""
        model, fitted = copy(self), self._fitted
        if quantity.what == "quantile" and not fitted.settings.is_spline:
            steps: Any = fitted.baselines
            model._fitted_ = replace(fitted, baselines=[each.without_gaps() for each in steps])
        return MarginalEffects._effects(model, quantity, *rest)

    @property
    def params_(self) -> pd.Series:
        """The coefficients by term name."""
        return pd.Series(self._fitted.coefficients, self._recipe.design.columns, float)

    def _covariance(self) -> tuple[Floats, float]:
        fitted = self._fitted
        if (cluster := fitted.sample.cluster) is not None and len(self.coef_):
            fitted.sample.sampling.check_variance()
            if (is_lone := rests_on_one_unit(fitted.basis, cluster)[1:]).any():
                raise ValueError(
                    f"One cluster alone determines {list_values(self.params_.index[is_lone])}, so "
                    "there is no robust standard error. Merge or remove those terms, or fit "
                    "without cluster=."
                )
        slopes = fitted.to_coefficients
        return slopes @ fitted.fit.covariance @ slopes.T, fitted.fit.df

    def _log_ratios(self, kind: str, level: float) -> Floats:
        if self._model_ != (needed := {"hazard": "ph", "odds": "po"}[kind]):
            raise ValueError(
                f"Under model={self._model_!r} the {kind} ratio changes with time. Fit with "
                f"model={needed!r}, or compare curves with predict_survival."
            )
        covariance, df = self._covariance()
        error = np.sqrt(covariance.diagonal())
        return np.array([self.coef_, error, *wald_limits(self.coef_, error, df, level)])

    def _criterion(self, price: float) -> float:
        if not self._fitted.settings.is_spline:
            raise UnavailableError(
                "A step baseline has no fixed number of parameters, and so no AIC or BIC. Compare "
                'llf_ between models with the same terms, or fit with baseline="spline".'
            )
        return price * len(self._fitted.fit.inverse_information) - 2 * self.llf_

    @property
    def aic_(self) -> float:
        return self._criterion(2.0)

    @property
    def bic_(self) -> float:
        return self._criterion(np.log(self._fitted.sample.n_observations))

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> Summary:
        """The fit as a table for a terminal or a notebook; ``.table`` has the numbers.

        ``exponentiate`` shows exp(coefficient): a hazard ratio under ph, an odds ratio under po.
        """
        params, notes = self.params_, []
        try:
            errors = self.bse_
        except ValueError as reason:
            errors, notes = params * np.nan, [str(reason)]
        about = self.data_facts_, notes, read_level(level), exponentiate
        return summarise(self._fitted, self._model_, params, errors, *about)

    def lr_test(self, other: Any = None) -> ChiSquared:
        """The likelihood-ratio test against a nested fit, by default one without covariates.

        ``other`` may also be a ``LikelihoodRegressor`` whose family this model holds, such as the
        lognormal under probit. That tests the family. A step baseline then needs fixed brackets.
        Returns ``statistic``, ``df`` and ``pvalue``.
        """
        from ..likelihood.regressor import LikelihoodRegressor

        if other is None:
            return model_tests.drop_columns(self._fitted, range(len(self.params_)))
        if isinstance(other, SemiparametricRegressor):
            return model_tests.between_fits(self._fitted, other._fitted)
        if isinstance(other, LikelihoodRegressor):
            return model_tests.against_family(self._fitted, other._estimate)
        raise TypeError(
            "other must be a SemiparametricRegressor or a LikelihoodRegressor; got "
            f"{type(other).__name__}."
        )

    def lr_test_terms(self) -> pd.DataFrame:
        """The likelihood-ratio test for dropping each term that is not part of an interaction."""
        fitted = self._fitted
        return model_tests.by_term(fitted, lambda at: model_tests.drop_columns(fitted, at), True)

    def wald_test_terms(self) -> pd.DataFrame:
        """As ``lr_test_terms``, but by Wald tests, which are valid under a survey design too."""
        fitted, _ = self._fitted, self._covariance()
        return model_tests.by_term(fitted, lambda at: model_tests.wald_test(fitted, at), True)

    def check_proportionality(self) -> pd.DataFrame:
        """Test that each term's effect, and that of all terms, is the same at all times.

        It is the score test against an effect that changes in step with the baseline h, which
        under ph is the log cumulative hazard. A small ``pvalue`` suggests that it changes.
        """
        return model_tests.proportionality(self._fitted)

    def survival_bounds(self, X: Any, times: Any) -> tuple[Floats, Floats]:
        """The least and the greatest survival that the steps allow, shaped as ``predict_survival``.

        They differ inside a cell. Under a spline both are the prediction itself.
        """
        rows, at = self._rows(X, None), read_times(times)
        if not (fitted := self._distribution(rows)).has_steps:
            return (np.asarray(self.predict_survival(X, times)),) * 2
        least, most = np.stack([fitted.survival_bounds(time) for time in at], axis=2)
        own = slice(None) if np.ndim(times) else 0
        return rows.spread(least[:, own]), rows.spread(most[:, own])

    def quantile_bounds(self, X: Any, q: float = 0.5) -> tuple[Floats, Floats]:
        """The ends of the cell that holds each row's ``q`` quantile; infinite where it is open.

        Under a spline both are the prediction itself.
        """
        check_levels(np.asarray(q := float(q)))
        fitted = self._distribution(rows := self._rows(X, None))
        ends = (
            fitted.quantile_bounds(q)
            if fitted.has_steps
            else [fitted.value(Quantity("quantile", q))] * 2
        )
        return rows.spread(ends[0]), rows.spread(ends[1])
