"""Wald tests of several restrictions at once."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from ...arrays import Floats
from ...numerics.arrow import Arrow, as_dense
from ...summary import joint_test
from .covariance import NoErrorsError, Uncertainty

_MOST_ROTATED = 200  # restrictions, beyond which each is corrected as it stands


class Wald(NamedTuple):
    """A test of ``n_tested`` restrictions: the plain chi-squared, and the F behind the p-value."""

    chi_squared: float
    n_tested: int
    f: float
    df: float

    @property
    def pvalue(self) -> float:
        if np.isinf(self.df):
            return float(chdtrc(self.n_tested, self.f * self.n_tested))
        return float(fdtrc(self.n_tested, self.df, self.f))

    def describe(self, as_chi_squared: bool) -> str:
        if as_chi_squared:
            return joint_test(self.chi_squared, self.n_tested, p=self.pvalue)
        return joint_test(self.f * self.n_tested, self.n_tested, self.df)


def wald(uncertainty: Uncertainty, gradients: Any, values: Floats) -> Wald:
    """Test that functions of theta are 0, given their gradients and their estimates.

    A sandwich is a noisy matrix, so its statistic is scaled as Hotelling's is: the adjusted Wald
    test of surveys, with the small-sample correction's degrees of freedom where that is on.
    """
    covariance, count, df = uncertainty.of(gradients), len(values), uncertainty.df
    size = _check_testable(covariance, df)
    root = np.linalg.cholesky(covariance / size / size[:, None]) * size[:, None]
    z = np.linalg.solve(root, values)
    chi_squared = corrected = float(z @ z)
    if uncertainty.is_textbook:
        return Wald(chi_squared, count, chi_squared / count, df)
    if (corrections := uncertainty.corrections) is not None:
        if count <= _MOST_ROTATED:
            # Directions that are uncorrelated by the model too, whichever way the test was written.
            gradients = np.linalg.solve(root, as_dense(gradients))
            axes = np.linalg.eigh(corrections.model_covariance.of(gradients))[1]
            gradients, z = axes.T @ gradients, axes.T @ z
        factor, each_df = corrections.of(gradients)
        corrected = float(
            (z / factor) @ (z / factor) if count <= _MOST_ROTATED else z @ z / (factor**2).mean()
        )
        if uncertainty.kind == "nonrobust":
            df = np.inf if np.isinf(each_df).all() else 1 / (1 / each_df).mean()
            return Wald(chi_squared, count, corrected / count, df)
        df = corrections.hotelling_df(gradients, each_df)
    if (left := df - count + 1) <= 0.1:
        raise NoErrorsError(
            f"These {count} restrictions cannot be tested together: the few rows or clusters that "
            f"decide them leave {df:.1f} degrees of freedom. Test fewer restrictions at once."
        )
    return Wald(chi_squared, count, corrected * (1 - (count - 1) / df) / count, left)


def _check_testable(covariance: Floats, df: float) -> Floats:
    """The restrictions' standard errors, unless the data cannot test them jointly."""
    count = len(covariance)
    if count > df:
        raise NoErrorsError(
            f"A Wald test of {count} restrictions needs more than {count} clusters, net of any "
            f"strata, but the design has {df:.10g} degrees of freedom. Test fewer at once."
        )
    size = np.sqrt(np.maximum(np.diag(covariance), 1e-300))
    correlation = covariance / np.outer(size, size)  # so that the units of a column cannot matter
    if not Arrow.dense(correlation).exceeds(1e-13):
        raise NoErrorsError(
            f"These {count} restrictions cannot be tested together: some repeat others, or the "
            "clusters cannot tell them apart. Test fewer restrictions at once."
        )
    return size
