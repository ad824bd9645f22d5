"""What the maximum likelihood and Bayesian regressors share: their input, parameters and errors."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats
from ..base import LinearModel, describe_kinds, read_level
from ..data.dask_input import by_partition
from ..data.design import Table
from ..data.origin import describe_origin, origin_columns, origin_width
from ..data.sample import Rows, Sample
from ..data.truncation import describe_truncation, truncation_columns
from ..families import Family, get_family
from ..prediction.base import as_modelled
from ..prediction.contrasts import Change
from ..prediction.distribution import Uncertain
from ..prediction.event_quantities import CureShare, MeanDelay
from ..prediction.margins.effects import MarginalEffects, name_quantity
from ..prediction.margins.errors import Result
from ..prediction.margins.population import Population
from ..prediction.quantities import Quantity
from ..prediction.ratios import Ratios
from ..prediction.statistic_names import NO_CURE
from .fitting.estimate import Estimate, Settings
from .inference.family_choice import best_fit
from .inference.ratios import check_proportional
from .model.model import LOG_SCALE


class ParametricModel(MarginalEffects, LinearModel, Ratios):
    """Base of ``LikelihoodRegressor`` and ``BayesianRegressor``.

    After a fit with an offset, every prediction takes ``offset=``. One that was fitted by column
    name is read from that column by default, and so are the ends of a truncation window.
    """

    family: str
    df: float | str | None
    scale_formula: str | None
    cure_formula: str | None
    fixed_scale: float | None
    _keeps_rows = _takes_offset = _takes_sparse = True

    @contextmanager
    def _fitting_with(
        self,
        X: Any,
        y: Any,
        offset: Any,
        truncation: Any,
        formulas: Mapping[str, str | None] | None = None,
        origin: Any = None,
        **options: Any,
    ) -> Iterator[Sample]:
        """``_fitting``, which also reads and remembers the offset, truncation and origin."""
        self._forget_fit()
        ends = truncation_columns(truncation)
        formulas = {"scale": self.scale_formula, "cure": self.cure_formula, **(formulas or {})}
        numbers = {"offset": offset, **ends, **origin_columns(origin)}
        with self._fitting(X, y, formulas=formulas, numbers=numbers, **options) as sample:
            self._offset_column_ = offset if isinstance(offset, str) else None
            self._has_unnamed_offset_ = offset is not None and not isinstance(offset, str)
            # None stands for a window given as arrays, which new rows cannot share.
            is_reusable = all(end is None or np.isscalar(end) for end in ends.values())
            self._truncation_ = (truncation or (None, None)) if is_reusable else None
            yield sample
            self.family_ = self._family_.name
            # Only now is it known whether the family reads a lower end of 0 as open.
            target = (
                sample.target if origin is not None else as_modelled(self._family_, sample.target)
            )
            self.data_facts_["Rows"] = describe_kinds(target)
            self.data_facts_ |= describe_origin(sample) | describe_truncation(sample)
            if self.cure_formula is not None:
                shares = self._distribution(sample).value(CureShare.after(-np.inf))
                varies = " on average" if np.ptp(shares) > 1e-9 else ""
                self.data_facts_["Cured"] = f"{np.average(shares, 0, sample.weight):.1%}{varies}"

    @property
    def _has_cure(self) -> bool:
        return "cure" in self._recipe.extra

    @property
    def _intervals_hold_y(self) -> bool:
        sample = self._fitted_data_.sample
        return sample is not None and origin_width(sample) is None

    def _read_settings(self, sample: Sample, **options: Any) -> tuple[Settings, Estimate | None]:
        """The checked settings and, if they took one to choose the family, the fit under them."""
        is_auto = isinstance(self.family, str) and self.family == "auto"
        name = self.family if not is_auto else "normal" if self.df is None else "student_t"
        family = get_family(name, self.df, any_shape=True)
        settings = Settings.read(family, self.fixed_scale, self.scale_formula, **options)
        if not is_auto:
            return settings, None
        best, unfitted = best_fit(sample, settings)
        self.data_facts_ |= {"No maximum": ", ".join(unfitted)} if unfitted else {}
        return best.settings, best

    @abstractmethod
    def _distribution(self, rows: Rows) -> Uncertain: ...

    @abstractmethod
    def _all_params(self) -> pd.Series:
        """The coefficients, then those of the log scale, the shapes and the cure share."""

    @abstractmethod
    def _full_covariance(self) -> Floats:
        """The covariance of ``_all_params``."""

    def cov_params(self, full: bool = False) -> pd.DataFrame:
        """The covariance matrix of ``params_``.

        With ``full=True`` it also covers the log scale, the shapes and the cure share, under the
        names and in the order of ``results_``. A positive shape enters by its log.
        """
        if not full:
            return super().cov_params()
        names = self._all_params().index
        return pd.DataFrame(self._full_covariance(), names, names)

    @property
    def scale_params_(self) -> pd.Series:
        """The coefficients of the log scale; empty if the scale is fixed."""
        params = self._all_params().iloc[len(self._recipe.design.terms) :]
        return params[params.index.str.startswith(LOG_SCALE)]

    @property
    def cure_params_(self) -> pd.Series:
        """The coefficients of the log odds of cure, by term; empty without ``cure_formula``."""
        params, design = self._all_params(), self._recipe.extra.get("cure")
        terms = [] if design is None else design.terms
        return params.iloc[len(params) - len(terms) :].set_axis(terms)

    @by_partition
    def predict_cure(
        self, X: Any, level: float | None = None, *, after: Any = None, offset: Any = None
    ) -> Floats | pd.DataFrame:
        """The probability of never having the event, after a fit with ``cure_formula``.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        level : float, optional
            Adds standard errors and a confidence or credible interval, such as 0.95.
        after : number or array of shape (n,), optional
            A time up to which the row is known to be free of the event.
        offset : array or column name, optional

        Returns
        -------
        array of shape (n,)
            With ``level``, a frame of ``estimate``, ``std_error``, ``lower`` and ``upper``. A share
            that ran to 0 or 1 has no standard error. At 0 it has a profile-likelihood interval, if
            errors are model-based and unpenalised, and up to 100 distinct rows need one.
        """
        if level is not None:
            return self.predict_frame(X, "cure", level, lower=after, offset=offset)
        rows = self._rows(X, offset)
        quantity = self._quantity(X, rows, "cure", lower=after)
        return rows.spread(self._distribution(rows).value(quantity))

    def _effects(self, quantity: Quantity, population: Population, change: Change) -> Result:
        found = super()._effects(quantity, population, change)
        if self._has_cure and quantity.what == "quantile" and not np.isfinite(found.estimate).all():
            raise ValueError(
                f"There is no {name_quantity(quantity)}: in some rows so many may be cured that "
                'it is never reached. Ask for what="cure", or for what="probability" or "mean" '
                "with upper= a time."
            )
        return found

    def _scored_rows(self, X: Any, y: Any, sample_weight: Any, prediction: Any = None) -> Any:
        if self._has_cure and np.any(prediction == np.inf):
            raise ValueError(
                "Where half or more are cured, the median is infinite and has no score. Use "
                "log_likelihood(X), or in scikit-learn scoring=rs.log_likelihood_scorer."
            )
        return super()._scored_rows(X, y, sample_weight, prediction)

    def time_ratios(self, level: float = 0.95, *, log: bool = False) -> pd.DataFrame:
        """The factor by which each term multiplies every quantile of y, under a log family.

        The arguments and the result are as for ``hazard_ratios``.
        """
        return self._ratios("time", level, log)

    def _ratios(self, kind: str, level: float, log: bool) -> pd.DataFrame:
        self._check_fitted()
        check_proportional(self._family_, kind, "scale" in self._recipe.extra)
        table = super()._ratios(kind, level, log)
        among = " among the uncured" * self._has_cure
        return table.rename_axis(f"{table.index.name}{among}")

    @by_partition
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
        truncation: Any = None,
    ) -> pd.DataFrame:
        """A prediction with its standard error and a confidence or credible interval.

        Both include the uncertainty of the coefficients, the scale and any shapes. For the range of
        y itself, use ``predict_interval``.

        Parameters
        ----------
        X : frame or array of shape (n, p)
        what : {"median", "quantile", "probability", "impute", "mean", "cure", "location", "scale"}
            The last two are the model's own parameters, for log y under a log family. ``"cure"``
            is as in ``predict_cure``, with ``lower`` for its ``after``.
        level : float
        q, lower, upper, y, offset, truncation
            As for the method of the same name.

        Returns
        -------
        DataFrame
            ``estimate``, which is what that method returns, ``std_error``, ``lower`` and ``upper``.
            Confidence intervals come from the delta method, on the logit of a probability and on
            the log of a scale or of a quantity under a log family. With a cure share, a quantile's
            interval is where the survival curve's band crosses its level, and may have no end.
        """
        if truncation is not None and what != "impute":
            raise ValueError(f"truncation= has no meaning with what={what!r}.")
        rows = self._rows(X, offset, truncation, as_observed=what == "impute")
        quantity = self._quantity(X, rows, what, q=q, lower=lower, upper=upper, y=y)
        table = self._distribution(rows).with_errors(quantity, read_level(level))
        if what == "median":
            table[0] = self._predict(rows)
        columns = ["estimate", "std_error", "lower", "upper"]
        return pd.DataFrame(rows.spread(table.T), rows.index, columns)

    def _quantity(self, X: Any, rows: Rows, what: str, **arguments: Any) -> Quantity:
        if isinstance(what, str) and what == "cure":
            return self._cure_share(X, rows, **arguments)
        quantity = super()._quantity(X, rows, what, **arguments)
        if what != "impute" or (width := origin_width(rows)) is None:
            return quantity
        return MeanDelay(what, lower=quantity.lower, upper=quantity.upper, width=width)

    def _cure_share(self, X: Any, rows: Rows, lower: Any = None, **others: Any) -> CureShare:
        if not self._has_cure:
            raise ValueError(NO_CURE)
        if unused := [name for name, value in others.items() if value is not None]:
            raise ValueError(f"{unused[0]}= has no meaning with what='cure'.")
        known = -np.inf if lower is None else lower
        return CureShare.after(self._quantity(X, rows, "probability", lower=known).lower)

    def _rows(self, X: Any, offset: Any, truncation: Any = None, as_observed: bool = False) -> Rows:
        self._check_fitted()
        if offset is None and self._has_unnamed_offset_:
            raise ValueError(
                "The fit had an offset, so predictions need one. Pass offset= (0 for none), or fit "
                "with the name of a column, which is then read from new data too. Scorers and "
                "searches need the name."
            )
        if as_observed and truncation is None and (truncation := self._truncation_) is None:
            raise ValueError(
                "The fit was truncated, so this needs each row's window. Pass truncation=, or "
                "(None, None) for rows that are not truncated. Scorers and plots need a fit whose "
                "truncation names columns."
            )
        numbers = {"offset": self._offset_column_ if offset is None else offset}
        numbers |= self._recipe.origin_ends() if as_observed else {}
        return self._read_rows(Table.read(X), numbers=numbers | truncation_columns(truncation))


def shape_series(family: Family, known: Mapping[str, float]) -> pd.Series:
    """A fit's shapes by name."""
    own = dict(zip((shape.name for shape in family.shapes), family.shape_values, strict=True))
    return pd.Series({**known, **own}, dtype=float)
