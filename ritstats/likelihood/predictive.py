"""The prediction methods of a fitted likelihood."""

from typing import Any

import numpy as np
import pandas as pd

from .. import metrics
from ..arrays import Floats
from ..base import LinearModel, read_level
from ..data.design import Table
from ..data.intervals import Intervals
from ..data.messages import check_choice, check_number, describe_rows
from ..data.sample import Rows
from . import predictions
from .covariance import Covariance
from .estimate import Estimate
from .families import get_family
from .quantities import Quantity, with_errors

_ARGUMENTS = {
    "median": (),
    "quantile": ("q",),
    "probability": ("lower", "upper"),
    "impute": ("y",),
    "mean": ("upper",),
    "location": (),
    "scale": (),
}


class PredictiveModel(LinearModel):
    """Base of ``LikelihoodRegressor``: all that follows from each row's location and scale.

    After a fit with an offset, every method takes ``offset=``. One that was fitted by column name
    is read from that column by default.
    """

    _estimate_: Estimate
    _covariance_: Covariance
    _offset_column_: str | None
    family: str
    df: float | None

    def _as_modelled(self, target: Intervals) -> Intervals:
        if not get_family(self.family, self.df).log:
            return target
        return Intervals(np.where(target.lower > 0, target.lower, -np.inf), target.upper)

    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """The median of y in its own units, of shape (n,). It is the mean under a symmetric family.

        With ``missing="drop"``, a row that lacks a covariate gets NaN.
        """
        rows = self._rows(X, offset)
        return rows.spread(self._predict(rows))

    def predict_quantile(self, X: Any, q: Any, *, offset: Any = None) -> Floats:
        """The ``q`` quantile of y: of shape (n,) for a number, and (n, m) for m numbers."""
        rows = self._rows(X, offset)
        family, loc, scale = self._model(rows)
        if np.ndim(q):
            loc, scale, q = loc[:, None], scale[:, None], np.ravel(q)
        return rows.spread(predictions.quantile(family, loc, scale, q))

    def predict_probability(
        self, X: Any, lower: Any = None, upper: Any = None, *, offset: Any = None
    ) -> Floats:
        """P(lower < y <= upper). Each end is a number, one number a row, or None if open."""
        return self._values(X, offset, "probability", lower=lower, upper=upper)

    def impute(self, X: Any, y: Any = None, *, offset: Any = None) -> Floats:
        """The mean of y inside its own interval. With a formula, ``y`` comes from the data.

        An exact row keeps its value, and a missing target gets the mean given its covariates.
        """
        return self._values(X, offset, "impute", y=y)

    def predict_mean(self, X: Any, upper: Any = None, *, offset: Any = None) -> Floats:
        """The mean of y, or with ``upper`` the restricted mean, that of min(y, upper).

        Raises a ValueError where it is infinite, as under a loglogistic scale of 1 or more.
        """
        return self._values(X, offset, "mean", upper=upper)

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

    def log_likelihood(self, X: Any, y: Any = None, *, offset: Any = None) -> Floats:
        """Each row's log-probability, or log density if exact. NaN where the target is missing."""
        rows = self._rows(X, offset)
        target = _own(self._recipe.read_target(Table.read(X), y), rows)
        family, loc, scale = self._model(rows)
        with np.errstate(invalid="ignore"):
            values = family.log_prob(family.bounds(target.lower, target.upper), loc, np.log(scale))
        values = np.where(family.impossible(target.upper), -np.inf, values)
        return rows.spread(np.where(target.missing, np.nan, values))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """One minus the squared LM loss of the model over that of the best constant.

        On exact rows this is R². With a formula, ``y`` comes from the data.
        """
        prediction = self.predict(X, offset=offset)
        target, prediction, weight = self._scored_rows(X, y, sample_weight, prediction)
        return metrics.interval_r2(target, prediction, sample_weight=weight)

    def _predict(self, rows: Rows) -> Floats:
        return predictions.quantile(*self._model(rows), 0.5)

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

    def _model(self, rows: Rows) -> tuple[Any, Floats, Floats]:
        estimate = self._estimate_
        return estimate.settings.family, estimate.location(rows), estimate.scale(rows)

    def _values(self, X: Any, offset: Any, what: str, **arguments: Any) -> Floats:
        rows = self._rows(X, offset)
        return rows.spread(self._quantity(X, rows, what, **arguments).at(*self._model(rows)))

    def _quantity(self, X: Any, rows: Rows, what: str, **arguments: Any) -> Quantity:
        """Check what is asked for against the arguments that came with it."""
        check_choice("what", what, _ARGUMENTS)
        given = {name: value for name, value in arguments.items() if value is not None}
        if unused := [name for name in given if name not in _ARGUMENTS[what]]:
            raise ValueError(f"{unused[0]}= has no meaning with what={what!r}.")
        if what in ("median", "quantile"):
            q = 0.5 if what == "median" else check_number("q", given.get("q"), 0, 1, above=True)
            return Quantity("quantile", q)
        if what == "probability" and not given:
            raise ValueError("A probability needs lower=, upper= or both.")
        if what == "impute":
            target = _own(self._recipe.read_target(Table.read(X), given.get("y")), rows)
        else:
            target = _own(_ends(given.get("lower"), given.get("upper"), rows.n_given), rows)
        lower = np.where(target.missing, -np.inf, target.lower)
        upper = np.where(target.missing, np.inf, target.upper)
        family = self._estimate_.settings.family
        if what == "impute" and (impossible := family.impossible(upper)).any():
            raise ValueError(
                f"The {family} family needs a positive outcome, but the target is 0 or less in "
                f"{rows.name_rows(impossible)}."
            )
        return Quantity(what, lower=lower, upper=upper)


def _ends(lower: Any, upper: Any, n_rows: int) -> Intervals:
    ends = []
    for name, end, default in (("lower", lower, -np.inf), ("upper", upper, np.inf)):
        if np.ndim(end) == 0:
            end = np.full(n_rows, default if end is None else end)
        elif len(end) != n_rows:
            raise ValueError(
                f"{name} must be a number, or one for each of the {n_rows} rows; got {len(end)}."
            )
        ends.append(end)
    found = Intervals(ends[0], ends[1])
    if found.missing.any():
        raise ValueError(f"lower and upper are both missing in {describe_rows(found.missing)}.")
    return found


def _own(target: Intervals, rows: Rows) -> Intervals:
    return target if rows.positions is None else target[rows.positions]
