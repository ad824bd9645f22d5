"""The conformal estimator."""

import warnings
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import column_or_1d, get_tags

from ..arrays import Floats
from ..base import read_level
from ..columns.model import RawColumns
from ..data.dask_input import by_partition
from ..data.design import Table
from ..data.frames import as_frame
from ..data.messages import check_choice, check_number, list_kinds
from ..data.order import check_order, labels_of
from ..data.ranges import as_bounds
from ..data.sample import Rows, Sample
from ..prediction.end_brackets import stand_in_values
from ..sampling.folds import Units
from ..sampling.repeats import number_rows
from ..storage.model import Saveable
from ..summary import Summary
from ..wrappers.inputs import (
    as_rows,
    covariates_of,
    read_as_model,
    read_bare_sample,
    table_of,
    take,
)
from . import wrapped
from .calibration import Calibration
from .report import where_open, why_unbounded
from .split import draw_calibration, factor_columns

# Quantile bands are scored at these levels, so that the calibration rows need not be kept. Any
# other level starts from the nearest, and has the same guarantee.
_BAND_LEVELS = np.array([0.5, 0.8, 0.9, 0.95, 0.99])
_BAND_QUANTILES = (1 + np.outer(_BAND_LEVELS, [-1, 1])) / 2


class UnboundedIntervalWarning(UserWarning):
    """The calibration rows cannot bound one side of any prediction interval."""


class ConformalRegressor(Saveable):
    """Prediction intervals for y around any estimator, calibrated on interval labels alone.

    Some rows are held out of the fit. A band [a, b] is scored on each by a - lower and upper - b,
    and each side is widened by its own ceil((n + 1)(1 + level) / 2)-th smallest score (Liu, de
    Paula and Tamer, 2025). A new row from the same population is then covered with probability at
    least ``level``, even if the model is wrong and however the intervals arose around y. With an
    open top or bottom band, a limit is infinite only in the rows where it reaches into that band.

    Parameters
    ----------
    estimator : estimator, optional
        A ritstats estimator, with or without a formula, or a pipeline or search that ends in one.
        Any other regressor is fitted to the midpoints, an open bracket being as wide as the next.
        By default ``LinearRegressor()``.
    prefit : bool
        The estimator is fitted already, on other rows, and all rows given to ``fit`` calibrate it.
        A ``FrozenEstimator`` implies it.
    calibration_fraction : float, optional
        The share of the rows, or clusters, held out. By default a quarter, raised to the 19 that
        level 0.9 needs if that leaves as many to fit.
    band : {"auto", "quantile", "point"}
        Start from the estimator's ``predict_quantile``, so that widths follow its spread, or from
        its ``predict``. "auto" takes quantiles where there are any.
    bounds : (float, float), optional
        The least and the greatest possible y, None for no limit. They close open ends.
    random_state : int, Generator or None
        For the split.

    Attributes
    ----------
    estimator_ : estimator
        The fitted one.
    band_ : str
        "quantile" or "point".
    calibration_rows_ : array
        The positions of the rows that calibrated.

    Examples
    --------
    >>> import ritstats as rs
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(4000, 1))
    >>> y = 2 * X[:, 0] + rng.normal(size=4000)
    >>> labels = rs.simulate.intervals(y[:2000], q=1, random_state=0)
    >>> fit = ConformalRegressor(rs.LinearRegressor()).fit(X[:2000], labels)
    >>> lower, upper = fit.predict_interval(X[2000:], level=0.9).T
    >>> bool(np.mean((lower <= y[2000:]) & (y[2000:] <= upper)) > 0.9)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        prefit: bool = False,
        calibration_fraction: float | None = None,
        band: str = "auto",
        bounds: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.prefit = prefit
        self.calibration_fraction = calibration_fraction
        self.band = band
        self.bounds = bounds
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        """A copy that keeps a prefit estimator fitted."""
        copy = super().__sklearn_clone__()
        copy.estimator = self.estimator if self.prefit else copy.estimator
        return copy

    @property
    def _is_prefit(self) -> bool:
        return bool(self.prefit) or isinstance(self.estimator, FrozenEstimator)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        survey_weight: Any = None,
        cluster: Any = None,
        **fit_params: Any,
    ) -> Self:
        """Fit the estimator on some rows and calibrate it on the rest.

        Parameters
        ----------
        X, y
            As the estimator takes them: ``fit(data)`` if it has a formula.
        sample_weight : array or column name, optional
            Frequency weights: whole counts of identical rows.
        survey_weight : array or column name, optional
            Sampling weights. Coverage then holds in the population that they describe.
        cluster : array or column name, optional
            Groups of dependent rows. They stay whole, and coverage holds in new clusters.
        **fit_params
            Passed as they are to the estimator's ``fit``, so name an offset by its column.
        """
        given = {"sample_weight": sample_weight, "survey_weight": survey_weight, "cluster": cluster}
        self._forget_fit()
        if isinstance(y, np.ndarray) and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        try:
            self._fit_given(X, y, {n: v for n, v in given.items() if v is not None}, fit_params)
        except BaseException:
            self._forget_fit()
            raise
        return self

    def _read_estimator(self) -> Any:
        if self.estimator is None and not self._is_prefit:
            from ..linear.regressor import LinearRegressor

            return LinearRegressor()
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "predict"):
            raise TypeError(
                'estimator must be a regressor, such as rs.LinearRegressor("y ~ x"); '
                f"got {self.estimator!r}."
            )
        return self.estimator if self._is_prefit else clone(self.estimator)

    def _fit_given(self, X: Any, y: Any, given: dict[str, Any], fit_params: dict[str, Any]) -> None:
        check_choice("band", self.band, ["auto", "quantile", "point"])
        fraction = self.calibration_fraction
        if fraction is not None and not 0 < check_number("calibration_fraction", fraction) < 1:
            raise ValueError(f"calibration_fraction must lie between 0 and 1; got {fraction!r}.")
        if self._is_prefit and (fit_params or fraction is not None):
            unused = ", ".join(fit_params) or "calibration_fraction"
            raise ValueError(f"With prefit=True nothing is fitted, so {unused} has no use.")
        self.estimator_ = estimator = self._read_estimator()
        if X is None or np.isscalar(X):
            raise ValueError(f"X must hold one entry for each row; got {X!r}.")
        self.bounds_, data = as_bounds(self.bounds), as_rows(X, sparse=True)
        table, model = table_of(data), wrapped.interval_model(estimator)
        if not len(table):
            raise ValueError("There are no rows to fit.")
        formula = getattr(model, "formula", None)
        sample, facts = (None, {}) if self._is_prefit else read_as_model(estimator, data, y, given)
        self.data_facts_ = facts or ({"Formula": " ".join(formula.split())} if formula else {})
        if sample is None:  # or else the estimator has checked it
            check_order({"X": X, "y": y, **given})
        self._recipe = wrapped.target_reader(table, y, formula, model)
        target = self._recipe.read_target(table, y)
        is_bare = sample is None
        if sample is None:
            advice = {"drop": None, "raise": 'give the estimator missing="drop"'}
            if_missing = advice.get(getattr(model, "missing", ""), "leave those rows out")
            sample = read_bare_sample(table, target, given, if_missing)
        if (outside := (target.upper < self.bounds_[0]) | (target.lower > self.bounds_[1])).any():
            raise ValueError(
                f"The interval lies outside the bounds {self.bounds_} in "
                f"{table.name_rows(outside)}. Widen the bounds, or correct those rows."
            )
        # Without a formula, columns that play another part must not pass for covariates.
        self._skipped_ = (
            [] if self._recipe.target else [v for v in given.values() if isinstance(v, str)]
        )
        data = self._covariates(data)
        sample = sample.take(np.arange(len(sample)))  # so that it has positions
        covariates = covariates_of(data, formula)
        cells = [number_rows(covariates)[sample.positions]] if is_bare else []
        units, held = Units.of(sample, *cells), np.ones(len(sample))
        if not self._is_prefit:
            factors = [c.iloc[sample.positions] for c in factor_columns(covariates, formula)]
            if isinstance(model, RawColumns) and formula is None:  # it predicts for new levels
                factors = []
            held = draw_calibration(units, fraction, self.random_state, factors)
            self._fit_estimator(data, sample, units.weigh(1 - held), given, fit_params)
        self._calibrate(data, sample, units, held)
        for name in ("n_features_in_", "feature_names_in_"):
            if hasattr(estimator, name):
                setattr(self, name, getattr(estimator, name))

    def _fit_estimator(
        self,
        data: Any,
        sample: Sample,
        weight: Floats,
        given: dict[str, Any],
        fit_params: dict[str, Any],
    ) -> None:
        estimator, rows = self.estimator_, weight > 0
        labels: Any = sample.target
        if wrapped.interval_model(estimator) is None:
            labels = stand_in_values(sample.target, sample.row_weights)
            rows &= ~np.isnan(labels)
        given_rows = [take(data, np.asarray(sample.positions)[rows]), labels[rows]]
        options = {name: sample.labels.get(name, weight)[rows] for name in given}
        if self._recipe.target is not None:
            named = {name: value for name, value in given.items() if isinstance(value, str)}
            given_rows = [given_rows[0].copy(deep=False)]
            if "sample_weight" in named:
                given_rows[0][named["sample_weight"]] = options["sample_weight"]
            options |= named
        options = wrapped.route(estimator, options) | fit_params
        with wrapped.seeing_a_part():
            estimator.fit(*given_rows, **options)

    def _calibrate(self, data: Any, sample: Sample, units: Units, held: Floats) -> None:
        self.band_, rows = "point", np.flatnonzero(held)
        if not len(rows):
            raise ValueError("No row is left to calibrate on. Give more rows.")
        positions = np.asarray(sample.positions)[rows]
        X, bands = take(data, positions), None
        if self.band != "point":
            try:
                bands = wrapped.predict_quantiles(self.estimator_, X, _BAND_QUANTILES.ravel())
                self.band_ = "quantile"
            except (AttributeError, ValueError) as reason:
                if self.band == "quantile" and not isinstance(reason, NotFittedError):
                    raise ValueError(f"band='quantile' needs quantiles. {reason}") from reason
        with nullcontext() if self._is_prefit else wrapped.seeing_a_part():
            bands = self._band(X, 0) if bands is None else bands
        usable = ~np.isnan(bands).any(axis=1)
        if not usable.all() and self._recipe.missing != "drop":
            where = table_of(data).name_rows(positions[~usable])
            raise ValueError(f"The estimator predicts NaN in {where}. Leave those rows out.")
        self.calibration_rows_, rows = positions[usable], rows[usable]
        once = 1 / np.bincount(units.observation)[units.observation]  # a repeated row counts once
        target, weight = sample.target[rows], (units.weigh(held) * once)[rows]
        heaviest = units.totals(once)[0].max()
        self._calibrations_ = [
            Calibration.of(band, (target.lower, target.upper), weight, heaviest, self.bounds_)
            for band in np.hsplit(bands[usable], bands.shape[1] // 2)
        ]
        held = held * np.isin(np.arange(len(held)), rows)
        kinds = list_kinds(target.count_kinds())
        self._held_out_ = f"{units.count(held):,} {units.name}"
        self.data_facts_["Calibrated on"] = f"{self._held_out_} ({kinds})"

    def _covariates(self, X: Any) -> Any:
        frame = as_frame(X) if self._skipped_ else None
        return X if frame is None else frame.drop(columns=self._skipped_, errors="ignore")

    def _band(self, X: Any, which: int) -> Floats:
        if self.band_ == "quantile":
            return wrapped.predict_quantiles(self.estimator_, X, _BAND_QUANTILES[which])
        return np.repeat(wrapped.predict_point(self.estimator_, X)[:, None], 2, axis=1)

    def _nearest_band(self, level: float) -> int:
        distance = np.abs(np.log((1 - _BAND_LEVELS) / (1 - level)))
        return int(distance.argmin()) if self.band_ == "quantile" else 0

    @by_partition
    def predict(self, X: Any) -> Floats:
        """The estimator's own predictions, of shape (n,)."""
        self._check_fitted()
        return wrapped.predict_point(self.estimator_, self._covariates(X))

    @by_partition
    def predict_interval(self, X: Any, level: float = 0.9) -> Floats:
        """Intervals of shape (n, 2) that hold a new y with probability at least ``level``.

        Each side fails with probability at most (1 - level) / 2. Where too many rows lie in an open
        band for that, a limit that reaches into the band is infinite, or else the end of
        ``bounds``. A side that is infinite for every row comes with a warning that says why.
        """
        self._check_fitted()
        which = self._nearest_band(level := read_level(level))
        calibration = self._calibrations_[which]
        if reason := why_unbounded(calibration, level, self._held_out_):
            warnings.warn(reason, UnboundedIntervalWarning, stacklevel=2)
        return calibration.widen(self._band(self._covariates(X), which), level)

    def summary(self, level: float = 0.9) -> Summary:
        """What calibrated the estimator, and how far its band is widened at several levels."""
        self._check_fitted()
        levels = sorted({0.5, 0.8, 0.9, 0.95, level := read_level(level)})
        bands = {each: self._calibrations_[self._nearest_band(each)] for each in levels}
        table = pd.DataFrame(
            [[rule.widening for rule in band.rules(each)] for each, band in bands.items()],
            [f"{100 * each:.6g}%" for each in levels],
            ["added below", "added above"],
        )
        model = wrapped.interval_model(self.estimator_) or self.estimator_
        band = "the estimator's quantiles" if self.band_ == "quantile" else "the point prediction"
        facts = {"Estimator": type(model).__name__ + ", prefit" * self._is_prefit}
        facts |= self.data_facts_ | {"Band": band}
        if np.isfinite(self.bounds_).any():
            facts["Bounds"] = "{:g} to {:g}".format(*self.bounds_)
        notes = ["Coverage is on average over new rows like these, not for each row."]
        notes += where_open(bands[level], level)
        notes += filter(None, [why_unbounded(bands[level], level, self._held_out_)])
        return Summary("Conformal prediction intervals", facts, table, notes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, BaseEstimator):
            tags.input_tags = get_tags(self.estimator).input_tags
        return tags

    def _table(self, X: Any) -> Table:
        return replace(table_of(as_rows(X, sparse=True)), labels=labels_of(X))

    def _fit(self, sample: Sample) -> None:
        raise NotImplementedError("The wrapped estimator reads the covariates.")

    def _predict(self, rows: Rows) -> Floats:
        raise NotImplementedError("The wrapped estimator reads the covariates.")
