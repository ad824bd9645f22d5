"""Linear and multilevel regression on an interval outcome, by its posterior."""

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from ..arrays import Floats
from ..base import read_level
from ..data.design import Table
from ..data.messages import check_choice, check_number, read_count
from ..data.sample import Rows, Sample
from ..data.survey.design import SurveyDesign
from ..devices import OnDevices, name_of, on_device, read_devices
from ..likelihood.inference.ratios import log_ratio
from ..likelihood.model.cure import cure_names
from ..likelihood.model.model import scale_names
from ..summary import Summary
from . import summary
from .build import build_model
from .model import Settings
from .multilevel import Multilevel
from .posterior import Posterior
from .predictive import PosteriorPredictive, credible_limits, describe
from .priors import Priors
from .sampler.run import Effort, sample_posterior
from .short_form import check_group, refuse_absorbed, with_short_form


class BayesianRegressor(OnDevices, Multilevel):
    """Interval regression by the No-U-Turn sampler, with random effects and wrong intervals.

    The model is that of ``LikelihoodRegressor``, with priors. It also has an answer where the
    likelihood has no maximum, and the summary then names what the prior alone decided.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ x1 + x2"``; then call ``fit(data)``. It may hold random
        effects as in lme4, such as ``(1 + x | g)`` or ``(1 | a/b)``, and the smooths ``s(x)``,
        ``s(x, by=g)`` and ``te(x, z)``, alone or together.
    family, df, scale_formula, fixed_scale, cure_formula
        As for ``LikelihoodRegressor``.
    priors : dict of numpyro distributions, optional
        In the data's own units. The keys are a term's name (or ``"beta[name]"``), ``"beta"`` for
        the other slopes, ``"scale"``, ``"scale_beta"``, ``"scale_beta[name]"``, ``"group_sd"``,
        ``"group_corr"``, ``"group_sd[factor]"``, ``"group_corr[factor]"``, ``"smooth_sd"``,
        ``"smooth_sd[s(x)]"``, ``"scale_smooth_sd"``, ``"wrong_rate"``, ``"reference"``, ``"q"``,
        ``"cure"``, ``"cure_beta"``, ``"cure_beta[name]"``, and a shape: ``"df"``, ``"shape"``,
        ``"shape_Q"``, ``"shape_p"`` or ``"shape_q"``. The defaults are weak and follow the spread
        of the target and of the columns. The summary prints those in use.
    group : str or array, optional
        The short form of ``(1 | group)``, which needs no formula. An array serves the fit alone, so
        predictions are then for a new group.
    re_formula : str, optional
        With ``group="g"``, ``"~ x"`` is the short form of ``(1 + x | g)``.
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
    devices : optional
        Where the chains run, as for ``NeuralRegressor``, but by default on the CPU. Several
        devices take the chains in turn.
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
    group_sd_, group_corr_, icc_, group_effects_
        The posterior means of the random effects' spread, and of each group's own.
    smooths_ : DataFrame
        Each smooth's effective degrees of freedom.
    model_ : callable
        The numpyro model function, with the data bound. ``model_(observed=False)`` draws ``y``.

    Warns
    -----
    ConvergenceWarning
        After divergent transitions, or if R-hat is above 1.05. Unless ``target_accept`` is given,
        chains that are far from converged raise a ValueError.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
    >>> fit = rs.BayesianRegressor(formula, family="lognormal", random_state=0).fit(df)
    >>> print(f"{fit.params_['educ']:.2f} ({fit.bse_['educ']:.2f})")
    0.19 (0.02)
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "normal",
        df: float | str | None = None,
        scale_formula: str | None = None,
        fixed_scale: float | None = None,
        cure_formula: str | None = None,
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
        devices: Any = None,
        fit_intercept: bool = True,
        missing: str = "raise",
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.df = df
        self.scale_formula = scale_formula
        self.fixed_scale = fixed_scale
        self.cure_formula = cure_formula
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
        self.devices = devices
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
        """Draw from the posterior: ``fit(data)`` with a formula, ``fit(X, y)`` without.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        y : Intervals, array or frame of shape (n, 2), interval column, or exact values
        sample_weight : array or column name, optional
            Frequency weights: 3 gives the posterior of three copies of the row.
        survey_weight, cluster : array or column name, optional
            Sampling weights, and labels of dependent rows. With either, the draws are stretched
            to the spread of a sandwich covariance.
        design, subpopulation : optional
            As for ``LikelihoodRegressor``. The draws get the spread that the design implies.
        offset : array or column name, optional
            A known part of the location, on the scale of log y under a log family.
        truncation, origin : pair, optional
            As for ``LikelihoodRegressor``.
        """
        self._forget_fit()
        X = Table.read(X)
        self._check_groups(X)
        with self._fitting_with(
            X,
            y,
            offset,
            truncation,
            origin=origin,
            amend=partial(with_short_form, self.group, self.re_formula),
            sample_weight=sample_weight,
            survey_weight=survey_weight,
            cluster=cluster,
            design=design,
            subpopulation=subpopulation,
            labels={"group": self.group},
        ) as sample:
            self._fit(sample)
        for trouble in summary.troubles(self._posterior):
            warnings.warn(trouble, ConvergenceWarning, stacklevel=2)
        return self

    def _check_groups(self, table: Table) -> None:
        check_choice("on_new_group", self.on_new_group, ["raise", "population"])
        check_group(self.group, table)
        refuse_absorbed(self.formula or "")

    def _fit(self, sample: Sample) -> None:
        if sample.groups and sample.sampling.is_complex:
            reason = (
                sample.weighting_reason
                and f" These are sampling weights: {sample.weighting_reason}."
            )
            raise ValueError(
                "A Bayesian fit with random effects takes neither cluster=, survey_weight= nor "
                "design=. Its group effects already allow for dependent rows. Add the survey's "
                f"design variables as covariates, or use LikelihoodRegressor.{reason}"
            )
        accept = self.target_accept
        effort = Effort(
            read_count("draws", self.draws, 4),
            read_count("chains", self.chains, 1),
            None if self.warmup is None else read_count("warmup", self.warmup, 0),
            None if accept is None else check_number("target_accept", accept, 0.1, 0.9999),
            self.n_jobs,
            tuple(map(name_of, read_devices(self.devices))),
        )
        chosen, _ = self._read_settings(sample)
        options = bool(self.wrong_intervals), bool(self.estimate_q)
        settings = Settings(chosen.family, chosen.given_scale, *options)
        generator = np.random.default_rng(self.random_state)
        with on_device(effort.devices[0]):
            self.model_ = build_model(sample, settings, Priors(self.priors))
            self._estimate_ = posterior = sample_posterior(sample, self.model_, effort, generator)
        self._store_coefficients(posterior.variables["beta"].mean(axis=0))
        self._family_ = settings.family
        self.scale_ = settings.fixed_scale or float(posterior.variables["scale"].mean())
        self._idata_: Any = None

    @property
    def _posterior(self) -> Posterior:
        self._check_fitted()
        return self._estimate_

    def _predict(self, rows: Rows) -> Floats:
        return self._distribution(rows).median()

    @property
    def _intervals_hold_y(self) -> bool:
        return super()._intervals_hold_y and not self._posterior.settings.wrong_intervals

    def _all_draws(self) -> pd.DataFrame:
        """The draws of ``_all_params``."""
        posterior, shapes = self._posterior, self._family_.shapes
        found, has_scale = posterior.variables, "scale" in posterior.variables
        parts = [
            found["beta"],
            *[found.get("scale_beta", posterior.parameters.log_scale)] * has_scale,
        ]
        parts += map(
            lambda s, x: np.log(x) if s.positive else x, shapes, posterior.parameters.shapes
        )
        names = posterior.sample.design.terms + scale_names(posterior.sample, has_scale)
        parts += [found["cure_beta"]] if "cure_beta" in found else []
        names += [each.label for each in shapes] + cure_names(posterior.sample)
        return pd.DataFrame(np.column_stack(parts), columns=names)

    def _all_params(self) -> pd.Series:
        return self._all_draws().mean()

    def _full_covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self._all_draws(), rowvar=False))

    def _std_errors(self) -> Floats:
        return self._posterior.variables["beta"].std(axis=0, ddof=1)

    def _covariance(self) -> tuple[Floats, float]:
        return np.atleast_2d(np.cov(self._posterior.variables["beta"], rowvar=False)), np.inf

    def _limits(self, level: float) -> tuple[Any, Any]:
        posterior = self._posterior
        draws, widening = posterior.variables["beta"], posterior.widening(level)
        lower, upper = credible_limits(draws, level, posterior.sandwich_df, widening)
        return lower, upper

    def _log_ratios(self, kind: str, level: float) -> Floats:
        posterior = self._posterior
        slopes = posterior.variables["beta"][:, self._recipe.design.intercept :]
        draws = log_ratio(self._family_, kind, slopes, np.exp(posterior.parameters.log_scale))
        widening = np.atleast_1d(posterior.widening(level))[-slopes.shape[1] :]
        return describe(draws, level, posterior.sandwich_df, widening)

    def summary(self, level: float = 0.95, *, exponentiate: bool = False) -> Summary:
        """The posterior as a table for a terminal or a notebook; ``.table`` has the numbers.

        ``exponentiate`` shows exp(coefficient), which under a log family is a ratio of medians.
        """
        return summary.summarise(
            self._posterior,
            self.data_facts_,
            read_level(level),
            exponentiate,
            self.family == "auto",
        )

    @property
    def shape_params_(self) -> pd.Series:
        """The posterior means of the family's shapes; empty if it has none."""
        means = [draws.mean() for draws in self._posterior.parameters.shapes]
        return pd.Series(means, [shape.name for shape in self._family_.shapes], float)

    @property
    def wrong_probability_(self) -> pd.Series:
        """The probability that each row's interval is wrong; NaN for rows left out of the fit."""
        if not self._posterior.settings.wrong_intervals:
            raise AttributeError("This attribute needs a fit with wrong_intervals=True.")
        sample = self._posterior.sample
        found = PosteriorPredictive(self._posterior, sample).wrong_probability(
            sample.target.lower, sample.target.upper
        )
        return pd.Series(sample.spread(found), sample.index, name="wrong_probability")

    @property
    def idata_(self) -> Any:
        """The fit for ArviZ: posterior, sample_stats, log_likelihood and observed_data.

        It is built on first use. The coefficients are ``posterior["beta"]``, along ``term``.
        """
        self._check_fitted()
        if self._idata_ is None:
            self._idata_ = self.to_inference_data()
        return self._idata_

    def to_inference_data(self, thin: int = 1, *, leave_out: Any = None) -> Any:
        """A new container like ``idata_``.

        Parameters
        ----------
        thin : int
            Keep one in this many of the draws.
        leave_out : str or array, optional
            A grouping factor, a column, or a label for each row. The log-likelihood then has an
            entry for each of its groups, with that group's random effects integrated out, so that
            ``az.loo`` and ``az.compare`` measure how well a new group is predicted.

        Examples
        --------
        >>> import ritstats as rs
        >>> formula = "interval(income_lo, income_hi) ~ educ + (1 | PID)"
        >>> fit = rs.BayesianRegressor(formula).fit(rs.datasets.anes_income())  # doctest: +SKIP
        >>> fit.to_inference_data(leave_out="PID").log_likelihood["y"].shape  # doctest: +SKIP
        (4, 1000, 7)
        """
        from .inference_data import add_groups, fitted_groups
        from .leave_out import read_groups

        posterior, thin, groups = self._posterior, read_count("thin", thin, 1), None
        if leave_out is not None:
            groups = read_groups(posterior, self._fitted_data_.frame, leave_out)
        return add_groups(None, fitted_groups(posterior, thin, groups))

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
        and ``upper`` too for fixed brackets or under ``estimate_q``. So that ``az.plot_ppc`` has
        something to set beside it, each censored ``y`` of ``observed_data`` is then filled with one
        draw inside its interval. With ``X``, the group is ``predictions``, and follows
        ``for_groups``.
        """
        from .inference_data import add_groups, completed_data, predict, replicate

        posterior, generator = self._posterior, self._rng(random_state)
        if X is not None:
            table, target = Table.read(X), self._predicts_for or "own"
            rows = self._rows(table, offset)
            groups = {"predictions": predict(posterior, rows, target, table.frame, generator)}
        elif offset is not None:
            raise ValueError("offset= belongs to new rows. Pass X too, or leave it out.")
        else:
            draws = (posterior.parameters, posterior.q, posterior.shape[0])
            groups = {"posterior_predictive": replicate(posterior, *draws, generator)}
            groups["observed_data"] = completed_data(posterior, generator)
        return add_groups(self.idata_, groups)

    def _rng(self, random_state: Any) -> np.random.Generator:
        return np.random.default_rng(self._posterior.seed if random_state is None else random_state)
