"""The compiled kernels run on a read-only installation, and leave the process as it was."""

import os
import subprocess
import sys

import pytest

from ritstats.numerics.kernels import kernel


def test_a_kernel_needs_no_folder_for_its_cache():
    exec("def double(x): return 2 * x", names := {})  # numba has nowhere to keep this one
    assert kernel(names["double"])(2) == 4


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_select_starts_no_openmp_and_leaves_multiprocessing_alone():
    script = """
import multiprocessing, os, numba, numpy as np, pytest, ritstats as rs
from ritstats.numerics.kernels import in_threads
from ritstats.progress import progress
X = np.random.default_rng(0).normal(size=(1500, 3))
cost = rs.active.select(X, 5, method="greedy").cost
list(progress(range(3), "Steps"))
assert multiprocessing.get_start_method(allow_none=True) is None
with pytest.raises(ValueError, match="not initialized"):
    numba.threading_layer()
if not os.fork():
    os._exit(int(rs.active.select(X, 5, method="greedy").cost != cost))
assert os.wait()[1] == 0
numba.set_num_threads(1)
assert len(in_threads(lambda counter: __import__("time").sleep(0.05), 1e8)) == 1
"""
    environment = os.environ | {"NUMBA_NUM_THREADS": "2"}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment, timeout=300)
