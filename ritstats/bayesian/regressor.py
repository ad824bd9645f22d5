"""Linear and multilevel regression on an interval outcome, by its posterior."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ..arrays import Floats
from ..base import read_level
from ..data.design import Table
from ..data.messages import check_choice, check_number, list_values, read_count
from ..data.sample import Sample
from ..families import get_family
from ..likelihood.estimate import LOG_SCALE, read_fixed_scale
from ..summary import Summary
from . import mixture, report
from .model import Settings, build_model
from .predictive import PosteriorModel
from .priors import Priors
from .sampling import Effort, sample_posterior


class BayesianRegressor(PosteriorModel):
    """Interval regression by the No-U-Turn sampler, with group effects and wrong intervals.

    The model is that of ``LikelihoodRegressor``, with priors. It also has an answer where the
    likelihood has no maximum, and the summary then names what the prior alone decided.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ x1 + x2"``; then call ``fit(data)``.
    family, df, scale_formula, fixed_scale
        As for ``LikelihoodRegressor``.
    priors : dict of numpyro distributions, optional
        In the data's own units. The keys are a term's name (or ``"beta[name]"``), ``"beta"`` for
        the other slopes, ``"scale"``, ``"scale_beta"``, ``"scale_beta[name]"``, ``"group_sd"``,
        ``"group_corr"``, ``"wrong_rate"``, ``"reference"`` and ``"q"``. The defaults are weak and
        follow the spread of the target and of the columns.
    group : str or array, optional
        The column that says which group each row is in; each group gets a random intercept. An
        array serves the fit alone, so predictions are then for a new group.
    re_formula : str, optional
        The terms that vary by group, with correlated effects, such as ``"~ x"``.
    on_new_group : {"raise", "population"}
        At prediction, refuse a group that the fit has not seen, or draw it from the population.
    wrong_intervals : bool
        Allow that an unknown share of the intervals have nothing to do with their own y.
    estimate_q : bool
        Treat the intervals as drawn by ``RandomInterval``, and add the posterior of its q.
    draws, chains : int
        The draws kept in each chain, and the number of chains.
    warmup : int, optional
        Draws of warm-up in each chain. By default as many as the posterior needs, from 60.
    target_accept : float, optional
        By default 0.9; after a divergence or a high R-hat the run starts again at 0.99.
    n_jobs : int
        Threads; -1 is one for each core. The draws do not depend on it.
    fit_intercept : bool
    missing : {"raise", "drop"}
    random_state : int or Generator, optional

    Attributes
    ----------
    params_, bse_ : Series
        Posterior means and standard deviations of the regression coefficients.
    coef_, intercept_
        The same means, as in scikit-learn.
    scale_ : float
        The posterior mean of the scale; with ``scale_formula``, that of the average row.
    model_ : callable
        The numpyro model function, with the data bound. ``model_(observed=False)`` draws ``y``.

    Warns
    -----
    ConvergenceWarning
        After divergent transitions, or if R-hat is above 1.05.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    >>> fit = rs.BayesianRegressor(formula, family="lognormal", random_state=0).fit(df)
    >>> print(f"{fit.params_['educ']:.2f} ({fit.bse_['educ']:.2f})")
    0.19 (0.02)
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
        priors: Mapping[str, Any] | None = None,
        group: Any = None,
        re_formula: str | None = None,
        on_new_group: str = "raise",
        wrong_intervals: bool = False,
        estimate_q: bool = False,
        draws: int = 1000,
        chains: int = 4,
        warmup: int | None = None,
        target_accept: float | None = None,
        n_jobs: int | None = -1,
        fit_intercept: bool = True,
        missing: str = "raise",
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.df = df
        self.scale_formula = scale_formula
        self.fixed_scale = fixed_scale
        self.priors = priors
        self.group = group
        self.re_formula = re_formula
        self.on_new_group = on_new_group
        self.wrong_intervals = wrong_intervals
        self.estimate_q = estimate_q
        self.draws = draws
        self.chains = chains
        self.warmup = warmup
        self.target_accept = target_accept
        self.n_jobs = n_jobs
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
        """Draw from the posterior: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        y : Intervals, array or frame of shape (n, 2), interval column, or exact values
        sample_weight : array or column name, optional
            Counts: weight 3 gives the posterior of three copies of the row.
        survey_weight, cluster : array or column name, optional
            Sampling weights, and labels of dependent rows. With either, the draws are stretched
            to the spread of a sandwich covariance.
        offset : array or column name, optional
            A known part of the location, on the scale of log y under a log family.
        """
        self._forget_fit()
        X = Table.read(X)
        self._check_groups(X, sandwich=survey_weight is not None or cluster is not None)
        with self._fitting(
            X,
            y,
            sample_weight=sample_weight,
            survey_weight=survey_weight,
            formulas={"scale": self.scale_formula, "group": self.re_formula},
            numbers={"offset": offset},
            labels={"cluster": cluster, "group": self.group},
        ) as sample:
            self._fit(sample)
            self._offset_column_ = offset if isinstance(offset, str) else None
            self._group_column_ = self.group if isinstance(self.group, str) else None
        for trouble in report.troubles(self._posterior):
            warnings.warn(trouble, ConvergenceWarning, stacklevel=2)
        return self

    def _check_groups(self, table: Table, sandwich: bool) -> None:
        check_choice("on_new_group", self.on_new_group, ["raise", "population"])
        if isinstance(self.formula, str) and re.search(r"[~+]\s*\([^()]*\|[^()]*\)", self.formula):
            raise ValueError(
                'Group effects are arguments, not terms: for (1 + x | g), pass group="g" and '
                're_formula="~ x".'
            )
        if isinstance(self.group, list | tuple) and len(self.group) != len(table):
            raise ValueError(
                f"group takes one grouping factor: a column's name, or {len(table):,} labels; got "
                f"{list_values(self.group)}. Put any further factor in the formula."
            )
        if self.group is None and self.re_formula is not None:
            raise ValueError("re_formula needs group=, the column that holds each row's group.")
        if self.group is not None and sandwich:
            raise ValueError(
                "A fit with group= takes neither cluster= nor survey_weight=. Its group effects "
                "already allow for dependent rows; add the survey's design variables as covariates."
            )

    def _fit(self, sample: Sample) -> None:
        scale, accept = read_fixed_scale(self.fixed_scale, self.scale_formula), self.target_accept
        effort = Effort(
            read_count("draws", self.draws, 4),
            read_count("chains", self.chains, 1),
            None if self.warmup is None else read_count("warmup", self.warmup, 0),
            None if accept is None else check_number("target_accept", accept, 0.1, 0.9999),
            self.n_jobs,
        )
        # idata_ reads the rows later, and by then the user may have edited theirs.
        sample = replace(sample, X=sample.X.copy())
        family = get_family(self.family, self.df)
        settings = Settings(family, scale, bool(self.wrong_intervals), bool(self.estimate_q))
        self.model_ = build_model(sample, settings, Priors(self.priors))
        generator = np.random.default_rng(self.random_state)
        self._estimate_ = posterior = sample_posterior(sample, self.model_, effort, generator)
        self._store_coefficients(posterior.variables["beta"].mean(axis=0))
        self.scale_ = scale or float(posterior.variables["scale"].mean())
        self._idata_: Any = None

    def _covariance(self) -> tuple[Floats, float]:
        return np.atleast_2d(np.cov(self._posterior.variables["beta"], rowvar=False)), np.inf

    def _limits(self, level: float) -> tuple[Any, Any]:
        posterior = self._posterior
        lower, upper = report.credible_limits(
            posterior.variables["beta"], level, posterior.sandwich_df
        )
        return lower, upper

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> Summary:
        """The posterior as a table for a terminal or a notebook; ``.table`` has the numbers.

        ``exponentiate`` shows exp(coefficient), which under a log family is a ratio of medians.
        """
        return report.summarise(self._posterior, self.data_facts_, read_level(level), exponentiate)

    @property
    def scale_params_(self) -> pd.Series:
        """The posterior means of the coefficients of the log scale; empty if the scale is fixed."""
        posterior = self._posterior
        draws, columns = posterior.parameters.log_scale, posterior.model.columns.get("scale")
        if columns is None:
            return pd.Series(draws.mean(), [LOG_SCALE])[: int("scale" in posterior.variables)]
        names = [LOG_SCALE] * columns.intercept
        names += [f"{LOG_SCALE}:{term}" for term in columns.terms[columns.intercept :]]
        return pd.Series(posterior.variables["scale_beta"].mean(axis=0), names)

    @property
    def group_effects_(self) -> pd.DataFrame:
        """The posterior mean of each group's effects, with a column for each varying term."""
        draws = self._variable("group_effect", "group=")
        labels = self._posterior.coordinates
        return pd.DataFrame(draws.mean(axis=0), labels["group"], labels["group_term"])

    @property
    def wrong_probability_(self) -> pd.Series:
        """The probability that each row's interval is wrong; NaN for rows left out of the fit."""
        self._variable("wrong_rate", "wrong_intervals=True")
        posterior, sample = self._posterior, self._posterior.sample
        found = posterior.over_rows(sample, mixture.wrong_probabilities(posterior, sample.target))
        return pd.Series(sample.spread(found), sample.index, name="wrong_probability")

    def _variable(self, name: str, argument: str) -> Floats:
        if name not in self._posterior.variables:
            raise AttributeError(f"This attribute needs a fit with {argument}.")
        return self._posterior.variables[name]

    @property
    def idata_(self) -> Any:
        """The fit for ArviZ: posterior, sample_stats, log_likelihood and observed_data.

        It is built on first use. The coefficients are ``posterior["beta"]``, along ``term``.
        """
        self._check_fitted()
        if self._idata_ is None:
            self._idata_ = self.to_inference_data()
        return self._idata_

    def to_inference_data(self, thin: int = 1) -> Any:
        """A new container like ``idata_``, with one in ``thin`` of the draws."""
        from .inference_data import add_groups, fitted_groups

        return add_groups(None, fitted_groups(self._posterior, read_count("thin", thin, 1)))

    def sample_prior_predictive(self, draws: int = 500, random_state: Any = None) -> Any:
        """Add the groups ``prior`` and ``prior_predictive`` to ``idata_``, and return it."""
        from .inference_data import add_groups, prior_groups

        groups = prior_groups(
            self._posterior, read_count("draws", draws, 1), self._rng(random_state)
        )
        return add_groups(self.idata_, groups)

    def sample_posterior_predictive(
        self, X: Any = None, random_state: Any = None, *, offset: Any = None
    ) -> Any:
        """Add draws of ``y`` to ``idata_``, and return it.

        Without ``X``, the group ``posterior_predictive`` replicates the fitted rows, with ``lower``
        and ``upper`` too for fixed brackets or under ``estimate_q``. With ``X``, the group is
        ``predictions``.
        """
        from .inference_data import add_groups, predict, replicate

        posterior, generator = self._posterior, self._rng(random_state)
        if X is not None:
            groups = {"predictions": predict(posterior, self._rows(X, offset), generator)}
        elif offset is not None:
            raise ValueError("offset= belongs to new rows. Pass X too, or leave it out.")
        else:
            draws = (posterior.parameters, posterior.q, posterior.shape[0])
            groups = {"posterior_predictive": replicate(posterior, *draws, generator)}
        return add_groups(self.idata_, groups)

    def _rng(self, random_state: Any) -> np.random.Generator:
        return np.random.default_rng(self._posterior.seed if random_state is None else random_state)
