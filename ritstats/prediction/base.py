"""The prediction methods of every model that gives each row a location and a scale."""

from typing import Any

import numpy as np

from .. import metrics
from ..arrays import Floats
from ..base import read_level
from ..data.dask_input import by_partition
from ..data.intervals import Intervals
from ..data.messages import check_choice, check_number, describe_rows
from ..data.order import check_order
from ..data.sample import Rows
from ..data.truncation import inside_window
from ..families import Family
from .curves import SurvivalCurves
from .distribution import Distribution, Predictive
from .margins.methods import Margins
from .quantities import Quantity

_ARGUMENTS = {
    "median": (),
    "quantile": ("q",),
    "probability": ("lower", "upper"),
    "impute": ("y",),
    "mean": ("upper",),
    "location": (),
    "scale": (),
}


class ProbabilisticModel(SurvivalCurves, Margins):
    """Base of the estimators that predict a distribution.

    A subclass sets ``_family_`` in ``_fit``, and implements ``_location_scale`` or overrides
    ``_distribution``. One that can be fitted with an offset or truncation overrides ``_rows``.
    """

    _family_: Family

    def _location_scale(self, rows: Rows) -> tuple[Floats, Floats]:
        """Two arrays of shape (n,), in the units of y, or of log y under a log family."""
        raise NotImplementedError

    @by_partition
    def predict(self, X: Any, *, offset: Any = None) -> Floats:
        """The median of y in its own units, of shape (n,). It is the mean under a symmetric family.

        With ``missing="drop"``, a row that lacks a covariate gets NaN.
        """
        rows = self._rows(X, offset)
        return rows.spread(self._predict(rows))

    @by_partition
    def predict_quantile(self, X: Any, q: Any, *, offset: Any = None) -> Floats:
        """The ``q`` quantile of y: of shape (n,) for a number, and (n, m) for m numbers."""
        rows = self._rows(X, offset)
        levels = np.reshape(q, (-1, 1)) if np.ndim(q) else q
        return rows.spread(self._distribution(rows).value(Quantity("quantile", levels)).T)

    @by_partition
    def predict_interval(self, X: Any, level: float = 0.9, *, offset: Any = None) -> Floats:
        """The central interval that holds a new y with probability ``level``, of shape (n, 2).

        Its ends are those of ``predict_quantile``. For a pipeline, use ``rs.predict_interval``.
        """
        tail = (1 - read_level(level)) / 2
        return self.predict_quantile(X, [tail, 1 - tail], offset=offset)

    @by_partition
    def predict_probability(
        self, X: Any, lower: Any = None, upper: Any = None, *, offset: Any = None
    ) -> Floats:
        """P(lower < y <= upper). Each end is a number, one number a row, or None if open."""
        return self._values(X, offset, "probability", lower=lower, upper=upper)

    @by_partition
    def impute(
        self, X: Any, y: Any = None, *, offset: Any = None, truncation: Any = None
    ) -> Floats:
        """The mean of y inside its own interval. With a formula, ``y`` comes from the data.

        An exact row keeps its value, and a missing target gets the mean given its covariates.
        After a truncated fit, y is also held to the row's window.
        """
        return self._values(X, offset, "impute", truncation, y=y)

    @by_partition
    def predict_mean(self, X: Any, upper: Any = None, *, offset: Any = None) -> Floats:
        """The mean of y, or with ``upper`` the restricted mean, that of min(y, upper).

        Raises a ValueError where it is infinite, as under a loglogistic scale of 1 or more.
        """
        return self._values(X, offset, "mean", upper=upper)

    @by_partition
    def log_likelihood(
        self, X: Any, y: Any = None, *, offset: Any = None, truncation: Any = None
    ) -> Floats:
        """Each row's log-probability, or log density if exact. NaN where the target is missing.

        After a truncated fit, it is conditional on the row's window.
        """
        rows = self._rows(X, offset, truncation, as_observed=True)
        target = _own(self._recipe.read_target(self._table(X), y), rows)
        values = self._distribution(rows).log_likelihood(target.lower, target.upper)
        return rows.spread(np.where(target.missing, np.nan, values))

    def score(
        self, X: Any, y: Any = None, sample_weight: Any = None, *, offset: Any = None
    ) -> float:
        """One minus the ratio of the model's squared LM loss to that of the best constant.

        On exact rows this is R². With a formula, ``y`` comes from the data.
        """
        prediction = self.predict(X, offset=offset)
        target, prediction, weight = self._scored_rows(X, y, sample_weight, prediction)
        return metrics.interval_r2(target, prediction, sample_weight=weight)

    def _predict(self, rows: Rows) -> Floats:
        return self._distribution(rows).value(Quantity("quantile", 0.5))

    def _rows(self, X: Any, offset: Any, truncation: Any = None, as_observed: bool = False) -> Rows:
        """The rows of a prediction. ``as_observed`` asks for their truncation windows too."""
        if offset is not None or truncation is not None:
            what = "truncation" if offset is None else "an offset"
            raise ValueError(f"{type(self).__name__} is fitted without {what}, so takes none.")
        return self._read_rows(X)

    def _distribution(self, rows: Rows) -> Predictive:
        return Distribution(self._family_, *self._location_scale(rows))

    def _values(
        self, X: Any, offset: Any, what: str, truncation: Any = None, **arguments: Any
    ) -> Floats:
        rows = self._rows(X, offset, truncation, as_observed=what == "impute")
        quantity = self._quantity(X, rows, what, **arguments)
        return rows.spread(self._distribution(rows).value(quantity))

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
            target = _own(self._recipe.read_target(self._table(X), given.get("y")), rows)
        else:
            check_order({"X": X, **given})
            target = _own(_ends(given.get("lower"), given.get("upper"), rows.n_given), rows)
        lower = np.where(target.missing, -np.inf, target.lower)
        upper = np.where(target.missing, np.inf, target.upper)
        if what == "impute":
            self._family_.check_possible(upper, rows.name_rows)
            lower, upper = inside_window(lower, upper, rows)
        return Quantity(what, lower=lower, upper=upper)


def as_modelled(family: Family, target: Intervals) -> Intervals:
    """The target as the family reads it: on log y, a lower end of 0 or less is open."""
    return target.open_at_zero() if family.log else target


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
