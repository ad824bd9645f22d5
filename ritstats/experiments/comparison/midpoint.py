"""The baseline of a comparison: an ordinary regressor of the midpoints."""

from typing import Any

import numpy as np
from sklearn.base import clone

from ...arrays import Floats
from ...columns.model import RawColumns
from ...data.sample import Rows, Sample
from ...prediction.end_brackets import stand_in_values
from ...summary import Summary


class MidpointRegressor(RawColumns):
    """A scikit-learn regressor fitted to the midpoints, on raw columns and with open bands.

    An open bracket is taken to be as wide as its neighbour, and a catch-all one is shortened.
    Rows that are open at both ends are left out.

    Parameters
    ----------
    formula : str, optional
        Such as ``"interval(lo, hi) ~ ."``. Without it, call ``fit(X, y)``.
    regressor : estimator, optional
        It is given the columns as numbers. By default ``HistGradientBoostingRegressor``.
    missing : {"raise", "drop"}
        What to do with rows that lack a target.

    Attributes
    ----------
    regressor_ : estimator
        The fitted one.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> bands = [[-np.inf, 10], [10, 20], [20, 30], [30, np.inf]]
    >>> fit = MidpointRegressor(regressor=LinearRegression()).fit([[0], [1], [2], [3]], bands)
    >>> fit.predict([[0], [3]]).round()
    array([ 5., 35.])
    """

    fit_intercept = True

    def __init__(
        self, formula: str | None = None, *, regressor: Any = None, missing: str = "raise"
    ) -> None:
        self.formula = formula
        self.regressor = regressor
        self.missing = missing

    def _fit(self, sample: Sample) -> None:
        from sklearn.ensemble import HistGradientBoostingRegressor

        values = stand_in_values(sample.target, sample.row_weights)
        if not (rows := ~np.isnan(values)).any():
            raise ValueError("Every row is open at both ends, so none has a midpoint.")
        default = HistGradientBoostingRegressor(random_state=0)
        regressor = default if self.regressor is None else clone(self.regressor)
        weights = {} if sample.weight is None else {"sample_weight": sample.weight[rows]}
        self.regressor_ = regressor.fit(sample.X[rows], values[rows], **weights)

    def _predict(self, rows: Rows) -> Floats:
        return np.ravel(self.regressor_.predict(rows.X)) if len(rows) else np.empty(0)

    def summary(self) -> Summary:
        """The regressor, and how each column was used."""
        self._check_fitted()
        facts = {name: fact for name, fact in self.data_facts_.items() if "olumn" not in name}
        facts["Regressor"] = type(self.regressor_).__name__
        return Summary("Regression on the midpoints", facts, self.columns_.to_frame())
