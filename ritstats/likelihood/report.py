"""The summary of a maximum likelihood fit."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from ..data.messages import list_values
from ..summary import Summary, tail_labels, wald_table
from .comparison import lr_test_columns
from .covariance import Covariance, invert_for_test
from .estimate import LOG_SCALE, Estimate


def summarise(
    estimate: Estimate,
    covariance: Covariance,
    data_facts: Mapping[str, str],
    level: float,
    exponentiate: bool,
) -> Summary:
    """Facts about the fit, one row for each parameter, and what a reader must be told."""
    settings, family = estimate.settings, estimate.settings.family
    params = pd.Series(estimate.params, estimate.names)
    if covariance.found is None:
        table, notes = params.to_frame("estimate"), [covariance.refusal]
    else:
        errors = np.sqrt(np.maximum(np.diag(covariance.of_params(estimate)), 0))
        table = wald_table(params, pd.Series(errors, params.index), covariance.df, level)
        notes = [] if covariance.gaps is None else [covariance.gaps.note]
    if exponentiate:
        table = _exponentiated(table, level)
        meaning = ": each slope multiplies the median of y" if family.log else ""
        notes.append(f"Estimates and limits are exponentiated{meaning}. Tests are against 1.")
    elif family.log:
        notes.append("Coefficients are on the scale of log y; exponentiate=True gives ratios.")
    if estimate.limit is not None:
        terms = list_values(params.index[~estimate.finite])
        count = np.count_nonzero(estimate.limit.separation.rows)
        notes.append(
            f"There is no finite estimate for {terms}. The {count:,} rows that they fit perfectly "
            "play no part in the other estimates."
        )

    scale = f"{estimate.typical_scale:.5g}"
    if estimate.objective.scale is not None:
        scale = f"varies by row, geometric mean {scale}"
    likelihood = (
        "Log pseudo-likelihood" if estimate.sample.weighting == "survey" else "Log-likelihood"
    )
    facts = {
        **data_facts,
        "Family": str(family),
        "Scale": scale + " (fixed)" * (settings.fixed_scale is not None),
        likelihood: f"{estimate.llf:.3f} (AIC {estimate.aic:.2f}, BIC {estimate.bic:.2f})",
    }
    if settings.alpha:
        facts["Ridge penalty"] = (
            f"{settings.alpha:g} ({estimate.n_params:.2f} effective parameters)"
        )
    if covariance.found is not None:
        facts["Standard errors"] = covariance.description
        facts |= _overall_test(estimate, covariance)
    return Summary("Interval regression by maximum likelihood", facts, table, notes)


def _exponentiated(table: pd.DataFrame, level: float) -> pd.DataFrame:
    columns = [name for name in ("estimate", *tail_labels(level)) if name in table]
    with np.errstate(over="ignore"):
        table[columns] = np.exp(table[columns])
    if "std error" in table:
        table["std error"] *= table["estimate"]
    table.index = table.index.str.replace(f"^{re.escape(LOG_SCALE)}", "Scale", regex=True)
    return table.rename(columns={"estimate": "exp(estimate)"})


def _overall_test(estimate: Estimate, covariance: Covariance) -> dict[str, str]:
    """The test that every slope is 0: by likelihood ratio, or by Wald's under sandwich errors."""
    count = estimate.whole_sample.X.shape[1]
    if not (count and estimate.sample.design.intercept and estimate.finite.all()):
        return {}
    slopes = slice(1, count + 1)
    try:
        if covariance.kind == "nonrobust":
            name = f"LR chi2({count})"
            statistic, _, pvalue = lr_test_columns(estimate, range(count))
        else:
            theta, df = estimate.theta[slopes], covariance.df
            inverse = invert_for_test(covariance.of(np.eye(len(estimate.theta))[slopes]), df)
            statistic = float(theta @ inverse @ theta)
            name, pvalue = f"Wald chi2({count})", chdtrc(count, statistic)
            if np.isfinite(df):
                statistic /= count
                name, pvalue = f"Wald F({count}, {df:.0f})", fdtrc(count, df, statistic)
    except ValueError:
        return {"All slopes 0": "the data cannot support this test"}
    shown = "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"
    return {"All slopes 0": f"{name} = {statistic:.2f}, {shown}"}
