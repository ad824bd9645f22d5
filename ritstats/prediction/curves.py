"""Survival and hazard curves, for every model that predicts a distribution."""

from abc import abstractmethod
from typing import Any, cast

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..base import IntervalRegressor, read_level
from ..data.dask_input import by_partition
from ..data.frames import as_floats
from ..data.sample import Rows
from .distribution import Predictive, Uncertain
from .quantities import Quantity


class SurvivalCurves(IntervalRegressor):
    """The curves of a model whose distribution answers the quantities probability and hazard."""

    @abstractmethod
    def _rows(self, X: Any, offset: Any) -> Rows: ...

    @abstractmethod
    def _distribution(self, rows: Rows) -> Predictive: ...

    @by_partition
    def predict_survival(
        self, X: Any, times: Any, level: float | None = None, *, offset: Any = None
    ) -> Floats | pd.DataFrame:
        """The survival curve of each row: P(y > t) at each of the times.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        times : number or array of shape (m,)
        level : float, optional
            Adds standard errors and a pointwise confidence or credible band, such as 0.95.
        offset : array or column name, optional

        Returns
        -------
        array of shape (n, m), or (n,) for one number
            With ``level``, a frame of ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed
            by ``row`` and ``time``.

        Examples
        --------
        >>> import ritstats as rs
        >>> visits = [[0, 3], [3, 6], [3, 6], [6, 12], [12, None]]
        >>> fit = rs.LikelihoodRegressor("~ 1", family="weibull").fit({"id": range(5)}, visits)
        >>> fit.predict_survival({"id": [0]}, [3, 6]).round(2)
        array([[0.75, 0.49]])
        """
        return self._curves("probability", X, times, level, offset)

    @by_partition
    def predict_hazard(
        self, X: Any, times: Any, level: float | None = None, *, offset: Any = None
    ) -> Floats | pd.DataFrame:
        """The hazard of each row at each of the times: the density over the survival.

        The arguments and the result are as for ``predict_survival``.
        """
        return self._curves("hazard", X, times, level, offset)

    def _uncertain(self, rows: Rows) -> Uncertain:
        """``_distribution``, with the uncertainty of its parameters."""
        if not hasattr(distribution := self._distribution(rows), "with_errors"):
            raise ValueError(
                f"{type(self).__name__} has no standard errors, so its curves have no confidence "
                "band. Leave level out, or use LikelihoodRegressor or BayesianRegressor."
            )
        return cast(Uncertain, distribution)

    def _curves(
        self, what: str, X: Any, times: Any, level: float | None, offset: Any
    ) -> Floats | pd.DataFrame:
        at, rows = read_times(times), self._rows(X, offset)
        never = np.full(len(rows), np.inf)
        quantities = (Quantity(what, lower=np.full(len(rows), time), upper=never) for time in at)
        if level is None:
            value = self._distribution(rows).value
            curves = rows.spread(np.column_stack([value(each) for each in quantities]))
            return curves if np.ndim(times) else curves[:, 0]
        level, with_errors = read_level(level), self._uncertain(rows).with_errors
        table = rows.spread(np.stack([with_errors(each, level).T for each in quantities], axis=1))
        labels = pd.RangeIndex(len(table)) if rows.index is None else rows.index.to_flat_index()
        index = pd.MultiIndex.from_product([labels, at], names=["row", "time"])
        return pd.DataFrame(
            table.reshape(-1, 4), index, ["estimate", "std_error", "lower", "upper"]
        )


def read_times(times: Any) -> Floats:
    """One or more times, as an array."""
    at = as_floats(times if np.ndim(times) else [times], "times")
    if not len(at) or not np.isfinite(at).all():
        raise ValueError(
            "times must be one or more finite numbers, in the units of the outcome, such as "
            "[6, 12, 24]."
        )
    return at
