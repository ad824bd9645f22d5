"""Strata, clusters and finite-population corrections, as one record for each stage of sampling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask, Positions
from ..design import Table
from ..messages import list_values

SINGLE_UNIT_RULES = ("raise", "adjust", "average", "certainty")


@dataclass(frozen=True)
class Stage:
    """The units drawn at one stage, and what the spread of their totals adds to a variance.

    After the first stage, the strata are the units of the stage before.

    Attributes
    ----------
    unit, stratum : arrays or None
        Each row's, numbered from 0. None if every row is a unit, and if there is one stratum.
    size : array
        The number of units in each stratum.
    scale, centring : arrays
        A stratum adds ``scale`` times the sum of its units' squared totals, less ``centring``
        times the square of its own total.
    fraction : array
        The share of each stratum's population that was drawn; 0 without a correction.
    """

    unit: Positions | None
    stratum: Positions | None
    size: Floats
    scale: Floats
    centring: Floats
    fraction: Floats

    @classmethod
    def of_rows(cls, count: float) -> "Stage":
        """Independent observations."""
        scale = np.array([count / max(count - 1, 1)])
        return cls(None, None, np.array([count]), scale, scale / count, np.zeros(1))

    def take(self, rows: Any) -> "Stage":
        """Some of the rows. Every unit still counts."""
        unit, stratum = (None if own is None else own[rows] for own in (self.unit, self.stratum))
        return replace(self, unit=unit, stratum=stratum)

    def by_row(self, values: Floats) -> Any:
        """A value of each stratum, for each row or as one number for all."""
        return values[0] if self.stratum is None else values[self.stratum]


def read_stages(
    table: Table,
    strata: pd.Categorical | None,
    clusters: Sequence[pd.Categorical],
    fpc: Sequence[Floats],
    drawn: Mask,
    kept: Mask,
    single_unit: str = "raise",
    count: Floats | None = None,
) -> tuple[Stage, ...]:
    """The stages that add to a variance: the first, and each one after a finite population.

    ``drawn`` marks the rows whose place in the design is known, and ``kept`` those to be fitted.
    With ``count``, each row stands for that many which share its place.
    """
    stages: list[Stage] = []
    stratum = None if strata is None else _nest(None, strata, drawn)
    reach = np.ones(1 if stratum is None else stratum.max() + 1)
    for depth, cluster in enumerate([*clusters, None][: max(len(clusters), len(fpc), 1)]):
        unit = None if cluster is None else _nest(stratum, cluster, drawn)
        group = np.zeros(len(drawn), dtype=np.intp) if stratum is None else stratum
        parent = group[drawn]
        if unit is not None:
            parent = np.empty(unit.max() + 1, dtype=np.intp)
            parent[unit[drawn]] = group[drawn]
        size = np.bincount(parent, count if unit is None else None).astype(float)
        fraction = np.zeros(len(size))
        if depth < len(fpc):
            fraction = _sampled_fraction(fpc[depth], group, size, drawn, table, depth)
        scale = reach * np.where(fraction < 1 - 1e-7, 1 - fraction, 0.0)
        centring = scale / np.maximum(size - 1, 1)
        scale = centring * size
        if stratum is not None and (size == 1).any():
            is_used = np.bincount(group[kept], minlength=len(size)) > 0
            lonely = (size == 1) & (scale > 0) & is_used
            if lonely.any() and single_unit == "raise":
                raise _single_unit_error(table, strata, lonely[group] & drawn, cluster, depth)
            if single_unit == "adjust" and not depth:
                centring[lonely] = 0.0  # its total is measured from the whole sample's, which is 0
            else:
                is_averaged = single_unit == "average" and not depth
                growth = is_used.sum() / max((is_used & ~lonely).sum(), 1) if is_averaged else 1.0
                scale, centring = (growth * each * (size > 1) for each in (scale, centring))
        stages.append(Stage(unit, stratum, size, scale, centring, fraction))
        stratum, reach = unit, (reach * fraction)[parent]
        if not reach.any():
            break
    return tuple(stages)


def implied_weights(stages: Sequence[Stage], n_rows: int) -> Floats:
    """The weights that follow from the sampled fractions."""
    weight = np.ones(n_rows)
    for stage in stages:
        weight /= stage.by_row(np.where(stage.fraction > 0, stage.fraction, 1.0))
    return weight


def _nest(outer: Positions | None, labels: pd.Categorical, drawn: Mask) -> Positions:
    """Number the labels from 0, with those in different outer groups apart; 0 if not drawn."""
    codes = labels.codes[drawn].astype(np.intp)
    numbers = np.zeros(len(drawn), dtype=np.intp)
    if outer is None:
        numbers[drawn] = (np.cumsum(np.bincount(codes) > 0) - 1)[codes]
    else:
        numbers[drawn] = pd.factorize(outer[drawn] * len(labels.categories) + codes, sort=True)[0]
    return numbers


def _sampled_fraction(
    given: Floats, group: Positions, size: Floats, drawn: Mask, table: Table, depth: int
) -> Floats:
    """Each stratum's share of its population, from that share or from the population's size."""
    name, where = ("fpc", "stratum") if not depth else (f"fpc of stage {depth + 1}", "cluster")
    value = np.empty(len(size))
    value[group[drawn]] = given[drawn]
    if (wrong := drawn & (given < 0)).any():
        raise ValueError(f"{name} is negative in {table.name_rows(wrong)}.")
    if (wrong := drawn & ~np.isclose(given, value[group], rtol=1e-6, atol=0)).any():
        rows = drawn & (group == group[wrong.argmax()])
        raise ValueError(
            f"{name} must be the same throughout a {where}, but is "
            f"{list_values(np.unique(given[rows]))} in {table.name_rows(rows)}. Check strata= and "
            "cluster=, or leave out fpc=, which can only make the errors larger."
        )
    if value.max() <= 1:
        return value
    if (short := value < size * (1 - 1e-7)).any():
        first = short.argmax()
        raise ValueError(
            f"{name} is {value[first]:g} in {table.name_rows(drawn & (group == first))}, whose "
            f"{where} has {size[first]:,.0f} sampled units. Give the number of units in the "
            "population, or else the sampled fraction in every row."
        )
    return size / value


def _single_unit_error(
    table: Table, strata: pd.Categorical | None, rows: Mask, cluster: Any, depth: int
) -> ValueError:
    if depth or strata is None:
        return ValueError(
            f"Only one unit of stage {depth + 1} was drawn in the clusters of "
            f"{table.name_rows(rows)}, so the variance within them cannot be estimated. Leave out "
            'fpc=, which can only make the errors larger, or pass single_unit="certainty" to '
            "count it as 0."
        )
    names = strata[rows].remove_unused_categories().categories
    return ValueError(
        f"There is only one {'row' if cluster is None else 'cluster'} in "
        f"{'stratum' if len(names) == 1 else 'each of the strata'} {list_values(names)}, so its "
        "variance cannot be estimated. If rows were removed from the file, fit the whole file with "
        "subpopulation= instead. Otherwise merge similar strata, or pass to SurveyDesign "
        'single_unit="adjust" (conservative), "average" (the mean variance of the other strata) or '
        '"certainty" (no variance).'
    )
