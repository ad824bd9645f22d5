"""Read a fit's weights, design and subpopulation, and choose the rows that it keeps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...arrays import Floats, Mask
from ..design import Table
from ..design.recipe import Reader, look_up
from ..frames import as_floats
from ..messages import list_values
from ..weights import check_weight, refuse_negative
from .design import SurveyDesign, per_stage
from .replicates import Replicates, read_factors, read_scale, replicate_names
from .sampling import Survey
from .stages import implied_weights, read_stages


class Chosen(NamedTuple):
    """The rows to fit, the weights and design of all rows, and why the others are left out."""

    keep: Mask
    weight: Floats | None
    survey: Survey | None
    n_missing: int
    n_weightless: int
    n_outside: int


class Screened(NamedTuple):
    """What each row says of itself: ``Chosen`` without a design, and the design's columns.

    ``drawn`` marks the rows whose place in the design is known.
    """

    chosen: Chosen
    labels: dict[str, pd.Categorical]
    fpc: list[Floats]
    drawn: Mask


@dataclass(frozen=True)
class Stated:
    """What a fit's arguments say of the sampling, with the short forms written out.

    ``numbers`` and ``labels`` are the columns to read, under the names that errors use.
    """

    design: SurveyDesign | None
    weight_name: str
    numbers: dict[str, Any]
    labels: dict[str, Any]
    subpopulation: Any

    @classmethod
    def read(
        cls, design: Any, sample_weight: Any, survey_weight: Any, cluster: Any, subpopulation: Any
    ) -> "Stated":
        short = {"sample_weight": sample_weight, "survey_weight": survey_weight}
        numbers = {name: value for name, value in short.items() if value is not None}
        labels = {} if cluster is None else {"cluster": cluster}
        if len(numbers) > 1:
            raise ValueError(
                "Give sample_weight (frequency weights) or survey_weight (sampling weights), "
                "not both. To combine them, pass their product as survey_weight."
            )
        if design is None:
            return cls(None, next(iter(numbers), ""), numbers, labels, subpopulation)
        if not isinstance(design, SurveyDesign):
            raise TypeError(f"design must be a SurveyDesign; got {type(design).__name__}.")
        if numbers or labels:
            raise ValueError(
                f"Give design= or {min(numbers | labels)}=, not both. Put it in the design, as "
                f"SurveyDesign({'cluster' if labels else 'weights'}=...)."
            )
        numbers = _numbered("weights", [] if design.weights is None else [design.weights])
        numbers |= _numbered("fpc", per_stage(design.fpc))
        labels = _numbered("strata", per_stage(design.strata))
        labels |= _numbered("cluster", per_stage(design.cluster))
        return cls(design, "weights", numbers, labels, subpopulation)

    def other_columns(self, table: Table) -> list[str]:
        """The further columns that it names, which are not covariates."""
        names = [self.subpopulation] * isinstance(self.subpopulation, str)
        if self.design is not None and self.design.replicate_weights is not None:
            names += replicate_names(self.design.replicate_weights, table, self.design.weights)
        return names

    def screen_rows(self, reader: Reader) -> Screened:
        """Take the design's columns from the reader. No row's result depends on the others."""
        table, weight = reader.table, reader.numbers.pop(self.weight_name, None)
        labels = {name: reader.labels.pop(name) for name in self.labels}
        fpc = [reader.numbers.pop(name) for name in self.numbers if name != self.weight_name]
        drawn = np.ones(len(table), dtype=bool)
        for column in (*labels.values(), *fpc):
            drawn &= ~pd.isna(column)
        outside = self._excuse_outsiders(reader, drawn)
        keep = reader.complete_rows() & ~outside
        n_complete, n_outside = int(np.count_nonzero(keep)), int(np.count_nonzero(outside))
        if weight is not None:
            keep &= refuse_negative(weight, self.weight_name, table) > 0
        n_weightless = n_complete - int(np.count_nonzero(keep))
        n_missing = len(table) - n_complete - n_outside
        chosen = Chosen(keep, weight, None, n_missing, n_weightless, n_outside)
        return Screened(chosen, labels, fpc, drawn)

    def choose_rows(self, reader: Reader) -> Chosen:
        """``screen_rows`` with the design. The reader keeps the first-stage clusters."""
        chosen, labels, fpc, drawn = self.screen_rows(reader)
        table, keep, weight, n_outside = reader.table, chosen.keep, chosen.weight, chosen.n_outside
        if weight is not None:
            check_weight(weight, self.weight_name, table)
        if not keep.any():
            causes = [f"{what} is missing in {at.sum():,}" for what, at in reader.lacking.items()]
            causes = [f"{n_outside:,} are outside the subpopulation"] * bool(n_outside) + causes
            raise ValueError(
                f"None of the {len(keep):,} rows is left to fit: {'; '.join(causes[:8])}."
            )
        survey, design = None, self.design or SurveyDesign()
        if design.replicate_weights is not None:
            survey = Survey((), read_replicates(design, table, weight, keep), design.df, True)
        elif labels or self.design is not None:
            strata = labels.pop("strata", None)
            stages = read_stages(
                table, strata, list(labels.values()), fpc, drawn, keep, design.single_unit
            )
            survey = Survey(stages, None, design.df, self.design is not None)
            if labels:
                units = pd.RangeIndex(round(stages[0].size.sum()))
                nested = pd.Categorical.from_codes(stages[0].unit, units)
                reader.labels["cluster"] = labels["cluster"] if strata is None else nested
            if weight is None and fpc:
                weight = implied_weights(stages, len(table))
        return chosen._replace(weight=weight, survey=survey)

    def _excuse_outsiders(self, reader: Reader, drawn: Mask) -> Mask:
        """The rows outside the subpopulation, which need only their place in the design."""
        if self.subpopulation is None:
            return np.zeros(len(drawn), dtype=bool)
        inside = _read_subpopulation(reader.table, self.subpopulation)
        lacking = {what: at & (inside != 0) for what, at in reader.lacking.items()}
        lacking["a stratum, cluster or fpc"] = ~drawn & (inside == 0)
        lacking["subpopulation"] = np.isnan(inside)
        reader.lacking = {what: at for what, at in lacking.items() if at.any()}
        return inside == 0


def _numbered(name: str, stages: list[Any]) -> dict[str, Any]:
    return {f"{name} of stage {j + 1}" if j else name: each for j, each in enumerate(stages)}


def read_replicates(
    design: SurveyDesign, table: Table, weight: Floats | None, keep: Mask
) -> Replicates:
    names = replicate_names(design.replicate_weights, table, design.weights)
    weight = np.ones(len(table)) if weight is None else weight
    factors = read_factors(design.replicate_weights, names, table, weight, keep, design.combined)
    return replicates_of(design, factors)


def replicates_of(design: SurveyDesign, factors: Floats) -> Replicates:
    method = str(design.replicate_type).lower() if design.replicate_type else None
    scale = read_scale(method, len(factors), design.scale, design.rho)
    mse = method == "acs" if design.mse is None else bool(design.mse)
    return Replicates(factors, scale, mse, str(method))


def _read_subpopulation(table: Table, given: Any) -> Floats:
    """1 in the rows that belong to it, 0 in the others, and NaN where that is not known."""
    is_unknown = isinstance(given, str) and table.frame is not None and given not in table.frame
    if is_unknown and any(sign in given for sign in "<>=&|~"):
        raise ValueError(
            "subpopulation takes the name of a true-or-false column, or such a column itself. For "
            f"a condition, pass subpopulation=df.eval({given!r})."
        )
    column = look_up(table, "subpopulation", given)
    values = pd.Series(pd.unique(pd.Series(column) if np.ndim(column) == 1 else np.ravel(column)))
    if len(other := values[values.notna() & ~values.astype(object).isin([0, 1])]):
        raise ValueError(
            "subpopulation must be true or false (or 1 or 0) in each row, but has "
            f"{list_values(other)}. Pass a condition, such as subpopulation=df['status'] == "
            f"{list_values(other[:1])}."
        )
    return as_floats(column, "subpopulation")
