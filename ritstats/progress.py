"""What a long job shows while it runs: nothing for two seconds, and nothing once it has ended."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
_DELAY = 2.0  # seconds


def progress(items: Iterable[Item], label: str) -> Iterable[Item]:
    """A bar over the steps of a job."""
    # Not tqdm.auto, which warns in a notebook that lacks ipywidgets. Nested bars share one line,
    # since a notebook cannot move the cursor up.
    return tqdm(items, desc=label, delay=_DELAY, leave=False, position=0)


@contextmanager
def working(label: str, may_be_long: bool = True) -> Iterator[None]:
    """A clock for a job whose steps cannot be counted. It costs a thread, so small jobs skip it."""
    done, start = Event(), monotonic()

    def tick() -> None:
        if not done.wait(_DELAY):
            with tqdm(leave=False, position=0, bar_format="{desc}") as line:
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


def progress_bar(total: int, label: str) -> tqdm:
    """A bar for a job that reports its work by ``update``, in whole units or in parts."""
    layout = "{l_bar}{bar}| {n:.1f}/{total_fmt} [{elapsed}<{remaining}]"
    return _Bar(
        total=total,
        desc=label,
        delay=_DELAY,
        leave=False,
        position=0,
        bar_format=layout,
        miniters=0,
    )


class _Bar(tqdm):
    def update(self, n: float = 1) -> None:
        super().update(min(n, self.total - self.n))  # parts can sum to more by rounding
