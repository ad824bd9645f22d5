"""Likelihood-ratio, Wald and score tests of a semiparametric fit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..arrays import Floats
from ..data.sample import Sample, check_same_rows
from ..progress import progress
from ..summary import ChiSquared
from .fitting import Fitted, dense, stratum_codes
from .inference import quadratic_test
from .spline import on_axis
from .step_fit import StepFit

_FEWEST_AT_AN_END = 5  # rows, on average, for a step to count as an ordinary parameter


def by_term(
    fitted: Fitted, test: Callable[[list[int]], ChiSquared], skip_inner: bool
) -> pd.DataFrame:
    """A test of each term, with a factor's levels together."""
    design = fitted.sample.design
    skipped = design.terms_inside_others() if skip_inner else ()
    terms = {
        name: at for name, at in design.columns_by_term().items() if at and name not in skipped
    }
    tests = [test(terms[name]) for name in progress(list(terms), "Testing terms")]
    return pd.DataFrame(tests, list(terms), ChiSquared._fields)


def wald_test(fitted: Fitted, columns: Sequence[int]) -> ChiSquared:
    gradients = fitted.to_coefficients[columns]
    return _standardised(
        fitted.coefficients[columns], gradients @ fitted.fit.covariance @ gradients.T, fitted
    )


def _standardised(value: Floats, covariance: Floats, fitted: Fitted) -> ChiSquared:
    size = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    return quadratic_test(value / size, covariance / size / size[:, None], fitted.fit.df)


def proportionality(fitted: Fitted) -> pd.DataFrame:
    """Score tests against effects that are straight lines in h, for each term and for all."""
    if not fitted.columns.any():
        raise ValueError("The fit has no covariates, so there is no proportionality to check.")
    X = (dense(fitted.sample) - fitted.basis.mean) / fitted.basis.spread
    n = fitted.sample.n_observations
    fit = fitted.fit.coarse(n) if isinstance(fitted.fit, StepFit) else fitted.fit
    score, covariance = fit.new_scores(X, by_height=True)
    if not (covariance.diagonal() > 1e-7 * len(X)).any():
        raise ValueError(
            "The data hold no information on how the effects change with y: that needs each "
            "covariate to vary at two or more thresholds."
        )

    if not fit.sampling.is_complex:  # as in least squares; else 100 rows give a level of 8%
        covariance *= n / max(n - len(fit.inverse_information), 1)

    def test(at: Any) -> ChiSquared:
        try:
            return quadratic_test(score[at], covariance[np.ix_(at, at)], fitted.fit.df)
        except ValueError:  # one term without a test does not take the others with it
            return ChiSquared(np.nan, 0, np.nan)

    table = by_term(fitted, test, skip_inner=False)
    return pd.concat([table, pd.DataFrame([test(list(range(len(score))))], ["all terms"])])


def drop_columns(fitted: Fitted, columns: Sequence[int]) -> ChiSquared:
    _check_testable(fitted.sample)
    if not len(columns):
        raise ValueError("There is no smaller model to test against. Pass one: lr_test(other).")
    return _ratio(fitted.llf - fitted.without(columns).llf, len(columns))


def between_fits(one: Fitted, other: Fitted) -> ChiSquared:
    small, large = sorted((one, other), key=lambda each: (each.columns.sum(), _n_knots(each)))
    _check_same_rows(small.sample, large.sample)
    ours, theirs = small.settings, large.settings
    is_alike = ours.link == theirs.link and ours.is_spline == theirs.is_spline
    is_alike = is_alike and np.array_equal(stratum_codes(small.sample), stratum_codes(large.sample))
    if is_alike and ours.is_spline:
        pairs: Any = zip(small.baselines, large.baselines, strict=True)
        is_alike = ours.log == theirs.log and all(
            np.isin(a.spline.knots, b.spline.knots).all() for a, b in pairs
        )
    df = int(large.columns.sum() - small.columns.sum()) + _n_knots(large) - _n_knots(small)
    if not (is_alike and df and _spans(large, small.sample)):
        raise ValueError(
            "The fits are not nested: one must be the other with terms or knots removed, under "
            "the same model, kind of baseline and strata."
        )
    return _ratio(large.llf - small.llf, df)


def against_family(fitted: Fitted, estimate: Any) -> ChiSquared:
    """Test a parametric fit, whose baseline is a straight line in y or in log y."""
    sample, settings, family = fitted.sample, fitted.settings, estimate.family
    inner, size = estimate.whole_sample, len(fitted.levels)
    _check_same_rows(sample, inner)
    if family.standard != settings.link.standard or family.shapes or "scale" in inner.matrices:
        raise ValueError(
            'The fits are not nested. model="probit" holds the normal and lognormal families, '
            '"po" the logistic and loglogistic, and "ph" the extreme value, Weibull and '
            "exponential, each without a scale_formula."
        )
    has_offset = any("offset" in each.numbers for each in (sample, inner))
    if has_offset or estimate.settings.alpha or not _spans(fitted, inner):
        raise ValueError(
            "The fits are not nested: the family's terms must all be in the semiparametric fit, "
            "and neither may have an offset or a penalty."
        )
    if settings.is_spline and settings.log != family.log:
        raise ValueError(f"To hold the {family} family, the spline needs log={family.log}.")
    if settings.is_spline:
        size = _n_knots(fitted)
    else:
        ends = on_axis([sample.target.lower, sample.target.upper], family.log)
        keys = np.column_stack([np.tile(stratum_codes(sample), 2), ends.ravel()])
        size = len(np.unique(keys[np.isfinite(keys[:, 1])], axis=0))
        if sample.target.exact.any() or sample.n_observations < _FEWEST_AT_AN_END * size:
            raise ValueError(
                "A step baseline tests a family only with fixed brackets or visits, but these rows "
                f'have {size:,} different ends, or are exact. Fit with baseline="spline".'
            )
    if (df := size + len(fitted.columns) - round(estimate.n_params)) < 1:
        raise ValueError(
            "The family has as many parameters as the baseline, so it cannot be tested."
        )
    return _ratio(fitted.llf - estimate.llf, df)


def _n_knots(fitted: Fitted) -> int:
    return fitted.baselines[-1].place.stop if fitted.settings.is_spline else 0


def _ratio(gain: float, df: int) -> ChiSquared:
    statistic = max(2 * gain, 0.0)
    return ChiSquared(statistic, int(df), float(chdtrc(df, statistic)))


def _check_testable(sample: Sample) -> None:
    if sample.sampling.is_complex:
        raise ValueError(
            "A likelihood-ratio test is not valid with survey weights or clusters. Use "
            "wald_test_terms() instead."
        )


def _check_same_rows(one: Sample, other: Sample) -> None:
    for sample in (one, other):
        _check_testable(sample)
    check_same_rows(one, other)


def _spans(large: Fitted, small: Sample) -> bool:
    """Whether the fit can match the sample's columns and offset. A random mix stands for all."""
    X, Z = dense(small), large.fit.Z
    offsets = [each.numbers.get("offset", 0.0) for each in (small, large.sample)]
    mix = X @ (np.random.default_rng(0).normal(size=X.shape[1]) / np.ptp(X, axis=0))
    values = np.column_stack([mix, np.broadcast_to(offsets[0] - offsets[1], len(X))])
    columns = np.column_stack([np.ones(len(Z)), Z])
    rest = values - columns @ np.linalg.lstsq(columns, values)[0]
    return bool((np.abs(rest).max(axis=0) <= 1e-6 * np.ptp(values, axis=0) + 1e-9).all())
