"""The methods by which a fitted distribution describes a population, and fills in its rows."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ...base import IntervalRegressor, read_level
from ...data.dask_input import is_dask, partitioned
from ...data.design import Table
from ...data.messages import read_count
from ...data.sample import Rows, Sample
from ..distribution import Predictive
from ..estimates import Estimates
from ..imputation import sample_imputations
from ..statistic_names import read_statistics
from .population import FittedData, Population, bracket_edges
from .table import margins_table


class Margins(IntervalRegressor):
    """Part of ``ProbabilisticModel``. ``prediction.uncertainty`` says what a fit must supply."""

    _fitted_data_: FittedData

    def _remember(self, table: Table, sample: Sample, options: dict[str, Any]) -> None:
        super()._remember(table, sample, options)
        self._fitted_data_ = FittedData.of(table, sample, options)

    @property
    def _is_positive(self) -> bool:
        """Whether the model rules out a y of 0 or less."""
        return getattr(getattr(self, "_family_", None), "log", False)

    @property
    def _has_cure(self) -> bool:
        """Whether a share of the rows never has the event."""
        return False

    @property
    def _intervals_hold_y(self) -> bool:
        """Whether a fitted row's target says no more and no less than that y lies inside it."""
        return True

    @property
    def _grouping_columns(self) -> Sequence[Any]:
        """Columns that ``_averaged_distribution`` conditions on, beside the covariates."""
        return ()

    @property
    def _as_sampled(self) -> Self:
        """The fit whose ``_averaged_distribution`` is the one that the rows were drawn from."""
        return self

    def _averaged_distribution(self, rows: Rows) -> Predictive:
        """What margins average. A fit with random effects may integrate them out here."""
        return self._distribution(rows)

    @abstractmethod
    def _distribution(self, rows: Rows) -> Predictive: ...

    def _refuse_absorbed(self, what: str) -> None:
        self._check_fitted()
        for each in getattr(self._recipe, "absorbed", ()):
            raise ValueError(
                f"{what} need the spread between groups, which the noisy effects of {each.term} "
                f"overstate. Fit (1 | {each.name}) instead, or C({each.name}) if groups are large."
            )

    def margins(
        self,
        what: str | Sequence[str] = "mean",
        over: Any = None,
        at: Mapping[Any, Any] | None = None,
        data: Any = None,
        level: float = 0.95,
        *,
        q: Any = None,
        lower: float | None = None,
        upper: float | None = None,
        edges: Any = None,
        line: float | None = None,
        relative_line: float | None = None,
        conditional: bool | None = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Estimates:
        """Statistics of the population, which is the weighted mixture of the rows' distributions.

        Parameters
        ----------
        what : str or list of str
            ``"mean"``, ``"restricted_mean"``, ``"median"``, ``"quantile"``, ``"probability"``,
            ``"shares"``, ``"gini"``, ``"theil"``, ``"quantile_ratio"``, ``"poverty_rate"`` or
            ``"poverty_gap"``; or a percentile or a ratio of two, as in ``"p90"`` and ``"p90/p10"``.
            After a fit with ``cure_formula``, ``"cure"`` is the share that never has the event.
        over : column name, list of names, or array of labels, optional
            The groups. They need not be in the model.
        at : dict, optional
            Values to give to covariates in every row, such as ``{"age": [30, 50]}``. Each
            combination gets its own estimates.
        data : frame, Dask frame or array, optional
            The rows to average over; by default those of the fit.
        level : float
        q : float or list of float
            For quantiles; for their ratio, a pair, which is (0.9, 0.1) by default.
        lower, upper : float
            For P(lower < y <= upper). With ``upper``, a mean is that of min(y, upper).
        edges : list of float
            For the shares of brackets; by default the data's own edges.
        line, relative_line : float
            The poverty line, in the units of y or as a fraction of the whole population's median.
        conditional : bool, optional
            Whether each fitted row's distribution is conditional on its own interval. By default
            it is if the model does not use ``over``, or if every row of a survey is exact.
        sample_weight, offset : array or column name, optional
            Those of ``data``. After a weighted fit, the default is the fit's own column; pass
            ``sample_weight=1`` for equal weights.

        Returns
        -------
        Estimates
            A DataFrame of ``estimate``, ``std_error``, ``lower`` and ``upper``, with methods for
            ``differences`` and ``ratios``. If some rows are right-censored, ``extrapolated`` is
            the share of a mean that lies beyond the last edge.

        Examples
        --------
        >>> import ritstats as rs
        >>> formula = "interval(income_lo, income_hi) ~ age + I(age**2) + educ"
        >>> fit = rs.LikelihoodRegressor(formula, family="gamma").fit(rs.datasets.anes_income())
        >>> fit.margins(["gini", "poverty_rate"], relative_line=0.6).round(3)
                      estimate  std_error  lower  upper
        statistic
        gini             0.411      0.008  0.394  0.427
        poverty_rate     0.279      0.005  0.270  0.289
        """
        self._refuse_absorbed("Margins")
        sample, brackets = getattr(getattr(self, "_fitted_data_", None), "sample", None), None
        if is_dask(data) or (data is None and sample is not None and sample.is_partitioned):
            population = partitioned("margins").read(self, data, offset, sample_weight, over)
        else:
            population = Population.read(self, data, offset, sample_weight, "data")
        if sample is not None and edges is None and "shares" in np.ravel(what).tolist():
            brackets = bracket_edges(sample.target, 0.0 if self._is_positive else -np.inf)
        lines = {"line": line, "relative_line": relative_line}
        statistics = read_statistics(
            what,
            brackets,
            has_cure=self._has_cure,
            q=q,
            lower=lower,
            upper=upper,
            edges=edges,
            **lines,
        )
        options = conditional, read_level(level), data is not None
        return margins_table(population, statistics, over, at, *options)

    def sample_imputations(
        self,
        data: Any,
        m: int = 20,
        random_state: Any = None,
        *,
        y: Any = None,
        offset: Any = None,
        truncation: Any = None,
    ) -> pd.DataFrame:
        """Multiple imputations of y: random draws inside each row's interval.

        Each column first draws the parameters, so that ``rs.pool`` includes their uncertainty.
        An exact row keeps its value, and a missing target is drawn from its whole distribution.
        After a fit with clusters, the draws keep the correlation within them.

        Parameters
        ----------
        data : frame or array
            With a formula, it holds the target too.
        m : int
            The number of imputations.
        random_state : int or Generator, optional
        y, offset, truncation
            As for ``impute``.

        Returns
        -------
        DataFrame of shape (n, m)
            With the index of ``data``. A row that lacks a covariate gets NaN, unless it is exact.

        Examples
        --------
        >>> import ritstats as rs
        >>> df = rs.datasets.anes_income()
        >>> formula = "interval(income_lo, income_hi) ~ age + educ"
        >>> fit = rs.LikelihoodRegressor(formula, family="gamma").fit(df)
        >>> draws = fit.sample_imputations(df, m=5, random_state=0)
        >>> draws.shape, bool(draws.ge(df["income_lo"], axis=0).all(axis=None))
        ((944, 5), True)
        """
        self._refuse_absorbed("Multiple imputations")
        if np.ndim(m):
            raise TypeError("m is the number of imputations. Pass the target as y=.")
        generator, count = np.random.default_rng(random_state), read_count("m", m)
        return sample_imputations(self, data, y, offset, truncation, count, generator)
