"""The two ways in which data reach the steps: from the device, or streamed batch by batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod
from typing import Any

import jax
import numpy as np

from ...arrays import Floats, Positions
from ..backbone import Mode, Network, PyTree, Source, call
from ..random_keys import as_key
from . import steps
from .batches import cut, deal, describe_row, fill, power_of_two, prefetch
from .devices import Placement
from .steps import Batch, Controls, Program, Progress, Walk

_ROWS_A_CALL = 2**18
# Work is rows times weights. On a processor, the first is some 50 ms and the second about 2 s.
_WORK_A_CALL, _LONGEST_EPOCH = 5e8, 3e10
_ACCELERATOR_GAIN = 100
_HEAVIEST = 4  # the most weight at one visit to a row, in mean weights


@dataclass(frozen=True)
class Part:
    """The rows that train one model, or that validate it, with weights by row number."""

    rows: Positions
    weight: np.ndarray

    @classmethod
    def of(cls, weight: Floats, visits: Positions, total: float) -> "Part":
        """Each row comes ``visits`` times, and the weights of all visits sum to ``total``."""
        rows = np.repeat(np.arange(len(weight)), visits)
        share = weight * (total / weight.sum() if len(rows) else 0) / np.maximum(visits, 1)
        return cls(rows, share.astype(np.float32))


def count_visits(weight: Floats) -> Positions:
    """How often an epoch trains on each row. It grows by a quarter at most.

    A heavy row's weight is shared among several visits. In one batch, the clipping of the gradient
    would take most of it away.
    """
    return np.ceil(weight / (_HEAVIEST * weight[weight > 0].mean())).astype(np.intp)


@dataclass
class Group:
    """Models that take their steps together, with all that says how far they have come."""

    progress: Progress
    controls: Controls
    parts: list[tuple[Part, Part]]
    generators: list[np.random.Generator]
    history: list[np.ndarray] = field(default_factory=list)  # each of shape (epochs, models, 2)

    @property
    def epoch(self) -> int:
        return sum(map(len, self.history))


@dataclass
class Loader:
    """Streams batches from the host, a few ahead of the step that is running."""

    program: Program
    placement: Placement
    source: Source
    targets: np.ndarray
    n_steps: tuple[int, int]  # of training and of validation, in an epoch

    def advance(self, group: Group, most_epochs: int, tick: Callable[[float], object]) -> None:
        """Train for at least one epoch. ``tick`` hears of each part of an epoch that is done."""
        lengths: Any = self.source.lengths
        divide = deal if self.source.packs else cut
        training = [
            divide(
                shuffled(part.rows, 1, self.n_steps[0], generator),
                self.n_steps[0],
                lengths,
                generator,
            )
            for (part, _), generator in zip(group.parts, group.generators, strict=True)
        ]
        validation = [divide(part.rows, self.n_steps[1], lengths) for _, part in group.parts]
        for side, (work, batches) in enumerate(
            [(steps.train, training), (steps.validate, validation)]
        ):
            parts = [both[side] for both in group.parts]
            requests = ((parts, rows) for rows in zip(*batches, strict=True))
            for batch in prefetch(lambda request: self._load(*request), requests):
                # Waiting for the step before keeps batches from piling up on the device.
                group.progress.step.block_until_ready()
                group.progress = work(self.program, group.progress, group.controls, batch)
                tick((1 - side) / self.n_steps[0])
        group.progress, losses = steps.close(group.progress, group.controls)
        group.history.append(np.asarray(losses)[None])

    def _load(self, parts: list[Part], batches: tuple[Positions, ...]) -> Batch:
        size = self.program.batch_size
        pairs = list(zip(parts, batches, strict=True))
        rows = np.stack([fill(own if len(own) else part.rows, size) for part, own in pairs])
        weight = np.stack([np.pad(part.weight[own], (0, size - len(own))) for part, own in pairs])
        inputs = self.source.load_batches(rows, len(self.placement.devices))
        return self.placement.put_rows(Batch(inputs, self.targets[rows], weight))


@dataclass
class ResidentLoader(Loader):
    """Keeps the data on the device, and runs many epochs in one compiled call."""

    epochs_a_call: int = 1

    def __post_init__(self) -> None:
        data = self.source.load(np.arange(len(self.source))), self.targets
        row_bytes = sum(leaf[0].nbytes for leaf in jax.tree.leaves(data))
        self.capacity = _capacity(len(self.source), row_bytes)
        self.data = self.placement.put(jax.tree.map(lambda x: _padded(x, self.capacity), data))

    def advance(self, group: Group, most_epochs: int, tick: Callable[[float], object]) -> None:
        training, validation = zip(*group.parts, strict=True)
        longest = max(len(part.rows) for part in training)
        room = max(self.capacity + self.capacity // _HEAVIEST, _ROWS_A_CALL)
        n_epochs = min(most_epochs, self.epochs_a_call, room // longest)
        size = self.program.batch_size
        orders = [
            shuffled(part.rows, n_epochs, self.n_steps[0], generator)
            for part, generator in zip(training, group.generators, strict=True)
        ]
        walks = (
            self._walk(training, orders, room + size),
            self._walk(validation, [part.rows for part in validation], self.capacity + size),
        )
        counts = np.array([n_epochs, *self.n_steps], np.int32)
        group.progress, losses = steps.run_epochs(
            self.program, group.progress, group.controls, self.data, walks, counts
        )
        n_run = np.asarray(group.progress.epoch).max() - group.epoch
        group.history.append(np.array(np.asarray(losses)[:n_run]))
        tick(n_run)

    def _walk(self, parts: tuple[Part, ...], orders: list[np.ndarray], length: int) -> Walk:
        rows = np.empty((len(parts), length), np.int32)
        for own, order in zip(rows, orders, strict=True):
            # The last batch reads on past the end, where it must find rows of the same part.
            own[: len(order)], own[len(order) :] = order, order[0] if len(order) else 0
        n_rows = np.array([len(part.rows) for part in parts], np.int32)
        return Walk(rows, n_rows, np.stack([_padded(p.weight, self.capacity) for p in parts]))


def choose_loader(
    program: Program,
    placement: Placement,
    source: Source,
    targets: np.ndarray,
    n_steps: tuple[int, int],
    start: tuple[Network, PyTree],
) -> Loader:
    """Whole epochs where the data fit, unless a CPU would be slow or keep Ctrl-C waiting."""
    given = program, placement, source, targets, n_steps
    if not source.resident:
        return Loader(*given)
    weights = sum(prod(shape) for shape in program.layout.shapes if shape is not None)
    work = n_steps[0] * program.batch_size * weights
    if placement.on_cpu and (work > _LONGEST_EPOCH or _convolves(start, describe_row(source))):
        return Loader(*given)
    affordable = _WORK_A_CALL * (1 if placement.on_cpu else _ACCELERATOR_GAIN) / work
    n_epochs = min(affordable, _ROWS_A_CALL / len(source), steps.MOST_EPOCHS_A_CALL)
    return ResidentLoader(*given, max(int(n_epochs), 1))


def _convolves(start: tuple[Network, PyTree], example: PyTree) -> bool:
    """On a CPU, the gradient of a convolution is some 30 times slower inside a compiled loop."""
    if all(leaf.ndim < 3 for leaf in jax.tree.leaves(example)):
        return False
    mode = Mode(False, jax.numpy.ones(1, bool), as_key(0), np.float32)
    traced = jax.make_jaxpr(lambda row, state: call(start[0], row, state, mode))(example, start[1])
    return jax.lax.conv_general_dilated_p.name in str(traced)


def shuffled(
    rows: Positions, n_epochs: int, n_steps: int, generator: np.random.Generator
) -> Positions:
    """The order of one epoch after another. A single batch needs none."""
    orders = np.tile(rows, (n_epochs, 1))
    return (generator.permuted(orders, axis=1, out=orders) if n_steps > 1 else orders).ravel()


def _capacity(n_rows: int, row_bytes: int) -> int:
    """A number of rows to pad to, of which there are few, and which wastes little memory."""
    if n_rows * row_bytes <= 2**25:
        return max(power_of_two(n_rows), min(power_of_two(2**20 // row_bytes + 1), 2**14))
    grain = max(power_of_two(n_rows) // 16, 1)
    return -(-n_rows // grain) * grain


def _padded(array: np.ndarray, n_rows: int) -> PyTree:
    padded = np.zeros((n_rows, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded
