"""The linear estimator."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .. import losses
from ..arrays import Floats
from ..base import LinearModel, read_level
from ..data.dask_input import by_partition
from ..data.messages import check_choice, check_number, read_count, read_flag
from ..data.sample import Sample
from ..numerics.basis import is_large
from ..numerics.tuning import cross_validate, read_alphas
from ..progress import working
from ..sampling.small_sample import METHOD_NAME
from ..summary import Summary, correction_note, fold_long_terms, wald_limits, wald_table
from .constraints import read_constraints
from .losses import INTERVAL_MODELS, Settings
from .objective import Objective, Solution, linear_predictor, make_objective
from .solver.program import read_solver
from .standard_errors import Errors, bootstrap, sandwich, score_test
from .validity import Unsupported


class LinearRegressor(LinearModel):
    """A linear model of an interval-censored outcome, fitted exactly by a convex loss.

    It minimises the mean loss plus
    ``alpha * (l1_ratio * sum(|b|) + (1 - l1_ratio) / 2 * sum(b**2))``, where b are the slopes of
    the standardised covariates. Among equal minimisers it returns the one nearest the rows'
    finite ends.

    The default loss is the limiting method (LM) of Cheng et al. (2023): the distance from the
    prediction to the interval. It suits intervals that vary from row to row. For brackets that
    many rows share, use ``LikelihoodRegressor``.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ age + C(region)"``. Without it, call ``fit(X, y)``.
    loss : str
        Any of ``ritstats.losses.NAMES`` but ``"lm_01"``. ``"lm"`` and ``"lm_squared"`` take open
        ends.
    margin : float
        For the LM losses: move each finite end inwards by this much, in the target's units.
    huber_delta : float
        Where the Huber losses turn from quadratic to linear, in the target's units.
    alpha : float or list of float
        The strength of the penalty. From a list, cross-validation chooses.
    l1_ratio : float
        1 is the lasso, 0 is ridge, and between is the elastic net.
    cv : int or scikit-learn splitter
        The folds for a list of alphas. A number makes shuffled folds that keep clusters whole.
    constraints : str, dict, LinearConstraint, Bounds or list, optional
        Such as ``"x1 + x2 = 1"`` or ``{"x1": (0, None)}``, by term name, in the user's units.
    cov_type : {"sandwich", "bootstrap"}
        How standard errors are found. Both allow unequal variances and clusters.
    small_sample : bool
        Correct intervals and p-values for terms that few rows or clusters determine.
    n_bootstrap : int
        The number of refits for the bootstrap.
    solver : str, optional
        A cvxpy solver. By default HiGHS solves linear programs and Clarabel quadratic ones.
    fit_intercept : bool
    missing : {"raise", "drop"}
        What to do with rows that lack a target or a covariate.
    random_state : int, Generator or None
        For the folds and the bootstrap.

    Attributes
    ----------
    coef_ : array of shape (p,)
    intercept_ : float
    params_, bse_ : Series
        Coefficients and standard errors by term.
    loss_ : float
        The mean loss on the fitted rows (for ``"in"``, the largest), without the penalty.
    unique_ : bool
        False if other coefficients reach the same minimum.
    alpha_ : float
        The penalty used.
    cv_results_, path_ : DataFrame
        With a list of alphas: the held-out loss, and the coefficients on all rows, at each.

    Examples
    --------
    >>> x = [[0], [1], [2], [3]]
    >>> fit = LinearRegressor().fit(x, [[-1, 1], [0, 2], [1, 3], [2, 4]])
    >>> fit.params_.round(10).to_dict()
    {'Intercept': 0.0, 'x0': 1.0}
    >>> fit.unique_
    False
    """

    _takes_offset = True
    _reads_dask = "linear"

    def __init__(
        self,
        formula: str | None = None,
        *,
        loss: str = "lm",
        margin: float = 0.0,
        huber_delta: float = 1.0,
        alpha: Any = 0.0,
        l1_ratio: float = 1.0,
        cv: Any = 5,
        constraints: Any = None,
        cov_type: str = "sandwich",
        small_sample: bool = True,
        n_bootstrap: int = 200,
        solver: str | None = None,
        fit_intercept: bool = True,
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.formula = formula
        self.loss = loss
        self.margin = margin
        self.huber_delta = huber_delta
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.constraints = constraints
        self.cov_type = cov_type
        self.small_sample = small_sample
        self.n_bootstrap = n_bootstrap
        self.solver = solver
        self.fit_intercept = fit_intercept
        self.missing = missing
        self.random_state = random_state

    @property
    def _keeps_rows(self) -> bool:  # type: ignore[override]
        """Sandwich errors can cost more than the fit, so they wait until they are asked for."""
        return self.cov_type == "sandwich" and not read_alphas(self.alpha).all()

    @property
    def _takes_sparse(self) -> bool:  # type: ignore[override]
        return self.constraints is None and self.solver is None and self.loss != "in"

    def _read_settings(self, terms: list[str]) -> Settings:
        if self.loss == "lm_01":
            raise ValueError("'lm_01' is not convex and serves evaluation only. Fit with 'lm'.")
        check_choice("loss", self.loss, [name for name in losses.NAMES if name != "lm_01"])
        check_choice("cov_type", self.cov_type, ["sandwich", "bootstrap"])
        read_count("n_bootstrap", self.n_bootstrap, 2)
        if check_number("margin", self.margin, 0) and not self.loss.startswith("lm"):
            raise ValueError(f"margin applies to 'lm' and 'lm_squared', not to {self.loss!r}.")
        return Settings(
            loss=self.loss,
            margin=float(self.margin),
            huber_delta=check_number("huber_delta", self.huber_delta, 0, above=True),
            l1_ratio=check_number("l1_ratio", self.l1_ratio, 0, 1),
            constraints=read_constraints(self.constraints, terms),
            solver=read_solver(self.solver),
        )

    def _fit(self, sample: Sample) -> None:
        terms = sample.design.terms
        settings, alphas = self._read_settings(terms), read_alphas(self.alpha)
        small_sample = read_flag("small_sample", self.small_sample)
        if self.cov_type == "bootstrap" and not sample.sampling.is_plain:
            raise ValueError(
                "The bootstrap would ignore the design's strata, fpc or replicate weights. Use "
                'cov_type="sandwich".'
            )
        self.fixed_brackets_ = _has_fixed_brackets(sample)
        if (offset := sample.numbers.get("offset")) is not None:
            sample = replace(sample, target=sample.target.less(offset))
        with working("Fitting", is_large(sample.X)):
            path = list(_follow_path(sample, settings, alphas))
        chosen = 0
        if len(alphas) > 1:
            self.cv_results_ = self._cross_validate(sample, settings, alphas)
            params = [solution.params for _, solution in path]
            self.path_ = pd.DataFrame(params, self.cv_results_.index, terms)
            chosen = int(self.cv_results_["loss"].argmin())
        objective, solution = path[chosen]
        self._store_coefficients(solution.params)
        self.alpha_, self.unique_ = float(alphas[chosen]), solution.is_unique
        self.settings_ = settings
        self.loss_ = settings.mean_loss(linear_predictor(sample.X, solution.params), sample)
        if self.loss in INTERVAL_MODELS:
            free = replace(settings, constraints=read_constraints(None, terms))
            radius = make_objective(sample, free, objective.penalised, radius=True).solve(
                self.alpha_
            )
            self.radius_params_ = pd.Series(radius.params, terms)
        method = partial(sandwich, objective, solution, small_sample)
        if self.cov_type == "bootstrap":
            refits = self.alpha_, int(self.n_bootstrap), self.random_state, small_sample
            method = partial(bootstrap, objective, solution, *refits)
        self._pending_: Any = method, objective
        if not self._keeps_rows or sample.is_partitioned:
            self._settle_errors()

    def _settle_errors(self) -> None:
        """Work out the errors, or why there are none, and let go of the rows."""
        if getattr(self, "_pending_", None) is None:
            return
        method, objective = self._pending_
        self._folded_ = fold_long_terms(self._recipe.design)
        try:
            with working("Standard errors", is_large(objective.sample.X)):
                self._errors_: Errors | Unsupported = method()
                if not objective.penalised:
                    test = partial(score_test, objective)
                    self._folded_ = fold_long_terms(self._recipe.design, test)
        except Unsupported as reason:
            self._errors_ = copy(reason)  # without its traceback, which holds the rows
        self._pending_ = None

    def _errors(self, of_every_term: bool = False) -> Errors:
        self._settle_errors()
        if isinstance(errors := self._errors_, Unsupported):
            raise copy(errors)
        if of_every_term and errors.gaps:
            raise Unsupported(f"for {' '.join(errors.gaps)} summary().table has the others.")
        return errors

    def __getstate__(self) -> dict[str, Any]:
        self._settle_errors()  # so that a saved model holds none of the user's rows
        return super().__getstate__()

    def _cross_validate(self, sample: Sample, settings: Settings, alphas: Floats) -> pd.DataFrame:
        def path_loss(train: Sample, test: Sample, alphas: Floats) -> Iterator[float]:
            done = 0
            try:
                for _, solution in _follow_path(train, settings, alphas):
                    yield settings.mean_loss(linear_predictor(test.X, solution.params), test)
                    done += 1
            except ValueError:
                if alphas[done]:
                    raise
                yield np.inf  # this fold has no unpenalised fit, say for lack of a rare level

        return cross_validate(sample, alphas, path_loss, self.cv, self.random_state)

    @by_partition
    def predict_interval(self, X: Any) -> Floats:
        """The (n, 2) intervals predicted by ``"crm"``, ``"rann"``, ``"sinn"`` or ``"in"``.

        They estimate the interval that a row would be given, and have no stated coverage.
        """
        rows = self._read_rows(X)
        if self.settings_.loss == "in":
            radius = np.full(len(rows), self.loss_)
        elif self.settings_.loss in INTERVAL_MODELS:
            radius = np.maximum(linear_predictor(rows.X, self.radius_params_.to_numpy()), 0)
        else:
            raise ValueError(
                f"The loss {self.settings_.loss!r} predicts a point. 'crm', 'rann', 'sinn' and "
                "'in' predict an interval."
            )
        return rows.spread(self._predict(rows)[:, None] + np.outer(radius, [-1, 1]))

    def _covariance(self) -> tuple[Floats, float]:
        errors = self._errors(of_every_term=True)
        return errors.matrix(), errors.df

    def _std_errors(self) -> Floats:
        return self._errors(of_every_term=True).std_error

    def _limits(self, level: float) -> tuple[Any, Any]:
        std_error, (factor, df) = self.bse_.to_numpy(), self._correction()
        return wald_limits(self.params_.to_numpy(), std_error * factor, df, level)

    def _correction(self) -> tuple[Any, Any]:
        """What multiplies each coefficient's error in its interval, and its degrees of freedom."""
        errors = self._errors()
        return errors.correction or (1.0, errors.df)

    def summary(self, level: float = 0.95) -> Summary:
        """The coefficients with standard errors and confidence intervals, or why there are none."""
        estimate, settings, level = self.params_, self.settings_, read_level(level)
        facts = self.data_facts_ | {"Loss": self._describe_loss()}
        if self.alpha_:
            kind = {0: "ridge", 1: "lasso"}.get(settings.l1_ratio)  # type: ignore[call-overload]
            facts["Penalty"] = (
                f"{kind or f'elastic net, l1_ratio {settings.l1_ratio:g}'}, alpha {self.alpha_:.4g}"
                + ", by cross-validation" * hasattr(self, "cv_results_")
            )
        if count := len(settings.constraints.matrix):
            facts["Constraints"] = str(count)
        notes, is_advised = [], False
        if not self.unique_:
            notes.append(
                "The minimiser is not unique. Shown is the one nearest the rows' finite ends."
            )
        try:
            errors = self._errors()
        except Unsupported as reason:
            table = estimate.to_frame("estimate")
            notes.append(str(reason))
            is_advised = reason.advises_likelihood
        else:
            std_error = pd.Series(errors.std_error, estimate.index)
            factor, df = errors.correction or (np.ones(len(estimate)), errors.df)
            table = wald_table(estimate, std_error, df, level, factor)
            notes += [f"No standard errors for {gap}" for gap in errors.gaps]
            notes += correction_note(factor[std_error > 0])
            facts["Errors"] = errors.method
            facts["Intervals"] = METHOD_NAME if errors.correction else f"t with {df:,.0f} df"
        if self.fixed_brackets_ and not is_advised:
            notes.append(
                "The rows share a few fixed brackets, so this fit need not estimate the outcome's "
                "mean or median. LikelihoodRegressor does."
            )
        return Summary(
            "Linear regression of an interval outcome", facts, table, notes, self._folded_
        )

    def _describe_loss(self) -> str:
        settings = self.settings_
        name = settings.loss + (f", margin {settings.margin:g}" if settings.margin else "")
        name += f", delta {settings.huber_delta:g}" if name.endswith("huber") else ""
        return f"{name} ({'largest' if settings.loss == 'in' else 'mean'} {self.loss_:.6g})"


def _follow_path(
    sample: Sample, settings: Settings, alphas: Floats
) -> Iterator[tuple[Objective, Solution]]:
    """Fit each alpha, largest first, starting from the last fit."""
    objective, start = None, None
    for alpha in alphas:
        if objective is None or not alpha:
            objective, start = make_objective(sample, settings, penalised=bool(alpha)), None
        solution = objective.solve(float(alpha), start)
        start = solution.theta
        yield objective, solution


def _has_fixed_brackets(sample: Sample) -> bool:
    target = sample.target[np.arange(0, len(sample), max(len(sample) // 2000, 1))]
    target = target[~target.exact]
    n_rows = len(target) * sample.n_observations / len(sample)
    return n_rows >= 30 and len(np.unique(target.lower)) <= min(n_rows / 5, 50)
