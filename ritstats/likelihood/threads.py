"""Threads for chunks of rows. NumPy releases the interpreter while it works on each."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

_FEWEST_CELLS = 4_000_000  # smaller fits end too soon for threads to repay their waiting
_shared_map: ContextVar[Callable | None] = ContextVar("shared_map", default=None)
_borrowed = Lock()  # two fits that both restored the limit could leave it at 1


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
        with _blas().limit(limits=1), ThreadPoolExecutor(count) as pool:
            apply: Callable = pool.map if cells > _FEWEST_CELLS else map
            _shared_map.set(apply)
            yield apply
    finally:
        _shared_map.set(None)
        _borrowed.release()
