"""Where the arrays of a fit live."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ...data.messages import read_count
from ..backbone import PyTree


@dataclass(frozen=True)
class Placement:
    """Devices that each hold all the weights and work on their share of a batch's rows."""

    devices: tuple[Any, ...]

    @classmethod
    def read(cls, devices: Any = None) -> "Placement":
        """From None (JAX's default device), "all", a count, a platform's name, or devices."""
        if devices is None:
            return cls(tuple(jax.device_put(np.float32(0)).devices()))
        if isinstance(devices, str):
            try:
                found = jax.local_devices(backend=None if devices == "all" else devices)
            except RuntimeError as error:
                raise ValueError(
                    f"JAX has no {devices!r} device. devices takes 'all', 'cpu', 'gpu', a count or "
                    'a list of devices. For an NVIDIA GPU, run: pip install ".[gpu]"'
                ) from error
            return cls(tuple(found if devices == "all" else found[:1]))
        listed = list(devices) if isinstance(devices, list | tuple) else [devices]
        if listed and all(isinstance(device, jax.Device) for device in listed):
            return cls(tuple(dict.fromkeys(listed)))
        found = jax.local_devices()
        if read_count("devices", devices) > len(found):
            raise ValueError(f"devices={devices}, but JAX sees only {len(found)}: {found}.")
        return cls(tuple(found[: int(devices)]))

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
