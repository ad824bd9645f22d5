"""Rubin's rules: combine the analyses of several imputed data sets."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ..arrays import Floats
from ..base import read_level
from ..data.messages import check_number, list_values
from .estimates import Estimates, estimate_frame, holds_ratios

_COMPONENTS = ["group", "statistic", "term"]


class _Analysis(NamedTuple):
    """One data set's estimates, with their covariance, or else just their variances."""

    estimate: pd.Series
    covariance: Floats
    df: Any
    factor: Any = 1.0
    links: Any = "identity"
    title: str = "coefficient"
    has_tests: bool = True
    is_ratio: bool = False

    def on_log_scale(self) -> "_Analysis":
        slope = 1 / self.estimate.to_numpy(float)
        slopes = np.outer(slope, slope) if self.covariance.ndim == 2 else slope**2
        return self._replace(estimate=np.log(self.estimate), covariance=self.covariance * slopes)


def pool(fits: Iterable[Any], level: float = 0.95, *, df: float | None = None) -> Estimates:
    """Combine the analyses of several imputed data sets by Rubin's rules.

    The estimate is the analyses' mean. Its variance is their mean variance, plus (1 + 1/m) times
    the variance between them. Degrees of freedom are those of Barnard and Rubin (1999). Ratios
    are pooled on the log scale, and tested against 1.

    Parameters
    ----------
    fits : list
        One for each imputation: fitted ritstats models, statsmodels results, or frames with the
        columns ``estimate`` and ``std_error``, such as the results of ``margins``.
    level : float
    df : float, optional
        The degrees of freedom that the analysis would have with complete data. By default they
        are read from the fits.

    Returns
    -------
    Estimates
        Beside ``estimate``, ``std_error``, ``lower`` and ``upper``, it has ``df``, and
        ``missing_information``, the fraction of the information that the intervals lose.
        Coefficients and contrasts also have a ``p_value``. Variance components come as a plain
        DataFrame.

    Examples
    --------
    >>> import ritstats as rs
    >>> import statsmodels.formula.api as smf
    >>> df = rs.datasets.anes_income()
    >>> formula = "interval(income_lo, income_hi) ~ age + educ"
    >>> fit = rs.LikelihoodRegressor(formula, family="lognormal").fit(df)
    >>> draws = fit.sample_imputations(df, m=20, random_state=0)
    >>> fits = [smf.ols("np.log(y) ~ age + educ", df.assign(y=draws[j])).fit() for j in draws]
    >>> rs.pool(fits).loc["educ", ["estimate", "std_error"]].round(2).tolist()
    [0.21, 0.02]
    """
    if isinstance(fits, pd.DataFrame) or not isinstance(fits, Iterable):
        raise TypeError(
            "pool takes a list with one analysis for each imputation. Fit a model to each column "
            "of sample_imputations first."
        )
    level = read_level(level)
    fits = list(fits.values() if isinstance(fits, Mapping) else fits)
    analyses = [_read(each) for each in fits]
    if (m := len(analyses)) < 2:
        raise ValueError(f"Rubin's rules need at least two imputations; got {m}.")
    if (first := analyses[0]).is_ratio:
        with np.errstate(all="ignore"):
            analyses = [each.on_log_scale() for each in analyses]
    for number, each in enumerate(analyses):
        if not each.estimate.index.equals(index := first.estimate.index):
            odd = index.symmetric_difference(each.estimate.index)
            raise ValueError(
                f"Analyses 0 and {number} differ in {list_values(odd) or 'their order'}. Fit the "
                "same model to every imputation; pd.Categorical fixes a factor's levels."
            )
    values = np.array([each.estimate for each in analyses], dtype=float)
    is_full = all(each.covariance.ndim == 2 for each in analyses)
    variances = [c.diagonal() if (c := each.covariance).ndim == 2 else c for each in analyses]
    with np.errstate(all="ignore"):
        deviations = (values - values.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1))
        between = (deviations**2).sum(axis=0)
        total = np.mean(variances, axis=0) + between
        lost = np.where(total > 0, between / total, 0.0)
        complete = np.mean([each.df + 0 * lost for each in analyses], axis=0)
        squares = np.mean([each.factor**2 + 0 * lost for each in analyses], axis=0)
        if df is not None:
            complete[:] = df if df == np.inf else check_number("df", df, 0, above=True)
        observed = (1 - 2 / (complete + 3)) * complete * (1 - lost)
        pooled_df = 1 / (lost**2 / (m - 1) + np.where(observed > 0, 1 / observed, 0.0))
        if is_full:
            total = np.mean([each.covariance for each in analyses], axis=0)
            total = total + deviations.T @ deviations
    fraction = lost + (1 - lost) * 2 / (pooled_df + 3)
    pooled = values.mean(axis=0)
    if first.is_ratio:
        pooled = np.exp(pooled)
        total = total * (np.outer(pooled, pooled) if is_full else pooled**2)
    is_component = list(index.names) == _COMPONENTS and "lower" in fits[0]
    table = estimate_frame(
        index,
        pooled,
        total,
        df=pooled_df,
        factor=np.sqrt(lost + (1 - lost) * squares),
        links="log" if first.is_ratio else first.links,
        level=level,
        title=first.title,
        columns={"df": pooled_df, "missing_information": fraction},
        notes=["The analyses are all the same: check that each has its own imputation."]
        * bool((values == values[0]).all()),
        has_tests=first.has_tests and not is_component,
    )
    if is_component:
        if df is not None:
            raise ValueError("Variance components keep their own intervals, so leave out df=.")
        lower, upper = _component_limits(fits, between, level)
        plain = pd.DataFrame(table).assign(lower=lower, upper=upper)
        plain.attrs["level"] = level
        return plain
    return table


def _component_limits(frames: list[pd.DataFrame], between: Floats, level: float) -> Floats:
    """Each side of their own skewed intervals, widened for the variance between them."""
    if any(each.attrs.get("level", level) != level for each in frames):
        raise ValueError(f"Give variance_components the same level as pool, which is {level:g}.")
    value, *ends = np.mean([each[["estimate", "lower", "upper"]].T for each in frames], axis=0)
    more = special.stdtrit(len(frames) - 1, (1 + level) / 2) * np.sqrt(between)
    kind = frames[0].index.get_level_values("statistic")
    limits = value + np.array([[-1], [1]]) * np.hypot(ends - value, more)
    return np.clip(limits, -1.0 * (kind == "corr"), np.where(kind == "sd", np.inf, 1))


def _read(fit: Any) -> _Analysis:
    if isinstance(fit, pd.DataFrame):
        return _read_frame(fit)
    if hasattr(fit, "params_") and hasattr(fit, "cov_params"):
        covariance, factor = np.array(fit.cov_params()), 1.0
        if hasattr(fit, "_correction"):
            factor, df = fit._correction()
        else:
            df = fit._covariance()[1] if hasattr(fit, "_covariance") else np.inf
        return _Analysis(fit.params_, covariance, df, factor)
    if not (hasattr(fit, "params") and hasattr(fit, "cov_params")):
        raise TypeError(
            f"pool cannot read a {type(fit).__name__}. It takes fitted models with coefficients "
            "and their covariance, statsmodels results, and frames of estimate and std_error."
        )
    params = getattr(fit, "fe_params", fit.params)  # MixedLM's others are ratios to its scale
    if isinstance(params, pd.DataFrame):  # an equation a column, as in MNLogit
        params = params.unstack()
    df = getattr(fit, "df_resid_inference", getattr(fit, "df_resid", np.inf))
    params = params if isinstance(params, pd.Series) else pd.Series(np.ravel(params, order="F"))
    return _Analysis(params, np.array(fit.cov_params(), ndmin=2)[: len(params), : len(params)], df)


def _read_frame(frame: pd.DataFrame) -> _Analysis:
    errors = frame.get("std_error", frame.get("std error"))
    if "estimate" not in frame or errors is None:
        raise ValueError(
            f"A frame needs the columns estimate and std_error; got {list_values(frame.columns)}."
        )
    is_ratio = holds_ratios(frame)
    source = frame._source if isinstance(frame, Estimates) else None
    if source is None or not np.array_equal(source.joint.estimate, frame["estimate"], True):
        variances = errors.to_numpy(float) ** 2
        return _Analysis(frame["estimate"], variances, np.inf, title="estimate", is_ratio=is_ratio)
    joint = source.joint
    covariance = joint.matrix() if joint.knows_covariance else joint.std_error**2
    return _Analysis(
        frame["estimate"],
        covariance,
        joint.df,
        joint.factor,
        joint.links,
        source.title,
        source.has_tests,
        is_ratio,
    )
