"""The attributes and methods that random effects add to ``LikelihoodRegressor``."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...base import read_level
from ...data.messages import check_choice, read_flag
from ...data.origin import origin_width
from ...data.sample import Rows, Sample
from ...prediction.distribution import Predictive
from ...summary import ChiSquared, Summary, wald_limits
from ..fitting.estimate import Estimate
from ..grouped import GroupedModel
from ..inference.covariance import Uncertainty
from ..inference.likelihood_ratio import lr_test_pooled
from ..inference.predictions import Estimated
from .components import COLUMNS, Components
from .estimate import MixedEstimate
from .predictions import MixedEstimated
from .restricted import restricted_maximum
from .summary import with_components


class RandomEffects(GroupedModel):
    """Base of ``LikelihoodRegressor``. Without random effects in the formula it changes nothing."""

    _uncertainty_: Uncertainty

    @property
    @abstractmethod
    def _estimate(self) -> Estimate: ...

    @property
    def _mixed(self) -> MixedEstimate:
        self._need_groups()
        assert isinstance(self._estimate, MixedEstimate)
        return self._estimate

    def _check_groups(self, sample: Sample, is_penalised: bool) -> None:
        """Refuse what a fit with random effects cannot take."""
        check_choice("on_new_group", self.on_new_group, ["raise", "population"])
        given = {
            "a ridge penalty (alpha=)": is_penalised,
            "a cure share (cure_formula=)": "cure" in sample.matrices,
            "an origin that is an interval (origin=)": origin_width(sample) is not None,
        }
        if sample.groups and (refused := [name for name in given if given[name]]):
            raise ValueError(
                f"A fit with random effects does not take {refused[0]}. Leave that out, or remove "
                f"{sample.recipe.groupings[0].term} and allow for the groups with cluster=."
            )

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
            ``term``. They include the uncertainty of the coefficients too.
        """
        level, frames = read_level(level), {}
        for factor, means, errors in Components(self._mixed).group_effects(self._uncertainty_):
            table = np.dstack([means, errors, *wald_limits(means, errors, np.inf, level)])
            index = pd.MultiIndex.from_product([factor.grouping.labels, factor.names])
            frames[factor.name] = pd.DataFrame(table.reshape(-1, 4), index, COLUMNS)
        return pd.concat(frames, names=["group", "level", "term"])

    def variance_components(self, level: float = 0.95, *, reml: bool = False) -> pd.DataFrame:
        """The random effects' standard deviations, correlations and intraclass correlations.

        Parameters
        ----------
        reml : bool
            Whether to estimate them by restricted maximum likelihood, as ``lmer`` does by default.
            That removes about half of the downward bias with few groups. The standard errors and
            the intervals, which already allow for it, are the same either way.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, by ``group``, ``statistic``
            (``"sd"``, ``"corr"`` or ``"icc"``) and ``term``. An estimate on its boundary, such as
            a standard deviation of 0, has no standard error and a profile-likelihood interval,
            and so have the other estimates of its factor.

        Examples
        --------
        >>> import ritstats as rs
        >>> data = {"y": [1, 2, 4, 5, 8, 11], "g": list("aabbcc")}
        >>> fit = rs.LikelihoodRegressor("y ~ (1 | g)").fit(data)
        >>> fit.variance_components()["estimate"].round(2).tolist()
        [3.16, 0.84]
        >>> fit.variance_components(reml=True)["estimate"].round(2).tolist()
        [3.93, 0.89]
        """
        estimate = self._mixed
        theta = restricted_maximum(estimate) if read_flag("reml", reml) else None
        table = Components(estimate).table(self._uncertainty_, read_level(level))
        if theta is not None:
            table["estimate"] = Components(replace(estimate, theta=theta)).reported
        return table

    def lr_test_pooled(self) -> ChiSquared:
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
