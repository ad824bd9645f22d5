"""The processor time of each default fit while other processes keep every core busy.

    python tests/benchmarks/busy_machine.py [--already-busy] [FIT ...]

After a warm-up, each fit is timed with the default threads and held to one, by the median of three.
"""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import ritstats as rs

ROWS = {
    "LikelihoodRegressor": 300_000,
    "LinearRegressor": 100_000,
    "SemiparametricRegressor": 50_000,
    "BayesianRegressor": 2_000,
    "TreeRegressor": 10_000,
    "ForestRegressor": 5_000,
    "BoostedRegressor": 30_000,
    "EnsembleRegressor": 2_000,
    "NeuralRegressor": 3_000,
    "select": 20_000,
    "query": 10_000,
}


def sample(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=n)
    return X, rs.simulate.intervals(y, 2, random_state=0)


def run(name, X, y, alone=False):
    if name == "select":
        return rs.active.select(X, 50)
    if name == "query":
        learner = rs.active.ActiveLearner(rs.LinearRegressor(), X, random_state=0)
        return learner.teach(range(1000), y[:1000]).query(25)
    model = getattr(rs, name)()
    if alone and "n_jobs" in model.get_params():
        model.set_params(n_jobs=1)
    return model.fit(X, y)


def seconds(task):
    times = []
    for _ in range(3):
        began = time.process_time()
        task()
        time.sleep(0.3)  # threads that spin go on doing so after the call
        times.append(time.process_time() - began)
    return np.median(times)


if __name__ == "__main__":
    with ExitStack() as stack:
        for _ in range(0 if "--already-busy" in sys.argv else os.cpu_count()):
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        for name in [each for each in sys.argv[1:] if each in ROWS] or ROWS:
            task = partial(run, name, *sample(ROWS[name]))
            task()
            with threadpool_limits(1):
                os.environ["OMP_NUM_THREADS"] = "1"
                alone = seconds(partial(task, alone=True))
                del os.environ["OMP_NUM_THREADS"]
            ratio = seconds(task) / alone
            print(f"{name}, {ROWS[name]:,} rows: {alone:.2f} s, then {ratio:.2f}x", flush=True)
