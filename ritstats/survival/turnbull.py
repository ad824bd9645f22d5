"""Turnbull's nonparametric estimate of the outcome's distribution."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..base import describe_sample
from ..data.design import Table
from ..data.design.columns import ColumnDesign
from ..data.design.formula_target import FormulaTarget
from ..data.design.parsing import EXAMPLE
from ..data.design.recipe import Recipe
from ..data.frames import as_floats, as_frame
from ..data.intervals import Intervals
from ..data.order import check_order
from ..data.sample import Sample, read_sample
from ..data.survey.design import SurveyDesign
from ..data.target import as_intervals
from ..data.truncation import describe_truncation, truncation_columns
from ..progress import working
from ..threads import one_blas_thread
from .cells import observed, split_by
from .curve import Curve
from .estimate import Turnbull
from .group_tests import GroupedRows
from .groups import cross, group_columns, split_strata, strata_columns

_MOST_GROUPS, _FEW_GROUPS = 5000, 20


def _refuse_second_column(target: Intervals, second: Any) -> None:
    """Beside plain values, a second argument may be half of the target, and not its weights."""
    values = as_floats(second, "sample_weight")
    if len(values) != len(target) or not (target.exact | target.missing).all():
        return
    codes = set(np.unique(values[~np.isnan(values)]))
    if codes <= {1, 2} or (0 in codes and codes <= {0, 1, 2, 3}):
        kind, call = "an event status", "rs.Intervals.from_status(time, status)"
    elif not (values < target.lower).any():
        kind, call = "upper bounds", "rs.Intervals(lower, upper)"
    else:
        return
    raise ValueError(
        f"The second argument would be read as weights, but looks like {kind}. Call "
        f"rs.turnbull({call}), or name the weights with sample_weight=."
    )


@one_blas_thread()
def turnbull(
    y: Any,
    second: Any = None,
    *,
    data: Any = None,
    sample_weight: Any = None,
    survey_weight: Any = None,
    cluster: Any = None,
    design: SurveyDesign | None = None,
    subpopulation: Any = None,
    truncation: Any = None,
    missing: str = "raise",
) -> Turnbull:
    """Estimate the distribution of an interval-censored outcome without assuming a family.

    Call ``turnbull("interval(lo, hi) ~ arm", df)`` for a curve for each arm, or ``turnbull(y)``.
    With exact and right-censored rows alone, this is the Kaplan-Meier estimate.

    Parameters
    ----------
    y : formula, Intervals, array or frame of shape (n, 2), interval column, or exact values
        The right of a formula names the groups, and ``strata(centre)`` there stratifies their
        test. Brackets that merely touch share no mass, unless ``y`` is an ``Intervals`` with
        ``closed="both"``.
    second
        After a formula, the data. Otherwise ``sample_weight``, though values that look like a
        status or an upper bound are refused.
    data : frame, optional
        The data, by name.
    sample_weight, survey_weight, cluster, design, subpopulation, truncation : optional
        As for ``LikelihoodRegressor.fit``. Both kinds of weight give the same probabilities, but
        not the same errors. Delayed entry is ``truncation=("entry", None)``.
    missing : {"raise", "drop"}

    Returns
    -------
    Turnbull

    References
    ----------
    Turnbull (1976), Journal of the Royal Statistical Society B 38, 290-295.

    Examples
    --------
    >>> import ritstats as rs
    >>> estimate = rs.turnbull([[0, 10], [10, 20], [10, 20], [0, 20], [20, None]])
    >>> estimate.probability.round(4)
    array([0.2667, 0.5333, 0.2   ])
    >>> print(f"{estimate.survival(10):.4f}")
    0.7333
    >>> df = rs.datasets.anes_income()
    >>> income = rs.turnbull("interval(income_lo, income_hi) ~ I(age > 60)", df)
    >>> income.quantile(0.5)
                       lower    upper
    I(age > 60) q
    False       0.5  45000.0  50000.0
    True        0.5  25000.0  30000.0
    """
    options = {"sample_weight": sample_weight, "survey_weight": survey_weight, "cluster": cluster}
    options |= {"design": design, "subpopulation": subpopulation, "missing": missing}
    options["numbers"] = truncation_columns(truncation)
    if isinstance(y, str):
        frame = as_frame(data if second is None else second)
        if frame is None or not (second is None or data is None):
            raise ValueError(f"A formula needs one data frame, as in rs.turnbull({EXAMPLE}, df).")
        return _from_formula(y, Table.read(data if second is None else second), options)
    if data is not None:
        raise ValueError(f"data= goes with a formula, as in rs.turnbull({EXAMPLE}, df).")
    target = as_intervals(y)
    if second is not None:
        _refuse_second_column(target, second)
        options["sample_weight"] = second
    check_order({"y": y, **options, **options["numbers"]})
    table = Table(np.empty((len(target), 0)))
    sample = read_sample(table, target, **options)
    return _estimate(sample, {}, {}, table, None, y)


def _from_formula(formula: str, table: Table, options: dict[str, Any]) -> Turnbull:
    plain, stratified = split_strata(formula)
    target = FormulaTarget(plain, table.data)
    by, strata = group_columns(plain, table, target.variables), strata_columns(None, stratified)
    recipe = Recipe(ColumnDesign(table, True, table.data.columns), target, {}, options["missing"])
    # The prefix keeps a group called "cluster" apart from the design's own column.
    labels = {f"by {name}": column for name, column in by.items()} | strata
    sample = read_sample(table, labels=labels, make_recipe=lambda *_: recipe, **options)
    groups = {name: sample.labels[f"by {name}"] for name in by}
    own = {name: sample.labels[name] for name in strata}
    kept = Table(table.data.copy(deep=False), labels=table.labels)
    return _estimate(sample, groups, own, kept, formula, target)


def _estimate(
    sample: Sample,
    by: Mapping[str, pd.Categorical],
    strata: Mapping[str, pd.Categorical],
    table: Table,
    formula: str | None,
    outcome: Any,
) -> Turnbull:
    target, window = observed(sample)
    group, labels, members = np.zeros(len(sample), dtype=np.intp), None, [None]
    if by:
        most = int(np.clip(sample.n_observations // 4, _FEW_GROUPS, _MOST_GROUPS))
        way_out = "Cut a measurement into classes, or adjust for it with SemiparametricRegressor."
        group, labels = cross(by, most, way_out)
        members = split_by(group)  # type: ignore[assignment]
    with working("Turnbull's estimate", len(sample) > 100_000 or len(members) > 200):
        curves = tuple(Curve.estimate(target, window, sample.sampling, rows) for rows in members)
    facts = describe_sample(sample, sample.target, formula) | describe_truncation(sample)
    about = strata, table, sample.positions, facts, outcome
    return Turnbull(labels, curves, GroupedRows(target, window, sample.sampling, group, *about))
