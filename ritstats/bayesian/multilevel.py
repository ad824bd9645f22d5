"""The attributes and methods that random effects and smooths add to ``BayesianRegressor``."""

from abc import abstractmethod
from typing import Any, Self

import pandas as pd

from ..arrays import Floats
from ..base import read_level
from ..data.sample import Rows, Sample
from ..likelihood.grouped import GroupedModel
from ..likelihood.mixed.components import COLUMNS
from ..prediction.smooths import FittedCurve, Smooths
from .components import component_draws, smooth_table
from .posterior import Posterior
from .predictive import PosteriorPredictive, describe


class Multilevel(GroupedModel, Smooths):
    """Base of ``BayesianRegressor``, with the names that ``LikelihoodRegressor`` has."""

    _takes_smooths = True
    _averages_new_groups = False  # set where a plot wants known groups, and no spread of others

    @property
    @abstractmethod
    def _posterior(self) -> Posterior: ...

    def _distribution(self, rows: Rows) -> PosteriorPredictive:
        target = self._predicts_for or "own"
        is_average = target == "average" or self._averages_new_groups
        return PosteriorPredictive(self._posterior, rows, target, is_average)

    def _averaged_distribution(self, rows: Rows) -> PosteriorPredictive:
        return PosteriorPredictive(self._posterior, rows, self._predicts_for or "average", True)

    def _averaging_the_rest(self) -> Self:
        twin = super()._averaging_the_rest()
        twin._averages_new_groups = True
        return twin

    @property
    def _welcomes_new_groups(self) -> bool:
        return super()._welcomes_new_groups or not self._recipe.group_columns

    def _labelled(self, frame: Any) -> Any:
        if self._recipe.groupings and not (self._recipe.group_columns or self._predicts_for):
            return frame.rename_axis(columns="new group")  # group= was an array
        return super()._labelled(frame)

    def _component_means(self, kind: str) -> pd.Series:
        self._need_groups()
        means = component_draws(self._posterior, kind == "icc").mean().rename(kind)
        return means[means.index.get_level_values("statistic") == kind].droplevel("statistic")

    @property
    def group_sd_(self) -> pd.Series:
        """The posterior mean of each random effect's standard deviation, by factor and term."""
        return self._component_means("sd")

    @property
    def group_corr_(self) -> pd.Series:
        """The posterior mean of each correlation, by grouping factor and pair of terms."""
        return self._component_means("corr")

    @property
    def icc_(self) -> pd.Series:
        """The posterior mean of the intraclass correlation, as in ``LikelihoodRegressor``."""
        return self._component_means("icc").droplevel("term")

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """The random effects' standard deviations, correlations and intraclass correlations.

        Returns
        -------
        DataFrame
            The posterior mean ``estimate``, the posterior standard deviation ``std_error``, and the
            credible interval from ``lower`` to ``upper``, by ``group``, ``statistic`` (``"sd"``,
            ``"corr"`` or ``"icc"``) and ``term``.
        """
        self._need_groups()
        draws = component_draws(self._posterior)
        table = describe(draws.to_numpy(), read_level(level), None)
        frame = pd.DataFrame(table.T, draws.columns, COLUMNS)
        frame.attrs["level"] = read_level(level)
        return frame

    def _effect_draws(self) -> list[tuple[Any, Floats]]:
        self._need_groups()
        variables, factors = self._posterior.variables, self._posterior.model.context.factors
        return [(factor, variables[f"group_effect{factor.suffix}"]) for factor in factors]

    @property
    def group_effects_(self) -> pd.DataFrame:
        """The posterior mean of each group's effects, with a column for each varying term.

        With several grouping factors, the index begins with the factor.
        """
        frames = {
            factor.name: pd.DataFrame(draws.mean(axis=0), factor.labels, factor.terms)
            for factor, draws in self._effect_draws()
        }
        if len(frames) == 1:
            return frames.popitem()[1]
        return pd.concat(frames, names=["group", "level"])

    def group_effects(self, level: float = 0.95) -> pd.DataFrame:
        """Each group's effects, with their posterior standard deviations and credible intervals.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by ``group``, ``level`` and
            ``term``.
        """
        level, frames = read_level(level), {}
        for factor, draws in self._effect_draws():
            table = describe(draws.reshape(len(draws), -1), level, None)
            index = pd.MultiIndex.from_product([factor.labels, factor.terms])
            frames[factor.name] = pd.DataFrame(table.T, index, COLUMNS)
        return pd.concat(frames, names=["group", "level", "term"])

    @property
    def smooths_(self) -> pd.DataFrame:
        """Each smooth's effective degrees of freedom ``edf``, of at most ``max_edf``."""
        return smooth_table(self._posterior)

    def _smooth_sample(self) -> Sample:
        return self._posterior.sample

    def _curve_at(self, curve: FittedCurve, basis: Floats, level: float) -> Floats:
        posterior = self._posterior
        draws = posterior.variables["scale_beta" if curve.is_scale else "beta"]
        values = draws[:, curve.places - curve.start] @ basis.T
        return describe(values, level, posterior.sandwich_df)
