"""Checkpoints, from which a killed run resumes to the same result."""

import hashlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ...arrays import Floats
from ...prediction.outcome import Outcome
from ..backbone import Network, PyTree, Source
from ..random_keys import as_key
from ..training.batches import describe_row
from ..training.devices import Placement
from ..training.loaders import Group
from ..training.loop import Job, Member
from ..training.parameters import Layout
from . import archive

_LEAST_SECONDS = 2.0
_TRAINING_TO_WRITING = 10
_ROWS_AT_ONCE = 128
PLAN = ("epochs", "batch_size", "schedule", "weight_decay", "patience", "averaging")


class Checkpoint:
    """The state of a run in a file, which need not exist yet. A run keeps its format version."""

    def __init__(self, path: Path) -> None:
        self.path, self.due = path, 0.0
        self.header, self.arrays = archive.read(path, "checkpoint") if path.exists() else ({}, [])
        self.version = self.header.get("version", archive.FORMAT_VERSION)
        self.n_groups = len(self.header.get("generators", ()))

    def claim(self, identity: dict[str, Any]) -> None:
        """Refuse the file unless it has this identity, whose entries are hashes or outputs."""
        stored = self.header.setdefault("identity", identity)
        changed = [part for part, own in identity.items() if not archive.agree(own, stored[part])]
        if changed:
            raise ValueError(
                f"{self.path} belongs to another run. These differ: {'; '.join(changed)}. Fit as "
                "before to resume it, or give checkpoint= another path."
            )

    def restore(self, groups: list[Group], placement: Placement) -> None:
        """Take up the run in the file, if there is one."""
        if not self.n_groups:
            return
        histories, arrays, self.arrays = self.arrays[: len(groups)], self.arrays[len(groups) :], []
        states = archive.fill_in([group.progress for group in groups], arrays, self.path)
        stored = zip(groups, histories, states, self.header["generators"], strict=True)
        for group, history, progress, generators in stored:
            group.history, group.progress = [history], placement.put(progress)
            for generator, state in zip(group.generators, generators, strict=True):
                generator.bit_generator.state = state

    def save(self, groups: list[Group], force: bool) -> None:
        """Write the file, unless the last write was so recent that training would be held up."""
        if (began := time.monotonic()) < self.due and not force:
            return
        generators = [[each.bit_generator.state for each in g.generators] for g in groups]
        state = [np.concatenate(g.history) for g in groups], [g.progress for g in groups]
        archive.write(self.path, "checkpoint", self.header | {"generators": generators}, state)
        ended = time.monotonic()
        self.due = ended + max(_LEAST_SECONDS, _TRAINING_TO_WRITING * (ended - began))


def identify(
    model: Any,
    job: Job,
    members: Sequence[Member],
    outcome: Outcome,
    inputs: Iterable[Source | Floats],
    targets: Iterable[Floats],
    encoder: tuple[Network, PyTree] | None,
) -> dict[str, Any]:
    """What a resumed run must share with the run that it continues.

    Only what the user gave is hashed. Anything computed from it, such as a frozen encoder's
    features, differs in its last bits from one processor to another.
    """
    frozen, outputs = describe_start(job, members)
    settings = [type(job.backbone).__name__, job.backbone.to_json()]
    thresholds = float(model.margin), float(model.huber_delta)
    splits = (part for m in members for part in (m.split.train, m.split.validation))
    parts: dict[str, Iterable[Any]] = {
        "inputs": chain.from_iterable(map(_portable, inputs)),
        "targets": chain.from_iterable(map(_portable, targets)),
        "weights, validation rows or random_state": chain(
            (part.astype(np.float32) for part in splits), (member.seed for member in members)
        ),
        "backbone": [*settings, *frozen, *map(np.asarray, jax.tree.leaves(encoder))],
        "loss": [model.loss, str(outcome.family), outcome.bounds, thresholds],
        "training arguments": [
            [getattr(job.plan, name) for name in PLAN],
            model.compute_dtype,
            [member.learning_rate for member in members],
        ],
    }
    return {name: digest(each) for name, each in parts.items()} | {"backbone's outputs": outputs}


def describe_start(job: Job, members: Sequence[Member]) -> tuple[list[np.ndarray], list[float]]:
    """The first network's frozen weights, which a checkpoint leaves out, and its fingerprint."""
    backbone, example = job.backbone, describe_row(job.source)
    with job.placement.as_default():
        network, state = backbone.build(example, job.objective.n_outputs, as_key(members[0].seed))
        _, frozen = Layout.of(network, backbone.rates(network)).split(network)
        return frozen, backbone.fingerprint(network, state)


def _portable(values: Source | Floats) -> Iterator[np.ndarray]:
    """A source's batches, or a table without the last bits that a formula's transforms vary in."""
    if isinstance(values, Source):
        for rows in np.array_split(np.arange(len(values)), -(-len(values) // _ROWS_AT_ONCE)):
            yield from jax.tree.leaves(values.load(rows))
        return
    for column in values.T:
        origin = np.min(column, where=np.isfinite(column), initial=np.finfo(float).max)
        with np.errstate(over="ignore"):
            rounded = np.append(column - origin, origin).astype(np.float32)
        yield rounded


def digest(parts: Iterable[Any]) -> str:
    """A hash of arrays and of JSON's own types."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(json.dumps(part, sort_keys=True).encode())
    return hashed.hexdigest()
