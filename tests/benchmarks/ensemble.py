"""Measure EnsembleRegressor and BoostedRegressor beside tuned XGBoost AFT.

Run from the repository's root:

    python -m tests.benchmarks.ensemble [table4] [unseen] [plain] [mmit] [small_samples] [scaling]
        [--mmit-folder FOLDER] [--cache FOLDER]

Every model sees the intervals of the same 80% of the rows, and no true label. ``--cache`` keeps the
peers' predictions between runs. ``--mmit-folder`` holds one folder a data set, each with
features.csv, targets.csv and folds.csv, as at https://github.com/aldro61/mmit-data.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from sklearn.datasets import make_friedman1

import ritstats as rs
from tests.benchmarks.ensemble_peers import penalised_linear, tuned_aft

REPEATS = 5
# None of these had a part in choosing the defaults. Each q is about the range of the labels.
UNSEEN = [("yacht", 60), ("pm10", 5), ("redwine", 5), ("whitewine", 6)]


def score_split(name, q, clipped, repeat, memory):
    split = rs.experiments.paper_split(name, q, clip=clipped, run=repeat)
    X, bounds = np.asarray(split.development.X, float), np.asarray(split.development.intervals)
    X_test, truth = np.asarray(split.test.X, float), split.test.truth
    fit = rs.EnsembleRegressor(n_jobs=1).fit(X, bounds)
    predictions = {
        "ensemble": fit.predict(X_test),
        "its mean": fit.predict_mean(X_test),
        **fit.predict_members(X_test),
        "boosted": rs.BoostedRegressor(n_jobs=1).fit(X, bounds).predict(X_test),
        "AFT": memory.cache(tuned_aft)(X, bounds, X_test),
    }
    if clipped:
        predictions["AFT, told range"] = memory.cache(tuned_aft)(X, bounds, X_test, told_range=True)
    low, high = fit.predict_quantile(X_test, [0.05, 0.95]).T
    errors = {model: rs.metrics.mse(truth, values) for model, values in predictions.items()}
    return errors | {"90% covers": np.mean((low <= truth) & (truth <= high))}


def accuracy(cells, clipped, memory, paper=None, repeats=REPEATS):
    """Mean test MSE by cell, then the ensemble's ratio to each column as a geometric mean."""
    runs = pd.DataFrame(
        {
            (name, q, repeat): score_split(name, q, clipped, repeat, memory)
            for name, q in cells
            for repeat in range(repeats)
        }
    ).T.rename_axis(["data", "q", "repeat"])
    if paper is not None:
        runs["paper's LM"] = paper.loc[runs.index.droplevel("repeat")].to_numpy()
    means = runs.groupby(["data", "q"], sort=False).mean()
    print(means.to_string(float_format="{:.4g}".format))
    print(f"Mean coverage: {runs.pop('90% covers').mean():.3f}")
    ratios = np.exp(np.log(means[runs.columns].rdiv(means["ensemble"], axis=0)).mean())
    by_repeat = np.log(runs.rdiv(runs["ensemble"], axis=0)).groupby("repeat").mean()
    table = pd.DataFrame({"ensemble over it": ratios, "std error": ratios * by_repeat.sem()})
    print(table.T.to_string(float_format="{:.3f}".format), flush=True)


def table4(memory, _):
    paper = rs.experiments.paper_figures(4).query("method == 'lm'").set_index(["data", "q"])["mse"]
    cells = [(name, q) for name, pair in rs.experiments.PAPER_Q.items() for q in pair]
    accuracy(cells, True, memory, paper)


def unseen(memory, _):
    accuracy(UNSEEN, True, memory)


def plain(memory, _):
    """Intervals that are not clipped, so that no model can gain from the range."""
    accuracy([(name, q) for name, (q, _) in rs.experiments.PAPER_Q.items()], False, memory, None, 3)


def mmit(memory, folder):
    """The held-out squared hinge error by each set's own folds, with its standard error."""
    if folder is None:
        print("Skipped: give --mmit-folder.")
        return
    for path in sorted(folder.glob("*/features.csv")):
        X, bounds, folds = (
            pd.read_csv(path.with_name(f"{part}.csv")).to_numpy(float)
            for part in ("features", "targets", "folds")
        )
        errors, misses = [], []
        for test in (folds[:, 0] == fold for fold in np.unique(folds)):
            seen = X[~test], bounds[~test]
            fit = rs.EnsembleRegressor(n_jobs=1).fit(*seen)
            predictions = {
                "ensemble": fit.predict(X[test]),
                "boosted": rs.BoostedRegressor(n_jobs=1).fit(*seen).predict(X[test]),
                "AFT": memory.cache(tuned_aft)(*seen, X[test], judge="hinge"),
                "lasso": memory.cache(penalised_linear)(*seen, X[test]),
            }
            errors.append(
                {k: rs.metrics.lm_squared_loss(bounds[test], p) for k, p in predictions.items()}
            )
            misses.append(
                {k: 1 - rs.metrics.hit_rate(bounds[test], p) for k, p in predictions.items()}
            )
        table = pd.DataFrame(errors).agg(["mean", "sem"]).rename_axis(path.parent.name)
        table.loc["share missed"] = pd.DataFrame(misses).mean()
        print(table.to_string(float_format="{:.4g}".format), flush=True)


def small_samples(*_):
    """The share of new values between the 5% and 95% quantiles, over 100 simulated samples."""
    for n, p, q in [(15, 2, 1), (30, 3, 3), (50, 20, 2), (100, 5, 4)]:
        covered = []
        for generator in np.random.default_rng(1).spawn(100):
            X = generator.normal(size=(n + 500, p))
            y = X[:, 0] + np.sin(X[:, 1]) + generator.normal(size=n + 500)
            target, shares = rs.simulate.intervals(y[:n], q, random_state=generator), {}
            for model in (rs.EnsembleRegressor, rs.BoostedRegressor):
                fit = model(n_jobs=1).fit(X[:n], target)
                low, high = fit.predict_quantile(X[n:], [0.05, 0.95]).T
                shares[model.__name__] = np.mean((low < y[n:]) & (y[n:] < high))
            covered.append(shares)
        table = pd.DataFrame(covered).agg(["mean", "sem"]).rename_axis(f"{n} rows, {p} columns")
        print(table.to_string(float_format="{:.3f}".format), flush=True)


def scaling(*_):
    """Seconds to fit Friedman's function of 10 columns. The first fit also imports and compiles."""
    for n in (100, 100, 1000, 10_000, 40_000):
        X, y = make_friedman1(n, noise=1, random_state=0)
        bounds = np.asarray(rs.simulate.intervals(y, 15, random_state=0))
        times = {}
        for name in ("EnsembleRegressor", "BoostedRegressor", "tuned AFT"):
            start = time.perf_counter()
            if name != "tuned AFT":
                getattr(rs, name)().fit(X, bounds)
            elif n <= 10_000:
                tuned_aft(X, bounds, X[:1])
            else:
                continue
            times[name] = f"{time.perf_counter() - start:.2f} s"
        print(f"{n:>7,} rows: {times}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (table4, unseen, plain, mmit, small_samples, scaling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--mmit-folder", type=Path)
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        print(f"\n{part}", flush=True)
        parts[part](Memory(arguments.cache, verbose=0), arguments.mmit_folder)
