"""Where the arrays of a fit live."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...devices import name_of, read_devices
from ..backbone import PyTree


@dataclass(frozen=True)
class Placement:
    """Devices that each hold all the weights and work on their share of a batch's rows."""

    devices: tuple[Any, ...]

    @classmethod
    def read(cls, devices: Any = None) -> "Placement":
        """From the ``devices`` of a network, which takes a GPU unless it is told otherwise."""
        return cls(read_devices(devices, prefer_gpu=True))

    @property
    def name(self) -> str:
        """That of the first device, which also encodes and predicts."""
        return name_of(self.devices[0])

    @property
    def on_cpu(self) -> bool:
        return self.devices[0].platform == "cpu"

    @property
    def rows_sharding(self) -> NamedSharding | None:
        """For arrays of shape (models, rows, ...); None on one device."""
        return self._sharding(None, "rows") if len(self.devices) > 1 else None

    def as_default(self) -> AbstractContextManager[Any]:
        """A context in which new arrays are made here, so that they claim no other GPU's memory."""
        return jax.default_device(self.devices[0])

    def put(self, arrays: PyTree) -> PyTree:
        """A whole copy on each device."""
        return jax.device_put(arrays, self._sharding() if self.rows_sharding else self.devices[0])

    def put_rows(self, arrays: PyTree) -> PyTree:
        """Arrays of shape (models, rows, ...), with the rows shared among the devices."""
        return jax.device_put(arrays, self.rows_sharding or self.devices[0])

    def _sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.devices), ("rows",)), PartitionSpec(*axes))

    def __str__(self) -> str:
        kind = self.devices[0].device_kind
        return kind if len(self.devices) == 1 else f"{len(self.devices)} × {kind}"
