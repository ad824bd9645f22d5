"""Log-rank and Wilcoxon-type tests that groups of intervals share a distribution.

Each is the score test of no difference, under proportional hazards (Finkelstein 1986) or odds, at
Turnbull's estimate for the groups together.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Floats, Positions
from ..data.design import Table
from ..data.design.recipe import look_up
from ..data.frames import as_groups
from ..data.intervals import Intervals
from ..data.order import check_order
from ..data.survey.sampling import Sampling
from ..data.truncation import Window
from ..numerics.basis import blocks
from ..summary import ChiSquared
from .cells import find_cells, split_by
from .groups import cross, strata_columns
from .inference import quadratic_test
from .links import LINKS
from .step_fit import MOST_STRATA, StepFit
from .steps import estimate_masses, heights

SCORES = {"logrank": "ph", "wilcoxon": "po"}
_FEW_IN_GROUP, _FEW_IN_STRATUM, _MOST_BY_DEFAULT, _MOST_PERMUTED = 20, 20, 5_000, 1_000_000


@dataclass(frozen=True)
class GroupedRows:
    """The rows of all groups, inside their truncation windows.

    ``strata`` are those that the formula names. ``table`` has the user's other columns, in which
    these rows stand at ``positions``.
    """

    target: Intervals
    window: Window | None
    sampling: Sampling
    group: Positions
    strata: Mapping[str, pd.Categorical]
    table: Table
    positions: Positions | None
    facts: Mapping[str, str]
    outcome: Any

    def stratum(self, strata: Any) -> Positions | None:
        """Each row's stratum, by those of the formula and these."""
        labels, given = dict(self.strata), strata_columns(strata, [])
        check_order({"X": self.table, **given})
        for name, column in given.items():
            factor = as_groups(look_up(self.table, name, column), name)
            labels[name] = factor if self.positions is None else factor[self.positions]
            if (lacking := labels[name].isna()).any():
                at = lacking if self.positions is None else self.positions[lacking]
                raise ValueError(
                    f"{name} is missing in {self.table.name_rows(at)}. Fill it in, or write "
                    'strata(...) in the formula and pass missing="drop".'
                )
        return cross(labels, MOST_STRATA, "Merge some strata.")[0] if labels else None


def compare_groups(
    rows: GroupedRows, strata: Any, scores: str, method: str, n_permutations: int, random_state: Any
) -> tuple[ChiSquared, str]:
    """The test, and the method that gave its p-value."""
    sampling, group = rows.sampling, rows.group
    weight, link = sampling.weight, LINKS[SCORES[scores]]
    cells = find_cells(rows.target, rows.window, weight, rows.stratum(strata))
    h = heights(cells, link, estimate_masses(cells, weight))
    fit = StepFit.of(link, cells, h, np.empty((len(weight), 0)), np.empty(0), None, sampling, None)
    segment = np.searchsorted(fit.cells.starts, fit.cells.first, side="right") - 1
    total, n_strata = weight.sum(), len(cells.main)
    has_small_strata = n_strata > 1 and total < _FEW_IN_STRATUM * n_strata
    if method == "auto":
        is_small = has_small_strata or np.bincount(group, weight).min() < _FEW_IN_GROUP
        may_permute = not sampling.is_complex and total <= _MOST_BY_DEFAULT
        method = "permutation" if is_small and may_permute else "asymptotic"
    if method == "asymptotic" and (sampling.is_complex or not has_small_strata):
        columns = (group[:, None] == np.arange(1, group.max() + 1)).astype(float)
        return quadratic_test(*fit.new_scores(columns), fit.df), method
    if sampling.is_complex:
        raise ValueError(
            "Rows with sampling weights or clusters cannot be permuted. Leave method= out, for a "
            "test that follows the design."
        )
    if total > _MOST_PERMUTED:
        raise ValueError(
            f"A permutation test takes up to {_MOST_PERMUTED:,} observations; got {total:,.0f}. "
            "Leave method= out."
        )
    each = np.repeat(np.arange(len(weight)), weight.astype(int))
    values = sum(term.slope for term in fit.terms() if term.moves)[each]  # type: ignore[index]
    # The observed information overstates what small strata know; their permutations do not.
    count = n_permutations if method == "permutation" else 0
    return _permute(values, group[each], segment[each], count, random_state), method


def _permute(
    values: Floats, group: Positions, stratum: Positions, count: int, random_state: Any
) -> ChiSquared:
    """Compare the groups' totals with those under relabelling within strata."""
    size = np.bincount(stratum)
    values = values - (np.bincount(stratum, values) / size)[stratum]
    members = np.zeros((len(size), group.max() + 1))
    np.add.at(members, (stratum, group), 1.0)
    variance = np.bincount(stratum, values**2) / np.maximum(size - 1, 1)
    covariance = np.diag(variance @ members) - (members.T * (variance / size)) @ members
    totals: Any = np.bincount(group, values)
    test = quadratic_test(totals[1:], covariance[1:, 1:], np.inf)
    if not count:
        return test
    generator, inverse = np.random.default_rng(random_state), np.linalg.pinv(covariance, 1e-9)
    strata, columns, n_beyond = split_by(stratum), group[:, None] == np.arange(len(totals)), 0
    for batch in blocks(count, len(values), 256):
        shuffled = np.tile(values, (min(batch.stop, count) - batch.start, 1))
        for rows in strata:
            shuffled[:, rows] = generator.permuted(shuffled[:, rows], axis=1)
        sums = shuffled @ columns
        n_beyond += int(np.sum((sums @ inverse * sums).sum(1) >= test.statistic - 1e-7))
    return test._replace(pvalue=float((1 + n_beyond) / (1 + count)))
