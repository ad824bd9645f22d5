"""The tables of the paper's protocol in docs/active-results.md.

    python tests/benchmarks/active_protocol.py FOLDER

Runs are kept in FOLDER, so a second call only prints. Set N_JOBS to run several at once.
"""

import os
import sys

from ritstats.experiments import active_learning

STRATEGIES = ("sequential", "batch", "random", "greedy", "qbc", "emcm")


def show(title, table, digits="{:.2f}"):
    table = table.reset_index()
    print(f"\n{title}\n\n| {' | '.join(map(str, table.columns))} |\n|{'---|' * table.shape[1]}")
    for row in table.itertuples(index=False):
        cells = (digits.format(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")


def paper(**options):
    results = active_learning(strategies=STRATEGIES, **options)
    counts = results.ranking().astype(str)
    ours, theirs = (counts.iloc[:, part].agg("/".join, axis=1) for part in ([0, 1, 2], [3, 4, 5]))
    show("Table 2: ours (the paper's)", (ours + " (" + theirs + ")").unstack(sort=False))
    last = results.frame.query("percent == 20")
    for (model, noise), rows in last.groupby(["model", "noise"], sort=False):
        table = rows.pivot_table("rmse", "data", "strategy", sort=False)
        table["all labelled"] = rows.groupby("data")["full_rmse"].mean()
        show(f"Mean RMSE at 20%: {model}, noise {noise}", table, "{:#.4g}")


if __name__ == "__main__":
    paper(folder=sys.argv[1], n_jobs=int(os.environ.get("N_JOBS", 1)))
