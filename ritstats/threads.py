"""The package's threads. NumPy, JAX and the numba kernels release the GIL while they work."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock
from typing import Any

from joblib import effective_n_jobs
from threadpoolctl import ThreadpoolController

_FEWEST_CELLS = 4_000_000  # smaller fits end too soon for threads to repay their waiting
_shared_map: ContextVar[Callable | None] = ContextVar("shared_map", default=None)
_borrowed = Lock()  # two fits that both restored the limit could leave it at 1


def _new_pool(n_jobs: int | None) -> Executor:
    return ThreadPoolExecutor(effective_n_jobs(n_jobs), thread_name_prefix="ritstats")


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


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def parallel_map(cells: int) -> Iterator[Callable]:
    """A ``map`` on as many threads as BLAS is allowed, with BLAS held to one meanwhile.

    BLAS gains little from threads on thin matrices, and its idle ones spin. ``cells`` is the size
    of the design. Nested calls share the outermost pool.
    """
    if (shared := _shared_map.get()) is not None:
        yield shared
        return
    count = min((library.num_threads for library in _blas().lib_controllers), default=1)
    if count == 1 or not _borrowed.acquire(blocking=False):
        yield map
        return
    try:
        with _blas().limit(limits=1), thread_pool(count) as pool:
            apply: Callable = pool.map if cells > _FEWEST_CELLS else map
            _shared_map.set(apply)
            yield apply
    finally:
        _shared_map.set(None)
        _borrowed.release()
