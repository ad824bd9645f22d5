"""Time ``rs.active.select`` beside its peers, in one run.

    python -m tests.benchmarks.active [swaps] [large] [wide] [greedy] [exact] [pmed] [gap]
                                      [memory] [million] [cold]

Needs kmedoids and apricot-select, and for ``exact`` and ``pmed`` the folder of reference data
beside the repository. Every tool is warmed first, and a short call is the least of several.

FasterPAM gets the best of its settings. The one that matters most: it reads columns,
so it is about five times faster on the transposed matrix. "plain" is the call without that.
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from scipy.stats import zscore

from ritstats.active import select
from tests.active.plain import distances, read_pmed, textbook_milp
from tests.conftest import SHARED_DATA


def timed(call, budget=1.0):
    """The least time in as many calls as fit the budget, and the result."""
    times = []
    while sum(times) < budget and len(times) < 9:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def make(kind, n, d=11):
    rng = np.random.default_rng(n + d)
    X = rng.normal(size=(n, d))
    if kind == "mixture":  # twenty unequal groups of correlated, skewed columns
        group = rng.choice(20, n, p=rng.dirichlet(np.ones(20)))
        X = (X * 0.8 ** np.arange(d)) @ rng.normal(size=(d, d)) + rng.normal(size=(20, d))[group]
        X[:, ::3] = np.exp(zscore(X[:, ::3]) / 2)
    elif kind == "embedding":
        X = X + rng.normal(size=(n, 24)) @ rng.normal(size=(24, d)) / 3
    return zscore(X)


def against_fasterpam(kind, n, d, ks):
    import kmedoids

    X = make(kind, n, d)
    matrix_time, D = timed(lambda: distances(X), 0.3)
    cast_time, single = timed(lambda: D.astype(np.float32), 0.1)
    for k in ks:
        ours, found = timed(lambda k=k: select(X, k, method="local_search"))

        def peer(matrix, threads, k=k):
            return timed(lambda: kmedoids.fasterpam(matrix, k, random_state=0, n_cpu=threads), 0.4)

        times = [cast_time + peer(single.T, threads)[0] for threads in (1, os.cpu_count())]
        double, result = peer(D.T, 1)
        best = matrix_time + min(double, *times)
        plain = f"{(matrix_time + peer(D, -1)[0]) / ours:.0f}x" if n <= 5000 else "not run"
        print(
            f"{kind} {n} x {d}, k={k}: {ours:.3f} s, peer {best:.3f} s, {best / ours:.1f}x "
            f"(plain {plain}), cost {100 * (found.cost / result.loss - 1):+.2f}%"
        )


def swaps():
    for n in (3000, 8000):
        for kind in ("normal", "mixture"):
            against_fasterpam(kind, n, 11, [n // 100, n // 20, n // 5])


def large():
    for kind in ("normal", "mixture"):
        against_fasterpam(kind, 20_000, 11, [200, 4000])


def wide():
    against_fasterpam("embedding", 5000, 384, [50, 1000])


def greedy():
    from apricot import FacilityLocationSelection

    def peer(X, k):
        similarity = distances(X)
        np.subtract(similarity.max(), similarity, out=similarity)
        return FacilityLocationSelection(k, "precomputed", optimizer="lazy").fit(similarity).ranking

    fixed, _ = timed(lambda: peer(make("normal", 50), 2), 8)  # it compiles on every call
    for n, k in [(3000, 30), (3000, 600), (10_000, 100)]:
        X = make("mixture", n)
        ours, found = timed(lambda X=X, k=k: select(X, k, method="greedy"))
        theirs, rows = timed(lambda X=X, k=k: peer(X, k))
        change = found.cost / cdist(X, X[rows], "cityblock").min(axis=1).sum() - 1
        print(
            f"greedy {n}, k={k}: {ours:.3f} s, peer {theirs:.2f} s, "
            f"{theirs / ours:.0f}x ({(theirs - fixed) / ours:.0f}x without its compiling), "
            f"cost {change:+.2%}"
        )


def exact(ks=(10, 35, 140)):
    """700 unlabelled rows of Concrete and 10 labelled ones. Both sides count processor time."""
    concrete = zscore(pd.read_csv(SHARED_DATA / "tabular/concrete.csv").to_numpy()[:, :-1])
    select(concrete[:710], 140, range(10), "exact")
    for k in ks:
        seconds = []
        for split in range(10, 15):
            X = concrete[np.random.default_rng(split).permutation(len(concrete))[:710]]
            start = time.process_time()
            found = select(X, k, range(10), "exact", standardize=False, time_limit=None)
            middle = time.process_time()
            optimum = textbook_milp(distances(X), k, range(10))
            seconds.append((middle - start, time.process_time() - middle))
            assert found.optimal
            assert abs(found.cost / optimum - 1) < 1e-7
        ours, theirs = np.array(seconds).T
        print(
            f"exact k={k}: {ours.round(2)} s, peer {theirs.round(1)} s, {(theirs / ours).round()}x"
        )


def pmed():
    seconds = {}
    for number, optimum in enumerate(pd.read_csv(SHARED_DATA / "pmed/optima.csv").optimum, 1):
        D, k = read_pmed(SHARED_DATA / f"pmed/pmed{number}.txt")
        seconds[number], found = timed(
            lambda D=D, k=k: select(D, k, None, "exact", metric="precomputed"), 0.1
        )
        assert found.optimal
        assert found.cost == optimum
    slowest = max(seconds, key=seconds.get)
    print(
        f"pmed: 40 proved in {sum(seconds.values()):.1f} s; "
        f"pmed{slowest} took {seconds[slowest]:.2f} s"
    )


def gap():
    for kind in ("normal", "mixture"):
        X = make(kind, 20_000)
        plain, _ = timed(lambda X=X: select(X, 200, range(200)), 2)
        certified, found = timed(lambda X=X: select(X, 200, range(200), certify=True), 2)
        print(
            f"gap {kind}: {found.gap:.2%} in {certified:.2f} s, "
            f"{certified / plain:.2f} times {plain:.2f} s"
        )


def in_new_process(code, **environment):
    setup = "import time, numpy as np, ritstats as rs; rng = np.random.default_rng(0)\n"
    subprocess.run([sys.executable, "-c", setup + code], check=True, env=os.environ | environment)


def memory():
    for d, k in [(11, 1000), (2, 5)]:
        in_new_process(f"""
start = time.perf_counter()
found = rs.active.select(rng.normal(size=(100_000, {d})), {k})
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
seconds = time.perf_counter() - start
print(f"100,000 x {d}, k={k}: {{seconds:.1f}} s, {{peak:.0f}} MB, {{found.sampled = }}")
""")


def million():
    from sklearn.cluster import MiniBatchKMeans
    from sklearn.metrics import pairwise_distances_argmin

    from ritstats.active import BipartiteGraph

    def peer(X):
        X = X.astype(np.float32)  # with larger batches, a third faster than its defaults
        fit = MiniBatchKMeans(1000, batch_size=16384, compute_labels=False, random_state=0).fit(X)
        return pairwise_distances_argmin(fit.cluster_centers_, X)

    peer(make("normal", 3000))
    for kind in ("normal", "mixture"):
        X = make(kind, 1_000_000)
        (ours, found), (theirs, rows) = (
            timed(lambda X=X: select(X, 1000)),
            timed(lambda X=X: peer(X)),
        )
        change = found.cost / BipartiteGraph(X, rows).total - 1
        print(
            f"million {kind}: {ours:.1f} s, peer {theirs:.1f} s, "
            f"{ours / theirs:.2f} times, cost {change:+.2%}"
        )


def cold():
    with tempfile.TemporaryDirectory() as cache:
        for state in ("nothing compiled", "kernels cached"):
            in_new_process(
                f"""
start = time.perf_counter()
select = rs.active.select
times = [time.perf_counter()]
for n in (3000, 200):
    select(rng.normal(size=(n, 11)), n // 20)
    times.append(time.perf_counter())
print("{state}: import, first local search, first proof:", np.diff([start, *times]).round(2))
""",
                NUMBA_CACHE_DIR=cache,
            )


if __name__ == "__main__":
    parts = [swaps, large, wide, greedy, exact, pmed, gap, memory, million, cold]
    select(make("normal", 3000), 100, certify=True)
    select(make("normal", 3000), 100, sample_size=500)
    for part in parts:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
