"""Fits to Dask frames: beside the fit in memory, and on more rows than the workers can hold.

    python -m tests.benchmarks.partitions persisted 10000000
    python -m tests.benchmarks.partitions write 100000000 FOLDER      # 82 bytes a row
    python -m tests.benchmarks.partitions parquet 100000000 FOLDER
    python -m tests.benchmarks.partitions local 30000000 FOLDER

The first and the third start two local workers. The last uses Dask's threads.
"""

import pickle
import resource
import sys
from pathlib import Path
from time import perf_counter, process_time

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, wait

import ritstats as rs

N_COLUMNS, PARTITION = 10, 1_000_000
SLOPES = np.linspace(-0.2, 0.25, N_COLUMNS)
EDGES = np.array([0, 5, 10, 15, 25, 35, 50, 75, 100, np.inf])
FORMULA = "interval(lo, hi) ~ " + " + ".join(f"x{j}" for j in range(N_COLUMNS))


def partition(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((N_COLUMNS, PARTITION)).T
    code = np.searchsorted(EDGES, np.exp(3.3 + X @ SLOPES + rng.normal(0, 0.7, PARTITION))) - 1
    frame = pd.DataFrame(X, columns=[f"x{j}" for j in range(N_COLUMNS)])
    return frame.assign(lo=EDGES[code], hi=EDGES[code + 1])


def timed(data, client=None):
    """The fit, its seconds, and the processor seconds of this process and of any workers."""

    def used():
        return process_time() + (sum(client.run(process_time).values()) if client else 0)

    processor, start = used(), perf_counter()
    fit = rs.LikelihoodRegressor(FORMULA, family="lognormal").fit(data)
    return fit, perf_counter() - start, used() - processor


def traffic(fit, repeats):
    """The bytes of one Newton step: pickled each way, and all on the loopback interface."""
    objective, theta = fit._estimate.objective, fit._estimate.theta
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    for _ in range(repeats):
        sums = objective.total(theta)
    sent = (psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before) / repeats
    work = len(cloudpickle.dumps(objective.local.call("total", theta)))
    print(f"a step: {work:,} B to a worker, {len(pickle.dumps(sums)):,} B from a partition")
    print(f"on the network, with the scheduler's own messages: {sent:,.0f} B")


def persisted(client, count):
    frame = dd.from_map(partition, range(count), meta=partition(0)[:0]).persist()
    wait(frame)
    whole = pd.concat(map(partition, range(count)), ignore_index=True)
    for attempt in ("cold", *["warm"] * 3):
        (expected, wall, processor), (found, *ours) = timed(whole), timed(frame, client)
        print(
            f"{attempt}: in memory {wall:.2f} s ({processor:.2f} processor), two workers "
            f"{ours[0]:.2f} s ({ours[1]:.2f}), ratio {ours[0] / wall:.2f} "
            f"({ours[1] / processor:.2f})"
        )
    for name in ("params_", "bse_"):
        print(
            f"{name} differ by {abs(getattr(found, name) / getattr(expected, name) - 1).max():.0e}"
        )
    traffic(found, 3)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def write(count, folder):
    Path(folder).mkdir()
    for j in range(count):
        partition(j).to_parquet(
            f"{folder}/{j}.parquet", compression=None, use_dictionary=["lo", "hi"]
        )


def local(count, folder):
    fit, wall, processor = timed(dd.read_parquet(folder).partitions[:count])
    print(f"{fit.data_facts_['Rows']}: {wall:.0f} s ({processor:.0f} processor)")
    print(f"peak {peak_bytes() / 1e9:.2f} GB")


def parquet(client, count, folder):
    before = set(client.run(lambda dask_worker: dask_worker.id).values())
    fit, wall, processor = timed(dd.read_parquet(folder).partitions[:count], client)
    assert before == set(client.run(lambda dask_worker: dask_worker.id).values())
    print(f"{fit.data_facts_['Rows']}: {wall:.0f} s ({processor:.0f} processor)")
    peaks = [f"{each / 1e9:.2f}" for each in (*client.run(peak_bytes).values(), peak_bytes())]
    print(f"peak GB of the workers, then of the client with the scheduler: {', '.join(peaks)}")
    z = (fit.params_ - np.append(3.3, SLOPES)) / fit.bse_
    print(f"largest distance from the truth: {z.abs().max():.2f} standard errors")
    traffic(fit, 1)


if __name__ == "__main__":
    job, n_rows, *rest = sys.argv[1:]
    if job in ("write", "local"):
        sys.exit({"write": write, "local": local}[job](int(n_rows) // PARTITION, *rest))
    options = dict.fromkeys(["dashboard_address", "worker_dashboard_address"], "127.0.0.1:0")
    options["host"] = "127.0.0.1"
    limit = "2GB" if job == "parquet" else None
    with Client(n_workers=2, threads_per_worker=1, memory_limit=limit, **options) as cluster:
        {"persisted": persisted, "parquet": parquet}[job](cluster, int(n_rows) // PARTITION, *rest)
