"""The summary of a maximum likelihood fit."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from ...data.messages import list_values
from ...data.sample import Sample
from ...families import Family
from ...summary import (
    LONG_TERM,
    Summary,
    correction_note,
    fold_long_terms,
    joint_test,
    tail_labels,
    wald_table,
)
from ..fitting.estimate import Estimate
from ..model.cure import LOGIT_CURE
from ..smooth.inference import summarise_smooths
from .covariance import Uncertainty
from .family_choice import describe_limit, other_scale_note
from .likelihood_ratio import lr_test_columns
from .score_test import score_test
from .wald import wald

_NO_TEST = "the data cannot support this test"


def summarise(
    estimate: Estimate,
    uncertainty: Uncertainty,
    data_facts: Mapping[str, str],
    level: float,
    exponentiate: bool,
    is_chosen: bool,
) -> Summary:
    """Facts about the fit, one row for each parameter, and what a reader must be told."""
    settings, family, sample = estimate.settings, estimate.family, estimate.whole_sample
    params = pd.Series(estimate.params, estimate.names)
    if uncertainty.found is None:
        table, notes = params.to_frame("estimate"), [uncertainty.refusal]
    else:
        errors = pd.Series(uncertainty.errors_of_params(estimate), params.index)
        factor, df = uncertainty.correction(estimate.transform)
        shown_df = uncertainty.df if uncertainty.corrections is None else df
        table = wald_table(params, errors, shown_df, level, factor, uncertainty.shows_z)
        notes = correction_note(factor[errors > 0])
        notes = notes if uncertainty.gaps is None else [uncertainty.gaps.note, *notes]
    if exponentiate:
        table = _exponentiated(table, level, family, len(sample.design.terms))
        meaning = ratio_meaning(family, sample)
        notes.append(f"Estimates and intervals are exponentiated{meaning}. Tests are against 1.")
    elif family.log:
        notes.append(coefficient_note(family))
    if estimate.limit is not None:
        terms = list_values(params.index[~estimate.finite])
        count = np.count_nonzero(estimate.limit.separation.rows)
        notes.append(
            f"There is no finite estimate for {terms}. The {count:,} rows that they fit perfectly "
            "play no part in the other estimates."
        )
    notes += filter(None, [describe_limit(estimate), cure_note(sample), *estimate.notes()])
    notes += [] if is_chosen or not sample.has_rows else other_scale_note(estimate)

    facts = {**data_facts, "Family": _name_family(estimate) + ", chosen by AIC" * is_chosen}
    facts |= estimate.facts()
    if not family.fixed_scale:
        varies = "varies by row, geometric mean " * (estimate.model.scale is not None)
        facts["Scale"] = f"{varies}{estimate.typical_scale:.5g}" + " (fixed)" * bool(
            settings.given_scale
        )
    if family.shapes:
        usual = family.usual_parameters(estimate.typical_scale)
        facts["Shape"] = ", ".join(f"{name} = {value:.5g}" for name, value in usual.items())
    likelihood = "Log pseudo-likelihood" if sample.weighting == "survey" else "Log-likelihood"
    facts[likelihood] = f"{estimate.llf:.3f} (AIC {estimate.aic:.2f}, BIC {estimate.bic:.2f})"
    if settings.alpha:
        facts["Ridge penalty"] = (
            f"{settings.alpha:g} ({estimate.n_params:.2f} effective parameters)"
        )
    n_terms = len(sample.design.terms)
    if uncertainty.found is not None:
        facts["Standard errors"] = uncertainty.description
        facts["Intervals"] = uncertainty.describe_intervals()
        is_plain = estimate.finite.all() and not sample.design.smooths
        if n_terms > 1 and sample.design.intercept and is_plain and sample.has_rows:
            facts["All slopes 0"] = (
                _test(estimate, uncertainty, list(range(1, n_terms))) or _NO_TEST
            )

    def test(rows: list[int]) -> str:
        return _test(estimate, uncertainty, rows) if sample.has_rows else ""

    prefix = "Scale:" if exponentiate else "Log(scale):"
    smooths, more = summarise_smooths(estimate, uncertainty, prefix)
    folded, notes = fold_long_terms(sample.design, test) + smooths, notes + more
    if (design := sample.recipe.extra.get("scale")) is not None:
        folded += fold_long_terms(design, test, n_terms, prefix)
    return Summary("Interval regression by maximum likelihood", facts, table, notes, folded)


def coefficient_note(family: Family) -> str:
    """What the coefficients of a log family mean."""
    if family.sign < 0:
        return "Coefficients are on the scale of the log hazard; exponentiate=True gives ratios."
    return "Coefficients are on the scale of log y; exponentiate=True gives ratios."


def cure_note(sample: Sample) -> str:
    """What the two parts of a cure model mean, if it is one."""
    return (
        f"{LOGIT_CURE} is the log odds of never having the event. The other terms describe the "
        "time to the event among those who have it."
    ) * ("cure" in sample.matrices)


def ratio_meaning(family: Family, sample: Sample) -> str:
    """What an exponentiated slope means, as the end of a sentence."""
    target = "the hazard" if family.sign < 0 else "the median of y"
    among = " among the uncured" * ("cure" in sample.matrices)
    return f": each slope multiplies {target}{among}" if family.log else ""


def _name_family(estimate: Estimate) -> str:
    asked, family = estimate.settings.family, estimate.family
    if estimate.has_extreme_shape:
        return f"{family.extreme()}, a limit of {asked.name}"
    return f"{family}, a limit of {asked.name}" if estimate.infinite_shapes else str(family)


def _exponentiated(table: pd.DataFrame, level: float, family: Family, n_terms: int) -> pd.DataFrame:
    """Every row but those of shapes that may be negative."""
    columns = [name for name in ("estimate", *tail_labels(level)) if name in table]
    is_log = np.arange(len(table)) < n_terms
    is_log |= ~table.index.isin([shape.label for shape in family.shapes if not shape.positive])
    with np.errstate(over="ignore"):
        table.loc[is_log, columns] = np.exp(table.loc[is_log, columns])
    if "std error" in table:
        table.loc[is_log, "std error"] *= table.loc[is_log, "estimate"]
    rest = [re.sub(r"^Log\((\w+)\)", r"\1", name) for name in table.index[n_terms:]]
    rest = [name.replace(LOGIT_CURE, "Odds(cure)", 1) for name in rest]
    table.index = pd.Index([*table.index[:n_terms], *(re.sub("^scale", "Scale", n) for n in rest)])
    return table.rename(columns={"estimate": "exp(estimate)"})


def _test(estimate: Estimate, uncertainty: Uncertainty, rows: list[int]) -> str:
    """The test that some parameters are all 0; "" if there is none.

    It is the likelihood-ratio test where that is valid, and otherwise Wald's or a score test.
    """
    design = estimate.whole_sample.design
    if uncertainty.kind != "nonrobust" and len(rows) >= LONG_TERM:
        scored = score_test(estimate, rows)
        return f"score {joint_test(*scored)}" if scored else ""
    try:
        if uncertainty.kind == "nonrobust" and rows[-1] < len(design.terms):
            columns = [row - design.intercept for row in rows]
            ratio = lr_test_columns(estimate, columns, uncertainty.corrections is not None)
            return f"LR {joint_test(ratio.statistic, len(rows), p=ratio.pvalue)}"
        gradients, values = estimate.transform[rows], estimate.params[rows]
        if rows == list(range(1, len(design.terms))) and estimate.limit is None:
            # The same test in whitened coordinates, which nearly collinear columns cannot upset.
            start = estimate.model.predictors[0].place.start + 1
            gradients, values = (
                np.eye(len(rows), len(estimate.theta), start),
                estimate.theta[start:],
            )
        found = wald(uncertainty, gradients, values).describe(uncertainty.shows_z)
    except ValueError:
        return ""
    return found and f"Wald {found}"
