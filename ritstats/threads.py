"""The package's one policy for threads.

Work is shared among Python threads, which sleep while they wait; NumPy, JAX and the numba kernels
release the GIL. The threads of BLAS and OpenMP spin instead, which on a busy machine costs many
times the work itself. So a fit holds BLAS to one thread, and gives OpenMP only the idle cores.
"""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from multiprocessing import current_process
from threading import Lock
from typing import Any

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

_FEWEST_CELLS = 4_000_000  # smaller fits end too soon for threads to repay their waiting
_PROBE_SECONDS = 0.03  # several of the scheduler's slices
_PROBE_LASTS = 2.0
_shared_map: ContextVar[Callable | None] = ContextVar("shared_map", default=None)


def count_threads(n_jobs: int | None) -> int:
    """``n_jobs`` as a count. -1 is the cores that affinity, quotas and OMP_NUM_THREADS allow."""
    if current_process().daemon:  # a worker of the user's pool, whose others have the other cores
        return max(n_jobs or 1, 1)
    count, limit = effective_n_jobs(n_jobs), os.environ.get("OMP_NUM_THREADS", "")
    is_relative = n_jobs is not None and n_jobs < 0
    return min(count, int(limit) or count) if is_relative and limit.isdecimal() else count


def _new_pool(n_jobs: int | None) -> Executor:
    return ThreadPoolExecutor(count_threads(n_jobs), thread_name_prefix="ritstats")


@contextmanager
def thread_pool(n_jobs: int | None) -> Iterator[Executor]:
    """Threads for one job; -1 is every core. An error or Ctrl-C cancels the tasks still waiting."""
    pool = _new_pool(n_jobs)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@cache
def _lasting_pool(process: int) -> Executor:
    """One set of threads per process, since a forked child inherits none of its parent's."""
    return _new_pool(os.cpu_count())


def in_background(task: Callable[..., Any], *args: Any) -> Future:
    """Start ``task(*args)`` on a lasting thread, for work too short to repay starting one."""
    return _lasting_pool(os.getpid()).submit(task, *args)


class IdleCores:
    """How many of ``most`` threads would each get a core to itself, measured every few seconds.

    A load average would miss quotas and affinity, and in a container it is the host's.
    """

    def __init__(self, most: int) -> None:
        self.most, self.count, self.due = most, most, 0.0

    def __call__(self) -> int:
        if self.most > 1 and (now := time.monotonic()) > self.due:
            with thread_pool(self.most) as pool:
                given = pool.map(_work_until, [now + _PROBE_SECONDS] * self.most)
                obtained = sum(given) / _PROBE_SECONDS
            self.count = min(max(int(obtained + 0.15 * self.most), 1), self.most)
            self.due = now + _PROBE_LASTS
        return self.count


def _work_until(end: float) -> float:
    """The processor time that this thread is given. Hashing releases the GIL."""
    began, block = time.thread_time(), bytes(2**19)
    while time.monotonic() < end:
        hashlib.sha256(block)
    return time.thread_time() - began


@cache
def _blas() -> ThreadpoolController:
    import_module("scipy.linalg")  # it has a BLAS of its own
    return ThreadpoolController().select(user_api="blas")


class _BlasHold:
    """The limit belongs to the process, so the last of several fits to end restores it."""

    lock, limit, holders, allowed = Lock(), ExitStack(), 0, 1


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold BLAS to one thread, and yield the number that it was allowed before."""
    hold = _BlasHold
    with hold.lock:
        if not hold.holders:
            # Not the least: a solver may bring a BLAS that was built without threads.
            hold.allowed = max((each.num_threads for each in _blas().lib_controllers), default=1)
            if hold.allowed > 1:
                hold.limit.enter_context(_blas().limit(limits=1))
        hold.holders += 1
    try:
        yield hold.allowed
    finally:
        with hold.lock:
            hold.holders -= 1
            if not hold.holders:
                hold.limit.close()


@contextmanager
def parallel_map(cells: int) -> Iterator[Callable]:
    """A ``map`` on as many threads as BLAS is allowed, with BLAS held to one meanwhile.

    ``cells`` is the size of the design. Nested calls share the outermost pool.
    """
    if (shared := _shared_map.get()) is not None:
        yield shared
        return
    with one_blas_thread() as allowed, ExitStack() as stack:
        # A Dask worker allows BLAS one thread, and joblib would warn if it were asked there.
        count = min(allowed, count_threads(-1)) if allowed > 1 and cells > _FEWEST_CELLS else 1
        apply: Callable = stack.enter_context(thread_pool(count)).map if count > 1 else map
        token = _shared_map.set(apply)
        try:
            yield apply
        finally:
            _shared_map.reset(token)
