"""The prediction methods of a Bayesian fit."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from ..arrays import Floats
from ..base import read_level
from ..data.design import Table
from ..data.messages import list_values
from ..data.sample import Rows
from ..families import statistics
from ..families.standard import ExtremeValue, Logistic
from ..likelihood.predictive import PredictiveModel
from ..prediction.quantities import Quantity
from . import mixture, report
from .posterior import Posterior

_MOST_INTEGRALS = 500  # draws used where each needs a quadrature


class PosteriorModel(PredictiveModel):
    """Base of ``BayesianRegressor``: the likelihood fit's predictions, averaged over the draws."""

    on_new_group: str
    _estimate_: Any  # a Posterior
    _group_column_: str | None

    @property
    def _posterior(self) -> Posterior:
        self._check_fitted()
        return self._estimate_

    def predict_quantile(self, X: Any, q: Any, *, offset: Any = None) -> Floats:
        """The ``q`` quantile of a new y, counting the parameters' uncertainty as well as the noise.

        Of shape (n,) for a number, and (n, m) for m numbers.
        """
        rows, posterior = self._rows(X, offset), self._posterior
        work = mixture.quantiles(posterior.settings.family, np.ravel(q).astype(float))
        found = posterior.over_rows(rows, work).T
        return rows.spread(found if np.ndim(q) else found[:, 0])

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
        """A prediction with its posterior standard deviation and credible limits.

        For the range of y itself, use ``predict_quantile``.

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
            ``estimate``, which is what that method returns, ``std_error``, ``lower`` and ``upper``.
        """
        rows, level, posterior = self._rows(X, offset), read_level(level), self._posterior
        quantity = self._quantity(X, rows, what, q=q, lower=lower, upper=upper, y=y)
        df = posterior.sandwich_df
        table = self._reduce(rows, quantity, lambda draws: report.describe(draws, level, df))
        if what == "median":
            table[0] = self._predict(rows)
        elif what == "quantile":
            work = mixture.quantiles(posterior.settings.family, np.array([quantity.q]))
            table[0] = posterior.over_rows(rows, work)[0]
        if what == "probability":
            table[2:] = np.clip(table[2:], 0, 1)
        columns = ["estimate", "std_error", "lower", "upper"]
        return pd.DataFrame(rows.spread(table.T), rows.index, columns)

    def log_likelihood(self, X: Any, y: Any = None, *, offset: Any = None) -> Floats:
        """Each row's log posterior predictive probability, or density if exact.

        NaN where the target is missing.
        """
        rows, posterior = self._rows(X, offset), self._posterior
        target = self._recipe.read_target(Table.read(X), y)
        target = target if rows.positions is None else target[rows.positions]
        each = mixture.log_likelihoods(posterior, target)
        total = posterior.over_rows(rows, lambda *block: logsumexp(each(*block), axis=0))
        return rows.spread(np.where(target.missing, np.nan, total - np.log(posterior.n_draws)))

    def _predict(self, rows: Rows) -> Floats:
        posterior = self._posterior
        return statistics.quantile(posterior.settings.family, *posterior.average(rows), 0.5)

    def _values(self, X: Any, offset: Any, what: str, **arguments: Any) -> Floats:
        rows = self._rows(X, offset)
        quantity = self._quantity(X, rows, what, **arguments)
        return rows.spread(self._reduce(rows, quantity, lambda draws: draws.mean(axis=0)))

    def _reduce(self, rows: Rows, quantity: Quantity, reduce: Any) -> Floats:
        """A summary over the draws of each row's quantity."""
        posterior, family = self._posterior, self._posterior.settings.family
        inside = quantity.what == "impute" or (
            quantity.what == "mean" and np.any(quantity.upper < np.inf)
        )
        slow = inside and isinstance(family.standard, Logistic | ExtremeValue)
        chosen = slice(None, None, max(posterior.n_draws // _MOST_INTEGRALS, 1) if slow else 1)
        values = mixture.values_of(posterior, quantity, len(rows))
        found = posterior.over_rows(rows, lambda *block: reduce(values(*block)), chosen)
        if quantity.what == "impute":  # an average of equal numbers can round away from them
            mean = found if found.ndim == 1 else found[0]
            np.clip(mean, quantity.lower, quantity.upper, out=mean)
        return found

    def _read_rows(self, X: Any, **options: Any) -> Rows:
        """Read the groups too, and refuse new ones unless they are welcome."""
        groups, name, table = self._posterior.model.groups, self._group_column_, Table.read(X)
        welcome = self.on_new_group == "population"
        if name is None or (welcome and (table.frame is None or name not in table.frame)):
            return super()._read_rows(table, **options)
        rows = super()._read_rows(table, labels={"group": name}, **options)
        labels = rows.labels["group"]
        unseen = groups.get_indexer(labels.categories) < 0
        if (retyped := unseen & labels.categories.astype(str).isin(groups.astype(str))).any():
            raise ValueError(
                f"{name!r} has {list_values(labels.categories[retyped])}, which the fit saw as "
                f"{groups.inferred_type} values. Give the column the type that it had then."
            )
        if not welcome and (new := unseen[labels.codes]).any():
            raise ValueError(
                f"{name!r} has the new level {list_values(labels[new].unique())} in "
                f"{rows.name_rows(new)}. To predict for groups that the fit has not seen, call "
                'set_params(on_new_group="population"); no refit is needed.'
            )
        return rows
