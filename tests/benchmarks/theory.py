"""Time rs.theory, and print the studies that the docs quote.

Run from the repository's root:

    python -m tests.benchmarks.theory [memory] [verify] [diagnose] [bound] [consistency]
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter

import numpy as np

import ritstats as rs
from tests.theory.test_diagnosis import WRITINGS, draw


def run(*arguments, **environment):
    """Run Python anew, and describe its wall time, CPU time and peak memory."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "env": os.environ | environment | {"TQDM_DISABLE": "1"}}
    _, status, used = os.wait4(subprocess.Popen([sys.executable, *arguments], **quiet).pid, 0)
    assert status == 0, arguments
    wall, cpu = time.perf_counter() - start, used.ru_utime + used.ru_stime
    return f"{wall:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB"


def verify():
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first run after installing", "later runs"):
            print(f"command, {name}:", run("-m", "ritstats.theory", NUMBA_CACHE_DIR=cache))
        os.environ["NUMBA_CACHE_DIR"] = cache
        rs.theory.verify(n_draws=5000, n_repeats=3)
        start = time.perf_counter()
        frame = rs.theory.verify()
    print(f"verify(), warm: {time.perf_counter() - start:.1f} s")
    chances = frame[frame.quantity.str.contains(r"P\(|mass") | (frame.claim == "Theorem 4.1")]
    print(f"largest standard error of a probability: {chances.std_error.max():.5f}")


def memory():
    for name in ("ambiguity_degree", "theorem_3_1"):
        for n_draws in ("1e6", "1e8"):
            code = f"import ritstats as rs; assert rs.theory.{name}(n_draws={n_draws}).passed"
            print(f"{name}, {n_draws} draws:", run("-c", code))


def diagnose():
    for kind in ("random", "clipped", "brackets"):
        for name, write in WRITINGS.items():
            samples = (write(np.asarray(draw(kind, seed))) for seed in range(1000))
            print(f"{kind}, {name}:", dict(Counter(rs.theory.diagnose(s).kind for s in samples)))
    large = draw("random", 0, n=1_000_000)
    start = time.process_time()
    print(rs.theory.diagnose(large).kind, f"at 1,000,000 rows: {time.process_time() - start:.2f} s")


def bound():
    print(rs.theory.bound_study().to_string(float_format="{:.3g}".format))
    print(rs.theory.bound_study(q=30, noise=0).to_string(float_format="{:.3g}".format))


def consistency():
    start = time.process_time()
    study = rs.theory.consistency_study()
    print(study[study.n == study.n.max()].round(4).to_string())
    print(f"{time.process_time() - start:.0f} s of CPU")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, verify, diagnose, bound, consistency)}
    # Always in this order: a child's peak memory counts this process's, which later parts raise.
    for name in sorted(sys.argv[1:] or parts, key=list(parts).index):
        parts[name]()
