"""The tables of Turnbull's estimate that set its groups side by side."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..data.survey.sampling import TooFewUnitsError
from ..numerics.arrow import as_dense
from ..prediction.estimates import Estimates, estimate_frame
from ..summary import Summary, joint_test, tail_labels
from .curve import Curve
from .group_tests import GroupedRows, compare_groups

_MOST_TESTED = 50


def restricted_means(
    curves: Sequence[Curve], groups: pd.Index | None, horizon: float | None, level: float
) -> Estimates:
    """The groups' restricted means, whose errors are correlated if they share clusters."""
    known = min((c.lower[-1] for c in curves if c.upper[-1] == np.inf), default=np.inf)
    if horizon is None:
        horizon = known if known < np.inf else max(curve.upper[-1] for curve in curves)
    if horizon > known:
        raise ValueError(
            f"Beyond {known:.10g} a curve is unknown, as its last rows are right-censored. Pass "
            f"upper={known:.10g} or less, or fit a family and use its predict_mean."
        )
    if any(curve.starts[0] == -np.inf for curve in curves):
        raise ValueError(
            "Some rows are left-censored, so the mean has no lower bound. Close those rows at a "
            "value that y cannot pass, or use mean_bounds((lowest, highest))."
        )
    values, gradients = zip(*(curve.restricted_mean(horizon) for curve in curves), strict=True)
    fits = [curve.fit for curve in curves]
    moves = [fit.inverse_information @ each for fit, each in zip(fits, gradients, strict=True)]
    covariance: Any = np.diag(list(map(np.dot, moves, gradients)))
    if (sampling := fits[0].sampling).is_complex:
        influence = [
            sparse.csc_array((f.scores() @ m)[:, None]) for f, m in zip(fits, moves, strict=True)
        ]
        covariance = as_dense(sampling.covariance(sparse.hstack(influence), centre=False))
    estimate, least, most = np.transpose(values)
    return estimate_frame(
        pd.Index(["all"]) if groups is None else groups,
        estimate,
        covariance,
        df=np.clip([curve.mean_df(horizon) for curve in curves], 1, sampling.df),
        level=level,
        title=f"restricted mean up to {horizon:.6g}",
        columns={"least": least, "greatest": most},
        notes=[f"The mean is restricted to {horizon:.6g}."],
    )


def summarise(
    curves: Sequence[Curve], groups: pd.Index | None, rows: GroupedRows, level: float
) -> Summary:
    facts, notes = dict(rows.facts), []
    table = pd.DataFrame(
        {
            "n": [round(curve.size) for curve in curves],
            "events": [round(c.copies[np.isfinite(c.target.upper)].sum()) for c in curves],
        },
        pd.Index(["all"]) if groups is None else groups,
    )
    try:
        medians = np.array([c.quantiles(np.array([0.5]), level, "bounds")[:, 0] for c in curves])
    except TooFewUnitsError as reason:
        notes.append(str(reason))
    else:
        table[["median", *tail_labels(level)]] = medians[:, [0, 2, 3]]
        table["median lies in"] = [_describe_cell(*cell) for cell in medians[:, 4:]]
        if (medians[:, 4] < medians[:, 5]).any():
            notes.append(
                "The data show only the range that a median lies in. The estimate is interpolated "
                "there, and its confidence interval holds wherever in that range it lies."
            )
    if 1 < len(curves) <= _MOST_TESTED:
        with suppress(ValueError):  # test() says why there is none
            facts["Log-rank test"] = describe_test(rows)
    if groups is not None:
        table.index = pd.Index(name_groups(groups)) if groups.nlevels > 1 else groups
    return Summary("Turnbull estimate", facts, table, notes + truncation_notes(curves, groups))


def describe_test(rows: GroupedRows) -> str:
    """The default test, in words."""
    test, method = compare_groups(rows, None, "logrank", "auto", 9999, 0)
    statistic = joint_test(test.statistic, test.df).split(",")[0]
    p = "p < 0.001" if test.pvalue < 0.001 else f"p = {test.pvalue:.3f}"
    how = ["by permutation"] * (method == "permutation") + ["stratified"] * bool(rows.strata)
    return ", ".join([statistic, p, *how])


def name_groups(groups: pd.Index) -> list[str]:
    labels = groups.to_frame().itertuples(index=False, name=None)
    return [", ".join(map("{} = {}".format, groups.names, label)) for label in labels]


def _describe_cell(lower: float, upper: float) -> str:
    if np.isinf([lower, upper]).any():
        return f"> {lower:.6g}" if upper == np.inf else f"<= {upper:.6g}"
    return f"{lower:.6g}" if lower == upper else f"{lower:.6g} to {upper:.6g}"


def truncation_notes(curves: Sequence[Curve], groups: pd.Index | None) -> list[str]:
    """On what each truncated curve is conditional, and the rows that it could not use."""
    notes = []
    for name, curve in zip([""] if groups is None else name_groups(groups), curves, strict=True):
        if condition := describe_condition(*curve.fit.cells.seen[0]):
            apart = (
                f" It leaves out {curve.n_apart:,} of the rows, since nobody under observation is "
                "known to have passed the stretch between them and the others."
            )
            opening = f"The curve{' for ' + name if name else ''} is conditional on {condition}."
            notes.append(opening + apart * bool(curve.n_apart))
    return notes


def describe_condition(lower: float, upper: float) -> str:
    """The range of y that truncation leaves; "" if it is the whole line."""
    ends = [f"y > {lower:.6g}"] * bool(np.isfinite(lower)) + [f"y <= {upper:.6g}"] * bool(
        upper < np.inf
    )
    return " and ".join(ends)
