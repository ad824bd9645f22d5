"""The tables of docs/active-results.md.

    python tests/benchmarks/active_protocol.py FOLDER [paper] [strategies]

``paper`` runs the whole protocol. ``strategies`` sets the design strategy beside the other ideas
that were tried, on the paper's six sets and on four more. Runs are kept in FOLDER, so a second
call only prints. Set N_JOBS to run several at once.
"""

import os
import sys

import numpy as np
import pandas as pd

import ritstats as rs
from ritstats.experiments import OTHER_SETS, PAPER_SETS, active_learning


def with_intercept(query):
    features, penalty = query.model.linear_form()
    ridge = np.diag(np.r_[1e-6, np.full(features.shape[1], max(penalty, 1e-6))])
    return np.c_[np.ones(len(features)), features], ridge


def i_optimal_rows(query, k):
    """Greedy I-optimal design: the least mean variance of prediction, if the model is true."""
    X, ridge = with_intercept(query)
    moments, chosen, free = X.T @ X, [], query.allowed.copy()
    information = X[query.taken].T @ X[query.taken] + ridge
    for _ in range(k):
        influence = X @ np.linalg.inv(information)
        gain = (influence @ moments * influence).sum(axis=1) / (1 + (influence * X).sum(axis=1))
        chosen.append(np.where(free, gain, -np.inf).argmax())
        free[chosen[-1]] = False
        information += np.outer(X[chosen[-1]], X[chosen[-1]])
    return np.array(chosen, int)


def i_optimal(query):
    return i_optimal_rows(query, query.k)


def model_space(query):
    """k-median where distance is the difference in predictions: on the whitened features."""
    X, ridge = with_intercept(query)
    whitened = X @ np.linalg.cholesky(np.linalg.inv(X.T @ X + ridge))
    options = {"method": "local_search", "metric": "euclidean", "standardize": False}
    return rs.active.select(whitened, query.k, query.taken, **options).indices


def blend(query):
    """Half of each round by I-optimal design, and the rest by k-median."""
    first = i_optimal_rows(query, query.k // 2)
    taken = np.r_[query.taken, first]
    rest = rs.active.select(query.model.matrix, query.k - len(first), taken, "local_search")
    return np.r_[first, rest.indices]


def show(title, table, digits="{:.2f}"):
    table = table.reset_index()
    print(f"\n{title}\n\n| {' | '.join(map(str, table.columns))} |\n|{'---|' * table.shape[1]}")
    for row in table.itertuples(index=False):
        cells = (digits.format(cell) if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |")


def paper(**options):
    results = active_learning(**options)
    counts = results.ranking().astype(str)
    ours, theirs = (counts.iloc[:, part].agg("/".join, axis=1) for part in ([0, 1, 2], [3, 4, 5]))
    show("Table 2: ours (the paper's)", (ours + " (" + theirs + ")").unstack(sort=False))
    last = results.frame.query("percent == 20")
    for (model, noise), rows in last.groupby(["model", "noise"], sort=False):
        table = rows.pivot_table("rmse", "data", "strategy", sort=False)
        table["all labelled"] = rows.groupby("data")["full_rmse"].mean()
        show(f"Mean RMSE at 20%: {model}, noise {noise}", table, "{:#.4g}")
        show(f"Excess at 10%: {model}, noise {noise}", results.excess(10, model, noise))


def strategies(**options):
    named = {name: name for name in ("random", "sequential", "greedy", "qbc", "emcm", "design")}
    named |= {"model space": model_space, "I-optimal": i_optimal, "blend": blend}
    settings = {"models": "ridge", "noise": 0.0, "rounds": 5, "strategies": named}
    results = active_learning(PAPER_SETS + OTHER_SETS, **settings, **options)
    table = results.excess(10).drop(columns="random")
    rows = results.frame.query("percent == 10").assign(above=lambda f: f["rmse"] - f["full_rmse"])
    above = rows.pivot_table("above", ["data", "run"], "strategy", sort=False)
    rng, notes = np.random.default_rng(0), {}
    for name, runs in above.groupby("data", sort=False):
        draws = rng.integers(len(runs), size=(4000, len(runs)))
        design, random = (
            np.median(runs[c].to_numpy()[draws], axis=1) for c in ("design", "random")
        )
        low, high = np.quantile(design / random, [0.05, 0.95])
        wins = (runs["design"] < runs["random"]).sum()
        notes[name] = {"90% interval": f"{low:.2f} to {high:.2f}", "wins": f"{wins}/{len(runs)}"}
    show("Excess over random's: ridge, 10%", table.join(pd.DataFrame(notes).T))


if __name__ == "__main__":
    folder, *parts = sys.argv[1:]
    for part in parts or ["paper", "strategies"]:
        study = {"paper": paper, "strategies": strategies}[part]
        study(folder=folder, n_jobs=int(os.environ.get("N_JOBS", 1)))
