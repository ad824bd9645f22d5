"""Likelihood-ratio tests."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from ...arrays import Floats
from ...data.sample import check_same_rows
from ...numerics.terms import Terms
from ...progress import progress
from ...summary import ChiSquared
from ..fitting.estimate import Estimate
from ..fitting.separation import keep_columns
from ..mixed.comparison import boundary_pvalue, has_effects_of, ratio_pvalue
from ..mixed.estimate import MixedEstimate
from ..model.cure import CureLogit
from ..model.model import scale_terms
from ..model.observations import known_location
from ..smooth.comparison import fit_like, has_smooths_of, ratio_with_smooths, with_smoothness_held
from .corrections import residual_df


def lr_test(one: Estimate, other: Estimate, small_sample: bool = False) -> ChiSquared:
    """Test the smaller of two fits against the larger, after checking that they are nested."""
    small, large = sorted((one, other), key=lambda estimate: estimate.n_coefficients)
    for estimate in (small, large):
        _check_testable(estimate)
    if not large.settings.family.contains(small.settings.family):
        raise ValueError(
            "The fits differ in family, and the smaller is not a special case of the larger at "
            "finite values of its shapes. Use vuong_test, or compare aic_."
        )
    if len(small.whole_sample) == len(large.whole_sample):  # else absorb() may be what differs
        check_same_rows(small.whole_sample, large.whole_sample)
    small, large = small.for_ratio(large), large.for_ratio(small)
    check_same_rows(small.whole_sample, large.whole_sample)
    if small.n_coefficients == large.n_coefficients or not (
        has_effects_of(large, small) and is_special_case(small, large)
    ):
        raise ValueError(
            "The fits are not nested: one must be the other with parameters removed or fixed. "
            "Use vuong_test, or compare aic_ or bic_."
        )
    large = with_smoothness_held(large)
    if small.objective.smoothing is not None:
        small = fit_like(small.whole_sample, small.settings, large)
    ratio = _ratio(small, large, small_sample)
    if "cure" in small.sample.matrices or "cure" not in large.sample.matrices:
        return ratio
    if large.n_cure_terms > 1:
        raise ValueError(
            "Without a cure share, the terms of cure_formula have no meaning, so the test is not "
            'chi-squared. Test against cure_formula="~ 1" first, and that against the larger fit.'
        )
    # A share of 0 is the edge of its range, so half the time it adds nothing (Self and Liang 1987).
    rest = chdtrc(ratio.df - 1, ratio.statistic) if ratio.df > 1 else float(ratio.statistic < 1e-8)
    return ratio._replace(pvalue=float(ratio.pvalue + rest) / 2)


def is_special_case(small: Estimate, large: Estimate) -> bool:
    """Whether the larger model holds the smaller, at finite values of its parameters."""
    has_family = large.settings.family.contains(small.settings.family)
    return has_family and has_smooths_of(large, small) and _nested(small, large)


def lr_test_columns(
    estimate: Estimate, columns: Sequence[int], small_sample: bool = False
) -> ChiSquared:
    """Test that the coefficients of some columns of the design are all 0."""
    _check_testable(estimate)
    sample = estimate.whole_sample
    kept = ~np.isin(np.arange(sample.X.shape[1]), columns)
    if kept.all() or not (kept.any() or sample.design.intercept or sample.absorbed):
        raise ValueError("There is no smaller model to test against. Pass one: lr_test(other).")
    large = with_smoothness_held(estimate)
    return _ratio(fit_like(keep_columns(sample, kept), large.settings, large), large, small_sample)


def lr_test_terms(estimate: Estimate, small_sample: bool = False) -> pd.DataFrame:
    """Drop each term in turn; a factor goes as a whole, and one inside an interaction stays."""
    _check_testable(estimate)
    design, estimate = estimate.whole_sample.design, with_smoothness_held(estimate)
    # The test of a term inside another would depend on the origin or baseline of its partners.
    terms, inner = design.columns_by_term(), design.terms_inside_others()
    tested = progress(
        [name for name in terms if terms[name] and name not in inner], "Dropping terms"
    )
    tests = {name: lr_test_columns(estimate, terms[name], small_sample) for name in tested}
    return pd.DataFrame(list(tests.values()), index=list(tests), columns=ChiSquared._fields)


def lr_test_pooled(estimate: MixedEstimate) -> ChiSquared:
    """Test that the variances of all the random effects are 0."""
    if estimate.sample.sampling.is_complex:
        raise ValueError(
            "A likelihood-ratio test is not valid with survey weights, clusters or a design. Read "
            "the intervals of variance_components() instead."
        )
    held = with_smoothness_held(estimate)
    assert isinstance(held, MixedEstimate)
    statistic = max(2 * (held.penalised_llf - held.pooled.penalised_llf), 0.0)
    df = held.model.effects.size
    return ChiSquared(statistic, df, boundary_pvalue(statistic, df))


def _ratio(small: Estimate, large: Estimate, small_sample: bool) -> ChiSquared:
    """The small-sample p-value is that of the F test, to which exact normal rows reduce."""
    small, large = small.for_ratio(large), large.for_ratio(small)

    def tail(statistic: float, df: int) -> float:
        if isinstance(large, MixedEstimate):
            return ratio_pvalue(small, large, statistic, df, small_sample)
        if not small_sample or np.isinf(left := residual_df(large)):
            return float(chdtrc(df, statistic))
        f = np.expm1(min(statistic / large.n_for_scale, 700)) * left / df
        return float(fdtrc(df, left, f))

    if large.objective.smoothing is not None:
        return ChiSquared(*ratio_with_smooths(small, large, tail))
    df = large.n_coefficients - small.n_coefficients
    statistic = max(2 * (large.llf - small.llf), 0.0)
    return ChiSquared(statistic, df, tail(statistic, df))


def _check_testable(estimate: Estimate) -> None:
    if estimate.settings.alpha:
        raise ValueError("A penalised fit has no likelihood-ratio test. Fit with alpha=0.")
    if estimate.sample.sampling.is_complex:
        raise ValueError(
            "A likelihood-ratio test is not valid with survey weights, clusters or a design. Use "
            "results_.wald_test instead."
        )


def _nested(small: Estimate, large: Estimate) -> bool:
    """Whether the larger model can match every location and every scale of the smaller."""
    inner, outer = small.whole_sample, large.whole_sample
    generator = np.random.default_rng(0)

    def any_mix(basis: Terms) -> Floats:
        """A random mix of columns lies in a span only if each column does."""
        return basis @ (generator.standard_normal(basis.shape[1]) * ~basis.penalised)

    known = [known_location(fit.whole_sample, fit.family) for fit in (small, large)]
    shift, mix = np.zeros(len(inner)) + known[0] - known[1], any_mix(small.whole_basis)
    if not (_spans(large.whole_basis, mix) and _spans(large.whole_basis, shift)):
        return False
    inner_cure, outer_cure = (
        getattr(CureLogit.build(each), "terms", None) for each in (inner, outer)
    )
    if inner_cure and not (outer_cure and _spans(outer_cure, any_mix(inner_cure))):
        return False
    if large.settings.fixed_scale is not None:
        return small.settings.fixed_scale == large.settings.fixed_scale
    if (
        small.family.scale_is_shape
        and not large.family.scale_is_shape
        and "scale" in inner.matrices
    ):
        return False
    constant = Terms(np.empty((len(inner), 0)), None, True, [])
    inner_scale, outer_scale = (scale_terms(each) or constant for each in (inner, outer))
    return _spans(outer_scale, any_mix(inner_scale))


def _spans(basis: Terms, values: Floats) -> bool:
    """Whether the unpenalised columns do."""
    gram = basis.gram(None).plus_diagonal(1e30 * basis.penalised)
    fitted = basis @ gram.solve(basis.sum_rows(values))
    return bool(np.abs(values - fitted).max() <= 1e-6 * np.abs(values).max())
