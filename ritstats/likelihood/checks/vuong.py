"""Vuong's (1989) test of which of two models lies closer to the truth."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from ...arrays import Floats
from ...data.sample import check_same_rows
from ...numerics.arrow import as_dense
from ...sampling.small_sample import mean_correction
from ...sampling.variance import score_variance
from ..fitting.estimate import Estimate
from ..inference.likelihood_ratio import is_special_case


class VuongTest(NamedTuple):
    """A t statistic, positive where the first fit is the better, its df, and the p-value."""

    statistic: float
    df: float
    pvalue: float


def vuong_test(one: Estimate, other: Estimate) -> VuongTest:
    """Test that the rows' mean difference in log-likelihood is 0, net of overfitting."""
    check_same_rows(one.whole_sample, other.whole_sample)
    sampling, theirs = one.whole_sample.sampling, other.whole_sample.sampling
    weight, difference = sampling.weight, _log_likelihoods(one) - _log_likelihoods(other)
    centred = difference - np.average(difference, weights=weight)
    error, their_error = (np.sqrt(each.variances(centred)[0]) for each in (sampling, theirs))
    if sampling.df != theirs.df or not np.isclose(error, their_error, atol=0):
        raise ValueError("The fits differ in their clusters or design. Give both the same one.")
    if np.abs(difference).max() < 1e-6:
        return VuongTest(0.0, float(sampling.df), 1.0)
    if is_special_case(*sorted((one, other), key=lambda fit: fit.n_coefficients)):
        test = "results_.wald_test on the larger" if sampling.is_complex else "lr_test"
        raise ValueError(
            f"One model is a special case of the other, so Vuong's test is not valid. Use {test}."
        )
    gain = weight @ difference - _overfitting(one) + _overfitting(other)
    (factor,), (df,) = mean_correction(sampling, np.zeros(len(weight), dtype=np.intp))
    t = float(gain / (error * factor))
    return VuongTest(t, round(float(df), 6), float(2 * stdtr(df, -abs(t))))


def _log_likelihoods(estimate: Estimate) -> Floats:
    """Each row's; 0 in those that an infinite coefficient fits perfectly."""
    fitted = estimate.objective.derivatives(estimate.theta, order=0)[0]
    if estimate.limit is None:
        return fitted
    values = np.zeros(len(estimate.whole_sample))
    values[~estimate.limit.separation.rows] = fitted
    return values


def _overfitting(estimate: Estimate) -> float:
    """How far the maximum is expected to exceed the log-likelihood of the best parameters.

    That is half a unit for each parameter, times its design effect.
    """
    if not estimate.sample.sampling.is_complex:
        return estimate.n_params / 2
    middle = score_variance(estimate.sample, estimate.score_parts(estimate.theta))
    return float(np.trace(estimate.information.solve(as_dense(middle)))) / 2
