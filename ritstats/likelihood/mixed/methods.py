"""The attributes and methods that random effects add to ``LikelihoodRegressor``."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import Any, Self

import numpy as np
import pandas as pd

from ...base import UnavailableError, read_level
from ...data.design import Table
from ...data.messages import check_choice, list_values
from ...data.sample import Rows, Sample
from ...prediction.distribution import Predictive
from ...summary import Summary, wald_limits
from ..base import ParametricModel
from ..fitting.estimate import Estimate
from ..inference.covariance import Uncertainty
from ..inference.likelihood_ratio import LikelihoodRatio, lr_test_pooled
from ..inference.predictions import Estimated
from .components import COLUMNS, Components
from .estimate import MixedEstimate
from .predictions import TARGETS, MixedEstimated
from .summary import with_components


class RandomEffects(ParametricModel):
    """Base of ``LikelihoodRegressor``. Without random effects in the formula it changes nothing."""

    on_new_group: str
    _uncertainty_: Uncertainty
    _takes_groups = True
    _predicts_for: str | None = None  # None until ``for_groups`` chooses

    @property
    @abstractmethod
    def _estimate(self) -> Estimate: ...

    @property
    def _mixed(self) -> MixedEstimate:
        if not isinstance(estimate := self._estimate, MixedEstimate):
            raise UnavailableError("This needs a formula with a random effect, such as (1 | g).")
        return estimate

    def _check_groups(self, sample: Sample, is_penalised: bool) -> None:
        """Refuse what a fit with random effects cannot take."""
        check_choice("on_new_group", self.on_new_group, ["raise", "population"])
        given = {
            "a ridge penalty (alpha=)": is_penalised,
            "a cure share (cure_formula=)": "cure" in sample.matrices,
        }
        if sample.groups and (refused := [name for name in given if given[name]]):
            raise ValueError(
                f"A fit with random effects does not take {refused[0]}. Leave that out, or remove "
                f"{sample.recipe.groupings[0].term} and allow for the groups with cluster=."
            )

    def _forget_fit(self) -> None:
        self.__dict__.pop("_predicts_for", None)
        super()._forget_fit()

    def for_groups(self, which: str) -> Self:
        """The same fit, whose predictions, margins and plots are for other groups.

        Parameters
        ----------
        which : {"own", "typical", "average"}
            ``"own"``: each row's own groups, with the uncertainty of their effects.
            ``"typical"``: a group whose effects are zero, as with ``re_formula=NA`` in brms.
            ``"average"``: the distribution of y over all groups, which is also that in a new one.
            Only the first needs the columns that hold the groups.

        Examples
        --------
        >>> import ritstats as rs
        >>> data = {"y": [1, 2, 4, 5, 8, 11], "g": list("aabbcc")}
        >>> fit = rs.LikelihoodRegressor("y ~ (1 | g)", family="lognormal").fit(data)
        >>> for which in ["own", "typical", "average"]:
        ...     print(which, fit.for_groups(which).predict_mean({"g": ["a"]}).round(1))
        own [1.7]
        typical [4.1]
        average [5.4]
        """
        check_choice("which", which, TARGETS)
        _ = self._mixed  # refuses a fit without random effects
        twin = copy(self)
        twin._predicts_for = which
        return twin

    @property
    def group_sd_(self) -> pd.Series:
        """The standard deviation of each random effect, by grouping factor and term."""
        return Components(self._mixed).estimates("sd")

    @property
    def group_corr_(self) -> pd.Series:
        """The correlation of each pair of random effects, by grouping factor and pair of terms."""
        return Components(self._mixed).estimates("corr")

    @property
    def icc_(self) -> pd.Series:
        """The correlation of two rows in the same group, by grouping factor.

        It is that of y, or of log y, given the covariates. With random slopes it is the groups'
        share of the variance in the average row. It is empty under a ``scale_formula``.
        """
        return Components(self._mixed).estimates("icc").droplevel("term")

    @property
    def group_effects_(self) -> pd.DataFrame:
        """The mean of each group's effects given the data, with a column for each term.

        With several grouping factors, the index begins with the factor.
        """
        frames = {
            factor.name: pd.DataFrame(means, factor.grouping.labels, factor.names)
            for factor, means in Components(self._mixed).group_effects()
        }
        return (
            frames.popitem()[1] if len(frames) == 1 else pd.concat(frames, names=["group", "level"])
        )

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's effects with their standard errors and intervals.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by ``group``, ``level`` and
            ``term``. The errors count the uncertainty of the coefficients too.
        """
        level, frames = read_level(level), {}
        for factor, means, errors in Components(self._mixed).group_effects(self._uncertainty_):
            table = np.dstack([means, errors, *wald_limits(means, errors, np.inf, level)])
            index = pd.MultiIndex.from_product([factor.grouping.labels, factor.names])
            frames[factor.name] = pd.DataFrame(table.reshape(-1, 4), index, COLUMNS)
        return pd.concat(frames, names=["group", "level", "term"])

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' standard deviations, correlations and intraclass correlations.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by ``group``, ``statistic``
            (``"sd"``, ``"corr"`` or ``"icc"``) and ``term``. An estimate on its boundary, such as
            a standard deviation of 0, has no standard error and a profile-likelihood interval.

        Examples
        --------
        >>> import ritstats as rs
        >>> data = {"y": [1, 2, 4, 5, 8, 11], "g": list("aabbcc")}
        >>> fit = rs.LikelihoodRegressor("y ~ (1 | g)").fit(data)
        >>> fit.variance_components()["estimate"].round(2).tolist()
        [3.16, 0.84]
        """
        return Components(self._mixed).table(self._uncertainty_, read_level(level))

    def lr_test_pooled(self) -> LikelihoodRatio:
        """The likelihood-ratio test against the fit without random effects.

        A variance cannot be negative, so the p-value comes from a mixture of chi-squared
        distributions. It is exact for one random effect, and conservative for several.
        """
        return lr_test_pooled(self._mixed)

    def _with_components(self, summary: Summary, level: float) -> Summary:
        if not isinstance(estimate := self._estimate, MixedEstimate):
            return summary
        return with_components(summary, estimate, self.variance_components(level), level)

    def _distribution(self, rows: Rows, target: str | None = None) -> Any:
        if not isinstance(estimate := self._estimate, MixedEstimate):
            return Estimated.of(estimate, rows, self._uncertainty_)
        target = self._predicts_for or target or "own"
        return MixedEstimated.of(estimate, rows, self._uncertainty_, target)

    def _averaged_distribution(self, rows: Rows) -> Predictive:
        found = self._distribution(rows, "average")
        return replace(found, is_seen=None) if isinstance(found, MixedEstimated) else found

    @property
    def _grouping_columns(self) -> Sequence[Any]:
        return self._recipe.group_columns if self._predicts_for == "own" else ()

    def _averaging(self, over: Any = None) -> Self:
        """The fit as margins take it: averaged over groups, unless they are asked for by group."""
        self._check_fitted()
        if self._predicts_for or not self._recipe.groupings:
            return self
        over = over if isinstance(over, list | tuple) else [over]
        names = {getattr(each, "name", each) for each in over if not isinstance(each, np.ndarray)}
        return self.for_groups("own" if names & set(self._recipe.group_columns) else "average")

    @wraps(ParametricModel.margins)
    def margins(self, what: Any = "mean", over: Any = None, *args: Any, **options: Any) -> Any:
        fit = self._averaging(over)
        found = ParametricModel.margins(fit, what, over, *args, **options)
        return fit._labelled(found)

    @wraps(ParametricModel.marginal_effects)
    def marginal_effects(self, *args: Any, **options: Any) -> pd.DataFrame:
        fit = self._averaging()
        return fit._labelled(ParametricModel.marginal_effects(fit, *args, **options))

    @wraps(ParametricModel.predict_frame)
    def predict_frame(self, *args: Any, **options: Any) -> pd.DataFrame:
        return self._labelled(super().predict_frame(*args, **options))

    def _labelled(self, frame: Any) -> Any:
        """The frame, saying above its columns which groups it is for."""
        if self._recipe.groupings:
            frame.columns = frame.columns.rename(TARGETS[self._predicts_for or "own"])
        return frame

    def _ratios(self, kind: str, level: float, log: bool) -> pd.DataFrame:
        table = super()._ratios(kind, level, log)
        return table.rename_axis(
            f"{table.index.name}{' within a group' * bool(self._recipe.groupings)}"
        )

    def _read_rows(self, X: Any, **options: Any) -> Rows:
        """Read the groups where predictions need them, and refuse new ones unless welcome."""
        self._check_fitted()
        is_own, table = self._predicts_for in (None, "own"), Table.read(X)
        rows = super()._read_rows(table, groups=is_own, **options)
        if not is_own or self.on_new_group == "population":
            return rows
        for grouping, (_, codes) in zip(self._recipe.groupings, rows.groups, strict=True):
            if absent := [name for name in grouping.term.factor if name not in table.data]:
                raise ValueError(
                    f"Predictions are for each row's own group, but the data have no column "
                    f'{list_values(absent)}. Add it, or predict with fit.for_groups("average") '
                    'or fit.for_groups("typical").'
                )
            if (new := codes < 0).any():
                places = np.flatnonzero(new) if rows.positions is None else rows.positions[new]
                labels = table.data[list(grouping.term.factor)].iloc[places].drop_duplicates()
                raise ValueError(
                    f"{grouping.name!r} has the new level "
                    f"{list_values(labels.astype(str).agg(':'.join, axis=1))} in "
                    f"{rows.name_rows(new)}. To predict for groups that the fit has not seen, call "
                    'set_params(on_new_group="population"); no refit is needed.'
                )
        return rows
