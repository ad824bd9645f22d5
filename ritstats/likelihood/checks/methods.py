"""The methods that the checks add to ``LikelihoodRegressor``."""

from abc import ABC, abstractmethod
from typing import Any

from ...data.messages import read_count
from ..fitting.estimate import Estimate
from ..inference.covariance import NoErrorsError, Uncertainty
from ..inference.family_choice import under_family
from .goodness_of_fit import GoodnessOfFit, goodness_of_fit
from .link import LinkTest, link_test
from .vuong import VuongTest, vuong_test

_MOST_GROUPS = 20


class ModelChecks(ABC):
    """Base of ``LikelihoodRegressor``. Each test follows the fit's weights, clusters or design."""

    _uncertainty_: Uncertainty

    @property
    @abstractmethod
    def _estimate(self) -> Estimate: ...

    def _to_check(self, by_rows: str = "") -> Estimate:
        """The estimate, if it has tests. ``by_rows`` names one that needs each row's likelihood."""
        estimate = self._estimate
        if self._uncertainty_.found is None:
            raise NoErrorsError(self._uncertainty_.refusal)
        if by_rows and estimate.sample.groups:
            raise ValueError(
                f"{by_rows} needs a likelihood for each row, and random effects leave none. Fit "
                f"without {estimate.sample.recipe.groupings[0].term} and allow for the groups with "
                "cluster=, or compare families by aic_."
            )
        if by_rows and estimate.sample.absorbed:
            raise ValueError(
                f"{by_rows} needs many rows for each parameter, which absorb() does not promise. "
                "If every level has many rows, enter the factor as an ordinary term."
            )
        return estimate

    def goodness_of_fit(self, edges: Any = None, *, n_groups: int = 1) -> GoodnessOfFit:
        """Pearson's test of whether the fit gives each bracket its observed share.

        It allows for the fitted parameters and for the design, by Rao and Scott's correction. A
        row that spans several brackets is shared among them. Neighbouring brackets are merged
        until each expects five observations.

        Parameters
        ----------
        edges : list of float, optional
            The values of y at which brackets meet. By default they are the ends of the intervals
            or, if those number 40 or more, their deciles.
        n_groups : int
            Compare the brackets within this many groups of rows, cut at quantiles of the fitted
            location, as Hosmer and Lemeshow's test does. That adds power if covariates are strong.

        Returns
        -------
        GoodnessOfFit
            With ``statistic``, ``df``, ``pvalue``, and a ``table`` of the brackets.

        Examples
        --------
        >>> import ritstats as rs
        >>> model = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ", family="gamma")
        >>> found = model.fit(rs.datasets.anes_income()).goodness_of_fit()
        >>> print(f"{found.statistic:.1f} on {found.df:.1f} df, p = {found.pvalue:.3f}")
        34.1 on 21.0 df, p = 0.035
        """
        estimate = self._to_check("goodness_of_fit")
        count = read_count("n_groups", n_groups, 1)
        if count > _MOST_GROUPS:
            raise ValueError(f"n_groups can be {_MOST_GROUPS} at most; got {count}. Try 4.")
        return goodness_of_fit(estimate, edges, count, self._uncertainty_.kind == "nonrobust")

    def link_test(self) -> LinkTest:
        """Test whether the square of the fitted linear predictor improves the fit.

        A small p-value points to missing curvature or interactions, or to a model of y where one
        of log y is needed. This is Pregibon's link test in the form of Ramsey's RESET: the model's
        own terms stay in the refit.

        Returns
        -------
        LinkTest
            The square's t ``statistic``, its ``df``, and the ``pvalue``.

        Examples
        --------
        >>> import ritstats as rs
        >>> model = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ age + educ")
        >>> print(f"{model.fit(rs.datasets.anes_income()).link_test().pvalue:.3f}")
        0.620
        """
        return link_test(self._to_check(), self._uncertainty_)

    def vuong_test(self, other: "ModelChecks | str") -> VuongTest:
        """Test whether this fit or a non-nested one lies closer to the truth (Vuong 1989).

        Parameters
        ----------
        other : LikelihoodRegressor or str
            A fit to the same rows, or the name of a family under which to refit this model.

        Returns
        -------
        VuongTest
            A t ``statistic``, which is positive if this fit is the better, its ``df``, and the
            two-sided ``pvalue``.

        Examples
        --------
        >>> import ritstats as rs
        >>> model = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ", family="gamma")
        >>> t, df, pvalue = model.fit(rs.datasets.anes_income()).vuong_test("lognormal")
        >>> print(f"t = {t:.2f}, p = {pvalue:.0e}")
        t = 5.48, p = 5e-08
        """
        estimate = self._to_check("vuong_test")
        if isinstance(other, str):
            return vuong_test(estimate, under_family(estimate, other))
        if not isinstance(other, ModelChecks):
            raise TypeError(
                "other must be a LikelihoodRegressor or the name of a family; got "
                f"{type(other).__name__}."
            )
        return vuong_test(estimate, other._to_check("vuong_test"))
