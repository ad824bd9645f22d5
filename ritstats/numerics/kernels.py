"""How numba kernels are compiled, and how they are shared among threads.

Kernels release the GIL and run on Python threads. numba's own ``parallel=True`` is avoided: its
OpenMP layer ends a process that forks, and its fallback layer ends one that calls it from two
threads, as Dask and ``multiprocessing`` users would.

numba renews a cached kernel only when its own file changes. After editing a helper that kernels
in other files call, delete the ``__pycache__`` beside them.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import extending

from ..threads import count_threads, in_background

intrinsic: Any = extending.intrinsic  # its stubs count the typing context as a caller's argument


def _compiler(**options: Any) -> Any:
    shared: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return numba.njit(**shared, **options)


def kernel(function: Callable[..., Any]) -> Any:
    """Decorate a function that Python calls. Its machine code is kept on disk, if it can be."""
    try:
        return _compiler(cache=True, _nrt=True)(function)
    except RuntimeError:  # numba found no folder that it can write to
        return _compiler(_nrt=True)(function)


helper = _compiler(no_cpython_wrapper=True, forceinline=True, _nrt=False)
"""Decorates a function that only kernels call. It cannot allocate, and counts no references."""

summing_helper = _compiler(
    no_cpython_wrapper=True, forceinline=True, _nrt=False, fastmath={"reassoc"}
)
"""Decorates a helper whose sums may be taken in any order, as SIMD code needs."""

# Waking a thread takes about as long as this many coordinate differences.
_WORK_PER_THREAD = 1_500_000
_LONG_WORK = 5e9  # about a tenth of a second


@intrinsic
def claim(_: Any, counter: Any, amount: Any) -> Any:
    """In a kernel, add to ``counter[0]`` and return its former value. numba has no atomic add."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.atomic_rmw("add", address, args[1], "monotonic")

    return numba.int64(counter, numba.int64), emit


def _most_threads() -> int:
    try:
        numba.threading_layer()
    except ValueError:  # get_num_threads would start the layer, and set_num_threads would have
        return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return numba.get_num_threads()


def in_threads(task: Callable[..., Any], work: float, *args: Any) -> list[Any]:
    """Run ``task(*args, counter)`` on as many threads as ``work`` repays, and list the results.

    The task takes blocks of rows by :func:`claim` on the counter until none is left.
    ``numba.set_num_threads`` and ``NUMBA_NUM_THREADS`` limit the threads further.
    """
    counter = np.zeros(1, np.int64)
    if (count := int(work // _WORK_PER_THREAD)) > 1:
        count = min(count, _most_threads(), count_threads(-1))
    waits = work > _LONG_WORK  # a thread inside a kernel cannot hear Ctrl-C
    others = [in_background(task, *args, counter) for _ in range(count - 1 + waits)]
    try:
        first = others.pop(0).result() if waits else task(*args, counter)
        return [first, *(other.result() for other in others if not other.cancel())]
    finally:
        counter[0] = 2**62  # after an interrupt, no block is left for the others
