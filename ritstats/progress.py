"""What a long job shows while it runs, after its first two seconds.

A terminal or notebook gets a bar that vanishes when the job ends. A log gets a plain line every
half minute.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event, RLock, Thread
from time import monotonic
from typing import Any, ClassVar, TypeVar
from weakref import WeakSet

# Not tqdm.auto, which warns in a notebook that lacks ipywidgets.
from tqdm import tqdm

Item = TypeVar("Item")
_DELAY = 2.0  # seconds
_BETWEEN_LINES = 30.0


def progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    """A bar over the steps of a job."""
    return _Bar(items, desc=label, delay=_DELAY)


def progress_bar(total: int, label: str) -> tqdm:
    """A bar for a job that reports its work by ``update``, in whole units or in parts."""
    layout = "{l_bar}{bar}| {n:.1f}/{total_fmt} [{elapsed}<{remaining}]"
    return _Bar(total=total, desc=label, delay=_DELAY, bar_format=layout)


@contextmanager
def working(label: str, may_be_long: bool = True) -> Iterator[None]:
    """A clock for a job whose steps cannot be counted. It costs a thread, so small jobs skip it."""
    done, start = Event(), monotonic()

    def tick() -> None:
        if not done.wait(_DELAY):
            with _Bar(bar_format="{desc}") as line:
                while not done.is_set():
                    line.set_description_str(f"{label}: {monotonic() - start:.0f} s")
                    done.wait(1)

    clock = Thread(target=tick, daemon=True)
    if may_be_long:
        clock.start()
    try:
        yield
    finally:
        done.set()
        if may_be_long:
            clock.join()


def is_interactive() -> bool:
    """Whether standard error is a terminal or a notebook, where a line can be redrawn."""
    in_notebook = any(kind.__module__.startswith("ipykernel") for kind in type(sys.stderr).__mro__)
    return in_notebook or (hasattr(sys.stderr, "isatty") and sys.stderr.isatty())


class _Log:
    """A stream that turns the redrawn line into an occasional whole one, for all jobs together."""

    next_line = -float("inf")

    def write(self, text: str) -> None:
        if (line := text.strip()) and monotonic() >= self.next_line and sys.stderr:
            self.next_line = monotonic() + _BETWEEN_LINES
            print(line, file=sys.stderr, flush=True)


_LOG = _Log()


class _Bar(tqdm):
    monitor_interval = 0  # tqdm would leave a thread running
    _instances: ClassVar[WeakSet] = WeakSet()  # tqdm's own are guarded by its own lock

    def __init__(self, items: Any = None, **options: Any) -> None:
        if not is_interactive():
            layout = _without_bar(options.get("bar_format"))
            # A width of 0 leaves out tqdm's own bar, but would also override a layout.
            options.update(file=_LOG, ncols=None if layout else 0, bar_format=layout)
        # Nested bars share one line, since a notebook cannot move the cursor up.
        super().__init__(items, leave=False, position=0, miniters=0, **options)

    def update(self, n: float = 1) -> None:
        super().update(min(n, self.total - self.n) if self.total else n)  # parts can sum to more


def _without_bar(layout: str | None) -> str | None:
    return layout and layout.replace("{l_bar}{bar}|", "{desc}:")


_Bar.set_lock(RLock())  # tqdm's own lock would fix the start method of multiprocessing
