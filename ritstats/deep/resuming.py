"""Checkpoints, from which a killed run resumes to the same result."""

import hashlib
import json
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import archive
from .devices import Placement
from .feeds import Group

_LEAST_SECONDS = 2.0
_TRAINING_TO_WRITING = 10


class Checkpoint:
    """The state of ``groups`` in a file.

    ``identity`` has a ``digest`` of each thing that must match for the file to belong to this run.
    """

    def __init__(
        self, path: Path, placement: Placement, groups: list[Group], identity: Mapping[str, str]
    ) -> None:
        self.path, self.placement, self.groups = path, placement, groups
        self.identity = dict(identity)
        self.due = 0.0

    def restore(self) -> None:
        """Take up the run in the file, if there is one."""
        if not self.path.exists():
            return
        header, arrays = archive.read(self.path, "checkpoint")
        if changed := [name for name, d in self.identity.items() if header["identity"][name] != d]:
            raise ValueError(
                f"{self.path} belongs to another run. These differ: {'; '.join(changed)}. Fit as "
                "before to resume it, or give checkpoint= another path."
            )
        count = len(self.groups)
        if len(header["generators"]) != count:
            raise ValueError(
                f"{self.path} was begun on another kind of device, and a GPU trains small networks "
                "together where a CPU does not. Resume it there, or give checkpoint= another path."
            )
        states = archive.fill_in([g.progress for g in self.groups], arrays[count:], self.path)
        stored = zip(self.groups, arrays[:count], states, header["generators"], strict=True)
        for group, history, progress, generators in stored:
            group.history, group.progress = [history], self.placement.put(progress)
            for generator, state in zip(group.generators, generators, strict=True):
                generator.bit_generator.state = state

    def save(self, force: bool) -> None:
        """Write the file, unless the last write was so recent that training would be held up."""
        if (began := time.monotonic()) < self.due and not force:
            return
        generators = [[each.bit_generator.state for each in g.generators] for g in self.groups]
        state = [np.concatenate(g.history) for g in self.groups], [g.progress for g in self.groups]
        header = {"identity": self.identity, "generators": generators}
        archive.write(self.path, "checkpoint", header, state)
        ended = time.monotonic()
        self.due = ended + max(_LEAST_SECONDS, _TRAINING_TO_WRITING * (ended - began))


def digest(parts: Iterable[Any]) -> str:
    """A hash of arrays and of JSON's own types."""
    hashed = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hashed.update(np.ascontiguousarray(part).data)
        else:
            hashed.update(json.dumps(part, sort_keys=True).encode())
    return hashed.hexdigest()
