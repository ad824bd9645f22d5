"""Which rows train and validate each model, and in what batches."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

import jax
import numpy as np

from ...arrays import Floats, Positions
from ...threads import thread_pool
from ..backbone import PyTree, Source
from .steps import batch_limits

Item = TypeVar("Item")

_AHEAD = 2
_BATCHES_SORTED_TOGETHER = 32


@dataclass(frozen=True)
class Split:
    """Each row's weight in one model's training and in its validation; 0 leaves it out."""

    train: Floats
    validation: Floats


def power_of_two(least: int) -> int:
    """The first one that is at least ``least``."""
    return 1 << (int(least) - 1).bit_length()


def cut(
    rows: Positions,
    n_steps: int,
    lengths: np.ndarray | None,
    generator: np.random.Generator | None = None,
) -> list[Positions]:
    """``rows`` in ``n_steps`` batches. With a generator, sorting by length leaves them random."""
    limits = [batch_limits(len(rows), n_steps, step) for step in range(n_steps)]
    if lengths is not None:
        pool = np.repeat(np.arange(n_steps) // _BATCHES_SORTED_TOGETHER, [n for _, n in limits])
        rows = rows[np.lexsort([lengths[rows], pool * (generator is not None)])]
        if generator is not None:
            generator.shuffle(limits)
    return [rows[first : first + size] for first, size in limits]


def deal(
    rows: Positions, n_steps: int, lengths: np.ndarray, generator: np.random.Generator | None = None
) -> list[Positions]:
    """``rows`` in batches with like sums of lengths. The longest row left joins the lightest."""
    rows, totals = rows[np.argsort(-lengths[rows], kind="stable")], np.zeros(n_steps)
    hands = np.full((-(-len(rows) // max(n_steps, 1)), n_steps), -1)
    for number, hand in enumerate(hands):
        dealt = rows[number * n_steps :][:n_steps]
        takers = np.argsort(totals, kind="stable")[: len(dealt)]
        hand[takers] = dealt
        totals[takers] += lengths[dealt]
    batches = hands.T if generator is None else generator.permutation(hands.T)
    return [batch[batch >= 0] for batch in batches]


def fill(rows: Positions, size: int) -> Positions:
    """A batch brought up to its fixed size by repeating its rows."""
    return np.resize(rows, size)


def describe_row(source: Source) -> PyTree:
    """The shapes and types of a batch of one row."""
    row = source.load(np.zeros(1, np.intp))
    held_as = jax.dtypes.canonicalize_dtype  # float64 reaches a network as float32
    return jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, held_as(leaf.dtype)), row)


def prefetch(load: Callable[[Any], Item], requests: Iterable[Any]) -> Iterator[Item]:
    """``map(load, requests)``, working a fixed few items ahead on another thread."""
    waiting: deque[Future[Item]] = deque()
    with thread_pool(1) as pool:
        for request in requests:
            waiting.append(pool.submit(load, request))
            if len(waiting) > _AHEAD:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class JoinedSource(Source):
    """The rows of one source, then those of another. No batch may draw on both unless resident."""

    def __init__(self, first: Source, second: Source) -> None:
        self.first, self.second = first, second
        self.resident, self.packs = first.resident and second.resident, first.packs
        if first.lengths is not None and second.lengths is not None:
            self.lengths = np.concatenate([first.lengths, second.lengths])
        elif jax.tree.map(np.shape, describe_row(first)) != jax.tree.map(
            np.shape, describe_row(second)
        ):
            raise ValueError("The inputs in validation_data have another shape than those in X.")

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def load(self, rows: Positions) -> PyTree:
        later = rows >= len(self.first)
        if not later.any():
            return self.first.load(rows)
        second = self.second.load(rows[later] - len(self.first))
        if later.all():
            return second
        back = np.argsort(np.argsort(later, kind="stable"))
        first = self.first.load(rows[~later])
        return jax.tree.map(lambda a, b: np.concatenate([a, b])[back], first, second)

    def load_batches(self, rows: Positions, n_devices: int) -> PyTree:
        if (rows < len(self.first)).all():
            return self.first.load_batches(rows, n_devices)
        return self.second.load_batches(rows - len(self.first), n_devices)
