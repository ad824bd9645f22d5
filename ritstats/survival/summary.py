"""The summary of a semiparametric fit."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from ..summary import Summary, fold_long_terms, joint_test, wald_table
from .baselines import Steps
from .fitting import Fitted
from .model_tests import wald_test
from .report import describe_condition
from .step_fit import StepFit

_MEANING = {
    "ph": "exp(estimate) is a hazard ratio: above 1, the event comes earlier.",
    "po": "exp(estimate) is an odds ratio of having had the event: above 1, it comes earlier.",
    "probit": "A positive estimate means a larger y, in standard deviations of the latent error.",
}


def summarise(
    fitted: Fitted,
    model: str,
    params: pd.Series,
    errors: pd.Series,
    facts: Mapping[str, str],
    notes: list[str],
    level: float,
    exponentiate: bool,
) -> Summary:
    fit, settings = fitted.fit, fitted.settings
    table = wald_table(params, errors, fit.df, level)
    if exponentiate:
        ratios = np.exp(table.iloc[:, [0, 4, 5]]).rename(columns={"estimate": "exp(estimate)"})
        table = pd.concat([ratios.iloc[:, :1], table.iloc[:, 2:4], ratios.iloc[:, 1:]], axis=1)
    facts = {**facts, "Baseline": _describe_baseline(fitted), "Log-likelihood": f"{fitted.llf:.3f}"}
    facts["Standard errors"] = "sandwich" if fit.sampling.is_complex else "observed information"

    def test(columns: list[int]) -> str:
        with suppress(ValueError):
            found = wald_test(fitted, columns)
            rest = fit.df - found.df + 1
            return joint_test(
                found.statistic * (1 if np.isinf(rest) else rest / fit.df), found.df, rest
            )
        return ""

    folded = fold_long_terms(fitted.sample.design, test, start=-1)
    notes = [_MEANING[model]] * bool(len(params)) + notes + _baseline_notes(fitted)
    return Summary(f"{settings.link.title} regression", facts, table, notes, folded)


def _describe_baseline(fitted: Fitted) -> str:
    count = len(fitted.baselines)
    strata = f", in {count:,} strata" * (count > 1)
    if isinstance(fitted.fit, StepFit):
        steps = int(np.sum(~fitted.fit.cells.is_outer))
        return f"{steps:,} step{'s' * (steps != 1)}{strata}"
    knots = fitted.baselines[-1].place.stop - 2 * count
    axis = "log y" if fitted.settings.log else "y"
    return f"monotone spline in {axis}, {knots} interior knot{'s' * (knots != 1)}{strata}"


def _baseline_notes(fitted: Fitted) -> list[str]:
    if not isinstance(fit := fitted.fit, StepFit):
        return []
    notes, steps = [], [each for each in fitted.baselines if isinstance(each, Steps)]
    if open_ends := [each.lower[-1] for each in steps if each.upper[-1] == np.inf]:
        notes.append(f"Predictions beyond {min(open_ends):.6g} are extrapolated.")
    if (start := fit.cells.seen[:, 0].max()) > (0 if fitted.settings.log else -np.inf):
        some = ", or an earlier start in some strata" * (len(steps) > 1)
        notes.append(f"Predictions are conditional on {describe_condition(start, np.inf)}{some}.")
    return notes
