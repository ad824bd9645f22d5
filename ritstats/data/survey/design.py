"""The user's statement of a survey's design."""

from dataclasses import KW_ONLY, dataclass, fields
from typing import Any

import numpy as np

from ..frames import as_frame
from ..messages import check_choice, check_number, list_values
from .stages import SINGLE_UNIT_RULES


@dataclass(frozen=True, eq=False, repr=False)
class SurveyDesign:
    """How a survey's rows were sampled. Pass it to a fit as ``design=``.

    Each variable is a column name or an array. To study part of the population, fit the whole
    file with ``subpopulation=``: removing rows first would remove clusters from the design.

    Parameters
    ----------
    weights : optional
        Sampling weights, the inverse of each row's probability of selection. Their scale does not
        matter. By default they are equal, or follow from ``fpc``.
    strata : optional
    cluster : optional
        The primary sampling units, or a list with the units of each stage. Labels are nested: the
        same label in two strata is two clusters. Later stages matter only with ``fpc``.
    fpc : optional
        For sampling without replacement: the number of units in the population of each row's
        stratum, or the fraction sampled. A list has one for each stage.
    single_unit : {"raise", "adjust", "average", "certainty"}
        For a stratum with one cluster, as R's ``survey.lonely.psu``: measure its total from the
        whole sample's, give it the mean variance of the other strata, or give it none.
    replicate_weights : optional
        In place of strata and clusters: a list of columns, a table, or the prefix of numbered
        columns, such as ``"PWGTP"``. The prefix may be a regular expression.
    replicate_type : {"acs", "sdr", "brr", "fay", "jk1", "jk2", "jkn", "bootstrap", "other"}
        How they were made. The first two are successive differences.
    rho : float, optional
        The coefficient of ``"fay"``.
    scale : float or array, optional
        What multiplies each replicate's squared deviation: R's ``scale`` times ``rscales``. Only
        ``"jkn"`` and ``"other"`` need it.
    mse : bool, optional
        Measure deviations from the full sample's estimate, rather than from the replicates' mean.
        By default only ``"acs"`` does.
    combined : bool
        False if the replicate weights are multipliers of ``weights``.
    df : float, optional
        The design's degrees of freedom. By default they are the clusters less the strata, or the
        rank of the replicate weights less one.

    Examples
    --------
    >>> import ritstats as rs
    >>> df = rs.datasets.anes_income()
    >>> df["stratum"], df["psu"] = df.index // 100, df.index % 3
    >>> design = rs.SurveyDesign(strata="stratum", cluster="psu")
    >>> model = rs.LikelihoodRegressor("interval(income_lo, income_hi) ~ educ", family="lognormal")
    >>> model.fit(df, design=design).summary().facts["Design"]
    '10 strata, 30 clusters, 20 degrees of freedom'
    """

    weights: Any = None
    strata: Any = None
    cluster: Any = None
    fpc: Any = None
    _: KW_ONLY
    single_unit: str = "raise"
    replicate_weights: Any = None
    replicate_type: str | None = None
    rho: float | None = None
    scale: Any = None
    mse: bool | None = None
    combined: bool = True
    df: float | None = None

    def __post_init__(self) -> None:
        check_choice("single_unit", self.single_unit, SINGLE_UNIT_RULES)
        if self.df is not None:
            check_number("df", self.df, 0, above=True)
        given = list(self._given())
        if self.replicate_weights is None:
            if extra := {"replicate_type", "rho", "scale", "mse", "combined"}.intersection(given):
                raise ValueError(f"{min(extra)}= needs replicate_weights=.")
        elif extra := {"strata", "cluster", "fpc", "single_unit"}.intersection(given):
            raise ValueError(
                f"Give replicate_weights= or {min(extra)}=, not both. Replicate weights already "
                "carry the strata, clusters and corrections."
            )
        elif self.weights is None and self.combined:
            raise ValueError(
                "replicate_weights= needs weights=, the weights of the full sample. If those are "
                "equal and the replicates are multipliers, pass combined=False."
            )
        if len(per_stage(self.strata)) > 1:
            raise ValueError(
                "strata takes one variable, that of the first stage. To cross several, pass "
                "df.groupby([...]).ngroup()."
            )
        if len(per_stage(self.fpc)) > len(per_stage(self.cluster)) + 1:
            raise ValueError("fpc has more stages than cluster. List the units of each stage.")

    def _given(self) -> dict[str, Any]:
        values = {field: getattr(self, field.name) for field in fields(self)}
        return {
            field.name: value
            for field, value in values.items()
            if value is not field.default and not (isinstance(value, str) and value == "raise")
        }

    def __repr__(self) -> str:
        def shown(value: Any) -> str:
            if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
                return f"[{list_values(value, 3)}]"
            return repr(value) if np.isscalar(value) else f"<{type(value).__name__}>"

        return f"SurveyDesign({', '.join(f'{n}={shown(v)}' for n, v in self._given().items())})"


def per_stage(given: Any) -> list[Any]:
    """One variable for each stage, from one variable, a list of them, or a table."""
    if (frame := None if given is None or np.isscalar(given) else as_frame(given)) is not None:
        return [column for _, column in frame.items()]
    if isinstance(given, np.ndarray) and given.ndim == 2:
        return list(given.T)
    # No survey has more stages than this, so a longer list holds a value for each row.
    if isinstance(given, list | tuple) and len(given) <= 5:
        return list(given)
    return [] if given is None else [given]
