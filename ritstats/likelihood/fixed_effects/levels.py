"""Which levels of the fixed effects take part in a fit, and which plain factors bias one."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ...data.sample import Sample
from ...numerics.absorption import Factor

_FEWEST_LEVELS = 10
_MOST_LEVELS_A_ROW = 0.1  # the scale is then 5% too small


class SetAside(NamedTuple):
    """Rows that their own effect fits perfectly.

    Attributes
    ----------
    factor : int
        The position of the factor.
    side : {1, -1, 0}
        Whether their groups are always open above, always open below, or single observations.
    """

    factor: int
    side: int
    rows: Positions
    n_groups: int


def set_aside(
    sample: Sample, factors: Sequence[Factor], has_lower: Mask, has_upper: Mask
) -> tuple[Positions, list[SetAside]]:
    """The rows that bear on the coefficients, and the others in the order in which they went.

    Losing rows to one factor can leave a group of another always open, so it takes several rounds.
    """
    rows, found, copies = np.flatnonzero(has_lower | has_upper), [], sample.copies
    k = settled = 0
    while settled < len(factors):
        own = Factor(factors[k].codes[rows], factors[k].count)
        size, below, above = (own.sum(each[rows]) for each in (copies, has_lower, has_upper))
        kinds = {1: above == 0, -1: below == 0, 0: (size < 2) & (above > 0) & (below > 0)}
        is_lost, settled = np.zeros(own.count, dtype=bool), settled + 1
        for side, levels in kinds.items():
            if count := np.count_nonzero(levels := levels & (size > 0)):
                found.append(SetAside(k, side, rows[levels[own.codes]], int(count)))
                is_lost |= levels
        if is_lost.any():
            rows, settled = rows[~is_lost[own.codes]], 1
        k = (k + 1) % len(factors)
    return rows, found


def renumber(factor: Factor, rows: Positions) -> tuple[Factor, Positions]:
    """The factor in some rows, with only the levels that they have, and which those are."""
    codes = factor.codes[rows]
    is_used = np.bincount(codes, minlength=factor.count) > 0
    return Factor((np.cumsum(is_used) - 1)[codes], int(is_used.sum())), np.flatnonzero(is_used)


@singledispatch
def distinct_values(mixed: Any, term: str) -> tuple[Positions, Floats]:
    """The levels that a random mix of the term's columns shows."""
    return pd.factorize(mixed.round(13))


def thin_factors(sample: Sample) -> dict[str, Factor]:
    """The terms that give a coefficient to so many small groups that they bias the scale.

    The bias must pass 5% and the scale's own standard error. The longest term comes first.
    """
    n = sample.n_observations
    fewest = max(_MOST_LEVELS_A_ROW * n, np.sqrt(2 * n), _FEWEST_LEVELS - 2)
    if sample.X.shape[1] <= fewest:
        return {}
    found, smooths = {}, [curve.name for curve in sample.design.smooths]
    for term, columns in sample.design.columns_by_term().items():
        if len(columns) > fewest and term not in smooths:
            mix = np.zeros(sample.X.shape[1])
            mix[columns] = np.random.default_rng(0).random(len(columns))
            codes, distinct = distinct_values(sample.X @ mix, term)
            if len(distinct) <= len(columns) + 1:
                found[term] = Factor(codes, len(distinct))
    return dict(sorted(found.items(), key=lambda item: -item[1].count))
