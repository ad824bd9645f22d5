"""The predictions of fitted networks."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.metaestimators import available_if

from ..arrays import Floats
from ..base import read_level
from ..data.sample import Rows
from ..prediction.base import ProbabilisticModel
from ..prediction.distribution import Distribution
from ..prediction.quantities import Quantity
from ..summary import wald_limits
from .backbone import Items
from .fitting import Fit
from .inputs import ItemRows
from .training.objective import INTERVAL_MODELS, log_scale

_MEDIAN = Quantity("quantile", 0.5)


def _has_likelihood(model: "NeuralModel") -> bool:
    if model.loss != "likelihood":
        raise AttributeError(
            f'loss={model.loss!r} predicts a point. For a distribution, fit with loss="likelihood".'
        )
    return True


def _has_interval(model: "NeuralModel") -> bool:
    return model.loss in INTERVAL_MODELS or _has_likelihood(model)


_with_likelihood = available_if(_has_likelihood)


class NeuralModel(ProbabilisticModel):
    """Base of ``NeuralRegressor``: all that follows from its networks' outputs.

    An ensemble averages its models' locations and scales, and so their quantiles.
    """

    loss: str
    _fit_: Fit

    predict_quantile = _with_likelihood(ProbabilisticModel.predict_quantile)
    predict_probability = _with_likelihood(ProbabilisticModel.predict_probability)
    predict_mean = _with_likelihood(ProbabilisticModel.predict_mean)
    predict_survival = _with_likelihood(ProbabilisticModel.predict_survival)
    predict_hazard = _with_likelihood(ProbabilisticModel.predict_hazard)
    impute = _with_likelihood(ProbabilisticModel.impute)
    margins = _with_likelihood(ProbabilisticModel.margins)
    sample_imputations = _with_likelihood(ProbabilisticModel.sample_imputations)
    log_likelihood = _with_likelihood(ProbabilisticModel.log_likelihood)

    def predict_members(self, X: Any) -> Floats:
        """The prediction of each model in the ensemble, as an array of shape (n, n_models)."""
        rows = self._read_rows(X)
        return rows.spread(self._law(*self._by_member(rows)).value(_MEDIAN).T)

    @available_if(_has_interval)
    def predict_interval(self, X: Any, level: float | None = None) -> Floats:
        """Under the likelihood, the (n, 2) prediction intervals at ``level``, 0.9 by default.

        The losses "crm", "rann" and "sinn" estimate the interval that a row would be given, which
        has no level.
        """
        if self.loss == "likelihood":
            return super().predict_interval(X, 0.9 if level is None else level)
        if level is not None:
            raise ValueError(f'loss={self.loss!r} has no level. Fit with loss="likelihood".')
        rows, outcome = self._read_rows(X), self._fit_.outcome
        centre, radius = self._outputs(rows).mean(axis=0).T
        ends = centre[:, None] + np.outer(np.maximum(radius, 0), [-1, 1])
        return rows.spread(outcome.centre + outcome.spread * ends)

    @_with_likelihood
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
    ) -> pd.DataFrame:
        """A prediction with its standard error and confidence interval, by the jackknife.

        Each network leaves out another share of the rows, so their disagreement measures the
        sampling error. With ``validation_data`` or ``validation_fraction=0`` they share all rows,
        and it measures only the effect of their random starts. For the range of y itself, use
        ``predict_interval``.

        Parameters
        ----------
        X
            As for ``predict``.
        what : {"median", "quantile", "probability", "impute", "mean", "location", "scale"}
            The last two are the networks' own outputs, for log y under a log family.
        level : float
        q, lower, upper, y
            As for the method of the same name.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``.
        """
        rows, level = self._read_rows(X), read_level(level)
        quantity = self._quantity(X, rows, what, q=q, lower=lower, upper=upper, y=y)
        table = rows.spread(self._uncertain(rows).with_errors(quantity, level).T)
        return pd.DataFrame(table, rows.index, ["estimate", "std_error", "lower", "upper"])

    def _uncertain(self, rows: Rows) -> "Jackknife":
        loc, scale = self._by_member(rows)
        if len(loc) < 2:
            raise ValueError("One network has no measure of its error. Fit with n_models=5.")
        whole = self._law(loc.mean(axis=0), scale.mean(axis=0))
        return Jackknife(whole, list(map(self._law, loc, scale)), self._fit_)

    def _outputs(self, rows: Rows) -> Floats:
        networks = self._fit_.networks
        if not len(rows):
            return np.empty((len(networks.members), 0, 2))
        return networks.outputs(inputs_of(rows))

    def _by_member(self, rows: Rows) -> tuple[Floats, Floats]:
        """Locations and scales of shape (models, n), in standard units."""
        outputs = self._outputs(rows)
        is_scaled = getattr(self, "_family_", None) is not None
        loc = outputs[..., 0]
        return loc, np.exp(log_scale(outputs)) if is_scaled else np.zeros_like(loc)

    def _law(self, loc: Floats, scale: Floats) -> Distribution:
        return self._fit_.outcome.distribution(loc, scale)

    def _distribution(self, rows: Rows) -> Distribution:
        loc, scale = self._by_member(rows)
        return self._law(loc.mean(axis=0), scale.mean(axis=0))

    def _location_scale(self, rows: Rows) -> tuple[Floats, Floats]:
        law = self._distribution(rows)
        return law.loc, law.scale


@dataclass(frozen=True)
class Jackknife:
    """An ensemble's distribution, uncertain by as much as those of its members differ."""

    whole: Distribution
    members: list[Distribution]
    fit: Fit

    def value(self, quantity: Quantity) -> Floats:
        return self.whole.value(quantity)

    def log_likelihood(self, lower: Floats, upper: Floats) -> Floats:
        return self.whole.log_likelihood(lower, upper)

    def with_errors(self, quantity: Quantity, level: float) -> Floats:
        what, laws = quantity.what, [self.whole, *self.members]
        own = {"location": "loc", "scale": "scale"}.get(what)
        estimate, *each = (getattr(law, own) if own else law.value(quantity) for law in laws)
        error = self.fit.error_factor * np.std(each, axis=0, ddof=1)
        in_logs = what in ("scale", "hazard") or (self.whole.family.log and what != "location")
        limits = np.array(wald_limits(estimate, error, len(each) - 1, level))
        if what == "probability":
            limits = limits.clip(0, 1)
        elif in_logs:
            limits = estimate * np.exp(limits / np.where(estimate, estimate, np.inf) - 1)
        if what in ("impute", "mean"):
            limits = limits.clip(quantity.lower, quantity.upper)
        if what in ("median", "quantile", "impute", "mean"):
            limits = limits.clip(*self.fit.outcome.bounds)
        return np.array([estimate, error, *limits])


def inputs_of(rows: Rows) -> Items:
    """What the backbone reads in these rows."""
    return rows.items if isinstance(rows, ItemRows) else Items([rows.X], rows.name_rows)
