"""The package's one rule for ``devices=``. JAX is imported only when a device is needed.

A device belongs to its process, so whatever is stored or pickled keeps its name, such as "gpu:1".
"""

import multiprocessing
import os
from contextlib import AbstractContextManager
from copy import copy
from functools import cache
from threading import Lock
from typing import Any, Self

from sklearn.base import BaseEstimator

from .data.messages import read_count

_PREALLOCATE = "XLA_PYTHON_CLIENT_PREALLOCATE"
_MEMORY_SETTINGS = {_PREALLOCATE, "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"}
_starting = Lock()


@cache
def _jax() -> Any:
    """JAX, started so that a worker process takes a GPU's memory only as it needs it.

    By default each process claims three quarters. JAX reads the setting once, as it starts.
    """
    import jax

    with _starting:
        if multiprocessing.parent_process() and not _MEMORY_SETTINGS & os.environ.keys():
            os.environ[_PREALLOCATE] = "false"
            try:
                jax.local_devices()
            finally:
                del os.environ[_PREALLOCATE]
    return jax


def _of_platform(platform: str | None) -> list[Any]:
    jax = _jax()
    every = jax.local_devices()  # if JAX cannot start at all, its own error says why
    try:
        return jax.local_devices(backend=platform) if platform else every
    except RuntimeError:
        return []


def read_devices(devices: Any, *, prefer_gpu: bool = False) -> tuple[Any, ...]:
    """JAX's devices, from "all", a count, or one or more devices or names of them.

    None is the device of ``jax.default_device`` where that is set, and otherwise the CPU or, with
    ``prefer_gpu``, the first of JAX's best kind.
    """
    jax = _jax()
    if devices is None:
        devices = jax.config.jax_default_device or (1 if prefer_gpu else "cpu")
    listed = list(devices) if isinstance(devices, list | tuple) else [devices]
    if listed and all(isinstance(each, str | jax.Device) for each in listed):
        return tuple(dict.fromkeys(found for each in listed for found in _look_up(each)))
    found = _of_platform(None)
    if read_count("devices", devices) > len(found):
        raise ValueError(f"devices={devices}, but JAX sees only {len(found)}: {found}.")
    return tuple(found[: int(devices)])


def _look_up(name: Any) -> list[Any]:
    if not isinstance(name, str):
        return [name]
    if name == "all":
        return _of_platform(None)
    platform, number = name.split(":", 1) if ":" in name else (name, "0")
    found = _of_platform(platform) if platform and number.isdecimal() else []
    if not found or int(number) >= len(found):
        seen = ", ".join(repr(name_of(each)) for each in _of_platform(None))
        raise ValueError(
            f"JAX has no {name!r} device; it sees {seen}. devices takes 'all', 'cpu', 'gpu', a "
            "name such as 'gpu:1', a count or a list. For an NVIDIA GPU, run: pip install "
            '".[gpu]"'
        )
    return [found[int(number)]]


def name_of(device: Any) -> str:
    """The platform, and the device's place among those that this process sees."""
    return f"{device.platform}:{_of_platform(device.platform).index(device)}"


def nearest_device(name: str) -> Any:
    """The device of that name; on a machine without it, the first of its kind, or the CPU."""
    platform = name.partition(":")[0]
    found = _of_platform(platform) or _of_platform("cpu") or _of_platform(None)
    return next((each for each in found if name_of(each) == name), found[0])


def on_device(name: str) -> AbstractContextManager[Any]:
    """A context in which JAX makes its arrays on that device. It holds for one thread alone."""
    return _jax().default_device(nearest_device(name))


class OnDevices(BaseEstimator):
    """Base of the estimators that take ``devices``, which can be neither copied nor pickled."""

    devices: Any = None

    def _never_copied(self) -> dict[str, Any]:
        """The arguments that a clone shares with the original."""
        return {"devices": self.devices}

    def __sklearn_clone__(self) -> Self:
        shared = self._never_copied()
        rest = copy(self).set_params(**dict.fromkeys(shared))
        return super(OnDevices, rest).__sklearn_clone__().set_params(**shared)

    def __getstate__(self) -> Any:
        def named(each: Any) -> Any:
            return name_of(each) if hasattr(each, "platform") else each

        is_list = isinstance(given := self.devices, list | tuple)
        devices = type(given)(map(named, given)) if is_list else named(given)
        return super().__getstate__() | {"devices": devices}
