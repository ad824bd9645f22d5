"""The prediction methods of a fitted linear likelihood."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..arrays import Floats
from ..base import LinearModel, read_level
from ..data.intervals import Intervals
from ..data.sample import Rows
from ..families import Family, get_family, statistics
from ..numerics.basis import blocks
from ..prediction.base import ProbabilisticModel, as_modelled
from ..prediction.quantities import Quantity
from ..summary import wald_limits
from .covariance import Covariance
from .estimate import Estimate
from .predictor import chain


class PredictiveModel(ProbabilisticModel, LinearModel):
    """Base of ``LikelihoodRegressor``: predictions with offsets and standard errors.

    After a fit with an offset, every method takes ``offset=``. One that was fitted by column name
    is read from that column by default.
    """

    _estimate_: Estimate
    _covariance_: Covariance
    _offset_column_: str | None
    family: str
    df: float | None

    @property
    def _family_(self) -> Family:  # type: ignore[override]
        return self._estimate_.settings.family

    def _as_modelled(self, target: Intervals) -> Intervals:
        return as_modelled(get_family(self.family, self.df), target)

    def predict_frame(
        self,
        X: Any,
        what: str = "median",
        level: float = 0.95,
        *,
        q: float | None = None,
        lower: Any = None,
        upper: Any = None,
        y: Any = None,
        offset: Any = None,
    ) -> pd.DataFrame:
        """A prediction with its standard error and confidence limits, by the delta method.

        They count the uncertainty of the coefficients and of the scale. For the range of y itself,
        use ``predict_quantile``.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        what : {"median", "quantile", "probability", "impute", "mean", "location", "scale"}
            The last two are the model's own parameters, for log y under a log family.
        level : float
        q, lower, upper, y, offset
            As for the method of the same name.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``. Limits are symmetric in the logit
            of a probability, and in the log of a scale or of a quantity under a log family.
        """
        rows, level = self._rows(X, offset), read_level(level)
        quantity = self._quantity(X, rows, what, q=q, lower=lower, upper=upper, y=y)
        return with_errors(quantity, self._estimate_, self._covariance_, rows, level)

    def _rows(self, X: Any, offset: Any) -> Rows:
        self._check_fitted()
        offset = self._offset_column_ if offset is None else offset
        if offset is None and "offset" in self._estimate_.sample.numbers:
            raise ValueError(
                "The fit had an offset, so predictions need one. Pass offset= (0 for none), or fit "
                "with the name of a column, which is then read from new data too. Scorers and "
                "searches need the name."
            )
        return self._read_rows(X, numbers={"offset": offset})

    def _location_scale(self, rows: Rows) -> tuple[Floats, Floats]:
        return self._estimate_.location(rows), self._estimate_.scale(rows)


def with_errors(
    quantity: Quantity, estimate: Estimate, covariance: Covariance, rows: Rows, level: float
) -> pd.DataFrame:
    """Values with delta-method errors, and limits that stay in the quantity's own range."""
    family, loc, scale = estimate.settings.family, estimate.location(rows), estimate.scale(rows)
    (value, *slopes), error = quantity.with_slopes(family, loc, scale), np.empty(len(rows))
    for part in blocks(max(len(rows), 1), len(estimate.theta)):  # a refusal needs no rows
        gradients = chain(estimate.predictors, rows, slopes, part)
        error[part] = covariance.std_errors(gradients)
    with np.errstate(all="ignore"):
        if quantity.what == "probability":
            log_p = statistics.log_probability(family, loc, scale, quantity.lower, quantity.upper)
            rest = -np.expm1(log_p)
            logit, spread = log_p - np.log(rest), np.where(error > 0, error / value / rest, 0.0)
            limits = expit(wald_limits(logit, spread, covariance.df, level))
        elif quantity.what == "scale" or (family.log and quantity.what != "location"):
            limits = value * np.exp(wald_limits(0.0, error / value, covariance.df, level))
        else:
            limits = np.array(wald_limits(value, error, covariance.df, level))
    if quantity.what in ("impute", "mean"):
        limits = np.clip(limits, quantity.lower, quantity.upper)
    table = np.column_stack([value, error, *limits])
    if quantity.what != "scale":
        table[~np.isfinite(loc), 1:] = np.nan
    return pd.DataFrame(rows.spread(table), rows.index, ["estimate", "std_error", "lower", "upper"])
