"""The file behind checkpoints and saved models: NumPy's npz, with a JSON header and no pickle."""

import json
import zlib
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import equinox as eqx
import jax
import numpy as np

from ...files import replacing
from ..backbone import PyTree

FORMAT_VERSION = 2
_FORMAT = "ritstats.NeuralRegressor"
_KINDS = {
    "model": "a saved model, which NeuralRegressor.load opens",
    "checkpoint": "the checkpoint of a training run, which a fit with checkpoint= resumes",
}
_DAMAGE = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, TypeError, ValueError, zlib.error)


def write(path: Path, kind: str, header: dict[str, Any], tree: PyTree) -> None:
    """Store the header and the arrays in ``tree``. A write that fails leaves the old file whole."""
    arrays = [leaf for leaf in jax.tree.leaves(tree) if eqx.is_array(leaf)]
    own = {"format": _FORMAT, "version": FORMAT_VERSION, "kind": kind, "n_arrays": len(arrays)}
    text = json.dumps(own | header)
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        np.savez(file, *arrays, header=np.frombuffer(text.encode(), np.uint8), allow_pickle=False)


def read(path: Path, kind: str) -> tuple[dict[str, Any], list[np.ndarray]]:
    """The header and arrays of a file of this kind."""

    def load(name: str) -> np.ndarray:
        # NumPy's own reader trusts an array's stated shape, and can stop before the checksum.
        return np.load(BytesIO(stored.read(f"{name}.npy")), allow_pickle=False)

    with path.open("rb") as file:
        try:
            with ZipFile(file) as stored:
                header = json.loads(load("header").tobytes())
                found = header["format"], header["version"], header["kind"]
                n_arrays = header.get("n_arrays", len(stored.namelist()) - 1)  # since version 2
                arrays = [load(f"arr_{number}") for number in range(n_arrays)]
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is truncated or damaged, or was not written by NeuralRegressor. Restore "
                "it from a copy, or remove it and fit again."
            ) from error
    if found[0] != _FORMAT or found[1] > FORMAT_VERSION:
        raise ValueError(
            f"{path} has version {found[1]} of the format {found[0]!r}, and this release reads "
            f"{_FORMAT!r} up to version {FORMAT_VERSION}. Upgrade ritstats."
        )
    if found[2] != kind:
        raise ValueError(f"{path} is {_KINDS[found[2]]}; expected {_KINDS[kind]}.")
    return header, arrays


def agree(found: str | list[float], stored: str | list[float]) -> bool:
    """Whether two hashes are equal, or two lists of outputs as close as on two processors."""
    if isinstance(found, str) or len(found) != len(stored):
        return found == stored
    return np.allclose(found, stored, rtol=1e-3, atol=1e-4, equal_nan=True)


def fill_in(tree: PyTree, arrays: Sequence[np.ndarray], path: Path) -> PyTree:
    """``tree`` with its arrays replaced by those that were read from ``path``."""
    leaves, structure = jax.tree.flatten(tree)
    if [leaf.shape for leaf in leaves if eqx.is_array(leaf)] != [each.shape for each in arrays]:
        raise ValueError(
            f"The weights in {path} have other shapes than those of this backbone. Use the "
            "backbone that the file was made with. If it is that one, the file is damaged."
        )
    stored = iter(arrays)
    return jax.tree.unflatten(structure, [next(stored) if eqx.is_array(x) else x for x in leaves])
