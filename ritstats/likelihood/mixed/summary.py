"""What random effects add to a summary."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...data.sample import Sample
from ...summary import Summary, tail_labels
from ..inference.likelihood_ratio import lr_test_pooled
from .estimate import MixedEstimate

ROW_NAMES = {"sd": "SD({term} | {group})", "corr": "Corr({term} | {group})", "icc": "ICC({group})"}


def with_components(
    summary: Summary, estimate: MixedEstimate, components: pd.DataFrame, level: float
) -> Summary:
    """The summary with the groups, the test of their effects, and a row for each component."""
    names = [
        ROW_NAMES[kind].format(group=group, term=term) for group, kind, term in components.index
    ]
    rows = pd.DataFrame(
        components.to_numpy(), names, ["estimate", "std error", *tail_labels(level)]
    )
    rows = rows.rename(columns={"estimate": summary.table.columns[0]})
    facts, notes = {}, list(summary.notes)
    for name, fact in summary.facts.items():
        facts[name] = fact
        facts |= {"Groups": describe_groups(estimate.whole_sample)} if name == "Rows" else {}
    facts["Integration"] = estimate.objective.describe()
    if not estimate.sample.sampling.is_complex:
        statistic, df, p = lr_test_pooled(estimate)
        sign = "< 0.001" if p < 0.001 else f"{'=' if df == 1 else '<='} {p:.3f}"
        facts["No group effects"] = f"LR {statistic:.2f} on {df} df, p {sign} at the boundary"
    if summary.table.columns[0] != "estimate":
        notes.append("SD, Corr and ICC are not exponentiated.")
    kinds, values = components.index.get_level_values("statistic"), components["estimate"]
    if (
        edge := np.where(kinds == "corr", values.abs() == 1, (kinds == "sd") & (values == 0))
    ).any():
        notes.append(
            f"The likelihood is highest on the boundary of {', '.join(np.array(names)[edge])}. "
            "That is a valid estimate, and its interval shows which other values the data allow."
        )
    table = pd.concat([summary.table, rows]).reindex(columns=summary.table.columns)
    title = "Mixed-effects interval regression by maximum likelihood"
    return replace(summary, title=title, facts=facts, table=table, notes=notes)


def describe_groups(sample: Sample) -> str:
    found = {}
    for grouping, groups in zip(sample.recipe.groupings, sample.groups, strict=True):
        sizes = np.bincount(groups.codes, sample.copies)
        low, high = sizes.min(), sizes.max()
        rows = f"{f'{low:,.0f} to ' * bool(low < high)}{high:,.0f} rows"
        found[grouping.name] = f"{len(sizes):,} of {grouping.name} ({rows})"
    return ", ".join(found.values())
